//! The stages in turn, and the one that writes.

use std::collections::HashSet;

use futures::{FutureExt, StreamExt, future::BoxFuture, stream::FuturesUnordered};

use crate::{
    applier::{
        context::Notice,
        execute::{executor::Executor, waits},
        write::{join, writer::Writer},
    },
    cluster::MAX_IN_FLIGHT,
    model::Failure,
    plan::{
        Stage,
        bundle::Served,
        event::{Action, Effect, Event},
        next::{Course, Next},
        write::{
            manifest,
            step::{Intent, Step},
        },
    },
    wait,
};

const EARLIER_FAILURE: &str = "an earlier stage failed";

/// A write, or its dry run.
type Act = for<'a> fn(Writer<'a>, &'a Step) -> BoxFuture<'a, Event>;

impl Executor<'_> {
    /// Every stage, up to the removal of the record.
    pub async fn run(&mut self) -> Result<(), Failure> {
        let plan = self.plan;
        plan.idle.iter().for_each(|event| self.tell(event.clone()));
        self.flush_events();
        let mut course = Course::new(plan, self.options);
        let mut failures = Vec::new();
        for stage in &plan.stages {
            let hook = match stage {
                Stage::Hooks(steps) => steps.first().and_then(|at| plan.steps[*at].hook.as_ref()),
                _ => None,
            };
            match course.next(stage, hook.map(|run| run.when)) {
                Next::Run => {
                    if let Err(failure) = self.stage(stage).await {
                        course.fail(stage);
                        course.lacks_an_object |= self.has_failed_to_create(stage);
                        failures.push(failure);
                    }
                }
                Next::Skip => self.skip(stage),
                Next::Pass => {}
            }
            self.flush_events();
        }
        self.ran_every_stage = !course.has_failed && !self.options.command.deletes();
        if course.has_failed && !self.context.is_preview() {
            self.after_failure().await;
        }
        if course.concludes_removal() {
            failures.extend(self.conclude_removal(course.has_failed).await.err());
        }
        Failure::together(failures)
    }

    /// Before the stage's events are flushed.
    fn has_failed_to_create(&self, stage: &Stage) -> bool {
        let Stage::Write(steps) = stage else {
            return false;
        };
        let failed: HashSet<_> = (self.events.iter())
            .filter(|event| event.change.action == Action::Failed)
            .map(|event| event.change.object.key())
            .collect();
        steps.iter().map(|&at| &self.plan.steps[at]).any(|step| {
            let key = step.object().key();
            let was_there =
                (self.instance.inventory.get(&key)).is_some_and(|entry| !entry.uid.is_empty());
            failed.contains(&key) && (step.intent == Intent::Create || !was_there)
        })
    }

    async fn stage(&mut self, stage: &Stage) -> Result<(), Failure> {
        match stage {
            Stage::ImportRelease => self.import_release().await,
            Stage::Write(steps) => self.write(steps).await,
            Stage::Hooks(steps) => self.run_hooks(steps).await,
            Stage::ClearHooks(due) => self.clear_hooks(*due).await,
            Stage::RemoveHooks => self.remove_hooks().await,
            Stage::Await(steps) => self.until_ready(steps.as_deref()).await,
            Stage::Remove(deletions) => {
                let left = deletions
                    .iter()
                    .filter(|at| !self.pruned_first.contains(at));
                self.remove(&Vec::from_iter(left.copied())).await
            }
            Stage::RemoveRecord(_) => Ok(()),
        }
    }

    fn skip(&mut self, stage: &Stage) {
        let plan = self.plan;
        let objects = match stage {
            Stage::Write(steps) | Stage::Hooks(steps) => steps
                .iter()
                .map(|&at| plan.steps[at].object().clone())
                .collect(),
            Stage::Remove(all) => all
                .iter()
                .filter(|at| !self.pruned_first.contains(at))
                .map(|&at| plan.removal.deletions[at].live.reference())
                .collect(),
            _ => Vec::new(),
        };
        for object in objects {
            self.tell(Event::skipped(&object, EARLIER_FAILURE));
        }
    }

    async fn import_release(&mut self) -> Result<(), Failure> {
        if let Some(import) = &self.plan.import
            && !self.context.is_preview()
        {
            // From now on, only an object that names the record is a member.
            self.instance.record.adopting.clear();
            join::release(self.context, import, &self.instance.record).await?;
        }
        Ok(())
    }

    /// Writes steps at once, and waits for the kinds that they bring.
    pub async fn write(&mut self, positions: &[usize]) -> Result<(), Failure> {
        let (context, plan) = (self.context, self.plan);
        if context.is_preview() {
            return self
                .each_step(positions, "checking", |writer, step| {
                    writer.preview(step).boxed()
                })
                .await;
        }
        let written = || {
            positions
                .iter()
                .copied()
                .filter(|&at| plan.steps[at].intent.writes())
        };
        let unknown: Vec<_> = (written().map(|at| &plan.steps[at].wanted))
            .filter(|wanted| matches!(wanted.served, Served::No(_)))
            .map(|wanted| wanted.object.clone())
            .collect();
        waits::until_served(context, &mut self.catalog, &unknown).await?;
        self.each_step(positions, "applying", |writer, step| {
            writer.commit(step).boxed()
        })
        .await?;

        let crds: Vec<_> = written()
            .filter(|&at| plan.steps[at].object().group_kind().is_crd())
            .collect();
        self.until_ready(Some(&crds)).await?;
        let defined = crds
            .iter()
            .flat_map(|&at| manifest::defined_by(&plan.steps[at].wanted.manifest));
        let kinds: Vec<_> = defined.map(|resource| resource.object("", "")).collect();
        waits::until_served(context, &mut self.catalog, &kinds).await
    }

    /// All of the steps are finished, whichever fail.
    async fn each_step(
        &mut self,
        positions: &[usize],
        doing: &str,
        act: Act,
    ) -> Result<(), Failure> {
        let (context, plan) = (self.context, self.plan);
        let writer = Writer {
            context,
            plan,
            options: self.options,
            instance: self.instance,
            catalog: &self.catalog,
            bodies: self.bodies,
        };
        let (mut waiting, mut running) = (positions.iter(), FuturesUnordered::new());
        for done in 1.. {
            for &at in waiting.by_ref().take(MAX_IN_FLIGHT - running.len()) {
                let acted = act(writer, &plan.steps[at]);
                running.push(async move { (at, acted.await) });
            }
            let Some((at, mut event)) = running.next().await else {
                break;
            };
            if let Effect::Stored(entry) = &event.effect
                && let Ok(resource) = self.catalog.nearest(&entry.object)
            {
                let target = wait::Target {
                    resource: resource.clone(),
                    object: entry.object.clone(),
                    resource_version: entry
                        .seen
                        .iter()
                        .map(|seen| &*seen.resource_version)
                        .collect(),
                    to_completion: plan.steps[at].hook.is_some(),
                    expires: entry.expires,
                };
                self.unready.insert(at, target);
                if self.created_early.contains(&entry.object.key()) {
                    event.change.action = Action::Created;
                }
            }
            context.tell(Notice::Change(&event.change));
            context.tell(Notice::Progress(doing, done, positions.len()));
            self.events.push(event);
        }
        drop(running);
        Event::outcome(&self.events)?;
        self.flush_events();
        Ok(())
    }
}
