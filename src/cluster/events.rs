//! Listing Events by their fields.

use serde_json::Value;

use super::{ApiError, Cluster, list::Select, url::field_equals};
use crate::model::Kind;

impl Cluster {
    /// The Events of a namespace that have all these values in these fields, such as
    /// `("type", "Warning")`, and that `keep` accepts.
    pub async fn events(
        &self,
        namespace: &str,
        fields: &[(&str, &str)],
        keep: &(dyn Fn(&Value) -> bool + Sync),
    ) -> Result<Vec<Value>, ApiError> {
        let terms = fields
            .iter()
            .map(|(field, value)| field_equals(field, value));
        let selector = terms.collect::<Vec<_>>().join(",");
        let keep = |event: Value| keep(&event).then_some(event);
        self.list_pages(
            Kind::Event.resource(),
            namespace,
            Select::Fields(&selector),
            keep,
        )
        .await
    }

    /// The Warning Events of a namespace that `keep` accepts. A `name` narrows them to the objects of
    /// that name.
    pub async fn warning_events(
        &self,
        namespace: &str,
        name: Option<&str>,
        keep: &(dyn Fn(&Value) -> bool + Sync),
    ) -> Result<Vec<Value>, ApiError> {
        let mut fields = vec![("type", "Warning")];
        if let Some(name) = name {
            fields.push(("involvedObject.name", name));
        }
        self.events(namespace, &fields, keep).await
    }
}
