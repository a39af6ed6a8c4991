//! The members of a record that a search by label did not find: unlabelled, or absent.

use std::collections::{BTreeMap, HashSet};

use futures::future::join_all;
use serde_json::Value;

use super::instance_objects::Detail;
use crate::{
    cluster::{ApiError, Catalog, Cluster, Unresolved},
    model::{Failure, GroupKind, Live, ObjectExt, ObjectRef, Reason, names::RECORD_ANNOTATION},
    store::record::{Entry, Record},
};

/// A member that was not found.
#[derive(Clone, Debug)]
pub struct Absent {
    pub object: ObjectRef,
    pub why: Absence,
}

#[derive(Clone, Debug)]
pub enum Absence {
    Gone,
    /// An object of its name exists, and is not the instance's.
    Replaced,
    /// It could not be read, and may well exist.
    Unknown(Failure),
}

/// Reads those of `entries` that are not among `found`. Gives each that is absent with its entry.
pub async fn read<'a, 'e, T: Detail + 'a>(
    cluster: &Cluster,
    catalog: &Catalog,
    record: &Record,
    entries: impl Iterator<Item = &'e Entry>,
    found: impl Iterator<Item = &'a Live<T>>,
) -> Vec<(&'e Entry, Result<Live<T>, Absence>)> {
    let found: HashSet<_> = found.map(Live::key).collect();
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for entry in entries.filter(|entry| !found.contains(&entry.object.key())) {
        let place = (entry.object.group_kind(), &entry.object.namespace);
        groups.entry(place).or_default().push(entry);
    }
    let address = &record.address();
    let mut reads = Vec::new();
    for ((kind, namespace), entries) in &groups {
        reads.push(async move {
            let resource = match catalog.preferred(kind) {
                Ok(resource) => resource,
                Err(unresolved) => {
                    let why = unserved(cluster, kind, unresolved).await;
                    return entries.iter().map(|_| Err(why.clone())).collect();
                }
            };
            let names: Vec<_> = entries.iter().map(|entry| &*entry.object.name).collect();
            let reads = cluster.get_many(resource, namespace, &names, "").await;
            let judge = |read: Result<Option<Value>, ApiError>| match read {
                Ok(Some(object)) if object.annotation(RECORD_ANNOTATION) == Some(address) => {
                    Ok(Live::whole(resource, object, T::of))
                }
                Ok(Some(_)) => Err(Absence::Replaced),
                Ok(None) => Err(Absence::Gone),
                Err(error) => Err(Absence::Unknown(error.into())),
            };
            reads.into_iter().map(judge).collect::<Vec<_>>()
        });
    }
    let reads = join_all(reads).await.into_iter().flatten();
    groups.values().flatten().copied().zip(reads).collect()
}

/// The objects of a kind that is not served are gone only if its CRD is. Someone who may not read
/// CRDs cannot tell, and is told that they are gone.
async fn unserved(cluster: &Cluster, kind: &GroupKind, unresolved: Unresolved) -> Absence {
    let unknown = |message| Absence::Unknown(Failure::new(Reason::Unavailable, message));
    if let Unresolved::GroupDown(_) = unresolved {
        return unknown(unresolved.to_string());
    }
    match cluster.check_undefined(kind).await {
        Err(failure) if failure.reason != Reason::Forbidden => Absence::Unknown(failure),
        _ => Absence::Gone,
    }
}
