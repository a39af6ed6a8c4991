//! The removals of a plan. Each object that it is given ends up a [`Deletion`], kept with a reason,
//! or unknown. The guards that depend on other objects are checked when its turn comes, by
//! `contents`.

use std::collections::{HashMap, HashSet};

use super::{
    Action, Effect, Event, Instance, Options, Snapshot, claim_owners, contents,
    guard::{self, Kept},
    hook_secrets, order, ownership, volume_claims,
};
use crate::model::{
    ClaimSet, Kind, Live, ObjectKey, ObjectRef, Reason, Trait,
    record::{Entry, Order},
};

/// What makes an object the instance's to delete.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Basis {
    Member,
    /// A member that a hook left.
    Hook,
    /// A step makes it again, and has judged whose it is.
    Replaced,
    /// It carries the ID, and the user said `--labelled`.
    Label,
    /// A volume claim that a member StatefulSet made.
    StatefulSet,
    /// A volume claim that Kubernetes would delete with its owner.
    Owner,
}

#[derive(Clone, Debug)]
pub struct Deletion {
    pub live: Live,
    pub basis: Basis,
    pub order: Order,
    /// The UIDs that must have gone first. If one stays, so does this.
    pub after: Vec<String>,
}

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
    /// A member or a claim may exist that could not be read, so the record stays.
    pub has_unknown: bool,
    /// Why what carries the ID may not all have been found.
    pub incomplete: Option<crate::model::Failure>,
    /// A custom resource could not be read, and the deletions may include its operator.
    pub is_held: bool,
    /// The UIDs of the deletions that Pods used when the plan was made.
    in_use: HashSet<String>,
    /// The UIDs of the deletions and of the kept.
    pub(super) judged: HashSet<String>,
}

impl Deletion {
    /// Of a claim that Kubernetes would delete once its owners have gone.
    fn with_owners(claim: &Live) -> Self {
        let owners = claim.metadata.owner_references.iter();
        Self {
            after: owners.map(|owner| owner.uid.clone()).collect(),
            ..Self::new(claim, Basis::Owner)
        }
    }
    pub fn new(live: &Live, basis: Basis) -> Self {
        Self {
            order: order::usual(&live.resource.kind),
            live: Live {
                detail: live.detail.clone().filter(|_| live.kind() == Kind::Volume),
                ..Live::bare(&live.resource, live.metadata.clone())
            },
            basis,
            after: Vec::new(),
        }
    }
}

/// Whether a claim is to outlive an owner that this run deletes.
pub fn claim_stays(claim: &Live, instance: &Instance, options: &Options) -> bool {
    let is_wanted = !options.command.deletes() && instance.inventory.contains_key(&claim.key());
    let deletion = Deletion::with_owners(claim);
    is_wanted || guard::check(&deletion, &claim.metadata, &instance.record, options).is_err()
}

