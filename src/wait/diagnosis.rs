//! Why an object is not ready, from its family and their Events.

use serde_json::Value;

use super::{
    containers::{self, Container, Problem, with_message},
    events::{self, Events},
    family::{Family, condition, count, is_observed, is_terminating},
};
use crate::{
    health::{self, StorageClasses},
    model::{Kind, ObjectExt, ObjectRef},
};

/// The most ways of failing that are told of one object's Pods.
const MOST_POD_GROUPS: usize = 3;

#[derive(Debug)]
pub struct Cause {
    /// Not yet escaped.
    pub text: String,
    /// Stays the same while the trouble does. `None` for what is only slow.
    pub trouble: Option<String>,
}

/// Pods that fail in the same way. One of them is shown for all.
pub struct PodGroup<'a> {
    pub pod: &'a Value,
    pub containers: Vec<Container<'a>>,
    pub is_new: bool,
    others: Vec<&'a Value>,
}

#[derive(Default)]
pub struct Diagnosis {
    pub causes: Vec<Cause>,
    /// What commands in a container printed, each under a heading.
    pub output: Vec<(String, String)>,
}

/// One group for each way of failing. An old revision's Pods count only if they block the rollout,
/// or if the new revision has no Pod that is not ready.
pub fn pod_groups(family: &Family) -> Vec<PodGroup<'_>> {
    let mut pods: Vec<_> = family.pods.iter().collect();
    pods.sort_by_key(|pod| std::cmp::Reverse(pod.text("/metadata/creationTimestamp")));
    let mut groups: Vec<(_, PodGroup<'_>)> = Vec::new();
    for pod in pods {
        let owner = family.owner_of(pod);
        let is_of_job = owner.is_some_and(|owner| owner.group_kind().is(Kind::Job));
        if is_terminating(pod) && !is_of_job {
            continue;
        }
        let must_end = is_of_job || pod.text("/spec/restartPolicy") == "Never";
        let (containers, is_new) = (containers::of(pod, must_end), family.is_new(pod));
        let keys: Vec<_> = containers.iter().map(Container::key).collect();
        let manner = (is_new, keys, own_trouble(pod));
        match groups.iter_mut().find(|(known, _)| *known == manner) {
            Some((_, pod_group)) => pod_group.others.push(pod),
            None => {
                let others = Vec::new();
                let pod_group = PodGroup {
                    pod,
                    containers,
                    is_new,
                    others,
                };
                groups.push((manner, pod_group));
            }
        }
    }
    let mut pod_groups: Vec<_> = groups.into_iter().map(|(_, pod_group)| pod_group).collect();
    if pod_groups.iter().any(|pod_group| pod_group.is_new) {
        pod_groups.retain(|pod_group| pod_group.is_new || blocks_rollout(family, pod_group.pod));
    }
    pod_groups.sort_by_key(|pod_group| !pod_group.has_trouble());
    pod_groups.truncate(MOST_POD_GROUPS);
    pod_groups
}

