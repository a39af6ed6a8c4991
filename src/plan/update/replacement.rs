//! The whole object that an upgrade should end with: the manifest, and those of the stored object's
//! other fields that are to stay. What it leaves out, the API server defaults as it does on a create.

use serde_json::{Value, json};

use crate::{
    model::{GroupKind, Kind, ObjectExt, Trait},
    plan::update::{
        defaults,
        fields::{Node, Owner, Part, Path, has_key, key_like},
    },
};

#[derive(Clone, Copy, Debug, Default)]
pub struct Rules<'a> {
    pub manager: &'a str,
    pub reverts_edits: bool,
    pub is_autoscaled: bool,
    /// The managed fields are incomplete, so a field without an owner may be anyone's.
    pub keeps_unowned: bool,
    /// The live object's managed fields. A dry run forgets those of a version that is no longer served.
    pub live_fields: &'a [Value],
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum FieldAction {
    Stays,
    /// Another manager's, or admission's. It stays, unless it blocks the manifest and may go.
    Theirs(Owner),
    /// A built-in kind's own default. It goes unless a create would get it too.
    Leftover,
    Goes,
}

/// A field of the stored object that the manifest does not set.
#[derive(Clone, Debug)]
pub struct Extra {
    pub path: Path,
    pub action: FieldAction,
}

pub struct Replacement<'a> {
    manifest: &'a Value,
    stored: &'a Value,
    tree: Node,
    managed_fields: Vec<Value>,
    pub extras: Vec<Extra>,
}

type Keep<'a> = &'a mut dyn FnMut(&Path, Owner) -> bool;

impl<'a> Replacement<'a> {
    pub fn new(
        manifest: &'a Value,
        stored: &'a Value,
        mut managed_fields: Vec<Value>,
        mut rules: Rules<'_>,
    ) -> Self {
        let is_lost = |entry: &&Value| {
            Owner::of(entry, rules.manager) == Owner::Ours
                && entry["apiVersion"] != stored["apiVersion"]
        };
        let lost = rules.live_fields.iter().filter(is_lost);
        let known: Vec<_> = managed_fields.iter().chain(lost).cloned().collect();
        let tree = Node::of(&known, rules.manager);
        // Another version may have other names for the fields that someone else wrote.
        rules.keeps_unowned |= managed_fields.iter().any(|entry| {
            let is_body = |key: &String| key != "f:metadata" && key != "f:status";
            entry["apiVersion"] != stored["apiVersion"]
                && entry.text("/subresource").is_empty()
                && match Owner::of(entry, rules.manager) {
                    Owner::Edit(_) => !rules.reverts_edits,
                    owner => owner != Owner::Ours,
                }
                && (entry["fieldsV1"].as_object()).is_some_and(|top| top.keys().any(is_body))
        });
        // An apply cannot follow one in a version that lacks its fields, so earmark's entry moves on too.
        for entry in &mut managed_fields {
            if Owner::of(entry, rules.manager) == Owner::Ours {
                entry["apiVersion"] = stored["apiVersion"].clone();
            }
        }
        if rules.reverts_edits {
            managed_fields
                .retain(|entry| !matches!(Owner::of(entry, rules.manager), Owner::Edit(_)));
        }
        let mut extras = Vec::new();
        let mut note = |path: &Path, owner: Owner| {
            extras.push(Extra {
                path: path.clone(),
                action: action(manifest, stored, path, owner, rules),
            });
            false
        };
        merge(Some(manifest), stored, &tree, &Path::default(), &mut note);
        Self {
            manifest,
            stored,
            tree,
            managed_fields,
            extras,
        }
    }

    /// If the stored object is a dry run's result: drops what that run gave it, since the addresses and
    /// node ports of a dry run are made up.
    pub fn allocated_as_in(mut self, live: &Value) -> Self {
        for Extra { path, action } in &mut self.extras {
            let is_allocated = *action == FieldAction::Stays
                && self.stored.group_kind().is(Kind::Service)
                && path.names().first() == Some(&"spec");
            if is_allocated && path.find(live) != path.find(self.stored) {
                *action = FieldAction::Goes;
            }
        }
        self
    }

