//! Reads what `plan::crds` needs to judge a CRD's change: once for the plan, and again just before
//! the write, since hooks and operators go on writing in between.

use futures::future::try_join_all;
use serde_json::Value;

use crate::{
    applier::context::Context,
    model::{Failure, Kind},
    plan::{
        Plan,
        options::Options,
        record::instance::Instance,
        update::crds::{self, CrdChange, Listed},
        write::step::Step,
    },
};

/// Fails if the plan's changes of CRDs would lose something, or takes them out of a rollback.
pub async fn guard(
    context: &Context<'_>,
    plan: &mut Plan,
    instance: &Instance,
    options: &Options,
) -> Result<(), Failure> {
    let mut reads = Vec::new();
    for (at, step) in plan.steps.iter().enumerate() {
        if crds::is_guarded(options) && crds::is_changed_by(step) {
            reads.push(async move { Ok((at, read(context, step).await?)) });
        }
    }
    let mut problems = Vec::new();
    for (at, (change, listed)) in context.unless_stopped(try_join_all(reads)).await? {
        let loss = change.check(&listed, plan, &instance.manager());
        problems.extend(crds::settle(plan, at, &change, loss, options).err());
    }
    Failure::together(problems)
}

/// The same for a step that is about to be written.
pub async fn recheck(
    context: &Context<'_>,
    step: &Step,
    plan: &Plan,
    instance: &Instance,
    options: &Options,
) -> Result<(), Failure> {
    if !step.object().group_kind().is_crd() || !crds::is_guarded(options) {
        return Ok(());
    }
    let (change, listed) = read(context, step).await?;
    change.check(&listed, plan, &instance.manager())
}

async fn read(context: &Context<'_>, step: &Step) -> Result<(CrdChange, Listed), Failure> {
    let (cluster, object) = (&context.cluster, step.object());
    let stored = cluster.get::<Value>(Kind::Crd.resource(), "", &object.name);
    let stored = (stored.await).map_err(|error| Failure::from(error).about(object))?;
    let change = CrdChange {
        stored: stored.unwrap_or_default(),
        wanted: step.wanted.manifest.open(),
    };
    let mut listed = Listed::new();
    for (api_version, resource) in change.to_list() {
        let resources = cluster.list::<Value>(&resource, "", "").await;
        listed.insert(api_version, resources.map_err(Failure::from));
    }
    Ok((change, listed))
}
