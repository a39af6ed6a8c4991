//! An update removes only what an earlier manifest set.

use super::scenes::*;
use super::*;

fn kubectl(app: &Instance, line: &str) {
    app.user.kubectl(format!("{line} -n {}", app.ns)).ok();
}

#[test]
fn a_secrets_key_is_never_dropped_to_make_room() {
    let app = Instance::new(Cluster::plain());
    let large = "k".repeat(600_000);
    let small = secret("s", json!({"own": "a"}));
    let grown = [secret("s", json!({"own": "a", "more": large}))];
    app.apply(&grown).ok();
    app.apply(std::slice::from_ref(&small)).ok();
    app.edit(&small, json!({"stringData": {"keystore": large}}));
    let hook = annotated(&grown[0], json!({"helm.sh/hook": "pre-upgrade"}));
    for (command, code) in [
        (app.apply(&grown), 2),
        (app.apply(&grown).args("--revert-edits --recreate"), 2),
        (app.apply(&[hook, small.clone()]), 2),
        (app.command("rollback").arg("1"), 1),
    ] {
        command.code(code).stderr_has("data.keystore");
        assert!(app.live(&small)["data"]["keystore"].is_string());
    }
}

#[test]
fn an_edit_that_blocks_a_new_field_goes_only_with_revert_edits() {
    let app = Instance::new(Cluster::plain());
    let web = deployment("web");
    app.apply(std::slice::from_ref(&web)).ok();
    kubectl(&app, "set env deployment/web TOKEN=only-copy");
    kubectl(&app, "annotate deployment/web helm.sh/resource-policy=keep");
    kubectl(
        &app,
        r#"patch deployment/web -p {"metadata":{"finalizers":["example.com/hold"]}}"#,
    );
    let mut newer = [web.clone()];
    let env = json!([{"name": "TOKEN", "valueFrom": {"secretKeyRef": {"name": "s", "key": "k"}}}]);
    newer[0]["spec"]["template"]["spec"]["containers"][0]["env"] = env;

    let refused = app.apply(&newer).arg("--recreate").code(2);
    refused.stderr_has("env[name=TOKEN].value, which kubectl-set set");
    refused.stderr_has("--revert-edits");
    assert!(app.live(&web).to_string().contains("only-copy"));

    app.apply(&newer).arg("--revert-edits").ok();
    let live = app.live(&web);
    assert!(!live.to_string().contains("only-copy"));
    assert_eq!(live["metadata"]["finalizers"], json!(["example.com/hold"]));
    assert_eq!(
        live["metadata"]["annotations"]["helm.sh/resource-policy"],
        "keep"
    );
    app.command("diff").ok();
}

#[test]
fn the_drift_check_sees_what_a_person_added_and_not_what_a_controller_did() {
    let app = Instance::new(Cluster::plain());
    let web = deployment("web");
    app.apply(std::slice::from_ref(&web)).ok();
    app.edit(&web, json!({"spec": {"minReadySeconds": 3}}));
    kubectl(&app, "scale deployment/web --replicas 0");
    kubectl(&app, "rollout restart deployment/web");
    app.command("diff").ok();
    kubectl(
        &app,
        r#"patch deployment/web -p {"spec":{"template":{"spec":{"hostNetwork":true}}}}"#,
    );
    let drift = app.command("diff").code(1);
    drift.stdout_has("-      hostNetwork: true");
    kubectl(
        &app,
        r#"patch deployment/web --field-manager k9s -p {"spec":{"template":{"spec":{"hostPID":true}}}}"#,
    );
    app.command("diff")
        .code(1)
        .stdout_has("-      hostPID: true");
}

/// Stores a change as admission does, with the managed fields as they were.
fn set_unowned(app: &Instance, object: &Value, patch: Value) {
    let fields = app.live(object)["metadata"]["managedFields"].take();
    app.edit(object, patch);
    app.edit(object, json!({"metadata": {"managedFields": fields}}));
}

