//! An instance's revisions.

use serde_json::Value;

use crate::{
    cluster::Cluster,
    model::{Failure, InstanceId, ObjectExt, Packed, record::Record},
    plan::{
        record::{history, values},
        redact::secret,
    },
    store::{record, revision},
};

pub async fn record(
    cluster: &Cluster,
    namespace: &str,
    id: &InstanceId,
) -> Result<Record, Failure> {
    let stored = record::load(cluster, namespace, id).await?;
    Ok(stored.ok_or_else(|| record::absent(namespace, id))?.record)
}

/// One revision's manifests, with Secrets masked.
pub async fn manifests(
    cluster: &Cluster,
    record: &Record,
    number: u64,
) -> Result<Vec<Value>, Failure> {
    let revision = revision::load(cluster, record, history::find(record, number)?).await?;
    let mut manifests: Vec<_> = revision.manifests.iter().map(Packed::open).collect();
    for manifest in &mut manifests {
        if manifest.group_kind().is_secret() {
            secret::mask(None, Some(manifest));
        }
        secret::mask_copies(manifest, &Value::Null, "");
    }
    Ok(manifests)
}

/// The user's values and the chart's notes, of this revision or of the one whose values count.
pub async fn values_and_notes(
    cluster: &Cluster,
    record: &Record,
    number: Option<u64>,
) -> Result<(Value, String), Failure> {
    let lacking = || history::no_such_revision(record, "such revision with a chart's values");
    let info = match number {
        Some(number) => history::find(record, number)?,
        None => values::source(record).ok_or_else(lacking)?,
    };
    let release = revision::load(cluster, record, info)
        .await?
        .release
        .ok_or_else(lacking)?;
    Ok((
        release.values.ok_or_else(lacking)?.given.into(),
        release.notes,
    ))
}
