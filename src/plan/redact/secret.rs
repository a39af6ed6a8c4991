//! A Secret's values reach the API server and nothing else: no digest, message or diff.

use base64::Engine;
use serde_json::{Map, Value, json};

use crate::model::{
    ObjectExt,
    names::RECORD_ANNOTATION,
    scrub::{self, BASE64, MASK},
};

/// A field that is not listed may be a misspelt or misplaced `data`.
const SHOWN: [&str; 6] = [
    "apiVersion",
    "kind",
    "metadata",
    "type",
    "immutable",
    "data",
];
const SHOWN_METADATA: [&str; 7] = [
    "name",
    "generateName",
    "namespace",
    "labels",
    "annotations",
    "finalizers",
    "ownerReferences",
];
/// At any depth, these name something.
const NAMES: [&str; 4] = ["apiVersion", "kind", "name", "namespace"];

/// Moves `stringData` into `data`, where server-side apply can remove a key later. The values are
/// checked here because the API server's own complaint would quote them.
pub fn merge_string_data(secret: &mut Value) -> Result<(), String> {
    if !matches!(secret["type"], Value::Null | Value::String(_)) {
        return Err("type is not a string: check its indentation".to_owned());
    }
    if !matches!(secret["immutable"], Value::Null | Value::Bool(_)) {
        return Err("immutable must be true or false".to_owned());
    }
    let mut data = Map::new();
    for field in ["data", "stringData"] {
        let values = match secret.take_out(&[field]) {
            None | Some(Value::Null) => continue,
            Some(Value::Object(values)) => values,
            Some(_) => return Err(format!("{field} must be a map of keys to strings")),
        };
        for (key, value) in values {
            let bytes = match (field, value) {
                (_, Value::Null) => Vec::new(),
                ("stringData", Value::String(text)) => text.into_bytes(),
                (_, Value::String(text)) => {
                    BASE64.decode(text.replace(['\r', '\n'], "")).map_err(|_| {
                        format!("data.{key} is not base64: encode it, or move it to stringData")
                    })?
                }
                _ => return Err(format!("{field}.{key} is not a string: put it in quotes")),
            };
            data.insert(key, BASE64.encode(bytes).into());
        }
    }
    if !data.is_empty() {
        secret.put(&["data"], data);
    }
    Ok(())
}

/// The keys of a value, at every depth, and none of its text.
pub fn outline(value: &Value) -> Value {
    match value {
        Value::Object(map) => map
            .iter()
            .map(|(key, value)| (key.clone(), outline(value)))
            .collect(),
        Value::Array(items) => items.iter().map(outline).collect(),
        _ => Value::Null,
    }
}

/// Whether `live` has everything that `wanted` sets.
pub fn is_stored(wanted: &Value, live: &Value) -> bool {
    match wanted {
        Value::Object(map) => map.iter().all(|(key, value)| is_stored(value, &live[key])),
        _ => wanted == live,
    }
}

/// Hides the values of two versions of a Secret, still showing which of them differ.
pub fn mask<'a>(mut before: Option<&'a mut Value>, mut after: Option<&'a mut Value>) {
    let data = |secret: &Option<&mut Value>| {
        secret
            .as_ref()
            .map_or(Value::Null, |secret| secret["data"].clone())
    };
    let (old, new) = (data(&before), data(&after));
    for (secret, other, when) in [(&mut before, new, "before"), (&mut after, old, "after")] {
        let Some(secret) = secret else {
            continue;
        };
        mask_where(secret, "", |key, _| !SHOWN.contains(&key));
        mask_where(secret, "/metadata", |key, _| !SHOWN_METADATA.contains(&key));
        // Other deployers keep a copy of the object in an annotation.
        let quotes = [&secret["data"], &other].map(|data| scrub::quotes(&json!({"data": data})));
        mask_where(secret, "/metadata/annotations", |key, text| {
            (key != RECORD_ANNOTATION && quotes.iter().any(|quotes| quotes(text)))
                || ["\"data\"", "\"stringData\""]
                    .iter()
                    .any(|field| text.contains(field))
        });
        let values = secret.get_mut("data").and_then(Value::as_object_mut);
        for (key, value) in values.into_iter().flatten() {
            let differs = other.get(key).is_some_and(|other| other != value);
            *value = if differs {
                format!("{MASK} ({when})")
            } else {
                MASK.to_owned()
            }
            .into();
        }
    }
}

/// Hides Secrets' values where another object repeats them, as in a database's URL. A text that would
/// then look like that of the `other` version is marked with `when`.
pub fn mask_copies(value: &mut Value, other: &Value, when: &str) {
    match value {
        Value::String(text) => {
            let masked = scrub::field(text).into_owned();
            let hides_a_change = (other.as_str())
                .is_some_and(|other| other != text && scrub::field(other) == masked);
            *text = if hides_a_change {
                format!("{masked} ({when})")
            } else {
                masked
            };
        }
        Value::Array(items) => {
            for (at, item) in items.iter_mut().enumerate() {
                mask_copies(item, &other[at], when);
            }
        }
        Value::Object(fields) => {
            for (key, field) in fields
                .iter_mut()
                .filter(|(key, _)| !NAMES.contains(&key.as_str()))
            {
                mask_copies(field, &other[key], when);
            }
        }
        _ => {}
    }
}

fn mask_where(secret: &mut Value, pointer: &str, hides: impl Fn(&str, &str) -> bool) {
    let fields = secret.pointer_mut(pointer).and_then(Value::as_object_mut);
    for (key, value) in fields.into_iter().flatten() {
        if hides(key, value.text("")) {
            *value = MASK.into();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn string_data_wins_and_base64_is_made_canonical() {
        let mut secret =
            json!({"data": {"a": "b2\nxk", "b": "b2xk"}, "stringData": {"b": "new", "c": null}});
        merge_string_data(&mut secret).unwrap();
        assert_eq!(secret, json!({"data": {"a": "b2xk", "b": "bmV3", "c": ""}}));
    }

    #[test]
    fn a_malformed_value_is_named_but_not_quoted() {
        for (mut secret, expected) in [
            (json!({"data": {"k": "hunter2!"}}), "data.k is not base64"),
            (
                json!({"stringData": {"k": ["hunter2"]}}),
                "stringData.k is not a string",
            ),
            (json!({"data": "hunter2"}), "must be a map"),
        ] {
            let message = merge_string_data(&mut secret).unwrap_err();
            assert!(
                message.contains(expected) && !message.contains("hunter2"),
                "{message}"
            );
        }
    }

    #[test]
    fn a_diff_holds_no_value() {
        let mut before =
            json!({"data": {"same": "aHVudGVyMg==", "changed": "YQ==", "gone": "YQ=="}});
        let mut after = json!({"data": {"same": "aHVudGVyMg==", "changed": "Yg=="}});
        mask(Some(&mut before), Some(&mut after));
        assert_eq!(
            before["data"],
            json!({"same": "***", "changed": "*** (before)", "gone": "***"})
        );
        assert_eq!(
            after["data"],
            json!({"same": "***", "changed": "*** (after)"})
        );
    }
}
