//! A StatefulSet with `whenScaled: Delete` deletes the volume claims of the Pods that it no longer
//! has. A manifest with fewer replicas therefore needs `--volumes`, like any other loss of a claim.

use std::{ops::Range, sync::Arc};

use serde_json::Value;

use crate::{
    model::{Failure, Kind, ObjectExt, ObjectRef, some_of},
    plan::{
        bundle::{Bundle, Wanted},
        options::Options,
        record::instance::Instance,
        remove::kept,
        snapshot::Snapshot,
        write::{manifest, step::Step},
    },
};

const POLICY: &str = "/spec/persistentVolumeClaimRetentionPolicy/whenScaled";
/// More Pods than a cluster runs.
const MOST_REPLICAS: usize = 200_000;

fn ordinals(set: &Value, replicas: u64) -> Range<u64> {
    let start = set["spec"]["ordinals"]["start"].as_u64().unwrap_or(0);
    start..start.saturating_add(replicas)
}

/// The claims that Kubernetes would delete if `manifest` were written over `live` by `manager`.
fn deleted_claims(
    manifest: &Value,
    live: &Value,
    manager: &str,
    is_autoscaled: bool,
) -> Vec<ObjectRef> {
    let policy = manifest.pointer(POLICY).or(live.pointer(POLICY));
    if policy.is_none_or(|policy| policy != "Delete") {
        return Vec::new();
    }
    let before = live["spec"]["replicas"].as_u64().unwrap_or(1);
    let owns_replicas = live.items("/metadata/managedFields").iter().any(|entry| {
        entry["manager"] == manager && entry.pointer("/fieldsV1/f:spec/f:replicas").is_some()
    });
    let unnamed = if owns_replicas && !is_autoscaled {
        1
    } else {
        before
    };
    let after = manifest["spec"]["replicas"].as_u64().unwrap_or(unnamed);
    let staying = ordinals(manifest, after);
    let mut claims = Vec::new();
    for ordinal in ordinals(live, before).take(MOST_REPLICAS) {
        if staying.contains(&ordinal) {
            continue;
        }
        for template in live.items("/spec/volumeClaimTemplates") {
            let name = format!("{}-{}-{ordinal}", template.name(), live.name());
            claims.push(Kind::VolumeClaim.resource().object(live.namespace(), &name));
        }
    }
    claims
}

fn live_set<'a>(wanted: &Wanted, snapshot: &'a Snapshot) -> Option<&'a Value> {
    let key = Some(wanted.object.key()).filter(|key| key.kind.is(Kind::StatefulSet))?;
    snapshot.get(&key).ok()??.detail.as_ref()
}

fn claims_of(wanted: &Wanted, instance: &Instance, snapshot: &Snapshot) -> Vec<ObjectRef> {
    live_set(wanted, snapshot).map_or_else(Vec::new, |live| {
        deleted_claims(
            &wanted.manifest.open(),
            live,
            &instance.manager(),
            wanted.is_autoscaled,
        )
    })
}

/// The claims that the snapshot must hold for [`check`].
pub fn claims_to_read(bundle: &Bundle, instance: &Instance, snapshot: &Snapshot) -> Vec<ObjectRef> {
    (bundle.selected())
        .flat_map(|wanted| claims_of(wanted, instance, snapshot))
        .collect()
}

/// Refuses a step that would lose a claim. An automatic rollback keeps the replicas instead, and
/// goes back in all else; it returns the warning.
pub fn check(
    step: &mut Step,
    instance: &Instance,
    snapshot: &Snapshot,
    options: &Options,
) -> Result<Option<String>, Failure> {
    let must_stay = |claim: &ObjectRef| match snapshot.get(&claim.key()) {
        Ok(Some(live)) => {
            !options.allow.volumes || kept::mark_of(&live.metadata, Some(false)).is_some()
        }
        Ok(None) => false,
        Err(_) => true,
    };
    let mut claims = claims_of(&step.wanted, instance, snapshot);
    claims.retain(must_stay);
    if claims.is_empty() || !step.intent.writes() {
        return Ok(None);
    }
    let cause = format!(
        "fewer replicas under `whenScaled: Delete` would delete {}",
        some_of(claims)
    );
    let Some(live) = live_set(&step.wanted, snapshot).filter(|_| options.is_automatic) else {
        let cure = if options.allow.volumes {
            "each is marked to be kept or cannot be read: set `whenScaled: Retain`"
        } else {
            "--volumes allows that"
        };
        return Err(step
            .wanted
            .with_origin(Failure::bad_input(format!("{cause}; {cure}"))));
    };
    let wanted = Arc::make_mut(&mut step.wanted);
    wanted.manifest.edit(|manifest| {
        for field in ["replicas", "ordinals"] {
            manifest.put(&["spec", field], live["spec"][field].clone());
        }
        wanted.digest = manifest::digest(manifest);
    });
    Ok(Some(format!(
        "{} keeps its replicas, since {cause}",
        wanted.object
    )))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_claims_of_the_pods_that_go_are_named() {
        let deletes = json!({"whenScaled": "Delete"});
        let live = |manager| {
            json!({
                "metadata": {"name": "db", "managedFields": [{"manager": manager, "fieldsV1": {"f:spec": {"f:replicas": {}}}}]},
                "spec": {"replicas": 3, "volumeClaimTemplates": [{"metadata": {"name": "data"}}], "persistentVolumeClaimRetentionPolicy": deletes},
            })
        };
        let retains = json!({"whenScaled": "Retain"});
        for (spec, manager, expected) in [
            (json!({"replicas": 2}), "us", "data-db-2"),
            (json!({"replicas": 4}), "us", ""),
            (
                json!({"replicas": 3, "ordinals": {"start": 1}}),
                "us",
                "data-db-0",
            ),
            (json!({}), "us", "data-db-1 data-db-2"),
            (json!({}), "an autoscaler", ""),
            (
                json!({"replicas": 0, "persistentVolumeClaimRetentionPolicy": retains}),
                "us",
                "",
            ),
        ] {
            let claims = deleted_claims(&json!({"spec": spec}), &live(manager), "us", false);
            let names: Vec<_> = claims.into_iter().map(|claim| claim.name).collect();
            assert_eq!(names.join(" "), expected, "{spec}");
        }
    }
}
