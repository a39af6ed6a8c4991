//! The devices, such as GPUs, that a ResourceClaim reserves. No I/O.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::model::ObjectExt;

/// On a claim that the scheduler made for a Pod's extended resources, which are counted already.
const EXTENDED_RESOURCE_CLAIM: &str = "resource.kubernetes.io/extended-resource-claim";

/// How many of each DeviceClass: those that are allocated, or until then those that it asks for.
pub fn of_claim(claim: &Value) -> BTreeMap<String, u64> {
    let mut counts = BTreeMap::new();
    if claim.annotation(EXTENDED_RESOURCE_CLAIM).is_some() {
        return counts;
    }
    let allocated = claim.items("/status/allocation/devices/results");
    for request in claim.items("/spec/devices/requests") {
        let name = request.text("/name");
        let alternatives = request.items("/firstAvailable");
        let named = |own: &Value| format!("{name}/{}", own.text("/name"));
        let mut choices: Vec<_> = alternatives.iter().map(|own| (named(own), own)).collect();
        if choices.is_empty() {
            // Before v1, these fields are on the request itself.
            choices.push((name.to_owned(), request.get("exactly").unwrap_or(request)));
        }
        for (position, (name, choice)) in choices.into_iter().enumerate() {
            let count = if !allocated.is_empty() {
                allocated
                    .iter()
                    .filter(|own| own["request"] == name)
                    .count() as u64
            } else if position == 0 {
                choice["count"].as_u64().unwrap_or(1)
            } else {
                0
            };
            // An administrator's access takes the device from nobody.
            if count > 0 && choice["adminAccess"] != true {
                let sum = counts
                    .entry(choice.text("/deviceClassName").to_owned())
                    .or_default();
                *sum = count.saturating_add(*sum);
            }
        }
    }
    counts
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_claim_counts_what_it_holds_or_else_what_it_asks_for() {
        let exactly = |rest: Value| json!({"name": "a", "exactly": rest});
        let either = json!({"name": "a", "firstAvailable": [
            {"name": "big", "deviceClassName": "big"}, {"name": "small", "deviceClassName": "small", "count": 2}]});
        #[rustfmt::skip]
        let cases = [
            (exactly(json!({"deviceClassName": "gpu", "count": 2})), vec![], json!({"gpu": 2})),
            (json!({"name": "a", "deviceClassName": "gpu"}), vec![], json!({"gpu": 1})),
            (exactly(json!({"deviceClassName": "gpu", "allocationMode": "All"})), vec!["a"; 3], json!({"gpu": 3})),
            (exactly(json!({"deviceClassName": "gpu", "adminAccess": true})), vec!["a"], json!({})),
            (either.clone(), vec![], json!({"big": 1})),
            (either, vec!["a/small"; 2], json!({"small": 2})),
        ];
        for (request, results, expected) in cases {
            let results: Vec<_> = results
                .iter()
                .map(|name| json!({"request": name}))
                .collect();
            let claim = json!({"spec": {"devices": {"requests": [request]}}, "status": {"allocation": {"devices": {"results": results}}}});
            assert_eq!(json!(of_claim(&claim)), expected);
        }
    }
}
