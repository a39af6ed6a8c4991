//! What is the instance's, what is another's of the same ID, and what cannot be known.

use super::apply;
use crate::support::{objects::*, *};

fn names(objects: &Value) -> Vec<&str> {
    let objects = objects.as_array().unwrap().iter();
    let objects =
        objects.filter(|one| !["Pod", "ReplicaSet"].contains(&one["kind"].as_str().unwrap()));
    let names = objects.map(|one| one.get("metadata").unwrap_or(one)["name"].as_str().unwrap());
    let mut names: Vec<_> = names.collect();
    names.sort();
    names
}

#[test]
fn records_of_one_id_in_two_namespaces_stay_apart() {
    const RBAC: &str = "rbac.authorization.k8s.io/v1";
    let cluster = Cluster::plain();
    let id = unique("twin");
    let [prod, staging] = ["prod", "staging"].map(|name| cluster.namespace(name));
    let role =
        |name: &str| json!({"apiVersion": RBAC, "kind": "ClusterRole", "metadata": {"name": name}});
    // This member brings the other's namespace into view.
    let mut visitor = config_map("visitor");
    visitor["metadata"]["namespace"] = staging.clone().into();
    apply(cluster, &id, &prod, &[role(&prod), visitor]).ok();
    apply(
        cluster,
        &id,
        &staging,
        &[role(&staging), workload("Deployment", "web")],
    )
    .ok();
    super::await_pod(cluster, &staging);
    let by_hand = labelled(config_map("by-hand"), LABEL, &id);
    cluster.create(&path("v1", "configmaps", &staging, ""), &by_hand);
    cluster.create(
        &path(RBAC, "clusterroles", "", ""),
        &labelled(role(&id), LABEL, &id),
    );

    let run = |verb: &str, flags: &str| cluster.earmark(format!("{verb} {id} -o json {flags}"));
    for (ns, expected, health, count) in [
        (&prod, vec![&*prod, "visitor"], "ready", "2"),
        (
            &staging,
            vec!["by-hand", &*staging, "web"],
            "progressing",
            "5",
        ),
    ] {
        let output = run("status", &format!("-n {ns}")).ok();
        let report = output.stderr_has(&format!("ClusterRole {id}")).json();
        assert_eq!(names(&report["objects"]), expected);
        assert_eq!(names(&report["ambiguous"]), [&id]);
        assert_eq!(report["health"], health);
        for everywhere in ["", "-A"] {
            let bundle = run("export", &format!("-n {ns} {everywhere}")).json();
            assert_eq!(names(&bundle["items"]), expected);
        }
        for flags in [format!("-n {ns}"), "-A".into()] {
            let list = cluster.earmark(format!("list {flags}")).ok();
            let lines = list
                .stdout
                .lines()
                .map(|line| line.split_whitespace().collect::<Vec<_>>());
            let lines: Vec<_> = lines.filter(|line| line[..2] == [&id, ns]).collect();
            assert!(
                lines.len() == 1 && lines[0][2..4] == [health, count],
                "{list}"
            );
        }
    }

    let report = run("status", "-A").json();
    let homes = report["records"]
        .as_array()
        .unwrap()
        .iter()
        .map(|one| &one["namespace"]);
    assert_eq!(homes.collect::<Vec<_>>(), [&json!(prod), &json!(staging)]);
    assert_eq!(report["record"], report["records"][0]);
    assert_eq!(
        kinds_with(&report, "recordNamespace", &prod),
        "ClusterRole ConfigMap"
    );
    let text = cluster.earmark(format!("status {id} -A")).ok();
    for ns in [&prod, &staging] {
        text.stdout_has(&format!("Record:    in {ns},"));
        run("status", "").code(1).stderr_has(&format!("-n {ns}"));
        run("export", "-A").code(1).stderr_has(ns);
    }
}

#[test]
fn a_member_whose_definition_serves_no_version_is_unknown() {
    let cluster = Cluster::plain();
    let (ns, group) = (
        cluster.namespace("unserved"),
        unique("unserved") + ".example.com",
    );
    let schema = json!({"openAPIV3Schema": {"type": "object"}});
    let name = format!("widgets.{group}");
    let definition = json!({"metadata": {"name": name},
        "spec": {"group": group, "scope": "Namespaced", "names": {"kind": "Widget", "plural": "widgets"},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}]}});
    let definitions = path(
        "apiextensions.k8s.io/v1",
        "customresourcedefinitions",
        "",
        "",
    );
    cluster.create(&definitions, &definition);
    let widget = [
        json!({"apiVersion": format!("{group}/v1"), "kind": "Widget", "metadata": {"name": "one"}}),
    ];
    eventually("the kind", || {
        apply(cluster, "unserved", &ns, &widget)
            .run()
            .status
            .success()
    });

    let definition = format!("{definitions}/{name}");
    let serve = |served: bool| {
        let patch = json!([{"op": "replace", "path": "/spec/versions/0/served", "value": served}]);
        cluster.patch(&definition, &patch);
    };
    let await_widget = |field: &str, text: &str| {
        eventually(text, || {
            let report = cluster
                .earmark(format!("status unserved -n {ns} -o json"))
                .json();
            let widget = entry(&report, "Widget").clone();
            let holds = widget[field].to_string().contains(text);
            if holds { Ok(widget) } else { Err(widget) }
        })
    };
    serve(false);
    assert_eq!(await_widget("message", "unknown")["health"], "progressing");
    let export = cluster.earmark(format!("export unserved -n {ns}"));
    export.code(1).stderr_has("serves no version");
    serve(true);
    await_widget("health", "ready");
    cluster.delete(&definition);
    await_widget("health", "missing");
}

#[test]
fn an_instances_namespace_alone_is_no_answer_from_another_namespace() {
    let (cluster, id) = (Cluster::plain(), unique("billing"));
    let home = cluster.namespace_with("home", json!({LABEL: id}));
    let astray = cluster
        .earmark(["status", &id, "-n", &cluster.namespace("other")])
        .code(1);
    assert!(
        !astray
            .stderr_has(&format!("-n {home}"))
            .stdout
            .contains("ready")
    );
    cluster.earmark(["status", &id, "-n", &home]).ok();
}
