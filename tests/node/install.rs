//! The life of the server's image: installed, upgraded, lost and removed, by `install` and by Helm.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use crate::support::*;

const SYSTEM: &str = "earmark-system";
const REGISTRATION: &str =
    "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations/earmark";
const FIRST: &str = "example.test/earmark:1";
const SECOND: &str = "example.test/earmark:2";
const KEY: &str = "example.com/id";

/// OpenShift's `restricted-v2` refuses a user or group outside the namespace's range.
const OPENSHIFT: &str = r#"
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: openshift}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
  validations:
    - message: unable to validate against any security context constraint
      expression: >-
        ([object.spec] + object.spec.containers).all(part,
          [part.?securityContext.?runAsUser, part.?securityContext.?runAsGroup, part.?securityContext.?fsGroup]
            .all(id, id.orValue(1000730000) >= 1000730000))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: openshift}
spec: {policyName: openshift, validationActions: [Deny]}
"#;

fn node_with_images() -> Node {
    let node = Node::start();
    node.load_earmark(FIRST);
    node.load_earmark(SECOND);
    node
}

fn bound_namespace(node: &Node) -> String {
    let namespace = node.namespace("shop");
    node.earmark(["bind", "namespace", &namespace, "shop"]).ok();
    namespace
}

/// Creates an object, which must come back labelled.
#[track_caller]
fn create_tagged(node: &Node, namespace: &str, key: &str) {
    let collection = path("v1", "configmaps", namespace, "");
    let created = node.create(&collection, &objects::config_map(&unique("steady")));
    assert_eq!(created["metadata"]["labels"][key], "shop");
}

/// What Helm makes in a namespace with no binding gets an ID only while the cluster is in auto mode.
#[track_caller]
fn assert_auto_mode(node: &Node) {
    let mut marked = objects::config_map("marked");
    marked["metadata"]["labels"] = json!({"app.kubernetes.io/managed-by": "Helm"});
    marked["metadata"]["annotations"] =
        json!({"meta.helm.sh/release-name": "blog", "meta.helm.sh/release-namespace": "default"});
    let dry_run = path("v1", "configmaps", "default", "") + "?dryRun=All";
    assert!(id_of(&node.create(&dry_run, &marked)).is_some());
}

/// The server's.
fn pods(node: &Node) -> Vec<Value> {
    node.list(&(path("v1", "pods", SYSTEM, "") + "?labelSelector=app.kubernetes.io/name%3Dearmark"))
}

/// Waits until there are just two Pods, both ready.
fn await_two_pods(node: &Node) {
    eventually("two Pods and no others", || {
        let is_ready = |pod: &Value| {
            pod["status"]["containerStatuses"][0]["ready"] == true
                && pod["metadata"]["deletionTimestamp"].is_null()
        };
        let pods = pods(node);
        pods.len() == 2 && pods.iter().all(is_ready)
    });
}

/// No create fails or is untagged from before `change` until the Pods that it replaced are gone.
fn under_creates(node: &Node, namespace: &str, key: &str, change: impl FnOnce() + Send) {
    let is_over = AtomicBool::new(false);
    thread::scope(|scope| {
        let changing = scope.spawn(|| {
            change();
            await_two_pods(node);
        });
        let creating = scope.spawn(|| {
            let mut count = 0;
            while !is_over.load(Relaxed) {
                create_tagged(node, namespace, key);
                count += 1;
                thread::sleep(Duration::from_millis(30));
            }
            count
        });
        let changed = changing.join();
        is_over.store(true, Relaxed);
        let count = creating.join().unwrap();
        assert!(changed.is_ok() && count > 0);
        eprintln!("{count} creates, all tagged");
    });
}

#[track_caller]
fn assert_nothing_is_left(node: &Node, namespace: &str) {
    assert_eq!(node.find(REGISTRATION), None);
    // The garbage collector removes the repairer that `bind` added.
    eventually("every role to go", || {
        let left = node
            .kubectl("get clusterroles,clusterrolebindings -o name")
            .ok();
        (!left.stdout.contains("earmark")).then_some(()).ok_or(left)
    });
    eventually("the Pods to go", || pods(node).is_empty());
    let collection = path("v1", "configmaps", namespace, "");
    let created = node.create(&collection, &objects::config_map("afterwards"));
    assert_eq!(created["metadata"]["labels"], Value::Null);
}

