//! The cluster moves on while a removal waits. Each guard holds at the moment of the deletion.

use std::io::{BufRead, BufReader, Read, Write};
use std::process::Stdio;

use super::scenes::*;
use super::*;

#[test]
fn a_namespace_is_kept_for_an_instance_that_moved_in() {
    let app = Instance::homeless(Cluster::plain());
    let (other, home, data) = (app.neighbour(), namespace(&app.ns), [claim("data")]);
    app.apply(&[slow_workload()]).ok();
    let output = app.interrupted(app.delete(), || drop(other.apply(&data).ok()));
    assert_kept(&output.ok().json(), &home);
    assert!(app.is_intact(&home) && app.is_intact(&data[0]));
    assert_all(&other.apply(&data).json(), "unchanged");
}

/// Deletes an instance, and does `meanwhile` during the last wait: that for its other Namespace.
fn assert_home_is_kept(meanwhile: impl FnOnce(&Instance) -> Value) {
    let app = Instance::homeless(Cluster::plain());
    let (home, annex) = (namespace(&app.ns), held(&namespace(&unique("annex"))));
    app.apply(std::slice::from_ref(&annex)).ok();
    let run = app.delete().spawn();
    app.await_terminating(&annex);
    let precious = meanwhile(&app);
    app.let_go(&annex);
    assert_kept(&run.wait().ok().json(), &home);
    assert!(app.is_intact(&home) && app.is_intact(&precious));
}

#[test]
fn the_records_namespace_is_kept_for_an_instance_that_came_during_the_last_wait() {
    assert_home_is_kept(|app| {
        app.neighbour().apply(&[claim("data")]).ok();
        claim("data")
    });
}

#[test]
fn the_records_namespace_is_kept_for_a_new_kind_that_came_during_the_last_wait() {
    assert_home_is_kept(|app| {
        let (crd, widget) = crd_and_widget();
        let other = Instance::new(Cluster::plain());
        other.apply(&[crd, in_namespace(&widget, &app.ns)]).ok();
        widget
    });
}

#[test]
fn the_records_namespace_is_kept_for_a_mark_that_came_during_the_last_wait() {
    assert_home_is_kept(|app| {
        app.mark_keep(&namespace(&app.ns));
        namespace(&app.ns)
    });
}

#[test]
fn a_prune_keeps_the_namespace_that_got_an_object_and_removes_the_other() {
    let app = Instance::new(Cluster::plain());
    let [taken, empty] = ["taken", "empty"].map(|name| namespace(&unique(name)));
    let theirs = in_namespace(&secret("theirs", json!({"k": "v"})), name_of(&taken));
    app.apply(&[slow_workload(), taken.clone(), empty.clone()])
        .ok();
    let output = app.interrupted(app.apply(&[config_map("new")]), || {
        drop(app.create_by_hand(&theirs))
    });
    let report = output.ok().json();
    assert_kept(&report, &taken);
    assert_eq!(action_of(&report, &empty), "pruned");
    assert!(app.is_intact(&taken) && app.is_intact(&theirs));
}

#[test]
fn a_crd_is_kept_for_a_resource_that_came() {
    let cluster = Cluster::plain();
    let (app, other) = (Instance::new(cluster), Instance::new(cluster));
    let (crd, widget) = crd_and_widget();
    app.apply(&[slow_workload(), crd.clone()]).ok();
    let output = app.interrupted(app.delete().arg("--crds"), || {
        other.create_once_served(&widget)
    });
    assert_kept(&output.ok().json(), &crd);
    assert!(app.is_intact(&crd) && other.is_intact(&widget));
}

#[test]
fn a_volume_is_kept_for_a_claim_that_bound_it() {
    let cluster = Cluster::plain();
    let (app, other) = (Instance::new(cluster), Instance::new(cluster));
    // A class of its own keeps the claims of other tests away.
    let name = unique("volume");
    let spec = json!({"storageClassName": name, "capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"], "hostPath": {"path": "/data"}});
    let volume = object("v1", "PersistentVolume", &name, json!({"spec": spec}));
    let theirs = with(
        &claim("theirs"),
        json!({"spec": {"storageClassName": name, "volumeName": name}}),
    );
    app.apply(&[slow_workload(), volume.clone()]).ok();
    let output = app.interrupted(app.delete().args("--volumes --timeout 40s"), || {
        other.create_by_hand(&theirs);
        eventually("the binding", || {
            other.live(&theirs)["status"]["phase"] == "Bound"
        });
    });
    assert_kept(&output.json(), &volume);
    output.ok();
    let live = cluster.get(&path("v1", "persistentvolumes", "", &name));
    assert!(live["metadata"]["deletionTimestamp"].is_null(), "{live:#}");
}

