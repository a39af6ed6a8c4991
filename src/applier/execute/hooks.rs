//! Running a hook, and removing it by its policy.

use crate::{
    applier::{delete, execute::executor::Executor, read::lookup},
    model::{Failure, Stub, record::Outcome},
    plan::{
        event::{Action, Effect, Event},
        hooks::{
            annotations::Occasion,
            policy::{self, Afterwards},
        },
        remove::{
            deletion::{DeleteReason, Deletion},
            kept::{self, Kept},
        },
    },
};

impl Executor<'_> {
    /// Writes the hooks of a stage in turn, and then waits for each to end.
    pub async fn run_hooks(&mut self, steps: &[usize]) -> Result<(), Failure> {
        let mut written = Vec::new();
        for &at in steps {
            let entry = self
                .instance
                .inventory
                .get(&self.plan.steps[at].object().key());
            let was_plain = entry.is_some_and(|entry| !entry.hook);
            written.push((at, was_plain, self.write(&[at]).await));
            self.flush_events();
        }
        let mut failures = Vec::new();
        for (at, was_plain, outcome) in written {
            failures.extend(self.finish_hook(at, was_plain, outcome).await.err());
        }
        Failure::together(failures)
    }

    async fn finish_hook(
        &mut self,
        at: usize,
        was_plain: bool,
        mut outcome: Result<(), Failure>,
    ) -> Result<(), Failure> {
        let step = &self.plan.steps[at];
        let (key, Some(run)) = (step.object().key(), &step.hook) else {
            return outcome;
        };
        if outcome.is_ok() && policy::is_awaited(run, &key.kind) {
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
            .retain(|(earlier, ..)| self.plan.steps[*earlier].object() != step.object());
        let Some(uid) = self
            .instance
            .inventory
            .get(&key)
            .map(|entry| entry.uid.clone())
        else {
            return outcome;
        };
        let is_expendable = kept::is_expendable(step.wanted.manifest.head(), None);
        match policy::afterwards(
            run,
            outcome.is_ok(),
            was_plain || run.is_twin,
            is_expendable,
        ) {
            Afterwards::Stays => {}
            Afterwards::RemoveNow => self.warn_unless_removed(at, &uid).await,
            later => self.hooks.push((at, uid, later)),
        }
        outcome
    }

    pub async fn clear_hooks(&mut self, due: Afterwards) -> Result<(), Failure> {
        let due: Vec<_> = self
            .hooks
            .extract_if(.., |(.., when)| *when == due)
            .collect();
        for (at, uid, _) in due.into_iter().rev() {
            self.warn_unless_removed(at, &uid).await;
        }
        Ok(())
    }

    /// A delete leaves none of its own hooks behind, but for an install hook's Secret that is needed.
    pub async fn remove_hooks(&mut self) -> Result<(), Failure> {
        for (at, uid, _) in std::mem::take(&mut self.hooks).into_iter().rev() {
            let (wanted, object) = (&self.plan.steps[at].wanted, self.plan.steps[at].object());
            let mut verdict = Ok(());
            if object.group_kind().is_secret() && wanted.runs_on(Occasion::Install) {
                verdict = self.check_secrets_unneeded().await;
            }
            let removed = match verdict {
                Ok(()) => self.remove_hook(at, &uid).await,
                kept => Ok(kept),
            };
            let event = match removed {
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
            let _ = self.run_hooks(&[at]).await;
        }
        let _ = self.clear_hooks(Afterwards::RemoveAfterEvent).await;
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
        match lookup::get::<Stub>(&self.context.cluster, resource, step.object()).await? {
            Some(live) if self.context.is_preview() => self.removed.add(&live),
            Some(live) if live.uid() != uid || !kept::may_replace(&live, &step.wanted) => {
                return Ok(Err(
                    kept::mark_of(&live.metadata, None).unwrap_or(Kept::NotMember)
                ));
            }
            Some(live) => {
                let deletion = Deletion::new(&live, DeleteReason::Hook);
                if let Err(why) =
                    delete::delete_and_wait(self.context, &deletion, record, self.options).await?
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
