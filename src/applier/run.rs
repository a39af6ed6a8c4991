//! One plan, from the snapshot to the saved record.

use futures::future::join_all;
use jiff::Timestamp;

use crate::{
    applier::{
        context::{Context, Mode, Notice},
        execute::Executor,
        read,
        write::Writer,
    },
    cluster::Catalog,
    model::{Failure, Reason},
    plan::{
        Plan,
        bundle::Bundle,
        event::{Action, Change, Event},
        options::{HookChoice, Options},
        planner,
        record::{history, instance::Instance},
        write::step::Step,
    },
    store::{
        lock::{self, Lock},
        record::{self, Stored},
        revision, vouched,
    },
};

pub struct Run {
    pub plan: Plan,
    pub instance: Instance,
    pub options: Options,
    pub catalog: Catalog,
    /// The version of the record that the plan was made from.
    pub version: Option<String>,
    /// The other namespaces with a record of this ID, if a delete looked.
    pub same_id_elsewhere: Vec<String>,
    /// Whether a rollback went through all its stages, though some objects could not go back.
    pub ran_every_stage: bool,
    parts: usize,
    /// The revision that is due: its chart and its content.
    revision: Option<(String, Vec<u8>)>,
}

impl Run {
    /// Reads and plans. Writes nothing.
    pub async fn prepare(
        context: &Context<'_>,
        stored: Option<Stored>,
        catalog: Catalog,
        bundle: &Bundle,
        options: &Options,
    ) -> Result<Self, Failure> {
        let version = Stored::version(&stored);
        let (record, head_uid, parts) = match stored {
            Some(stored) => (stored.record, Some(stored.head.uid), stored.parts),
            None => (context.new_record(), None, 0),
        };
        if options.command.applies() && record.label_key != context.settings.label_key {
            context.warn(format!(
                "{} keeps the label key {}, which it was created with",
                context.id, record.label_key
            ));
        }
        let instance = Instance::new(
            record,
            head_uid,
            &context.settings,
            options,
            Timestamp::now(),
        );
        let read = read::snapshot(context, bundle, &instance, catalog, options);
        let mut snapshot = context.unless_stopped(read).await?;
        let mut plan = planner::plan(bundle, &instance, &snapshot, options)?;
        if has_drifted(context, &plan, &instance, &snapshot.catalog, options).await {
            snapshot.has_drifted = true;
            plan = planner::plan(bundle, &instance, &snapshot, options)?;
        }
        super::crds::guard(context, &mut plan, &instance, options).await?;
        plan.warnings
            .iter()
            .for_each(|warning| context.warn(warning));
        if let (Some(seconds), None) = (instance.record.ttl_seconds, options.ttl)
            && options.command.applies()
            && context.writes()
        {
            let ttl = humantime::format_duration(std::time::Duration::from_secs(seconds));
            context.warn(format!(
                "the expiry is renewed by {ttl}, as at the last --ttl; --ttl 0 clears it"
            ));
        }
        let mut revision = None;
        if context.writes() && history::is_due(&plan, &instance.record, options) {
            let content = history::revision(&plan, bundle, &instance, snapshot.previous.as_ref());
            revision = Some((bundle.chart.clone(), revision::encode(&content)?));
        }
        Ok(Self {
            plan,
            instance,
            options: options.clone(),
            catalog: snapshot.catalog,
            same_id_elsewhere: snapshot.same_id_elsewhere.unwrap_or_default(),
            version,
            ran_every_stage: false,
            parts,
            revision,
        })
    }

