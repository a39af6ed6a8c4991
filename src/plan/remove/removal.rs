//! The removals of a plan. Each object that it is given ends up a [`Deletion`], kept with a reason,
//! or unknown. The guards that depend on other objects are checked when its turn comes, by
//! `contents`.

use std::collections::HashSet;

use crate::{
    model::{ClaimSet, Kind, Live, ObjectKey, ObjectRef, Trait},
    plan::{
        event::{Action, Effect, Event},
        options::Options,
        record::instance::Instance,
        remove::{
            collector,
            deletion::{DeleteReason, Deletion},
            guard,
            kept::Kept,
        },
        snapshot::Snapshot,
        write::order,
    },
};

#[derive(Default)]
pub struct Removal {
    pub deletions: Vec<Deletion>,
    pub kept: Vec<(Live, Kept)>,
    /// What could not be read, and what is passed over.
    pub notes: Vec<Event>,
    /// The entries whose objects are gone, or listed twice.
    pub forgotten: Vec<ObjectKey>,
    /// The UIDs of the members that were gone already.
    pub gone: HashSet<String>,
    /// What goes by itself with the deletions, and is waited for.
    pub descendants: Vec<Live>,
    /// What stays although its owners go, and must first be detached from them.
    pub detached: Vec<Live>,
    /// The StatefulSets that are gone or going, and whose volume claims are the instance's.
    pub claim_sets: Vec<ClaimSet>,
    /// Those whose name someone else's set has taken.
    pub lost_claim_sets: Vec<ClaimSet>,
    /// The UIDs of the volume claims that Pods of those sets mount.
    pub mounted_claims: Vec<String>,
    /// What other clients created under the ID, and that stays for want of `--labelled`.
    pub left_behind: Vec<ObjectRef>,
    /// Kept claims outside the record's namespace, which only their StatefulSet ties to the record.
    pub far_claims: Vec<Live>,
    /// A claim that stays when its StatefulSet goes with a custom resource. No later run can trace it.
    pub operands_claim: Option<ObjectRef>,
    /// A member or a claim may exist that could not be read, so the record stays.
    pub has_unknown: bool,
    /// Why what carries the ID may not all have been found.
    pub incomplete: Option<crate::model::Failure>,
    /// A custom resource could not be read, and the deletions may include its operator.
    pub is_held: bool,
    /// The UIDs of the deletions that Pods used when the plan was made.
    pub in_use: HashSet<String>,
    /// The UIDs of the deletions and of the kept.
    pub judged: HashSet<String>,
}

/// Whether a claim is to outlive an owner that this run deletes.
pub fn claim_stays(claim: &Live, instance: &Instance, options: &Options) -> bool {
    let is_wanted = !options.command.deletes() && instance.inventory.contains_key(&claim.key());
    let deletion = Deletion::with_owners(claim);
    is_wanted || guard::check(&deletion, &claim.metadata, &instance.record, options).is_err()
}

impl Removal {
    /// Plans a deletion, unless a guard keeps the object.
    pub fn consider(
        &mut self,
        deletion: Deletion,
        instance: &Instance,
        snapshot: &Snapshot,
        options: &Options,
    ) {
        let live = &deletion.live;
        let stays = |claim: &Live| claim_stays(claim, instance, options);
        let verdict = guard::check(&deletion, &live.metadata, &instance.record, options)
            .and_then(|()| snapshot.claims.check_owner(live, stays));
        match verdict {
            Ok(()) if self.judged.insert(deletion.live.uid().to_owned()) => {
                self.deletions.push(deletion)
            }
            Ok(()) => {}
            Err(why) => self.keep(&deletion.live, why),
        }
    }

    /// Whether the plan has decided what becomes of the object.
    pub fn names(&self, live: &Live) -> bool {
        self.judged.contains(live.uid())
    }

    pub fn keep(&mut self, live: &Live, why: Kept) {
        if self.judged.insert(live.uid().to_owned()) {
            self.kept.push((live.clone(), why));
        }
    }

    /// The UIDs of what is gone or planned to go, and of all that descends from it.
    pub fn going(&self, related: &[Live]) -> HashSet<String> {
        let planned = self
            .deletions
            .iter()
            .map(|deletion| deletion.live.uid().to_owned());
        let mut going = planned.chain(self.gone.iter().cloned()).collect();
        let others = related
            .iter()
            .filter(|near| !self.judged.contains(near.uid()));
        collector::add_descendants(&mut going, others.map(|near| &near.metadata));
        going
    }

    /// What an earlier run kept for the Pods or objects that it held is no change while that lasts.
    pub fn surely_changes(&self, instance: &Instance) -> bool {
        self.deletions.iter().any(|Deletion { live, .. }| {
            let is_retired = instance
                .inventory
                .get(&live.key())
                .is_some_and(|entry| entry.retired);
            !(is_retired
                && (self.in_use.contains(live.uid()) || live.kind().has(Trait::HoldsObjects)))
        })
    }

    /// The stages of the members and their data, and then those of what must outlast post-delete
    /// hooks: other hooks' objects if `has_late_hooks`, install hooks' Secrets, CRDs and Namespaces.
    pub fn stages(&self, has_late_hooks: bool) -> (Vec<Vec<usize>>, Vec<Vec<usize>>) {
        let mut tiers: [Vec<usize>; 6] = Default::default();
        for (at, deletion) in self.deletions.iter().enumerate() {
            let tier = match deletion.live.kind() {
                Kind::Namespace => 5,
                Kind::Crd => 4,
                _ if deletion.is_install_secret() => 3,
                _ if deletion.reason == DeleteReason::Hook && has_late_hooks => 3,
                Kind::Volume => 2,
                Kind::VolumeClaim => 1,
                _ => 0,
            };
            tiers[tier].push(at);
        }
        let [ordinary, claims, volumes, hooks, crds, namespaces] = tiers;
        let in_order = |positions| {
            order::removal_stages(positions, |&at: &usize| {
                (
                    &self.deletions[at].live.resource.kind,
                    self.deletions[at].order,
                )
            })
        };
        let (mut early, mut late) = (in_order(ordinary), in_order(hooks));
        early.extend(
            [claims, volumes]
                .into_iter()
                .filter(|stage| !stage.is_empty()),
        );
        late.extend(
            [crds, namespaces]
                .into_iter()
                .filter(|stage| !stage.is_empty()),
        );
        (early, late)
    }

    /// What is reported once the removing is over: the kept, then the unknown.
    pub fn report(&self) -> Vec<Event> {
        let mut events: Vec<_> = self
            .kept
            .iter()
            .map(|(live, why)| kept_event(live, why))
            .collect();
        events.sort_by(|a, b| a.change.object.cmp(&b.change.object));
        events.extend(self.notes.iter().cloned());
        events
    }
}

pub fn kept_event(live: &Live, why: &Kept) -> Event {
    let effect = if matches!(why, Kept::NotMember | Kept::LeftWith(_)) {
        Effect::Forgotten
    } else {
        Effect::Retired
    };
    Event::new(&live.reference(), Action::Kept, why, effect)
}
