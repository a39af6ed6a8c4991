//! When hooks run, and what their delete policies remove.

use super::hooks::{finish, hook};
use super::*;

/// The hooks that a report ran, as `event name`.
pub(super) fn ran(report: &Value) -> Vec<String> {
    let objects = report["objects"].as_array().unwrap().iter();
    let line = |object: &Value| {
        Some(format!(
            "{} {}",
            object["hook"].as_str()?,
            object["name"].as_str()?
        ))
    };
    objects.filter_map(line).collect()
}

fn policy(object: &Value, events: &str, policy: &str) -> Value {
    annotated(
        &hook(object, events, "0"),
        json!({"helm.sh/hook-delete-policy": policy}),
    )
}

fn argo(object: &Value, event: &str) -> Value {
    annotated(object, json!({"argocd.argoproj.io/hook": event}))
}

fn settings(value: &str) -> Value {
    with(&config_map("settings"), json!({"data": {"a": value}}))
}

fn uid(app: &Instance, object: &Value) -> Value {
    app.live(object)["metadata"]["uid"].clone()
}

#[test]
fn upgrade_hooks_run_for_any_change_and_only_then() {
    let app = Instance::new(Cluster::plain());
    let both = hook(&config_map("both"), "pre-upgrade,post-upgrade", "0");
    let token = |value| hook(&secret("token", json!({"k": value})), "test", "0");
    let bundle = |value, key| [both.clone(), settings(value), token(key)];
    let (none, twice) = ([""; 0], ["pre-upgrade both", "post-upgrade both"]);
    assert_eq!(ran(&app.apply(&bundle("1", "a")).json()), none);
    assert_eq!(ran(&app.apply(&bundle("1", "a")).json()), none);
    app.diff(&bundle("2", "a"))
        .code(1)
        .stdout_has("both runs as a pre-upgrade hook");
    assert_eq!(
        ran(&app.apply(&bundle("2", "a")).arg("--dry-run").json()),
        twice
    );
    assert_eq!(ran(&app.apply(&bundle("2", "a")).json()), twice);

    // Someone's annotation is no drift, and someone's value is.
    app.edit(
        &settings(""),
        json!({"metadata": {"annotations": {"seen": "yes"}}}),
    );
    assert_eq!(ran(&app.apply(&bundle("2", "a")).json()), none);
    app.edit(&settings(""), json!({"data": {"a": "9"}}));
    assert_eq!(ran(&app.apply(&bundle("2", "a")).json()), twice);

    assert_eq!(ran(&app.apply(&bundle("2", "b")).json()), twice);
    assert_eq!(
        ran(&app.apply(&bundle("2", "b")).arg("--run-hooks").json()),
        twice
    );
    assert_eq!(
        ran(&app.apply(&bundle("3", "b")).arg("--no-hooks").json()),
        none
    );
    app.diff(&bundle("3", "b")).ok();
}

#[test]
fn a_failed_migration_runs_until_it_succeeds() {
    let app = Instance::new(Cluster::plain());
    let migration = with(
        &hook(&job("migrate", "app:1"), "post-upgrade", "0"),
        json!({"spec": {"ttlSecondsAfterFinished": 0}}),
    );
    let bundle = |value| [migration.clone(), settings(value)];
    app.apply(&bundle("1")).ok();
    let run = app.apply(&bundle("2")).spawn();
    finish(&app, &migration, PodState::Failed);
    run.wait().code(1);
    eventually("the TTL", || !app.has(&migration));
    app.apply(&bundle("2")).args("--only-kinds cm").ok();

    let run = app.apply(&bundle("2")).spawn();
    finish(&app, &migration, PodState::Succeeded);
    assert_eq!(ran(&run.wait().ok().json()), ["post-upgrade migrate"]);
    eventually("the TTL", || !app.has(&migration));
    assert_all(&app.apply(&bundle("2")).json(), "unchanged");
    assert_eq!(
        app.command("status").args("-o json").json()["health"],
        "ready"
    );
}

