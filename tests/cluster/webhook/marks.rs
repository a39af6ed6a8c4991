//! Marks and links in auto mode. Each tool is imitated by the keys that its source code writes.

use super::place::*;
use crate::support::*;

fn with_labels(name: &str, labels: Value) -> Value {
    json!({"metadata": {"name": name, "labels": labels}})
}

/// An update calls the webhook only if the entries' conditions see the mark.
#[test]
fn an_update_that_brings_a_mark_gives_an_id_which_then_follows_the_marks() {
    let place = Place::unbound().bind("--auto");
    let namespace = &place.name;
    #[rustfmt::skip]
    let samples = [
        (json!({"instance.timoni.sh/name": "a", "instance.timoni.sh/namespace": "b"}), "a.b".to_owned()),
        (json!({"app.kubernetes.io/created-by": "timoni", "app.kubernetes.io/name": "a"}), format!("a.{namespace}")),
        (json!({"kapp.k14s.io/app": "17"}), "kapp-17".to_owned()),
        (json!({"operators.coreos.com/etcd.operators": ""}), "etcd.operators".to_owned()),
        (json!({"app.kubernetes.io/instance": "a"}), format!("a.{namespace}")),
    ];
    for (labels, id) in samples {
        let name = unique("c");
        assert_eq!(id_of(&place.create(CONFIG_MAPS, &named(&name))), None);
        let patched = place.patch(CONFIG_MAPS, &name, &with_labels(&name, labels));
        assert_eq!(id_of(&patched), Some(&*id));
        let patched = place.patch(CONFIG_MAPS, &name, &marked(&name, "sites"));
        assert_eq!(id_of(&patched), Some("r.sites"));
    }

    let stored = place.create(
        DEPLOYMENTS,
        &merged(workload("web", 1), marked("web", "old")),
    );
    let moved = place.patch(DEPLOYMENTS, "web", &marked("web", "new"));
    assert_eq!(id_of(&moved), Some("r.new"));
    assert_eq!(moved["spec"], stored["spec"]);
}

#[test]
fn owners_outrank_copied_marks_and_a_copied_label_is_dropped() {
    let place = Place::unbound().bind("--auto");
    let host = place.create(CONFIG_MAPS, &marked("host", "outer"));
    let mut synced = merged(child_of(&host), marked("synced", "inner"));
    synced["metadata"]["ownerReferences"][0]["controller"] = false.into();
    assert_eq!(id_of(&place.create(CONFIG_MAPS, &synced)), Some("r.outer"));

    let tracking = json!({"argocd.argoproj.io/tracking-id": "train:/ConfigMap:live/a"});
    let copy = json!({"metadata": {"name": "a", "annotations": tracking}});
    assert_eq!(
        id_of(&place.create(CONFIG_MAPS, &merged(copy, with_id("train")))),
        None
    );
}

#[test]
fn a_link_gives_the_parents_id_in_any_mode() {
    let place = Place::unbound();
    place.create(DEPLOYMENTS, &merged(workload("web", 0), with_id("shop")));
    for (target, id) in [("web", Some("shop")), ("absent", None)] {
        let reference = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": target});
        let spec = json!({"spec": {"maxReplicas": 2, "scaleTargetRef": reference}});
        let created = place.create(
            "autoscaling/v2/horizontalpodautoscalers",
            &merged(named(target), spec),
        );
        assert_eq!(id_of(&created), id);
    }
}

#[test]
fn a_custom_resource_keeps_its_labels_and_its_new_children_get_the_id() {
    with_custom_kinds();
    let place = Place::unbound();
    let (frees, kind) = (
        "x.io/v1/frees",
        json!({"apiVersion": "x.io/v1", "kind": "Free"}),
    );
    let older = place.create(frees, &merged(marked("older", "old"), kind.clone()));
    let place = place.bind("--auto");
    let newer = place.create(frees, &merged(marked("newer", "old"), kind));
    let child_id = |owner| id_of(&place.create(CONFIG_MAPS, &child_of(owner))).map(str::to_owned);
    for owner in [&older, &newer] {
        assert_eq!(child_id(owner).as_deref(), Some("r.old"));
        let moved = place.patch(frees, name_of(owner), &marked(name_of(owner), "new"));
        assert_eq!(id_of(&moved), id_of(owner));
        assert_eq!(moved["metadata"]["generation"], 1);
    }
    for owner in [&older, &newer] {
        eventually("the new ID", || child_id(owner).as_deref() == Some("r.new"));
    }
}

#[test]
fn a_controller_may_write_the_label_into_its_childs_template() {
    let place = Place::bound();
    let owner = place.create(CONFIG_MAPS, &named("owner"));
    place.create(DEPLOYMENTS, &merged(child_of(&owner), workload("web", 0)));
    let patch = json!({"spec": {"template": with_id(ID)}});
    assert_eq!(
        template_id(&place.patch(DEPLOYMENTS, "web", &patch)),
        Some(ID)
    );
}
