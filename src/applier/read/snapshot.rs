//! Reads the objects that `plan::needs` names.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use crate::{
    applier::{
        context::Context,
        read::{lookup, related},
    },
    model::{
        Catalog, Failure, Kind, ObjectKey, ObjectRef, Packed, Reason, Stub, Unresolved,
        names::RECORD_LABEL,
    },
    plan::{
        bundle::Bundle,
        needs::Names,
        options::Options,
        record::instance::Instance,
        snapshot::{Lookup, Snapshot},
        trust,
        update::scale_down,
    },
    store::{record, vouched},
};

pub async fn read(
    context: &Context<'_>,
    bundle: &Bundle,
    instance: &Instance,
    catalog: Catalog,
    options: &Options,
) -> Result<Snapshot, Failure> {
    let record = &instance.record;
    let names = Names::of(bundle, instance, &catalog, options);
    let mut snapshot = Snapshot {
        suffix: fastrand::u64(..).to_string(),
        same_id_elsewhere: Some(Vec::new()),
        catalog,
        ..Snapshot::default()
    };
    if options.command.deletes() {
        related::add(context, instance, &names.dropped, options, &mut snapshot).await;
        let members =
            (snapshot.related.iter()).filter(|live| instance.inventory.contains_key(&live.key()));
        snapshot.objects = members
            .map(|live| (live.key(), Ok(Some(live.clone()))))
            .collect();
        if options.labelled || instance.head_uid.is_none() {
            let all = record::homes(&context.cluster, &record.instance).await.ok();
            let others = |all: Vec<String>| {
                all.into_iter()
                    .filter(|name| *name != record.namespace)
                    .collect()
            };
            snapshot.same_id_elsewhere = all.map(others);
        }
    }
    let unread = names.unread(bundle, instance, &snapshot);
    let objects = by_name(context, instance, &snapshot.catalog, unread).await;
    snapshot.objects.extend(objects);
    explain_unserved(context, &names.dropped, &mut snapshot).await;
    let wanted: Vec<_> = (bundle.selected())
        .filter_map(|wanted| snapshot.get(&wanted.object.key()).ok()?)
        .collect();
    snapshot.disowned = lookup::disowned(&context.cluster, record, &wanted).await;

    let claims = scale_down::claims_to_read(bundle, instance, &snapshot);
    let claims = by_name(
        context,
        instance,
        &snapshot.catalog,
        claims.iter().collect(),
    )
    .await;
    snapshot.objects.extend(claims);
    if trust::needs_vouched(bundle, record, options) {
        snapshot.vouched = HashSet::from_iter(vouched::load(&context.cluster, record).await?);
    }
    if names.may_prune(bundle, &snapshot, options) {
        snapshot.skipped = bundle
            .skipped
            .as_ref()
            .map(|read| read())
            .unwrap_or_default();
        let going = [names.dropped, names.lost_sets].concat();
        related::add(context, instance, &going, options, &mut snapshot).await;
    }
    Ok(snapshot)
}

/// The whole of the bundle's live objects, for the plan's digest. They are kept as text.
pub async fn bodies(
    context: &Context<'_>,
    bundle: &Bundle,
    instance: &Instance,
    catalog: &Catalog,
) -> Result<HashMap<ObjectKey, Packed>, Failure> {
    let mut missing: Vec<_> = (bundle.plain.iter().filter(|wanted| wanted.is_selected))
        .filter_map(|wanted| Some((&**catalog.nearest(&wanted.object).ok()?, &wanted.object)))
        .collect();
    let mut bodies = HashMap::new();
    for selector in [&*member_selector(instance), ""] {
        let reads = context.cluster.get_all::<Packed>(&missing, selector).await;
        for ((_, object), read) in missing.iter().zip(reads) {
            let body = read.map_err(|error| Failure::from(error).about(object))?;
            bodies.extend(body.map(|body| (object.key(), body)));
        }
        missing.retain(|(_, object)| !bodies.contains_key(&object.key()));
    }
    Ok(bodies)
}

fn member_selector(instance: &Instance) -> String {
    format!(
        "{}={},!{RECORD_LABEL}",
        instance.record.label_key, instance.record.instance
    )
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
    let selector = member_selector(instance);
    let (bodies, stubs, others, other_sets) = futures::join!(
        lookup::get_all::<Value>(cluster, &whole, &selector),
        lookup::get_all::<Stub>(cluster, &members, &selector),
        lookup::get_all::<Stub>(cluster, &rest, ""),
        lookup::get_all::<Value>(cluster, &other_sets, ""),
    );
    let mut found: HashMap<_, _> = bodies.into_iter().chain(stubs).chain(others).collect();
    let is_unseen =
        |(_, object): &(_, &ObjectRef)| matches!(found.get(&object.key()), Some(Ok(None)));
    let whole: Vec<_> = whole.into_iter().filter(is_unseen).collect();
    let members: Vec<_> = members.into_iter().filter(is_unseen).collect();
    let (bodies, stubs) = futures::join!(
        lookup::get_all::<Value>(cluster, &whole, ""),
        lookup::get_all::<Stub>(cluster, &members, ""),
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
