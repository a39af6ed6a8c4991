//! An object's owners, from the nearest up. One that cannot be read is named, and ends the way.

use std::{collections::HashSet, sync::Arc};

use futures::future::join_all;
use serde_json::Value;

use crate::{
    cluster::{Catalog, Cluster, Lookup, Unresolved},
    model::{
        Live, Metadata, ObjectRef, Resource, Stub,
        links::Link,
        owners::{self, Named, Stored, Tie},
    },
};

#[derive(Debug)]
pub struct Owner {
    pub object: ObjectRef,
    pub tie: Tie,
    /// `None` if it has gone, and the cause if it cannot be read.
    pub found: Result<Option<Live>, String>,
}

impl Owner {
    pub fn live(&self) -> Option<&Live> {
        self.found.as_ref().ok()?.as_ref()
    }

    /// Whether a child would get this owner's ID.
    pub fn passes_id_to(&self, child: &Live) -> bool {
        (self.live()).is_some_and(|owner| self.tie.passes_id(&owner.metadata, &child.metadata))
    }
}

/// Each level holds all the owners of one object. The first of them is followed to the next level.
pub async fn levels(
    cluster: &Cluster,
    catalog: &Catalog,
    object: &Live,
    links: &[Link],
) -> Vec<Vec<Owner>> {
    let (mut levels, mut child) = (Vec::new(), object.clone());
    let mut seen = HashSet::from([object.uid().to_owned()]);
    loop {
        let mut level = owners_of(cluster, catalog, &child, links).await;
        level.retain(|owner| owner.live().is_none_or(|own| seen.insert(own.uid().into())));
        let next = level.first().and_then(Owner::live).cloned();
        levels.extend((!level.is_empty()).then_some(level));
        match next {
            Some(next) => child = next,
            None => return levels,
        }
    }
}

/// The metadata, and the body of the kinds whose ties are in it. A Secret's is never read.
pub async fn read(
    cluster: &Cluster,
    resource: &Arc<Resource>,
    namespace: &str,
    name: &str,
    links: &[Link],
) -> Lookup<Live> {
    let (metadata, detail) = if owners::has_ties_in_body(&resource.kind, links) {
        let body = cluster.get::<Value>(resource, namespace, name).await?;
        (body.as_ref().map(Metadata::of), body)
    } else {
        let stub = cluster.get::<Stub>(resource, namespace, name).await?;
        (stub.map(|stub| stub.metadata), None)
    };
    Ok(metadata.map(|metadata| Live {
        resource: resource.clone(),
        metadata,
        detail,
    }))
}

async fn owners_of(
    cluster: &Cluster,
    catalog: &Catalog,
    child: &Live,
    links: &[Link],
) -> Vec<Owner> {
    let named = owners::named_by(Stored::of(child), links);
    let reads = (named.iter()).map(|named| fetch(cluster, catalog, named, child, links));
    let mut owners = join_all(reads).await;
    // These two ties are guesses from the child's name.
    let is_guess = |owner: &Owner| matches!(owner.tie, Tie::Name | Tie::VolumeClaimTemplate);
    owners.retain(|owner| !is_guess(owner) || owner.live().is_some());
    owners
}

async fn fetch(
    cluster: &Cluster,
    catalog: &Catalog,
    named: &Named,
    child: &Live,
    links: &[Link],
) -> Owner {
    let Named { tie, owner } = named;
    let mut references = child.metadata.owner_references.iter();
    let reference = references.find(|reference| Some(&reference.uid) == owner.uid.as_ref());
    let mut object = ObjectRef {
        api_version: match reference {
            Some(reference) => reference.api_version.clone(),
            // A link names no version.
            None => format!("{}/", owner.kind.group),
        },
        kind: owner.kind.kind.clone(),
        namespace: owner.namespace.clone(),
        name: owner.name.clone(),
    };
    let found = match catalog.nearest(&object) {
        Ok(resource) if resource.namespaced && object.namespace.is_empty() => Ok(None),
        Ok(resource) => {
            object = resource.object(&object.namespace, &object.name);
            let read = read(cluster, resource, &object.namespace, &object.name, links).await;
            read.map_err(|error| error.message)
        }
        Err(down @ Unresolved::GroupDown(_)) => Err(down.to_string()),
        Err(_) => Ok(None),
    };
    let is_it = |found: &Live| named.is(Stored::of(found), &child.metadata);
    Owner {
        found: found.map(|found| found.filter(is_it)),
        object,
        tie: *tie,
    }
}
