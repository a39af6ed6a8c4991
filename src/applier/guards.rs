//! Reads what the guards of `plan::contents` need, just before the deletions that they guard, and
//! detaches what must outlive its owner.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    time::Duration,
};

use futures::future::join_all;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::{Context, execute::Executor, read};
use crate::{
    cluster::{ApiError, Gaps, Patch, Refusal, Scope, Write},
    model::{Failure, Kind, Live, Stub, Trait, some_of},
    plan::{
        contents,
        guard::Kept,
        removal::{Basis, Deletion},
    },
};

/// How long to wait for the StatefulSet controller, which may not be running.
const CONTROLLER_LAG: Duration = Duration::from_secs(10);

impl Executor<'_> {
    /// Why each of these deletions must not happen now, by UID.
    pub(super) async fn check_contents(&self, stage: &[&Deletion]) -> HashMap<String, Kept> {
        let lives = stage
            .iter()
            .map(|deletion| &deletion.live)
            .filter(|live| !live.metadata.is_terminating());
        let (namespaces, rest): (Vec<_>, Vec<_>) =
            lives.partition(|live| live.kind() == Kind::Namespace);
        let mut verdicts = self.check_namespaces(&namespaces).await;
        let mut checks = Vec::new();
        for live in rest
            .into_iter()
            .filter(|live| matches!(live.kind(), Kind::Crd | Kind::Volume))
        {
            checks.push(async move {
                let held = self.held_by(live).await;
                (
                    live.uid().to_owned(),
                    held.and_then(|held| self.check_empty(live, &Vec::from_iter(&held))),
                )
            });
        }
        verdicts.extend(join_all(checks).await);
        verdicts.extend(self.check_users(stage).await);
        verdicts
            .into_iter()
            .filter_map(|(uid, verdict)| Some((uid, verdict.err()?)))
            .collect()
    }

    fn check_empty(&self, container: &Live, held: &[&Live]) -> Result<(), Kept> {
        contents::check_empty(
            container,
            held,
            &self.removed,
            &self.instance.record,
            &self.catalog,
        )
    }

    async fn check_namespaces(&self, namespaces: &[&Live]) -> Vec<(String, Result<(), Kept>)> {
        let scope = Scope::Namespaces(
            namespaces
                .iter()
                .map(|live| live.metadata.name.clone())
                .collect(),
        );
        let kinds: Vec<_> = self
            .catalog
            .stored()
            .filter(|resource| resource.namespaced && !namespaces.is_empty())
            .collect();
        let mut listed = self.context.cluster.scan(&kinds, &scope, "").await;
        let check = |namespace: &&Live| {
            let mut gaps = Gaps::of(&self.catalog).without_groups(&self.removed.api_groups);
            let held = listed.take_namespace(&namespace.metadata.name);
            let held = held.partial(&mut gaps);
            let verdict = match gaps.names().as_slice() {
                [] => self.check_empty(namespace, &Vec::from_iter(&held)),
                kinds => Err(Kept::Unknown(format!("cannot list {}", some_of(kinds)))),
            };
            (namespace.uid().to_owned(), verdict)
        };
        namespaces.iter().map(check).collect()
    }

    /// A CRD's objects, or a volume's claim.
    async fn held_by(&self, container: &Live) -> Result<Vec<Live>, Kept> {
        let (cluster, unknown) = (&self.context.cluster, |failure: Failure| {
            Kept::Unknown(failure.message)
        });
        if container.kind() == Kind::Volume {
            let volume =
                read::get::<Value>(cluster, &container.resource, &container.reference()).await;
            let volume = volume
                .map_err(unknown)?
                .and_then(|volume| volume.detail)
                .unwrap_or_default();
            let Some((claim, uid)) = contents::claim_of(&volume) else {
                return Ok(Vec::new());
            };
            let claim = read::get::<Stub>(cluster, Kind::VolumeClaim.resource(), &claim).await;
            return Ok(Vec::from_iter(
                claim.map_err(unknown)?.filter(|claim| claim.uid() == uid),
            ));
        }
        let names = container.metadata.name.split_once('.');
        let defined = self
            .catalog
            .all()
            .find(|resource| names == Some((&resource.plural, &resource.kind.group)));
        let defined = defined.ok_or_else(|| Kept::Unknown("its kind is not served".to_owned()))?;
        let listed = cluster.scan(&[defined], &Scope::Everywhere, "").await;
        let unknown = |_| Kept::Unknown(format!("cannot list {}", defined.kind));
        listed.complete().map_err(unknown)
    }

    /// If Pods cannot be listed, nothing is kept for them.
    async fn check_users(&self, stage: &[&Deletion]) -> Vec<(String, Result<(), Kept>)> {
        let is_guarded = |deletion: &&&Deletion| {
            let (live, prunes) = (&deletion.live, !self.options.command.deletes());
            let is_retired = || {
                self.instance
                    .inventory
                    .get(&live.key())
                    .is_some_and(|entry| entry.retired)
            };
            // The rollout may have replaced the Pods by the time of the prune, so a preview lists it.
            let is_decided = self.context.writes() || (!self.options.wait && is_retired());
            deletion.basis == Basis::StatefulSet
                || (prunes && live.kind().has(Trait::UsedByPods) && is_decided)
        };
        let guarded: Vec<_> = stage
            .iter()
            .filter(is_guarded)
            .map(|deletion| &deletion.live)
            .collect();
        let scope = Scope::Namespaces(
            guarded
                .iter()
                .map(|live| live.metadata.namespace.clone())
                .collect(),
        );
        let pods = vec![(Kind::Pod.resource(), Some(contents::uses))];
        let pods = self.context.cluster.scan_with(pods, &scope, "").await;
        let pods = pods.partial(&mut Gaps::default());
        if pods.is_empty() {
            return Vec::new();
        }
        let removal = &self.plan.removal;
        let users = contents::users(&pods, &self.removed.with(&removal.deletions, removal));
        let check = |live: &Live| {
            let user = users.get(&live.key());
            (
                live.uid().to_owned(),
                user.map_or(Ok(()), |pod| Err(Kept::InUse(pod.reference().to_string()))),
            )
        };
        guarded.into_iter().map(check).collect()
    }
}

