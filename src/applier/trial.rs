//! Sends an upgrade's dry runs before its first hook or write.

use futures::{StreamExt, stream};

use crate::{
    applier::{context::Context, draft::Draft},
    cluster::MAX_IN_FLIGHT,
    model::Failure,
    plan::{
        digest, trial,
        update::method::Method,
        write::{step::Intent, steps},
    },
};

/// Refuses a plan that was not the reviewed one, or that could not be carried out whole.
pub async fn check(context: &Context<'_>, draft: &mut Draft) -> Result<(), Failure> {
    if let (Some(digest), Some(expected)) = (&draft.digest, &draft.options.expect) {
        digest::check(digest, expected)?;
    }
    try_writes(context, draft).await
}

pub async fn try_writes(context: &Context<'_>, draft: &mut Draft) -> Result<(), Failure> {
    if !trial::is_due(&draft.instance, &draft.options) {
        return Ok(());
    }
    let tries = async {
        Ok(futures::join!(
            try_steps(context, draft),
            try_deletions(context, draft)
        ))
    };
    let (mut tried, undeletable) = context.unless_stopped(tries).await?;
    tried.sort_by_key(|(at, _)| *at);
    let mut faults = Vec::new();
    for (at, outcome) in tried {
        let step = &draft.plan.steps[at];
        match outcome {
            Err(failure) if trial::stops_step(&failure, step, &draft.plan) => {
                faults.push(step.wanted.with_origin(failure));
            }
            Ok(Some(method)) => {
                if let Intent::Update(current) = &mut draft.plan.steps[at].intent {
                    current.method = method;
                }
            }
            _ => {}
        }
    }
    faults.extend(undeletable);
    let outcome =
        Failure::first_of(faults, steps::MOST_PROBLEMS).map_err(Failure::before_any_write);
    context.blame_own_webhook(outcome).await
}

async fn try_steps(
    context: &Context<'_>,
    draft: &Draft,
) -> Vec<(usize, Result<Option<Method>, Failure>)> {
    let quiet = context.quiet();
    let writer = draft.writer(&quiet);
    let mut tries = Vec::new();
    for at in trial::steps(&draft.plan) {
        tries.push(async move { (at, writer.try_first(&draft.plan.steps[at]).await) });
    }
    stream::iter(tries)
        .buffer_unordered(MAX_IN_FLIGHT)
        .collect()
        .await
}

async fn try_deletions(context: &Context<'_>, draft: &Draft) -> Vec<Failure> {
    let mut tries = Vec::new();
    for object in trial::deletions(&draft.plan) {
        tries.push(async move {
            let resource = draft.catalog.nearest(&object).ok()?;
            let tried = context
                .cluster
                .try_delete(resource, &object.namespace, &object.name);
            let failure = Failure::from(tried.await.err()?);
            trial::stops_deletion(&failure, &draft.plan).then(|| failure.about(&object))
        });
    }
    futures::future::join_all(tries)
        .await
        .into_iter()
        .flatten()
        .collect()
}
