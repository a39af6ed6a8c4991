//! The Events of an instance's objects: those that are stored, and then each new one.

mod event;
mod subjects;

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    time::Duration,
};

use futures::{StreamExt, stream::BoxStream};
use serde_json::Value;
use tokio::time::Instant;

pub use self::event::Event;
use self::subjects::Subjects;
use super::{instance_objects::Query, namespaces::Namespaces};
use crate::{
    cluster::{Catalog, Cluster, Gaps, WatchEvent},
    model::{Failure, Kind, ObjectExt, Stub},
};

/// Where Kubernetes stores the Events of cluster-scoped objects.
const CLUSTER_SCOPE_NAMESPACE: &str = "default";
/// How long a watch believes that an object is not the instance's. It may be adopted.
const FOREIGN_LIFETIME: Duration = Duration::from_secs(5);

pub struct Request<'a> {
    pub query: Query<'a>,
    pub only_warnings: bool,
}

#[derive(Default)]
pub struct Report {
    /// Oldest first.
    pub events: Vec<Event>,
    pub gaps: Gaps,
    pub warnings: Vec<String>,
    /// Nothing carries the ID, and it has no record.
    pub unknown: Option<Failure>,
}

/// Goes on where a [`Report`] ends.
pub struct Watch<'a> {
    request: &'a Request<'a>,
    namespaces: Namespaces<'a>,
    subjects: Subjects,
    /// The UIDs of objects that were read since then, and are not the instance's.
    foreign: (Instant, HashSet<String>),
    /// The version of each stored Event that has been judged, by its UID.
    judged: HashMap<String, String>,
    watch_events: BoxStream<'static, Result<WatchEvent, Failure>>,
}

pub enum EventUpdate {
    Event(Box<Event>),
    Warning(String),
}

pub async fn report<'a>(
    cluster: &'a Cluster,
    catalog: &'a Catalog,
    request: &'a Request<'a>,
) -> Result<(Report, Watch<'a>), Failure> {
    let (mut namespaces, instance) = Namespaces::find(cluster, catalog, request.query).await;
    let mut subjects = Subjects::default();
    for item in &instance.items {
        subjects.add(&item.reference(), item.uid());
        if !item.resource.namespaced {
            namespaces.include(CLUSTER_SCOPE_NAMESPACE);
        }
    }
    let record = instance.record.iter().flatten();
    for entry in record.flat_map(|record| &record.inventory) {
        subjects.add_recorded(&entry.object, &entry.uid);
    }

    let read = |event: Value| Some(Event::of(&event)).filter(|event| request.wants(event));
    let objects = instance.items.iter().map(|item| item.reference());
    let (events, ()) = futures::join!(
        namespaces.list(Kind::Event, "", read),
        super::secrets::learn(cluster, &request.query, objects),
    );
    let mut events = events?;
    let version = |event: &Event| (event.uid.clone(), event.resource_version.clone());
    let mut watch = Watch {
        request,
        subjects,
        foreign: (Instant::now(), HashSet::new()),
        judged: events.iter().map(version).collect(),
        watch_events: namespaces.follow(Kind::Event, ""),
        namespaces,
    };
    // The first read has found all that exists, so only what may have gone is looked up.
    let gone = |event: &&Event| watch.subjects.had(&event.object, &event.object_uid);
    let doubtful: Vec<_> = events.iter().filter(gone).collect();
    watch.look_up(&doubtful).await;
    events.retain(|event| watch.is_ours(event));
    event::sort(&mut events);
    let report = Report {
        events,
        warnings: std::mem::take(&mut watch.namespaces.warnings),
        unknown: instance.unknown_instance(&request.query),
        gaps: instance.gaps,
    };
    Ok((report, watch))
}

impl Request<'_> {
    fn wants(&self, event: &Event) -> bool {
        !self.only_warnings || event.is_warning()
    }
}

impl Watch<'_> {
    /// An Event that happens again comes again, with its new count.
    pub async fn next(&mut self) -> Result<Option<EventUpdate>, Failure> {
        while let Some(watch_event) = self.watch_events.next().await {
            let event = match watch_event? {
                WatchEvent::Applied(event) => Event::of(&event),
                WatchEvent::Deleted(event) => {
                    self.judged.remove(event.uid());
                    continue;
                }
                WatchEvent::Error(error) => return Ok(Some(EventUpdate::Warning(error.message))),
            };
            let version = event.resource_version.clone();
            if !self.request.wants(&event)
                || self.judged.insert(event.uid.clone(), version.clone()) == Some(version)
            {
                continue;
            }
            if self.foreign.0.elapsed() > FOREIGN_LIFETIME {
                self.foreign = (Instant::now(), HashSet::new());
            }
            self.look_up(&[&event]).await;
            if self.is_ours(&event) {
                return Ok(Some(EventUpdate::Event(event.into())));
            }
        }
        Ok(None)
    }

    fn is_ours(&self, event: &Event) -> bool {
        self.subjects.has(&event.object, &event.object_uid)
    }

    /// Reads the objects of these Events that are not known yet, and adds those of the instance.
    async fn look_up(&mut self, events: &[&Event]) {
        let (catalog, mut unknown) = (self.namespaces.catalog, BTreeMap::new());
        for event in events {
            if !self.is_ours(event)
                && !self.foreign.1.contains(&event.object_uid)
                && !event.object.name.is_empty()
                && let Ok(resource) = catalog.nearest(&event.object)
            {
                unknown.insert((&event.object, &event.object_uid), &**resource);
            }
        }
        let mut wanted = Vec::new();
        for ((object, _), resource) in &unknown {
            wanted.push((*resource, *object));
        }
        let lookups = self.namespaces.cluster.get_all::<Stub>(&wanted, "").await;
        let id = Some(self.request.query.id.as_str());
        let mut carriers = HashSet::new();
        for Stub { metadata } in lookups.iter().flatten().flatten() {
            if metadata.label(&self.namespaces.label_key) == id {
                carriers.insert(metadata.uid.clone());
            }
        }
        self.namespaces
            .judge(carriers.iter().cloned().collect())
            .await;
        for ((object, uid), lookup) in unknown.into_keys().zip(lookups) {
            let (is_ours, known_uid) = match &lookup {
                Ok(Some(Stub { metadata })) if uid.is_empty() || metadata.uid == *uid => {
                    let uid = &metadata.uid;
                    (carriers.contains(uid) && self.namespaces.has(uid), uid)
                }
                Ok(_) => (self.subjects.had(object, uid), uid),
                Err(_) => (false, uid),
            };
            if is_ours {
                self.subjects.add(object, known_uid);
            } else if !uid.is_empty() {
                self.foreign.1.insert(uid.clone());
            }
        }
    }
}
