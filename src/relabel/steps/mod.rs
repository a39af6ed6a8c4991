//! What each object of a census should hold, and what stands in the way. No I/O.

mod transfer;

use std::collections::{HashMap, HashSet};

pub use transfer::Transfer;

use super::{
    Modes,
    census::{Census, Node},
    selectors::Selectors,
};
use crate::{
    model::{InstanceId, ObjectRef, Settings, owners::Place},
    tag::{self, OwnerId, Source},
};

/// How long a chain of owners that are not controllers is followed in one plan.
const MOST_ROUNDS: usize = 8;

pub enum Goal {
    Transfer(Transfer),
    /// Whatever each object's owner and mode demand.
    Agreement(Modes),
}

/// Why an object is left as it is.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Hold {
    #[error("it belongs to instance {0}")]
    OtherInstance(String),
    #[error("the record of {0} lists it: change it with `earmark apply` or `earmark delete`")]
    Record(InstanceId),
    #[error("cannot read {0}")]
    RecordUnread(String),
    #[error("it follows its owner, {0}")]
    Owner(ObjectRef),
    #[error("its owner cannot be read: {0}")]
    OwnerUnread(String),
    #[error("a selector of {0} uses the instance label, and would match other objects than now")]
    Selector(ObjectRef),
    #[error("it could not be written")]
    Failed,
}

/// An object that the goal has a say about.
#[derive(Debug)]
pub struct Step {
    pub place: Place,
    pub to: Option<InstanceId>,
    /// What demands that ID, unless the user does.
    pub source: Option<Source>,
    pub hold: Option<Hold>,
}

/// What earlier sweeps did, by UID.
#[derive(Default)]
pub struct Past {
    pub changed: HashSet<String>,
    pub failed: HashSet<String>,
}

/// What an object hands down to its descendants.
#[derive(Clone, Default)]
struct Legacy<'a> {
    /// The ID that it will hold.
    id: Option<String>,
    node: Option<&'a Node>,
    is_selected: bool,
    is_skipped: bool,
}

/// Owners come before their descendants.
pub fn plan(census: &Census, goal: &Goal, past: &Past, settings: &Settings) -> Vec<Step> {
    let selectors = Selectors::among(&census.nodes, settings);
    let mut parents = vec![None; census.nodes.len()];
    for place in &census.places {
        parents[place.index] = place.parent;
    }
    // An owner hands its ID to its next child, so what pins a child pins its owners too.
    let mut pins = HashMap::new();
    // Owners that are not controllers may come later in the order, so their word takes a round.
    let (mut shared, mut rounds) = (HashMap::new(), 0);
    loop {
        let (steps, legacies) = pass(census, goal, past, settings, &shared, |index, to| {
            let holder = || selectors.against(&census.nodes[index], to);
            let pin = pins.get(&index).cloned();
            pin.or_else(|| Some(Hold::Selector(holder()?.item.reference())))
        });
        let known = pins.len();
        for step in &steps {
            if let Some(hold @ Hold::Selector(_)) = &step.hold {
                for owner in std::iter::successors(step.place.parent, |owner| parents[*owner]) {
                    if pins.insert(owner, hold.clone()).is_some() {
                        break;
                    }
                }
            }
        }
        let owned = census.other_owners.iter();
        let next = owned.map(|(&index, owners)| (index, Legacy::shared(owners, &legacies)));
        let before = std::mem::replace(&mut shared, next.collect());
        rounds += 1;
        let is_same = |(index, now): (&usize, &Legacy)| {
            (before.get(index)).is_some_and(|before| before.summary() == now.summary())
        };
        if pins.len() == known && (rounds >= MOST_ROUNDS || shared.iter().all(is_same)) {
            return steps;
        }
    }
}

