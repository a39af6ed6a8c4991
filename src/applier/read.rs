//! Reads the snapshot that a plan needs, at a cost that follows the instance.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use serde_json::Value;

use crate::{
    applier::{context::Context, related::related},
    cluster::{Catalog, Cluster, Unresolved},
    model::{
        Failure, Kind, Live, Metadata, ObjectKey, ObjectRef, Reason, Resource, Stub, Trait,
        names::{RECORD_ANNOTATION, RECORD_LABEL},
        record::Record,
    },
    plan::{
        bundle::Bundle,
        options::Options,
        record::{history, instance::Instance},
        remove::kept,
        snapshot::{Lookup, Snapshot},
        trust,
        update::scale_down,
    },
    store::{record, revision, vouched},
};

pub async fn snapshot(
    context: &Context<'_>,
    bundle: &Bundle,
    instance: &Instance,
    catalog: Catalog,
    options: &Options,
) -> Result<Snapshot, Failure> {
    let (record, deletes) = (&instance.record, options.command.deletes());
    let namespaces = bundle.namespaces(&record.namespace).into_iter();
    let namespaces: Vec<_> = namespaces
        .map(|name| Kind::Namespace.resource().object("", name))
        .collect();
    let dropped = bundle
        .dropped(instance, &catalog, options, &[])
        .map(|entry| &entry.object);
    let dropped: Vec<_> = dropped
        .filter(|object| deletes || !namespaces.contains(object))
        .cloned()
        .collect();
    let sets = record.claim_sets.iter().map(|set| set.owner());
    let lost_sets: Vec<_> = sets
        .filter(|set| !instance.inventory.contains_key(&set.key()))
        .collect();
    let mut snapshot = Snapshot {
        suffix: fastrand::u64(..).to_string(),
        catalog,
        ..Snapshot::default()
    };
    if deletes {
        related(context, instance, &dropped, options, &mut snapshot).await;
        let members = snapshot
            .related
            .iter()
            .filter(|near| instance.inventory.contains_key(&near.key()));
        snapshot.objects = members
            .map(|near| (near.key(), Ok(Some(near.clone()))))
            .collect();
    }

    let wanted = bundle
        .selected()
        .filter(|wanted| !wanted.is_generated())
        .map(|wanted| &wanted.object);
    let hooks = instance
        .inventory
        .values()
        .filter(|entry| entry.hook)
        .map(|entry| &entry.object);
    let others = dropped
        .iter()
        .chain(hooks)
        .chain(&namespaces)
        .chain(&lost_sets);
    let unread = others.filter(|object| !snapshot.objects.contains_key(&object.key()));
    let names: Vec<_> = wanted.chain(unread).collect();
    let objects = by_name(context, instance, &snapshot.catalog, names).await;
    snapshot.objects.extend(objects);
    explain_unserved(context, &dropped, &mut snapshot).await;
    let read: Vec<_> = (bundle.selected())
        .filter_map(|wanted| snapshot.get(&wanted.object.key()).ok()?)
        .collect();
    snapshot.disowned = disowned(&context.cluster, record, &read).await;

    let condemned = scale_down::claims_to_read(bundle, instance, &snapshot);
    let claims = by_name(
        context,
        instance,
        &snapshot.catalog,
        condemned.iter().collect(),
    )
    .await;
    snapshot.objects.extend(claims);
    if trust::needs_vouched(bundle, record, options) {
        snapshot.vouched = vouched::load(&context.cluster, record)
            .await?
            .into_iter()
            .collect();
    }
    if let Some(skipped) = bundle.skipped.as_ref().filter(|_| !dropped.is_empty()) {
        snapshot.skipped = skipped();
    }

    let may_go = |object: &ObjectRef| match snapshot.get(&object.key()) {
        Ok(Some(live)) => {
            kept::mark_of(&live.metadata, Some(false)).is_none()
                && (options.allow.volumes || !live.kind().has(Trait::HoldsData))
                && (options.allow.crds || live.kind() != Kind::Crd)
        }
        _ => object.group_kind().is(Kind::StatefulSet),
    };
    let has_generated = bundle.hooks.iter().any(|wanted| wanted.is_generated());
    if !deletes
        && options.prune
        && (dropped.iter().any(may_go) || !lost_sets.is_empty() || has_generated)
    {
        related(
            context,
            instance,
            &[dropped, lost_sets].concat(),
            options,
            &mut snapshot,
        )
        .await;
    }
    if deletes && (options.labelled || instance.head_uid.is_none()) {
        let homes = record::homes(&context.cluster, &record.instance).await.ok();
        snapshot.same_id_elsewhere = homes.map(|homes| {
            homes
                .into_iter()
                .filter(|home| *home != record.namespace)
                .collect()
        });
    } else {
        snapshot.same_id_elsewhere = Some(Vec::new());
    }
    if let Some(info) = record
        .last_good_revision()
        .filter(|_| history::needs_previous(bundle, options))
    {
        // Without it, the members that this run leaves alone are stored as unknown.
        snapshot.previous = revision::load(&context.cluster, record, info).await.ok();
    }
    Ok(snapshot)
}

