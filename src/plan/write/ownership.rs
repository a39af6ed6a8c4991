//! Whose an existing object is, and how to take one over.

use serde_json::{Value, json};

use crate::{
    model::{
        GroupKind, InstanceId, Metadata, ObjectExt, Settings,
        names::{CLAIM_MANAGER_PREFIX, LAST_APPLIED_ANNOTATION, RECORD_ANNOTATION},
        record::{Entry, Record},
    },
    plan::write::deployers::{self, UNKNOWN_WRITER, with_keys_as_data},
    tag,
};

const REPLICAS: [&str; 2] = ["f:spec", "f:replicas"];

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Ownership {
    Ours,
    Unclaimed,
    /// It names the record of this ID in this namespace.
    Recorded(String, InstanceId),
    /// It carries this other ID, and names no record.
    Labelled(String),
}

/// Whose an object of the bundle is. One that names the record but is not in it was kept by a
/// delete, or lost its record, and may rejoin. Controllers copy annotations to their children.
pub fn of(live: &Metadata, entry: Option<&Entry>, record: &Record) -> Ownership {
    let named = live
        .annotation(RECORD_ANNOTATION)
        .and_then(Record::parse_address);
    let label = live
        .label(&record.label_key)
        .filter(|id| *id != record.instance.as_str());
    match (named, label) {
        _ if record.adopting.contains(&live.uid) => Ownership::Ours,
        (Some((namespace, id)), _) if namespace != record.namespace || id != record.instance => {
            Ownership::Recorded(namespace.to_owned(), id)
        }
        (Some(_), _) if entry.is_some() || live.controller().is_none() => Ownership::Ours,
        (_, Some(id)) => Ownership::Labelled(id.to_owned()),
        _ if entry.is_some_and(|entry| entry.uid == live.uid) => Ownership::Ours,
        _ => Ownership::Unclaimed,
    }
}

/// Whether the live object of an inventory entry may be deleted.
pub fn is_member(live: &Metadata, record: &Record) -> bool {
    live.annotation(RECORD_ANNOTATION) == Some(&record.address())
        || record.adopting.contains(&live.uid)
}

/// The metadata that makes this version of an object a member, as a merge patch.
pub fn joining(kind: &GroupKind, version: &str, record: &Record, settings: &Settings) -> Value {
    let mut metadata =
        json!({"resourceVersion": version, "annotations": {RECORD_ANNOTATION: record.address()}});
    if tag::is_taggable(kind, settings) {
        metadata.put(&["labels", &record.label_key], record.instance.as_str());
    }
    metadata
}

/// The Helm release that an object is part of. A chart's objects under a record only carry its marks.
pub fn helm_release(live: &Metadata) -> Option<(&str, &str)> {
    tag::marked_release(live).filter(|_| live.annotation(RECORD_ANNOTATION).is_none())
}

/// The manifest that kubectl, or a tool like it, last applied client-side.
pub fn last_applied(live: &Value) -> Option<Value> {
    serde_json::from_str(live.annotation(LAST_APPLIED_ANNOTATION)?).ok()
}

/// The managed fields with those of `live`'s deployer handed to `manager`, so that what its manifest
/// leaves out is removed. `earlier` is Helm's stored manifest. `None` if there is nothing to hand over.
pub fn adopt_managed_fields(
    managed_fields: &[Value],
    manager: &str,
    live: &Value,
    manifest: &Value,
    earlier: Option<&Value>,
) -> Option<Vec<Value>> {
    let is_claim = |entry: &Value| {
        entry.text("/subresource").is_empty()
            && entry.text("/manager").starts_with(CLAIM_MANAGER_PREFIX)
    };
    let (taken, mut others): (Vec<Value>, Vec<Value>) =
        (managed_fields.iter().cloned()).partition(|entry| {
            is_claim(entry) || deployers::is_deployer(entry, manager, live, manifest)
        });
    let api_version = taken.first()?.text("/apiVersion");
    let (mut fields, applied) = (
        json!({}),
        last_applied(live).filter(|_| live.group_kind().is_custom()),
    );
    // Field names of another version may mean something else.
    for entry in taken
        .iter()
        .filter(|entry| entry.text("/apiVersion") == api_version)
    {
        let mut own = with_keys_as_data(entry);
        let is_client_side = entry.text("/operation") == "Update";
        if let Some(earlier) = earlier.or(applied.as_ref().filter(|_| is_client_side))
            && !is_claim(entry)
        {
            // A client-side write also owns the CRD's defaults of its day. Unowned, they stay.
            let rest = deployers::take_unset(&mut own, live, [earlier, manifest]);
            if rest != json!({}) && !live.group_kind().is_custom() {
                let mut theirs = entry.clone();
                theirs["fieldsV1"] = rest;
                others.push(theirs);
            }
        }
        json_patch::merge(&mut fields, &own);
    }
    // An autoscaler owns the count only once it has changed it, and it must not fall back to 1.
    fields.take_out(&REPLICAS);
    others.push(json!({
        "manager": manager, "operation": "Apply", "apiVersion": api_version, "fieldsType": "FieldsV1", "fieldsV1": fields,
    }));
    Some(others)
}

