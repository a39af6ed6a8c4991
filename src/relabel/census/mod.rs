//! Every object in a scope, tagged or not, with its owner and the record that lists it.

mod read;

use std::collections::HashMap;

use super::traits::Traits;
use crate::{
    model::{
        Failure, GroupKind, InstanceId, Live, Settings,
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
}

pub struct Census {
    pub nodes: Vec<Node>,
    /// Each owner before its descendants.
    pub places: Vec<Place>,
    /// For each object that has owners but no parent: those of them that exist.
    pub other_owners: HashMap<usize, Vec<usize>>,
}

impl Node {
    pub fn new(item: Live<Traits>, settings: &Settings) -> Self {
        Self {
            in_reach: tag::is_taggable(&item.resource.kind, settings) && !item.is_bookkeeping(),
            owner_unread: None,
            record: None,
            item,
        }
    }

    pub fn id(&self, settings: &Settings) -> Option<&str> {
        let label = self.item.metadata.label(&settings.label_key);
        label.filter(|id| !id.is_empty())
    }

    pub fn kind(&self) -> &GroupKind {
        &self.item.resource.kind
    }

    pub fn is_owned(&self) -> bool {
        self.item.metadata.controller().is_some()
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
        for &Place { index, parent, .. } in &places {
            if parent.is_some() || nodes[index].is_owned() || nodes[index].owner_unread.is_some() {
                continue;
            }
            for &(tie, owner) in graph.owners(index) {
                if tie == Tie::Reference {
                    other_owners.entry(index).or_default().push(owner);
                }
            }
        }
        Self {
            nodes,
            places,
            other_owners,
        }
    }

    /// For each object, whether another takes its ID from it.
    pub fn have_children(&self) -> Vec<bool> {
        let mut have_children = vec![false; self.nodes.len()];
        let parents = self.places.iter().filter_map(|place| place.parent);
        for owner in parents.chain(self.other_owners.values().flatten().copied()) {
            have_children[owner] = true;
        }
        have_children
    }
}
