//! Revisions, `history`, `rollback`, `--rollback-on-failure` and the drift check.

use super::hook_runs::ran;
use super::hooks::hook;
use super::*;

fn settings(value: &str) -> Value {
    with(&config_map("settings"), json!({"data": {"a": value}}))
}

fn broken() -> Value {
    refused_late(&deployment("broken"))
}

impl Instance<'_> {
    /// Such as `1 succeeded, 2 failed`.
    fn history(&self) -> String {
        let history = self.command("history").args("-o json").json();
        let revisions = history["revisions"].as_array().unwrap().iter();
        let line =
            |one: &Value| format!("{} {}", one["revision"], one["outcome"].as_str().unwrap());
        revisions.map(line).collect::<Vec<_>>().join(", ")
    }

    fn revision_secrets(&self) -> Vec<Value> {
        self.bookkeeping("v1", "secrets")
    }
}

#[test]
fn a_rollback_restores_a_revision_as_a_new_one() {
    let app = Instance::homeless(Cluster::plain());
    let (password, undo) = (
        |value| secret("s", json!({"k": value})),
        hook(&config_map("undo"), "pre-rollback", "0"),
    );
    let (crd, _) = crd_and_widget();
    let first = [
        settings("1"),
        password("first-value"),
        config_map("old"),
        undo,
    ];
    let second = [
        settings("2"),
        password("second-value"),
        config_map("new"),
        claim("data"),
        crd.clone(),
    ];
    app.apply(&first).args(["--note", "the first"]).ok();
    app.apply(&first).ok();
    app.rollback().code(2).stderr_has("no earlier revision");
    app.apply(&second).ok();
    let listed = &app.command("history").args("-o json").json()["revisions"][0];
    assert_eq!(
        (&listed["by"], &listed["note"]),
        (&json!("admin"), &json!("the first"))
    );
    let shown = app.command("history").args("--revision 1").ok();
    assert!(
        !shown.stdout_has("name: old").stdout.contains("Zmlyc3Q")
            && !shown.stdout.contains("first-value")
    );

    let planned = app.rollback().arg("--dry-run").json();
    let report = app.rollback().json();
    assert_eq!(actions(&planned), actions(&report));
    assert_eq!(ran(&report), ["pre-rollback undo"]);
    assert!(app.has(&crd) && app.has(&claim("data")) && !app.has(&config_map("new")));
    app.diff(&first).ok();
    assert_eq!(app.history(), "1 succeeded, 2 succeeded, 3 succeeded");
    app.rollback().arg("9").code(2).stderr_has("no revision 9");
    app.rollback().arg("2").ok();
    app.diff(&second).ok();

    for command in ["status", "export"] {
        assert!(!app.command(command).ok().stdout.contains("-r1-"));
    }
    app.delete().ok();
    assert!(app.revision_secrets().is_empty() && app.history().is_empty());
    app.delete().args("--volumes").ok();
    assert!(!app.has(&namespace(&app.ns)));
}

#[test]
fn a_diff_without_input_finds_drift() {
    let app = Instance::new(Cluster::plain());
    app.command("diff").code(2).stderr_has("no record");
    app.apply(&[settings("1")]).ok();
    app.apply(&[settings("2"), deployment("web")])
        .args("--labels a=1 --owner-references --ttl 1h")
        .ok();
    app.command("diff").ok();
    app.command("diff")
        .args("--revision 1")
        .code(1)
        .stdout_has("web (pruned)");
    app.edit(&settings(""), json!({"data": {"a": "9"}}));
    app.command("diff").code(1).stdout_has("-  a: \"9\"");
}

#[test]
fn a_partial_apply_stores_the_whole_instance() {
    let app = Instance::new(Cluster::plain());
    let (unknown, front) = (service("unknown"), |port: u16| {
        with(
            &service("front"),
            json!({"spec": {"ports": [{"port": port}]}}),
        )
    });
    app.apply(std::slice::from_ref(&unknown))
        .args("--history 0")
        .ok();
    app.apply(&[settings("1"), front(80)])
        .arg("--no-prune")
        .ok();
    app.apply(&[settings("2"), front(81)])
        .args("--only-kinds cm")
        .ok();
    app.apply(&[settings("3"), front(82), unknown.clone()]).ok();
    app.rollback().ok();
    assert_eq!(app.live(&front(0))["spec"]["ports"][0]["port"], 80);
    assert!(app.live(&settings(""))["data"]["a"] == "2" && app.has(&unknown));
}

#[test]
fn the_limit_keeps_the_last_that_succeeded() {
    let app = Instance::new(Cluster::plain());
    app.apply(&[settings("1")]).ok();
    for value in ["2", "3", "4"] {
        app.apply(&[settings(value), broken()])
            .args("--history 2")
            .code(1);
    }
    assert_eq!(app.history(), "1 succeeded, 3 failed, 4 failed");
    assert_eq!(app.revision_secrets().len(), 3);
    app.rollback().ok();
    app.diff(&[settings("1")]).ok();
    app.apply(&[settings("5")]).args("--history 0").ok();
    assert_eq!(app.history(), "4 failed, 5 succeeded");
    app.apply(&[settings("6")])
        .arg("--rollback-on-failure")
        .code(2)
        .stderr_has("no revision");
    assert_eq!(app.live(&settings(""))["data"]["a"], "5");
}

