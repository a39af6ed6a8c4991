//! What the applier remembers of an instance. These types are the stored format: a change that an
//! older earmark would misread needs a new format number. They hold no object's body and nothing
//! derived from a Secret's values.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{ClaimSet, InstanceId, ObjectRef, hex_digest, revision::RevisionInfo};

const OPERATIONS_KEPT: usize = 5;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Record {
    pub instance: InstanceId,
    pub namespace: String,
    pub label_key: String,
    pub created_at: Timestamp,
    /// The version of earmark.
    pub created_by: String,
    pub updated_at: Timestamp,
    pub updated_by: String,
    /// Whether an apply has succeeded and no delete has since. Until then, install hooks run.
    pub installed: bool,
    /// The latest last.
    pub operations: Vec<Operation>,
    pub inventory: Vec<Entry>,
    /// How to find the claims of its StatefulSets, which outlive them.
    pub claim_sets: Vec<ClaimSet>,
    /// The UIDs of the volume claims that a Pod of one of those sets was seen to mount.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub mounted_claims: BTreeSet<String>,
    /// The hooks of the last bundle. Without it, the entries in a hook's phase are taken for hooks.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hooks: Option<Vec<HookState>>,
    /// The latest last.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub revisions: Vec<RevisionInfo>,
    /// A run has changed the instance since the last revision, and stored none.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub ahead_of_history: bool,
    /// The last apply that succeeded stored no revision, so every revision is older than it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_success_is_unstored: Option<bool>,
    /// The revision that a rollback set out for, and has not reached.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub going_back_to: Option<u64>,
    /// Whether it has delete hooks. `None` if only its revisions can tell.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub has_delete_hooks: Option<bool>,
    /// Whether a Role beside the record lists what runs have vouched for.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_vouched: bool,
    /// The last `--history` other than 0.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub history_limit: Option<usize>,
    /// The last apply's `--owner-references`, which a rollback keeps.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub owner_references: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expires_at: Option<Timestamp>,
    /// The last `--ttl`, by which an apply without the flag renews the expiry.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ttl_seconds: Option<u64>,
    /// From `--labels`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, String>,
    /// The release name that a chart was last rendered under.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub release: Option<String>,
    /// The release name in its members' Helm marks. A Secret beside the record keeps Helm from using it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reserved_release: Option<String>,
    /// The last chart was applied without values, so a run without any loses none.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_no_values: bool,
    /// The last `.Release.Revision`, if no stored revision has that number.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub release_revision: Option<u64>,
    /// The Helm release that it took objects from. What that left of its hooks may be replaced.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub from_helm: Option<String>,
    /// In the preview of a takeover, the UIDs that count as members before they name the record.
    #[serde(skip)]
    pub adopting: BTreeSet<String>,
}

/// A hook of the last bundle.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HookState {
    /// Its name is the `generateName` of a hook that has one.
    #[serde(flatten)]
    pub object: ObjectRef,
    pub digest: String,
    /// How it last ended, by event. `unfinished` also stands for one that was due and never began.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub outcomes: BTreeMap<String, Outcome>,
}

/// An object that the applier wrote, or was about to.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Entry {
    #[serde(flatten)]
    pub object: ObjectRef,
    pub order: Order,
    /// Empty until a write is known to have succeeded.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub uid: String,
    /// Of the manifest that was last written.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub digest: String,
    /// Of a custom resource's manifest without its metadata, for a run that has no revision to compare.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub body_digest: String,
    /// The object as that write left it. Absent while another write is under way.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub seen: Option<Fingerprint>,
    /// A Job with a TTL: its absence is normal.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub expires: bool,
    /// Such a Job that a wait saw fail. It runs again once it has gone.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub failed: bool,
    /// That write gave every pod template the ID, so the next need not read what they have.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub stamped: bool,
    /// Admission stored other values than that write sent, and may answer differently next time.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub rewritten: bool,
    /// Out of the bundle, and kept rather than pruned: its absence is normal.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub retired: bool,
    /// Out of the bundle, and left by `--no-prune`. Like a retired one, it may join another instance.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unpruned: bool,
    /// It existed before `--adopt` took it, so going back does not remove it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub adopted: bool,
    /// What a hook made: its absence is normal.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub hook: bool,
}

