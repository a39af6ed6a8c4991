//! The flags that change what a bundle means.

use super::*;

#[test]
fn a_generated_id_is_told_before_the_first_write() {
    let cluster = Cluster::plain();
    let ns = cluster.namespace("generated");
    let relay = HttpRelay::start(cluster, |request| {
        if request.is_write() {
            Action::Answer(403, None)
        } else {
            Action::Pass
        }
    });
    let apply = |user: &User| {
        user.earmark(format!("apply --generate-id -n {ns} -o json -f -"))
            .stdin(stream(&[config_map("a")]))
    };
    let (refused, done) = (apply(&relay).code(1), apply(cluster).ok());
    let [first, second] = [refused, done].map(|output| {
        let id = output.json()["instance"].as_str().unwrap().to_owned();
        assert!(
            output.stderr.starts_with(&format!("instance ID: {id}\n")),
            "{output}"
        );
        id
    });
    assert_ne!(first, second);
    assert_eq!(
        id_of(&cluster.get(&path("v1", "configmaps", &ns, "a"))),
        Some(&*second)
    );
    earmark("apply a --generate-id -f -").code(2);
}

#[test]
fn labels_and_annotations_go_on_each_objects_own_metadata() {
    let app = Instance::new(Cluster::plain());
    let bundle = [deployment("web")];
    let flags = r#"--labels a=1,b=2 --annotations a=1,b="x,y""#;
    app.apply(&bundle).args(flags).ok();
    let live = app.live(&bundle[0]);
    assert_eq!(
        (
            &live["metadata"]["labels"]["b"],
            &live["metadata"]["annotations"]["b"]
        ),
        (&json!("2"), &json!("x,y"))
    );
    assert_eq!(
        live["spec"]["template"]["metadata"]["labels"]["a"],
        Value::Null
    );
    app.diff(&bundle).args(flags).ok();
    app.diff(&bundle).code(1).stdout_has("x,y");
    for malformed in [
        "--labels a",
        "--labels =1",
        r#"--labels a="x,y""#,
        r#"--annotations a="x"#,
        r#"--annotations a="x"y"#,
    ] {
        app.apply(&bundle).args(malformed).code(2);
        app.diff(&bundle).args(malformed).code(2);
    }
}

#[test]
fn what_is_filtered_out_is_neither_applied_nor_pruned() {
    let app = Instance::new(Cluster::plain());
    let (settings, web, front) = (config_map("settings"), deployment("web"), service("web"));
    let bundle = [&settings, &web, &front].map(Value::clone);
    let report = app.apply(&bundle).args("--only-kinds CM,Apps").json();
    assert_actions(
        &report,
        &[
            (&settings, "created"),
            (&web, "created"),
            (&front, "skipped"),
        ],
    );
    assert!(!app.has(&front));
    app.diff(&bundle).args("--skip-kinds svc").ok();
    let report = app
        .apply(&bundle[2..])
        .args("--skip-kinds deployments")
        .json();
    assert_actions(&report, &[(&settings, "pruned"), (&front, "created")]);
    assert!(app.has(&web));
    app.apply(&bundle)
        .args("--skip-kinds deploymnet")
        .code(2)
        .stderr_has("deploymnet");
}

#[test]
fn an_objects_own_namespace_stands_unless_overridden() {
    let cluster = Cluster::plain();
    let app = Instance::new(cluster);
    let bundle = [
        in_namespace(&config_map("far"), &cluster.namespace("far")),
        in_namespace(&cluster_role(), "meaningless"),
    ];
    app.apply(&bundle).ok();
    assert!(
        app.has(&bundle[0]) && !app.has(&config_map("far")) && !app.has(&namespace("meaningless"))
    );
    app.diff(&bundle).arg("--override-namespace").code(1);
    app.apply(&bundle).arg("--override-namespace").ok();
    assert!(!app.has(&bundle[0]) && app.has(&config_map("far")));
}

