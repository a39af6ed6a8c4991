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
    model::{
        Live, Metadata, Resource, Settings, Stub,
        links::{self, Place},
        marks,
        names::LAST_APPLIED_ANNOTATION,
        owners,
    },
    tag,
};

/// Rules read annotations of these domains, besides those of the marks and the links.
const READ_DOMAINS: [&str; 4] = ["kubernetes.io", "openshift.io", "helm.sh", "earmark.dev"];

#[derive(Clone, Copy)]
pub struct Query<'a> {
    /// Empty for all.
    pub namespace: &'a str,
    pub selector: &'a str,
    /// Whether to read the bodies that matter.
    pub with_traits: bool,
}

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
    let query = Query {
        namespace: namespace.unwrap_or_default(),
        selector: "",
        with_traits,
    };
    let keep = move |object| Some(keep(object));
    let lists = (resources.clone()).map(|resource| one_kind(site, resource, query, keep));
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

pub async fn one_kind<T>(
    site: &Site<'_>,
    resource: &Arc<Resource>,
    query: Query<'_>,
    keep: impl Fn(Live<Traits>) -> Option<T>,
) -> Result<Vec<T>, ApiError> {
    let Query {
        namespace,
        selector,
        with_traits,
    } = query;
    let (cluster, kind) = (site.cluster, &resource.kind);
    if with_traits && (has_traits(kind) || owners::has_ties_in_body(kind, &site.settings.links)) {
        let keep = |object| keep(whole(site, resource, object));
        return cluster
            .list_mapped(resource, namespace, selector, keep)
            .await;
    }
    let keep = |stub: Stub| keep(slim(resource, stub.metadata, site.settings));
    cluster
        .list_mapped(resource, namespace, selector, keep)
        .await
}

pub fn whole(site: &Site<'_>, resource: &Arc<Resource>, object: Value) -> Live<Traits> {
    let slim = slim(resource, Metadata::of(&object), site.settings);
    Live {
        detail: Some(Traits::of(object, site.settings)),
        ..slim
    }
}

/// Drops the parts that can be as large as the object, unless a rule reads them.
pub fn slim<T>(resource: &Arc<Resource>, mut metadata: Metadata, settings: &Settings) -> Live<T> {
    (metadata.annotations).retain(|key, _| is_read(key, settings));
    let needs_managers = marks::is_terraforms(&metadata) || tag::pending_id(&metadata).is_some();
    let managed_fields = std::mem::take(&mut metadata.managed_fields);
    let mut object = Live::bare(resource, metadata);
    if needs_managers {
        object.metadata.managed_fields = managed_fields;
    }
    object
}

fn is_read(annotation: &str, settings: &Settings) -> bool {
    let (domain, _) = annotation.split_once('/').unwrap_or_default();
    let mut places = links::all(&settings.links).flat_map(|link| link.places());
    (READ_DOMAINS.iter().any(|read| domain.ends_with(read))
        && annotation != LAST_APPLIED_ANNOTATION)
        || marks::reads_annotation(annotation, settings)
        || places.any(|place| matches!(place, Place::Annotation(key) if key == annotation))
}
