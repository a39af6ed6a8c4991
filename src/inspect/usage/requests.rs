//! What a Pod reserves on its node, by the scheduler's rules. No I/O.

use std::collections::BTreeMap;

use serde::{Deserialize, de::IgnoredAny};

use crate::model::Quantity;

pub type Requests = BTreeMap<String, Quantity>;

/// The fields that count, of a Pod, a PersistentVolume, its claim or a Service.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    containers: Vec<Container>,
    init_containers: Vec<Container>,
    overhead: Requests,
    pub resources: Resources,
    pub r#type: String,
    pub resource_claims: Vec<IgnoredAny>,
    pub capacity: Requests,
    pub claim_ref: ClaimRef,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct ClaimRef {
    pub namespace: String,
    pub uid: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    phase: String,
    conditions: Vec<Condition>,
    container_statuses: Vec<Container>,
    init_container_statuses: Vec<Container>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Resources {
    pub requests: Requests,
}

/// A container's spec, or its status.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Container {
    name: String,
    restart_policy: String,
    resources: Option<Resources>,
    allocated_resources: Requests,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Condition {
    r#type: String,
    reason: String,
}

/// `None` for a Pod that has finished.
pub fn of_pod(spec: &Spec, status: &Status) -> Option<Requests> {
    if matches!(&*status.phase, "Succeeded" | "Failed") {
        return None;
    }
    // An init container runs beside the sidecars that started before it.
    let (mut running, mut peak) = (Requests::new(), Requests::new());
    for container in &spec.init_containers {
        if container.restart_policy == "Always" {
            add(&mut running, &held(container, status));
        } else {
            let mut step = running.clone();
            add(&mut step, &asked(container));
            raise(&mut peak, &step);
        }
    }
    for container in &spec.containers {
        add(&mut running, &held(container, status));
    }
    raise(&mut running, &peak);
    // A request for the whole Pod stands in for its containers'.
    running.extend(spec.resources.requests.clone());
    add(&mut running, &spec.overhead);
    Some(running)
}

fn asked(container: &Container) -> Requests {
    container.resources.clone().unwrap_or_default().requests
}

/// While a resize is under way the larger size counts, unless the node can never grant it.
fn held(container: &Container, status: &Status) -> Requests {
    let mut statuses = (status.container_statuses.iter()).chain(&status.init_container_statuses);
    let Some(actual) = statuses.find(|own| own.name == container.name && own.resources.is_some())
    else {
        return asked(container);
    };
    let is_infeasible =
        |own: &Condition| own.r#type == "PodResizePending" && own.reason == "Infeasible";
    let mut held = asked(actual);
    raise(&mut held, &actual.allocated_resources);
    if !status.conditions.iter().any(is_infeasible) {
        raise(&mut held, &asked(container));
    }
    held
}

fn add(total: &mut Requests, more: &Requests) {
    combine(total, more, Quantity::plus);
}

fn raise(total: &mut Requests, floor: &Requests) {
    combine(total, floor, Quantity::max);
}

fn combine(total: &mut Requests, other: &Requests, rule: fn(Quantity, Quantity) -> Quantity) {
    for (name, quantity) in other {
        let own = total.entry(name.clone()).or_default();
        *own = rule(*own, *quantity);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;

    #[test]
    fn a_pod_reserves_what_the_scheduler_counts() {
        let cpu = |millis: u32| json!({"cpu": format!("{millis}m")});
        let plain = |millis| json!({"name": "c", "resources": {"requests": cpu(millis)}});
        let sidecar = |millis| json!({"name": "s", "restartPolicy": "Always", "resources": {"requests": cpu(millis)}});
        let one = json!({"containers": [plain(100)]});
        let with_init = |init: Value| json!({"containers": [plain(100)], "initContainers": init});
        let resized = |millis, reason: &str| json!({"containerStatuses": [plain(millis)], "conditions": [{"type": "PodResizePending", "reason": reason}]});
        let none = json!({});
        #[rustfmt::skip]
        let cases = [
            ("containers add up", json!({"containers": [plain(100), plain(20), {"name": "free"}]}), none.clone(), Some(120)),
            ("the largest init container", with_init(json!([plain(300), plain(200)])), none.clone(), Some(300)),
            ("a small init container", with_init(json!([plain(50)])), none.clone(), Some(100)),
            ("a sidecar stays", with_init(json!([sidecar(30)])), none.clone(), Some(130)),
            ("a sidecar before an init container", with_init(json!([sidecar(30), plain(300)])), none.clone(), Some(330)),
            ("a sidecar after it", with_init(json!([plain(300), sidecar(30)])), none.clone(), Some(300)),
            ("overhead", json!({"containers": [plain(100)], "overhead": cpu(7)}), none.clone(), Some(107)),
            ("the Pod's own request", json!({"containers": [plain(100)], "resources": {"requests": cpu(500)}, "overhead": cpu(7)}), none.clone(), Some(507)),
            ("the Pod's own, of another resource", json!({"containers": [plain(100)], "resources": {"requests": {"memory": "1"}}}), none.clone(), Some(100)),
            ("shrinking", one.clone(), resized(400, ""), Some(400)),
            ("growing", one.clone(), resized(40, "Deferred"), Some(100)),
            ("unable to grow", one.clone(), resized(40, "Infeasible"), Some(40)),
            ("pending", one.clone(), json!({"phase": "Pending"}), Some(100)),
            ("succeeded", one.clone(), json!({"phase": "Succeeded"}), None),
            ("failed", one, json!({"phase": "Failed"}), None),
        ];
        for (case, spec, status, expected) in cases {
            let requests = of_pod(&from_value(spec).unwrap(), &from_value(status).unwrap());
            assert_eq!(requests.map(|own| own["cpu"].millis()), expected, "{case}");
        }
    }
}
