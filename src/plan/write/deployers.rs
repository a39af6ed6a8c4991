//! Which of an object's field managers deployed it. A takeover takes that one's fields, so that what
//! a later manifest drops is removed. Whoever only added to the object keeps theirs.

use serde_json::{Value, json};

use crate::{
    model::{Metadata, ObjectExt, is_by_hand, marks},
    plan::update::fields::Part,
    tag,
};

/// The API server's name for whoever wrote an object before its fields were tracked.
pub const UNKNOWN_WRITER: &str = "before-first-apply";
/// These write whole manifests, and leave no mark. People also use them to add to an object.
const PLAIN_WRITERS: [&str; 7] = [
    "kubectl",
    "kubectl-client-side-apply",
    "kubectl-create",
    "kubectl-replace",
    "Terraform",
    "HashiCorp",
    UNKNOWN_WRITER,
];
/// How the managers of deployment tools start. Helm's is the name of whichever program runs it.
const TOOLS: [&str; 5] = [
    "helm",
    "terraform-provider-helm",
    "kustomize-controller",
    "argocd-controller",
    "argocd-application-controller",
];
/// A restore writes the marks too, along with all that others had added.
const RESTORED: &str = "velero.io/restore-name";

pub fn is_known(manager: &str) -> bool {
    PLAIN_WRITERS.contains(&manager) || TOOLS.iter().any(|tool| manager.starts_with(tool))
}

/// A tool that is known by name, or one that wrote a deployer's mark.
fn is_tool(entry: &Value, live: &Value) -> bool {
    let (name, kind) = (entry.text("/manager"), live.group_kind());
    if !entry.text("/subresource").is_empty() || is_by_hand(name) || PLAIN_WRITERS.contains(&name) {
        return false;
    }
    let metadata = &entry["fieldsV1"]["f:metadata"];
    let wrote_a_mark = marks::deployers_fields().any(|(map, key)| metadata[map][key].is_object());
    // An unknown program's update may be a restore, and these kinds hold what cannot be made again.
    let may_be_a_restore = metadata["f:labels"][format!("f:{RESTORED}")].is_object()
        || (entry.text("/operation") != "Apply" && (kind.is_secret() || kind.is_custom()));
    is_known(name) || (wrote_a_mark && !may_be_a_restore)
}

/// `entry` is one of `live`'s managed fields, and `manager` is earmark's.
pub fn is_deployer(entry: &Value, manager: &str, live: &Value, manifest: &Value) -> bool {
    let mut entries = live.items("/metadata/managedFields").iter();
    let has_a_tool = entries.any(|other| other.text("/manager") == manager || is_tool(other, live));
    let name = entry.text("/manager");
    if has_a_tool || tag::marked_release(&Metadata::of(live)).is_some() {
        return name != manager && is_tool(entry, live);
    }
    if !entry.text("/subresource").is_empty() || !PLAIN_WRITERS.contains(&name) {
        return false;
    }
    // The unknown writer has the fields of operators and people too.
    let kind = live.group_kind();
    if name == UNKNOWN_WRITER {
        return !kind.is_secret() && !kind.is_custom();
    }
    // People add a key with the same commands that deploy a Secret.
    !kind.is_secret() || wrote_most_keys(name, live, manifest)
}

/// Whether this manager wrote more of the manifest's keys than any other of kubectl's did.
fn wrote_most_keys(name: &str, secret: &Value, manifest: &Value) -> bool {
    let count = |by: &str| {
        let entries = secret.items("/metadata/managedFields").iter();
        let own = entries.filter(|entry| entry.text("/manager") == by);
        let own: Vec<_> = own.map(with_keys_as_data).collect();
        let keys = manifest["data"].as_object().into_iter().flatten();
        keys.filter(|(key, _)| {
            (own.iter()).any(|own| own["f:data"][format!("f:{key}")].is_object())
        })
        .count()
    };
    let mut rivals = PLAIN_WRITERS.iter().filter(|other| **other != name);
    rivals.all(|other| count(other) < count(name))
}