    /// For each extra, whether it stays as far as is known without asking the server.
    pub fn usual(&self) -> Vec<bool> {
        let stays =
            |extra: &Extra| matches!(extra.action, FieldAction::Stays | FieldAction::Theirs(_));
        self.extras.iter().map(stays).collect()
    }

    /// The extras that others set, each with its position.
    pub fn theirs(&self) -> impl Iterator<Item = (usize, &Path, &Owner)> {
        (self.extras.iter().enumerate()).filter_map(|(at, extra)| match &extra.action {
            FieldAction::Theirs(owner) => Some((at, &extra.path, owner)),
            _ => None,
        })
    }

    /// With the extras that are marked in `kept`.
    pub fn build(&self, kept: &[bool]) -> Value {
        let mut kept = kept.iter();
        let mut keep = |_: &Path, _: Owner| kept.next() == Some(&true);
        let (manifest, root) = (Some(self.manifest), Path::default());
        let mut object =
            merge(manifest, self.stored, &self.tree, &root, &mut keep).unwrap_or_default();
        object.put(&["metadata", "managedFields"], self.managed_fields.clone());
        // An update that names no policy keeps the stored one, where a create gets the default.
        let spec = &object["spec"];
        if object.group_kind().is(Kind::Service)
            && spec["ipFamilyPolicy"].is_null()
            && spec["type"] != "ExternalName"
        {
            let selects = spec["selector"]
                .as_object()
                .is_some_and(|own| !own.is_empty());
            let policy = match spec["clusterIP"] == "None" && !selects {
                true => "RequireDualStack",
                false => "SingleStack",
            };
            object.put(&["spec", "ipFamilyPolicy"], policy);
        }
        object
    }

    /// The positions of the leftovers that a replacement's result lacks or has changed.
    pub fn lost(&self, result: Option<&Value>) -> Vec<usize> {
        let is_lost = |at: &usize| {
            let Extra { path, action } = &self.extras[*at];
            *action == FieldAction::Leftover
                && result.is_none_or(|result| path.find(result) != path.find(self.stored))
        };
        (0..self.extras.len()).filter(is_lost).collect()
    }

    /// Whether a lost leftover comes from admission on a create, which an update does not repeat.
    /// Its value may be a new one each time. If no create could be tried, what would vanish may.
    pub fn comes_with_create(
        &self,
        at: usize,
        result: Option<&Value>,
        fresh: Option<&Value>,
    ) -> bool {
        let path = &self.extras[at].path;
        let vanishes = result.is_some_and(|result| path.find(result).is_none());
        match fresh.map(|fresh| path.find(fresh)) {
            Some(None) => false,
            Some(value) => vanishes || value == path.find(self.stored),
            None => match path.names()[..] {
                [.., "serviceAccount" | "serviceAccountName"] | ["data", ..] => false,
                _ => vanishes,
            },
        }
    }
}

/// A pod's deprecated `serviceAccount`. The server copies it to `serviceAccountName` and back.
pub fn is_service_account_alias(names: &[&str]) -> bool {
    names.ends_with(&["template", "spec", "serviceAccount"])
}

/// The API server accepts this update, and changes nothing.
pub fn needs_an_address(manifest: &Value, stored: &Value) -> bool {
    stored.group_kind().is(Kind::Service)
        && stored["spec"]["clusterIP"] == "None"
        && manifest.text("/spec/clusterIP").is_empty()
        && manifest.items("/spec/clusterIPs").is_empty()
        && manifest["spec"]["type"] != "ExternalName"
}

