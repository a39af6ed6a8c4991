use super::apply;
use crate::support::{objects::*, *};

#[test]
fn instances_are_listed_with_or_without_a_record() {
    let cluster = Cluster::plain();
    let [here, there] = ["here", "there"].map(|name| cluster.namespace(name));
    let empty = cluster.earmark(format!("list -n {here}")).ok();
    assert_eq!(empty.stderr_has("no instances").stdout, "");

    apply(cluster, "web", &here, &[workload("Deployment", "web")]).ok();
    apply(cluster, "web", &there, &[config_map("conf")]).ok();
    let by_hand = labelled(config_map("conf"), LABEL, "by_hand");
    cluster.create(&path("v1", "configmaps", &here, ""), &by_hand);

    let listed = |flags: &str| {
        let report = cluster.earmark(format!("list -o json {flags}")).json();
        let instances = report["instances"].as_array().unwrap().iter();
        let ours = instances.filter(|one| one["namespace"] == here || one["namespace"] == there);
        let summary = |one: &Value| {
            for field in ["createdAt", "updatedAt"] {
                one[field]
                    .as_str()
                    .unwrap()
                    .parse::<jiff::Timestamp>()
                    .unwrap();
            }
            json!([one["instance"], one["namespace"], one["health"]])
        };
        ours.map(summary).collect::<Vec<_>>()
    };
    let all = [
        json!(["by_hand", here, "ready"]),
        json!(["web", here, "progressing"]),
        json!(["web", there, "ready"]),
    ];
    assert_eq!(listed(&format!("-n {here}")), all[..2]);
    assert_eq!(listed("-A"), all);

    let text = cluster.earmark(format!("list -n {here}")).ok().stdout;
    let lines: Vec<_> = text.lines().collect();
    assert_eq!(lines.len(), 3, "{text}");
    assert!(lines[1].starts_with("by_hand") && lines[1].ends_with("no record"));
    assert!(lines[2].starts_with("web") && lines[2].ends_with("apply succeeded  1"));
}

#[test]
fn a_damaged_record_is_named_and_hides_nothing() {
    let cluster = Cluster::plain();
    let ns = cluster.namespace("damaged");
    apply(cluster, "damaged", &ns, &[config_map("conf")]).ok();
    let records = path("v1", "configmaps", &ns, "") + "?labelSelector=earmark.dev/record-of";
    let head = cluster.list(&records).remove(0);
    let head = path("v1", "configmaps", &ns, name_of(&head));
    cluster.patch(&head, &json!({"binaryData": null}));

    let list = cluster.earmark(format!("list -n {ns}")).ok();
    list.stdout_has("unreadable record")
        .stderr_has("the record of damaged");
    let status = cluster.earmark(format!("status damaged -n {ns}")).code(1);
    status
        .stdout_has("ConfigMap/conf")
        .stderr_has("the record of damaged");
    let release = cluster.earmark(format!("release damaged -n {ns}")).code(1);
    release.stdout_has("cannot read the record of damaged");
}
