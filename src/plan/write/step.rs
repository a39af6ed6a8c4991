//! One write of a plan, and what it is to do given the live object.

use std::sync::Arc;

use serde_json::Value;

use crate::{
    model::{
        Failure, Metadata, ObjectExt, ObjectRef, Packed,
        record::{Entry, Fingerprint, Order},
    },
    plan::{
        bundle::Wanted,
        event::{Action, Effect, Event},
        hooks::annotations::HookRun,
        options::Options,
        record::instance::Instance,
        update::{
            drift,
            method::{Extent, Method},
            replacement::Rules,
        },
        write::{manifest, order, ownership},
    },
};

#[derive(Clone)]
pub struct Step {
    pub wanted: Arc<Wanted>,
    pub hook: Option<HookRun>,
    pub intent: Intent,
    pub order: Order,
    /// The positions of the steps that must be ready first.
    pub needs: Vec<usize>,
    /// A hook of this run writes the same object first, so the intent will be out of date.
    pub follows_its_twin: bool,
    /// The manifest that the object was last written from, if that is known and is another.
    pub earlier: Option<Packed>,
    pub extent: Extent,
    /// A run that was killed may have written the object from yet another manifest.
    pub follows_a_kill: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Intent {
    Create,
    /// Create, once the terminating object with this UID has gone.
    CreateAfterDeletion(String),
    Update(Current),
    /// A hook: delete the one that is there, then create.
    RecreateHook(Current),
    /// An install hook's Secret that is adopted: only its label and its record change.
    Join(Current),
    /// It is as the last apply of this manifest left it.
    Unchanged(Current),
    /// A Job that ran, and that its TTL removed.
    Expired,
    /// A member that is left as it is, for this reason.
    Skip(&'static str),
    /// Someone else's, and used as it is, for this reason.
    NotOwned(String),
    /// It cannot be judged before its turn.
    Undecided,
    /// A rollback cannot bring it back, and goes on with the others.
    Fail(Failure),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Current {
    pub uid: String,
    pub seen: Fingerprint,
    pub fields: Fields,
    /// It carries another ID.
    pub moves: bool,
    /// A create or a replace wrote some of earmark's fields, so an apply would not remove them.
    pub was_replaced: bool,
    /// The warnings of what people added to it.
    pub edits: Vec<String>,
    pub metadata_digest: String,
    pub method: Method,
}

/// Who owns the fields that the manifest sets. One that is dropped later goes only if earmark alone does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fields {
    Ours,
    /// Another tool, which wrote a manifest: earmark takes all of its fields.
    Deployed,
    /// A writer that also owns what controllers filled in, as a restore from backup does. Taking its
    /// fields would reset an autoscaler's replicas or unbind a claim, so it only loses them.
    Mixed,
}

impl Step {
    pub fn new(wanted: Arc<Wanted>, hook: Option<HookRun>) -> Self {
        Self {
            order: order::usual(&wanted.object.group_kind()),
            wanted,
            hook,
            intent: Intent::Undecided,
            needs: Vec::new(),
            follows_its_twin: false,
            earlier: None,
            extent: Extent::Structure,
            follows_a_kill: false,
        }
    }

    pub fn object(&self) -> &ObjectRef {
        &self.wanted.object
    }

    /// The manifest that the object was last written from, if that is known but for its metadata.
    pub fn earlier_manifest(&self) -> Option<Value> {
        let own = (self.extent <= Extent::Metadata).then_some(&self.wanted.manifest);
        self.earlier.as_ref().or(own).map(Packed::open)
    }

    /// The live object's managed fields, with its deployer's as earmark's if this write adopts them.
    pub fn managed_fields(
        &self,
        current: &Current,
        stored: &Value,
        live: &Value,
        manager: &str,
    ) -> Vec<Value> {
        let entries = stored.items("/metadata/managedFields");
        let adopted = || self.adopted_fields(entries, live, manager);
        let adopted = (current.fields == Fields::Deployed).then(adopted).flatten();
        adopted.unwrap_or_else(|| entries.to_vec())
    }

    /// These managed fields once the live object's deployer has handed over its own, if it has any.
    pub fn adopted_fields(
        &self,
        entries: &[Value],
        live: &Value,
        manager: &str,
    ) -> Option<Vec<Value>> {
        let (manifest, earlier) = (self.wanted.manifest.open(), self.earlier_manifest());
        ownership::adopt_managed_fields(entries, manager, live, &manifest, earlier.as_ref())
    }

    /// Which of the live object's fields an update keeps.
    pub fn rules<'a>(
        &self,
        current: &Current,
        live: &'a Value,
        manager: &'a str,
        options: &Options,
    ) -> Rules<'a> {
        Rules {
            manager,
            reverts_edits: options.revert_edits && !current.edits.is_empty(),
            is_autoscaled: self.wanted.replicas_to_keep(live).is_some(),
            keeps_unowned: current.fields == Fields::Mixed,
            live_fields: live.items("/metadata/managedFields"),
        }
    }

