//! The garbage collector takes an object with its owner. What is reported `kept` must survive that.

use super::scenes::*;
use super::*;

/// The object was detached, or its owner was spared. Either way nothing is left to collect it.
#[track_caller]
fn assert_survives(app: &Instance, object: &Value, output: &Output) {
    app.assert_survives(object);
    if output.status.success() {
        assert_kept(&output.json(), object);
    }
}

#[test]
fn a_marked_member_claim_survives_the_delete_of_its_set() {
    for flags in ["", "--volumes"] {
        let app = Instance::new(Cluster::plain());
        let data = marked_keep(&claim("data-db-0"));
        app.apply(&[data.clone(), set_that_deletes_claims("db")])
            .ok();
        app.await_owner(&data);
        assert_survives(&app, &data, &app.delete().args(flags).run());
    }
}

#[test]
fn a_claim_that_stays_in_the_bundle_survives_the_prune_of_its_set() {
    let app = Instance::new(Cluster::plain());
    let data = claim("data-db-0");
    app.apply(&[data.clone(), set_that_deletes_claims("db")])
        .ok();
    app.await_owner(&data);
    let uid = app.uid_of(&data);
    let output = app.apply(std::slice::from_ref(&data)).run();
    let is_safe = app.owners_of(&data).is_empty() || app.is_intact(&stateful_set("db"));
    assert!(is_safe && app.is_intact(&data), "{output}");
    assert_eq!(app.uid_of(&data), uid);
}

#[test]
fn a_claim_that_the_set_made_survives_a_prune_once_it_is_marked() {
    let app = Instance::new(Cluster::plain());
    let data = claim("data-db-0");
    app.apply(&[set_that_deletes_claims("db")]).ok();
    app.await_owner(&data);
    app.mark_keep(&data);
    assert_survives(&app, &data, &app.apply(&[config_map("new")]).run());
}

#[test]
fn a_kept_member_survives_any_owner() {
    let app = Instance::new(Cluster::plain());
    let (web, parent) = (deployment("web"), config_map("parent"));
    let kept = [
        marked_keep(&config_map("child")),
        claim("unmarked"),
        marked_keep(&config_map("grandchild")),
    ];
    app.apply(&[&kept[..], &[web.clone(), parent.clone()]].concat())
        .ok();
    let replica_set = eventually("a ReplicaSet", || {
        app.user
            .list(&path("apps/v1", "replicasets", &app.ns, ""))
            .pop()
    });
    let replica_set = with(
        &replica_set,
        json!({"apiVersion": "apps/v1", "kind": "ReplicaSet"}),
    );
    for (object, owner) in kept.iter().zip([&web, &parent, &replica_set]) {
        app.give_owner(object, owner);
    }
    let output = app.delete().run();
    for object in &kept {
        assert_survives(&app, object, &output);
    }
}

#[test]
fn a_kept_member_survives_the_record_that_owns_it() {
    let app = Instance::new(Cluster::plain());
    let saved = config_map("saved");
    app.apply(&[saved.clone(), config_map("plain")])
        .arg("--owner-references")
        .ok();
    app.mark_keep(&saved);
    assert_survives(&app, &saved, &app.delete().ok());
}

#[test]
fn the_plan_lists_the_claims_that_go_with_an_owner() {
    let app = Instance::new(Cluster::plain());
    let (made, owned, parent) = (claim("data-db-0"), claim("scratch"), deployment("web"));
    app.apply(&[set_that_deletes_claims("db"), parent.clone()])
        .ok();
    app.create_by_hand(&owned);
    app.give_owner(&owned, &parent);
    app.await_owner(&made);

    let question = app.command("delete").code(2);
    question.stderr_has("data-db-0").stderr_has("scratch");
    assert_kept(&app.delete().arg("--dry-run").json(), &owned);
    let prune = app
        .apply(&[config_map("new")])
        .args("--dry-run --volumes")
        .json();
    let plan = app.delete().args("--dry-run --volumes").json();
    let report = app.delete().arg("--volumes").json();
    for claim in [&made, &owned] {
        assert_eq!(action_of(&prune, claim), "pruned", "{prune:#}");
        assert_eq!(action_of(&plan, claim), "deleted", "{plan:#}");
        assert_eq!(action_of(&report, claim), "deleted", "{report:#}");
        eventually("the claim to go", || !app.has(claim));
    }
}

#[test]
fn a_kept_token_keeps_its_service_account() {
    let app = Instance::new(Cluster::plain());
    let account = service_account("robot");
    let token = json!({
        "type": "kubernetes.io/service-account-token",
        "metadata": {"annotations": {"kubernetes.io/service-account.name": "robot"}},
    });
    let token = marked_keep(&object("v1", "Secret", "token", token));
    app.apply(&[account.clone(), token.clone()]).ok();
    let report = app.delete().json();
    for object in [&account, &token] {
        assert_kept(&report, object);
        assert!(app.is_intact(object));
    }
}

#[test]
fn a_kept_volume_that_would_be_reclaimed_keeps_its_claim() {
    let (cluster, name) = (Cluster::plain(), unique("volume"));
    let app = Instance::new(cluster);
    // A class of its own keeps the claims of other tests away.
    let spec = json!({
        "storageClassName": name,
        "capacity": {"storage": "1Gi"},
        "accessModes": ["ReadWriteOnce"],
        "csi": {"driver": "example.com", "volumeHandle": name},
        "persistentVolumeReclaimPolicy": "Delete",
    });
    let volume = object("v1", "PersistentVolume", &name, json!({"spec": spec}));
    let data = with(
        &claim("data"),
        json!({"spec": {"storageClassName": name, "volumeName": name}}),
    );
    app.apply(&[marked_keep(&volume), data.clone()]).ok();
    eventually("the binding", || {
        app.live(&data)["status"]["phase"] == "Bound"
    });
    let report = app.delete().arg("--volumes").json();
    assert_kept(&report, &volume);
    assert_kept(&report, &data);
    assert!(app.is_intact(&data));
}
