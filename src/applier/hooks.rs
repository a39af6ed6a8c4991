//! Running a hook, and removing it by its policy.

use crate::{
    applier::{execute::Executor, read, remove},
    model::{Failure, Stub, Trait, record::Outcome},
    plan::{
        event::{Action, Effect, Event},
        hooks::annotations::Policy,
        remove::{
            deletion::{DeleteReason, Deletion},
            kept::{self, Kept},
        },
        write::step::Step,
    },
};

fn policy(step: &Step) -> Option<Policy> {
    step.hook.as_ref().map(|run| run.hook.policy)
}

impl Executor<'_> {
    pub async fn run_hook(&mut self, at: usize) -> Result<(), Failure> {
        let step = &self.plan.steps[at];
        let (key, Some(run)) = (step.object().key(), &step.hook) else {
            return Ok(());
        };
        let was_plain =
            run.is_twin || (self.instance.inventory.get(&key)).is_some_and(|entry| !entry.hook);
        let mut outcome = self.write(&[at]).await;
        self.flush_events();
        // Helm waits only for what runs to an end, and Argo CD for anything.
        if outcome.is_ok() && (run.hook.is_argo || key.kind.has(Trait::RunsOnce)) {
            outcome = self.until_ready(Some(&[at])).await;
        }
        self.unready.remove(&at);
        let ended = if outcome.is_ok() {
            Outcome::Succeeded
        } else {
            Outcome::Failed
        };
        self.instance.fold_hook(step, ended);

        self.hooks
            .retain(|(earlier, _)| self.plan.steps[*earlier].object() != step.object());
        let entry = self.instance.inventory.get(&key);
        if let Some(entry) =
            entry.filter(|_| !was_plain && kept::is_expendable(step.wanted.manifest.head(), None))
        {
            let uid = entry.uid.clone();
            match outcome {
                Ok(()) => self.hooks.push((at, uid)),
                Err(_) if run.hook.policy.on_failure => self.warn_unless_removed(at, &uid).await,
                Err(_) => {}
            }
        }
        outcome
    }

    /// As in Helm, a hook that succeeded stays until the last of its event has run, which may need it.
    pub async fn clear_hooks(&mut self) -> Result<(), Failure> {
        let plan = self.plan;
        let is_due = |(at, _): &mut (usize, String)| {
            policy(&plan.steps[*at]).is_some_and(|policy| policy.on_success)
        };
        let due: Vec<_> = self.hooks.extract_if(.., is_due).collect();
        for (at, uid) in due.into_iter().rev() {
            self.warn_unless_removed(at, &uid).await;
        }
        Ok(())
    }

    /// A delete leaves none of its own hooks behind.
    pub async fn remove_hooks(&mut self) -> Result<(), Failure> {
        for (at, uid) in std::mem::take(&mut self.hooks).into_iter().rev() {
            let object = self.plan.steps[at].object();
            let event = match self.remove_hook(at, &uid).await {
                Ok(Ok(())) => Event::new(object, Action::Deleted, "", Effect::None),
                Ok(Err(why)) => {
                    self.removed.needs_record |= why.needs_record();
                    Event::new(object, Action::Kept, why, Effect::None)
                }
                Err(failure) => Event::failed(object, failure),
            };
            self.tell(event);
        }
        Event::outcome(&self.events)
    }

    pub async fn after_failure(&mut self) {
        for &at in &self.plan.on_failure {
            // The run has failed already, and the report has this failure too.
            let _ = self.run_hook(at).await;
        }
        let _ = self.clear_hooks().await;
    }

    /// The hook has done its work, so failing to tidy up does not fail the run.
    async fn warn_unless_removed(&mut self, at: usize, uid: &str) {
        if let Err(failure) = self.remove_hook(at, uid).await {
            let object = self.plan.steps[at].object();
            self.context
                .warn(format!("the hook {object} was not removed: {failure}"));
        }
    }

    /// The inner error is the guard that keeps it.
    async fn remove_hook(&mut self, at: usize, uid: &str) -> Result<Result<(), Kept>, Failure> {
        let (step, record) = (&self.plan.steps[at], &self.instance.record);
        let Ok(resource) = self.catalog.nearest(step.object()) else {
            return Ok(Ok(()));
        };
        match read::get::<Stub>(&self.context.cluster, resource, step.object()).await? {
            Some(live) if !self.context.writes() => self.removed.add(&live),
            Some(live) if live.uid() != uid || !kept::may_replace(&live, &step.wanted) => {
                return Ok(Err(
                    kept::mark_of(&live.metadata, None).unwrap_or(Kept::NotMember)
                ));
            }
            Some(live) => {
                let deletion = Deletion::new(&live, DeleteReason::Hook);
                if let Err(why) =
                    remove::delete_and_wait(self.context, &deletion, record, self.options).await?
                {
                    return Ok(Err(why));
                }
                self.removed.add(&live);
            }
            None => {}
        }
        self.instance.fold(&Event::new(
            step.object(),
            Action::Deleted,
            "",
            Effect::Forgotten,
        ));
        Ok(Ok(()))
    }
}
