//! What people added to an object by hand, judged from its metadata alone.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::{
    model::{Metadata, printable, some_of},
    plan::{
        bundle::Wanted,
        update::{
            fields::{self, Node, Owner, Part, Path},
            replacement::is_service_account_alias,
        },
    },
};

/// A warning for each manager that added fields which the manifest does not set.
pub fn warnings(wanted: &Wanted, live: &Metadata, manager: &str) -> Vec<String> {
    // A namespace that the bundle does not define is everyone's to label.
    if wanted.origin.is_none()
        || !live
            .writers()
            .any(|entry| crate::model::is_by_hand(&entry.manager))
    {
        return Vec::new();
    }
    let found = added(
        &wanted.manifest.open(),
        &fields::entries(live),
        manager,
        wanted.is_autoscaled,
    );
    let warning = |(by, paths): (String, Vec<Path>)| {
        format!(
            "{} keeps an edit by {}, which --revert-edits removes: {}",
            wanted.object,
            printable(&by),
            some_of(paths)
        )
    };
    found.into_iter().map(warning).collect()
}

fn added(
    manifest: &Value,
    managed_fields: &[Value],
    manager: &str,
    is_autoscaled: bool,
) -> BTreeMap<String, Vec<Path>> {
    let (root, mut found) = (
        Node::of(managed_fields, manager),
        BTreeMap::<_, Vec<_>>::new(),
    );
    let mut open = vec![(&root, Path::default())];
    while let Some((node, path)) = open.pop() {
        let names = path.names();
        if names == ["status"]
            || is_service_account_alias(&names)
            || (is_autoscaled && names == ["spec", "replicas"])
        {
            continue;
        }
        match node.owner(&path).filter(|_| path.find(manifest).is_none()) {
            Some(Owner::Edit(by)) => found.entry(by).or_default().push(path),
            Some(_) => {}
            None => {
                for (key, child) in node.items.iter().rev() {
                    open.push((child, path.join(Part::Item(key.clone()))));
                }
                for (name, child) in node.fields.iter().rev() {
                    open.push((child, path.join(Part::Field(name.clone()))));
                }
            }
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_what_kubectl_added_is_an_edit() {
        let manifest = json!({"spec": {"paused": false, "ports": [{"port": 80}]}});
        let spec = |fields| json!({"f:spec": fields});
        let port = |key: &str| spec(json!({"f:ports": {key: {".": {}, "f:port": {}}}}));
        let annotation = |key: &str| json!({"f:metadata": {"f:annotations": {".": {}, key: {}}}});
        let replicas = || spec(json!({"f:replicas": {}}));
        for (manager, subresource, fields, expected) in [
            ("kubectl-patch", "", replicas(), "spec.replicas"),
            ("kubectl", "scale", replicas(), ""),
            ("kubectlish-operator", "", replicas(), ""),
            ("kubectl-edit", "", json!({"f:status": {"f:a": {}}}), ""),
            ("kubectl-edit", "", spec(json!({"f:paused": {}})), ""),
            ("kubectl", "", port(r#"k:{"port":80,"protocol":"TCP"}"#), ""),
            (
                "kubectl",
                "",
                port(r#"k:{"port":80,"protocol":"UDP"}"#),
                "spec.ports[port=80,protocol=UDP]",
            ),
            (
                "kubectl-annotate",
                "",
                annotation("f:a"),
                "metadata.annotations.a",
            ),
            (
                "kubectl-rollout",
                "",
                annotation("f:kubectl.kubernetes.io/restartedAt"),
                "",
            ),
        ] {
            let entry = json!({"manager": manager, "subresource": subresource, "fieldsV1": fields});
            let found = added(&manifest, &[entry], "earmark/a", false);
            assert_eq!(some_of(found.values().flatten()), expected, "{fields}");
        }
    }
}
