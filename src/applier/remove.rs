//! The deleting itself. Each stage is gone, with its descendants, before the next begins, so that an
//! operator can clear its finalizers and a Pod keeps its configuration to the end.

use std::collections::HashSet;

use futures::{StreamExt, stream::FuturesUnordered};
use serde_json::{Value, json};

use crate::{
    applier::{
        claims,
        context::{Context, Mode, Notice},
        execute::Executor,
        gone, read,
    },
    cluster::{MAX_IN_FLIGHT, Propagation},
    model::{Failure, Kind, Live, Reason, Stub, Trait, record::Record},
    plan::{
        event::Event,
        options::Options,
        redact::diff::Difference,
        remove::{claim_owners, collector, deletion::Deletion, guard, kept::Kept, removal},
    },
};

/// How often a busy object is read and checked again before it is deleted by its UID alone.
const RECHECKS: usize = 8;

enum DeleteOutcome {
    Gone,
    Terminating,
    Kept(Kept),
}

/// Deletes the very version that the guards have passed. A preview only tells of it.
async fn delete(
    context: &Context<'_>,
    deletion: &Deletion,
    record: &Record,
    options: &Options,
) -> Result<DeleteOutcome, Failure> {
    let (cluster, live, object) = (&context.cluster, &deletion.live, deletion.live.reference());
    if context.mode == Mode::Diff {
        let body = read::get::<Value>(cluster, &live.resource, &object)
            .await?
            .and_then(|live| live.detail);
        context.tell(Notice::Difference(&object, &Difference::new(body, None)));
    }
    let mut version = Some(live.metadata.resource_version.clone());
    for check in (0..=RECHECKS).take_while(|_| context.writes()) {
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
        let Some(now) = read::get::<Stub>(cluster, &live.resource, &object).await? else {
            return Ok(DeleteOutcome::Gone);
        };
        if now.uid() == live.uid() && now.metadata.is_terminating() {
            return Ok(DeleteOutcome::Terminating);
        } else if let Err(why) = guard::check(deletion, &now.metadata, record, options) {
            return Ok(DeleteOutcome::Kept(why));
        }
        version = Some(now.metadata.resource_version);
    }
    match context.writes() {
        true => Err(Failure::new(
            Reason::Conflict,
            "the API server keeps refusing to delete it: try again",
        )),
        false => Ok(DeleteOutcome::Gone),
    }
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
    match delete(context, deletion, record, options).await? {
        DeleteOutcome::Terminating => gone::until_one_is_gone(context, live).await.map(Ok),
        DeleteOutcome::Gone => Ok(Ok(())),
        DeleteOutcome::Kept(why) => Ok(Err(why)),
    }
}

