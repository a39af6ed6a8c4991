//! An instance while a run works on it.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::{
    model::{
        ObjectExt, ObjectKey, Settings, Trait,
        names::EXPIRES_ANNOTATION,
        record::{Entry, Outcome, Record, Verb},
    },
    plan::{
        bundle::{Served, Wanted},
        hooks::annotations::Occasion,
        options::{Command, Options},
        remove::kept,
        write::manifest,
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
            record.renew(options.ttl, now);
        }
        record.labels = options.labels.clone().unwrap_or(record.labels);
        record.release = options.release.clone().or(record.release);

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

    /// What the run is, to a hook.
    pub fn occasion(&self, options: &Options) -> Occasion {
        match options.command {
            Command::Apply if self.record.installed => Occasion::Upgrade,
            Command::Apply => Occasion::Install,
            Command::Rollback(_) => Occasion::Rollback,
            Command::Delete | Command::Gc => Occasion::Delete,
            Command::Test => Occasion::Test,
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
            && kept::is_expendable(wanted.manifest.head(), Some(true));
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

    /// Whether a later `delete --volumes` would have a member to find.
    pub fn lists_data(&self) -> bool {
        self.inventory
            .keys()
            .any(|key| key.kind.has(Trait::HoldsData))
    }
}
