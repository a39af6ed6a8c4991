//! Puts the whole cluster in auto mode, or takes it out, and sees that take effect.

use serde_json::{Value, json};

use super::binding::{Binder, MANAGER, outlast_caches, wait_unless_seen};
use crate::{
    cluster::{ApiError, Patch, Propagation, Write},
    model::{
        ClusterMode, Failure, Kind, RBAC_GROUP, Reason, Stub,
        names::{AUTO_LABEL, FALLBACK_LABEL, SETTINGS_CONFIG_MAP, SYSTEM_NAMESPACE},
    },
    tag::{self, NamespaceLabels},
};

/// The name of the server's ServiceAccount, and of the ClusterRole that `install` gives it.
const SERVER: &str = "earmark";
/// The ClusterRole and its binding that let the server tag what Kubernetes sends to no webhook.
const GRANT: &str = "earmark-cluster-auto";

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
        let mut warnings = Vec::new();
        if is_on {
            // No rights are granted for a switch that the caller cannot set.
            self.write_switch(mode, true).await?;
            if let Err(error) = self.grant().await {
                warnings.push(format!(
                    "cannot let the server tag webhook configurations and admission policies, so only `earmark audit -A --fix` will: {error}"
                ));
            }
        }
        self.write_switch(mode, false).await?;
        if !is_on && let Err(error) = self.revoke().await {
            warnings.push(format!(
                "cannot delete the ClusterRole and ClusterRoleBinding {GRANT}: {error}"
            ));
        }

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

    async fn write_switch(&self, mode: ClusterMode, dry_run: bool) -> Result<(), Failure> {
        let is_on = mode.auto;
        let mut labels = json!({AUTO_LABEL: is_on.then_some("true")});
        if mode.fallback || !is_on {
            labels[FALLBACK_LABEL] = json!(mode.fallback.then_some("true"));
        }
        let patch = json!({"metadata": {"labels": labels}});
        let (patch, write) = (Patch::Merge(&patch), Write::by(MANAGER).dry_run(dry_run));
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

    /// The server's own ClusterRole is their owner, so they go when earmark is uninstalled.
    async fn grant(&self) -> Result<(), ApiError> {
        let roles = Kind::ClusterRole.resource();
        let owner = self.cluster.get::<Stub>(roles, "", SERVER).await?;
        let owners = owner.iter().map(|owner| {
            json!({"apiVersion": roles.api_version, "kind": roles.kind.kind, "name": SERVER, "uid": owner.metadata.uid})
        });
        let metadata = json!({
            "name": GRANT,
            "labels": {"app.kubernetes.io/name": SERVER},
            "ownerReferences": Value::from_iter(owners),
        });
        let kinds = tag::unreviewed_kinds();
        let role = json!({"rules": [{
            "apiGroups": [kinds[0].kind.group],
            "resources": kinds.each_ref().map(|resource| &resource.plural),
            "verbs": ["list", "watch", "patch"],
        }]});
        let binding = json!({
            "roleRef": {"apiGroup": RBAC_GROUP, "kind": roles.kind.kind, "name": GRANT},
            "subjects": [{"kind": "ServiceAccount", "name": SERVER, "namespace": SYSTEM_NAMESPACE}],
        });
        for (kind, mut object) in [
            (Kind::ClusterRole, role),
            (Kind::ClusterRoleBinding, binding),
        ] {
            let resource = kind.resource();
            let head = json!({"apiVersion": resource.api_version, "kind": resource.kind.kind, "metadata": metadata});
            json_patch::merge(&mut object, &head);
            (self
                .cluster
                .apply::<Stub>(resource, &object, Write::by(MANAGER)))
            .await?;
        }
        Ok(())
    }

    async fn revoke(&self) -> Result<(), ApiError> {
        for kind in [Kind::ClusterRoleBinding, Kind::ClusterRole] {
            let resource = kind.resource();
            (self
                .cluster
                .delete(resource, "", GRANT, json!({}), Propagation::Background))
            .await?;
        }
        Ok(())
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
