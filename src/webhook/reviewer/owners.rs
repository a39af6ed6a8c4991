//! Looks up a new object's owner. Owners are not watched, so what is known of one soon expires.

use std::{sync::Arc, time::Duration};

use arc_swap::ArcSwap;
use serde_json::Value;
use tokio::time::Instant;

use super::{memo::Memo, reads::Reads};
use crate::{
    cluster::{ApiError, Catalog},
    model::{
        ClaimSet, GroupKind, InstanceId, ObjectExt, Resource, Settings, hex_digest,
        lifetimes::{NO_LIFETIME, OWNER_LIFETIME},
        links::Parent,
    },
    tag::{NamespaceMode, Object, Owner, OwnerId, OwnerReference, Request, Selector},
};

/// A custom kind can be defined anew, with another plural or scope.
const CUSTOM_KIND_LIFETIME: Duration = Duration::from_secs(60);
/// Bounds the reads that one review causes.
const MOST_OWNERS: usize = 32;

pub struct Owners {
    reads: Reads,
    known: Memo<Owner>,
    catalog: ArcSwap<(Instant, Catalog)>,
    discoveries: Memo<()>,
}

impl Owners {
    pub fn new(reads: Reads) -> Self {
        Self {
            reads,
            known: Memo::new(|owner| match owner {
                Owner::Found { id: Some(own), .. } if !own.id.is_fallback() => OWNER_LIFETIME,
                _ => NO_LIFETIME,
            }),
            catalog: ArcSwap::from_pointee((Instant::now(), Catalog::default())),
            discoveries: Memo::new(|()| Duration::ZERO),
        }
    }

    /// Whether [`Self::of`] has anything to look for.
    pub fn may_have_one(request: &Request) -> bool {
        request.object.controller().is_some() || may_be_of_a_set(request) || is_volume(request)
    }

    pub async fn of(&self, request: &Request<'_>, settings: &Settings) -> Result<Owner, ApiError> {
        // The set comes first: its claims name whichever owner its template does.
        let made_for = if may_be_of_a_set(request) {
            self.set_of_claim(request, settings).await?
        } else if is_volume(request)
            && let Some((namespace, claim)) = request.object.volume_claim()
        {
            self.recall(request, &namespace, &claim, settings).await?
        } else {
            Owner::Unknown
        };
        match (request.object.controller(), made_for) {
            (None, made_for) | (_, made_for @ Owner::Found { id: Some(_), .. }) => Ok(made_for),
            (Some(owner), _) => (self.recall(request, request.namespace, owner, settings)).await,
        }
    }

    /// The ID that every owner holds. One that is gone has no say.
    pub async fn agreed_id(
        &self,
        request: &Request<'_>,
        mode: &NamespaceMode,
        settings: &Settings,
    ) -> Result<Option<InstanceId>, ApiError> {
        let (owners, mut agreed) = (request.object.owners(), None);
        if owners.len() > MOST_OWNERS {
            return Ok(None);
        }
        for owner in owners {
            let owner = (self.recall(request, request.namespace, owner, settings)).await?;
            match owner.id_in(mode) {
                Some(own) if agreed.as_ref().is_none_or(|id| *id == own.id) => {
                    agreed = Some(own.id.clone());
                }
                None if matches!(owner, Owner::Missing) => {}
                _ => return Ok(None),
            }
        }
        Ok(agreed)
    }

    /// The parent that a link names. Never remembered: a name does not tell it from its successor.
    pub async fn parent(&self, parent: &Parent, settings: &Settings) -> Result<Owner, ApiError> {
        let is_it = |found: &Object| parent.is(found.uid(), found);
        (self.read(
            &parent.kind,
            &parent.namespace,
            &parent.name,
            is_it,
            settings,
        ))
        .await
    }

