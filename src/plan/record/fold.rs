//! How a run's plan and events become the next record.

use std::collections::{BTreeMap, HashSet};

use jiff::Timestamp;

use crate::{
    model::{
        Failure, Live, ObjectRef,
        record::{Entry, ObjectFailure, Outcome, Verb},
    },
    plan::{
        Plan,
        event::{Action, Change, Effect, Event},
        options::{Command, HookChoice, Options},
        record::{history, instance::Instance},
        redact::messages::without_values,
        remove::set_claims,
        write::{
            manifest,
            step::{Intent, Step},
        },
    },
};

impl Instance {
    /// Lists every object before it is written, so that a killed run leaves nothing unknown.
    pub fn begin(&mut self, plan: &Plan, options: &Options, now: Timestamp) {
        let record = &mut self.record;
        match options.command {
            Command::Apply | Command::Rollback(_) => record.begin(Verb::Apply, now),
            Command::Delete | Command::Gc => record.begin(Verb::Delete, now),
            Command::Test => {}
        }
        if options.command.applies() {
            record.owner_references = options.owner_references;
            record.ahead_of_history |= plan.changes;
            let limit = history::limit(record, options);
            if limit > 0 {
                record.history_limit = Some(limit);
            }
            record.going_back_to = match options.command {
                Command::Rollback(target) => Some(target),
                _ => None,
            };
            if plan.has_delete_hooks {
                record.has_delete_hooks = Some(true);
            }
            record.reserved_release = plan.marks.clone().or(record.reserved_release.take());
            record.has_no_values &= plan.has_values == Some(false);
            for key in &plan.unpruned {
                self.inventory
                    .entry(key.clone())
                    .and_modify(|entry| entry.unpruned = true);
            }
            record.from_helm = record.from_helm.take().or(plan.adopted_release.clone());
        }
        if options.command.applies() || !plan.hooks.is_empty() {
            record.hooks = Some(plan.hooks.clone());
        }
        record
            .mounted_claims
            .extend(plan.removal.mounted_claims.iter().cloned());
        let mut claim_sets: HashSet<_> = record.claim_sets.iter().cloned().collect();
        for step in &plan.steps {
            let key = step.object().key();
            if matches!(step.intent, Intent::NotOwned(_)) {
                self.inventory.remove(&key);
                continue;
            }
            if matches!(step.intent, Intent::Fail(_)) {
                continue;
            }
            let is_hook = step.hook.as_ref().is_some_and(|run| !run.is_twin);
            let entry = self.inventory.entry(key).or_insert_with(|| Entry {
                hook: is_hook,
                ..Entry::new(step.object().clone(), step.order)
            });
            if step.hook.is_none() {
                (entry.order, entry.hook) = (step.order, false);
                (entry.retired, entry.unpruned) = (false, false);
            }
            entry.adopted |= options.adopt
                && match &step.intent {
                    Intent::Update(current) | Intent::Join(current) => current.uid != entry.uid,
                    intent => *intent == Intent::Undecided && entry.uid.is_empty(),
                };
            if step.intent.writes() {
                entry.seen = None;
            }
            let claim_set = manifest::claim_set(&step.wanted.manifest);
            record
                .claim_sets
                .extend(claim_set.filter(|set| claim_sets.insert(set.clone())));
        }
    }

    pub fn fold(&mut self, event: &Event) {
        let key = event.change.object.key();
        match &event.effect {
            Effect::Stored(entry) => {
                // The scope of a kind that was unknown at the start was only a guess.
                if key.namespace.is_empty() && !self.inventory.contains_key(&key) {
                    self.inventory
                        .retain(|guess, _| (&guess.kind, &guess.name) != (&key.kind, &key.name));
                }
                let mut entry = Entry::clone(entry);
                if let Some(old) = self.inventory.get(&key) {
                    entry.failed = old.failed && old.uid == entry.uid;
                    entry.adopted = old.adopted;
                }
                self.inventory.insert(key, entry);
            }
            Effect::Forgotten => drop(self.inventory.remove(&key)),
            Effect::Retired => self
                .inventory
                .get_mut(&key)
                .into_iter()
                .for_each(|entry| entry.retired = true),
            Effect::None | Effect::Failed(_) => {}
        }
    }

