//! What a delete removes, what it keeps, and in which order.

use super::*;

#[test]
fn claims_and_their_namespace_survive_until_volumes_are_named() {
    let app = Instance::homeless(Cluster::plain());
    let (set, own, made, home) = (
        stateful_set("db"),
        claim("own"),
        claim("data-db-0"),
        namespace(&app.ns),
    );
    app.apply(&[set.clone(), own.clone()]).ok();
    eventually("the set's claim", || app.has(&made));

    let report = app.delete().json();
    assert_actions(
        &report,
        &[
            (&set, "deleted"),
            (&own, "kept"),
            (&made, "kept"),
            (&home, "kept"),
        ],
    );
    assert_says(&entry(&report, &home)["message"], "PersistentVolumeClaim");
    assert!(app.has(&own) && app.has(&made) && app.records().len() == 1);

    let report = app.delete().arg("--volumes").json();
    assert_actions(
        &report,
        &[(&own, "deleted"), (&made, "deleted"), (&home, "deleted")],
    );
    assert!(!app.has(&home));
    assert_actions(&app.delete().json(), &[]);
}

#[test]
fn volumes_spares_the_claims_of_other_sets() {
    let app = Instance::new(Cluster::plain());
    app.apply(&[stateful_set("db")]).ok();
    app.create_by_hand(&stateful_set("db-2"));
    let lookalike = claim("data-db-7");
    app.create_by_hand(&lookalike);
    eventually("both claims", || {
        app.has(&claim("data-db-0")) && app.has(&claim("data-db-2-0"))
    });
    let report = app.delete().arg("--volumes").json();
    assert_actions(
        &report,
        &[
            (&stateful_set("db"), "deleted"),
            (&claim("data-db-0"), "deleted"),
        ],
    );
    assert!(app.has(&lookalike) && app.has(&claim("data-db-2-0")));
}

#[test]
fn volumes_spares_a_volume_whose_claim_stays() {
    let app = Instance::new(Cluster::plain());
    let [(used, theirs), (free, own)] = ["theirs", "own"].map(|name| {
        let volume = unique("volume");
        let spec = json!({"capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"], "hostPath": {"path": "/data"}, "claimRef": {"namespace": app.ns, "name": name}});
        (object("v1", "PersistentVolume", &volume, json!({"spec": spec})), with(&claim(name), json!({"spec": {"volumeName": volume}})))
    });
    app.apply(&[used.clone(), free.clone()]).ok();
    app.create_by_hand(&theirs);
    app.apply(std::slice::from_ref(&own)).arg("--no-prune").ok();
    eventually("the bindings", || {
        [&theirs, &own]
            .iter()
            .all(|claim| app.live(claim)["status"]["phase"] == "Bound")
    });
    let report = app.delete().arg("--volumes").json();
    assert_actions(
        &report,
        &[(&used, "kept"), (&free, "deleted"), (&own, "deleted")],
    );
    assert_says(&entry(&report, &used)["message"], "theirs");
}

#[test]
fn claims_stay_with_a_set_that_someone_else_made_in_the_members_place() {
    let app = Instance::new(Cluster::plain());
    let first = stateful_set("db");
    let second = with(
        &first,
        json!({"spec": {"volumeClaimTemplates": [claim("other")]}}),
    );
    app.apply(std::slice::from_ref(&first)).ok();
    eventually("the claim", || app.has(&claim("data-db-0")));
    app.apply(&[second]).arg("--recreate").ok();
    app.user.delete(&app.path(&first));
    app.create_by_hand(&first);
    assert_actions(&app.delete().arg("--volumes").json(), &[(&first, "kept")]);
    assert!(app.has(&claim("data-db-0")));
}

#[test]
fn a_namespace_with_anothers_object_is_kept() {
    let app = Instance::homeless(Cluster::plain());
    let (home, theirs) = (namespace(&app.ns), config_map("theirs"));
    app.apply(&[deployment("web"), service("web")]).ok();
    app.create_by_hand(&theirs);
    let report = app.delete().json();
    assert_says(
        &entry(&report, &home)["message"],
        &format!("it holds ConfigMap {}/theirs", app.ns),
    );
    assert!(app.has(&theirs) && !app.records().is_empty());

    app.user.delete(&app.path(&theirs));
    assert_actions(&app.delete().json(), &[(&home, "deleted")]);
}

