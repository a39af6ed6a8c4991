//! The part of a namespace that one pass of the repairer reads: the objects that may need a label,
//! and whatever could stand in their way.

use std::{
    collections::{BTreeSet, HashSet},
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    sync::Arc,
};

use futures::{StreamExt, stream};

use super::{
    Site,
    census::Node,
    listing::{self, Query},
    traits::{has_traits, selects_pods},
};
use crate::{
    cluster::Gaps,
    model::{GroupKind, Kind, Resource, Settings, marks, owners},
    tag,
};

/// Each list holds a page in memory.
const LISTS_AT_ONCE: usize = 4;

/// Stands for an object's UID, in a fifth of the space.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Uid(u64);

impl Uid {
    pub fn of(uid: &str) -> Self {
        Self(BuildHasherDefault::<DefaultHasher>::default().hash_one(uid))
    }
}

#[derive(Debug, Default)]
pub struct Focus {
    /// The untagged objects that may get an ID, and their kinds.
    pub untagged: HashSet<Uid>,
    pub kinds: HashSet<GroupKind>,
    /// Whether there are more of those than one pass takes.
    pub has_more: bool,
    /// IDs that owners have given up, and that their descendants may still carry.
    pub former_ids: BTreeSet<String>,
    pub given_up: HashSet<Uid>,
    /// Kinds of which the namespace is known to hold nothing.
    pub absent: HashSet<GroupKind>,
    pub forbidden: HashSet<GroupKind>,
}

impl Focus {
    /// The objects of `namespace`, or without one of the cluster scope. Only those that the pass
    /// is about are in reach.
    pub async fn list(
        &self,
        site: &Site<'_>,
        namespace: Option<&str>,
        gaps: &mut Gaps,
    ) -> Vec<Node> {
        let settings = site.settings;
        let mut lists = Vec::new();
        for resource in site.catalog.stored() {
            for selector in self.selectors(resource, namespace.is_some(), settings) {
                lists.push((resource, selector));
            }
        }
        let keep = |item| {
            let mut node = Node::new(item, settings);
            let is_in_scope = node.item.resource.namespaced == namespace.is_some();
            node.in_reach &= is_in_scope && self.is_about(&node, settings);
            (node.in_reach || has_a_say(&node, is_in_scope, settings)).then_some(node)
        };
        let read = |(resource, selector): (&Arc<Resource>, String)| {
            let resource = resource.clone();
            async move {
                let query = Query {
                    namespace: namespace.unwrap_or_default(),
                    selector: &selector,
                    with_traits: true,
                };
                (
                    listing::one_kind(site, &resource, query, keep).await,
                    resource,
                )
            }
        };
        let mut lists = stream::iter(lists)
            .map(read)
            .buffer_unordered(LISTS_AT_ONCE);
        let mut nodes = Vec::new();
        while let Some((listed, resource)) = lists.next().await {
            match listed {
                Ok(found) => nodes.extend(found),
                Err(error) if error.is_not_found() => {}
                Err(error) => gaps.add(&resource, error),
            }
        }
        // An object whose label changed between two lists is in both.
        let mut seen = HashSet::new();
        nodes.retain(|node| seen.insert(Uid::of(node.item.uid())));
        nodes
    }

    /// The label selector of each list that a kind needs.
    fn selectors(
        &self,
        resource: &Resource,
        is_namespace: bool,
        settings: &Settings,
    ) -> Vec<String> {
        let (kind, key) = (&resource.kind, &settings.label_key);
        let whole = vec![String::new()];
        let is_absent = self.absent.contains(kind) && resource.namespaced == is_namespace;
        if is_absent || (is_namespace && !resource.namespaced) {
            return Vec::new();
        }
        // The census has to learn that it may not see a kind that has selectors.
        if self.forbidden.contains(kind) && !selects_pods(kind) {
            return Vec::new();
        }
        // Only a list of them shows that a custom resource has Pods.
        let has_custom = self.kinds.iter().any(GroupKind::is_custom) || !self.former_ids.is_empty();
        if kind.is(Kind::Pod) && has_custom {
            return whole;
        }
        if resource.namespaced && !is_namespace {
            return if has_custom && selects_pods(kind) {
                whole
            } else {
                Vec::new()
            };
        }
        if has_traits(kind) && !kind.is(Kind::Volume) {
            return whole;
        }
        let mut selectors = Vec::new();
        if self.kinds.contains(kind) {
            selectors.push(format!("!{key}"));
        }
        if !self.former_ids.is_empty() && tag::is_taggable(kind, settings) {
            let ids: Vec<_> = self.former_ids.iter().map(String::as_str).collect();
            selectors.push(format!("{key} in ({})", ids.join(",")));
        }
        selectors
    }

    fn is_about(&self, node: &Node, settings: &Settings) -> bool {
        let uid = Uid::of(node.item.uid());
        match node.id(settings) {
            Some(id) => {
                self.former_ids.contains(id)
                    && !self.given_up.contains(&uid)
                    && has_a_source(node, settings)
            }
            None => self.untagged.contains(&uid),
        }
    }
}

/// Whether an owner, a mark or a note could give a tagged object another ID.
fn has_a_source(node: &Node, settings: &Settings) -> bool {
    let metadata = &node.item.metadata;
    node.pending.is_some()
        || !owners::named_by(node.stored(), &settings.links).is_empty()
        || !marks::applications(node.kind().pair(), &metadata.namespace, metadata, settings)
            .is_empty()
}

/// Whether the census needs an object that it will not change. An owner that is left out here is
/// read by its name.
fn has_a_say(node: &Node, is_in_scope: bool, settings: &Settings) -> bool {
    let mut owners = node.item.metadata.owner_references.iter();
    let is_an_operators = owners.any(|own| GroupKind::of(&own.api_version, &own.kind).is_custom())
        || node.stored().linked_parent(&settings.links).is_some();
    let has_selectors = (node.item.detail.as_ref()).is_some_and(|own| !own.selectors.is_empty());
    let has_children = node.item.kind() == Kind::Service || node.templates().next().is_some();
    is_an_operators || (is_in_scope && (has_selectors || has_children))
}
