//! The end of a removal: what stays, and whether the record goes.

use std::collections::HashSet;

use super::execute::Executor;
use crate::{
    cluster::{Propagation, Scope},
    model::{Failure, Kind},
    plan::{
        Event, Stage,
        guard::Kept,
        removal::{self, Deletion},
    },
    store::{
        lock::{self, Lock},
        record, revision,
    },
};

impl Executor<'_> {
    /// Reports what stays and what is unknown, and decides whether the record must stay.
    pub(super) async fn conclude_removal(&mut self, has_succeeded: bool) -> Result<(), Failure> {
        let removal = &self.plan.removal;
        let scope = Scope::Namespaces(
            removal
                .claim_sets
                .iter()
                .map(|set| set.namespace.clone())
                .collect(),
        );
        let mut claims = self
            .context
            .cluster
            .scan(&[Kind::VolumeClaim.resource()], &scope, "")
            .await
            .complete()
            .ok();
        if let Some(claims) = &mut claims {
            claims.retain(|claim| !(claim.metadata.is_terminating() || self.removed.covers(claim)));
        }
        let left = self.instance.fold_removal(self.plan, claims.as_deref());
        let mut has_data = !left.is_empty() && !self.options.consent.volumes;
        let planned: HashSet<_> = removal
            .deletions
            .iter()
            .map(|deletion| deletion.live.uid())
            .collect();
        for claim in left {
            let is_new = !self.removed.kept.contains(claim.uid()) && !planned.contains(claim.uid());
            if is_new && self.options.consent.volumes {
                has_data = true;
                let event = self.removed.keep(claim, &Kept::Unplanned);
                self.tell(event);
            }
        }
        removal
            .report()
            .into_iter()
            .for_each(|event| self.tell(event));
        let outcome =
            Event::outcome(&self.events).and(removal.incomplete.clone().map_or(Ok(()), Err));
        self.settle();
        has_data |= !self.options.consent.volumes && self.instance.lists_data();
        self.keeps_record = !has_succeeded
            || outcome.is_err()
            || self.plan.keeps_record
            || (has_data && self.instance.head_uid.is_some());
        outcome
    }

    pub fn removes_record(&self) -> bool {
        self.options.command.deletes() && !self.keeps_record
    }

    /// Removes the record and the history, and then their namespace.
    pub async fn remove_record_under(&mut self, lock: Option<&Lock>) -> Result<(), Failure> {
        let (context, head) = (self.context, self.instance.head_uid.as_ref());
        let kept = self
            .plan
            .removal
            .deletions
            .iter()
            .map(|deletion| &deletion.live)
            .filter(|live| self.removed.kept.contains(live.uid()));
        let mut owners = kept
            .chain(self.plan.removal.kept.iter().map(|(live, _)| live))
            .flat_map(|live| &live.metadata.owner_references);
        let propagation = match owners.any(|owner| Some(&owner.uid) == head) {
            true => Propagation::Orphan,
            false => Propagation::Background,
        };
        if lock.is_some() {
            lock::holding(
                lock,
                record::remove(
                    &context.cluster,
                    &context.namespace,
                    &context.id,
                    propagation,
                ),
            )
            .await?;
            let had_revisions = !std::mem::take(&mut self.instance.record.revisions).is_empty();
            match revision::sweep(&context.cluster, &self.instance.record).await {
                Err(error) if !error.is_forbidden() => {
                    return Err(Failure::from(error).about("the revisions"));
                }
                Err(error) if had_revisions => {
                    context.warn(format!("the revisions were not removed: {error}"))
                }
                _ => {}
            }
        }
        self.remove_record().await
    }

    /// The last stage of a delete: the record's namespace, which stays if the record does.
    pub async fn remove_record(&mut self) -> Result<(), Failure> {
        let Some(Stage::RemoveRecord(home)) = self.plan.stages.last() else {
            return Ok(());
        };
        let outcome = match self.keeps_record {
            false => self.remove(home).await,
            true => self.narrowed(home).await.map(|stage| {
                for Deletion { live, .. } in stage {
                    self.tell(removal::kept(
                        &live,
                        &Kept::Holds("the instance's record".to_owned()),
                    ));
                }
            }),
        };
        self.settle();
        outcome
    }
}
