//! An upgrade ends where `kubectl create` would.
//!
//! Each file in `tests/cases/upgrades/` is a case:
//!
//! | Key | Meaning |
//! |---|---|
//! | `before` | Objects that are applied first |
//! | `edit` | Arguments of a `kubectl` command that runs next |
//! | `after` | The upgrade |
//! | `needs` | A flag that the upgrade needs |
//! | `equals` | What to create for the comparison, if not `after` |

use std::{fs, panic::AssertUnwindSafe, sync::Mutex};

use super::*;

const ALLOCATED: [&str; 7] = [
    LABEL,
    RECORD_ANNOTATION,
    "deployment.kubernetes.io/revision",
    "deprecated.daemonset.template.generation",
    "controller-uid",
    "batch.kubernetes.io/controller-uid",
    "healthCheckNodePort",
];

pub fn yaml(file: &std::path::Path) -> Value {
    serde_saphyr::from_str(&fs::read_to_string(file).unwrap()).unwrap()
}

pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// What kubectl prints for these objects, CRDs aside, by `Kind/name`.
fn printed(app: &Instance, verb: &str, ns: &str, objects: &[Value]) -> BTreeMap<String, Value> {
    let mut objects = objects.to_vec();
    objects.retain(|object| object["kind"] != "CustomResourceDefinition");
    // As JSON, so that kubectl does not read it as YAML.
    let command = app.user.kubectl(format!("{verb} -n {ns} -o json -f -"));
    let text = command.stdin(objects::manifest(&objects)).ok().stdout;
    let documents = serde_json::Deserializer::from_str(&text).into_iter::<Value>();
    let all = documents.map(Result::unwrap).flat_map(|document| {
        let listed = document["items"].as_array().cloned();
        listed.unwrap_or_else(|| vec![document])
    });
    let all: BTreeMap<_, _> = all.map(|one| (kind_and_name(&one), one)).collect();
    assert_eq!(all.len(), objects.len());
    all
}

pub fn stored(app: &Instance, objects: &[Value]) -> BTreeMap<String, Value> {
    printed(app, "get", &app.ns, objects)
}

pub fn fresh(app: &Instance, objects: &[Value]) -> BTreeMap<String, Value> {
    let ns = Cluster::plain().namespace("fresh");
    let account = path("v1", "serviceaccounts", &ns, "default");
    eventually("the ServiceAccount", || app.user.find(&account));
    printed(app, "create --dry-run=server", &ns, objects)
}

/// Without what differs between two creates of one manifest.
pub fn comparable(object: &Value) -> Value {
    fn strip(value: &mut Value) {
        match value {
            Value::Array(items) => items.iter_mut().for_each(strip),
            Value::Object(fields) => fields.retain(|name, value| {
                strip(value);
                match name.as_str() {
                    "clusterIP" => *value = (*value == "None").into(),
                    "clusterIPs" | "nodePort" => *value = true.into(),
                    _ => {}
                }
                let is_emptied = matches!(name.as_str(), "labels" | "annotations" | "metadata")
                    && *value == json!({});
                !is_emptied && !value.is_null() && !ALLOCATED.contains(&name.as_str())
            }),
            _ => {}
        }
    }
    let (mut object, metadata) = (object.clone(), &object["metadata"]);
    object["metadata"] =
        json!({"labels": metadata["labels"], "annotations": metadata["annotations"]});
    object["status"] = Value::Null;
    strip(&mut object);
    object
}

/// Escapes what YAML would fold or refuse.
fn escaped(objects: &[Value]) -> String {
    let escape = |c: char| match c {
        '\x7f'..='\u{ffff}' => format!("\\u{:04x}", u32::from(c)),
        c => c.to_string(),
    };
    stream(objects).chars().map(escape).collect()
}

