//! Grafana's published chart, beside Helm. The instance and the release are named after their
//! namespace, because the chart has cluster-scoped objects.

use super::{Bench, Job};
use crate::support::*;
use crate::workload::NEW_LABEL;

/// Each rendering would make up a password of its own.
const VALUES: &str = "--set adminPassword=fixed";

pub fn life_cycle(bench: &mut Bench) {
    let cluster = bench.cluster;
    let user = &bench.user.clone();
    let name = &cluster.namespace("grafana");
    let deployment = path("apps/v1", "deployments", name, name);
    let has_new_label = || cluster.get(&deployment)["metadata"]["labels"][NEW_LABEL] == "two";
    let deploy = |bench: &mut Bench, what: &str, values: &str| {
        let earmark = apply(bench, user, name).args(values);
        let helm = helm_upgrade(user, name).args(values);
        bench.time(job(what, Some(2.0)), earmark, helm);
        await_rollout_start(cluster, &deployment);
    };
    let run = |bench: &mut Bench, job: Job, earmark: &str, helm: &str| {
        let earmark = bench.earmark(user, format!("{earmark} -n {name}"));
        bench
            .time(job, earmark, user.helm(format!("{helm} -n {name}")))
            .stdout
    };

    deploy(bench, "install", VALUES);
    assert!(!has_new_label());
    let next = &format!("{VALUES} --set extraLabels.{NEW_LABEL}=two");
    deploy(bench, "upgrade", next);
    assert!(has_new_label());
    deploy(bench, "unchanged", next);
    assert!(has_new_label());

    let rollback = &format!("rollback {name} 1");
    run(bench, job("rollback", Some(2.0)), rollback, rollback);
    assert!(!has_new_label());
    await_rollout_start(cluster, &deployment);

    let history = &format!("history {name}");
    let revisions = run(bench, job("`history`", Some(1.0)), history, history);
    assert!(
        revisions.to_lowercase().contains("rollback to 1"),
        "{revisions}"
    );

    let listed = run(bench, Job::new("`list`", "Helm", Some(1.0)), "list", "list");
    assert!(listed.contains(name), "{listed}");

    let delete = &format!("delete {name} --yes");
    run(
        bench,
        job("`delete`", Some(1.0)),
        delete,
        &format!("uninstall {name}"),
    );
    assert_eq!(cluster.find(&deployment), None);
}

/// Helm has nothing to take over, so it upgrades its release to the same chart.
pub fn takeover(bench: &mut Bench) {
    let cluster = bench.cluster;
    let name = &cluster.namespace("grafana");
    let deployment = path("apps/v1", "deployments", name, name);
    helm_upgrade(cluster, name).args(VALUES).ok();
    await_rollout_start(cluster, &deployment);

    let earmark = apply(bench, &bench.user, name).args(["--from-helm", name]);
    let helm = helm_upgrade(&bench.user, name);
    bench.time(
        job("`--from-helm`", None),
        earmark.args(VALUES),
        helm.args(VALUES),
    );
    let expected = Some(name.as_str()).filter(|_| bench.is_earmark());
    assert_eq!(id_of(&cluster.get(&deployment)), expected);
}

fn job(what: &str, target: Option<f64>) -> Job {
    Job::new(format!("Grafana's chart: {what}"), "Helm", target)
}

fn apply(bench: &Bench, user: &User, name: &str) -> Cmd {
    let command = bench.earmark(user, ["apply", name, "-n", name, "--chart"]);
    command.arg(bundles().join("../charts/grafana"))
}

fn helm_upgrade(user: &User, name: &str) -> Cmd {
    let command = user.helm(["upgrade", "--install", name, "-n", name]);
    command.arg(bundles().join("../charts/grafana"))
}

/// With no node, a rollout gets no further than this.
fn await_rollout_start(cluster: &Cluster, path: &str) {
    eventually("the newest revision's Pod", || {
        let deployment = cluster.get(path);
        deployment["status"]["observedGeneration"] == deployment["metadata"]["generation"]
            && deployment["status"]["updatedReplicas"] == 1
    });
}