    /// What the record holds once the object is stored.
    pub fn entry(
        &self,
        uid: &str,
        seen: Fingerprint,
        instance: &Instance,
        options: &Options,
    ) -> Entry {
        Entry {
            uid: uid.to_owned(),
            digest: instance.digest(&self.wanted, options),
            body_digest: self.wanted.body_digest.clone(),
            seen: Some(seen),
            stamped: (instance.inventory.get(&self.object().key()))
                .is_some_and(|entry| entry.stamped),
            expires: manifest::expires(&self.wanted.manifest),
            hook: self.hook.as_ref().is_some_and(|run| !run.is_twin),
            ..Entry::new(self.object().clone(), self.order)
        }
    }

    /// Whether an update that left the object as `after` changed nothing, by its metadata alone. A
    /// controller's write of the status in between does not count.
    pub fn is_unchanged_by_update(
        &self,
        before: &Current,
        after: &Metadata,
        instance: &Instance,
        options: &Options,
    ) -> bool {
        let entry = instance.inventory.get(&self.object().key());
        let is_as_written =
            entry.is_some_and(|entry| entry.digest == instance.digest(&self.wanted, options));
        let reverts_edits = options.revert_edits && !before.edits.is_empty();
        let now = drift::fingerprint(after, &instance.manager());
        // A manifest may gain a label that someone else had set already.
        let has_same_metadata = before.method == Method::Apply
            && self.extent == Extent::Metadata
            && before.metadata_digest == drift::metadata_digest(after);
        before.seen.resource_version == after.resource_version
            || has_same_metadata
            || (is_as_written && !reverts_edits && drift::is_same(&before.seen, &now))
    }

    /// An update with the manifest last written changes something only if the object has drifted.
    pub fn surely_changes(&self, instance: &Instance, options: &Options) -> bool {
        let entry = instance.inventory.get(&self.object().key());
        let digest = instance.digest(&self.wanted, options);
        match self.intent {
            Intent::Update(_) | Intent::Undecided => {
                entry.is_none_or(|entry| entry.digest != digest)
            }
            _ => self.intent.writes(),
        }
    }
}

impl Intent {
    pub fn writes(&self) -> bool {
        !matches!(
            self,
            Self::Unchanged(_) | Self::Expired | Self::Skip(_) | Self::NotOwned(_) | Self::Fail(_)
        )
    }

    /// What becomes of an object that is not written.
    pub fn outcome(&self, step: &Step, instance: &Instance, options: &Options) -> Option<Event> {
        let (action, why, effect) = match self {
            Self::Unchanged(Current { uid, seen, .. }) => {
                let entry = step.entry(uid, seen.clone(), instance, options);
                (Action::Unchanged, "", Effect::Stored(entry.into()))
            }
            Self::Join(_) => (Action::Configured, "its values stay", Effect::None),
            Self::Expired => (
                Action::Unchanged,
                "it has run, and its TTL removed it",
                Effect::None,
            ),
            Self::Skip(why) => (Action::Skipped, *why, Effect::None),
            Self::NotOwned(why) => (Action::Skipped, why.as_str(), Effect::Forgotten),
            Self::Fail(failure) => return Some(Event::failed(step.object(), failure.clone())),
            _ => return None,
        };
        Some(Event::new(step.object(), action, why, effect))
    }
}
