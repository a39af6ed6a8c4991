//! An install hook's Secret outlasts the claims and workloads that may need its password.

use std::collections::HashSet;

use crate::{
    model::{ClaimSet, Failure, Kind, Live, ObjectRef, Trait, record::Class},
    plan::{
        record::instance::Instance,
        remove::{kept::Kept, progress::RemovalProgress, removal::Removal, set_claims},
        snapshot::Snapshot,
    },
};

/// Succeeds if no claim and no workload of the instance stays. The members have had their turn by
/// now. `claims` are those that remain in the namespaces of its StatefulSets.
pub fn check_unneeded(
    instance: &Instance,
    removal: &Removal,
    removed: &RemovalProgress,
    claims: &Result<Vec<Live>, Failure>,
) -> Result<(), Kept> {
    if let Some(claim) = &removal.operands_claim {
        return Err(Kept::LeftWith(claim.to_string()));
    }
    let unknown = || Kept::NeededBy("volume claims that could not be listed".to_owned());
    let claims = claims.as_ref().map_err(|_| unknown())?;
    let is_of_a_set = |claim: &&Live| {
        (removal.claim_sets.iter()).any(|set| set_claims::is_of(claim, set, instance))
    };
    let members = instance.inventory.iter().filter(|(key, entry)| {
        !(removal.forgotten.contains(key) || entry.hook && key.kind.has(Trait::RunsOnce))
    });
    let mut staying = (claims.iter().filter(is_of_a_set).map(Live::reference))
        .chain(removal.kept.iter().map(|(live, _)| live.reference()))
        .chain(removed.kept_since.iter().cloned())
        .chain(removal.left_behind.iter().cloned())
        .chain(members.map(|(_, entry)| entry.object.clone()));
    match staying.find(may_need_a_secret) {
        Some(object) => Err(Kept::NeededBy(object.to_string())),
        None if removal.has_unknown => Err(unknown()),
        None => Ok(()),
    }
}

/// A claim that is not `going`, and is named for a StatefulSet among the `descendants`.
pub fn operands_claim(
    descendants: &[Live],
    snapshot: &Snapshot,
    going: &HashSet<String>,
) -> Option<ObjectRef> {
    let sets: HashSet<_> = (descendants.iter())
        .filter(|live| live.kind() == Kind::StatefulSet)
        .map(|set| (&*set.metadata.namespace, &*set.metadata.name))
        .collect();
    let claim = snapshot.claims.claims.iter().find(|Live { metadata, .. }| {
        let mut names = ClaimSet::possible_names(&metadata.name);
        !going.contains(&metadata.uid)
            && names.any(|set| sets.contains(&(&*metadata.namespace, set)))
    });
    claim.map(Live::reference)
}

/// A custom resource may be a database that an operator runs.
fn may_need_a_secret(object: &ObjectRef) -> bool {
    let kind = object.group_kind();
    kind.has(Trait::HoldsData) || matches!(kind.class(), Class::Workload | Class::Custom)
}