#[test]
fn a_failure_goes_back_or_removes_what_it_created() {
    let app = Instance::new(Cluster::plain());
    let theirs = config_map("theirs");
    app.create_by_hand(&theirs);
    let failing = |value| {
        app.apply(&[settings(value), theirs.clone(), broken()])
            .args("--adopt --rollback-on-failure")
            .code(1)
    };
    failing("1");
    assert!(app.has(&theirs) && !app.has(&settings("")));
    app.apply(&[settings("1"), theirs.clone()])
        .arg("--rollback-on-failure")
        .ok();
    failing("2")
        .stderr_has("refused late")
        .stderr_has("the rollback to revision 1 succeeded");
    assert_eq!(app.live(&settings(""))["data"]["a"], "1");
    assert_eq!(app.history(), "1 succeeded, 2 failed, 3 succeeded");

    let later = config_map("later");
    app.create_by_hand(&later);
    app.apply(&[later.clone(), broken()])
        .args("--adopt --rollback-on-failure")
        .code(1);
    assert!(app.has(&later));

    let fresh = Instance::homeless(Cluster::plain());
    fresh
        .apply(&[settings("1"), broken()])
        .arg("--rollback-on-failure")
        .code(1);
    assert!(!fresh.has(&namespace(&fresh.ns)));
}

#[test]
fn five_megabytes_that_do_not_compress_roll_back() {
    use base64::Engine;
    let app = Instance::new(Cluster::plain());
    let mut random = fastrand::Rng::with_seed(5);
    let mut noisy = |number| {
        let bytes: Vec<u8> = std::iter::repeat_with(|| random.u8(..))
            .take(640 << 10)
            .collect();
        let noise = base64::engine::general_purpose::STANDARD.encode(bytes);
        object(
            "v1",
            "ConfigMap",
            &format!("noise-{number}"),
            json!({"binaryData": {"noise": noise}}),
        )
    };
    let bundle: Vec<_> = (0..8).map(&mut noisy).collect();
    app.apply(&bundle).ok();
    assert!(app.revision_secrets().len() > 6);
    app.apply(&[settings("1")]).args("--max-prune 8").ok();
    app.rollback().ok();
    assert!(
        bundle
            .iter()
            .all(|object| app.live(object)["binaryData"] == object["binaryData"])
    );
}

#[test]
fn without_a_right_to_secrets_the_run_goes_on() {
    let cluster = Cluster::plain();
    let app = Instance::new(cluster);
    let relay = HttpRelay::start(cluster, |request| match request.path.contains("/secrets") {
        true => Action::Answer(403, None),
        false => Action::Pass,
    });
    let bundle = |value| [settings(value), hook(&config_map("check"), "test", "0")];
    app.apply(&bundle("1")).ok();
    app.by(&relay)
        .apply(&bundle("2"))
        .ok()
        .stderr_has("no revision was stored");
    app.apply(&bundle("2")).ok();
    assert_eq!(app.history(), "1 succeeded, 2 succeeded");
    app.by(&relay)
        .delete()
        .ok()
        .stderr_has("the revisions were not removed");
    assert!(app.records().is_empty());
}

#[test]
fn the_stored_sample_of_a_revision_rolls_back() {
    let cluster = Cluster::plain();
    let app = Instance {
        user: cluster,
        id: "sample".into(),
        ns: "revisions-1".into(),
    };
    cluster
        .kubectl("create -f")
        .arg(cases().join("records/revisions-1.yaml"))
        .ok();
    assert_eq!(app.history(), "1 succeeded, 2 succeeded");
    assert_eq!(ran(&app.rollback().json()), ["pre-rollback undo"]);
    assert_eq!(app.live(&settings(""))["data"]["a"], "1");
}

#[test]
fn an_instance_of_the_first_release_upgrades_without_its_install_hooks() {
    let cluster = Cluster::plain();
    let app = Instance {
        user: cluster,
        id: "sample".into(),
        ns: "hooks-1".into(),
    };
    cluster
        .kubectl("create -f")
        .arg(cases().join("records/format-1-hooks.yaml"))
        .ok();
    let hooks = [
        hook(&config_map("install"), "pre-install", "0"),
        hook(&config_map("upgrade"), "pre-upgrade", "0"),
    ];
    let bundle = |value| [&hooks[..], &[settings(value)]].concat();
    assert_eq!(ran(&app.apply(&bundle("1")).json()), [""; 0]);
    assert_eq!(app.history(), "1 succeeded");
    assert_eq!(
        ran(&app.apply(&bundle("2")).json()),
        ["pre-upgrade upgrade"]
    );
}