    /// Notes how the wait for an object ended.
    pub fn fold_wait(&mut self, object: &ObjectRef, has_failed: bool) {
        if let Some(entry) = self.inventory.get_mut(&object.key()) {
            entry.failed = entry.expires && has_failed;
        }
    }

    pub fn fold_hook(&mut self, step: &Step, outcome: Outcome) {
        if let (Some(run), Some(states)) = (&step.hook, &mut self.record.hooks)
            && let Some(state) = states.get_mut(run.state)
        {
            state.outcomes.insert(run.event.to_owned(), outcome);
        }
    }

    /// Forgets what the plan found gone. `claims` are those that are left in the namespaces of its
    /// StatefulSets, if they could be read: a set is forgotten with its last claim. Returns the sets' own.
    pub fn fold_removal<'a>(&mut self, plan: &Plan, claims: Option<&'a [Live]>) -> Vec<&'a Live> {
        let removal = &plan.removal;
        for key in &removal.forgotten {
            self.inventory.remove(key);
        }
        let mut forgotten: HashSet<_> = removal.lost_claim_sets.iter().collect();
        let (by_stem, mut left) = (claims.map(set_claims::ByStem::of), Vec::new());
        for set in &removal.claim_sets {
            let Some(by_stem) = &by_stem else { break };
            let before = left.len();
            left.extend(
                by_stem
                    .named_for(set)
                    .filter(|claim| set_claims::is_of(claim, set, self)),
            );
            if left.len() == before && !self.inventory.contains_key(&set.owner().key()) {
                forgotten.insert(set);
            }
        }
        self.record
            .claim_sets
            .retain(|set| !forgotten.contains(set));
        if self.record.claim_sets.is_empty() {
            self.record.mounted_claims.clear();
        }
        left
    }

    /// Notes how the run ended.
    pub fn finish(
        &mut self,
        plan: &Plan,
        options: &Options,
        report: &[Change],
        failure: Option<&Failure>,
        now: Timestamp,
    ) {
        if options.command == Command::Test {
            return;
        }
        let failed: Vec<_> = report
            .iter()
            .filter(|change| change.action == Action::Failed)
            .collect();
        let keys: HashSet<_> = failed.iter().map(|change| change.object.key()).collect();
        let mut manifests = BTreeMap::<_, Vec<_>>::new();
        for step in plan
            .steps
            .iter()
            .filter(|step| keys.contains(&step.object().key()))
        {
            manifests
                .entry(step.object().key())
                .or_default()
                .push(&step.wanted.manifest);
        }
        let stored = |change: &&Change| ObjectFailure {
            object: change.object.clone(),
            message: without_values(
                &change.message,
                manifests
                    .get(&change.object.key())
                    .map_or(&[], Vec::as_slice),
            ),
        };
        let all: Vec<_> = manifests.values().flatten().copied().collect();
        let error = failure.map(|failure| without_values(&failure.message, &all));
        self.record
            .finish(error, failed.iter().map(stored).collect(), now);
        if options.command.applies() {
            // A run may take longer than the TTL.
            self.record.renew(options.ttl, now);
        }
        // An install hook that was filtered out has yet to run.
        let owes_a_hook = || {
            let mut outcomes = self
                .record
                .hooks
                .iter()
                .flatten()
                .flat_map(|state| &state.outcomes);
            outcomes.any(|(event, outcome)| {
                event.ends_with("-install") && *outcome != Outcome::Succeeded
            })
        };
        if failure.is_none() {
            // Under `--no-prune`, only a new revision holds all the hooks that remain.
            let has_revision = (self.record.current_revision())
                .is_some_and(|info| info.outcome == Outcome::Unfinished);
            if options.command.applies() && (options.prune || has_revision) {
                self.record.has_delete_hooks = Some(plan.has_delete_hooks);
            }
            self.record.going_back_to = None;
            self.record.has_no_values = plan.has_values == Some(false) && options.command.applies();
            self.record.installed = options.command.applies()
                && (self.record.installed || options.hooks == HookChoice::Never || !owes_a_hook());
        }
    }
}
