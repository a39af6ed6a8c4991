//! What tells why an object is not ready: Warning Events, and containers' logs.

use serde_json::Value;

use super::{
    ApiError, Cluster,
    verbs::{PAGE_SIZE, url},
};
use crate::model::{Kind, ObjectExt};

/// A bound on the answer, whatever the runtime counts as a line.
const MOST_LOG_BYTES: &str = "1048576";

impl Cluster {
    /// The Warning Events of a namespace that `keep` accepts. A `name` narrows them to the objects of
    /// that name.
    pub async fn warning_events(
        &self,
        namespace: &str,
        name: Option<&str>,
        keep: &(dyn Fn(&Value) -> bool + Sync),
    ) -> Result<Vec<Value>, ApiError> {
        let mut selector = "type=Warning".to_owned();
        if let Some(name) = name {
            let name = name.replace('\\', r"\\");
            let name = name.replace(',', r"\,").replace('=', r"\=");
            selector += &format!(",involvedObject.name={name}");
        }
        self.events(namespace, &selector, keep).await
    }

    /// The Events of a namespace that match a field selector, and that `keep` accepts.
    pub async fn events(
        &self,
        namespace: &str,
        selector: &str,
        keep: &(dyn Fn(&Value) -> bool + Sync),
    ) -> Result<Vec<Value>, ApiError> {
        let (mut events, mut next, limit) = (Vec::new(), String::new(), PAGE_SIZE.to_string());
        loop {
            let query = [
                ("fieldSelector", selector),
                ("limit", &limit),
                ("continue", &next),
            ];
            let path = url(Kind::Event.resource(), namespace, None, &query);
            let page: Value = self.get_path(path, "application/json").await?.parse()?;
            events.extend(page.items("/items").iter().filter(|e| keep(e)).cloned());
            next = page.text("/metadata/continue").to_owned();
            if next.is_empty() {
                return Ok(events);
            }
        }
    }

    /// The last lines that a container wrote, in its latest run or the one before.
    pub async fn log_tail(
        &self,
        namespace: &str,
        pod: &str,
        container: &str,
        previous: bool,
        lines: usize,
    ) -> Result<String, ApiError> {
        let query = [
            ("container", container),
            ("previous", if previous { "true" } else { "" }),
            ("tailLines", &lines.to_string()),
            ("limitBytes", MOST_LOG_BYTES),
        ];
        // Names are percent-encoded, so the only question mark starts the query.
        let path = url(Kind::Pod.resource(), namespace, Some(pod), &query).replace('?', "/log?");
        let reply = self.get_path(path, "*/*").await?;
        let text = String::from_utf8_lossy(&reply.body);
        // The kubelet answers 200 with this when the run's container has been collected.
        let is_gone = text.starts_with("unable to retrieve container logs for ");
        Ok(if is_gone { String::new() } else { text.into() })
    }
}