/// The objects whose Events [`diagnose`] reads.
pub fn subjects(family: &Family, pod_groups: &[PodGroup<'_>]) -> Vec<ObjectRef> {
    let workloads = workloads(family).map(ObjectExt::reference);
    let pods = pod_groups.iter().map(|pod_group| pod_group.pod);
    let volume_claims = pods.clone().flat_map(awaited_volume_claims);
    let subjects = workloads.chain(pods.map(ObjectExt::reference));
    subjects.chain(volume_claims).collect()
}

pub fn diagnose(family: &Family, pod_groups: &[PodGroup<'_>], events: &Events) -> Diagnosis {
    let mut diagnosis = Diagnosis::default();
    for pod_group in pod_groups {
        pod_group.add_causes(family, events, &mut diagnosis);
    }
    let refusal = |workload| condition(workload, "ReplicaFailure", "True");
    for workload in workloads(family) {
        let lead = if workload.uid() == family.top.uid() {
            String::new()
        } else {
            format!("{} {}: ", workload.text("/kind"), workload.name())
        };
        let mut warnings = events.of(workload);
        warnings.retain(|warning| warning.explains_workload(workload));
        // The condition needs no right to read Events, and a Deployment repeats its ReplicaSet's.
        if let Some(refusal) = refusal(workload) {
            let reason = refusal.text("/reason");
            warnings.retain(|warning| warning.reason != reason);
            if family
                .owner_of(workload)
                .and_then(|owner| condition(owner, "ReplicaFailure", "True"))
                .is_none()
            {
                let text = with_message(format!("{lead}{reason}"), refusal.text("/message"));
                diagnosis.add(text, Some(reason.to_owned()));
            }
        }
        for warning in events::latest(warnings) {
            let text = with_message(format!("{lead}{}", warning.reason), warning.message);
            diagnosis.add(text, Some(warning.reason.to_owned()));
        }
    }
    // A Pod that is merely starting says nothing beside a real trouble.
    diagnosis
        .causes
        .sort_by_key(|cause| cause.trouble.is_none());
    diagnosis
}

impl Diagnosis {
    fn add(&mut self, text: String, trouble: Option<String>) {
        self.causes.push(Cause { text, trouble });
    }
}

/// The awaited object, unless it is a Pod, and the workloads of its newest revision.
fn workloads(family: &Family) -> impl Iterator<Item = &Value> {
    let is_workload = |one: &&Value| one.is_object() && !one.group_kind().is(Kind::Pod);
    let workloads = family.workloads().filter(is_workload);
    workloads.filter(|workload| family.is_new(workload))
}

impl PodGroup<'_> {
    fn has_trouble(&self) -> bool {
        let is_trouble = |container: &Container<'_>| container.problem != Problem::Running;
        own_trouble(self.pod).is_some() || self.containers.iter().any(is_trouble)
    }

    fn add_causes(&self, family: &Family, events: &Events, diagnosis: &mut Diagnosis) {
        let (pod, warnings) = (self.pod, events.of(self.pod));
        let mut said = Vec::new();
        said.extend(own_trouble(pod).map(|text| (text.clone(), Some(text))));
        for container in &self.containers {
            let pull = warnings.iter().find(|one| container.pulls(one.message));
            let pull_error = pull.and_then(|pull| Some(pull.message.split_once("\": ")?.1));
            let trouble = (container.problem != Problem::Running).then(|| container.key());
            said.push((container.describe(pull_error), trouble));
        }
        let warnings = warnings.iter().copied();
        for warning in
            events::latest(warnings.filter(|one| one.explains_pod(pod, &self.containers)))
        {
            let (message, output) = warning.without_output();
            let key = [pod.name(), pod.text("/status/podIP")].into_iter();
            let key = key.filter(|own| !own.is_empty());
            let key = key.fold(message.to_owned(), |key, own| key.replace(own, ""));
            // A sandbox failure's message names another sandbox each time.
            let key = match warning.reason {
                "FailedCreatePodSandBox" | "FailedKillPod" => warning.reason.to_owned(),
                _ => key,
            };
            said.push((with_message(warning.reason.into(), message), Some(key)));
            if !output.is_empty() {
                let heading = format!("{}: {message}, and printed", pod.reference());
                diagnosis.output.push((heading, output.to_owned()));
            }
        }
        for claim in awaited_volume_claims(pod) {
            let lead = format!("{} {}", claim.kind, claim.name);
            for warning in events::latest(events.about(claim, "")) {
                let text = with_message(format!("{lead}: {}", warning.reason), warning.message);
                said.push((text, Some(warning.reason.to_owned())));
            }
        }
        let is_top = pod.uid() == family.top.uid();
        if said.iter().any(|(_, trouble)| trouble.is_some()) {
            said.retain(|(_, trouble)| trouble.is_some());
        } else if said.is_empty() && !is_top {
            said.push((health::assess(pod, &StorageClasses::new()).message, None));
        }

        let is_blocking = blocks_rollout(family, pod);
        let is_troubled = said.iter().any(|(_, trouble)| trouble.is_some());
        let lead = if is_top { String::new() } else { self.lead() };
        for (text, trouble) in said {
            let trouble = trouble.filter(|_| self.is_new || is_blocking);
            diagnosis.add(format!("{lead}{text}"), trouble);
        }
        if is_blocking {
            let pods = std::iter::once(pod).chain(self.others.iter().copied());
            let pods = pods.filter(|pod| blocks_rollout(family, pod));
            let names: Vec<_> = pods.map(ObjectExt::name).collect();
            let text = format!(
                "the StatefulSet does not replace an old Pod that is not ready, so its rollout is blocked: run `kubectl delete pod {} -n {}`",
                names.join(" "),
                pod.namespace()
            );
            diagnosis.add(text, is_troubled.then(|| names.join(" ")));
        }
    }

    fn lead(&self) -> String {
        let old = if self.is_new {
            ""
        } else {
            " of an old revision"
        };
        match self.others.len() {
            0 => format!("Pod {}{old}: ", self.pod.name()),
            more => format!("Pod {} (and {more} more){old}: ", self.pod.name()),
        }
    }
}

/// A trouble of the Pod as a whole: it was evicted, say, or no node takes it.
fn own_trouble(pod: &Value) -> Option<String> {
    let own = Some(&pod["status"]).filter(|status| !status.text("/reason").is_empty());
    let cause = own.or(condition(pod, "PodScheduled", "False"))?;
    let reason = cause.text("/reason").to_owned();
    Some(with_message(reason, cause.text("/message")))
}

/// The PersistentVolumeClaims of a Pod that has no node yet.
fn awaited_volume_claims(pod: &Value) -> Vec<ObjectRef> {
    let volumes = pod.items("/spec/volumes").iter();
    let names = volumes.map(|volume| volume.text("/persistentVolumeClaim/claimName"));
    let names = names.filter(|name| !name.is_empty() && pod.text("/spec/nodeName").is_empty());
    let resource = Kind::VolumeClaim.resource();
    let claims = names.map(|name| resource.object(pod.namespace(), name));
    claims.collect()
}

/// Under `OrderedReady`, a StatefulSet replaces no Pod until all are ready, so a broken one stays
/// after the fix. Under `OnDelete` it replaces none at all.
fn blocks_rollout(family: &Family, pod: &Value) -> bool {
    let owner = family.owner_of(pod);
    let Some(set) = owner.filter(|owner| owner.group_kind().is(Kind::StatefulSet)) else {
        return false;
    };
    let ordinal = pod.name().rsplit('-').next().unwrap_or_default();
    let ordinal = ordinal.parse().unwrap_or(0) - count(set, "/spec/ordinals/start");
    is_observed(set)
        && pod.label("controller-revision-hash") != Some(set.text("/status/updateRevision"))
        && pod.text("/status/phase") != "Failed"
        && ordinal >= count(set, "/spec/updateStrategy/rollingUpdate/partition")
        && (set.text("/spec/podManagementPolicy") != "Parallel"
            || set.text("/spec/updateStrategy/type") == "OnDelete")
}
