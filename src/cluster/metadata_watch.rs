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
use crate::model::{Metadata, Reason, Resource};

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

type Events = BoxStream<'static, Result<Event<Object>, watcher::Error>>;

struct Watch {
    start: Box<dyn Fn() -> Events + Send>,
    events: Events,
    is_listing: bool,
    /// For a page of a list, for which kube's watcher would wait for ever.
    page_timeout: Duration,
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
        let api = self.api::<Object>(resource, namespace);
        let start = move || watcher::watcher(api.clone(), config.clone()).boxed();
        let watch = Watch {
            events: start(),
            start: Box::new(start),
            is_listing: false,
            page_timeout: self.request_timeout,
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
        let patience = if self.is_listing {
            self.page_timeout
        } else if self.failures > 0 {
            tokio::time::sleep_until(self.resume_at).await;
            QUIET_AFTER_FAILURE
        } else {
            Duration::ZERO
        };
        let read = if patience.is_zero() {
            Ok(self.events.next().await)
        } else {
            tokio::time::timeout(patience, self.events.next()).await
        };
        match read {
            Ok(event) => match self.translate(event?) {
                event if self.failures == 0 => return Some(event),
                // Every attempt starts with `Listing`, so that is no sign of success.
                event @ (MetadataEvent::Listing | MetadataEvent::Failed(_)) => return Some(event),
                event => self.next = Some(event),
            },
            Err(_) if self.is_listing => {
                self.events = (self.start)();
                let limit = humantime::format_duration(patience);
                let message = format!("the API server did not answer within {limit}");
                return Some(self.fail(ApiError::local(Reason::Timeout, message)));
            }
            Err(_) => {}
        }
        self.failures = 0;
        Some(MetadataEvent::Resumed)
    }

    fn translate(&mut self, event: Result<Event<Object>, watcher::Error>) -> MetadataEvent {
        self.is_listing = matches!(event, Ok(Event::Init | Event::InitApply(_)));
        match event.map_err(|error| typed(&error)) {
            Ok(Event::Init) => MetadataEvent::Listing,
            Ok(Event::InitDone) => MetadataEvent::Listed,
            Ok(Event::Apply(own) | Event::InitApply(own)) => MetadataEvent::Present(metadata(own)),
            Ok(Event::Delete(own)) => MetadataEvent::Gone(metadata(own)),
            // A new list follows.
            Err(error) if error.is_expired() => MetadataEvent::Resumed,
            Err(error) => self.fail(error),
        }
    }

    fn fail(&mut self, error: ApiError) -> MetadataEvent {
        let longest = if error.is_forbidden() {
            LONGEST_PAUSE_IF_FORBIDDEN
        } else {
            LONGEST_PAUSE
        };
        let pause = PAUSE_AFTER_ERROR.saturating_mul(2u32.saturating_pow(self.failures));
        self.resume_at = Instant::now() + pause.min(longest);
        self.failures += 1;
        self.is_listing = false;
        MetadataEvent::Failed(error)
    }
}

fn metadata(object: Object) -> Metadata {
    let json = serde_json::to_vec(&object.metadata).unwrap_or_default();
    serde_json::from_slice(&json).unwrap_or_default()
}
