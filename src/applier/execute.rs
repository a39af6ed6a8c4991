//! Goes through a plan's stages. It may narrow the plan when the cluster has moved on, and never
//! widens it. In a preview it sends dry runs and waits for nothing.

use std::{
    collections::{BTreeMap, HashMap},
    sync::{Mutex, PoisonError},
    time::Duration,
};

use futures::{StreamExt, stream::FuturesUnordered};
use tokio::time::{Instant, sleep};

use crate::{
    applier::{
        context::{Context, Mode, Notice},
        write::Writer,
    },
    cluster::{Catalog, MAX_IN_FLIGHT, Unresolved},
    model::{Failure, Kind, ObjectRef},
    plan::{
        Plan, Stage,
        bundle::Served,
        event::{Action, Change, Effect, Event},
        hooks::annotations::When,
        options::{Command, Options},
        record::instance::Instance,
        remove::progress::RemovalProgress,
        write::manifest,
    },
    wait::{self, Target},
};

const DISCOVERY_PAUSE: Duration = Duration::from_millis(200);
const EARLIER_FAILURE: &str = "an earlier stage failed";

pub struct Executor<'a> {
    pub context: &'a Context<'a>,
    pub plan: &'a Plan,
    pub options: &'a Options,
    pub instance: &'a mut Instance,
    /// Grows as the bundle brings new kinds.
    pub catalog: Catalog,
    pub report: &'a mut Vec<Change>,
    /// What has been told, and is not yet in the record and the report.
    pub events: Vec<Event>,
    /// What has been written and not yet seen ready, by step.
    pub unready: BTreeMap<usize, Target>,
    /// The hooks that have run and that a policy may remove: each one's step and UID.
    pub hooks: Vec<(usize, String)>,
    pub removed: RemovalProgress,
    /// Whether the record has to outlast a delete.
    pub keeps_record: bool,
    /// Whether a rollback went through all its stages, though some objects could not go back.
    pub ran_every_stage: bool,
}

impl<'a> Executor<'a> {
    pub fn new(
        context: &'a Context<'a>,
        plan: &'a Plan,
        options: &'a Options,
        instance: &'a mut Instance,
        catalog: Catalog,
        report: &'a mut Vec<Change>,
    ) -> Self {
        Self {
            context,
            plan,
            options,
            instance,
            catalog,
            report,
            events: Vec::new(),
            unready: BTreeMap::new(),
            hooks: Vec::new(),
            removed: RemovalProgress::before(&plan.removal),
            keeps_record: true,
            ran_every_stage: false,
        }
    }

    /// Every stage, up to the removal of the record.
    pub async fn run(&mut self) -> Result<(), Failure> {
        let plan = self.plan;
        plan.idle.iter().for_each(|event| self.tell(event.clone()));
        self.flush_events();
        let (mut outcome, mut is_removing) = (Ok(()), self.options.command.deletes());
        let is_rollback = matches!(self.options.command, Command::Rollback(_));
        let mut left = Vec::new();
        for stage in &plan.stages {
            is_removing |= outcome.is_ok() && matches!(stage, Stage::Remove(_));
            // A diff goes on, to show all that would be refused.
            let goes_on = outcome.is_ok()
                || (self.context.mode == Mode::Diff && matches!(stage, Stage::Write(_)));
            match stage {
                Stage::Remove(_) if is_removing && plan.removal.is_held => self.skip(stage),
                Stage::Hook(at) if self.comes_too_early(*at) => self.skip(stage),
                Stage::Write(_) if goes_on && is_rollback => {
                    left.extend(self.stage(stage).await.err())
                }
                _ if goes_on => outcome = outcome.and(self.stage(stage).await),
                Stage::Remove(_) if !is_removing => {}
                _ => self.skip(stage),
            }
            self.flush_events();
        }
        if outcome.is_err() && self.context.writes() {
            self.after_failure().await;
        }
        if is_removing || outcome.is_ok() {
            let concluded = self.conclude_removal(outcome.is_ok()).await;
            outcome = outcome.and(concluded);
        }
        self.ran_every_stage = is_rollback && outcome.is_ok();
        left.extend(outcome.err());
        Failure::together(left)
    }

    /// A post-delete hook may clear away what the members need, so all of them must have gone.
    fn comes_too_early(&self, at: usize) -> bool {
        let is_late =
            (self.plan.steps[at].hook.as_ref()).is_some_and(|run| run.when == When::After);
        self.options.command.deletes()
            && is_late
            && Event::outcome(&self.plan.removal.notes).is_err()
    }

    async fn stage(&mut self, stage: &Stage) -> Result<(), Failure> {
        match stage {
            Stage::Write(steps) => self.write(steps).await,
            Stage::Hook(step) => self.run_hook(*step).await,
            Stage::ClearHooks => self.clear_hooks().await,
            Stage::RemoveHooks => self.remove_hooks().await,
            Stage::Await(steps) => self.until_ready(steps.as_deref()).await,
            Stage::Remove(deletions) => self.remove(deletions).await,
            Stage::RemoveRecord(_) => Ok(()),
        }
    }

    fn skip(&mut self, stage: &Stage) {
        let plan = self.plan;
        let objects = match stage {
            Stage::Write(steps) => steps
                .iter()
                .map(|&at| plan.steps[at].object().clone())
                .collect(),
            Stage::Hook(at) => vec![plan.steps[*at].object().clone()],
            Stage::Remove(all) => all
                .iter()
                .map(|&at| plan.removal.deletions[at].live.reference())
                .collect(),
            _ => Vec::new(),
        };
        for object in objects {
            self.tell(Event::skipped(&object, EARLIER_FAILURE));
        }
    }