#[test]
fn a_policy_removes_a_hook_and_nothing_that_a_guard_keeps() {
    let app = Instance::new(Cluster::plain());
    let (events, all) = (
        "pre-install,pre-upgrade",
        "before-hook-creation,hook-succeeded,hook-failed",
    );
    let account = object("v1", "ServiceAccount", "runner", json!({}));
    let marked = annotated(
        &config_map("marked"),
        json!({"helm.sh/resource-policy": "keep"}),
    );
    let guarded = [&claim("data"), &marked, &account].map(|object| policy(object, events, all));
    let (brief, lasting) = (
        policy(&config_map("brief"), events, "hook-succeeded"),
        policy(&config_map("lasting"), events, "hook-failed"),
    );
    let remade = hook(&config_map("remade"), events, "0");
    let bundle = |value| {
        [
            &guarded[..],
            &[
                brief.clone(),
                lasting.clone(),
                remade.clone(),
                account.clone(),
                settings(value),
            ],
        ]
        .concat()
    };
    app.apply(&bundle("1")).ok();
    let uids =
        || [&guarded[0], &guarded[1], &account, &lasting, &remade].map(|object| uid(&app, object));
    let before = uids();
    app.apply(&bundle("2")).ok();
    let after = uids();
    assert_eq!(
        [0, 1, 2, 3, 4].map(|at| before[at] == after[at]),
        [true, true, true, true, false]
    );
    assert!(!app.has(&brief));
    assert_eq!(
        app.live(&account)["metadata"]["annotations"]["helm.sh/hook"],
        Value::Null
    );
    app.diff(&bundle("2")).ok();

    let foreign = policy(&config_map("theirs"), events, all);
    app.create_by_hand(&config_map("theirs"));
    app.apply(&[foreign.clone(), settings("3")])
        .code(2)
        .stderr_has("--adopt");
    app.delete().ok();
    assert!(
        app.has(&foreign)
            && app.has(&guarded[0])
            && app.has(&marked)
            && !app.has(&remade)
            && !app.has(&lasting)
    );
}

#[test]
fn a_failed_hook_is_removed_only_by_its_own_policy() {
    for (named, stays) in [("hook-failed", false), ("hook-succeeded", true)] {
        let app = Instance::new(Cluster::plain());
        let (earlier, failing) = (
            policy(&config_map("a"), "pre-install", "hook-succeeded"),
            policy(&job("b", "app:1"), "pre-install", named),
        );
        let run = app.apply(&[earlier.clone(), failing.clone()]).spawn();
        eventually("the Job", || app.has(&failing));
        assert!(app.has(&earlier));
        finish(&app, &failing, PodState::Failed);
        run.wait().code(1);
        assert_eq!((app.has(&earlier), app.has(&failing)), (false, stays));
    }
}

#[test]
fn delete_hooks_run_around_the_delete_and_leave_nothing() {
    let app = Instance::homeless(Cluster::plain());
    let (before, after) = (
        hook(&job("before", "app:1"), "pre-delete", "0"),
        hook(&job("after", "app:1"), "post-delete", "0"),
    );
    let helper = hook(&config_map("helper"), "pre-install", "0");
    let bundle = [before.clone(), after.clone(), helper.clone(), settings("1")];
    app.apply(&bundle).ok();
    app.command("delete")
        .code(2)
        .stderr_has("before (pre-delete hook)");

    let run = app.delete().spawn();
    finish(&app, &before, PodState::Failed);
    run.wait().code(1);
    assert_eq!(
        ran(&app.apply(&bundle).json()),
        [""; 0],
        "a failed delete makes no install"
    );

    let planned = app.delete().arg("--dry-run").json();
    let run = app.delete().spawn();
    finish(&app, &before, PodState::Succeeded);
    eventually("the last hook", || app.has(&after));
    assert!(!app.has(&settings("")) && app.has(&helper));
    finish(&app, &after, PodState::Succeeded);
    let report = run.wait().ok().json();
    assert_eq!(ran(&report), ["pre-delete before", "post-delete after"]);
    assert_eq!(
        (ran(&planned), actions(&planned)),
        (ran(&report), actions(&report))
    );
    assert!(!app.has(&namespace(&app.ns)), "{report:#}");
}

