//! Whether the Pods are those that the Deployment asks for. The old ones go on tagging while an
//! upgrade is stuck, so no dry run shows that.

use std::time::Duration;

use serde_json::Value;

use super::{Check, Finding};
use crate::{
    cluster::{ApiError, Cluster},
    install::{installation::SERVER, manifests::IMAGE_POINTER, readiness},
    model::{Kind, ObjectExt, names::SYSTEM_NAMESPACE},
};

const CHECK: Check = Check("rollout");
/// `helm upgrade --wait` returns a moment before the last old Pod is told to stop.
const PATIENCE: Duration = Duration::from_secs(3);

async fn deployment(cluster: &Cluster) -> Result<Option<Value>, ApiError> {
    (cluster.get(Kind::Deployment.resource(), SYSTEM_NAMESPACE, SERVER)).await
}

pub async fn has_a_ready_pod(cluster: &Cluster) -> bool {
    let deployment = deployment(cluster).await.ok().flatten().unwrap_or_default();
    deployment["status"]["readyReplicas"].as_u64() > Some(0)
}

pub async fn check(cluster: &Cluster) -> Finding {
    let deployment = match deployment(cluster).await {
        Ok(Some(deployment)) => deployment,
        Ok(None) => {
            return CHECK.failed(
                format!("Deployment {SYSTEM_NAMESPACE}/{SERVER} does not exist"),
                "run `earmark install --image IMAGE`",
            );
        }
        Err(error) => return CHECK.unknown(error.message),
    };
    let problem = problem(cluster, &deployment, CHECK).await;
    problem
        .unwrap_or_else(|| CHECK.ok(format!("every Pod runs {}", deployment.text(IMAGE_POINTER))))
}

/// Why one of earmark's Deployments has not rolled out.
pub(super) async fn problem(
    cluster: &Cluster,
    deployment: &Value,
    check: Check,
) -> Option<Finding> {
    let (name, image) = (deployment.name(), deployment.text(IMAGE_POINTER));
    if deployment["spec"]["replicas"] == 0 {
        let replicas = if name == SERVER { 2 } else { 1 };
        return Some(check.failed(
            format!("no Pod runs {image}: the Deployment is scaled to 0"),
            format!(
                "run `kubectl -n {SYSTEM_NAMESPACE} scale deployment {name} --replicas {replicas}`"
            ),
        ));
    }
    let not_ready = readiness::until_rolled_out(cluster, name, PATIENCE, &|_| {})
        .await
        .err()?;
    let causes: Vec<_> = not_ready.objects.into_iter().map(|(_, why)| why).collect();
    Some(check.failed(
        format!("{image} has not rolled out: {}", causes.join("; ")),
        format!(
            "see `kubectl -n {SYSTEM_NAMESPACE} get pods`. If the image is at fault, install one that works"
        ),
    ))
}
