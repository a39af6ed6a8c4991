//! What relabelling has to know of an object's body: its templates, and its selectors that use the
//! instance label.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::{Selector, SelectorExt};
use serde::Deserialize;
use serde_json::Value;

use crate::{
    model::{GroupKind, Kind, ObjectExt, Settings, Trait, owners},
    tag::{self, TemplateId},
};

pub type Labels = BTreeMap<String, String>;

pub struct Traits {
    pub templates: Vec<(TemplateId, Labels)>,
    /// From anywhere in the spec: a Service's, a NetworkPolicy's peers, a template's affinity.
    pub selectors: Vec<Selector>,
    /// Those of them that come with a selector of namespaces, and so reach beyond its own.
    pub distant_selectors: Vec<Selector>,
    /// The parts that tie it to an owner or a child.
    pub ties: Option<Box<Value>>,
}

/// Whether objects of this kind have anything in their body that matters.
pub fn has_traits(kind: &GroupKind) -> bool {
    match kind.known() {
        Kind::PodTemplate
        | Kind::CronJob
        | Kind::DisruptionBudget
        | Kind::NetworkPolicy
        | Kind::Volume => true,
        Kind::Pod | Kind::VolumeClaim | Kind::Crd | Kind::ApiService => false,
        _ => kind.has(Trait::HasStatus),
    }
}

/// The built-in kinds that have a selector.
pub fn selects_pods(kind: &GroupKind) -> bool {
    has_traits(kind) && !kind.is_custom() && !kind.is(Kind::Volume)
}

impl Traits {
    pub fn of(object: Value, settings: &Settings) -> Self {
        let with_labels = |template: TemplateId| {
            let labels = object.pointer(&format!("{}/labels", template.pointer));
            let labels = labels.and_then(|labels| Labels::deserialize(labels).ok());
            (template, labels.unwrap_or_default())
        };
        let templates = tag::template_ids(&object, settings).into_iter();
        let templates = templates.map(with_labels).collect();
        let mut found = Vec::new();
        find_selectors(&object["spec"], &settings.label_key, &mut found);
        let distant = found.iter().filter(|(_, is_distant)| *is_distant);
        Self {
            templates,
            distant_selectors: distant.map(|(selector, _)| selector.clone()).collect(),
            selectors: found.into_iter().map(|(selector, _)| selector).collect(),
            ties: owners::ties_in(&object, &settings.links).map(Box::new),
        }
    }
}

/// Whether a selector matches these labels once `key` has this value, or none.
pub fn matches_with(selector: &Selector, labels: &Labels, key: &str, id: Option<&str>) -> bool {
    let mut labels = labels.clone();
    match id {
        Some(id) => labels.insert(key.to_owned(), id.to_owned()),
        None => labels.remove(key),
    };
    selector.matches(&labels)
}

/// Each comes with whether it reaches other namespaces.
fn find_selectors(value: &Value, key: &str, found: &mut Vec<(Selector, bool)>) {
    for item in value.as_array().into_iter().flatten() {
        find_selectors(item, key, found);
    }
    for (name, field) in value.as_object().into_iter().flatten() {
        if ["selector", "podSelector", "labelSelector"].contains(&name.as_str()) {
            let is_distant =
                value["namespaceSelector"].is_object() || value["namespaces"].is_array();
            found.extend(selector_using(field, key).map(|selector| (selector, is_distant)));
        }
        find_selectors(field, key, found);
    }
}

/// Reads a LabelSelector, or the plain map that a Service has.
fn selector_using(field: &Value, key: &str) -> Option<Selector> {
    if field.get(key).is_some() {
        return Some(Labels::deserialize(field).ok()?.into_iter().collect());
    }
    let mut expressions = field.items("/matchExpressions").iter();
    if field["matchLabels"].get(key).is_none() && !expressions.any(|one| one["key"] == key) {
        return None;
    }
    LabelSelector::deserialize(field).ok()?.try_into().ok()
}
