//! Which instance a new object belongs to: the first source that gives an ID.

use super::{
    Facts, NamespaceMode, Owner, Refusal, Source,
    auto::{self, Marks},
    scope,
};
use crate::model::{
    GroupKind, InstanceId, Kind, Metadata, Resource, Settings, is_namespace_default,
};

/// The ID that an object's controller owner holds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OwnerId {
    pub id: InstanceId,
    /// Whether no binding guards the owner's label: it is cluster-scoped, or of a kind that is never
    /// touched. Anyone can name such an owner, so it cannot override a binding.
    pub unguarded: bool,
}

impl OwnerId {
    /// `None` unless the owner's `label` is a valid ID.
    pub fn of(label: Option<&str>, owner: &Resource, settings: &Settings) -> Option<Self> {
        Some(Self {
            id: label?.parse().ok()?,
            unguarded: !scope::can_be_bound(owner, settings),
        })
    }

    pub(super) fn counts_in(&self, mode: &NamespaceMode) -> bool {
        !self.unguarded || mode.binding.is_none()
    }
}

type Attribution = (InstanceId, Source);

pub(super) fn parse(text: &str, from: Source) -> Result<InstanceId, Refusal> {
    text.parse()
        .map_err(|cause| Refusal::InvalidId { from, cause })
}

/// `label` is the ID that the object came with.
pub(super) fn for_user(facts: &Facts, label: Option<&str>) -> Result<Option<Attribution>, Refusal> {
    let claims = id_claims(facts)?;
    let mode = &facts.context.namespace;
    if let Some(owned) = from_owner(facts.request.kind, owner_id(facts), mode) {
        return Ok(Some(owned));
    }
    if let Some(bound) = &mode.binding {
        let id = parse(bound, Source::Binding)?;
        return match claims.into_iter().find(|(claimed, _)| *claimed != id) {
            Some((claimed, from)) => Err(Refusal::AgainstBinding {
                bound: bound.clone(),
                from,
                claimed,
            }),
            None => Ok(Some((id, Source::Binding))),
        };
    }
    let mut claims = claims.into_iter();
    if let Some(first) = claims.next() {
        return match claims.find(|(id, _)| *id != first.0) {
            Some(second) => Err(Refusal::ClaimsDisagree { first, second }),
            None => Ok(Some(first)),
        };
    }
    let request = facts.request;
    if let Some(marked) = from_marks(mode, request.kind, request.namespace, request.object) {
        return Ok(Some(marked));
    }
    match label {
        Some(own) => Ok(Some((parse(own, Source::Label)?, Source::Label))),
        None => Ok(from_owners(facts)),
    }
}

/// The control plane's own label yields to the owner's only, and it makes no claims.
pub(super) fn for_control_plane(facts: &Facts, label: Option<&str>) -> Option<Attribution> {
    let (request, mode) = (facts.request, &facts.context.namespace);
    if let Some(owned) = from_owner(request.kind, owner_id(facts), mode) {
        return Some(owned);
    }
    if let Some(own) = label {
        return Some((own.parse().ok()?, Source::Label));
    }
    let is_made_for_an_object = match request.kind {
        ("", "PersistentVolumeClaim" | "Endpoints") => true,
        // An owner that was not read may have a selector that rules the label out, and would then
        // replace this child without end.
        ("", "Pod") | ("apps", _) => matches!(facts.context.owner, Owner::Found { .. }),
        _ => request.object.controller().is_some(),
    };
    // A deployer that runs in kube-system, as on k3s, marks its objects like any other.
    let marks_count = mode.binding.is_none() && request.object.controller().is_none();
    (is_made_for_an_object || marks_count)
        .then(|| from_namespace(mode, request.kind, request.namespace, request.object))
        .flatten()
        .or_else(|| from_owners(facts))
}

/// The ID that a stored object's owner, binding or auto mode demand. `None`: they have no say, and
/// whatever it holds is right. For a StatefulSet's volume claim, pass the set as the owner, and for a
/// volume the claim that it was made for.
pub fn expected_id(
    kind: &GroupKind,
    object: &Metadata,
    owner: Option<&OwnerId>,
    mode: &NamespaceMode,
    settings: &Settings,
) -> Option<(InstanceId, Source)> {
    if is_left_untagged(kind, object, settings) {
        return None;
    }
    let kind = kind.pair();
    from_owner(kind, owner, mode).or_else(|| from_namespace(mode, kind, &object.namespace, object))
}

/// Whether no context would have tagged this stored object.
pub fn is_left_untagged(kind: &GroupKind, object: &Metadata, settings: &Settings) -> bool {
    let is_the_control_planes = match kind.known() {
        Kind::Namespace => settings.is_exempt(&object.name),
        Kind::Pod => scope::is_mirror_pod(object, object.controller().map(|owner| &*owner.kind)),
        kind => is_namespace_default(kind, object),
    };
    is_the_control_planes
        || settings.is_exempt(&object.namespace)
        || !scope::is_taggable(kind, settings)
}

fn owner_id<'a>(facts: &Facts<'a>) -> Option<&'a OwnerId> {
    match &facts.context.owner {
        Owner::Found { id, .. } => id.as_ref(),
        Owner::Unknown | Owner::Forbidden | Owner::Missing => None,
    }
}

fn from_owner(
    kind: (&str, &str),
    owner: Option<&OwnerId>,
    mode: &NamespaceMode,
) -> Option<Attribution> {
    let owner = owner.filter(|owner| owner.counts_in(mode))?;
    let source = match kind {
        ("", "PersistentVolume") => Source::VolumeClaim,
        _ => Source::Owner,
    };
    Some((owner.id.clone(), source))
}

fn from_owners(facts: &Facts) -> Option<Attribution> {
    Some((facts.context.owners_id.clone()?, Source::Owners))
}

fn from_namespace(
    mode: &NamespaceMode,
    kind: (&str, &str),
    namespace: &str,
    object: &impl Marks,
) -> Option<Attribution> {
    match &mode.binding {
        Some(bound) => Some((bound.parse().ok()?, Source::Binding)),
        None => from_marks(mode, kind, namespace, object),
    }
}

fn from_marks(
    mode: &NamespaceMode,
    kind: (&str, &str),
    namespace: &str,
    object: &impl Marks,
) -> Option<Attribution> {
    let marked = (mode.auto).then(|| auto::attribute(kind, namespace, object))??;
    Some((marked.id, marked.source))
}

fn id_claims(facts: &Facts) -> Result<Vec<Attribution>, Refusal> {
    let identities = facts.request.identity_claims.iter();
    let account = facts.context.account_binding.as_deref();
    (identities.map(|text| (&**text, Source::Identity)))
        .chain(account.map(|text| (text, Source::ServiceAccount)))
        .chain((facts.request.manager_claim()).map(|text| (text, Source::FieldManager)))
        .map(|(text, from)| Ok((parse(text, from)?, from)))
        .collect()
}
