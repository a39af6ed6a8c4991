//! The decision for a new object.

use serde_json::Value;

use super::{
    Decision, Facts, Map, Object, Owner, PROBE_MANAGER, Refusal, Skip, Text, Warning,
    edits::{Edits, templates_are_writable},
    sources,
    templates::{self, Template},
};
use crate::model::{InstanceId, Settings, marks, names::JOB_NAME_LABELS};

pub(super) fn decide(facts: &Facts, settings: &Settings) -> Result<Decision, Refusal> {
    let (request, key) = (facts.request, settings.label_key.as_str());
    let object = request.object;
    let brought = object.label(key);
    // Only where someone asks or names an instance: an operator would hear this with every child.
    let warns_of_owner = matches!(facts.context.owner, Owner::Forbidden)
        && (request.field_manager == PROBE_MANAGER || request.manager_claim().is_some());
    let attribution = if request.control_plane {
        sources::for_control_plane(facts, brought.as_deref(), settings).ok_or(Skip::ControlPlane)
    } else {
        sources::for_user(facts, brought.as_deref(), settings)?.ok_or(Skip::NoSource)
    };
    let templates = templates::find(request.kind, object, settings);
    let mut edits = Edits::new(key);
    let (id, source) = match attribution {
        Ok(attribution) => attribution,
        // A label that is no source came along with copied marks.
        Err(Skip::NoSource) if brought.is_some() => {
            edits.unlabel(object, &templates);
            return Ok(Decision::Untag(edits.patch));
        }
        Err(_) if warns_of_owner => return Ok(Decision::Skip(Skip::OwnerForbidden)),
        Err(reason) => return Ok(Decision::Skip(reason)),
    };

    let wanted = Some(id.as_str());
    let owner_would_lose_it = matches!(&facts.context.owner,
        Owner::Found { selector, .. } if selector.is_broken_by(brought.as_deref(), wanted));
    let binding = facts.context.namespace.binding.as_ref();
    // Even where the template is not ours to write, such a selector keeps the ID off the Pods.
    if let Some(bound) = binding.filter(|_| !request.control_plane)
        && (owner_would_lose_it || templates.iter().any(|own| !own.selector.admits(wanted)))
    {
        let (bound, key) = (bound.clone(), key.to_owned());
        return Err(Refusal::Selector { bound, key, id });
    }

    if warns_of_owner {
        edits.warnings.push(Warning::OwnerForbidden);
    }
    if owner_would_lose_it {
        let key = key.to_owned();
        edits.warnings.push(Warning::OwnerSelector { key });
        return Ok(edits.finish(id, source));
    }
    let is_ours_to_write =
        templates_are_writable(object) && (templates.is_empty() || !marks::is_terraforms(object));
    // Where the object's own label is replaced, the same ID in a template is as wrong.
    let is_writable = |template: &Template| {
        let holds_the_wrong_id =
            template.id.is_some() && template.id.as_deref() == brought.as_deref();
        is_ours_to_write
            && (source.writes_templates() || (holds_the_wrong_id && object.owners().is_empty()))
    };
    // No controller will compare this template with its own, so it is no way out of the binding.
    let owner_is_invented = binding.is_some()
        && object.controller().is_some()
        && !request.control_plane
        && (request.account.is_none() || matches!(facts.context.owner, Owner::Missing));
    let mut templates_hold_it = true;
    for template in &templates {
        templates_hold_it &=
            if is_writable(template) || (owner_is_invented && template.id.is_some()) {
                edits.label_template(template, &id)
            } else {
                template.id.as_deref() == wanted
            };
    }
    match templates.first() {
        Some(template) if request.kind == ("batch", "Job") && is_defaulted(object, template) => {
            label_job(&mut edits, object, template, templates_hold_it, &id, key);
        }
        _ => edits.label(object, &id),
    }
    Ok(edits.finish(id, source))
}

/// A Job with no labels shares its template's, and so gets those that are generated later.
fn is_defaulted(job: &Object, template: &Template) -> bool {
    match (job.labels(), &template.labels) {
        (Some(own), Some(templates)) => own.is_empty() || own.same_as(templates),
        (own, _) => own.is_none_or(Map::is_empty),
    }
}

/// Any patch ends that sharing, unless it leaves the Job without labels to be defaulted again.
/// Where the template cannot carry the ID, the generated labels that are known now are added.
fn label_job(
    edits: &mut Edits,
    job: &Object,
    template: &Template,
    template_holds_it: bool,
    id: &InstanceId,
    key: &str,
) {
    if template.id.as_deref() == Some(id.as_str()) {
        return;
    }
    if template_holds_it {
        if job.labels().is_some() {
            edits.replace_labels(None);
        }
        return;
    }
    if job.metadata.is_none() {
        return edits.label(job, id);
    }
    let inherited = template.labels.iter().flat_map(Map::entries);
    let mut labels: serde_json::Map<String, Value> = inherited
        .filter_map(|(name, value)| Some((name.to_owned(), Text::of(value)?.0.into())))
        .collect();
    let manual = job
        .spec
        .as_ref()
        .and_then(|spec| spec.get("manualSelector"));
    if !job.name().is_empty() && manual.is_none_or(|manual| manual.get() != "true") {
        for name in JOB_NAME_LABELS {
            labels.entry(name).or_insert_with(|| job.name().into());
        }
    }
    if let Some(was) = job.label(key) {
        let (was, id) = (was.to_string(), id.clone());
        edits.warnings.push(Warning::Replaced { was, id });
    }
    labels.insert(key.to_owned(), id.as_str().into());
    edits.replace_labels(Some(labels.into()));
}
