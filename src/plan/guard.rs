//! What a prune or delete must leave, and why. These guards need nothing but the object, so the
//! executor checks them again on the very version that it deletes.

use std::collections::HashSet;

use super::{
    Command, Options, Wanted, claim_owners, hook_secrets, ownership,
    removal::{Basis, Deletion},
};
use crate::model::{
    Kind, Live, Metadata, ObjectExt, Trait,
    names::{EXPIRES_ANNOTATION, RECORD_ANNOTATION},
    record::Record,
};

const ARGO_OPTIONS: &str = "argocd.argoproj.io/sync-options";

/// The annotation or label, one of its comma-separated values, and whether it holds against a
/// prune and against a delete.
const KEEP_MARKS: [(&str, &str, bool, bool); 11] = [
    ("helm.sh/resource-policy", "keep", true, true),
    (ARGO_OPTIONS, "Prune=false", true, false),
    (ARGO_OPTIONS, "Prune=confirm", true, false),
    (ARGO_OPTIONS, "Delete=false", false, true),
    (ARGO_OPTIONS, "Delete=confirm", false, true),
    (
        "kustomize.toolkit.fluxcd.io/reconcile",
        "disabled",
        true,
        true,
    ),
    ("kustomize.toolkit.fluxcd.io/ssa", "Ignore", true, true),
    ("kustomize.toolkit.fluxcd.io/prune", "disabled", true, true),
    ("cli-utils.sigs.k8s.io/on-remove", "keep", true, true),
    (
        "client.lifecycle.config.k8s.io/deletion",
        "detach",
        true,
        true,
    ),
    ("kapp.k14s.io/delete-strategy", "orphan", true, true),
];

/// Whether an annotation or label of this name can be a keep mark.
pub(super) fn is_mark_key(name: &str) -> bool {
    KEEP_MARKS.iter().any(|(key, ..)| *key == name)
}

/// What the user allowed beyond the usual.
#[derive(Clone, Copy, Debug, Default)]
pub struct Consent {
    pub volumes: bool,
    pub crds: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Kept {
    #[error("it may hold data; --volumes deletes it")]
    Data,
    #[error("others may use it; --crds deletes it")]
    Definition,
    #[error("it is marked {0}: {1}")]
    Marked(&'static str, &'static str),
    #[error("it does not name this instance's record, so someone else made it or took it over")]
    NotMember,
    #[error("it lacks {EXPIRES_ANNOTATION}, so only the record says that it expires")]
    NotExpiring,
    #[error("it belongs to {0}")]
    Owned(String),
    #[error("it may belong to {0}")]
    Ambiguous(String),
    #[error("only its name ties it to {0}; delete it with kubectl if it is that set's")]
    InDoubt(String),
    #[error("it was made after the plan; run the command again")]
    Unplanned,
    #[error("{0} still uses it; a later run removes it")]
    InUse(String),
    #[error("what it was to go with stays")]
    OwnerStays,
    #[error("{0} would go with it")]
    TakesAlong(String),
    #[error("it holds {0}")]
    Holds(String),
    #[error("what it holds is unknown: {0}")]
    Unknown(String),
    #[error("its operator could delete {0}, which may hold data; --volumes deletes both")]
    OwnsClaim(String),
    #[error("volume claims could go with it, and they are unknown: {0}")]
    ClaimsUnknown(String),
    #[error("a Pod may still use it: {0}")]
    UsersUnknown(String),
    #[error("an install hook made it, and {0} may need it")]
    NeededBy(String),
    #[error("its kind is not served, and whether it exists is unknown: {0}")]
    Unserved(String),
}

impl Kept {
    /// Whether a later delete could remove the object, for which the record must go on listing it.
    pub fn needs_record(&self) -> bool {
        matches!(
            self,
            Self::NotExpiring | Self::OwnsClaim(_) | Self::ClaimsUnknown(_) | Self::NeededBy(_)
        )
    }
}

/// The mark that keeps an object from a delete, from a prune, or with `None` from either. `read`
/// gives one of its annotations or labels.
pub fn keep_mark<'a>(
    read: impl Fn(&str) -> Option<&'a str>,
    deletes: Option<bool>,
) -> Option<Kept> {
    KEEP_MARKS
        .iter()
        .find_map(|&(key, value, on_prune, on_delete)| {
            let holds = deletes.is_none_or(|deletes| if deletes { on_delete } else { on_prune });
            let is_set = read(key)?
                .split(',')
                .any(|own| own.trim().eq_ignore_ascii_case(value));
            (holds && is_set).then_some(Kept::Marked(key, value))
        })
}

pub fn mark_of(object: &Metadata, deletes: Option<bool>) -> Option<Kept> {
    keep_mark(|key| object.annotation(key).or(object.label(key)), deletes)
}

