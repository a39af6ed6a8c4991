//! Following logs. A watch on the Pods tells each container's task of its state, and the task opens
//! the log again whenever it may hold more. The kubelet's timestamps tell which lines are new.

use std::{
    collections::{HashMap, hash_map::Entry},
    sync::Arc,
    time::Duration,
};

use futures::StreamExt;
use jiff::Timestamp;
use tokio::{
    sync::{Mutex, OwnedMutexGuard, mpsc::Sender, watch},
    task::JoinSet,
    time::{sleep, timeout},
};

use super::{
    Output, Request,
    containers::{self, Container, Run},
    say, text_of,
};
use crate::{
    cluster::{ApiError, Cluster, LogOptions, Since, WatchEvent},
    inspect::namespaces::Namespaces,
    model::{Failure, Kind, ObjectExt, Reason},
};

/// Before a log that has ended is opened again, while its container is said to run.
const PAUSE: Duration = Duration::from_secs(1);
/// How long a log is still read after its Pod has left the instance.
const LAST_WORDS: Duration = Duration::from_secs(5);

/// A log is asked for by name, so a Pod's task can be given the log of the next Pod of that name.
/// Their tasks therefore take turns, and hand on how far they have read.
#[derive(Default)]
struct Slot {
    /// The UID of the Pod that has the name now, and the way to its task.
    holder: Option<(String, watch::Sender<Run>)>,
    latest: Arc<Mutex<Option<Timestamp>>>,
}

fn slot_name(container: &Container) -> [String; 3] {
    [&container.namespace, &container.pod, &container.name].map(String::clone)
}

/// `--tail` holds for the containers that had started by `at_start`.
pub(super) async fn run(
    request: &Request<'_>,
    mut namespaces: Namespaces<'_>,
    at_start: Vec<(Container, Run)>,
    out: &Sender<Output>,
) -> Result<(), Failure> {
    let mut watch_events = namespaces.follow(Kind::Pod, &namespaces.selector());
    let mut at_start: HashMap<_, _> = at_start.into_iter().collect();
    let mut slots = HashMap::<_, Slot>::new();
    let mut tasks = JoinSet::<Result<[String; 3], Failure>>::new();
    loop {
        let watch_event = tokio::select! {
            Some(watch_event) = watch_events.next() => watch_event?,
            Some(Ok(ended)) = tasks.join_next() => {
                if let Entry::Occupied(slot) = slots.entry(ended?)
                    && Arc::strong_count(&slot.get().latest) == 1
                {
                    slot.remove();
                }
                continue;
            }
            else => return Ok(()),
        };
        let (pod, is_gone) = match watch_event {
            WatchEvent::Applied(pod) => (pod, false),
            WatchEvent::Deleted(pod) => (pod, true),
            WatchEvent::Error(error) => {
                say(out, Output::Warning(error.message)).await;
                continue;
            }
        };
        namespaces.judge(vec![pod.uid().to_owned()]).await;
        for (container, run) in containers::of_pod(&pod) {
            let name = slot_name(&container);
            let holder = slots.get_mut(&name).map(|slot| &mut slot.holder);
            if let Some(holder) = holder
                && let Some((_, state)) = holder.as_ref().filter(|(uid, _)| uid == pod.uid())
            {
                state.send_if_modified(|own| std::mem::replace(own, run) != run);
                holder.take_if(|_| is_gone);
            } else if !is_gone
                && run.has_log
                && request.wants(&container)
                && namespaces.has(pod.uid())
            {
                let before = at_start.remove(&container).filter(|run| run.has_log);
                let (state, changes) = watch::channel(run);
                let slot = slots.entry(name.clone()).or_default();
                slot.holder = Some((pod.uid().to_owned(), state));
                let (turn, cluster) =
                    (slot.latest.clone().lock_owned(), namespaces.cluster.clone());
                let is_required = namespaces.requires(&container.namespace);
                let (options, out) = (request.options, out.clone());
                tasks.spawn(async move {
                    let follower = Follower {
                        latest: turn.await,
                        container: Arc::new(container),
                        tail: before.and(options.tail),
                        restarts: before.map_or(0, |run| run.restarts),
                        cluster,
                        is_required,
                        options,
                        out,
                    };
                    follower.run(changes).await.map(|()| name)
                });
            }
        }
    }
}