/// Members are sought by their label first, which keeps everyone else's objects out of the lists.
async fn by_name(
    context: &Context<'_>,
    instance: &Instance,
    catalog: &Catalog,
    objects: Vec<&ObjectRef>,
) -> HashMap<ObjectKey, Lookup> {
    let (cluster, mut seen) = (&context.cluster, HashSet::new());
    let (mut whole, mut members, mut rest) = (Vec::new(), Vec::new(), Vec::new());
    let (mut other_sets, mut unserved) = (Vec::new(), Vec::new());
    for object in objects
        .into_iter()
        .filter(|object| seen.insert(object.key()))
    {
        let Ok(resource) = catalog.nearest(object) else {
            unserved.push((object.key(), Ok(None)));
            continue;
        };
        let is_member =
            (instance.inventory.get(&object.key())).is_some_and(|entry| !entry.uid.is_empty());
        match resource.kind.known() {
            Kind::StatefulSet if !is_member => other_sets.push((resource, object)),
            _ if !is_member => rest.push((resource, object)),
            // The record holds nothing to compare a Secret by.
            Kind::Secret | Kind::Volume | Kind::StatefulSet => whole.push((resource, object)),
            _ => members.push((resource, object)),
        }
    }
    let selector = format!(
        "{}={},!{RECORD_LABEL}",
        instance.record.label_key, context.id
    );
    let (bodies, stubs, others, other_sets) = futures::join!(
        get_all::<Value>(cluster, &whole, &selector),
        get_all::<Stub>(cluster, &members, &selector),
        get_all::<Stub>(cluster, &rest, ""),
        get_all::<Value>(cluster, &other_sets, ""),
    );
    let mut found: HashMap<_, _> = bodies.into_iter().chain(stubs).chain(others).collect();
    let is_unseen =
        |(_, object): &(_, &ObjectRef)| matches!(found.get(&object.key()), Some(Ok(None)));
    let whole: Vec<_> = whole.into_iter().filter(is_unseen).collect();
    let members: Vec<_> = members.into_iter().filter(is_unseen).collect();
    let (bodies, stubs) = futures::join!(
        get_all::<Value>(cluster, &whole, ""),
        get_all::<Stub>(cluster, &members, ""),
    );
    found.extend(
        bodies
            .into_iter()
            .chain(stubs)
            .chain(other_sets)
            .chain(unserved),
    );
    found
}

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

/// A kind that discovery lacks has no objects, unless its server is down or its CRD serves no version.
async fn explain_unserved(context: &Context<'_>, dropped: &[ObjectRef], snapshot: &mut Snapshot) {
    let mut verdicts = HashMap::new();
    for object in dropped {
        let kind = object.group_kind();
        let Err(unresolved) = snapshot.catalog.preferred(&kind) else {
            continue;
        };
        if !verdicts.contains_key(&kind) {
            let verdict = match unresolved {
                Unresolved::GroupDown(_) => {
                    Err(Failure::new(Reason::Unavailable, unresolved.to_string()))
                }
                _ => context.cluster.check_undefined(&kind).await,
            };
            verdicts.insert(kind.clone(), verdict);
        }
        snapshot
            .objects
            .insert(object.key(), verdicts[&kind].clone().map(|()| None));
    }
}

/// Those of the objects that name another record which does not list them. A record that cannot be
/// read may list anything.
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
            for entry in stored.iter().flat_map(|stored| &stored.record.inventory) {
                keys.remove(&entry.object.key());
            }
            disowned.extend(keys);
        }
    }
    disowned
}
