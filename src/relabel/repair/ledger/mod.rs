//! What the watches have shown, and which namespace is due for a pass. No I/O: times are seconds
//! on the caller's clock.
//!
//! The ledger only decides where to look. What an object gets is decided in the pass.

mod object;
mod schedule;
#[cfg(test)]
mod tests;

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
};

pub use self::object::{hands_ids_down, stale_id};
use self::{
    object::{Entry, Source},
    schedule::Schedule,
};
use crate::{
    model::{ClusterMode, GroupKind, Kind, Live, Metadata, ObjectRef, Settings},
    relabel::{
        Report,
        focus::{Focus, Uid},
    },
    tag::{NamespaceLabels, NamespaceMode},
};

/// Bounds the memory of one pass.
const MOST_IN_A_PASS: usize = 4000;
/// How far up a line of untagged owners is followed.
const MOST_OWNERS: usize = 8;

pub struct Ledger {
    settings: Arc<Settings>,
    mode: ClusterMode,
    namespaces: HashMap<String, NamespaceLabels>,
    /// By namespace: what is untagged, and what hands an ID down.
    objects: HashMap<String, HashMap<Uid, Entry>>,
    /// How many of those are untagged, by namespace.
    untagged: BTreeMap<String, usize>,
    kinds: BTreeMap<GroupKind, Watch>,
    schedule: Schedule,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
struct Watch {
    /// Whether its first list has come to an end.
    is_listed: bool,
    is_failing: bool,
    is_forbidden: bool,
}

impl Ledger {
    pub fn new(settings: Arc<Settings>, mode: ClusterMode) -> Self {
        Self {
            settings,
            mode,
            namespaces: HashMap::new(),
            objects: HashMap::new(),
            untagged: BTreeMap::new(),
            kinds: BTreeMap::new(),
            schedule: Schedule::default(),
        }
    }

    pub fn add_kind(&mut self, kind: &GroupKind) {
        self.kinds.insert(kind.clone(), Watch::default());
    }

    pub fn remove_kind(&mut self, kind: &GroupKind) {
        self.begin_list(kind);
        self.end_list(kind);
        self.kinds.remove(kind);
    }

    /// What the coming list does not show again has gone.
    pub fn begin_list(&mut self, kind: &GroupKind) {
        let entries = self.objects.values_mut().flat_map(HashMap::values_mut);
        for entry in entries.filter(|entry| entry.resource.kind == *kind) {
            entry.is_confirmed = false;
        }
    }

    pub fn end_list(&mut self, kind: &GroupKind) {
        let mut gone = Vec::new();
        for (namespace, entries) in &self.objects {
            let is_gone = |entry: &Entry| !entry.is_confirmed && entry.resource.kind == *kind;
            let uids = entries.iter().filter(|(_, entry)| is_gone(entry));
            gone.extend(uids.map(|(uid, _)| (namespace.clone(), *uid)));
        }
        for (namespace, uid) in gone {
            self.remove(&namespace, uid);
        }
        if let Some(watch) = self.kinds.get_mut(kind) {
            watch.is_listed = true;
        }
        self.resume(kind);
    }

    pub fn resume(&mut self, kind: &GroupKind) {
        if let Some(watch) = self.kinds.get_mut(kind) {
            watch.is_failing = false;
            watch.is_forbidden = false;
        }
    }

    /// Returns whether the watch was well until now.
    pub fn fail_list(&mut self, kind: &GroupKind, is_forbidden: bool) -> bool {
        self.kinds.get_mut(kind).is_some_and(|watch| {
            watch.is_forbidden = is_forbidden;
            !std::mem::replace(&mut watch.is_failing, true)
        })
    }

    pub fn set_mode(&mut self, mode: ClusterMode, now: u64) {
        if std::mem::replace(&mut self.mode, mode) != mode {
            self.look_again(now);
        }
    }

    /// What was held back or given up on may have a chance now.
    pub fn look_again(&mut self, now: u64) {
        self.schedule.forget_old_writes(now);
        for namespace in self.untagged.keys() {
            self.schedule.add(namespace, now);
        }
    }

