//! Puts the whole cluster in auto mode, or takes it out, and sees that take effect.

use serde_json::json;

use super::binding::{Binder, MANAGER, outlast_caches, wait_unless_seen};
use crate::{
    cluster::{Patch, Write},
    model::{
        ClusterMode, Failure, Kind, Reason, Stub,
        names::{AUTO_LABEL, FALLBACK_LABEL, SETTINGS_CONFIG_MAP, SYSTEM_NAMESPACE},
    },
    tag::NamespaceLabels,
};

impl Binder {
    /// Returns warnings. A fallback that is on stays on for as long as auto mode does.
    pub async fn set_cluster_mode(&self, mode: ClusterMode) -> Result<Vec<String>, Failure> {
        let is_on = mode.auto;
        if !self.is_installed {
            let message = "earmark is not installed in this cluster: run `earmark install` first";
            return match is_on {
                true => Err(Failure::refusal(Reason::NotFound, message)),
                false => Ok(Vec::new()),
            };
        }
        self.write_switch(mode).await?;

        let mut warnings = Vec::new();
        // A namespace shows that the entries have changed, and the cluster scope that the server has.
        let modes =
            [ClusterMode::from(!is_on), mode].map(|mode| NamespaceLabels::default().mode(mode));
        let follower = self.namespace_that_follows().await;
        for namespace in follower.iter().map(String::as_str).chain([""]) {
            let proof = self.confirm(&self.cluster, namespace, "the cluster's mode", &modes);
            warnings.extend(wait_unless_seen(proof.await?).await);
        }
        // For the replicas and API servers that no dry run has reached.
        outlast_caches().await;
        Ok(warnings)
    }

    async fn write_switch(&self, mode: ClusterMode) -> Result<(), Failure> {
        let is_on = mode.auto;
        let mut labels = json!({AUTO_LABEL: is_on.then_some("true")});
        if mode.fallback || !is_on {
            labels[FALLBACK_LABEL] = json!(mode.fallback.then_some("true"));
        }
        let patch = json!({"metadata": {"labels": labels}});
        let (patch, write) = (Patch::Merge(&patch), Write::by(MANAGER));
        let (resource, name) = (Kind::ConfigMap.resource(), SETTINGS_CONFIG_MAP);
        let patched = (self.cluster).patch::<Stub>(resource, SYSTEM_NAMESPACE, name, patch, write);
        match patched.await {
            Ok(_) => Ok(()),
            Err(error) if error.is_not_found() && !is_on => Ok(()),
            Err(error) if error.is_not_found() => Err(Failure::refusal(
                Reason::NotFound,
                format!("ConfigMap {SYSTEM_NAMESPACE}/{name} is missing: run `earmark install`"),
            )),
            Err(error) => Err(Failure::from(error).about("cannot change the cluster's mode")),
        }
    }

    /// A namespace that has no context of its own. None if the caller may not list them.
    async fn namespace_that_follows(&self) -> Option<String> {
        let follows = |Stub { metadata }| {
            let follows = NamespaceLabels::of(&metadata.labels) == NamespaceLabels::default()
                && !metadata.is_terminating()
                && !self.settings.is_exempt(&metadata.name);
            follows.then_some(metadata.name)
        };
        let names = (self.cluster).list_mapped(Kind::Namespace.resource(), "", "", follows);
        names.await.ok()?.into_iter().next()
    }
}
