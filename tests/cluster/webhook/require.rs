//! `--require`, the refusal that spares Pods in an outage, and all that lifts the two.

use super::place::*;
use crate::support::*;

#[test]
fn a_namespace_requires_an_id_and_an_outage_restarts_no_pod() {
    let cluster = Cluster::start();
    cluster.install("--ignored-kinds ServiceAccount");
    let server = cluster.serve("");
    cluster.await_tagging();
    cluster.earmark("bind cluster --auto").ok();
    let (strict, lenient, other) = (
        Place::on(&cluster),
        Place::on(&cluster),
        Place::on(&cluster),
    );
    strict.create(DEPLOYMENTS, &workload("older", 0));
    let strict = strict.bind("--auto --require");
    let lenient = lenient.bind("--auto --require=warn");

    let stray = |place: &Place| place.kubectl("create configmap stray --dry-run=server");
    stray(&strict)
        .fails()
        .stderr_has("earmark")
        .stderr_has("--field-manager earmark/ID");
    stray(&lenient).ok().stderr_has("requires an instance ID");
    assert_eq!(stray(&other).ok().stderr, "");
    strict.create(CONFIG_MAPS, &marked("marked", &strict.name));
    strict.create("v1/serviceaccounts", &named("ignored"));
    strict.create("coordination.k8s.io/v1/leases", &named("untouched"));
    strict.create(CONFIG_MAPS, &child_of(&strict.get(DEPLOYMENTS, "older")));
    strict.patch(DEPLOYMENTS, "older", &json!({"spec": {"replicas": 1}}));
    strict.expect_ids(PODS, 1, None);
    let apply = cluster.earmark(["apply", "a", "-n", &strict.name, "-f", "-"]);
    assert_eq!(
        apply
            .stdin(objects::config_map("a").to_string())
            .ok()
            .stderr
            .matches("requires")
            .count(),
        0
    );

    let web = merged(workload("web", 0), marked("web", &other.name));
    other.create(DEPLOYMENTS, &web);
    let replace = |object: &Value, query: &str| {
        let url = other.path(DEPLOYMENTS, "web") + "?dryRun=All" + query;
        cluster.request("PUT", &url, object).is_ok()
    };
    define_custom_kinds(&cluster);
    let odd = json!({"apiVersion": "x.io/v1", "kind": "Free", "spec": {"template": "text"}});
    other.create("x.io/v1/frees", &merged(marked("odd", &other.name), odd));
    assert!(replace(&web, ""));
    drop(server);
    assert!(!replace(&web, ""));
    assert!(replace(&web, "&fieldManager=earmark-move"));
    let mut upgraded = web.clone();
    upgraded["spec"]["template"]["spec"]["containers"][0]["image"] = "newer".into();
    assert!(replace(&upgraded, ""));
    other.patch(
        "x.io/v1/frees",
        "odd",
        &json!({"spec": {"template": ["a"]}}),
    );

    // This one calls no webhook that fails closed, so only the policy refuses.
    let labelled = cluster.namespace_with("labelled", json!({"earmark.dev/require": "true"}));
    let may_create = || {
        let url = path("v1", "configmaps", &labelled, "") + "?dryRun=All";
        cluster.request("POST", &url, &named("stray")).is_ok()
    };
    let await_refusals = |are_on: bool| {
        eventually("the refusals to change", || {
            may_create() != are_on && replace(&web, "") != are_on
        });
    };
    await_refusals(true);
    cluster.install("--fail-open");
    await_refusals(false);
    cluster.install("--fail-open=false");
    await_refusals(true);

    cluster.delete("/api/v1/namespaces/earmark-system");
    await_refusals(false);
    stray(&strict).ok();
    cluster.install("");
    await_refusals(true);
    cluster
        .kubectl("delete mutatingwebhookconfiguration earmark")
        .ok();
    await_refusals(false);
}
