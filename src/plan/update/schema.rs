//! What a CRD's schema keeps of a custom resource. The API server prunes all else, whenever it
//! reads or writes one.

use std::sync::LazyLock;

use serde_json::{Value, json};

use crate::{
    model::ObjectExt,
    plan::update::fields::{Node, Owner, Part, Path, has_key},
};

const PRESERVES: &str = "x-kubernetes-preserve-unknown-fields";
static ANYTHING: LazyLock<Value> = LazyLock::new(|| json!({PRESERVES: true}));

#[derive(Clone, Copy)]
pub struct Schema<'a> {
    node: &'a Value,
    is_root: bool,
    /// An array that preserves unknown fields does so in its items.
    preserves: bool,
}

/// A value that one schema keeps and another prunes.
pub struct Pruned {
    pub path: Path,
    /// Whether nobody but earmark wrote it.
    pub is_ours: bool,
}

impl<'a> Schema<'a> {
    /// Of one entry of a CRD's `spec.versions`.
    pub fn of(crd: &'a Value, version: &'a Value) -> Self {
        let node = &version["schema"]["openAPIV3Schema"];
        if node.is_null() || crd["spec"]["preserveUnknownFields"] == true {
            return Self::new(&ANYTHING);
        }
        Self {
            is_root: true,
            ..Self::new(node)
        }
    }

    fn new(node: &'a Value) -> Self {
        Self {
            node,
            is_root: false,
            preserves: node[PRESERVES] == true,
        }
    }

    fn is_resource(self) -> bool {
        self.is_root || self.node["x-kubernetes-embedded-resource"] == true
    }

    fn field(self, name: &str) -> Option<Self> {
        if self.is_resource() && matches!(name, "apiVersion" | "kind" | "metadata") {
            return Some(Self::new(&ANYTHING));
        }
        let named = self.node["properties"].get(name);
        named.map(Self::new).or(self.other_fields())
    }

    fn other_fields(self) -> Option<Self> {
        match &self.node["additionalProperties"] {
            Value::Null | Value::Bool(false) => self.preserves.then(|| Self::new(&ANYTHING)),
            others => Some(Self::new(others)),
        }
    }

    fn item(self) -> Self {
        let mut item = Self::new(&self.node["items"]);
        item.preserves |= self.preserves;
        item
    }

    fn names(self) -> impl Iterator<Item = &'a String> {
        let fields = self.node["properties"].as_object();
        fields.into_iter().flat_map(|fields| fields.keys())
    }

    /// Whether `new` could prune something that this one keeps.
    pub fn is_narrowed_by(self, new: Self) -> bool {
        if self.node == new.node && self.preserves == new.preserves {
            return false;
        }
        let narrows = |old: Option<Self>, new: Option<Self>| {
            old.is_some_and(|old| new.is_none_or(|new| old.is_narrowed_by(new)))
        };
        let mut names = self.names().chain(new.names());
        let has_items = self.node["items"].is_object();
        (self.is_resource() && !new.is_resource() && !new.preserves)
            || names.any(|name| narrows(self.field(name), new.field(name)))
            || narrows(self.other_fields(), new.other_fields())
            || (has_items && self.item().is_narrowed_by(new.item()))
    }

    /// Whether a manifest has the fields and types that this schema asks for.
    pub fn fits(self, value: &Value) -> bool {
        let is = |name: &str| self.node["type"].as_str().is_none_or(|own| own == name);
        match value {
            Value::Null => true,
            Value::Bool(_) => is("boolean"),
            Value::String(_) => is("string"),
            Value::Number(_) => is("integer") || is("number"),
            Value::Array(items) => is("array") && items.iter().all(|item| self.item().fits(item)),
            Value::Object(fields) => {
                let fits = |(name, value): (&String, &Value)| {
                    value.is_null() || self.field(name).is_some_and(|field| field.fits(value))
                };
                let is_given = |name: &Value| {
                    let name = name.text("");
                    fields.contains_key(name) || !self.node["properties"][name]["default"].is_null()
                };
                is("object")
                    && fields.iter().all(fits)
                    && self.node.items("/required").iter().all(is_given)
            }
        }
    }

    /// The values of a resource that this schema keeps and `new` prunes. This schema's own defaults
    /// do not count, unless someone wrote them.
    pub fn pruned_by(self, new: Self, resource: &Value, writers: &Node) -> Vec<Pruned> {
        let mut found = Vec::new();
        self.walk(Some(new), resource, writers, Path::default(), &mut found);
        found
    }

    fn walk(
        self,
        new: Option<Self>,
        value: &Value,
        writers: &Node,
        path: Path,
        found: &mut Vec<Pruned>,
    ) {
        let nobody = Node::default();
        // Whoever wrote a map or a list as one value wrote all that is in it.
        let outer = if writers.is_leaf() { writers } else { &nobody };
        let is_default = *value == self.node["default"] && writers.writer() == Owner::Nobody;
        match value {
            Value::Null => {}
            _ if is_default && new.is_none() => {}
            Value::Object(fields) => {
                for (name, value) in fields {
                    let Some(old) = self.field(name) else {
                        continue;
                    };
                    let new = new.and_then(|new| new.field(name));
                    let writers = writers.fields.get(name).unwrap_or(outer);
                    let path = path.join(Part::Field(name.clone()));
                    old.walk(new, value, writers, path, found);
                }
            }
            Value::Array(items) => {
                for (at, item) in items.iter().enumerate() {
                    let keyed = writers.items.iter().find(|(key, _)| has_key(item, key));
                    let writers = keyed.map_or(outer, |(_, writers)| writers);
                    let path = path.join(Part::Item(at.into()));
                    (self.item()).walk(new.map(Self::item), item, writers, path, found);
                }
            }
            _ if new.is_some() => {}
            _ => found.push(Pruned {
                path,
                is_ours: writers.is_only_ours(),
            }),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::some_of;

    #[test]
    fn a_narrower_schema_prunes_what_it_no_longer_names() {
        let text = json!({"type": "string"});
        let map = |fields: Value| json!({"type": "object", "properties": fields});
        let list = |item: &Value| json!({"type": "array", "items": item});
        let (a, both) = (map(json!({"a": text})), map(json!({"a": text, "b": text})));
        let any = json!({"type": "object", PRESERVES: true});
        let texts = json!({"type": "object", "additionalProperties": text});
        let defaulted = map(json!({"a": text, "b": {"type": "string", "default": "2"}}));
        let (value, empty) = (json!({"a": "1", "b": "2"}), json!({"a": "1"}));
        for (old, new, value, narrows, expected) in [
            (&both, &a, &value, true, "b"),
            (&both, &a, &empty, true, ""),
            (&a, &both, &empty, false, ""),
            (&any, &a, &value, true, "b"),
            (&both, &any, &value, false, ""),
            (&texts, &a, &value, true, "b"),
            (&both, &texts, &value, false, ""),
            (&both, &text, &value, true, "a, b"),
            (&defaulted, &a, &value, true, ""),
            (&list(&both), &list(&a), &json!([value]), true, "[0].b"),
        ] {
            let case = format!("{old} to {new}");
            let [old, new] = [old, new].map(Schema::new);
            assert_eq!(old.is_narrowed_by(new), narrows, "{case}");
            assert_eq!(
                new.fits(value),
                expected.is_empty() && old.node != &defaulted
            );
            let pruned = old.pruned_by(new, value, &Node::default());
            let paths = pruned.iter().map(|pruned| &pruned.path);
            assert_eq!(some_of(paths), expected, "{case}");
        }
    }
}