impl Removal {
    pub(super) fn of<'a>(
        dropped: impl Iterator<Item = &'a Entry>,
        instance: &Instance,
        snapshot: &Snapshot,
        options: &Options,
    ) -> Self {
        let (mut removal, record) = (Self::default(), &instance.record);
        removal.incomplete = snapshot.incomplete.clone();
        let dropped: Vec<_> = dropped.collect();
        let keys: HashSet<_> = dropped.iter().map(|entry| entry.object.key()).collect();
        let staying: Vec<_> = (instance.inventory.keys().filter(|key| !keys.contains(key)))
            .filter_map(|key| snapshot.get(key).ok()?)
            .collect();
        removal.add_members(&dropped, &staying, instance, snapshot, options);
        // A run that was killed may have made the namespace and no record.
        let home = Kind::Namespace.resource().object("", &record.namespace);
        if let Ok(Some(home)) = snapshot.get(&home.key())
            && options.command.deletes()
            && ownership::is_member(&home.metadata, record)
        {
            removal.consider(
                Deletion::new(home, Basis::Member),
                instance,
                snapshot,
                options,
            );
        }
        volume_claims::add(&mut removal, &keys, instance, snapshot, options);
        if options.command.deletes() {
            removal.add_labelled(instance, snapshot, options);
        }
        removal.keep_what_would_take_the_kept();
        removal.add_descendants(&staying, instance, snapshot, options);
        removal.is_held &= (removal.deletions.iter()).any(|deletion| {
            deletion.live.resource.kind.class() == crate::model::record::Class::Workload
        });
        removal
    }

    fn add_members(
        &mut self,
        dropped: &[&Entry],
        staying: &[&Live],
        instance: &Instance,
        snapshot: &Snapshot,
        options: &Options,
    ) {
        // One object can have two entries, if its kind moved to another API group.
        let staying: HashSet<_> = staying.iter().map(|live| live.uid()).collect();
        for entry in dropped {
            let key = entry.object.key();
            match snapshot.get(&key) {
                Ok(Some(live))
                    if !(staying.contains(live.uid()) || self.judged.contains(live.uid())) =>
                {
                    let basis = if entry.hook {
                        Basis::Hook
                    } else {
                        Basis::Member
                    };
                    let order = entry.order;
                    self.consider(
                        Deletion {
                            order,
                            ..Deletion::new(live, basis)
                        },
                        instance,
                        snapshot,
                        options,
                    );
                    self.forgotten.extend((live.key() != key).then_some(key));
                }
                Ok(Some(_)) => self.forgotten.push(key),
                Ok(None) => {
                    self.gone
                        .extend(Some(entry.uid.clone()).filter(|uid| !uid.is_empty()));
                    self.forgotten.push(key);
                }
                Err(failure)
                    if failure.reason == Reason::Forbidden
                        && snapshot.catalog.nearest(&entry.object).is_err() =>
                {
                    self.has_unknown = true;
                    let why = Kept::Unserved(failure.message.clone());
                    self.notes.push(Event::new(
                        &entry.object,
                        Action::Kept,
                        why,
                        Effect::Retired,
                    ));
                }
                Err(failure) => {
                    self.is_held |=
                        key.kind.is_custom() && snapshot.catalog.nearest(&entry.object).is_ok();
                    self.notes
                        .push(Event::failed(&entry.object, failure.clone()));
                }
            }
        }
    }

    /// Plans a deletion, unless a guard keeps the object.
    pub(super) fn consider(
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

    pub(super) fn keep(&mut self, live: &Live, why: Kept) {
        if self.judged.insert(live.uid().to_owned()) {
            self.kept.push((live.clone(), why));
        }
    }

    /// The UIDs of what is gone or planned to go, and of all that descends from it.
    pub(super) fn going(&self, nearby: &[Live]) -> HashSet<String> {
        let planned = self
            .deletions
            .iter()
            .map(|deletion| deletion.live.uid().to_owned());
        let mut going = planned.chain(self.gone.iter().cloned()).collect();
        let others = nearby
            .iter()
            .filter(|near| !self.judged.contains(near.uid()));
        guard::add_descendants(&mut going, others.map(|near| &near.metadata));
        going
    }

    /// Kubernetes deletes some objects with another that they do not name as an owner.
    fn keep_what_would_take_the_kept(&mut self) {
        let takers: HashMap<_, _> = (self.kept.iter())
            .filter_map(|(kept, _)| {
                Some((contents::taken_with(kept)?, kept.reference().to_string()))
            })
            .collect();
        let takes = |deletion: &mut Deletion| {
            !takers.is_empty() && takers.contains_key(&deletion.live.key())
        };
        for Deletion { live, .. } in self.deletions.extract_if(.., takes) {
            let why = Kept::TakesAlong(takers[&live.key()].clone());
            self.kept.push((live, why));
        }
    }

    /// Lists the volume claims that go with an owner, and spares from the garbage collector whatever
    /// is kept or still wanted.
    fn add_descendants(
        &mut self,
        staying: &[&Live],
        instance: &Instance,
        snapshot: &Snapshot,
        options: &Options,
    ) {
        if self.deletions.is_empty() && self.gone.is_empty() {
            return;
        }
        let members = snapshot
            .nearby
            .iter()
            .filter(|near| instance.inventory.contains_key(&near.key()));
        let mut staying: Vec<_> = (staying.iter().copied().chain(members))
            .filter(|live| !self.judged.contains(live.uid()))
            .collect();
        staying.retain(|live| self.judged.insert(live.uid().to_owned()));
        let going = self.going(&snapshot.nearby);
        for claim in &snapshot.nearby {
            if claim_owners::holds_data(claim) && going.contains(claim.uid()) {
                self.consider(Deletion::with_owners(claim), instance, snapshot, options);
            }
        }
        self.keep_what_would_take_the_kept();
        let going = self.going(&snapshot.nearby);
        let stays = staying
            .into_iter()
            .chain(self.kept.iter().map(|(live, _)| live));
        self.detached = stays
            .filter(|live| guard::is_collected(&live.metadata, &going))
            .cloned()
            .collect();
        let planned: HashSet<_> = self
            .deletions
            .iter()
            .map(|deletion| deletion.live.key())
            .collect();
        let follows = |near: &&Live| {
            !self.judged.contains(near.uid())
                && (going.contains(near.uid())
                    || near.kind() == Kind::Endpoints
                        && contents::taken_with(near).is_some_and(|key| planned.contains(&key)))
        };
        self.descendants = snapshot.nearby.iter().filter(follows).cloned().collect();
        let users = contents::users(&snapshot.nearby, &going);
        let used = self.deletions.iter().filter(|Deletion { live, .. }| {
            users.contains_key(&live.key())
                || (snapshot.has_unread_pods && live.kind().has(Trait::UsedByPods))
        });
        self.in_use = used
            .map(|deletion| deletion.live.uid().to_owned())
            .collect();
    }

    /// What an earlier run kept for the Pods or objects that it held is no change while that lasts.
    pub(super) fn surely_changes(&self, instance: &Instance) -> bool {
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
    pub(super) fn stages(&self, has_late_hooks: bool) -> (Vec<Vec<usize>>, Vec<Vec<usize>>) {
        let mut tiers: [Vec<usize>; 6] = Default::default();
        for (at, deletion) in self.deletions.iter().enumerate() {
            let tier = match deletion.live.kind() {
                Kind::Namespace => 5,
                Kind::Crd => 4,
                _ if hook_secrets::is_data(deletion) => 3,
                _ if deletion.basis == Basis::Hook && has_late_hooks => 3,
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
            .map(|(live, why)| kept(live, why))
            .collect();
        events.sort_by(|a, b| a.change.object.cmp(&b.change.object));
        events.extend(self.notes.iter().cloned());
        events
    }
}

pub fn kept(live: &Live, why: &Kept) -> Event {
    let effect = if *why == Kept::NotMember {
        Effect::Forgotten
    } else {
        Effect::Retired
    };
    Event::new(&live.reference(), Action::Kept, why, effect)
}
