//! Lists every object in a scope, and reduces each page as it arrives.

use std::sync::Arc;

use futures::future::join_all;
use serde_json::Value;

use super::{
    Site,
    traits::{Traits, has_traits},
};
use crate::{
    cluster::{ApiError, Gaps},
    model::{Live, Resource, Stub, owners},
};

/// The domains of the annotations that some rule reads. Others can be as large as the object.
const READ_DOMAINS: [&str; 5] = [
    "kubernetes.io",
    "openshift.io",
    "helm.sh",
    "argoproj.io",
    "earmark.dev",
];

/// What `keep` returns for each object in `namespace`, or without one for each in the cluster.
pub async fn everything<T>(
    site: &Site<'_>,
    namespace: Option<&str>,
    with_traits: bool,
    gaps: &mut Gaps,
    keep: impl Fn(Live<Traits>) -> T + Copy,
) -> Vec<T> {
    let resources = site.catalog.stored();
    let resources = resources.filter(|resource| resource.namespaced || namespace.is_none());
    let namespace = namespace.unwrap_or_default();
    let lists =
        (resources.clone()).map(|resource| one_kind(site, resource, namespace, with_traits, keep));
    let mut found = Vec::new();
    for (resource, listed) in resources.zip(join_all(lists).await) {
        match listed {
            Ok(objects) => found.extend(objects),
            // The kind was removed since discovery, and its objects with it.
            Err(error) if error.is_not_found() => {}
            Err(error) => gaps.add(resource, error),
        }
    }
    found
}

async fn one_kind<T>(
    site: &Site<'_>,
    resource: &Arc<Resource>,
    namespace: &str,
    with_traits: bool,
    keep: impl Fn(Live<Traits>) -> T,
) -> Result<Vec<T>, ApiError> {
    let cluster = site.cluster;
    let kind = &resource.kind;
    if with_traits && (has_traits(kind) || owners::has_ties_in_body(kind, &site.settings.links)) {
        let keep = |object| Some(keep(whole(site, resource, object)));
        return cluster.list_mapped(resource, namespace, "", keep).await;
    }
    let keep = |stub: Stub| Some(keep(slim(Live::bare(resource, stub.metadata))));
    cluster.list_mapped(resource, namespace, "", keep).await
}

pub fn whole(site: &Site<'_>, resource: &Arc<Resource>, object: Value) -> Live<Traits> {
    let traits = |object| Traits::of(object, site.settings);
    slim(Live::whole(resource, object, traits))
}

fn slim<T>(mut object: Live<T>) -> Live<T> {
    let annotations = std::mem::take(&mut object.metadata.annotations).into_iter();
    let is_read = |(key, _): &(String, String)| {
        let (domain, _) = key.split_once('/').unwrap_or_default();
        READ_DOMAINS.iter().any(|read| domain.ends_with(read))
    };
    object.metadata.annotations = annotations.filter(is_read).collect();
    object
}
