//! A CRD changes after the pre hooks, and only if its resources lose nothing.

use super::*;

const FIELDS: &str = "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties";

/// One CRD and its Widget, with other fields in each version of a bundle.
struct Widgets(Value, Value);

impl Widgets {
    fn new() -> Self {
        let (mut crd, widget) = crd_and_widget();
        crd["spec"]["versions"].as_array_mut().unwrap().truncate(1);
        Self(crd, with(&widget, json!({"spec": null})))
    }

    fn crd(&self, fields: &[&str]) -> Value {
        let mut crd = self.0.clone();
        let fields = fields.iter().map(|name| (*name, json!({"type": "string"})));
        *crd.pointer_mut(FIELDS).unwrap() = fields.collect();
        crd
    }

    fn widget(&self, field: &str) -> Value {
        with(&self.1, json!({"spec": {field: "only-copy"}}))
    }

    fn has_field(&self, app: &Instance, field: &str) -> bool {
        app.live(&self.0).pointer(FIELDS).unwrap()[field].is_object()
    }
}

#[test]
fn a_value_that_a_resource_holds_goes_only_with_crds() {
    let cluster = Cluster::plain();
    let (app, widgets) = (Instance::new(cluster), Widgets::new());
    let narrow = [widgets.crd(&["size"]), config_map("added")];
    app.apply(&[widgets.crd(&["size"])]).ok();
    app.apply(&[widgets.crd(&["size", "backup", "unused"])])
        .ok();
    let elsewhere = Instance::new(cluster);
    eventually("the new field", || {
        let create = cluster.kubectl(format!("create -n {} -f -", elsewhere.ns));
        let output = create.stdin(widgets.widget("backup").to_string()).run();
        output.status.success()
    });

    for command in [app.apply(&narrow), app.diff(&narrow)] {
        let output = command.code(2);
        output
            .stderr_has("spec.backup of Widget")
            .stderr_has("--crds");
        assert!(!output.stderr.contains("only-copy"));
    }
    assert!(!app.has(&narrow[1]));
    let hook = annotated(&narrow[0], json!({"helm.sh/hook": "pre-upgrade"}));
    app.apply(&[hook]).code(2).stderr_has("spec.backup");

    let harmless = [widgets.crd(&["size", "backup"])];
    let blind = HttpRelay::start(cluster, |request| {
        if request.path.ends_with("/widgets") {
            return Action::Answer(403, None);
        }
        Action::Pass
    });
    let refused = app.by(&blind).apply(&harmless).code(2);
    refused.stderr_has("cannot be listed");
    app.apply(&harmless).ok();

    app.command("rollback").arg("1").ok().stdout_has("--crds");
    assert!(widgets.has_field(&app, "backup"));
    app.command("rollback").args("1 --crds").ok();
    assert!(!widgets.has_field(&app, "backup"));
}

#[test]
fn a_renamed_field_waits_for_the_pre_hooks_and_goes_back_after_a_failure() {
    let (app, widgets) = (Instance::new(Cluster::plain()), Widgets::new());
    let bundle =
        |field, more: &[Value]| [&[widgets.crd(&[field]), widgets.widget(field)], more].concat();
    app.apply(&bundle("old", &[])).ok();

    let check = annotated(
        &job("check", "app:1"),
        json!({"helm.sh/hook": "pre-upgrade"}),
    );
    app.apply(&bundle("new", &[check]))
        .args("--timeout 1s")
        .code(1);
    assert!(widgets.has_field(&app, "old"));

    let never_ready = app.apply(&bundle("new", &[deployment("web")]));
    let output = never_ready
        .args("--rollback-on-failure --timeout 4s")
        .code(1);
    output.stderr_has("revision 1 succeeded");
    assert_eq!(app.live(&widgets.1)["spec"], json!({"old": "only-copy"}));
}

#[test]
fn a_value_that_another_put_in_a_list_goes_only_with_crds() {
    let (app, widgets) = (Instance::new(Cluster::plain()), Widgets::new());
    let crd = |fields: &[&str]| {
        let (mut crd, item) = (widgets.crd(&[]), widgets.crd(fields));
        let item = json!({"type": "object", "properties": item.pointer(FIELDS)});
        *crd.pointer_mut(FIELDS).unwrap() = json!({"disks": {"type": "array", "items": item}});
        crd
    };
    let widget = with(&widgets.1, json!({"spec": {"disks": [{"name": "a"}]}}));
    app.apply(&[crd(&["name", "id"]), widget.clone()]).ok();
    app.edit(
        &widget,
        json!({"spec": {"disks": [{"name": "a", "id": "1"}]}}),
    );
    // This makes earmark the list's writer again.
    let renamed = with(
        &widget,
        json!({"spec": {"disks": [{"name": "a"}, {"name": "b"}]}}),
    );
    app.apply(&[crd(&["name", "id"]), renamed.clone()]).ok();
    let narrow = [crd(&["name"]), objects::labelled(renamed, "chart", "2")];
    app.apply(&narrow).code(2).stderr_has("spec.disks[0].id");
}
