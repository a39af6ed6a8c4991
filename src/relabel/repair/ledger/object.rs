//! The few bytes that the ledger keeps of an object.

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    sync::Arc,
};

use crate::{
    model::{
        GroupKind, Kind, Live, Resource, Settings, links,
        marks::{self, HELM_HOOK},
        owners::Stored,
    },
    relabel::{focus::Uid, untagged::is_kubernetes_own},
    tag,
};

/// In seconds. An operator is given this long to make a new resource's workloads, since a
/// resource that has some is not labelled.
const OPERATORS_TURN: u64 = 10;

#[derive(Debug)]
pub struct Entry {
    pub resource: Arc<Resource>,
    /// The ID that it hands down.
    pub id: Option<Box<str>>,
    /// Whether it lacks the label, and counts against its namespace's share.
    pub is_untagged: bool,
    /// Whether auto mode may give it an ID.
    pub is_marked: bool,
    pub source: Source,
    /// Whether its parent may be in another namespace, or at cluster scope.
    pub is_distant: bool,
    /// No pass takes it before then.
    pub ready_at: u64,
    /// Whether the latest list of its kind has shown it.
    pub is_confirmed: bool,
    /// Changes with whatever could change its ID, and not with its status.
    fingerprint: u64,
}

/// Which other object could give it an ID.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    None,
    /// Its controller, or else its first owner.
    Owner(Uid),
    /// One that it names by a name, or in its body.
    Unknown,
}

/// Whether a change of hands starts at objects of this kind, so that tagged ones are watched too.
/// Their descendants, such as Pods, are most of a cluster and nearly all of its changes.
pub fn hands_ids_down(kind: &GroupKind) -> bool {
    use Kind::*;
    kind.is_custom()
        || matches!(
            kind.known(),
            Deployment
                | StatefulSet
                | DaemonSet
                | CronJob
                | Job
                | ReplicationController
                | Service
                | VolumeClaim
        )
}

/// An object's label, if its own metadata show that another ID is due.
pub fn stale_id<'a>(object: &'a Live, settings: &Settings) -> Option<&'a str> {
    let (kind, metadata) = (&object.resource.kind, &object.metadata);
    let label = metadata.label(&settings.label_key)?;
    let id = label.parse().ok()?;
    if let Some(pending) = tag::pending_id(metadata) {
        return (pending != id).then_some(label);
    }
    if metadata.controller().is_some() || !tag::is_derived(&id, kind, metadata, settings) {
        return None;
    }
    let best = marks::application(kind.pair(), &metadata.namespace, metadata, settings);
    let is_stale = match best {
        Some(best) => best.id != Some(id),
        None => !id.is_fallback(),
    };
    is_stale.then_some(label)
}

impl Entry {
    /// `None` for an object that needs no ID and hands none down.
    pub fn of(object: &Live, settings: &Settings, now: u64) -> Option<Self> {
        let (kind, metadata) = (&object.resource.kind, &object.metadata);
        let label = metadata.label(&settings.label_key);
        let is_left = || {
            object.is_bookkeeping()
                || tag::is_left_untagged(kind, metadata, settings)
                || is_kubernetes_own(object)
        };
        let is_untagged = label.is_none() && !is_left();
        if !is_untagged && !hands_ids_down(kind) {
            return None;
        }
        let pending = tag::pending_id(metadata);
        let id = pending.as_ref().map(|id| id.as_str()).or(label);
        let mark = marks::application(kind.pair(), &metadata.namespace, metadata, settings);
        let is_helms = metadata.annotation(HELM_HOOK).is_some() || kind.is_crd();

        let child = Stored::bare(object);
        let parent = child.linked_parent(&settings.links);
        let mut rows = links::all(&settings.links);
        let has_link = parent.is_some()
            || rows.any(|link| link.fields().next().is_some() && link.fits(kind.pair(), &child));
        let has_other_ties = matches!(
            kind.known(),
            Kind::Endpoints | Kind::VolumeClaim | Kind::Volume
        );
        let owner = metadata.controller().or(metadata.owner_references.first());
        let source = match owner {
            _ if has_link || (has_other_ties && metadata.controller().is_none()) => Source::Unknown,
            Some(owner) => Source::Owner(Uid::of(&owner.uid)),
            None => Source::None,
        };
        let has_custom_owner =
            owner.is_some_and(|own| GroupKind::of(&own.api_version, &own.kind).is_custom());

        let mut hasher = DefaultHasher::new();
        let marked = mark.as_ref().and_then(|mark| mark.id.as_ref());
        (label, id, marked.map(|id| id.as_str())).hash(&mut hasher);
        parent.map(|parent| parent.name).hash(&mut hasher);
        for owner in &metadata.owner_references {
            owner.uid.hash(&mut hasher);
        }
        // A link in the body shows only as a new generation, and a volume's claim not at all.
        metadata.generation.filter(|_| has_link).hash(&mut hasher);
        if kind.is(Kind::Volume) {
            metadata.resource_version.hash(&mut hasher);
        }
        Some(Self {
            resource: object.resource.clone(),
            id: id.map(Box::from),
            is_untagged,
            is_marked: mark.is_some() || is_helms,
            source,
            is_distant: has_link || has_custom_owner,
            ready_at: if kind.is_custom() {
                now + OPERATORS_TURN
            } else {
                now
            },
            is_confirmed: true,
            fingerprint: hasher.finish(),
        })
    }

    pub fn is_like(&self, other: &Self) -> bool {
        self.fingerprint == other.fingerprint
    }
}
