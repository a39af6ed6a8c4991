//! `rollback`, `test` and the drift check, which plan a stored revision.

use crate::{
    applier::{context::Context, run::Run},
    model::{Failure, Reason, record::Record, revision::RevisionInfo},
    plan::{
        bundle::{Bundle, Input},
        event::Change,
        options::{Command, HookChoice, Options},
        record::history,
    },
    store::{record, revision},
};

pub async fn stored_input(
    context: &Context<'_>,
    record: &Record,
    info: &RevisionInfo,
) -> Result<Input, Failure> {
    let revision = context
        .unless_stopped(revision::load(&context.cluster, record, info))
        .await?;
    Ok(history::input(
        history::without_far_secrets(revision, &record.namespace),
        info,
    ))
}

/// Goes to revision `number`, or to the last that succeeded before the current one.
pub async fn rollback(
    context: &Context<'_>,
    number: Option<u64>,
    options: &Options,
    report: &mut Vec<Change>,
) -> Result<(), Failure> {
    let choose = |record: &Record| {
        let info = number.map_or_else(
            || history::rollback_target(record),
            |number| history::find(record, number),
        )?;
        Ok((info.clone(), Command::Rollback(info.revision)))
    };
    from_revision(context, &choose, options, report).await
}

/// Previews an apply of revision `number`, or of the last that succeeded.
pub async fn compare(
    context: &Context<'_>,
    number: Option<u64>,
    options: &Options,
    report: &mut Vec<Change>,
) -> Result<(), Failure> {
    let choose = |record: &Record| {
        let info = match number {
            Some(number) => history::find(record, number)?,
            None => history::last_success(record, "to compare with")?,
        };
        Ok((info.clone(), Command::Apply))
    };
    let options = Options {
        hooks: HookChoice::Never,
        labels: None,
        ..options.clone()
    };
    from_revision(context, &choose, &options, report).await
}

/// Runs the test hooks of the last revision.
pub async fn test(
    context: &Context<'_>,
    options: &Options,
    report: &mut Vec<Change>,
) -> Result<(), Failure> {
    let choose = |record: &Record| {
        let info = record
            .revisions
            .last()
            .ok_or_else(|| history::no_such_revision(record, "revision to take test hooks from"));
        Ok((
            info.map_err(|failure| Failure {
                refused: false,
                ..failure
            })?
            .clone(),
            Command::Test,
        ))
    };
    from_revision(context, &choose, options, report).await
}

type Choice<'a> = &'a (dyn Fn(&Record) -> Result<(RevisionInfo, Command), Failure> + Sync);

/// Plans a stored revision. The choice is made under the lock, where the history stands still.
async fn from_revision(
    context: &Context<'_>,
    choose: Choice<'_>,
    options: &Options,
    report: &mut Vec<Change>,
) -> Result<(), Failure> {
    let lock = if context.writes() {
        context.lock().await?
    } else {
        None
    };
    let outcome = async {
        let stored = context.load().await?;
        let stored = stored.ok_or_else(|| record::absent(&context.namespace, &context.id))?;
        let (info, command) = choose(&stored.record)?;
        let input = stored_input(context, &stored.record, &info).await?;
        let options = Options {
            command,
            is_stored: true,
            owner_references: stored.record.owner_references,
            ..options.clone()
        };
        let catalog = context.catalog_under(lock.as_ref()).await?;
        let bundle = Bundle::resolve(input, &stored.record, &catalog, &options);
        let mut run = Run::prepare(context, Some(stored), catalog, &bundle, &options).await?;
        match &lock {
            Some(lock) => run.perform(context, Some(lock), report).await,
            None if context.writes() => Err(Failure::new(
                Reason::NotFound,
                format!("the namespace {} is being deleted", context.namespace),
            )),
            None => run.preview(context, report).await,
        }
    };
    let outcome = outcome.await;
    if let Some(lock) = lock {
        lock.release().await;
    }
    outcome
}
