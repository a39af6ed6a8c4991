//! Whether readiness can be believed. A container without a probe counts as ready from the moment
//! that it starts, even if it is about to exit.

use std::{
    collections::{HashMap, HashSet},
    time::Duration,
};

use serde_json::Value;
use tokio::time::Instant;

use super::{Observation, descendants, family::count};
use crate::{
    cluster::Cluster,
    health::State,
    model::{Kind, ObjectExt, ObjectRef},
};

/// Long enough for the kubelet to report a container that exited at once.
const AFTER_START: Duration = Duration::from_secs(3);
const AFTER_CRASH: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct StabilityCheck {
    /// The workloads that were not ready at the last look.
    pending: HashSet<ObjectRef>,
    /// How long each doubted workload must stay ready, and since when it has been.
    held: HashMap<ObjectRef, (Duration, Option<Instant>)>,
    /// Whether Pods run on nodes here, once that is known.
    has_nodes: Option<bool>,
}

impl StabilityCheck {
    pub fn note_crash(&mut self, object: &ObjectRef) {
        if is_workload(object) {
            self.held.entry(object.clone()).or_default().0 = AFTER_CRASH;
        }
    }

    /// The objects that are ready, but have not been ready for long enough.
    pub async fn unstable(
        &mut self,
        cluster: &Cluster,
        seen: &[Observation<'_>],
    ) -> HashSet<ObjectRef> {
        let mut turned = Vec::new();
        for one in seen {
            let object = one.object;
            if !is_workload(object) || self.held.contains_key(object) {
                continue;
            }
            if one.health.state != State::Ready {
                self.pending.insert(object.clone());
            } else if self.pending.remove(object) && self.has_nodes != Some(false) {
                turned.extend(one.resource.map(|resource| (resource, object)));
            }
        }
        let workloads = cluster.get_all::<Value>(&turned, "").await.into_iter();
        let workloads: Vec<_> = workloads.flatten().flatten().filter(lacks_probe).collect();
        if self.has_nodes.is_none() {
            self.has_nodes = runs_on_nodes(cluster, &workloads).await;
        }
        for workload in workloads.iter().filter(|_| self.has_nodes == Some(true)) {
            self.held.insert(workload.reference(), (AFTER_START, None));
        }

        let mut unstable = HashSet::new();
        for &Observation { object, health, .. } in seen {
            if let Some((needed, since)) = self.held.get_mut(object) {
                let is_ready = health.state == State::Ready;
                *since = is_ready.then(|| since.unwrap_or_else(Instant::now));
                if since.is_some_and(|since| since.elapsed() < *needed) {
                    unstable.insert(object.clone());
                }
            }
        }
        unstable
    }
}

fn is_workload(object: &ObjectRef) -> bool {
    use Kind::*;
    let kind = object.group_kind().known();
    [
        Deployment,
        StatefulSet,
        DaemonSet,
        ReplicaSet,
        ReplicationController,
    ]
    .contains(&kind)
}

fn lacks_probe(workload: &Value) -> bool {
    let is_unprobed =
        |one: &Value| one["readinessProbe"].is_null() && one["startupProbe"].is_null();
    count(workload, "/spec/minReadySeconds") == 0
        && (workload.items("/spec/template/spec/containers").iter()).any(is_unprobed)
}

/// `None` if these workloads show no Pod to tell by.
async fn runs_on_nodes(cluster: &Cluster, workloads: &[Value]) -> Option<bool> {
    let (namespace, selector, _) = descendants::selections(workloads).pop()?;
    let has_node = |pod: Value| Some(!pod.text("/spec/nodeName").is_empty());
    let pods = cluster.list_mapped(Kind::Pod.resource(), namespace, &selector, has_node);
    pods.await.ok()?.into_iter().max()
}
