//! Reads what the guards of `plan::contents` need, just before the deletions that they guard.

use std::collections::HashMap;

use futures::future::join_all;
use serde_json::Value;

use crate::{
    applier::{execute::executor::Executor, read::lookup},
    cluster::{Gaps, Scope},
    model::{Failure, Kind, Live, Stub, some_of},
    plan::remove::{contents, deletion::Deletion, guard, hook_secrets, kept::Kept, uses},
};

impl Executor<'_> {
    /// Why each of these deletions must not happen now, by UID.
    pub async fn check_contents(&self, stage: &[&Deletion]) -> HashMap<String, Kept> {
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
        verdicts.extend(self.check_hook_secrets(stage).await);
        let shown = (stage.iter())
            .filter_map(|deletion| self.shown_kept?.get(deletion.live.uid()))
            .map(|uid| (uid.clone(), Kept::Shown));
        let now = (verdicts.into_iter()).filter_map(|(uid, verdict)| Some((uid, verdict.err()?)));
        shown.chain(now).collect()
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
                lookup::get::<Value>(cluster, &container.resource, &container.reference()).await;
            let volume = volume
                .map_err(unknown)?
                .and_then(|volume| volume.detail)
                .unwrap_or_default();
            let Some((claim, uid)) = uses::claim_of(&volume) else {
                return Ok(Vec::new());
            };
            let claim = lookup::get::<Stub>(cluster, Kind::VolumeClaim.resource(), &claim).await;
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

    async fn check_hook_secrets(&self, stage: &[&Deletion]) -> Vec<(String, Result<(), Kept>)> {
        let is_guarded = |deletion: &&&Deletion| deletion.is_install_secret();
        let secrets: Vec<_> = stage.iter().filter(is_guarded).collect();
        if secrets.is_empty() {
            return Vec::new();
        }
        let verdict = self.check_secrets_unneeded().await;
        (secrets.iter())
            .map(|secret| (secret.live.uid().to_owned(), verdict.clone()))
            .collect()
    }

    /// Succeeds if nothing stays that may need an install hook's Secret.
    pub async fn check_secrets_unneeded(&self) -> Result<(), Kept> {
        let claims = self.remaining_claims().await;
        hook_secrets::check_unneeded(self.instance, &self.plan.removal, &self.removed, &claims)
    }

    async fn check_users(&self, stage: &[&Deletion]) -> Vec<(String, Result<(), Kept>)> {
        let is_guarded = |deletion: &&&Deletion| {
            guard::depends_on_pods(
                deletion,
                self.context.is_preview(),
                self.instance,
                self.options,
            )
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
        let pods = vec![(Kind::Pod.resource(), Some(uses::uses))];
        let mut listed = self.context.cluster.scan_with(pods, &scope, "").await;
        let mut by_namespace = HashMap::new();
        for live in &guarded {
            let namespace = &live.metadata.namespace;
            let pods = || listed.take_namespace(namespace).complete();
            by_namespace.entry(namespace).or_insert_with(pods);
        }
        let removal = &self.plan.removal;
        let going = self.removed.with(&removal.deletions, removal);
        let pods = by_namespace.values().flatten();
        let users: HashMap<_, _> = pods.flat_map(|pods| uses::users(pods, &going)).collect();
        let check = |live: &Live| match (
            &by_namespace[&live.metadata.namespace],
            users.get(&live.key()),
        ) {
            // Kubernetes itself holds a claim back while a Pod mounts it.
            (Err(unread), _) if live.kind() != Kind::VolumeClaim => {
                Err(Kept::UsersUnknown(unread.to_string()))
            }
            (_, Some(pod)) => Err(Kept::InUse(pod.reference().to_string())),
            _ => Ok(()),
        };
        (guarded.iter())
            .map(|live| (live.uid().to_owned(), check(live)))
            .collect()
    }
}
