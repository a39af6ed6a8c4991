//! Following an instance over time, for `status --wait` and `status --watch`.

use std::{collections::HashSet, time::Duration};

use tokio::time::{Instant, sleep_until, timeout_at};

use super::{
    observer::{Extent, Observer},
    rows::Row,
    status::Report,
    survey::Query,
};
use crate::{
    cluster::{Catalog, Cluster},
    health::State,
    model::{Failure, ObjectRef, Reason},
    wait::{self, Ending, GRACE, Lookout, NotReady, Notice},
};

/// For someone who is looking on, or wants to fail fast.
const BRISK_PAUSE: Duration = Duration::from_secs(2);

pub struct Options<'a> {
    /// Whether readiness and failure end it. Otherwise only the time-out does, and is no failure.
    pub until_ready: bool,
    /// Whether a watcher's reports carry the causes of what is not ready.
    pub explain: bool,
    /// Is given each report that differs from the one before, and returns whether to go on.
    pub watcher: Option<&'a (dyn Fn(&Report) -> bool + Sync)>,
    pub wait: wait::Options<'a>,
}

/// What a wait does next.
enum Step {
    Return(Option<Failure>),
    GiveUp(Ending),
    /// Reads so much at once, since the report that a wait ends with is to be up to date.
    Confirm(Extent),
    Pause(Extent),
}

/// Returns the last report.
pub async fn follow(
    cluster: &Cluster,
    catalog: &Catalog,
    query: &Query<'_>,
    options: Options<'_>,
) -> Report {
    let deadline = Instant::now() + options.wait.timeout;
    let mut observer = Observer::start(cluster, catalog, query).await;
    let mut waiter = Waiter {
        lookout: Lookout::new(options.wait),
        stuck: HashSet::new(),
        options: options.wait,
    };
    let (mut shown, mut rounds) = (None, 0);
    loop {
        let is_late = Instant::now() >= deadline;
        if let Some(watcher) = options.watcher.filter(|_| observer.outage.is_none()) {
            let mut report = observer.report.clone();
            // An instance that has been shown may go, and come again.
            if shown.is_none() && report.instances.is_empty() {
                return report;
            }
            if options.explain {
                report.explain(cluster, options.wait.logs).await;
            }
            if shown.as_ref() != Some(&report) && !watcher(&report) {
                return report;
            }
            shown = Some(report);
        }
        let step = match options.until_ready {
            true => waiter.step(cluster, &observer, is_late).await,
            false if is_late => Step::Return(observer.outage.clone()),
            false => Step::Pause(Extent::Present),
        };
        let extent = match step {
            Step::Return(failure) => {
                observer.report.failure = failure.or(observer.report.failure);
                return observer.report;
            }
            Step::GiveUp(ending) => return waiter.give_up(cluster, observer, ending).await,
            Step::Confirm(extent) => extent,
            Step::Pause(extent) => {
                if options.until_ready && observer.outage.is_none() {
                    let _ = timeout_at(deadline, waiter.look(cluster, &observer.report)).await;
                }
                rounds += 1;
                let pause = match options.watcher {
                    _ if !waiter.stuck.is_empty() => Duration::ZERO,
                    Some(_) => BRISK_PAUSE,
                    None if options.wait.fail_fast => observer.pause(rounds).min(BRISK_PAUSE),
                    None => observer.pause(rounds),
                };
                sleep_until(deadline.min(Instant::now() + pause)).await;
                match options.watcher.is_some() || Instant::now() >= deadline {
                    true => Extent::Present,
                    false => extent,
                }
            }
        };
        let was_away = observer.outage.is_some();
        observer.refresh(extent, deadline + GRACE).await;
        if let Some(outage) = observer.outage.as_ref().filter(|_| !was_away) {
            (options.wait.listener)(Notice::Trouble(&outage.message));
        }
    }
}

