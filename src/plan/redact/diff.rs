//! Two versions of an object, reduced to what a person should compare.

use serde::Serialize;
use serde_json::Value;

use crate::{
    model::{ObjectExt, names::LAST_APPLIED_ANNOTATION},
    plan::redact::secret,
};

const BOOKKEEPING: [&str; 5] = [
    "creationTimestamp",
    "generation",
    "managedFields",
    "resourceVersion",
    "uid",
];

/// `None` on one side: the object is created or pruned.
#[derive(Clone, Debug, PartialEq)]
pub struct Difference {
    pub before: Option<Value>,
    pub after: Option<Value>,
}

/// One field that differs. A side that lacks it is left out.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct FieldChange {
    /// A JSON pointer. It is empty for a whole object that is created or pruned.
    pub path: String,
    #[serde(skip_serializing_if = "Value::is_null")]
    pub before: Value,
    #[serde(skip_serializing_if = "Value::is_null")]
    pub after: Value,
}

impl Difference {
    pub fn fields(&self) -> Vec<FieldChange> {
        let [before, after] =
            [&self.before, &self.after].map(|side| side.as_ref().unwrap_or(&Value::Null));
        let mut changes = Vec::new();
        add_changes(before, after, String::new(), &mut changes);
        changes
    }

    /// Safe to print.
    pub fn masked(&self) -> Self {
        let side = |own: &Option<Value>, other: &Option<Value>, when| {
            let mut own = own.clone()?;
            secret::mask_copies(&mut own, other.as_ref().unwrap_or(&Value::Null), when);
            Some(own)
        };
        Self {
            before: side(&self.before, &self.after, "before"),
            after: side(&self.after, &self.before, "after"),
        }
    }

    pub fn new(mut before: Option<Value>, mut after: Option<Value>) -> Self {
        let mut is_secret = false;
        for object in before.iter_mut().chain(&mut after) {
            is_secret |= object.group_kind().is_secret();
            strip(object);
            object.sort_all_objects();
        }
        if is_secret {
            secret::mask(before.as_mut(), after.as_mut());
        }
        Self { before, after }
    }

    /// Whether two versions differ only in their status and bookkeeping.
    pub fn is_none_between(before: &Value, after: &Value) -> bool {
        let [before, after] = [before, after].map(|object| {
            let mut object = object.clone();
            strip(&mut object);
            object
        });
        before == after
    }

    pub fn is_empty(&self) -> bool {
        self.before == self.after
    }
}

fn strip(object: &mut Value) {
    object.take_out(&["status"]);
    for field in BOOKKEEPING {
        object.take_out(&["metadata", field]);
    }
    // It repeats the object, a Secret's values included.
    object.take_out(&["metadata", "annotations", LAST_APPLIED_ANNOTATION]);
}

fn add_changes(before: &Value, after: &Value, path: String, changes: &mut Vec<FieldChange>) {
    match (before, after) {
        _ if before == after => {}
        (Value::Object(old), Value::Object(new)) => {
            for name in old
                .keys()
                .chain(new.keys().filter(|name| !old.contains_key(*name)))
            {
                let escaped = name.replace('~', "~0").replace('/', "~1");
                add_changes(
                    &before[name],
                    &after[name],
                    format!("{path}/{escaped}"),
                    changes,
                );
            }
        }
        (Value::Array(old), Value::Array(new)) if old.len() == new.len() => {
            for (at, (before, after)) in old.iter().zip(new).enumerate() {
                add_changes(before, after, format!("{path}/{at}"), changes);
            }
        }
        _ => changes.push(FieldChange {
            path,
            before: before.clone(),
            after: after.clone(),
        }),
    }
}
