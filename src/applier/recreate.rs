//! Deleting an object and making it again, where only a new one can take a change. Nothing is deleted
//! that is known not to come back, and if it does not all the same, the old one is put back.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use serde_json::Value;
use tokio::time::{Instant, sleep};

use crate::{
    applier::{
        read, remove,
        write::{Writer, Written},
    },
    bundle::strip_server_fields,
    cluster::{ApiError, Quota, Refusal, Write},
    model::{Failure, Kind, Live, ObjectExt, Quantity, Reason, Resource, Stub},
    plan::{
        event::Action,
        remove::deletion::{DeleteReason, Deletion},
        update::recreate::{self, TAKES_CLAIMS},
        write::{
            ownership,
            step::{Current, Step},
        },
    },
};

/// How long a quota may go on counting an object that has gone.
const QUOTA_LAG: Duration = Duration::from_secs(30);
const QUOTA_PAUSE: Duration = Duration::from_millis(200);

impl Writer<'_> {
    /// Passes on an update's error, unless a new object is both the cure and allowed.
    pub async fn recreate(
        self,
        step: &Step,
        resource: &Arc<Resource>,
        current: &Current,
        error: ApiError,
    ) -> Result<Written, Failure> {
        let refused = |cure: &str| Failure::new(error.reason, format!("{}; {cure}", error.message));
        let live = read::get::<Value>(&self.context.cluster, resource, step.object()).await?;
        let Some(
            live @ Live {
                detail: Some(old), ..
            },
        ) = &live.filter(|live| live.uid() == current.uid)
        else {
            return Err(refused("it was replaced meanwhile: try again"));
        };
        let is_plain_member = step.hook.as_ref().is_some_and(|run| run.is_twin);
        if let Some(why) = self.obstacle(step, live, old).await? {
            return Err(refused(&format!("it is never recreated, since {why}")));
        } else if !self.options.recreate && (step.hook.is_none() || is_plain_member) {
            return Err(refused("apply --recreate deletes it and makes it again"));
        }
        let mut spare = old.clone();
        strip_server_fields(&mut spare);
        let checked = self.check_create(step, resource, &spare).await;
        checked.map_err(|failure| {
            failure.about("it was not recreated, since the new one would be refused")
        })?;
        if !self.context.writes() {
            return Ok(self.shown(step, Some(old.clone()), self.outgoing(step, None)));
        }
        let deletion = Deletion::new(live, DeleteReason::Replaced);
        let deleted =
            remove::delete_and_wait(self.context, &deletion, &self.instance.record, self.options)
                .await;
        if let Err(why) =
            deleted.map_err(|failure| failure.about("the old one is being deleted"))?
        {
            return Err(refused(&format!("it stays, since {why}")));
        }
        let error = match outlasting_quota(|| self.create(step, resource)).await {
            Ok(written) => return Ok(written),
            // The reply was lost, or someone else was quicker.
            Err(error) if error.refusal == Refusal::Stale => {
                let made =
                    read::get::<Stub>(&self.context.cluster, resource, step.object()).await?;
                let made =
                    made.filter(|made| ownership::is_member(&made.metadata, &self.instance.record));
                let stored = Some(made.ok_or(error)?.metadata);
                return Ok(Written {
                    action: Action::Created,
                    stored,
                });
            }
            Err(error) => error,
        };
        spare.put(
            &["metadata", "managedFields"],
            old["metadata"]["managedFields"].clone(),
        );
        let fate = match outlasting_quota(|| self.post(resource, &spare, false)).await {
            Ok(()) => "the old one was put back".to_owned(),
            Err(second) => {
                format!("the old one was deleted and could not be put back: {second}")
            }
        };
        Err(Failure::new(
            error.reason,
            format!("the new one was refused: {error}; {fate}"),
        ))
    }

    /// What else would be lost. It is the stored object that is deleted, so that counts too.
    async fn obstacle(
        self,
        step: &Step,
        live: &Live,
        old: &Value,
    ) -> Result<Option<&'static str>, ApiError> {
        let why = recreate::obstacle(old).or(recreate::obstacle(&step.wanted.manifest.open()));
        if why.is_some() || !live.resource.kind.is_custom() {
            return Ok(why);
        }
        let owned = |claim: Stub| {
            claim
                .metadata
                .owner_references
                .iter()
                .any(|owner| owner.uid == live.uid())
                .then_some(())
        };
        let claims = self.context.cluster.list_mapped(
            Kind::VolumeClaim.resource(),
            &live.metadata.namespace,
            "",
            owned,
        );
        Ok((!claims.await?.is_empty()).then_some(TAKES_CLAIMS))
    }

    /// A create is checked by other rules than an update. A refusal counts unless the old object causes it.
    async fn check_create(
        self,
        step: &Step,
        resource: &Resource,
        old: &Value,
    ) -> Result<(), Failure> {
        let new = self.outgoing(step, None);
        if let Err(error) = self.post(resource, &new, true).await {
            let is_for_the_old_one = match &error.refusal {
                Refusal::Stale | Refusal::Allocated => true,
                Refusal::OverQuota(wanted) => match self.post(resource, old, true).await {
                    Err(ApiError {
                        refusal: Refusal::OverQuota(freed),
                        ..
                    }) => fits(wanted, &freed),
                    _ => false,
                },
                _ => self.is_early(&error, resource) && !self.context.writes(),
            };
            if !is_for_the_old_one {
                return Err(error.into());
            }
        }
        let asked = &recreate::allocations(&new) - &recreate::allocations(old);
        if !resource.kind.is(Kind::Service) || asked.is_empty() {
            return Ok(());
        }
        let holds = |service: Value| {
            let taken = recreate::allocations(&service);
            Some(format!(
                "{} is already allocated to {}",
                asked.intersection(&taken).next()?,
                service.reference()
            ))
        };
        for namespace in ["", &step.object().namespace] {
            if let Ok(mut holders) = self
                .context
                .cluster
                .list_mapped(resource, namespace, "", holds)
                .await
            {
                return holders
                    .pop()
                    .map_or(Ok(()), |held| Err(Failure::new(Reason::Invalid, held)));
            }
        }
        Ok(())
    }

    async fn post(
        self,
        resource: &Resource,
        object: &Value,
        dry_run: bool,
    ) -> Result<(), ApiError> {
        let cluster = &self.context.cluster;
        let manager = self.instance.manager();
        let created =
            cluster.create::<Stub>(resource, object, Write::by(&manager).dry_run(dry_run));
        created.await.map(drop)
    }
}

/// Whether the new object's requests fit once the old one's are freed.
fn fits(wanted: &BTreeMap<String, Quota>, freed: &BTreeMap<String, Quota>) -> bool {
    let room = |name: &String, quota: &Quota| {
        let [requested, used, limited, freed] = [
            &quota.requested,
            &quota.used,
            &quota.limited,
            &freed.get(name)?.requested,
        ]
        .map(|text| Quantity::from(text.clone()));
        Some(used.plus(requested) <= limited.plus(freed))
    };
    wanted
        .iter()
        .all(|(name, quota)| room(name, quota) == Some(true))
}

async fn outlasting_quota<T, F: Future<Output = Result<T, ApiError>>>(
    create: impl Fn() -> F,
) -> Result<T, ApiError> {
    let started = Instant::now();
    loop {
        match create().await {
            Err(ApiError {
                refusal: Refusal::OverQuota(_),
                ..
            }) if started.elapsed() < QUOTA_LAG => {}
            outcome => return outcome,
        }
        sleep(QUOTA_PAUSE).await;
    }
}
