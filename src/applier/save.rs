//! What a run stores beside its members: the revisions, what it vouches for, and the record.

use futures::future::try_join_all;
use jiff::Timestamp;

use crate::{
    applier::{context::Context, draft::Draft},
    cluster::Propagation,
    model::{Failure, record::Record},
    plan::{
        event::Change,
        options::DEFAULT_HISTORY,
        record::{history, instance::Instance},
        trust,
    },
    store::{
        lock::{self, Lock},
        record, revision, vouched,
    },
};

pub struct Saver<'a> {
    context: &'a Context<'a>,
    /// Only a namespace that is going lacks the lock, and nothing is saved there.
    lock: Option<&'a Lock>,
    draft: &'a Draft,
    parts: usize,
    has_revision: bool,
}

impl<'a> Saver<'a> {
    pub fn new(context: &'a Context<'a>, lock: Option<&'a Lock>, draft: &'a Draft) -> Self {
        Self {
            context,
            lock,
            draft,
            parts: draft.parts,
            has_revision: false,
        }
    }

    /// Stores all that must be known before the first write.
    pub async fn begin(&mut self, instance: &mut Instance) -> Result<(), Failure> {
        let (context, Draft { plan, options, .. }) = (self.context, self.draft);
        instance.begin(plan, options, Timestamp::now());
        let reserved = self.reserve_release();
        let saves = async { futures::join!(self.save_revisions(&mut instance.record), reserved).0 };
        self.has_revision = context.guarded(self.lock, saves).await?;
        if !self.has_revision && options.command.applies() {
            history::count_unstored(&mut instance.record, plan);
        }
        let vouched = self.vouch(&instance.record);
        instance.record.has_vouched |= context.guarded(self.lock, vouched).await?;
        if self.has_revision
            || options.command.deletes()
            || plan.steps.iter().any(|step| step.intent.writes())
        {
            self.save_record(instance).await?;
        }
        Ok(())
    }

    /// For the plan's hooks, and for what it prunes as the last readable revisions have it. Returns
    /// whether it stored any.
    async fn vouch(&self, record: &Record) -> Result<bool, Failure> {
        let (cluster, Draft { plan, options, .. }) = (&self.context.cluster, self.draft);
        let pruned = trust::pruned(&plan.removal, record, options);
        let earlier = record.revisions.iter().rev().skip(self.has_revision.into());
        let last = earlier.take(DEFAULT_HISTORY).filter(|_| !pruned.is_empty());
        let reads = last.map(|info| async {
            match revision::load(cluster, record, info).await {
                Ok(revision) => Ok(trust::digests_in(&revision, &pruned)),
                Err(failure) if failure.is_outage() => Err(failure),
                Err(_) => Ok(Vec::new()),
            }
        });
        let mut digests = try_join_all(Vec::from_iter(reads)).await?.concat();
        digests.extend_from_slice(&plan.vouched);
        digests.sort();
        digests.dedup();
        Ok(!digests.is_empty() && vouched::add(cluster, record, &digests).await?)
    }

    /// Helm would take objects with its marks for its own, so the release's name must be closed to it.
    async fn reserve_release(&self) {
        let Draft { plan, instance, .. } = self.draft;
        let Some(release) = &plan.marks else { return };
        // After a takeover, a retired Secret may have held the name, and have been removed since.
        let record = &instance.record;
        if (plan.changes || record.reserved_release != plan.marks || record.from_helm.is_some())
            && let Err(error) =
                revision::reserve(&self.context.cluster, &instance.record, release).await
        {
            self.context.warn(format!(
                "nothing keeps Helm from installing {release} over this instance: {error}"
            ));
        }
    }

