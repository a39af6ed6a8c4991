//! Which Helm releases exist, by the metadata of the Secrets and ConfigMaps that store them.

use std::collections::{BTreeMap, HashSet};

use crate::{
    cluster::{Cluster, Scope},
    model::{
        Kind, Live, Metadata,
        marks::{self, HELM_NAMESPACE, HELM_OWNER, HELM_RELEASE},
        names::MANAGED_BY_LABEL,
    },
};

const FLUX_RELEASE_LABEL: &str = "helm.toolkit.fluxcd.io/name";

#[derive(Default)]
pub struct Releases {
    /// Each release's revisions, oldest first, by the namespace that stores them and its name.
    stored: BTreeMap<(String, String), Vec<Live>>,
    names: HashSet<String>,
    /// Where they were listed. `None`: nowhere.
    seen: Option<Scope>,
}

/// The name and namespace of the release that Helm would take this object for a part of.
pub fn release_of(object: &Metadata) -> Option<(&str, &str)> {
    let release = (object.annotation(HELM_RELEASE)).zip(object.annotation(HELM_NAMESPACE));
    release.filter(|_| object.label(MANAGED_BY_LABEL) == Some("Helm"))
}

impl Releases {
    /// Those of the whole cluster, or for someone who may not list that, those of `namespace`.
    pub async fn list(cluster: &Cluster, namespace: Option<&str>) -> Self {
        let kinds = [Kind::Secret.resource(), Kind::ConfigMap.resource()];
        let selector = format!("{}={}", HELM_OWNER.0, HELM_OWNER.1);
        for scope in std::iter::once(Scope::Everywhere).chain(namespace.map(Scope::namespace)) {
            if let Ok(found) = cluster.scan(&kinds, &scope, &selector).await.complete() {
                return Self::of(found, scope);
            }
        }
        Self::default()
    }

    fn of(mut found: Vec<Live>, scope: Scope) -> Self {
        let number = |own: &Live| own.metadata.label("version")?.parse::<u64>().ok();
        found.retain(|own| marks::is_helm_storage(own.resource.kind.pair(), &own.metadata));
        found.sort_by_key(number);
        let mut stored = BTreeMap::<_, Vec<_>>::new();
        for revision in found {
            let name = revision.metadata.label("name").unwrap_or_default();
            let place = (revision.metadata.namespace.clone(), name.to_owned());
            stored.entry(place).or_default().push(revision);
        }
        // `helm uninstall --keep-history` leaves the revisions.
        stored.retain(|_, all| all.last().is_some_and(|last| !is(last, "uninstalled")));
        Self {
            names: stored.keys().map(|(_, name)| name.clone()).collect(),
            stored,
            seen: Some(scope),
        }
    }

    /// Whether the release that an object is marked with is known to exist no longer.
    pub fn has_gone(&self, object: &Metadata) -> bool {
        let Some((name, namespace)) = release_of(object) else {
            return false;
        };
        // Flux can store a release in any namespace.
        let may_be_elsewhere = object.label(FLUX_RELEASE_LABEL).is_some();
        let is_known = match &self.seen {
            Some(Scope::Everywhere) => !(may_be_elsewhere && self.names.contains(name)),
            Some(Scope::Namespaces(seen)) => seen.contains(namespace) && !may_be_elsewhere,
            None => false,
        };
        is_known && !(self.stored).contains_key(&(namespace.to_owned(), name.to_owned()))
    }

    /// For each release: the namespace that stores it, its name, and the revisions whose objects
    /// may exist. Those are the deployed one and all that were tried since.
    pub fn current(&self) -> impl Iterator<Item = (&str, &str, &[Live])> {
        self.stored.iter().map(|((namespace, name), all)| {
            let deployed = all.iter().rposition(|own| is(own, "deployed"));
            let first = deployed.unwrap_or(all.len().saturating_sub(1));
            (&**namespace, &**name, &all[first..])
        })
    }
}

fn is(revision: &Live, status: &str) -> bool {
    revision.metadata.label("status") == Some(status)
}
