//! Finding what belongs to an instance: whatever carries its ID, of any kind, and the members that
//! its record lists. It takes one round of concurrent lists.

use std::{collections::BTreeSet, sync::Arc};

use serde_json::Value;

pub use super::members::{Absence, Absent};
use super::{
    members,
    membership::{self, AskedInstance, Membership},
};
use crate::{
    cluster::{Catalog, Cluster, Gaps, Scope},
    health,
    model::{
        Failure, GroupKind, InstanceId, Kind, Live, ObjectRef, Reason, Resource,
        names::RECORD_ANNOTATION, some_of,
    },
    store::record::{self, Entry, Record},
};

/// What to hold of an object beside its metadata. [`Value`] holds all of every object.
pub trait Detail: Clone {
    /// False for a kind of which the metadata is enough.
    fn is_wanted(resource: &Resource) -> bool;
    fn of(object: Value) -> Self;
}

impl Detail for Value {
    fn is_wanted(_: &Resource) -> bool {
        true
    }

    fn of(object: Value) -> Self {
        object
    }
}

#[derive(Clone, Copy)]
pub struct Query<'a> {
    pub id: &'a InstanceId,
    pub namespace: &'a str,
    /// For an instance without a record. A record has its own.
    pub label_key: &'a str,
    /// Looks in every namespace, for the record too.
    pub everywhere: bool,
}

pub struct InstanceObjects<T> {
    /// If it cannot be read, only what carries the ID was found.
    pub record: Result<Option<Record>, Failure>,
    pub label_key: String,
    /// Without the record's own objects.
    pub items: Vec<Live<T>>,
    pub absent: Vec<Absent>,
    pub gaps: Gaps,
    /// The namespaces that hold other records of the ID, as far as that mattered and can be told.
    pub other_record_namespaces: BTreeSet<String>,
    /// What carries the ID and is, or may be, another instance's.
    left_out: Vec<(Membership, Live<T>)>,
}

pub async fn take<T: Detail>(
    cluster: &Cluster,
    catalog: &Catalog,
    query: &Query<'_>,
) -> InstanceObjects<T> {
    let record = find_record(cluster, query.namespace, query.id, query.everywhere).await;
    take_with(cluster, catalog, query, record).await
}

/// For a caller that has the result of [`find_record`] already.
pub async fn take_with<T: Detail>(
    cluster: &Cluster,
    catalog: &Catalog,
    query: &Query<'_>,
    record: Result<Option<Record>, Failure>,
) -> InstanceObjects<T> {
    let known = record.as_ref().ok().and_then(Option::as_ref);
    let mut instance = InstanceObjects {
        label_key: known.map_or(query.label_key, |one| &one.label_key).into(),
        record,
        items: Vec::new(),
        absent: Vec::new(),
        gaps: Gaps::of(catalog),
        other_record_namespaces: BTreeSet::new(),
        left_out: Vec::new(),
    };
    let labelled = instance.labelled(cluster, catalog, query, &|_| true).await;
    instance.other_record_namespaces = instance
        .find_other_record_namespaces(cluster, query, &labelled)
        .await;
    let settled = instance.settle(cluster, catalog, query, labelled, &|_| true);
    settled.await;
    instance
}

type Kinds<'a> = &'a (dyn Fn(&GroupKind) -> bool + Sync);

