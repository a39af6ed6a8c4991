//! What needs root to show: Secrets in containers' logs, and the namespace of a run inside a Pod.

use crate::support::{objects::*, *};

#[test]
#[ignore = "needs root"]
fn a_failed_wait_masks_the_secrets_of_the_bundle_and_of_the_pod() {
    let node = Node::shared();
    let ns = node.namespace("logged");
    let secret = |name: &str, value: &str| json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": {name: value}});
    node.create(
        &path("v1", "secrets", &ns, ""),
        &secret("theirs", "swordfish"),
    );
    let mut failing = job("migrate");
    failing["spec"]["backoffLimit"] = 0.into();
    failing["spec"]["template"]["spec"]["containers"][0] = json!({
        "name": "main", "image": BUSYBOX, "command": ["sh", "-c", "echo tried $own and $theirs; exit 1"],
        "envFrom": [{"secretRef": {"name": "own"}}, {"secretRef": {"name": "theirs"}}],
    });
    let apply = node.earmark(format!("apply web -n {ns} -f - --wait -o json"));
    let apply = apply.stdin(manifest(&[secret("own", "hunter2-hunter2"), failing]));
    let status = node.earmark(format!("status web -n {ns} --wait"));
    let problems = node.earmark(format!("status web -n {ns} --problems -o json"));
    for command in [apply, status, problems] {
        let text = command.run().to_string();
        assert!(text.contains("tried *** and ***"), "{text}");
        assert!(
            !text.contains("hunter2") && !text.contains("swordfish"),
            "{text}"
        );
    }
}

/// A private mount namespace imitates the Pod.
#[test]
#[ignore = "needs root"]
fn in_a_pod_the_namespace_is_kubectls() {
    const POD: &str = "mount -t tmpfs pod /var/run && mkdir -p $0 && echo token >$0/token \
        && echo mounted >$0/namespace && exec \"$@\"";
    let node = Node::shared();
    for (variable, expected) in [("", "mounted"), ("named", "named")] {
        let in_pod = |program: &str| {
            let mount = "/var/run/secrets/kubernetes.io/serviceaccount";
            let command = node.command("unshare");
            (command.args(["--mount", "sh", "-c", POD, mount, program]))
                .env("KUBERNETES_SERVICE_HOST", "127.0.0.1")
                .env("KUBERNETES_SERVICE_PORT", "1")
                .env("POD_NAMESPACE", variable)
        };
        let oracle = in_pod("kubectl").args("get configmaps").ok();
        oracle.stderr_has(&format!("in {expected} namespace"));
        in_pod(EARMARK)
            .args("status absent")
            .code(1)
            .stderr_has(expected);
    }
}
