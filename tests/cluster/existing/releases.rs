//! What `audit` and `list` learn from Helm's stored releases, and IDs that change hands.

use super::{await_pods, message, pods, scene::*};
use crate::support::{objects::*, *};

#[test]
fn hooks_and_crds_get_their_releases_id() {
    let cluster = Cluster::start();
    cluster.install("");
    let _server = cluster.serve("");
    cluster.await_tagging();
    let ns = auto_namespace(&cluster, "hooks");
    let hook = |name| annotated(config_map(name), "helm.sh/hook", "post-install");
    let guessed = labelled(hook("guessed"), "app.kubernetes.io/instance", "other");
    let crd = definition("Gadget", "charts.test");
    let templates = [config_map("a"), hook("bare"), guessed];
    helm_up(
        &cluster,
        &ns,
        "shop",
        &templates,
        std::slice::from_ref(&crd),
    );
    assert_eq!(
        id_now(&cluster, &ns, &templates[2]),
        Some(format!("other.{ns}"))
    );

    cluster.earmark("audit -A --fix").ok();
    let id = Some(format!("shop.{ns}"));
    for object in &templates {
        assert_eq!(id_now(&cluster, &ns, object), id, "{object}");
    }
    assert_eq!(id_now(&cluster, "", &crd), id);
    cluster.earmark("audit -A").ok();
}

#[test]
fn an_id_that_names_the_wrong_release_is_reported() {
    let cluster = Cluster::tagging();
    let [ns, copy] = ["original", "copy"].map(|name| auto_namespace(cluster, name));
    let kept = annotated(config_map("kept"), "helm.sh/resource-policy", "keep");
    helm_up(cluster, &ns, "shop", std::slice::from_ref(&kept), &[]);
    let list = || cluster.earmark(format!("list -n {ns} -o json")).json();
    assert_eq!(list()["instances"][0].get("releaseGone"), None);
    cluster.earmark(format!("audit -n {ns}")).ok();

    let stored = cluster.get(&path_of(&kept, &ns, "kept"));
    let mut restored = config_map("kept");
    for part in ["labels", "annotations"] {
        restored["metadata"][part] = stored["metadata"][part].clone();
    }
    make(cluster, &copy, &restored);
    let finding = |ns| {
        let report = cluster.earmark(format!("audit -n {ns} --fix -o json"));
        message(entry(&report.code(1).json(), "ConfigMap/kept")).to_owned()
    };
    assert!(finding(&copy).contains("does not list it"));

    cluster.helm(format!("uninstall shop -n {ns}")).ok();
    assert!(finding(&ns).contains("Helm has no release shop"));
    assert_eq!(list()["instances"][0]["releaseGone"], true);
    assert_eq!(id_now(cluster, &ns, &kept), Some(format!("shop.{ns}")));
}

#[test]
fn descendants_follow_a_change_of_hands_and_a_given_id_stays() {
    let cluster = with_operators();
    let ns = auto_namespace(cluster, "hands");
    let templates = [workload("Deployment", "web"), custom(CACHES, "Cache", "c")];
    helm_up(cluster, &ns, "old", &templates, &[]);
    let pod = await_pods(cluster, &ns, 1).remove(0);
    let web = cluster.get(&path_of(&templates[0], &ns, "web"));
    let shared = make(cluster, &ns, &owned(config_map("shared"), &web, false));
    let given = released(config_map("given"), "new", &ns);
    let claim = format!("{}?fieldManager=earmark/mine", path_of(&given, &ns, ""));
    cluster.create(&claim, &given);

    helm_up(cluster, &ns, "new", &templates, &[]);
    let forget = format!("delete secret -n {ns} -l owner=helm,name=old");
    cluster.kubectl(forget).ok();
    cluster.earmark(format!("audit -n {ns} --fix")).ok();
    let id = format!("new.{ns}");
    for object in templates.iter().chain([&shared]) {
        assert_eq!(id_now(cluster, &ns, object).as_ref(), Some(&id), "{object}");
    }
    let after = pods(cluster, &ns);
    let after: Vec<_> = after.iter().map(|own| (name_of(own), id_of(own))).collect();
    assert_eq!(after, [(name_of(&pod), Some(&*id))]);
    assert_eq!(id_now(cluster, &ns, &given).as_deref(), Some("mine"));
}
