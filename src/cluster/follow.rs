//! Watching a kind for as long as a command runs. kube's watcher lists, resumes and lists again.

use std::time::Duration;

use futures::{StreamExt, stream::BoxStream};
use kube::{
    Api,
    api::{ApiResource, DynamicObject},
    core::DynamicResourceScope,
    runtime::watcher::{self, Event},
};
use serde_json::Value;

use super::{ApiError, Cluster, log_stream::broken};
use crate::model::Resource;

pub(super) const PAUSE_AFTER_ERROR: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub enum WatchEvent {
    /// The object exists, in this state. The same state can come again.
    Applied(Value),
    /// The object was deleted, or no longer matches the selector.
    Deleted(Value),
    /// The watch goes on after a pause.
    Error(ApiError),
}

impl Cluster {
    /// Every object that matches a label selector, and then every change. It never ends.
    pub fn follow(
        &self,
        resource: &Resource,
        namespace: &str,
        selector: &str,
    ) -> BoxStream<'static, WatchEvent> {
        let api = self.api::<DynamicObject>(resource, namespace);
        let json = |object| serde_json::to_value(object).ok();
        let watch_event = move |event| async move {
            match event {
                Ok(Event::Apply(object) | Event::InitApply(object)) => {
                    json(object).map(WatchEvent::Applied)
                }
                Ok(Event::Delete(object)) => json(object).map(WatchEvent::Deleted),
                Ok(Event::Init | Event::InitDone) => None,
                Err(error) => {
                    tokio::time::sleep(PAUSE_AFTER_ERROR).await;
                    let error = typed(&error);
                    (!error.is_expired()).then_some(WatchEvent::Error(error))
                }
            }
        };
        let config = watcher::Config::default().labels(selector);
        watcher::watcher(api, config)
            .filter_map(watch_event)
            .boxed()
    }

    pub(super) fn api<K>(&self, resource: &Resource, namespace: &str) -> Api<K>
    where
        K: kube::Resource<DynamicType = ApiResource, Scope = DynamicResourceScope>,
    {
        let version = resource.api_version.rsplit('/').next();
        let served = ApiResource {
            group: resource.kind.group.clone(),
            version: version.unwrap_or_default().to_owned(),
            api_version: resource.api_version.clone(),
            kind: resource.kind.kind.clone(),
            plural: resource.plural.clone(),
        };
        match namespace {
            "" => Api::all_with(self.kube(), &served),
            _ => Api::namespaced_with(self.kube(), namespace, &served),
        }
    }
}

pub(super) fn typed(error: &watcher::Error) -> ApiError {
    use watcher::Error::{InitialListFailed, WatchError, WatchFailed, WatchStartFailed};
    match error {
        InitialListFailed(kube::Error::Api(status))
        | WatchStartFailed(kube::Error::Api(status))
        | WatchFailed(kube::Error::Api(status))
        | WatchError(status) => ApiError::from_response(
            http::StatusCode::from_u16(status.code).unwrap_or(http::StatusCode::BAD_GATEWAY),
            &serde_json::to_vec(status).unwrap_or_default(),
        ),
        InitialListFailed(error) | WatchStartFailed(error) | WatchFailed(error) => broken(error),
        other => broken(other),
    }
}
