//! How far a run has come with a plan's removals, or would have in a preview.

use std::collections::{BTreeSet, HashMap, HashSet};

use crate::{
    model::{Kind, Live, ObjectKey, ObjectRef, record::Record},
    plan::{
        event::{Action, Effect, Event},
        options::Options,
        remove::{
            claim_owners, collector,
            deletion::{DeleteReason, Deletion},
            guard,
            kept::Kept,
            removal::{self, Removal},
            uses,
        },
    },
};

#[derive(Default)]
pub struct RemovalProgress {
    /// What is gone, with its descendants.
    pub uids: HashSet<String>,
    /// The UIDs of what is reported kept.
    pub kept: HashSet<String>,
    /// The API groups whose APIService is gone. They can hold nothing.
    pub api_groups: BTreeSet<String>,
    /// What the run has kept beyond the plan.
    pub kept_since: Vec<ObjectRef>,
    /// Whether it has kept something that a later delete could remove.
    pub needs_record: bool,
    /// Whether it has kept a Namespace for what that holds, or may hold.
    pub has_kept_a_namespace: bool,
    /// What Kubernetes would delete a kept object with, and that object.
    pub takers: HashMap<ObjectKey, String>,
    services: HashSet<ObjectKey>,
    /// The UIDs of the descendants that have been waited for, and of what has been detached.
    handled: HashSet<String>,
}

impl RemovalProgress {
    pub fn before(removal: &Removal) -> Self {
        Self {
            uids: removal.gone.clone(),
            kept: removal
                .kept
                .iter()
                .map(|(live, _)| live.uid().to_owned())
                .collect(),
            ..Self::default()
        }
    }

    pub fn add(&mut self, live: &Live) {
        self.uids.insert(live.uid().to_owned());
        match live.kind() {
            Kind::Service => self.services.extend([live.key()]),
            Kind::ApiService => (self.api_groups).extend(
                live.metadata
                    .name
                    .split_once('.')
                    .map(|(_, group)| group.to_owned()),
            ),
            _ => {}
        }
    }

    pub fn deleted(&mut self, deletion: &Deletion, options: &Options) -> Event {
        self.add(&deletion.live);
        let action = if options.command.deletes() {
            Action::Deleted
        } else {
            Action::Pruned
        };
        let message = match &deletion.manager {
            Some(manager) => format!("managed by {manager}"),
            None if deletion.reason == DeleteReason::Owner => "it goes with its owner".to_owned(),
            None => String::new(),
        };
        Event::new(
            &deletion.live.reference(),
            action,
            message,
            Effect::Forgotten,
        )
    }

    pub fn keep(&mut self, live: &Live, why: &Kept) -> Event {
        self.kept.insert(live.uid().to_owned());
        self.kept_since.push(live.reference());
        self.needs_record |= why.needs_record();
        self.has_kept_a_namespace |=
            live.kind() == Kind::Namespace && matches!(why, Kept::Holds(_) | Kept::Unknown(_));
        self.takers
            .extend(uses::taken_with(live).map(|taker| (taker, live.reference().to_string())));
        removal::kept_event(live, why)
    }

    /// The guards that depend on what the run has kept so far.
    pub fn check(&self, deletion: &Deletion) -> Result<(), Kept> {
        if let Some(kept) = self.takers.get(&deletion.live.key()) {
            return Err(Kept::TakesAlong(kept.clone()));
        }
        if !deletion.after.iter().all(|uid| self.uids.contains(uid)) {
            return Err(Kept::OwnerStays);
        }
        Ok(())
    }

    /// Whether it is gone, or the Endpoints of a Service that is.
    pub fn covers(&self, live: &Live) -> bool {
        self.uids.contains(live.uid())
            || (live.kind() == Kind::Endpoints
                && uses::taken_with(live).is_some_and(|key| self.services.contains(&key)))
    }

    /// The UIDs of what will be gone once these deletions are done.
    pub fn with(&self, deletions: &[Deletion], removal: &Removal) -> HashSet<String> {
        let uids = deletions
            .iter()
            .map(|deletion| deletion.live.uid())
            .filter(|uid| !self.kept.contains(*uid));
        let mut going = self
            .uids
            .iter()
            .cloned()
            .chain(uids.map(str::to_owned))
            .collect();
        collector::add_descendants(
            &mut going,
            removal.descendants.iter().map(|live| &live.metadata),
        );
        going
    }

    /// The descendants whose owners have gone since this was last asked.
    pub fn descendants_due<'a>(&mut self, removal: &'a Removal) -> Vec<&'a Live> {
        self.uids = self.with(&[], removal);
        let due: Vec<_> = (removal.descendants.iter())
            .filter(|live| self.covers(live) && !self.handled.contains(live.uid()))
            .collect();
        self.handled
            .extend(due.iter().map(|live| live.uid().to_owned()));
        due
    }

    /// What the garbage collector would take with `going` and must not: whatever stays, and each of
    /// the volume `claims`, as they are now, that the plan does not list or a guard keeps. One that is
    /// not yet reported kept comes with the reason.
    pub fn exposed<'a>(
        &mut self,
        removal: &'a Removal,
        claims: &'a [Live],
        going: &HashSet<String>,
        record: &Record,
        options: &Options,
    ) -> Vec<(&'a Live, Option<Kept>)> {
        let is_exposed = |live: &&Live| {
            collector::is_collected(&live.metadata, going) && !going.contains(live.uid())
        };
        let planned: HashMap<_, _> = (removal.deletions.iter())
            .map(|deletion| (deletion.live.uid(), deletion))
            .collect();
        let stays: HashSet<_> = removal
            .detached
            .iter()
            .map(Live::uid)
            .chain(self.kept.iter().map(String::as_str))
            .collect();
        let mut exposed = Vec::new();
        for claim in claims
            .iter()
            .filter(is_exposed)
            .filter(|claim| claim_owners::holds_data(claim) && !claim.metadata.is_terminating())
        {
            let verdict = match planned.get(claim.uid()) {
                _ if stays.contains(claim.uid()) => Err(None),
                Some(deletion) => {
                    guard::check(deletion, &claim.metadata, record, options).map_err(Some)
                }
                None => Err(Some(Kept::Unplanned)),
            };
            exposed.extend(verdict.err().map(|why| (claim, why)));
        }
        let kept_since = planned
            .values()
            .map(|deletion| &deletion.live)
            .filter(|live| self.kept.contains(live.uid()));
        exposed.extend(
            removal
                .detached
                .iter()
                .chain(kept_since)
                .filter(is_exposed)
                .map(|live| (live, None)),
        );
        exposed.retain(|(live, _)| self.handled.insert(live.uid().to_owned()));
        exposed
    }
}
