//! Labelling objects that exist, beside `kubectl label`.

use super::{Bench, Job};
use crate::applier::bare_namespace;
use crate::support::*;
use crate::workload::{ID, PLURALS, Workload};

/// earmark also labels the descendants, which kubectl leaves out.
pub fn adopt_small(bench: &mut Bench, workload: &Workload) {
    let namespace = &bench.cluster.namespace("bench");
    workload.apply_directly(bench.cluster, namespace);
    workload.await_descendants(bench.cluster, namespace);
    adopt(bench, namespace, workload);
}

pub fn adopt_large(bench: &mut Bench, workload: &Workload) {
    let namespace = &bare_namespace(bench.cluster);
    workload.apply_directly(bench.cluster, namespace);
    adopt(bench, namespace, workload);
}

fn adopt(bench: &mut Bench, namespace: &str, workload: &Workload) {
    let job = Job::new(
        format!("`adopt` of {}", workload.len()),
        "kubectl",
        Some(2.0),
    );
    label(bench, job, &format!("adopt {ID}"), namespace, workload);
}

/// The objects were made before their namespace was bound.
pub fn audit(bench: &mut Bench, workload: &Workload) {
    let namespace = &bare_namespace(bench.cluster);
    workload.apply_directly(bench.cluster, namespace);
    let binding = json!({"metadata": {"labels": {"earmark.dev/bind": ID}}});
    bench
        .cluster
        .patch(&path("v1", "namespaces", "", namespace), &binding);
    let job = Job::new(
        format!("`audit --fix` of {}", workload.len()),
        "kubectl",
        None,
    );
    label(bench, job, "audit --fix", namespace, workload);
}

fn label(bench: &mut Bench, job: Job, command: &str, namespace: &str, workload: &Workload) {
    let earmark = bench.earmark(&bench.user, format!("{command} -n {namespace}"));
    let kubectl = format!("label {PLURALS} -l part-of={ID} {LABEL}={ID} -n {namespace}");
    bench.time(job, earmark, bench.user.kubectl(kubectl));
    workload.assert_stored(bench.cluster, namespace, true);
}
