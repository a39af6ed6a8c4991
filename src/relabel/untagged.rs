//! What belongs to no instance, and how much does.

use std::collections::{BTreeMap, HashSet};

use serde::Serialize;

use super::{Site, listing, modes, traits::Traits};
use crate::{
    cluster::Gaps,
    model::{
        Failure, Kind, Live, ObjectRef, Reason, Settings, is_namespace_default, namespace_defaults,
    },
    tag,
};

#[derive(Debug, Default)]
pub struct Untagged {
    /// The untagged objects that have no owner, by namespace, kind and name.
    pub objects: Vec<ObjectRef>,
    /// By namespace. The empty name is the cluster scope.
    pub tallies: BTreeMap<String, Tally>,
    /// How many untagged objects are in exempt namespaces. No share counts them.
    pub exempt: usize,
    pub gaps: Gaps,
    pub failure: Option<Failure>,
}

/// Descendants count too.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Tally {
    pub total: usize,
    pub attributed: usize,
}

/// All that is kept of an object.
enum Seen {
    LeftOut,
    Exempt,
    /// In this namespace, and whether it has an ID.
    Counted(Box<str>, bool),
    /// It is listed, or can vouch for another that would be.
    Kept(Box<Live<Traits>>),
}

/// Without a `namespace`, looks at all of them and at the cluster scope.
pub async fn untagged(site: &Site<'_>, namespace: Option<&str>) -> Result<Untagged, Failure> {
    if let Some(name) = namespace {
        match modes::labels_of(site.cluster, name).await {
            Err(failure) if failure.reason != Reason::Forbidden => return Err(failure),
            _ => {}
        }
    }
    let mut gaps = Gaps::of(site.catalog);
    let reduce = |object| reduce(object, site.settings);
    let seen = listing::everything(site, namespace, false, &mut gaps, reduce).await;
    Ok(Untagged {
        failure: gaps.failure(),
        gaps,
        ..fold(seen, site.settings)
    })
}

impl Untagged {
    pub fn tally(&self) -> Tally {
        Tally {
            total: self.tallies.values().map(|one| one.total).sum(),
            attributed: self.tallies.values().map(|one| one.attributed).sum(),
        }
    }
}

impl Tally {
    /// From 0 to 1. Of nothing, all is attributed.
    pub fn share(self) -> f64 {
        match self.total {
            0 => 1.0,
            total => self.attributed as f64 / total as f64,
        }
    }
}

fn has_id<T>(object: &Live<T>, settings: &Settings) -> bool {
    (object.metadata.label(&settings.label_key)).is_some_and(|id| !id.is_empty())
}

fn reduce(mut object: Live<Traits>, settings: &Settings) -> Seen {
    let (kind, metadata) = (&object.resource.kind, &object.metadata);
    let is_tagged = has_id(&object, settings);
    let may_vouch = matches!(
        object.kind(),
        Kind::Service | Kind::ServiceAccount | Kind::Secret
    );
    let is_left_out = tag::is_left_untagged(kind, metadata, settings) && !may_vouch
        || settings.is_exempt(&metadata.namespace)
        || is_kubernetes_own(&object);
    let is_exempt = settings.is_exempt(&metadata.namespace)
        && tag::is_taggable(kind, settings)
        && !is_namespace_default(object.kind(), metadata);
    if object.is_bookkeeping() {
        Seen::LeftOut
    } else if is_exempt && !is_tagged {
        Seen::Exempt
    } else if is_left_out && !is_tagged {
        Seen::LeftOut
    } else if may_vouch || (!is_tagged && metadata.owner_references.is_empty()) {
        let labels = &mut object.metadata.labels;
        labels.retain(|key, _| *key == settings.label_key || key.contains("openshift.io/"));
        Seen::Kept(Box::new(object))
    } else {
        Seen::Counted(metadata.namespace.as_str().into(), is_tagged)
    }
}

fn fold(seen: Vec<Seen>, settings: &Settings) -> Untagged {
    let mut untagged = Untagged::default();
    let mut count = |namespace: &str, is_tagged: bool| {
        let tally = untagged.tallies.entry(namespace.to_owned()).or_default();
        tally.total += 1;
        tally.attributed += usize::from(is_tagged);
    };
    let mut kept = Vec::new();
    for one in seen {
        match one {
            Seen::LeftOut => {}
            Seen::Exempt => untagged.exempt += 1,
            Seen::Counted(namespace, is_tagged) => count(&namespace, is_tagged),
            Seen::Kept(object) => kept.push(object),
        }
    }
    let kept = kept.iter().map(|object| &**object);
    let defaults = namespace_defaults(kept.clone());
    let place = |object: &Live<Traits>| {
        (
            object.metadata.namespace.clone(),
            object.metadata.name.clone(),
        )
    };
    let services = kept.clone().filter(|object| object.kind() == Kind::Service);
    let services: HashSet<_> = services.map(place).collect();
    for object in kept {
        let is_tagged = has_id(object, settings);
        let is_ignored = !tag::is_taggable(&object.resource.kind, settings);
        if !is_tagged && (is_ignored || defaults.contains(object.uid())) {
            continue;
        }
        count(&object.metadata.namespace, is_tagged);
        // Endpoints name no owner, but are their Service's.
        let is_owned = !object.metadata.owner_references.is_empty()
            || (object.kind() == Kind::Endpoints && services.contains(&place(object)));
        if !is_tagged && !is_owned {
            untagged.objects.push(object.reference());
        }
    }
    (untagged.objects)
        .sort_by(|a, b| (&a.namespace, &a.kind, &a.name).cmp(&(&b.namespace, &b.kind, &b.name)));
    untagged
}

/// What the control plane and the nodes make to run the cluster itself, and earmark's own objects
/// at cluster scope.
pub(super) fn is_kubernetes_own<T>(object: &Live<T>) -> bool {
    let (resource, metadata) = (&object.resource, &object.metadata);
    let name = metadata.name.as_str();
    if resource.namespaced {
        let serves_the_api = matches!(
            object.kind(),
            Kind::Service | Kind::Endpoints | Kind::EndpointSlice
        );
        return serves_the_api && (&*metadata.namespace, name) == ("default", "kubernetes");
    }
    let is_marked = metadata.label("kubernetes.io/bootstrapping").is_some()
        || (metadata.label("kube-aggregator.kubernetes.io/automanaged")).is_some()
        || metadata
            .annotation("apf.kubernetes.io/autoupdate-spec")
            .is_some()
        || metadata.label("app.kubernetes.io/name") == Some("earmark");
    let is_by_name = match resource.kind.kind.as_str() {
        _ if resource.kind.is_custom() => false,
        "Namespace" => name == "default",
        "ServiceCIDR" => name == "kubernetes",
        "PriorityClass" => name.starts_with("system-"),
        "ClusterRole" | "ClusterRoleBinding" => name.starts_with("kubeadm:"),
        kind => MADE_BY_KUBERNETES.contains(&kind),
    };
    is_marked || is_by_name
}

const MADE_BY_KUBERNETES: [&str; 7] = [
    "Node",
    "CSINode",
    "VolumeAttachment",
    "IPAddress",
    "CertificateSigningRequest",
    "ResourceSlice",
    "StorageVersion",
];
