//! An upgrade does what was reviewed, or nothing, in few requests.

use super::hooks::hook;
use super::scenes::*;
use super::*;

fn idle(name: &str, replicas: i32) -> Value {
    with(&deployment(name), json!({"spec": {"replicas": replicas}}))
}

/// A user who may do these things with what the tests' bundles hold, and all with the record's kinds.
fn user_who_may(app: &Instance, verbs: Value, records: Value) -> User {
    let cluster = Cluster::plain();
    let rules = json!([
        {"apiGroups": ["", "coordination.k8s.io"], "resources": ["configmaps", "secrets", "leases"], "verbs": records},
        {"apiGroups": ["", "apps"], "resources": ["services", "deployments", "statefulsets", "pods"], "verbs": verbs},
    ]);
    let role = with(&cluster_role(), json!({"rules": rules}));
    app.create_by_hand(&role);
    let user = cluster.certificate_user(&unique("limited"), "nobody");
    cluster.grant(&user, name_of(&role), &app.ns);
    user
}

impl Instance<'_> {
    fn reviewed(&self, objects: &[Value]) -> Value {
        self.diff(objects).args("-o json").run().json()
    }

    fn digest(&self, objects: &[Value]) -> String {
        self.reviewed(objects)["plan"].as_str().unwrap().to_owned()
    }
}

#[test]
fn every_fault_is_found_before_the_first_hook_or_write() {
    let cluster = Cluster::plain();
    let app = Instance::new(cluster);
    let migration = hook(&config_map("migration"), "pre-upgrade", "0");
    app.apply(&[version(1), idle("web", 0), idle("api", 0), service("old")])
        .ok();
    let selector = json!({"spec": {"selector": {"matchLabels": {"a": "b"}}, "template": {"metadata": {"labels": {"a": "b"}}}}});
    let bad_hook = hook(&job("check", ""), "post-upgrade", "0");
    let faulty = [
        version(2),
        migration.clone(),
        idle("web", -1),
        with(&idle("api", 0), selector),
        bad_hook,
    ];
    let relay = watched(cluster);
    let output = app.by(&relay).apply(&faulty).code(2);
    output
        .stderr_has("3 problems")
        .stderr_has("spec.replicas")
        .stderr_has("--recreate")
        .stderr_has("Job");
    assert_eq!(writes(&relay), [""; 0]);

    let user = user_who_may(&app, json!(["get", "list"]), json!(["*"]));
    let output = app
        .by(&user)
        .apply(&[
            version(2),
            migration.clone(),
            idle("web", 1),
            idle("api", 0),
        ])
        .code(2);
    output
        .stderr_has("cannot patch")
        .stderr_has("cannot delete");
    assert!(app.live_version() == "1" && !app.has(&migration));
}

#[test]
fn a_refusal_that_an_earlier_step_cures_does_not_stop_the_upgrade() {
    let app = Instance::new(Cluster::plain());
    let quota = |pods: &str| {
        object(
            "v1",
            "ResourceQuota",
            "quota",
            json!({"spec": {"hard": {"pods": pods}}}),
        )
    };
    let counts = |pods: &str| {
        eventually("the quota", || {
            app.live(&quota(pods))["status"]["hard"]["pods"] == pods
        })
    };
    app.apply(&[quota("0")]).ok();
    counts("0");
    let pod = bare_pod("pod", json!({"serviceAccountName": "new"}));
    app.apply(&[quota("0"), bare_pod("pod", json!({}))])
        .code(2)
        .stderr_has("quota");
    app.apply(&[quota("1"), service_account("new"), pod.clone()])
        .ok();
    assert!(app.has(&pod));
}