#[test]
#[ignore = "needs root"]
fn the_image_serves_from_install_to_uninstall() {
    let node = node_with_images();
    imitate_openshift(&node);
    let namespace = node.namespace_with("shop", json!({"earmark.dev/bind": "shop"}));
    let installed = node.earmark(["install", "--image", FIRST]).ok();
    installed.stderr_has("earmark is ready");
    create_tagged(&node, &namespace, LABEL);

    let older = node.namespace("older");
    let web = released(sleeper(), &older);
    node.create(&path("apps/v1", "deployments", &older, ""), &web);
    let pod = await_running(&node, &older);
    node.earmark("bind cluster --auto --timeout 2m").ok();
    let tagged = await_running(&node, &older);
    assert_eq!(id_of(&tagged), Some(&*format!("blog.{older}")));
    assert_eq!(name_of(&tagged), name_of(&pod));
    the_repairer_gives_itself_rights_and_mends(&node);
    an_outage_is_mended_and_restarts_no_pod(&node);
    let ca = node.webhook_ca();
    under_creates(&node, &namespace, LABEL, || {
        node.earmark(["install", "--image", SECOND]).ok();
    });
    assert_eq!(node.webhook_ca(), ca);
    assert_auto_mode(&node);
    eventually("the repairer to follow", || {
        node.earmark("doctor").run().status.success()
    });
    node.earmark("doctor").ok().stdout_has(SECOND);

    under_creates(&node, &namespace, LABEL, || {
        node.delete(&path("v1", "pods", SYSTEM, name_of(&pods(&node)[0])));
    });
    exec_works_inside_a_pod(&node);

    // As OpenShift would assign it: a user that the image does not know.
    let assigned = json!({"securityContext": {"runAsUser": 1000730000, "fsGroup": 1000730000}});
    node.patch(
        &path("apps/v1", "deployments", SYSTEM, "earmark"),
        &json!({"spec": {"template": {"spec": assigned}}}),
    );
    node.earmark("install").ok();
    create_tagged(&node, &namespace, LABEL);

    node.earmark("uninstall").ok();
    assert_nothing_is_left(&node, &namespace);
}

/// No webhook is sent a webhook configuration, and the server may not read a kind that came later.
fn the_repairer_gives_itself_rights_and_mends(node: &Node) {
    let marks =
        json!({"meta.helm.sh/release-name": "blog", "meta.helm.sh/release-namespace": "default"});
    let metadata = json!({"name": "blog", "annotations": marks});
    let configurations = path(
        "admissionregistration.k8s.io/v1",
        "validatingwebhookconfigurations",
        "",
        "",
    );
    node.create(&configurations, &json!({"metadata": metadata}));
    let definitions = cases().join("hazards/custom-kinds.crds.yaml");
    node.kubectl("apply --server-side -f").arg(definitions).ok();
    let free = json!({"apiVersion": "x.io/v1", "kind": "Free", "metadata": metadata});
    let owner = eventually("the kind", || {
        let response = node.request("POST", &path("x.io/v1", "frees", "default", ""), &free);
        response.is_ok().then(|| response.json())
    });
    let reference = json!({"apiVersion": "x.io/v1", "kind": "Free", "name": "blog", "uid": owner["metadata"]["uid"], "controller": true});
    let children = path("v1", "configmaps", "default", "");
    node.create(
        &children,
        &json!({"metadata": {"name": "blog", "ownerReferences": [reference]}}),
    );
    for collection in [configurations, children] {
        eventually("the repairer", || {
            id_of(&node.get(&format!("{collection}/blog"))) == Some("blog.default")
        });
    }
    eventually("doctor to be content", || {
        let diagnosis = node.earmark("doctor").run();
        let is_content =
            diagnosis.status.success() && diagnosis.stdout.contains("objects have an ID");
        is_content.then_some(()).ok_or(diagnosis)
    });
}

/// With the marks of the Helm release `blog`.
fn released(mut object: Value, namespace: &str) -> Value {
    object["metadata"]["annotations"] =
        json!({"meta.helm.sh/release-name": "blog", "meta.helm.sh/release-namespace": namespace});
    object
}

fn sleeper() -> Value {
    let mut web = objects::workload("Deployment", "web");
    web["spec"]["template"]["spec"]["containers"][0]["image"] = BUSYBOX.into();
    web
}

/// The namespace's only Pod.
fn await_running(node: &Node, namespace: &str) -> Value {
    eventually("one running Pod", || {
        let mut pods = node.list(&path("v1", "pods", namespace, ""));
        pods.retain(|pod| pod["metadata"]["deletionTimestamp"].is_null());
        pods.pop()
            .filter(|pod| pods.is_empty() && pod["status"]["phase"] == "Running")
    })
}