impl<T: Detail> InstanceObjects<T> {
    /// Reads some kinds again. False, with nothing changed, if only a full read can tell: the record
    /// has changed, or a list has begun to fail.
    pub async fn update(
        &mut self,
        cluster: &Cluster,
        catalog: &Catalog,
        query: &Query<'_>,
        kinds: &BTreeSet<GroupKind>,
    ) -> Result<bool, Failure> {
        let stored = record::load(cluster, self.record_namespace(query), query.id).await?;
        let record = Ok(stored.map(|stored| stored.record));
        if record != self.record {
            return Ok(false);
        }
        let is_read = &|kind: &GroupKind| kinds.contains(kind);
        let absent = self.absent.iter();
        let absent = absent.filter(|one| !is_read(&one.object.group_kind()));
        let mut next = Self {
            record,
            label_key: self.label_key.clone(),
            items: Vec::new(),
            absent: absent.cloned().collect(),
            gaps: Gaps::default(),
            other_record_namespaces: self.other_record_namespaces.clone(),
            left_out: Vec::new(),
        };
        let mut found = next.labelled(cluster, catalog, query, is_read).await;
        let left_out = self.left_out.iter().map(|(_, item)| item);
        let known = self.items.iter().chain(left_out);
        found.extend(known.filter(|one| !is_read(&one.resource.kind)).cloned());
        next.settle(cluster, catalog, query, found, is_read).await;
        if next.sees_less_than(self) {
            return Ok(false);
        }
        next.gaps = std::mem::take(&mut self.gaps);
        *self = next;
        Ok(true)
    }

    /// Whether it failed to read something that `earlier` could.
    pub fn sees_less_than(&self, earlier: &Self) -> bool {
        let known = earlier.gaps.names();
        (self.record.is_err() && earlier.record.is_ok())
            || self.gaps.names().iter().any(|gap| !known.contains(gap))
    }

    /// What may be this instance's or another's, and so was left out.
    pub fn ambiguous(&self) -> Vec<ObjectRef> {
        let left_out = self.left_out.iter();
        let ambiguous = left_out.filter(|(membership, _)| *membership == Membership::Ambiguous);
        ambiguous.map(|(_, item)| item.reference()).collect()
    }

    /// Why there is nothing to show, if there is neither a record nor an object.
    pub fn unknown_instance(&self, query: &Query<'_>) -> Option<Failure> {
        let Query { id, namespace, .. } = query;
        let homes: BTreeSet<_> = self.items.iter().filter_map(home_of).collect();
        // A Namespace or a release's ClusterRole is found from any namespace, and is not the whole answer.
        let is_elsewhere = !query.everywhere
            && !homes.is_empty()
            && !homes.contains(namespace)
            && self.items.iter().all(|item| !item.resource.namespaced);
        if self.record != Ok(None) || !(self.items.is_empty() || is_elsewhere) {
            return None;
        }
        let others = self.other_record_namespaces.iter().map(String::as_str);
        let others: BTreeSet<_> = others.chain(homes).collect();
        let record_namespaces = others
            .iter()
            .map(|other| format!("-n {}", crate::model::printable(other)));
        let message = match record_namespaces.collect::<Vec<_>>().join(" or ").as_str() {
            _ if query.everywhere => format!("no instance {id} in any namespace"),
            "" => format!("no instance {id} in namespace {namespace}: see `earmark list -A`"),
            record_namespaces => {
                format!("no instance {id} in namespace {namespace}: try {record_namespaces}")
            }
        };
        let unknown = Failure::new(Reason::NotFound, message);
        self.gaps.failure().or(Some(unknown))
    }

    fn known_record(&self) -> Option<&Record> {
        self.record.as_ref().ok()?.as_ref()
    }

    fn record_namespace<'a>(&'a self, query: &Query<'a>) -> &'a str {
        (self.known_record()).map_or(query.namespace, |record| &record.namespace)
    }

    async fn labelled(
        &mut self,
        cluster: &Cluster,
        catalog: &Catalog,
        query: &Query<'_>,
        is_read: Kinds<'_>,
    ) -> Vec<Live<T>> {
        let scope = match self.known_record() {
            _ if query.everywhere => Scope::Everywhere,
            Some(record) => Scope::Namespaces(namespaces_of(record)),
            None => Scope::namespace(query.namespace),
        };
        let selector = format!("{}={}", self.label_key, query.id);
        let resources = catalog.stored().filter(|resource| is_read(&resource.kind));
        let mut items = gather(cluster, resources, &scope, &selector, &mut self.gaps).await;
        items.retain(|item| !item.is_bookkeeping());
        items
    }