#[test]
fn the_digest_changes_with_what_the_run_would_undo_and_with_nothing_else() {
    let app = Instance::new(Cluster::plain());
    let password = |value: &str| secret("db", json!({"password": value}));
    let web = idle("web", 0);
    app.apply(&[version(1), web.clone(), password("first-password")])
        .ok();
    let next = [version(2), web.clone(), password("second-password")];
    let reviewed = app.digest(&next);
    assert_ne!(
        app.digest(&[version(2), web.clone(), password("third-password")]),
        reviewed
    );

    let restart =
        json!({"spec": {"template": {"metadata": {"annotations": {"restarted": "now"}}}}});
    app.edit(&web, restart);
    app.edit(
        &next[0],
        json!({"data": {"theirs": "1"}, "metadata": {"labels": {"team": "a"}}}),
    );
    assert_eq!(app.digest(&next), reviewed);
    let reader = user_who_may(&app, json!(["get", "list"]), json!(["get", "list"]));
    assert_eq!(app.by(&reader).digest(&next), reviewed);

    let expecting = || app.apply(&next).args(["--expect", &reviewed]);
    app.edit(&web, json!({"spec": {"replicas": 1}}));
    expecting().code(2).stderr_has("--expect");
    app.edit(&web, json!({"spec": {"replicas": 0}}));
    assert_eq!(app.live_version(), "1");
    expecting().ok();

    let reviewed = app.digest(&next);
    let backup = hook(&config_map("backup"), "pre-delete", "0");
    assert_ne!(app.digest(&[&next[..], &[backup]].concat()), reviewed);
    let expiring = |ttl: &str| {
        app.diff(&next)
            .args(["-o", "json", "--ttl", ttl])
            .run()
            .json()["plan"]
            .take()
    };
    assert_ne!(expiring("720h"), expiring("1s"));
    app.apply(&[&next[..], &[config_map("hotfix")]].concat())
        .ok();
    app.apply(&next).args(["--expect", &reviewed]).code(2);
    assert!(app.has(&config_map("hotfix")));
}

#[test]
fn a_diff_lists_the_same_fields_with_read_only_rights() {
    let app = Instance::new(Cluster::plain());
    let web = |image: &str| {
        let container =
            json!({"name": "main", "image": image, "resources": {"limits": {"cpu": "0.5"}}});
        with(
            &idle("web", 0),
            json!({"spec": {"template": {"spec": {"containers": [container], "hostNetwork": false}}}}),
        )
    };
    let password = |value: &str| secret("db", json!({"password": value}));
    let set = |seconds: u8| {
        with(
            &stateful_set("db"),
            json!({"spec": {"replicas": 0, "minReadySeconds": seconds}}),
        )
    };
    app.apply(&[web("web:1"), password("first-password"), version(1), set(1)])
        .ok();
    let next = [
        web("web:2"),
        password("second-password"),
        with(&version(1), json!({"data": {"b": null}})),
        set(2),
    ];
    let reader = user_who_may(&app, json!(["get", "list"]), json!(["get", "list"]));
    let local = app.by(&reader).diff(&next).args("-o json").code(1);
    local.stderr_has("compared locally");
    let report = app.reviewed(&next);
    assert_eq!(local.json(), report);
    let image = json!([{"path": "/spec/template/spec/containers/0/image", "before": "web:1", "after": "web:2"}]);
    assert_eq!(entry(&report, &next[0])["fields"], image);
    assert_eq!(
        entry(&report, &next[1])["fields"][0]["path"],
        "/data/password"
    );
    assert_eq!(
        entry(&report, &next[2])["fields"],
        json!([{"path": "/data/b", "before": "2"}])
    );
    assert!(!local.stdout.contains("-password") && !local.stdout.contains("c2Vjb25k"));
}

#[test]
fn a_new_label_on_every_object_costs_little_more_than_its_writes() {
    let cluster = Cluster::plain();
    let app = Instance::new(cluster);
    let headless = |name: &str| with(&service(name), json!({"spec": {"clusterIP": "None"}}));
    let bundle = |label: &str| {
        let objects = (0..50).flat_map(|n| [headless(&format!("s{n}")), idle(&format!("d{n}"), 0)]);
        Vec::from_iter(objects.map(|object| objects::labelled(object, "chart", label)))
    };
    app.apply(&bundle("1")).ok();
    let relay = watched(cluster);
    assert_all(&app.by(&relay).apply(&bundle("2")).json(), "configured");
    assert!(
        relay.requests().len() <= 130,
        "{:#?}",
        relay.requests().len()
    );
    let template = &app.live(&idle("d0", 0))["spec"]["template"];
    assert_eq!(id_of(template), Some(&*app.id));
}
