//! Which item of one version of a list is which of another, where the schema gives them no key.

use std::{
    cmp::Reverse,
    collections::{HashMap, HashSet},
};

use serde_json::Value;

use crate::plan::redact::secret;

/// Whether `other` has the item's name, or else all of its fields.
pub fn is_same(item: &Value, other: &Value) -> bool {
    match item["name"].is_string() {
        true => item["name"] == other["name"],
        false => secret::is_stored(item, other),
    }
}

/// Where each item is among `others`. One that has changed and has no name is at the one that shares
/// the most distinctive texts with it, or else in its own place if the lists are as long.
pub fn places(items: &[Value], others: &[Value]) -> Vec<Option<usize>> {
    let mut places = vec![None; items.len()];
    let mut is_free = vec![true; others.len()];
    let is_unnamed = |item: &Value| item["name"].is_null();
    let (own, theirs) = (distinctive_texts(items), distinctive_texts(others));
    let likeness: [&dyn Fn(usize, usize) -> usize; 4] = [
        &|at, to| (items[at] == others[to]).into(),
        &|at, to| is_same(&items[at], &others[to]).into(),
        &|at, to| usize::from(is_unnamed(&items[at])) * own[at].intersection(&theirs[to]).count(),
        &|at, to| (is_unnamed(&items[at]) && at == to && items.len() == others.len()).into(),
    ];
    for likeness in likeness {
        let open = (0..items.len()).filter(|&at| places[at].is_none());
        let pairs = open.flat_map(|at| (0..others.len()).map(move |to| (at, to)));
        let mut pairs: Vec<_> = (pairs.filter(|&(_, to)| is_free[to]))
            .map(|(at, to)| (Reverse(likeness(at, to)), at.abs_diff(to), at, to))
            .filter(|(Reverse(likeness), ..)| *likeness > 0)
            .collect();
        pairs.sort_unstable();
        for (.., at, to) in pairs {
            if places[at].is_none() && is_free[to] {
                (places[at], is_free[to]) = (Some(to), false);
            }
        }
    }
    places
}

/// Of each item, the texts that no other item has in the same field, such as a device's name.
fn distinctive_texts(items: &[Value]) -> Vec<HashSet<(&str, &str)>> {
    let mut all = vec![HashSet::new(); items.len()];
    let mut counts = HashMap::<_, usize>::new();
    for (item, texts) in items.iter().zip(&mut all) {
        let mut open = vec![("", item)];
        while let Some((field, value)) = open.pop() {
            match value {
                Value::Object(fields) => {
                    open.extend(fields.iter().map(|(name, own)| (&**name, own)))
                }
                Value::Array(items) => open.extend(items.iter().map(|own| (field, own))),
                Value::String(text) if texts.insert((field, &**text)) => {
                    *counts.entry((field, &**text)).or_default() += 1;
                }
                _ => {}
            }
        }
    }
    for texts in &mut all {
        texts.retain(|text| counts[text] == 1);
    }
    all
}
