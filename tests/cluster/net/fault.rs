//! Runs a command through a relay that fails some of its reads, or that stops it at a write.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use crate::support::*;

/// The resources that a world holds, or that a rule depends on.
pub const RESOURCES: [&str; 12] = [
    "persistentvolumeclaims",
    "pods",
    "secrets",
    "configmaps",
    "statefulsets",
    "jobs",
    "databases",
    "widgets",
    "customresourcedefinitions",
    "persistentvolumes",
    "namespaces",
    "leases",
];
/// Stands for the lists of all other resources. They are empty, and vary with the cluster's CRDs.
pub const OTHER_RESOURCES: &str = "other resources";
/// earmark does not try again if it is asked to wait this many seconds, which spares the pauses.
const RETRY_AFTER: u32 = 3600;

#[derive(Clone, Debug)]
pub enum Fault {
    /// Each read of this resource gets this status code.
    Resource(&'static str, u16),
    /// The read that [`name_of_read`] calls so gets this status code, once it has passed this often.
    Read {
        name: String,
        passes: usize,
        code: u16,
    },
    /// The process is killed after this many writes.
    Kill(usize),
}

pub struct Ran {
    pub output: Output,
    pub requests: Vec<Relayed>,
    pub met_its_fault: bool,
}

#[derive(Default)]
struct Counts {
    matched: AtomicUsize,
    writes_in_flight: AtomicUsize,
    has_struck: AtomicBool,
}

/// `command` is given the user who goes through the relay.
pub fn run(user: &User, fault: Option<Fault>, command: impl FnOnce(&User) -> Cmd) -> Ran {
    let counts = Arc::new(Counts::default());
    let kills = matches!(fault, Some(Fault::Kill(_)));
    let shared = counts.clone();
    let relay = HttpRelay::start(user, move |request| match &fault {
        Some(fault) => fault.action(request, &shared),
        None => Action::Pass,
    });
    let process = command(&relay).spawn();
    if kills {
        // A write that landed after the kill would be blamed on the next command.
        let is_stopped =
            || counts.has_struck.load(SeqCst) && counts.writes_in_flight.load(SeqCst) == 0;
        eventually("the moment to kill", || process.has_ended() || is_stopped());
        process.signal(Signal::KILL);
    }
    Ran {
        output: process.wait(),
        requests: relay.requests(),
        met_its_fault: counts.has_struck.load(SeqCst),
    }
}

impl Fault {
    fn action(&self, request: &Relayed, counts: &Arc<Counts>) -> Action {
        let is_read = request.method == "GET";
        let refuse = |code| {
            counts.has_struck.store(true, SeqCst);
            Action::Answer(code, (code == 500).then_some(RETRY_AFTER))
        };
        match self {
            Self::Resource(resource, code) if is_read && target(request).0 == *resource => {
                refuse(*code)
            }
            Self::Read { name, passes, code } if is_read && name_of_read(request) == *name => {
                if counts.matched.fetch_add(1, SeqCst) < *passes {
                    return Action::Pass;
                }
                refuse(*code)
            }
            Self::Kill(writes) if request.is_write() => {
                counts.writes_in_flight.fetch_add(1, SeqCst);
                if counts.matched.fetch_add(1, SeqCst) >= *writes {
                    counts.writes_in_flight.fetch_sub(1, SeqCst);
                    counts.has_struck.store(true, SeqCst);
                    return Action::Drop;
                }
                let counts = counts.clone();
                Action::Then(Box::new(move || {
                    counts.writes_in_flight.fetch_sub(1, SeqCst);
                }))
            }
            _ => Action::Pass,
        }
    }
}

/// A request's resource and object name. Both are empty for discovery.
fn target(request: &Relayed) -> (&str, &str) {
    let segments: Vec<_> = request.path.split('/').skip(1).collect();
    let prefix = if segments[0] == "api" { 2 } else { 3 };
    match segments.get(prefix..).unwrap_or_default() {
        ["namespaces", _, resource, name, ..] => (resource, name),
        ["namespaces", _, resource] | [resource] => (resource, ""),
        [resource, name, ..] => (resource, name),
        [] => ("", ""),
    }
}

/// Names a read the same in every world, although concurrent reads come in any order.
pub fn name_of_read(request: &Relayed) -> String {
    let (resource, name) = target(request);
    if resource.is_empty() {
        return format!("discovery {}", request.path);
    }
    if !RESOURCES.contains(&resource) {
        return OTHER_RESOURCES.to_owned();
    }
    if name.is_empty() && request.query.contains("labelSelector=") {
        return format!("list {resource} by label");
    }
    if name.is_empty() {
        return format!("list {resource}");
    }
    // The names of a world's namespace, CRD, record and lock are made from its ID.
    if name.contains(super::world::PREFIX) {
        return format!("get the instance's own of {resource}");
    }
    format!("get {resource}/{name}")
}
