//! Two versions of an object, reduced to what a person should compare.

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

/// `None` on one side: the object is created or pruned. Safe to print.
#[derive(Clone, Debug, PartialEq)]
pub struct Difference {
    pub before: Option<Value>,
    pub after: Option<Value>,
}

impl Difference {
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
