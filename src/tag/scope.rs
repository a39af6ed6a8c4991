//! What is never touched, and who is never refused. The registration is built from the same lists.

use crate::model::{GroupKind, Resource, Settings, marks::Marks};

/// A label breaks an access review, and a TokenReview holds a bearer token.
pub const UNTOUCHED_GROUPS: [&str; 2] = ["authentication.k8s.io", "authorization.k8s.io"];

/// Group and kind.
pub const UNTOUCHED_KINDS: [(&str, &str); 4] = [
    ("", "Event"),
    ("events.k8s.io", "Event"),
    ("coordination.k8s.io", "Lease"),
    ("", "Binding"),
];

pub const CONTROL_PLANE_USERS: [&str; 3] = [
    "system:kube-controller-manager",
    "system:kube-scheduler",
    "system:apiserver",
];

pub const CONTROL_PLANE_PREFIXES: [&str; 2] =
    ["system:serviceaccount:kube-system:", "system:node:"];

pub const MIRROR_POD_ANNOTATION: &str = "kubernetes.io/config.mirror";

pub fn is_taggable(kind: &GroupKind, settings: &Settings) -> bool {
    !is_untouched(kind.pair()) && !is_ignored(kind.pair(), settings)
}

/// Whether a namespace's binding holds for objects of this kind.
pub fn can_be_bound(resource: &Resource, settings: &Settings) -> bool {
    resource.namespaced && is_taggable(&resource.kind, settings)
}

/// A workload's template can carry the annotation too. `owner` is the kind of the Pod's controller.
pub(super) fn is_mirror_pod(pod: &impl Marks, owner: Option<&str>) -> bool {
    pod.annotation(MIRROR_POD_ANNOTATION).is_some() && owner.is_none_or(|kind| kind == "Node")
}

pub(super) fn is_untouched((group, kind): (&str, &str)) -> bool {
    UNTOUCHED_GROUPS.contains(&group) || UNTOUCHED_KINDS.contains(&(group, kind))
}

pub(super) fn is_ignored(kind: (&str, &str), settings: &Settings) -> bool {
    let mut ignored = settings.ignored_kinds.iter();
    ignored.any(|ignored| ignored.pair() == kind)
}

/// Kinds whose controller copies a Service's labels to them, and keeps them the same.
pub(super) fn follows_service(kind: (&str, &str)) -> bool {
    matches!(
        kind,
        ("", "Endpoints") | ("discovery.k8s.io", "EndpointSlice")
    )
}

pub fn is_control_plane<'a>(
    user: &str,
    mut groups: impl Iterator<Item = &'a str>,
    settings: &Settings,
) -> bool {
    let is_listed = |name: &str| {
        let mut listed = settings.control_plane_identities.iter();
        listed.any(|listed| listed == name)
    };
    CONTROL_PLANE_USERS.contains(&user)
        || CONTROL_PLANE_PREFIXES
            .iter()
            .any(|prefix| user.starts_with(prefix))
        || is_listed(user)
        || groups.any(is_listed)
}
