//! Custom resources, and children that name their parent by a link.

use super::{await_pods, message, scene::*};
use crate::support::{objects::*, *};

/// What an operator that copies its resource's labels everywhere makes of it.
fn reconciled(cache: &Value) -> Value {
    let mut set = owned(workload("StatefulSet", "cache"), cache, true);
    let labels = &cache["metadata"]["labels"];
    set["metadata"]["labels"] = labels.clone();
    set["spec"]["selector"]["matchLabels"] = labels.clone();
    set["spec"]["template"]["metadata"]["labels"] = labels.clone();
    set
}

#[test]
fn a_custom_resource_that_has_workloads_is_left_and_its_children_get_the_id() {
    let cluster = with_operators();
    for (command, code) in [("audit --fix", 1), ("adopt shop", 0)] {
        let ns = cluster.namespace("operator");
        let cache = labelled(custom(CACHES, "Cache", "c"), "app", "cache");
        let cache = make(cluster, &ns, &released(cache, "db", &ns));
        let idle = make(
            cluster,
            &ns,
            &released(custom(CACHES, "Cache", "idle"), "db", &ns),
        );
        let set = make(cluster, &ns, &reconciled(&cache));
        let pod = await_pods(cluster, &ns, 1).remove(0);
        let mut id = "shop".to_owned();
        if command.starts_with("audit") {
            cluster.earmark(format!("bind namespace {ns} --auto")).ok();
            id = format!("db.{ns}");
        }
        let id = Some(id);

        let run = |flags| cluster.earmark(format!("{command} -n {ns} -o json {flags}"));
        let report = run("").code(code).json();
        assert!(message(entry(&report, "Cache/c")).contains("--restart"));
        let stored = cluster.get(&path_of(&cache, &ns, "c"));
        for part in ["labels", "annotations"] {
            assert_eq!(stored["metadata"][part], cache["metadata"][part]);
        }
        let replace = cluster.kubectl(format!("replace -n {ns} -f -"));
        replace.stdin(reconciled(&stored).to_string()).ok();
        assert_eq!(
            cluster.get(&path_of(&set, &ns, "cache"))["spec"],
            set["spec"]
        );
        let mut pod = pod;
        pod["apiVersion"] = "v1".into();
        pod["kind"] = "Pod".into();
        for object in [&idle, &set, &pod] {
            assert_eq!(id_now(cluster, &ns, object), id, "{command}: {object}");
        }
        let child = make(cluster, &ns, &owned(config_map("new"), &cache, true));
        assert_eq!(id_of(&child), id.as_deref(), "{command}");

        run("--restart").ok();
        let stored = cluster.get(&path_of(&cache, &ns, "c"));
        assert_eq!(id_of(&stored), id.as_deref());
        assert!(!stored.to_string().contains("pending"), "{stored}");
    }
}

#[test]
fn a_linked_child_is_audited_named_and_exported_with_its_parent() {
    let cluster = with_operators();
    let ns = cluster.namespace("links");
    let mut certificate = custom(CERTIFICATES, "Certificate", "web");
    certificate["spec"] = json!({"secretName": "tls"});
    let secret = custom("v1", "Secret", "tls");
    let secret = annotated(secret, "cert-manager.io/certificate-name", "web");
    make(cluster, &ns, &secret);
    for parent in [certificate, workload("Deployment", "web")] {
        make(cluster, &ns, &released(parent, "shop", &ns));
    }
    let autoscale = format!("autoscale deployment web --max 2 -n {ns}");
    cluster.kubectl(autoscale).ok();
    cluster.earmark(format!("bind namespace {ns} --auto")).ok();

    let report = cluster
        .earmark(format!("audit -n {ns} --fix -o json"))
        .json();
    for child in ["Secret/tls", "HorizontalPodAutoscaler/web"] {
        let found = entry(&report, child);
        assert!(found["to"] == format!("shop.{ns}") && found["source"] == "link");
    }
    let who = cluster
        .earmark(format!("who secret/tls -n {ns} -o json"))
        .json();
    assert!(who["owners"][0]["via"] == "link" && who["managedBy"]["name"] == "shop");
    let export = cluster.earmark(format!("export shop.{ns} -n {ns}")).ok();
    export.stdout_has("kind: HorizontalPodAutoscaler");
    assert!(!export.stdout.contains("kind: Secret"), "{}", export.stdout);
}

#[test]
fn who_reads_the_name_behind_a_number_or_a_hash() {
    let cluster = Cluster::plain();
    let ns = cluster.namespace("names");
    let mut app = labelled(config_map("shop.apps.k14s.io"), "kapp.k14s.io/is-app", "");
    app["data"] = json!({"spec": r#"{"labelKey":"kapp.k14s.io/app","labelValue":"1700"}"#});
    make(cluster, &ns, &app);
    make(
        cluster,
        &ns,
        &labelled(config_map("a"), "kapp.k14s.io/app", "1700"),
    );
    let apply = format!("apply -n {ns} --server-side --prune --applyset etl -f -");
    let apply = cluster.kubectl(apply).env("KUBECTL_APPLYSET", "true");
    apply.stdin(config_map("b").to_string()).ok();
    for (object, manager) in [("a", "kapp app shop"), ("b", "ApplySet etl")] {
        let answer = cluster.earmark(format!("who cm/{object} -n {ns}")).run();
        answer.stdout_has(&format!("{manager} in namespace {ns}"));
    }
}
