//! What each object of a census should hold, and what stands in the way. No I/O.

mod audit;
mod transfer;

use std::collections::{BTreeSet, HashMap, HashSet};

pub use transfer::Transfer;

use super::{
    Modes,
    census::{Census, Node},
    selectors::Selectors,
};
use crate::{
    model::{InstanceId, ObjectRef, Settings, owners::Place},
    tag::Source,
};

/// How long a chain of owners that are not controllers is followed in one plan.
const MOST_ROUNDS: usize = 8;

pub enum Goal {
    Transfer(Transfer),
    /// Whatever each object's owner and mode demand.
    Audit(Modes),
    /// The same, but an ID stays if anyone may have given it. The IDs are those that owners are
    /// known to have given up.
    Repair(Modes, BTreeSet<String>),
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
    #[error("you may not list {0}, whose selectors could use the instance label")]
    SelectorsUnread(String),
    #[error("it could not be written")]
    Failed,
    #[error(
        "its operator may copy a label into the Pods that it runs, which would restart them. Its descendants get the ID; --restart labels it too"
    )]
    Workloads,
    #[error(
        "Helm has no release {0}: delete what is left of it, or move it with `earmark adopt --from`"
    )]
    ReleaseGone(String),
    #[error(
        "the Helm release {0} does not list it, so it is a copy: move it with `earmark adopt --from`"
    )]
    NotInRelease(String),
    #[error("its marks give {0}: unless this ID was chosen, move it with `earmark adopt --from`")]
    OtherApplication(InstanceId),
}

impl Hold {
    /// Whether the object should have been changed. The other holds keep what is someone else's, or
    /// pass the ID on in another way.
    pub fn is_an_obstacle(&self) -> bool {
        matches!(
            self,
            Self::RecordUnread(_)
                | Self::OwnerUnread(_)
                | Self::Selector(_)
                | Self::SelectorsUnread(_)
        )
    }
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
struct Inherited<'a> {
    /// The ID that it will hold.
    id: Option<String>,
    /// The label that it has, if that is not `id`.
    former: Option<String>,
    node: Option<&'a Node>,
    is_selected: bool,
    is_skipped: bool,
}

/// What an object's relatives hand down to it.
struct Kin<'a, 'n> {
    /// Its controller, or what stands for one. Empty if it has none.
    owner: Inherited<'n>,
    /// Its owners that are not controllers, together.
    owners: Option<&'a Inherited<'n>>,
    linked: Option<&'a Inherited<'n>>,
}

/// What the relatives that may come later in the order hand down, by the child's position.
#[derive(Default)]
struct Distant<'n> {
    owners: HashMap<usize, Inherited<'n>>,
    linked: HashMap<usize, Inherited<'n>>,
}

/// All that stays the same while a plan is made.
pub struct Planner<'a> {
    pub goal: &'a Goal,
    /// Whether Pods may be replaced.
    pub restart: bool,
    pub past: &'a Past,
    pub settings: &'a Settings,
}

