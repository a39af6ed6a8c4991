//! Finds an object's pod templates.

use json_patch::jsonptr::PointerBuf;
use serde_json::value::RawValue;

use super::{Map, Object, Selector, Text, json};
use crate::model::{Settings, names};

const TEMPLATE: &str = "spec.template.metadata";
const JOB_TEMPLATE: &str = "spec.jobTemplate.metadata";
const POD_METADATA: &str = "spec.podMetadata";

/// Group, kind, and the paths to pod metadata. A template that is both immutable and inside a list
/// must stay out: once it differs from the manifest, no client can apply that manifest again.
#[rustfmt::skip]
const SHIPPED: &[(&str, &str, &[&str])] = &[
    ("apps", "Deployment", &[TEMPLATE]),
    ("apps", "ReplicaSet", &[TEMPLATE]),
    ("apps", "StatefulSet", &[TEMPLATE]),
    ("apps", "DaemonSet", &[TEMPLATE]),
    ("batch", "Job", &[TEMPLATE]),
    ("batch", "CronJob", &["spec.jobTemplate.spec.template.metadata", JOB_TEMPLATE]),
    ("", "ReplicationController", &[TEMPLATE]),
    ("", "PodTemplate", &["template.metadata"]),
    ("argoproj.io", "Workflow", &[POD_METADATA]),
    ("argoproj.io", "CronWorkflow", &["spec.workflowSpec.podMetadata"]),
    ("monitoring.coreos.com", "Prometheus", &[POD_METADATA]),
    ("monitoring.coreos.com", "Alertmanager", &[POD_METADATA]),
    ("monitoring.coreos.com", "ThanosRuler", &[POD_METADATA]),
    ("keda.sh", "ScaledJob", &["spec.jobTargetRef.template.metadata"]),
    ("leaderworkerset.x-k8s.io", "LeaderWorkerSet", &[
        "spec.leaderWorkerTemplate.leaderTemplate.metadata",
        "spec.leaderWorkerTemplate.workerTemplate.metadata",
    ]),
    ("ray.io", "RayCluster", &[
        "spec.headGroupSpec.template.metadata",
        "spec.workerGroupSpecs.*.template.metadata",
    ]),
    ("ray.io", "RayJob", &[
        "spec.rayClusterSpec.headGroupSpec.template.metadata",
        "spec.rayClusterSpec.workerGroupSpecs.*.template.metadata",
    ]),
    ("kubeflow.org", "PyTorchJob", &["spec.pytorchReplicaSpecs.*.template.metadata"]),
    ("kubevirt.io", "VirtualMachine", &[TEMPLATE]),
];

/// The custom kinds that keep pod metadata somewhere else than in `spec.template`.
pub fn kinds_with_other_templates(settings: &Settings) -> impl Iterator<Item = &str> {
    let shipped = SHIPPED.iter();
    let shipped = shipped.filter(|(group, _, paths)| group.contains('.') && *paths != [TEMPLATE]);
    let configured = settings.template_paths.iter();
    let configured = configured.filter(|(_, paths)| !paths.is_empty());
    (shipped.map(|(_, kind, _)| *kind)).chain(configured.map(|(kind, _)| kind.kind.as_str()))
}

/// The metadata of one template, whether or not it is there yet.
pub(super) struct Template<'a> {
    pub pointer: PointerBuf,
    /// Which of the kind's paths led here. Entries of one list share it.
    pub path: usize,
    pub metadata: Option<Map<'a>>,
    pub labels: Option<Map<'a>>,
    pub id: Option<Text<'a>>,
    /// The selector that stands beside the template.
    pub selector: Selector,
    pub access: Access,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Access {
    Open,
    /// The schema may allow no labels here, unless the stored object shows that it does.
    Unproven,
    /// A label would change what Kubernetes defaults: a selector, or a Job's labels.
    Closed,
}

/// When a template takes the label.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Rule {
    Always,
    /// Of a kind that no table knows.
    Guessed,
    WithLabels,
    WithSelector,
    /// Of an Argo Workflow. One that refers to a template takes its `podMetadata` from there, and
    /// a controller with `templateReferencing` refuses it if it brings its own.
    UnlessReferred,
    Never,
}

pub(super) fn find<'a>(
    kind: (&str, &str),
    object: &Object<'a>,
    settings: &Settings,
) -> Vec<Template<'a>> {
    let mut search = Search {
        key: &settings.label_key,
        path: 0,
        rule: Rule::Guessed,
        found: Vec::new(),
    };
    let mut configured = settings.template_paths.iter();
    if let Some((_, paths)) = configured.find(|(of, _)| of.pair() == kind) {
        for path in paths {
            let steps: Vec<&str> = path.steps().iter().map(String::as_str).collect();
            search.follow(kind, object, &steps);
        }
    } else if let Some((.., paths)) = SHIPPED.iter().find(|row| (row.0, row.1) == kind) {
        for path in *paths {
            search.follow(kind, object, &path.split('.').collect::<Vec<_>>());
        }
    } else if let Some(spec) = &object.spec {
        search.enter(spec, &["template", "metadata"], pointer_to("spec"), None);
    }
    search.found
}

