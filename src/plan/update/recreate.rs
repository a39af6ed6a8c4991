//! Whether an object whose update was refused may be deleted and made again.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::{
    model::{ObjectExt, Trait},
    plan::remove::kept,
};

pub const TAKES_CLAIMS: &str = "its claims would be deleted";

/// What deleting this version of an object would lose, beyond itself.
pub fn obstacle(object: &Value) -> Option<&'static str> {
    let kind = object.group_kind();
    if kind.has(Trait::HoldsData) {
        Some("it may hold data")
    } else if kind.has(Trait::HoldsObjects) {
        Some("all that it holds would be deleted")
    } else if object.text("/spec/persistentVolumeClaimRetentionPolicy/whenDeleted") == "Delete" {
        Some(TAKES_CLAIMS)
    } else {
        (!kept::is_expendable(object, None)).then_some("it is marked to be kept")
    }
}

/// The addresses and node ports that a Service names. A dry run does not check that they are free.
pub fn allocations(service: &Value) -> BTreeSet<String> {
    let spec = &service["spec"];
    let addresses = (spec.items("/clusterIPs").iter().chain([&spec["clusterIP"]]))
        .filter_map(Value::as_str)
        .filter(|address| !matches!(*address, "" | "None"))
        .map(|address| format!("the address {address}"));
    let ports = (spec.items("/ports").iter().map(|port| &port["nodePort"]))
        .chain([&spec["healthCheckNodePort"]])
        .filter_map(|port| port.as_u64().filter(|port| *port > 0))
        .map(|port| format!("the node port {port}"));
    addresses.chain(ports).collect()
}
