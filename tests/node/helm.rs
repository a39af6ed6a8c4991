//! Charts whose Pods really run, with Helm as the oracle.

use crate::support::charts::*;
use crate::support::*;

/// The hooks' objects that were made in a namespace, in order. Helm creates or applies them.
fn hooks_made(requests: &[Audited], namespace: &str) -> Vec<String> {
    let made = requests.iter().filter(|request| {
        (&*request.namespace, &*request.user, request.status) == (namespace, "admin", 201)
            && request.is_write()
            && request.name.starts_with("hook-")
    });
    made.map(|request| format!("{}/{}", request.resource, request.name))
        .collect()
}

#[test]
#[ignore = "needs root"]
fn hooks_run_in_helms_order_and_leave_helms_objects() {
    let node = Node::shared();
    let (helms, ours) = (node.namespace("helm"), node.namespace("earmark"));
    for (helm, earmark, values, code, hooks) in [
        ("install", "apply --wait", Some("version=1"), 0, 16),
        ("upgrade", "apply --wait", Some("version=2"), 0, 16),
        ("test", "test", None, 0, 8),
        ("rollback", "rollback --wait", None, 0, 16),
        ("upgrade", "apply", Some("version=1,fail=true"), 1, 15),
        ("upgrade", "apply", Some("version=2"), 0, 16),
        ("uninstall", "delete --yes", None, 0, 15),
    ] {
        let step = format!("{helm} {values:?}");
        let audit = node.audit();
        let mut helm = node.helm([helm, "shop", "-n", &helms]);
        let mut earmark = node.earmark(earmark).args(["shop", "-n", &ours]);
        if let Some(values) = values {
            helm = helm.arg(chart("hooks")).args(["--set", values]);
            earmark = earmark
                .args(["--set", values, "--chart"])
                .arg(chart("hooks"));
        }
        for run in [helm.spawn(), earmark.spawn()] {
            run.wait().code(code);
        }
        let requests = audit.requests();
        let mut order = hooks_made(&requests, &helms);
        assert_eq!(order.len(), hooks, "{step}: {order:?}");
        if step.starts_with("install") {
            // An install hook's Secret that exists is not made again, here after the pre-install event.
            order.remove(
                order
                    .iter()
                    .rposition(|made| made.starts_with("secrets/"))
                    .unwrap(),
            );
        }
        assert_eq!(hooks_made(&requests, &ours), order, "{step}");

        let mut expected = objects_of(node, &helms);
        if step.starts_with("uninstall") {
            // Helm leaves its hooks behind.
            expected.retain(|name, _| !name.contains("/hook-"));
        }
        assert_same(&expected, &objects_of(node, &ours), &step);
    }
}

#[test]
#[ignore = "needs root"]
fn a_takeover_and_a_bad_image_leave_the_same_pod_serving() {
    let node = Node::shared();
    for is_helms in [false, true] {
        let ns = node.namespace("rollback");
        let apply = |flags: &str| {
            let command = node.earmark(["apply", "shop", "-n", &ns, "--chart"]);
            command.arg(chart("shop")).args(flags)
        };
        match is_helms {
            true => (node.helm(["install", "shop", "--wait", "-n", &ns])).arg(chart("shop")),
            false => apply("--wait"),
        }
        .ok();
        let pods = || node.list(&path("v1", "pods", &ns, ""));
        let uid = pods()[0]["metadata"]["uid"].clone();

        let bad = apply("--set image=example.test/absent:1 --rollback-on-failure --fail-fast");
        let failed = bad.args(if is_helms { "--from-helm shop" } else { "" });
        let failed = failed.code(1);
        failed.stderr_has("example.test/absent:1");
        failed.stderr_has("the rollback to revision 1 succeeded");
        assert_eq!(outcomes(node, "shop", &ns), "succeeded failed succeeded");
        if is_helms {
            apply("--from-helm shop --wait").ok();
        }

        let pod = eventually("one Pod", || Some(pods()).filter(|pods| pods.len() == 1)).remove(0);
        assert_eq!(pod["metadata"]["uid"], uid);
        assert_eq!(pod["status"]["containerStatuses"][0]["restartCount"], 0);
        assert_eq!(id_of(&pod), Some("shop"));
        let service = node.get(&path("v1", "services", &ns, "web"));
        let url = format!("http://{}/", service["spec"]["clusterIP"].as_str().unwrap());
        eventually("the Service to answer", || {
            node.command("curl").args(["-sm", "2", &url]).run().stdout == "shop\n"
        });
    }
}

#[test]
#[ignore = "needs root"]
fn a_renamed_workload_gets_the_old_ones_host_port() {
    let node = Node::shared();
    let ns = node.namespace("renamed");
    let apply = |name: &str| {
        let mut agent = objects::workload("DaemonSet", name);
        let container = json!({"name": "main", "image": BUSYBOX, "command": ["sleep", "9999"], "ports": [{"containerPort": 19100}]});
        agent["spec"]["template"]["spec"] = json!({"hostNetwork": true, "terminationGracePeriodSeconds": 0, "containers": [container]});
        node.earmark(["apply", "agent", "-n", &ns, "--wait", "-f", "-"])
            .stdin(agent.to_string())
    };
    apply("old").ok();
    apply("new").ok().stderr_has("holds a host port");
    assert_eq!(node.list(&path("apps/v1", "daemonsets", &ns, "")).len(), 1);
}
