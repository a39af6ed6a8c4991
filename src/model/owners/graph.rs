//! The ties among a set of objects, which are known by their position in the input.

use std::collections::HashMap;

use super::{Named, Stored, Tie, named_by};
use crate::model::links::Link;

pub struct OwnerGraph {
    /// For each object, those of its owners that are in the set, the strongest tie first.
    owners: Vec<Vec<(Tie, usize)>>,
}

/// An object's place in the tree.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Place {
    pub index: usize,
    pub parent: Option<usize>,
    pub depth: usize,
    /// Whether no sibling follows.
    pub is_last: bool,
}

impl OwnerGraph {
    /// Leaves out a tie that passes no ID on.
    pub fn new<'a>(objects: impl IntoIterator<Item = Stored<'a>>, added: &[Link]) -> Self {
        let objects: Vec<_> = objects.into_iter().collect();
        let mut by_uid = HashMap::new();
        let mut by_name = HashMap::new();
        for (index, Stored { kind, metadata, .. }) in objects.iter().enumerate() {
            by_uid.insert(&*metadata.uid, index);
            by_name.insert((*kind, &*metadata.namespace, &*metadata.name), index);
        }
        let find = |Named { owner, .. }: &Named| match &owner.uid {
            Some(uid) => by_uid.get(&**uid).copied(),
            None => [&*owner.namespace, ""].into_iter().find_map(|namespace| {
                by_name
                    .get(&(&owner.kind, namespace, &*owner.name))
                    .copied()
            }),
        };
        let owners_of = |child: &Stored| {
            let found = named_by(*child, added).into_iter().filter_map(|named| {
                let index = find(&named)?;
                let owner = objects[index];
                let holds = named.is(owner, child.metadata)
                    && named.tie.passes_id(owner.metadata, child.metadata);
                holds.then_some((named.tie, index))
            });
            found.collect()
        };
        let owners = objects.iter().map(owners_of).collect();
        Self { owners }
    }

    pub fn owners(&self, child: usize) -> &[(Tie, usize)] {
        &self.owners[child]
    }

    /// Each object after the owner to which it has its strongest tie, among those that count.
    pub fn places(&self, counts: impl Fn(Tie) -> bool) -> Vec<Place> {
        let parent = |owners: &Vec<(Tie, usize)>| {
            let (_, parent) = owners.iter().find(|(tie, _)| counts(*tie))?;
            Some(*parent)
        };
        arrange(&self.owners.iter().map(parent).collect::<Vec<_>>())
    }
}

/// Every object once, depth first, with siblings in the input's order. A ring of owners is cut.
pub fn arrange(parents: &[Option<usize>]) -> Vec<Place> {
    let mut children = vec![Vec::new(); parents.len()];
    for (index, parent) in parents.iter().enumerate() {
        if let Some(parent) = parent {
            children[*parent].push(index);
        }
    }
    let all = 0..parents.len();
    let roots = all.clone().filter(|index| parents[*index].is_none());
    let mut is_placed = vec![false; parents.len()];
    let mut places = Vec::with_capacity(parents.len());
    for index in roots.chain(all) {
        if std::mem::replace(&mut is_placed[index], true) {
            continue;
        }
        let mut stack = vec![Place {
            index,
            parent: None,
            depth: 0,
            is_last: true,
        }];
        while let Some(place) = stack.pop() {
            let unplaced = children[place.index].iter().rev();
            let unplaced =
                unplaced.filter(|child| !std::mem::replace(&mut is_placed[**child], true));
            stack.extend(unplaced.enumerate().map(|(from_end, &index)| Place {
                index,
                parent: Some(place.index),
                depth: place.depth + 1,
                is_last: from_end == 0,
            }));
            places.push(place);
        }
    }
    places
}

#[cfg(test)]
mod tests {
    use super::*;

    fn outline(parents: &[Option<usize>]) -> Vec<(usize, usize, bool)> {
        let places = arrange(parents).into_iter();
        places.map(|at| (at.index, at.depth, at.is_last)).collect()
    }

    #[test]
    fn owners_come_before_their_descendants() {
        assert_eq!(
            outline(&[Some(2), Some(3), Some(3), None, None]),
            [
                (3, 0, true),
                (1, 1, false),
                (2, 1, true),
                (0, 2, true),
                (4, 0, true)
            ]
        );
    }

    #[test]
    fn objects_that_own_each_other_are_each_placed_once() {
        assert_eq!(
            outline(&[Some(1), Some(0), Some(2)]),
            [(0, 0, true), (1, 1, true), (2, 0, true)]
        );
    }
}
