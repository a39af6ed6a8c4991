//! What each command gives to the pipeline: the objects that it wants, and the options that follow.

use std::sync::Arc;

use jiff::Timestamp;

use crate::{
    applier::{
        chart,
        context::Context,
        helm_release::HelmRelease,
        read::revisions::{self, History},
    },
    bundle::Pairs,
    cluster::Cluster,
    helm::Helm,
    model::{Failure, record::Record},
    plan::{
        bundle::{Bundle, Input},
        hooks::annotations::Hook,
        options::{Command, HookChoice, Options},
        record::{history, undo::Undo},
    },
    store::{lock, record},
};

pub enum Source {
    Manifests(Box<Input>),
    /// Manifests that were resolved for an earlier plan of this run.
    Resolved(Arc<Bundle>),
    /// With what `--labels` and `--annotations` add.
    Chart(Box<Helm>, Pairs),
}

pub enum Goal {
    /// With the name of a Helm release to take over.
    Apply(Source, Option<String>),
    /// To this revision, or to the one that `history` chooses.
    Rollback(Option<u64>),
    /// The drift check: an apply of this revision, or of the last that succeeded.
    Compare(Option<u64>),
    Test,
    /// `delete` and `gc`.
    Delete,
    /// Going back after a failed apply.
    Undo(Box<Undo>),
}

/// A goal, for the record as it is now.
pub struct Request {
    pub bundle: Arc<Bundle>,
    pub options: Options,
    pub release: Option<HelmRelease>,
}

impl Goal {
    /// A rollback that still has its lock was killed at its very end, or is ending now. Going back
    /// from that would return to the revision that it left.
    pub async fn resume(&mut self, context: &Context<'_>, record: &Record) -> Result<(), Failure> {
        let last = record.current_revision().and_then(|info| info.rollback_to);
        if matches!(self, Self::Rollback(None))
            && let Some(target) = record.going_back_to.or(last)
            && lock::exists(&context.cluster, &context.namespace, &context.id).await?
        {
            *self = Self::Rollback(Some(target));
        }
        Ok(())
    }

    /// `history` starts as that of `record`, or of a new one.
    pub async fn request(
        &mut self,
        context: &Context<'_>,
        record: Option<&Record>,
        history: &mut History,
        options: &Options,
    ) -> Result<Request, Failure> {
        let mut options = Options {
            is_stored: true,
            ..options.clone()
        };
        let is_helms = matches!(
            self,
            Self::Apply(Source::Chart(..), _) | Self::Apply(_, Some(_))
        ) || record.is_some_and(|record| record.release.is_some());
        if is_helms && options.command != Command::Gc {
            context.helm_variables.clone()?;
        }
        let needed = || record.ok_or_else(|| record::absent(&context.namespace, &context.id));
        let info = match self {
            Self::Apply(source, from_helm) => {
                options.is_stored = false;
                return source
                    .request(context, record, history, from_helm.as_deref(), options)
                    .await;
            }
            Self::Undo(undo) => {
                return Ok(resolve(context, undo.input.clone(), undo.options.clone()));
            }
            Self::Delete => {
                let runs_hooks =
                    options.command == Command::Delete && options.hooks != HookChoice::Never;
                return match record.filter(|_| runs_hooks) {
                    Some(record) => delete_hooks(context, record, options).await,
                    None => Ok(resolve(context, Input::default(), options)),
                };
            }
            Self::Rollback(Some(number)) | Self::Compare(Some(number)) => {
                history::find(needed()?, *number)?
            }
            Self::Rollback(None) => history::rollback_target(needed()?)?,
            Self::Compare(None) => history::last_success(needed()?, "to compare with")?,
            Self::Test => history::latest(needed()?, "to take test hooks from")
                .map_err(Failure::after_a_write)?,
        };
        match self {
            Self::Rollback(_) => options.command = Command::Rollback(info.revision),
            Self::Compare(_) => (options.hooks, options.labels) = (HookChoice::Never, None),
            _ => {}
        }
        options.owner_references = needed()?.owner_references;
        let mut input = revisions::input(context, needed()?, info).await?;
        // A chart's revision from before Helm's marks were written must not take them away.
        if matches!(self, Self::Rollback(_))
            && input.release.is_none()
            && !info.chart.title.is_empty()
        {
            input.marks = needed()?.reserved_release.clone();
        }
        Ok(resolve(context, input, options))
    }
}

fn resolve(context: &Context<'_>, input: Input, options: Options) -> Request {
    let bundle = Bundle::resolve(input, &context.new_record(), &context.catalog, &options);
    Request {
        bundle: Arc::new(bundle),
        options,
        release: None,
    }
}

impl Source {
    async fn request(
        &mut self,
        context: &Context<'_>,
        record: Option<&Record>,
        history: &mut History,
        from_helm: Option<&str>,
        mut options: Options,
    ) -> Result<Request, Failure> {
        options.release = options.release.or(from_helm.map(str::to_owned));
        let release = match from_helm {
            Some(name) => HelmRelease::read(context, name, record, &options).await?,
            None => None,
        };
        if let Some(release) = &release {
            history.import(&release.name, &release.revisions);
        }
        let request = match self {
            Self::Resolved(bundle) => Request {
                bundle: bundle.clone(),
                options,
                release: None,
            },
            Self::Manifests(input) => {
                let request = resolve(context, *std::mem::take(input), options);
                *self = Self::Resolved(request.bundle.clone());
                request
            }
            Self::Chart(helm, pairs) => {
                let bundle = chart::bundle(
                    context,
                    helm,
                    pairs,
                    history,
                    release.is_some(),
                    &mut options,
                );
                Request {
                    bundle: Arc::new(bundle.await?),
                    options,
                    release: None,
                }
            }
        };
        Ok(Request { release, ..request })
    }
}

async fn delete_hooks(
    context: &Context<'_>,
    record: &Record,
    options: Options,
) -> Result<Request, Failure> {
    let unread = |failure: Failure| {
        let failure =
            failure.about("the delete hooks cannot be read (--no-hooks deletes without them)");
        failure.before_any_write()
    };
    for info in history::since_last_success(record).filter(|_| record.may_have_delete_hooks()) {
        let mut input = (revisions::input(context, record, info).await).map_err(unread)?;
        (input.manifests).retain(|manifest| Hook::of(manifest.object.head()).is_some());
        input.spared.clear();
        let request = resolve(context, input, options.clone());
        if request.bundle.delete_hooks().next().is_some() {
            return Ok(request);
        }
    }
    if record.has_delete_hooks == Some(true) {
        return Err(unread(history::no_such_revision(
            record,
            "revision that holds them",
        )));
    }
    Ok(resolve(context, Input::default(), options))
}

/// Whether a delete has hooks to run. One whose revision cannot be read may have.
pub async fn has_delete_hooks(context: &Context<'_>, record: &Record) -> bool {
    if let Some(known) = record.has_delete_hooks {
        return known;
    }
    let request = delete_hooks(context, record, Options::of(Command::Delete)).await;
    request.map_or(true, |request| {
        request.bundle.delete_hooks().next().is_some()
    })
}

/// The records in a namespace, or in all if it is empty, that have expired or cannot be read.
pub async fn expired(cluster: &Cluster, namespace: &str) -> Result<Vec<record::Listed>, Failure> {
    let mut listed = record::list(cluster, namespace).await?;
    listed.retain(|listed| {
        (listed.record.as_ref().ok()).is_none_or(|record| record.has_expired(Timestamp::now()))
    });
    Ok(listed)
}