    /// Asks the whole cluster only if the answer matters. If it may not, the objects tell.
    async fn find_other_record_namespaces(
        &self,
        cluster: &Cluster,
        query: &Query<'_>,
        items: &[Live<T>],
    ) -> BTreeSet<String> {
        let record_namespace = self.record_namespace(query);
        let matters = query.everywhere
            || (self.record == Ok(None) && items.is_empty())
            || items
                .iter()
                .any(|item| membership::is_in_doubt(item, record_namespace));
        let named = items.iter().filter_map(membership::named_by);
        let mut others: BTreeSet<_> = named.map(str::to_owned).collect();
        if matters && let Ok(found) = membership::find(cluster, Some(query.id)).await {
            others = found.into_values().flatten().collect();
        }
        others.remove(record_namespace);
        others
    }

    /// Keeps what is the instance's of `found`, and adds what its record knows of beside that.
    async fn settle(
        &mut self,
        cluster: &Cluster,
        catalog: &Catalog,
        query: &Query<'_>,
        found: Vec<Live<T>>,
        is_read: Kinds<'_>,
    ) {
        let asked = AskedInstance {
            namespace: self.record_namespace(query),
            record: self.known_record(),
            others: &self.other_record_namespaces,
            takes_orphans: query.everywhere,
        };
        let verdicts = asked.sort(&found.iter().collect::<Vec<_>>());
        for (membership, item) in verdicts.into_iter().zip(found) {
            match membership {
                Membership::Own => self.items.push(item),
                _ => self.left_out.push((membership, item)),
            }
        }
        let Ok(Some(record)) = &self.record else {
            return;
        };
        let found = self.items.iter();
        let (unlabelled, absent) = other_members(cluster, catalog, record, found, is_read).await;
        self.items.extend(unlabelled);
        self.absent.extend(absent);
        if is_read(&Kind::VolumeClaim.resource().kind) {
            let claims = unlabelled_volume_claims(cluster, catalog, record, &mut self.gaps).await;
            self.items.extend(claims);
        }
    }
}

/// What to tell of [`InstanceObjects::ambiguous`].
pub fn ambiguity(id: &InstanceId, objects: &[ObjectRef]) -> Option<String> {
    let names = some_of(objects);
    (!objects.is_empty())
        .then(|| format!("left out what may belong to {id} of another namespace: {names}"))
}

/// Without the webhook, the claims that a member StatefulSet makes get no label.
async fn unlabelled_volume_claims<T: Detail>(
    cluster: &Cluster,
    catalog: &Catalog,
    record: &Record,
    gaps: &mut Gaps,
) -> Vec<Live<T>> {
    let sets = &record.claim_sets;
    let scope = Scope::Namespaces(sets.iter().map(|set| set.namespace.clone()).collect());
    let resource = catalog.preferred(&Kind::VolumeClaim.resource().kind);
    let selector = format!("!{}", record.label_key);
    let mut claims = gather::<T>(cluster, resource.into_iter(), &scope, &selector, gaps).await;
    claims.retain(|Live { metadata, .. }| {
        metadata.annotation(RECORD_ANNOTATION).is_none()
            && sets.iter().any(|set| set.makes(metadata))
    });
    claims
}

/// The record in `namespace` or else, when looking everywhere, the only one of that ID.
pub async fn find_record(
    cluster: &Cluster,
    namespace: &str,
    id: &InstanceId,
    everywhere: bool,
) -> Result<Option<Record>, Failure> {
    let mut stored = record::load(cluster, namespace, id).await?;
    if stored.is_none() && everywhere {
        match record_namespaces_of(cluster, id).await?.as_slice() {
            [] => {}
            [record_namespace] => stored = record::load(cluster, record_namespace, id).await?,
            record_namespaces => {
                let record_namespaces = some_of(record_namespaces);
                let message =
                    format!("{id} has a record in each of {record_namespaces}: choose one with -n");
                return Err(Failure::new(Reason::Conflict, message));
            }
        }
    }
    Ok(stored.map(|stored| stored.record))
}

