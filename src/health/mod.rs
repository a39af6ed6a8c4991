//! An object's health, judged from the object alone. Built-in kinds have rules of their own; any
//! other kind is judged by the conventions of operators. An object's annotations override both.

mod custom;
mod expression;
mod jsonpath;
mod overrides;
mod pod;
mod workloads;

use std::{collections::BTreeMap, fmt};

use serde::Serialize;
use serde_json::{Map, Value};

pub use self::overrides::{check_annotations, has_override};
use crate::model::{GroupKind, Kind, ObjectExt, Trait, names::READY_WHEN_ANNOTATION};

/// Ordered from best to worst: a group is as healthy as its greatest state.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Ready,
    Progressing,
    Terminating,
    Missing,
    Failed,
}

/// The kubelet ends its account of a failed `postStart` hook with the hook's output, which may hold secrets.
pub fn without_hook_output(message: &str) -> &str {
    message.split(", message: ").next().unwrap_or_default()
}

impl State {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Ready => "ready",
            Self::Progressing => "progressing",
            Self::Terminating => "terminating",
            Self::Missing => "missing",
            Self::Failed => "failed",
        }
    }

    pub fn because(self, message: impl Into<String>) -> Health {
        Health {
            state: self,
            message: message.into(),
        }
    }
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Health {
    pub state: State,
    /// Empty where there is nothing to say.
    pub message: String,
}

impl Health {
    pub fn terminating(finalizers: &[impl AsRef<str>]) -> Self {
        let names: Vec<_> = finalizers.iter().map(AsRef::as_ref).collect();
        State::Terminating.because(match names.as_slice() {
            [] => String::new(),
            [name] => format!("held by the finalizer {name}"),
            names => format!("held by the finalizers {}", names.join(", ")),
        })
    }
}

/// The StorageClasses of pending claims, by name, and `None` for one that does not exist. One that
/// could not be read has no entry.
pub type StorageClasses = BTreeMap<String, Option<Value>>;

/// False for kinds that are ready by existing, whose metadata therefore says it all.
pub fn has_status(kind: &GroupKind) -> bool {
    kind.has(Trait::HasStatus)
}

/// Whether it is a custom resource with nothing in its status, and no annotation says when it is ready.
pub fn is_unreported(object: &Value) -> bool {
    let status = &object["status"];
    let is_empty = status.is_null() || status.as_object().is_some_and(Map::is_empty);
    is_empty
        && object.group_kind().is_custom()
        && object.annotation(READY_WHEN_ANNOTATION).is_none()
}

/// The StorageClass that [`assess`] needs for this object, if it is a pending claim.
pub fn class_needed(object: &Value) -> Option<&str> {
    let is_pending_claim =
        object.group_kind().is(Kind::VolumeClaim) && object.text("/status/phase") == "Pending";
    Some(object.text("/spec/storageClassName")).filter(|name| is_pending_claim && !name.is_empty())
}

pub fn assess(object: &Value, classes: &StorageClasses) -> Health {
    deletion(object).unwrap_or_else(|| overrides::apply(object, by_rules(object, classes)))
}

fn deletion(object: &Value) -> Option<Health> {
    let finalizers = object.items("/metadata/finalizers").iter();
    (!object.text("/metadata/deletionTimestamp").is_empty())
        .then(|| Health::terminating(&finalizers.filter_map(Value::as_str).collect::<Vec<_>>()))
}

fn by_rules(object: &Value, classes: &StorageClasses) -> Health {
    let kind = object.group_kind();
    match kind.known() {
        _ if !has_status(&kind) => State::Ready.because(""),
        Kind::Pod => pod::assess(object),
        Kind::VolumeClaim => volume_claim(object, classes),
        Kind::Service => service(object),
        Kind::ReplicationController | Kind::ReplicaSet => workloads::replica_set(object),
        Kind::Deployment => workloads::deployment(object),
        Kind::StatefulSet => workloads::stateful_set(object),
        Kind::DaemonSet => workloads::daemon_set(object),
        Kind::Job => workloads::job(object),
        Kind::ApiService => required(object, "Available"),
        Kind::Crd => definition(object),
        _ => custom::assess(object),
    }
}

