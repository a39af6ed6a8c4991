//! Takes out of a stored object what ties it to its cluster, its namespace and its deployer.

use serde_json::Value;

use super::clean::{remove_keys, strip_server_fields};
use crate::model::{
    Kind, ObjectExt, marks,
    names::{
        AUTO_LABEL, BIND_LABEL, EXPIRES_ANNOTATION, MANAGED_BY_LABEL, PART_OF_LABEL,
        RECORD_ANNOTATION,
    },
};

const LABELS: [&str; 2] = ["metadata", "labels"];
const ANNOTATIONS: [&str; 2] = ["metadata", "annotations"];
const BOUND_BY_CONTROLLER: &str = "pv.kubernetes.io/bound-by-controller";
const TOKEN_VOLUME_PREFIX: &str = "kube-api-access-";

const EARMARKS_KEYS: [&str; 4] = [
    RECORD_ANNOTATION,
    EXPIRES_ANNOTATION,
    BIND_LABEL,
    AUTO_LABEL,
];
/// kapp writes its label into selectors too, so a Pod needs it.
const KAPP_PREFIX: &str = "kapp.k14s.io/";

const VOLUME_CONTROLLERS_PREFIXES: [&str; 3] = [
    "pv.kubernetes.io/",
    "volume.kubernetes.io/",
    "volume.beta.kubernetes.io/storage-provisioner",
];

/// An object in the namespace `home` then names none, so that `-n` decides where it goes.
pub fn make_portable(object: &mut Value, home: &str) {
    strip_server_fields(object);
    for field in ["ownerReferences", "finalizers", "generateName"] {
        object.take_out(&["metadata", field]);
    }
    let is_a_pod = object.group_kind().is(Kind::Pod);
    // By these a deployer knows its own objects, and would take a copy for one of them.
    let is_a_mark = |key: &str| {
        EARMARKS_KEYS.contains(&key)
            || (marks::is_deployers_key(key) && !(is_a_pod && key.starts_with(KAPP_PREFIX)))
    };
    for path in [LABELS, ANNOTATIONS] {
        remove_keys(object, &path, is_a_mark);
    }
    let is_at_home = object.namespace() == home;
    if is_at_home {
        object.take_out(&["metadata", "namespace"]);
    }
    match object.group_kind().known() {
        Kind::Namespace => namespace(object),
        Kind::Service => service(&mut object["spec"]),
        Kind::Pod => pod(&mut object["spec"]),
        Kind::VolumeClaim => unbind(object, "volumeName"),
        Kind::Volume => unbind(object, "claimRef"),
        Kind::Secret if object["type"] == "kubernetes.io/service-account-token" => {
            object.take_out(&["data"]);
            remove_keys(object, &ANNOTATIONS, |key| {
                key == "kubernetes.io/service-account.uid"
            });
            remove_keys(object, &LABELS, |key| {
                key.starts_with("kubernetes.io/legacy-token-")
            });
        }
        Kind::StatefulSet => {
            each(&mut object["spec"], "volumeClaimTemplates").for_each(strip_server_fields);
        }
        Kind::ClusterRole if object["aggregationRule"].is_object() => {
            object.take_out(&["rules"]);
        }
        // An account that names no namespace is in the binding's.
        Kind::RoleBinding if is_at_home => {
            for subject in each(object, "subjects").filter(|subject| subject["namespace"] == home) {
                subject.take_out(&["namespace"]);
            }
        }
        _ => {}
    }
}

fn namespace(object: &mut Value) {
    let is_implied = object.label(MANAGED_BY_LABEL) == Some("earmark");
    object.take_out(&["spec"]);
    remove_keys(object, &LABELS, |key| {
        key == "kubernetes.io/metadata.name"
            || (is_implied && [MANAGED_BY_LABEL, PART_OF_LABEL].contains(&key))
    });
}

fn service(spec: &mut Value) {
    if spec["clusterIP"] != "None" {
        spec.take_out(&["clusterIP"]);
    }
    for field in ["clusterIPs", "ipFamilies", "healthCheckNodePort"] {
        spec.take_out(&[field]);
    }
    each(spec, "ports").for_each(|port| drop(port.take_out(&["nodePort"])));
}

/// What the scheduler and admission added.
fn pod(spec: &mut Value) {
    for field in ["nodeName", "priority", "ephemeralContainers"] {
        spec.take_out(&[field]);
    }
    remove_token(spec, "volumes");
    for containers in ["initContainers", "containers"] {
        each(spec, containers).for_each(|container| remove_token(container, "volumeMounts"));
    }
}

fn remove_token(parent: &mut Value, list: &str) {
    if let Some(Value::Array(items)) = parent.get_mut(list) {
        items.retain(|item| !item.text("/name").starts_with(TOKEN_VOLUME_PREFIX));
        if items.is_empty() {
            parent.take_out(&[list]);
        }
    }
}

/// A claim or volume keeps a partner that its author chose, but not the partner's identity.
fn unbind(object: &mut Value, partner: &str) {
    if object.annotation(BOUND_BY_CONTROLLER).is_some() {
        object.take_out(&["spec", partner]);
    }
    remove_keys(object, &["spec", partner], |key| {
        matches!(key, "uid" | "resourceVersion")
    });
    remove_keys(object, &ANNOTATIONS, |key| {
        VOLUME_CONTROLLERS_PREFIXES
            .iter()
            .any(|prefix| key.starts_with(prefix))
    });
}

fn each<'a>(parent: &'a mut Value, list: &str) -> impl Iterator<Item = &'a mut Value> + use<'a> {
    parent
        .get_mut(list)
        .and_then(Value::as_array_mut)
        .into_iter()
        .flatten()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn deployers_marks_go_and_labels_that_others_select_by_stay() {
        let kept = json!({"app.kubernetes.io/instance": "a", "app.kubernetes.io/name": "a", "owner": "me"});
        let marks = json!({"kluctl.io/discriminator": "a", "operators.coreos.com/a.b": "",
            "instance.timoni.sh/namespace": "a", "kapp.k14s.io/app": "1"});
        for kind in ["ConfigMap", "Pod"] {
            let (mut labels, mut expected) = (kept.clone(), kept.clone());
            json_patch::merge(&mut labels, &marks);
            if kind == "Pod" {
                expected["kapp.k14s.io/app"] = "1".into();
            }
            let annotations = json!({"helm.sh/hook": "test", "meta.helm.sh/release-name": "a"});
            let metadata = json!({"labels": labels, "annotations": annotations});
            let mut object =
                json!({"apiVersion": "v1", "kind": kind, "metadata": metadata, "spec": {}});
            make_portable(&mut object, "shop");
            assert_eq!(object["metadata"]["labels"], expected);
            assert_eq!(
                object["metadata"]["annotations"],
                json!({"helm.sh/hook": "test"})
            );
        }
    }
}
