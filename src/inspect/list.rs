//! The instances in a namespace, or in all. An instance is an ID in a namespace: a record, or
//! objects that carry the ID and that no record's namespaces cover.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::join_all;
use jiff::Timestamp;

use super::{
    instance_objects,
    membership::{self, AskedInstance, Membership},
    releases::{Releases, release_of},
    rows::{self, Verdict},
};
use crate::{
    cluster::{Catalog, Cluster, Gaps, Scope},
    health::{State, StorageClasses},
    model::{Failure, Kind, Live, Stub, marks, names::RECORD_LABEL, revision::RevisionInfo},
    store::record::{Listed, Operation, Record},
};

pub struct Summary {
    /// A label's value, which need not have been checked by anyone.
    pub instance: String,
    /// Empty if it has only cluster-scoped objects.
    pub namespace: String,
    /// Without a record, when its oldest and its newest object were created.
    pub created_at: Option<Timestamp>,
    pub updated_at: Option<Timestamp>,
    pub expires_at: Option<Timestamp>,
    pub health: State,
    pub objects: usize,
    pub last_operation: Option<Operation>,
    pub last_revision: Option<RevisionInfo>,
    /// Why its record cannot be read.
    pub failure: Option<Failure>,
    /// Its ID is that of a Helm release that no longer exists.
    pub release_gone: bool,
}

/// The objects that carry one ID under one key, by namespace.
type Carriers<'a> = BTreeMap<&'a str, Vec<&'a Live<Verdict>>>;

/// The namespace and ID of each record whose labels match a selector.
pub async fn selected(
    cluster: &Cluster,
    namespace: &str,
    selector: &str,
) -> Result<BTreeSet<(String, String)>, Failure> {
    let name = |Stub { metadata }| {
        Some((
            metadata.namespace.clone(),
            metadata.label(RECORD_LABEL)?.to_owned(),
        ))
    };
    let selector = format!("{RECORD_LABEL},{selector}");
    let config_maps = Kind::ConfigMap.resource();
    match cluster
        .list_mapped(config_maps, namespace, selector.trim_end_matches(','), name)
        .await
    {
        Err(error) if error.code == Some(400) => {
            Err(Failure::bad_input(error.message).about("--selector"))
        }
        names => Ok(names?.into_iter().collect()),
    }
}

/// An empty `namespace` is all of them. `listed` are the records there.
pub async fn instances(
    cluster: &Cluster,
    catalog: &Catalog,
    namespace: &str,
    label_key: &str,
    listed: Vec<Listed>,
) -> (Vec<Summary>, Gaps) {
    let records = listed.iter().flat_map(|listed| &listed.record);
    let namespaces = records.clone().flat_map(instance_objects::namespaces_of);
    let scope = match namespace {
        "" => Scope::Everywhere,
        _ => Scope::Namespaces(namespaces.chain([namespace.to_owned()]).collect()),
    };
    let keys = records.clone().map(|record| &*record.label_key);
    let mut gaps = Gaps::of(catalog);
    let mut found = Vec::new();
    for key in keys.chain([label_key]).collect::<BTreeSet<_>>() {
        let items =
            instance_objects::gather(cluster, catalog.stored(), &scope, key, &mut gaps).await;
        found.push((key, items));
    }
    let classes = rows::storage_classes(cluster, found.iter().flat_map(|(_, items)| items)).await;
    let mut carriers = BTreeMap::<_, Carriers>::new();
    for (key, items) in &found {
        for item in items.iter().filter(|item| !item.is_bookkeeping()) {
            let id = item.metadata.label(key).unwrap_or_default();
            let of_id = carriers.entry((*key, id)).or_default();
            of_id
                .entry(&item.metadata.namespace)
                .or_default()
                .push(item);
        }
    }

    let mut record_namespaces = BTreeMap::<_, BTreeSet<_>>::new();
    for Listed {
        instance,
        namespace,
        ..
    } in &listed
    {
        record_namespaces
            .entry(instance.to_string())
            .or_default()
            .insert(namespace.clone());
    }
    let mut items = found.iter().flat_map(|(_, items)| items);
    if !namespace.is_empty() && items.any(|item| membership::is_in_doubt(item, namespace)) {
        record_namespaces = membership::find(cluster, None)
            .await
            .unwrap_or(record_namespaces);
    }

    let mut covered = BTreeSet::new();
    let mut recorded = Vec::new();
    for listed in &listed {
        let (key, mut places) = match &listed.record {
            Ok(record) => (&*record.label_key, instance_objects::namespaces_of(record)),
            Err(_) => (label_key, [listed.namespace.clone()].into()),
        };
        places.insert(String::new());
        let id = listed.instance.as_str();
        let of_id = carriers.get(&(key, id));
        let items = places.iter().filter_map(|place| of_id?.get(place.as_str()));
        let record = listed.record.as_ref().ok();
        let items = items.flatten().copied().collect();
        let items = own(items, &listed.namespace, record, record_namespaces.get(id));
        recorded.push(with_record(cluster, catalog, listed, items, &classes));
        covered.extend(places.into_iter().map(|place| (id, place)));
    }
    let mut summaries = join_all(recorded).await;
    let mut items = found.iter().flat_map(|(_, items)| items);
    let mut releases = Releases::default();
    if items.any(|item| release_of(&item.metadata).is_some()) {
        releases = Releases::list(cluster, Some(namespace).filter(|name| !name.is_empty())).await;
    }
    for (&(key, id), of_id) in &carriers {
        for (&place, items) in of_id {
            let is_wanted = match place {
                "" => namespace.is_empty() && of_id.len() == 1,
                _ => namespace.is_empty() || place == namespace,
            };
            let is_new = !id.is_empty() && !covered.contains(&(id, place.to_owned()));
            if key == label_key && is_wanted && is_new {
                let cluster_scoped = of_id.get("").filter(|_| !place.is_empty());
                let items = items.iter().chain(cluster_scoped.into_iter().flatten());
                let mut items = items.copied().collect();
                if !place.is_empty() {
                    items = own(items, place, None, record_namespaces.get(id));
                }
                summaries.push(Summary {
                    release_gone: items.iter().any(|item| is_left_over(item, id, &releases)),
                    ..by_label(id, place, items, &classes)
                });
            }
        }
    }
    summaries.sort_by(|a, b| (&a.namespace, &a.instance).cmp(&(&b.namespace, &b.instance)));
    (summaries, gaps)
}

