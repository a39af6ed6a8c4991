use std::collections::HashSet;

use serde_json::{Value, json};

use super::*;
use crate::model::{Metadata, ObjectExt, owners::Stored};

fn object(api_version: &str, kind: &str, rest: Value) -> Value {
    let mut object = json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": "x", "namespace": "a"}});
    json_patch::merge(&mut object, &rest);
    object
}

fn labelled(api_version: &str, kind: &str, labels: Value) -> Value {
    object(api_version, kind, json!({"metadata": {"labels": labels}}))
}

fn with<T>(object: &Value, read: impl Fn(Stored) -> T) -> T {
    read(Stored {
        kind: &object.group_kind(),
        metadata: &Metadata::of(object),
        body: Some(object),
    })
}

fn parent(object: &Value, added: &[Link]) -> String {
    let parent = with(object, |child| child.linked_parent(added));
    let shown = parent.map(|own| format!("{} {}/{}", own.kind, own.namespace, own.name));
    shown.unwrap_or_default()
}

/// A child as its operator makes it, and the parent that it names.
#[rustfmt::skip]
fn samples() -> Vec<(Value, &'static str)> {
    let snapshots = "snapshot.storage.k8s.io/v1";
    let spec = |api_version, kind, spec: Value| object(api_version, kind, json!({"spec": spec}));
    vec![
        (object("v1", "Secret", json!({"metadata": {"annotations": {"cert-manager.io/certificate-name": "web"}}})), "Certificate.cert-manager.io a/web"),
        (spec("autoscaling/v2", "HorizontalPodAutoscaler", json!({"scaleTargetRef": {"apiVersion": "apps/v1", "kind": "StatefulSet", "name": "db"}})), "StatefulSet.apps a/db"),
        (spec("keda.sh/v1alpha1", "ScaledObject", json!({"scaleTargetRef": {"name": "web"}})), "Deployment.apps a/web"),
        (spec("autoscaling.k8s.io/v1", "VerticalPodAutoscaler", json!({"targetRef": {"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "agent"}})), "DaemonSet.apps a/agent"),
        (labelled("postgresql.cnpg.io/v1", "Backup", json!({"cnpg.io/scheduled-backup": "nightly", "cnpg.io/cluster": "pg"})), "ScheduledBackup.postgresql.cnpg.io a/nightly"),
        (labelled(snapshots, "VolumeSnapshot", json!({"cnpg.io/cluster": "pg"})), "Cluster.postgresql.cnpg.io a/pg"),
        (spec(snapshots, "VolumeSnapshot", json!({"source": {"persistentVolumeClaimName": "data"}})), "PersistentVolumeClaim a/data"),
        (object(snapshots, "VolumeSnapshotContent", json!({"metadata": {"namespace": null}, "spec": {"volumeSnapshotRef": {"namespace": "b", "name": "s", "uid": "1"}}})), "VolumeSnapshot.snapshot.storage.k8s.io b/s"),
        (labelled("apps/v1", "StatefulSet", json!({"application": "spilo", "cluster-name": "pg"})), "postgresql.acid.zalan.do a/pg"),
        (labelled("v1", "PersistentVolumeClaim", json!({"strimzi.io/kind": "Kafka", "strimzi.io/cluster": "bus"})), "Kafka.kafka.strimzi.io a/bus"),
        (spec("pxc.percona.com/v1", "PerconaXtraDBClusterBackup", json!({"pxcCluster": "db"})), "PerconaXtraDBCluster.pxc.percona.com a/db"),
        (labelled("v1", "Secret", json!({"app.kubernetes.io/managed-by": "percona-xtradb-cluster-operator", "app.kubernetes.io/instance": "db"})), "PerconaXtraDBCluster.pxc.percona.com a/db"),
        (labelled("v1", "Service", json!({"gateway.envoyproxy.io/owning-gateway-name": "edge", "gateway.envoyproxy.io/owning-gateway-namespace": "b"})), "Gateway.gateway.networking.k8s.io b/edge"),
        (labelled("rbac.authorization.k8s.io/v1", "ClusterRole", json!({"olm.owner": "etcd.v1", "olm.owner.kind": "ClusterServiceVersion", "olm.owner.namespace": "b"})), "ClusterServiceVersion.operators.coreos.com b/etcd.v1"),
        (object("example.com/v1", "XBucket", json!({"metadata": {"namespace": null, "labels": {"crossplane.io/claim-name": "files"}}, "spec": {"claimRef": {"apiVersion": "example.com/v1", "kind": "Bucket", "namespace": "b", "name": "files"}}})), "Bucket.example.com b/files"),
    ]
}

#[test]
fn every_shipped_row_is_valid_and_reads_its_sample() {
    let mut used = HashSet::new();
    for (child, expected) in samples() {
        assert_eq!(parent(&child, &[]), expected);
        let reads = |link: &Link| {
            with(&child, |own| {
                link.fits(own.kind.pair(), &own) && link.parent_of("a", &own).is_some()
            })
        };
        used.extend(all(&[]).position(reads));
    }
    assert_eq!(used.len(), all(&[]).count(), "a row has no sample");
    assert_eq!(all(&[]).try_for_each(Link::check), Ok(()));
}

#[test]
fn what_only_looks_like_a_child_names_no_parent() {
    let zalando = json!({"application": "spilo", "cluster-name": "x"});
    #[rustfmt::skip]
    let others = [
        labelled("v1", "Service", json!({"cluster-name": "prod"})),
        labelled("acid.zalan.do/v1", "postgresql", zalando),
        labelled("kafka.strimzi.io/v1beta2", "KafkaTopic", json!({"strimzi.io/cluster": "bus"})),
        labelled("v1", "Service", json!({"gateway.envoyproxy.io/owning-gateway-name": "edge"})),
        object("v1", "Secret", json!({"metadata": {"annotations": {"cert-manager.io/certificate-name": "../secrets/x"}}})),
    ];
    for other in others {
        assert_eq!(parent(&other, &[]), "", "{other}");
    }
}

#[test]
fn settings_add_rows_and_a_bad_one_is_refused() {
    let read = |row: Value| {
        let link: Link = serde_json::from_value(row).map_err(|error| error.to_string())?;
        link.check().map(|()| link)
    };
    let row = json!({"parent": "cache.example.com", "name": {"label": "example.com/cache"}});
    let added = [read(row.clone()).unwrap()];
    assert_eq!(json!(added[0]), row);
    let child = labelled("v1", "Secret", json!({"example.com/cache": "c"}));
    assert_eq!(parent(&child, &added), "cache.example.com a/c");
    #[rustfmt::skip]
    let bad = [
        (json!({"name": {"label": "a"}}), "`parent`"),
        (json!({"parent": "é", "name": {"label": "a"}}), "not a kind"),
        (json!({"parent": "A.b", "name": {"label": "a'b"}}), "not a valid key"),
        (json!({"parent": "A.b", "name": {"field": "spec.a"}}), "`kinds`"),
        (json!({"parent": "A.b", "kinds": ["Secret"], "name": {"field": "data.a"}}), "not a field"),
    ];
    for (row, cause) in bad {
        let refusal = read(row).unwrap_err();
        assert!(refusal.contains(cause), "{refusal}");
    }
}
