//! A verdict on each of an instance's objects, arranged by ownership.

use std::sync::Arc;

use jiff::Timestamp;
use serde_json::Value;

use super::instance_objects::{Absence, Absent, Detail};
use crate::{
    cluster::Cluster,
    health::{self, Health, State, StorageClasses},
    model::{
        Kind, Live, ObjectExt, ObjectRef, Resource, Trait,
        owners::{self, OwnerGraph, Place, Stored},
    },
    wait::{self, Explanation, Target},
};

/// All that is kept of an object's body, so that memory stays small.
#[derive(Clone, Debug)]
pub enum Verdict {
    Reached(Health),
    /// A ReplicaSet that has no Pods and wants none.
    Idle(Health),
    /// A custom resource with no status.
    Unreported(Health),
    /// A pending PersistentVolumeClaim, whose StorageClass is yet to be read.
    Deferred(Box<Value>),
}

impl Detail for Verdict {
    fn is_wanted(resource: &Resource) -> bool {
        health::has_status(&resource.kind)
    }

    fn of(object: Value) -> Self {
        if health::class_needed(&object).is_some() {
            return Self::Deferred(Box::new(object));
        }
        let health = health::assess(&object, &StorageClasses::new());
        let is_idle = object.group_kind().is(Kind::ReplicaSet)
            && object["spec"]["replicas"] == 0
            && health.state == State::Ready;
        if is_idle {
            Self::Idle(health)
        } else if health::is_unreported(&object) {
            Self::Unreported(health)
        } else {
            Self::Reached(health)
        }
    }
}

#[derive(Clone, PartialEq)]
pub struct Row {
    pub object: ObjectRef,
    pub health: Health,
    pub created_at: Option<Timestamp>,
    /// The position of its owner's row.
    pub parent: Option<usize>,
    /// A ReplicaSet at 0/0.
    pub is_idle: bool,
    is_unreported: bool,
    /// Empty unless it was asked for.
    pub explanation: Explanation,
    /// False where the owner's health decides: a Job can succeed after one of its Pods has failed.
    pub counts: bool,
    /// Only for an object that was found.
    resource: Option<Arc<Resource>>,
}

/// The worst state among the rows that count.
pub fn overall<'a>(rows: impl IntoIterator<Item = &'a Row>) -> State {
    let states = rows.into_iter().filter(|row| row.counts);
    let worst = states.map(|row| row.health.state).max();
    worst.unwrap_or(State::Ready)
}

pub(super) async fn storage_classes(
    cluster: &Cluster,
    items: impl Iterator<Item = &Live<Verdict>>,
) -> StorageClasses {
    let volume_claims = items.filter_map(|item| match &item.detail {
        Some(Verdict::Deferred(claim)) => Some(&**claim),
        _ => None,
    });
    wait::storage_classes(cluster, &volume_claims.collect::<Vec<_>>()).await
}

/// Each owner is followed by its descendants.
pub(super) fn of(
    mut items: Vec<&Live<Verdict>>,
    absent: &[Absent],
    classes: &StorageClasses,
) -> Vec<Row> {
    items.sort_by_key(|item| {
        let (kind, metadata) = (&item.resource.kind, &item.metadata);
        (&metadata.namespace, &kind.kind, &metadata.name, &kind.group)
    });
    let graph = OwnerGraph::new(items.iter().map(|item| Stored::bare(item)), &[]);
    let places = graph.places(|_| true);
    let mut positions = vec![0; items.len()];
    let mut rows = Vec::with_capacity(items.len() + absent.len());
    for place in places {
        let item = items[place.index];
        positions[place.index] = rows.len();
        let has_owner = place.parent.is_some() && !item.metadata.owner_references.is_empty();
        rows.push(Row {
            object: item.reference(),
            health: match &item.detail {
                Some(
                    Verdict::Reached(health) | Verdict::Idle(health) | Verdict::Unreported(health),
                ) => health.clone(),
                Some(Verdict::Deferred(claim)) => health::assess(claim, classes),
                None if item.metadata.is_terminating() => {
                    Health::terminating(&item.metadata.finalizers)
                }
                None => State::Ready.because(""),
            },
            created_at: item.metadata.creation_timestamp,
            parent: place.parent.map(|parent| positions[parent]),
            is_idle: matches!(item.detail, Some(Verdict::Idle(_))),
            is_unreported: matches!(item.detail, Some(Verdict::Unreported(_))),
            explanation: Explanation::default(),
            counts: !(has_owner && item.kind().has(Trait::Replaceable)),
            resource: Some(item.resource.clone()),
        });
    }
    let mut absent: Vec<_> = absent.iter().collect();
    absent.sort_by_key(|absent| absent.object.key());
    rows.extend(absent.into_iter().map(Row::absent));
    rows
}

/// The rows that `is_shown` picks, each under its nearest owner among them.
pub fn outline(rows: &[Row], is_shown: impl Fn(&Row) -> bool) -> Vec<(&Row, Place)> {
    let (mut shown, mut parents) = (Vec::new(), Vec::new());
    // For each row, the position among `shown` of itself or of its nearest owner there.
    let mut nearest: Vec<Option<usize>> = Vec::with_capacity(rows.len());
    for row in rows {
        let parent = row.parent.and_then(|parent| nearest[parent]);
        if is_shown(row) {
            nearest.push(Some(shown.len()));
            parents.push(parent);
            shown.push(row);
        } else {
            nearest.push(parent);
        }
    }
    let places = owners::arrange(&parents).into_iter();
    places.map(|place| (shown[place.index], place)).collect()
}

impl Row {
    fn absent(absent: &Absent) -> Self {
        Self {
            object: absent.object.clone(),
            health: match &absent.why {
                Absence::Gone => State::Missing.because("the record lists it; apply again"),
                Absence::Replaced => State::Missing.because("another object has taken its name"),
                Absence::Unknown(failure) => {
                    State::Progressing.because(format!("cannot be read: {failure}"))
                }
            },
            created_at: None,
            parent: None,
            is_idle: false,
            is_unreported: false,
            explanation: Explanation::default(),
            counts: true,
            resource: None,
        }
    }

    /// Whether the object keeps the instance from being ready.
    pub fn is_pending(&self) -> bool {
        self.counts && self.health.state != State::Ready
    }

    pub(super) fn observation(&self, cluster: &Cluster) -> wait::Observation<'_> {
        let resource = self.resource.as_deref();
        let is_due = |resource| wait::first_status::is_due(cluster, resource, self.created_at);
        wait::Observation {
            object: &self.object,
            resource,
            health: &self.health,
            awaits_first_status: self.is_unreported && resource.is_some_and(is_due),
        }
    }

    /// `None` for a member that was not found.
    pub(super) fn target(&self) -> Option<Target> {
        Some(Target::new(self.resource.as_ref()?, self.object.clone()))
    }

    /// Its health in a few words.
    pub(super) fn why(&self) -> String {
        let Health { state, message } = &self.health;
        match state {
            State::Progressing | State::Failed => message.clone(),
            _ if message.is_empty() => state.to_string(),
            _ => format!("{state} ({message})"),
        }
    }
}