    /// Has the next pass look at the objects that carry `id`.
    pub fn doubt(&mut self, namespace: &str, id: &str, now: u64) {
        self.schedule.add_former_id(namespace, id, now);
    }

    pub fn see(&mut self, object: &Live, now: u64) {
        let namespace = &object.metadata.namespace;
        if object.kind() == Kind::Namespace {
            self.see_namespace(&object.metadata, now);
        }
        let uid = Uid::of(object.uid());
        let before = self.remove(namespace, uid);
        let Some(mut entry) = Entry::of(object, &self.settings, now) else {
            return;
        };
        entry.ready_at = before.as_ref().map_or(entry.ready_at, |own| own.ready_at);
        if before.as_ref().is_none_or(|before| !before.is_like(&entry)) {
            if entry.is_untagged && self.may_get_an_id(namespace, &entry, &self.mode_in(namespace))
            {
                self.schedule.add(namespace, entry.ready_at.max(now));
            }
            if let Some(stale) = stale_id(object, &self.settings) {
                self.doubt(namespace, stale, now);
            }
        }
        match before {
            Some(before) if before.id != entry.id => {
                self.hand_down(namespace, before.id.as_deref(), now)
            }
            // A link may name a parent that comes later. None names a Job, and Jobs come often.
            None if entry.id.is_some() && object.kind() != Kind::Job => {
                self.schedule.add(namespace, now);
                self.schedule.add_distant(now);
            }
            _ => {}
        }
        if entry.is_untagged {
            *self.untagged.entry(namespace.clone()).or_default() += 1;
        }
        (self.objects.entry(namespace.clone()).or_default()).insert(uid, entry);
    }

    /// The object was deleted, or has left the watch of what is untagged.
    pub fn forget(&mut self, object: &Metadata, now: u64) {
        let gone = self.remove(&object.namespace, Uid::of(&object.uid));
        // If it was given an ID, its children can have that now. Pods come and go, and seldom have any.
        let may_have_children = |kind: &GroupKind| !hands_ids_down(kind) && !kind.is(Kind::Pod);
        if gone.is_some_and(|entry| may_have_children(&entry.resource.kind)) {
            self.schedule.add(&object.namespace, now);
        }
    }

    fn see_namespace(&mut self, namespace: &Metadata, now: u64) {
        let labels = NamespaceLabels::of(&namespace.labels);
        let before = if labels == NamespaceLabels::default() || namespace.is_terminating() {
            self.namespaces.remove(&namespace.name)
        } else {
            (self.namespaces).insert(namespace.name.clone(), labels.clone())
        };
        if before.unwrap_or_default() != labels {
            self.schedule.add(&namespace.name, now);
            self.schedule.add("", now);
        }
    }

    /// An owner's ID has changed. Its descendants are beside it, at cluster scope, or linked to it.
    fn hand_down(&mut self, namespace: &str, former: Option<&str>, now: u64) {
        for place in [namespace, ""] {
            match former {
                Some(former) => self.doubt(place, former, now),
                None => self.schedule.add(place, now),
            }
        }
        self.schedule.add_distant(now);
    }

    fn remove(&mut self, namespace: &str, uid: Uid) -> Option<Entry> {
        let entries = self.objects.get_mut(namespace)?;
        let entry = entries.remove(&uid)?;
        if entries.is_empty() {
            self.objects.remove(namespace);
        }
        if let Some(count) = self
            .untagged
            .get_mut(namespace)
            .filter(|_| entry.is_untagged)
        {
            *count -= 1;
            if *count == 0 {
                self.untagged.remove(namespace);
            }
        }
        Some(entry)
    }

    /// A namespace in which a pass has something to do, and what it is to read.
    pub fn next_due(&mut self, now: u64) -> Option<(String, Focus)> {
        if self.schedule.take_distant(now) {
            for (namespace, entries) in &self.objects {
                let is_distant = |entry: &Entry| entry.is_untagged && entry.is_distant;
                if entries.values().any(is_distant) {
                    self.schedule.add(namespace, now);
                }
            }
        }
        while let Some((namespace, former_ids)) = self.schedule.take(now) {
            let focus = self.focus(&namespace, former_ids, now);
            if !(focus.untagged.is_empty() && focus.former_ids.is_empty()) {
                return Some((namespace, focus));
            }
        }
        None
    }

