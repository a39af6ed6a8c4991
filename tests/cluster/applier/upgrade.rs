//! Applying again: what is left alone, what is set back and what is pruned.

use super::*;

#[test]
fn a_first_apply_makes_the_namespace_and_tags_everything() {
    let app = Instance::homeless(Cluster::plain());
    let (crd, widget) = crd_and_widget();
    let bundle = [
        widget,
        deployment("web"),
        config_map("settings"),
        cluster_role(),
        crd,
    ];
    let output = app
        .command("apply")
        .args("-f -")
        .stdin(stream(&bundle))
        .ok();
    output
        .stdout_has(&format!("created    Deployment {}/web\n", app.ns))
        .stderr_has("6 created");
    assert_eq!(output.stdout.lines().count(), 6);
    for object in &bundle {
        assert_eq!(id_of(&app.live(object)), Some(&*app.id));
    }
    assert_eq!(
        id_of(&app.live(&bundle[1])["spec"]["template"]),
        Some(&*app.id)
    );
    for marked in [app.live(&namespace(&app.ns)), app.records().remove(0)] {
        let labels = &marked["metadata"]["labels"];
        assert_eq!(labels["app.kubernetes.io/part-of"], *app.id);
        assert_eq!(labels["app.kubernetes.io/managed-by"], "earmark");
    }
    assert_eq!(app.locks(), [] as [Value; 0]);
}

#[test]
fn an_unchanged_apply_writes_only_the_record_and_its_lock() {
    let cluster = Cluster::plain();
    let app = Instance::new(cluster);
    let mut bundle = vec![deployment("web"), service("web"), cluster_role()];
    for number in 0..6 {
        bundle.extend([
            config_map(&format!("c{number}")),
            secret(&format!("s{number}"), json!({"k": "v"})),
        ]);
    }
    app.apply(&bundle).ok();
    eventually("a status", || {
        app.live(&bundle[0])["status"]["replicas"] == 1
    });

    let relay = watched(cluster);
    assert_all(&app.by(&relay).apply(&bundle).json(), "unchanged");
    let record = name_of(&app.records()[0]).to_owned();
    let mut writes = writes(&relay);
    writes.retain(|write| !write.contains("/leases"));
    assert_eq!(
        writes,
        [format!(
            "PATCH /api/v1/namespaces/{}/configmaps/{record}",
            app.ns
        )]
    );
    let secret_reads = relay
        .requests()
        .into_iter()
        .filter(|request| request.path.contains("/secrets"));
    assert_eq!(secret_reads.count(), 1);
}

#[test]
fn an_unchanged_bundle_repairs_whatever_was_done_by_hand() {
    let app = Instance::new(Cluster::plain());
    let env = json!([{"name": "A", "value": "1"}, {"name": "B", "value": "$(A)"}]);
    let containers = json!({"spec": {"template": {"spec": {"containers": [{"name": "main", "image": "app:1", "env": env}]}}}});
    let reordered = with(&deployment("reordered"), containers);
    let labelled = with(
        &deployment("labelled"),
        json!({"metadata": {"labels": {"tier": "front"}}}),
    );
    let bundle = [
        config_map("edited"),
        config_map("thinned"),
        config_map("deleted"),
        secret("s", json!({"k": "right"})),
        reordered,
        labelled,
        deployment("scaled"),
        config_map("untagged"),
    ];
    app.apply(&bundle).ok();

    app.edit(&bundle[0], json!({"data": {"a": "9"}}));
    app.edit(&bundle[1], json!({"data": {"b": null}}));
    app.user.delete(&app.path(&bundle[2]));
    app.edit(&bundle[3], json!({"data": {"k": "d3Jvbmc="}}));
    let list = "/spec/template/spec/containers/0/env";
    app.edit(
        &bundle[4],
        json!([{"op": "move", "from": format!("{list}/0"), "path": format!("{list}/1")}]),
    );
    app.edit(
        &bundle[5],
        json!({"metadata": {"labels": {"tier": "back"}}}),
    );
    app.user.patch(
        &format!("{}/scale", app.path(&bundle[6])),
        &json!({"spec": {"replicas": 3}}),
    );
    app.edit(
        &bundle[7],
        json!({"metadata": {"labels": null, "annotations": null}}),
    );

    let report = app.apply(&bundle).json();
    let expected = [
        "configured",
        "configured",
        "created",
        "configured",
        "configured",
        "configured",
        "unchanged",
        "configured",
    ];
    assert_actions(&report, &bundle.iter().zip(expected).collect::<Vec<_>>());
    for config_map in &bundle[..3] {
        assert_eq!(app.live(config_map)["data"], config_map["data"]);
    }
    assert_eq!(app.live(&bundle[3])["data"]["k"], "cmlnaHQ=");
    assert_eq!(app.live(&bundle[4]).pointer(list), Some(&env));
    assert_eq!(app.live(&bundle[5])["metadata"]["labels"]["tier"], "front");
    assert_eq!(app.live(&bundle[6])["spec"]["replicas"], 3);
    assert_eq!(id_of(&app.live(&bundle[7])), Some(&*app.id));
}

