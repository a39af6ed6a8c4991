//! What a wait leaves out, what it prunes first, and how long Argo CD's hooks last.

use super::hooks::finish;
use super::scenes::*;
use super::*;

#[test]
fn a_plain_job_is_waited_for_unless_the_flag_says_otherwise() {
    let app = Instance::new(Cluster::plain());
    let bundle = [job("backfill", "app:1")];
    app.apply(&bundle)
        .args("--wait --timeout 1s")
        .code(1)
        .stderr_has("--wait-for-jobs=false");
    app.apply(&bundle)
        .args("--rollback-on-failure --wait-for-jobs=false --timeout 1h")
        .ok();
    assert!(app.has(&bundle[0]));
}

#[test]
fn a_renamed_workload_gets_the_old_ones_quota() {
    let app = Instance::new(Cluster::plain());
    let _kubelet = app.user.kubelet(&app.ns, PodState::Ready);
    let quota = object(
        "v1",
        "ResourceQuota",
        "quota",
        json!({"spec": {"hard": {"pods": "1"}}}),
    );
    app.apply(&[quota.clone(), deployment("old"), config_map("dropped")])
        .arg("--wait")
        .ok();
    eventually("the quota", || {
        app.live(&quota)["status"]["used"]["pods"] == "1"
    });
    let output = app
        .apply(&[quota.clone(), deployment("new")])
        .arg("--wait")
        .ok();
    output.stderr_has("/old holds quota that Deployment");
    let pruned = objects::kinds_with(&output.json(), "action", "pruned");
    assert_eq!(pruned.split(' ').count(), 2, "{pruned}");
    assert!(!app.has(&deployment("old")));
}

#[test]
fn argo_cds_hooks_start_with_their_wave_and_last_until_the_sync_has_succeeded() {
    let app = Instance::new(Cluster::plain());
    let argo = |object: &Value, event: &str| {
        annotated(
            object,
            json!({"argocd.argoproj.io/hook": event, "argocd.argoproj.io/hook-delete-policy": "HookSucceeded"}),
        )
    };
    let early = argo(&config_map("early"), "PreSync");
    let jobs = ["a", "b"].map(|name| argo(&job(name, "app:1"), "PostSync"));
    for (number, state, code) in [(1, PodState::Failed, 1), (2, PodState::Succeeded, 0)] {
        let run = app
            .apply(&[&[early.clone(), version(number)], &jobs[..]].concat())
            .spawn();
        finish(&app, &jobs[1], PodState::Succeeded);
        assert!(app.has(&early));
        finish(&app, &jobs[0], state);
        run.wait().code(code);
        assert_eq!([&early, &jobs[1]].map(|hook| app.has(hook)), [code == 1; 2]);
    }
}
