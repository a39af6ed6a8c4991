//! Which of an object's Warning Events still explain something. Events outlive their causes.

use std::{
    cmp::Reverse,
    collections::{HashMap, HashSet},
};

use serde_json::Value;

use super::{
    containers::{Container, Problem},
    family::{condition, count},
};
use crate::model::{Kind, ObjectExt, ObjectRef, event::last_seen};

/// The most Events that are shown of one object.
const MOST_SHOWN: usize = 4;

#[derive(Clone, Copy, Debug)]
pub struct Warning<'a> {
    pub reason: &'a str,
    pub message: &'a str,
}

/// Events by the kind, namespace and name of their object, the latest first.
#[derive(Default)]
pub struct Events(HashMap<(String, String, String), Vec<Value>>);

impl Events {
    pub fn new(mut events: Vec<Value>) -> Self {
        events.sort_by_cached_key(|event| Reverse(last_seen(event)));
        let mut index = HashMap::<_, Vec<_>>::new();
        for event in events {
            let field = |name| event["involvedObject"].text(name).to_owned();
            let key = (field("/kind"), field("/namespace"), field("/name"));
            index.entry(key).or_default().push(event);
        }
        Self(index)
    }

    /// An empty `uid` is that of any object of the name.
    pub fn about(&self, object: ObjectRef, uid: &str) -> Vec<Warning<'_>> {
        let events = self.0.get(&(object.kind, object.namespace, object.name));
        let is_of_it = |event: &&Value| {
            let named = event.text("/involvedObject/uid");
            uid.is_empty() || named.is_empty() || named == uid
        };
        let events = events.into_iter().flatten().filter(is_of_it);
        let warnings = events.map(|event| Warning {
            reason: event.text("/reason"),
            message: event.text("/message").trim(),
        });
        warnings.collect()
    }

    pub fn of(&self, object: &Value) -> Vec<Warning<'_>> {
        self.about(object.reference(), object.uid())
    }
}

/// The latest warning of each sort.
pub fn latest<'a>(warnings: impl IntoIterator<Item = Warning<'a>>) -> Vec<Warning<'a>> {
    let mut seen = HashSet::new();
    let warnings = warnings.into_iter();
    let warnings = warnings.filter(|warning| seen.insert(warning.sort()));
    warnings.take(MOST_SHOWN).collect()
}

impl<'a> Warning<'a> {
    /// Each volume and each probe fails in a way of its own.
    fn sort(self) -> (&'a str, &'a str) {
        match self.reason {
            "FailedMount" | "FailedAttachVolume" | "Unhealthy" => {
                let lead = self.message.split(':').next();
                (self.reason, lead.unwrap_or_default())
            }
            reason => (reason, ""),
        }
    }

    /// The kubelet's own words, and what a probe's or a lifecycle hook's command printed. That is
    /// treated as a log is.
    pub fn without_output(self) -> (&'a str, &'a str) {
        const KUBELETS: [&str; 4] = ["HTTP probe failed", "Get \"http", "dial tcp", "timeout:"];
        let parts = match self.reason {
            "Unhealthy" | "ProbeWarning" => self.message.split_once(": "),
            "FailedPostStartHook" | "FailedPreStopHook" => self.message.split_once(", message: "),
            _ => None,
        };
        let parts = parts.filter(|(_, rest)| !KUBELETS.iter().any(|own| rest.starts_with(own)));
        parts.unwrap_or((self.message, ""))
    }

    /// Whether the warning adds to what the Pod's status says.
    pub fn explains_pod(self, pod: &Value, containers: &[Container<'_>]) -> bool {
        let has_run =
            |one: &Container<'_>| matches!(one.problem, Problem::Exited | Problem::Running);
        match self.reason {
            "BackOff" | "Failed" | "FailedScheduling" | "InspectFailed" | "ErrImageNeverPull" => {
                false
            }
            "FailedMount"
            | "FailedAttachVolume"
            | "FailedMapVolume"
            | "FailedCreatePodSandBox"
            | "NetworkNotReady" => {
                containers.is_empty()
                    && condition(pod, "PodReadyToStartContainers", "True").is_none()
            }
            "Unhealthy" => containers.iter().any(has_run),
            "FailedToRetrieveImagePullSecret" => {
                (containers.iter()).any(|one| one.problem == Problem::CannotPull)
            }
            "MissingClusterDNS" | "DNSConfigForming" => false,
            _ => true,
        }
    }

    /// Whether the warning adds to what a workload's status says.
    pub fn explains_workload(self, workload: &Value) -> bool {
        match self.reason {
            "FailedCreate" => lacks_pods(workload),
            "BackoffLimitExceeded" | "DeadlineExceeded" => false,
            _ => true,
        }
    }

    /// Whether a volume names a Secret or a ConfigMap, or a key of one, that does not exist.
    pub fn is_absent_volume(self) -> bool {
        self.reason == "FailedMount"
            && (self.message.ends_with("\" not found") || self.message.contains("non-existent"))
    }
}

fn lacks_pods(workload: &Value) -> bool {
    let count = |pointer| count(workload, pointer);
    match workload.group_kind().known() {
        Kind::Job => count("/status/active") == 0,
        Kind::DaemonSet => {
            count("/status/currentNumberScheduled") < count("/status/desiredNumberScheduled")
        }
        Kind::Other => true,
        _ => count("/status/replicas") < count("/spec/replicas"),
    }
}
