//! The pipeline that every writing command goes through: plan, try, lock, execute, fold.

use std::collections::HashSet;

use futures::future::join_all;
use jiff::Timestamp;
use tokio::sync::watch;

use crate::{
    applier::{
        context::{Context, Notice},
        draft::{self, Draft},
        execute::{executor::Executor, waits},
        goal::Goal,
        helm_release,
        save::Saver,
        trial,
    },
    model::{Catalog, Failure, ObjectKey, ObjectRef, Reason},
    plan::{
        event::{Action, Change, Event},
        options::{Command, Options},
        write::{manifest, step::Step},
    },
    relabel,
    store::{lock::Lock, record::Stored},
};

/// How often the record's namespace may vanish while a run waits for the lock.
const TRIES: usize = 3;

/// What a command may have to say beyond its report.
#[derive(Default)]
pub struct Summary {
    pub digest: Option<String>,
    pub had_record: bool,
    /// The other namespaces with a record of this ID, if a delete looked.
    pub same_id_elsewhere: Vec<String>,
    /// What other clients created under the ID, and a delete left.
    pub left_behind: Vec<ObjectRef>,
    /// `gc` found the instance renewed or removed, and left it alone.
    pub is_no_longer_expired: bool,
}

impl Summary {
    fn of(draft: &Draft) -> Self {
        Self {
            digest: draft.digest.clone(),
            had_record: draft.version.is_some(),
            same_id_elsewhere: draft.same_id_elsewhere.clone(),
            left_behind: draft.plan.removal.left_behind.clone(),
            is_no_longer_expired: false,
        }
    }
}

pub async fn run(
    context: &Context<'_>,
    goal: &mut Goal,
    options: &Options,
    report: &mut Vec<Change>,
) -> Result<Summary, Failure> {
    let mut draft = draft::prepare(context, goal, options).await?;
    if context.is_preview() {
        // A dry run ends as the run would, while a diff goes on to show every object.
        if !options.is_diff {
            trial::check(context, &mut draft).await?;
        }
        return preview(context, &draft, report)
            .await
            .0
            .map(|()| Summary::of(&draft));
    }
    carry_out(context, goal, options, draft, report).await
}

/// Reports what [`carry_out`] will do at most, for a question. The context must be a preview's.
pub async fn show(context: &Context<'_>, draft: &mut Draft, report: &mut Vec<Change>) {
    // What would fail is in the list, and the rest can still be deleted.
    let (_, kept) = preview(context, draft, report).await;
    draft.shown = Some(kept);
}

/// Returns also the UIDs of what would be kept.
async fn preview(
    context: &Context<'_>,
    draft: &Draft,
    report: &mut Vec<Change>,
) -> (Result<(), Failure>, HashSet<String>) {
    let mut instance = draft.instance.clone();
    // The real run stores a record first, which `--owner-references` then names.
    if draft.options.command.applies() {
        instance
            .head_uid
            .get_or_insert_with(|| "not-yet-stored".to_owned());
    }
    instance.begin(&draft.plan, &draft.options, Timestamp::now());
    let mut executor = Executor::new(context, draft, &mut instance, report);
    let outcome = context.unless_stopped(executor.run()).await;
    executor.flush_events();
    let outcome = outcome.and(context.unless_stopped(executor.remove_home()).await);
    (outcome, executor.removed.kept)
}

pub async fn carry_out(
    context: &Context<'_>,
    goal: &mut Goal,
    options: &Options,
    draft: Draft,
    report: &mut Vec<Change>,
) -> Result<Summary, Failure> {
    let mut run = Run {
        context,
        goal,
        options,
        draft,
        early: Vec::new(),
        report,
    };
    let mut outcome = run.with_lock().await;
    if !run.early.is_empty() {
        run.report_early_writes();
        outcome = outcome.map_err(Failure::after_a_write);
    }
    outcome
}

struct Run<'a> {
    context: &'a Context<'a>,
    goal: &'a mut Goal,
    options: &'a Options,
    draft: Draft,
    /// What was written before the lock.
    early: Vec<Change>,
    report: &'a mut Vec<Change>,
}

