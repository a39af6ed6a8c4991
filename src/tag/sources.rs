//! Which instance an object belongs to: the first source that gives an ID.
//!
//! The controller owner, a binding and the sender's claims come first. [`by_evidence`] ranks all the
//! rest, for a new object in a review and for a stored one alike.

use super::{Facts, NamespaceMode, Owner, Refusal, Source, auto::Subject, scope};
use crate::model::{
    GroupKind, InstanceId, Kind, Metadata, Resource, Settings, is_namespace_default,
    marks::{self, Application, Evidence, HELM, HELM_HOOK, Marks, Rank},
    names::{BIND_LABEL, RECORD_LABEL},
};

/// The IDs of the objects that one object is tied to.
#[derive(Clone, Copy, Debug, Default)]
pub struct Relatives<'a> {
    /// The controller, the StatefulSet of a volume claim, or the claim that a volume was made for.
    pub owner: Option<&'a OwnerId>,
    /// Without a controller: what all its owners hold.
    pub owners: Option<&'a InstanceId>,
    /// The parent that a link names.
    pub linked: Option<&'a InstanceId>,
    /// The stored Helm release that lists it.
    pub release: Option<&'a InstanceId>,
}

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

pub(super) type Attribution = (InstanceId, Source);

pub(super) fn parse(text: &str, from: Source) -> Result<InstanceId, Refusal> {
    text.parse()
        .map_err(|cause| Refusal::InvalidId { from, cause })
}

/// `label` is the ID that the object came with.
pub(super) fn for_user(
    facts: &Facts,
    label: Option<&str>,
    settings: &Settings,
) -> Result<Option<Attribution>, Refusal> {
    let claims = id_claims(facts)?;
    let (request, mode) = (facts.request, &facts.context.namespace);
    let relatives = relatives(facts);
    if let Some(owned) = from_owner(request.kind, relatives.owner, mode) {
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
            Some(second) => Err(Refusal::ClaimsDisagree {
                first: Box::new(first),
                second: Box::new(second),
            }),
            None => Ok(Some(first)),
        };
    }
    let subject = request.subject(request.object, settings);
    let own = label.map(|text| parse(text, Source::Label)).transpose();
    let has_controller = request.object.controller().is_some();
    let brought = own.clone().ok().flatten();
    let found = by_evidence(&subject, has_controller, &relatives, mode, brought);
    match (found, own) {
        (found @ Some((_, Source::Marks(_, Rank::AboveLabel))), _) | (found, Ok(_)) => Ok(found),
        (_, Err(invalid)) => Err(invalid),
    }
}

/// The control plane's own label yields to the owner's only, and it makes no claims.
pub(super) fn for_control_plane(
    facts: &Facts,
    label: Option<&str>,
    settings: &Settings,
) -> Option<Attribution> {
    let (request, mode) = (facts.request, &facts.context.namespace);
    let relatives = relatives(facts);
    if let Some(owned) = from_owner(request.kind, relatives.owner, mode) {
        return Some(owned);
    }
    if let Some(own) = label {
        let id: InstanceId = own.parse().ok()?;
        let source = if id.is_fallback() {
            Source::Fallback
        } else {
            Source::Label
        };
        return Some((id, source));
    }
    let has_controller = request.object.controller().is_some();
    let is_made_for_an_object = match request.kind {
        ("", "PersistentVolumeClaim" | "Endpoints") => true,
        // An owner that was not read may have a selector that rules the label out, and would then
        // replace this child without end.
        ("", "Pod") | ("apps", _) => matches!(facts.context.owner, Owner::Found { .. }),
        _ => has_controller,
    };
    if let Some(bound) = &mode.binding {
        let id = bound.parse().ok().filter(|_| is_made_for_an_object)?;
        return Some((id, Source::Binding));
    }
    if has_controller && !is_made_for_an_object {
        return None;
    }
    // A deployer that runs in kube-system, as on k3s, marks its objects like any other. What the
    // control plane makes for nobody, such as a namespace's default ServiceAccount, gets no fallback.
    let mode = NamespaceMode {
        fallback: mode.fallback && is_made_for_an_object,
        ..mode.clone()
    };
    let subject = request.subject(request.object, settings);
    let is_a_child = has_controller || is_made_for_an_object;
    by_evidence(&subject, is_a_child, &relatives, &mode, None)
}

/// The ID that the webhook would give a stored object if it came with no label and no claim.
pub fn expected_id(
    kind: &GroupKind,
    object: &Metadata,
    relatives: &Relatives,
    mode: &NamespaceMode,
    settings: &Settings,
) -> Option<(InstanceId, Source)> {
    if is_left_untagged(kind, object, settings) {
        return None;
    }
    if let Some(owned) = from_owner(kind.pair(), relatives.owner, mode) {
        return Some(owned);
    }
    if let Some(bound) = &mode.binding {
        return Some((bound.parse().ok()?, Source::Binding));
    }
    let is_a_child = object.controller().is_some() || scope::follows_service(kind.pair());
    let subject = Subject::stored(kind, object, settings);
    by_evidence(&subject, is_a_child, relatives, mode, None)
}

