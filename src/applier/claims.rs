//! The requests that keep volume claims: reading who owns them, and detaching them.

use std::{collections::HashSet, time::Duration};

use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use crate::{
    applier::{context::Context, read::lookup},
    cluster::{ApiError, Catalog, Patch, Refusal, Scope, Write},
    model::{
        Failure, GroupKind, Kind, Live, ObjectExt, ObjectRef, Stub, names::CLAIM_OF_ANNOTATION,
    },
    plan::remove::claim_owners::{self, ClaimOwners, EVERYWHERE},
};

const MANAGER: &str = "earmark";
/// How long to wait for the StatefulSet controller, which may not be running.
const CONTROLLER_LAG: Duration = Duration::from_secs(10);

/// The claims in these namespaces, and what could take them along when `going` is deleted.
pub async fn read_owners(
    context: &Context<'_>,
    catalog: &Catalog,
    mut namespaces: std::collections::BTreeSet<String>,
    going: &[ObjectRef],
) -> ClaimOwners {
    let custom: Vec<_> = (going.iter())
        .filter(|object| object.group_kind().is_custom())
        .collect();
    let mut kinds = vec![Kind::VolumeClaim.resource()];
    if !custom.is_empty() {
        kinds.push(Kind::StatefulSet.resource());
    }
    namespaces.remove(EVERYWHERE);
    let mut known = ClaimOwners::default();
    let mut found = Vec::new();
    // What is cluster-scoped can own claims in any namespace, and an operator's can own Namespaces and CRDs.
    let is_global =
        |object: &ObjectRef| object.namespace.is_empty() && !object.group_kind().is_namespace();
    if going.iter().any(is_global) {
        let mut kinds = kinds.clone();
        if custom.iter().copied().any(is_global) {
            kinds.extend([Kind::Namespace.resource(), Kind::Crd.resource()]);
        }
        let listed = context.cluster.scan(&kinds, &Scope::Everywhere, "").await;
        let listed = listed.complete().map(|all| found = all);
        if listed.is_ok() {
            namespaces.clear();
        }
        (known.listed).insert(EVERYWHERE.to_owned(), listed.map_err(Failure::from));
    }
    let scope = Scope::Namespaces(namespaces.clone());
    let claims = context.cluster.scan(&kinds[..1], &scope, "");
    let sets = context.cluster.scan(&kinds[1..], &scope, "");
    let (mut claims, sets) = futures::join!(claims, sets);
    for namespace in namespaces {
        let listed = claims.take_namespace(&namespace).complete();
        let listed = listed.map(|claims| found.extend(claims));
        known
            .listed
            .insert(namespace, listed.map_err(Failure::from));
    }
    match sets.complete() {
        Ok(sets) => found.extend(sets),
        Err(unread) => known.unread_owner = Some(unread.into()),
    }
    for live in found {
        match live.kind() {
            Kind::VolumeClaim => known.claims.push(live),
            _ if live.metadata.owner_references.is_empty() => {}
            Kind::Crd => known.crds.push(live),
            Kind::Namespace => drop(known.namespaces.insert(live.metadata.name.clone(), live)),
            _ => drop(known.owners.insert(live.uid().to_owned(), live)),
        }
    }
    add_owners(context, catalog, &mut known).await;
    known
}

