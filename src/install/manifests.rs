//! The objects of an installation: those in `manifests/`, and what only `install` can add.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{DEFAULT_PORT, Installation};
use crate::{
    bundle::Reader,
    model::{Failure, Kind, ObjectExt, Resource, names::OWNERS_LABEL},
};

/// In the order of creation.
const SHIPPED: [&str; 6] = [
    include_str!("../../manifests/namespace.yaml"),
    include_str!("../../manifests/rbac.yaml"),
    include_str!("../../manifests/settings.yaml"),
    include_str!("../../manifests/server.yaml"),
    include_str!("../../manifests/chart/files/require.yaml"),
    include_str!("../../manifests/registration.yaml"),
];

const FIRST_UNPRIVILEGED_PORT: u16 = 1024;
pub const DISCOVERED_ROLE: &str = "earmark-owners-discovered";
pub const IMAGE_POINTER: &str = "/spec/template/spec/containers/0/image";

/// Every object, with `image` and leave to read the owners in `groups`.
pub fn objects(
    installation: &Installation,
    image: &str,
    groups: &BTreeSet<String>,
) -> Result<Vec<Value>, Failure> {
    let mut objects = read(&SHIPPED.join("---\n"))?;
    for object in &mut objects {
        if object.group_kind().is(Kind::ConfigMap) {
            object.put(&["data"], installation.data());
        } else if object.text("/subjects/0/kind") == "Group" {
            object["subjects"][0]["name"] = installation.readers_group.as_str().into();
        } else if let Some(pod) = object.pointer_mut("/spec/template/spec") {
            pod["containers"][0]["image"] = image.into();
            set_port(pod, installation.port);
        }
    }
    if !groups.is_empty() {
        objects.insert(1, discovered_role(groups));
    }
    Ok(objects)
}

pub fn read(text: &str) -> Result<Vec<Value>, Failure> {
    let mut reader = Reader::default();
    reader.read("the built-in manifests", text.as_bytes());
    Ok((reader.finish()?.into_iter())
        .map(|read| read.object)
        .collect())
}

/// Gives a Deployment the replicas and resources that it has in the cluster. No replicas is an
/// outage, and no size to keep.
pub fn keep_size(deployment: &mut Value, live: Option<&Value>) {
    for pointer in [
        "/spec/replicas",
        "/spec/template/spec/containers/0/resources",
    ] {
        let kept = live.and_then(|live| live.pointer(pointer));
        if let (Some(own), Some(kept)) = (
            deployment.pointer_mut(pointer),
            kept.filter(|kept| **kept != 0),
        ) {
            *own = kept.clone();
        }
    }
}

/// The Service finds the port by its name, so old and new Pods both serve during a change.
fn set_port(pod: &mut Value, port: u16) {
    if port == DEFAULT_PORT {
        return;
    }
    let container = &mut pod["containers"][0];
    container["ports"][0]["containerPort"] = port.into();
    if let Some(arguments) = container["args"].as_array_mut() {
        arguments.push(format!("--port={port}").into());
    }
    if port < FIRST_UNPRIVILEGED_PORT {
        let allow =
            json!([{"name": "net.ipv4.ip_unprivileged_port_start", "value": port.to_string()}]);
        pod.put(&["securityContext", "sysctls"], allow);
    }
}

fn discovered_role(groups: &BTreeSet<String>) -> Value {
    json!({
        "apiVersion": "rbac.authorization.k8s.io/v1",
        "kind": "ClusterRole",
        "metadata": {
            "name": DISCOVERED_ROLE,
            "labels": {"app.kubernetes.io/name": "earmark", OWNERS_LABEL: "true"},
        },
        "rules": [{"apiGroups": groups, "resources": ["*"], "verbs": ["get"]}],
    })
}

/// Whether only a server inside the cluster needs the object.
pub fn runs_the_server(object: &Value) -> bool {
    matches!(
        object.group_kind().known(),
        Kind::Service | Kind::Deployment | Kind::DisruptionBudget
    )
}

pub fn resource_of(object: &Value) -> Resource {
    let kind = object.text("/kind");
    let singular = kind.to_ascii_lowercase();
    let plural = match singular.strip_suffix('y') {
        Some(stem) => format!("{stem}ies"),
        None => format!("{singular}s"),
    };
    Resource::new(
        object.text("/apiVersion"),
        kind,
        &plural,
        !object.namespace().is_empty(),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn install_holds_the_same_files_as_the_kustomization() {
        let kustomization: Value =
            serde_saphyr::from_str(include_str!("../../manifests/kustomization.yaml")).unwrap();
        let folder = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("manifests");
        let files = kustomization.items("/resources").iter();
        let texts: Vec<_> = files
            .map(|name| std::fs::read_to_string(folder.join(name.text(""))).unwrap())
            .collect();
        assert_eq!(texts, SHIPPED);
        assert!(texts.concat().contains(concat!(
            "image: earmark:",
            env!("CARGO_PKG_VERSION"),
            "\n"
        )));
    }
}
