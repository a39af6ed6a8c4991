//! Deleting an object and making it again, where only a new one can take a change. Nothing is deleted
//! that is known not to come back, and if it does not all the same, the old one is put back.

use std::{sync::Arc, time::Duration};

use backon::{ConstantBuilder, Retryable};
use serde_json::Value;

use crate::{
    applier::{
        delete,
        read::lookup,
        write::{update::Written, writer::Writer},
    },
    bundle::strip_server_fields,
    cluster::{ApiError, Refusal, Write},
    model::{Failure, Kind, Live, ObjectExt, Reason, Resource, Stub},
    plan::{
        event::Action,
        remove::deletion::{DeleteReason, Deletion},
        update::recreate,
        write::{
            ownership,
            step::{Current, Step},
        },
    },
};

/// A quota may go on counting an object for 30 s after it has gone.
const QUOTA_TRIES: usize = 150;
const QUOTA_PAUSE: Duration = Duration::from_millis(200);

impl Writer<'_> {
    /// Returns the live object if a new one is both the cure for an update's `error` and allowed.
    pub async fn check_recreate(
        self,
        step: &Step,
        resource: &Arc<Resource>,
        current: &Current,
        error: ApiError,
    ) -> Result<Live, Failure> {
        let refused = |cure: &str| {
            Failure::from(ApiError {
                message: format!("{error}; {cure}"),
                ..error.clone()
            })
        };
        let live = lookup::get::<Value>(&self.context.cluster, resource, step.object()).await?;
        let Some(live) = live.filter(|live| live.uid() == current.uid) else {
            return Err(refused("it was replaced meanwhile: try again"));
        };
        let old = live.detail.as_ref().unwrap_or(&Value::Null);
        let owns_claims = self.owns_claims(&live).await?;
        recreate::check(step, old, owns_claims, self.options).map_err(|why| refused(&why))?;
        let checked = self.check_create(step, resource, old).await;
        checked.map_err(|failure| {
            failure.about("it was not recreated, since the new one would be refused")
        })?;
        Ok(live)
    }

    pub async fn recreate(
        self,
        step: &Step,
        resource: &Arc<Resource>,
        current: &Current,
        error: ApiError,
    ) -> Result<Written, Failure> {
        let live = &self
            .check_recreate(step, resource, current, error.clone())
            .await?;
        let deletion = Deletion::new(live, DeleteReason::Replaced);
        let deleted =
            delete::delete_and_wait(self.context, &deletion, &self.instance.record, self.options)
                .await;
        if let Err(why) =
            deleted.map_err(|failure| failure.about("the old one is being deleted"))?
        {
            return Err(Failure::new(
                error.reason,
                format!("{error}; it stays, since {why}"),
            ));
        }
        let error = match outlasting_quota(|| self.create(step, resource)).await {
            Ok(written) => return Ok(written),
            // The reply was lost, or someone else was quicker.
            Err(error) if error.refusal == Refusal::Stale => {
                let made =
                    lookup::get::<Stub>(&self.context.cluster, resource, step.object()).await?;
                let made =
                    made.filter(|made| ownership::is_member(&made.metadata, &self.instance.record));
                let stored = made.ok_or(error)?.metadata;
                return Ok(Written {
                    action: Action::Created,
                    stored,
                    is_stamped: false,
                    is_rewritten: false,
                });
            }
            Err(error) => error,
        };
        let old = live.detail.as_ref().unwrap_or(&Value::Null);
        let mut spare = old.clone();
        strip_server_fields(&mut spare);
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

    async fn owns_claims(self, live: &Live) -> Result<bool, ApiError> {
        if !live.resource.kind.is_custom() {
            return Ok(false);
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
        Ok(!claims.await?.is_empty())
    }

    /// A create is checked by other rules than an update. A refusal counts unless the old object causes it.
    pub async fn check_create(
        self,
        step: &Step,
        resource: &Resource,
        old: &Value,
    ) -> Result<(), Failure> {
        let new = self.outgoing(step, resource, None);
        let old = &mut old.clone();
        strip_server_fields(old);
        if let Err(error) = self.post(resource, &new, true).await {
            let is_for_the_old_one = match &error.refusal {
                Refusal::Stale | Refusal::Allocated => true,
                Refusal::OverQuota(wanted) => match self.post(resource, old, true).await {
                    Err(ApiError {
                        refusal: Refusal::OverQuota(freed),
                        ..
                    }) => recreate::fits(wanted, &freed),
                    _ => false,
                },
                _ => false,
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

async fn outlasting_quota<T, F: Future<Output = Result<T, ApiError>>>(
    create: impl Fn() -> F,
) -> Result<T, ApiError> {
    let pauses = ConstantBuilder::new()
        .with_delay(QUOTA_PAUSE)
        .with_max_times(QUOTA_TRIES);
    let is_counted = |error: &ApiError| matches!(error.refusal, Refusal::OverQuota(_));
    create.retry(pauses).when(is_counted).await
}
