//! `delete` and `gc`: a plan with nothing wanted but the stored delete hooks.

use jiff::Timestamp;

use crate::{
    applier::{
        context::{Context, Mode},
        revisions::stored_input,
        run::Run,
    },
    cluster::{Catalog, Cluster},
    model::{Failure, Manifest, Packed, Reason, record::Record, some_of},
    plan::{
        bundle::{Bundle, Input},
        event::Change,
        hooks::annotations::{Hook, Occasion},
        options::{Command, HookChoice, Options},
        record::history,
    },
    store::record::{self, Listed, Stored},
};

/// One instance's removal, which may be shown before it is carried out.
pub struct Deleter {
    options: Options,
    /// The plan that was shown. Nothing beyond it is removed.
    shown: Option<Run>,
    pub has_record: bool,
    /// Whether other clients have created objects here under the ID, and they stay.
    pub has_left_some: bool,
    /// The other namespaces with a record of this ID, if this one has none.
    pub same_id_elsewhere: Vec<String>,
}

impl Deleter {
    pub fn new(options: Options) -> Self {
        Self {
            options: Options {
                is_stored: true,
                ..options
            },
            shown: None,
            has_record: false,
            has_left_some: false,
            same_id_elsewhere: Vec::new(),
        }
    }

    pub async fn preview(
        &mut self,
        context: &Context<'_>,
        report: &mut Vec<Change>,
    ) -> Result<(), Failure> {
        let context = &Context {
            mode: Mode::DryRun,
            ..context.clone()
        };
        let run = self
            .prepare(context, context.load().await?, context.catalog.clone())
            .await?;
        self.shown.insert(run).preview(context, report).await
    }

    pub fn is_planned(&self) -> bool {
        self.shown.is_some()
    }

    /// Returns false if `gc` finds that the instance has been renewed or removed.
    pub async fn delete(
        &mut self,
        context: &Context<'_>,
        report: &mut Vec<Change>,
    ) -> Result<bool, Failure> {
        let lock = context.lock().await?;
        let outcome = async {
            let stored = context.load().await?;
            if self.options.command == Command::Gc
                && !stored
                    .as_ref()
                    .is_some_and(|stored| has_expired(&stored.record))
            {
                return Ok(false);
            }
            let mut run = match self.shown.take() {
                Some(shown) if shown.version == Stored::version(&stored) => shown,
                Some(_) => {
                    let cause =
                        "the instance changed after the list was shown: run the command again";
                    return Err(Failure::new(Reason::Conflict, cause));
                }
                None => {
                    self.prepare(context, stored, context.catalog_under(lock.as_ref()).await?)
                        .await?
                }
            };
            let outcome = run.perform(context, lock.as_ref(), report).await;
            let left = &run.plan.removal.left_behind;
            if !left.is_empty() {
                context.warn(format!(
                    "left what other clients created under this ID, which --labelled deletes: {}",
                    some_of(left)
                ));
            }
            outcome.map(|()| true)
        };
        let outcome = outcome.await;
        if let Some(lock) = lock {
            lock.release().await;
        }
        outcome
    }

    async fn prepare(
        &mut self,
        context: &Context<'_>,
        stored: Option<Stored>,
        catalog: Catalog,
    ) -> Result<Run, Failure> {
        self.has_record = stored.is_some();
        let input = match &stored {
            Some(stored) if self.options.command != Command::Gc => {
                self.hooks(context, &stored.record).await?
            }
            _ => Input::default(),
        };
        let bundle = Bundle::resolve(input, &context.new_record(), &catalog, &self.options);
        let run = Run::prepare(context, stored, catalog, &bundle, &self.options).await?;
        self.same_id_elsewhere = run.same_id_elsewhere.clone();
        self.has_left_some = !run.plan.removal.left_behind.is_empty();
        Ok(run)
    }

    /// The stored hooks, unless the user does without them.
    async fn hooks(&self, context: &Context<'_>, record: &Record) -> Result<Input, Failure> {
        if !record.may_have_delete_hooks() || self.options.hooks == HookChoice::Never {
            return Ok(Input::default());
        }
        let stored = async {
            let info = record.revisions.last();
            let info = info.ok_or_else(|| history::no_such_revision(record, "revision"))?;
            stored_input(context, record, info).await
        };
        let mut input = stored.await.map_err(|failure| Failure {
            refused: true,
            ..failure.about("the delete hooks cannot be read (--no-hooks deletes without them)")
        })?;
        (input.manifests).retain(|manifest| Hook::of(manifest.object.head()).is_some());
        input.spared.clear();
        Ok(input)
    }

    /// Whether `gc` must leave the instance: it runs no hooks, and skips none unasked.
    pub async fn has_hooks_in_the_way(&self, context: &Context<'_>, record: &Record) -> bool {
        if self.options.hooks == HookChoice::Never {
            return false;
        } else if let Some(known) = record.has_delete_hooks {
            return known;
        }
        let is_for_delete = |manifest: &Manifest<Packed>| {
            Hook::of(manifest.object.head())
                .is_some_and(|hook| hook.on(Occasion::Delete).next().is_some())
        };
        let stored = self.hooks(context, record).await.ok();
        stored.is_none_or(|input| input.manifests.iter().any(is_for_delete))
    }
}

fn has_expired(record: &Record) -> bool {
    record.expires_at.is_some_and(|at| at <= Timestamp::now())
}

/// The records in a namespace, or in all if it is empty, that have expired or cannot be read.
pub async fn expired(cluster: &Cluster, namespace: &str) -> Result<Vec<Listed>, Failure> {
    let mut listed = record::list(cluster, namespace).await?;
    listed.retain(|listed| listed.record.as_ref().ok().is_none_or(has_expired));
    Ok(listed)
}
