//! An instance as a bundle: what its author wrote, without what the cluster made of it.
//!
//! It leaves out objects that have an owner, a StatefulSet's claims, Endpoints, provisioned volumes and
//! namespace defaults, unless `apply` wrote them. It also leaves out Helm's storage, the record, and what
//! is being deleted or was dropped and kept. Values that the API server defaulted stay in. The same
//! instance always gives the same text.

use std::collections::HashMap;

use serde_json::Value;

use super::{
    instance_objects::{self, Absence, Query},
    membership,
};
use crate::{
    bundle,
    cluster::{Catalog, Cluster},
    model::{
        Failure, GroupKind, Kind, KindFilter, Live, ObjectExt, ObjectKey, ObjectRef, Reason,
        Resource, Settings, is_namespace_default,
        links::Link,
        owners::{OwnerGraph, Stored, Tie},
        some_of,
    },
    plan::write::order,
    store::record::{Entry, Record},
    tag,
};

pub struct Export {
    /// In an order that can be applied one by one.
    pub objects: Vec<Value>,
    pub warnings: Vec<String>,
    /// What the bundle lacks, or may lack, of the kinds that were asked for.
    pub incomplete: Option<Failure>,
}

/// Fails rather than give a bundle that lacks an object for a passing reason.
pub async fn export(
    cluster: &Cluster,
    catalog: &Catalog,
    query: &Query<'_>,
    record: Result<Option<Record>, Failure>,
    settings: &Settings,
    filter: &KindFilter,
) -> Result<Export, Failure> {
    // A group that is down has no known kinds, but can be skipped by its name.
    let down = catalog.groups_down().map(whole_group).collect::<Vec<_>>();
    let known = catalog.all().map(|resource| &**resource).chain(&down);
    filter.check(known).map_err(Failure::bad_input)?;
    let mut instance = instance_objects::take_with::<Value>(cluster, catalog, query, record).await;
    let (unknown, ambiguous) = (instance.unknown_instance(query), instance.ambiguous());
    let record = instance.record?;
    let is_wanted = |kind: &GroupKind| {
        (catalog.preferred(kind).ok()).is_none_or(|resource| filter.admits(resource))
    };
    if let Some(failure) = instance.gaps.failure_among(is_wanted).or(unknown) {
        return Err(failure);
    }
    let mut warnings = Vec::from_iter(instance_objects::ambiguity(query.id, &ambiguous));
    let mut lacks = Vec::new();
    let forbidden = some_of(instance.gaps.forbidden().filter(|kind| is_wanted(kind)));
    if !forbidden.is_empty() {
        let cause = format!("you may not list {forbidden}");
        lacks.push(Failure::new(Reason::Forbidden, cause));
    }
    for group in down.iter().filter(|group| filter.admits(group)) {
        let cause = format!("the API group {} is down", group.kind.group);
        lacks.push(Failure::new(Reason::Unavailable, cause));
    }
    (instance.absent).retain(|absent| is_wanted(&absent.object.group_kind()));
    for absent in instance.absent {
        match absent.why {
            Absence::Unknown(failure) => return Err(failure.about(absent.object)),
            _ => lacks.push(Failure::new(Reason::NotFound, "it is missing").about(absent.object)),
        }
    }

    let record_namespace = record
        .as_ref()
        .map_or(query.namespace, |record| &record.namespace);
    let settings = Settings {
        label_key: instance.label_key,
        ..settings.clone()
    };
    let mut items = authored(instance.items, record.as_ref(), &settings.links);
    // An instance of the same ID in another namespace is another instance.
    let is_own = |item: &Live<Value>| {
        membership::named_by(item).is_none_or(|named| named == record_namespace)
    };
    items.retain(|item| filter.admits(&item.resource) && (query.everywhere || is_own(item)));
    let mut objects = Vec::new();
    for mut object in items.into_iter().filter_map(|item| item.detail) {
        let name = object.reference();
        untag(&mut object, &settings);
        bundle::make_portable(&mut object, record_namespace);
        object.sort_all_objects();
        if name.group_kind().is(Kind::Namespace) && name.name == record_namespace {
            let has = |field| object["metadata"].get(field).is_some();
            if has("labels") || has("annotations") {
                warnings.push(format!(
                    "left out {name}, and with it its labels and annotations"
                ));
            }
            continue;
        }
        warnings.extend(selects_by_id(&object, &name, &settings));
        objects.push(object);
    }
    objects.sort_by_cached_key(|object| {
        (order::usual(&object.group_kind()), object.reference().key())
    });
    let incomplete = Failure::together(lacks).err().map(|failure| {
        failure.about("the export is incomplete (--only-kinds and --skip-kinds narrow it)")
    });
    Ok(Export {
        objects,
        warnings,
        incomplete,
    })
}

