//! An update removes only what an earlier manifest set.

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
