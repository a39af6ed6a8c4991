//! Reading the objects that are not ready yet, and judging them.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::join_all;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::{Observation, Target, family, first_status};
use crate::{
    cluster::{ApiError, Cluster, Lookup, RECOVERY, is_outage},
    health::{self, Health, State, StorageClasses},
    model::{Kind, Metadata, ObjectExt, Packed, Reason, Resource, Stub},
};

pub struct Awaited {
    pub target: Target,
    pub health: Health,
    /// Why the object cannot be read, if waiting will not cure that.
    pub error: Option<Reason>,
    /// Whether the object is a Job whose Pods, and so their logs, go when it fails.
    pub deletes_pods_on_failure: bool,
    /// Whether the object is ready only because its operator has yet to report on it.
    awaits_first_status: bool,
    /// The object's labels when it was last read, by which a list can leave out others' objects.
    labels: BTreeMap<String, String>,
    /// False for a kind that is ready by existing, unless an annotation turns out to say otherwise.
    needs_body: bool,
    last_outage: Option<Instant>,
}

pub async fn look(cluster: &Cluster, pending: &mut [Awaited]) {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for one in pending {
        let Target {
            resource, object, ..
        } = &one.target;
        let place = (resource.clone(), object.namespace.clone());
        groups.entry(place).or_default().push(one);
    }
    let mut looks = Vec::new();
    for ((resource, namespace), group) in groups {
        looks.push(async move { look_at(cluster, &resource, &namespace, group).await });
    }
    join_all(looks).await;
}

async fn look_at(
    cluster: &Cluster,
    resource: &Resource,
    namespace: &str,
    mut group: Vec<&mut Awaited>,
) {
    let names = |group: &[&mut Awaited]| -> Vec<String> {
        let names = group.iter().map(|one| one.target.object.name.clone());
        names.collect()
    };
    if group.iter().any(|one| !one.needs_body) {
        let names = names(&group);
        let names: Vec<_> = names.iter().map(String::as_str).collect();
        let stubs = cluster.get_many(resource, namespace, &names, "").await;
        for (one, stub) in group.iter_mut().zip(stubs) {
            one.consider(stub);
        }
        group.retain(|one| one.needs_body);
    }
    let (names, selector) = (names(&group), shared_labels(&group));
    let names: Vec<_> = names.iter().map(String::as_str).collect();
    let mut reads = cluster
        .get_many::<Packed>(resource, namespace, &names, &selector)
        .await;
    for (read, name) in reads.iter_mut().zip(&names) {
        // An object that the selector missed may only have lost a label.
        if !selector.is_empty() && matches!(read, Ok(None)) {
            *read = cluster.get(resource, namespace, name).await;
        }
    }
    let objects = reads.iter().flatten().flatten();
    let claims: Vec<_> = objects
        .filter_map(|object| object.open_if(Kind::VolumeClaim))
        .collect();
    let classes = storage_classes(cluster, &Vec::from_iter(&claims)).await;
    let mut updates = Vec::new();
    for (one, read) in group.into_iter().zip(reads) {
        updates.push(one.update(cluster, read, &classes));
    }
    join_all(updates).await;
}

/// A selector of the labels that all objects of the group have.
fn shared_labels(group: &[&mut Awaited]) -> String {
    let labels = group.first().into_iter().flat_map(|first| &first.labels);
    let shared = labels.filter(|(key, value)| {
        let has_it = |one: &&mut Awaited| one.labels.get(*key) == Some(value);
        group.iter().all(has_it)
    });
    let terms: Vec<_> = shared
        .map(|(key, value)| format!("{key}={value}"))
        .collect();
    terms.join(",")
}

/// Reads the StorageClasses that the health of `objects` depends on.
pub async fn storage_classes(cluster: &Cluster, objects: &[&Value]) -> StorageClasses {
    let mut claims = BTreeMap::new();
    for object in objects {
        if let Some(name) = health::class_needed(object) {
            claims.entry(name).or_insert_with(Vec::new).push(*object);
        }
    }
    let mut reads = Vec::new();
    for (name, claims) in claims {
        reads.push(async move {
            let class = match cluster.get(Kind::StorageClass.resource(), "", name).await {
                Ok(class) => class,
                Err(_) => Some(class_by_events(cluster, &claims).await?),
            };
            Some((name.to_owned(), class))
        });
    }
    join_all(reads).await.into_iter().flatten().collect()
}

