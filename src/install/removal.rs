//! Uninstalling. Labels, bindings and records stay.

use serde_json::{Value, json};
use tokio::time::Instant;

use super::{
    Installation, manifests,
    plan::KEY_HOLDER,
    repairer,
    setup::{delete, poll_until},
};
use crate::{
    cluster::{Cluster, Gaps, Scope},
    model::{
        Failure, Kind, Live, ObjectExt, Resource, Stub,
        names::{LABEL_KEY_ANNOTATION, SYSTEM_NAMESPACE},
        namespace_defaults,
    },
    pki::SECRET,
};

/// Deletes what `install` and the server made, the registration first, and tells `deleted` of each
/// object that was there. Returns why the namespace is still there, if it is.
pub async fn uninstall(
    cluster: &Cluster,
    deadline: Instant,
    deleted: impl Fn(&Value),
) -> Result<Option<String>, Failure> {
    let any_group = [String::new()].into();
    let mut objects = manifests::objects(&Installation::default(), "", &any_group)?;
    // It goes after the ConfigMap, without which a running server does not make it again.
    objects.insert(1, json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": SECRET, "namespace": SYSTEM_NAMESPACE}}));
    let is_gone = || async {
        Ok(cluster
            .get::<Stub>(&Resource::namespaces(), "", SYSTEM_NAMESPACE)
            .await?
            .is_none())
    };
    for object in objects.iter().rev() {
        // The repairer goes before the role that owns it, so that its fence goes last.
        if object.group_kind().is(Kind::Deployment) {
            repairer::remove(cluster, &deleted).await?;
        }
        let resource = manifests::resource_of(object);
        if cluster
            .get::<Stub>(&resource, object.namespace(), object.name())
            .await?
            .is_none()
        {
            continue;
        }
        if resource == Resource::namespaces()
            && let Some(reason) = reason_to_keep_namespace(cluster).await?
        {
            return Ok(Some(format!(
                "kept the namespace {SYSTEM_NAMESPACE}: {reason}"
            )));
        }
        delete(cluster, object).await?;
        deleted(object);
    }
    let is_gone = poll_until(deadline, is_gone).await?;
    Ok((!is_gone).then(|| format!("the namespace {SYSTEM_NAMESPACE} is still being deleted")))
}

/// The label key of the installation, even if only a ClusterRole still has it.
pub async fn installed_label_key(cluster: &Cluster) -> Option<String> {
    if let Ok(Some(settings)) = cluster.stored_settings().await {
        return Some(settings.resolve().label_key);
    }
    let holder = cluster.get::<Stub>(Kind::ClusterRole.resource(), "", KEY_HOLDER);
    let holder = holder.await.ok()??.metadata;
    Some(holder.annotation(LABEL_KEY_ANNOTATION)?.to_owned())
}

async fn reason_to_keep_namespace(cluster: &Cluster) -> Result<Option<String>, Failure> {
    let catalog = cluster.discover().await?;
    let kinds = catalog.stored().filter(|resource| resource.namespaced);
    let scan = cluster
        .scan(
            &kinds.collect::<Vec<_>>(),
            &Scope::namespace(SYSTEM_NAMESPACE),
            "",
        )
        .await;
    let mut gaps = Gaps::of(&catalog);
    let held = scan.partial(&mut gaps);
    let defaults = namespace_defaults(held.iter());
    let is_kept = |found: &&Live| !defaults.contains(found.uid()) && is_foreign(found);
    if let Some(found) = held.iter().find(is_kept) {
        return Ok(Some(format!("it holds {}", found.reference())));
    }
    let unknown = gaps.names().into_iter().next();
    Ok(unknown.map(|what| format!("cannot tell whether it holds objects of {what}")))
}

fn is_foreign(found: &Live) -> bool {
    let metadata = &found.metadata;
    let is_ours = |name: &str| name == "earmark" || name == repairer::REPAIRER;
    let is_automatic = found.kind() == Kind::Endpoints && is_ours(&metadata.name);
    let is_the_servers = metadata.controller().is_some()
        && metadata
            .label("app.kubernetes.io/name")
            .is_some_and(is_ours);
    !is_automatic && !is_the_servers && !metadata.is_terminating()
}