fn volume_claim(claim: &Value, classes: &StorageClasses) -> Health {
    let volume = claim.text("/spec/volumeName");
    match claim.text("/status/phase") {
        "Bound" => return State::Ready.because(format!("bound to {volume}")),
        "Lost" => return State::Failed.because(format!("lost its volume {volume}")),
        _ => {}
    }
    let Some(name) = class_needed(claim) else {
        return State::Progressing.because("waiting for a volume, and has no StorageClass");
    };
    let has_consumer = claim
        .annotation("volume.kubernetes.io/selected-node")
        .is_some();
    match classes.get(name) {
        None => State::Progressing.because(format!("pending; cannot read StorageClass {name}")),
        Some(None) => State::Progressing.because(format!(
            "waiting for a volume; StorageClass {name} does not exist"
        )),
        Some(Some(class))
            if class.text("/volumeBindingMode") == "WaitForFirstConsumer" && !has_consumer =>
        {
            State::Ready.because("waiting for its first consumer: it binds when a Pod uses it")
        }
        Some(Some(_)) => {
            State::Progressing.because(format!("waiting for a volume of StorageClass {name}"))
        }
    }
}

fn service(service: &Value) -> Health {
    let kind = service.text("/spec/type");
    let balancers = service.items("/status/loadBalancer/ingress").iter();
    let external: Vec<_> = balancers
        .filter_map(|ingress| ingress.get("ip").or(ingress.get("hostname")))
        .chain(service.items("/spec/externalIPs"))
        .filter_map(Value::as_str)
        .collect();
    let address = match service.text("/spec/clusterIP") {
        "None" => "headless",
        "" => service.text("/spec/externalName"),
        address => address,
    };
    let port = |port: &Value| {
        let (number, protocol) = (count(port, "/port"), port.text("/protocol"));
        match count(port, "/nodePort") {
            0 => format!("{number}/{protocol}"),
            node_port => format!("{number}:{node_port}/{protocol}"),
        }
    };
    let ports: Vec<_> = service.items("/spec/ports").iter().map(port).collect();
    let mut message = format!("{kind} {address}");
    if !ports.is_empty() {
        message += &format!(" {}", ports.join(","));
    }
    if !external.is_empty() {
        message += &format!(", at {}", external.join(", "));
    } else if kind == "LoadBalancer" {
        return State::Progressing.because(message + ", waiting for an external address");
    }
    State::Ready.because(message)
}

fn definition(crd: &Value) -> Health {
    match Condition::of(crd, "NamesAccepted") {
        Some(names) if names.is_false() => State::Failed.because(names.to_string()),
        _ => required(crd, "Established"),
    }
}

fn required(object: &Value, name: &str) -> Health {
    match Condition::of(object, name) {
        Some(condition) if condition.is_true() => State::Ready.because(""),
        Some(condition) => State::Progressing.because(condition.to_string()),
        None => State::Progressing.because(format!("not {} yet", name.to_lowercase())),
    }
}

/// Whether a status or a condition tells of an older generation of the object.
fn is_stale(object: &Value, status: &Value) -> bool {
    let observed = &status["observedGeneration"];
    // Argo Rollouts writes it as a string.
    let observed = observed
        .as_i64()
        .or_else(|| observed.as_str()?.parse().ok());
    observed.is_some_and(|observed| observed < count(object, "/metadata/generation"))
}

fn unobserved() -> Health {
    State::Progressing.because("its controller has not seen the latest change")
}

/// The number at a JSON pointer. The API leaves out a count of zero.
fn count(object: &Value, pointer: &str) -> i64 {
    let number = object.pointer(pointer).and_then(Value::as_i64);
    number.unwrap_or_default()
}

/// An entry of `status.conditions`. It displays as the reason that it gives.
#[derive(Clone, Copy)]
struct Condition<'a>(&'a Value);

impl<'a> Condition<'a> {
    fn of(object: &'a Value, name: &str) -> Option<Self> {
        let mut conditions = object.items("/status/conditions").iter();
        conditions.find(|entry| entry["type"] == name).map(Self)
    }

    fn holding(object: &'a Value, name: &str) -> Option<Self> {
        Self::of(object, name).filter(|condition| condition.is_true())
    }

    fn is_true(self) -> bool {
        self.0["status"] == "True"
    }

    fn is_false(self) -> bool {
        self.0["status"] == "False"
    }
}

impl fmt::Display for Condition<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match reason(self.0).as_str() {
            "" => write!(f, "{} is {}", self.0.text("/type"), self.0.text("/status")),
            reason => f.write_str(reason),
        }
    }
}

/// The `reason` and `message` of a condition, a container state or a Pod's status.
fn reason(holder: &Value) -> String {
    match (holder.text("/reason"), holder.text("/message").trim()) {
        (text, "") | ("", text) => text.to_owned(),
        (reason, message) => format!("{reason}: {message}"),
    }
}

#[cfg(test)]
mod tests;
