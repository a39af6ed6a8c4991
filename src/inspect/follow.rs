//! Following an instance over time, for `status --wait` and `status --watch`.

use std::{collections::HashSet, time::Duration};

use super::{
    instance_objects::Query,
    observer::{Extent, Observer},
    rows::Row,
    secrets,
    status::Report,
};
use crate::{
    cluster::{Catalog, Cluster},
    health::State,
    model::{Failure, ObjectRef, Reason},
    wait::{self, Ending, GRACE, Notice, Verdict, Waiter},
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
    GiveUp(Ending, HashSet<ObjectRef>),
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
    let mut waiter = Waiter::new(options.wait);
    let mut observer = Observer::start(cluster, catalog, query).await;
    let objects = observer.report.rows().map(|row| row.object.clone());
    secrets::learn(cluster, query, objects).await;
    let mut shown = None;
    let mut rounds = 0;
    loop {
        let is_late = waiter.is_late();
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
        let step = if options.until_ready {
            next_step(cluster, &mut waiter, &observer).await
        } else if is_late {
            Step::Return(observer.outage.clone())
        } else {
            Step::Pause(Extent::Present)
        };
        let extent = match step {
            Step::Return(failure) => {
                observer.report.failure = failure.or(observer.report.failure);
                return observer.report;
            }
            Step::GiveUp(ending, objects) => {
                return give_up(cluster, waiter, observer, ending, &objects).await;
            }
            Step::Confirm(extent) => extent,
            Step::Pause(extent) => {
                if options.until_ready && observer.outage.is_none() {
                    tell_of_pending(cluster, &mut waiter, &observer.report).await;
                }
                rounds += 1;
                let pause = match options.watcher {
                    Some(_) => BRISK_PAUSE,
                    None if options.wait.fail_fast => observer.pause(rounds).min(BRISK_PAUSE),
                    None => observer.pause(rounds),
                };
                waiter.pause(pause).await;
                if options.watcher.is_some() || waiter.is_late() {
                    Extent::Present
                } else {
                    extent
                }
            }
        };
        let was_away = observer.outage.is_some();
        observer.refresh(extent, waiter.deadline() + GRACE).await;
        if let Some(outage) = observer.outage.as_ref().filter(|_| !was_away) {
            (options.wait.listener)(Notice::Trouble(None, &outage.message));
        }
    }
}

async fn next_step(cluster: &Cluster, waiter: &mut Waiter<'_>, observer: &Observer<'_>) -> Step {
    let report = &observer.report;
    if observer.outage.is_some() {
        let pending = report.rows().filter(|row| row.is_pending());
        return match waiter.judge_outage(pending.map(|row| row.object.clone()).collect()) {
            Verdict::GiveUp(ending, objects) => Step::GiveUp(ending, objects),
            _ => Step::Pause(Extent::Pending),
        };
    }
    let mut unknown = report.unknown.iter();
    let forbidden = unknown.find(|failure| failure.reason == Reason::Forbidden);
    if let Some(failure) = report.failure.as_ref().or(forbidden) {
        return Step::Return(Some(failure.clone()));
    }
    let counted = report.rows().filter(|row| row.counts);
    let seen: Vec<_> = counted.map(|row| row.observation(cluster)).collect();
    match waiter.judge(cluster, &seen).await {
        Verdict::Ready if observer.last_read == Extent::All => Step::Return(None),
        Verdict::Ready => Step::Confirm(Extent::All),
        // Every row looks ready, so no kind is pending, but the waiter doubts some rows.
        Verdict::Pending(_) if report.health() == Some(State::Ready) => {
            Step::Pause(Extent::Present)
        }
        Verdict::Pending(_) => Step::Pause(Extent::Pending),
        Verdict::GiveUp(..) if observer.last_read == Extent::Pending => {
            Step::Confirm(Extent::Present)
        }
        Verdict::GiveUp(ending, objects) => Step::GiveUp(ending, objects),
    }
}

/// Tells of progress and of new troubles.
async fn tell_of_pending(cluster: &Cluster, waiter: &mut Waiter<'_>, report: &Report) {
    let total = report.rows().filter(|row| row.counts).count();
    let pending: Vec<_> = report.rows().filter(|row| row.is_pending()).collect();
    if let Some(first) = pending.first() {
        waiter.tell_progress(total - pending.len(), total, &first.object);
    }
    let targets = || pending.into_iter().filter_map(Row::target).collect();
    waiter.look_for_troubles(cluster, targets, false).await;
}

async fn give_up(
    cluster: &Cluster,
    waiter: Waiter<'_>,
    observer: Observer<'_>,
    ending: Ending,
    objects: &HashSet<ObjectRef>,
) -> Report {
    let mut report = observer.report;
    let rows = report.rows().filter(|row| objects.contains(&row.object));
    let named = rows.map(|row| (row.object.clone(), row.why(), row.target()));
    let mut failure = waiter
        .give_up(cluster, ending, named.collect())
        .await
        .failure;
    match observer.outage {
        Some(outage) if objects.is_empty() => failure = outage,
        Some(outage) => failure.message += &format!("\nthis may be out of date: {outage}"),
        None => {}
    }
    report.failure = Some(failure);
    report
}