impl Legacy<'_> {
    /// What several owners hand down together: an ID only if all hold it.
    fn shared(owners: &[usize], legacies: &[Self]) -> Self {
        let mut owners = owners.iter().map(|&owner| &legacies[owner]);
        let first = owners.next().cloned().unwrap_or_default();
        owners.fold(first, |joint, next| Self {
            id: joint.id.filter(|id| next.id.as_ref() == Some(id)),
            node: joint.node,
            is_selected: joint.is_selected && next.is_selected,
            is_skipped: joint.is_skipped || next.is_skipped,
        })
    }

    fn summary(&self) -> (Option<&str>, bool, bool) {
        (self.id.as_deref(), self.is_selected, self.is_skipped)
    }
}

fn pass<'a>(
    census: &'a Census,
    goal: &Goal,
    past: &Past,
    settings: &Settings,
    shared: &HashMap<usize, Legacy<'a>>,
    pin: impl Fn(usize, Option<&str>) -> Option<Hold>,
) -> (Vec<Step>, Vec<Legacy<'a>>) {
    let mut legacies = vec![Legacy::default(); census.nodes.len()];
    let mut steps = Vec::new();
    for &place in &census.places {
        let node = &census.nodes[place.index];
        let owner = place.parent.map(|parent| legacies[parent].clone());
        let mut owner = owner.unwrap_or_default();
        let shared = shared.get(&place.index);
        let mut legacy = Legacy {
            id: node.id(settings).map(str::to_owned),
            node: Some(node),
            ..Legacy::default()
        };
        let step = match goal {
            _ if !node.in_reach => None,
            Goal::Agreement(modes) => agree(place, node, &owner, shared, modes, settings),
            Goal::Transfer(transfer) => {
                if let Some(shared) = shared {
                    // As the last source of all, they hold back only what has no other.
                    let is_last = node.id(settings).is_none() && !transfer.is_bound;
                    owner = shared.clone();
                    owner.node = owner.node.filter(|_| is_last && shared.id.is_some());
                }
                transfer.select(node, &owner, &mut legacy);
                let step = transfer.step(place, node, &owner, past, settings);
                step.filter(|_| legacy.is_selected)
            }
        };
        if let Some(mut step) = step {
            let to = step.to.as_ref().map(InstanceId::as_str);
            step.hold = step.hold.or_else(|| {
                let has_failed = past.failed.contains(&node.item.metadata.uid);
                (has_failed.then_some(Hold::Failed))
                    .or_else(|| record_hold(node, step.to.as_ref()))
                    .or_else(|| pin(place.index, to))
            });
            if step.hold.is_none() {
                legacy.id = to.map(str::to_owned);
            }
            steps.push(step);
        }
        legacies[place.index] = legacy;
    }
    (steps, legacies)
}

fn record_hold(node: &Node, to: Option<&InstanceId>) -> Option<Hold> {
    match node.record.as_ref()? {
        Ok(instance) if Some(instance) == to => None,
        Ok(instance) => Some(Hold::Record(instance.clone())),
        Err(failure) => Some(Hold::RecordUnread(failure.to_string())),
    }
}

fn agree(
    place: Place,
    node: &Node,
    owner: &Legacy,
    shared: Option<&Legacy>,
    modes: &Modes,
    settings: &Settings,
) -> Option<Step> {
    let metadata = &node.item.metadata;
    let owner = owner
        .node
        .and_then(|node| OwnerId::of(owner.id.as_deref(), &node.item.resource, settings));
    let mut mode = modes.of(node.kind(), metadata, settings);
    // The applier's claim outranks the marks that `helm template` may have left.
    mode.auto &= node.record.is_none();
    let expected = tag::expected_id(
        node.kind(),
        metadata,
        &tag::Relatives {
            owner: owner.as_ref(),
            ..Default::default()
        },
        &mode,
        settings,
    );
    let (id, source) = expected.or_else(|| {
        let id = shared?.id.as_deref()?.parse().ok()?;
        let is_open = node.id(settings).is_none()
            && mode.binding.is_none()
            && !tag::is_left_untagged(node.kind(), metadata, settings);
        is_open.then_some((id, Source::Owners))
    })?;
    (!(node.is_owned() && node.owner_unread.is_some()) && node.id(settings) != Some(id.as_str()))
        .then_some(Step {
            place,
            to: Some(id),
            source: Some(source),
            hold: None,
        })
}
