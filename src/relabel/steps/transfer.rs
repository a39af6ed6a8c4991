//! Which objects `adopt` and `release` take.

use std::collections::HashSet;

use super::{Hold, Inherited, Kin, Past, Step};
use crate::{
    model::{InstanceId, KindFilter, Settings, owners::Place},
    relabel::census::Node,
    tag,
};

/// `None` is no ID: adopting comes from it, and releasing goes to it. Without either, every ID is released.
#[derive(Default)]
pub struct Transfer {
    pub from: Option<InstanceId>,
    pub to: Option<InstanceId>,
    pub kinds: KindFilter,
    /// The UIDs of the objects that match `-l`.
    pub matching: Option<HashSet<String>>,
    /// Whether the namespace is bound, which outranks an owner that it does not hold for.
    pub is_bound: bool,
}

impl Transfer {
    /// The relative that an object goes with.
    pub(super) fn nearest<'n>(
        &self,
        node: &Node,
        kin: &Kin<'_, 'n>,
        settings: &Settings,
    ) -> Inherited<'n> {
        let is_free = kin.owner.node.is_none() && !node.is_owned();
        let Some(distant) = kin.linked.or(kin.owners).filter(|_| is_free) else {
            return kin.owner.clone();
        };
        // Only a controller holds back an object that has an ID, or whose namespace gives one.
        let holds_back =
            node.meant_id(settings).is_none() && !self.is_bound && distant.id.is_some();
        Inherited {
            node: distant.node.filter(|_| holds_back),
            ..distant.clone()
        }
    }

    /// `-l` and `--only-kinds` bring descendants along, and `--skip-kinds` takes them away.
    pub(super) fn select(&self, node: &Node, owner: &Inherited, own: &mut Inherited) {
        let Node { item, .. } = node;
        let mut skipped = self.kinds.skip.iter();
        let matches = self.kinds.admits(&item.resource)
            && (self.matching.as_ref()).is_none_or(|uids| uids.contains(&item.metadata.uid));
        own.is_skipped = owner.is_skipped || skipped.any(|name| item.resource.answers_to(name));
        own.is_selected = !own.is_skipped && (matches || owner.is_selected);
    }

    pub(super) fn step(
        &self,
        place: Place,
        node: &Node,
        owner: &Inherited,
        past: &Past,
        settings: &Settings,
    ) -> Option<Step> {
        let [from, to] = [&self.from, &self.to].map(|id| id.as_ref().map(InstanceId::as_str));
        let metadata = &node.item.metadata;
        let held = node.meant_id(settings);
        let is_open = self.adopts() && held != to && gives_way(node, owner, settings);
        let from = if from.is_none() && to.is_none() {
            held
        } else {
            from
        };
        let hold = match held.filter(|_| !is_open) {
            // An earlier run has left its label, and noted the ID.
            held if held == to && node.pending.is_some() => None,
            // Only its templates can be left to do.
            held if held == to => {
                let is_concerned = from.is_none()
                    || past.changed.contains(&metadata.uid)
                    || node.templates().any(|own| own.id.as_deref() == from);
                (is_concerned && !node.is_owned()).then_some(None)?
            }
            None if tag::is_left_untagged(node.kind(), metadata, settings) => return None,
            held if held == from => self.owner_hold(node, owner, settings),
            None => (owner.id.as_deref() == to).then_some(None)?,
            Some(other) => Some(Hold::OtherInstance(other.to_owned())),
        };
        Some(Step {
            place,
            to: self.to.clone(),
            source: None,
            hold,
        })
    }

    /// Whether it takes what has no ID.
    fn adopts(&self) -> bool {
        self.from.is_none() && self.to.is_some()
    }

    /// An object does not part from its owner, whose next child would take its place.
    fn owner_hold(&self, node: &Node, owner: &Inherited, settings: &Settings) -> Option<Hold> {
        if let Some(cause) = node.owner_unread.as_ref().filter(|_| node.is_owned()) {
            return Some(Hold::OwnerUnread(cause.clone()));
        }
        let Node { item, in_reach, .. } = owner.node?;
        let disagrees = match owner.id.as_deref() {
            _ if self.is_bound && !tag::can_be_bound(&item.resource, settings) => false,
            None => self.adopts() && *in_reach,
            id => id != self.to.as_ref().map(InstanceId::as_str),
        };
        disagrees.then(|| Hold::Owner(item.reference()))
    }
}

/// Whether `adopt` takes an object as if it had no ID. It has only the fallback's or the weakest
/// mark's, or it has the one that its owner is giving up.
fn gives_way(node: &Node, owner: &Inherited, settings: &Settings) -> bool {
    let Some(held) = node.meant_id(settings).and_then(|id| id.parse().ok()) else {
        return false;
    };
    tag::is_provisional(&held, node.kind(), &node.item.metadata, settings)
        || owner.former.as_deref() == Some(held.as_str())
}
