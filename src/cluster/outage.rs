//! Waiting for an API server that is away, as it is during an upgrade or a failover.
//!
//! A request can also fail for good while the server is well: a webhook or an aggregated API may be
//! down. `/readyz` tells the two apart, so that only an outage is waited for.

use std::{
    sync::{Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use backon::{ConstantBuilder, Retryable};
use http::Method;
use tokio::time::Instant;

use super::{ApiError, Cluster, transport::Call};
use crate::model::Reason;

/// An API server that has just come back refuses users until it has read their roles.
pub const RECOVERY: Duration = Duration::from_secs(15);
const PROBE_PAUSE: Duration = Duration::from_millis(500);
const PROBE_TIMEOUT: Duration = Duration::from_secs(5);

/// Whether a failure for this reason may pass once the API server is back.
pub fn is_outage(reason: Reason) -> bool {
    matches!(reason, Reason::Unavailable | Reason::Timeout)
}

/// What all clients of one server have seen of it.
#[derive(Default)]
pub(super) struct Observed(Mutex<Observations>);

#[derive(Default)]
pub(super) struct Observations {
    /// All requests share one outage's deadline, so that a run does not wait again for each.
    pub away_since: Option<Instant>,
    pub last_unreachable: Option<Instant>,
    /// The server's clock at its last answer.
    pub date: Option<jiff::Timestamp>,
}

impl Observed {
    pub fn get(&self) -> MutexGuard<'_, Observations> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Cluster {
    pub(super) fn may_be_outage(&self, error: &ApiError) -> bool {
        let last_unreachable = self.observed.get().last_unreachable;
        match error.reason {
            Reason::Forbidden => last_unreachable.is_some_and(|at| at.elapsed() < RECOVERY),
            Reason::Timeout => true,
            _ => error.is_transient(),
        }
    }

    /// Waits while the server is away. True if it was away and is back in time.
    pub(super) async fn await_return(&self) -> bool {
        let prober = self.impatient(PROBE_TIMEOUT);
        let call = Call {
            method: Method::GET,
            path: "/readyz".to_owned(),
            accept: "*/*",
            body: None,
            secret: None,
        };
        let probe = || async {
            match prober.attempt(&call).await {
                Err(failed) if self.may_be_outage(&failed.error) => Err(()),
                _ => Ok(()),
            }
        };
        let has_time = |(): &()| {
            let mut observed = self.observed.get();
            let since = observed.away_since.get_or_insert_with(Instant::now);
            since.elapsed() < self.longest_outage
        };
        let mut was_away = false;
        let pauses = ConstantBuilder::new().with_delay(PROBE_PAUSE);
        let probes = probe.retry(pauses.without_max_times()).when(has_time);
        let probes = probes.notify(|(), _| {
            if !std::mem::replace(&mut was_away, true) {
                let limit = humantime::format_duration(self.longest_outage);
                self.warn(&format!("the API server is away: waiting up to {limit}"));
            }
        });
        let is_back = probes.await.is_ok();
        if is_back {
            self.observed.get().away_since = None;
        }
        was_away && is_back
    }
}