/// The `edit` role may not read StorageClasses, but a claim's Event tells that its class binds late.
async fn class_by_events(cluster: &Cluster, claims: &[&Value]) -> Option<Value> {
    const LATE: &str = "WaitForFirstConsumer";
    let is_about_a_claim = |event: &Value| {
        let uid = event.text("/involvedObject/uid");
        claims.iter().any(|claim| claim.uid() == uid)
    };
    let namespaces: BTreeSet<_> = claims.iter().map(|claim| claim.namespace()).collect();
    for namespace in namespaces {
        let events = cluster.events(namespace, &[("reason", LATE)], &is_about_a_claim);
        if events.await.is_ok_and(|events| !events.is_empty()) {
            return Some(json!({"volumeBindingMode": LATE}));
        }
    }
    None
}

impl Awaited {
    pub fn new(target: Target) -> Self {
        Self {
            needs_body: health::has_status(&target.resource.kind),
            target,
            health: State::Progressing.because("the API server did not answer"),
            error: None,
            deletes_pods_on_failure: false,
            awaits_first_status: false,
            labels: BTreeMap::new(),
            last_outage: None,
        }
    }

    pub fn observation(&self) -> Observation<'_> {
        Observation {
            object: &self.target.object,
            resource: Some(&self.target.resource),
            health: &self.health,
            awaits_first_status: self.awaits_first_status,
        }
    }

    pub fn why(&self) -> String {
        match (self.health.state, &self.health.message) {
            (State::Terminating, message) => format!("terminating {message}").trim().to_owned(),
            (_, message) => message.clone(),
        }
    }

    fn consider(&mut self, stub: Lookup<Stub>) {
        match stub {
            _ if self.needs_body => {}
            Ok(Some(stub)) if health::has_override(&stub.metadata) => {
                (self.needs_body, self.labels) = (true, stub.metadata.labels);
            }
            Err(error) if is_outage(error.reason) => self.health = self.unread(error),
            _ => self.health = State::Ready.because(""),
        }
    }

    async fn update(&mut self, cluster: &Cluster, read: Lookup<Packed>, classes: &StorageClasses) {
        self.health = match read {
            Ok(Some(object)) => {
                let object = object.open();
                let metadata = Metadata::of(&object);
                self.awaits_first_status = health::is_unreported(&object)
                    && first_status::is_due(
                        cluster,
                        &self.target.resource,
                        metadata.creation_timestamp,
                    );
                self.target.resource_version = metadata.resource_version;
                self.labels = metadata.labels;
                self.deletes_pods_on_failure = family::deletes_pods_on_failure(&object);
                self.assess(object, classes)
            }
            Ok(None) if self.target.expires => self.ending(cluster).await,
            Ok(None) => {
                self.labels.clear();
                State::Missing.because("it does not exist")
            }
            Err(error) => self.unread(error),
        };
    }

    fn unread(&mut self, error: ApiError) -> Health {
        if is_outage(error.reason) {
            self.last_outage = Some(Instant::now());
        }
        let is_recovering = self.last_outage.is_some_and(|at| at.elapsed() < RECOVERY);
        if error.reason == Reason::Forbidden && !is_recovering {
            self.error = Some(error.reason);
            return State::Failed.because(error.message);
        }
        State::Progressing.because(error.message)
    }

    fn assess(&self, mut object: Value, classes: &StorageClasses) -> Health {
        if self.target.expires {
            object.take_out(&["metadata", "deletionTimestamp"]);
        }
        let health = health::assess(&object, classes);
        let is_running = object.text("/status/phase") == "Running";
        if self.target.to_completion && is_running && health.state == State::Ready {
            return State::Progressing.because("still running");
        }
        health
    }

    /// How a Job ended that has vanished. Without a history, the Job counts as done.
    async fn ending(&self, cluster: &Cluster) -> Health {
        let Target {
            resource,
            object,
            resource_version: since,
            ..
        } = &self.target;
        let history = match since.as_str() {
            "" => Ok(Vec::new()),
            since => {
                cluster
                    .history(resource, &object.namespace, &object.name, since)
                    .await
            }
        };
        let last = match history {
            Err(error) if error.is_transient() => return State::Progressing.because(error.message),
            Err(error) if self.target.to_completion => {
                return State::Failed.because(format!(
                    "its TTL removed it, and how it ended is unknown: {error}"
                ));
            }
            history => history.unwrap_or_default().pop(),
        };
        match last.map(|job| self.assess(job, &StorageClasses::new())) {
            Some(health) if health.state == State::Progressing => {
                State::Failed.because("it was deleted before it had finished")
            }
            Some(health) => health,
            None => State::Ready.because("removed by its TTL"),
        }
    }
}
