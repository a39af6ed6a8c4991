//! The Helm chart. `tests/node/` runs its Pods.

use super::*;

const DISCOVERED: &str = "earmark-owners-discovered";

fn chart() -> PathBuf {
    root().join("manifests/chart")
}

/// Sorted, with the settings parsed, since Helm orders their keys otherwise.
#[track_caller]
fn objects_of(command: Cmd) -> Vec<Value> {
    let mut objects = parse_all(&command.ok().stdout);
    for object in &mut objects {
        if let Some(text) = object.pointer_mut("/data/settings.json") {
            *text = serde_json::from_str(text.as_str().unwrap()).unwrap();
        }
    }
    objects
}

fn template(values: impl Args) -> Cmd {
    let helm = Cmd::new(tool("helm")).args("template earmark -n earmark-system");
    helm.arg(chart()).args(values)
}

fn printed(flags: impl Args) -> Vec<Value> {
    let mut objects = objects_of(Cluster::plain().earmark("install --print").args(flags));
    objects.retain(|object| object["kind"] != "Namespace" && name_of(object) != DISCOVERED);
    objects
}

#[test]
fn it_lets_the_server_read_the_same_owners_as_install() {
    let cluster = Cluster::start();
    let role = |command| {
        let mut objects = objects_of(command).into_iter();
        objects
            .find(|object| name_of(object) == DISCOVERED)
            .unwrap()
    };
    let rendered = cluster.helm("template earmark -n earmark-system --dry-run=server");
    assert_eq!(
        role(rendered.arg(chart())),
        role(cluster.earmark("install --print --image earmark:1"))
    );
}

#[test]
fn by_default_it_is_what_install_prints() {
    let version = env!("CARGO_PKG_VERSION");
    let expected = printed(format!("--image earmark:{version}"));
    assert_eq!(objects_of(template("")), expected);
    let helm3 = Cmd::new(tool("helm3")).args("template any");
    assert_eq!(objects_of(helm3.arg(chart())), expected);
    let about = fs::read_to_string(chart().join("Chart.yaml")).unwrap();
    assert!(about.contains(&format!("\nversion: {version}\n")));
    Cmd::new(tool("helm"))
        .args("lint --strict")
        .arg(chart())
        .ok();
}

#[test]
fn its_values_do_what_the_flags_of_install_do() {
    let settings = json!({
        "labelKey": "example.com/id",
        "exemptNamespaces": ["vault"],
        "ignoredKinds": ["Secret", "Thing.example.com"],
        "templatePaths": {"Thing.example.com": ["spec.pods.*.meta"], "Deployment.apps": []},
        "controlPlaneIdentities": ["a: \"b\"\n{{ c }}"],
    });
    let file = Cluster::plain().file("settings.json", settings.to_string());
    for port in [443, 10250] {
        let values = format!(
            "--set image.repository=example.test/earmark,image.tag=2,port={port},failOpen=true,explicitRules=true --set-json"
        );
        let flags = format!(
            "--image example.test/earmark:2 --port {port} --fail-open --explicit-rules --config {}",
            file.display()
        );
        let rendered = template(values).arg(format!("settings={settings}"));
        assert_eq!(objects_of(rendered), printed(flags));
    }
}

#[test]
fn cert_manager_and_monitoring_are_the_shipped_manifests() {
    let kubectl = || Cmd::new(tool("kubectl"));
    let overlay = kubectl()
        .arg("kustomize")
        .arg(root().join("certs/cert-manager"));
    let mut shipped = overlay.ok().stdout;
    for name in ["alerts.yaml", "scrape.yaml"] {
        shipped += "---\n";
        shipped += &fs::read_to_string(root().join("manifests/monitoring").join(name)).unwrap();
    }
    let comparable = |mut objects: Vec<Value>| {
        objects.retain(|object| object["kind"] != "Namespace" && object["kind"] != "ConfigMap");
        let variables = "/spec/template/spec/containers/0/env";
        for list in objects
            .iter_mut()
            .filter_map(|one| one.pointer_mut(variables))
        {
            list.as_array_mut().unwrap().sort_by_key(Value::to_string);
        }
        objects
    };
    let rendered = template("--set certManager.enabled=true,monitoring.enabled=true");
    assert_eq!(
        comparable(objects_of(rendered)),
        comparable(parse_all(&shipped))
    );

    let own_issuer = "--set certManager.enabled=true,certManager.issuerRef.name=corporate";
    let mut added = objects_of(template(own_issuer));
    added.retain(|object| object["apiVersion"] == "cert-manager.io/v1");
    assert_eq!(added.len(), 1);
    assert_eq!(added[0]["spec"]["issuerRef"], json!({"name": "corporate"}));
}

#[test]
fn scheduling_and_resources_reach_the_pod() {
    let values = json!({
        "imagePullSecrets": [{"name": "registry"}],
        "nodeSelector": {"kubernetes.io/os": "linux", "pool": "system"},
        "tolerations": [{"key": "system", "operator": "Exists"}],
        "affinity": {"nodeAffinity": {}},
        "priorityClassName": "system-cluster-critical",
        "topologySpreadConstraints": [{"maxSkew": 2, "topologyKey": "zone"}],
    });
    let file = Cluster::plain().file("values.json", values.to_string());
    let rendered = template("--set replicas=3,resources.limits.memory=1Gi -f").arg(file);
    let objects = objects_of(rendered);
    let deployment = objects.iter().find(|object| object["kind"] == "Deployment");
    let spec = &deployment.unwrap()["spec"];
    let pod = &spec["template"]["spec"];
    for (field, value) in values.as_object().unwrap() {
        assert_eq!(pod[field], *value);
    }
    assert_eq!(spec["replicas"], 3);
    assert_eq!(pod["containers"][0]["resources"]["limits"]["memory"], "1Gi");
}

