//! What the API server means by a refusal. `cluster::refusal` reads it from the answer.

use std::collections::BTreeMap;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Refusal {
    /// The object is not the one that was read, or not as it was read.
    Stale,
    /// The only faults are changes to immutable fields.
    Immutable,
    /// Validation names the fields at fault.
    Invalid,
    /// Server-side apply cannot fit the manifest or the stored object to the schema.
    SchemaMismatch,
    /// For want of another object, such as its namespace or ServiceAccount.
    LacksDependency,
    NamespaceTerminating,
    /// By the name of each resource that a quota has too little of.
    OverQuota(BTreeMap<String, Quota>),
    /// An address or a node port is taken.
    Allocated,
    /// The user lacks a right.
    NoRight,
    /// An admission policy or Pod Security denies it.
    Policy,
    /// An admission webhook denies it, or does not answer.
    Webhook,
    #[default]
    Other,
}

/// Quantities, as the server wrote them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Quota {
    pub requested: String,
    pub used: String,
    pub limited: String,
}

impl Refusal {
    /// Whether the object's fields are at fault, so that another way of writing it may succeed.
    pub fn is_about_content(&self) -> bool {
        matches!(self, Self::Invalid | Self::SchemaMismatch)
    }
}
