//! The writes of a move. Each holds only for the object as it was judged.

use serde_json::{Value, json};

use super::{Site, census::Node, steps::Step, traits::Labels};
use crate::{
    cluster::{ApiError, Patch, Write},
    model::{
        Failure, InstanceId, Kind, Metadata, ObjectExt, Reason, Stub,
        names::{MOVE_MANAGER, PENDING_MANAGER_PREFIX},
    },
    tag,
};

/// Controllers write status all the time, and each such write is a conflict.
const MOST_ATTEMPTS: usize = 10;
pub const NOT_STORED: &str = "an admission webhook or policy changed the label that was sent";

/// Writes the label, or for a step that is held the note in its place. False if the object has gone.
pub async fn step(site: &Site<'_>, node: &Node, step: &Step) -> Result<bool, Failure> {
    let to = step.to.as_ref();
    if step.hold.is_some() {
        return note(site, node, to).await;
    }
    let is_labelled = node.id(site.settings) == to.map(InstanceId::as_str);
    if !is_labelled && !label(site, node, to).await? {
        return Ok(false);
    }
    if node.pending.is_some() {
        return note(site, node, None).await;
    }
    Ok(true)
}

/// Notes the ID of a custom resource's children in its `managedFields`, or removes the note.
async fn note(site: &Site<'_>, node: &Node, id: Option<&InstanceId>) -> Result<bool, Failure> {
    let is_a_note = |entry: &Value| entry.text("/manager").starts_with(PENDING_MANAGER_PREFIX);
    for _ in 0..MOST_ATTEMPTS {
        let Some(live) = read(site, node).await? else {
            return Ok(false);
        };
        let mut entries = live.items("/metadata/managedFields").to_vec();
        entries.retain(|entry| !is_a_note(entry));
        entries.extend(id.map(|id| tag::pending_entry(id, live.text("/apiVersion"))));
        // The API server takes an empty list for no change, and this for an empty list.
        if entries.is_empty() {
            entries.push(json!({}));
        }
        let version = live.text("/metadata/resourceVersion");
        let content = json!({"metadata": {"resourceVersion": version, "managedFields": entries}});
        match patch(site, node, Patch::Merge(&content)).await {
            Ok(stored) if tag::pending_id(&stored).as_ref() == id => return Ok(true),
            Ok(_) => return Err(Failure::new(Reason::Conflict, NOT_STORED)),
            Err(error) if error.is_conflict() || error.is_not_found() => {}
            Err(error) => return Err(error.into()),
        }
    }
    Err(changed_meanwhile())
}

async fn label(site: &Site<'_>, node: &Node, to: Option<&InstanceId>) -> Result<bool, Failure> {
    let (key, seen) = (&site.settings.label_key, &node.item.metadata);
    let wanted = to.map(InstanceId::as_str);
    let mut version = seen.resource_version.clone();
    let mut labels = json!(defaulted_labels(node).filter(|_| to.is_none()));
    labels.put(&[key], wanted);
    for _ in 0..MOST_ATTEMPTS {
        let content = json!({"metadata": {"resourceVersion": version, "labels": labels}});
        match patch(site, node, Patch::Merge(&content)).await {
            Ok(stored) if stored.label(key) == wanted => return Ok(true),
            Ok(_) => return Err(Failure::new(Reason::Conflict, NOT_STORED)),
            Err(error) if error.is_conflict() || error.is_not_found() => {}
            Err(error) => return Err(error.into()),
        }
        let Some(live) = read(site, node).await? else {
            return Ok(false);
        };
        match live.label(key) {
            // A Service's slices follow it by themselves.
            id if id == wanted => return Ok(true),
            id if id != seen.label(key) => break,
            _ => version = live.text("/metadata/resourceVersion").to_owned(),
        }
    }
    Err(changed_meanwhile())
}

/// Left without labels, these kinds take their template's, and would take its ID with them.
fn defaulted_labels(node: &Node) -> Option<&Labels> {
    let is_defaulted = matches!(node.item.kind(), Kind::Job | Kind::ReplicationController);
    let (_, labels) = node.item.detail.as_ref()?.templates.first()?;
    (is_defaulted && node.item.metadata.labels.len() == 1).then_some(labels)
}

/// False if the object has gone.
pub async fn templates(
    site: &Site<'_>,
    node: &Node,
    to: Option<&InstanceId>,
) -> Result<bool, Failure> {
    for _ in 0..MOST_ATTEMPTS {
        let Some(live) = read(site, node).await? else {
            return Ok(false);
        };
        let id = live.label(&site.settings.label_key);
        if id.filter(|id| !id.is_empty()) != to.map(InstanceId::as_str) {
            break;
        }
        let path = "/metadata/resourceVersion";
        let unchanged = json!({"op": "replace", "path": path, "value": live.text(path)});
        let edits = tag::rewrite_templates(&live, to, site.settings);
        let edits = edits.iter().map(|edit| json!(edit));
        let content = std::iter::once(unchanged).chain(edits).collect();
        match patch(site, node, Patch::Json(&content)).await {
            Ok(_) => return Ok(true),
            Err(error) if error.is_conflict() || error.is_not_found() => {}
            Err(error) => return Err(error.into()),
        }
    }
    Err(changed_meanwhile())
}

async fn patch(site: &Site<'_>, node: &Node, patch: Patch<'_>) -> Result<Metadata, ApiError> {
    let (resource, seen) = (&node.item.resource, &node.item.metadata);
    let write = Write::by(MOVE_MANAGER);
    let stored: Stub = (site.cluster)
        .patch(resource, &seen.namespace, &seen.name, patch, write)
        .await?;
    Ok(stored.metadata)
}

/// `None` if it has gone, even if another object has taken its name.
async fn read(site: &Site<'_>, node: &Node) -> Result<Option<Value>, ApiError> {
    let (resource, seen) = (&node.item.resource, &node.item.metadata);
    let live = site.cluster.get(resource, &seen.namespace, &seen.name);
    Ok(live.await?.filter(|live: &Value| live.uid() == seen.uid))
}

fn changed_meanwhile() -> Failure {
    let message = "someone else is changing it: run the command again";
    Failure::new(Reason::Conflict, message)
}
