//! Reading many objects at a cost that follows the job and not the cluster. A kind that cannot be
//! read does not hide the others.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
};

use futures::future::join_all;
use serde_json::Value;

use super::{
    ApiError, Cluster, Gaps, Shape,
    list::{PAGE_SIZE, Select},
};
use crate::model::{Failure, Live, ObjectRef, Resource, Stub};

/// For more namespaces than this, one list across all of them is tried first.
const MOST_NAMESPACES: usize = 4;
/// Up to this many objects of one kind are read by name.
const MOST_GETS: usize = 4;
/// A list may hold this many others' objects for each one that is sought.
const CROWD: usize = 2;

pub type Lookup<T> = Result<Option<T>, ApiError>;

/// Where to look for namespaced kinds. Cluster-scoped kinds are listed in either case.
#[derive(Clone, Debug)]
pub enum Scope {
    Everywhere,
    Namespaces(BTreeSet<String>),
}

impl Scope {
    pub fn namespace(name: &str) -> Self {
        Self::Namespaces([name.to_owned()].into())
    }
}

/// A list that failed: what it would have held is unknown.
#[derive(Clone, Debug, thiserror::Error)]
#[error("cannot list {}: {error}", resource.kind)]
pub struct Unread {
    pub resource: Arc<Resource>,
    /// Empty if the list was not of one namespace.
    pub namespace: String,
    pub error: ApiError,
}

impl From<Unread> for Failure {
    fn from(unread: Unread) -> Self {
        Self::new(unread.error.reason, unread.to_string())
    }
}

/// The result of some lists. The objects come out only together with what could not be listed, so
/// that a failed list never reads as "none".
#[derive(Debug)]
#[must_use]
pub struct Listed<T = Value> {
    found: Vec<Live<T>>,
    unread: Vec<Unread>,
}

impl<T> Listed<T> {
    /// For a guard: every object, or the first list that failed.
    pub fn complete(self) -> Result<Vec<Live<T>>, Unread> {
        match self.unread.into_iter().next() {
            Some(unread) => Err(unread),
            None => Ok(self.found),
        }
    }

    /// For a report: what was found, with the rest named in `gaps`.
    pub fn partial(self, gaps: &mut Gaps) -> Vec<Live<T>> {
        for unread in self.unread {
            gaps.add(&unread.resource, unread.error);
        }
        self.found
    }

    /// The lists that failed.
    pub fn unread(&self) -> &[Unread] {
        &self.unread
    }

    /// Takes out one namespace's share, so that a failure in another namespace does not count
    /// against it. A failed list across all namespaces counts against each.
    pub fn take_namespace(&mut self, name: &str) -> Self {
        let is_inside = |live: &mut Live<T>| live.metadata.namespace == name;
        let unread = self.unread.iter().filter(|unread| {
            unread.namespace == name || (unread.namespace.is_empty() && unread.resource.namespaced)
        });
        Self {
            unread: unread.cloned().collect(),
            found: self.found.extract_if(.., is_inside).collect(),
        }
    }
}

impl Cluster {
    /// The metadata of the objects of `resources` in `scope` that match a label selector.
    pub async fn scan(
        &self,
        resources: &[&Arc<Resource>],
        scope: &Scope,
        selector: &str,
    ) -> Listed {
        let bare = |resource| (resource, None::<fn(Value) -> Value>);
        let resources: Vec<_> = resources.iter().copied().map(bare).collect();
        self.scan_with(resources, scope, selector).await
    }

    /// Like [`Self::scan`], where each kind comes with what to keep of its bodies, if anything.
    pub async fn scan_with<T, F: Fn(Value) -> T + Copy>(
        &self,
        resources: Vec<(&Arc<Resource>, Option<F>)>,
        scope: &Scope,
        selector: &str,
    ) -> Listed<T> {
        let mut lists = Vec::new();
        for (resource, detail) in resources {
            lists.push(self.scan_kind(resource, detail, scope, selector));
        }
        let (mut found, mut unread) = (Vec::new(), Vec::new());
        for reply in join_all(lists).await.into_iter().flatten() {
            match reply {
                Ok(objects) => found.extend(objects),
                // The kind was removed since discovery, and its objects with it.
                Err(failed) if failed.error.is_not_found() => {}
                Err(failed) => unread.push(failed),
            }
        }
        Listed { found, unread }
    }

