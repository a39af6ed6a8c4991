//! A new custom resource with no status may be one that its operator has not seen yet, or one of a
//! kind that never gets a status. A wait gives it a moment to show which.

use jiff::{SignedDuration, Timestamp};

use crate::{cluster::Cluster, model::Resource};

const PATIENCE: SignedDuration = SignedDuration::from_secs(10);

/// Whether an object without a status may still get its first. Its age is taken by the API server's
/// clock, so that a later run does not wait for it again.
pub fn is_due(cluster: &Cluster, resource: &Resource, created: Option<Timestamp>) -> bool {
    let age = created.map(|created| cluster.server_time().duration_since(created));
    resource.has_status_subresource && age.is_some_and(|age| age <= PATIENCE)
}
