use super::{apply, await_pod};
use crate::support::{objects::*, *};

const VERSION: &str = env!("CARGO_PKG_VERSION");

#[test]
fn the_tree_goes_from_what_was_applied_down_to_the_pods() {
    let cluster = Cluster::plain();
    let ns = cluster.namespace("tree");
    let objects = [
        workload("Deployment", "web"),
        service("web"),
        config_map("conf"),
    ];
    apply(cluster, "tree", &ns, &objects).ok();
    let status = || cluster.earmark(format!("status tree -n {ns}"));
    let pod = await_pod(cluster, &ns);
    assert_eq!(status().args("-o json").json()["health"], "progressing");

    cluster.set_pod(&pod, PodState::Ready);
    let restarts = "/status/containerStatuses/0/restartCount";
    let restarts = json!([{"op": "replace", "path": restarts, "value": 2}]);
    cluster.patch(
        &(path("v1", "pods", &ns, name_of(&pod)) + "/status"),
        &restarts,
    );
    let report = status().args("--wait -o json").json();
    assert!(report["instance"] == "tree" && report["health"] == "ready");
    assert_eq!(report["record"]["createdBy"], VERSION);
    let expected = json!({"apiVersion": "v1", "kind": "ConfigMap", "namespace": ns, "name": "conf", "health": "ready"});
    assert_eq!(*entry(&report, "ConfigMap"), expected);
    assert_eq!(entry(&report, "ReplicaSet")["owner"]["name"], "web");
    assert_eq!(entry(&report, "Pod")["owner"]["kind"], "ReplicaSet");

    let address = cluster.get(&path("v1", "services", &ns, "web"))["spec"]["clusterIP"].take();
    status()
        .ok()
        .stdout_has("\nDeployment/web ")
        .stdout_has("\n└─ ReplicaSet/web-")
        .stdout_has(&format!("\n   └─ Pod/{}", name_of(&pod)))
        .stdout_has("1/1 ready, 2 restarts")
        .stdout_has(&format!("ClusterIP {} 80/TCP", address.as_str().unwrap()))
        .stdout_has("apply succeeded")
        .stdout_has(&format!("by earmark {VERSION}"));
    status().args("-o yaml").ok().stdout_has("health: ready");
}

#[test]
fn missing_and_terminating_members_and_the_last_errors_are_shown() {
    let cluster = Cluster::plain();
    let ns = cluster.namespace("members");
    let mut held = config_map("held");
    held["metadata"]["finalizers"] = json!(["example.com/hold"]);
    let mut broken = service("broken");
    broken["spec"]["ports"][0]["port"] = 70000.into();
    // A first install, since an upgrade would be stopped by its dry runs and leave no trace.
    let objects = [config_map("gone"), config_map("taken"), held, broken];
    apply(cluster, "members", &ns, &objects).code(1);
    for name in ["gone", "taken", "held"] {
        cluster.delete(&path("v1", "configmaps", &ns, name));
    }
    cluster.create(&path("v1", "configmaps", &ns, ""), &config_map("taken"));

    let status = || cluster.earmark(format!("status members -n {ns}"));
    let report = status().args("-o json").json();
    for (name, health) in [
        ("gone", "missing"),
        ("taken", "missing"),
        ("held", "terminating"),
    ] {
        assert_eq!(
            entry(&report, &format!("ConfigMap/{name}"))["health"],
            health
        );
    }
    let operation = &report["record"]["operations"][0];
    assert!(operation["outcome"] == "failed" && operation["version"] == VERSION);
    assert_eq!(operation["failures"][0]["name"], "broken");
    status()
        .ok()
        .stdout_has("apply failed")
        .stdout_has("spec.ports[0].port: Invalid value: ***: must be between 1 and 65535")
        .stdout_has("example.com/hold");
}

