//! Telling from metadata alone whether an object is still as earmark left it.

use crate::model::{ManagedFieldsEntry, Metadata, hex_digest, record::Fingerprint};

const DIGEST_DIGITS: usize = 16;

/// The `managedFields` entries of `manager`.
pub fn own_fields<'a>(
    live: &'a Metadata,
    manager: &'a str,
) -> impl Iterator<Item = ManagedFieldsEntry<'a>> {
    live.writers().filter(move |entry| entry.manager == manager)
}

/// Changes with the metadata that a manifest can set.
pub fn metadata_digest(live: &Metadata) -> String {
    let owners: Vec<_> = live
        .owner_references
        .iter()
        .map(|owner| &owner.uid)
        .collect();
    let set = serde_json::json!([live.labels, live.annotations, live.finalizers, owners]);
    hex_digest(set.to_string().as_bytes(), DIGEST_DIGITS)
}

pub fn fingerprint(live: &Metadata, manager: &str) -> Fingerprint {
    let entries = own_fields(live, manager).map(|entry| entry.raw);
    let ours = live.generation.map(|_| entries.collect::<String>());
    let ours = ours.filter(|entries| !entries.is_empty());
    Fingerprint {
        resource_version: live.resource_version.clone(),
        generation: live.generation,
        fields: ours
            .map(|entry| hex_digest(entry.as_bytes(), DIGEST_DIGITS))
            .unwrap_or_default(),
    }
}

/// The generation covers the body, and earmark's managed fields cover its labels and annotations.
/// Neither is enough alone: a reordered list leaves the managed fields as they were.
pub fn is_same(then: &Fingerprint, now: &Fingerprint) -> bool {
    then.resource_version == now.resource_version
        || (!then.fields.is_empty()
            && then.generation == now.generation
            && then.fields == now.fields)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn seen(version: &str, generation: Option<i64>, ours: &str, theirs: &str) -> Fingerprint {
        let entry = |manager, field: &str| json!({"manager": manager, "operation": "Apply", "fieldsV1": {field: {}}});
        let fields = [entry("other", theirs), entry("earmark/a", ours)];
        let object = json!({"metadata": {"resourceVersion": version, "generation": generation, "managedFields": fields}});
        fingerprint(&Metadata::of(&object), "earmark/a")
    }

    #[test]
    fn only_anothers_change_of_status_or_metadata_goes_unnoticed() {
        let then = seen("1", Some(1), "f:a", "f:x");
        assert!(is_same(&then, &seen("2", Some(1), "f:a", "f:y")));
        assert!(!is_same(&then, &seen("2", Some(2), "f:a", "f:x")));
        assert!(!is_same(&then, &seen("2", Some(1), "f:b", "f:x")));
        let without_generation = seen("1", None, "f:a", "f:x");
        assert!(is_same(&without_generation, &without_generation));
        assert!(!is_same(
            &without_generation,
            &seen("2", None, "f:a", "f:x")
        ));
    }
}