#[test]
fn a_keep_mark_that_came_keeps_the_object_and_its_namespace() {
    let app = Instance::homeless(Cluster::plain());
    let (saved, data, plain, home) = (
        config_map("saved"),
        claim("data"),
        config_map("plain"),
        namespace(&app.ns),
    );
    app.apply(&[slow_workload(), saved.clone(), data.clone(), plain.clone()])
        .ok();
    let output = app.interrupted(app.delete().arg("--volumes"), || {
        app.mark_keep(&saved);
        app.mark_keep(&data);
    });
    let report = output.ok().json();
    for object in [&saved, &data, &home] {
        assert_kept(&report, object);
        assert!(app.is_intact(object), "{object}");
    }
    assert_eq!(action_of(&report, &plain), "deleted");
}

#[test]
fn a_keep_mark_that_came_stops_a_prune_at_any_scope() {
    let app = Instance::new(Cluster::plain());
    let saved = [
        service("web"),
        cluster_role(),
        namespace(&unique("empty")),
        crd_and_widget().0,
    ];
    app.apply(&[&saved[..], &[slow_workload()]].concat()).ok();
    let prune = app.apply(&[config_map("new")]).args("--crds --max-prune 5");
    let output = app.interrupted(prune, || {
        saved.iter().for_each(|object| app.mark_keep(object))
    });
    let report = output.ok().json();
    for object in &saved {
        assert_kept(&report, object);
        assert!(app.is_intact(object), "{object}");
    }
}

#[test]
fn a_member_that_was_handed_to_another_record_is_kept() {
    let app = Instance::new(Cluster::plain());
    let (other, given) = (app.neighbour(), config_map("given"));
    app.apply(&[slow_workload(), given.clone()]).ok();
    let output = app.interrupted(app.delete(), || {
        app.edit(&given, json!({"metadata": {"labels": {LABEL: null}, "annotations": {RECORD_ANNOTATION: null}}}));
        other.apply(std::slice::from_ref(&given)).arg("--adopt").ok();
    });
    assert_kept(&output.ok().json(), &given);
    assert!(app.is_intact(&given));
}

/// Deletes on a terminal, where `by_hand` goes while the question is open.
fn delete_and_answer_after(app: &Instance, flags: &str, by_hand: &Value) -> String {
    let line = format!("{EARMARK} delete {} -n {} {flags}", app.id, app.ns);
    let on_terminal = app.user.command(tool("script"));
    let mut command = on_terminal
        .args(["-qec", &line, "/dev/null"])
        .into_command();
    let command = command.stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut delete = command.spawn().unwrap();
    let (mut shown, mut screen) = (String::new(), BufReader::new(delete.stdout.take().unwrap()));
    while !shown.contains("[y/N]") {
        assert_ne!(screen.read_line(&mut shown).unwrap(), 0, "{shown}");
    }
    app.user.delete(&app.path(by_hand));
    eventually("it to go", || !app.has(by_hand));
    delete.stdin.as_ref().unwrap().write_all(b"y\n").unwrap();
    screen.read_to_string(&mut shown).unwrap();
    assert!(delete.wait().unwrap().success(), "{shown}");
    shown
}

#[test]
fn what_the_question_listed_as_kept_stays_until_the_next_delete() {
    let cluster = Cluster::plain();
    let own = config_map("own");
    let check = |app: &Instance, flags: &str, cause: &Value, kept: &Value| {
        let shown = delete_and_answer_after(app, flags, cause);
        assert!(shown.contains("the list showed it as kept"), "{shown}");
        assert!(!app.has(&own) && app.is_intact(kept), "{shown}");
        let report = app.delete().args(flags).json();
        assert_eq!(action_of(&report, kept), "deleted");
    };

    let (app, theirs) = (Instance::homeless(cluster), config_map("theirs"));
    app.apply(std::slice::from_ref(&own)).ok();
    app.create_by_hand(&theirs);
    check(&app, "", &theirs, &namespace(&app.ns));

    let (app, (crd, widget)) = (Instance::new(cluster), crd_and_widget());
    app.apply(&[own.clone(), crd.clone()]).ok();
    app.create_once_served(&widget);
    check(&app, "--crds", &widget, &crd);

    // The claim keeps the record, and the record its namespace.
    let (app, far) = (Instance::homeless(cluster), cluster.namespace("far"));
    let (set, data) = (
        in_namespace(&stateful_set("db"), &far),
        in_namespace(&claim("data-db-0"), &far),
    );
    app.apply(&[own.clone(), set.clone()]).ok();
    eventually("the claim", || app.has(&data));
    app.apply(std::slice::from_ref(&own)).ok();
    check(&app, "", &data, &namespace(&app.ns));
}

#[test]
fn a_guard_that_lifts_does_not_widen_the_plan() {
    let app = Instance::homeless(Cluster::plain());
    let (saved, theirs, home) = (
        marked_keep(&config_map("saved")),
        config_map("theirs"),
        namespace(&app.ns),
    );
    app.apply(&[slow_workload(), saved.clone()]).ok();
    app.create_by_hand(&theirs);
    let output = app.interrupted(app.delete(), || {
        app.user.delete(&app.path(&theirs));
        app.edit(&saved, json!({"metadata": {"annotations": {KEEP: null}}}));
    });
    let report = output.ok().json();
    assert_kept(&report, &saved);
    assert!(app.is_intact(&saved));

    assert_kept(&report, &home);
    assert!(app.is_intact(&home));
}
