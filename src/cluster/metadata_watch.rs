//! Watching a kind's metadata for as long as a process lives.

use std::time::Duration;

use futures::{StreamExt, stream::BoxStream};
use kube::{
    api::DynamicObject,
    core::PartialObjectMeta,
    runtime::watcher::{self, Event},
};
use tokio::time::Instant;

use super::{
    ApiError, Cluster,
    follow::{PAUSE_AFTER_ERROR, typed},
};
use crate::model::{Metadata, Resource};

const LONGEST_PAUSE: Duration = Duration::from_secs(8);
const LONGEST_PAUSE_IF_FORBIDDEN: Duration = Duration::from_secs(300);
/// A watch that is taken up again says nothing until an object changes. It counts as working once
/// it has not failed for this long.
const QUIET_AFTER_FAILURE: Duration = Duration::from_secs(10);

type Object = PartialObjectMeta<DynamicObject>;

#[derive(Debug)]
pub enum MetadataEvent {
    /// Every object follows, and then `Listed`. This can happen again at any time.
    Listing,
    Listed,
    Present(Metadata),
    /// It was deleted, or no longer matches the selector.
    Gone(Metadata),
    /// The watch goes on after a pause, which grows.
    Failed(ApiError),
    /// It works again.
    Resumed,
}

struct Watch {
    events: BoxStream<'static, Result<Event<Object>, watcher::Error>>,
    /// In a row.
    failures: u32,
    resume_at: Instant,
    /// Held back while `Resumed` goes first.
    next: Option<MetadataEvent>,
}

impl Cluster {
    /// The metadata of every object that matches a label selector, and then every change.
    pub fn watch_metadata(
        &self,
        resource: &Resource,
        namespace: &str,
        selector: &str,
    ) -> BoxStream<'static, MetadataEvent> {
        let config = watcher::Config::default().labels(selector);
        let watch = Watch {
            events: watcher::watcher(self.api::<Object>(resource, namespace), config).boxed(),
            failures: 0,
            resume_at: Instant::now(),
            next: None,
        };
        let step = |mut watch: Watch| async move { Some((watch.next().await?, watch)) };
        futures::stream::unfold(watch, step).boxed()
    }
}

impl Watch {
    async fn next(&mut self) -> Option<MetadataEvent> {
        if let Some(event) = self.next.take() {
            return Some(event);
        }
        if self.failures == 0 {
            let event = self.events.next().await?;
            return Some(self.translate(event));
        }
        tokio::time::sleep_until(self.resume_at).await;
        if let Ok(event) = tokio::time::timeout(QUIET_AFTER_FAILURE, self.events.next()).await {
            match self.translate(event?) {
                // Every attempt starts with `Listing`, so that is no sign of success.
                event @ (MetadataEvent::Listing | MetadataEvent::Failed(_)) => return Some(event),
                event => self.next = Some(event),
            }
        }
        self.failures = 0;
        Some(MetadataEvent::Resumed)
    }

    fn translate(&mut self, event: Result<Event<Object>, watcher::Error>) -> MetadataEvent {
        let error = match event {
            Ok(Event::Init) => return MetadataEvent::Listing,
            Ok(Event::InitDone) => return MetadataEvent::Listed,
            Ok(Event::Apply(own) | Event::InitApply(own)) => {
                return MetadataEvent::Present(metadata(own));
            }
            Ok(Event::Delete(own)) => return MetadataEvent::Gone(metadata(own)),
            Err(error) => typed(&error),
        };
        // A new list follows.
        if error.is_expired() {
            return MetadataEvent::Resumed;
        }
        let longest = if error.is_forbidden() {
            LONGEST_PAUSE_IF_FORBIDDEN
        } else {
            LONGEST_PAUSE
        };
        let pause = PAUSE_AFTER_ERROR.saturating_mul(2u32.saturating_pow(self.failures));
        self.resume_at = Instant::now() + pause.min(longest);
        self.failures += 1;
        MetadataEvent::Failed(error)
    }
}

fn metadata(object: Object) -> Metadata {
    let json = serde_json::to_vec(&object.metadata).unwrap_or_default();
    serde_json::from_slice(&json).unwrap_or_default()
}
