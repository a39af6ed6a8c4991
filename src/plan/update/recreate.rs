//! Whether an object whose update was refused may be deleted and made again.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use crate::{
    model::{ObjectExt, Quantity, Quota, Trait},
    plan::{options::Options, remove::kept, write::step::Step},
};

const TAKES_CLAIMS: &str = "its claims would be deleted";

/// Why an object whose update was refused is not made again, with the cure if there is one.
/// `owns_claims`: a volume claim names it as an owner.
pub fn check(
    step: &Step,
    live: &Value,
    owns_claims: bool,
    options: &Options,
) -> Result<(), String> {
    let why = obstacle(live).or(obstacle(&step.wanted.manifest.open()));
    if let Some(why) = why.or(owns_claims.then_some(TAKES_CLAIMS)) {
        return Err(format!("it is never recreated, since {why}"));
    }
    let is_hook = step.hook.as_ref().is_some_and(|run| !run.is_twin);
    if !options.recreate && !is_hook {
        return Err("apply --recreate deletes it and makes it again".to_owned());
    }
    Ok(())
}

/// What deleting this version of an object would lose, beyond itself.
fn obstacle(object: &Value) -> Option<&'static str> {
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

/// Whether the new object's requests fit once the old one's are freed.
pub fn fits(wanted: &BTreeMap<String, Quota>, freed: &BTreeMap<String, Quota>) -> bool {
    let room = |name: &String, quota: &Quota| {
        let [requested, used, limited, freed] = [
            &quota.requested,
            &quota.used,
            &quota.limited,
            &freed.get(name)?.requested,
        ]
        .map(|text| Quantity::from(text.clone()));
        Some(used.plus(requested) <= limited.plus(freed))
    };
    wanted
        .iter()
        .all(|(name, quota)| room(name, quota) == Some(true))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{
        model::record::Record,
        plan::{bundle::Wanted, options::Command},
    };

    #[test]
    fn only_what_loses_nothing_is_made_again_and_only_if_asked() {
        let record = Record::new(
            "a".parse().unwrap(),
            "n".into(),
            "key".into(),
            jiff::Timestamp::UNIX_EPOCH,
        );
        for (kind, owns_claims, is_asked, expected) in [
            ("Service", false, true, ""),
            ("Service", false, false, "--recreate"),
            ("Service", true, true, "its claims"),
            ("PersistentVolumeClaim", false, true, "data"),
            ("Namespace", false, true, "all that it holds"),
        ] {
            let live = json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": "a"}});
            let step = Step::new(Wanted::new(&record, live.clone(), None).into(), None);
            let options = Options {
                recreate: is_asked,
                ..Options::of(Command::Apply)
            };
            let refusal = check(&step, &live, owns_claims, &options)
                .err()
                .unwrap_or_default();
            assert!(
                refusal.contains(expected) && refusal.is_empty() == expected.is_empty(),
                "{kind}: {refusal}"
            );
        }
    }
}
