//! Whether a change of ID would cost an object a match, or hand it to a stranger's controller.

use std::collections::HashMap;

use kube::core::Selector;

use super::{
    census::Node,
    traits::{Labels, matches_with},
};
use crate::model::{Kind, Settings};

/// The objects whose selectors use the instance label, by namespace.
pub struct Selectors<'a> {
    holders: HashMap<&'a str, Vec<&'a Node>>,
    /// Those that reach into other namespaces.
    distant: Vec<&'a Node>,
    settings: &'a Settings,
}

impl<'a> Selectors<'a> {
    pub fn among(nodes: &'a [Node], settings: &'a Settings) -> Self {
        let mut holders = HashMap::<_, Vec<_>>::new();
        for node in nodes.iter().filter(|node| !selectors_of(node).is_empty()) {
            let namespace = node.item.metadata.namespace.as_str();
            holders.entry(namespace).or_default().push(node);
        }
        let distant = nodes
            .iter()
            .filter(|node| !distant_selectors_of(node).is_empty());
        Self {
            holders,
            distant: distant.collect(),
            settings,
        }
    }

    /// An object whose selector stands against giving `node`, and the Pods that it will make, `id`.
    pub fn against(&self, node: &Node, id: Option<&str>) -> Option<&'a Node> {
        let metadata = &node.item.metadata;
        let (key, held) = (&self.settings.label_key, node.id(self.settings));
        let owner = metadata.controller().map(|owner| &owner.uid);
        let objects = |holder: &Node, selector: &Selector| {
            let change = |labels: &Labels, before: Option<&str>| {
                [before, id].map(|id| matches_with(selector, labels, key, id))
            };
            let is_owner = owner == Some(&holder.item.metadata.uid);
            let stands_against = match change(&metadata.labels, held) {
                [true, false] => picks(holder, node, is_owner),
                // A workload adopts what has no controller, and then deletes it as surplus.
                [false, true] => {
                    owner.is_none()
                        && holder.templates().next().is_some()
                        && matches!(node.item.kind(), Kind::Pod | Kind::ReplicaSet)
                }
                _ => false,
            };
            // A new Pod gets its owner's ID, and failing that keeps its template's.
            let mut templates = node.item.detail.iter().flat_map(|own| &own.templates);
            stands_against
                || templates.any(|(template, labels)| {
                    change(labels, held.or(template.id.as_deref())) == [true, false]
                })
        };
        let cluster_wide = Some("").filter(|_| !metadata.namespace.is_empty());
        let places = cluster_wide.into_iter().chain([&*metadata.namespace]);
        let holders = places.filter_map(|place| self.holders.get(place)).flatten();
        let near = holders.map(|holder| (*holder, selectors_of(holder)));
        let distant = (self.distant.iter()).map(|holder| (*holder, distant_selectors_of(holder)));
        let (holder, _) = near.chain(distant).find(|(holder, selectors)| {
            selectors.iter().any(|selector| objects(holder, selector))
        })?;
        Some(holder)
    }
}

fn selectors_of(node: &Node) -> &[Selector] {
    let traits = node.item.detail.as_ref();
    traits.map_or(&[], |traits| &traits.selectors)
}

fn distant_selectors_of(node: &Node) -> &[Selector] {
    let traits = node.item.detail.as_ref();
    traits.map_or(&[], |traits| &traits.distant_selectors)
}

/// Whether `holder`'s selectors are about objects like `node`.
fn picks(holder: &Node, node: &Node, is_owner: bool) -> bool {
    match (holder.item.kind(), node.item.kind()) {
        (_, Kind::Pod) => true,
        // Not even the slices that a Service owns.
        (Kind::Service | Kind::DisruptionBudget | Kind::NetworkPolicy, _) => false,
        // As a ServiceMonitor does.
        (_, Kind::Service) if holder.kind().is_custom() => true,
        _ => is_owner,
    }
}