fn action(
    manifest: &Value,
    stored: &Value,
    path: &Path,
    owner: Owner,
    rules: Rules<'_>,
) -> FieldAction {
    let kind = &stored.group_kind();
    let names = path.names();
    let is_default = || {
        let is_field = matches!(path.0.last(), Some(Part::Field(_)));
        let is_empty = path.find(stored).is_none_or(|value| *value == json!({}));
        !kind.is_custom() && is_field && (is_empty || defaults::has_default(&names))
    };
    match (owner, &names[..]) {
        (_, ["status", ..]) | (Owner::Other(_), ["metadata", ..]) => FieldAction::Stays,
        (_, ["spec", "replicas"]) if rules.is_autoscaled => FieldAction::Stays,
        (_, names) if is_service_account_alias(names) && !kind.is_custom() => FieldAction::Leftover,
        (Owner::Edit(_), _) if rules.reverts_edits => FieldAction::Goes,
        (owner @ (Owner::Edit(_) | Owner::Other(_)), _) => FieldAction::Theirs(owner),
        (Owner::Ours, _) => FieldAction::Goes,
        (Owner::Nobody, names) if rules.keeps_unowned || is_allocated(kind, manifest, names) => {
            FieldAction::Stays
        }
        (Owner::Nobody, _) if is_default() => FieldAction::Leftover,
        (Owner::Nobody, _) => FieldAction::Theirs(Owner::Nobody),
    }
}

/// Whether a field without an owner was given to this one object, and is no default.
fn is_allocated(kind: &GroupKind, manifest: &Value, names: &[&str]) -> bool {
    match (kind.known(), names) {
        (_, ["metadata", ..] | [.., "metadata", "labels" | "annotations", _]) => true,
        (_, ["spec", "replicas"] | [.., "caBundle"]) | (Kind::Job, ["spec", "selector", ..]) => {
            true
        }
        (Kind::Service, [.., "clusterIP" | "clusterIPs"]) => true,
        // Without an address, they follow from the selector and the policy.
        (Kind::Service, [.., "ipFamilies"]) => manifest["spec"]["clusterIP"] != "None",
        (Kind::Service, [.., "nodePort" | "healthCheckNodePort"]) => true,
        (Kind::Pod, ["spec", "serviceAccount" | "serviceAccountName"]) => false,
        (known, _) => known == Kind::Pod || kind.has(Trait::HoldsData),
    }
}

