//! What `audit` wants of one object. `tag::expected_id` says what the webhook would give it, and
//! this file says when that may replace an ID that it has.

use std::collections::BTreeSet;

use super::{Hold, Inherited, Kin, Step};
use crate::{
    model::{
        InstanceId, Settings, Trait,
        marks::{self, Rank},
        owners::Place,
    },
    relabel::{Modes, census::Node, untagged::is_kubernetes_own},
    tag::{self, OwnerId, Relatives, Source},
};

/// `former_ids` is given in a repair.
pub(super) fn step(
    place: Place,
    node: &Node,
    kin: &Kin,
    modes: &Modes,
    former_ids: Option<&BTreeSet<String>>,
    settings: &Settings,
) -> Option<Step> {
    if node.is_owned() && node.owner_unread.is_some() {
        return None;
    }
    let (kind, metadata) = (node.kind(), &node.item.metadata);
    let mut mode = modes.of(node, settings);
    // The applier's claim outranks the marks that `helm template` may have left.
    mode.auto &= node.record.is_none();
    // An owner that could not be read may have an ID to give.
    mode.fallback &= mode.auto && node.owner_unread.is_none() && !is_kubernetes_own(&node.item);
    let owner = kin
        .owner
        .node
        .and_then(|owner| OwnerId::of(kin.owner.id.as_deref(), &owner.item.resource, settings));
    let id_of = |kin: Option<&Inherited>| kin?.id.as_deref()?.parse::<InstanceId>().ok();
    let (owners, linked) = (id_of(kin.owners), id_of(kin.linked));
    let relatives = Relatives {
        owner: owner.as_ref(),
        owners: owners.as_ref(),
        linked: linked.as_ref(),
        release: node.release.as_ref().map(|release| &release.id),
    };
    let expected = tag::expected_id(kind, metadata, &relatives, &mode, settings);

    let step = |to, source, hold| Step {
        place,
        to,
        source,
        hold,
    };
    let Some(held) = node
        .meant_id(settings)
        .and_then(|id| id.parse::<InstanceId>().ok())
    else {
        return expected.map(|(id, source)| step(Some(id), Some(source), None));
    };
    let held = &held;
    let relatives = [Some(&kin.owner), kin.owners, kin.linked];
    let giver = (relatives.into_iter().flatten()).find(|own| own.has_given_up(held, settings));
    let is_derived =
        giver.is_some() || node.was_taken_over || tag::is_derived(held, kind, metadata, settings);
    let is_void = giver.is_some_and(|giver| giver.id.is_none())
        || (mode.auto && tag::is_copied(held, kind, metadata, settings));
    // In a repair, only a controller's word counts against an ID of unknown origin, and only for
    // what nobody creates by hand or for an ID that an owner has given up.
    let overrules = |source| match former_ids {
        None => is_enforced(source),
        Some(former) => {
            matches!(source, Source::Owner | Source::VolumeClaim)
                && (kind.has(Trait::Child) || former.contains(held.as_str()))
        }
    };
    let (to, source) = match expected {
        Some((id, source)) if id == *held => (Some(id), Some(source)),
        // The fallback gives way to every other source, and so to an ID of unknown origin.
        Some((id, source)) if id.is_fallback() && !is_enforced(source) && !is_void => {
            (Some(held.clone()), None)
        }
        Some((id, source)) if is_derived || overrules(source) => (Some(id), Some(source)),
        None if is_void && node.record.is_none() => (None, None),
        _ => (Some(held.clone()), None),
    };
    if !node.is_settled_at(to.as_ref(), settings) {
        return Some(step(to, source, None));
    }
    if !mode.auto || mode.binding.is_some() || former_ids.is_some() {
        return None;
    }
    let is_unexplained = source.is_none();
    let contradiction = || earlier_release(node, held, settings).filter(|_| is_unexplained);
    let doubt = node.doubt.clone().or_else(contradiction)?;
    Some(step(None, None, Some(doubt)))
}

/// The webhook lets no other source override these.
fn is_enforced(source: Source) -> bool {
    matches!(
        source,
        Source::Owner | Source::VolumeClaim | Source::Binding
    )
}

/// A release that took the object over while the webhook was down has left no trace of the one
/// before it, other than an ID of the same form. A person may have given that ID too, so it stays.
fn earlier_release(node: &Node, held: &InstanceId, settings: &Settings) -> Option<Hold> {
    let metadata = &node.item.metadata;
    let mark = marks::application(node.kind().pair(), &metadata.namespace, metadata, settings)?;
    let id = mark.id.filter(|id| id != held)?;
    let is_anothers = mark.rank == Rank::AboveLabel
        && is_of_namespace(held, &mark.namespace)
        && node.record.is_none()
        && !node.is_owned()
        && node.release.is_none();
    is_anothers.then_some(Hold::OtherApplication(id))
}

/// Whether an ID has the form that marks give an application of this namespace.
fn is_of_namespace(id: &InstanceId, namespace: &str) -> bool {
    !namespace.is_empty()
        && id
            .as_str()
            .rsplit_once('.')
            .is_some_and(|(_, own)| own == namespace)
}

impl Inherited<'_> {
    /// Whether this relative has held `id`, as far as can be told, and will hold it no longer.
    fn has_given_up(&self, id: &InstanceId, settings: &Settings) -> bool {
        let Some(node) = self
            .node
            .filter(|_| self.id.as_deref() != Some(id.as_str()))
        else {
            return false;
        };
        let (kind, metadata) = (node.kind(), &node.item.metadata);
        let mark = marks::application(kind.pair(), &metadata.namespace, metadata, settings);
        // The webhook has changed its ID, and the marks that gave the old one are overwritten.
        let has_changed_hands = mark.is_some_and(|mark| {
            mark.id
                .is_some_and(|own| Some(own.as_str()) == self.id.as_deref())
                && is_of_namespace(id, &mark.namespace)
        });
        self.former.as_deref() == Some(id.as_str())
            || (self.id.is_some() && tag::is_derived(id, kind, metadata, settings))
            || has_changed_hands
    }
}
