//! The rules of a wait: when readiness is believed, and when the wait gives up. `apply --wait` and
//! `status --wait` read the cluster in different ways, and both ask a [`Waiter`] what the result means.

use std::{
    collections::{HashMap, HashSet},
    time::Duration,
};

use tokio::time::{Instant, sleep_until, timeout_at};

use super::{Ending, NotReady, Notice, Options, Target, troubles::TroubleWatcher};
use crate::{
    cluster::Cluster,
    health::{Health, State},
    model::{Kind, ObjectRef, Resource},
};

/// A Deployment keeps its last rollout's missed deadline until the next rollout has moved a Pod.
const STALE_DEADLINE: Duration = Duration::from_secs(5);

/// One awaited object, as it was last read.
pub struct Observation<'a> {
    pub object: &'a ObjectRef,
    /// `None` for an object that was not found.
    pub resource: Option<&'a Resource>,
    pub health: &'a Health,
    /// Whether the object is ready only because its operator has yet to report on it.
    pub awaits_first_status: bool,
}

#[derive(Debug, PartialEq)]
pub enum Verdict {
    Ready,
    /// The wait goes on for these objects.
    Pending(HashSet<ObjectRef>),
    /// The wait fails because of these objects.
    GiveUp(Ending, HashSet<ObjectRef>),
}

pub struct Waiter<'a> {
    options: Options<'a>,
    deadline: Instant,
    troubles: TroubleWatcher<'a>,
    /// What `--fail-fast` gives up on, if the next reading finds it still not ready.
    stuck: HashSet<ObjectRef>,
    /// Since when each Deployment has shown a missed deadline.
    overdue_since: HashMap<ObjectRef, Instant>,
}

impl<'a> Waiter<'a> {
    pub fn new(options: Options<'a>) -> Self {
        Self {
            options,
            deadline: Instant::now() + options.timeout,
            troubles: TroubleWatcher::new(options),
            stuck: HashSet::new(),
            overdue_since: HashMap::new(),
        }
    }

    /// Keeps the logs of Jobs that delete their Pods as they fail.
    pub(super) fn keeping_logs(self) -> Self {
        Self {
            troubles: self.troubles.keeping_logs(),
            ..self
        }
    }

    pub fn deadline(&self) -> Instant {
        self.deadline
    }

    pub fn is_late(&self) -> bool {
        Instant::now() >= self.deadline
    }

