//! What must be read for a plan. A plan that asks for anything else is told that it is unknown.

use std::collections::{BTreeSet, HashMap, HashSet};

use crate::{
    model::{
        Catalog, ClaimSet, GroupKind, Kind, ObjectExt, ObjectKey, ObjectRef, Packed, Trait,
        record::{Class, Entry, Outcome},
        revision::{Revision, RevisionInfo},
    },
    plan::{
        bundle::Bundle,
        options::Options,
        record::{history, instance::Instance},
        remove::kept,
        snapshot::Snapshot,
        write::manifest,
    },
};

/// The objects to read by name.
pub struct Names {
    /// The members that the run may remove.
    pub dropped: Vec<ObjectRef>,
    /// The StatefulSets that the record no longer lists, and whose claims may remain.
    pub lost_sets: Vec<ObjectRef>,
    namespaces: Vec<ObjectRef>,
}

impl Names {
    pub fn of(bundle: &Bundle, instance: &Instance, catalog: &Catalog, options: &Options) -> Self {
        let namespaces: Vec<_> = (bundle.namespaces(&instance.record.namespace).into_iter())
            .map(|name| Kind::Namespace.resource().object("", name))
            .collect();
        let dropped = (bundle.dropped(instance, catalog, options, &[]))
            .map(|entry| entry.object.clone())
            .filter(|object| options.command.deletes() || !namespaces.contains(object));
        let lost_sets = (instance.record.claim_sets.iter())
            .map(ClaimSet::owner)
            .filter(|set| !instance.inventory.contains_key(&set.key()));
        Self {
            dropped: dropped.collect(),
            lost_sets: lost_sets.collect(),
            namespaces,
        }
    }

    /// Those that the snapshot lacks so far, and all of the bundle's.
    pub fn unread<'a>(
        &'a self,
        bundle: &'a Bundle,
        instance: &'a Instance,
        snapshot: &Snapshot,
    ) -> Vec<&'a ObjectRef> {
        let wanted = (bundle.selected().filter(|wanted| !wanted.is_generated()))
            .map(|wanted| &wanted.object);
        let hooks =
            (instance.inventory.values().filter(|entry| entry.hook)).map(|entry| &entry.object);
        let others = (self
            .dropped
            .iter()
            .chain(hooks)
            .chain(&self.namespaces)
            .chain(&self.lost_sets))
        .filter(|object| !snapshot.objects.contains_key(&object.key()));
        wanted.chain(others).collect()
    }

    /// Whether an apply may prune something, and so must know what is related to it.
    pub fn may_prune(&self, bundle: &Bundle, snapshot: &Snapshot, options: &Options) -> bool {
        let may_go = |object: &ObjectRef| match snapshot.get(&object.key()) {
            Ok(Some(live)) => {
                kept::mark_of(&live.metadata, Some(false)).is_none()
                    && (options.allow.volumes || !live.kind().has(Trait::HoldsData))
                    && (options.allow.crds || live.kind() != Kind::Crd)
            }
            _ => object.group_kind().is(Kind::StatefulSet),
        };
        options.prune
            && !options.command.deletes()
            && (self.dropped.iter().any(may_go)
                || !self.lost_sets.is_empty()
                || bundle.hooks.iter().any(|wanted| wanted.is_generated()))
    }
}

/// Where a removal looks: the namespaces that the instance has anything in.
pub fn related_namespaces(instance: &Instance) -> BTreeSet<String> {
    let record = &instance.record;
    let members = instance.inventory.values().map(|Entry { object, .. }| {
        if object.group_kind().is_namespace() {
            &object.name
        } else {
            &object.namespace
        }
    });
    let sets = record.claim_sets.iter().map(|set| &set.namespace);
    let all = members.chain(sets).chain([&record.namespace]);
    all.filter(|name| !name.is_empty()).cloned().collect()
}

/// Which kinds a removal lists whole. Without the webhook, what descends from `dropped` has no label.
pub fn may_descend(dropped: &[ObjectRef], options: &Options) -> impl Fn(Kind) -> bool + use<> {
    let kinds: HashSet<_> = dropped.iter().map(ObjectRef::group_kind).collect();
    let has_operands = options.labelled || kinds.iter().any(GroupKind::is_custom);
    let has_children = has_operands
        || kinds.iter().any(|kind| {
            kind.class() == Class::Workload
                || kind.is(Kind::Service)
                || (!options.command.deletes() && kind.has(Trait::UsedByPods))
        });
    move |kind| match kind {
        Kind::Deployment | Kind::StatefulSet => has_operands,
        kind => has_children && kind.has(Trait::Child),
    }
}

fn changed<'a>(bundle: &'a Bundle, instance: &'a Instance) -> impl Iterator<Item = &'a Entry> {
    bundle.selected().filter_map(|wanted| {
        let entry = instance.inventory.get(&wanted.object.key())?;
        (!entry.uid.is_empty() && !manifest::is_same_digest(&entry.digest, &wanted.digest))
            .then_some(entry)
    })
}

/// The revisions to read, oldest first: the last that succeeded, and those since if a member whose
/// manifest changes may have been written by one of them.
pub fn revisions<'a>(
    bundle: &Bundle,
    instance: &'a Instance,
    options: &Options,
) -> &'a [RevisionInfo] {
    let all = &instance.record.revisions;
    let good = all
        .iter()
        .rposition(|info| info.outcome == Outcome::Succeeded);
    if options.command.applies() && changed(bundle, instance).next().is_some() {
        return &all[good.unwrap_or(0)..];
    }
    let needs_good = options.rollback_on_failure || history::needs_previous(bundle, options);
    good.filter(|_| needs_good).map_or(&[], |at| &all[at..=at])
}

/// Of each member whose manifest changes, the one that it was last written from. `read` is oldest first.
pub fn earlier_manifests(
    bundle: &Bundle,
    instance: &Instance,
    read: &[&Revision],
) -> HashMap<ObjectKey, Packed> {
    let changed: HashMap<_, _> = changed(bundle, instance)
        .map(|entry| (entry.object.key(), entry))
        .collect();
    let mut found = HashMap::new();
    for stored in read.iter().flat_map(|revision| &revision.manifests) {
        let key = stored.head().reference().key();
        let Some(entry) = changed.get(&key).filter(|_| !found.contains_key(&key)) else {
            continue;
        };
        // What was imported from Helm has no digest yet.
        if entry.digest.is_empty()
            || manifest::is_same_digest(&entry.digest, &manifest::digest(&mut stored.open()))
        {
            found.insert(key, stored.clone());
        }
    }
    found
}