/// Whether `item` has its ID from a Helm release that has gone.
fn is_left_over(item: &Live<Verdict>, id: &str, releases: &Releases) -> bool {
    let given = release_of(&item.metadata)
        .and_then(|(name, namespace)| marks::qualified_id(name, namespace));
    given.is_some_and(|given| given.as_str() == id) && releases.has_gone(&item.metadata)
}

/// Without what is, or may be, that of the same ID in another of `record_namespaces`.
fn own<'a>(
    items: Vec<&'a Live<Verdict>>,
    namespace: &str,
    record: Option<&Record>,
    record_namespaces: Option<&BTreeSet<String>>,
) -> Vec<&'a Live<Verdict>> {
    let others = record_namespaces
        .into_iter()
        .flatten()
        .filter(|record_namespace| *record_namespace != namespace);
    let asked = AskedInstance {
        namespace,
        record,
        others: &others.cloned().collect(),
        takes_orphans: false,
    };
    let verdicts = asked.sort(&items).into_iter().zip(items);
    let own = verdicts.filter(|(membership, _)| *membership == Membership::Own);
    own.map(|(_, item)| item).collect()
}

async fn with_record(
    cluster: &Cluster,
    catalog: &Catalog,
    listed: &Listed,
    items: Vec<&Live<Verdict>>,
    classes: &StorageClasses,
) -> Summary {
    let record: &Record = match &listed.record {
        Ok(record) => record,
        Err(failure) => {
            return Summary {
                health: State::Failed,
                failure: Some(failure.clone()),
                ..by_label(listed.instance.as_str(), &listed.namespace, items, classes)
            };
        }
    };
    let (unlabelled, absent) =
        instance_objects::other_members(cluster, catalog, record, items.iter().copied(), &|_| true)
            .await;
    let items = items.into_iter().chain(&unlabelled).collect();
    let rows = rows::of(items, &absent, classes);
    Summary {
        instance: record.instance.to_string(),
        namespace: record.namespace.clone(),
        created_at: Some(record.created_at),
        updated_at: Some(record.updated_at),
        expires_at: record.expires_at,
        health: rows::overall(&rows),
        objects: rows.len(),
        last_operation: record.operations.last().cloned(),
        last_revision: record.revisions.last().cloned(),
        failure: None,
        release_gone: false,
    }
}

fn by_label(
    id: &str,
    namespace: &str,
    items: Vec<&Live<Verdict>>,
    classes: &StorageClasses,
) -> Summary {
    let created = items
        .iter()
        .filter_map(|item| item.metadata.creation_timestamp);
    Summary {
        instance: id.to_owned(),
        namespace: namespace.to_owned(),
        created_at: created.clone().min(),
        updated_at: created.max(),
        expires_at: None,
        objects: items.len(),
        health: rows::overall(&rows::of(items, &[], classes)),
        last_operation: None,
        last_revision: None,
        failure: None,
        release_gone: false,
    }
}