#[test]
fn an_instance_without_a_record_is_found_by_its_label() {
    let cluster = Cluster::plain();
    let (id, [here, there]) = (
        unique("bare"),
        ["here", "there"].map(|name| cluster.namespace(name)),
    );
    for ns in [&here, &there] {
        let object = labelled(config_map("conf"), LABEL, &id);
        cluster.create(&path("v1", "configmaps", ns, ""), &object);
    }
    let roles = path("rbac.authorization.k8s.io/v1", "clusterroles", "", "");
    cluster.create(
        &roles,
        &labelled(json!({"metadata": {"name": id}}), LABEL, &id),
    );

    let status = || cluster.earmark(format!("status {id} -n {here}"));
    status().ok().stdout_has("found by its label");
    for (flags, kinds) in [
        ("", "ClusterRole ConfigMap"),
        ("-A", "ClusterRole ConfigMap ConfigMap"),
    ] {
        let report = status().args(flags).args("-o json").json();
        assert_eq!(kinds_with(&report, "health", "ready"), kinds);
        assert_eq!(report.get("record"), None);
    }
}

#[test]
fn a_record_is_followed_under_the_label_key_that_it_was_made_with() {
    let cluster = Cluster::plain();
    let ns = cluster.namespace("key");
    let apply = apply(cluster, "key", &ns, &[workload("Deployment", "web")]);
    apply.args("--label-key example.com/instance").ok();
    await_pod(cluster, &ns);
    let report = cluster
        .earmark(format!("status key -n {ns} -o json"))
        .json();
    assert_eq!(report["record"]["labelKey"], "example.com/instance");
    assert_eq!(
        kinds_with(&report, "health", "progressing"),
        "Deployment ReplicaSet Pod"
    );
    let list = cluster.earmark(format!("list -n {ns} -o json")).json();
    assert_eq!(list["instances"][0]["health"], "progressing");
}

#[test]
fn an_unknown_instance_exits_1_and_a_record_elsewhere_needs_all_namespaces() {
    let cluster = Cluster::plain();
    let (id, [home, other]) = (
        unique("far"),
        ["home", "other"].map(|name| cluster.namespace(name)),
    );
    let mut away = config_map("away");
    away["metadata"]["namespace"] = other.into();
    apply(cluster, &id, &home, &[away]).ok();
    let status = |flags: &str| cluster.earmark(format!("status {id} -o json {flags}"));

    assert_eq!(
        entry(&status(&format!("-n {home}")).json(), "ConfigMap")["name"],
        "away"
    );
    assert_eq!(status("-A").json()["record"]["namespace"], home);
    for flags in ["", "--wait"] {
        let report = status(flags).code(1).json();
        assert_eq!(report["error"]["reason"], "notFound");
        assert!(report["instance"] == id && report["objects"] == json!([]));
    }
    let output = cluster.earmark("status nobody -A").code(1);
    assert_eq!(output.stderr_has("no instance nobody").stdout, "");
}

#[test]
fn a_wait_ends_with_readiness_a_failure_or_the_time_out() {
    let cluster = Cluster::plain();
    let ns = cluster.namespace("wait");
    apply(cluster, "wait", &ns, &[workload("Deployment", "web")]).ok();
    let status = || cluster.earmark(format!("status wait -n {ns} --wait -o json"));
    let pod = await_pod(cluster, &ns);
    cluster.set_pod(&pod, PodState::Waiting("ImagePullBackOff"));
    let late = status().args("--timeout 200ms").code(1);
    assert_eq!(
        late.stderr_has("ImagePullBackOff").json()["error"]["reason"],
        "timeout"
    );

    let relay = HttpRelay::start(cluster, |_| Action::Pass);
    let waiting = relay.earmark(format!("status wait -n {ns} --wait")).spawn();
    let is_poll = |request: &Relayed| request.path.ends_with("/deployments/web");
    eventually("the wait", || relay.requests().iter().any(is_poll));
    cluster.set_pod(&pod, PodState::Ready);
    waiting.wait().ok().stdout_has("1/1 available");

    let _kubelet = cluster.kubelet(&ns, PodState::Failed);
    apply(
        cluster,
        "wait",
        &ns,
        &[workload("Deployment", "web"), job("once")],
    )
    .ok();
    let report = status().args("--timeout 1h").code(1).json();
    assert_eq!(entry(&report, "Job/once")["health"], "failed");
}

