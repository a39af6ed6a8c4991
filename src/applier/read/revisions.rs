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
        record::{
            history,
            values::{self, Last},
        },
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

/// Helm's revisions, which a takeover has yet to store.
type Imported<'a> = &'a [(RevisionInfo, Revision)];

async fn read(
    context: &Context<'_>,
    record: &Record,
    info: &RevisionInfo,
    imported: Imported<'_>,
) -> Result<Revision, Failure> {
    match imported
        .iter()
        .find(|(own, _)| own.revision == info.revision)
    {
        Some((_, content)) => Ok(content.clone()),
        None => revision::load(&context.cluster, record, info).await,
    }
}

/// Each of these revisions, or why it cannot be read.
pub async fn read_all(
    context: &Context<'_>,
    record: &Record,
    all: &[RevisionInfo],
    imported: Imported<'_>,
) -> Vec<Result<Revision, Failure>> {
    let reads: Vec<_> = all
        .iter()
        .map(|info| read(context, record, info, imported))
        .collect();
    join_all(reads).await
}

/// A revision that is forbidden or damaged leaves them unknown, and an outage is an error.
pub async fn last_values(
    context: &Context<'_>,
    record: &Record,
    imported: Imported<'_>,
) -> Result<Last, Failure> {
    let mut revision = None;
    if let Some(info) = values::source(record) {
        match context
            .unless_stopped(read(context, record, info, imported))
            .await
        {
            Err(failure) if failure.is_outage() => return Err(failure),
            read => revision = read.ok(),
        }
    }
    Ok(values::last(record, revision))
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
