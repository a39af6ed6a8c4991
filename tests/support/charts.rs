//! The charts in `tests/cases/charts`, and what they leave in a cluster, in a form in which Helm's
//! work and earmark's can be compared.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde_json::Value;

use super::{LABEL, User, cases, name_of, path};

const RBAC: &str = "rbac.authorization.k8s.io/v1";
const NAMESPACED: [(&str, &str); 15] = [
    ("v1", "configmaps"),
    ("v1", "secrets"),
    ("v1", "services"),
    ("v1", "serviceaccounts"),
    ("v1", "persistentvolumeclaims"),
    ("v1", "pods"),
    ("apps/v1", "deployments"),
    ("apps/v1", "statefulsets"),
    ("apps/v1", "daemonsets"),
    ("autoscaling/v2", "horizontalpodautoscalers"),
    ("networking.k8s.io/v1", "ingresses"),
    ("policy/v1", "poddisruptionbudgets"),
    ("batch/v1", "jobs"),
    (RBAC, "roles"),
    (RBAC, "rolebindings"),
];
const CLUSTER_SCOPED: [(&str, &str); 3] = [
    (RBAC, "clusterroles"),
    (RBAC, "clusterrolebindings"),
    ("apiextensions.k8s.io/v1", "customresourcedefinitions"),
];
/// What earmark marks its objects with, and what differs between any two installations.
const MARKS: [&str; 6] = [
    LABEL,
    "earmark.dev/record",
    "meta.helm.sh/release-namespace",
    "deployment.kubernetes.io/revision",
    "controller-uid",
    "batch.kubernetes.io/controller-uid",
];
const ALLOCATED: [&str; 9] = [
    "uid",
    "namespace",
    "resourceVersion",
    "generation",
    "creationTimestamp",
    "managedFields",
    "status",
    "clusterIP",
    "clusterIPs",
];

pub fn chart(name: &str) -> PathBuf {
    cases().join("charts").join(name)
}

/// By `plural/name`, the objects of a namespace, or of the cluster scope, that have no owner and are
/// no tool's own books.
pub fn objects_of(user: &User, namespace: &str) -> BTreeMap<String, Value> {
    let kinds = match namespace {
        "" => &CLUSTER_SCOPED[..],
        _ => &NAMESPACED[..],
    };
    let mut found = BTreeMap::new();
    for (api_version, plural) in kinds {
        for mut object in user.list(&path(api_version, plural, namespace, "")) {
            let (metadata, name) = (&object["metadata"], name_of(&object).to_owned());
            let is_left_out = metadata["ownerReferences"].is_array()
                || metadata["labels"]["earmark.dev/record-of"].is_string()
                || name.starts_with("sh.helm.release.")
                || ["default", "kube-root-ca.crt"].contains(&&*name);
            if !is_left_out {
                strip(&mut object);
                found.insert(format!("{plural}/{name}"), object);
            }
        }
    }
    found
}

fn strip(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(strip),
        Value::Object(fields) => {
            for key in ["metadata", "spec"] {
                if let Some(Value::Object(inner)) = fields.get_mut(key) {
                    inner.retain(|key, _| !ALLOCATED.contains(&key.as_str()));
                }
            }
            fields.values_mut().for_each(strip);
            fields.retain(|key, value| {
                let is_empty = value.as_object().is_some_and(|inner| inner.is_empty());
                let is_bare = is_empty && ["labels", "annotations", "metadata"].contains(&&**key);
                !(is_bare || key == "status" || MARKS.contains(&key.as_str()))
            });
        }
        _ => {}
    }
}

#[track_caller]
pub fn assert_same(helm: &BTreeMap<String, Value>, earmark: &BTreeMap<String, Value>, step: &str) {
    let names = |objects: &BTreeMap<String, Value>| Vec::from_iter(objects.keys().cloned());
    assert_eq!(names(helm), names(earmark), "{step}");
    for (name, object) in helm {
        assert_eq!(object, &earmark[name], "{name}, {step}");
    }
}

/// The outcomes in an instance's history, oldest first, joined by spaces.
pub fn outcomes(user: &User, id: &str, namespace: &str) -> String {
    let history = user.earmark(["history", id, "-n", namespace, "-o", "json"]);
    let history = history.json();
    let revisions = history["revisions"].as_array().unwrap().iter();
    let outcomes: Vec<_> = revisions
        .map(|one| one["outcome"].as_str().unwrap())
        .collect();
    outcomes.join(" ")
}
