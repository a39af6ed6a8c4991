//! An instance while a run works on it, and how the run's events become its next record.

use std::{
    collections::{BTreeMap, HashSet},
    time::Duration,
};

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{
    Action, Change, Command, Effect, Event, Options, Plan, Step, Wanted, bundle::Served, guard,
    hook::Occasion, intent::Intent, manifest, redact::without_values, volume_claims,
};
use crate::{
    model::{
        Failure, Live, ObjectExt, ObjectKey, ObjectRef, Settings, Trait,
        names::EXPIRES_ANNOTATION,
        record::{Entry, ObjectFailure, Outcome, Record, Verb},
    },
    tag,
};

#[derive(Clone)]
pub struct Instance {
    /// Its own inventory is empty: [`Self::inventory`] is the current one.
    pub record: Record,
    pub inventory: BTreeMap<ObjectKey, Entry>,
    /// The UID of the record's head, once it is stored.
    pub head_uid: Option<String>,
    /// With the record's label key.
    pub settings: Settings,
    /// Whether the record's label key is the one that the cluster's settings name.
    pub has_clusters_key: bool,
}

impl Instance {
    /// With what the options set on the record, since that changes what is written.
    pub fn new(
        mut record: Record,
        head_uid: Option<String>,
        settings: &Settings,
        options: &Options,
        now: Timestamp,
    ) -> Self {
        // The record of a deleted instance stays for its data. Its expiry is not the next install's.
        let was_deleted = (record.operations.last())
            .is_some_and(|last| (last.verb, last.outcome) == (Verb::Delete, Outcome::Succeeded));
        if was_deleted && options.command.applies() {
            record.ttl_seconds = None;
        }
        if options.command.applies() {
            let last = record.ttl_seconds.map(Duration::from_secs);
            let ttl = options.ttl.or(last).filter(|ttl| !ttl.is_zero());
            record.expires_at = ttl.and_then(|ttl| now.checked_add(ttl).ok());
            record.ttl_seconds = ttl.map(|ttl| ttl.as_secs().max(1));
        }
        record.labels = options.labels.clone().unwrap_or(record.labels);
        record.release = options.release.clone().or(record.release);
        if let Some(takeover) = &options.takeover {
            takeover.enter(&mut record);
        }
        let entries = record.inventory.drain(..);
        Self {
            inventory: entries.map(|entry| (entry.object.key(), entry)).collect(),
            head_uid,
            settings: Settings {
                label_key: record.label_key.clone(),
                ..settings.clone()
            },
            has_clusters_key: record.label_key == settings.label_key,
            record,
        }
    }

    pub fn to_record(&self) -> Record {
        Record {
            inventory: self.inventory.values().cloned().collect(),
            ..self.record.clone()
        }
    }

    pub fn manager(&self) -> String {
        self.record.instance.field_manager()
    }

    /// The UID of the record, if it is to own this object.
    fn owner(&self, wanted: &Wanted, options: &Options) -> Option<&str> {
        let is_owned = options.owner_references
            && !matches!(wanted.served, Served::No(_))
            && wanted.object.namespace == self.record.namespace
            && !(wanted.runs_on(Occasion::Install) && wanted.object.group_kind().is_secret())
            && guard::is_expendable(wanted.manifest.head(), Some(true));
        self.head_uid.as_deref().filter(|_| is_owned)
    }

    /// Of all that [`Self::outgoing`] sends.
    pub fn digest(&self, wanted: &Wanted, options: &Options) -> String {
        let digest = manifest::with_owner(&wanted.digest, self.owner(wanted, options));
        digest
            + if self.record.expires_at.is_some() {
                "+ttl"
            } else {
                ""
            }
    }

    /// A manifest with the instance's marks.
    pub fn outgoing(
        &self,
        wanted: &Wanted,
        live: Option<&Value>,
        options: &Options,
    ) -> (Value, Vec<tag::Warning>) {
        let (mut object, id) = (wanted.manifest.open(), &self.record.instance);
        let warnings = tag::stamp(&mut object, id, &self.settings, live);
        if let Some(uid) = self.owner(wanted, options) {
            let mut owners = object.items("/metadata/ownerReferences").to_vec();
            owners.push(json!({"apiVersion": "v1", "kind": "ConfigMap", "name": Record::name(id), "uid": uid}));
            object.put(&["metadata", "ownerReferences"], owners);
        }
        if self.record.expires_at.is_some() {
            object.put(&["metadata", "annotations", EXPIRES_ANNOTATION], "true");
        }
        (object, warnings)
    }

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
            let limit = super::history::limit(record, options);
            if limit > 0 {
                record.history_limit = Some(limit);
            }
            record.going_back_to = match options.command {
                Command::Rollback(target) => Some(target),
                _ => None,
            };
            record.has_delete_hooks = Some(plan.has_delete_hooks);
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
            if matches!(step.intent, Intent::Foreign(_)) {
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
                (entry.order, entry.retired, entry.hook) = (step.order, false, false);
            }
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
                entry.failed = (self.inventory.get(&key))
                    .is_some_and(|old| old.failed && old.uid == entry.uid);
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
    pub fn fold_wait(&mut self, object: &ObjectRef, is_ready: bool) {
        if let Some(entry) = self.inventory.get_mut(&object.key()) {
            entry.failed = entry.expires && !is_ready;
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
        let (by_stem, mut left) = (claims.map(volume_claims::ByStem::of), Vec::new());
        for set in &removal.claim_sets {
            let Some(by_stem) = &by_stem else { break };
            let before = left.len();
            left.extend(
                by_stem
                    .named_for(set)
                    .filter(|claim| volume_claims::is_of(claim, set, self)),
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

    /// Whether a later `delete --volumes` would have a member to find.
    pub fn lists_data(&self) -> bool {
        self.inventory
            .keys()
            .any(|key| key.kind.has(Trait::HoldsData))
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
            self.record.going_back_to = None;
            self.record.installed = options.command.applies()
                && (self.record.installed
                    || options.hooks == super::HookChoice::Never
                    || !owes_a_hook());
        }
    }
}
