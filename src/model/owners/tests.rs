use serde_json::json;

use super::*;

fn object(api_version: &str, kind: &str, name: &str, rest: Value) -> Value {
    let metadata = json!({"name": name, "namespace": "a", "uid": format!("{kind}/{name}")});
    let mut object = json!({"apiVersion": api_version, "kind": kind, "metadata": metadata});
    json_patch::merge(&mut object, &rest);
    object
}

#[test]
fn every_tie_is_found_in_what_is_kept_of_a_body() {
    let secret = |name| {
        let annotations = json!({"cert-manager.io/certificate-name": "web"});
        let owners = json!([{"uid": "Service/db"}]);
        let metadata = json!({"annotations": annotations, "ownerReferences": owners});
        object("v1", "Secret", name, json!({"metadata": metadata}))
    };
    let volume = |name, annotation: &str| {
        let claim = json!({"namespace": "a", "name": "data-db-0", "uid": "PersistentVolumeClaim/data-db-0"});
        let metadata = json!({"namespace": null, "annotations": {annotation: "x"}});
        let rest = json!({"metadata": metadata, "spec": {"claimRef": claim}});
        object("v1", "PersistentVolume", name, rest)
    };
    let set = json!({"spec": {"selector": {"matchLabels": {"app": "db"}}, "volumeClaimTemplates": [{"metadata": {"name": "data"}}]}});
    #[rustfmt::skip]
    let cases = [
        (object("v1", "Service", "db", json!({})), vec![]),
        (object("apps/v1", "StatefulSet", "db", set), vec![]),
        (object("cert-manager.io/v1", "Certificate", "web", json!({"spec": {"secretName": "tls"}})), vec![]),
        (object("v1", "PersistentVolumeClaim", "data-db-0", json!({"metadata": {"labels": {"app": "db"}}})), vec![(Tie::VolumeClaimTemplate, 1)]),
        (object("v1", "PersistentVolumeClaim", "data-db-1", json!({})), vec![]),
        (object("v1", "Endpoints", "db", json!({})), vec![(Tie::Name, 0)]),
        (object("v1", "Pod", "db-0", json!({"metadata": {"ownerReferences": [{"uid": "Service/db"}, {"uid": "StatefulSet/db", "controller": true}, {"uid": "gone"}]}})), vec![(Tie::Controller, 1), (Tie::Reference, 0)]),
        (volume("made", "pv.kubernetes.io/provisioned-by"), vec![(Tie::ClaimRef, 3)]),
        (volume("taken", "pv.kubernetes.io/bound-by-controller"), vec![]),
        (secret("tls"), vec![(Tie::Link, 2), (Tie::Reference, 0)]),
        (secret("copy-of-tls"), vec![(Tie::Reference, 0)]),
    ];
    let kept = |own: &Value| (own.group_kind(), Metadata::of(own), ties_in(own, &[]));
    let kept: Vec<_> = cases.iter().map(|(object, _)| kept(object)).collect();
    let stored = kept.iter().map(|(kind, metadata, body)| Stored {
        kind,
        metadata,
        body: body.as_ref().filter(|_| has_ties_in_body(kind, &[])),
    });
    let graph = OwnerGraph::new(stored, &[]);
    for (index, (object, owners)) in cases.iter().enumerate() {
        assert_eq!(graph.owners(index), owners, "{}", object.uid());
    }
}
