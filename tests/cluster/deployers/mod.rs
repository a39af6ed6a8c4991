//! Each client that can run here deploys one application under the cluster's switch. The tools that
//! cannot are imitated by their marks in `webhook::marks`.

mod terraform;

use std::{collections::BTreeMap, fs};

use self::terraform::Tofu;
use crate::support::{objects::*, *};

const KINDS: [(&str, &str); 7] = [
    ("v1", "configmaps"),
    ("v1", "secrets"),
    ("v1", "services"),
    ("v1", "endpoints"),
    ("v1", "pods"),
    ("apps/v1", "deployments"),
    ("apps/v1", "replicasets"),
];

const CACHES: &str = "
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: caches.kopf.test}
spec:
  group: kopf.test
  scope: Namespaced
  names: {kind: Cache, plural: caches}
  versions:
    - name: v1
      served: true
      storage: true
      schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
";
const LINK: &str = "links: [{parent: Cache.kopf.test, name: {label: kopf.test/cache}}]";

/// Each client, and how the ID that the switch gives its objects starts.
const CLIENTS: [(&str, Option<&str>); 9] = [
    ("helm", Some("shop.helm-")),
    ("helm3", Some("shop.helm3-")),
    ("template", Some("shop.template-")),
    ("kustomize", Some("shop.kustomize-")),
    ("applyset", Some("applyset-")),
    ("earmark", Some("shop")),
    ("kopf", Some("shop.kopf-")),
    ("kubectl", None),
    ("tofu", None),
];

#[test]
fn the_switch_attributes_all_that_is_marked_and_the_fallback_the_rest() {
    let cluster = Cluster::start();
    cluster.kubectl("apply -f -").stdin(CACHES).ok();
    (cluster.kubectl("wait crd/caches.kopf.test --for condition=Established")).ok();
    let settings = cluster.file("settings.yaml", LINK);
    cluster.install(["--config", settings.to_str().unwrap()]);
    let _server = cluster.serve("");
    cluster.await_tagging();

    cluster.earmark("bind cluster --auto").ok();
    for (client, id) in CLIENTS {
        deploy_twice(&cluster, client, id);
    }
    cluster.earmark("bind cluster --auto --fallback").ok();
    for (client, id) in [CLIENTS[0], CLIENTS[3], CLIENTS[5], CLIENTS[7], CLIENTS[8]] {
        deploy_twice(
            &cluster,
            client,
            id.or(Some(&format!("namespace__{client}-"))),
        );
    }
    the_fallback_gives_way_and_ends(&cluster);
}

fn deploy_twice(cluster: &Cluster, client: &str, id: Option<&str>) {
    let namespace = cluster.namespace(client);
    let deploy = deployer(cluster, client, &namespace);
    deploy();
    let pods = path("v1", "pods", &namespace, "");
    eventually("a Pod", || !cluster.list(&pods).is_empty());
    let first = contents(cluster, &namespace);
    for (name, object) in &first {
        let held = id_of(object);
        let is_right = match (id, held) {
            (Some(id), Some(held)) => held.starts_with(id),
            _ => id == held,
        };
        assert!(is_right, "{client}: {name} has the ID {held:?}");
    }
    deploy();
    let mut second = contents(cluster, &namespace);
    second.retain(|name, _| first.contains_key(name) || name.contains("pods/"));
    assert_eq!(first, second, "{client}");
}

/// What a second run must not change, of all but what the namespace and `earmark apply` keep there.
fn contents(cluster: &Cluster, namespace: &str) -> BTreeMap<String, Value> {
    let mut found = BTreeMap::new();
    for (api_version, plural) in KINDS {
        for object in cluster.list(&path(api_version, plural, namespace, "")) {
            let (name, own) = (name_of(&object), &object["metadata"]);
            if name != "kube-root-ca.crt" && !name.starts_with("earmark") {
                let labels = json!({LABEL: own["labels"][LABEL]});
                let kept = json!({"metadata": {"uid": own["uid"], "labels": labels}, "spec": object["spec"]});
                found.insert(format!("{plural}/{name}"), kept);
            }
        }
    }
    found
}

