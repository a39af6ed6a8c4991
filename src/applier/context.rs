//! What a run works with, and how it is heard and stopped.

use std::{sync::Arc, time::Duration};

use tokio::sync::watch;

use crate::{
    cluster::{Catalog, Cluster},
    model::{Failure, InstanceId, ObjectRef, Reason, Settings, record::Record},
    plan::{
        event::{Change, Event},
        redact::diff::Difference,
    },
    store::{
        lock::{self, Lock},
        record::{self, Stored},
    },
};

/// How long an interrupted run waits for the requests that it has sent.
const DRAIN: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Write,
    DryRun,
    /// A dry run that also tells each [`Notice::Difference`].
    Diff,
}

pub enum Notice<'a> {
    Change(&'a Change),
    Difference(&'a ObjectRef, &'a Difference),
    /// What is being done, and how much is done of how much.
    Progress(&'a str, usize, usize),
    /// Something that takes a while has begun.
    Waiting(&'a str),
    /// What is awaited has a new trouble.
    Trouble(&'a str),
    Warning(&'a str),
    /// A chart's `NOTES.txt`, once its run has succeeded.
    Notes(&'a str),
}

#[derive(Clone)]
pub struct Context<'a> {
    pub cluster: Cluster,
    pub catalog: Catalog,
    pub settings: Settings,
    /// Whether the webhook is installed.
    pub is_installed: bool,
    /// Whether Helm's variables point where this run goes. Only a chart's run asks.
    pub helm_variables: Result<(), Failure>,
    pub id: InstanceId,
    /// The record's.
    pub namespace: String,
    /// The record or its absence, if that was read while connecting. Only the first plan uses it.
    pub first_read: Option<Arc<Option<Stored>>>,
    pub mode: Mode,
    /// For each wait: the lock, readiness, a removal.
    pub timeout: Duration,
    pub lock_duration: Duration,
    pub fail_fast: bool,
    pub logs: bool,
    /// Turns true when the user asks to stop.
    pub stop: watch::Receiver<bool>,
    pub listener: &'a (dyn Fn(Notice<'_>) + Sync),
}

impl Context<'_> {
    pub fn is_preview(&self) -> bool {
        self.mode != Mode::Write
    }

    /// The same context, which tells nothing.
    pub fn quiet(&self) -> Self {
        Self {
            listener: &|_| {},
            ..self.clone()
        }
    }

    pub fn tell(&self, notice: Notice<'_>) {
        (self.listener)(notice);
    }

    /// In a diff, tells the difference and adds its fields to the event.
    pub fn show_difference(&self, event: &mut Event, difference: &Difference) {
        if self.mode == Mode::Diff && !difference.is_empty() {
            let difference = &difference.masked();
            self.tell(Notice::Difference(&event.change.object, difference));
            event.change.fields = difference.fields();
        }
    }

    pub fn warn(&self, text: impl AsRef<str>) {
        self.tell(Notice::Warning(text.as_ref()));
    }

    pub fn new_record(&self) -> Record {
        let (id, key) = (self.id.clone(), self.settings.label_key.clone());
        Record::new(id, self.namespace.clone(), key, jiff::Timestamp::now())
    }

    pub async fn load(&self) -> Result<Option<Stored>, Failure> {
        self.unless_stopped(record::load(&self.cluster, &self.namespace, &self.id))
            .await
    }

    /// `None` if the namespace is absent or terminating, and so can hold no lock.
    pub async fn lock(&self) -> Result<Option<Lock>, Failure> {
        let request = lock::Request {
            namespace: &self.namespace,
            id: &self.id,
            duration: self.lock_duration,
            timeout: self.timeout,
        };
        let waiting = |holder: &str| self.tell(Notice::Waiting(holder));
        let lock = Lock::acquire(&self.cluster, request, &waiting, self.stopped()).await;
        self.blame_own_webhook(lock).await
    }

    pub fn is_stopped(&self) -> bool {
        *self.stop.borrow()
    }

    async fn stopped(&self) -> Failure {
        if self.stop.clone().wait_for(|stop| *stop).await.is_err() {
            std::future::pending::<()>().await;
        }
        Failure::new(
            Reason::Unavailable,
            "interrupted: run the command again to finish",
        )
    }

    /// For work that writes nothing, and so can be dropped at any point.
    pub async fn unless_stopped<T>(
        &self,
        work: impl Future<Output = Result<T, Failure>>,
    ) -> Result<T, Failure> {
        tokio::select! {
            biased;
            failure = self.stopped() => Err(failure),
            outcome = work => outcome,
        }
    }

    /// For work that writes. It goes on only while the lock is held, and ends between requests if
    /// the user asks to stop.
    pub async fn guarded<T>(
        &self,
        lock: Option<&Lock>,
        work: impl Future<Output = Result<T, Failure>>,
    ) -> Result<T, Failure> {
        let stopped = async {
            let failure = self.stopped().await;
            let _ = tokio::time::timeout(DRAIN, self.cluster.drain()).await;
            failure
        };
        tokio::select! {
            biased;
            failure = stopped => Err(failure),
            outcome = lock::holding(lock, work) => self.blame_own_webhook(outcome).await,
        }
    }
}
