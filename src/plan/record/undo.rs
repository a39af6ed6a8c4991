//! What `--rollback-on-failure` plans after an apply that failed. It never removes what that apply
//! adopted, and never touches what that apply left alone.

use std::{
    collections::{HashMap, HashSet},
    time::Duration,
};

use crate::{
    model::{
        Failure, Manifest, ObjectExt, ObjectKey, Reason,
        record::{Entry, Record},
        revision::Revision,
    },
    plan::{
        Plan,
        bundle::Input,
        hooks::annotations::Hook,
        options::{Command, HookChoice, Options},
        record::{history, instance::Instance},
        write::step::{Intent, Step},
    },
};

#[derive(Clone)]
pub struct Undo {
    /// The revision to return to. `None` after a first install, which is deleted.
    pub revision: Option<u64>,
    pub input: Input,
    pub options: Options,
}

impl Undo {
    /// The revision to return to, unless this is the first install. `read` begins with the last that
    /// succeeded.
    pub fn target(
        record: &Record,
        read: &[Result<Revision, Failure>],
        options: &Options,
    ) -> Result<Option<(u64, Input)>, Failure> {
        if !options.rollback_on_failure
            || (!record.installed && record.last_good_revision().is_none())
        {
            return Ok(None);
        }
        let info = history::last_success(record, "for --rollback-on-failure to return to")?;
        let content = read
            .first()
            .cloned()
            .unwrap_or_else(|| Err(history::no_such_revision(record, "readable revision")));
        let content = history::without_far_secrets(
            content.map_err(Failure::before_any_write)?,
            &record.namespace,
        );
        Ok(Some((info.revision, history::input(content, info))))
    }

    /// Whether the failed run, which left this record, has changed anything and may still write.
    pub fn is_due(&self, failure: &Failure, record: &Record) -> bool {
        let current = record.current_revision().map(|info| info.revision);
        !failure.refused
            && failure.reason != Reason::Locked
            && (self.revision.is_none() || self.revision != current)
    }

    /// From the instance as it is before the apply.
    pub fn of(
        plan: &Plan,
        instance: &Instance,
        stored: Option<&Record>,
        applied: &Options,
        target: Option<(u64, Input)>,
    ) -> Self {
        let is_listed = |step: &Step| instance.inventory.contains_key(&step.object().key());
        let is_made = |step: &&Step| match step.intent {
            Intent::Create | Intent::CreateAfterDeletion(_) | Intent::RecreateHook(_) => true,
            Intent::Undecided => !applied.adopt && !is_listed(step),
            _ => false,
        };
        let made = plan.steps.iter().filter(is_made);
        let made: HashSet<ObjectKey> = made.map(|step| step.object().key()).collect();
        let (revision, mut input) =
            target.map_or_else(Default::default, |(number, input)| (Some(number), input));
        let adopted = plan.steps.iter().filter(|step| !is_listed(step));
        let earlier = instance.inventory.values().filter(|_| revision.is_none());
        let others = (adopted.map(Step::object)).chain(earlier.map(|entry| &entry.object));
        let others = others.filter(|object| !made.contains(&object.key()));
        input.spared.extend(others.cloned());
        let left = left_alone(plan, instance);
        input.manifests.retain(|Manifest { object, .. }| {
            Hook::of(object.head()).is_some()
                || !left.contains_key(&object.head().reference().key())
        });
        (input.spared).extend(left.values().map(|entry| entry.object.clone()));
        let ttl = stored.and_then(|record| record.ttl_seconds).unwrap_or(0);
        let options = match revision {
            Some(number) => Options {
                wait: true,
                ttl: Some(Duration::from_secs(ttl)),
                waits_for_jobs: applied.waits_for_jobs,
                recreate: applied.recreate,
                owner_references: applied.owner_references,
                hooks: match applied.hooks {
                    HookChoice::Never => HookChoice::Never,
                    _ => HookChoice::AsNeeded,
                },
                ..Options::of(Command::Rollback(number))
            },
            None => Options::of(Command::Delete),
        };
        Self {
            revision,
            input,
            options: Options {
                is_automatic: true,
                is_stored: true,
                ..options
            },
        }
    }
}

/// The members that the plan neither writes nor removes, as under `--skip-kinds` or `--no-prune`.
fn left_alone<'a>(plan: &Plan, instance: &'a Instance) -> HashMap<&'a ObjectKey, &'a Entry> {
    let mut left: HashMap<_, _> = (instance.inventory.iter())
        .filter(|(_, entry)| !entry.hook)
        .collect();
    let steps = (plan.steps.iter()).filter(|step| !matches!(step.intent, Intent::Skip(_)));
    let removal = &plan.removal;
    let named = (steps.map(|step| step.object().key()))
        .chain(removal.deletions.iter().map(|deletion| deletion.live.key()))
        .chain(removal.kept.iter().map(|(live, _)| live.key()))
        .chain(removal.forgotten.iter().cloned());
    for key in named {
        left.remove(&key);
    }
    left
}

impl std::fmt::Display for Undo {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.revision {
            Some(number) => write!(f, "the rollback to revision {number}"),
            None => f.write_str("the removal of what it created"),
        }
    }
}
