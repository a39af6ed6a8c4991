//! Every object in a scope, tagged or not, with its owner and the record that lists it.

mod read;
mod releases;

use std::collections::HashMap;

pub use self::releases::Release;
use super::{steps::Hold, traits::Traits};
use crate::{
    model::{
        Failure, GroupKind, InstanceId, Kind, Live, Settings,
        owners::{OwnerGraph, Place, Stored, Tie},
    },
    tag,
};

pub struct Node {
    pub item: Live<Traits>,
    /// False for an owner outside the scope, and for what is never labelled.
    pub in_reach: bool,
    /// Why one of its owners could not be read.
    pub owner_unread: Option<String>,
    /// The instance whose record lists it, or why the record that it names could not be read.
    pub record: Option<Result<InstanceId, Failure>>,
    /// The ID that is noted on a custom resource whose label was left. Its children get this one.
    pub pending: Option<InstanceId>,
    /// The stored Helm release that lists it, if no mark of its own says so.
    pub release: Option<Release>,
    /// Whether its ID is that of a stored release that lists it, whichever its marks name.
    pub was_taken_over: bool,
    /// What Helm's storage says against its ID.
    pub doubt: Option<Hold>,
}

pub struct Census {
    pub nodes: Vec<Node>,
    /// Each owner before its descendants.
    pub places: Vec<Place>,
    /// For each object that has owners but no parent: those of them that exist.
    pub other_owners: HashMap<usize, Vec<usize>>,
    /// For each object that names a parent by a link: that parent, if it exists.
    pub linked: HashMap<usize, usize>,
    /// For each object, whether it is a custom resource with a workload among its descendants.
    pub runs_workloads: Vec<bool>,
    /// A built-in kind that has selectors, and that the user may not list.
    pub unread_selectors: Option<String>,
}

impl Node {
    pub fn new(item: Live<Traits>, settings: &Settings) -> Self {
        Self {
            in_reach: tag::is_taggable(&item.resource.kind, settings) && !item.is_bookkeeping(),
            owner_unread: None,
            record: None,
            pending: tag::pending_id(&item.metadata),
            release: None,
            was_taken_over: false,
            doubt: None,
            item,
        }
    }

    pub fn id(&self, settings: &Settings) -> Option<&str> {
        let label = self.item.metadata.label(&settings.label_key);
        label.filter(|id| !id.is_empty())
    }

    /// The ID that it passes on.
    pub fn meant_id(&self, settings: &Settings) -> Option<&str> {
        let pending = self.pending.as_ref().map(InstanceId::as_str);
        pending.or(self.id(settings))
    }

    /// Whether nothing is left to write for it to hold `id`.
    pub fn is_settled_at(&self, id: Option<&InstanceId>, settings: &Settings) -> bool {
        self.pending.is_none() && self.id(settings) == id.map(InstanceId::as_str)
    }

    pub fn kind(&self) -> &GroupKind {
        &self.item.resource.kind
    }

    pub fn is_owned(&self) -> bool {
        self.item.metadata.controller().is_some()
    }

    /// Whether it is a Pod, or makes Pods.
    pub fn is_workload(&self) -> bool {
        self.item.kind() == Kind::Pod || self.templates().next().is_some()
    }

    pub fn stored(&self) -> Stored<'_> {
        Stored {
            body: (self.item.detail.as_ref()).and_then(|traits| traits.ties.as_deref()),
            ..Stored::bare(&self.item)
        }
    }

    pub fn templates(&self) -> impl Iterator<Item = &tag::TemplateId> + Clone {
        let templates = self.item.detail.iter().flat_map(|traits| &traits.templates);
        templates.map(|(template, _)| template)
    }
}

impl Census {
    pub fn of(mut nodes: Vec<Node>, settings: &Settings) -> Self {
        nodes.sort_by_cached_key(|node| {
            let object = node.item.reference();
            (object.namespace, object.kind, object.name)
        });
        let graph = OwnerGraph::new(nodes.iter().map(Node::stored), &settings.links);
        let places = graph.places(|tie| tie < Tie::Link);
        let mut other_owners = HashMap::<_, Vec<_>>::new();
        let mut linked = HashMap::new();
        for &Place { index, parent, .. } in &places {
            let node = &nodes[index];
            let is_free = parent.is_none() && !node.is_owned() && node.owner_unread.is_none();
            for &(tie, owner) in graph.owners(index) {
                if tie == Tie::Link {
                    linked.insert(index, owner);
                } else if tie == Tie::Reference && is_free {
                    other_owners.entry(index).or_default().push(owner);
                }
            }
        }
        Self {
            runs_workloads: runs_workloads(&nodes, &graph),
            unread_selectors: None,
            linked,
            nodes,
            places,
            other_owners,
        }
    }

    /// For each object, whether another takes its ID from it.
    pub fn have_children(&self) -> Vec<bool> {
        let mut have_children = vec![false; self.nodes.len()];
        let parents = self.places.iter().filter_map(|place| place.parent);
        let distant = self
            .other_owners
            .values()
            .flatten()
            .chain(self.linked.values());
        for owner in parents.chain(distant.copied()) {
            have_children[owner] = true;
        }
        have_children
    }
}

/// An operator may copy its resource's labels to any descendant, and from there into a template.
fn runs_workloads(nodes: &[Node], graph: &OwnerGraph) -> Vec<bool> {
    let is_workload = |index: &usize| nodes[*index].is_workload();
    let mut is_above = vec![false; nodes.len()];
    let mut below: Vec<_> = (0..nodes.len()).filter(is_workload).collect();
    while let Some(child) = below.pop() {
        for &(_, owner) in graph.owners(child) {
            if !std::mem::replace(&mut is_above[owner], true) {
                below.push(owner);
            }
        }
    }
    let judged = nodes.iter().zip(is_above);
    (judged.map(|(node, is_above)| is_above && node.kind().is_custom())).collect()
}
