use super::{GroupKind, ObjectRef};

/// A kind as the API server serves it at one version.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Resource {
    pub kind: GroupKind,
    pub api_version: String,
    pub plural: String,
    pub namespaced: bool,
    pub short_names: Vec<String>,
    pub verbs: Vec<String>,
    pub has_status_subresource: bool,
}

impl Resource {
    /// A kind that is known without discovery.
    pub fn new(api_version: &str, kind: &str, plural: &str, namespaced: bool) -> Self {
        Self {
            kind: GroupKind::of(api_version, kind),
            api_version: api_version.to_owned(),
            plural: plural.to_owned(),
            namespaced,
            short_names: Vec::new(),
            verbs: Vec::new(),
            has_status_subresource: false,
        }
    }

    pub fn namespaces() -> Self {
        Self::new("v1", "Namespace", "namespaces", false)
    }

    pub fn config_maps() -> Self {
        Self::new("v1", "ConfigMap", "configmaps", true)
    }

    pub fn secrets() -> Self {
        Self::new("v1", "Secret", "secrets", true)
    }

    pub fn service_accounts() -> Self {
        Self::new("v1", "ServiceAccount", "serviceaccounts", true)
    }

    pub fn claims() -> Self {
        Self::new(
            "v1",
            "PersistentVolumeClaim",
            "persistentvolumeclaims",
            true,
        )
    }

    pub fn stateful_sets() -> Self {
        Self::new("apps/v1", "StatefulSet", "statefulsets", true)
    }

    pub fn supports(&self, verb: &str) -> bool {
        self.verbs.iter().any(|supported| supported == verb)
    }

    /// Whether `name` is this kind, its plural, a short name (each with or without `.group`) or
    /// its API group, in any letter case.
    pub fn answers_to(&self, name: &str) -> bool {
        let (group, kind) = self.kind.pair();
        let is_own_name = |name: &str| {
            [kind, &self.plural]
                .into_iter()
                .chain(self.short_names.iter().map(String::as_str))
                .any(|own| own.eq_ignore_ascii_case(name))
        };
        let qualified = name.split_once('.');
        name.eq_ignore_ascii_case(if group.is_empty() { "core" } else { group })
            || is_own_name(name)
            || qualified
                .is_some_and(|(name, of)| is_own_name(name) && of.eq_ignore_ascii_case(group))
    }

    pub fn object(&self, namespace: &str, name: &str) -> ObjectRef {
        ObjectRef {
            api_version: self.api_version.clone(),
            kind: self.kind.kind.clone(),
            namespace: if self.namespaced { namespace } else { "" }.to_owned(),
            name: name.to_owned(),
        }
    }
}