/// A StatefulSet can become a claim's owner at any moment, so detaching those that it has is not enough.
async fn retain_claims(context: &Context<'_>, live: &Live) -> Result<(), Failure> {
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

impl Executor<'_> {
    pub async fn remove(&mut self, positions: &[usize]) -> Result<(), Failure> {
        let mut stage = self.narrowed(positions).await?;
        self.protect(&mut stage).await?;
        let (context, options, record) = (self.context, self.options, &self.instance.record);
        let (mut waiting, mut running) = (stage.iter(), FuturesUnordered::new());
        let mut terminating = Vec::new();
        for done in 1.. {
            for deletion in waiting.by_ref().take(MAX_IN_FLIGHT - running.len()) {
                running.push(async move {
                    (deletion, delete(context, deletion, record, options).await)
                });
            }
            let Some((deletion, outcome)) = running.next().await else {
                break;
            };
            context.tell(Notice::Progress("deleting", done, stage.len()));
            let event = match outcome {
                Ok(DeleteOutcome::Gone) => self.removed.deleted(deletion, options),
                Ok(DeleteOutcome::Kept(why)) => self.removed.keep(&deletion.live, &why),
                Ok(DeleteOutcome::Terminating) => {
                    terminating.push(deletion);
                    continue;
                }
                Err(failure) => Event::failed(&deletion.live.reference(), failure),
            };
            context.tell(Notice::Change(&event.change));
            self.events.push(event);
        }
        drop(running);
        terminating.sort_by_cached_key(|deletion| deletion.live.reference());
        let lives = terminating.iter().map(|deletion| &deletion.live).collect();
        let mut stuck = gone::until_gone(context, lives).await;
        for deletion in terminating {
            let event = match stuck.remove(deletion.live.uid()) {
                Some(failure) => Event::failed(&deletion.live.reference(), failure),
                None => self.removed.deleted(deletion, options),
            };
            self.tell(event);
        }
        Event::outcome(&self.events)?;
        self.await_descendants().await
    }

    /// The deletions that every guard still allows, each by the version of its kind that is served now.
    pub async fn narrowed(&mut self, positions: &[usize]) -> Result<Vec<Deletion>, Failure> {
        let plan = self.plan;
        let planned: Vec<_> = positions
            .iter()
            .map(|&at| &plan.removal.deletions[at])
            .collect();
        // The waits may have been long, and a kind that came meanwhile can have objects.
        let needs_discovery = |deletion: &&Deletion| {
            deletion.live.kind().has(Trait::HoldsObjects)
                || plan.changed_kinds.contains(&deletion.live.resource.kind)
        };
        if self.context.writes() && planned.iter().any(needs_discovery) {
            self.catalog = self.context.cluster.discover().await?;
        }
        let mut verdicts = self.check_contents(&planned).await;
        let mut stage = Vec::new();
        for deletion in planned {
            let (mut deletion, object) = (deletion.clone(), deletion.live.reference());
            if let Some(kept) = self.removed.takers.get(&object.key()) {
                verdicts.insert(
                    deletion.live.uid().to_owned(),
                    Kept::TakesAlong(kept.clone()),
                );
            }
            let owner_stays = !deletion
                .after
                .iter()
                .all(|uid| self.removed.uids.contains(uid));
            match (
                verdicts
                    .remove(deletion.live.uid())
                    .or(owner_stays.then_some(Kept::OwnerStays)),
                self.catalog.nearest(&object),
            ) {
                _ if self.removed.kept.contains(deletion.live.uid()) => {}
                (Some(why), _) => {
                    let event = self.removed.keep(&deletion.live, &why);
                    self.tell(event);
                }
                (None, Err(unresolved)) => self.tell(Event::failed(
                    &object,
                    Failure::new(Reason::Unavailable, unresolved.to_string()),
                )),
                (None, Ok(resource)) => {
                    deletion.live.resource = resource.clone();
                    stage.push(deletion);
                }
            }
        }
        Ok(stage)
    }

    /// Detaches from a stage's objects whatever the garbage collector must not take with them, and
    /// takes out of the stage the owners for which that would not be enough.
    async fn protect(&mut self, stage: &mut Vec<Deletion>) -> Result<(), Failure> {
        let (context, removal) = (self.context, &self.plan.removal);
        if !context.writes() {
            return Ok(());
        }
        if !self.options.allow.volumes {
            let sets = stage
                .iter()
                .map(|deletion| retain_claims(context, &deletion.live));
            let retained = futures::future::join_all(sets.collect::<Vec<_>>()).await;
            for (Deletion { live, .. }, outcome) in stage.iter().zip(retained) {
                if let Err(failure) = outcome {
                    let failure = failure.about("it could not be told to leave its volume claims");
                    self.tell(Event::failed(&live.reference(), failure));
                }
            }
        }
        let going = self.removed.with(stage, removal);
        let owners = (stage.iter().map(|deletion| &deletion.live))
            .filter(|live| claim_owners::may_own_claims(live));
        let owned = (removal.deletions.iter().map(|deletion| &deletion.live))
            .filter(|live| live.kind() == Kind::VolumeClaim && !going.contains(live.uid()))
            .filter(|claim| collector::is_collected(&claim.metadata, &going));
        let near: Vec<_> = owners.chain(owned).map(Live::reference).collect();
        let namespaces = near.iter().map(|object| object.namespace.clone()).collect();
        let known = claims::read_owners(context, &self.catalog, namespaces, &near).await;
        for deletion in std::mem::take(stage) {
            let stays = |claim: &Live| removal::claim_stays(claim, self.instance, self.options);
            match known.check_owner(&deletion.live, stays) {
                Ok(()) => stage.push(deletion),
                Err(why) => {
                    let event = self.removed.keep(&deletion.live, &why);
                    self.tell(event);
                }
            }
        }
        let mut going = self.removed.with(stage, removal);
        let unplanned = known.owners.values().filter(|owner| !removal.names(owner));
        collector::add_descendants(&mut going, unplanned.map(|owner| &owner.metadata));
        let claims = known.claims;
        self.annotate_far_claims(stage).await;
        let mut exposed = self.removed.exposed(
            removal,
            &claims,
            &going,
            &self.instance.record,
            self.options,
        );
        for (live, why) in exposed.drain(..) {
            if let Err(failure) = claims::detach(context, live, &going).await {
                let failure = failure
                    .about("its owner was not deleted, since it could not be detached from it");
                self.tell(Event::failed(&live.reference(), failure));
            } else if let Some(why) = why {
                let event = self.removed.keep(live, &why);
                self.tell(event);
            }
        }
        Event::outcome(&self.events)
    }

    async fn annotate_far_claims(&mut self, stage: &[Deletion]) {
        let is_beside_a_set = |claim: &Live| {
            stage.iter().any(|Deletion { live, .. }| {
                live.kind() == Kind::StatefulSet
                    && live.metadata.namespace == claim.metadata.namespace
            })
        };
        let address = self.instance.record.address();
        for claim in &self.plan.removal.far_claims {
            if is_beside_a_set(claim)
                && let Err(failure) = claims::annotate(self.context, claim, &address).await
            {
                let claim = claim.reference();
                self.context
                    .warn(format!("no later --volumes will find {claim}: {failure}"));
            }
        }
    }

    async fn await_descendants(&mut self) -> Result<(), Failure> {
        let due = self.removed.descendants_due(&self.plan.removal);
        if self.context.writes() {
            let mut stuck = gone::until_gone(self.context, due.clone()).await;
            for live in due {
                if let Some(failure) = stuck.remove(live.uid()) {
                    self.tell(Event::failed(&live.reference(), failure));
                }
            }
        }
        Event::outcome(&self.events)
    }
}
