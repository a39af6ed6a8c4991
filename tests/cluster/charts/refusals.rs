//! When a Helm release is not taken over.

use super::*;

#[test]
fn a_takeover_that_could_do_harm_is_refused_before_any_write() {
    let cluster = Cluster::plain();
    let shop = Shop::new(cluster, "helm");
    shop.helm_upgrade("--set greeting=mine").ok();
    let refused = |command: Cmd, expected: &str| {
        shop.untouched_by(command).code(2).stderr_has(expected);
    };
    let take = "--from-helm shop --set greeting=mine";
    refused(shop.apply("--from-helm other"), "helm list");
    refused(shop.apply(take).args("--history 0"), "--history 0");
    refused(
        shop.apply(take).args("--set old=false --max-prune 0"),
        "--max-prune",
    );
    refused(shop.apply("--release shop"), "--from-helm shop");

    let foreign = json!({"metadata": {"name": "seed", "annotations": {"helm.sh/hook": "test"}}});
    cluster.create(&shop.path("configmaps", ""), &foreign);
    refused(shop.apply(take).args("--set lateHook=seed"), "--adopt");

    let (reader, role) = (cluster.token_user(), unique("reader"));
    let create = format!("create clusterrole {role} --verb get,list --resource secrets,configmaps");
    cluster.kubectl(create).ok();
    cluster.grant(&reader, &role, &shop.ns);
    refused(
        shop.apply(take).args(["--as", &reader.name]),
        "no revision can be stored",
    );

    let secret = shop.path("secrets", "sh.helm.release.v1.shop.v1");
    cluster.patch(
        &secret,
        &json!({"metadata": {"labels": {"status": "pending-upgrade"}}}),
    );
    refused(shop.apply(take), "pending-upgrade");
}

#[test]
fn plain_adoption_warns_and_a_takeover_can_follow() {
    let cluster = Cluster::plain();
    let shop = Shop::new(cluster, "helm");
    shop.helm_upgrade("").ok();
    shop.helm("test shop").ok();
    let flags = "--adopt --release shop --set old=false";
    shop.apply(flags).ok().stderr_has("--from-helm shop");
    assert!(shop.is_listed_by_helm());
    shop.earmark("test", "").ok();

    shop.apply("--from-helm shop --set old=false").ok();
    assert!(!shop.is_listed_by_helm() && !shop.has("configmaps", "old"));
    let other = cluster.earmark([
        "apply",
        "other",
        "-n",
        &shop.ns,
        "--from-helm=shop",
        "--chart",
    ]);
    other
        .arg(&shop.chart)
        .code(2)
        .stderr_has("the instance app");
}