fn check(case: &Value) {
    let app = Instance::new(Cluster::plain());
    let (before, after) = (items(&case["before"]), items(&case["after"]));
    let needs = case["needs"].as_str().unwrap_or_default();
    let run = |verb, objects: &[Value]| app.command(verb).args("-f -").stdin(escaped(objects));
    let apply = |objects: &[Value]| run("apply", objects).args("-o json");
    let account = path("v1", "serviceaccounts", &app.ns, "default");
    eventually("the ServiceAccount", || app.user.find(&account));
    let mut old = BTreeMap::new();
    if !before.is_empty() {
        apply(before).ok();
        old = stored(&app, before);
    }
    if let Some(words) = case["edit"].as_array() {
        let words: Vec<_> = words.iter().filter_map(Value::as_str).collect();
        app.user.kubectl(["-n", &app.ns]).args(words).ok();
    }
    match needs {
        "--recreate" => {
            run("diff", after).code(2).stderr_has(needs);
            assert_says(&apply(after).code(2).json()["error"]["message"], needs);
        }
        "--revert-edits" => {
            apply(after).ok().stderr_has("kubectl").stderr_has(needs);
            run("diff", after).ok().stderr_has(needs);
        }
        _ => {}
    }
    run("diff", after).args(needs).code(1);
    let report = apply(after).args(needs).json();
    assert!(actions(&report).values().any(|did| did != "unchanged"));

    let expected = fresh(&app, items(case.get("equals").unwrap_or(&case["after"])));
    for (name, live) in stored(&app, after) {
        assert_eq!(comparable(&live), comparable(&expected[&name]));
        if let Some(old) = old.get(&name) {
            let is_new = old["metadata"]["uid"] != live["metadata"]["uid"];
            assert_eq!(is_new, needs == "--recreate", "{name}");
        }
    }
    let again = apply(after).ok();
    assert_all(&again.json(), "unchanged");
    assert!(!again.stderr.contains("--revert-edits"), "{again}");
    run("diff", after).ok();
}

#[test]
fn every_case_ends_where_a_create_would() {
    let files = Mutex::new(fs::read_dir(cases().join("upgrades")).unwrap());
    let (passed, failed) = (Mutex::new(0), Mutex::new(Vec::new()));
    let next = || files.lock().unwrap().next();
    std::thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| {
                while let Some(file) = next() {
                    let file = file.unwrap().path();
                    match std::panic::catch_unwind(AssertUnwindSafe(|| check(&yaml(&file)))) {
                        Ok(()) => *passed.lock().unwrap() += 1,
                        Err(_) => {
                            eprintln!("that was {}", file.display());
                            failed.lock().unwrap().push(file);
                        }
                    }
                }
            });
        }
    });
    let failed = failed.into_inner().unwrap();
    assert!(failed.is_empty(), "{failed:#?}");
    assert!(passed.into_inner().unwrap() >= 10);
}

fn recreating(workload: &Value) -> Value {
    with(
        workload,
        json!({"spec": {"strategy": {"type": "Recreate"}}}),
    )
}

#[test]
fn a_replace_keeps_what_others_own_and_a_later_upgrade_drops_what_it_wrote() {
    let app = Instance::new(Cluster::plain());
    let web = deployment("web");
    app.apply(std::slice::from_ref(&web)).ok();
    let sidecar = json!({"name": "sidecar", "image": "image:2"});
    app.edit(
        &web,
        json!({"metadata": {"finalizers": ["example.com/hold"]}}),
    );
    app.edit(
        &web,
        json!([{"op": "add", "path": "/spec/template/spec/containers/0", "value": sidecar}]),
    );
    for edit in [
        "scale deployment/web --replicas 2",
        "rollout restart deployment/web",
        "set env deployment/web -c main DEBUG=1",
    ] {
        app.user.kubectl(format!("{edit} -n {}", app.ns)).ok();
    }
    let before = app.live(&web);

    let labelled = objects::labelled(recreating(&web), "tier", "front");
    let output = app.apply(&[labelled]).ok();
    output
        .stderr_has("kubectl-set")
        .stderr_has("env[name=DEBUG]");
    assert_eq!(
        output.stderr.matches("--revert-edits").count(),
        1,
        "{output}"
    );
    for (bundle, flag) in [(recreating(&web), ""), (web.clone(), "--revert-edits")] {
        let live = app.live(&web);
        assert_eq!(live["spec"]["strategy"], json!({"type": "Recreate"}));
        assert_eq!(live["spec"]["template"], before["spec"]["template"]);
        assert_all(&app.apply(&[bundle]).args(flag).json(), "configured");
    }
    let (live, mut expected) = (app.live(&web), before["spec"].clone());
    let main = &mut expected["template"]["spec"]["containers"][1];
    main.as_object_mut().unwrap().remove("env").unwrap();
    assert_eq!(live["spec"], expected);
    assert_eq!(live["metadata"]["labels"], before["metadata"]["labels"]);
    assert_eq!(live["metadata"]["finalizers"], json!(["example.com/hold"]));
}

