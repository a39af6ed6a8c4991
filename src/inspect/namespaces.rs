//! Where an instance's Pods and Events are read. The namespace that was asked for must be readable.
//! Any other that is forbidden is left out, with a warning.

use std::collections::{BTreeSet, HashMap};

use futures::{
    StreamExt,
    future::join_all,
    stream::{self, BoxStream},
};
use serde_json::Value;

use super::instance_objects::{self, Detail, InstanceObjects, Query};
use crate::{
    cluster::{Catalog, Cluster, WatchEvent},
    model::{Failure, Kind, Reason, Resource},
};

/// The metadata is enough, of every kind.
impl Detail for () {
    fn is_wanted(_: &Resource) -> bool {
        false
    }

    fn of(_: Value) {}
}

pub struct Namespaces<'a> {
    pub cluster: &'a Cluster,
    pub catalog: &'a Catalog,
    pub query: Query<'a>,
    pub label_key: String,
    /// The empty one stands for all.
    namespaces: BTreeSet<String>,
    /// Only if another instance has the same ID: whether each UID that carries it is this one's.
    verdicts: Option<HashMap<String, bool>>,
    /// What was left out.
    pub warnings: Vec<String>,
}

impl<'a> Namespaces<'a> {
    pub async fn find(
        cluster: &'a Cluster,
        catalog: &'a Catalog,
        query: Query<'a>,
    ) -> (Self, InstanceObjects<()>) {
        let instance = instance_objects::take::<()>(cluster, catalog, &query).await;
        let namespaces = match &instance.record {
            _ if query.everywhere => [String::new()].into(),
            Ok(Some(record)) => instance_objects::namespaces_of(record),
            _ => [query.namespace.to_owned()].into(),
        };
        let damage = instance.record.as_ref().err();
        let damage = damage.filter(|failure| failure.reason != Reason::Forbidden);
        let namespaces = Self {
            cluster,
            catalog,
            query,
            label_key: instance.label_key.clone(),
            namespaces,
            verdicts: (!instance.other_record_namespaces.is_empty())
                .then(|| own_uids(&instance).collect()),
            warnings: damage.map(Failure::to_string).into_iter().collect(),
        };
        (namespaces, instance)
    }

    /// Finds out whose these objects are, which all carry the ID.
    pub async fn judge(&mut self, uids: Vec<String>) {
        if let Some(verdicts) = &mut self.verdicts
            && uids.iter().any(|uid| !verdicts.contains_key(uid))
        {
            let instance =
                instance_objects::take::<()>(self.cluster, self.catalog, &self.query).await;
            verdicts.extend(uids.into_iter().map(|uid| (uid, false)));
            verdicts.extend(own_uids(&instance));
        }
    }

    /// For an object that has been judged.
    pub fn has(&self, uid: &str) -> bool {
        (self.verdicts.as_ref()).is_none_or(|verdicts| verdicts.get(uid) == Some(&true))
    }

    pub fn include(&mut self, namespace: &str) {
        if !self.query.everywhere {
            self.namespaces.insert(namespace.to_owned());
        }
    }

    pub fn selector(&self) -> String {
        format!("{}={}", self.label_key, self.query.id)
    }

    pub fn requires(&self, namespace: &str) -> bool {
        self.query.everywhere || self.query.namespace == namespace
    }

    /// What `keep` makes of each object. A namespace that is left out stays so.
    pub async fn list<T>(
        &mut self,
        kind: Kind,
        selector: &str,
        keep: impl Fn(Value) -> Option<T> + Copy,
    ) -> Result<Vec<T>, Failure> {
        let (resource, namespaces) = (kind.resource(), self.namespaces.clone());
        let mut lists = Vec::new();
        for namespace in &namespaces {
            lists.push(
                self.cluster
                    .list_mapped(resource, namespace, selector, keep),
            );
        }
        let mut kept = Vec::new();
        for (namespace, listed) in namespaces.iter().zip(join_all(lists).await) {
            match listed {
                Ok(listed) => kept.extend(listed),
                Err(error) if error.is_forbidden() && !self.requires(namespace) => {
                    self.namespaces.remove(namespace);
                    self.warnings.push(format!(
                        "left out what you may not list: the {}s in namespace {namespace}",
                        resource.kind.kind
                    ));
                }
                Err(error) => return Err(error.into()),
            }
        }
        Ok(kept)
    }

    pub fn follow(
        &self,
        kind: Kind,
        selector: &str,
    ) -> BoxStream<'static, Result<WatchEvent, Failure>> {
        let watch = |namespace: &String| {
            let is_required = self.requires(namespace);
            let judge = move |watch_event| match watch_event {
                WatchEvent::Error(error) if error.reason == Reason::Forbidden && is_required => {
                    Err(error.into())
                }
                watch_event => Ok(watch_event),
            };
            (self.cluster.follow(kind.resource(), namespace, selector)).map(judge)
        };
        stream::select_all(self.namespaces.iter().map(watch)).boxed()
    }
}

fn own_uids(instance: &InstanceObjects<()>) -> impl Iterator<Item = (String, bool)> {
    (instance.items.iter()).map(|item| (item.uid().to_owned(), true))
}
