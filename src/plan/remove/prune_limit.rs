//! What a run leaves out is not a wish to delete: the prunes that point to a mistake in the input.

use std::collections::{HashMap, HashSet};

use crate::{
    model::{Failure, ObjectExt, ObjectRef, some_of},
    plan::{
        bundle::Bundle,
        options::{Command, Options, PruneLimit},
        record::instance::Instance,
        remove::{
            deletion::{DeleteReason, Deletion},
            removal::Removal,
        },
        snapshot::Snapshot,
    },
};

/// Without `--max-prune`, an apply may prune fewer objects than this, or up to half of the members.
const USUAL_LIMIT: usize = 5;

/// The limit that pruning this many of the members exceeds, in words.
fn exceeded(limit: Option<PruneLimit>, pruned: usize, members: usize) -> Option<String> {
    match limit {
        Some(PruneLimit::Objects(most)) => (pruned > most).then(|| format!("--max-prune {most}")),
        Some(PruneLimit::Percent(share)) => (pruned as f64 * 100.0 > share * members as f64)
            .then(|| format!("--max-prune {share}%")),
        None => (pruned >= USUAL_LIMIT && pruned * 2 > members).then(|| "half".to_owned()),
    }
}

pub fn check_count(
    bundle: &Bundle,
    removal: &Removal,
    instance: &Instance,
    options: &Options,
) -> Result<(), Failure> {
    let limit = options.max_prune;
    if limit.is_none() && (options.command != Command::Apply || options.is_stored) {
        return Ok(());
    }
    // What an earlier run dropped and kept says nothing about this run's input.
    let counts = |Deletion { live, reason, .. }: &&Deletion| {
        let entry = instance.inventory.get(&live.key());
        *reason != DeleteReason::Hook
            && (limit.is_some() || entry.is_some_and(|entry| !entry.retired))
    };
    let pruned: Vec<_> = (removal.deletions.iter().filter(counts))
        .map(|deletion| deletion.live.reference())
        .collect();
    let absent: HashSet<_> = removal.forgotten.iter().collect();
    let members = (instance.inventory.iter())
        .filter(|(key, entry)| {
            !(entry.hook || absent.contains(key)) && (limit.is_some() || !entry.retired)
        })
        .count();
    if limit.is_none() && bundle.plain.is_empty() && !bundle.hooks.is_empty() && !pruned.is_empty()
    {
        return Err(Failure::bad_input(format!(
            "the input holds only hooks, so it would prune {}. Check the input, or allow it with --max-prune 100%",
            some_of(&pruned)
        )));
    }
    let Some(limit) = exceeded(limit, pruned.len(), members) else {
        return Ok(());
    };
    Err(Failure::bad_input(format!(
        "it would prune {} of {members} members, more than {limit}: {}. Check the input, or allow it with --max-prune {}",
        pruned.len(),
        some_of(&pruned),
        removal.deletions.len(),
    )))
}

/// Whether a text that does not parse has an object's kind and name as words.
fn may_hold(text: &str, object: &ObjectRef) -> bool {
    let words = text.split(|c: char| c.is_whitespace() || "\"',{}".contains(c));
    [&object.kind, &object.name]
        .iter()
        .all(|own| words.clone().any(|word| word == *own))
}

/// Refuses to prune an object whose manifest lies in a subfolder that `-f` passed over.
pub fn check_subfolders(
    removal: &Removal,
    instance: &Instance,
    snapshot: &Snapshot,
    options: &Options,
) -> Result<(), Failure> {
    let home = &instance.record.namespace;
    let mut files = HashMap::new();
    for manifest in &snapshot.skipped.manifests {
        let head = manifest.object.head();
        let mut object = head.reference();
        if !snapshot.catalog.describe(&object).namespaced {
            object.namespace.clear();
        } else if options.override_namespace || head.namespace().is_empty() {
            object.namespace.clone_from(home);
        }
        files.insert(object.key(), &manifest.origin);
    }
    let in_subfolder = |Deletion { live, .. }: &Deletion| {
        let object = live.reference();
        let mut unread = snapshot.skipped.unread.iter();
        let file = match files.get(&live.key()) {
            Some(origin) => origin.to_string(),
            None => unread.find(|(_, text)| may_hold(text, &object))?.0.clone(),
        };
        Some(format!("{object} ({file})"))
    };
    let pruned: Vec<_> = removal.deletions.iter().filter_map(in_subfolder).collect();
    if pruned.is_empty() {
        return Ok(());
    }
    Err(Failure::bad_input(format!(
        "it would prune what a subdirectory holds: {}. Add -R to apply that, or --no-prune to leave it. To prune it, remove its manifest",
        some_of(pruned)
    )))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_usual_limit_is_five_objects_and_over_half() {
        for (limit, pruned, members, is_over) in [
            ("", 4, 4, false),
            ("", 5, 10, false),
            ("", 5, 9, true),
            ("19", 19, 20, false),
            ("100%", 20, 20, false),
            ("0", 1, 20, true),
        ] {
            let exceeded = exceeded(limit.parse().ok(), pruned, members);
            assert_eq!(
                exceeded.is_some(),
                is_over,
                "{limit}: {pruned} of {members}"
            );
        }
    }
}
