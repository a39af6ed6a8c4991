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

impl Quota {
    /// From `exceeded quota: q, requested: pods=1, used: pods=2, limited: pods=2`.
    pub fn all_in(message: &str) -> Option<BTreeMap<String, Self>> {
        let (_, rest) = message.split_once("exceeded quota: ")?;
        let list = |title: &str| {
            let amounts = rest.split(", ").find_map(|part| part.strip_prefix(title))?;
            let amounts = amounts.split(',').filter_map(|one| one.split_once('='));
            Some(amounts.collect::<BTreeMap<_, _>>())
        };
        let (used, limited) = (list("used: ")?, list("limited: ")?);
        let quota = |(name, requested): (&str, &str)| {
            let quota = Self {
                requested: requested.to_owned(),
                used: (*used.get(name)?).to_owned(),
                limited: (*limited.get(name)?).to_owned(),
            };
            Some((name.to_owned(), quota))
        };
        list("requested: ")?.into_iter().map(quota).collect()
    }
}
