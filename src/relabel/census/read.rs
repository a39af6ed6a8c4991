//! The reads that a census takes.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use futures::future::join_all;

use super::{Census, Node};
use crate::{
    cluster::{Gaps, Unresolved},
    model::{
        Kind, ObjectKey,
        links::Linked,
        names::RECORD_ANNOTATION,
        owners::{self, Named, Tie},
    },
    relabel::{Site, focus::Focus, listing, traits::selects_pods},
    store::record::{self, Record},
};

impl Census {
    /// Of one namespace and its volumes, or without one of the whole cluster.
    pub async fn take(site: &Site<'_>, namespace: Option<&str>, gaps: &mut Gaps) -> Self {
        let node = |item| Node::new(item, site.settings);
        let mut nodes = listing::everything(site, namespace, true, gaps, node).await;
        if let Some(namespace) = namespace {
            add_volumes(site, &mut nodes, gaps).await;
            add_distant_policies(site, namespace, &mut nodes, gaps).await;
        }
        Self::complete(site, nodes, gaps).await
    }

    /// Of what a pass of the repairer is about, in one namespace or at cluster scope.
    pub async fn take_focused(
        site: &Site<'_>,
        namespace: Option<&str>,
        focus: &Focus,
        gaps: &mut Gaps,
    ) -> Self {
        let mut nodes = focus.list(site, namespace, gaps).await;
        if let Some(namespace) = namespace
            && nodes.iter().any(|node| node.in_reach && node.is_workload())
        {
            add_distant_policies(site, namespace, &mut nodes, gaps).await;
        }
        Self::complete(site, nodes, gaps).await
    }

    async fn complete(site: &Site<'_>, mut nodes: Vec<Node>, gaps: &mut Gaps) -> Self {
        add_outside_owners(site, &mut nodes, gaps).await;
        mark_members(site, &mut nodes).await;
        let unread = gaps.names();
        let kinds = site.catalog.stored().map(|resource| &resource.kind);
        // The `edit` role leaves PodTemplates out, and they select nothing.
        let selecting = kinds.filter(|kind| selects_pods(kind) && !kind.is(Kind::PodTemplate));
        Self {
            unread_selectors: (selecting.map(ToString::to_string))
                .find(|kind| unread.contains(kind)),
            ..Self::of(nodes, site.settings)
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

/// Adds the NetworkPolicies of other namespaces that may pick this one's Pods by the instance label.
async fn add_distant_policies(
    site: &Site<'_>,
    namespace: &str,
    nodes: &mut Vec<Node>,
    gaps: &mut Gaps,
) {
    let policies = Kind::NetworkPolicy.resource();
    let keep = |policy| {
        let policy = listing::whole(site, policies, policy);
        let is_distant = policy.metadata.namespace != namespace
            && (policy.detail.as_ref()).is_some_and(|own| !own.distant_selectors.is_empty());
        is_distant.then(|| Node {
            in_reach: false,
            ..Node::new(policy, site.settings)
        })
    };
    match site.cluster.list_mapped(policies, "", "", keep).await {
        Ok(found) => nodes.extend(found),
        Err(error) if error.is_forbidden() => {}
        Err(error) => gaps.add(policies, error),
    }
}

/// Reads the owners that were not listed: those outside the scope, and those of a forbidden kind.
async fn add_outside_owners(site: &Site<'_>, nodes: &mut Vec<Node>, gaps: &mut Gaps) {
    let uids: HashSet<_> = nodes.iter().map(|node| node.item.uid()).collect();
    let names = nodes.iter().map(|node| {
        let metadata = &node.item.metadata;
        (node.kind(), &*metadata.namespace, &*metadata.name)
    });
    let names: HashSet<_> = names.collect();
    let mut children = BTreeMap::<_, Vec<_>>::new();
    for (index, node) in nodes.iter().enumerate() {
        for Named { tie, owner } in owners::named_by(node.stored(), &site.settings.links) {
            let has_a_say = match tie {
                Tie::Controller | Tie::Link | Tie::ClaimRef => true,
                Tie::Reference => !node.is_owned(),
                Tie::Name | Tie::VolumeClaimTemplate => false,
            };
            let is_listed = match &owner.uid {
                Some(uid) => uids.contains(&**uid),
                None => [&*owner.namespace, ""]
                    .iter()
                    .any(|namespace| names.contains(&(&owner.kind, *namespace, &*owner.name))),
            };
            // A custom resource may own a workload by way of a ConfigMap.
            let is_needed = node.in_reach || (node.is_workload() && !owner.kind.is_custom());
            if has_a_say && is_needed && !is_listed {
                let key = ObjectKey {
                    kind: owner.kind,
                    namespace: owner.namespace,
                    name: owner.name,
                };
                children.entry(key).or_default().push(index);
            }
        }
    }
    let mut known: HashSet<_> = uids.into_iter().map(str::to_owned).collect();
    let reads = children.keys().map(|key| async move {
        let resource = site.catalog.preferred(&key.kind)?;
        if resource.namespaced && key.namespace.is_empty() {
            return Ok((resource, Ok(None)));
        }
        let read = site.cluster.get(resource, &key.namespace, &key.name).await;
        Ok::<_, Unresolved>((resource, read))
    });
    for (read, children) in join_all(reads).await.into_iter().zip(children.values()) {
        let cause = match read {
            Ok((resource, Ok(Some(owner)))) => {
                let owner = Node {
                    in_reach: false,
                    ..Node::new(listing::whole(site, resource, owner), site.settings)
                };
                // A listed object may have taken the name of an owner that has gone.
                if known.insert(owner.item.uid().to_owned()) {
                    nodes.push(owner);
                }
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
