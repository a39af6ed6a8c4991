//! A prune keeps a ConfigMap, Secret or ServiceAccount that a Pod needs in order to restart.

use super::scenes::*;
use super::*;

fn a_secret(name: &str) -> Value {
    secret(name, json!({"a": "1"}))
}

fn mounting(name: &str) -> Value {
    json!({"volumes": [{"name": "settings", "configMap": {"name": name}}]})
}

/// A ConfigMap, and the Deployment `web` that mounts it.
fn release(settings: &str) -> [Value; 2] {
    let template = json!({"spec": {"template": {"spec": mounting(settings)}}});
    [config_map(settings), with(&deployment("web"), template)]
}

/// Each object, with the part of a Pod's `spec` that refers to it.
fn references() -> Vec<(Value, Value)> {
    let volume = |source| json!({"volumes": [with(&json!({"name": "v"}), source)]});
    let projected = |source| volume(json!({"projected": {"sources": [source]}}));
    let container = |list: &str, fields| json!({list: [with(&json!({"name": "user", "image": "image:1"}), fields)]});
    let env = |list, source| container(list, json!({"env": [{"name": "A", "valueFrom": source}]}));
    let env_from = |list, source| container(list, json!({"envFrom": [source]}));
    vec![
        (config_map("volume"), mounting("volume")),
        (
            a_secret("volume"),
            volume(json!({"secret": {"secretName": "volume"}})),
        ),
        (
            config_map("optional"),
            volume(json!({"configMap": {"name": "optional", "optional": true}})),
        ),
        (
            config_map("projected"),
            projected(json!({"configMap": {"name": "projected"}})),
        ),
        (
            a_secret("projected"),
            projected(json!({"secret": {"name": "projected"}})),
        ),
        (
            config_map("env"),
            env(
                "containers",
                json!({"configMapKeyRef": {"name": "env", "key": "a"}}),
            ),
        ),
        (
            a_secret("env"),
            env(
                "containers",
                json!({"secretKeyRef": {"name": "env", "key": "a"}}),
            ),
        ),
        (
            config_map("env-from"),
            env_from("containers", json!({"configMapRef": {"name": "env-from"}})),
        ),
        (
            a_secret("env-from"),
            env_from("containers", json!({"secretRef": {"name": "env-from"}})),
        ),
        (
            config_map("init"),
            env_from("initContainers", json!({"configMapRef": {"name": "init"}})),
        ),
        (
            a_secret("init"),
            env(
                "initContainers",
                json!({"secretKeyRef": {"name": "init", "key": "a"}}),
            ),
        ),
        (
            a_secret("debug"),
            env_from(
                "ephemeralContainers",
                json!({"secretRef": {"name": "debug"}}),
            ),
        ),
        (
            a_secret("pull"),
            json!({"imagePullSecrets": [{"name": "pull"}]}),
        ),
        (
            a_secret("csi"),
            volume(
                json!({"csi": {"driver": "example.com", "nodePublishSecretRef": {"name": "csi"}}}),
            ),
        ),
        (
            a_secret("flex"),
            volume(
                json!({"flexVolume": {"driver": "example.com/flex", "secretRef": {"name": "flex"}}}),
            ),
        ),
        (
            a_secret("ceph"),
            volume(json!({"cephfs": {"monitors": ["127.0.0.1"], "secretRef": {"name": "ceph"}}})),
        ),
        (
            a_secret("azure"),
            volume(json!({"azureFile": {"shareName": "share", "secretName": "azure"}})),
        ),
        (
            service_account("runner"),
            json!({"serviceAccountName": "runner"}),
        ),
    ]
}

#[test]
fn a_renamed_config_map_stays_until_the_old_pods_are_gone() {
    let app = Instance::new(Cluster::plain());
    let (old, new) = (release("settings-1"), release("settings-2"));
    let kubelet = app.user.kubelet(&app.ns, PodState::Ready);
    app.apply(&old).arg("--wait").ok();
    drop(kubelet);

    app.diff(&new).code(1).stdout_has("-kind: ConfigMap");
    for _ in 0..2 {
        assert_kept(&app.apply(&new).json(), &old[0]);
        assert!(app.has(&old[0]));
    }
    let _kubelet = app.user.kubelet(&app.ns, PodState::Ready);
    eventually("the old Pod to go", || {
        !json!(app.pods()).to_string().contains("settings-1")
    });
    assert_eq!(action_of(&app.apply(&new).json(), &old[0]), "pruned");

    let report = app.apply(&release("settings-3")).arg("--wait").json();
    assert_eq!(action_of(&report, &new[0]), "pruned", "{report:#}");
    assert!(!app.has(&old[0]) && !app.has(&new[0]));
}

