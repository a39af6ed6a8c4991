//! Plain manifests, beside kubectl. An upgrade gives every object a new label, as a chart's new
//! version does.

use super::{Bench, Job};
use crate::applier::bare_namespace;
use crate::support::*;
use crate::workload::{ID, NEW_LABEL, PLURALS, Workload, assert_deleted};

/// Fills the peers' discovery caches and the API server's own, which only a first run pays for.
pub fn warm_up(bench: &Bench) {
    let few = Workload::new(bench.cluster, 5);
    let in_new = |command: Cmd| {
        command
            .args(["-n", &bench.cluster.namespace("warm-up")])
            .ok()
    };
    in_new(
        bench
            .earmark(&bench.user, ["apply", ID, "-f"])
            .arg(&few.file),
    );
    in_new(bench.user.kubectl("apply --server-side -f").arg(&few.file));
    in_new(bench.user.helm(["install", ID]).arg(&few.chart));
}

pub fn small(bench: &mut Bench, workload: &Workload) {
    let namespace = &bench.cluster.namespace("bench");
    let (earmark, kubectl) = apply(bench, &bench.user, namespace, workload);
    let job = Job::new(
        format!("First apply of {}", workload.len()),
        "kubectl",
        Some(2.0),
    );
    bench.time(job, earmark, kubectl);
    workload.assert_stored(bench.cluster, namespace, bench.is_earmark());
    workload.await_descendants(bench.cluster, namespace);

    who(bench, namespace);
    export(bench, namespace, workload);
    upgrade_and_roll_back(bench, namespace, workload);
    gc(bench, namespace, workload);
}

pub fn large(bench: &mut Bench, workload: &Workload) {
    let namespace = &bare_namespace(bench.cluster);
    let (earmark, kubectl) = apply(bench, bench.cluster, namespace, workload);
    let first_apply = if bench.is_earmark() { earmark } else { kubectl };
    first_apply.ok();
    upgrade_and_roll_back(bench, namespace, workload);
}

/// earmark's command and kubectl's.
fn apply(bench: &Bench, user: &User, namespace: &str, workload: &Workload) -> (Cmd, Cmd) {
    let earmark = bench.earmark(user, ["apply", ID, "-n", namespace, "-f"]);
    let kubectl = user.kubectl(["apply", "--server-side", "-n", namespace, "-f"]);
    (earmark.arg(&workload.file), kubectl.arg(&workload.file))
}

fn upgrade_and_roll_back(bench: &mut Bench, namespace: &str, workload: &Workload) {
    let user = &bench.user.clone();
    let count = workload.len();
    let job = |name: &str| Job::new(format!("{name} of {count}"), "kubectl", Some(2.0));
    let next = workload.next_version(user);

    let earmark = bench.earmark(user, ["diff", ID, "-n", namespace, "-f"]);
    let kubectl = user.kubectl(["diff", "--server-side", "-n", namespace, "-f"]);
    let diff = bench.time_to(
        1,
        job("`diff`"),
        earmark.arg(&next.file),
        kubectl.arg(&next.file),
    );
    let is_added = |line: &&str| line.starts_with('+') && line.contains(NEW_LABEL);
    assert_eq!(diff.stdout.lines().filter(is_added).count(), count);

    let (earmark, kubectl) = apply(bench, user, namespace, &next);
    bench.time(job("Upgrade"), earmark, kubectl);
    assert_eq!(count_with(bench, namespace, NEW_LABEL), count);

    let earmark = bench.earmark(user, ["rollback", ID, "-n", namespace]);
    let (_, kubectl) = apply(bench, user, namespace, workload);
    bench.time(job("Rollback"), earmark, kubectl);
    assert_eq!(count_with(bench, namespace, NEW_LABEL), 0);
    workload.assert_stored(bench.cluster, namespace, bench.is_earmark());
}

/// How many objects of the workload's kinds have a label.
fn count_with(bench: &Bench, namespace: &str, label: &str) -> usize {
    let list = |(api_version, plural)| {
        let path = path(api_version, plural, namespace, "");
        bench
            .cluster
            .list(&format!("{path}?labelSelector={label}"))
            .len()
    };
    Workload::collections().map(list).sum()
}

fn who(bench: &mut Bench, namespace: &str) {
    let object = format!("deployment/app-0 -n {namespace}");
    let earmark = bench.earmark(&bench.user, format!("who {object}"));
    let kubectl = bench.user.kubectl(format!("get {object} --show-labels"));
    let run = bench.time(Job::new("`who`", "kubectl", Some(1.0)), earmark, kubectl);
    let expected = if bench.is_earmark() {
        "earmark record bench"
    } else {
        "part-of=bench"
    };
    assert!(run.stdout.contains(expected), "{}", run.stdout);
}

fn export(bench: &mut Bench, namespace: &str, workload: &Workload) {
    let earmark = bench.earmark(&bench.user, ["export", ID, "-n", namespace]);
    let get = format!("get {PLURALS} -l part-of={ID} -o yaml -n {namespace}");
    let kubectl = bench.user.kubectl(get);
    let job = Job::new(
        format!("`export` of {}", workload.len()),
        "kubectl",
        Some(1.0),
    );
    let run = bench.time(job, earmark, kubectl);
    assert_eq!(run.stdout.matches("part-of: bench").count(), workload.len());
}

/// kubectl has no expiry, so it only deletes.
fn gc(bench: &mut Bench, namespace: &str, workload: &Workload) {
    let cluster = bench.cluster;
    if bench.is_earmark() {
        let (earmark, _) = apply(bench, cluster, namespace, workload);
        earmark.args("--ttl 1s").ok();
        eventually("the instance to expire", || {
            let preview = bench.earmark(cluster, format!("gc --dry-run -o json -n {namespace}"));
            preview.json()["instances"] != json!([])
        });
    }
    let earmark = bench.earmark(&bench.user, ["gc", "--yes", "-n", namespace]);
    let kubectl = bench
        .user
        .kubectl(["delete", "--wait=false", "-n", namespace, "-f"]);
    let job = Job::new(format!("`gc` of {}", workload.len()), "kubectl", None);
    bench.time(job, earmark, kubectl.arg(&workload.file));
    assert_deleted(cluster, namespace);
}
