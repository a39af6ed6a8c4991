//! `apply`, `diff` and `delete`. These run without the webhook unless they say otherwise.

mod adoption;
mod adoption_diff;
mod bundles;
mod control_characters;
mod convergence;
mod crashes;
mod crd_changes;
mod delete;
mod delete_preview;
mod dependents;
mod differential;
mod events;
mod expiry;
mod failures;
mod faults;
mod first_status;
mod flags;
mod going_back;
mod history;
mod hook_runs;
mod hook_secrets;
mod hooks;
mod in_use;
mod keep_marks;
mod left_out;
mod max_prune;
mod moves;
mod namesakes;
mod ordering;
mod others_fields;
mod outages;
mod owned_claims;
mod platform_defaults;
mod prediction;
mod preflight;
mod preview;
mod projects;
mod quoted_values;
mod races;
mod reading;
mod rechecks;
mod record;
mod recreate;
mod refusals;
mod reviewed;
mod rewritten;
mod scenes;
mod scrubbing;
mod set_claims;
mod stored_input;
mod unserved;
mod upgrade;
mod waits;

use std::collections::BTreeMap;

use crate::support::objects::{claim, service};
use crate::support::*;

const RECORD_ANNOTATION: &str = "earmark.dev/record";

/// An instance's ID and namespace, and who works on it.
#[derive(Clone)]
struct Instance<'a> {
    user: &'a User,
    id: String,
    ns: String,
}

impl<'a> Instance<'a> {
    /// In a namespace that exists already.
    fn new(cluster: &'a Cluster) -> Self {
        Self {
            user: cluster,
            id: unique("app"),
            ns: cluster.namespace("applier"),
        }
    }

    /// In a namespace that its first apply makes.
    fn homeless(cluster: &'a Cluster) -> Self {
        Self {
            user: cluster,
            id: unique("app"),
            ns: unique("made"),
        }
    }

    /// Another instance in the same namespace.
    fn neighbour(&self) -> Self {
        Self {
            id: unique("other"),
            ..self.clone()
        }
    }

    fn by<'b>(&self, user: &'b User) -> Instance<'b> {
        Instance {
            user,
            id: self.id.clone(),
            ns: self.ns.clone(),
        }
    }

    fn command(&self, verb: &str) -> Cmd {
        self.user.earmark([verb, &self.id, "-n", &self.ns])
    }

    fn apply(&self, objects: &[Value]) -> Cmd {
        self.command("apply")
            .args("-f - -o json")
            .stdin(stream(objects))
    }

    fn diff(&self, objects: &[Value]) -> Cmd {
        self.command("diff").args("-f -").stdin(stream(objects))
    }

    fn delete(&self) -> Cmd {
        self.command("delete").args("--yes -o json")
    }

    /// Where the object of a manifest is stored.
    fn path(&self, object: &Value) -> String {
        let kind = object["kind"].as_str().unwrap();
        let is_global = [
            "Namespace",
            "Cluster",
            "CustomResource",
            "APIService",
            "Validating",
            "StorageClass",
        ]
        .iter()
        .any(|start| kind.starts_with(start));
        let namespace = object["metadata"]["namespace"].as_str().unwrap_or(&self.ns);
        let plural = kind.to_lowercase()
            + match kind {
                "Endpoints" => "",
                _ if kind.ends_with('s') => "es",
                _ => "s",
            };
        path(
            object["apiVersion"].as_str().unwrap(),
            &plural,
            if is_global { "" } else { namespace },
            name_of(object),
        )
    }

    fn live(&self, object: &Value) -> Value {
        self.user.get(&self.path(object))
    }

    fn has(&self, object: &Value) -> bool {
        self.user.find(&self.path(object)).is_some()
    }

    /// Creates an object as another client would.
    fn create_by_hand(&self, object: &Value) -> Value {
        let path = self.path(object);
        self.user.create(path.rsplit_once('/').unwrap().0, object)
    }

    fn edit(&self, object: &Value, patch: Value) -> Value {
        self.user.patch(&self.path(object), &patch)
    }

    fn bookkeeping(&self, api_version: &str, plural: &str) -> Vec<Value> {
        let collection = path(api_version, plural, &self.ns, "");
        self.user.list(&format!(
            "{collection}?labelSelector=earmark.dev/record-of={}",
            self.id
        ))
    }

    fn records(&self) -> Vec<Value> {
        self.bookkeeping("v1", "configmaps")
    }

    fn locks(&self) -> Vec<Value> {
        self.bookkeeping("coordination.k8s.io/v1", "leases")
    }

    /// The record's content, read as docs/reference.md says.
    fn record(&self) -> Value {
        use base64::Engine;
        let head = &self.records()[0];
        let piece = head["binaryData"]["record.json.gz"].as_str().unwrap();
        let bytes = base64::engine::general_purpose::STANDARD
            .decode(piece)
            .unwrap();
        serde_json::from_reader(flate2::read::GzDecoder::new(bytes.as_slice())).unwrap()
    }
}

