//! What earlier runs vouched for, as `plan::trust` names it. The list is an annotation on a Role
//! with no rules, because the `edit` role, which can write records and revisions, cannot write Roles.

use serde_json::json;

use super::record;
use crate::{
    cluster::{ApiError, Cluster, Propagation, Write},
    model::{Failure, RBAC_GROUP, Resource, Stub, record::Record},
};

const ANNOTATION: &str = "earmark.dev/vouched";
/// An object's annotations hold 256 KiB.
const MOST: usize = 8000;

fn roles() -> Resource {
    Resource::new(&format!("{RBAC_GROUP}/v1"), "Role", "roles", true)
}

/// The oldest first. For a user who may not read Roles, nothing is vouched for.
pub async fn load(cluster: &Cluster, record: &Record) -> Result<Vec<String>, Failure> {
    let name = Record::name(&record.instance);
    let role = match cluster
        .get::<Stub>(&roles(), &record.namespace, &name)
        .await
    {
        Err(error) if error.is_forbidden() => None,
        role => role?,
    };
    let metadata = role.unwrap_or_default().metadata;
    let tokens = metadata.annotation(ANNOTATION).unwrap_or_default();
    Ok(tokens.split_whitespace().map(str::to_owned).collect())
}

/// Returns whether the list holds them now. It does not for a user who may not write Roles.
pub async fn add(cluster: &Cluster, record: &Record, tokens: &[String]) -> Result<bool, Failure> {
    let mut all = load(cluster, record).await?;
    if tokens.iter().all(|token| all.contains(token)) {
        return Ok(true);
    }
    all.retain(|token| !tokens.contains(token));
    all.extend_from_slice(tokens);
    let newest = &all[all.len().saturating_sub(MOST)..];
    let role = json!({
        "apiVersion": roles().api_version,
        "kind": "Role",
        "metadata": {
            "name": Record::name(&record.instance),
            "namespace": record.namespace,
            "labels": record::labels(&record.instance),
            "annotations": {ANNOTATION: newest.join(" ")},
        },
    });
    match cluster
        .apply::<Stub>(&roles(), &role, Write::by("earmark"))
        .await
    {
        Ok(_) => Ok(true),
        Err(error) if error.is_transient() => Err(error.into()),
        Err(_) => Ok(false),
    }
}

pub async fn remove(cluster: &Cluster, record: &Record) -> Result<(), ApiError> {
    let (name, roles) = (Record::name(&record.instance), roles());
    let removal = cluster.delete(
        &roles,
        &record.namespace,
        &name,
        json!({}),
        Propagation::Background,
    );
    removal.await.map(drop)
}