#[test]
fn a_manifest_that_changes_only_who_owns_a_field_is_unchanged() {
    let app = Instance::new(Cluster::plain());
    let settings = |body| [object("v1", "ConfigMap", "settings", body)];
    let plain = settings(json!({}));
    app.apply(&plain).ok();
    app.edit(&plain[0], json!({"metadata": {"labels": {"a": "b"}}}));
    for body in [
        json!({"data": {}}),
        json!({"metadata": {"labels": {"a": "b"}}}),
    ] {
        let bundle = settings(body);
        assert_all(&app.apply(&bundle).arg("--dry-run").json(), "unchanged");
        assert_all(&app.apply(&bundle).json(), "unchanged");
    }
}

#[test]
fn only_the_edit_that_blocks_is_removed() {
    let app = Instance::new(Cluster::plain());
    let bundle = [service("web")];
    app.apply(&bundle).ok();
    let patch = json!({"spec": {"ports": [{"port": 81}], "sessionAffinity": "ClientIP"}});
    let command = format!("patch service web --type merge -n {} -p", app.ns);
    app.user.kubectl(command).arg(patch.to_string()).ok();
    let output = app.apply(&bundle).ok();
    output.stderr_has("conflicts with the manifest: spec.ports[port=81");
    let spec = app.live(&bundle[0])["spec"].take();
    assert_eq!(
        (items(&spec["ports"]).len(), &spec["ports"][0]["port"]),
        (1, &json!(80))
    );
    assert_eq!(spec["sessionAffinity"], "ClientIP");

    // The warning costs no request, and someone's write of the object is no change of earmark's.
    let relay = watched(Cluster::plain());
    let output = app.by(&relay).apply(&bundle).ok();
    assert_all(&output.stderr_has("kubectl-patch").json(), "unchanged");
    let requests = relay.requests();
    assert_eq!(
        requests
            .iter()
            .filter(|one| one.path.contains("/services"))
            .count(),
        1
    );
    app.edit(&bundle[0], json!({"metadata": {"annotations": {"a": "1"}}}));
    assert_all(&app.apply(&bundle).json(), "unchanged");
}

#[test]
fn a_renamed_port_keeps_its_node_port() {
    let app = Instance::new(Cluster::plain());
    let named = |name| {
        let spec = json!({"type": "NodePort", "ports": [{"name": name, "port": 80}]});
        [with(&service("web"), json!({"spec": spec}))]
    };
    let node_ports = ["old", "new"].map(|name| {
        app.apply(&named(name)).ok();
        app.live(&service("web"))["spec"]["ports"][0]["nodePort"]
            .as_u64()
            .unwrap()
    });
    assert_eq!(node_ports[0], node_ports[1]);
}

#[test]
fn what_admission_sets_only_on_a_create_stays() {
    let app = Instance::new(Cluster::plain());
    // The default class is for the whole cluster, and no other test has an Ingress without a class.
    let class = object(
        "networking.k8s.io/v1",
        "IngressClass",
        &unique("class"),
        json!({"metadata": {"annotations": {"ingressclass.kubernetes.io/is-default-class": "true"}}, "spec": {"controller": "example.com/none"}}),
    );
    let classes = |name| path("networking.k8s.io/v1", "ingressclasses", "", name);
    app.user.create(&classes(""), &class);
    let ingress = |port: u16| {
        let backend = json!({"service": {"name": "web", "port": {"number": port}}});
        let spec = json!({"spec": {"defaultBackend": backend}});
        [object("networking.k8s.io/v1", "Ingress", "web", spec)]
    };
    let class_of = |object: &Value| object["spec"]["ingressClassName"].clone();
    eventually("the default class", || {
        class_of(&fresh(&app, &ingress(80))["Ingress/web"]) == name_of(&class)
    });
    app.apply(&ingress(80)).ok();
    app.apply(&ingress(81)).ok();
    assert_eq!(class_of(&app.live(&ingress(81)[0])), name_of(&class));

    // An ingress controller's webhook refuses a second Ingress for one host.
    let relay = HttpRelay::start(Cluster::plain(), |request| {
        match request.method == "POST" && request.path.contains("/ingresses") {
            true => Action::Answer(400, None),
            false => Action::Pass,
        }
    });
    app.by(&relay).apply(&ingress(82)).ok();
    app.user.delete(&classes(name_of(&class)));
    assert_eq!(class_of(&app.live(&ingress(82)[0])), name_of(&class));
}

