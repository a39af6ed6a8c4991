//! A CRD that serves no version still stores its objects. Unknown is not absent.

use std::sync::LazyLock;

use super::hooks::hook;
use super::scenes::*;
use super::*;

/// What such a CRD holds is unknown in every namespace, so other tests must not meet one.
static CLUSTER: LazyLock<Cluster> = LazyLock::new(Cluster::start);

/// Sets whether v1 and v2 are served, and waits until discovery agrees.
fn serve(crd: &Value, served: [bool; 2]) {
    let set = |at: usize| json!({"op": "replace", "path": format!("/spec/versions/{at}/served"), "value": served[at]});
    let crd_path = path(
        "apiextensions.k8s.io/v1",
        "customresourcedefinitions",
        "",
        name_of(crd),
    );
    CLUSTER.patch(&crd_path, &json!([set(0), set(1)]));
    eventually("discovery", || {
        let mut request = CLUSTER.prepare("GET", "/apis", "application/json", String::new());
        let aggregated = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList";
        request
            .headers_mut()
            .insert("accept", aggregated.parse().unwrap());
        let groups = CLUSTER.https.send(request).unwrap().ok()["items"].take();
        let group = groups
            .as_array()
            .unwrap()
            .iter()
            .find(|group| group["metadata"]["name"] == crd["spec"]["group"]);
        let versions = group.and_then(|group| group["versions"].as_array());
        let has = |name| {
            versions
                .into_iter()
                .flatten()
                .any(|version| version["version"] == name)
        };
        ["v1", "v2"].map(has) == served
    });
}

/// An instance of a ConfigMap and a widget, whose CRD is someone else's.
fn with_widget() -> (Instance<'static>, Value, Value) {
    let app = Instance::new(&CLUSTER);
    let (crd, widget) = crd_and_widget();
    app.create_by_hand(&crd);
    serve(&crd, [true, true]);
    app.apply(&[config_map("settings"), widget.clone()]).ok();
    (app, crd, widget)
}

#[test]
fn a_member_that_is_not_served_fails_and_stays_in_the_record() {
    for gone in ["deleted", "pruned"] {
        let (app, crd, widget) = with_widget();
        let remove = || match gone {
            "deleted" => app.delete(),
            _ => app.apply(&[config_map("settings")]),
        };
        serve(&crd, [false, false]);
        for flags in ["", "--dry-run"] {
            assert_eq!(
                action_of(&remove().args(flags).code(1).json(), &widget),
                "failed"
            );
        }
        assert!(app.record()["inventory"].to_string().contains("Widget"));

        serve(&crd, [true, true]);
        assert_eq!(action_of(&remove().json(), &widget), gone);
        assert!(!app.has(&widget));
    }
}

#[test]
fn a_post_delete_hook_waits_for_a_member_that_is_not_served() {
    let (app, crd, widget) = with_widget();
    let sweep = hook(&config_map("sweep"), "post-delete", "0");
    app.apply(&[widget, sweep.clone()]).ok();
    serve(&crd, [false, false]);
    assert_eq!(action_of(&app.delete().code(1).json(), &sweep), "skipped");
    serve(&crd, [true, true]);
    assert!(app.delete().ok().stdout.contains("post-delete"));
}

#[test]
fn a_crd_that_serves_nothing_is_not_taken_for_empty() {
    let (app, other) = (Instance::new(&CLUSTER), Instance::new(&CLUSTER));
    let (crd, widget) = crd_and_widget();
    app.apply(std::slice::from_ref(&crd)).ok();
    other.create_once_served(&widget);
    serve(&crd, [false, false]);
    let output = app.delete().args("--crds --timeout 10s").run();
    assert!(app.is_intact(&crd), "{output}");
    serve(&crd, [true, true]);
    assert!(other.is_intact(&widget));
}

#[test]
fn a_member_is_deleted_through_another_version_and_is_gone_with_its_crd() {
    let (app, crd, widget) = with_widget();
    serve(&crd, [false, true]);
    assert_eq!(action_of(&app.delete().json(), &widget), "deleted");
    serve(&crd, [true, true]);
    assert!(!app.has(&widget));

    app.apply(std::slice::from_ref(&widget)).ok();
    CLUSTER.delete(&app.path(&crd));
    eventually("the CRD to go", || !app.has(&crd));
    app.delete().ok();
    assert!(app.records().is_empty());
}

#[test]
fn what_someone_who_may_not_read_crds_cannot_find_stays_in_the_record() {
    let (app, crd, widget) = with_widget();
    let editor = CLUSTER.token_user();
    CLUSTER.grant(&editor, "edit", &app.ns);
    serve(&crd, [false, false]);
    assert_kept(&app.by(&editor).delete().json(), &widget);
    assert!(!app.has(&config_map("settings")));
    assert_eq!(app.record()["inventory"][0]["kind"], "Widget");
}
