//! A release's Secrets. Helm finds them by the label `owner=helm`, so to retire them is to change that
//! label. They are never deleted: they are the way back to Helm.

use futures::future::join_all;
use serde_json::{Value, json};

use super::release::{self, HelmRevision};
use crate::{
    cluster::{ApiError, Cluster, Patch, Write},
    model::marks::{HELM_OWNER, HELM_STORAGE_PREFIX},
    model::{Failure, InstanceId, Kind, Metadata, ObjectExt, Reason, Stub, names::MOVE_MANAGER},
};

const RETIRED_OWNER: &str = "earmark";
/// The ID of the instance that took the release over.
pub const RETIRED_BY: &str = "earmark.dev/retired-by";

pub struct Storage {
    name: String,
    namespace: String,
    /// Those that Helm still sees, oldest first.
    secrets: Vec<Metadata>,
    /// The others: each one's name, and the instance that retired it.
    pub retired: Vec<(String, String)>,
}

impl Storage {
    /// `name` is a valid release name, and so safe in a selector.
    pub async fn list(cluster: &Cluster, namespace: &str, name: &str) -> Result<Self, Failure> {
        let (key, helm) = HELM_OWNER;
        let selector = format!("name={name},{key} in ({helm},{RETIRED_OWNER})");
        let own = |Stub { metadata }| {
            Some(metadata).filter(|secret| secret.name.starts_with(HELM_STORAGE_PREFIX))
        };
        let all = cluster.list_mapped(Kind::Secret.resource(), namespace, &selector, own);
        let (mut secrets, retired): (Vec<_>, Vec<_>) =
            (all.await?.into_iter()).partition(|secret| secret.label(key) == Some(helm));
        secrets.sort_by_key(release::number);
        let with_retirer =
            |secret: &Metadata| Some((secret.name.clone(), secret.label(RETIRED_BY)?.to_owned()));
        Ok(Self {
            name: name.to_owned(),
            namespace: namespace.to_owned(),
            retired: retired.iter().filter_map(with_retirer).collect(),
            secrets,
        })
    }

    /// Whether Helm knows no such release.
    pub fn is_empty(&self) -> bool {
        self.secrets.is_empty()
    }

    /// The revision that Helm would upgrade from, and then those that failed since.
    pub async fn read_current(&self, cluster: &Cluster) -> Result<Vec<HelmRevision>, Failure> {
        let current = &self.secrets[self.current()?..];
        self.read(cluster, current).await.into_iter().collect()
    }

    /// Those before it that are among the last `count` of all.
    pub async fn read_earlier(
        &self,
        cluster: &Cluster,
        count: usize,
    ) -> Vec<Result<HelmRevision, Failure>> {
        let range = self.secrets.len().saturating_sub(count)..self.current().unwrap_or(0);
        self.read(cluster, self.secrets.get(range).unwrap_or_default())
            .await
    }

    async fn read(
        &self,
        cluster: &Cluster,
        secrets: &[Metadata],
    ) -> Vec<Result<HelmRevision, Failure>> {
        let mut reads = Vec::new();
        for Metadata { name, .. } in secrets {
            reads.push(async move {
                let secret = cluster.get::<Value>(Kind::Secret.resource(), &self.namespace, name);
                let secret = secret.await?.ok_or_else(moved_on)?;
                let revision = HelmRevision::decode(secret.text("/data/release"));
                revision.map_err(|failure| failure.about(secret.reference()))
            });
        }
        join_all(reads).await
    }

    /// Fails if the user may not make Secrets here, or may not retire these.
    pub async fn check_rights(&self, cluster: &Cluster, id: &InstanceId) -> Result<(), Failure> {
        let write = Write::by(MOVE_MANAGER).dry_run(true);
        let probe = json!({"metadata": {"generateName": "earmark-", "namespace": self.namespace}});
        let made = cluster.create::<Stub>(Kind::Secret.resource(), &probe, write);
        if let Err(error) = made.await
            && error.is_forbidden()
        {
            return Err(Failure::from(error).about("no revision can be stored"));
        }
        let secret = &self.secrets[self.current()?];
        let retired = self.relabel(cluster, secret, &retirement(id), write).await;
        retired.map_err(|error| Failure::from(error).about("its Secrets cannot be retired"))
    }

    /// Hides the release from Helm, unless Helm has worked on it since it was listed.
    pub async fn retire(
        &self,
        cluster: &Cluster,
        id: &InstanceId,
        label_key: &str,
    ) -> Result<(), Failure> {
        let now = Self::list(cluster, &self.namespace, &self.name).await?;
        let latest = |storage: &Self| {
            let secret = storage.secrets.last()?;
            Some((secret.uid.clone(), release::status(secret).to_owned()))
        };
        if now.is_empty() {
            return Ok(());
        } else if latest(&now) != latest(self) {
            return Err(moved_on());
        }
        // The current one goes last, so that a rerun after a kill finds it.
        let (mut secrets, write) = (Vec::from_iter(&now.secrets), Write::by(MOVE_MANAGER));
        secrets[now.current()?..].rotate_left(1);
        for secret in secrets {
            if secret.label(label_key).is_some() {
                // They are no part of the instance. A bound namespace refuses this, and keeps its label.
                let untagged = json!({"metadata": {"labels": {label_key: null}}});
                let _ = self.relabel(cluster, secret, &untagged, write).await;
            }
            self.relabel(cluster, secret, &retirement(id), write)
                .await?;
        }
        Ok(())
    }

    fn current(&self) -> Result<usize, Failure> {
        release::current(&self.secrets).map_err(|cause| Failure::refusal(Reason::Conflict, cause))
    }

    async fn relabel(
        &self,
        cluster: &Cluster,
        secret: &Metadata,
        patch: &Value,
        write: Write<'_>,
    ) -> Result<(), ApiError> {
        let (secrets, patch) = (Kind::Secret.resource(), Patch::Merge(patch));
        let patched = cluster.patch::<Stub>(secrets, &self.namespace, &secret.name, patch, write);
        patched.await.map(drop)
    }
}

/// The annotation keeps even `delete --labelled` away from them.
fn retirement(id: &InstanceId) -> Value {
    json!({"metadata": {
        "labels": {HELM_OWNER.0: RETIRED_OWNER, RETIRED_BY: id},
        "annotations": {"helm.sh/resource-policy": "keep"},
    }})
}

fn moved_on() -> Failure {
    Failure::new(
        Reason::Conflict,
        "Helm has changed it meanwhile: stop what still runs Helm, then run the command again",
    )
}