struct Waiter<'a> {
    lookout: Lookout<'a>,
    stuck: HashSet<ObjectRef>,
    options: wait::Options<'a>,
}

impl Waiter<'_> {
    async fn step(&mut self, cluster: &Cluster, observer: &Observer<'_>, is_late: bool) -> Step {
        let (report, timed_out) = (&observer.report, Ending::TimedOut(self.options.timeout));
        if observer.outage.is_some() {
            self.stuck.clear();
            return match is_late {
                true => Step::GiveUp(timed_out),
                false => Step::Pause(Extent::Pending),
            };
        }
        let mut unknown = report.unknown.iter();
        let forbidden = unknown.find(|failure| failure.reason == Reason::Forbidden);
        if let Some(failure) = report.failure.as_ref().or(forbidden) {
            return Step::Return(Some(failure.clone()));
        }
        let mut targets = Vec::new();
        for row in report.rows().filter(|row| row.counts) {
            targets.extend(row.target().map(|target| (target, !row.is_pending())));
            if !row.is_pending() {
                self.stuck.remove(&row.object);
            }
        }
        let seen: Vec<_> = targets
            .iter()
            .map(|(one, is_ready)| (one, *is_ready))
            .collect();
        let is_steady = self
            .lookout
            .doubts
            .unsteady(cluster, &seen)
            .await
            .is_empty();
        let is_steady = is_steady && !report.rows().any(|row| row.awaits_first_status(cluster));
        let ending = match report.health() {
            Some(State::Ready) if !is_steady && !is_late => return Step::Pause(Extent::Present),
            Some(State::Ready) if observer.last_read == Extent::All => return Step::Return(None),
            Some(State::Ready) => return Step::Confirm(Extent::All),
            Some(State::Failed) => Ending::Failed,
            _ if report.rows().any(|row| self.stuck.contains(&row.object)) => Ending::Stuck,
            _ if is_late => timed_out,
            _ => {
                self.stuck.clear();
                return Step::Pause(Extent::Pending);
            }
        };
        match observer.last_read {
            Extent::Pending => Step::Confirm(Extent::Present),
            _ => Step::GiveUp(ending),
        }
    }

    /// Tells of progress and of new troubles.
    async fn look(&mut self, cluster: &Cluster, report: &Report) {
        let total = report.rows().filter(|row| row.counts).count();
        let pending: Vec<_> = report.rows().filter(|row| row.is_pending()).collect();
        if let Some(first) = pending.first() {
            let name = first.object.to_string();
            (self.options.listener)(Notice::Progress(total - pending.len(), total, &name));
        }
        if self.lookout.is_due(false) {
            let targets: Vec<_> = pending.into_iter().filter_map(Row::target).collect();
            self.stuck = self.lookout.look(cluster, &targets).await;
        }
    }

    async fn give_up(self, cluster: &Cluster, observer: Observer<'_>, ending: Ending) -> Report {
        let Observer {
            mut report, outage, ..
        } = observer;
        let is_named = |row: &&Row| match ending {
            Ending::Failed => row.counts && row.health.state == State::Failed,
            Ending::Stuck => self.stuck.contains(&row.object),
            Ending::TimedOut(_) => row.is_pending(),
        };
        let named: Vec<_> = report.rows().filter(is_named).collect();
        let targets: Vec<_> = named.iter().filter_map(|row| row.target()).collect();
        let mut explanations = self.lookout.explain(cluster, &targets).await.into_iter();
        let explained = |row: &&Row| {
            let explanation = row.target().and_then(|_| explanations.next());
            (
                row.object.clone(),
                row.why(),
                explanation.unwrap_or_default(),
            )
        };
        let mut failure = NotReady::new(ending, named.iter().map(explained).collect()).failure;
        match outage {
            Some(outage) if named.is_empty() => failure = outage,
            Some(outage) => failure.message += &format!("\nthis may be out of date: {outage}"),
            None => {}
        }
        report.failure = Some(failure);
        report
    }
}