    /// Reports what [`Self::perform`] would do.
    pub async fn preview(
        &self,
        context: &Context<'_>,
        report: &mut Vec<Change>,
    ) -> Result<(), Failure> {
        let mut instance = self.instance.clone();
        // The real run stores a record first, which `--owner-references` then names.
        if self.options.command.applies() {
            instance
                .head_uid
                .get_or_insert_with(|| "not-yet-stored".to_owned());
        }
        instance.begin(&self.plan, &self.options, Timestamp::now());
        let mut executor = Executor::new(
            context,
            &self.plan,
            &self.options,
            &mut instance,
            self.catalog.clone(),
            report,
        );
        let outcome = context.unless_stopped(executor.run()).await;
        executor.flush_events();
        outcome.and(context.unless_stopped(executor.remove_record()).await)
    }

    /// The record's namespace must exist before the lock can. Its own stage reports it.
    pub async fn ensure_record_namespace(
        &self,
        context: &Context<'_>,
        report: &mut Vec<Change>,
    ) -> Result<(), Failure> {
        let is_home = |step: &&Step| {
            step.object().group_kind().is_namespace() && step.object().name == context.namespace
        };
        let home = self.plan.steps.iter().find(is_home);
        let Some(step) = home.filter(|_| self.plan.new_namespaces.contains(&context.namespace))
        else {
            return Ok(());
        };
        let writer = Writer::new(
            context,
            &self.plan,
            &self.options,
            &self.instance,
            &self.catalog,
        );
        let event = context
            .guarded(None, async { Ok(writer.write(step).await) })
            .await?;
        Event::outcome([&event]).inspect_err(|_| {
            context.tell(Notice::Change(&event.change));
            report.push(event.change.clone());
        })
    }

    /// Executes the plan. Without a lock, which only a namespace that is going lacks, nothing is saved.
    pub async fn perform(
        &mut self,
        context: &Context<'_>,
        lock: Option<&Lock>,
        report: &mut Vec<Change>,
    ) -> Result<(), Failure> {
        let (first, command) = (report.len(), self.options.command);
        self.instance
            .begin(&self.plan, &self.options, Timestamp::now());
        let has_revision = context.guarded(lock, self.save_revision(context)).await?;
        if !self.plan.vouched.is_empty() {
            let added = vouched::add(&context.cluster, &self.instance.record, &self.plan.vouched);
            self.instance.record.has_vouched |= context.guarded(lock, added).await?;
        }
        if has_revision
            || command.deletes()
            || self.plan.steps.iter().any(|step| step.intent.writes())
        {
            self.save(context, lock).await?;
        }
        let mut executor = Executor::new(
            context,
            &self.plan,
            &self.options,
            &mut self.instance,
            self.catalog.clone(),
            report,
        );
        let outcome = context.guarded(lock, executor.run()).await;
        executor.flush_events();
        self.ran_every_stage = executor.ran_every_stage;
        let is_removed = outcome.is_ok() && executor.removes_record();
        let outcome = if is_removed {
            let removal = async {
                if lock.is_some() {
                    remove_history(context, lock, executor.instance, self.parts).await?;
                }
                // The lock goes with the record's namespace.
                executor.remove_record_under(lock).await
            };
            context.guarded(None, removal).await
        } else {
            outcome.and(context.guarded(lock, executor.remove_record()).await)
        };
        executor.flush_events();
        let ended = match is_removed {
            true => Ok(()),
            false => {
                self.finish(
                    context,
                    lock,
                    &report[first..],
                    outcome.as_ref().err(),
                    has_revision,
                )
                .await
            }
        };
        // Whatever went wrong, something may have been written by now.
        outcome.and(ended).map_err(|failure| Failure {
            refused: false,
            ..failure
        })
    }

    async fn finish(
        &mut self,
        context: &Context<'_>,
        lock: Option<&Lock>,
        report: &[Change],
        failure: Option<&Failure>,
        has_revision: bool,
    ) -> Result<(), Failure> {
        self.instance
            .finish(&self.plan, &self.options, report, failure, Timestamp::now());
        let is_trimmed = history::close(
            &mut self.instance.record,
            &self.options,
            has_revision,
            failure.is_none(),
        );
        self.save(context, lock).await?;
        if is_trimmed && self.options.command.deletes() {
            sweep_history(context, &self.instance.record).await?;
        } else if is_trimmed
            && let Err(error) = revision::sweep(&context.cluster, &self.instance.record).await
        {
            context.warn(format!("old revisions were not removed: {error}"));
        }
        Ok(())
    }

