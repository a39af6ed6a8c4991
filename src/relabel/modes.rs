//! The mode that holds for each stored object.

use std::collections::HashMap;

use super::census::Node;
use crate::{
    cluster::Cluster,
    model::{ClusterMode, Failure, Kind, Reason, Settings, Stub},
    tag::{self, NamespaceLabels, NamespaceMode},
};

#[derive(Debug, Default)]
pub struct Modes {
    pub cluster: ClusterMode,
    /// By name. One that is not here has no context of its own.
    pub namespaces: HashMap<String, NamespaceLabels>,
}

impl Modes {
    /// Reads the cluster's mode, and that of one namespace or of all.
    pub async fn read(cluster: &Cluster, namespace: Option<&str>) -> Result<Self, Failure> {
        let namespaces = match namespace {
            Some(name) => vec![(name.to_owned(), labels_of(cluster, name).await?)],
            None => {
                let labels = |Stub { metadata }| {
                    Some((metadata.name, NamespaceLabels::of(&metadata.labels)))
                };
                (cluster.list_mapped(Kind::Namespace.resource(), "", "", labels)).await?
            }
        };
        Ok(Self {
            cluster: cluster.cluster_mode().await?,
            namespaces: namespaces.into_iter().collect(),
        })
    }

    pub fn is_auto_anywhere(&self) -> bool {
        self.cluster.auto || (self.namespaces.values()).any(|own| own.auto == Some(true))
    }

    /// What to pass to [`tag::expected_id`]. A cluster-scoped object needs the namespace that its
    /// marks or its release name to have been read.
    pub(super) fn of(&self, node: &Node, settings: &Settings) -> NamespaceMode {
        let labels = |name: &str| {
            let known = self.namespaces.get(name);
            (known.filter(|_| !settings.is_exempt(name)).cloned()).unwrap_or_default()
        };
        let object = &node.item.metadata;
        if !object.namespace.is_empty() {
            return labels(&object.namespace).mode(self.cluster);
        }
        let released = node.release.as_ref().map(|own| own.namespace.clone());
        let named = released.or_else(|| tag::marked_namespace(node.kind(), object, settings));
        labels(&named.unwrap_or_default()).mode_at_cluster_scope(self.cluster)
    }
}

pub(super) async fn labels_of(cluster: &Cluster, name: &str) -> Result<NamespaceLabels, Failure> {
    match cluster.get(Kind::Namespace.resource(), "", name).await? {
        Some(Stub { metadata }) => Ok(NamespaceLabels::of(&metadata.labels)),
        None => Err(Failure::refusal(
            Reason::NotFound,
            format!("namespace {name} does not exist"),
        )),
    }
}
