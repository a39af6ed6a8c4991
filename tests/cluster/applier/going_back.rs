//! A rollback's target is stored before the first write, and all that can go back does.

use super::scenes::*;
use super::*;

#[test]
fn a_killed_rollback_that_is_run_again_goes_to_the_same_revision() {
    let app = Instance::new(Cluster::plain());
    for number in 1..=3 {
        app.apply(&[version(number)]).ok();
    }
    let is_the_write = |request: &Relayed| request.is_write() && request.path.ends_with("/version");
    app.kill_at(is_the_write, |app| app.rollback().arg("1"));
    app.kill_at(is_the_write, |app| app.rollback());
    app.rollback().ok();
    assert_eq!(app.live_version(), "1");
    app.rollback().ok();
    assert_eq!(app.live_version(), "3");
}

#[test]
fn an_automatic_rollback_never_undoes_a_success_that_has_no_revision() {
    let app = Instance::new(Cluster::plain());
    app.apply(&[version(1)]).ok();
    app.apply(&[version(2)]).args("--history 0").ok();
    let failing = || {
        app.apply(&[version(3), never_ready()])
            .arg("--rollback-on-failure")
    };
    failing().code(2).stderr_has("stored no revision");
    assert_eq!(app.live_version(), "2");
    app.apply(&[version(2)]).ok();
    failing().code(1);
    assert_eq!(app.live_version(), "2");
}

#[test]
fn an_object_that_cannot_go_back_is_reported_and_the_rest_go_back() {
    let app = Instance::new(Cluster::plain());
    let frozen = |text: &str, immutable| {
        with(
            &config_map("frozen"),
            json!({"data": {"a": text}, "immutable": immutable}),
        )
    };
    let web = |replicas: u32| with(&deployment("web"), json!({"spec": {"replicas": replicas}}));
    let second = [frozen("2", true), web(1), config_map("added")];
    let assert_back = |output: Output| {
        assert_eq!(action_of(&output.json(), &second[0]), "failed", "{output}");
        assert_eq!(app.live(&second[1])["spec"]["replicas"], 0, "{output}");
        assert!(
            !app.has(&second[2]) && !output.stderr.contains("failed too"),
            "{output}"
        );
    };
    app.apply(&[frozen("1", false), web(0)]).ok();
    assert_back(
        app.apply(&second)
            .args("--rollback-on-failure --timeout 2s")
            .code(1),
    );
    app.apply(&second).ok();
    assert_back(app.rollback().arg("1").code(1));
}

#[test]
fn the_first_signal_rolls_back() {
    let app = Instance::new(Cluster::plain());
    app.apply(&[version(1)]).ok();
    let web = deployment("web");
    let run = app
        .apply(&[version(2), web.clone()])
        .arg("--rollback-on-failure")
        .spawn();
    eventually("the Deployment", || app.has(&web));
    run.signal(Signal::TERM);
    run.wait()
        .code(1)
        .stderr_has("the rollback to revision 1 succeeded");
    assert!(app.live_version() == "1" && !app.has(&web) && app.locks().is_empty());
}

#[test]
fn a_second_signal_ends_the_run_and_the_rollback_stays_due() {
    let app = Instance::new(Cluster::plain());
    app.apply(&[version(1)]).ok();
    // Its finalizer holds the rollback up.
    let web = held(&deployment("web"));
    let apply = app.apply(&[version(2), web.clone()]);
    let run = apply
        .args("--rollback-on-failure --lock-duration 3s")
        .spawn();
    eventually("the Deployment", || app.has(&web));
    run.signal(Signal::TERM);
    app.await_terminating(&web);
    run.signal(Signal::TERM);
    run.wait().code(130);
    app.let_go(&web);
    app.rollback().ok();
    assert!(app.live_version() == "1" && !app.has(&web));
}

#[test]
fn a_revision_holds_no_secret_of_another_namespace() {
    let cluster = Cluster::plain();
    let (app, far) = (Instance::new(cluster), cluster.namespace("far"));
    let key = |value: &str| in_namespace(&secret("key", json!({"key": value})), &far);
    app.apply(&[version(1), key("first")]).ok();
    app.apply(&[version(2), key("second")]).ok();
    assert!(
        !app.command("history")
            .args("--revision 1")
            .ok()
            .stdout
            .contains("Secret")
    );
    let before = app.live(&key(""));
    assert_eq!(action_of(&app.rollback().json(), &key("")), "skipped");
    assert_eq!(
        (app.live_version(), app.live(&key(""))),
        (json!("1"), before)
    );
}

#[test]
fn a_delete_that_is_killed_among_the_revisions_leaves_none_when_run_again() {
    for bundle in [vec![version(1)], vec![version(1), claim("data")]] {
        let app = Instance::new(Cluster::plain());
        app.apply(&bundle).args("--ttl 1ms").ok();
        let removes_one =
            |request: &Relayed| request.method == "DELETE" && request.path.contains("/secrets/");
        app.kill_at(removes_one, |app| app.delete());
        app.gc().arg("--yes").ok();
        assert!(app.bookkeeping("v1", "secrets").is_empty());
    }
}

