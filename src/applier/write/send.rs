//! The requests that carry one object's manifest.

use std::time::Duration;

use backon::{ConstantBuilder, Retryable};
use serde_json::Value;
use tokio::time::Instant;

use crate::{
    applier::write::writer::Writer,
    cluster::{ApiError, Refusal, Shape, Write},
    model::{ObjectExt, Resource},
    plan::{redact::diff::Difference, write::step::Step},
};

/// How long the API server's own caches may lag behind an earlier stage.
const LAG: Duration = Duration::from_secs(5);
const LAG_PAUSE: Duration = Duration::from_millis(100);
/// How often a controller's write of the status may get ahead of a replace.
const STATUS_RACES: usize = 20;

#[derive(Clone, Copy, PartialEq)]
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
    dry_run: bool,
    /// Whether earlier stages were really written, so that the API server's caches may lag behind.
    waits_out_lag: bool,
}

impl<'a> Writer<'a> {
    pub fn sender(self, step: &'a Step, resource: &'a Resource, manager: &'a str) -> Sender<'a> {
        Sender {
            writer: self,
            step,
            resource,
            manager,
            dry_run: false,
            waits_out_lag: true,
        }
    }
}

impl Sender<'_> {
    pub fn dry(self) -> Self {
        Self {
            dry_run: true,
            ..self
        }
    }

    pub fn without_waiting(self) -> Self {
        Self {
            waits_out_lag: false,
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
        let mut write = Write::by(self.manager).dry_run(self.dry_run);
        if !self.writer.plan.is_lenient {
            write = write.strict();
        }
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
                && self.waits_out_lag
                && started.elapsed() < LAG
                && self
                    .writer
                    .plan
                    .is_early(&error.refusal, self.step.object())
        };
        let pauses = ConstantBuilder::new().with_delay(LAG_PAUSE);
        send.retry(pauses.without_max_times())
            .when(is_lagging)
            .await
    }

    /// Provided that nothing but the status has changed since `live` was read.
    pub async fn replace(self, mut object: Value, live: &Value) -> Result<Value, ApiError> {
        for _ in 0..STATUS_RACES {
            let stale = match self.send(Verb::Replace, &object).await {
                Err(error) if error.refusal == Refusal::Stale || error.is_not_found() => error,
                outcome => return outcome,
            };
            let now = self.get().await?;
            if now.uid() != live.uid() || !Difference::is_none_between(live, &now) {
                return Err(stale);
            }
            let version = now.text("/metadata/resourceVersion");
            object.put(&["metadata", "resourceVersion"], version);
            if let Some(status) = now.get("status") {
                object.put(&["status"], status.clone());
            }
        }
        Err(ApiError::refused(Refusal::Stale, "it keeps changing"))
    }

    /// An apply, or a plain create of what only that takes, such as a list with a repeated key.
    pub async fn create(self, object: &mut Value) -> Result<Value, ApiError> {
        // No stored object has this version, and an apply that creates ignores it.
        object.put(&["metadata", "resourceVersion"], "1");
        let applied = self.send(Verb::Apply, object).await;
        object.take_out(&["metadata", "resourceVersion"]);
        match applied {
            Err(refused) if refused.refusal == Refusal::SchemaMismatch => {
                let created = self.send(Verb::Create, object).await;
                created.map_err(|error| error.unless_malformed(refused))
            }
            outcome => outcome,
        }
    }
}