/// Follows owner references upwards, since what lies between a member and a claim may have no label.
async fn add_owners(context: &Context<'_>, catalog: &Catalog, known: &mut ClaimOwners) {
    let mut asked: HashSet<String> = known.owners.keys().cloned().collect();
    loop {
        let claims = (known.claims.iter()).filter(|claim| claim_owners::holds_data(claim));
        let mut sought = Vec::new();
        let holders = known.namespaces.values().chain(&known.crds);
        for child in claims.chain(holders).chain(known.owners.values()) {
            for owner in &child.metadata.owner_references {
                let kind = GroupKind::of(&owner.api_version, &owner.kind);
                if let Ok(resource) = catalog.preferred(&kind)
                    && asked.insert(owner.uid.clone())
                {
                    let object = resource.object(&child.metadata.namespace, &owner.name);
                    sought.push((resource, object));
                }
            }
        }
        if sought.is_empty() {
            return;
        }
        let names: Vec<_> = (sought.iter())
            .map(|(resource, object)| (*resource, object))
            .collect();
        let reads = lookup::get_all::<Stub>(&context.cluster, &names, "").await;
        for ((_, lookup), (_, object)) in reads.into_iter().zip(names) {
            match lookup {
                Ok(Some(live)) => {
                    let bare = Live::bare(&live.resource, live.metadata);
                    known.owners.insert(bare.uid().to_owned(), bare);
                }
                Ok(None) => {}
                Err(failure) => known.unread_owner = Some(failure.about(object)),
            }
        }
    }
}

fn is_moot(error: &ApiError) -> bool {
    error.is_not_found() || error.refusal == Refusal::Stale
}

/// Makes a StatefulSet that is about to be deleted leave its claims, and waits for its controller to
/// see that. Under `whenDeleted: Delete` the controller would take a detached claim back.
pub async fn retain(
    context: &Context<'_>,
    namespace: &str,
    name: &str,
    uid: &str,
) -> Result<(), Failure> {
    let (cluster, sets) = (&context.cluster, Kind::StatefulSet.resource());
    let set = cluster.get::<Value>(sets, namespace, name).await?;
    let deletes_claims = set.is_some_and(|set| {
        let policy = |when| set["spec"]["persistentVolumeClaimRetentionPolicy"][when] == "Delete";
        set.uid() == uid && (policy("whenDeleted") || policy("whenScaled"))
    });
    let policy = json!({"persistentVolumeClaimRetentionPolicy": {"whenDeleted": "Retain", "whenScaled": "Retain"}});
    let patch = json!({"metadata": {"uid": uid}, "spec": policy});
    let started = Instant::now();
    while deletes_claims && started.elapsed() < CONTROLLER_LAG {
        let (patch, write) = (Patch::Merge(&patch), Write::by(MANAGER));
        match cluster
            .patch::<Value>(sets, namespace, name, patch, write)
            .await
        {
            Ok(set) if set["status"]["observedGeneration"] != set["metadata"]["generation"] => {}
            Err(error) if !is_moot(&error) => return Err(error.into()),
            _ => break,
        }
        sleep(CONTROLLER_LAG / 100).await;
    }
    Ok(())
}

/// Takes away an object's owners, which are about to go.
pub async fn detach(
    context: &Context<'_>,
    live: &Live,
    going: &HashSet<String>,
) -> Result<(), Failure> {
    for owner in &live.metadata.owner_references {
        if live.kind() == Kind::VolumeClaim
            && owner.kind == "StatefulSet"
            && going.contains(&owner.uid)
        {
            retain(context, &live.metadata.namespace, &owner.name, &owner.uid).await?;
        }
    }
    amend(context, live, json!({"ownerReferences": null})).await
}

/// Ties a kept claim to the record at `address`, since its StatefulSet will no longer do so.
pub async fn annotate(context: &Context<'_>, claim: &Live, address: &str) -> Result<(), Failure> {
    let annotations = json!({"annotations": {CLAIM_OF_ANNOTATION: address}});
    amend(context, claim, annotations).await
}

async fn amend(context: &Context<'_>, live: &Live, mut metadata: Value) -> Result<(), Failure> {
    metadata.put(&["uid"], live.uid());
    let patch = json!({"metadata": metadata});
    let patched = context.cluster.patch::<Stub>(
        &live.resource,
        &live.metadata.namespace,
        &live.metadata.name,
        Patch::Merge(&patch),
        Write::by(MANAGER),
    );
    match patched.await {
        Err(error) if !is_moot(&error) => Err(error.into()),
        _ => Ok(()),
    }
}
