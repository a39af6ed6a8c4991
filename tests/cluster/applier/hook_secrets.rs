//! An install hook's Secret holds a password that was made up once.

use super::hooks::hook;
use super::scenes::*;
use super::*;

fn password(value: &str) -> Value {
    hook(
        &secret("db", json!({"password": value})),
        "pre-install",
        "0",
    )
}

#[test]
fn it_is_made_once_and_goes_only_with_the_data() {
    let app = Instance::new(Cluster::plain());
    let (set, data) = (stateful_set("db"), claim("data-db-0"));
    let stored = || app.live(&password(""))["data"].take();
    let failing = [password("first-password"), set.clone()];
    app.apply(&failing)
        .args("--rollback-on-failure --timeout 3s")
        .code(1);
    assert!(app.has(&data) && !app.has(&set));
    let first = stored();

    app.apply(&[password("after-a-failure"), set.clone()]).ok();
    assert_eq!(stored(), first);
    app.user.delete(&path(
        "v1",
        "configmaps",
        &app.ns,
        name_of(&app.records()[0]),
    ));
    app.apply(&[password("without-a-record"), set.clone()])
        .args("--ttl 1ms")
        .ok();
    assert_eq!(stored(), first);
    app.gc().arg("--yes").ok();
    assert_kept(&app.delete().json(), &password(""));
    app.apply(&[password("after-a-delete"), set]).ok();
    assert_eq!(stored(), first);

    app.delete().arg("--volumes").ok();
    assert!(!app.has(&password("")) && !app.has(&data) && app.records().is_empty());
}

#[test]
fn it_stays_for_a_kept_workload_and_goes_if_nothing_stays() {
    for (web, stays) in [
        (marked_keep(&deployment("web")), true),
        (deployment("web"), false),
    ] {
        let app = Instance::new(Cluster::plain());
        let both = hook(&password("a-password"), "pre-install,pre-upgrade", "0");
        app.apply(&[both.clone(), web]).ok();
        app.delete().ok();
        assert_eq!(app.has(&both), stays);
    }
}

#[test]
fn it_outlasts_its_owner_and_a_delete_that_it_is_a_hook_of() {
    for events in ["pre-install", "pre-install,pre-upgrade,pre-delete"] {
        let app = Instance::new(Cluster::plain());
        let db = hook(&password("a-password"), events, "0");
        app.apply(&[db.clone(), version(1), claim("data")]).ok();
        app.give_owner(&db, &version(1));
        let values = app.live(&db)["data"].take();
        assert_kept(&app.delete().json(), &claim("data"));
        app.assert_survives(&db);
        assert_eq!(app.live(&db)["data"], values);
        app.delete().arg("--volumes").ok();
        assert!(!app.has(&db) && app.records().is_empty());
    }
}

#[test]
fn it_stays_for_the_claim_of_a_set_that_goes_with_its_owner() {
    let app = Instance::new(Cluster::plain());
    let (set, data) = (stateful_set("db"), claim("data-db-0"));
    app.apply(&[password("a-password"), version(1), deployment("operator")])
        .ok();
    app.create_by_hand(&objects::labelled(set.clone(), LABEL, &app.id));
    app.give_owner(&set, &version(1));
    eventually("the claim", || app.has(&data));
    assert_kept(&app.delete().json(), &password(""));
    app.delete().ok();
    assert!(!app.has(&set) && app.has(&data) && app.has(&password("")));
}

#[test]
fn a_plain_secret_that_has_become_one_stays_with_the_data() {
    let app = Instance::new(Cluster::plain());
    app.apply(&[
        secret("db", json!({"password": "a-password"})),
        claim("data"),
    ])
    .ok();
    app.apply(&[password("another"), claim("data")]).ok();
    assert_kept(&app.delete().json(), &password(""));
    app.delete().arg("--volumes").ok();
    assert!(!app.has(&password("")));
}
