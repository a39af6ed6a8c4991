//! `apply`: a plan that is made before the lock, and again under it if another run came between.

use crate::{
    applier::{context::Context, rendering::Rendering, run::Run, undo},
    model::{Failure, Reason},
    plan::{
        bundle::{Bundle, Input},
        event::Change,
        options::Options,
        record::undo::Undo,
    },
    store::record::Stored,
};

/// How often the record's namespace may vanish while a run waits for the lock.
const TRIES: usize = 3;

pub async fn locked(
    context: &Context<'_>,
    input: Input,
    chart: Option<&Rendering<'_>>,
    options: &Options,
    report: &mut Vec<Change>,
) -> Result<(), Failure> {
    let mut bundle = Bundle::resolve(input, &context.new_record(), &context.catalog, options);
    for _ in 0..TRIES {
        let stored = context.load().await?;
        let mut run =
            Run::prepare(context, stored, context.catalog.clone(), &bundle, options).await?;
        let mut way_back = undo::way_back(context, &run).await?;
        if !context.writes() {
            return run.preview(context, report).await;
        }
        run.ensure_record_namespace(context, report).await?;
        // The run that had the lock was a delete, and took the namespace with it.
        let Some(lock) = context.lock().await? else {
            continue;
        };
        let outcome = async {
            let stored = context.load().await?;
            let rendered = match chart {
                Some(chart) => chart.again(context, &stored).await?,
                None => None,
            };
            if lock.waited || Stored::version(&stored) != run.version || rendered.is_some() {
                let catalog = context.cluster.discover().await?;
                if let Some(input) = rendered {
                    bundle = Bundle::resolve(input, &context.new_record(), &catalog, options);
                }
                run = Run::prepare(context, stored, catalog, &bundle, options).await?;
                way_back = undo::way_back(context, &run).await?;
            }
            let undo = (options.rollback_on_failure)
                .then(|| Undo::of(&run.plan, &run.instance, options, way_back));
            match (run.perform(context, Some(&lock), report).await, undo) {
                (Err(failure), Some(undo))
                    if failure.reason != Reason::Locked && !failure.refused =>
                {
                    Err(undo::after(failure, undo, &run, context, &lock, report).await)
                }
                (outcome, _) => outcome,
            }
        };
        let outcome = outcome.await;
        lock.release().await;
        advise(context, &run).await;
        return outcome;
    }
    let cause = format!(
        "the namespace {} is absent or being deleted: create it, then apply again",
        context.namespace
    );
    Err(Failure::new(Reason::NotFound, cause))
}

/// An operator's objects inherit the ID only if the webhook may read their owners.
async fn advise(context: &Context<'_>, run: &Run) {
    let objects = run.plan.steps.iter().map(|step| step.object());
    let custom: Vec<_> = objects
        .filter(|object| object.group_kind().is_custom())
        .collect();
    if !context.is_installed || custom.is_empty() || context.is_stopped() {
        return;
    }
    let catalog = context.cluster.discover().await.unwrap_or_default();
    let resources: Vec<_> = custom
        .iter()
        .filter_map(|object| Some(&**catalog.nearest(object).ok()?))
        .collect();
    for warning in
        crate::relabel::unreadable_owner_kinds(&context.cluster, &context.namespace, &resources)
            .await
    {
        context.warn(warning);
    }
}
