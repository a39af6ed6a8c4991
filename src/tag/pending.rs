//! The ID of a custom resource that was left without the label, because its operator might copy a
//! new label into a pod template. Operators copy annotations too, but never `managedFields`, so the
//! ID is kept there, in the name of a field manager.

use std::borrow::Cow;

use json_patch::PatchOperation;
use serde_json::{Value, json};

use super::Object;
use crate::model::{InstanceId, marks::Marks, names::PENDING_MANAGER_PREFIX};

/// The ID that the resource's children get. It outranks the resource's label.
pub fn pending_id(object: &impl Marks) -> Option<InstanceId> {
    let id_in = |manager: Cow<str>| manager.strip_prefix(PENDING_MANAGER_PREFIX)?.parse().ok();
    object.managers().find_map(id_in)
}

/// The entry of `managedFields` that holds it. The API server drops an entry that owns nothing, and
/// merges old updates, so this one is an apply that owns a label which nobody writes.
pub fn pending_entry(id: &InstanceId, api_version: &str) -> Value {
    json!({
        "manager": format!("{PENDING_MANAGER_PREFIX}{id}"),
        "operation": "Apply",
        "apiVersion": api_version,
        "fieldsType": "FieldsV1",
        "fieldsV1": {"f:metadata": {"f:labels": {"f:earmark.dev/pending": {}}}},
    })
}

/// The patch that makes this a reviewed object's pending ID.
pub(super) fn set(object: &Object, id: &InstanceId) -> Option<PatchOperation> {
    if pending_id(object).as_ref() == Some(id) {
        return None;
    }
    let entries = object.managed_fields();
    let api_version = entries.first()?.api_version.as_deref()?;
    let is_pending = |name: &str| name.starts_with(PENDING_MANAGER_PREFIX);
    let held = (entries.iter()).position(|entry| entry.manager().is_some_and(is_pending));
    let (op, place) = match held {
        Some(index) => ("replace", index.to_string()),
        None => ("add", "-".to_owned()),
    };
    let path = format!("/metadata/managedFields/{place}");
    let value = pending_entry(id, api_version);
    serde_json::from_value(json!({"op": op, "path": path, "value": value})).ok()
}