#[test]
fn two_instances_share_a_crd_and_outlive_each_other() {
    let cluster = Cluster::plain();
    let (first, second) = (Instance::homeless(cluster), Instance::homeless(cluster));
    let (crd, widget) = crd_and_widget();
    let bundle = [crd.clone(), widget.clone(), deployment("web")];
    first.apply(&bundle).ok();
    let report = second.apply(&bundle).json();
    assert_eq!(entry(&report, &crd)["action"], "skipped");
    assert_says(&entry(&report, &crd)["message"], &first.id);

    let report = first.delete().arg("--crds").json();
    assert_eq!(entry(&report, &crd)["action"], "kept");
    assert_says(
        &entry(&report, &crd)["message"],
        &format!("Widget {}/widget", second.ns),
    );
    assert!(!first.has(&namespace(&first.ns)));
    assert!(bundle.iter().all(|object| second.has(object)));
    second.diff(&bundle).ok();
}

#[test]
fn an_operator_outlives_its_custom_resources() {
    let app = Instance::new(Cluster::plain());
    let (crd, widget) = crd_and_widget();
    let widget = with(
        &widget,
        json!({"metadata": {"finalizers": ["example.com/clean-up"]}}),
    );
    let (operator, settings) = (deployment("operator"), config_map("settings"));
    app.apply(&[&crd, &widget, &operator, &settings].map(Value::clone))
        .ok();

    let report = app.delete().args("--crds --timeout 1s").code(1).json();
    assert_actions(
        &report,
        &[
            (&widget, "failed"),
            (&operator, "skipped"),
            (&settings, "skipped"),
            (&crd, "skipped"),
        ],
    );
    assert_eq!(report["error"]["reason"], "timeout");
    assert_says(
        &report["error"]["message"],
        &format!("Widget {}/widget", app.ns),
    );
    assert_says(&report["error"]["message"], "example.com/clean-up");

    let run = app.delete().arg("--crds").spawn();
    eventually("the wait", || run.stderr().contains("waiting for Widget"));
    assert!(app.has(&operator));
    app.edit(&widget, json!({"metadata": {"finalizers": null}}));
    assert_all(&run.wait().ok().json(), "deleted");
    assert!(!app.has(&crd) && app.records().is_empty());
}

#[test]
fn a_delete_waits_for_descendants() {
    let app = Instance::new(Cluster::plain());
    app.apply(&[deployment("web"), config_map("settings")]).ok();
    let pod = eventually("a Pod", || {
        app.user.list(&path("v1", "pods", &app.ns, "")).pop()
    });
    let pod = with(&pod, json!({"apiVersion": "v1", "kind": "Pod"}));
    app.edit(
        &pod,
        json!({"metadata": {"finalizers": ["example.com/slow"]}}),
    );
    let run = app.delete().spawn();
    eventually("the wait", || run.stderr().contains("waiting for "));
    assert!(app.has(&config_map("settings")));
    app.edit(&pod, json!({"metadata": {"finalizers": null}}));
    assert_all(&run.wait().ok().json(), "deleted");
}

#[test]
fn an_object_replaced_during_the_delete_is_spared() {
    let cluster = Cluster::plain();
    let app = Instance::new(cluster);
    let raced = config_map("raced");
    app.apply(std::slice::from_ref(&raced)).ok();
    let (rival, theirs) = (app.clone(), raced.clone());
    let relay = HttpRelay::start(cluster, move |request| {
        if request.method == "DELETE" && request.path.ends_with("/raced") {
            rival.user.delete(&request.path);
            rival.create_by_hand(&theirs);
        }
        Action::Pass
    });
    assert_all(&app.by(&relay).delete().json(), "kept");
    assert!(app.has(&raced));
}

