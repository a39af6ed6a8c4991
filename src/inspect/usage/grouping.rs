//! The value of a label, such as `team`, to which an object's usage is added.

use std::collections::HashMap;

use futures::{StreamExt, stream};
use serde_json::Value;

use super::LISTS_AT_ONCE;
use crate::{
    cluster::{Catalog, Cluster, Gaps},
    model::{ClaimSet, Failure, Kind, Metadata, ObjectExt, Stub},
};

const WORKLOADS: [Kind; 7] = [
    Kind::ReplicaSet,
    Kind::ReplicationController,
    Kind::Deployment,
    Kind::StatefulSet,
    Kind::DaemonSet,
    Kind::Job,
    Kind::CronJob,
];
/// Owners can form a ring.
const MOST_OWNERS: usize = 8;

#[derive(Default)]
pub struct Grouping {
    key: String,
    by_namespace: HashMap<String, String>,
    /// By UID: each workload, and each custom resource that has the label.
    owners: HashMap<String, Owner>,
    /// By namespace and name: the StatefulSets that make volume claims, with their UIDs.
    sets: HashMap<(String, String), (ClaimSet, String)>,
}

struct Owner {
    value: Option<String>,
    controller: Option<String>,
}

impl Grouping {
    /// `key` is a valid label key. An empty `namespace` is all of them.
    pub async fn read(
        cluster: &Cluster,
        catalog: &Catalog,
        namespace: &str,
        key: &str,
        gaps: &mut Gaps,
    ) -> Result<Self, Failure> {
        let mut grouping = Self {
            key: key.to_owned(),
            ..Self::default()
        };
        // Without the Namespaces, a tenant's own labels would decide the bill.
        let namespaces = Kind::Namespace.resource();
        let labelled: Vec<Stub> = match namespace {
            "" => cluster.list(namespaces, "", key).await?,
            name => Vec::from_iter(cluster.get(namespaces, "", name).await?),
        };
        for Stub { metadata } in labelled {
            if let Some(value) = grouping.value_on(&metadata) {
                grouping.by_namespace.insert(metadata.name, value);
            }
        }

        let owner = |Stub { metadata }| {
            let owner = Owner {
                value: grouping.value_on(&metadata),
                controller: metadata.controller().map(|own| own.uid.clone()),
            };
            Some((metadata.uid, owner))
        };
        let kinds = catalog.stored().filter(|resource| {
            resource.namespaced
                && (resource.kind.is_custom() || WORKLOADS.contains(&resource.kind.known()))
        });
        let lists = kinds.map(|resource| async move {
            let selector = if resource.kind.is_custom() { key } else { "" };
            (
                resource,
                cluster
                    .list_mapped(resource, namespace, selector, owner)
                    .await,
            )
        });
        let lists: Vec<_> = stream::iter(lists)
            .buffer_unordered(LISTS_AT_ONCE)
            .collect()
            .await;
        for (resource, listed) in lists {
            match listed {
                Ok(owners) => grouping.owners.extend(owners),
                Err(error) if error.is_not_found() => {}
                Err(error) => gaps.add(resource, error),
            }
        }

        let set = |set: Value| {
            let place = (set.namespace().to_owned(), set.name().to_owned());
            Some((place, (ClaimSet::of(&set)?, set.uid().to_owned())))
        };
        let sets = Kind::StatefulSet.resource();
        match cluster.list_mapped(sets, namespace, "", set).await {
            Ok(found) => grouping.sets.extend(found),
            Err(error) => gaps.add(sets, error),
        }
        gaps.failure().map_or(Ok(grouping), Err)
    }

    /// The Namespace's value, which a tenant cannot forge, or else the topmost workload's, or else
    /// the object's own. `inherited` is that of the Pod or the claim that it is there for.
    pub fn value_of(
        &self,
        kind: Kind,
        namespace: &str,
        object: &Metadata,
        inherited: Option<&str>,
    ) -> Option<String> {
        let set = || {
            let names =
                ClaimSet::possible_names(&object.name).filter(|_| kind == Kind::VolumeClaim);
            let mut sets = names.filter_map(|name| self.sets.get(&(namespace.into(), name.into())));
            sets.find(|(set, _)| set.makes(object)).map(|(_, uid)| uid)
        };
        let nearest = set().or(object.controller().map(|own| &own.uid));
        let above = |owner: &&Owner| self.owners.get(owner.controller.as_ref()?);
        let owners = std::iter::successors(nearest.and_then(|uid| self.owners.get(uid)), above);
        let workloads = owners
            .take(MOST_OWNERS)
            .filter_map(|owner| owner.value.as_ref());
        let value = (self.by_namespace.get(namespace)).or_else(|| workloads.last());
        (value.map(String::as_str).or(inherited).map(str::to_owned))
            .or_else(|| self.value_on(object))
    }

    fn value_on(&self, object: &Metadata) -> Option<String> {
        let value = object.label(&self.key).filter(|value| !value.is_empty());
        value.map(str::to_owned)
    }
}
