//! The end of a removal: what stays, and whether the record goes.

use std::collections::HashSet;

use crate::{
    applier::execute::Executor,
    cluster::{Propagation, Scope},
    model::{Failure, Kind, Live},
    plan::{
        Stage,
        event::Event,
        remove::{deletion::Deletion, kept::Kept, removal},
    },
    store::{
        lock::{self, Lock},
        record,
    },
};

impl Executor<'_> {
    /// The claims that remain in the namespaces of the StatefulSets that have gone.
    pub async fn remaining_claims(&self) -> Result<Vec<Live>, Failure> {
        let sets = self.plan.removal.claim_sets.iter();
        let scope = Scope::Namespaces(sets.map(|set| set.namespace.clone()).collect());
        let kinds = [Kind::VolumeClaim.resource()];
        let mut claims = self
            .context
            .cluster
            .scan(&kinds, &scope, "")
            .await
            .complete()?;
        claims.retain(|claim| !(claim.metadata.is_terminating() || self.removed.covers(claim)));
        Ok(claims)
    }

    /// Reports what stays and what is unknown, and decides whether the record must stay.
    pub async fn conclude_removal(&mut self, has_succeeded: bool) -> Result<(), Failure> {
        let removal = &self.plan.removal;
        let claims = self.remaining_claims().await;
        let left = self
            .instance
            .fold_removal(self.plan, claims.as_deref().ok());
        let mut has_data = !left.is_empty() && !self.options.allow.volumes;
        let planned: HashSet<_> = removal
            .deletions
            .iter()
            .map(|deletion| deletion.live.uid())
            .collect();
        for claim in left {
            let is_new = !self.removed.kept.contains(claim.uid()) && !planned.contains(claim.uid());
            if is_new && self.options.allow.volumes {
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
        self.flush_events();
        has_data |= !self.options.allow.volumes && self.instance.lists_data();
        self.keeps_record = !has_succeeded
            || outcome.is_err()
            || self.plan.keeps_record
            || self.removed.needs_record
            || claims.is_err()
            || (has_data && self.instance.head_uid.is_some());
        if !self.keeps_record && self.instance.head_uid.is_some() {
            self.keeps_record = self.leaves_a_namespace().await;
        }
        outcome
    }

    /// Whether a Namespace of the instance stays for what it holds. Without the record, no later
    /// `delete` or `gc` would come back for it.
    async fn leaves_a_namespace(&self) -> bool {
        let Some(Stage::RemoveRecord(home)) = self.plan.stages.last() else {
            return self.removed.has_kept_a_namespace;
        };
        let home: Vec<_> = home
            .iter()
            .map(|at| &self.plan.removal.deletions[*at])
            .collect();
        self.removed.has_kept_a_namespace
            || (!home.is_empty() && !self.check_contents(&home).await.is_empty())
    }

    pub fn removes_record(&self) -> bool {
        self.options.command.deletes() && !self.keeps_record
    }

    /// Removes the record, and then their namespace.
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
            let (namespace, id) = (&context.namespace, &context.id);
            let removal = record::remove(&context.cluster, namespace, id, propagation);
            lock::holding(lock, removal).await?;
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
                    self.tell(removal::kept_event(
                        &live,
                        &Kept::Holds("the instance's record".to_owned()),
                    ));
                }
            }),
        };
        self.flush_events();
        outcome
    }
}