impl Run<'_> {
    /// The plan is made before the lock, so that a refusal writes nothing and a free lock costs no
    /// second reading.
    async fn with_lock(&mut self) -> Result<Summary, Failure> {
        let context = self.context;
        for _ in 0..TRIES {
            trial::check(context, &mut self.draft).await?;
            self.write_before_lock().await?;
            let lock = context.lock().await?;
            // A delete that had the lock took the namespace with it. Another delete needs no lock there.
            if lock.is_none() && !self.options.command.deletes() {
                self.plan_again(context.load().await?).await?;
                continue;
            }
            let outcome = self.under(lock.as_ref()).await;
            if let Some(lock) = lock {
                lock.release().await;
            }
            advise(context, &self.draft).await;
            if outcome.is_ok() {
                tell_of_helm(context, &self.draft).await;
            }
            return outcome;
        }
        let cause = format!(
            "the namespace {} is absent or being deleted: create it, then run the command again",
            context.namespace
        );
        Err(Failure::new(Reason::NotFound, cause))
    }

    async fn write_before_lock(&mut self) -> Result<(), Failure> {
        let (context, plan) = (self.context, &self.draft.plan);
        let writer = self.draft.writer(context);
        let steps = plan.before_lock.iter().map(|&at| &plan.steps[at]);
        let writes: Vec<_> = steps.clone().map(|step| writer.commit(step)).collect();
        let events = context
            .guarded(None, async { Ok(join_all(writes).await) })
            .await?;
        self.early
            .extend(events.iter().map(|event| event.change.clone()));
        Event::outcome(&events)?;
        let kinds: Vec<_> = (steps.flat_map(|step| manifest::defined_by(&step.wanted.manifest)))
            .map(|resource| resource.object("", ""))
            .collect();
        if kinds.is_empty() {
            return Ok(());
        }
        let mut catalog = self.draft.catalog.clone();
        context
            .unless_stopped(waits::until_served(context, &mut catalog, &kinds))
            .await?;
        self.render_again(catalog, &kinds).await
    }

    /// Helm installs `crds/` before it renders, so that the templates see those kinds. So does this.
    async fn render_again(&mut self, catalog: Catalog, kinds: &[ObjectRef]) -> Result<(), Failure> {
        if let Some(kind) = kinds
            .iter()
            .find(|kind| catalog.resolve(&kind.api_version, &kind.kind).is_err())
        {
            let cause = format!(
                "the kind {} is not served: see its CRD's conditions",
                kind.group_kind()
            );
            return Err(Failure::new(Reason::Timeout, cause));
        }
        let reviewed = self.draft.bundle.clone();
        self.plan_again(self.context.load().await?).await?;
        if self.options.expect.is_some() && !self.draft.bundle.has_manifests_of(&reviewed) {
            let cause = "the chart renders other objects now that its CRDs are installed: review `earmark diff` again";
            return Err(Failure::new(Reason::Conflict, cause));
        }
        trial::try_writes(self.context, &mut self.draft).await
    }

    async fn plan_again(&mut self, stored: Option<Stored>) -> Result<(), Failure> {
        if self.draft.shown.is_some() {
            let cause = "the instance changed after the list was shown: run the command again";
            return Err(Failure::new(Reason::Conflict, cause));
        }
        self.draft = plan_afresh(self.context, self.goal, self.options, stored).await?;
        Ok(())
    }

    async fn under(&mut self, lock: Option<&Lock>) -> Result<Summary, Failure> {
        let context = self.context;
        let stored = context.load().await?;
        let has_expired = stored
            .iter()
            .any(|stored| stored.record.has_expired(Timestamp::now()));
        if self.options.command == Command::Gc && !has_expired {
            return Ok(Summary {
                is_no_longer_expired: true,
                ..Summary::default()
            });
        }
        let has_waited = lock.is_some_and(|lock| lock.waited) && self.draft.shown.is_none();
        if has_waited || Stored::version(&stored) != self.draft.version {
            self.plan_again(stored).await?;
            trial::check(context, &mut self.draft).await?;
        }
        let created = (self
            .early
            .iter()
            .filter(|change| change.action == Action::Created))
        .map(|change| change.object.key())
        .collect();
        let outcome = match perform(context, &mut self.draft, lock, created, self.report)
            .await
            .outcome
        {
            Ok(()) => self.retire_release().await,
            Err(failure) => Err(self.undo(failure, lock).await),
        };
        match (outcome, &self.draft.release) {
            (Ok(()), _) => Ok(Summary::of(&self.draft)),
            (Err(failure), Some(release)) if !failure.refused => Err(release.not_retired(failure)),
            (Err(failure), _) => Err(failure),
        }
    }

    async fn retire_release(&self) -> Result<(), Failure> {
        let (Some(release), Some(import)) = (&self.draft.release, &self.draft.plan.import) else {
            return Ok(());
        };
        let retired = release.retire(self.context, import, &self.draft.instance);
        self.context
            .guarded(None, retired)
            .await
            .map_err(Failure::after_a_write)
    }

    /// `--rollback-on-failure`. Returns the failure, with how going back went.
    async fn undo(&mut self, mut failure: Failure, lock: Option<&Lock>) -> Failure {
        let record = &self.draft.instance.record;
        let Some(undo) = self
            .draft
            .undo
            .take()
            .filter(|undo| undo.is_due(&failure, record))
        else {
            return failure;
        };
        let what = undo.to_string();
        let headline = failure.message.lines().next().unwrap_or_default();
        self.context
            .tell(Notice::Trouble(headline.trim_end_matches(':')));
        self.context.tell(Notice::Waiting(&what));
        let context = &Context {
            fail_fast: false,
            // The first signal is what asks for the rollback. A second ends the process.
            stop: watch::channel(false).1,
            ..self.context.clone()
        };
        let draft = async {
            let stored = context.load().await?;
            plan_afresh(context, &mut Goal::Undo(undo.into()), self.options, stored).await
        };
        let ended = match draft.await {
            Ok(mut draft) => perform(context, &mut draft, lock, HashSet::new(), self.report).await,
            Err(second) => Ended {
                outcome: Err(second),
                ran_every_stage: false,
            },
        };
        match ended.outcome {
            Ok(()) => failure.message += &format!("\n{what} succeeded"),
            Err(second) if ended.ran_every_stage => {
                failure.message += &format!("\n{what} left these as they are: {second}")
            }
            Err(second) => {
                failure.message += &format!("\n{what} failed too: {second}");
                failure.details.extend(second.details);
            }
        }
        failure
    }

    /// A run that ends before their stages has yet to report them.
    fn report_early_writes(&mut self) {
        for change in &self.early {
            if !self.report.iter().any(|told| told.object == change.object) {
                self.context.tell(Notice::Change(change));
                self.report.push(change.clone());
            }
        }
    }
}

