//! Why an object that carries an instance's ID is still not that instance's to delete. A label can
//! be stale or copied, or have come by a link, so `--labelled` asks for more than the label.

use std::collections::{BTreeSet, HashMap, HashSet};

use crate::{
    model::{
        Failure, InstanceId, Kind, Live, Manager, Settings,
        links::{self, Link},
        marks::{self, Application, Evidence, HELM, Rank},
        names::BIND_LABEL,
        owners::{OwnerGraph, Stored, Tie},
        some_of,
    },
    plan::remove::kept::Kept,
    tag,
};

/// What is read for `--labelled` besides the objects that carry the ID.
#[derive(Default)]
pub struct Surroundings {
    /// What carries another ID in the instance's namespaces, and those Namespaces themselves.
    pub others: Vec<Live>,
    /// The instance's namespaces.
    pub namespaces: BTreeSet<String>,
    /// The other namespaces in which objects carry the ID.
    pub elsewhere: BTreeSet<String>,
    /// Why one of those lists failed. What they could have shown is then assumed.
    pub failure: Option<Failure>,
}

pub struct Rivals<'a> {
    id: &'a InstanceId,
    settings: &'a Settings,
    surroundings: &'a Surroundings,
    /// By UID: an owner, at any height, that is or may be another instance's.
    foreign_owners: HashMap<&'a str, &'a Live>,
    /// By the ID that an application's marks give: another ID that one of its objects carries.
    living: HashMap<InstanceId, &'a str>,
    /// The Helm releases that are stored under this instance's ID.
    own_releases: HashSet<InstanceId>,
}

impl<'a> Rivals<'a> {
    /// `related` holds what carries `id`, and more. `settings` has the instance's label key.
    pub fn new(
        id: &'a InstanceId,
        related: &'a [Live],
        surroundings: &'a Surroundings,
        settings: &'a Settings,
    ) -> Self {
        let mut rivals = Self {
            id,
            settings,
            surroundings,
            foreign_owners: HashMap::new(),
            living: HashMap::new(),
            own_releases: HashSet::new(),
        };
        let mut uids = HashSet::new();
        let objects = related.iter().chain(&surroundings.others);
        let objects: Vec<_> = objects.filter(|own| uids.insert(own.uid())).collect();
        for &object in &objects {
            let marked = rivals.mark_of(object).and_then(|mark| mark.id);
            let (Some(marked), Some(label)) = (marked, rivals.label_of(object)) else {
                continue;
            };
            let is_storage = marks::is_helm_storage(object.resource.kind.pair(), &object.metadata);
            // A controller's child keeps a stale ID for a while, so it proves nothing.
            if label != id.as_str() && object.metadata.controller().is_none() {
                rivals.living.insert(marked, label);
            } else if label == id.as_str() && is_storage {
                rivals.own_releases.insert(marked);
            }
        }
        let graph = OwnerGraph::new(objects.iter().map(|own| Stored::of(own)), &settings.links);
        for place in graph.places(|tie| tie != Tie::Link) {
            let Some(owner) = place.parent.map(|parent| objects[parent]) else {
                continue;
            };
            let is_foreign = rivals
                .label_of(owner)
                .is_some_and(|label| label != id.as_str())
                || rivals.application(owner).is_some();
            let above = rivals.foreign_owners.get(owner.uid()).copied();
            if let Some(foreign) = is_foreign.then_some(owner).or(above) {
                let child = objects[place.index].uid();
                rivals.foreign_owners.insert(child, foreign);
            }
        }
        rivals
    }

    /// Why `stray` stays although it carries the ID. `deletes_data` is `--volumes`.
    pub fn against(&self, stray: &Live, deletes_data: bool) -> Option<Kept> {
        let by_owner = || {
            let owner = self.foreign_owners.get(stray.uid())?;
            let owner = owner.reference();
            Some(Kept::Owned(format!(
                "{owner}, which is not this instance's"
            )))
        };
        (self.application(stray).or_else(by_owner))
            .or_else(|| self.original(stray))
            .or_else(|| (!deletes_data && self.is_linked(stray)).then_some(Kept::Linked))
    }

