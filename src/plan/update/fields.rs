//! An object's `managedFields` as one tree, which says who wrote each field.

use std::{collections::BTreeMap, fmt};

use serde_json::{Map, Value};

use crate::{
    model::{Metadata, ObjectExt, names::LAST_APPLIED_ANNOTATION, printable},
    plan::remove::kept,
};

/// kubectl writes these for its own purposes.
const NO_EDITS: [&str; 2] = ["kubectl.kubernetes.io/restartedAt", LAST_APPLIED_ANNOTATION];
/// Each key of these stands alone, whoever made the map.
const SHARED_MAPS: [&str; 3] = ["metadata", "labels", "annotations"];

/// Of several who wrote one field, the last in this order counts.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Owner {
    /// The API server defaulted or allocated it, or admission set it.
    Nobody,
    Ours,
    /// A person, through this field manager.
    Edit(String),
    Other(String),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Part {
    Field(String),
    /// Of a list: the key fields of an item, or the item itself if it is no map.
    Item(Value),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Path(pub Vec<Part>);

#[derive(Debug, Default)]
pub struct Node {
    /// Who wrote this very field.
    members: Vec<Owner>,
    /// Who wrote it or anything in it.
    within: Vec<Owner>,
    pub fields: BTreeMap<String, Node>,
    pub items: Vec<(Value, Node)>,
}

impl Owner {
    /// Of one entry of `managedFields`.
    pub fn of(entry: &Value, manager: &str) -> Self {
        let name = entry.text("/manager");

        match entry.text("/subresource") {
            "" if name == manager => Self::Ours,
            "" if crate::model::is_by_hand(name) => Self::Edit(name.to_owned()),
            _ => Self::Other(name.to_owned()),
        }
    }
}

impl fmt::Display for Owner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Nobody => f.write_str("admission"),
            Self::Ours => f.write_str("earmark"),
            Self::Edit(name) | Self::Other(name) => f.write_str(&printable(name)),
        }
    }
}

pub fn entries(live: &Metadata) -> Vec<Value> {
    let entries = live.writers();
    entries
        .flat_map(|entry| serde_json::from_str(entry.raw))
        .collect()
}

/// A finalizer or a keep mark protects the object, so reverting edits must not take it away.
fn is_no_edit(name: &str) -> bool {
    NO_EDITS.contains(&name) || name == "finalizers" || kept::is_mark_key(name)
}

impl Node {
    pub fn of(managed_fields: &[Value], manager: &str) -> Self {
        let mut root = Self::default();
        for entry in managed_fields {
            root.add(&entry["fieldsV1"], &Owner::of(entry, manager));
        }
        root
    }

    fn add(&mut self, fields: &Value, owner: &Owner) {
        let Some(fields) = fields.as_object() else {
            return;
        };
        self.within.push(owner.clone());
        if fields.is_empty() || fields.contains_key(".") {
            self.members.push(owner.clone());
        }
        for (key, inner) in fields {
            match (Part::parse(key), owner) {
                (Some(Part::Field(name)), Owner::Edit(by)) if is_no_edit(&name) => {
                    let child = self.fields.entry(name).or_default();
                    child.add(inner, &Owner::Other(by.clone()));
                }
                (Some(Part::Field(name)), _) => {
                    self.fields.entry(name).or_default().add(inner, owner)
                }
                (Some(Part::Item(key)), _) => {
                    let at = self.items.iter().position(|(known, _)| *known == key);
                    let at = at.unwrap_or_else(|| {
                        self.items.push((key, Self::default()));
                        self.items.len() - 1
                    });
                    self.items[at].1.add(inner, owner);
                }
                _ => {}
            }
        }
    }

    /// Whether someone wrote it as one value.
    pub fn is_leaf(&self) -> bool {
        !self.members.is_empty() && self.fields.is_empty() && self.items.is_empty()
    }

    /// Whose the field is as a whole, or `None` if that depends on the part.
    pub fn owner(&self, path: &Path) -> Option<Owner> {
        let is_one_strangers = matches!(&self.within[..], [Owner::Edit(_) | Owner::Other(_)]);
        let is_whole = match path.0.last()? {
            Part::Item(_) => true,
            Part::Field(name) if SHARED_MAPS.contains(&name.as_str()) => false,
            Part::Field(_) => self.is_leaf() || (is_one_strangers && self.items.is_empty()),
        };
        is_whole.then(|| self.writer())
    }

    pub fn is_only_ours(&self) -> bool {
        !self.within.is_empty() && self.within.iter().all(|owner| *owner == Owner::Ours)
    }

    pub fn writer(&self) -> Owner {
        let writer = self.members.iter().max().or(self.within.iter().max());
        writer.cloned().unwrap_or(Owner::Nobody)
    }
}

/// Whether a list's item has this key. A manifest may leave a key field to its default.
pub fn has_key(item: &Value, key: &Value) -> bool {
    let agrees = |(name, value): (&String, &Value)| match &item[name] {
        Value::Null => name != "protocol" || value == "TCP",
        own => own == value,
    };
    (key.as_object()).map_or(item == key, |fields| fields.iter().all(agrees))
}

/// The key of an item, with the fields that another key of its list has.
pub fn key_like(item: &Value, sample: &Value) -> Value {
    let pick = |fields: &Map<String, Value>| -> Value {
        let own = fields.keys().map(|name| (name.clone(), item[name].clone()));
        own.collect()
    };
    sample.as_object().map_or_else(|| item.clone(), pick)
}

impl Part {
    /// From a key in `fieldsV1`.
    pub fn parse(key: &str) -> Option<Self> {
        match key.split_once(':')? {
            ("f", name) => Some(Self::Field(name.to_owned())),
            ("k" | "v", text) => Some(Self::Item(serde_json::from_str(text).unwrap_or_default())),
            _ => None,
        }
    }

    pub fn find<'a>(&self, parent: &'a Value) -> Option<&'a Value> {
        match self {
            Self::Field(name) => parent.get(name).filter(|value| !value.is_null()),
            Self::Item(key) => parent.as_array()?.iter().find(|item| has_key(item, key)),
        }
    }
}

impl Path {
    pub fn find<'a>(&self, object: &'a Value) -> Option<&'a Value> {
        (self.0.iter()).try_fold(object, |parent, part| part.find(parent))
    }

    pub fn join(&self, part: Part) -> Self {
        Self(self.0.iter().cloned().chain([part]).collect())
    }

    /// Its fields, without the items between them.
    pub fn names(&self) -> Vec<&str> {
        let names = self.0.iter().filter_map(|part| match part {
            Part::Field(name) => Some(name.as_str()),
            Part::Item(_) => None,
        });
        names.collect()
    }
}

/// `spec.ports[port=80,protocol=TCP].name`
impl fmt::Display for Path {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let plain = |value: &Value| (value.as_str()).map_or_else(|| value.to_string(), Into::into);
        let mut text = String::new();
        for part in &self.0 {
            text += &match part {
                Part::Field(name) if text.is_empty() => name.clone(),
                Part::Field(name) => format!(".{name}"),
                Part::Item(Value::Object(key)) => {
                    let each = (key.iter()).map(|(name, value)| format!("{name}={}", plain(value)));
                    format!("[{}]", each.collect::<Vec<_>>().join(","))
                }
                Part::Item(value) => format!("[{}]", plain(value)),
            };
        }
        f.write_str(&printable(&text))
    }
}