fn deployer<'a>(cluster: &'a Cluster, client: &'a str, namespace: &'a str) -> Box<dyn Fn() + 'a> {
    if client == "tofu" {
        let tofu = Tofu::new(cluster, namespace);
        return Box::new(move || tofu.converge(""));
    }
    let mut application = vec![
        config_map("web"),
        service("web"),
        workload("Deployment", "web"),
    ];
    if client == "kopf" {
        application = vec![
            json!({"apiVersion": "kopf.test/v1", "kind": "Cache", "metadata": {"name": "web"}}),
        ];
    }
    let documents = application.into_iter().map(|object| match client {
        "template" => labelled(object, "app.kubernetes.io/instance", "{{ .Release.Name }}"),
        _ => object,
    });
    let documents: String = documents.map(|object| format!("---\n{object}\n")).collect();
    let folder = cluster.folder();
    let file = folder.join("templates/all.yaml");
    let kustomization = "{resources: [templates/all.yaml], labels: [{pairs: {app.kubernetes.io/instance: shop}, includeSelectors: true}]}";
    fs::create_dir(folder.join("templates")).unwrap();
    fs::write(&file, documents).unwrap();
    fs::write(
        folder.join("Chart.yaml"),
        "{apiVersion: v2, name: web, version: 1.0.0}",
    )
    .unwrap();
    fs::write(folder.join("kustomization.yaml"), kustomization).unwrap();
    Box::new(move || {
        let upgrade = format!("upgrade --install shop -n {namespace}");
        let apply = || cluster.kubectl(["apply", "-n", namespace]);
        let command = match client {
            "helm" | "kopf" => cluster.helm(upgrade).arg(&folder),
            "helm3" => cluster.helm3(upgrade).arg(&folder),
            "template" => {
                let rendered = cluster.helm("template shop").arg(&folder).ok();
                apply().args("-f -").stdin(rendered.stdout)
            }
            "kustomize" => apply().arg("-k").arg(&folder),
            "applyset" => (apply().env("KUBECTL_APPLYSET", "true"))
                .args("--server-side --prune --applyset shop -f")
                .arg(&file),
            "earmark" => cluster
                .earmark(["apply", "shop", "-n", namespace, "-f"])
                .arg(&file),
            _ => apply().arg("-f").arg(&file),
        };
        command.ok();
        if client == "kopf" {
            let run = cluster
                .command(tool("kopf"))
                .args(["run", "--standalone", "-n", namespace]);
            let operator = run.arg(cases().join("operators/caches.py")).spawn();
            eventually("the operator", || {
                let log = operator.stderr();
                assert!(!operator.has_ended(), "{log}");
                log.contains("reconciled").then_some(()).ok_or(log)
            });
        }
    })
}

fn the_fallback_gives_way_and_ends(cluster: &Cluster) {
    let namespace = cluster.namespace("rest");
    let (fallback, all) = (
        format!("namespace__{namespace}"),
        path("v1", "configmaps", &namespace, ""),
    );
    assert_eq!(
        id_of(&cluster.get(&path("v1", "namespaces", "", &namespace))),
        Some(&*fallback)
    );
    let label = |key: &str, value: &str| json!({"metadata": {"labels": {key: value}}});
    for (name, patch) in [
        ("marked", label("kluctl.io/discriminator", "marked")),
        ("given", label(LABEL, "given")),
    ] {
        assert_eq!(
            id_of(&cluster.create(&all, &config_map(name))),
            Some(&*fallback)
        );
        let patched = cluster.patch(&path("v1", "configmaps", &namespace, name), &patch);
        assert_eq!(id_of(&patched), Some(name));
    }
    cluster.create(&all, &config_map("applied"));
    let apply = cluster.earmark(format!("apply applied --adopt -n {namespace} -f -"));
    apply.stdin(config_map("applied").to_string()).ok();
    assert_eq!(
        id_of(&cluster.get(&path("v1", "configmaps", &namespace, "applied"))),
        Some("applied")
    );

    cluster.earmark("unbind cluster").ok();
    cluster.earmark("bind cluster --auto").ok();
    assert_eq!(id_of(&cluster.create(&all, &config_map("later"))), None);
}