#[test]
fn what_admission_generated_outlasts_upgrades_and_rollbacks() {
    let app = Instance::new(Cluster::plain());
    let (mut crd, widget) = crd_and_widget();
    crd["spec"]["versions"].as_array_mut().unwrap().truncate(1);
    crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"] =
        json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    let disks = |disk: Value| with(&widget, json!({"spec": {"disks": [disk]}}));
    let (web, db) = (deployment("web"), secret("db", json!({"user": "u"})));
    let first = [
        crd,
        disks(json!({"name": "a", "tier": "slow"})),
        web.clone(),
        db.clone(),
    ];
    app.apply(&first).ok();
    let generated = json!({"id": "1", "disks": [{"name": "a", "tier": "slow", "id": "2"}]});
    set_unowned(&app, &widget, json!({"spec": generated}));
    set_unowned(&app, &db, json!({"data": {"password": "YQ=="}}));
    let pinned = json!({"spec": {"template": {"spec": {"nodeSelector": {"zone": "a"}}}}});
    set_unowned(&app, &web, pinned);

    let mut second = first.clone();
    second[1] = disks(json!({"name": "a"}));
    let second = second.map(|object| objects::labelled(object, "chart", "2"));
    for (command, tier) in [
        (app.apply(&second), Value::Null),
        (app.command("rollback"), json!("slow")),
    ] {
        command.ok();
        let spec = &app.live(&widget)["spec"];
        assert_eq!([&spec["id"], &spec["disks"][0]["id"]], ["1", "2"]);
        assert_eq!(spec["disks"][0]["tier"], tier);
        assert_eq!(app.live(&db)["data"]["password"], "YQ==");
        assert_eq!(
            app.live(&web)["spec"]["template"]["spec"]["nodeSelector"]["zone"],
            "a"
        );
        app.command("diff").ok();
    }
}

#[test]
fn a_hook_job_without_labels_gets_its_name_as_one() {
    let app = Instance::new(Cluster::plain());
    let hook = annotated(
        &job("seed", "app:1"),
        json!({"helm.sh/hook": "pre-install"}),
    );
    app.apply(std::slice::from_ref(&hook))
        .args("--timeout 1s")
        .code(1);
    assert_eq!(app.live(&hook)["metadata"]["labels"]["job-name"], "seed");
}

/// A CRD whose `spec` has a list, an atomic map and a field with this default, and its resource.
fn machine(engine: &str, (mut crd, widget): (Value, Value)) -> (Value, Value) {
    let any = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    crd["spec"]["versions"].as_array_mut().unwrap().truncate(1);
    crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"] = json!({
        "size": {"type": "integer"},
        "disks": {"type": "array", "items": any},
        "storage": with(&any, json!({"x-kubernetes-map-type": "atomic"})),
        "engine": {"type": "string", "default": engine},
    });
    (crd, widget)
}

#[test]
fn what_an_operator_put_in_a_list_or_an_atomic_map_stays() {
    for (own, theirs) in [
        (
            json!({"disks": [{"device": "a"}]}),
            json!({"disks": [{"name": "boot"}, {"device": "a", "id": "1"}]}),
        ),
        (
            json!({"storage": {"class": "a"}}),
            json!({"storage": {"class": "a", "id": "1"}}),
        ),
    ] {
        let app = Instance::new(Cluster::plain());
        let (crd, widget) = machine("14", crd_and_widget());
        let widget = with(&widget, json!({"spec": own}));
        let apply = |chart| {
            app.apply(&[
                crd.clone(),
                objects::labelled(widget.clone(), "chart", chart),
            ])
        };
        apply("1").ok();
        let spec = app.edit(&widget, json!({"spec": theirs}))["spec"].take();
        let unstored = ["4", "5"].map(|chart| apply(chart).args("--history 0"));
        let stored = [
            apply("1"),
            apply("2"),
            apply("3"),
            app.command("rollback"),
            app.command("diff"),
        ];
        for command in stored.into_iter().chain(unstored) {
            command.ok();
            assert_eq!(app.live(&widget)["spec"], spec);
        }
    }
}

