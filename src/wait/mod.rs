//! Waiting for objects to become ready, and saying why they did not.
//!
//! | File | Job |
//! |---|---|
//! | `poll` | Reads the objects that are not ready yet |
//! | `lookout` | Now and then, looks for new troubles and for a reason to give up |
//! | `first_status` | Gives an operator time to report on a new object |
//! | `steady` | Doubts a readiness that may be a moment between two crashes |
//! | `descendants`, `explain` | Read an object's Pods, their Events and their logs |
//! | `family`, `containers`, `events`, `diagnosis`, `stuck` | Pure: what all that means |

mod containers;
mod descendants;
mod diagnosis;
mod events;
mod explain;
mod family;
pub mod first_status;
mod lookout;
mod poll;
mod steady;
mod stuck;
#[cfg(test)]
mod tests;

use std::{sync::Arc, time::Duration};

use tokio::time::{Instant, sleep_until, timeout_at};

pub use self::{
    explain::{Explanation, explain},
    lookout::Lookout,
    poll::storage_classes,
};
pub use crate::cluster::RECOVERY;
use crate::{
    cluster::Cluster,
    health::State,
    model::{Failure, ObjectRef, Reason, Resource, printable},
};

const FIRST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
/// How long a look may run past the time-out, so that even a time-out of zero gets one.
pub const GRACE: Duration = Duration::from_secs(10);
const MOST_NAMED: usize = 20;

#[derive(Clone)]
pub struct Target {
    pub resource: Arc<Resource>,
    pub object: ObjectRef,
    /// From the write, or empty.
    pub resource_version: String,
    /// A hook Pod, which is ready only once it has succeeded.
    pub to_completion: bool,
    /// A Job with a TTL, which may vanish once it has ended.
    pub expires: bool,
}

impl Target {
    /// An object that this run has not written.
    pub fn new(resource: &Arc<Resource>, object: ObjectRef) -> Self {
        Self {
            resource: resource.clone(),
            object,
            resource_version: String::new(),
            to_completion: false,
            expires: false,
        }
    }
}

/// How to wait, and who hears of it.
#[derive(Clone, Copy)]
pub struct Options<'a> {
    pub timeout: Duration,
    /// Gives up once a Pod of the new revision keeps failing.
    pub fail_fast: bool,
    /// Whether a failure shows the last lines of a container's log.
    pub logs: bool,
    pub listener: &'a (dyn Fn(Notice<'_>) + Sync),
}

pub enum Notice<'a> {
    /// How many are ready, of how many, and one that is not.
    Progress(usize, usize, &'a str),
    /// A trouble that has not been told before.
    Trouble(&'a str),
}

/// Why a wait ends without success.
#[derive(Clone, Copy)]
pub enum Ending {
    Failed,
    /// `fail_fast` gave up.
    Stuck,
    TimedOut(Duration),
}

pub struct NotReady {
    /// What a container wrote is only in its `details`.
    pub failure: Failure,
    /// What failed, or what was not ready in time, and why.
    pub objects: Vec<(ObjectRef, String)>,
}

impl NotReady {
    /// Each object comes with what its health says. Those with a known cause are named first.
    pub fn new(ending: Ending, mut objects: Vec<(ObjectRef, String, Explanation)>) -> Self {
        let plural = if objects.len() == 1 { "" } else { "s" };
        let (reason, what) = match ending {
            Ending::Failed => (Reason::Invalid, "failed".to_owned()),
            Ending::Stuck => (Reason::Invalid, "failed (--fail-fast)".to_owned()),
            Ending::TimedOut(timeout) => {
                let timeout = humantime::format_duration(timeout);
                (Reason::Timeout, format!("not ready after {timeout}"))
            }
        };
        let mut failure = Failure::new(reason, format!("{} object{plural} {what}:", objects.len()));
        objects.sort_by_key(|(.., explanation)| !explanation.has_trouble);
        let mut whys = Vec::new();
        for (object, health, explanation) in objects {
            let health = Some(printable(&health).into_owned()).filter(|text| !text.is_empty());
            let parts: Vec<_> = health.into_iter().chain(explanation.causes).collect();
            if whys.len() < MOST_NAMED {
                let (first, rest) = parts.split_at(parts.len().min(2));
                failure.message += &format!("\n  {object}: {}", first.join("; "));
                for cause in rest {
                    failure.message += &format!("\n    {cause}");
                }
                failure.details.extend(explanation.output);
            }
            whys.push((object, parts.join("; ")));
        }
        if whys.len() > MOST_NAMED {
            failure.message += &format!("\n  and {} more", whys.len() - MOST_NAMED);
        }
        Self {
            failure,
            objects: whys,
        }
    }
}

/// Returns once each target has been seen ready.
pub async fn until_ready(
    cluster: &Cluster,
    targets: Vec<Target>,
    options: Options<'_>,
) -> Result<(), NotReady> {
    let (total, deadline) = (targets.len(), Instant::now() + options.timeout);
    let mut pending: Vec<_> = targets.into_iter().map(poll::Awaited::new).collect();
    let mut lookout = Lookout::new(options).keeping_logs();
    let mut pause = FIRST_PAUSE;
    let ending = loop {
        // A look that is cut short leaves what the one before it saw.
        let _ = timeout_at(deadline + GRACE, poll::look(cluster, &mut pending)).await;
        let is_late = Instant::now() >= deadline;
        let is_ready = |one: &poll::Awaited| one.health.state == State::Ready;
        let seen: Vec<_> = pending
            .iter()
            .map(|one| (&one.target, is_ready(one)))
            .collect();
        let unsteady = timeout_at(deadline, lookout.doubts.unsteady(cluster, &seen)).await;
        let unsteady = unsteady.ok().filter(|_| !is_late).unwrap_or_default();
        pending.retain(|one| {
            let is_early = one.awaits_first_status && !is_late;
            !is_ready(one) || is_early || unsteady.contains(&one.target.object)
        });
        let Some(first) = pending.first() else {
            return Ok(());
        };
        if pending.iter().any(|one| one.health.state == State::Failed) {
            pending.retain(|one| one.health.state == State::Failed);
            break Ending::Failed;
        }
        if is_late {
            break Ending::TimedOut(options.timeout);
        }
        let waited_for = first.target.object.to_string();
        (options.listener)(Notice::Progress(total - pending.len(), total, &waited_for));
        if lookout.is_due(pending.iter().any(|one| one.is_fleeting)) {
            let targets: Vec<_> = pending.iter().map(|one| one.target.clone()).collect();
            let stuck = timeout_at(deadline, lookout.look(cluster, &targets)).await;
            let stuck = stuck.unwrap_or_default();
            if !stuck.is_empty() {
                pending.retain(|one| stuck.contains(&one.target.object));
                break Ending::Stuck;
            }
        }
        sleep_until(deadline.min(Instant::now() + pause)).await;
        pause = LONGEST_PAUSE.min(pause * 3 / 2);
    };
    let targets: Vec<_> = pending.iter().map(|one| one.target.clone()).collect();
    let explanations = lookout.explain(cluster, &targets).await;
    let explained = pending.iter().zip(explanations);
    let explained = explained.map(|(one, more)| (one.target.object.clone(), one.why(), more));
    let mut not_ready = NotReady::new(ending, explained.collect());
    if let Some(reason) = pending.iter().find_map(|one| one.error) {
        not_ready.failure.reason = reason;
    }
    Err(not_ready)
}
