//! The decision for a stored object: it keeps its ID unless it changes hands, and its templates keep
//! theirs.

use super::{
    Decision, Facts, Object, Refusal, Request, Skip, Source, Warning,
    edits::{Edits, Stored},
    pending, scope,
    sources::{self, Attribution},
    templates::{self, Template},
};
use crate::model::{
    GroupKind, InstanceId, Settings, is_kubectl,
    marks::{self, Evidence},
    names,
};

/// The field managers of the commands with which a person removes a label. Other clients send a
/// whole manifest that never had it.
const EDITING_MANAGERS: [&str; 3] = ["kubectl-label", "kubectl-edit", "kubectl-patch"];

struct Update<'a> {
    request: &'a Request<'a>,
    key: &'a str,
    /// Only where it is enforced, so never for the control plane.
    binding: Option<&'a str>,
    before: Option<&'a str>,
    after: Option<&'a str>,
    old: &'a Object<'a>,
    settings: &'a Settings,
    /// Whether marks count here.
    is_auto: bool,
    templates: Vec<Template<'a>>,
    stored_templates: Vec<Template<'a>>,
}

pub(super) fn decide<'a>(
    facts: &Facts<'a>,
    old: &'a Object<'a>,
    settings: &Settings,
) -> Result<Decision, Refusal> {
    let (request, key) = (facts.request, settings.label_key.as_str());
    // Their controller would try again at every sync, and the Service's own label is guarded.
    if request.control_plane && scope::follows_service(request.kind) {
        return Ok(Decision::Skip(Skip::FollowsService));
    }
    let (before, after) = (old.label(key), request.object.label(key));
    // A subresource cannot change the spec.
    let templates_of = |object| match request.subresource {
        "" => templates::find(request.kind, object, settings),
        _ => Vec::new(),
    };
    let binding = facts.context.namespace.binding.as_deref();
    let update = Update {
        request,
        key,
        binding: binding.filter(|_| !request.control_plane),
        before: before.as_deref(),
        after: after.as_deref(),
        old,
        settings,
        is_auto: facts.context.namespace.auto && binding.is_none(),
        templates: templates_of(request.object),
        stored_templates: templates_of(old),
    };
    let decision = match request.field_manager {
        names::MOVE_MANAGER => update.moved(),
        _ => update.kept(),
    };
    match decision {
        Err(_) if request.control_plane => Ok(Decision::Skip(Skip::ControlPlane)),
        decision => decision,
    }
}