#[test]
fn a_job_that_its_ttl_removed_does_not_run_again_for_anothers_failure() {
    let app = Instance::new(Cluster::plain());
    let once = with(
        &job("once", "image:1"),
        json!({"spec": {"ttlSecondsAfterFinished": 0}}),
    );
    app.apply(std::slice::from_ref(&once)).ok();
    app.user
        .kubectl(["delete", "job", "once", "-n", &app.ns])
        .ok();
    app.apply(&[once.clone(), never_ready()])
        .arg("--wait")
        .code(1);
    assert_eq!(
        action_of(&app.apply(std::slice::from_ref(&once)).json(), &once),
        "unchanged"
    );
    assert!(!app.has(&once));
}

#[test]
fn a_rollback_that_is_killed_at_its_very_end_does_not_turn_round() {
    let app = Instance::new(Cluster::plain());
    app.apply(&[version(1)]).ok();
    app.apply(&[version(2)]).ok();
    let keeps_the_lock = HttpRelay::start(app.user, |request| {
        match request.method == "DELETE" && request.path.contains("/leases/") {
            true => Action::Answer(403, None),
            false => Action::Pass,
        }
    });
    app.by(&keeps_the_lock)
        .rollback()
        .args("--lock-duration 3s")
        .ok();
    assert_eq!(app.locks().len(), 1);
    app.rollback().ok();
    assert_eq!(app.live_version(), "1");
}

#[test]
fn a_rollback_after_a_failure_never_undoes_a_success_that_has_no_revision() {
    let app = Instance::new(Cluster::plain());
    app.apply(&[version(1)]).ok();
    app.apply(&[version(2)]).args("--history 0").ok();
    app.apply(&[version(3), never_ready()])
        .arg("--wait")
        .code(1);
    app.rollback().code(2).stderr_has("stored no revision");
    app.rollback().arg("1").ok();
}

#[test]
fn going_back_removes_nothing_that_an_earlier_run_adopted() {
    for is_automatic in [true, false] {
        let app = Instance::new(Cluster::plain());
        let db = secret("db", json!({"user": "u"}));
        app.apply(&[version(1)]).ok();
        app.create_by_hand(&secret("db", json!({"password": "only-copy"})));
        let failing = || {
            app.apply(&[version(2), db.clone(), never_ready()])
                .args("--adopt --wait")
        };
        failing().code(1);
        let output = match is_automatic {
            true => failing().arg("--rollback-on-failure").code(1),
            false => app.rollback().ok(),
        };
        assert!(app.live_version() == "1" && !app.has(&never_ready()));
        assert!(app.live(&db)["data"]["password"].is_string());
        output.stdout_has("it was adopted");
    }
}

#[test]
fn an_automatic_rollback_leaves_what_the_apply_left_and_takes_back_its_ttl() {
    let db = secret("db", json!({"password": "first"}));
    for (flags, names_it) in [
        ("--skip-kinds secret", true),
        ("--create-only", true),
        ("--no-prune", false),
    ] {
        let app = Instance::new(Cluster::plain());
        app.apply(&[version(1), db.clone()]).ok();
        let rotated = app.edit(&db, json!({"stringData": {"password": "rotated"}}));
        let failing = [version(2), never_ready(), db.clone()];
        let apply = app.apply(&failing[..2 + usize::from(names_it)]).args(flags);
        apply
            .args("--rollback-on-failure --ttl 1ms")
            .code(1)
            .stderr_has("revision 1 succeeded");
        assert_eq!(app.live(&db)["data"], rotated["data"], "{flags}");
        assert!(app.live_version() == "1" && !app.has(&never_ready()));
        assert!(app.record()["expiresAt"].is_null(), "{flags}");
    }
}

#[test]
fn a_rollback_that_cannot_bring_an_object_back_keeps_its_successor() {
    let app = Instance::new(Cluster::plain());
    app.apply(&[version(1), service("old")]).ok();
    app.apply(&[version(2), service("new")]).ok();
    let refuses = HttpRelay::start(app.user, |request| {
        match request.is_write() && request.method != "DELETE" && request.path.contains("/services")
        {
            true => Action::Answer(403, None),
            false => Action::Pass,
        }
    });
    app.by(&refuses).rollback().code(1);
    assert!(app.live_version() == "1" && app.has(&service("new")));
    app.rollback().ok();
    assert!(app.has(&service("old")) && !app.has(&service("new")));
}

#[test]
fn a_job_that_was_only_slow_does_not_run_again() {
    let app = Instance::new(Cluster::plain());
    let once = [with(
        &job("once", "image:1"),
        json!({"spec": {"ttlSecondsAfterFinished": 0}}),
    )];
    app.apply(&once).args("--wait --timeout 1s").code(1);
    app.user
        .kubectl(["delete", "job", "once", "-n", &app.ns])
        .ok();
    app.apply(&once).ok();
    assert!(!app.has(&once[0]));
}