    /// Stores Helm's revisions, and the run's own if one is due. Returns whether it stored that.
    async fn save_revisions(&self, record: &mut Record) -> Result<bool, Failure> {
        let Draft {
            plan,
            bundle,
            instance,
            options,
            previous,
            ..
        } = self.draft;
        if !history::is_due(plan, &instance.record, options) {
            return Ok(false);
        }
        let cluster = &self.context.cluster;
        let imported = plan
            .import
            .iter()
            .flat_map(|import| import.revisions.iter());
        let mut contents = Vec::new();
        for (info, content) in imported {
            contents.push((info.revision, revision::encode(content)?));
        }
        let own = history::revision(plan, bundle, instance, previous.as_ref(), options);
        contents.push((record.next_revision(), revision::encode(&own)?));
        let saves: Vec<_> = (contents.iter())
            .map(|(number, bytes)| revision::save(cluster, record, *number, bytes))
            .collect();
        let (saved, by) = futures::join!(try_join_all(saves), revision::user(cluster));
        let mut pieces = match saved {
            Ok(pieces) => pieces,
            Err(error) => {
                self.context
                    .warn(history::unstored(error.into(), plan, options)?);
                return Ok(false);
            }
        };
        let own_pieces = pieces.pop().unwrap_or_default();
        for (info, pieces) in record
            .revisions
            .iter_mut()
            .rev()
            .zip(pieces.into_iter().rev())
        {
            (info.by, info.pieces) = (by.clone(), pieces);
        }
        history::open(
            record,
            options,
            bundle.chart.clone(),
            by,
            own_pieces,
            Timestamp::now(),
        );
        Ok(true)
    }

    /// Only an apply makes a record where there is none.
    async fn save_record(&mut self, instance: &mut Instance) -> Result<(), Failure> {
        if self.lock.is_none()
            || !(self.draft.options.command.applies() || self.draft.version.is_some())
        {
            return Ok(());
        }
        let record = instance.to_record();
        let saved = lock::holding(
            self.lock,
            record::save(&self.context.cluster, &record, self.parts),
        );
        let (head, parts) = self.context.blame_own_webhook(saved.await).await?;
        instance.head_uid = Some(head.uid);
        self.parts = parts;
        Ok(())
    }

    /// Notes how the run ended.
    pub async fn finish(
        &mut self,
        instance: &mut Instance,
        report: &[Change],
        failure: Option<&Failure>,
    ) -> Result<(), Failure> {
        let Draft { plan, options, .. } = self.draft;
        instance.finish(plan, options, report, failure, Timestamp::now());
        let is_trimmed = history::close(
            &mut instance.record,
            options,
            self.has_revision,
            failure.is_none(),
        );
        self.save_record(instance).await?;
        if is_trimmed && options.command.deletes() {
            self.remove_history(&instance.record).await?;
        } else if is_trimmed
            && let Err(error) = revision::sweep(&self.context.cluster, &instance.record).await
        {
            self.context
                .warn(format!("old revisions were not removed: {error}"));
        }
        Ok(())
    }

    /// The revisions go before the record, so that a run which is killed in between can be run again.
    pub async fn remove(
        &mut self,
        instance: &mut Instance,
        propagation: Propagation,
    ) -> Result<(), Failure> {
        if self.lock.is_none() {
            return Ok(());
        }
        let has_revisions = !instance.record.revisions.is_empty();
        history::clear(&mut instance.record);
        if has_revisions {
            self.save_record(instance).await?;
        }
        self.remove_history(&instance.record).await?;
        let Context {
            cluster,
            namespace,
            id,
            ..
        } = self.context;
        lock::holding(
            self.lock,
            record::remove(cluster, namespace, id, propagation),
        )
        .await
    }

    async fn remove_history(&self, record: &Record) -> Result<(), Failure> {
        let cluster = &self.context.cluster;
        let mut removed = revision::sweep(cluster, record).await;
        if record.has_vouched {
            removed = removed.and(vouched::remove(cluster, record).await);
        }
        match removed {
            Err(error) if !error.is_forbidden() => {
                return Err(Failure::from(error).about("the revisions"));
            }
            Err(error) if !self.draft.instance.record.revisions.is_empty() => {
                self.context
                    .warn(format!("the revisions were not removed: {error}"));
            }
            _ => {}
        }
        Ok(())
    }
}
