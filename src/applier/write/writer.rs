//! What a write and its dry run share.

use std::{collections::HashMap, sync::Arc};

use serde_json::Value;
use tokio::sync::Semaphore;

use crate::{
    applier::{context::Context, read::lookup},
    cluster::ApiError,
    model::{Catalog, Failure, Metadata, ObjectExt, ObjectKey, Packed, Refusal, Resource, Stub},
    plan::{
        Plan,
        event::Event,
        options::Options,
        record::instance::Instance,
        update::edits,
        write::{
            intent, manifest,
            step::{Intent, Step},
        },
    },
};

/// How often an object may change hands under one write.
pub const RACES: usize = 8;
pub const MADE_AGAIN: &str = "made again";
/// A write holds several open copies of its object, so the densest are written a few at a time.
const MOST_OPEN_VALUES: u32 = 400_000;
static OPEN_VALUES: Semaphore = Semaphore::const_new(MOST_OPEN_VALUES as usize);

#[derive(Clone, Copy)]
pub struct Writer<'a> {
    pub context: &'a Context<'a>,
    pub plan: &'a Plan,
    pub options: &'a Options,
    pub instance: &'a Instance,
    pub catalog: &'a Catalog,
    /// The live objects that were read whole for the plan.
    pub bodies: &'a HashMap<ObjectKey, Packed>,
}

/// Does the work on a step's object once there is memory for it.
pub async fn with_room<T>(step: &Step, work: impl Future<Output = T>) -> T {
    let values = u32::try_from(step.wanted.manifest.values()).unwrap_or(u32::MAX);
    let _room = OPEN_VALUES.acquire_many(values.min(MOST_OPEN_VALUES)).await;
    work.await
}

pub fn event_of(step: &Step, outcome: Result<Event, Failure>) -> Event {
    let mut event = outcome.unwrap_or_else(|failure| Event::failed(step.object(), failure));
    event.change.hook = step.hook.as_ref().map(|run| run.event);
    event
}

pub fn keeps_changing() -> Failure {
    let error = ApiError::refused(
        Refusal::Stale,
        "someone else keeps changing or replacing it: try again",
    );
    error.into()
}

impl Writer<'_> {
    /// The manifest as it is sent.
    pub fn outgoing(self, step: &Step, resource: &Resource, live: Option<&Value>) -> Value {
        let (mut object, warnings) = self.instance.outgoing(&step.wanted, live, self.options);
        for warning in warnings {
            self.context.warn(format!("{}: {warning}", step.object()));
        }
        manifest::drop_nulls(&mut object);
        if step.hook.is_some() {
            manifest::keep_job_name(&mut object, step.wanted.manifest.head());
        }
        // The scope of a kind that was unknown at the start was only a guess.
        if !resource.namespaced {
            object.take_out(&["metadata", "namespace"]);
        }
        object
    }

    /// The step's intent, given the object as it is now.
    pub async fn decide(self, step: &Step, resource: &Arc<Resource>) -> Result<Intent, Failure> {
        let cluster = &self.context.cluster;
        let live = lookup::get::<Stub>(cluster, resource, step.object()).await?;
        let disowned =
            lookup::disowned(cluster, &self.instance.record, &Vec::from_iter(&live)).await;
        intent::decide(
            step,
            live.as_ref(),
            !disowned.is_empty(),
            self.instance,
            self.options,
        )
    }

    /// What becomes of an object that is not written.
    pub fn unwritten(self, step: &Step, intent: &Intent) -> Event {
        if let Intent::Unchanged(current) = intent {
            current
                .edits
                .iter()
                .for_each(|edit| self.context.warn(edit));
        }
        let event = intent.outcome(step, self.instance, self.options);
        event.unwrap_or_else(|| Event::skipped(step.object(), ""))
    }

    pub fn warn_of_edits(self, step: &Step, after: &Metadata) {
        for warning in edits::warnings(&step.wanted, after, &self.instance.manager()) {
            self.context.warn(warning);
        }
    }
}