struct Follower {
    cluster: Cluster,
    container: Arc<Container>,
    /// Whether the command fails if this log is forbidden.
    is_required: bool,
    options: LogOptions,
    /// Until the log has been opened once.
    tail: Option<u64>,
    /// The run that was read last.
    restarts: u64,
    /// The time of the latest line that was read.
    latest: OwnedMutexGuard<Option<Timestamp>>,
    out: Sender<Output>,
}

impl Follower {
    async fn run(mut self, changes: watch::Receiver<Run>) -> Result<(), Failure> {
        let mut leaving = changes.clone();
        let left = async {
            while leaving.changed().await.is_ok() {}
            sleep(LAST_WORDS).await;
        };
        tokio::select! {
            ended = self.keep_reading(changes) => ended,
            () = left => Ok(()),
        }
    }

    async fn keep_reading(&mut self, mut changes: watch::Receiver<Run>) -> Result<(), Failure> {
        let mut failures = 0;
        loop {
            let run = *changes.borrow_and_update();
            match self.catch_up(run).await {
                Ok(()) => failures = 0,
                // The watch is about to say that the Pod has gone.
                Err(error) if error.is_not_found() => {}
                Err(error) if error.reason == Reason::Forbidden && self.is_required => {
                    return Err(self.container.failure(error));
                }
                Err(error) => {
                    failures += 1;
                    // The first may only mean that the container has just gone.
                    if failures == 2 {
                        let failure = self.container.failure(error);
                        say(&self.out, Output::Warning(failure.message)).await;
                    }
                }
            }
            let pause = if run.is_running || failures > 0 {
                PAUSE * (1 << failures.min(4))
            } else {
                Duration::MAX
            };
            if let Ok(Err(_)) = timeout(pause, changes.changed()).await {
                return Ok(());
            }
        }
    }

    async fn catch_up(&mut self, run: Run) -> Result<(), ApiError> {
        let once = LogOptions {
            timestamps: true,
            timeout: self.options.timeout,
            ..LogOptions::default()
        };
        // With no line to go by, a log that is opened again would start at its beginning.
        if self.tail == Some(0) {
            let last = LogOptions {
                tail: Some(1),
                ..once
            };
            let line = self
                .container
                .open(&self.cluster, last)
                .await?
                .next()
                .await?;
            let line = text_of(&line.unwrap_or_default());
            *self.latest = containers::stamped(&line).map(|(time, _)| time);
            self.tail = None;
        }
        // A short run can be over before its log is opened. That log may be gone, too.
        if std::mem::replace(&mut self.restarts, run.restarts) < run.restarts {
            let previous = LogOptions {
                previous: true,
                ..once
            };
            self.copy(previous).await.ok();
        }
        self.copy(LogOptions {
            follow: true,
            ..once
        })
        .await
    }

    async fn copy(&mut self, options: LogOptions) -> Result<(), ApiError> {
        let known = *self.latest;
        let options = LogOptions {
            tail: self.tail,
            since: known.map(Since::Time).or(self.options.since),
            ..options
        };
        let mut log = self.container.open(&self.cluster, options).await?;
        self.tail = None;
        let (mut time, mut starts_line) = (None, true);
        while let Some(piece) = log.next().await? {
            let mut text = text_of(&piece);
            if std::mem::replace(&mut starts_line, piece.ends_with(b"\n")) {
                let Some((stamp, rest)) = containers::stamped(&text) else {
                    // The kubelet's own complaint.
                    let failure = self
                        .container
                        .failure(Failure::new(Reason::Unavailable, text));
                    say(&self.out, Output::Warning(failure.message)).await;
                    continue;
                };
                time = Some(stamp);
                if !self.options.timestamps {
                    text = rest.to_owned();
                }
            }
            if time > known {
                say(&self.out, Output::Line(self.container.clone(), text)).await;
                *self.latest = time.max(*self.latest);
            }
        }
        Ok(())
    }
}
