//! Reads the revisions that a plan needs.

use std::collections::HashMap;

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
            helm_import, history,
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

/// The history that a plan starts from, and those of its revisions that need no request.
pub struct History {
    pub record: Record,
    at_hand: HashMap<u64, Revision>,
}

impl History {
    pub fn of(record: Record) -> Self {
        let at_hand = HashMap::new();
        Self { record, at_hand }
    }

    /// Adds Helm's revisions, which a takeover has yet to store.
    pub fn import(&mut self, release: &str, revisions: &[(RevisionInfo, Revision)]) {
        helm_import::enter_revisions(&mut self.record, release, revisions);
        let numbered =
            |(info, content): &(RevisionInfo, Revision)| (info.revision, content.clone());
        self.at_hand.extend(revisions.iter().map(numbered));
    }

    pub async fn read(
        &self,
        context: &Context<'_>,
        info: &RevisionInfo,
    ) -> Result<Revision, Failure> {
        match self.at_hand.get(&info.revision) {
            Some(content) => Ok(content.clone()),
            None => revision::load(&context.cluster, &self.record, info).await,
        }
    }

    /// A revision that is forbidden or damaged leaves them unknown, and an outage is an error.
    pub async fn last_values(&mut self, context: &Context<'_>) -> Result<Last, Failure> {
        let mut last = None;
        if let Some(info) = values::source(&self.record) {
            match context.unless_stopped(self.read(context, info)).await {
                Ok(content) => last = Some(&*self.at_hand.entry(info.revision).or_insert(content)),
                Err(failure) if failure.is_outage() => return Err(failure),
                Err(_) => {}
            }
        }
        Ok(values::last(&self.record, last))
    }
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
