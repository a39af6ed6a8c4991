//! The mode that holds for each stored object.

use std::collections::HashMap;

use crate::{
    cluster::Cluster,
    model::{Failure, GroupKind, Kind, Metadata, Reason, Settings, Stub},
    tag::{self, NamespaceLabels, NamespaceMode},
};

#[derive(Debug, Default)]
pub struct Modes {
    pub cluster_auto: bool,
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
            cluster_auto: cluster.cluster_mode().await?.auto,
            namespaces: namespaces.into_iter().collect(),
        })
    }

    /// What to pass to [`tag::expected_id`]. A cluster-scoped object needs the namespace that
    /// [`tag::marked_namespace`] names to have been read.
    pub fn of(&self, kind: &GroupKind, object: &Metadata, settings: &Settings) -> NamespaceMode {
        let labels = |name: &str| {
            let known = self.namespaces.get(name);
            (known.filter(|_| !settings.is_exempt(name)).cloned()).unwrap_or_default()
        };
        let held = object.label(&settings.label_key);
        // The cluster's switch only fills gaps: it must not rename every instance that has an ID.
        let cluster_auto = self.cluster_auto && held.is_none();
        if !object.namespace.is_empty() {
            return labels(&object.namespace).mode(cluster_auto);
        }
        let named = labels(&tag::marked_namespace(kind, object, settings).unwrap_or_default());
        // The rest of its release has the bound ID too.
        if held.is_some() && held == named.binding.as_deref() {
            return NamespaceMode::default();
        }
        named.mode_at_cluster_scope(cluster_auto)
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
