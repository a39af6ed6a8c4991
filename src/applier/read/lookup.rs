//! Reads objects by name.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use serde_json::Value;

use crate::{
    cluster::Cluster,
    model::{
        Failure, Live, Metadata, ObjectKey, ObjectRef, Resource, Stub, names::RECORD_ANNOTATION,
        record::Record,
    },
    plan::snapshot::Lookup,
    store::record,
};

/// What a read gives, as a live object with all of its metadata.
pub trait Readable: crate::cluster::Shape {
    fn into_parts(self) -> (Metadata, Option<Value>);
}

impl Readable for Stub {
    fn into_parts(self) -> (Metadata, Option<Value>) {
        (self.metadata, None)
    }
}

impl Readable for Value {
    fn into_parts(self) -> (Metadata, Option<Value>) {
        (Metadata::of(&self), Some(self))
    }
}

fn live(resource: &Arc<Resource>, object: impl Readable) -> Live {
    let (metadata, detail) = object.into_parts();
    let resource = resource.clone();
    Live {
        resource,
        metadata,
        detail,
    }
}

pub async fn get<T: Readable>(
    cluster: &Cluster,
    resource: &Arc<Resource>,
    object: &ObjectRef,
) -> Lookup {
    let read = cluster
        .get::<T>(resource, &object.namespace, &object.name)
        .await?;
    Ok(read.map(|object| live(resource, object)))
}

pub async fn get_all<T: Readable>(
    cluster: &Cluster,
    objects: &[(&Arc<Resource>, &ObjectRef)],
    selector: &str,
) -> Vec<(ObjectKey, Lookup)> {
    let places: Vec<_> = objects
        .iter()
        .map(|(resource, object)| (&***resource, *object))
        .collect();
    let reads = cluster.get_all::<T>(&places, selector).await;
    let lookup =
        |((resource, object), read): (&(&Arc<Resource>, &ObjectRef), crate::cluster::Lookup<T>)| {
            (
                object.key(),
                read.map(|read| read.map(|read| live(resource, read)))
                    .map_err(Failure::from),
            )
        };
    objects.iter().zip(reads).map(lookup).collect()
}

/// Those of the objects that name another record which has dropped them or does not list them. A
/// record that cannot be read may list anything.
pub async fn disowned(cluster: &Cluster, own: &Record, objects: &[&Live]) -> HashSet<ObjectKey> {
    let mut by_record = HashMap::<_, HashSet<_>>::new();
    for live in objects {
        let named = live
            .metadata
            .annotation(RECORD_ANNOTATION)
            .filter(|named| *named != own.address());
        if let Some(address) = named.and_then(Record::parse_address) {
            by_record.entry(address).or_default().insert(live.key());
        }
    }
    let mut disowned = HashSet::new();
    for ((namespace, id), mut keys) in by_record {
        if let Ok(stored) = record::load(cluster, namespace, &id).await {
            let listed = stored.iter().flat_map(|stored| &stored.record.inventory);
            for entry in listed.filter(|entry| !(entry.retired || entry.unpruned)) {
                keys.remove(&entry.object.key());
            }
            disowned.extend(keys);
        }
    }
    disowned
}