#[test]
fn an_adopted_secret_loses_what_kubectl_applied_as_string_data() {
    let app = Instance::new(Cluster::plain());
    let all = secret("db", json!({"a": "1", "b": "2", "c": "3"}));
    let command = format!("apply --server-side -n {} -f -", app.ns);
    app.user.kubectl(command).stdin(all.to_string()).ok();
    for (values, stored) in [
        (
            json!({"a": "1", "b": "2"}),
            json!({"a": "MQ==", "b": "Mg=="}),
        ),
        (json!({"a": "1"}), json!({"a": "MQ=="})),
    ] {
        let bundle = [secret("db", values)];
        app.diff(&bundle).arg("--adopt").code(1).stdout_has("\n-  ");
        app.apply(&bundle).arg("--adopt").ok();
        assert_eq!(app.live(&all)["data"], stored);
        app.diff(&bundle).ok();
    }
}

#[test]
fn a_status_that_changes_under_a_replace_does_not_fail_it() {
    let cluster = Cluster::plain();
    let (app, web) = (Instance::new(cluster), deployment("web"));
    app.apply(std::slice::from_ref(&web)).ok();
    let (status, races) = (format!("{}/status", app.path(&web)), Mutex::new(0..10));
    let relay = HttpRelay::start(cluster, move |request| {
        if request.method == "PUT"
            && let Some(count) = races.lock().unwrap().next()
        {
            let (status, patch) = (status.clone(), json!({"status": {"collisionCount": count}}));
            let write = std::thread::spawn(move || Cluster::plain().patch(&status, &patch));
            write.join().unwrap();
        }
        Action::Pass
    });
    assert_all(
        &app.by(&relay).apply(&[recreating(&web)]).json(),
        "configured",
    );
    assert_eq!(app.live(&web)["spec"]["strategy"]["type"], "Recreate");
}

#[test]
fn the_instances_own_dead_webhook_is_named_with_the_command_that_removes_it() {
    let cluster = Cluster::plain();
    for (kind, group, blocked, verb) in [
        ("Validating", "", "configmaps", "delete"),
        ("Mutating", "coordination.k8s.io", "leases", "delete"),
        ("Validating", "", "secrets", "apply"),
    ] {
        let (app, name) = (Instance::new(cluster), unique("dead"));
        let rule = json!({"apiGroups": [group], "apiVersions": ["v1"], "operations": ["CREATE", "UPDATE"], "resources": [blocked]});
        let webhook = json!({
            "name": "dead.example.com", "admissionReviewVersions": ["v1"], "sideEffects": "None", "rules": [rule],
            "clientConfig": {"service": {"namespace": app.ns, "name": "absent"}},
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": app.ns, "armed": "true"}},
        });
        let kind = format!("{kind}WebhookConfiguration");
        let body = json!({"webhooks": [webhook]});
        app.apply(&[object(
            "admissionregistration.k8s.io/v1",
            &kind,
            &name,
            body,
        )])
        .ok();
        app.edit(
            &namespace(&app.ns),
            json!({"metadata": {"labels": {"armed": "true"}}}),
        );
        let version = format!("{group}/v1");
        let collection =
            path(version.trim_start_matches('/'), blocked, &app.ns, "") + "?dryRun=All";
        eventually("the webhook", || {
            let probe = json!({"metadata": {"name": "probe"}});
            cluster.request("POST", &collection, &probe).status == 500
        });
        let run = || match verb {
            "delete" => app.delete(),
            _ => app.apply(&[service("web")]),
        };
        let cure = format!("delete {} {name}", kind.to_lowercase());
        run().code(1).stderr_has(&format!("kubectl {cure}"));
        cluster.kubectl(cure).ok();
        eventually("the run", || run().run().status.success());
    }
}