#[test]
fn delete_hooks_that_reach_beyond_the_namespace_need_asking_for() {
    let cluster = Cluster::plain();
    let far = in_namespace(&config_map("far"), &cluster.namespace("far"));
    let role = object("rbac.authorization.k8s.io/v1", "Role", "role", json!({}));
    let endpoints = object("v1", "Endpoints", "e", json!({}));
    for object in [far, role, endpoints] {
        let app = Instance::new(cluster);
        let bundle = [
            hook(&object, "pre-delete", "0"),
            hook(&config_map("near"), "post-delete", "0"),
            settings("1"),
        ];
        for (flags, count) in [("--no-hooks", 0), ("--run-hooks", 2)] {
            app.apply(&bundle).ok();
            app.delete()
                .code(2)
                .stderr_has("--run-hooks")
                .stderr_has("--no-hooks");
            assert!(app.has(&settings("1")));
            assert_eq!(ran(&app.delete().args(flags).json()).len(), count);
            assert!(!bundle.iter().any(|object| app.has(object)));
        }
    }
}

#[test]
fn test_runs_the_stored_test_hooks() {
    let app = Instance::new(Cluster::plain());
    let check = hook(&job("check", "app:1"), "test", "0");
    let bundle = [check.clone(), settings("1")];
    app.apply(&bundle).args("--history 0").ok();
    app.command("test").fails().stderr_has("no revision");
    app.apply(&bundle).ok();
    for (state, code) in [(PodState::Failed, 1), (PodState::Succeeded, 0)] {
        let run = app.command("test").args("-o json").spawn();
        finish(&app, &check, state);
        assert_eq!(ran(&run.wait().code(code).json()), ["test check"]);
    }
    app.diff(&bundle).ok();
    assert_actions(
        &app.delete().json(),
        &[(&check, "deleted"), (&bundle[1], "deleted")],
    );
}

#[test]
fn argo_cds_hooks_have_their_meaning() {
    let app = Instance::new(Cluster::plain());
    let nameless = with(
        &config_map(""),
        json!({"metadata": {"name": null, "generateName": "made-"}}),
    );
    let hooks = [
        ("post", "PostSync"),
        ("sync", "Sync"),
        ("failed", "SyncFail"),
        ("last", "PostDelete"),
    ]
    .map(|(name, event)| argo(&config_map(name), event));
    let bundle = |rest: &[Value]| [&hooks[..], &[argo(&nameless, "PreSync")], rest].concat();
    let dropped = config_map("dropped");
    let first = ran(&app.apply(&bundle(&[settings("1"), dropped.clone()])).json());
    assert!(first[0].starts_with("PreSync made-"), "{first:?}");
    assert_eq!(first[1..], ["Sync sync", "PostSync post"]);
    app.diff(&bundle(&[settings("1"), dropped.clone()])).ok();

    let output = app
        .apply(&bundle(&[settings("2"), argo(&dropped, "Skip")]))
        .ok();
    let report = output.stderr_has("no longer applied").json();
    assert_ne!(ran(&report)[0], first[0]);
    assert!(entry(&report, &dropped)["action"] == "kept" && app.has(&dropped));

    let broken = refused_late(&settings("3"));
    assert_eq!(
        ran(&app.apply(&bundle(&[broken])).code(1).json())
            .last()
            .unwrap(),
        "SyncFail failed"
    );
    assert_eq!(ran(&app.delete().json()), ["PostDelete last"]);
    assert_eq!(
        app.user.list(&path("v1", "configmaps", &app.ns, "")).len(),
        1
    );
}

#[test]
fn marked_manifests_are_created_once_or_never() {
    let app = Instance::new(Cluster::plain());
    for (key, value, action) in [
        ("earmark.dev/create-only", "true", "skipped"),
        ("kustomize.toolkit.fluxcd.io/ssa", "IfNotPresent", "skipped"),
        ("config.kubernetes.io/local-config", "true", "kept"),
    ] {
        app.apply(&[settings("1")]).ok();
        let marked = [annotated(&settings("2"), json!({key: value}))];
        assert_all(&app.apply(&marked).json(), action);
        assert_eq!(app.live(&marked[0])["data"]["a"], "1");
        app.user.delete(&app.path(&marked[0]));
        app.apply(&marked).ok();
        assert_eq!(app.has(&marked[0]), action == "skipped");
    }
}