/// What an object's marks give in auto mode, where it has no relatives.
pub(super) fn by_marks_alone(subject: &Subject<impl Marks>) -> Option<Attribution> {
    let nobody = Relatives::default();
    by_evidence(subject, false, &nobody, &NamespaceMode::AUTO, None)
}

/// The sources after the controller owner, a binding and the claims, the best first. `is_a_child`:
/// a controller made the object for another one, whose ID alone it should have.
fn by_evidence(
    subject: &Subject<impl Marks>,
    is_a_child: bool,
    relatives: &Relatives,
    mode: &NamespaceMode,
    label: Option<InstanceId>,
) -> Option<Attribution> {
    let marked = if mode.auto {
        subject.application()
    } else {
        None
    };
    let marked_as = |rank| {
        let marked = marked.as_ref().filter(|own| own.rank == rank)?;
        Some((marked.id.clone()?, Source::Marks(marked.tool, rank)))
    };
    let related = |id: Option<&InstanceId>, source| {
        Some((id.filter(|id| !id.is_fallback())?.clone(), source))
    };
    let linked = related(relatives.linked, Source::Link);
    let owners = related(relatives.owners, Source::Owners);

    if let Some(release) = relatives.release.filter(|_| mode.auto)
        && is_listed_truly(subject, release, marked.as_ref())
    {
        return Some((release.clone(), Source::Marks(HELM, Rank::AboveLabel)));
    }
    if let Some(strong) = marked_as(Rank::AboveLabel) {
        // Whoever gave the object its owners may have copied these marks, as a virtual cluster does.
        let is_own = marked
            .as_ref()
            .is_some_and(|own| own.evidence == Evidence::Own);
        return match owners {
            Some(owners) if !is_own && owners.0 != strong.0 => linked.or(Some(owners)),
            _ => Some(strong),
        };
    }
    let is_copied = |id: &InstanceId| mode.auto && !is_a_child && subject.is_copied(id);
    let label = label.filter(|id| !is_copied(id));
    if let Some(id) = label.clone().filter(|id| !id.is_fallback()) {
        return Some((id, Source::Label));
    }

    // Terraform takes a label for drift, so it gets none that nobody asked for.
    let unless_terraforms =
        |found: Option<Attribution>| found.filter(|_| !marks::is_terraforms(subject.object));
    let linked = unless_terraforms(linked);
    let weak = marked_as(Rank::Weakest).filter(|_| !is_a_child);
    let marks = unless_terraforms(marked_as(Rank::BelowLabel));
    let found = match owners {
        Some(owners) => linked.or(Some(owners)),
        None => marks.or(linked).or_else(|| unless_terraforms(weak)),
    };
    found.or_else(|| {
        let inherited = [
            relatives.owner.map(|own| &own.id),
            relatives.linked,
            relatives.owners,
        ];
        let inherited = inherited.into_iter().flatten().find(|id| id.is_fallback());
        let id = (inherited.cloned()).or_else(|| fallback(subject, mode));
        Some((id.or(label)?, Source::Fallback))
    })
}

/// Whether a stored release that lists an object decides. It does not where the object's marks
/// show that another application has taken it over. A hook's marks are only a guess, and so
/// are those of Helm's storage, which may lie outside the release's namespace.
fn is_listed_truly(
    subject: &Subject<impl Marks>,
    release: &InstanceId,
    marked: Option<&Application>,
) -> bool {
    marked.is_none_or(|marked| {
        let is_a_guess = marked.tool == HELM
            && (subject.object.annotation(HELM_HOOK).is_some()
                || marks::is_helm_storage(subject.kind, subject.object));
        is_a_guess || marked.rank == Rank::Weakest || marked.id.as_ref() == Some(release)
    })
}

fn fallback(subject: &Subject<impl Marks>, mode: &NamespaceMode) -> Option<InstanceId> {
    let object = subject.object;
    if !mode.fallback || object.label(RECORD_LABEL).is_some() {
        return None;
    }
    let namespace = match subject.kind {
        ("", "Namespace") if subject.is_opted_out_namespace() => return None,
        ("", "Namespace") if object.label(BIND_LABEL).is_some() => return None,
        ("", "Namespace") => object.name(),
        _ => subject.namespace,
    };
    InstanceId::fallback(namespace)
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

fn relatives<'a>(facts: &Facts<'a>) -> Relatives<'a> {
    let context = facts.context;
    Relatives {
        owner: context.owner.id_in(&context.namespace),
        owners: context.owners_id.as_ref(),
        linked: context.linked_id.as_ref(),
        release: None,
    }
}

/// An owner that has only the fallback's ID gives way to every other source.
fn from_owner(
    kind: (&str, &str),
    owner: Option<&OwnerId>,
    mode: &NamespaceMode,
) -> Option<Attribution> {
    let owner = owner.filter(|owner| owner.counts_in(mode) && !owner.id.is_fallback())?;
    let source = match kind {
        ("", "PersistentVolume") => Source::VolumeClaim,
        _ => Source::Owner,
    };
    Some((owner.id.clone(), source))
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