#[test]
fn a_secrets_changed_value_is_written_and_its_dropped_key_goes() {
    let app = Instance::new(Cluster::plain());
    for (values, action, stored) in [
        (
            json!({"a": "1", "b": "2"}),
            "created",
            json!({"a": "MQ==", "b": "Mg=="}),
        ),
        (
            json!({"a": "1", "b": "2"}),
            "unchanged",
            json!({"a": "MQ==", "b": "Mg=="}),
        ),
        (
            json!({"a": "3", "b": "2"}),
            "configured",
            json!({"a": "Mw==", "b": "Mg=="}),
        ),
        (json!({"a": "3"}), "configured", json!({"a": "Mw=="})),
    ] {
        let bundle = [secret("s", values)];
        assert_all(&app.apply(&bundle).json(), action);
        assert_eq!(app.live(&bundle[0])["data"], stored);
    }
}

#[test]
fn what_a_controller_fills_in_is_not_undone() {
    let app = Instance::new(Cluster::plain());
    let marks = json!({unique("part-of"): "true"});
    let part = with(&cluster_role(), json!({"metadata": {"labels": marks}}));
    let whole = with(
        &cluster_role(),
        json!({"rules": [], "aggregationRule": {"clusterRoleSelectors": [{"matchLabels": marks}]}}),
    );
    let webhook = json!({"name": "a.example.com", "admissionReviewVersions": ["v1"], "sideEffects": "None", "clientConfig": {"url": "https://127.0.0.1:1", "caBundle": ""}});
    let hooks = object(
        "admissionregistration.k8s.io/v1",
        "ValidatingWebhookConfiguration",
        &unique("injected"),
        json!({"webhooks": [webhook]}),
    );
    let bundle = [part, whole, hooks];
    app.apply(&bundle).ok();
    eventually("the aggregated rules", || {
        app.live(&bundle[1])["rules"] == bundle[0]["rules"]
    });
    app.edit(
        &bundle[2],
        json!([{"op": "add", "path": "/webhooks/0/clientConfig/caBundle", "value": "Y2E="}]),
    );

    assert_eq!(app.diff(&bundle).ok().stdout, "");
    let before = bundle.each_ref().map(|object| app.live(object));
    assert_all(&app.apply(&bundle).json(), "unchanged");
    assert_eq!(bundle.each_ref().map(|object| app.live(object)), before);
}

#[test]
fn replicas_stay_when_an_autoscaler_takes_over_or_a_workload_is_adopted() {
    let app = Instance::new(Cluster::plain());
    let three = |name| with(&deployment(name), json!({"spec": {"replicas": 3}}));
    app.apply(&[three("scaled"), three("plain")]).ok();
    app.user
        .kubectl(format!("apply -n {} -f -", app.ns))
        .stdin(stream(&[three("adopted")]))
        .ok();
    let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "scaled"});
    let autoscaler = object(
        "autoscaling/v2",
        "HorizontalPodAutoscaler",
        "scaled",
        json!({"spec": {"scaleTargetRef": target, "maxReplicas": 5}}),
    );
    let workloads = ["scaled", "adopted", "plain"].map(deployment);
    let bundle = [&workloads[..], &[autoscaler]].concat();
    let shown = app.diff(&bundle).arg("--adopt").code(1).stdout;
    assert_eq!(shown.matches("-  replicas: 3").count(), 1, "{shown}");
    app.apply(&bundle).arg("--adopt").ok();
    assert_eq!(
        workloads.map(|workload| app.live(&workload)["spec"]["replicas"].clone()),
        [3, 3, 1]
    );
    app.diff(&bundle).ok();
}

#[test]
fn an_upgrade_prunes_every_kind_and_scope_but_keeps_data() {
    let cluster = Cluster::plain();
    let app = Instance::new(cluster);
    let (crd, widget) = crd_and_widget();
    let elsewhere = unique("elsewhere");
    let far = in_namespace(&config_map("far"), &elsewhere);
    let marked = annotated(
        &config_map("marked"),
        json!({"helm.sh/resource-policy": "keep"}),
    );
    let (stays, web, role, data) = (
        config_map("stays"),
        deployment("web"),
        cluster_role(),
        claim("data"),
    );
    app.apply(&[&stays, &web, &role, &data, &crd, &widget, &far, &marked].map(Value::clone))
        .ok();
    let pods = path("v1", "pods", &app.ns, "");
    eventually("a Pod", || cluster.list(&pods).pop());

    let bundle = [stays.clone()];
    assert_all(&app.apply(&bundle).arg("--no-prune").json(), "unchanged");
    let report = app.apply(&bundle).args("--max-prune 5").json();
    let made = namespace(&elsewhere);
    let pruned = [&web, &role, &widget, &far, &made].map(|object| (object, "pruned"));
    let kept = [&data, &crd, &marked].map(|object| (object, "kept"));
    assert_actions(
        &report,
        &[&pruned[..], &kept, &[(&stays, "unchanged")]].concat(),
    );
    assert_says(&entry(&report, &data)["message"], "--volumes");
    assert!(pruned.iter().all(|(object, _)| !app.has(object)));
    assert!(kept.iter().all(|(object, _)| app.has(object)));
    assert_eq!(cluster.list(&pods), [] as [Value; 0]);
    assert_eq!(app.diff(&bundle).ok().stdout, "");

    let report = app.apply(&bundle).args("--volumes --crds").json();
    assert_actions(
        &report,
        &[
            (&stays, "unchanged"),
            (&data, "pruned"),
            (&crd, "pruned"),
            (&marked, "kept"),
        ],
    );
}