/// Owners come before their descendants.
pub fn plan(census: &Census, planner: &Planner) -> Vec<Step> {
    let selectors = Selectors::among(&census.nodes, planner.settings);
    let mut parents = vec![None; census.nodes.len()];
    for place in &census.places {
        parents[place.index] = place.parent;
    }
    // An owner hands its ID to its next child, so what pins a child pins its owners too.
    let mut pins = HashMap::new();
    // The word of a relative that comes later in the order takes a round.
    let mut distant = Distant::default();
    let mut rounds = 0;
    loop {
        let (steps, handed_down) = planner.pass(census, &distant, |index, to| {
            let holder = || selectors.against(&census.nodes[index], to);
            let pin = pins.get(&index).cloned();
            let unread = census.unread_selectors.clone();
            pin.or_else(|| Some(Hold::Selector(holder()?.item.reference())))
                .or(unread
                    .filter(|_| census.nodes[index].is_workload())
                    .map(Hold::SelectorsUnread))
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
        let before = std::mem::replace(&mut distant, Distant::of(census, &handed_down));
        rounds += 1;
        if pins.len() == known && (rounds >= MOST_ROUNDS || distant.is_like(&before)) {
            return steps;
        }
    }
}

impl<'n> Distant<'n> {
    fn of(census: &Census, handed_down: &[Inherited<'n>]) -> Self {
        let owners = census.other_owners.iter();
        let linked = census.linked.iter();
        Self {
            owners: (owners.map(|(&child, all)| (child, Inherited::shared(all, handed_down))))
                .collect(),
            linked: (linked.map(|(&child, &parent)| (child, handed_down[parent].clone())))
                .collect(),
        }
    }

    fn is_like(&self, before: &Self) -> bool {
        let is_same = |now: &HashMap<usize, Inherited>, before: &HashMap<usize, Inherited>| {
            now.iter().all(|(child, now)| {
                (before.get(child)).is_some_and(|before| before.summary() == now.summary())
            })
        };
        is_same(&self.owners, &before.owners) && is_same(&self.linked, &before.linked)
    }
}

impl Inherited<'_> {
    /// What several owners hand down together: an ID only if all hold it.
    fn shared(owners: &[usize], handed_down: &[Self]) -> Self {
        let mut owners = owners.iter().map(|&owner| &handed_down[owner]);
        let first = owners.next().cloned().unwrap_or_default();
        owners.fold(first, |joint, next| Self {
            id: joint.id.filter(|id| next.id.as_ref() == Some(id)),
            former: joint.former.filter(|id| next.former.as_ref() == Some(id)),
            node: joint.node,
            is_selected: joint.is_selected && next.is_selected,
            is_skipped: joint.is_skipped || next.is_skipped,
        })
    }

    fn summary(&self) -> (Option<&str>, bool, bool) {
        (self.id.as_deref(), self.is_selected, self.is_skipped)
    }
}

impl Planner<'_> {
    fn pass<'n>(
        &self,
        census: &'n Census,
        distant: &Distant<'n>,
        pin: impl Fn(usize, Option<&str>) -> Option<Hold>,
    ) -> (Vec<Step>, Vec<Inherited<'n>>) {
        let settings = self.settings;
        let mut handed_down = vec![Inherited::default(); census.nodes.len()];
        let mut steps = Vec::new();
        for &place in &census.places {
            let node = &census.nodes[place.index];
            let owner = place.parent.map(|parent| handed_down[parent].clone());
            let kin = Kin {
                owner: owner.unwrap_or_default(),
                owners: distant.owners.get(&place.index),
                linked: distant.linked.get(&place.index),
            };
            let mut own = Inherited {
                id: node.meant_id(settings).map(str::to_owned),
                node: Some(node),
                ..Inherited::default()
            };
            let step = match self.goal {
                _ if !node.in_reach => None,
                Goal::Audit(modes) => audit::step(place, node, &kin, modes, None, settings),
                Goal::Repair(modes, former) => {
                    audit::step(place, node, &kin, modes, Some(former), settings)
                }
                Goal::Transfer(transfer) => {
                    let owner = transfer.nearest(node, &kin, settings);
                    transfer.select(node, &owner, &mut own);
                    let step = transfer.step(place, node, &owner, self.past, settings);
                    step.filter(|_| own.is_selected)
                }
            };
            if let Some(mut step) = step {
                let to = step.to.as_ref().map(InstanceId::as_str);
                let has_failed = self.past.failed.contains(node.item.uid());
                let may_restart_pods =
                    census.runs_workloads[place.index] && node.id(settings) != to && !self.restart;
                step.hold = (step.hold.or(has_failed.then_some(Hold::Failed)))
                    .or_else(|| record_hold(node, step.to.as_ref()))
                    .or_else(|| pin(place.index, to))
                    .or(may_restart_pods.then_some(Hold::Workloads));
                if step.takes_effect(node, settings) {
                    own.id = to.map(str::to_owned);
                }
                steps.push(step);
            }
            let label = node.id(settings);
            own.former = label
                .filter(|_| label != own.id.as_deref())
                .map(str::to_owned);
            handed_down[place.index] = own;
        }
        (steps, handed_down)
    }
}

impl Step {
    /// Whether the object's children will get `to`. A custom resource that is left for its Pods'
    /// sake has the ID noted beside its label, but no note can say that a label is void.
    pub fn takes_effect(&self, node: &Node, settings: &Settings) -> bool {
        match self.hold {
            None => true,
            Some(Hold::Workloads) => self.to.is_some() || node.id(settings).is_none(),
            Some(_) => false,
        }
    }

    /// Whether it changes the label, or the note that stands in for one.
    pub fn has_a_write(&self, node: &Node, settings: &Settings) -> bool {
        if self.hold.is_none() {
            return !node.is_settled_at(self.to.as_ref(), settings);
        }
        // The webhook finds these out for itself, and so does an audit of the resource's namespace.
        let needs_no_note = node.meant_id(settings).is_none()
            && node.release.is_none()
            && node.item.resource.namespaced
            && matches!(
                self.source,
                Some(Source::Marks(..) | Source::Binding | Source::Fallback)
            );
        self.takes_effect(node, settings) && node.pending != self.to && !needs_no_note
    }
}

fn record_hold(node: &Node, to: Option<&InstanceId>) -> Option<Hold> {
    match node.record.as_ref()? {
        Ok(instance) if Some(instance) == to => None,
        Ok(instance) => Some(Hold::Record(instance.clone())),
        Err(failure) => Some(Hold::RecordUnread(failure.to_string())),
    }
}
