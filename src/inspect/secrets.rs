//! An operator's condition or Event may quote a password, so a report that holds such text must know
//! the instance's Secrets.

use serde_json::Value;

use super::instance_objects::Query;
use crate::{
    cluster::{Cluster, Scope},
    model::{Kind, ObjectRef, names::RECORD_LABEL},
};

/// Reads those Secrets, which has their values masked. Whoever may not read them gets the text as
/// kubectl would show it.
pub async fn learn(cluster: &Cluster, query: &Query<'_>, objects: impl Iterator<Item = ObjectRef>) {
    let secrets = objects.filter(|object| object.group_kind().is_secret());
    let scope = Scope::Namespaces(secrets.map(|secret| secret.namespace).collect());
    let selector = format!("{}={},!{RECORD_LABEL}", query.label_key, query.id);
    let kinds = vec![(Kind::Secret.resource(), Some(drop::<Value>))];
    let _ = cluster.scan_with(kinds, &scope, &selector).await;
}
