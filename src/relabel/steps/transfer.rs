//! Which objects `adopt` and `release` take.

use std::collections::HashSet;

use super::{Hold, Legacy, Past, Step};
use crate::{
    model::{InstanceId, KindFilter, Settings, owners::Place},
    relabel::census::Node,
    tag,
};

/// `None` is no ID: adopting comes from it, and releasing goes to it.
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
    /// `-l` and `--only-kinds` bring descendants along, and `--skip-kinds` takes them away.
    pub(super) fn select(&self, node: &Node, owner: &Legacy, legacy: &mut Legacy) {
        let Node { item, .. } = node;
        let mut skipped = self.kinds.skip.iter();
        let matches = self.kinds.admits(&item.resource)
            && (self.matching.as_ref()).is_none_or(|uids| uids.contains(&item.metadata.uid));
        legacy.is_skipped = owner.is_skipped || skipped.any(|name| item.resource.answers_to(name));
        legacy.is_selected = !legacy.is_skipped && (matches || owner.is_selected);
    }

    pub(super) fn step(
        &self,
        place: Place,
        node: &Node,
        owner: &Legacy,
        past: &Past,
        settings: &Settings,
    ) -> Option<Step> {
        let [from, to] = [&self.from, &self.to].map(|id| id.as_ref().map(InstanceId::as_str));
        let metadata = &node.item.metadata;
        let hold = match node.id(settings) {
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

    /// An object does not part from its owner, whose next child would take its place.
    fn owner_hold(&self, node: &Node, owner: &Legacy, settings: &Settings) -> Option<Hold> {
        if let Some(cause) = node.owner_unread.as_ref().filter(|_| node.is_owned()) {
            return Some(Hold::OwnerUnread(cause.clone()));
        }
        let Node { item, in_reach, .. } = owner.node?;
        let disagrees = match owner.id.as_deref() {
            _ if self.is_bound && !tag::can_be_bound(&item.resource, settings) => false,
            None => self.from.is_none() && *in_reach,
            id => id != self.to.as_ref().map(InstanceId::as_str),
        };
        disagrees.then(|| Hold::Owner(item.reference()))
    }
}
