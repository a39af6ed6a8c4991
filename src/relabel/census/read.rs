//! The reads that a census takes.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use futures::{StreamExt, future::join_all, stream};
use serde_json::Value;

use super::{Census, Node};
use crate::{
    cluster::{Gaps, Unresolved},
    model::{
        GroupKind, Kind, ObjectExt, ObjectKey, links::Linked, names::RECORD_ANNOTATION, owners::Tie,
    },
    relabel::{Modes, Site, listing},
    store::record::{self, Record},
    tag,
};

/// Each may be a megabyte.
const RELEASES_AT_ONCE: usize = 4;

impl Census {
    /// Of one namespace and its volumes, or without one of the whole cluster.
    pub async fn take(site: &Site<'_>, namespace: Option<&str>, gaps: &mut Gaps) -> Self {
        let node = |item| Node::new(item, site.settings);
        let mut nodes = listing::everything(site, namespace, true, gaps, node).await;
        if namespace.is_some() {
            add_volumes(site, &mut nodes, gaps).await;
        }
        add_outside_owners(site, &mut nodes, gaps).await;
        mark_members(site, &mut nodes).await;
        Self::of(nodes, site.settings)
    }

    /// Reads the stored Helm releases that may be of another namespace than their own: those whose
    /// name no object beside them carries as its mark.
    pub async fn place_releases(&mut self, site: &Site<'_>, modes: &Modes) {
        let marked = self.nodes.iter().map(|node| &node.item.metadata);
        let at_home: HashSet<_> = marked.filter_map(tag::marked_release).collect();
        let is_in_doubt = |(_, node): &(usize, &Node)| {
            let (kind, storage) = (node.kind(), &node.item.metadata);
            let name = storage.label("name").unwrap_or_default();
            tag::is_helm_storage(kind, storage)
                && !at_home.contains(&(name, &*storage.namespace))
                && matches!(
                    modes.of(kind, storage, site.settings),
                    tag::NamespaceMode {
                        binding: None,
                        auto: true,
                        ..
                    }
                )
        };
        let reads = self.nodes.iter().enumerate().filter(is_in_doubt);
        let reads = reads.map(|(index, Node { item, .. })| async move {
            let (namespace, name) = (&item.metadata.namespace, &item.metadata.name);
            let stored = site.cluster.get::<Value>(&item.resource, namespace, name);
            let is_secret = item.kind() == Kind::Secret;
            let target = stored
                .await
                .map(|stored| tag::release_namespace(stored?.text("/data/release"), is_secret));
            (index, target)
        });
        let targets: Vec<_> = stream::iter(reads)
            .buffered(RELEASES_AT_ONCE)
            .collect()
            .await;
        for (index, target) in targets {
            let node = &mut self.nodes[index];
            match target {
                Ok(Some(namespace)) => tag::mark_with_release(&mut node.item.metadata, namespace),
                Ok(None) => {}
                // A guess could move it out of its instance.
                Err(_) => node.in_reach = false,
            }
        }
    }
}

/// Adds the volumes of these claims. Someone with rights in a namespace only sees none.
async fn add_volumes(site: &Site<'_>, nodes: &mut Vec<Node>, gaps: &mut Gaps) {
    let claims = nodes
        .iter()
        .filter(|node| node.item.kind() == Kind::VolumeClaim);
    let claims: HashMap<_, _> = claims
        .map(|node| (node.item.uid(), &node.item.metadata))
        .collect();
    if claims.is_empty() {
        return;
    }
    let volumes = Kind::Volume.resource();
    let keep = |volume| {
        let node = Node::new(listing::whole(site, volumes, volume), site.settings);
        let claim = claims.get(&*node.stored().field("spec.claimRef.uid")?)?;
        (Tie::ClaimRef.passes_id(claim, &node.item.metadata)).then_some(node)
    };
    match site.cluster.list_mapped(volumes, "", "", keep).await {
        Ok(found) => nodes.extend(found),
        Err(error) if error.is_forbidden() => {}
        Err(error) => gaps.add(volumes, error),
    }
}

/// Reads the owners that were not listed: cluster-scoped ones, and those of a forbidden kind.
async fn add_outside_owners(site: &Site<'_>, nodes: &mut Vec<Node>, gaps: &mut Gaps) {
    let listed: HashSet<_> = nodes.iter().map(|node| &node.item.metadata.uid).collect();
    let mut children = BTreeMap::<_, Vec<_>>::new();
    for (index, Node { item, .. }) in nodes.iter().enumerate() {
        let controller = item.metadata.controller();
        let owners = item.metadata.owner_references.iter();
        let owners = owners.filter(|owner| controller.is_none() || owner.controller);
        for owner in owners.filter(|owner| !listed.contains(&owner.uid)) {
            let key = ObjectKey {
                kind: GroupKind::of(&owner.api_version, &owner.kind),
                namespace: item.metadata.namespace.clone(),
                name: owner.name.clone(),
            };
            children.entry(key).or_default().push(index);
        }
    }
    let reads = children.keys().map(|key| async move {
        let resource = site.catalog.preferred(&key.kind)?;
        let read = site.cluster.get(resource, &key.namespace, &key.name).await;
        Ok::<_, Unresolved>((resource, read))
    });
    for (read, children) in join_all(reads).await.into_iter().zip(children.values()) {
        let cause = match read {
            Ok((resource, Ok(Some(owner)))) => {
                nodes.push(Node {
                    in_reach: false,
                    ..Node::new(listing::whole(site, resource, owner), site.settings)
                });
                continue;
            }
            Ok((resource, Err(error))) => {
                gaps.add(resource, error.clone());
                error.to_string()
            }
            Err(down @ Unresolved::GroupDown(_)) => down.to_string(),
            // The owner is gone, and has no say.
            Ok((_, Ok(None))) | Err(_) => continue,
        };
        for &child in children {
            nodes[child].owner_unread = Some(cause.clone());
        }
    }
}

/// The annotation alone proves nothing: it gets copied, and it outlives its record.
async fn mark_members(site: &Site<'_>, nodes: &mut [Node]) {
    let address_of = |node: &Node| {
        let address = node.item.metadata.annotation(RECORD_ANNOTATION)?;
        Record::parse_address(address).map(|(namespace, id)| (namespace.to_owned(), id))
    };
    let addresses: BTreeSet<_> = nodes.iter().filter_map(address_of).collect();
    let loads = addresses.iter().map(|address| async move {
        let stored = record::load(site.cluster, &address.0, &address.1).await;
        let keys = stored.map(|stored| {
            let inventory = stored.iter().flat_map(|stored| &stored.record.inventory);
            inventory.map(|entry| entry.object.key()).collect()
        });
        (address, keys)
    });
    let inventories: HashMap<_, Result<HashSet<_>, _>> =
        join_all(loads).await.into_iter().collect();
    for node in nodes {
        node.record = address_of(node).and_then(|address| match inventories.get(&address)? {
            Ok(keys) => (keys.contains(&node.item.reference().key())).then_some(Ok(address.1)),
            Err(failure) => Some(Err(failure.clone())),
        });
    }
}
