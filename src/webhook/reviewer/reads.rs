//! The reads that reviews cause, counted by subject and result.

use prometheus_client::metrics::{counter::Counter, family::Family};

use crate::{
    cluster::{ApiError, Cluster, Reply, Shape},
    model::Resource,
};

const LONGEST_NAME: usize = 253;

/// By `subject` (`owner`, `namespace`, `service-account`, `discovery`) and `result` (`found`,
/// `missing`, `forbidden`, `failed`, `timeout`).
pub type Lookups = Family<[(&'static str, &'static str); 2], Counter>;

#[derive(Clone)]
pub struct Reads {
    pub cluster: Cluster,
    pub lookups: Lookups,
}

impl Reads {
    /// Prometheus sees no increase in a series that begins with its first failures.
    pub fn start_counting(&self) {
        for subject in ["owner", "namespace", "service-account", "discovery"] {
            for result in ["forbidden", "failed", "timeout"] {
                drop((self.lookups).get_or_create(&[("subject", subject), ("result", result)]));
            }
        }
    }

    /// `None` if there is no such object.
    pub async fn get<T: Shape>(
        &self,
        subject: &'static str,
        resource: &Resource,
        namespace: &str,
        name: &str,
    ) -> Result<Option<Reply>, ApiError> {
        // Names come from the review, and these would lead to another path.
        let is_name = |text: &str| !matches!(text, "" | "." | "..") && !text.contains(['/', '%']);
        if !is_name(name) || (resource.namespaced && !is_name(namespace)) {
            return Ok(None);
        }
        let read = self.cluster.get_reply::<T>(resource, namespace, name).await;
        let result = match &read {
            Ok(Some(_)) => "found",
            Ok(None) => "missing",
            Err(error) => {
                tracing::warn!(subject, kind = %resource.kind, namespace, name, %error, "cannot read");
                if error.is_forbidden() {
                    "forbidden"
                } else {
                    "failed"
                }
            }
        };
        self.count(subject, result);
        read
    }

    pub fn count(&self, subject: &'static str, result: &'static str) {
        let labels = [("subject", subject), ("result", result)];
        self.lookups.get_or_create(&labels).inc();
    }
}

/// Whether a namespace, or a ServiceAccount with its namespace, can have this name. It bounds the
/// keys that are remembered.
pub fn is_short(name: &str) -> bool {
    name.len() <= 2 * LONGEST_NAME
}