/// The volume claims in the namespaces of those owners that may have gained one since the snapshot.
pub async fn claims_near(
    context: &Context<'_>,
    owners: &[&Live],
    also: BTreeSet<String>,
) -> Vec<Live> {
    let may_own =
        |live: &&&Live| live.kind() == Kind::StatefulSet || live.resource.kind.is_custom();
    let mut namespaces = also;
    namespaces.extend(
        owners
            .iter()
            .filter(may_own)
            .map(|live| live.metadata.namespace.clone()),
    );
    let scope = match namespaces.contains("") {
        true => Scope::Everywhere,
        false => Scope::Namespaces(namespaces),
    };
    context
        .cluster
        .scan(&[Kind::VolumeClaim.resource()], &scope, "")
        .await
        .partial(&mut Gaps::default())
}

/// Takes away an object's owners, which are about to go.
pub async fn detach(
    context: &Context<'_>,
    live: &Live,
    going: &HashSet<String>,
) -> Result<(), Failure> {
    let (cluster, namespace, write) = (
        &context.cluster,
        &live.metadata.namespace,
        Write::by("earmark"),
    );
    let is_moot = |error: &ApiError| error.is_not_found() || error.refusal == Refusal::Stale;
    let owners = live.metadata.owner_references.iter();
    // A StatefulSet would take its claim back.
    for set in owners.filter(|owner| owner.kind == "StatefulSet" && going.contains(&owner.uid)) {
        let (sets, started) = (Kind::StatefulSet.resource(), Instant::now());
        let policy = json!({"persistentVolumeClaimRetentionPolicy": {"whenDeleted": "Retain", "whenScaled": "Retain"}});
        let patch = json!({"metadata": {"uid": set.uid}, "spec": policy});
        while live.kind() == Kind::VolumeClaim && started.elapsed() < CONTROLLER_LAG {
            match cluster
                .patch::<Value>(sets, namespace, &set.name, Patch::Merge(&patch), write)
                .await
            {
                Ok(set) if set["status"]["observedGeneration"] != set["metadata"]["generation"] => {
                }
                Err(error) if !is_moot(&error) => return Err(error.into()),
                _ => break,
            }
            sleep(CONTROLLER_LAG / 100).await;
        }
    }
    let patch = json!({"metadata": {"uid": live.uid(), "ownerReferences": null}});
    match cluster
        .patch::<Stub>(
            &live.resource,
            namespace,
            &live.metadata.name,
            Patch::Merge(&patch),
            write,
        )
        .await
    {
        Err(error) if !is_moot(&error) => Err(error.into()),
        _ => Ok(()),
    }
}
