//! Reading the Events and logs that a diagnosis needs. They only add detail, so what cannot be read
//! never fails a command.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use futures::future::join_all;
use serde_json::Value;

use super::{
    MOST_NAMED, Target,
    containers::Container,
    descendants,
    diagnosis::{self, Diagnosis, PodGroup},
    events::Events,
    family::Family,
};
use crate::{
    cluster::Cluster,
    health::{self, StorageClasses},
    model::{Kind, ObjectExt, ObjectRef, printable},
};

const LOG_LINES: usize = 20;
const LONGEST_LINE: usize = 2000;
/// For more objects than this in a namespace, one list of its Warning Events is cheaper.
const MOST_EVENT_LISTS: usize = 3;
/// A log comes from a node, which may be down.
pub(super) const PATIENCE: Duration = Duration::from_secs(5);

/// Why an object is not ready, beyond what its health says. All of it is escaped.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Explanation {
    /// From statuses and Events, a line each.
    pub causes: Vec<String>,
    /// What containers wrote, under headings. It may hold secrets, and must not be stored.
    pub output: Vec<String>,
    /// False if the object is only slow, as far as can be told.
    pub has_trouble: bool,
}

/// An explanation for each target, in their order.
pub async fn explain(cluster: &Cluster, targets: &[Target], logs: bool) -> Vec<Explanation> {
    let cluster = &cluster.impatient(PATIENCE);
    let evidence = Evidence::read(cluster, targets, true).await;
    let mut diagnoses = Vec::new();
    for (place, family) in evidence.families.iter().enumerate() {
        let pod_groups = diagnosis::pod_groups(family);
        let diagnosis = diagnosis::diagnose(family, &pod_groups, &evidence.events);
        diagnoses.push((place, family, pod_groups, diagnosis));
    }
    // A failure names only the first objects, so only their logs are read.
    diagnoses.sort_by_key(|(.., diagnosis)| !has_trouble(diagnosis));
    let mut reads = Vec::new();
    for (place, family, pod_groups, diagnosis) in &diagnoses {
        let logs = logs && reads.len() < MOST_NAMED;
        reads.push(async move {
            (
                *place,
                complete(cluster, family, pod_groups, diagnosis, logs).await,
            )
        });
    }
    let explanations: BTreeMap<_, _> = join_all(reads).await.into_iter().collect();
    explanations.into_values().collect()
}

pub(super) struct Evidence {
    pub families: Vec<Family>,
    pub events: Events,
    /// About how many requests the reading took.
    pub cost: usize,
}

impl Evidence {
    pub async fn read(cluster: &Cluster, targets: &[Target], search: bool) -> Self {
        let (families, cost) = descendants::families(cluster, targets, search).await;
        let mut subjects = BTreeMap::<_, BTreeSet<_>>::new();
        for family in &families {
            for ObjectRef {
                namespace, name, ..
            } in diagnosis::subjects(family, &diagnosis::pod_groups(family))
            {
                // The Events of cluster-scoped objects are stored in the namespace `default`.
                let namespace = if namespace.is_empty() {
                    "default".to_owned()
                } else {
                    namespace
                };
                subjects.entry(namespace).or_default().insert(name);
            }
        }
        let mut lists = Vec::new();
        for (namespace, names) in &subjects {
            if names.len() > MOST_EVENT_LISTS {
                lists.push(warnings(cluster, namespace, None, names));
                continue;
            }
            for name in names {
                lists.push(warnings(cluster, namespace, Some(name.as_str()), names));
            }
        }
        Self {
            cost: cost + lists.len(),
            events: Events::new(join_all(lists).await.concat()),
            families,
        }
    }
}

async fn warnings(
    cluster: &Cluster,
    namespace: &str,
    name: Option<&str>,
    names: &BTreeSet<String>,
) -> Vec<Value> {
    let keep = |event: &Value| names.contains(event.text("/involvedObject/name"));
    let events = cluster.warning_events(namespace, name, &keep).await;
    events.unwrap_or_default()
}

fn has_trouble(diagnosis: &Diagnosis) -> bool {
    diagnosis.causes.iter().any(|cause| cause.trouble.is_some())
}