    pub fn tell(&mut self, event: Event) {
        self.context.tell(Notice::Change(&event.change));
        self.events.push(event);
    }

    /// Folds what has happened into the record, and adds it to the report by name.
    pub fn flush_events(&mut self) {
        self.events
            .sort_by(|a, b| a.change.object.cmp(&b.change.object));
        for event in self.events.drain(..) {
            self.instance.fold(&event);
            self.report.push(event.change);
        }
    }

    /// Writes steps at once. All are finished, whichever fail.
    pub async fn write(&mut self, steps: &[usize]) -> Result<(), Failure> {
        let (context, plan) = (self.context, self.plan);
        let written = steps
            .iter()
            .map(|&at| &plan.steps[at])
            .filter(|step| step.intent.writes());
        let wanted = written.map(|step| &step.wanted);
        let unknown = wanted.filter(|wanted| matches!(wanted.served, Served::No(_)));
        self.until_served(
            unknown
                .map(|wanted| wanted.object.clone())
                .collect::<Vec<_>>(),
        )
        .await?;

        let writer = Writer::new(context, plan, self.options, self.instance, &self.catalog);
        let (mut waiting, mut running) = (steps.iter(), FuturesUnordered::new());
        let doing = if context.writes() {
            "applying"
        } else {
            "checking"
        };
        for done in 1.. {
            for &at in waiting.by_ref().take(MAX_IN_FLIGHT - running.len()) {
                let written = writer.write(&plan.steps[at]);
                running.push(async move { (at, written.await) });
            }
            let Some((at, event)) = running.next().await else {
                break;
            };
            if let Effect::Stored(entry) = &event.effect
                && let Ok(resource) = self.catalog.nearest(&entry.object)
            {
                let target = Target {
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
            }
            context.tell(Notice::Change(&event.change));
            context.tell(Notice::Progress(doing, done, steps.len()));
            self.events.push(event);
        }
        drop(running);
        Event::outcome(&self.events)?;
        self.flush_events();

        let is_new_crd = |at: &usize| {
            plan.steps[*at].intent.writes() && plan.steps[*at].object().group_kind().is(Kind::Crd)
        };
        let crds: Vec<_> = steps.iter().copied().filter(is_new_crd).collect();
        self.until_ready(Some(&crds)).await?;
        let defined = crds
            .iter()
            .flat_map(|&at| manifest::defined_by(&plan.steps[at].wanted.manifest));
        let kinds: Vec<_> = defined.map(|resource| resource.object("", "")).collect();
        self.until_served(kinds).await
    }

    /// Waits for these of the steps written so far, or for all.
    pub async fn until_ready(&mut self, steps: Option<&[usize]>) -> Result<(), Failure> {
        let (context, started) = (self.context, Instant::now());
        let is_awaited = |at: &usize, _: &mut Target| steps.is_none_or(|steps| steps.contains(at));
        let targets: Vec<_> = self
            .unready
            .extract_if(.., is_awaited)
            .map(|(_, target)| target)
            .collect();
        if targets.is_empty() || !context.writes() {
            return Ok(());
        }
        let announced = Mutex::new(String::new());
        let listener = |notice: wait::Notice<'_>| match notice {
            wait::Notice::Trouble(trouble) => context.tell(Notice::Trouble(trouble)),
            wait::Notice::Progress(done, total, object) => {
                let mut announced = announced.lock().unwrap_or_else(PoisonError::into_inner);
                if started.elapsed() > Duration::from_secs(1) && *announced != object {
                    object.clone_into(&mut announced);
                    context.tell(Notice::Waiting(object));
                }
                context.tell(Notice::Progress(
                    &format!("waiting for {object}"),
                    done,
                    total,
                ));
            }
        };
        let options = wait::Options {
            timeout: context.timeout,
            fail_fast: context.fail_fast,
            logs: context.logs,
            listener: &listener,
        };
        for target in &targets {
            self.instance.fold_wait(&target.object, true);
        }
        let Err(not_ready) = wait::until_ready(&context.cluster, targets, options).await else {
            return Ok(());
        };
        for (object, _) in &not_ready.objects {
            self.instance.fold_wait(object, false);
        }
        // They were written, and so reported, but never ready.
        let mut causes: HashMap<_, _> = not_ready.objects.into_iter().collect();
        for change in self.report.iter_mut().rev() {
            if let Some(cause) = causes.remove(&change.object) {
                change.message = format!("{}, but not ready: {cause}", change.action.as_str());
                change.action = Action::Failed;
                context.tell(Notice::Change(change));
            }
        }
        Err(not_ready.failure)
    }

    /// Waits until discovery has these objects' kinds. One whose kind never comes fails by itself.
    async fn until_served(&mut self, objects: Vec<ObjectRef>) -> Result<(), Failure> {
        let deadline = Instant::now() + self.context.timeout;
        for looks in (0..).take_while(|_| self.context.writes()) {
            let is_lacking = |object: &&ObjectRef| match self
                .catalog
                .resolve(&object.api_version, &object.kind)
            {
                Ok(_) => false,
                Err(unresolved) => looks == 0 || !matches!(unresolved, Unresolved::GroupDown(_)),
            };
            let Some(object) = objects
                .iter()
                .find(is_lacking)
                .filter(|_| looks == 0 || Instant::now() < deadline)
            else {
                break;
            };
            if looks == 5 {
                self.context.tell(Notice::Waiting(&format!(
                    "the kind {} to be served",
                    object.group_kind()
                )));
            }
            sleep(DISCOVERY_PAUSE * looks.min(1)).await;
            self.catalog = self.context.cluster.discover().await?;
        }
        Ok(())
    }
}
