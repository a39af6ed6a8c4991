//! When each namespace gets its next pass, and which objects no pass takes any more.

use std::collections::{BTreeSet, HashMap, HashSet};

use crate::{
    model::{ObjectRef, Reason, lifetimes::OWNER_LIFETIME},
    relabel::{
        Action, Report,
        focus::{Focus, Uid},
        write::NOT_STORED,
    },
};

/// In seconds, as all here are. Passes start on multiples of this, so that a burst shares one.
const STEP: u64 = 2;
/// An object whose label has been written this often within `MEMORY` is given up on.
const MOST_WRITES: u8 = 5;
const MEMORY: u64 = 3600;
/// The longest pause after a failure that should pass, and after any other.
const LONGEST_PAUSE_IN_AN_OUTAGE: u64 = 16;
const LONGEST_PAUSE: u64 = 512;

#[derive(Default)]
pub struct Schedule {
    due: BTreeSet<(u64, String)>,
    /// By namespace: the IDs that owners have given up, and until when children may still get each.
    former_ids: HashMap<String, HashMap<String, u64>>,
    /// When to look for the children of an owner that is in another namespace.
    distant: Option<u64>,
    /// By namespace: how many passes in a row have failed.
    failures: HashMap<String, u32>,
    /// How often each object's label was written, and when last.
    writes: HashMap<Uid, (u8, u64)>,
    given_up: HashSet<Uid>,
}

impl Schedule {
    pub fn add(&mut self, namespace: &str, time: u64) {
        let time = (time + 1).next_multiple_of(STEP);
        self.due.insert((time, namespace.to_owned()));
    }

    /// The webhook remembers an owner's ID for a while, so a second pass follows the first.
    pub fn add_former_id(&mut self, namespace: &str, id: &str, now: u64) {
        let forgotten = now + OWNER_LIFETIME.as_secs() + 1;
        let ids = self.former_ids.entry(namespace.to_owned()).or_default();
        ids.insert(id.to_owned(), forgotten);
        self.add(namespace, now);
        self.add(namespace, forgotten);
    }

    pub fn add_distant(&mut self, now: u64) {
        self.distant.get_or_insert(now + STEP);
    }

    pub fn take_distant(&mut self, now: u64) -> bool {
        self.distant.take_if(|due| *due <= now).is_some()
    }

    /// The namespace that has been due for longest, with its former IDs.
    pub fn take(&mut self, now: u64) -> Option<(String, BTreeSet<String>)> {
        self.due.first().filter(|(time, _)| *time <= now)?;
        let (_, namespace) = self.due.pop_first()?;
        self.due
            .retain(|(time, other)| *time > now || *other != namespace);
        let mut former = self.former_ids.remove(&namespace).unwrap_or_default();
        let ids = former.keys().cloned().collect();
        former.retain(|_, forgotten| *forgotten > now);
        if !former.is_empty() {
            self.former_ids.insert(namespace.clone(), former);
        }
        Some((namespace, ids))
    }

    pub fn given_up(&self) -> HashSet<Uid> {
        self.given_up.clone()
    }

    pub fn forget_old_writes(&mut self, now: u64) {
        self.writes.retain(|_, (_, last)| *last + MEMORY > now);
        self.writes.shrink_to_fit();
        self.given_up.retain(|uid| self.writes.contains_key(uid));
    }

    /// Takes note of a pass, and returns the objects that are given up on from now.
    pub fn record(
        &mut self,
        namespace: &str,
        focus: Focus,
        report: &Report,
        now: u64,
    ) -> Vec<ObjectRef> {
        let mut given_up = Vec::new();
        let mut has_written = false;
        for change in &report.changes {
            let is_written = matches!(
                change.action,
                Action::Tagged | Action::Moved | Action::Released
            );
            has_written |= is_written;
            if is_written || change.message == NOT_STORED {
                let uid = Uid::of(&change.uid);
                let (count, last) = self.writes.entry(uid).or_default();
                *count = count.saturating_add(1);
                *last = now;
                if *count >= MOST_WRITES && self.given_up.insert(uid) {
                    given_up.push(change.object.clone());
                }
            }
        }
        if focus.has_more && has_written {
            self.due.insert((now, namespace.to_owned()));
        }
        let Some(failure) = &report.failure else {
            self.failures.remove(namespace);
            return given_up;
        };
        let failures = self.failures.entry(namespace.to_owned()).or_default();
        *failures += 1;
        let longest = match failure.reason {
            Reason::Unavailable | Reason::Timeout => LONGEST_PAUSE_IN_AN_OUTAGE,
            _ => LONGEST_PAUSE,
        };
        let again = now + 2u64.saturating_pow(*failures - 1).min(longest);
        self.add(namespace, again);
        for id in focus.former_ids {
            let ids = self.former_ids.entry(namespace.to_owned()).or_default();
            ids.entry(id).or_default();
        }
        given_up
    }
}
