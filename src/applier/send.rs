//! The requests that carry one object's manifest.

use std::time::Duration;

use backon::{ConstantBuilder, Retryable};
use serde_json::Value;
use tokio::time::Instant;

use crate::{
    applier::write::Writer,
    cluster::{ApiError, Refusal, Shape, Write},
    model::{ObjectExt, Resource},
    plan::write::step::Step,
};

/// How long the API server's own caches may lag behind an earlier stage.
const LAG: Duration = Duration::from_secs(5);
const LAG_PAUSE: Duration = Duration::from_millis(100);

#[derive(Clone, Copy)]
pub enum Verb {
    Apply,
    Create,
    Replace,
}

#[derive(Clone, Copy)]
pub struct Sender<'a> {
    pub writer: Writer<'a>,
    pub step: &'a Step,
    pub resource: &'a Resource,
    pub manager: &'a str,
    pub dry_run: bool,
}

impl Sender<'_> {
    pub fn dry(self) -> Self {
        Self {
            dry_run: true,
            ..self
        }
    }

    pub async fn get(self) -> Result<Value, ApiError> {
        let (cluster, object) = (&self.writer.context.cluster, self.step.object());
        let live = cluster.get(self.resource, &object.namespace, &object.name);
        (live.await?).ok_or_else(|| ApiError::refused(Refusal::Stale, "it was deleted meanwhile"))
    }

    pub async fn send<T: Shape>(self, verb: Verb, object: &Value) -> Result<T, ApiError> {
        let cluster = &self.writer.context.cluster;
        let write = Write::by(self.manager).dry_run(self.dry_run).strict();
        let send = || async {
            match verb {
                Verb::Apply => cluster.apply(self.resource, object, write).await,
                Verb::Create => cluster.create(self.resource, object, write).await,
                Verb::Replace => cluster.replace(self.resource, object, write).await,
            }
        };
        let started = Instant::now();
        // A create or a replace comes only after an apply, which has waited out the lag already.
        let is_lagging = |error: &ApiError| {
            matches!(verb, Verb::Apply)
                && self.writer.context.writes()
                && started.elapsed() < LAG
                && self.writer.is_early(error, self.resource)
        };
        let pauses = ConstantBuilder::new().with_delay(LAG_PAUSE);
        send.retry(pauses.without_max_times())
            .when(is_lagging)
            .await
    }

    /// An apply, or a plain create of what only that takes, such as a list with a repeated key.
    pub async fn create<T: Shape>(self, mut object: Value) -> Result<T, ApiError> {
        // No stored object has this version, and an apply that creates ignores it.
        object.put(&["metadata", "resourceVersion"], "1");
        let refused = match self.send(Verb::Apply, &object).await {
            Err(error) if error.refusal == Refusal::SchemaMismatch => error,
            outcome => return outcome,
        };
        object.take_out(&["metadata", "resourceVersion"]);
        let created = self.send(Verb::Create, &object).await;
        created.map_err(|error| error.unless_malformed(refused))
    }
}

impl Writer<'_> {
    /// Whether the refusal may only mean that the API server has not caught up with an earlier stage.
    pub fn is_early(self, error: &ApiError, resource: &Resource) -> bool {
        error.refusal == Refusal::LacksDependency
            || (error.is_about_content() && self.plan.changed_kinds.contains(&resource.kind))
    }
}
