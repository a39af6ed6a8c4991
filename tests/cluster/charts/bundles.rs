//! Published charts under Helm and under earmark, each in a cluster of its own: every step must leave
//! the same objects, and run the same hooks. Each difference allowed here is a row in docs/helm.md.

use std::collections::BTreeMap;

use super::*;

struct Side<'a> {
    cluster: &'a Cluster,
    shop: Shop<'a>,
    before: BTreeMap<String, Value>,
}

impl<'a> Side<'a> {
    fn new(cluster: &'a Cluster, name: &str, helm: &str) -> Self {
        let charts = std::env::var_os("EARMARK_TEST_CHARTS").expect("set EARMARK_TEST_CHARTS");
        cluster.create("/api/v1/namespaces", &json!({"metadata": {"name": name}}));
        let shop = Shop {
            user: cluster,
            ns: name.to_owned(),
            helm: tool(helm),
            chart: PathBuf::from(charts).join(name),
        };
        Self {
            cluster,
            shop,
            before: objects_of(cluster, ""),
        }
    }

    fn objects(&self) -> BTreeMap<String, Value> {
        let mut objects = objects_of(self.cluster, "");
        objects.retain(|name, _| !self.before.contains_key(name));
        objects.extend(objects_of(self.cluster, &self.shop.ns));
        objects
    }

    /// Runs a command while its hooks' Pods succeed, and returns the Jobs that it made.
    fn run(&self, command: Cmd) -> Vec<String> {
        let (audit, run) = (self.cluster.audit(), command.spawn());
        eventually("the command to end", || {
            let pods = self
                .cluster
                .list(&(self.shop.path("pods", "") + "?labelSelector=job-name"));
            for pod in pods
                .iter()
                .filter(|pod| pod["status"]["phase"] == "Pending")
            {
                self.cluster.set_pod(pod, PodState::Succeeded);
            }
            run.has_ended()
        });
        run.wait().ok();
        let made = audit.requests().into_iter();
        let made = made.filter(|request| {
            request.is_write() && request.status == 201 && request.resource == "jobs"
        });
        made.map(|request| request.name).collect()
    }
}

/// `values` fix what the chart would draw at random, and turn on its hooks. `upgrade` changes objects.
fn compare(clusters: &[Cluster; 2], name: &str, helm: &str, values: &str, upgrade: &str) -> usize {
    let [helms, ours] = clusters
        .each_ref()
        .map(|cluster| Side::new(cluster, name, helm));
    let mut hook_count = 0;
    let mut step = |step: &str, theirs: Cmd, own: Cmd| {
        let step = format!("{name}, {helm}: {step}");
        let (mut expected_hooks, hooks) = std::thread::scope(|scope| {
            let expected = scope.spawn(|| helms.run(theirs));
            let seen = ours.run(own);
            (expected.join().unwrap(), seen)
        });
        let mut expected = helms.objects();
        if step.ends_with("again") {
            // An apply that changes nothing runs no hooks.
            expected_hooks.clear();
        } else if step.ends_with("delete") {
            // Helm leaves its hooks' objects behind.
            expected
                .retain(|_, object| object["metadata"]["annotations"]["helm.sh/hook"].is_null());
        }
        assert_eq!(hooks, expected_hooks, "{step}");
        assert_same(&expected, &ours.objects(), &step);
        hook_count += hooks.len();
    };
    let (h, e) = (&helms.shop, &ours.shop);
    step(
        "install",
        h.helm_upgrade(values),
        e.apply(values).args("--release shop"),
    );
    step("apply again", h.helm_upgrade(values), e.apply(values));
    step(
        "apply without values again",
        h.helm_upgrade(""),
        e.apply(""),
    );
    assert_eq!(e.outcomes(), "succeeded");
    step(
        "delete",
        h.helm("uninstall shop"),
        e.earmark("delete", "--yes"),
    );

    eventually("the Pods to go", || {
        e.user.list(&e.path("pods", "")).is_empty()
    });
    step(
        "install by Helm",
        h.helm_upgrade(values),
        e.helm_upgrade(values),
    );
    let pod = || {
        e.pods()
            .into_iter()
            .find(|pod| pod["metadata"]["labels"]["job-name"].is_null())
    };
    let before = eventually("the workload's Pod", pod);
    step("takeover", h.helm_upgrade(""), e.apply("--from-helm shop"));
    let after = pod().unwrap();
    assert_eq!(
        (&after["metadata"]["uid"], id_of(&after)),
        (&before["metadata"]["uid"], Some("app"))
    );
    let flags = format!("--reuse-values {upgrade}");
    step("upgrade", h.helm_upgrade(&*flags), e.apply(&*flags));
    step(
        "rollback",
        h.helm("rollback shop"),
        e.earmark("rollback", ""),
    );
    step(
        "second delete",
        h.helm("uninstall shop"),
        e.earmark("delete", "--yes"),
    );
    hook_count
}

#[test]
#[ignore = "needs EARMARK_TEST_CHARTS"]
fn published_charts_end_as_under_helm() {
    let clusters = [Cluster::start(), Cluster::start()];
    let events = [
        "preInstall",
        "postInstall",
        "preUpgrade",
        "postUpgrade",
        "preRollback",
        "postRollback",
        "preDelete",
        "postDelete",
    ];
    let hooks = events
        .map(|event| format!("--set hooks.{event}.job.enabled=true"))
        .join(" ");
    let ran = compare(
        &clusters,
        "podinfo",
        "helm3",
        &hooks,
        "--set ui.message=new,redis.enabled=true",
    );
    assert_eq!(ran, 14);
    compare(
        &clusters,
        "grafana",
        "helm",
        "--set adminPassword=fixed",
        "--set env.A=b,service.port=81,rbac.namespaced=true",
    );
    compare(
        &clusters,
        "kuberay-operator",
        "helm",
        "",
        "--set image.tag=other,metrics.enabled=false",
    );
}