#[test]
fn a_prune_takes_only_members() {
    let app = Instance::new(Cluster::plain());
    let (crd, widget) = crd_and_widget();
    let (remade, bystander) = (config_map("remade"), config_map("bystander"));
    app.apply(&[crd.clone(), widget.clone(), remade.clone()])
        .ok();
    let uid = app.live(&widget)["metadata"]["uid"].clone();
    let labels = json!({"metadata": {"labels": {LABEL: app.id}}});
    app.user.delete(&app.path(&remade));
    app.create_by_hand(&with(&remade, labels.clone()));
    let copied = json!({RECORD_ANNOTATION: format!("{}/{}", app.ns, app.id)});
    app.create_by_hand(&annotated(&with(&bystander, labels), copied));

    let newer = with(
        &widget,
        json!({"apiVersion": widget["apiVersion"].as_str().unwrap().replace("/v1", "/v2")}),
    );
    let report = app.apply(&[crd, newer]).json();
    assert_eq!(entry(&report, &remade)["action"], "kept");
    assert!(!actions(&report).values().any(|action| action == "pruned"));
    assert_eq!(app.live(&widget)["metadata"]["uid"], uid);
    app.delete().ok();
    assert!(app.has(&remade) && app.has(&bystander));
}

#[test]
fn a_crds_new_field_can_be_used_in_the_same_apply() {
    let app = Instance::new(Cluster::plain());
    let (mut crd, widget) = crd_and_widget();
    app.apply(&[crd.clone(), widget.clone()]).ok();
    crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"]["colour"] =
        json!({"type": "string"});
    let bundle = [crd, with(&widget, json!({"spec": {"colour": "red"}}))];
    app.diff(&bundle).code(1).stdout_has("+  colour: red");
    assert_all(&app.apply(&bundle).json(), "configured");
    assert_eq!(app.live(&widget)["spec"]["colour"], "red");
}

#[test]
fn a_terminating_object_is_awaited_and_made_anew() {
    let app = Instance::new(Cluster::plain());
    let bundle = [config_map("held")];
    app.apply(&bundle).ok();
    app.edit(
        &bundle[0],
        json!({"metadata": {"finalizers": ["example.com/hold"]}}),
    );
    app.user.delete(&app.path(&bundle[0]));
    let run = app.apply(&bundle).spawn();
    eventually("the wait", || {
        run.stderr().contains("waiting for ConfigMap")
    });
    app.edit(&bundle[0], json!({"metadata": {"finalizers": null}}));
    assert_all(&run.wait().ok().json(), "created");
    assert!(app.has(&bundle[0]));
}

#[test]
fn a_user_with_the_edit_role_runs_the_whole_life_cycle() {
    let cluster = Cluster::plain();
    let (admin, editor) = (Instance::new(cluster), cluster.token_user());
    cluster.grant(&editor, "edit", &admin.ns);
    let app = admin.by(&editor);
    let bundle = [
        deployment("web"),
        service("web"),
        secret("s", json!({"k": "v"})),
        stateful_set("db"),
        config_map("dropped"),
    ];
    assert_all(&app.apply(&bundle).json(), "created");
    eventually("the claim", || app.has(&claim("data-db-0")));
    app.diff(&bundle).ok();
    app.diff(&bundle[..4])
        .code(1)
        .stdout_has("dropped (pruned)");
    assert_eq!(
        entry(&app.apply(&bundle[..4]).json(), &bundle[4])["action"],
        "pruned"
    );
    app.command("status").ok().stdout_has("data-db-0");
    assert_all(&app.delete().arg("--volumes").json(), "deleted");
    assert!(!bundle.iter().any(|object| admin.has(object)) && admin.records().is_empty());

    let report = app
        .apply(&[config_map("fine"), cluster_role()])
        .code(1)
        .json();
    assert_eq!(report["error"]["reason"], "forbidden");
    assert!(!admin.has(&config_map("fine")));
}