#[test]
fn an_adoption_keeps_what_kubectls_manifest_never_set() {
    let (app, first) = (Instance::new(Cluster::plain()), crd_and_widget());
    let ((old, widget), (new, _)) = (machine("14", first.clone()), machine("17", first));
    let disks = |disk: Value| with(&widget, json!({"spec": {"disks": [disk]}}));
    let kubectl = |line: &str, object: &Value| {
        let command = app.user.kubectl(format!("{line} -n {} -f -", app.ns));
        command.stdin(object.to_string()).run()
    };
    app.create_by_hand(&old);
    let applied = disks(json!({"name": "a", "tier": "slow"}));
    eventually("the kind", || kubectl("apply", &applied).status.success());
    set_unowned(
        &app,
        &widget,
        json!({"spec": {"disks": [{"name": "a", "tier": "slow", "id": "1"}]}}),
    );
    app.edit(&old, json!({"spec": new["spec"]}));
    let probe = with(&widget, json!({"metadata": {"name": "probe"}}));
    eventually("the new default", || {
        kubectl("create --dry-run=server -o json", &probe)
            .stdout
            .contains(r#""17""#)
    });

    let adopted = with(
        &disks(json!({"name": "a"})),
        json!({"spec": {"size": null}}),
    );
    for chart in ["1", "2"] {
        app.apply(&[objects::labelled(adopted.clone(), "chart", chart)])
            .arg("--adopt")
            .ok();
        assert_eq!(
            app.live(&widget)["spec"],
            json!({"engine": "14", "disks": [{"name": "a", "id": "1"}]})
        );
    }
}

#[test]
fn a_dropped_map_that_admission_makes_again_keeps_its_generated_value() {
    let app = Instance::new(Cluster::plain());
    let (mut crd, widget) = crd_and_widget();
    let text = json!({"type": "string"});
    let map = json!({"type": "object", "properties": {"class": text, "id": with(&text, json!({"default": "new"}))}});
    crd["spec"]["versions"].as_array_mut().unwrap().truncate(1);
    let fields = &mut crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]
        ["properties"];
    fields["storage"] = map.clone();
    fields["storage"]["default"] = json!({});
    fields["backup"] = map;
    let (own, pinned) = (json!({"class": "a"}), json!({"id": "old"}));
    app.apply(&[
        crd.clone(),
        with(&widget, json!({"spec": {"storage": own, "backup": own}})),
    ])
    .ok();
    set_unowned(
        &app,
        &widget,
        json!({"spec": {"storage": pinned, "backup": pinned}}),
    );
    for size in [2, 3] {
        app.apply(&[crd.clone(), with(&widget, json!({"spec": {"size": size}}))])
            .ok();
        assert_eq!(
            app.live(&widget)["spec"],
            json!({"size": size, "storage": pinned})
        );
    }
}

#[test]
fn an_item_that_a_killed_apply_or_an_earlier_tool_set_is_no_operators() {
    let app = Instance::new(Cluster::plain());
    let (crd, widget) = machine("14", crd_and_widget());
    let disks = |disks: Value| with(&widget, json!({"spec": {"disks": disks}}));
    let (one, two) = (
        [disks(json!([{"name": "a"}]))],
        disks(json!([{"name": "a"}, {"name": "b"}])),
    );
    let count = || app.live(&widget)["spec"]["disks"].as_array().unwrap().len();
    app.create_by_hand(&crd);
    eventually("the kind", || {
        let apply = app
            .user
            .kubectl(format!("apply --server-side -n {} -f -", app.ns));
        apply.stdin(two.to_string()).run().status.success()
    });
    app.apply(&one).arg("--adopt").ok();
    assert_eq!(count(), 1);

    let later = annotated(&version(1), json!({"argocd.argoproj.io/sync-wave": "1"}));
    let is_later = |request: &Relayed| request.is_write() && request.path.ends_with("/version");
    app.kill_at(is_later, |app| app.apply(&[two.clone(), later.clone()]));
    assert_eq!(count(), 2);
    app.command("rollback").ok();
    assert_eq!(count(), 1);
}