/// An entry's fields. An apply of `stringData` owns its keys there, though they are stored in `data`.
pub fn with_keys_as_data(entry: &Value) -> Value {
    let mut fields = entry["fieldsV1"].clone();
    if let Some(keys) = fields.take_out(&["f:stringData"]) {
        json_patch::merge(&mut fields, &json!({"f:data": keys}));
    }
    fields
}

/// Takes out of an entry's fields, and returns, those that hold users' data and that no manifest sets:
/// a custom resource's own, and a Secret's or ConfigMap's keys.
pub fn take_unset(fields: &mut Value, live: &Value, manifests: [&Value; 2]) -> Value {
    let is_custom = live.group_kind().is_custom();
    let holds_data = |key: &str| match key {
        "f:data" | "f:binaryData" => true,
        key => is_custom && key != "f:metadata",
    };
    take_from(fields, &manifests, &holds_data)
}

fn take_from(fields: &mut Value, manifests: &[&Value], counts: &dyn Fn(&str) -> bool) -> Value {
    let (mut rest, Some(fields)) = (json!({}), fields.as_object_mut()) else {
        return json!({});
    };
    fields.retain(|key, inner| {
        let Some(part) = Part::parse(key).filter(|_| counts(key)) else {
            return true;
        };
        let set: Vec<_> = manifests.iter().filter_map(|own| part.find(own)).collect();
        if set.is_empty() {
            rest[key] = inner.take();
            return false;
        }
        let unset = take_from(inner, &set, &|_| true);
        if unset == json!({}) {
            return true;
        }
        rest[key] = unset;
        *inner != json!({})
    });
    rest
}

#[cfg(test)]
mod tests {
    use super::*;

    const HELM: &str = "helm";

    #[test]
    fn whoever_wrote_the_marks_is_the_deployer_unless_it_was_a_person_or_a_restore() {
        let marked = json!({"f:annotations": {"f:meta.helm.sh/release-name": {}}});
        let mut restored = marked.clone();
        restored["f:labels"] = json!({format!("f:{RESTORED}"): {}});
        for (manager, operation, metadata, kind, expected) in [
            (
                "terraform-provider-helm_v2.17.0_x5",
                "Update",
                &marked,
                "Secret",
                true,
            ),
            ("argocd-controller", "Update", &json!({}), "Secret", true),
            (
                "pulumi-resource-kubernetes",
                "Update",
                &marked,
                "Service",
                true,
            ),
            (
                "pulumi-resource-kubernetes",
                "Update",
                &marked,
                "Secret",
                false,
            ),
            (
                "pulumi-resource-kubernetes",
                "Apply",
                &marked,
                "Secret",
                true,
            ),
            ("kubectl-annotate", "Update", &marked, "Service", false),
            ("velero-server", "Update", &restored, "Service", false),
            ("operator", "Apply", &json!({}), "Service", false),
        ] {
            let entry = json!({"manager": manager, "operation": operation, "fieldsV1": {"f:metadata": metadata}});
            let live =
                json!({"apiVersion": "v1", "kind": kind, "metadata": {"managedFields": [entry]}});
            assert_eq!(
                is_deployer(&entry, "earmark/a", &live, &json!({})),
                expected,
                "{manager} {kind}"
            );
        }
    }

    #[test]
    fn whoever_added_a_key_is_not_its_secrets_deployer() {
        let (create, apply) = ("kubectl-create", "kubectl-client-side-apply");
        // Who wrote the manifest's key, who wrote another, and whose fields are taken.
        for (first, second, expected) in [
            (HELM, apply, HELM),
            (apply, HELM, HELM),
            (create, apply, create),
            (apply, create, apply),
            ("operator", apply, ""),
            (UNKNOWN_WRITER, "kubectl", ""),
            ("earmark/a", apply, ""),
        ] {
            let entry = |by, key: &str| json!({"manager": by, "fieldsV1": {"f:data": {key: {}}}});
            let entries = [entry(first, "f:own"), entry(second, "f:added")];
            let live = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"managedFields": entries}});
            let manifest = json!({"data": {"own": ""}});
            let taken = entries
                .iter()
                .filter(|entry| is_deployer(entry, "earmark/a", &live, &manifest));
            let taken: String = taken.map(|entry| entry.text("/manager")).collect();
            assert_eq!(taken, expected, "{first}, then {second}");
        }
    }
}
