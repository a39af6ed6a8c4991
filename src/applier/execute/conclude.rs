//! The end of a removal: what stays, and whether the record goes.

use crate::{
    applier::execute::executor::Executor,
    cluster::{Propagation, Scope},
    model::{Failure, Kind, Live},
    plan::{
        Stage,
        event::Event,
        record::keep::Ending,
        remove::{deletion::Deletion, kept::Kept},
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
    pub async fn conclude_removal(&mut self, has_failed: bool) -> Result<(), Failure> {
        let removal = &self.plan.removal;
        let claims = self.remaining_claims().await;
        let left = self
            .instance
            .fold_removal(self.plan, claims.as_deref().ok());
        let unplanned: Vec<_> = (left.iter())
            .filter(|claim| !self.removed.kept.contains(claim.uid()) && !removal.names(claim))
            .collect();
        for claim in unplanned.iter().filter(|_| self.options.allow.volumes) {
            let event = self.removed.keep(claim, &Kept::Unplanned);
            self.tell(event);
        }
        removal
            .report()
            .into_iter()
            .for_each(|event| self.tell(event));
        let outcome =
            Event::outcome(&self.events).and(removal.incomplete.clone().map_or(Ok(()), Err));
        self.flush_events();
        let ending = Ending {
            has_failed: has_failed || outcome.is_err(),
            keeps_members: self.plan.keeps_record || self.removed.needs_record,
            claims_left: claims.is_ok().then_some(left.len()),
            unplanned_claims: unplanned.len(),
            lists_data: self.instance.lists_data(),
            is_stored: self.instance.head_uid.is_some(),
        };
        self.keeps_record = ending.keeps_record(self.options.allow.volumes);
        if !self.keeps_record && ending.is_stored {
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

    /// After `--owner-references`, what is kept must not go with the record.
    pub fn record_propagation(&self) -> Propagation {
        let head = self.instance.head_uid.as_ref();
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
        if owners.any(|owner| Some(&owner.uid) == head) {
            Propagation::Orphan
        } else {
            Propagation::Background
        }
    }

    /// The last stage of a delete: the record's namespace, which stays if the record does.
    pub async fn remove_home(&mut self) -> Result<(), Failure> {
        let Some(Stage::RemoveRecord(home)) = self.plan.stages.last() else {
            return Ok(());
        };
        let outcome = match self.keeps_record {
            false => self.remove(home).await,
            true => self.narrowed(home).await.map(|stage| {
                for Deletion { live, .. } in stage {
                    let why = Kept::Holds("the instance's record".to_owned());
                    let event = self.removed.keep(&live, &why);
                    self.tell(event);
                }
            }),
        };
        self.flush_events();
        outcome
    }
}