/// With room for the steps that will follow.
fn pointer_to(root: &str) -> PointerBuf {
    let mut pointer = PointerBuf::parse(String::with_capacity(64)).unwrap_or_default();
    pointer.push_back(root);
    pointer
}

/// A review shows the selector already defaulted from the template's labels. After `kubectl apply`,
/// a server-side apply makes Kubernetes default it again, and it would then take in the ID.
fn was_applied_without_selector(object: &Object) -> bool {
    let applied = object.annotation(names::LAST_APPLIED_ANNOTATION);
    let applied = (applied.as_deref()).and_then(|text| serde_json::from_str::<Object>(text).ok());
    let spec = applied.and_then(|applied| applied.spec);
    spec.is_some_and(|spec| spec.get("selector").is_none())
}

struct Search<'a, 'k> {
    key: &'k str,
    path: usize,
    rule: Rule,
    found: Vec<Template<'a>>,
}

impl<'a> Search<'a, '_> {
    fn follow(&mut self, kind: (&str, &str), object: &Object<'a>, steps: &[&str]) {
        self.rule = match (kind, steps) {
            (("", "ReplicationController"), _) if was_applied_without_selector(object) => {
                Rule::Never
            }
            (("", "ReplicationController"), _) => Rule::WithSelector,
            (("batch", "CronJob"), ["spec", "jobTemplate", "metadata"]) => Rule::WithLabels,
            (("argoproj.io", "Workflow" | "CronWorkflow"), _) => Rule::UnlessReferred,
            _ => Rule::Always,
        };
        match (steps, &object.spec, object.template) {
            (["spec", rest @ ..], Some(spec), _) => {
                self.enter(spec, rest, pointer_to("spec"), None)
            }
            (["template", rest @ ..], _, Some(template)) => {
                self.descend(template, rest, pointer_to("template"), None);
            }
            _ => {}
        }
        self.path += 1;
    }

    /// Recurses along the path, never along the object.
    fn descend(
        &mut self,
        node: &'a RawValue,
        steps: &[&str],
        pointer: PointerBuf,
        selector: Option<&'a RawValue>,
    ) {
        match (Map::of(node), steps) {
            (Some(map), _) => self.enter(&map, steps, pointer, selector),
            (None, ["*", rest @ ..]) => {
                for (index, item) in json::items(node).into_iter().enumerate() {
                    self.descend(item, rest, pointer.with_trailing_token(index), None);
                }
            }
            (None, _) => {}
        }
    }

    fn enter(
        &mut self,
        map: &Map<'a>,
        steps: &[&str],
        mut pointer: PointerBuf,
        selector: Option<&'a RawValue>,
    ) {
        match steps {
            ["*", rest @ ..] => {
                for (name, value) in map.entries() {
                    self.descend(value, rest, pointer.with_trailing_token(name), None);
                }
            }
            [last] => {
                pointer.push_back(*last);
                let found = self.read(map, last, pointer, selector);
                self.found.extend(found);
            }
            [step, rest @ ..] => {
                if let Some(child) = map.get(step) {
                    pointer.push_back(*step);
                    self.descend(child, rest, pointer, map.get("selector"));
                }
            }
            [] => {}
        }
    }

    /// `None` where the data is not shaped like a template: it is the user's, and stays.
    fn read(
        &self,
        template: &Map<'a>,
        field: &str,
        pointer: PointerBuf,
        selector: Option<&'a RawValue>,
    ) -> Option<Template<'a>> {
        if self.rule == Rule::Guessed {
            template.map("spec")?.get("containers")?;
        }
        let metadata = match template.get(field) {
            Some(raw) => Some(Map::of(raw)?),
            None if self.rule == Rule::UnlessReferred
                && template.get("workflowTemplateRef").is_some() =>
            {
                return None;
            }
            None => None,
        };
        let labels = match metadata.as_ref().and_then(|map| map.get("labels")) {
            Some(raw) => Some(Map::of(raw)?),
            None => None,
        };
        let is_empty = |map: Option<&Map>| map.is_none_or(Map::is_empty);
        let access = match self.rule {
            Rule::Guessed if is_empty(labels.as_ref()) => Access::Unproven,
            Rule::WithLabels if is_empty(labels.as_ref()) => Access::Closed,
            Rule::WithSelector if is_empty(selector.and_then(Map::of).as_ref()) => Access::Closed,
            Rule::Never => Access::Closed,
            _ => Access::Open,
        };
        Some(Template {
            pointer,
            path: self.path,
            id: labels.as_ref().and_then(|labels| labels.text(self.key)),
            metadata,
            labels,
            selector: Selector::read(selector, self.key),
            access,
        })
    }
}
