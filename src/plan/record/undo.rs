//! What `--rollback-on-failure` plans after an apply that failed. It never removes what that apply
//! adopted.

use std::collections::HashSet;

use crate::{
    model::ObjectKey,
    plan::{
        Plan,
        bundle::Input,
        options::{Command, HookChoice, Options},
        record::instance::Instance,
        write::step::{Intent, Step},
    },
};

pub struct Undo {
    /// The revision to return to. `None` after a first install, which is deleted.
    pub revision: Option<u64>,
    pub input: Input,
    pub options: Options,
}

impl Undo {
    /// From the instance as it is before the apply.
    pub fn of(
        plan: &Plan,
        instance: &Instance,
        applied: &Options,
        way_back: Option<(u64, Input)>,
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
            way_back.map_or_else(Default::default, |(number, input)| (Some(number), input));
        let adopted = plan.steps.iter().filter(|step| !is_listed(step));
        let earlier = instance.inventory.values().filter(|_| revision.is_none());
        let others = (adopted.map(Step::object)).chain(earlier.map(|entry| &entry.object));
        let others = others.filter(|object| !made.contains(&object.key()));
        input.spared.extend(others.cloned());
        let options = match revision {
            Some(number) => Options {
                wait: true,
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