/// With the kinds that are served now: another run, or this one, may have brought new ones.
async fn plan_afresh(
    context: &Context<'_>,
    goal: &mut Goal,
    options: &Options,
    stored: Option<Stored>,
) -> Result<Draft, Failure> {
    let context = Context {
        catalog: context.cluster.discover().await?,
        ..context.clone()
    };
    draft::prepare_from(&context, goal, options, stored).await
}

struct Ended {
    outcome: Result<(), Failure>,
    /// No failure has stopped the stages, though objects of a rollback may have failed.
    ran_every_stage: bool,
}

/// Executes the plan, and saves the record before and after. `created` was made before the lock.
async fn perform(
    context: &Context<'_>,
    draft: &mut Draft,
    lock: Option<&Lock>,
    created: HashSet<ObjectKey>,
    report: &mut Vec<Change>,
) -> Ended {
    let (first, mut instance) = (report.len(), draft.instance.clone());
    let mut saver = Saver::new(context, lock, draft);
    if let Err(failure) = saver.begin(&mut instance).await {
        return Ended {
            outcome: Err(failure),
            ran_every_stage: false,
        };
    }
    let mut executor = Executor::new(context, draft, &mut instance, report);
    executor.created_early = created;
    let outcome = context.guarded(lock, executor.run()).await;
    executor.flush_events();
    let ran_every_stage = executor.ran_every_stage;
    let outcome = if outcome.is_ok() && executor.removes_record() {
        let propagation = executor.record_propagation();
        let removal = async {
            saver.remove(executor.instance, propagation).await?;
            // The lock goes with the record's namespace.
            executor.remove_home().await
        };
        let outcome = context.guarded(None, removal).await;
        executor.flush_events();
        outcome
    } else {
        let outcome = outcome.and(context.guarded(lock, executor.remove_home()).await);
        executor.flush_events();
        let saved = saver
            .finish(&mut instance, &report[first..], outcome.as_ref().err())
            .await;
        outcome.and(saved)
    };
    draft.instance = instance;
    Ended {
        outcome: outcome.map_err(Failure::after_a_write),
        ran_every_stage,
    }
}

async fn tell_of_helm(context: &Context<'_>, draft: &Draft) {
    let notes = draft
        .bundle
        .release
        .as_ref()
        .map_or("", |release| release.notes.trim());
    if draft.options.command == Command::Apply && !notes.is_empty() {
        context.tell(Notice::Notes(notes));
    } else if draft.options.command.deletes() {
        helm_release::name_retired_secrets(context, &draft.instance.record).await;
    }
}

/// An operator's objects inherit the ID only if the webhook may read their owners.
async fn advise(context: &Context<'_>, draft: &Draft) {
    let objects = draft.plan.steps.iter().map(Step::object);
    let custom: Vec<_> = objects
        .filter(|object| object.group_kind().is_custom())
        .collect();
    if !context.is_installed
        || !draft.options.command.applies()
        || custom.is_empty()
        || context.is_stopped()
    {
        return;
    }
    let catalog = context.cluster.discover().await.unwrap_or_default();
    let resources: Vec<_> = (custom.iter())
        .filter_map(|object| Some(&**catalog.nearest(object).ok()?))
        .collect();
    for warning in
        relabel::unreadable_owner_kinds(&context.cluster, &context.namespace, &resources).await
    {
        context.warn(warning);
    }
}