fn stream(objects: &[Value]) -> String {
    objects
        .iter()
        .map(|object| format!("---\n{object}\n"))
        .collect()
}

/// Each `Kind/name` of a report, with its action.
fn actions(report: &Value) -> BTreeMap<String, String> {
    let objects = report["objects"].as_array().unwrap().iter();
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    objects
        .map(|object| {
            (
                format!("{}/{}", text(&object["kind"]), text(&object["name"])),
                text(&object["action"]),
            )
        })
        .collect()
}

/// A report's entry for the object of a manifest.
#[track_caller]
fn entry<'r>(report: &'r Value, object: &Value) -> &'r Value {
    objects::entry(report, &kind_and_name(object))
}

fn kind_and_name(object: &Value) -> String {
    format!("{}/{}", object["kind"].as_str().unwrap(), name_of(object))
}

/// Checks that a report has exactly these objects and actions.
#[track_caller]
fn assert_actions(report: &Value, expected: &[(&Value, &str)]) {
    let expected: BTreeMap<_, _> = expected
        .iter()
        .map(|(object, action)| (kind_and_name(object), action.to_string()))
        .collect();
    assert_eq!(actions(report), expected, "{report:#}");
}

#[track_caller]
fn assert_all(report: &Value, action: &str) {
    let actions = actions(report);
    assert!(
        !actions.is_empty() && actions.values().all(|seen| seen == action),
        "not all {action}: {report:#}"
    );
}

#[track_caller]
fn assert_says(text: &Value, words: &str) {
    assert!(
        text.as_str().is_some_and(|text| text.contains(words)),
        "{text} lacks {words:?}"
    );
}

/// An object with a merge patch applied.
fn with(object: &Value, patch: Value) -> Value {
    let mut object = object.clone();
    json_patch::merge(&mut object, &patch);
    object
}

fn annotated(object: &Value, annotations: Value) -> Value {
    with(object, json!({"metadata": {"annotations": annotations}}))
}

fn in_namespace(object: &Value, namespace: &str) -> Value {
    with(object, json!({"metadata": {"namespace": namespace}}))
}

fn object(api_version: &str, kind: &str, name: &str, body: Value) -> Value {
    with(
        &json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}}),
        body,
    )
}

fn namespace(name: &str) -> Value {
    object("v1", "Namespace", name, json!({}))
}

fn config_map(name: &str) -> Value {
    object(
        "v1",
        "ConfigMap",
        name,
        json!({"data": {"a": "1", "b": "2"}}),
    )
}

fn secret(name: &str, values: Value) -> Value {
    object("v1", "Secret", name, json!({"stringData": values}))
}

fn cluster_role() -> Value {
    let rules = json!([{"apiGroups": [""], "resources": ["pods"], "verbs": ["get"]}]);
    object(
        "rbac.authorization.k8s.io/v1",
        "ClusterRole",
        &unique("applied"),
        json!({"rules": rules}),
    )
}

fn deployment(name: &str) -> Value {
    objects::workload("Deployment", name)
}

/// Its one Pod gets the claim `data-<name>-0`.
fn stateful_set(name: &str) -> Value {
    let spec = json!({"serviceName": name, "volumeClaimTemplates": [claim("data")]});
    with(
        &objects::workload("StatefulSet", name),
        json!({"spec": spec}),
    )
}

fn job(name: &str, image: &str) -> Value {
    let mut job = objects::job(name);
    job["spec"]["template"]["spec"]["containers"][0]["image"] = image.into();
    job
}

/// A CRD in a group of its own, served as v1 and v2, and one object of its kind.
fn crd_and_widget() -> (Value, Value) {
    let group = format!("{}.example.com", unique("group"));
    let schema = json!({"openAPIV3Schema": {"type": "object", "properties": {"spec": {"type": "object", "properties": {"size": {"type": "integer"}}}}}});
    let version =
        |name, storage| json!({"name": name, "served": true, "storage": storage, "schema": schema});
    let spec = json!({"group": group, "scope": "Namespaced", "names": {"kind": "Widget", "plural": "widgets"}, "versions": [version("v1", true), version("v2", false)]});
    (
        object(
            "apiextensions.k8s.io/v1",
            "CustomResourceDefinition",
            &format!("widgets.{group}"),
            json!({"spec": spec}),
        ),
        object(
            &format!("{group}/v1"),
            "Widget",
            "widget",
            json!({"spec": {"size": 1}}),
        ),
    )
}

/// The writes among a relay's requests, as `METHOD path`.
fn writes(relay: &HttpRelay) -> Vec<String> {
    let requests = relay.requests().into_iter().filter(Relayed::is_write);
    requests
        .map(|request| format!("{} {}", request.method, request.path))
        .collect()
}

/// A relay that only watches.
fn watched(cluster: &Cluster) -> HttpRelay {
    HttpRelay::start(cluster, |_| Action::Pass)
}
