//! An object at rest. As a [`Value`], the 7 bytes of `{"a":1}` take 280, so a run keeps its objects
//! as text and opens only those that it is working on.

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::{Map, Value, value::RawValue};

use super::{Kind, ObjectExt, scrub};

const HEAD: [&str; 3] = ["apiVersion", "kind", "type"];
const HEAD_METADATA: [&str; 6] = [
    "name",
    "generateName",
    "namespace",
    "labels",
    "annotations",
    "ownerReferences",
];

#[derive(Clone, Debug)]
pub struct Packed {
    head: Value,
    text: Box<RawValue>,
    values: usize,
}

impl Packed {
    /// Its kind, `type`, names, labels, annotations and owners, and nothing else.
    pub fn head(&self) -> &Value {
        &self.head
    }

    /// How many scalars, lists and maps it has. Its size when open follows that.
    pub fn values(&self) -> usize {
        self.values
    }

    pub fn open(&self) -> Value {
        let mut parser = serde_json::Deserializer::from_str(self.text.get());
        parser.disable_recursion_limit();
        Value::deserialize(&mut parser).unwrap_or_default()
    }

    pub fn open_if(&self, kind: Kind) -> Option<Value> {
        self.head.group_kind().is(kind).then(|| self.open())
    }

    pub fn edit(&mut self, change: impl FnOnce(&mut Value)) {
        let mut object = self.open();
        change(&mut object);
        *self = Self::from(&object);
    }
}

impl From<&Value> for Packed {
    fn from(object: &Value) -> Self {
        let copy = |from: &Value, fields: &[&str]| -> Map<_, _> {
            let field = |name: &&str| Some((name.to_string(), from.get(name)?.clone()));
            fields.iter().filter_map(field).collect()
        };
        let mut head = copy(object, &HEAD);
        let metadata = copy(&object["metadata"], &HEAD_METADATA);
        head.insert("metadata".to_owned(), metadata.into());
        Self {
            head: head.into(),
            text: serde_json::value::to_raw_value(object).unwrap_or_default(),
            values: count(object),
        }
    }
}

fn count(value: &Value) -> usize {
    1 + match value {
        Value::Array(items) => items.iter().map(count).sum(),
        Value::Object(fields) => fields.values().map(count).sum(),
        _ => 0,
    }
}

/// The order of keys does not count.
impl PartialEq for Packed {
    fn eq(&self, other: &Self) -> bool {
        self.head == other.head && self.open() == other.open()
    }
}

impl Serialize for Packed {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.text.serialize(serializer)
    }
}

/// This is how a revision's manifests come in, so here its Secrets become known to [`scrub`].
impl<'de> Deserialize<'de> for Packed {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let object = Value::deserialize(deserializer)?;
        scrub::learn(&object);
        Ok(Self::from(&object))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_object_opens_as_it_was_packed() {
        let deep = (0..200).fold(json!(0.1), |inner, _| json!([inner]));
        let object = json!({
            "kind": "A",
            "metadata": {"name": "a", "finalizers": ["f"]},
            "spec": {"z": u64::MAX, "a": "\u{2028}\"\0", "deep": deep, "none": null},
        });
        let packed = Packed::from(&object);
        assert_eq!(packed.open().to_string(), object.to_string());
        assert_eq!(serde_json::to_string(&packed).unwrap(), object.to_string());
        assert_eq!(
            packed.head(),
            &json!({"kind": "A", "metadata": {"name": "a"}})
        );
        assert_eq!(packed.values(), 211);
    }
}
