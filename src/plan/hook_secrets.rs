//! An install hook's Secret is data. A chart makes up a password once, and the database on a volume
//! accepts no other. So such a Secret is never made again, and outlasts whatever may need it.

use serde_json::{Value, json};

use super::{
    Instance,
    guard::Kept,
    hook::{Hook, HookRun, Occasion},
    removal::{Basis, Deletion, Removal},
    removed::Removed,
    volume_claims,
};
use crate::model::{Failure, Kind, Live, ObjectExt, ObjectRef, Trait, record::Class};

pub(super) const EXISTS: &str =
    "an install hook's Secret that exists is not made again; delete it to get a new one";

fn runs_on(hook: &Hook, occasion: Occasion) -> bool {
    hook.on(occasion).next().is_some()
}

/// Whether the manifest is of a Secret that an install makes, and that neither an upgrade nor its
/// own delete policy is meant to replace.
pub(super) fn is_made_once(manifest: &Value) -> bool {
    manifest.group_kind().is_secret()
        && Hook::of(manifest).is_some_and(|hook| {
            runs_on(&hook, Occasion::Install)
                && !runs_on(&hook, Occasion::Upgrade)
                && !hook.policy.on_success
        })
}

/// Whether this run of a hook leaves the Secret that it finds.
pub(super) fn is_left(manifest: &Value, run: &HookRun) -> bool {
    is_made_once(manifest) || (manifest.group_kind().is_secret() && run.is_for_install_only())
}

/// Whether the deletion is of a Secret that a hook made during an install.
pub fn is_data(Deletion { live, basis, .. }: &Deletion) -> bool {
    let annotated = || json!({"metadata": {"annotations": live.metadata.annotations}});
    live.kind() == Kind::Secret
        && matches!(basis, Basis::Hook | Basis::Label)
        && Hook::of(&annotated()).is_some_and(|hook| runs_on(&hook, Occasion::Install))
}

/// Succeeds if no claim and no workload of the instance stays. The members have had their turn by
/// now. `claims` are those that remain in the namespaces of its StatefulSets.
pub fn check_unneeded(
    instance: &Instance,
    removal: &Removal,
    removed: &Removed,
    claims: &Result<Vec<Live>, Failure>,
) -> Result<(), Kept> {
    let unknown = || Kept::NeededBy("volume claims that could not be listed".to_owned());
    let claims = claims.as_ref().map_err(|_| unknown())?;
    let is_of_a_set = |claim: &&Live| {
        (removal.claim_sets.iter()).any(|set| volume_claims::is_of(claim, set, instance))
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_secret_of_the_install_alone_is_made_once() {
        for (kind, events, policy, expected) in [
            ("Secret", "pre-install", "before-hook-creation", true),
            ("Secret", "post-install,pre-rollback", "hook-failed", true),
            ("Secret", "pre-install,pre-upgrade", "", false),
            ("Secret", "pre-install", "hook-succeeded", false),
            ("Secret", "test", "", false),
            ("ConfigMap", "pre-install", "", false),
        ] {
            let annotations = json!({"helm.sh/hook": events, "helm.sh/hook-delete-policy": policy});
            let manifest =
                json!({"apiVersion": "v1", "kind": kind, "metadata": {"annotations": annotations}});
            assert_eq!(
                is_made_once(&manifest),
                expected,
                "{kind} {events} {policy}"
            );
        }
    }
}
