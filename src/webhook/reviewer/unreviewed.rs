//! Kubernetes sends no webhook configuration or admission policy to a webhook. So these are watched,
//! and a new one gets the ID that its marks give a moment after it is stored.

use std::{collections::HashSet, sync::Arc, time::Duration};

use futures::StreamExt;
use kube::{
    core::ObjectMeta,
    runtime::watcher::{self, Event},
};
use serde_json::json;
use tokio::time::{Instant, sleep, timeout};

use super::{Reviewer, watched};
use crate::{
    cluster::{ApiError, Patch, Write},
    model::{Metadata, Resource, Stub, names::SERVER_MANAGER},
    tag,
};

const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(1);
/// The server has these rights only while the cluster is in auto mode.
const PAUSE_WITHOUT_RIGHTS: Duration = Duration::from_secs(600);
const PAUSE_AFTER_REFUSAL: Duration = Duration::from_secs(10);
const QUICK_RETRIES: u64 = 4;
const TIME_FOR_A_READ: Duration = Duration::from_secs(3);

pub async fn keep_tagging(reviewer: Arc<Reviewer>, resource: Resource) {
    let mut switch = reviewer.cluster_mode.subscribe();
    let resource = served(&reviewer, resource).await;
    let config = watcher::Config::default();
    let mut events = watched::metadata(&reviewer.reads.cluster, &resource, config);
    // The UIDs of those that are not new. Like any context, this one leaves what exists alone.
    let (mut known, mut listed) = (HashSet::new(), HashSet::new());
    let (mut has_listed, mut refusals) = (false, 0);
    while let Some(event) = events.next().await {
        let object = match event {
            Ok(Event::Init) => {
                listed.clear();
                continue;
            }
            Ok(Event::InitApply(object)) => {
                listed.extend(object.metadata.uid.clone());
                match has_listed {
                    true => object.metadata,
                    false => continue,
                }
            }
            Ok(Event::InitDone) => {
                (known, has_listed) = (std::mem::take(&mut listed), true);
                continue;
            }
            Ok(Event::Apply(object)) => object.metadata,
            Ok(Event::Delete(object)) => {
                known.remove(&object.metadata.uid.unwrap_or_default());
                continue;
            }
            Err(watcher::Error::InitialListFailed(kube::Error::Api(status)))
                if status.code == 403 =>
            {
                (has_listed, known) = (false, HashSet::new());
                let is_on = switch.borrow_and_update().auto;
                // The first refusal may only be the authorizer's cache, a moment behind the switch.
                refusals = if is_on { refusals + 1 } else { 0 };
                if refusals == QUICK_RETRIES {
                    tracing::warn!(kind = %resource.kind, "may not watch these to tag them: run `earmark bind cluster --auto` again");
                }
                let pause = match refusals {
                    0 => PAUSE_WITHOUT_RIGHTS,
                    1..QUICK_RETRIES => PAUSE_AFTER_FAILURE / 4,
                    _ => PAUSE_AFTER_REFUSAL,
                };
                let _ = timeout(pause, switch.changed()).await;
                continue;
            }
            Err(_) => {
                // Starting afresh makes a loss of rights show as a refused list.
                sleep(PAUSE_AFTER_FAILURE).await;
                let config = watcher::Config::default();
                events = watched::metadata(&reviewer.reads.cluster, &resource, config);
                continue;
            }
        };
        let object = marks_of(object);
        if known.contains(&object.uid) {
            continue;
        }
        match tag_one(&reviewer, &resource, &object).await {
            // The change that got in between is the next event.
            Err(error) if error.is_conflict() => continue,
            Err(error) if !error.is_not_found() => {
                tracing::warn!(kind = %resource.kind, name = object.name, %error, "cannot tag");
            }
            _ => {}
        }
        known.insert(object.uid);
    }
}

/// Waits until the cluster serves a kind, and returns it in the version that the cluster prefers.
async fn served(reviewer: &Reviewer, resource: Resource) -> Resource {
    if !resource.kind.kind.starts_with("MutatingAdmissionPolicy") {
        return resource;
    }
    loop {
        match reviewer.owners.resource(&resource.kind).await {
            Ok(Some(served)) => return Resource::clone(&served),
            Ok(None) => sleep(PAUSE_WITHOUT_RIGHTS).await,
            Err(_) => sleep(PAUSE_AFTER_REFUSAL).await,
        }
    }
}

async fn tag_one(
    reviewer: &Reviewer,
    resource: &Resource,
    object: &Metadata,
) -> Result<(), ApiError> {
    let Some(settings) = reviewer.loaded_settings() else {
        return Ok(());
    };
    let named = tag::marked_namespace(&resource.kind, object, &settings);
    let Some(named) = named.filter(|_| object.label(&settings.label_key).is_none()) else {
        return Ok(());
    };
    let deadline = Instant::now() + TIME_FOR_A_READ;
    let mode = reviewer.cluster_scope(&named, &settings, deadline).await;
    let Some((id, source)) = tag::expected_id(
        &resource.kind,
        object,
        &Default::default(),
        &mode,
        &settings,
    ) else {
        return Ok(());
    };
    let labels = json!({&settings.label_key: id});
    let patch = json!({"metadata": {"resourceVersion": object.resource_version, "labels": labels}});
    let (patch, write) = (Patch::Merge(&patch), Write::by(SERVER_MANAGER));
    let cluster = &reviewer.reads.cluster;
    (cluster.patch::<Stub>(resource, "", &object.name, patch, write)).await?;
    tracing::debug!(kind = %resource.kind, name = object.name, instance = %id, source = source.name(), "tagged");
    Ok(())
}

fn marks_of(object: ObjectMeta) -> Metadata {
    Metadata {
        name: object.name.unwrap_or_default(),
        uid: object.uid.unwrap_or_default(),
        resource_version: object.resource_version.unwrap_or_default(),
        labels: object.labels.unwrap_or_default(),
        annotations: object.annotations.unwrap_or_default(),
        ..Metadata::default()
    }
}