    async fn recall(
        &self,
        request: &Request<'_>,
        namespace: &str,
        owner: &OwnerReference<'_>,
        settings: &Settings,
    ) -> Result<Owner, ApiError> {
        let key = &settings.label_key;
        // A child that brings a new ID suggests that its owner has just been given it, so that
        // makes a new question. The digest bounds the size.
        let brought = request.object.label(key).unwrap_or_default();
        let kind = (&*owner.api_version, &*owner.kind);
        let question = (namespace, kind, &*owner.name, &*owner.uid, key, &*brought);
        let question = hex_digest(format!("{question:?}").as_bytes(), 32);
        let read = async {
            let kind = GroupKind::of(&owner.api_version, &owner.kind);
            let is_it = |found: &Object| found.uid() == &*owner.uid;
            match self
                .read(&kind, namespace, &owner.name, is_it, settings)
                .await
            {
                Err(error) if error.is_forbidden() => Ok(Owner::Forbidden),
                read => read,
            }
        };
        self.known.get(&question, read).await
    }

    async fn read(
        &self,
        kind: &GroupKind,
        namespace: &str,
        name: &str,
        is_it: impl Fn(&Object) -> bool,
        settings: &Settings,
    ) -> Result<Owner, ApiError> {
        if kind.is_secret() {
            return Ok(Owner::Unknown);
        }
        let Some(resource) = self.resource(kind).await? else {
            return Ok(Owner::Missing);
        };
        let read = (self.reads).get::<Value>("owner", &resource, namespace, name);
        let Some(reply) = read.await? else {
            return Ok(Owner::Missing);
        };
        Ok(match serde_json::from_slice::<Object>(&reply.body) {
            Ok(owner) if is_it(&owner) => Owner::found(&resource, namespace, &owner, settings),
            Ok(_) => Owner::Missing,
            Err(_) => Owner::Unknown,
        })
    }

    /// Never remembered: a claim names no UID that would tell a set from its successor.
    async fn set_of_claim(
        &self,
        request: &Request<'_>,
        settings: &Settings,
    ) -> Result<Owner, ApiError> {
        let (claim, sets) = (request.object, Resource::stateful_sets());
        for name in ClaimSet::possible_names(claim.name()) {
            let read = (self.reads).get::<Value>("owner", &sets, request.namespace, name);
            let Some(set) = read.await?.map(|reply| reply.parse()).transpose()? else {
                continue;
            };
            if ClaimSet::of(&set)
                .is_some_and(|set| set.makes_named(claim.name(), |key| Some(claim.label(key)?.0)))
            {
                return Ok(Owner::Found {
                    id: OwnerId::of(set.label(&settings.label_key), &sets, settings),
                    marked: None,
                    selector: Selector::default(),
                });
            }
        }
        Ok(Owner::Unknown)
    }

    async fn resource(&self, kind: &GroupKind) -> Result<Option<Arc<Resource>>, ApiError> {
        let look = || {
            let (discovered, catalog) = &**self.catalog.load();
            (discovered.elapsed(), catalog.preferred(kind).ok().cloned())
        };
        if let (age, Some(resource)) = look()
            && (age < CUSTOM_KIND_LIFETIME || !kind.group.contains('.'))
        {
            return Ok(Some(resource));
        }
        let discover = async {
            let catalog = self.reads.cluster.discover().await;
            let result = if catalog.is_ok() { "found" } else { "failed" };
            self.reads.count("discovery", result);
            catalog.map(|catalog| self.catalog.store(Arc::new((Instant::now(), catalog))))
        };
        let discovered = self.discoveries.get("", discover).await;
        match look() {
            (_, Some(resource)) => Ok(Some(resource)),
            (_, None) => discovered.map(|()| None),
        }
    }
}

fn is_volume(request: &Request) -> bool {
    request.kind == ("", "PersistentVolume")
}

fn may_be_of_a_set(request: &Request) -> bool {
    request.control_plane && request.kind == ("", "PersistentVolumeClaim")
}
