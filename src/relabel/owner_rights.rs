//! Asks the running server, with dry runs, which kinds of owner it may not read.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use futures::{StreamExt, stream};
use serde_json::json;

use super::probe::probed_kind;
use crate::{
    cluster::{Cluster, Write},
    model::{Resource, Stub, names::OWNERS_LABEL, some_of},
    tag::{PROBE_MANAGER, Warning},
};

const AT_ONCE: usize = 8;
/// For all the dry runs together: this is only advice, and a server that hangs has none to give.
const PATIENCE: Duration = Duration::from_secs(5);

/// A warning with its cure, if the server may not read some of the custom kinds among `resources`.
/// Nothing if earmark is not installed, or the caller may not make a dry run in `namespace`.
pub async fn unreadable_owner_kinds(
    cluster: &Cluster,
    namespace: &str,
    resources: &[&Resource],
) -> Vec<String> {
    let mut custom = resources.to_vec();
    custom.retain(|resource| resource.kind.is_custom());
    custom.sort_by(|a, b| a.kind.cmp(&b.kind));
    custom.dedup_by(|a, b| a.kind == b.kind);
    if custom.is_empty() {
        return Vec::new();
    }
    let Ok(Some(settings)) = cluster.stored_settings().await else {
        return Vec::new();
    };
    let settings = settings.resolve();
    let Some(child) = probed_kind(&settings).filter(|_| !settings.is_exempt(namespace)) else {
        return Vec::new();
    };
    let mut probes = Vec::new();
    for owner in custom {
        probes.push(kind_if_unreadable(cluster, namespace, child, owner));
    }
    let answers = stream::iter(probes).buffered(AT_ONCE);
    let answers = answers.take_until(tokio::time::sleep(PATIENCE));
    let kinds = answers.collect::<Vec<_>>().await;
    if kinds.iter().all(Option::is_none) {
        return Vec::new();
    }
    vec![format!(
        "earmark's server may not read {}, so their children do not inherit an ID: run `earmark install` again, or allow `get` on them in a ClusterRole labelled {OWNERS_LABEL}=true. Then `earmark audit --fix` labels the children that exist",
        some_of(kinds.iter().flatten())
    )]
}

/// The server warns when it may not read an owner. The owner need not exist.
async fn kind_if_unreadable(
    cluster: &Cluster,
    namespace: &str,
    child: &Resource,
    owner: &Resource,
) -> Option<String> {
    let warned = Arc::new(AtomicBool::new(false));
    let heard = warned.clone();
    let cluster = cluster.impatient(PATIENCE).warning_to(move |warning| {
        if warning.ends_with(&Warning::OwnerForbidden.to_string()) {
            heard.store(true, Ordering::Relaxed);
        }
    });
    let reference = json!({
        "apiVersion": owner.api_version,
        "kind": owner.kind.kind,
        "name": PROBE_MANAGER,
        // The server remembers its answer for an owner, which may date from before a grant.
        "uid": format!("{:032x}", fastrand::u128(..)),
        "controller": true,
    });
    let metadata = json!({"generateName": "earmark-probe-", "namespace": namespace, "ownerReferences": [reference]});
    let write = Write::by(PROBE_MANAGER).dry_run(true);
    // A quota may refuse the object after the webhook has answered.
    let _ = (cluster.create::<Stub>(child, &json!({"metadata": metadata}), write)).await;
    (warned.load(Ordering::Relaxed)).then(|| owner.kind.to_string())
}
