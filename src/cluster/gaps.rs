//! What a look at the cluster could not see. Unknown is not absent, so it is always named.

use std::collections::{BTreeMap, BTreeSet};

use super::{ApiError, Catalog};
use crate::model::{Failure, GroupKind, Reason, Resource, some_of};

#[derive(Debug, Default)]
pub struct Gaps {
    /// Each with whether it is cluster-scoped, which sorts the likelier kinds first.
    forbidden: BTreeSet<(bool, GroupKind)>,
    failed: BTreeMap<GroupKind, ApiError>,
    groups_down: Vec<String>,
}

impl Gaps {
    pub fn of(catalog: &Catalog) -> Self {
        Self {
            groups_down: catalog.groups_down().map(str::to_owned).collect(),
            ..Self::default()
        }
    }

    pub fn without_groups(mut self, groups: &BTreeSet<String>) -> Self {
        self.groups_down.retain(|group| !groups.contains(group));
        self
    }

    pub fn add(&mut self, resource: &Resource, error: ApiError) {
        let kind = resource.kind.clone();
        if error.is_forbidden() {
            self.forbidden.insert((!resource.namespaced, kind));
        } else {
            self.failed.insert(kind, error);
        }
    }

    pub fn forbidden(&self) -> impl Iterator<Item = &GroupKind> {
        self.forbidden.iter().map(|(_, kind)| kind)
    }

    /// Every kind that was not listed, as `Kind.group`, and every group that is down, as `*.group`.
    pub fn names(&self) -> Vec<String> {
        let kinds = self
            .forbidden()
            .chain(self.failed.keys())
            .map(ToString::to_string);
        let groups = self.groups_down.iter().map(|group| format!("*.{group}"));
        kinds.chain(groups).collect()
    }

    /// For work that must see every kind that the user may see: the lists that failed regardless.
    pub fn failure(&self) -> Option<Failure> {
        self.failure_among(|_| true)
    }

    /// The same for work that needs only some kinds.
    pub fn failure_among(&self, is_needed: impl Fn(&GroupKind) -> bool) -> Option<Failure> {
        let failed = self.failed.iter().filter(|(kind, _)| is_needed(kind));
        let (_, error) = failed.clone().next()?;
        let kinds = some_of(failed.map(|(kind, _)| &*kind.kind));
        let message = format!("cannot list {kinds}: {error}");
        Some(Failure::new(Reason::Unavailable, message))
    }

    /// At most three lines.
    pub fn warnings(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        if !self.forbidden.is_empty() {
            let kinds = some_of(self.forbidden.iter().map(|(_, kind)| &*kind.kind));
            warnings.push(format!("left out what you may not list: {kinds}"));
        }
        warnings.extend(self.failure().map(|failure| failure.message));
        if !self.groups_down.is_empty() {
            let groups = some_of(self.groups_down.iter().map(String::as_str));
            warnings.push(format!("left out API groups that are down: {groups}"));
        }
        warnings
    }
}
