//! Objects as deployers and operators make them, for the tests of attribution.

use std::sync::Once;

use crate::support::{objects::*, *};

pub const CACHES: &str = "operators.test/v1";
pub const CERTIFICATES: &str = "cert-manager.io/v1";

/// A namespace in auto mode.
pub fn auto_namespace(cluster: &Cluster, prefix: &str) -> String {
    let ns = cluster.namespace(prefix);
    cluster.earmark(format!("bind namespace {ns} --auto")).ok();
    ns
}

pub fn definition(kind: &str, group: &str) -> Value {
    let plural = format!("{}s", kind.to_lowercase());
    let schema = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    let version = json!({"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": schema}});
    json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.{group}")},
        "spec": {"group": group, "scope": "Namespaced", "names": {"kind": kind, "plural": plural}, "versions": [version]}})
}

pub fn define(cluster: &Cluster, kind: &str, group: &str) {
    let apply = cluster.kubectl("apply --server-side --force-conflicts -f -");
    apply.stdin(definition(kind, group).to_string()).ok();
    eventually("discovery to list the kind", || {
        let listed = cluster.kubectl(format!("api-resources --api-group {group}"));
        listed.run().stdout.contains(kind)
    });
}

/// The shared cluster with a webhook, which may read Caches and Certificates.
pub fn with_operators() -> &'static Cluster {
    static DEFINED: Once = Once::new();
    let cluster = Cluster::tagging();
    DEFINED.call_once(|| {
        define(cluster, "Cache", "operators.test");
        define(cluster, "Certificate", "cert-manager.io");
        let rule = json!({"apiGroups": ["operators.test", "cert-manager.io"], "resources": ["*"], "verbs": ["get"]});
        let role = json!({"metadata": {"name": "operators-test"}, "rules": [rule]});
        let role = labelled(role, "earmark.dev/aggregate-to-owners", "true");
        let roles = path("rbac.authorization.k8s.io/v1", "clusterroles", "", "");
        cluster.create(&roles, &role);
        eventually("the server to get the right", || {
            let server = "--as system:serviceaccount:earmark-system:earmark";
            let asked = cluster.kubectl(format!("auth can-i get caches.operators.test {server}"));
            asked.run().stdout.contains("yes")
        });
    });
    cluster
}

pub fn custom(api_version: &str, kind: &str, name: &str) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}})
}

pub fn annotated(mut object: Value, key: &str, value: &str) -> Value {
    object["metadata"]["annotations"][key] = value.into();
    object
}

/// With Helm's annotations.
pub fn released(object: Value, name: &str, ns: &str) -> Value {
    let object = annotated(object, "meta.helm.sh/release-name", name);
    annotated(object, "meta.helm.sh/release-namespace", ns)
}

pub fn owned(mut object: Value, owner: &Value, is_controller: bool) -> Value {
    object["metadata"]["ownerReferences"] = json!([{"apiVersion": owner["apiVersion"], "kind": owner["kind"],
        "name": name_of(owner), "uid": owner["metadata"]["uid"], "controller": is_controller}]);
    object
}

/// The path of an object of a kind whose plural is regular, or without a name of its collection.
pub fn path_of(object: &Value, ns: &str, name: &str) -> String {
    let plural = format!("{}s", object["kind"].as_str().unwrap().to_lowercase());
    path(object["apiVersion"].as_str().unwrap(), &plural, ns, name)
}

pub fn make(user: &User, ns: &str, object: &Value) -> Value {
    user.create(&path_of(object, ns, ""), object)
}

/// The ID that the stored object has now.
pub fn id_now(user: &User, ns: &str, object: &Value) -> Option<String> {
    super::id_at(user, &path_of(object, ns, name_of(object)))
}

/// Runs `helm upgrade --install` on a chart of these templates and CRDs.
pub fn helm_up(user: &User, ns: &str, release: &str, templates: &[Value], crds: &[Value]) {
    let manifest = user.file("Chart.yaml", "{apiVersion: v2, name: app, version: 1.0.0}");
    let chart = manifest.parent().unwrap();
    for (folder, objects) in [("templates", templates), ("crds", crds)] {
        std::fs::create_dir(chart.join(folder)).unwrap();
        for (number, object) in objects.iter().enumerate() {
            let file = chart.join(format!("{folder}/{number}.yaml"));
            std::fs::write(file, object.to_string()).unwrap();
        }
    }
    let args = format!("upgrade --install --take-ownership {release} -n {ns}");
    user.helm(args).arg(chart).ok();
}
