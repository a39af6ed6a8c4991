//! Whether a namespace, or the cluster scope, is bound or in auto mode.

use std::collections::BTreeMap;

use crate::model::{
    ClusterMode,
    names::{AUTO_LABEL, BIND_LABEL},
};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct NamespaceMode {
    /// As written, so perhaps no valid ID.
    pub binding: Option<String>,
    pub auto: bool,
    /// Whether what has no other ID gets one made from the namespace's name.
    pub fallback: bool,
}

impl NamespaceMode {
    pub const AUTO: Self = Self {
        binding: None,
        auto: true,
        fallback: false,
    };
}

/// What a Namespace's own labels say.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct NamespaceLabels {
    pub binding: Option<String>,
    /// `None` follows the cluster, and false opts out.
    pub auto: Option<bool>,
}

impl NamespaceLabels {
    pub fn of(labels: &BTreeMap<String, String>) -> Self {
        Self {
            binding: labels.get(BIND_LABEL).cloned(),
            auto: labels.get(AUTO_LABEL).and_then(|text| text.parse().ok()),
        }
    }

    /// The mode of the objects in the namespace.
    pub fn mode(self, cluster: impl Into<ClusterMode>) -> NamespaceMode {
        let cluster = cluster.into();
        let auto = self.auto.unwrap_or(cluster.auto);
        NamespaceMode {
            binding: self.binding,
            auto,
            fallback: auto && cluster.fallback,
        }
    }

    /// The mode of a cluster-scoped object whose marks name this namespace.
    pub fn mode_at_cluster_scope(&self, cluster: impl Into<ClusterMode>) -> NamespaceMode {
        let cluster = cluster.into();
        NamespaceMode {
            binding: None,
            auto: cluster.auto || (self.auto == Some(true) && self.binding.is_none()),
            fallback: cluster.fallback,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_namespaces_own_labels_outrank_the_cluster() {
        // The auto label, whether it is bound, and the cluster's mode; then auto mode in the
        // namespace, and for a cluster-scoped object that names it.
        for (label, is_bound, cluster_auto, expected) in [
            (None, false, false, [false, false]),
            (None, false, true, [true, true]),
            (Some("true"), false, false, [true, true]),
            (Some("true"), true, false, [true, false]),
            (Some("false"), false, true, [false, true]),
            (Some("False"), false, true, [true, true]),
        ] {
            let labels = [(AUTO_LABEL, label), (BIND_LABEL, is_bound.then_some("a"))];
            let labels = labels.map(|(key, value)| Some((key.to_owned(), value?.to_owned())));
            let labels = NamespaceLabels::of(&labels.into_iter().flatten().collect());
            let outside = labels.mode_at_cluster_scope(cluster_auto);
            let inside = labels.mode(cluster_auto);
            assert_eq!([inside.auto, outside.auto], expected, "{label:?}");
            assert_eq!(
                (inside.binding.is_some(), outside.binding),
                (is_bound, None)
            );
        }
    }
}