    fn focus(&self, namespace: &str, former_ids: BTreeSet<String>, now: u64) -> Focus {
        let mut focus = Focus {
            former_ids,
            given_up: self.schedule.given_up(),
            ..Focus::default()
        };
        for (kind, watch) in &self.kinds {
            if watch.is_forbidden {
                focus.forbidden.insert(kind.clone());
            } else if hands_ids_down(kind) && watch.is_listed && !watch.is_failing {
                focus.absent.insert(kind.clone());
            }
        }
        let mode = self.mode_in(namespace);
        let mut due = Vec::new();
        for (uid, entry) in self.objects.get(namespace).into_iter().flatten() {
            focus.absent.remove(&entry.resource.kind);
            let is_open = entry.is_untagged && !focus.given_up.contains(uid);
            if is_open && self.may_get_an_id(namespace, entry, &mode) {
                due.push((*uid, entry));
            }
        }
        // A child that went before its owner would get a weaker ID than the owner's.
        let is_waiting = |entry: &Entry| entry.ready_at > now && entry.id.is_none();
        if due.iter().any(|(_, entry)| is_waiting(entry)) {
            due.retain(|(_, entry)| !is_waiting(entry) && entry.source == Source::None);
        }
        due.sort_by_key(|(_, entry)| {
            (
                entry.source != Source::None,
                entry.resource.kind.is(Kind::Pod),
            )
        });
        focus.has_more = due.len() > MOST_IN_A_PASS;
        for (uid, entry) in due.into_iter().take(MOST_IN_A_PASS) {
            focus.untagged.insert(uid);
            if !focus.kinds.contains(&entry.resource.kind) {
                focus.kinds.insert(entry.resource.kind.clone());
            }
        }
        focus
    }

    /// At cluster scope, the most that any object's marks could make of it.
    fn mode_in(&self, namespace: &str) -> NamespaceMode {
        let labels = self.namespaces.get(namespace).cloned();
        let mut mode = labels.unwrap_or_default().mode(self.mode);
        mode.auto |=
            namespace.is_empty() && self.namespaces.values().any(|own| own.auto == Some(true));
        mode
    }

    fn may_get_an_id<'a>(
        &'a self,
        namespace: &str,
        mut entry: &'a Entry,
        mode: &NamespaceMode,
    ) -> bool {
        let is_namespaced = !namespace.is_empty() || entry.resource.kind.is_namespace();
        if mode.binding.is_some() || (mode.fallback && is_namespaced) {
            return true;
        }
        for _ in 0..MOST_OWNERS {
            if entry.id.is_some() || (mode.auto && entry.is_marked) {
                return true;
            }
            let owner = match entry.source {
                Source::None => return false,
                Source::Unknown => return true,
                Source::Owner(uid) => self.objects.get(namespace).and_then(|all| all.get(&uid)),
            };
            // An owner that is not in the ledger has an ID, or has gone.
            let Some(owner) = owner else { return true };
            entry = owner;
        }
        false
    }

    /// Takes note of a pass, and returns the objects that are given up on from now.
    pub fn record(
        &mut self,
        namespace: &str,
        focus: Focus,
        report: &Report,
        now: u64,
    ) -> Vec<ObjectRef> {
        self.schedule.record(namespace, focus, report, now)
    }

    pub fn untagged(&self) -> &BTreeMap<String, usize> {
        &self.untagged
    }

    pub fn unreadable_kinds(&self) -> impl Iterator<Item = &GroupKind> {
        let failing = self.kinds.iter().filter(|(_, watch)| watch.is_failing);
        failing.map(|(kind, _)| kind)
    }

    /// Whether every watch has answered, and some of them with objects.
    pub fn is_current(&self) -> bool {
        let mut watches = self.kinds.values();
        watches.clone().all(|own| own.is_listed || own.is_failing)
            && watches.any(|own| !own.is_failing)
    }

    /// The ID that an object hands down, if it is in the ledger and has one.
    pub fn id_of(&self, namespace: &str, uid: &str) -> Option<&str> {
        let entry = self.objects.get(namespace)?.get(&Uid::of(uid))?;
        entry.id.as_deref()
    }
}
