//! Making an existing object a member. Only its metadata changes.

use futures::{StreamExt, stream};
use serde_json::json;

use crate::{
    applier::{
        context::Context,
        read::lookup,
        write::{update::Written, writer::Writer},
    },
    cluster::{ApiError, MAX_IN_FLIGHT, Patch, Write},
    model::{
        Failure, Live, Reason, Resource, Stub,
        names::MOVE_MANAGER,
        record::{Entry, Record},
    },
    plan::{
        event::Action,
        record::helm_import::HelmImport,
        write::{
            ownership,
            step::{Current, Step},
        },
    },
};

/// Controllers write status all the time, and each such write is a conflict.
const MOST_ATTEMPTS: usize = 10;

impl Writer<'_> {
    pub async fn join(
        self,
        step: &Step,
        resource: &Resource,
        current: &Current,
    ) -> Result<Written, ApiError> {
        let (record, settings) = (&self.instance.record, &self.instance.settings);
        let version = &current.seen.resource_version;
        let metadata = ownership::joining(&resource.kind, version, record, settings);
        let Stub { metadata } = self
            .amend(step, resource, current, metadata, MOVE_MANAGER)
            .await?;
        Ok(Written {
            action: Action::Configured,
            stored: metadata,
            is_stamped: false,
            is_rewritten: false,
        })
    }
}

/// Makes members of a Helm release's objects.
pub async fn release(
    context: &Context<'_>,
    import: &HelmImport,
    record: &Record,
) -> Result<(), Failure> {
    let mut joins = Vec::new();
    for entry in &import.entries {
        joins.push(join(context, import, record, entry));
    }
    let joins: Vec<_> = stream::iter(joins).buffered(MAX_IN_FLIGHT).collect().await;
    Failure::together(joins.into_iter().filter_map(Result::err).collect())
}

/// Does nothing to an object that has gone or changed hands.
async fn join(
    context: &Context<'_>,
    import: &HelmImport,
    record: &Record,
    Entry { object, uid, .. }: &Entry,
) -> Result<(), Failure> {
    let (cluster, resource) = (&context.cluster, context.catalog.describe(object));
    for _ in 0..MOST_ATTEMPTS {
        let live = lookup::get::<Stub>(cluster, &resource, object).await;
        let live = live.map_err(|failure| failure.about(object))?;
        let is_as_planned =
            |live: &Live| live.uid() == uid && import.is_free(&live.metadata, record);
        let Some(Live { metadata, .. }) = live.filter(is_as_planned) else {
            return Ok(());
        };
        let version = &metadata.resource_version;
        let joining = ownership::joining(&resource.kind, version, record, &context.settings);
        let patch = json!({"metadata": joining});
        let (patch, write) = (Patch::Merge(&patch), Write::by(MOVE_MANAGER));
        let patched =
            cluster.patch::<Stub>(&resource, &object.namespace, &object.name, patch, write);
        match patched.await {
            Ok(_) => return Ok(()),
            Err(error) if error.is_conflict() || error.is_not_found() => {}
            Err(error) => return Err(Failure::from(error).about(object)),
        }
    }
    let cause = "someone else keeps changing it: run the command again";
    Err(Failure::new(Reason::Conflict, cause).about(object))
}
