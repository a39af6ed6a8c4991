//! An object with its descendants, and which of its Pods are of its newest revision.

use serde_json::Value;

use crate::model::{Kind, ObjectExt, writers_of};

#[derive(Default)]
pub struct Family {
    /// The awaited object, or null if it could not be read.
    pub top: Value,
    /// The workloads between that object and its Pods, such as ReplicaSets.
    pub between: Vec<Value>,
    /// The Pods that are not serving. For a bare Pod, that Pod itself.
    pub pods: Vec<Value>,
}

impl Family {
    pub fn workloads(&self) -> impl Iterator<Item = &Value> {
        std::iter::once(&self.top).chain(&self.between)
    }

    pub fn owner_of(&self, object: &Value) -> Option<&Value> {
        let is_other = |owner: &&Value| owner.uid() != object.uid();
        let mut others = self.workloads().filter(is_other);
        others.find(|owner| owners(object).any(|uid| uid == owner.uid()))
    }

    /// Whether a descendant was made from the spec that the top has now. In doubt it was not.
    pub fn is_new(&self, descendant: &Value) -> bool {
        let mut child = descendant;
        // Bounded, since objects can own each other.
        for _ in 0..=self.between.len() {
            let Some(owner) = self.owner_of(child) else {
                break;
            };
            let is_new = match owner.group_kind().known() {
                Kind::Deployment => template(owner) == template(child),
                Kind::StatefulSet => {
                    let revision = child.label("controller-revision-hash");
                    is_observed(owner) && revision == Some(owner.text("/status/updateRevision"))
                }
                Kind::DaemonSet => {
                    let generation = owner.annotation("deprecated.daemonset.template.generation");
                    generation.is_some() && child.label("pod-template-generation") == generation
                }
                Kind::ReplicaSet | Kind::ReplicationController => {
                    self.owner_of(owner).is_some() || is_made_since_change(child, owner)
                }
                Kind::Job => true,
                // An operator that has not acted yet still has the workloads of the old spec.
                _ => {
                    is_made_since_change(descendant, owner) && is_changed_since_change(child, owner)
                }
            };
            if !is_new {
                return false;
            }
            child = owner;
        }
        true
    }
}

/// The UIDs of an object's owners.
pub fn owners(object: &Value) -> impl Iterator<Item = &str> {
    let references = object.items("/metadata/ownerReferences").iter();
    references.map(|reference| reference.text("/uid"))
}

/// Whether the object is a Job that loses its Pods, and so their logs, when it fails.
pub fn deletes_pods_on_failure(object: &Value) -> bool {
    let spec = &object["spec"];
    object.group_kind().is(Kind::Job)
        && (spec.text("/template/spec/restartPolicy") == "OnFailure"
            || spec["activeDeadlineSeconds"].is_number()
            || spec["ttlSecondsAfterFinished"]
                .as_i64()
                .is_some_and(|ttl| ttl < 30))
}

pub fn is_terminating(object: &Value) -> bool {
    !object.text("/metadata/deletionTimestamp").is_empty()
}

pub fn is_observed(object: &Value) -> bool {
    count(object, "/status/observedGeneration") >= count(object, "/metadata/generation")
}

/// The number at a JSON pointer. The API leaves out a count of zero.
pub fn count(object: &Value, pointer: &str) -> i64 {
    let number = object.pointer(pointer).and_then(Value::as_i64);
    number.unwrap_or_default()
}

pub fn condition<'a>(object: &'a Value, name: &str, status: &str) -> Option<&'a Value> {
    let mut conditions = object.items("/status/conditions").iter();
    conditions.find(|one| one["type"] == name && one["status"] == status)
}

/// What the Deployment controller compares. Its revision annotation lags under `Recreate`.
fn template(workload: &Value) -> Value {
    let mut template = workload["spec"]["template"].clone();
    template.take_out(&["metadata", "labels", "pod-template-hash"]);
    template
}

fn is_made_since_change(child: &Value, owner: &Value) -> bool {
    child.text("/metadata/creationTimestamp") >= changed_at(owner)
}

/// A ReplicaSet's template never changes, and scaling it down is no new revision.
fn is_changed_since_change(child: &Value, owner: &Value) -> bool {
    match child.group_kind().known() {
        Kind::ReplicaSet => is_made_since_change(child, owner),
        _ => changed_at(child) >= changed_at(owner),
    }
}

/// When the object's spec was last written.
fn changed_at(object: &Value) -> &str {
    let created = object.text("/metadata/creationTimestamp");
    writers_of(object)
        .filter(|entry| entry.subresource.is_empty())
        .filter(|entry| entry.raw["fieldsV1"].get("f:spec").is_some())
        .map(|entry| entry.time)
        .fold(created, Ord::max)
}