/// Adds the logs to a diagnosis, and takes out what the object's health says already.
pub(super) async fn complete(
    cluster: &Cluster,
    family: &Family,
    pod_groups: &[PodGroup<'_>],
    diagnosis: &Diagnosis,
    logs: bool,
) -> Explanation {
    let mut output = Vec::new();
    if logs {
        let mut reads = Vec::new();
        for PodGroup {
            pod, containers, ..
        } in pod_groups
        {
            for container in containers {
                if container.has_log() && !pod.text("/spec/nodeName").is_empty() {
                    reads.push(log(cluster, pod, container));
                }
            }
        }
        output = join_all(reads).await.concat();
        for (heading, text) in &diagnosis.output {
            output.extend(block(heading, text));
        }
    }
    if !output.is_empty() || has_trouble(diagnosis) {
        read_secrets(cluster, pod_groups).await;
    }
    let health = health::assess(&family.top, &StorageClasses::new());
    let causes = diagnosis.causes.iter();
    let causes = causes.filter(|cause| !health.message.contains(&cause.text));
    Explanation {
        causes: causes.map(|cause| printable(&cause.text).into()).collect(),
        output,
        has_trouble: has_trouble(diagnosis),
    }
}

/// Reads the Secrets that the Pods use, which has their values masked in what is said of the Pods.
/// They need not be in the bundle: an operator may have made them.
pub(super) async fn read_secrets(cluster: &Cluster, pod_groups: &[PodGroup<'_>]) {
    let mut reads = Vec::new();
    for PodGroup { pod, .. } in pod_groups {
        let mut names = BTreeSet::new();
        collect_secret_names(&pod["spec"], &mut names);
        for name in names {
            reads.push(cluster.get::<Value>(Kind::Secret.resource(), pod.namespace(), name));
        }
    }
    join_all(reads).await;
}

fn collect_secret_names<'a>(value: &'a Value, names: &mut BTreeSet<&'a str>) {
    match value {
        Value::Array(items) => {
            for item in items {
                collect_secret_names(item, names);
            }
        }
        Value::Object(fields) => {
            for (key, field) in fields {
                if ["secret", "secretRef", "secretKeyRef"].contains(&key.as_str()) {
                    names.extend(field["name"].as_str().or(field["secretName"].as_str()));
                }
                collect_secret_names(field, names);
            }
        }
        _ => {}
    }
}

async fn log(cluster: &Cluster, pod: &Value, container: &Container<'_>) -> Vec<String> {
    let title = format!("{}, {}", pod.reference(), container.title());
    let (namespace, name) = (pod.namespace(), pod.name());
    let read = |previous| cluster.log_tail(namespace, name, container.name(), previous, LOG_LINES);
    let latest = match read(false).await {
        Err(error) if error.is_forbidden() => {
            return vec![printable(&format!("{title}: you may not read its log")).into()];
        }
        latest => latest.unwrap_or_default(),
    };
    // Between runs, the latest log is that of the run that failed.
    let mut previous = String::new();
    if container.restarts() > 0 && (container.is_running() || latest.is_empty()) {
        previous = read(true).await.unwrap_or_default();
    }
    let mut lines = block(&format!("{title}, log of its previous run"), &previous);
    if latest != previous {
        lines.extend(block(&format!("{title}, log"), &latest));
    }
    let message = container.termination_message().trim_end();
    let last = message.lines().last().unwrap_or_default();
    if !latest.contains(last) && !previous.contains(last) {
        lines.extend(block(&format!("{title}, termination message"), message));
    }
    lines
}

/// The last lines of a text, set off so that none can pass for earmark's own.
pub(super) fn block(heading: &str, text: &str) -> Vec<String> {
    let lines: Vec<_> = text.trim_end_matches(['\r', '\n']).lines().collect();
    if lines.is_empty() {
        return Vec::new();
    }
    let shown = lines[lines.len().saturating_sub(LOG_LINES)..].iter();
    let shown = shown.map(|line| match line.char_indices().nth(LONGEST_LINE) {
        Some((end, _)) => format!("  | {}…", printable(&line[..end])),
        None => format!("  | {}", printable(line)),
    });
    let heading = format!("{}:", printable(heading));
    std::iter::once(heading).chain(shown).collect()
}
