//! `adopt`, `release` and `audit`.

mod adopt;
mod agreement;
mod audit;
mod guards;
mod labelled;
mod operators;
mod releases;
mod repairer;
pub mod scene;
mod untagged;
mod workloads;

use crate::support::{objects::manifest, *};

/// Creates objects as a client that knows nothing of earmark.
fn create(user: &User, ns: &str, objects: &[Value]) {
    let apply = user.kubectl(format!("apply -n {ns} -f -"));
    apply.stdin(manifest(objects)).ok();
}

fn pods(user: &User, ns: &str) -> Vec<Value> {
    user.list(&path("v1", "pods", ns, ""))
}

fn await_pods(user: &User, ns: &str, count: usize) -> Vec<Value> {
    eventually("the Pods", || {
        Some(pods(user, ns)).filter(|pods| pods.len() == count)
    })
}

fn id_at(user: &User, path: &str) -> Option<String> {
    id_of(&user.get(path)).map(str::to_owned)
}

fn message(entry: &Value) -> &str {
    entry["message"].as_str().unwrap_or_default()
}