#[test]
fn create_only_leaves_what_exists() {
    let app = Instance::new(Cluster::plain());
    let (member, foreign, new) = (
        config_map("member"),
        config_map("foreign"),
        config_map("new"),
    );
    app.apply(std::slice::from_ref(&member)).ok();
    app.create_by_hand(&foreign);
    let changed =
        [&member, &foreign, &new].map(|object| with(object, json!({"data": {"a": "changed"}})));
    let report = app.apply(&changed).arg("--create-only").json();
    assert_actions(
        &report,
        &[
            (&member, "skipped"),
            (&foreign, "skipped"),
            (&new, "created"),
        ],
    );
    assert_eq!(
        [&member, &foreign].map(|object| app.live(object)["data"]["a"].clone()),
        ["1", "1"]
    );
    assert_actions(
        &app.delete().json(),
        &[(&member, "deleted"), (&new, "deleted")],
    );
}

#[test]
fn recreate_replaces_an_object_but_never_a_claim_or_for_a_broken_manifest() {
    let app = Instance::new(Cluster::plain());
    let frozen = with(&config_map("frozen"), json!({"immutable": true}));
    let before = [job("once", "app:1"), claim("data"), frozen.clone()];
    app.apply(&before).ok();
    let uids = || {
        before
            .each_ref()
            .map(|object| app.live(object)["metadata"]["uid"].clone())
    };
    let old = uids();

    let after = [
        job("once", "app:2"),
        claim("data"),
        with(&frozen, json!({"data": {"a": "9"}})),
    ];
    app.apply(&after).code(2).stderr_has("--recreate");
    assert_eq!(
        entry(
            &app.apply(&after).args("--recreate --dry-run").json(),
            &after[0]
        )["action"],
        "configured"
    );
    let moved = with(
        &claim("data"),
        json!({"spec": {"accessModes": ["ReadWriteMany"]}}),
    );
    app.apply(&[moved])
        .arg("--recreate")
        .code(2)
        .stderr_has("never recreated");
    app.apply(&[job("once", "")]).arg("--recreate").code(2);
    assert_eq!(uids(), old);

    let report = app.apply(&after).arg("--recreate").json();
    assert_eq!(
        [0, 2].map(|at| &entry(&report, &after[at])["message"]),
        ["made again"; 2]
    );
    let new = uids();
    assert_eq!([0, 1, 2].map(|at| new[at] == old[at]), [false, true, false]);
}

#[test]
fn recreate_spares_an_object_that_would_take_claims_or_not_come_back() {
    let app = Instance::new(Cluster::plain());
    let retention =
        json!({"spec": {"persistentVolumeClaimRetentionPolicy": {"whenDeleted": "Delete"}}});
    let (mut crd, widget) = crd_and_widget();
    let rule = json!([{"rule": "self == oldSelf", "message": "it is immutable"}]);
    for version in crd["spec"]["versions"].as_array_mut().unwrap() {
        version["schema"]["openAPIV3Schema"]["properties"]["spec"]["x-kubernetes-validations"] =
            rule.clone();
    }
    let (set, frozen) = (
        stateful_set("db"),
        with(&config_map("frozen"), json!({"immutable": true})),
    );
    let before = [
        with(&set, retention),
        widget.clone(),
        frozen.clone(),
        service("web"),
        crd,
    ];
    app.apply(&before).ok();
    app.edit(
        &frozen,
        json!({"metadata": {"annotations": {"helm.sh/resource-policy": "keep"}}}),
    );
    let uids = || {
        before
            .each_ref()
            .map(|object| app.live(object)["metadata"]["uid"].clone())
    };
    let old = uids();
    let owner = json!({"apiVersion": widget["apiVersion"], "kind": "Widget", "name": "widget", "uid": old[1]});
    app.create_by_hand(&with(
        &claim("owned"),
        json!({"metadata": {"ownerReferences": [owner]}}),
    ));

    for (object, change, why) in [
        (
            &set,
            json!({"spec": {"serviceName": "other"}}),
            "its claims",
        ),
        (&widget, json!({"spec": {"size": 2}}), "its claims"),
        (&frozen, json!({"data": {"a": "9"}}), "marked to be kept"),
        (
            &before[3],
            json!({"spec": {"clusterIP": "127.1.0.1"}}),
            "would be refused",
        ),
    ] {
        let bundle = [with(object, change)];
        app.diff(&bundle).arg("--recreate").code(2).stderr_has(why);
        app.apply(&bundle).arg("--recreate").code(2).stderr_has(why);
    }
    assert_eq!(uids(), old);

    let headless = with(&before[3], json!({"spec": {"clusterIP": "None"}}));
    assert_all(
        &app.apply(&[headless]).args("--recreate --no-prune").json(),
        "configured",
    );
}

