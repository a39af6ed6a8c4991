//! The guard that depends on what a Namespace, CRD or volume holds.
//! The executor reads those objects just before the deletion that they guard.

use std::collections::HashSet;

use crate::{
    model::{
        Catalog, GroupKind, Kind, Live, OwnerReference, Trait, marks, names::RECORD_LABEL,
        namespace_defaults, record::Record, some_of,
    },
    plan::remove::{collector, kept::Kept, progress::RemovalProgress},
};

/// Kyverno marks the original of its clones too.
const KYVERNO_SOURCE_LABEL: &str = "generate.kyverno.io/clone-source";

/// Deleting a Namespace or CRD deletes all that it holds, so it goes only if that would go anyway.
/// Likewise a volume, which holds its claim's data.
pub fn check_empty(
    container: &Live,
    held: &[&Live],
    removed: &RemovalProgress,
    record: &Record,
    catalog: &Catalog,
) -> Result<(), Kept> {
    // An owner that should be here and is not has gone, and its children will follow.
    let present: HashSet<_> = held.iter().map(|held| held.uid()).collect();
    let has_gone = |owner: &OwnerReference| {
        let resource = catalog.preferred(&GroupKind::of(&owner.api_version, &owner.kind));
        container.kind() == Kind::Namespace
            && !present.contains(&*owner.uid)
            && resource.is_ok_and(|resource| resource.namespaced)
    };
    let owners = held.iter().flat_map(|held| &held.metadata.owner_references);
    let mut following: HashSet<_> = owners
        .filter(|owner| removed.uids.contains(&owner.uid) || has_gone(owner))
        .map(|owner| owner.uid.clone())
        .collect();
    let unprotected = held
        .iter()
        .filter(|held| !removed.kept.contains(held.uid()));
    collector::add_descendants(&mut following, unprotected.map(|held| &held.metadata));
    let defaults = namespace_defaults(held.iter().copied());
    // A policy keeps its original in another namespace, unless it is a claim, whose data are its own.
    let is_a_clone = |held: &Live| {
        container.kind() == Kind::Namespace
            && marks::is_clone(&held.metadata)
            && held.metadata.label(KYVERNO_SOURCE_LABEL).is_none()
            && !held.kind().has(Trait::HoldsData)
    };
    let is_incidental = |held: &Live| match held.metadata.label(RECORD_LABEL) {
        // Another instance's lock means that its objects are about to come.
        Some(id) => id == record.instance.as_str() && held.metadata.namespace == record.namespace,
        // A leader's Lease means nothing once its Pods are gone.
        None => {
            held.kind() == Kind::Lease
                || ((defaults.contains(held.uid()) || is_a_clone(held))
                    && is_unclaimed(held, record))
        }
    };
    let stays = |held: &&&Live| {
        let goes = removed.covers(held) || following.contains(held.uid()) || is_incidental(held);
        (removed.kept.contains(held.uid()) || !goes) && !held.metadata.is_terminating()
    };
    let holders: Vec<_> = held
        .iter()
        .filter(stays)
        .map(|held| held.reference())
        .collect();
    match holders.is_empty() {
        true => Ok(()),
        false => Err(Kept::Holds(some_of(holders))),
    }
}

/// Another instance may have made a namespace default its member.
fn is_unclaimed(default: &Live, record: &Record) -> bool {
    let named = default
        .metadata
        .annotation(crate::model::names::RECORD_ANNOTATION);
    named.is_none_or(|named| named == record.address())
}
