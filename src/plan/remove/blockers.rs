//! A prune comes after the wait. A renamed workload that needs what its old self still holds would
//! then wait for ever, so the old one goes first, once it is seen to be in the way.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::model::{Kind, ObjectExt, Quantity, Quota};

/// What a Pod cannot get.
#[derive(Clone, Debug, PartialEq)]
pub enum Need {
    HostPort,
    Volume,
    /// By the name of each resource that a quota has too little of.
    Quota(BTreeMap<String, Quota>),
}

impl std::fmt::Display for Need {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::HostPort => "a host port",
            Self::Volume => "a volume",
            Self::Quota(_) => "quota",
        })
    }
}

/// From the words of the scheduler, the attach controller or quota admission.
pub fn need(trouble: &str) -> Option<Need> {
    const VOLUME: [&str; 3] = [
        "Multi-Attach error",
        "ReadWriteOncePod",
        "no available disk",
    ];
    if trouble.contains("have free ports") {
        return Some(Need::HostPort);
    } else if VOLUME.iter().any(|words| trouble.contains(words)) {
        return Some(Need::Volume);
    }
    Quota::all_in(trouble).map(Need::Quota)
}

pub fn keeps_pods_running(kind: Kind) -> bool {
    matches!(
        kind,
        Kind::Deployment
            | Kind::DaemonSet
            | Kind::StatefulSet
            | Kind::ReplicaSet
            | Kind::ReplicationController
            | Kind::Pod
    )
}

/// The positions of those of the `dropped` workloads whose removal gives `new` what it needs.
pub fn find(dropped: &[Value], new: &Value, need: &Need) -> Vec<usize> {
    let holds = |old: &Value| {
        let shares = |of: fn(&Value) -> Vec<&Value>| {
            of(pod_spec(old))
                .iter()
                .any(|own| of(pod_spec(new)).contains(own))
        };
        let is_beside = old.namespace() == new.namespace();
        match need {
            Need::HostPort => shares(host_ports),
            Need::Volume => is_beside && shares(claims),
            Need::Quota(quotas) => {
                is_beside
                    && quotas
                        .iter()
                        .any(|(name, quota)| share(old, name, quota) > 0)
            }
        }
    };
    let found: Vec<_> = (0..dropped.len())
        .filter(|&at| pod_count(&dropped[at]) > 0 && holds(&dropped[at]))
        .collect();
    let Need::Quota(quotas) = need else {
        return found;
    };
    let fits = |pruned: &[usize], pods: u64| {
        quotas.iter().all(|(name, quota)| {
            let freed = pruned
                .iter()
                .map(|&at| share(&dropped[at], name, quota))
                .fold(0, u64::saturating_add);
            let (each, limit) = (millis(&quota.requested), millis(&quota.limited));
            let left = millis(&quota.used).saturating_sub(freed);
            each.saturating_mul(pod_count(new)) <= limit
                && left.saturating_add(each.saturating_mul(pods)) <= limit
        })
    };
    // As few as will do. What is used may include some of the new Pods, so room for one more may be enough.
    let count = (1..=found.len()).find(|&count| fits(&found[..count], pod_count(new)));
    let count = count.or(fits(&found, 1).then_some(found.len()));
    found[..count.unwrap_or(0)].to_vec()
}

fn pod_count(workload: &Value) -> u64 {
    let count = workload
        .pointer("/spec/replicas")
        .or(workload.pointer("/status/currentNumberScheduled"));
    count.and_then(Value::as_u64).unwrap_or(1)
}

fn millis(text: &str) -> u64 {
    Quantity::parse(text).unwrap_or_default().millis()
}

fn pod_spec(workload: &Value) -> &Value {
    workload
        .pointer("/spec/template/spec")
        .unwrap_or(&workload["spec"])
}

fn containers(spec: &Value) -> impl Iterator<Item = &Value> {
    spec.items("/containers")
        .iter()
        .chain(spec.items("/initContainers"))
}