    /// The object has changed hands, and its label has not followed.
    fn application(&self, object: &Live) -> Option<Kept> {
        if let Some(pending) = tag::pending_id(&object.metadata).filter(|id| id != self.id) {
            return Some(Kept::Owned(format!("the instance {pending}")));
        }
        let mark = self.mark_of(object)?;
        let marked = mark.id.as_ref().filter(|marked| *marked != self.id)?;
        let manager = Manager::by_marks(object, self.settings)?;
        if let Some(other) = self.living.get(marked) {
            return Some(Kept::Owned(format!("{manager}, which has the ID {other}")));
        }
        if self.surroundings.failure.is_some() {
            return Some(Kept::Ambiguous(manager.to_string()));
        }
        // All of the application may have the stale ID, which then has the form that marks give.
        let (_, suffix) = self.id.as_str().rsplit_once('.')?;
        let is_stale = mark.rank == Rank::AboveLabel
            && (suffix == mark.namespace || suffix == object.metadata.namespace)
            && !self.own_releases.contains(marked);
        is_stale.then(|| Kept::Ambiguous(manager.to_string()))
    }

    /// A restored copy has its original's ID, but no cluster-scoped objects of its own.
    fn original(&self, stray: &Live) -> Option<Kept> {
        let Surroundings {
            namespaces,
            elsewhere,
            failure,
            ..
        } = self.surroundings;
        let home = match stray.kind() {
            _ if stray.resource.namespaced || (elsewhere.is_empty() && failure.is_none()) => {
                return None;
            }
            Kind::Namespace => Some(stray.metadata.name.clone()),
            Kind::Volume => (stray.detail.as_ref())
                .and_then(|volume| volume["spec"]["claimRef"]["namespace"].as_str())
                .map(str::to_owned),
            _ => (self.mark_of(stray).filter(|mark| mark.tool == HELM)).map(|mark| mark.namespace),
        };
        if home.is_some_and(|home| namespaces.contains(&home)) {
            return None;
        }
        let place = match failure {
            Some(failure) => format!("another namespace: {failure}"),
            None => format!("the namespace {}", some_of(elsewhere)),
        };
        Some(Kept::Ambiguous(format!(
            "the instance {} in {place}",
            self.id
        )))
    }

    /// Whether it may have its ID by a link alone. Its body is not at hand, so for a link in a
    /// field the kind and the labels decide.
    fn is_linked(&self, stray: &Live) -> bool {
        let child = Stored::bare(stray);
        let by_field =
            |link: &&Link| link.fields().next().is_some() && link.fits(child.kind.pair(), &child);
        let by_users = match child.linked_parent(&self.settings.links) {
            Some(parent) => Some(parent.by_users),
            None => (links::all(&self.settings.links).find(by_field)).map(|link| link.by_users),
        };
        // An operator's child may have copied its parent's marks, or be in a bound namespace.
        by_users.is_some_and(|by_users| !by_users || !self.has_another_source(stray))
    }

    fn has_another_source(&self, stray: &Live) -> bool {
        let is_its_binding = |other: &Live| {
            other.kind() == Kind::Namespace
                && other.metadata.name == stray.metadata.namespace
                && other.metadata.label(BIND_LABEL) == Some(self.id.as_str())
        };
        self.mark_of(stray).is_some() || self.surroundings.others.iter().any(is_its_binding)
    }

    /// The best mark that names an application. The weakest names none: any chart may write it.
    fn mark_of(&self, object: &Live) -> Option<Application> {
        let (kind, own) = (object.resource.kind.pair(), &object.metadata);
        let mark = marks::application(kind, &own.namespace, own, self.settings)?;
        let is_a_guess =
            mark.evidence != Evidence::Own && own.annotation(marks::HELM_HOOK).is_some();
        (mark.rank != Rank::Weakest && !is_a_guess).then_some(mark)
    }

    fn label_of<'o>(&self, object: &'o Live) -> Option<&'o str> {
        let label = object.metadata.label(&self.settings.label_key);
        label.filter(|label| !label.is_empty())
    }
}
