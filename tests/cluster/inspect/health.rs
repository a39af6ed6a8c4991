//! `apply --wait` against the real controllers. A time-out of an hour outlasts the test's patience,
//! so it shows that the wait ended for another reason.

use super::{apply, await_pod};
use crate::support::{objects::*, *};

#[test]
fn a_rollout_is_ready_only_when_its_new_pods_are() {
    let cluster = Cluster::plain();
    let ns = cluster.namespace("rollout");
    let mut objects =
        ["Deployment", "StatefulSet", "DaemonSet"].map(|kind| workload(kind, &kind.to_lowercase()));
    let kubelet = cluster.kubelet(&ns, PodState::Ready);
    apply(cluster, "web", &ns, &objects).args("--wait").ok();
    drop(kubelet);

    // The Deployment's old Pod stays available all the while.
    for object in &mut objects {
        object["spec"]["template"]["spec"]["containers"][0]["image"] = "image:2".into();
    }
    apply(cluster, "web", &ns, &objects).ok();
    let pods = path("v1", "pods", &ns, "");
    let is_new = |pod: &Value| pod["spec"]["containers"][0]["image"] == "image:2";
    let new = eventually("a new Pod of each", || {
        let new: Vec<_> = cluster.list(&pods).into_iter().filter(is_new).collect();
        Some(new).filter(|new| new.len() == 2)
    });
    for pod in &new {
        cluster.set_pod(pod, PodState::Waiting("ImagePullBackOff"));
    }
    let wait =
        |timeout| apply(cluster, "web", &ns, &objects).args(["--wait", "--timeout", timeout]);
    let late = wait("1s").args("-o json").code(1);
    assert_eq!(late.json()["error"]["reason"], "timeout");
    for workload in ["Deployment", "StatefulSet"] {
        let names_it = |line: &str| line.contains(workload) && line.contains("ImagePullBackOff");
        assert!(late.stderr.lines().any(names_it), "{late}");
    }

    for pod in &new {
        cluster.set_pod(pod, PodState::Ready);
    }
    wait("1h").ok();
    assert!(cluster.list(&pods).iter().all(is_new));
}

#[test]
fn a_job_is_ready_when_it_has_succeeded_and_its_failure_ends_the_wait() {
    let cluster = Cluster::plain();
    let ns = cluster.namespace("job");
    let wait = |objects: &[Value], timeout| {
        apply(cluster, "job", &ns, objects).args(["--wait", "--timeout", timeout])
    };
    apply(cluster, "job", &ns, &[job("good")]).ok();
    let pod = await_pod(cluster, &ns);
    cluster.set_pod(&pod, PodState::Ready);
    wait(&[job("good")], "1s")
        .code(1)
        .stderr_has("0/1 succeeded");
    cluster.set_pod(&pod, PodState::Succeeded);
    wait(&[job("good")], "1h").ok();

    let _kubelet = cluster.kubelet(&ns, PodState::Failed);
    let output = wait(&[job("bad"), claim("never-bound")], "1h").code(1);
    output.stderr_has("BackoffLimitExceeded");
}

#[test]
fn a_passed_progress_deadline_ends_the_wait() {
    let cluster = Cluster::plain();
    let ns = cluster.namespace("deadline");
    let mut web = workload("Deployment", "web");
    web["spec"]["progressDeadlineSeconds"] = 1.into();
    let output = apply(cluster, "web", &ns, &[web])
        .args("--wait --timeout 1h")
        .code(1);
    output.stderr_has("ProgressDeadlineExceeded");

    // `status --wait` too gives the condition a moment to clear, as it does after a new rollout.
    let status = |timeout| {
        let command = cluster.earmark(["status", "web", "-n", &ns, "--wait"]);
        command.args(["--timeout", timeout]).code(1)
    };
    status("0").stderr_has("1 object not ready after");
    status("1h").stderr_has("1 object failed");
}

#[test]
fn a_rollback_does_not_fail_on_the_deadline_that_the_bad_release_missed() {
    let cluster = Cluster::plain();
    let ns = cluster.namespace("stale-deadline");
    let mut web = workload("Deployment", "web");
    let kubelet = cluster.kubelet(&ns, PodState::Ready);
    apply(cluster, "web", &ns, &[web.clone()])
        .args("--wait")
        .ok();
    drop(kubelet);

    web["spec"]["progressDeadlineSeconds"] = 1.into();
    web["spec"]["template"]["spec"]["containers"][0]["image"] = "image:2".into();
    let output = apply(cluster, "web", &ns, &[web])
        .args("--rollback-on-failure --timeout 1h")
        .code(1);
    output.stderr_has("ProgressDeadlineExceeded");
    output.stderr_has("the rollback to revision 1 succeeded");
}

#[test]
fn a_claim_blocks_unless_it_waits_for_a_consumer_also_if_its_class_cannot_be_read() {
    let cluster = Cluster::plain();
    let ns = cluster.namespace("claims");
    let claim_of = |mode: &str| {
        let name = unique("class");
        let class = json!({"metadata": {"name": name}, "provisioner": "example.com/none", "volumeBindingMode": mode});
        cluster.create(&path("storage.k8s.io/v1", "storageclasses", "", ""), &class);
        let mut claim = claim(&name);
        claim["spec"]["storageClassName"] = name.into();
        [claim]
    };
    let lazy = claim_of("WaitForFirstConsumer");
    apply(cluster, "lazy", &ns, &lazy)
        .args("--wait --timeout 1h")
        .ok();

    let eager = claim_of("Immediate");
    let output = apply(cluster, "eager", &ns, &eager)
        .args("--wait --timeout 1s")
        .code(1);
    output.stderr_has("waiting for a volume of StorageClass");
    let editor = cluster.token_user();
    cluster.grant(&editor, "edit", &ns);
    apply(&editor, "lazy", &ns, &lazy)
        .args("--wait --timeout 1h")
        .ok();
    apply(&editor, "eager", &ns, &eager)
        .args("--wait --timeout 1s")
        .code(1)
        .stderr_has("cannot read StorageClass");
}