/// What is wanted at `path`, with the extras in it that `keep` takes. `keep` is asked about the same
/// ones in the same order, whatever it answers.
fn merge(
    wanted: Option<&Value>,
    stored: &Value,
    node: &Node,
    path: &Path,
    keep: Keep<'_>,
) -> Option<Value> {
    let unowned = Node::default();
    if wanted.is_none()
        && let Some(owner) = node.owner(path)
    {
        return keep(path, owner).then(|| stored.clone());
    }
    // As in a server-side apply, a map that the manifest drops takes its defaults along.
    let is_metadata = path.names().contains(&"metadata");
    if wanted.is_none() && node.is_only_ours() && !is_metadata {
        return keep(path, Owner::Ours).then(|| stored.clone());
    }
    let is_set = path.names() == ["metadata", "finalizers"];
    let is_atomic = node.is_leaf() && wanted.is_some_and(|wanted| *wanted != json!({}));
    match (wanted, stored) {
        (None | Some(Value::Object(_)), Value::Object(fields))
            if !fields.is_empty() && !is_atomic =>
        {
            let mut merged = wanted
                .and_then(Value::as_object)
                .cloned()
                .unwrap_or_default();
            for (name, value) in fields {
                let own = wanted.and_then(|wanted| wanted.get(name));
                let node = node.fields.get(name).unwrap_or(&unowned);
                let path = path.join(Part::Field(name.clone()));
                let value = merge(own, value, node, &path, keep);
                merged.extend(value.map(|value| (name.clone(), value)));
            }
            (wanted.is_some() || !merged.is_empty()).then_some(merged.into())
        }
        (None | Some(Value::Array(_)), Value::Array(items)) if is_set || !node.items.is_empty() => {
            let own = wanted.map_or(&[][..], |wanted| wanted.items(""));
            let sample = node.items.first().map_or(&Value::Null, |(key, _)| key);
            let mut merged: Vec<_> = own
                .iter()
                .cloned()
                .enumerate()
                .map(|(at, item)| (Some(at), item))
                .collect();
            // Someone else's item stays behind the one that it follows.
            let mut next = 0;
            for item in items {
                let key = key_like(item, sample);
                let known = node.items.iter().find(|(known, _)| *known == key);
                let node = known.map_or(&unowned, |(_, node)| node);
                let at = own.iter().position(|own| has_key(own, &key));
                let path = path.join(Part::Item(key));
                let Some(item) = merge(at.map(|at| &own[at]), item, node, &path, keep) else {
                    continue;
                };
                match merged
                    .iter()
                    .position(|(from, _)| at.is_some() && *from == at)
                {
                    Some(place) => (merged[place].1, next) = (item, place),
                    None => merged.insert(next, (None, item)),
                }
                next += 1;
            }
            let merged: Vec<_> = merged.into_iter().map(|(_, item)| item).collect();
            (wanted.is_some() || !merged.is_empty()).then_some(merged.into())
        }
        (Some(wanted), _) => Some(wanted.clone()),
        (None, _) => keep(path, node.writer()).then(|| stored.clone()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn of_unowned_fields_only_a_built_in_kinds_default_goes() {
        for (api_version, parent, name, goes) in [
            ("apps/v1", "spec", "revisionHistoryLimit", true),
            ("apps/v1", "spec", "priorityClassName", false),
            ("apps/v1", "nodeSelector", "type", false),
            ("v1", "data", "user", false),
            ("a.test/v1", "spec", "revisionHistoryLimit", false),
        ] {
            let manifest = json!({"apiVersion": api_version, "kind": "Deployment"});
            let mut stored = manifest.clone();
            stored.put(&[parent, name], 1);
            let replacement = Replacement::new(&manifest, &stored, Vec::new(), Rules::default());
            assert_eq!(replacement.usual(), [!goes], "{stored}");
        }
    }

    #[test]
    fn the_manifest_and_what_others_own_stay() {
        let env = |names: &str| {
            let items: Vec<_> = names.chars().map(|name| json!({"name": name})).collect();
            json!({"env": items})
        };
        let variable = |name: &str| json!({"f:env": {format!(r#"k:{{"name":"{name}"}}"#): {".": {}, "f:name": {}}}});
        let (nothing, field) = (json!({}), json!({"f:a": {}}));
        let (scalar, nested) = (json!({"a": 1}), json!({"a": {"b": 1}}));
        let inner = json!({"f:a": {"f:b": {}}});
        let (other, replicas) = (json!({"a": {"c": 1}}), json!({"replicas": 3}));
        // The manifest's spec, the stored one, who wrote what of it, and the result without and with a revert.
        for (manifest, stored, manager, fields, usual, reverted) in [
            (&nothing, &scalar, "earmark/a", &field, &nothing, &nothing),
            (&nothing, &scalar, "operator", &field, &scalar, &scalar),
            (&nothing, &scalar, "kubectl-edit", &field, &scalar, &nothing),
            (&nothing, &nested, "operator", &nothing, &nested, &nested),
            (&nothing, &nested, "earmark/a", &inner, &nothing, &nothing),
            (
                &nothing,
                &replicas,
                "earmark/a",
                &field,
                &replicas,
                &replicas,
            ),
            (&other, &nested, "kubectl-edit", &field, &other, &other),
            (
                &env("CA"),
                &env("ABC"),
                "kubectl-set",
                &variable("B"),
                &env("CAB"),
                &env("CA"),
            ),
            (
                &env("AA"),
                &env("BA"),
                "operator",
                &variable("B"),
                &env("BAA"),
                &env("BAA"),
            ),
        ] {
            let object =
                |spec: &Value| json!({"apiVersion": "a.test/v1", "kind": "A", "spec": spec});
            let (manifest, stored) = (object(manifest), object(stored));
            let entry = json!({"manager": manager, "apiVersion": "a.test/v1", "fieldsV1": {"f:spec": fields}});
            for (reverts_edits, expected) in [(false, usual), (true, reverted)] {
                let rules = Rules {
                    manager: "earmark/a",
                    reverts_edits,
                    ..Rules::default()
                };
                let replacement = Replacement::new(&manifest, &stored, vec![entry.clone()], rules);
                let built = replacement.build(&replacement.usual());
                assert_eq!(
                    &built["spec"], expected,
                    "{manifest} over {stored}, {entry}"
                );
            }
        }
    }
}
