//! An install hook's Secret outlasts the claims and workloads that may need its password.

use crate::{
    model::{Failure, Live, ObjectRef, Trait, record::Class},
    plan::{
        record::instance::Instance,
        remove::{kept::Kept, progress::RemovalProgress, removal::Removal, set_claims},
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

/// A custom resource may be a database that an operator runs.
fn may_need_a_secret(object: &ObjectRef) -> bool {
    let kind = object.group_kind();
    kind.has(Trait::HoldsData) || matches!(kind.class(), Class::Workload | Class::Custom)
}
