//! Waiting for objects to become ready, and saying why they did not.
//!
//! | File | Job |
//! |---|---|
//! | `waiter` | Decides when readiness is believed, and when to give up |
//! | `poll` | Reads the objects that are not ready yet |
//! | `troubles` | Now and then, looks for new troubles and for a reason to give up |
//! | `first_status` | Gives an operator time to report on a new object |
//! | `stability` | Doubts a readiness that may be a moment between two crashes |
//! | `descendants`, `explain` | Read an object's Pods, their Events and their logs |
//! | `family`, `containers`, `events`, `diagnosis`, `stuck` | Pure: what all that means |

mod containers;
mod descendants;
mod diagnosis;
mod events;
mod explain;
mod family;
pub mod first_status;
mod poll;
mod stability;
mod stuck;
#[cfg(test)]
mod tests;
mod troubles;
mod waiter;

use std::{collections::HashSet, sync::Arc, time::Duration};

use tokio::time::timeout_at;

pub use self::{
    explain::{Explanation, explain},
    poll::storage_classes,
    waiter::{Observation, Verdict, Waiter},
};
use crate::{
    cluster::Cluster,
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
    /// A trouble that has not been told before, and the awaited object that has it, if one does.
    Trouble(Option<&'a ObjectRef>, &'a str),
}

/// Why a wait ends without success.
#[derive(Clone, Copy, Debug, PartialEq)]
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
    /// Those of them that showed no trouble before the time ran out.
    pub only_slow: HashSet<ObjectRef>,
}

impl NotReady {
    /// Each object comes with what its health says. Those with a known cause are named first.
    pub fn new(ending: Ending, mut objects: Vec<(ObjectRef, String, Explanation)>) -> Self {
        let only_slow = (objects.iter())
            .filter(|(.., why)| matches!(ending, Ending::TimedOut(_)) && !why.has_trouble)
            .map(|(object, ..)| object.clone())
            .collect();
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
            only_slow,
        }
    }
}

/// Returns once each target has been seen ready.
pub async fn until_ready(
    cluster: &Cluster,
    targets: Vec<Target>,
    options: Options<'_>,
) -> Result<(), NotReady> {
    let total = targets.len();
    let mut pending: Vec<_> = targets.into_iter().map(poll::Awaited::new).collect();
    let mut waiter = Waiter::new(options).keeping_logs();
    let mut pause = FIRST_PAUSE;
    let ending = loop {
        // A look that is cut short leaves what the one before it saw.
        let _ = timeout_at(waiter.deadline() + GRACE, poll::look(cluster, &mut pending)).await;
        let seen: Vec<_> = pending.iter().map(poll::Awaited::observation).collect();
        match waiter.judge(cluster, &seen).await {
            Verdict::Ready => return Ok(()),
            Verdict::Pending(objects) => pending.retain(|one| objects.contains(&one.target.object)),
            Verdict::GiveUp(ending, objects) => {
                pending.retain(|one| objects.contains(&one.target.object));
                break ending;
            }
        }
        if let Some(first) = pending.first() {
            waiter.tell_progress(total - pending.len(), total, &first.target.object);
        }
        let targets = || pending.iter().map(|one| one.target.clone()).collect();
        let is_urgent = pending.iter().any(|one| one.deletes_pods_on_failure);
        waiter.look_for_troubles(cluster, targets, is_urgent).await;
        waiter.pause(pause).await;
        pause = LONGEST_PAUSE.min(pause * 3 / 2);
    };
    let named = |one: &poll::Awaited| {
        (
            one.target.object.clone(),
            one.why(),
            Some(one.target.clone()),
        )
    };
    let objects = pending.iter().map(named).collect();
    let mut not_ready = waiter.give_up(cluster, ending, objects).await;
    if let Some(reason) = pending.iter().find_map(|one| one.error) {
        not_ready.failure.reason = reason;
    }
    Err(not_ready)
}
