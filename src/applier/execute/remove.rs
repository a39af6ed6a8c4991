//! The deleting itself. Each stage is gone, with its descendants, before the next begins, so that an
//! operator can clear its finalizers and a Pod keeps its configuration to the end.

use futures::{StreamExt, stream::FuturesUnordered};
use serde_json::Value;

use crate::{
    applier::{
        claims,
        context::Notice,
        delete::{self, DeleteOutcome},
        execute::executor::Executor,
        gone,
        read::lookup,
    },
    cluster::MAX_IN_FLIGHT,
    model::{Failure, Kind, Live, Reason, Trait},
    plan::{
        event::Event,
        redact::diff::Difference,
        remove::{claim_owners, collector, deletion::Deletion, removal},
    },
};

impl Executor<'_> {
    pub async fn remove(&mut self, positions: &[usize]) -> Result<(), Failure> {
        let mut stage = self.narrowed(positions).await?;
        if self.context.is_preview() {
            return self.preview_removal(&stage).await;
        }
        self.protect(&mut stage).await?;
        let (context, options, record) = (self.context, self.options, &self.instance.record);
        let (mut waiting, mut running) = (stage.iter(), FuturesUnordered::new());
        let mut terminating = Vec::new();
        for done in 1.. {
            for deletion in waiting.by_ref().take(MAX_IN_FLIGHT - running.len()) {
                running.push(async move {
                    (
                        deletion,
                        delete::one(context, deletion, record, options).await,
                    )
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

    async fn preview_removal(&mut self, stage: &[Deletion]) -> Result<(), Failure> {
        let objects: Vec<_> = stage
            .iter()
            .map(|deletion| deletion.live.reference())
            .collect();
        let shown = stage.iter().zip(&objects).filter(|_| self.options.is_diff);
        let shown: Vec<_> = shown
            .map(|(deletion, object)| (&deletion.live.resource, object))
            .collect();
        let mut bodies = lookup::get_all::<Value>(&self.context.cluster, &shown, "")
            .await
            .into_iter();
        for (deletion, object) in stage.iter().zip(&objects) {
            let mut event = self.removed.deleted(deletion, self.options);
            match bodies.next() {
                Some((_, Ok(live))) => {
                    let difference = Difference::new(live.and_then(|live| live.detail), None);
                    self.context.show_difference(&mut event, &difference);
                }
                Some((_, Err(failure))) => event = Event::failed(object, failure),
                None => {}
            }
            self.tell(event);
        }
        self.removed.descendants_due(&self.plan.removal);
        Event::outcome(&self.events)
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
        if planned.iter().any(needs_discovery) {
            self.catalog = self.context.cluster.discover().await?;
        }
        let mut verdicts = self.check_contents(&planned).await;
        let mut stage = Vec::new();
        for deletion in planned {
            let (mut deletion, object) = (deletion.clone(), deletion.live.reference());
            let verdict = verdicts.remove(deletion.live.uid());
            match (
                self.removed.check(&deletion).err().or(verdict),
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

        if !self.options.allow.volumes {
            let sets = stage
                .iter()
                .map(|deletion| delete::retain_claims(context, &deletion.live));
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
        let mut stuck = gone::until_gone(self.context, due.clone()).await;
        for live in due {
            if let Some(failure) = stuck.remove(live.uid()) {
                self.tell(Event::failed(&live.reference(), failure));
            }
        }
        Event::outcome(&self.events)
    }
}