    /// Returns whether it stored one.
    async fn save_revision(&mut self, context: &Context<'_>) -> Result<bool, Failure> {
        let (record, options) = (&mut self.instance.record, &self.options);
        let Some((chart, content)) = self.revision.take() else {
            return Ok(false);
        };
        let number = history::next_number(record);
        let (saved, by) = futures::join!(
            revision::save(&context.cluster, record, number, &content),
            revision::user(&context.cluster)
        );
        let pieces = match saved.map_err(Failure::from) {
            // For want of a right, or by a policy or a quota.
            Err(failure) if matches!(failure.reason, Reason::Forbidden | Reason::Invalid) => {
                if self.plan.has_delete_hooks
                    && !options.is_stored
                    && options.hooks != HookChoice::Never
                {
                    return Err(history::without_delete_hooks(failure));
                }
                context.warn(format!(
                    "no revision was stored, so this run cannot be rolled back to: {failure}"
                ));
                return Ok(false);
            }
            saved => {
                saved.map_err(|failure| failure.about("the revision (--history 0 stores none)"))?
            }
        };
        history::open(record, options, chart, by, pieces, Timestamp::now());
        Ok(true)
    }

    /// Only an apply makes a record where there is none.
    async fn save(&mut self, context: &Context<'_>, lock: Option<&Lock>) -> Result<(), Failure> {
        if lock.is_some() && (self.options.command.applies() || self.version.is_some()) {
            let record = self.instance.to_record();
            let saved = lock::holding(lock, record::save(&context.cluster, &record, self.parts));
            let (head, parts) = context.blame_own_webhook(saved.await).await?;
            (self.instance.head_uid, self.parts) = (Some(head.uid), parts);
        }
        Ok(())
    }
}

/// The revisions go before the record, so that a run which is killed in between can be run again.
async fn remove_history(
    context: &Context<'_>,
    lock: Option<&Lock>,
    instance: &mut Instance,
    parts: usize,
) -> Result<(), Failure> {
    if !instance.record.revisions.is_empty() {
        history::clear(&mut instance.record);
        let record = instance.to_record();
        lock::holding(lock, record::save(&context.cluster, &record, parts)).await?;
    }
    sweep_history(context, &instance.record).await
}

async fn sweep_history(context: &Context<'_>, record: &record::Record) -> Result<(), Failure> {
    let mut removed = revision::sweep(&context.cluster, record).await;
    if record.has_vouched {
        removed = removed.and(vouched::remove(&context.cluster, record).await);
    }
    match removed {
        Err(error) if !error.is_forbidden() => Err(Failure::from(error).about("the revisions")),
        Err(error) if record.last_success_is_unstored != Some(true) => {
            context.warn(format!("the revisions were not removed: {error}"));
            Ok(())
        }
        _ => Ok(()),
    }
}

/// Whether any step in doubt would change its object. Hooks and the history depend on it.
async fn has_drifted(
    context: &Context<'_>,
    plan: &Plan,
    instance: &Instance,
    catalog: &Catalog,
    options: &Options,
) -> bool {
    let steps: Vec<_> = plan.in_doubt().collect();
    if steps.is_empty() {
        return false;
    }
    let quiet = Context {
        mode: Mode::DryRun,
        listener: &|_| {},
        ..context.clone()
    };
    let writer = Writer::new(&quiet, plan, options, instance, catalog);
    let mut tries = Vec::new();
    for step in steps {
        tries.push(writer.write(step));
    }
    let is_same =
        |event: &Event| matches!(event.change.action, Action::Unchanged | Action::Skipped);
    !join_all(tries).await.iter().all(is_same)
}