#[test]
fn a_user_with_the_edit_role_sees_the_instance_and_is_told_what_is_hidden() {
    let cluster = Cluster::plain();
    let ns = cluster.namespace("editor");
    let editor = cluster.token_user();
    cluster.grant(&editor, "edit", &ns);
    apply(&editor, "editor", &ns, &[config_map("conf")]).ok();

    let output = editor
        .earmark(format!("status editor -n {ns} --wait -o json"))
        .ok();
    let report = output.stderr_has("may not list").json();
    assert_eq!(kinds_with(&report, "health", "ready"), "ConfigMap");
    let role = json!("Role.rbac.authorization.k8s.io");
    assert!(report["unread"].as_array().unwrap().contains(&role));
    editor
        .earmark(format!("list -n {ns}"))
        .ok()
        .stdout_has("editor");
    let report = editor.earmark("list -A -o json").code(1).json();
    assert_eq!(report["error"]["reason"], "forbidden");
}

#[test]
fn custom_kinds_are_found_and_an_api_group_that_is_down_is_named() {
    // Private, since a group that is down stalls the deletion of every namespace.
    let cluster = Cluster::start();
    let ns = cluster.namespace("down");
    let schema = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    let definition = json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": "widgets.example.com"},
        "spec": {"group": "example.com", "scope": "Namespaced", "names": {"kind": "Widget", "plural": "widgets"},
            "versions": [
                {"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": schema}},
                {"name": "v2", "served": true, "storage": false, "schema": {"openAPIV3Schema": schema}}]}});
    let widget = |name| json!({"apiVersion": "example.com/v1", "kind": "Widget", "metadata": {"name": name}});
    let metrics = json!({"apiVersion": "apiregistration.k8s.io/v1", "kind": "APIService",
        "metadata": {"name": "v1.down.example.com"},
        "spec": {"group": "down.example.com", "version": "v1", "groupPriorityMinimum": 100, "versionPriority": 100,
            "insecureSkipTLSVerify": true, "service": {"namespace": ns, "name": "absent"}}});
    apply(&cluster, "down", &ns, &[definition, widget("one"), metrics]).ok();
    let stalled = json!({"status": {"conditions": [{"type": "Stalled", "status": "True", "reason": "NoQuota"}]}});
    cluster.patch(&path("example.com/v1", "widgets", &ns, "one"), &stalled);

    let status = format!("status down -n {ns} -o json");
    let output = eventually("the group to be down", || {
        let output = cluster.earmark(&status).ok();
        Some(output).filter(|output| output.json()["unread"] == json!(["*.down.example.com"]))
    });
    let report = output.stderr_has("down.example.com").json();
    assert_eq!(
        kinds_with(&report, "health", "ready"),
        "CustomResourceDefinition"
    );
    assert_eq!(kinds_with(&report, "health", "progressing"), "APIService");
    assert_eq!(kinds_with(&report, "health", "failed"), "Widget");
    assert_eq!(entry(&report, "Widget")["message"], "NoQuota");

    cluster.create(&path("example.com/v1", "widgets", &ns, ""), &widget("two"));
    let output = cluster.earmark(format!("adopt other -n {ns} -o json")).ok();
    let report = output.stderr_has("down.example.com").json();
    assert_eq!(kinds_with(&report, "action", "tagged"), "Widget");
    assert_eq!(entry(&report, "Widget/two")["apiVersion"], "example.com/v2");
    cluster
        .earmark("list -A")
        .ok()
        .stderr_has("down.example.com");
}