    /// Readiness that is in doubt counts as progress, until the time is up.
    pub async fn judge(&mut self, cluster: &Cluster, seen: &[Observation<'_>]) -> Verdict {
        let is_late = self.is_late();
        let unstable = self.troubles.stability.unstable(cluster, seen);
        let unstable = timeout_at(self.deadline, unstable)
            .await
            .unwrap_or_default();
        let mut states = Vec::new();
        for one in seen {
            let is_in_doubt = one.awaits_first_status || unstable.contains(one.object);
            let may_be_stale = self.may_be_stale(one);
            let state = match one.health.state {
                State::Ready if is_in_doubt && !is_late => State::Progressing,
                State::Failed if may_be_stale => State::Progressing,
                state => state,
            };
            states.push((one.object, state));
        }
        let verdict = decide(
            &states,
            &self.stuck,
            is_late.then_some(self.options.timeout),
        );
        if !matches!(verdict, Verdict::GiveUp(..)) {
            self.stuck.clear();
        }
        verdict
    }

    /// While the API server is away, only the time-out ends a wait.
    pub fn judge_outage(&mut self, pending: HashSet<ObjectRef>) -> Verdict {
        self.stuck.clear();
        if self.is_late() {
            Verdict::GiveUp(Ending::TimedOut(self.options.timeout), pending)
        } else {
            Verdict::Pending(pending)
        }
    }

    fn may_be_stale(&mut self, seen: &Observation<'_>) -> bool {
        let is_overdue = seen.health.state == State::Failed
            && seen.object.group_kind().is(Kind::Deployment)
            && seen.health.message.contains("ProgressDeadlineExceeded");
        if !is_overdue {
            self.overdue_since.remove(seen.object);
            return false;
        }
        let since = self.overdue_since.entry(seen.object.clone());
        since.or_insert_with(Instant::now).elapsed() < STALE_DEADLINE
    }

    pub fn tell_progress(&self, ready: usize, total: usize, waited_for: &ObjectRef) {
        (self.options.listener)(Notice::Progress(ready, total, &waited_for.to_string()));
    }

    /// Now and then, reads the Pods and Events of what is pending, and tells of new troubles.
    /// `is_urgent` if a Pod may soon be gone.
    pub async fn look_for_troubles(
        &mut self,
        cluster: &Cluster,
        pending: impl FnOnce() -> Vec<Target>,
        is_urgent: bool,
    ) {
        if self.troubles.is_due(is_urgent) {
            let targets = pending();
            let stuck = timeout_at(self.deadline, self.troubles.look(cluster, &targets)).await;
            self.stuck = stuck.unwrap_or_default();
        }
    }

    /// The pause ends at the deadline, and is skipped if something is stuck.
    pub async fn pause(&self, length: Duration) {
        if self.stuck.is_empty() {
            sleep_until(self.deadline.min(Instant::now() + length)).await;
        }
    }

    /// Adds the causes to what each object's health says. An object that was not found has no target.
    pub async fn give_up(
        self,
        cluster: &Cluster,
        ending: Ending,
        objects: Vec<(ObjectRef, String, Option<Target>)>,
    ) -> NotReady {
        let targets: Vec<_> = objects
            .iter()
            .filter_map(|(.., target)| target.clone())
            .collect();
        let mut explanations = self.troubles.explain(cluster, &targets).await.into_iter();
        let mut explained = Vec::new();
        for (object, health, target) in objects {
            let explanation = target.and_then(|_| explanations.next());
            explained.push((object, health, explanation.unwrap_or_default()));
        }
        NotReady::new(ending, explained)
    }
}

/// `timed_out` is the time-out, once that has passed.
fn decide(
    states: &[(&ObjectRef, State)],
    stuck: &HashSet<ObjectRef>,
    timed_out: Option<Duration>,
) -> Verdict {
    let objects_where = |wanted: fn(State) -> bool| -> HashSet<ObjectRef> {
        let states = states.iter().filter(|(_, state)| wanted(*state));
        states.map(|(object, _)| (*object).clone()).collect()
    };
    let pending = objects_where(|state| state != State::Ready);
    if pending.is_empty() {
        return Verdict::Ready;
    }
    let failed = objects_where(|state| state == State::Failed);
    if !failed.is_empty() {
        return Verdict::GiveUp(Ending::Failed, failed);
    }
    if !pending.is_disjoint(stuck) {
        return Verdict::GiveUp(Ending::Stuck, &pending & stuck);
    }
    match timed_out {
        Some(timeout) => Verdict::GiveUp(Ending::TimedOut(timeout), pending),
        None => Verdict::Pending(pending),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failure_comes_before_a_stuck_pod_and_that_before_the_time_out() {
        use State::{Failed, Missing, Progressing, Ready};
        let object = |name: &str| Kind::Deployment.resource().object("shop", name);
        let set = |names: &str| names.split_whitespace().map(object).collect::<HashSet<_>>();
        let (a, b) = (object("a"), object("b"));
        let late = Some(Duration::ZERO);
        let timed_out = Ending::TimedOut(Duration::ZERO);
        #[rustfmt::skip]
        let cases = [
            (Ready, Ready, "a", late, Verdict::Ready),
            (Ready, Progressing, "a", None, Verdict::Pending(set("b"))),
            (Missing, Progressing, "", late, Verdict::GiveUp(timed_out, set("a b"))),
            (Progressing, Progressing, "a", late, Verdict::GiveUp(Ending::Stuck, set("a"))),
            (Progressing, Failed, "a", late, Verdict::GiveUp(Ending::Failed, set("b"))),
        ];
        for (of_a, of_b, stuck, late, expected) in cases {
            assert_eq!(
                decide(&[(&a, of_a), (&b, of_b)], &set(stuck), late),
                expected
            );
        }
    }
}