#[test]
fn every_kind_of_reference_keeps_its_object() {
    let app = Instance::new(Cluster::plain());
    let (used, specs): (Vec<_>, Vec<_>) = references().into_iter().unzip();
    let namesakes = [
        config_map("pull"),
        a_secret("optional"),
        service_account("volume"),
    ];
    app.apply(&[&used[..], &namesakes].concat()).ok();
    for (number, spec) in specs.into_iter().enumerate() {
        let name = format!("pod-{number}");
        if spec["ephemeralContainers"].is_null() {
            app.create_by_hand(&bare_pod(&name, spec));
        } else {
            let pod = app.create_by_hand(&bare_pod(&name, json!({})));
            app.user.patch(
                &(app.path(&pod) + "/ephemeralcontainers"),
                &json!({"spec": spec}),
            );
        }
    }

    let new = [config_map("new")];
    let report = app.apply(&new).args("--max-prune 100%").json();
    let lost = used
        .iter()
        .filter(|object| action_of(&report, object) != "kept" || !app.has(object));
    assert_eq!(lost.map(kind_and_name).collect::<Vec<_>>(), [""; 0]);
    assert!(
        namesakes.iter().all(|object| !app.has(object)),
        "{report:#}"
    );

    app.user.delete(&path("v1", "pods", &app.ns, ""));
    app.apply(&new).ok();
    assert!(used.iter().all(|object| !app.has(object)));
}

#[test]
fn only_a_pod_that_will_run_on_keeps_an_object() {
    let cluster = Cluster::plain();
    let (app, other) = (Instance::new(cluster), Instance::new(cluster));
    let names = [
        "running",
        "succeeded",
        "failed",
        "terminating",
        "elsewhere",
        "member",
    ];
    let user = |name| bare_pod(name, mounting(name));
    let bundle = [
        &names.map(config_map)[..],
        &release("dropped"),
        &[user("member")],
    ]
    .concat();
    app.apply(&bundle).ok();
    eventually("the Deployment's Pod", || app.pods().len() == 2);
    for (name, state) in [
        ("running", PodState::Ready),
        ("succeeded", PodState::Succeeded),
        ("failed", PodState::Failed),
    ] {
        cluster.set_pod(&app.create_by_hand(&user(name)), state);
    }
    cluster.delete(&app.path(&app.create_by_hand(&held(&user("terminating")))));
    other.create_by_hand(&user("elsewhere"));

    let new = config_map("new");
    let mut expected: Vec<_> = bundle[1..]
        .iter()
        .map(|object| (object, "pruned"))
        .collect();
    expected.extend([(&bundle[0], "kept"), (&new, "created")]);
    assert_actions(
        &app.apply(std::slice::from_ref(&new))
            .args("--max-prune 100%")
            .json(),
        &expected,
    );
}

#[test]
fn a_workload_that_is_kept_keeps_what_its_pods_use() {
    let app = Instance::new(Cluster::plain());
    let [settings, web] = release("settings");
    app.apply(&[settings.clone(), marked_keep(&web)]).ok();
    eventually("a Pod", || app.pods().pop());
    assert_kept(&app.apply(&[config_map("new")]).json(), &settings);
}

#[test]
fn a_prune_keeps_configuration_if_pods_cannot_be_listed() {
    let cluster = Cluster::plain();
    let app = Instance::new(cluster);
    let old = config_map("old");
    app.apply(std::slice::from_ref(&old)).ok();
    app.create_by_hand(&bare_pod("user", mounting("old")));
    let relay = HttpRelay::start(cluster, |request| match request.path.ends_with("/pods") {
        true => Action::Answer(403, None),
        false => Action::Pass,
    });
    let report = app.by(&relay).apply(&[config_map("new")]).json();
    assert_says(&entry(&report, &old)["message"], "cannot list Pod");
    assert!(app.is_intact(&old));
}