fn host_ports(spec: &Value) -> Vec<&Value> {
    let field = if spec["hostNetwork"] == true {
        "containerPort"
    } else {
        "hostPort"
    };
    let ports = containers(spec).flat_map(|container| container.items("/ports"));
    ports.filter_map(|port| port.get(field)).collect()
}

fn claims(spec: &Value) -> Vec<&Value> {
    let volumes = spec.items("/volumes").iter();
    volumes
        .filter_map(|volume| volume.pointer("/persistentVolumeClaim/claimName"))
        .collect()
}

/// How much of a quota's resource a workload's Pods use. Where its template names no CPU or memory, a
/// LimitRange has filled them in, and a Pod is taken to use what the refused one asks for.
fn share(workload: &Value, name: &str, quota: &Quota) -> u64 {
    let (side, resource) = match name.split_once('.') {
        Some(pair @ ("requests" | "limits", _)) => pair,
        _ => ("requests", name),
    };
    let amount = |container: &Value| {
        let own = &container["resources"];
        Some(millis(
            own[side]
                .get(resource)
                .or(own["limits"].get(resource))?
                .as_str()?,
        ))
    };
    let named = pod_spec(workload)
        .items("/containers")
        .iter()
        .filter_map(amount)
        .reduce(u64::saturating_add);
    let is_implied = ["pods", "count/pods", "cpu", "memory"].contains(&resource);
    let each = named.or(is_implied.then(|| millis(&quota.requested)));
    each.unwrap_or(0).saturating_mul(pod_count(workload))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_workload_blocks_only_if_it_holds_what_the_trouble_names() {
        let workload = |spec: Value| json!({"spec": {"template": {"spec": spec}}});
        let port =
            |number: u16| workload(json!({"containers": [{"ports": [{"hostPort": number}]}]}));
        let on_host = workload(
            json!({"hostNetwork": true, "containers": [{"ports": [{"containerPort": 80}]}]}),
        );
        let claim = |name: &str| {
            workload(json!({"volumes": [{"persistentVolumeClaim": {"claimName": name}}]}))
        };
        let ports = "1 node(s) didn't have free ports for the requested pod ports";
        let quota = |name: &str| {
            format!("exceeded quota: q, requested: {name}=1, used: {name}=1, limited: {name}=1")
        };
        for (trouble, old, new, expected) in [
            (ports, port(80), port(80), true),
            (ports, on_host, port(80), true),
            (ports, port(81), port(80), false),
            (
                "Multi-Attach error for volume",
                claim("a"),
                claim("a"),
                true,
            ),
            (
                "Multi-Attach error for volume",
                claim("a"),
                claim("b"),
                false,
            ),
            (&quota("pods"), port(1), port(2), true),
            (
                &quota("pods"),
                json!({"spec": {"replicas": 0}}),
                port(2),
                false,
            ),
            (&quota("requests.example.test/gpu"), port(1), port(2), false),
            ("ImagePullBackOff", port(80), port(80), false),
        ] {
            let blocks = need(trouble)
                .is_some_and(|need| !find(std::slice::from_ref(&old), &new, &need).is_empty());
            assert_eq!(blocks, expected, "{trouble}: {old}");
        }
    }

    #[test]
    fn quota_is_freed_only_if_that_makes_room_and_by_as_few_as_will_do() {
        let asking = |cpu: &str| json!({"spec": {"template": {"spec": {"containers": [{"resources": {"requests": {"cpu": cpu}}}]}}}});
        let dropped = [asking("500m"), asking("1")];
        for (requested, expected) in [("500m", &[0][..]), ("1", &[0, 1]), ("2", &[]), ("100", &[])]
        {
            let trouble = format!(
                "exceeded quota: q, requested: requests.cpu={requested}, used: requests.cpu=2, limited: requests.cpu=2"
            );
            assert_eq!(
                find(&dropped, &asking(requested), &need(&trouble).unwrap()),
                expected,
                "{requested}"
            );
        }
    }
}