/// When an object is applied. Objects with equal orders form a stage.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Order {
    pub phase: Phase,
    /// The sync wave, or a hook's place among the hooks.
    pub wave: i64,
    pub class: Class,
    /// How many `depends-on` steps it comes after the rest of its class.
    pub depth: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Phase {
    Foundation,
    PreHook,
    Main,
    PostHook,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Class {
    /// Namespaces and CRDs.
    Definition,
    /// Policy, RBAC, configuration and storage.
    Configuration,
    Workload,
    Custom,
    /// APIServices and admission configuration.
    Extension,
}

/// Enough to tell from an object's metadata that nobody has changed what earmark wrote.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Fingerprint {
    pub resource_version: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub generation: Option<i64>,
    /// A digest of earmark's `managedFields` entry, for an object that has a generation.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub fields: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Operation {
    pub verb: Verb,
    pub outcome: Outcome,
    pub started_at: Timestamp,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub finished_at: Option<Timestamp>,
    /// The version of earmark.
    pub version: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub failures: Vec<ObjectFailure>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Verb {
    Apply,
    Delete,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Outcome {
    /// Still running, or killed.
    Unfinished,
    Succeeded,
    Failed,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ObjectFailure {
    #[serde(flatten)]
    pub object: ObjectRef,
    pub message: String,
}

impl Record {
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    pub fn new(instance: InstanceId, namespace: String, label_key: String, now: Timestamp) -> Self {
        Self {
            instance,
            namespace,
            label_key,
            created_at: now,
            created_by: Self::VERSION.to_owned(),
            updated_at: now,
            updated_by: Self::VERSION.to_owned(),
            installed: false,
            operations: Vec::new(),
            inventory: Vec::new(),
            claim_sets: Vec::new(),
            mounted_claims: BTreeSet::new(),
            hooks: Some(Vec::new()),
            revisions: Vec::new(),
            ahead_of_history: false,
            last_success_is_unstored: Some(false),
            going_back_to: None,
            has_delete_hooks: Some(false),
            has_vouched: false,
            ttl_seconds: None,
            history_limit: None,
            owner_references: false,
            expires_at: None,
            labels: BTreeMap::new(),
            release: None,
            reserved_release: None,
            has_no_values: false,
            release_revision: None,
            from_helm: None,
            adopting: BTreeSet::new(),
        }
    }

    /// Fills in the optional fields that an older record only implies.
    pub fn migrate(&mut self) {
        if self.hooks.is_none() {
            self.infer_hooks();
        }
        if self.last_success_is_unstored.is_none() {
            self.infer_history();
            self.infer_release_revision();
        }
    }

    /// A takeover counted from 1, and only its first revision's note has Helm's number.
    fn infer_release_revision(&mut self) {
        let ahead = |info: &RevisionInfo| {
            let (_, number) = info
                .note
                .strip_prefix("Helm release ")?
                .rsplit_once(", revision ")?;
            number.parse::<u64>().ok()?.checked_sub(info.revision)
        };
        let ahead = self.revisions.iter().rev().find_map(ahead);
        let pair = self
            .revisions
            .last()
            .zip(ahead)
            .filter(|_| self.from_helm.is_some());
        self.release_revision = pair.map(|(last, ahead)| last.revision.saturating_add(ahead));
    }

    fn infer_history(&mut self) {
        let last = self.revisions.last();
        let succeeded_later = self.operations.iter().any(|run| {
            (run.verb, run.outcome) == (Verb::Apply, Outcome::Succeeded)
                && last.is_none_or(|last| run.started_at > last.time)
        });
        self.last_success_is_unstored = Some(self.ahead_of_history && succeeded_later);
        let unreached = self
            .current_revision()
            .filter(|info| info.outcome != Outcome::Succeeded);
        self.going_back_to = unreached.and_then(|info| info.rollback_to);
        self.history_limit = self.history_limit.filter(|limit| *limit > 0);
        // The last `--ttl` came no earlier than the record, so it was no longer than this.
        let ttl = self
            .expires_at
            .map(|at| at.as_second() - self.created_at.as_second());
        self.ttl_seconds = ttl.and_then(|seconds| seconds.try_into().ok());
        let failures = self
            .operations
            .last()
            .into_iter()
            .flat_map(|run| &run.failures);
        let failed: BTreeSet<_> = failures.map(|failure| &failure.object).collect();
        for entry in &mut self.inventory {
            entry.failed = entry.expires && failed.contains(&entry.object);
        }
    }

    fn infer_hooks(&mut self) {
        for entry in &mut self.inventory {
            entry.hook |= matches!(entry.order.phase, Phase::PreHook | Phase::PostHook);
        }
        // It took an instance for uninstalled as soon as a delete began.
        let mut operations = self.operations.iter().rev();
        let is_half_deleted =
            |last: &Operation| last.verb == Verb::Delete && last.outcome != Outcome::Succeeded;
        self.installed |= self.operations.last().is_some_and(is_half_deleted)
            && (operations.find(|run| run.outcome == Outcome::Succeeded))
                .is_some_and(|run| run.verb == Verb::Apply);
    }

    /// The name of an instance's head ConfigMap and of its Lease. The digest keeps apart IDs that
    /// differ only in what a name cannot hold, and keeps clear of the bundle's own names.
    pub fn name(id: &InstanceId) -> String {
        let readable = id.as_str().to_ascii_lowercase().replace(['_', '.'], "-");
        format!(
            "earmark-{readable}-{}",
            hex_digest(id.as_str().as_bytes(), 10)
        )
    }

    /// The revision that the last run stored or found in place, however that run ended.
    pub fn current_revision(&self) -> Option<&RevisionInfo> {
        self.revisions.last().filter(|_| !self.ahead_of_history)
    }

    /// The number of the next revision, which a chart sees as `.Release.Revision`.
    pub fn next_revision(&self) -> u64 {
        let stored = self.revisions.last().map(|last| last.revision);
        stored
            .max(self.release_revision)
            .unwrap_or(0)
            .saturating_add(1)
    }

    pub fn last_good_revision(&self) -> Option<&RevisionInfo> {
        self.revisions
            .iter()
            .rfind(|info| info.outcome == Outcome::Succeeded)
    }

    /// Whether a run since the last success never noted how it ended.
    pub fn has_a_killed_run(&self) -> bool {
        let mut outcomes = self.operations.iter().rev().map(|run| run.outcome);
        outcomes.find(|outcome| *outcome != Outcome::Failed) == Some(Outcome::Unfinished)
    }

    /// Sets the expiry. Zero clears it, and `None` renews it by its last length.
    pub fn renew(&mut self, ttl: Option<Duration>, now: Timestamp) {
        let last = self.ttl_seconds.map(Duration::from_secs);
        let ttl = ttl.or(last).filter(|ttl| !ttl.is_zero());
        self.expires_at = ttl.and_then(|ttl| now.checked_add(ttl).ok());
        self.ttl_seconds = ttl.map(|ttl| ttl.as_secs().max(1));
    }

    pub fn has_expired(&self, now: Timestamp) -> bool {
        self.expires_at.is_some_and(|at| at <= now)
    }

    /// Whether a delete may have hooks to run.
    pub fn may_have_delete_hooks(&self) -> bool {
        let has_hooks = self.hooks.as_ref().is_some_and(|hooks| !hooks.is_empty());
        self.has_delete_hooks
            .unwrap_or(has_hooks && !self.revisions.is_empty())
    }

    /// The value of the annotation by which members name this record.
    pub fn address(&self) -> String {
        Self::address_of(&self.namespace, &self.instance)
    }

    pub fn address_of(namespace: &str, id: &InstanceId) -> String {
        format!("{namespace}/{id}")
    }

    /// The namespace and ID in an [`Self::address`].
    pub fn parse_address(address: &str) -> Option<(&str, InstanceId)> {
        let (namespace, id) = address.split_once('/')?;
        super::check_namespace(namespace).ok()?;
        Some((namespace, id.parse().ok()?))
    }

    pub fn begin(&mut self, verb: Verb, now: Timestamp) {
        let surplus = (self.operations.len() + 1).saturating_sub(OPERATIONS_KEPT);
        self.operations.drain(..surplus);
        self.operations.push(Operation {
            verb,
            outcome: Outcome::Unfinished,
            started_at: now,
            finished_at: None,
            version: Self::VERSION.to_owned(),
            error: None,
            failures: Vec::new(),
        });
        self.updated_at = now;
        self.updated_by = Self::VERSION.to_owned();
    }

    pub fn finish(&mut self, error: Option<String>, failures: Vec<ObjectFailure>, now: Timestamp) {
        if let Some(operation) = self.operations.last_mut() {
            operation.outcome = if error.is_some() {
                Outcome::Failed
            } else {
                Outcome::Succeeded
            };
            operation.finished_at = Some(now);
            operation.error = error;
            operation.failures = failures;
        }
        self.updated_at = now;
    }
}

impl Entry {
    pub fn new(object: ObjectRef, order: Order) -> Self {
        Self {
            object,
            order,
            uid: String::new(),
            digest: String::new(),
            body_digest: String::new(),
            seen: None,
            expires: false,
            failed: false,
            stamped: false,
            rewritten: false,
            retired: false,
            unpruned: false,
            adopted: false,
            hook: false,
        }
    }

    pub fn may_be_absent(&self) -> bool {
        self.expires || self.retired || self.hook
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_older_takeover_counts_on_from_helms_number() {
        let now = Timestamp::UNIX_EPOCH;
        let revision = |(number, note)| json!({"revision": number, "note": note, "outcome": "succeeded", "by": "", "time": now, "pieces": 1});
        let revisions = [(1, "Helm release shop, revision 5"), (2, "")].map(revision);
        let mut record = Record {
            revisions: serde_json::from_value(json!(revisions)).unwrap(),
            from_helm: Some("shop".into()),
            last_success_is_unstored: None,
            ..Record::new("a".parse().unwrap(), "n".into(), "key".into(), now)
        };
        record.migrate();
        assert_eq!(record.release_revision, Some(6));
    }
}