/// Defines a kind whose status is written with the rest of it. Returns its `apiVersion`.
fn define_widgets(cluster: &Cluster, ns: &str) -> String {
    let group = format!("{ns}.example");
    let schema = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    let crd = json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("widgets.{group}")},
        "spec": {
            "group": group, "scope": "Namespaced", "names": {"kind": "Widget", "plural": "widgets"},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": schema}}],
        },
    });
    apply(cluster, "crd", ns, &[crd]).args("--wait").ok();
    format!("{group}/v1")
}

#[test]
fn ready_when_holds_exactly_when_kubectl_wait_is_satisfied() {
    let cluster = Cluster::plain();
    let ns = cluster.namespace("when");
    let api_version = define_widgets(cluster, &ns);
    let status = json!({
        "phase": "Done", "count": 3, "up": true, "a.b/c-d": "dotted", "list": ["x", "y"], "empty": "",
        "conditions": [
            {"type": "Synced", "status": "True"},
            {"type": "Degraded", "status": "False", "weight": 2},
            {"type": "Old", "status": "True", "observedGeneration": 0},
        ],
    });
    let expressions = r#"condition=Synced condition=synced=TRUE condition=Degraded condition=Degraded=false
        condition=Absent condition=Old jsonpath={.status.phase}=Done jsonpath={.status.phase}=done
        jsonpath=.status.phase='Done' jsonpath={status.count}=3 jsonpath={.status.up}=true jsonpath={.status.list}
        jsonpath={.status.empty} jsonpath={.status.absent} jsonpath={.status.list}=x jsonpath={.status.a\.b/c-d}=dotted
        jsonpath={.status['phase']}=Done jsonpath={.status.list[-1]}=y jsonpath={.status.list[:1]}=x jsonpath={.status.list[2]}
        jsonpath={.status.list[*]}=x jsonpath={..weight}=2 jsonpath={.status.conditions[?(@.type=="Synced")].status}=True
        jsonpath={.status.conditions[?(@.type=='Degraded')].status}=True jsonpath={.status.conditions[?(@.weight>1)].type}=Degraded
        jsonpath={.status.conditions[?(@.weight<2)]} jsonpath={.status.conditions[?(@.weight)].type}=Degraded"#;
    let expressions: Vec<_> = expressions.split_whitespace().collect();
    for (n, expression) in expressions.iter().enumerate() {
        let metadata =
            json!({"name": format!("w{n}"), "annotations": {"earmark.dev/ready-when": expression}});
        let widget = json!({"apiVersion": api_version, "kind": "Widget", "metadata": metadata, "status": status});
        let widget = labelled(widget, "k8splugin.io/rb-instance-id", "web");
        cluster.create(&path(&api_version, "widgets", &ns, ""), &widget);
    }
    let report = eventually("the kind to be discovered", || {
        let output = cluster.earmark(format!("status web -n {ns} -o json")).run();
        output.status.success().then(|| output.json())
    });
    for (n, expression) in expressions.iter().enumerate() {
        let wait = cluster.command(reference_kubectl()).args(format!(
            "wait widgets.{ns}.example/w{n} -n {ns} --timeout 0"
        ));
        let wait = wait.args(["--for", expression]).run();
        let expected = if wait.status.success() {
            "ready"
        } else {
            "progressing"
        };
        assert_eq!(
            entry(&report, &format!("Widget/w{n}"))["health"],
            expected,
            "{wait}"
        );
    }
}

#[test]
fn the_annotations_work_on_a_kind_that_has_no_status() {
    let cluster = Cluster::plain();
    let ns = cluster.namespace("when");
    let mut flag = config_map("flag");
    flag["metadata"]["annotations"] = json!({
        "earmark.dev/ready-when": "jsonpath={.data.state}=done",
        "earmark.dev/failed-when": "jsonpath={.data.state}=lost",
    });
    let wait = |timeout| {
        apply(cluster, "web", &ns, &[flag.clone()]).args(["--wait", "--timeout", timeout])
    };
    let health = || {
        let status = cluster
            .earmark(format!("status web -n {ns} -o json"))
            .json();
        let list = cluster.earmark(format!("list -n {ns} -o json")).json();
        assert_eq!(status["health"], list["instances"][0]["health"]);
        status["health"].clone()
    };
    let set = |state| {
        cluster.patch(
            &path("v1", "configmaps", &ns, "flag"),
            &json!({"data": {"state": state}}),
        )
    };
    wait("1s")
        .code(1)
        .stderr_has("waiting for jsonpath={.data.state}=done");
    assert_eq!(health(), "progressing");
    set("lost");
    wait("1h").code(1).stderr_has("failed-when");
    assert_eq!(health(), "failed");
    set("done");
    wait("1h").ok();
    assert_eq!(health(), "ready");
}