#[test]
fn with_owner_references_deleting_the_record_collects_what_delete_would() {
    let app = Instance::new(Cluster::plain());
    let bundle = [
        config_map("settings"),
        secret("s", json!({"k": "v"})),
        deployment("web"),
        claim("data"),
        cluster_role(),
    ];
    app.apply(&bundle).ok();
    app.apply(&bundle).arg("--owner-references").ok();
    assert_all(
        &app.apply(&bundle).arg("--owner-references").json(),
        "unchanged",
    );
    let owners = app.live(&bundle[2])["metadata"]["ownerReferences"].clone();
    assert_eq!(
        (&owners[0]["uid"], &owners[0]["controller"]),
        (&app.records()[0]["metadata"]["uid"], &Value::Null)
    );

    app.user.delete(&path(
        "v1",
        "configmaps",
        &app.ns,
        name_of(&app.records()[0]),
    ));
    eventually("the collection", || {
        !bundle[..3].iter().any(|object| app.has(object))
    });
    assert!(app.has(&bundle[3]) && app.has(&bundle[4]));
}

#[test]
fn an_owned_object_that_was_marked_to_keep_outlives_the_record() {
    let app = Instance::new(Cluster::plain());
    let bundle = [config_map("precious")];
    app.apply(&bundle).arg("--owner-references").ok();
    app.edit(
        &bundle[0],
        json!({"metadata": {"annotations": {"helm.sh/resource-policy": "keep"}}}),
    );
    assert_all(&app.delete().json(), "kept");
    eventually("the record to go", || app.records().is_empty());
    assert_eq!(
        app.live(&bundle[0])["metadata"]["ownerReferences"],
        Value::Null
    );
}

#[test]
fn the_connection_flags_work_as_in_kubectl() {
    let cluster = Cluster::plain();
    let (app, nobody) = (Instance::new(cluster), cluster.token_user());
    let bundle = [config_map("a")];
    let context = cluster.kubectl("config current-context").ok().stdout;
    app.by(&nobody)
        .apply(&bundle)
        .arg("--kubeconfig")
        .arg(&cluster.kubeconfig)
        .args(["--context", context.trim()])
        .ok();
    app.apply(&bundle)
        .args("--context nowhere")
        .fails()
        .stderr_has("nowhere");
    assert_eq!(
        app.apply(&bundle).args("--as someone").code(1).json()["error"]["reason"],
        "forbidden"
    );
    app.apply(&bundle)
        .args("--as someone --as-group system:masters")
        .ok();
    app.command("apply")
        .args("-o yaml -f -")
        .stdin(stream(&bundle))
        .ok()
        .stdout_has("action: unchanged");

    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let stalled = cluster.via(
        &format!("https://{}", silent.local_addr().unwrap()),
        &cluster.ca,
    );
    let report = app
        .by(&stalled)
        .apply(&bundle)
        .args("--request-timeout 200ms")
        .code(1)
        .json();
    assert_eq!(report["error"]["reason"], "timeout");
}
