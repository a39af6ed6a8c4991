//! No volume claim goes without `--volumes`, whoever owns it and whichever command removes the owner.

use super::hooks::hook;
use super::scenes::*;
use super::*;

#[test]
fn a_sets_claim_outlives_every_command_that_removes_the_set() {
    let (set, data) = (set_that_deletes_claims("db"), claim("data-db-0"));
    for command in ["prune", "rollback", "delete", "gc", "hook"] {
        let app = Instance::new(Cluster::plain());
        let set = match command {
            "hook" => hook(&set, "pre-install,pre-upgrade", "0"),
            _ => set.clone(),
        };
        if command == "rollback" {
            app.apply(&[version(0)]).ok();
        }
        app.apply(&[version(1), set.clone()]).args("--ttl 1ms").ok();
        app.await_owner(&data);
        let uids = (app.uid_of(&set), app.uid_of(&data));
        match command {
            "prune" => app.apply(&[version(2), set_that_deletes_claims("renamed")]),
            "rollback" => app.rollback(),
            "delete" => app.delete(),
            "gc" => app.gc().arg("--yes"),
            _ => app.apply(&[version(2), set.clone()]),
        }
        .ok();
        assert!(!app.has(&set) || app.uid_of(&set) != uids.0, "{command}");
        app.assert_survives(&data);
        assert_eq!(app.uid_of(&data), uids.1, "{command}");
        app.delete().arg("--volumes").ok();
        assert!(command == "hook" || !app.has(&data), "{command}");
    }
}

#[test]
fn a_custom_resource_stays_for_a_claim_that_descends_from_it() {
    let app = Instance::new(Cluster::plain());
    let (crd, widget) = crd_and_widget();
    app.apply(&[crd.clone(), widget.clone()]).ok();
    // Nothing between the member and the claim carries the label.
    let (between, data) = (service("between"), claim("data"));
    for (child, owner) in [(&between, &widget), (&data, &between)] {
        app.create_by_hand(child);
        app.give_owner(child, owner);
    }
    for command in [app.apply(std::slice::from_ref(&crd)), app.delete()] {
        let report = command.json();
        assert_says(&entry(&report, &widget)["message"], "--volumes");
        app.assert_survives(&data);
    }
    app.delete().args("--volumes --crds").ok();
    assert!(!app.has(&data) && !app.has(&crd) && app.records().is_empty());
}

#[test]
fn a_pods_ephemeral_volume_goes_with_it() {
    let app = Instance::new(Cluster::plain());
    let volume = json!({"name": "scratch", "ephemeral": {"volumeClaimTemplate": {"spec": claim("")["spec"]}}});
    app.apply(&[bare_pod("pod", json!({"volumes": [volume]}))])
        .ok();
    app.await_owner(&claim("pod-scratch"));
    assert_all(&app.delete().json(), "deleted");
    assert!(!app.has(&claim("pod-scratch")));
}

#[test]
fn fewer_replicas_need_volumes_if_the_set_deletes_their_claims() {
    let app = Instance::new(Cluster::plain());
    let set = |replicas: u32| {
        let policy = json!({"whenScaled": "Delete"});
        let spec = json!({"replicas": replicas, "podManagementPolicy": "Parallel", "persistentVolumeClaimRetentionPolicy": policy});
        with(&stateful_set("db"), json!({"spec": spec}))
    };
    let replicas = || app.live(&set(0))["spec"]["replicas"].take();
    app.apply(&[version(1), set(0)]).ok();
    let failed = app
        .apply(&[version(2), set(1)])
        .args("--rollback-on-failure --timeout 3s");
    failed.code(1).stderr_has("keeps its replicas");
    assert_eq!((app.live_version(), replicas()), (json!("1"), json!(1)));
    for command in [app.apply(&[version(3), set(0)]), app.rollback().arg("1")] {
        command
            .code(2)
            .stderr_has("data-db-0")
            .stderr_has("--volumes");
    }
    assert!(app.is_intact(&claim("data-db-0")));
    app.apply(&[version(3), set(0)]).arg("--volumes").ok();
    assert_eq!(replicas(), 0);
}