/// Of the server and the repairer alike. A namespace that requires an ID goes on healing.
fn an_outage_is_mended_and_restarts_no_pod(node: &Node) {
    let [open, strict] = ["open", "strict"].map(|name| node.namespace(name));
    (node.earmark(format!("bind namespace {strict} --auto --require"))).ok();
    let deployments = |namespace: &str, name| path("apps/v1", "deployments", namespace, name);
    for namespace in [&open, &strict] {
        node.create(&deployments(namespace, ""), &released(sleeper(), namespace));
    }
    (node
        .kubectl(format!("create configmap stray -n {strict}"))
        .fails())
    .stderr_has("requires an instance ID");
    let [kept, lost] = [&open, &strict].map(|namespace| await_running(node, namespace));

    let scale = |which: &str, replicas: u8| {
        (node.kubectl(format!(
            "scale deployment {which} -n {SYSTEM} --replicas {replicas}"
        )))
        .ok();
    };
    scale("--all", 0);
    eventually("the outage", || {
        node.list(&path("v1", "pods", SYSTEM, "")).is_empty()
    });
    let replaced = node.request(
        "PUT",
        &deployments(&open, "web"),
        &released(sleeper(), &open),
    );
    assert!(!replaced.is_ok(), "{replaced:?}");
    node.delete(&path("v1", "pods", &strict, name_of(&lost)));
    assert_ne!(name_of(&await_running(node, &strict)), name_of(&lost));
    let config_maps = path("v1", "configmaps", &open, "");
    let missed = node.create(
        &config_maps,
        &released(objects::config_map("missed"), &open),
    );
    assert_eq!(id_of(&missed), None);

    scale("earmark", 3);
    scale("earmark-repairer", 1);
    eventually("the repairer", || {
        id_of(&node.get(&format!("{config_maps}/missed"))) == Some(&format!("blog.{open}"))
    });
    assert_eq!(name_of(&await_running(node, &open)), name_of(&kept));
    node.earmark("install").ok();
    assert_eq!(
        node.get(&deployments(SYSTEM, "earmark"))["spec"]["replicas"],
        3
    );
    scale("earmark", 2);
    await_two_pods(node);
}

fn imitate_openshift(node: &Node) {
    node.kubectl("create -f -").stdin(OPENSHIFT).ok();
    let containers = json!([{"name": "main", "image": BUSYBOX}]);
    let spec = json!({"securityContext": {"runAsUser": 65532}, "containers": containers});
    let pod = json!({"metadata": {"name": "fixed"}, "spec": spec});
    eventually("the policy to hold", || {
        let dry_run = path("v1", "pods", "default", "") + "?dryRun=All";
        let response = node.request("POST", &dry_run, &pod);
        let is_refused = response.body.contains("security context constraint");
        is_refused.then_some(()).ok_or(response)
    });
}

fn exec_works_inside_a_pod(node: &Node) {
    let namespace = node.namespace("pipeline");
    let account = node.service_account(&namespace, "runner");
    node.grant(&account, "edit", &namespace);
    let role = account.earmark("exec built --print-role").ok().stdout;
    node.kubectl("create -f -").stdin(&role).ok();
    eventually("the role to hold", || {
        let tried = account.earmark("exec built -- true").run();
        tried.status.success()
    });
    let arguments = "exec built -- /tools/kubectl create configmap made".split(' ');
    let pod = json!({"metadata": {"name": "runner"}, "spec": {
        "serviceAccountName": "runner",
        "restartPolicy": "Never",
        "containers": [{
            "name": "main",
            "image": SECOND,
            "args": arguments.collect::<Vec<_>>(),
            "volumeMounts": [{"name": "kubectl", "mountPath": "/tools/kubectl", "readOnly": true}],
        }],
        "volumes": [{"name": "kubectl", "hostPath": {"path": tool("kubectl")}}],
    }});
    node.create(&path("v1", "pods", &namespace, ""), &pod);
    let phase = eventually("the Pod to end", || {
        let phase = node.get(&path("v1", "pods", &namespace, "runner"))["status"]["phase"].take();
        (phase == "Succeeded" || phase == "Failed").then_some(phase)
    });
    let log = node.kubectl(["logs", "-n", &namespace, "runner"]).ok();
    assert_eq!(phase, "Succeeded", "{log}");
    let made = node.get(&path("v1", "configmaps", &namespace, "made"));
    assert_eq!(id_of(&made), Some("built"));
    node.kubectl("delete -f -").stdin(role).ok();
}