fn whole_group(group: &str) -> Resource {
    Resource::new(&format!("{group}/"), "*", "*", true)
}

/// The members, and whatever else a person or a deployer created.
fn authored(items: Vec<Live<Value>>, record: Option<&Record>, links: &[Link]) -> Vec<Live<Value>> {
    let inventory = record.iter().flat_map(|record| &record.inventory);
    let inventory: HashMap<ObjectKey, &Entry> =
        inventory.map(|entry| (entry.object.key(), entry)).collect();
    let graph = OwnerGraph::new(items.iter().map(Stored::of), links);
    // The record also knows the claims of StatefulSets that are gone.
    let claim_sets = record.map_or(&[][..], |record| &record.claim_sets);
    let is_left_behind = |item: &Live<Value>| {
        item.kind() == Kind::VolumeClaim && claim_sets.iter().any(|set| set.makes(&item.metadata))
    };
    let is_authored = |(index, item): (usize, &Live)| match inventory.get(&item.reference().key()) {
        _ if item.metadata.is_terminating() => false,
        Some(entry) => !entry.retired,
        None => {
            let owners = graph.owners(index).iter();
            let owners: Vec<_> = owners.map(|(tie, owner)| (*tie, &items[*owner])).collect();
            !is_made(item, &owners, links) && !is_left_behind(item)
        }
    };
    let verdicts: Vec<_> = items.iter().enumerate().map(is_authored).collect();
    let judged = items.into_iter().zip(verdicts);
    judged
        .filter_map(|(item, is_authored)| is_authored.then_some(item))
        .collect()
}

/// Whether the cluster or an operator made `item`. `owners` are those that are in the export too.
fn is_made(item: &Live, owners: &[(Tie, &Live)], links: &[Link]) -> bool {
    let metadata = &item.metadata;
    let made_it = |(tie, owner): &(Tie, &Live)| match tie {
        // People write the Endpoints of a Service that has no selector.
        Tie::Name => (owner.detail.as_ref()).is_some_and(|own| own["spec"]["selector"].is_object()),
        Tie::Link => (Stored::of(item).linked_parent(links)).is_some_and(|own| !own.by_users),
        Tie::ClaimRef => false,
        Tie::Controller | Tie::Reference | Tie::VolumeClaimTemplate => true,
    };
    let is_made_by_kind = match item.kind() {
        Kind::Volume => (metadata.annotation("pv.kubernetes.io/provisioned-by")).is_some(),
        Kind::ConfigMap | Kind::Secret => metadata.name.starts_with("sh.helm.release.v1."),
        Kind::Lease => true,
        _ => false,
    };
    is_made_by_kind
        || !metadata.owner_references.is_empty()
        || is_namespace_default(item.kind(), metadata)
        || owners.iter().any(made_it)
}

/// A template keeps an ID that its selector needs.
fn untag(object: &mut Value, settings: &Settings) {
    let templates = tag::template_ids(object, settings).into_iter();
    let pointers = templates
        .filter(|template| !template.selected)
        .map(|template| template.pointer);
    for pointer in pointers.chain(["/metadata".to_owned()]) {
        if let Some(metadata) = object.pointer_mut(&pointer) {
            bundle::remove_keys(metadata, &["labels"], |key| key == settings.label_key);
            // Older API servers write a null here.
            metadata.take_out(&["creationTimestamp"]);
        }
    }
}

fn selects_by_id(object: &Value, name: &ObjectRef, settings: &Settings) -> Option<String> {
    let key = &settings.label_key;
    let is_used = object["spec"].to_string().contains(&format!("\"{key}\""));
    is_used.then(|| {
        format!("{name} uses {key} in its spec, which keeps the old ID: change it for the copy")
    })
}
