//! Telling apart the instances of one ID. Each has its record in a namespace of its own, its home,
//! and all carry the same label.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use super::survey::namespaces_of;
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
pub enum Whose {
    Own,
    Other,
    /// It has only the label, and stands where either instance could have put it.
    Ambiguous,
}

/// The instance that is asked for.
pub struct Home<'a> {
    pub namespace: &'a str,
    pub record: Option<&'a Record>,
    /// The homes of the other records of its ID.
    pub others: &'a BTreeSet<String>,
    /// Whether to take in what names a record that no longer exists.
    pub takes_orphans: bool,
}

/// The homes of the records of one ID, or of every ID.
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
    let mut homes = BTreeMap::<_, BTreeSet<_>>::new();
    for (id, namespace) in heads.await? {
        homes.entry(id).or_default().insert(namespace);
    }
    Ok(homes)
}

/// The namespace of the record that an object names.
pub fn named_by<T>(item: &Live<T>) -> Option<&str> {
    let address = item.metadata.annotation(RECORD_ANNOTATION)?;
    Record::parse_address(address).map(|(namespace, _)| namespace)
}

/// Whether it could be another instance's, though neither it nor an owner says so.
pub fn is_in_doubt<T>(item: &Live<T>, home: &str) -> bool {
    place_of(item) != home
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

impl Home<'_> {
    /// Whose each object is: by the record that it names, else as its owner, else by its namespace.
    pub fn sort<T>(&self, items: &[&Live<T>]) -> Vec<Whose> {
        let is_foreign = |item: &Live<T>| named_by(item).is_some_and(|home| home != self.namespace);
        let foreign = items.iter().copied().filter(|item| is_foreign(item));
        let shared: HashSet<_> = foreign.map(place_of).collect();
        if self.others.is_empty() && shared.is_empty() {
            return vec![Whose::Own; items.len()];
        }
        let own_places = self.record.map(namespaces_of).unwrap_or_default();
        let inventory = self.record.iter().flat_map(|record| &record.inventory);
        let members: HashSet<_> = inventory.map(|entry| entry.object.key()).collect();
        let judge = |item: &Live<T>, owners: Option<Whose>| {
            let place = place_of(item);
            match (named_by(item), owners) {
                (Some(home), _) if home == self.namespace => Whose::Own,
                // Without a record, an instance is whatever carries its ID in the namespace.
                _ if self.record.is_none() && item.metadata.namespace == self.namespace => {
                    Whose::Own
                }
                (Some(home), _) if self.takes_orphans && !self.others.contains(home) => Whose::Own,
                (Some(_), _) => Whose::Other,
                (None, Some(whose)) => whose,
                _ if self.others.is_empty() || place == self.namespace => Whose::Own,
                _ if members.contains(&item.key()) => Whose::Own,
                _ if self.others.contains(place) => Whose::Other,
                _ => match (own_places.contains(place), shared.contains(place)) {
                    (true, false) => Whose::Own,
                    (false, true) if !place.is_empty() => Whose::Other,
                    _ => Whose::Ambiguous,
                },
            }
        };
        let graph = OwnerGraph::new(items.iter().map(|item| Stored::bare(item)), &[]);
        let mut verdicts = vec![Whose::Own; items.len()];
        for at in graph.places(|_| true) {
            let owners = at.parent.map(|parent| verdicts[parent]);
            verdicts[at.index] = judge(items[at.index], owners);
        }
        verdicts
    }
}