/// The namespaces that hold a record of the ID. None for someone who may not look in all.
pub async fn record_namespaces_of(
    cluster: &Cluster,
    id: &InstanceId,
) -> Result<Vec<String>, Failure> {
    match membership::find(cluster, Some(id)).await {
        Ok(record_namespaces) => Ok(record_namespaces.into_values().flatten().collect()),
        Err(error) if error.is_forbidden() => Ok(Vec::new()),
        Err(error) => Err(error.into()),
    }
}

/// The record's own namespace, those of its members, and those that are members.
pub fn namespaces_of(record: &Record) -> BTreeSet<String> {
    let namespaces = record.inventory.iter().filter_map(namespace_of);
    namespaces.chain([&record.namespace]).cloned().collect()
}

/// The namespace that a member is in, or is.
pub fn namespace_of(Entry { object, .. }: &Entry) -> Option<&String> {
    match object.group_kind().known() {
        Kind::Namespace => Some(&object.name),
        _ => Some(&object.namespace).filter(|name| !name.is_empty()),
    }
}

/// The objects of `resources` in `scope` that match a label selector.
pub async fn gather<T: Detail>(
    cluster: &Cluster,
    resources: impl Iterator<Item = &Arc<Resource>>,
    scope: &Scope,
    selector: &str,
    gaps: &mut Gaps,
) -> Vec<Live<T>> {
    let resources = resources.map(|resource| (resource, T::is_wanted(resource).then_some(T::of)));
    let scan = cluster.scan_with(resources.collect(), scope, selector);
    let mut items = scan.await.partial(gaps);
    // An annotation can give a health to an object of any kind.
    let lacks_body =
        |one: &&mut Live<T>| one.detail.is_none() && health::has_override(&one.metadata);
    let annotated: Vec<_> = items.iter_mut().filter(lacks_body).collect();
    let names: Vec<_> = annotated.iter().map(|one| one.reference()).collect();
    let wanted: Vec<_> = annotated
        .iter()
        .map(|one| &*one.resource)
        .zip(&names)
        .collect();
    let bodies = cluster.get_all::<Value>(&wanted, selector).await;
    for (item, body) in annotated.into_iter().zip(bodies) {
        match body {
            Ok(body) => item.detail = body.map(T::of),
            Err(error) => gaps.add(&item.resource, error),
        }
    }
    items
}

/// Reads the members of some kinds that are not among `found`: those that carry no label, and those
/// absent.
pub async fn other_members<'a, T: Detail + 'a>(
    cluster: &Cluster,
    catalog: &Catalog,
    record: &Record,
    found: impl Iterator<Item = &'a Live<T>>,
    is_read: Kinds<'_>,
) -> (Vec<Live<T>>, Vec<Absent>) {
    let entries = record.inventory.iter();
    let entries = entries.filter(|entry| is_read(&entry.object.group_kind()));
    let (mut items, mut absent) = (Vec::new(), Vec::new());
    for (entry, read) in members::read(cluster, catalog, record, entries, found).await {
        match read {
            Ok(item) => items.push(item),
            Err(_) if entry.may_be_absent() => {}
            Err(why) => absent.push(Absent {
                object: entry.object.clone(),
                why,
            }),
        }
    }
    (items, absent)
}

/// The namespace that a cluster-scoped object is, or that its Helm release is in.
fn home_of<T>(item: &Live<T>) -> Option<&str> {
    if item.resource.kind.is_namespace() {
        return Some(&item.metadata.name);
    }
    crate::tag::marked_release(&item.metadata).map(|(_, namespace)| namespace)
}
