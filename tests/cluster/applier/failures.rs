//! When an object is refused, or never becomes ready.

use super::*;

#[test]
fn a_failure_finishes_its_stage_and_stops_there() {
    let app = Instance::new(Cluster::plain());
    let (old, fine, web) = (config_map("old"), config_map("fine"), deployment("web"));
    app.apply(std::slice::from_ref(&old)).ok();
    let refused = refused_late(&service("typo"));

    let report = app
        .apply(&[refused.clone(), fine.clone(), web.clone()])
        .code(1)
        .json();
    assert_actions(
        &report,
        &[(&refused, "failed"), (&fine, "created"), (&web, "skipped")],
    );
    assert_says(&entry(&report, &refused)["message"], "refused late");
    assert_eq!(report["error"]["reason"], "invalid");
    assert!(app.has(&old) && app.has(&fine) && !app.has(&web));
    let operation = app.record()["operations"][1].clone();
    assert_eq!(
        (&operation["outcome"], &operation["failures"][0]["name"]),
        (&json!("failed"), &json!("typo"))
    );
    assert_says(&operation["failures"][0]["message"], "refused late");

    let report = app
        .apply(&[service("typo"), fine.clone(), web.clone()])
        .json();
    assert_actions(
        &report,
        &[
            (&refused, "created"),
            (&fine, "unchanged"),
            (&web, "created"),
            (&old, "pruned"),
        ],
    );
}

#[test]
fn a_failed_wait_prunes_nothing() {
    let app = Instance::new(Cluster::plain());
    app.apply(&[config_map("old")]).ok();
    let bundle = [deployment("web")];
    let report = app
        .apply(&bundle)
        .args("--wait --timeout 1s")
        .code(1)
        .json();
    assert_eq!(report["error"]["reason"], "timeout");
    assert_actions(&report, &[(&bundle[0], "failed")]);
    assert!(app.has(&config_map("old")));

    let _kubelet = app.user.kubelet(&app.ns, PodState::Ready);
    let report = app.apply(&bundle).arg("--wait").json();
    assert_actions(
        &report,
        &[(&bundle[0], "unchanged"), (&config_map("old"), "pruned")],
    );
}

#[test]
fn a_malformed_secrets_values_appear_nowhere() {
    const VALUE: &str = "hunter2-swordfish";
    const ENCODED: &str = "aHVudGVyMi1zd29yZGZpc2g";
    let app = Instance::new(Cluster::plain());
    let good = secret("s", json!({"password": VALUE}));
    app.apply(std::slice::from_ref(&good)).ok();
    for fault in [
        json!({"data": {"other": format!("{VALUE}!")}}),
        json!({"stringData": {"nested": {"deeper": VALUE}}}),
        json!({"stringData": [VALUE]}),
        json!({"stringData": {"bad key!": VALUE}}),
        json!({"stringdata": {"password": VALUE}}),
        json!({"type": {"password": VALUE}}),
        json!({"immutable": VALUE}),
        json!({"metadata": {"name": "new", "labels": {"data": {"nested": "deeply-misplaced"}}}}),
        json!({"metadata": {"name": "new"}, "type": "kubernetes.io/dockerconfigjson", "stringData": {".dockerconfigjson": VALUE}}),
    ] {
        let bundle = [with(&good, fault)];
        for output in [app.apply(&bundle).fails(), app.diff(&bundle).code(2)] {
            let seen = format!("{}{}{}", output.stdout, output.stderr, app.record());
            assert!(
                ![VALUE, ENCODED, "deeply-misplaced"]
                    .iter()
                    .any(|value| seen.contains(value)),
                "{seen}"
            );
        }
    }
}

#[test]
fn a_secrets_misplaced_values_appear_nowhere() {
    let (homeless, app) = (
        Instance::homeless(Cluster::plain()),
        Instance::new(Cluster::plain()),
    );
    let values = json!({"password": "hunter2"});
    let copy = json!({"kapp.k14s.io/original": secret("s", values.clone()).to_string()});
    for fault in [
        json!({"stringdata": values}),
        json!({"type": values}),
        json!({"immutable": ["hunter2"]}),
        json!({"metadata": {"stringData": values}}),
        json!({"metadata": {"annotations": copy}}),
        json!({"kind": "secret", "stringData": values, "metadata": {"annotations": {"argocd.argoproj.io/sync-wave": "1"}}}),
    ] {
        let bundle = [config_map("first"), object("v1", "Secret", "s", fault)];
        for output in [homeless.diff(&bundle).fails(), app.diff(&bundle).fails()] {
            let seen = output.stdout + &output.stderr;
            assert!(!seen.contains("hunter2"), "{seen}");
        }
    }
}

#[test]
fn the_api_servers_warnings_are_passed_on() {
    let cluster = Cluster::plain();
    let ns = cluster.namespace_with(
        "warned",
        json!({"pod-security.kubernetes.io/warn": "restricted"}),
    );
    let app = Instance {
        user: cluster,
        id: unique("app"),
        ns,
    };
    app.apply(&[deployment("web")])
        .ok()
        .stderr_has("warning: would violate PodSecurity");
}

#[test]
fn a_closed_pipe_does_not_cut_an_apply_short() {
    let app = Instance::new(Cluster::plain());
    let bundle = [config_map("first"), deployment("last")];
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let file = app.user.file("bundle.yaml", stream(&bundle));
    let output = app
        .command("apply")
        .arg("-f")
        .arg(file)
        .into_command()
        .stdout(writer)
        .output()
        .unwrap();
    assert_eq!(
        String::from_utf8_lossy(&output.stderr),
        format!("{}: 2 created\n", app.id)
    );
    assert!(output.status.success() && app.has(&bundle[1]));
}