#[test]
fn without_yes_it_shows_the_list_and_asks() {
    let app = Instance::new(Cluster::plain());
    let bundle = [config_map("settings"), claim("data")];
    app.apply(&bundle).ok();
    let refusal = app.command("delete").stdin("y\n").code(2);
    refusal
        .stderr_has("--yes")
        .stderr_has("delete  ConfigMap")
        .stderr_has("keep    PersistentVolumeClaim");
    app.neighbour()
        .command("delete")
        .ok()
        .stderr_has("nothing to delete");

    let line = format!("{EARMARK} delete {} -n {}", app.id, app.ns);
    let on_terminal = || {
        app.user
            .command(tool("script"))
            .args(["-qec", &line, "/dev/null"])
            .env("TERM", "xterm")
    };
    on_terminal().stdin("\n").code(1).stdout_has("[y/N]");
    assert!(app.has(&bundle[0]));
    on_terminal()
        .stdin("y\n")
        .ok()
        .stdout_has("\x1b[36mdeleted");
    assert!(!app.has(&bundle[0]));
}

#[test]
fn labelled_adds_what_other_clients_created_and_no_more() {
    let cluster = Cluster::tagging();
    let app = Instance::new(cluster);
    let foreign = config_map("from-before");
    app.create_by_hand(&foreign);
    let role = cluster_role();
    let twin = Instance {
        ns: cluster.namespace("twin"),
        ..app.clone()
    };
    twin.apply(std::slice::from_ref(&role)).ok();
    cluster
        .earmark(format!("bind namespace {} {}", app.ns, app.id))
        .ok();
    let (web, front, set, data) = (
        deployment("web"),
        service("web"),
        stateful_set("db"),
        claim("data-db-0"),
    );
    cluster
        .kubectl(format!("apply -n {} -f -", app.ns))
        .stdin(stream(&[&web, &front, &set].map(Value::clone)))
        .ok();
    let endpoints = path("v1", "endpoints", &app.ns, "web");
    eventually("descendants", || {
        app.has(&data) && cluster.find(&endpoints).is_some()
    });

    let output = app.delete().code(1);
    output.stderr_has(&twin.ns);
    assert_actions(&output.stderr_has("--labelled").json(), &[]);
    let report = app.delete().arg("--labelled").json();
    assert_actions(
        &report,
        &[
            (&web, "deleted"),
            (&front, "deleted"),
            (&set, "deleted"),
            (&data, "kept"),
            (&role, "kept"),
        ],
    );
    assert_eq!(
        cluster.list(&path("v1", "pods", &app.ns, "")),
        [] as [Value; 0]
    );
    let report = app.delete().args("--labelled --volumes").json();
    assert_actions(&report, &[(&data, "deleted"), (&role, "kept")]);
    assert!(app.has(&foreign) && app.records().is_empty());
}

#[test]
fn a_namespace_is_kept_for_an_object_whose_kind_came_during_the_delete() {
    let app = Instance::homeless(Cluster::plain());
    let slow = with(
        &config_map("slow"),
        json!({"metadata": {"finalizers": ["example.com/hold"]}}),
    );
    app.apply(std::slice::from_ref(&slow)).ok();
    let run = app.delete().spawn();
    eventually("the delete", || {
        app.live(&slow)["metadata"]["deletionTimestamp"].is_string()
    });
    let (crd, widget) = crd_and_widget();
    let other = Instance::new(Cluster::plain());
    other.apply(&[crd, in_namespace(&widget, &app.ns)]).ok();
    app.edit(&slow, json!({"metadata": {"finalizers": null}}));
    let report = run.wait().ok().json();
    assert_says(&entry(&report, &namespace(&app.ns))["message"], "Widget");
    assert!(app.has(&widget));
}

#[test]
fn a_namesakes_members_are_not_offered_for_deletion() {
    let first = Instance::homeless(Cluster::plain());
    let second = Instance {
        ns: unique("made"),
        ..first.clone()
    };
    for app in [&first, &second] {
        app.apply(&[config_map("a")]).ok();
    }
    let said = first.delete().ok().stderr;
    assert!(!said.contains("--labelled"), "{said}");
}
