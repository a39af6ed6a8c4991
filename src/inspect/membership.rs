//! Telling apart the instances of one ID. Each has its record in a namespace of its own, and
//! all carry the same label.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use super::instance_objects::namespaces_of;
use crate::{
    cluster::{ApiError, Cluster},
    model::{
        InstanceId, Kind, Live, Stub,
        names::{RECORD_ANNOTATION, RECORD_LABEL},
        owners::{OwnerGraph, Stored},
    },
    store::record::{self, Record},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Membership {
    Own,
    Other,
    /// The object has only the label, and stands where either instance could have put it.
    Ambiguous,
}

/// The instance that is asked for.
pub struct AskedInstance<'a> {
    pub namespace: &'a str,
    pub record: Option<&'a Record>,
    /// The namespaces of the other records of its ID.
    pub others: &'a BTreeSet<String>,
    /// Whether to take in what names a record that no longer exists.
    pub takes_orphans: bool,
}

/// The namespaces of the records of one ID, or of every ID.
pub async fn find(
    cluster: &Cluster,
    id: Option<&InstanceId>,
) -> Result<BTreeMap<String, BTreeSet<String>>, ApiError> {
    let selector = id.map_or(RECORD_LABEL.to_owned(), |id| format!("{RECORD_LABEL}={id}"));
    let head = |Stub { metadata }| {
        let id: InstanceId = metadata.label(RECORD_LABEL)?.parse().ok()?;
        (metadata.name == record::name(&id)).then(|| (id.to_string(), metadata.namespace))
    };
    let heads = cluster.list_mapped(Kind::ConfigMap.resource(), "", &selector, head);
    let mut record_namespaces = BTreeMap::<_, BTreeSet<_>>::new();
    for (id, namespace) in heads.await? {
        record_namespaces.entry(id).or_default().insert(namespace);
    }
    Ok(record_namespaces)
}

/// The namespace of the record that an object names.
pub fn named_by<T>(item: &Live<T>) -> Option<&str> {
    let address = item.metadata.annotation(RECORD_ANNOTATION)?;
    Record::parse_address(address).map(|(namespace, _)| namespace)
}

/// Whether an object could be another instance's, though neither it nor an owner says so.
pub fn is_in_doubt<T>(item: &Live<T>, record_namespace: &str) -> bool {
    place_of(item) != record_namespace
        && named_by(item).is_none()
        && item.metadata.owner_references.is_empty()
        && item.kind() != Kind::Endpoints
}

/// The namespace that an object is in, or is.
fn place_of<T>(item: &Live<T>) -> &str {
    match item.kind() {
        Kind::Namespace => &item.metadata.name,
        _ => &item.metadata.namespace,
    }
}

impl AskedInstance<'_> {
    /// Whose each object is: by the record that it names, else as its owner, else by its namespace.
    pub fn sort<T>(&self, items: &[&Live<T>]) -> Vec<Membership> {
        let is_foreign = |item: &Live<T>| {
            named_by(item).is_some_and(|record_namespace| record_namespace != self.namespace)
        };
        let foreign = items.iter().copied().filter(|item| is_foreign(item));
        let shared: HashSet<_> = foreign.map(place_of).collect();
        if self.others.is_empty() && shared.is_empty() {
            return vec![Membership::Own; items.len()];
        }
        let own_places = self.record.map(namespaces_of).unwrap_or_default();
        let inventory = self.record.iter().flat_map(|record| &record.inventory);
        let members: HashSet<_> = inventory.map(|entry| entry.object.key()).collect();
        let judge = |item: &Live<T>, owners: Option<Membership>| {
            let place = place_of(item);
            match (named_by(item), owners) {
                (Some(record_namespace), _) if record_namespace == self.namespace => {
                    Membership::Own
                }
                // Without a record, an instance is whatever carries its ID in the namespace.
                _ if self.record.is_none() && item.metadata.namespace == self.namespace => {
                    Membership::Own
                }
                (Some(record_namespace), _)
                    if self.takes_orphans && !self.others.contains(record_namespace) =>
                {
                    Membership::Own
                }
                (Some(_), _) => Membership::Other,
                (None, Some(membership)) => membership,
                _ if self.others.is_empty() || place == self.namespace => Membership::Own,
                _ if members.contains(&item.key()) => Membership::Own,
                _ if self.others.contains(place) => Membership::Other,
                _ => match (own_places.contains(place), shared.contains(place)) {
                    (true, false) => Membership::Own,
                    (false, true) if !place.is_empty() => Membership::Other,
                    _ => Membership::Ambiguous,
                },
            }
        };
        let graph = OwnerGraph::new(items.iter().map(|item| Stored::bare(item)), &[]);
        let mut verdicts = vec![Membership::Own; items.len()];
        for at in graph.places(|_| true) {
            let owners = at.parent.map(|parent| verdicts[parent]);
            verdicts[at.index] = judge(items[at.index], owners);
        }
        verdicts
    }
}
