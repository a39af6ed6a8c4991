//! A prune comes after the wait. A renamed workload that needs what its old self still holds would
//! then wait for ever, so the old one goes first, once it is seen to be in the way.

use serde_json::Value;

use crate::model::{Kind, ObjectExt};

/// What a Pod cannot get.
#[derive(Clone, Debug, PartialEq)]
pub enum Need {
    HostPort,
    Volume,
    /// The names of the resources that a quota has too little of.
    Quota(Vec<String>),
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
    let (_, rest) = trouble
        .split_once("exceeded quota: ")?
        .1
        .split_once("requested: ")?;
    let requested = rest.split(", ").next()?.split(',');
    let names = requested.filter_map(|pair| Some(pair.split_once('=')?.0.to_owned()));
    Some(Need::Quota(names.collect()))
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

/// Whether the workload `old` holds what the workload `new` needs.
pub fn holds(old: &Value, new: &Value, need: &Need) -> bool {
    let shares = |of: fn(&Value) -> Vec<&Value>| {
        of(pod_spec(old))
            .iter()
            .any(|own| of(pod_spec(new)).contains(own))
    };
    let is_beside = old.namespace() == new.namespace();
    old["spec"]["replicas"] != 0
        && match need {
            Need::HostPort => shares(host_ports),
            Need::Volume => is_beside && shares(claims),
            Need::Quota(names) => is_beside && names.iter().any(|name| uses(pod_spec(old), name)),
        }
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

/// A LimitRange may give every container CPU and memory, so any Pod counts as using those.
fn uses(spec: &Value, quota: &str) -> bool {
    let resource = quota
        .trim_start_matches("requests.")
        .trim_start_matches("limits.");
    let asks = |container: &Value| {
        ["requests", "limits"]
            .iter()
            .any(|side| container["resources"][side].get(resource).is_some())
    };
    ["pods", "count/pods", "cpu", "memory"].contains(&resource) || containers(spec).any(asks)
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
            let blocks = need(trouble).is_some_and(|need| holds(&old, &new, &need));
            assert_eq!(blocks, expected, "{trouble}: {old}");
        }
    }
}
