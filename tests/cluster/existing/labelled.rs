//! What `delete --labelled` keeps although it carries the ID.

use super::{message, scene::*};
use crate::support::{objects::*, *};

fn delete(cluster: &Cluster, id: &str, ns: &str, flags: &str) -> Value {
    let args = format!("delete {id} -n {ns} --labelled --yes -o json {flags}");
    cluster.earmark(args).json()
}

fn exists(cluster: &Cluster, ns: &str, object: &Value) -> bool {
    let found = cluster.find(&path_of(object, ns, name_of(object)));
    found.is_some_and(|found| found["metadata"]["deletionTimestamp"].is_null())
}

#[test]
fn a_stale_id_deletes_nothing_of_a_live_release() {
    // Without a webhook, as during an outage, no label follows the takeover.
    let cluster = Cluster::plain();
    let ns = cluster.namespace("stale");
    let old = format!("old.{ns}");
    let mut set = workload("StatefulSet", "db");
    set["spec"]["replicas"] = 0.into();
    set["spec"]["volumeClaimTemplates"] =
        json!([{"metadata": {"name": "data"}, "spec": claim("")["spec"]}]);
    let templates = [set, claim("shared")];
    helm_up(cluster, &ns, "old", &templates, &[]);
    let of_set = make(cluster, &ns, &labelled(claim("data-db-0"), "app", "db"));
    let left_over = make(cluster, &ns, &released(config_map("left"), "old", &ns));
    cluster.earmark(format!("adopt {old} -n {ns}")).ok();
    helm_up(cluster, &ns, "new", &templates, &[]);

    let report = delete(cluster, &old, &ns, "--volumes");
    for object in templates.iter().chain([&of_set]) {
        assert!(exists(cluster, &ns, object), "{report:#}");
    }
    assert!(!exists(cluster, &ns, &left_over));
    assert!(message(entry(&report, "StatefulSet/db")).contains("Helm release new"));
    assert!(message(entry(&report, "ConfigMap/left")).contains("Helm release old"));
}

#[test]
fn a_restored_copy_leaves_its_originals_cluster_scoped_objects() {
    let cluster = Cluster::plain();
    let [ns, copy] = ["original", "copy"].map(|name| cluster.namespace(name));
    let id = format!("shop.{ns}");
    let of_shop = |object| labelled(released(object, "shop", &ns), LABEL, &id);
    let role = of_shop(custom("rbac.authorization.k8s.io/v1", "ClusterRole", &ns));
    make(cluster, "", &role);
    let member = of_shop(config_map("a"));
    make(cluster, &ns, &member);

    for (place, is_role_kept) in [(&copy, true), (&ns, false)] {
        make(cluster, &copy, &member);
        delete(cluster, &id, place, "");
        assert!(!exists(cluster, place, &member));
        assert_eq!(exists(cluster, "", &role), is_role_kept);
    }
}

#[test]
fn a_link_makes_nothing_deletable_without_volumes() {
    let cluster = Cluster::plain();
    let ns = cluster.namespace("linked");
    let secret = labelled(custom("v1", "Secret", "tls"), LABEL, "shop");
    let secret = annotated(secret, "cert-manager.io/certificate-name", "web");
    make(cluster, &ns, &secret);
    let report = delete(cluster, "shop", &ns, "");
    assert!(message(entry(&report, "Secret/tls")).contains("--volumes"));
    assert!(exists(cluster, &ns, &secret));
    delete(cluster, "shop", &ns, "--volumes");
    assert!(!exists(cluster, &ns, &secret));
}

#[test]
fn a_clone_keeps_no_namespace_and_the_record_stays_while_its_namespace_does() {
    let cluster = Cluster::plain();
    let outside = cluster.namespace("previews");
    for is_home in [false, true] {
        let preview = unique("preview");
        let home = if is_home { &preview } else { &outside };
        let bundle = manifest(&[custom("v1", "Namespace", &preview)]);
        let apply = cluster.earmark(format!("apply pr -n {home} -f -"));
        apply.stdin(bundle).ok();
        let pull = custom("v1", "Secret", "pull");
        for clone in [
            labelled(pull, "generate.kyverno.io/policy-name", "pull"),
            annotated(
                config_map("r"),
                "reflector.v1.k8s.emberstack.com/reflects",
                "a/r",
            ),
            labelled(config_map("t"), "trust.cert-manager.io/bundle", "t"),
        ] {
            make(cluster, &preview, &clone);
        }
        let foreign = make(cluster, &preview, &config_map("foreign"));
        let namespace = path("v1", "namespaces", "", &preview);
        let listed = || {
            cluster
                .earmark(format!("list -n {home} -o name"))
                .ok()
                .stdout
        };

        cluster.earmark(format!("delete pr -n {home} --yes")).ok();
        assert!(exists(cluster, &preview, &foreign));
        assert_eq!(listed().trim(), "pr");
        cluster.delete(&path_of(&foreign, &preview, "foreign"));
        cluster.earmark(format!("delete pr -n {home} --yes")).ok();
        eventually("the namespace to go", || cluster.find(&namespace).is_none());
        assert_eq!(listed().trim(), "");
    }
}
