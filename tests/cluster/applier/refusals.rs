//! The API server's own words for each refusal that `cluster/refusal.rs` knows by its English. Those
//! of a quota and of an address are in `recreate`, and those of a schema and a webhook in `convergence`.

use super::scenes::*;
use super::*;

#[test]
fn each_wording_of_an_immutable_field_is_known() {
    let cluster = Cluster::plain();
    let app = Instance::new(cluster);
    let rbac = "rbac.authorization.k8s.io";
    let role = json!({"roleRef": {"apiGroup": rbac, "kind": "Role", "name": "a"}});
    let class = json!({"provisioner": "example.com/a", "parameters": {"a": "1"}});
    let container = |name| json!({"spec": {"containers": [{"name": name, "image": "image:1"}]}});
    let changes = [
        ("immutable", job("once", "app:1"), job("once", "app:2")),
        (
            "may not change once set",
            service("web"),
            json!({"spec": {"clusterIP": "None"}}),
        ),
        (
            "may not be changed",
            object(
                "scheduling.k8s.io/v1",
                "PriorityClass",
                &unique("low"),
                json!({"value": 1}),
            ),
            json!({"value": 2}),
        ),
        (
            "cannot change roleRef",
            object(&format!("{rbac}/v1"), "RoleBinding", "bound", role),
            json!({"roleRef": {"name": "b"}}),
        ),
        (
            "updates to statefulset spec",
            objects::workload("StatefulSet", "db"),
            json!({"spec": {"serviceName": "other"}}),
        ),
        (
            "pod updates may not change",
            with(&bare_pod("alone", json!({})), container("a")),
            container("b"),
        ),
        (
            "are forbidden",
            object("storage.k8s.io/v1", "StorageClass", &unique("disk"), class),
            json!({"parameters": {"a": "2"}}),
        ),
    ];
    let before: Vec<_> = changes.iter().map(|(_, old, _)| old.clone()).collect();
    app.apply(&before).ok();
    let relay = watched(cluster);
    for (words, old, change) in changes {
        let new = [with(&old, change)];
        let report = app
            .by(&relay)
            .apply(&new)
            .args("--no-prune --dry-run")
            .code(2)
            .json();
        assert_says(&report["error"]["message"], words);
        assert_says(&report["error"]["message"], "--recreate");
    }
    // Words that are not known would have led to a trial of a replace.
    assert!(
        relay
            .requests()
            .iter()
            .all(|request| request.method != "PUT")
    );
}

#[test]
fn a_preview_shows_a_pod_whose_dependency_comes_with_the_bundle() {
    let (app, class) = (Instance::new(Cluster::plain()), unique("class"));
    let account = service_account("default");
    eventually("the ServiceAccount", || app.has(&account));
    let containers = json!([{"name": "main", "image": "image:1"}]);
    let bundle = [
        service_account("own"),
        object(
            "scheduling.k8s.io/v1",
            "PriorityClass",
            &class,
            json!({"value": 1}),
        ),
        bare_pod(
            "a",
            json!({"containers": containers, "serviceAccountName": "own"}),
        ),
        bare_pod(
            "b",
            json!({"containers": containers, "priorityClassName": class}),
        ),
    ];
    assert_all(&app.apply(&bundle).arg("--dry-run").json(), "created");
}

#[test]
fn a_preview_shows_an_object_whose_quota_has_not_been_counted() {
    let app = Instance::new(Cluster::plain());
    // The controller counts a new kind only after its next discovery.
    let (crd, widget) = crd_and_widget();
    let hard = json!({"hard": {format!("count/{}", name_of(&crd)): "1"}});
    let quota = object("v1", "ResourceQuota", "limits", json!({"spec": hard}));
    app.create_by_hand(&quota);
    app.apply(std::slice::from_ref(&crd)).ok();
    let report = app.apply(&[crd, widget.clone()]).arg("--dry-run").json();
    assert_eq!(entry(&report, &widget)["action"], "created");
}
