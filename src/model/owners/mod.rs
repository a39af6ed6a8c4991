//! Who owns whom.
//!
//! A child names its owner in one of several ways, each a [`Tie`]. [`named_by`] reads those names
//! from one object, for a caller that then fetches the owners. [`OwnerGraph`] resolves them among
//! objects that are at hand.

mod graph;
#[cfg(test)]
mod tests;

use std::borrow::Cow;

use serde::Serialize;
use serde_json::{Value, json};

pub use self::graph::{OwnerGraph, Place, arrange};
use super::{
    ClaimSet, GroupKind, Kind, Live, Metadata, ObjectExt,
    links::{self, Link, Linked, Parent},
};

/// How an object is tied to its owner. The strongest comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Tie {
    /// This volume is bound to that claim.
    ClaimRef,
    Controller,
    /// A StatefulSet made this volume claim.
    VolumeClaimTemplate,
    /// Endpoints have their Service's name.
    Name,
    /// A row of the table of links.
    Link,
    /// An owner reference that is no controller's.
    Reference,
}

/// A stored object. Without a `body`, the ties that are written there are not seen.
#[derive(Clone, Copy)]
pub struct Stored<'a> {
    pub kind: &'a GroupKind,
    pub metadata: &'a Metadata,
    /// All of it, or what [`ties_in`] keeps.
    pub body: Option<&'a Value>,
}

/// An owner as its child names it. Nothing says that it exists.
#[derive(Clone, Debug)]
pub struct Named {
    pub tie: Tie,
    pub owner: Parent,
}

impl<'a> Stored<'a> {
    pub fn of(object: &'a Live) -> Self {
        Self {
            body: object.detail.as_ref(),
            ..Self::bare(object)
        }
    }

    pub fn bare<T>(object: &'a Live<T>) -> Self {
        Self {
            kind: &object.resource.kind,
            metadata: &object.metadata,
            body: None,
        }
    }

    /// The parent that it names by a link.
    pub fn linked_parent(&self, added: &[Link]) -> Option<Parent> {
        links::parent_of(self.kind.pair(), &self.metadata.namespace, self, added)
    }
}

/// The owners that `child` names, the strongest tie first. `added` are the settings' links.
pub fn named_by(child: Stored, added: &[Link]) -> Vec<Named> {
    let Metadata {
        namespace, name, ..
    } = child.metadata;
    let mut named = Vec::new();
    let mut add = |tie, kind: &GroupKind, namespace: &str, name: &str, uid: Option<&str>| {
        let owner = Parent {
            uid: uid.map(str::to_owned),
            ..Parent::named(kind.clone(), namespace, name)
        };
        named.push(Named { tie, owner });
    };
    for reference in &child.metadata.owner_references {
        let tie = if reference.controller {
            Tie::Controller
        } else {
            Tie::Reference
        };
        let kind = GroupKind::of(&reference.api_version, &reference.kind);
        add(tie, &kind, namespace, &reference.name, Some(&reference.uid));
    }
    let kind_of = |kind: Kind| &kind.resource().kind;
    match child.kind.known() {
        Kind::Endpoints => add(Tie::Name, kind_of(Kind::Service), namespace, name, None),
        Kind::VolumeClaim => {
            let sets = kind_of(Kind::StatefulSet);
            for set in ClaimSet::possible_names(name) {
                add(Tie::VolumeClaimTemplate, sets, namespace, set, None);
            }
        }
        Kind::Volume => {
            let part = |part| child.field(&format!("spec.claimRef.{part}"));
            if let Some(uid) = part("uid") {
                let namespace = part("namespace").unwrap_or_default();
                let name = part("name").unwrap_or_default();
                let claims = kind_of(Kind::VolumeClaim);
                add(Tie::ClaimRef, claims, &namespace, &name, Some(&uid));
            }
        }
        _ => {}
    }
    if let Some(owner) = child.linked_parent(added) {
        let tie = Tie::Link;
        named.push(Named { tie, owner });
    }
    named.sort_by_key(|named| named.tie);
    named
}

impl Named {
    /// Whether the object of that name is the owner of `child`, and no namesake.
    pub fn is(&self, found: Stored, child: &Metadata) -> bool {
        if self.tie == Tie::VolumeClaimTemplate {
            let set = found.body.and_then(ClaimSet::of);
            return set.is_some_and(|set| set.makes(child));
        }
        self.owner.is(&found.metadata.uid, &found)
    }
}

impl Tie {
    /// Whether a child that is tied so takes its owner's ID. A volume that was there for any claim
    /// to take is the administrator's, and outlives the instance.
    pub fn passes_id(self, owner: &Metadata, child: &Metadata) -> bool {
        let has = |annotation| child.annotation(annotation).is_some();
        self != Self::ClaimRef
            || has("pv.kubernetes.io/provisioned-by")
            || (!has("pv.kubernetes.io/bound-by-controller")
                && child.creation_timestamp >= owner.creation_timestamp)
    }
}

/// Whether objects of this kind can have a tie in their body, or confirm one there.
pub fn has_ties_in_body(kind: &GroupKind, added: &[Link]) -> bool {
    let is_read = |link: &Link| {
        let may_be_child = link.kinds.contains(kind) || (link.kinds.is_empty() && kind.is_custom());
        (may_be_child && link.fields().next().is_some())
            || (link.confirmed_by.is_some() && link.parent.as_ref() == Some(kind))
    };
    matches!(kind.known(), Kind::Volume | Kind::StatefulSet)
        || (!kind.is_secret() && links::all(added).any(is_read))
}

/// The parts of a body that ties are read from, for a caller that holds many objects.
pub fn ties_in(object: &Value, added: &[Link]) -> Option<Value> {
    let kind = object.group_kind();
    let mut paths = match kind.known() {
        Kind::Volume => vec!["spec.claimRef"],
        Kind::StatefulSet => vec![
            "apiVersion",
            "kind",
            "metadata.name",
            "metadata.namespace",
            "spec.selector",
            "spec.volumeClaimTemplates",
        ],
        _ => Vec::new(),
    };
    for link in links::all(added) {
        if link.kinds.is_empty() || link.kinds.contains(&kind) {
            paths.extend(link.fields());
        }
        if link.parent.as_ref().is_none_or(|parent| *parent == kind) {
            paths.extend(link.confirmed_by.as_deref());
        }
    }
    let mut kept = None;
    for path in paths {
        if let Some(value) = at(object, path) {
            let steps: Vec<_> = path.split('.').collect();
            (kept.get_or_insert_with(|| json!({}))).put(&steps, value.clone());
        }
    }
    kept
}

fn at<'a>(object: &'a Value, path: &str) -> Option<&'a Value> {
    path.split('.').try_fold(object, |at, step| at.get(step))
}

impl Linked for Stored<'_> {
    fn name(&self) -> &str {
        &self.metadata.name
    }

    fn label(&self, key: &str) -> Option<Cow<'_, str>> {
        self.metadata.label(key).map(Cow::from)
    }

    fn annotation(&self, key: &str) -> Option<Cow<'_, str>> {
        self.metadata.annotation(key).map(Cow::from)
    }

    fn field(&self, path: &str) -> Option<Cow<'_, str>> {
        at(self.body?, path)?.as_str().map(Cow::from)
    }
}