#[test]
fn claims_that_cannot_be_listed_keep_sets_and_custom_resources_and_nothing_else() {
    let cluster = Cluster::plain();
    let app = Instance::new(cluster);
    let relay = without_reading(cluster, "persistentvolumeclaims", 403);
    let (crd, widget) = crd_and_widget();
    let (set, store) = (
        set_that_deletes_claims("db"),
        set_that_deletes_claims("store"),
    );
    let hooks =
        [&store, &config_map("note")].map(|object| hook(object, "pre-install,pre-upgrade", "0"));
    let first = [
        crd.clone(),
        widget.clone(),
        set.clone(),
        config_map("plain"),
    ];
    app.apply(&[&first[..], &hooks].concat()).ok();
    let uids = || hooks.each_ref().map(|hook| app.uid_of(hook));
    let before = uids();

    let pruned = app.by(&relay).apply(&[&[crd][..], &hooks].concat()).json();
    assert!(uids()[0] == before[0] && uids()[1] != before[1]);
    assert_eq!(action_of(&pruned, &config_map("plain")), "pruned");
    let deleted = app.by(&relay).delete().json();
    for (report, kept) in [
        (&pruned, &set),
        (&pruned, &widget),
        (&deleted, &set),
        (&deleted, &store),
    ] {
        assert_says(
            &entry(report, kept)["message"],
            "cannot list PersistentVolumeClaim",
        );
        assert!(app.is_intact(kept));
    }
    app.delete().args("--volumes --crds").ok();
    assert!(!app.has(&set) && !app.has(&claim("data-db-0")));
}

#[test]
fn a_cluster_scoped_resource_stays_for_its_namespaces_claim_and_for_its_crd() {
    let cluster = Cluster::plain();
    for flag in ["--volumes", "--crds"] {
        let app = Instance::new(cluster);
        let (crd, tenant) = crd_and_widget();
        let names = json!({"kind": "ClusterTenant", "plural": "clustertenants"});
        let name = name_of(&crd).replace("widgets", "clustertenants");
        let crd = with(
            &crd,
            json!({"metadata": {"name": name}, "spec": {"scope": "Cluster", "names": names}}),
        );
        let tenant = with(&tenant, json!({"kind": "ClusterTenant"}));
        app.apply(&[crd.clone(), tenant.clone()]).ok();
        let mut owned = crd_and_widget().0;
        if flag == "--volumes" {
            owned = namespace(&cluster.namespace("team"));
            app.create_by_hand(&in_namespace(&claim("data"), name_of(&owned)));
        } else {
            app.create_by_hand(&owned);
        }
        app.give_owner(&owned, &tenant);
        for command in [app.apply(std::slice::from_ref(&crd)), app.delete()] {
            assert_says(&entry(&command.json(), &tenant)["message"], flag);
            app.assert_survives(&owned);
        }
        app.delete().arg(flag).ok();
        assert!(!app.has(&tenant));
    }
}

#[test]
fn a_claim_or_a_marked_object_outlasts_any_owner() {
    let cluster = Cluster::plain();
    let (app, far) = (Instance::new(cluster), cluster.namespace("far"));
    let (role, pod) = (
        cluster_role(),
        bare_pod("db", json!({"serviceAccountName": "db"})),
    );
    let member = claim("db-data");
    app.apply(&[
        role.clone(),
        service_account("db"),
        pod.clone(),
        member.clone(),
    ])
    .ok();
    let marked = objects::labelled(marked_keep(&secret("key", json!({}))), LABEL, &app.id);
    let far_claim = in_namespace(&claim("data"), &far);
    for child in [&marked, &far_claim] {
        app.create_by_hand(child);
        app.give_owner(child, &role);
    }
    // Its name and its controller are those of an ephemeral volume.
    let controller = json!({"apiVersion": "v1", "kind": "Pod", "name": "db", "uid": app.uid_of(&pod), "controller": true});
    app.edit(
        &member,
        json!({"metadata": {"ownerReferences": [controller]}}),
    );
    let report = app.delete().json();
    for child in [&marked, &far_claim, &member] {
        assert_kept(&report, child);
        app.assert_survives(child);
    }
}