    async fn scan_kind<T>(
        &self,
        resource: &Arc<Resource>,
        detail: Option<impl Fn(Value) -> T + Copy>,
        scope: &Scope,
        selector: &str,
    ) -> Vec<Result<Vec<Live<T>>, Unread>> {
        let names = match scope {
            Scope::Namespaces(names) if resource.namespaced => Some(names),
            _ => None,
        };
        let keep = |object: Live<T>| {
            let is_in_scope = names.is_none_or(|names| names.contains(&object.metadata.namespace));
            is_in_scope.then_some(object)
        };
        let list = |namespace: String| async move {
            let listed = match detail {
                Some(detail) => {
                    let keep = |object| keep(Live::whole(resource, object, detail));
                    self.list_mapped(resource, &namespace, selector, keep).await
                }
                None => {
                    let keep = |stub: Stub| keep(Live::bare(resource, stub.metadata));
                    self.list_mapped(resource, &namespace, selector, keep).await
                }
            };
            listed.map_err(|error| Unread {
                resource: resource.clone(),
                namespace,
                error,
            })
        };
        let Some(names) = names else {
            return vec![list(String::new()).await];
        };
        if names.len() > MOST_NAMESPACES
            && (!selector.is_empty() || self.holds_at_most(resource, names.len() * 25).await)
            && let Ok(objects) = list(String::new()).await
        {
            return vec![Ok(objects)];
        }
        let lists: Vec<_> = names.iter().cloned().map(list).collect();
        join_all(lists).await
    }

    /// Whether the whole cluster has so few objects of a kind. False if that cannot be told.
    async fn holds_at_most(&self, resource: &Resource, most: usize) -> bool {
        let page = self
            .page::<Stub>(resource, "", Select::Labels(""), 1, "")
            .await;
        page.is_ok_and(|page| page.remaining().is_some_and(|remaining| remaining < most))
    }

    /// The objects of these names, in their order, by whichever way is cheaper. With a selector, one
    /// that does not match may count as absent.
    pub async fn get_many<T: Shape>(
        &self,
        resource: &Resource,
        namespace: &str,
        names: &[&str],
        selector: &str,
    ) -> Vec<Lookup<T>> {
        let mut places = HashMap::<_, Vec<_>>::new();
        for (at, name) in names.iter().enumerate() {
            places.entry(*name).or_default().push(at);
        }
        let mut lookups = vec![Ok(None); names.len()];
        let mut next = String::new();
        while names.len() > MOST_GETS && !places.is_empty() {
            let limit = (names.len() * (1 + CROWD)).min(PAGE_SIZE);
            let page = match self
                .page::<T>(resource, namespace, Select::Labels(selector), limit, &next)
                .await
            {
                Ok(page) => page,
                Err(error) if error.is_not_found() => return lookups,
                // A role may allow reading objects by name only.
                Err(error) if error.is_forbidden() || error.is_expired() => break,
                Err(error) => return vec![Err(error); names.len()],
            };
            let remaining = page.remaining();
            for object in page.items {
                let sought = places.remove(object.own_name()).unwrap_or_default();
                for (&at, object) in sought.iter().zip(std::iter::repeat_n(object, sought.len())) {
                    lookups[at] = Ok(Some(object));
                }
            }
            next = page.next;
            if next.is_empty() {
                return lookups;
            }
            if selector.is_empty() && remaining.is_none_or(|rest| rest > places.len() * (1 + CROWD))
            {
                break;
            }
        }
        let places: Vec<_> = places.into_iter().collect();
        let mut gets = Vec::new();
        for (name, _) in &places {
            gets.push(self.get::<T>(resource, namespace, name));
        }
        for ((_, sought), lookup) in places.iter().zip(join_all(gets).await) {
            for (&at, lookup) in sought.iter().zip(std::iter::repeat_n(lookup, sought.len())) {
                lookups[at] = lookup;
            }
        }
        lookups
    }

    /// [`Self::get_many`] across kinds and namespaces.
    pub async fn get_all<T: Shape>(
        &self,
        wanted: &[(&Resource, &ObjectRef)],
        selector: &str,
    ) -> Vec<Lookup<T>> {
        let mut groups = BTreeMap::<(&Resource, &str), (Vec<usize>, Vec<&str>)>::new();
        for (at, (resource, object)) in wanted.iter().enumerate() {
            let (places, names) = groups.entry((resource, &object.namespace)).or_default();
            places.push(at);
            names.push(&object.name);
        }
        let mut reads = Vec::new();
        for ((resource, namespace), (_, names)) in &groups {
            reads.push(self.get_many(resource, namespace, names, selector));
        }
        let mut lookups = vec![Ok(None); wanted.len()];
        for ((places, _), found) in groups.values().zip(join_all(reads).await) {
            for (&at, lookup) in places.iter().zip(found) {
                lookups[at] = lookup;
            }
        }
        lookups
    }
}