#[test]
#[ignore = "needs root"]
fn install_is_ready_only_when_its_pods_serve() {
    let node = node_with_images();
    node.earmark(["install", "--image", FIRST, "--label-key", KEY])
        .ok();
    let namespace = bound_namespace(&node);

    let missing = "example.test/earmark:missing";
    let upgrade = || {
        let failed = node.earmark(["install", "--image", missing, "--timeout", "1s"]);
        let failed = failed.code(1);
        assert!(!failed.stderr.contains("earmark is ready"), "{failed}");
        failed
    };
    upgrade();
    eventually("the pull to fail", || {
        json!(pods(&node)).to_string().contains("ImagePull")
    });
    upgrade().stderr_has(missing).stderr_has("ImagePull");
    let diagnosis = node.earmark("doctor -o json").code(1).json();
    let checks = diagnosis["checks"].as_array().unwrap().iter();
    let failed: Vec<_> = checks.filter(|one| one["status"] == "failed").collect();
    assert!(
        failed.len() == 1 && failed[0]["check"] == "rollout",
        "{diagnosis}"
    );
    assert!(failed[0]["message"].as_str().unwrap().contains(missing));
    create_tagged(&node, &namespace, KEY);

    // With the server's own rights.
    let settings = path("v1", "configmaps", SYSTEM, "earmark-settings");
    node.delete(&settings);
    eventually("the settings to be restored", || node.find(&settings));

    node.delete(&path("v1", "namespaces", "", SYSTEM));
    eventually("the namespace to go", || {
        node.find(&path("v1", "namespaces", "", SYSTEM)).is_none()
    });
    assert!(node.get(REGISTRATION)["webhooks"].is_array());
    let untagged = objects::config_map("no-longer-refused");
    node.create(&path("v1", "configmaps", &namespace, ""), &untagged);
    upgrade().stderr_has("not ready yet");
    node.earmark(["install", "--image", FIRST])
        .ok()
        .stderr_has("earmark is ready");
    create_tagged(&node, &namespace, KEY);
    node.earmark("doctor").ok();
}

#[test]
#[ignore = "needs root"]
fn a_private_gke_cluster_gets_through_on_another_port() {
    let node = node_with_images();
    // In the node's own network. The kubelet shares the API server's address, and probes port 8080.
    let firewall = "table ip private { chain out { type filter hook output priority 0; \
        ip daddr 10.77.0.2-10.77.0.254 ct direction original tcp dport != { 443, 10250, 8080 } drop; }; }";
    node.command("nft").args("-f -").stdin(firewall).ok();
    let blocked = node.earmark(["install", "--image", FIRST]).spawn();
    eventually("install to name the firewall", || {
        let said = blocked.stderr();
        said.contains("--port 10250").then_some(()).ok_or(said)
    });
    assert!(!blocked.stderr().contains("earmark is ready"));
    drop(blocked);
    let diagnosis = node.earmark("doctor").code(1);
    diagnosis
        .stdout_has("time out")
        .stdout_has("firewall")
        .stdout_has("--port");

    node.earmark("install --port 443").ok();
    await_two_pods(&node);
    let namespace = bound_namespace(&node);
    under_creates(&node, &namespace, LABEL, || {
        node.earmark("install --port 10250").ok();
    });
    node.earmark(["install", "--image", SECOND]).ok();
    await_two_pods(&node);
    for pod in pods(&node) {
        let container = &pod["spec"]["containers"][0];
        assert!(container["image"] == SECOND && container["ports"][0]["containerPort"] == 10250);
    }
    node.earmark("doctor").ok();
}

#[test]
#[ignore = "needs root"]
fn the_chart_serves_from_install_to_uninstall() {
    let node = node_with_images();
    let helm = |verb: &str| node.helm(verb).args("earmark -n earmark-system --wait");
    let early = node.namespace_with("early", json!({"earmark.dev/bind": "shop"}));
    let chart = root().join("manifests/chart");
    helm("install --create-namespace --set image.repository=example.test/earmark,image.tag=1")
        .arg(&chart)
        .ok();
    create_tagged(&node, &early, LABEL);
    node.earmark("doctor").ok();
    let namespace = bound_namespace(&node);
    node.earmark("bind cluster --auto --timeout 2m").ok();
    let ca = node.webhook_ca();
    under_creates(&node, &namespace, LABEL, || {
        helm("upgrade --reuse-values --set image.tag=2,port=10250")
            .arg(&chart)
            .ok();
    });
    assert_eq!(node.webhook_ca(), ca);
    assert_auto_mode(&node);
    node.earmark("doctor").ok().stdout_has(SECOND);
    helm("uninstall").ok();
    assert_nothing_is_left(&node, &namespace);
}
