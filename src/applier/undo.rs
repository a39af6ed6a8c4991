//! `--rollback-on-failure`.

use crate::{
    applier::{
        context::{Context, Notice},
        revisions::stored_input,
        run::Run,
    },
    model::Failure,
    plan::{
        bundle::{Bundle, Input},
        event::Change,
        record::{history, undo::Undo},
    },
    store::lock::Lock,
};

/// The revision to return to, unless this is the first install.
pub async fn way_back(context: &Context<'_>, run: &Run) -> Result<Option<(u64, Input)>, Failure> {
    let record = &run.instance.record;
    let good = record.last_good_revision();
    if !run.options.rollback_on_failure || (!record.installed && good.is_none()) {
        return Ok(None);
    }
    let info = history::last_success(record, "for --rollback-on-failure to return to")?;
    let input = stored_input(context, record, info).await;
    let input = input.map_err(|failure| Failure {
        refused: true,
        ..failure
    })?;
    Ok(Some((info.revision, input)))
}

/// Goes back after a failed apply, and returns its failure with how that went.
pub async fn after(
    mut failure: Failure,
    undo: Undo,
    failed: &Run,
    context: &Context<'_>,
    lock: &Lock,
    report: &mut Vec<Change>,
) -> Failure {
    let current = failed.instance.record.current_revision();
    let what = match undo.revision {
        Some(number) if current.is_some_and(|info| info.revision == number) => return failure,
        Some(number) => format!("the rollback to revision {number}"),
        None => "the removal of what it created".to_owned(),
    };
    let headline = failure.message.lines().next().unwrap_or_default();
    context.tell(Notice::Trouble(headline.trim_end_matches(':')));
    context.tell(Notice::Waiting(&what));
    let context = &Context {
        fail_fast: false,
        // The first signal is what asks for the rollback. A second ends the process.
        stop: tokio::sync::watch::channel(false).1,
        ..context.clone()
    };
    let mut went_back = false;
    let undone = async {
        let (catalog, options) = (context.cluster.discover().await?, &undo.options);
        let bundle = Bundle::resolve(undo.input, &context.new_record(), &catalog, options);
        let stored = context.load().await?;
        let mut run = Run::prepare(context, stored, catalog, &bundle, options).await?;
        let outcome = run.perform(context, Some(lock), report).await;
        went_back = run.ran_every_stage;
        outcome
    };
    let undone = undone.await;
    match undone {
        Ok(()) => failure.message += &format!("\n{what} succeeded"),
        Err(second) if went_back => {
            failure.message += &format!("\n{what} left these as they are: {second}");
        }
        Err(second) => {
            failure.message += &format!("\n{what} failed too: {second}");
            failure.details.extend(second.details);
        }
    }
    failure
}