/// Whether deleting an object of this manifest loses nothing but itself, and nobody minds.
pub fn is_expendable(manifest: &serde_json::Value, deletes: Option<bool>) -> bool {
    let kind = manifest.group_kind().known();
    !(kind.has(Trait::HoldsData) || kind.has(Trait::HoldsObjects))
        && !hook_secrets::is_made_once(manifest)
        && keep_mark(
            |key| manifest.annotation(key).or(manifest.label(key)),
            deletes,
        )
        .is_none()
}

/// Whether a hook's delete policy may remove this object.
pub fn may_replace(live: &Live, wanted: &Wanted) -> bool {
    is_expendable(wanted.manifest.head(), None) && mark_of(&live.metadata, None).is_none()
}

/// Whether `object`, the planned one or a later version of it, may go.
pub fn check(
    deletion: &Deletion,
    object: &Metadata,
    record: &Record,
    options: &Options,
) -> Result<(), Kept> {
    let (kind, id) = (deletion.live.kind(), record.instance.as_str());
    let label = object.label(&record.label_key);
    let is_member = ownership::is_member(object, record);
    let is_unclaimed = is_member || object.annotation(RECORD_ANNOTATION).is_none();
    let is_own = match deletion.basis {
        Basis::Member | Basis::Hook => is_member,
        Basis::Label => label == Some(id) && is_unclaimed,
        Basis::StatefulSet => {
            label.is_none_or(|label| label == id) && object.annotation(RECORD_ANNOTATION).is_none()
        }
        Basis::Owner => is_unclaimed,
        Basis::Replaced => {
            is_unclaimed || object.resource_version == deletion.live.metadata.resource_version
        }
    };
    let may_expire = object.annotation(EXPIRES_ANNOTATION).is_some() || !deletion.after.is_empty();
    if object.uid != deletion.live.uid() || !is_own {
        Err(Kept::NotMember)
    } else if let Some(mark) = mark_of(
        object,
        (deletion.basis != Basis::Replaced).then_some(options.command.deletes()),
    ) {
        Err(mark)
    } else if claim_owners::holds_data(&deletion.live) && !options.consent.volumes {
        Err(Kept::Data)
    } else if kind == Kind::Crd && !options.consent.crds {
        Err(Kept::Definition)
    } else if options.command == Command::Gc && !may_expire {
        Err(Kept::NotExpiring)
    } else {
        Ok(())
    }
}

/// Whether the garbage collector takes an object once those in `going` are gone.
pub fn is_collected(object: &Metadata, going: &HashSet<String>) -> bool {
    let owners = &object.owner_references;
    !owners.is_empty() && owners.iter().all(|owner| going.contains(&owner.uid))
}

/// Adds to `going` the UID of every object that the garbage collector will take with those in it.
pub fn add_descendants<'a>(
    going: &mut HashSet<String>,
    objects: impl Iterator<Item = &'a Metadata> + Clone,
) {
    loop {
        let before = going.len();
        for object in objects.clone() {
            if !going.contains(&object.uid) && is_collected(object, going) {
                going.insert(object.uid.clone());
            }
        }
        if going.len() == before {
            return;
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_mark_has_its_own_meaning() {
        for (key, value, expected) in [
            ("helm.sh/resource-policy", " Keep", [true, true]),
            ("helm.sh/resource-policy", "delete", [false, false]),
            (ARGO_OPTIONS, "Validate=false, Prune=false", [true, false]),
            (ARGO_OPTIONS, "Delete=false", [false, true]),
            (ARGO_OPTIONS, "PruneLast=false", [false, false]),
            (ARGO_OPTIONS, "Prune=confirm", [true, false]),
            (ARGO_OPTIONS, "Delete=confirm", [false, true]),
            (
                "kustomize.toolkit.fluxcd.io/reconcile",
                "disabled",
                [true, true],
            ),
            ("kustomize.toolkit.fluxcd.io/ssa", "ignore", [true, true]),
            ("kustomize.toolkit.fluxcd.io/ssa", "Merge", [false, false]),
            (
                "kustomize.toolkit.fluxcd.io/prune",
                "disabled",
                [true, true],
            ),
            ("cli-utils.sigs.k8s.io/on-remove", "keep", [true, true]),
            ("kapp.k14s.io/delete-strategy", "orphan", [true, true]),
        ] {
            let read = |asked: &str| (asked == key).then_some(value);
            let kept = [false, true].map(|deletes| keep_mark(read, Some(deletes)).is_some());
            assert_eq!(kept, expected, "{key}: {value}");
        }
    }

    #[test]
    fn a_descendant_has_no_owner_that_stays() {
        let object = |uid, owners: &[&str]| {
            let owners: Vec<_> = owners.iter().map(|uid| json!({"uid": uid})).collect();
            Metadata::of(&json!({"metadata": {"uid": uid, "ownerReferences": owners}}))
        };
        let objects = [
            object("pod", &["set"]),
            object("set", &["root"]),
            object("shared", &["root", "other"]),
            object("other", &[]),
        ];
        let mut going = HashSet::from(["root".to_owned()]);
        add_descendants(&mut going, objects.iter());
        assert_eq!(going, ["root", "set", "pod"].map(str::to_owned).into());
    }
}
