//! Deleting one object.

use std::collections::HashSet;

use serde_json::json;

use crate::{
    applier::{claims, context::Context, gone, read::lookup},
    cluster::Propagation,
    model::{Failure, Kind, Live, Reason, Stub, record::Record},
    plan::{
        options::Options,
        remove::{claim_owners, collector, deletion::Deletion, guard, kept::Kept},
    },
};

/// How often a busy object is read and checked again before it is deleted by its UID alone.
const RECHECKS: usize = 8;

pub enum DeleteOutcome {
    Gone,
    Terminating,
    Kept(Kept),
}

/// Deletes the very version that the guards have passed.
pub async fn one(
    context: &Context<'_>,
    deletion: &Deletion,
    record: &Record,
    options: &Options,
) -> Result<DeleteOutcome, Failure> {
    let (cluster, live, object) = (&context.cluster, &deletion.live, deletion.live.reference());
    let mut version = Some(live.metadata.resource_version.clone());
    for check in 0..=RECHECKS {
        let conditions =
            json!({"uid": live.uid(), "resourceVersion": version.filter(|_| check < RECHECKS)});
        match cluster
            .delete(
                &live.resource,
                &object.namespace,
                &object.name,
                conditions,
                Propagation::Background,
            )
            .await
        {
            Ok(is_gone) => {
                return Ok(if is_gone {
                    DeleteOutcome::Gone
                } else {
                    DeleteOutcome::Terminating
                });
            }
            Err(error) if !error.is_conflict() => return Err(error.into()),
            Err(_) => {}
        }
        let Some(now) = lookup::get::<Stub>(cluster, &live.resource, &object).await? else {
            return Ok(DeleteOutcome::Gone);
        };
        if now.uid() == live.uid() && now.metadata.is_terminating() {
            return Ok(DeleteOutcome::Terminating);
        } else if let Err(why) = guard::check(deletion, &now.metadata, record, options) {
            return Ok(DeleteOutcome::Kept(why));
        }
        version = Some(now.metadata.resource_version);
    }
    Err(Failure::new(
        Reason::Conflict,
        "the API server keeps refusing to delete it: try again",
    ))
}

/// Deletes one object outside the plan's stages, and waits for it. Its volume claims stay. The inner
/// error is the guard that keeps it.
pub async fn delete_and_wait(
    context: &Context<'_>,
    deletion: &Deletion,
    record: &Record,
    options: &Options,
) -> Result<Result<(), Kept>, Failure> {
    let live = &deletion.live;
    if let Err(why) = guard::check(deletion, &live.metadata, record, options) {
        return Ok(Err(why));
    }
    let namespace = live.metadata.namespace.clone();
    let known = claims::read_owners(
        context,
        &context.catalog,
        [namespace].into(),
        &[live.reference()],
    )
    .await;
    if let Err(why) = known.check_owner(live, |_| true) {
        return Ok(Err(why));
    }
    retain_claims(context, live).await?;
    let mut going = HashSet::from([live.uid().to_owned()]);
    collector::add_descendants(
        &mut going,
        known.owners.values().map(|owner| &owner.metadata),
    );
    for claim in &known.claims {
        if claim_owners::holds_data(claim) && collector::is_collected(&claim.metadata, &going) {
            claims::detach(context, claim, &going).await?;
        }
    }
    match one(context, deletion, record, options).await? {
        DeleteOutcome::Terminating => gone::until_one_is_gone(context, live).await.map(Ok),
        DeleteOutcome::Gone => Ok(Ok(())),
        DeleteOutcome::Kept(why) => Ok(Err(why)),
    }
}

/// A StatefulSet can become a claim's owner at any moment, so detaching those that it has is not enough.
pub async fn retain_claims(context: &Context<'_>, live: &Live) -> Result<(), Failure> {
    if live.kind() != Kind::StatefulSet {
        return Ok(());
    }
    claims::retain(
        context,
        &live.metadata.namespace,
        &live.metadata.name,
        live.uid(),
    )
    .await
}