impl Update<'_> {
    fn kept(&self) -> Result<Decision, Refusal> {
        let claim = self.request.manager_claim();
        let claim = claim.filter(|_| !self.request.control_plane);
        let claim = claim.map(|text| sources::parse(text, Source::FieldManager));
        let claim = claim.transpose()?;
        let mut edits = Edits::new(self.key);
        let stored: Option<InstanceId> = self.before.and_then(|id| id.parse().ok());
        let by_hand = self.after.filter(|_| self.after != self.before);
        let mut new_hands = self.new_hands(stored.as_ref()).filter(|_| claim.is_none());
        // Only its children change hands. Once the old marks are gone, nothing else would show
        // that the ID came from them.
        if let Some((id, source)) = new_hands.take_if(|_| self.is_custom_resource()) {
            edits.patch.extend(pending::set(self.request.object, &id));
            if stored.is_none() && by_hand.is_none() {
                return Ok(edits.finish(id, source));
            }
        }
        let is_tagged = stored.is_some();
        let label_counts = stored.as_ref().is_none_or(|id| self.gives_way(id));
        let chosen = by_hand.filter(|_| label_counts);
        let (id, source) = match (stored, chosen, new_hands) {
            (_, chosen, Some((id, source))) if chosen.is_none_or(|text| text == id.as_str()) => {
                edits.label_quietly_unless_held(self.request.object, &id);
                (id, source)
            }
            (_, Some(text), _) => (self.labelled_by_hand(text, claim)?, Source::Label),
            (Some(stored), ..) => match claim.filter(|claimed| *claimed != stored) {
                Some(claimed) if label_counts && self.binding.is_none() => {
                    edits.label_quietly(self.request.object, &claimed);
                    (claimed, Source::FieldManager)
                }
                Some(claimed) => {
                    return Err(Refusal::OtherInstance {
                        owner: stored,
                        claimed,
                    });
                }
                None => {
                    self.put_back(&mut edits, &stored);
                    (stored, Source::Stored)
                }
            },
            (None, None, _) => return Ok(Decision::Skip(Skip::Untagged)),
        };
        self.check_selectors(&id)?;
        if (is_tagged || source == Source::Label) && !self.templates_are_the_senders(&id) {
            edits.keep_templates(&self.templates, &self.stored_templates);
        }
        Ok(edits.finish(id, source))
    }

    /// The application that this update's marks hand the object to.
    fn new_hands(&self, stored: Option<&InstanceId>) -> Option<Attribution> {
        let request = self.request;
        if !self.is_auto || !request.changes_marks(self.settings) {
            return None;
        }
        let before = request.subject(self.old, self.settings);
        let after = request.subject(request.object, self.settings);
        // An object with owners follows them, and its marks may be theirs.
        let is_a_child =
            !request.object.owners().is_empty() || scope::follows_service(request.kind);
        let pending = pending::pending_id(self.old);
        let may_change = (pending.as_ref().or(stored)).is_none_or(|id| before.is_derived(id))
            && request.identity_claims.is_empty()
            && request.object.controller().is_none()
            && (!is_a_child || after.application()?.evidence == Evidence::Own);
        sources::by_marks_alone(&after).filter(|_| may_change)
    }

    /// Whether a label or a claim replaces the stored ID as if there were none.
    fn gives_way(&self, stored: &InstanceId) -> bool {
        let before = self.request.subject(self.old, self.settings);
        // The weakest mark gives no ID outside auto mode, so there an equal one is someone's choice.
        (self.is_auto || stored.is_fallback())
            && before.is_provisional(stored)
            && !self.is_custom_resource()
    }

    /// Its operator may copy the label into a template or a selector, so no update changes it.
    fn is_custom_resource(&self) -> bool {
        GroupKind::new(self.request.kind.0, self.request.kind.1).is_custom()
    }

    /// Whether the sender compares the templates with what it sent, and would never converge.
    fn templates_are_the_senders(&self, id: &InstanceId) -> bool {
        let (object, old) = (self.request.object, self.old);
        let mut held = self.templates.iter().map(|template| template.id.as_deref());
        if self.templates.is_empty() {
            return false;
        }
        if !held.clone().flatten().all(|own| own == id.as_str()) {
            // Anyone can name a controller, so under a binding that is no way to another ID.
            let may_stray = self.binding.is_none() || self.request.account.is_some();
            return may_stray && object.controller().is_some() && old.controller().is_some();
        }
        (object.controller().is_some() && old.controller().is_some())
            || (!object.owners().is_empty() && held.all(|own| own.is_some()))
            || (marks::is_terraforms(object) && !is_kubectl(self.request.field_manager))
    }

    fn put_back(&self, edits: &mut Edits, id: &InstanceId) {
        if self.after == self.before {
            return;
        }
        edits.label_quietly(self.request.object, id);
        if self.after.is_some() || EDITING_MANAGERS.contains(&self.request.field_manager) {
            edits.warnings.push(Warning::PutBack { id: id.clone() });
        }
    }

    fn labelled_by_hand(
        &self,
        text: &str,
        claim: Option<InstanceId>,
    ) -> Result<InstanceId, Refusal> {
        let id = sources::parse(text, Source::Label)?;
        if let Some(bound) = self.binding.filter(|bound| *bound != text) {
            return Err(Refusal::AgainstBinding {
                bound: bound.to_owned(),
                from: Source::Label,
                claimed: id,
            });
        }
        match claim {
            Some(claimed) if claimed != id => Err(Refusal::ClaimsDisagree {
                first: Box::new((claimed, Source::FieldManager)),
                second: Box::new((id, Source::Label)),
            }),
            _ => Ok(id),
        }
    }

    /// A move is stored as it is sent. Under a binding, whatever it changes must become that ID.
    fn moved(&self) -> Result<Decision, Refusal> {
        if let Some(bound) = self.binding {
            let strays =
                |before: Option<&str>, after: Option<&str>| after != before && after != Some(bound);
            let stored = Stored::new(&self.stored_templates);
            let template_strays = self.templates.iter().any(|template| {
                let before = stored
                    .counterpart(template)
                    .and_then(|own| own.id.as_deref());
                strays(before, template.id.as_deref())
            });
            if template_strays || strays(self.before, self.after) {
                let bound = bound.to_owned();
                return Err(Refusal::MoveOutOfBinding { bound });
            }
        }
        let Some(text) = self.after else {
            return Ok(Decision::Skip(Skip::Released));
        };
        let id = sources::parse(text, Source::Move)?;
        self.check_selectors(&id)?;
        Ok(Edits::new(self.key).finish(id, Source::Move))
    }

    /// Some selectors can be edited, and one that came to rule out the ID would keep it off Pods.
    fn check_selectors(&self, id: &InstanceId) -> Result<(), Refusal> {
        let admit = |templates: &[Template]| {
            let mut selectors = templates.iter().map(|template| &template.selector);
            selectors.all(|selector| selector.admits(Some(id.as_str())))
        };
        match self.binding {
            Some(bound) if admit(&self.stored_templates) && !admit(&self.templates) => {
                Err(Refusal::Selector {
                    bound: bound.to_owned(),
                    key: self.key.to_owned(),
                    id: id.clone(),
                })
            }
            _ => Ok(()),
        }
    }
}
