//! Why an object is kept, and the marks by which its author asks for that.

use serde_json::Value;

use crate::{
    model::{Live, Metadata, ObjectExt, Trait, names::EXPIRES_ANNOTATION},
    plan::{bundle::Wanted, hooks::install_secrets},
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

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Kept {
    #[error("it may hold data; --volumes deletes it")]
    Data,
    #[error(
        "only a link ties it to the instance, and it may be meant to outlive its parent; --volumes deletes it"
    )]
    Linked,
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
    #[error("the list showed it as kept; the next run checks it again")]
    Shown,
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
    #[error("{0} would go with it, and so would its resources; --crds deletes them all")]
    OwnsCrd(String),
    #[error("volume claims could go with it, and they are unknown: {0}")]
    ClaimsUnknown(String),
    #[error("a Pod may still use it: {0}")]
    UsersUnknown(String),
    #[error("an install hook made it, and {0} may need it")]
    NeededBy(String),
    #[error("an install hook made it, and {0} may need it; delete both with kubectl")]
    LeftWith(String),
    #[error("its kind is not served, and whether it exists is unknown: {0}")]
    Unserved(String),
}

impl Kept {
    /// Whether a later delete could remove the object, for which the record must go on listing it.
    pub fn needs_record(&self) -> bool {
        matches!(
            self,
            Self::NotExpiring
                | Self::Shown
                | Self::OwnsClaim(_)
                | Self::OwnsCrd(_)
                | Self::ClaimsUnknown(_)
                | Self::NeededBy(_)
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

/// Whether an annotation or label of this name can be a keep mark.
pub fn is_mark_key(name: &str) -> bool {
    KEEP_MARKS.iter().any(|(key, ..)| *key == name)
}

pub fn mark_of(object: &Metadata, deletes: Option<bool>) -> Option<Kept> {
    keep_mark(|key| object.annotation(key).or(object.label(key)), deletes)
}

/// Whether deleting an object of this manifest loses nothing but itself, and nobody minds.
pub fn is_expendable(manifest: &Value, deletes: Option<bool>) -> bool {
    let kind = manifest.group_kind().known();
    let holds_something = kind.has(Trait::HoldsData)
        || kind.has(Trait::HoldsObjects)
        || manifest
            .annotation(crate::model::names::WITH_CRDS_ANNOTATION)
            .is_some()
        || install_secrets::is_made_once(manifest);
    !holds_something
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

#[cfg(test)]
mod tests {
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
}