/// The managed fields with `spec.replicas` given up by `manager`, so that it stays as it is when the
/// manifest drops it. `None` if it is not that manager's.
pub fn give_up_replicas(managed_fields: &[Value], manager: &str) -> Option<Vec<Value>> {
    let mut entries = managed_fields.to_vec();
    let ours = entries
        .iter_mut()
        .filter(|entry| entry.text("/manager") == manager);
    let given_up = ours.filter_map(|entry| entry.get_mut("fieldsV1")?.take_out(&REPLICAS));
    (given_up.count() > 0).then_some(entries)
}

/// The managed fields with those of plain writes and earlier deployers as one entry, which has lost
/// the fields that `manager` sets. The rest stay someone else's, so no upgrade removes them.
pub fn beside_writers(managed_fields: &[Value], manager: &str) -> Vec<Value> {
    let is_ours = |entry: &&Value| entry.text("/manager") == manager;
    let (mut kept, writers): (Vec<Value>, Vec<Value>) =
        managed_fields.iter().cloned().partition(|entry| {
            is_ours(&entry)
                || !entry.text("/subresource").is_empty()
                || (entry.text("/operation") == "Apply"
                    && !deployers::is_known(entry.text("/manager")))
        });
    let Some(first) = writers.first() else {
        return kept;
    };
    let (api_version, mut fields) = (first.text("/apiVersion"), json!({}));
    for entry in &writers {
        if entry.text("/apiVersion") == api_version {
            json_patch::merge(&mut fields, &entry["fieldsV1"]);
        }
    }
    for entry in managed_fields.iter().filter(is_ours) {
        subtract(&mut fields, &entry["fieldsV1"]);
    }
    kept.extend((fields != json!({})).then(|| {
        json!({"manager": UNKNOWN_WRITER, "operation": "Update", "apiVersion": api_version, "fieldsType": "FieldsV1", "fieldsV1": fields})
    }));
    kept
}

fn subtract(fields: &mut Value, ours: &Value) {
    let Some(fields) = fields.as_object_mut() else {
        return;
    };
    fields.retain(|key, inner| {
        let Some(ours) = ours.get(key) else {
            return true;
        };
        inner.take_out(&["."]);
        subtract(inner, ours);
        *inner != json!({})
    });
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{model::Resource, plan::write::order};

    #[test]
    fn standing_needs_more_than_a_label_or_an_entry() {
        let record = Record::new(
            "a".parse().unwrap(),
            "n".into(),
            "key".into(),
            jiff::Timestamp::UNIX_EPOCH,
        );
        let pods = Resource::new("v1", "Pod", "pods", true);
        let entry = Entry {
            uid: "1".into(),
            ..Entry::new(pods.object("n", "x"), order::usual(&pods.kind))
        };
        let names = |address| json!({RECORD_ANNOTATION: address});
        let recorded =
            |namespace: &str, id: &str| Ownership::Recorded(namespace.into(), id.parse().unwrap());
        for (metadata, listed, expected) in [
            (
                json!({"uid": "2", "annotations": names("n/a")}),
                true,
                Ownership::Ours,
            ),
            (json!({"annotations": names("n/a")}), false, Ownership::Ours),
            (json!({"uid": "1"}), true, Ownership::Ours),
            (json!({"uid": "2"}), true, Ownership::Unclaimed),
            (json!({"labels": {"key": "a"}}), false, Ownership::Unclaimed),
            (
                json!({"annotations": names("n/a"), "ownerReferences": [{"controller": true}]}),
                false,
                Ownership::Unclaimed,
            ),
            (
                json!({"uid": "1", "annotations": names("n/b")}),
                true,
                recorded("n", "b"),
            ),
            (
                json!({"annotations": names("other/a"), "labels": {"key": "a"}}),
                false,
                recorded("other", "a"),
            ),
            (
                json!({"labels": {"key": "b"}}),
                false,
                Ownership::Labelled("b".into()),
            ),
        ] {
            let live = Metadata::of(&json!({"metadata": metadata}));
            assert_eq!(
                of(&live, listed.then_some(&entry), &record),
                expected,
                "{metadata}"
            );
        }
    }

    #[test]
    fn a_restores_writer_keeps_only_what_the_manifest_does_not_set() {
        let entry = |manager, operation, data| json!({"manager": manager, "operation": operation, "fieldsV1": {"f:data": data}});
        let ours = entry("earmark/a", "Apply", json!({"f:a": {}}));
        let all = entry("restore", "Update", json!({".": {}, "f:a": {}, "f:b": {}}));
        let fields = beside_writers(&[all, ours.clone()], "earmark/a");
        assert_eq!(fields[0], ours);
        assert_eq!(fields[1]["fieldsV1"], json!({"f:data": {"f:b": {}}}));
    }

    #[test]
    fn a_takeover_merges_the_deployers_and_leaves_the_rest() {
        let entry = |manager, field: &str| json!({"manager": manager, "apiVersion": "v1", "fieldsV1": {"f:data": {field: {}}}});
        let fields = [
            entry("kubectl-create", "f:a"),
            entry("autoscaler", "f:b"),
            entry("kubectl", "f:c"),
        ];
        let take = |fields| adopt_managed_fields(fields, "earmark/a", &json!({}), &json!({}), None);
        let taken = take(&fields[..]).unwrap();
        assert_eq!(taken[0], fields[1]);
        assert_eq!(
            taken[1]["fieldsV1"],
            json!({"f:data": {"f:a": {}, "f:c": {}}})
        );
        assert_eq!(take(&fields[1..2]), None);
    }
}