#[test]
fn a_network_policy_admits_only_whom_it_is_told() {
    let enabled = "--set networkPolicy.enabled=true";
    template(enabled)
        .fails()
        .stderr_has("networkPolicy.apiServer");
    let objects = objects_of(
        template(enabled).args("--set networkPolicy.apiServer[0].ipBlock.cidr=10.0.0.0/28"),
    );
    let policy = objects
        .iter()
        .find(|object| object["kind"] == "NetworkPolicy")
        .unwrap();
    let from = json!([{"ipBlock": {"cidr": "10.0.0.0/28"}}]);
    assert_eq!(
        policy["spec"]["ingress"],
        json!([{"from": from, "ports": [{"port": "webhook"}, {"port": "admin"}]}])
    );
}

#[test]
fn the_schema_refuses_what_the_server_would() {
    for value in [
        "replicaCount=3",
        "replicas=many",
        "port=8080",
        "port=70000",
        "image.repository=",
        "repair=some",
        "settings.labelKeys=a",
        "settings.labelKey=not a key",
        "settings.labelKey=earmark.dev/bind",
        "settings.exemptNamespaces={Vault}",
        "settings.ignoredKinds={secrets}",
        "settings.templatePaths.Thing={template.metadata}",
    ] {
        template(["--set", value]).fails().stderr_has("schema");
    }
}

#[test]
fn helm_3_and_4_install_upgrade_and_uninstall_it() {
    let cluster = Cluster::start();
    define_things(&cluster, "example.com");
    let elsewhere = cluster.helm("install earmark -n default").arg(chart());
    elsewhere.fails().stderr_has("--namespace earmark-system");
    let _kubelet = cluster.kubelet(SYSTEM, PodState::Ready);
    for program in ["helm", "helm3"].map(tool) {
        let helm = |verb| {
            cluster
                .command(&program)
                .args(verb)
                .args("earmark -n earmark-system")
        };
        let release = |values| {
            helm("upgrade --install --create-namespace")
                .arg(chart())
                .args(values)
        };
        release("--set settings.labelKey=example.com/id").ok();
        let (server, _) = run_pod(&cluster, |serve| serve);
        cluster.await_tagging();
        eventually("doctor to be content", || {
            let diagnosis = cluster.earmark("doctor").run();
            diagnosis.status.success().then_some(()).ok_or(diagnosis)
        });

        let former_grant = "clusterrolebinding earmark-cluster-auto";
        cluster
            .kubectl(format!("create {former_grant} --clusterrole view"))
            .ok();
        release("--reuse-values --set repair=all").ok();
        cluster.kubectl(format!("get {former_grant}")).fails();
        let fence = cluster.kubectl("get validatingadmissionpolicy earmark-repairer -o yaml");
        fence.ok().stdout_has("'example.com/id'");
        (cluster.earmark("bind cluster --auto").ok()).stdout_has("the chart's value");
        release("--reuse-values --set repair=none").ok();
        cluster
            .earmark("bind cluster --auto")
            .ok()
            .stdout_has("repairer deployed");
        let entries = cluster.get(REGISTRATION)["webhooks"].take();
        server.pause();
        release("--reuse-values --set image.tag=2").ok();
        assert_eq!(cluster.get(REGISTRATION)["webhooks"], entries);
        server.resume();

        let stored = stored_settings(&cluster);
        cluster.delete(SETTINGS);
        eventually("the server to restore the settings", || {
            server.log().contains("restored it")
        });
        assert_eq!(stored_settings(&cluster), stored);
        release("--set image.tag=3")
            .fails()
            .stderr_has("replaceLabelKey=example.com/id");
        release("--set replaceLabelKey=example.com/id,replicas=3").ok();
        assert_eq!(settings_file(&cluster), json!({}));

        let in_an_outage = cluster.earmark("install --fail-open --timeout 0").ok();
        in_an_outage.stderr_has("helm upgrade");
        assert_eq!(cluster.get(DEPLOYMENT)["spec"]["replicas"], 3);

        assert!(is_in_auto_mode(&cluster));
        release("--set settings.exemptNamespaces={vault},failOpen=true").ok();
        assert_eq!(
            settings_file(&cluster),
            json!({"exemptNamespaces": ["vault"]})
        );

        // What `install` makes again after an emergency is still the release's.
        cluster.delete(REGISTRATION);
        cluster.earmark("install --timeout 0").ok();
        helm("uninstall").ok();
        assert_eq!(cluster.find(SETTINGS), None);
        assert_eq!(cluster.find(REGISTRATION), None);
        // The garbage collector removes the repairer that `bind` added.
        eventually("every role to go", || {
            let left = cluster
                .kubectl("get clusterroles,clusterrolebindings,validatingadmissionpolicies -o name")
                .ok();
            (!left.stdout.contains("earmark")).then_some(()).ok_or(left)
        });
    }
}
