//! `metadata.managedFields`: the API server's note of which client wrote which fields, and when.

use std::borrow::Cow;

use serde::Deserialize;
use serde_json::{Value, value::RawValue};

use super::{Metadata, ObjectExt};

/// One entry. An absent field reads as empty.
#[derive(Clone, Debug)]
pub struct ManagedFieldsEntry<'a, Raw: ?Sized = str> {
    pub manager: Cow<'a, str>,
    /// `Apply` or `Update`.
    pub operation: &'a str,
    /// Such as `status` or `scale`. Empty for a write to the object itself.
    pub subresource: &'a str,
    /// The API server writes all times in one form, so they sort as text.
    pub time: &'a str,
    /// The whole entry, `fieldsV1` included, as it was given: JSON text or a `Value`.
    pub raw: &'a Raw,
}

impl<'a> ManagedFieldsEntry<'a> {
    /// Passes over `fieldsV1`, which is most of the text.
    pub fn parse(entry: &'a RawValue) -> Option<Self> {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Head<'a> {
            /// A client chooses its name, so the name can hold JSON escapes.
            #[serde(borrow)]
            manager: Cow<'a, str>,
            operation: Option<&'a str>,
            subresource: Option<&'a str>,
            time: Option<&'a str>,
        }
        let head: Head = serde_json::from_str(entry.get()).ok()?;
        Some(Self {
            manager: head.manager,
            operation: head.operation.unwrap_or_default(),
            subresource: head.subresource.unwrap_or_default(),
            time: head.time.unwrap_or_default(),
            raw: entry.get(),
        })
    }
}

impl<'a> ManagedFieldsEntry<'a, Value> {
    pub fn of(entry: &'a Value) -> Self {
        Self {
            manager: entry.text("/manager").into(),
            operation: entry.text("/operation"),
            subresource: entry.text("/subresource"),
            time: entry.text("/time"),
            raw: entry,
        }
    }
}

impl Metadata {
    /// The entries of `managedFields`.
    pub fn writers(&self) -> impl Iterator<Item = ManagedFieldsEntry<'_>> {
        let entries = self.managed_fields.iter();
        entries.filter_map(|entry| ManagedFieldsEntry::parse(entry))
    }
}

/// The entries of a whole object's `managedFields`.
pub fn writers_of(object: &Value) -> impl Iterator<Item = ManagedFieldsEntry<'_, Value>> {
    let entries = object.items("/metadata/managedFields");
    entries.iter().map(ManagedFieldsEntry::of)
}

/// Whether a field manager is one of kubectl's: `kubectl`, `kubectl-edit`, `kubectl-label`, …
pub fn is_kubectl(manager: &str) -> bool {
    manager == "kubectl" || manager.starts_with("kubectl-")
}

/// Whether a field manager is a program that people change objects with by hand. A web console
/// passes on its browser's name, and Lens that of its HTTP library.
pub fn is_by_hand(manager: &str) -> bool {
    const OTHERS: [&str; 8] = [
        "oc",
        "k9s",
        "Mozilla",
        "node-fetch",
        "dashboard",
        "headlamp",
        "argocd-server",
        "curl",
    ];
    is_kubectl(manager) || OTHERS.contains(&manager)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn text_and_values_are_read_alike() {
        let object = json!({"metadata": {"managedFields": [
            {"manager": "a \"b\"", "operation": "Apply", "time": "2030-01-01T00:00:00Z", "fieldsV1": {"f:spec": {}}},
            {"manager": "c", "operation": "Update", "subresource": "status", "time": null},
            {},
        ]}});
        let expected = [
            ["a \"b\"", "Apply", "", "2030-01-01T00:00:00Z"],
            ["c", "Update", "status", ""],
            [""; 4],
        ];
        fn head<Raw: ?Sized>(entry: ManagedFieldsEntry<'_, Raw>) -> [String; 4] {
            [
                &entry.manager,
                entry.operation,
                entry.subresource,
                entry.time,
            ]
            .map(str::to_owned)
        }
        let metadata = Metadata::of(&object);
        assert_eq!(metadata.writers().map(head).collect::<Vec<_>>(), expected);
        assert_eq!(writers_of(&object).map(head).collect::<Vec<_>>(), expected);
        assert!(metadata.writers().next().unwrap().raw.contains("f:spec"));
    }

    #[test]
    fn kubectl_is_known_by_its_whole_name() {
        for (manager, expected) in [
            ("kubectl", true),
            ("kubectl-client-side-apply", true),
            ("kubectlish-operator", false),
            ("helm", false),
        ] {
            assert_eq!(is_kubectl(manager), expected, "{manager}");
        }
    }
}
