//! The decision without a cluster. `tests/cluster/webhook` runs the same rules on a real one.

mod evidence;
mod placement;
mod properties;
mod sources;
mod updates;

use serde_json::{Value, json};

use super::*;
use crate::model::{ObjectExt, names::DEFAULT_LABEL_KEY as KEY};

const TEMPLATE: &str = "/spec/template";

/// A write to the namespace `shop`, with its context.
#[derive(Clone, Debug, Default)]
struct Case {
    object: Value,
    old: Option<Value>,
    subresource: &'static str,
    control_plane: bool,
    is_operator: bool,
    identities: Vec<&'static str>,
    manager: &'static str,
    mode: NamespaceMode,
    account: Option<&'static str>,
    owner: Owner,
    owners_id: Option<&'static str>,
    linked_id: Option<&'static str>,
    is_cluster_scoped: bool,
    settings: Settings,
}

impl Case {
    fn create(object: Value) -> Self {
        Self {
            object,
            ..Self::default()
        }
    }

    fn update(old: &Value, object: &Value) -> Self {
        Self {
            old: Some(old.clone()),
            ..Self::create(object.clone())
        }
    }

    fn bound(mut self, id: &str) -> Self {
        self.mode.binding = Some(id.into());
        self
    }

    fn auto(mut self) -> Self {
        self.mode.auto = true;
        self
    }

    fn by(self, manager: &'static str) -> Self {
        Self { manager, ..self }
    }

    fn by_control_plane(mut self) -> Self {
        self.control_plane = true;
        self
    }

    /// Gives the object a controller owner that has this ID and selector.
    fn owned(mut self, id: Option<&str>, selector: Value) -> Self {
        let reference = json!([{"name": "owner", "controller": true}]);
        self.object.put(&["metadata", "ownerReferences"], reference);
        let text = json!({"spec": {"selector": selector}}).to_string();
        let owner = serde_json::from_str(&text).unwrap();
        self.owner = Owner::Found {
            id: id.map(|id| OwnerId {
                id: id.parse().unwrap(),
                unguarded: false,
            }),
            marked: None,
            selector: Selector::of_children(("apps", "ReplicaSet"), &owner, KEY),
        };
        self
    }

    fn decide(&self) -> Decision {
        let (text, old) = (self.object.to_string(), json!(self.old).to_string());
        let old: Option<Object> = serde_json::from_str(&old).unwrap();
        let kind = self.object.group_kind();
        let identities = self.identities.iter().map(|&id| Text(id.into()));
        let request = &Request {
            kind: kind.pair(),
            namespace: if self.is_cluster_scoped { "" } else { "shop" },
            subresource: self.subresource,
            object: &serde_json::from_str(&text).unwrap(),
            old: old.as_ref(),
            control_plane: self.control_plane,
            account: self.is_operator.then_some("shop:operator"),
            identity_claims: &identities.collect::<Vec<_>>(),
            field_manager: self.manager,
        };
        let context = &Context {
            namespace: self.mode.clone(),
            account_binding: self.account.map(str::to_owned),
            owner: self.owner.clone(),
            owners_id: self.owners_id.map(|id| id.parse().unwrap()),
            linked_id: self.linked_id.map(|id| id.parse().unwrap()),
        };
        decide(&Facts { request, context }, &self.settings)
    }

    /// The object once it is patched.
    #[track_caller]
    fn stored(&self) -> Value {
        let mut object = self.object.clone();
        match self.decide() {
            Decision::Tag(tag) => json_patch::patch(&mut object, &tag.edits).unwrap(),
            Decision::Untag(edits) => json_patch::patch(&mut object, &edits).unwrap(),
            Decision::Skip(_) => {}
            Decision::Refuse(refusal) => panic!("refused: {refusal}"),
        }
        object
    }

    /// `ID from SOURCE`, or `skipped` or `refused`; then the reason, if there is one.
    fn verdict(&self) -> String {
        let decision = self.decide();
        let [decided, source, reason] = decision.names();
        let verdict = match &decision {
            Decision::Tag(tag) => format!("{} from {source}", tag.id),
            _ => decided.to_owned(),
        };
        match reason {
            "none" => verdict,
            reason => format!("{verdict}: {reason}"),
        }
    }
}

fn object(api_version: &str, kind: &str, spec: Value) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": "web"}, "spec": spec})
}

fn plain(kind: &str) -> Value {
    object("v1", kind, Value::Null)
}

fn template() -> Value {
    json!({"metadata": {"labels": {"app": "web"}}, "spec": {"containers": []}})
}

fn workload(api_version: &str, kind: &str) -> Value {
    let spec = json!({"selector": {"matchLabels": {"app": "web"}}, "template": template()});
    object(api_version, kind, spec)
}

fn deployment() -> Value {
    workload("apps/v1", "Deployment")
}

/// Labels what is at `pointer`: the object for `""`, or a template.
fn with_id(mut object: Value, pointer: &str, id: &str) -> Value {
    let target = object.pointer_mut(pointer).unwrap();
    target.put(&["metadata", "labels", KEY], id);
    object
}

fn tagged(object: Value, id: &str) -> Value {
    with_id(with_id(object, "", id), TEMPLATE, id)
}

/// Kubernetes gives a Job or ReplicationController that has no labels its template's.
fn defaulted(mut object: Value) -> Value {
    let own = object["metadata"]["labels"].as_object();
    let inherited = object["spec"]["template"]["metadata"]["labels"].clone();
    let inherits = matches!(object.text("/kind"), "Job" | "ReplicationController");
    if inherits && own.is_none_or(|own| own.is_empty()) && inherited.is_object() {
        object.put(&["metadata", "labels"], inherited);
    }
    object
}

fn without_key() -> Value {
    json!({"matchExpressions": [{"key": KEY, "operator": "DoesNotExist"}]})
}
