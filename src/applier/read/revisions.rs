//! Reads the revisions that a plan needs.

use futures::future::join_all;

use crate::{
    applier::context::Context,
    model::{
        Failure, Kind, Stub,
        record::Record,
        revision::{Revision, RevisionInfo},
    },
    plan::{
        bundle::Input,
        record::{helm_import::HelmImport, history},
    },
    store::revision,
};

/// A revision as the input of a run.
pub async fn input(
    context: &Context<'_>,
    record: &Record,
    info: &RevisionInfo,
) -> Result<Input, Failure> {
    let revision = context
        .unless_stopped(revision::load(&context.cluster, record, info))
        .await?;
    Ok(history::input(
        history::without_far_secrets(revision, &record.namespace),
        info,
    ))
}

/// Each of these revisions, or why it cannot be read. Those of `import` are not stored yet.
pub async fn read_all(
    context: &Context<'_>,
    record: &Record,
    all: &[RevisionInfo],
    import: Option<&HelmImport>,
) -> Vec<Result<Revision, Failure>> {
    let mut reads = Vec::new();
    for info in all {
        let mut imported = import.iter().flat_map(|import| &import.revisions);
        let imported = imported.find(|(own, _)| own.revision == info.revision);
        reads.push(async move {
            match imported {
                Some((_, content)) => Ok(content.clone()),
                None => revision::load(&context.cluster, record, info).await,
            }
        });
    }
    join_all(reads).await
}

/// A random text that keeps a plan's digest from giving away a Secret's value. Only those who may read
/// Secrets know a revision's UID. Before the first revision, another UID of the namespace stands in.
pub async fn digest_key(
    context: &Context<'_>,
    stored: Option<&Record>,
) -> Result<Option<String>, Failure> {
    if let Some(record) = stored
        && let Some(info) = record.revisions.last()
        && let Some(uid) = revision::uid(&context.cluster, record, info).await?
    {
        return Ok(Some(uid));
    }
    let config_maps = Kind::ConfigMap.resource();
    let root_ca = context
        .cluster
        .get::<Stub>(config_maps, &context.namespace, "kube-root-ca.crt");
    Ok(root_ca.await?.map(|root_ca| root_ca.metadata.uid))
}
