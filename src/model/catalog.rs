use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use super::{GroupKind, ObjectRef, Resource, Trait};

/// The kinds that a cluster serves.
#[derive(Clone, Debug, Default)]
pub struct Catalog {
    /// Each kind's versions, the preferred one first.
    kinds: BTreeMap<GroupKind, Vec<Arc<Resource>>>,
    /// Groups whose server does not answer. What they hold is unknown, not absent.
    down: BTreeSet<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unresolved {
    #[error("the cluster does not serve the kind {0}")]
    UnknownKind(GroupKind),
    #[error("the cluster serves {kind} as {served}, not as {wanted}")]
    UnknownVersion {
        kind: String,
        wanted: String,
        served: String,
    },
    #[error("the API group {0} is down: see `kubectl get apiservices`")]
    GroupDown(String),
}

impl Catalog {
    /// A kind at the version that a manifest names.
    pub fn resolve(&self, api_version: &str, kind: &str) -> Result<&Arc<Resource>, Unresolved> {
        let group_kind = GroupKind::of(api_version, kind);
        let preferred = self.preferred(&group_kind)?;
        let mut versions = self.kinds.get(&group_kind).into_iter().flatten();
        versions
            .find(|resource| resource.api_version == api_version)
            .ok_or_else(|| {
                if self.down.contains(&group_kind.group) {
                    return Unresolved::GroupDown(group_kind.group);
                }
                Unresolved::UnknownVersion {
                    kind: kind.to_owned(),
                    wanted: api_version.to_owned(),
                    served: preferred.api_version.clone(),
                }
            })
    }

    /// An object's kind, at its own version if that is served. Another may need a conversion
    /// webhook that is down.
    pub fn nearest(&self, object: &ObjectRef) -> Result<&Arc<Resource>, Unresolved> {
        let exact = self.resolve(&object.api_version, &object.kind);
        exact.or_else(|_| self.preferred(&object.group_kind()))
    }

    /// A kind at its preferred version.
    pub fn preferred(&self, kind: &GroupKind) -> Result<&Arc<Resource>, Unresolved> {
        self.kinds
            .get(kind)
            .and_then(|versions| versions.first())
            .ok_or_else(|| {
                if self.down.contains(&kind.group) {
                    Unresolved::GroupDown(kind.group.clone())
                } else {
                    Unresolved::UnknownKind(kind.clone())
                }
            })
    }

    /// Every kind once, at its preferred version.
    pub fn all(&self) -> impl Iterator<Item = &Arc<Resource>> + Clone {
        self.kinds.values().filter_map(|versions| versions.first())
    }

    /// Every kind whose objects are stored and can belong to an instance. That leaves out reviews,
    /// metrics and Events.
    pub fn stored(&self) -> impl Iterator<Item = &Arc<Resource>> + Clone {
        self.all().filter(|resource| {
            resource.supports("list")
                && resource.supports("delete")
                && !resource.kind.has(Trait::Notice)
        })
    }

    pub fn groups_down(&self) -> impl Iterator<Item = &str> {
        self.down.iter().map(String::as_str)
    }

    /// An object's kind at any version. One that nobody serves is taken to be namespaced.
    pub fn describe(&self, object: &ObjectRef) -> Arc<Resource> {
        let guess = |_| Resource::new(&object.api_version, &object.kind, &object.kind, true).into();
        self.preferred(&object.group_kind())
            .cloned()
            .unwrap_or_else(guess)
    }

    pub fn add_group_down(&mut self, group: String) {
        self.down.insert(group);
    }

    /// Adds a version of a kind, after those that are known. Where two resources serve one kind, as
    /// OpenShift's `processedtemplates` and `templates` do, the one that stores objects counts.
    pub fn add(&mut self, resource: Resource) {
        let stores = |one: &Resource| (one.supports("list"), one.supports("patch"));
        let versions = self.kinds.entry(resource.kind.clone()).or_default();
        match (versions.iter_mut()).find(|known| known.api_version == resource.api_version) {
            Some(known) if stores(&resource) > stores(known) => *known = Arc::new(resource),
            Some(_) => {}
            None => versions.push(Arc::new(resource)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn of_two_resources_of_a_kind_the_stored_one_counts() {
        const VERSION: &str = "template.openshift.io/v1";
        let resource = |plural, verbs: &str| Resource {
            verbs: verbs.split(' ').map(str::to_owned).collect(),
            ..Resource::new(VERSION, "Template", plural, true)
        };
        let processed = resource("processedtemplates", "create");
        let stored = resource("templates", "create delete get list patch");
        for order in [[&processed, &stored], [&stored, &processed]] {
            let mut catalog = Catalog::default();
            order.into_iter().for_each(|one| catalog.add(one.clone()));
            assert_eq!(**catalog.resolve(VERSION, "Template").unwrap(), stored);
            assert_eq!(catalog.stored().count(), 1);
        }
    }
}
