//! A Lease that keeps two runs on one instance apart. Each holder makes a new one, so its UID says
//! whose it is. No step compares one machine's clock with another's.

use std::{pin::pin, task::Poll, time::Duration};

use serde_json::{Value, json};
use tokio::{
    sync::watch,
    task::JoinHandle,
    time::{Instant, sleep, sleep_until},
};

use super::record;
use crate::{
    cluster::{ApiError, Cluster, Patch, Propagation, Refusal, Write},
    model::{Failure, InstanceId, Kind, ObjectExt, Reason, Stub},
};

const MANAGER: &str = "earmark";
const POLL: Duration = Duration::from_millis(200);

pub struct Lock {
    held: Held,
    /// Until when no other run can have taken over.
    safe_until: watch::Receiver<Instant>,
    renewals: JoinHandle<()>,
    /// How long the run waits for a renewal after its lock has run out.
    longest_outage: Duration,
    /// Whether another run had it first.
    pub waited: bool,
}

#[derive(Clone)]
struct Held {
    cluster: Cluster,
    namespace: String,
    name: String,
    uid: String,
}

pub struct Request<'a> {
    pub namespace: &'a str,
    pub id: &'a InstanceId,
    pub duration: Duration,
    /// How long to wait for another run, or for an API server that is away.
    pub timeout: Duration,
}

fn now() -> String {
    jiff::Timestamp::now()
        .strftime("%Y-%m-%dT%H:%M:%S%.6fZ")
        .to_string()
}

/// A holder stops this long after its last renewal, which leaves its writes time to land.
fn margin(duration: Duration) -> Duration {
    duration * 4 / 5
}

/// Whether a run has the lock, or died with it. Whoever may not read it cannot take it either.
pub async fn exists(cluster: &Cluster, namespace: &str, id: &InstanceId) -> Result<bool, ApiError> {
    let name = record::name(id);
    match cluster
        .get::<Stub>(Kind::Lease.resource(), namespace, &name)
        .await
    {
        Err(error) if error.is_forbidden() => Ok(false),
        lease => Ok(lease?.is_some()),
    }
}

impl Lock {
    /// Waits for another run to end, or for a dead one's lock to run out. `None` if the namespace
    /// is absent or terminating, and so can hold no lock.
    pub async fn acquire(
        cluster: &Cluster,
        request: Request<'_>,
        waiting: &(dyn Fn(&str) + Sync),
        stopped: impl Future<Output = Failure>,
    ) -> Result<Option<Self>, Failure> {
        let (cluster, namespace, mut stopped) =
            (cluster.own_lane(), request.namespace, pin!(stopped));
        let name = record::name(request.id);
        let about = |error: ApiError| {
            Failure::from(error).about(format!("the lock (Lease {namespace}/{name})"))
        };
        let holder = format!("process {} ({:08x})", std::process::id(), fastrand::u32(..));
        let seconds = request.duration.as_secs().max(1);
        let deadline = Instant::now() + request.timeout;
        let mut watched: Option<(String, Instant)> = None;
        let (uid, asked_at) = loop {
            let asked_at = Instant::now();
            let lease = json!({
                "apiVersion": "coordination.k8s.io/v1",
                "kind": "Lease",
                "metadata": {"name": name, "namespace": namespace, "labels": record::labels(request.id)},
                "spec": {"holderIdentity": holder, "leaseDurationSeconds": seconds, "acquireTime": now(), "renewTime": now()},
            });
            match cluster
                .create::<Stub>(Kind::Lease.resource(), &lease, Write::by(MANAGER))
                .await
            {
                Ok(lease) => break (lease.metadata.uid, asked_at),
                Err(error) if error.is_conflict() => {}
                Err(error)
                    if error.is_not_found() || error.refusal == Refusal::NamespaceTerminating =>
                {
                    return Ok(None);
                }
                Err(error) => return Err(about(error)),
            }
            let Some(reply) = cluster
                .get_reply::<Value>(Kind::Lease.resource(), namespace, &name)
                .await
                .map_err(about)?
            else {
                continue;
            };
            let lease: Value = reply.parse().map_err(about)?;
            let (other, version) = (
                lease.text("/spec/holderIdentity"),
                lease.text("/metadata/resourceVersion"),
            );
            if other == holder {
                break (lease.uid().to_owned(), asked_at);
            }
            let held_by = format!(
                "another run on {}, {other}, since {}",
                request.id,
                lease.text("/spec/acquireTime")
            );
            let unchanged_since = match &watched {
                Some((seen, since)) if seen == version => *since,
                Some(_) => Instant::now(),
                None => {
                    waiting(&held_by);
                    Instant::now()
                }
            };
            watched = Some((version.to_owned(), unchanged_since));
            if has_run_out(&lease, reply.date, unchanged_since.elapsed()) {
                let as_seen = json!({"uid": lease.uid(), "resourceVersion": version});
                match cluster
                    .delete(
                        Kind::Lease.resource(),
                        namespace,
                        &name,
                        as_seen,
                        Propagation::Background,
                    )
                    .await
                {
                    Ok(true) => continue,
                    Err(error) if !error.is_conflict() => return Err(about(error)),
                    _ => {}
                }
            }
            if Instant::now() >= deadline {
                return Err(Failure::new(
                    Reason::Locked,
                    format!("locked by {held_by}: try again, or raise --timeout"),
                ));
            }
            tokio::select! {
                failure = &mut stopped => return Err(failure),
                () = sleep(POLL) => {}
            }
        };
        let duration = Duration::from_secs(seconds);
        let held = Held {
            cluster: cluster.outlasting(Duration::ZERO),
            namespace: namespace.to_owned(),
            name,
            uid,
        };
        let (extend, safe_until) = watch::channel(asked_at + margin(duration));
        let renewals = tokio::spawn(held.clone().renew(duration, extend));
        Ok(Some(Self {
            held,
            safe_until,
            renewals,
            longest_outage: request.timeout.max(duration),
            waited: watched.is_some(),
        }))
    }

    pub fn is_held(&self) -> bool {
        self.safe_until.has_changed().is_ok() && Instant::now() < *self.safe_until.borrow()
    }

    /// Ends when the lock may be another run's. It looks at the clock whenever it is polled, so a
    /// process that was suspended notices before it writes again.
    async fn in_doubt(&self) {
        let mut safe_until = self.safe_until.clone();
        let mut wake = pin!(async {
            loop {
                let until = *safe_until.borrow_and_update();
                if tokio::time::timeout_at(until, safe_until.changed())
                    .await
                    .is_ok_and(|open| open.is_ok())
                {
                    continue;
                }
                return;
            }
        });
        std::future::poll_fn(|task| {
            if self.is_held() {
                wake.as_mut().poll(task)
            } else {
                Poll::Ready(())
            }
        })
        .await;
    }

    /// A renewal names the Lease's UID, so one that succeeds proves that nobody has taken over.
    async fn regained(&self) -> bool {
        let mut safe_until = self.safe_until.clone();
        let deadline = *safe_until.borrow() + self.longest_outage;
        let renewed = safe_until.wait_for(|until| Instant::now() < *until);
        let _ = tokio::time::timeout_at(deadline, renewed).await;
        self.is_held()
    }

    /// A lock that cannot be removed runs out by itself.
    pub async fn release(self) {
        self.renewals.abort();
        let Held {
            cluster,
            namespace,
            name,
            uid,
        } = &self.held;
        let _ = cluster
            .delete(
                Kind::Lease.resource(),
                namespace,
                name,
                json!({"uid": uid}),
                Propagation::Background,
            )
            .await;
    }
}

/// Does work that goes on only while the lock is certainly held. It pauses while the API server is
/// away, and fails if the lock may be another run's.
pub async fn holding<T>(
    lock: Option<&Lock>,
    work: impl Future<Output = Result<T, Failure>>,
) -> Result<T, Failure> {
    let mut work = pin!(work);
    let Some(lock) = lock else {
        return work.await;
    };
    loop {
        tokio::select! {
            biased;
            () = lock.in_doubt() => {}
            outcome = &mut work => return outcome,
        }
        if !lock.regained().await {
            let cause = "stopped, because the lock could not be renewed and another run may have it: run the command again";
            return Err(Failure::new(Reason::Locked, cause));
        }
    }
}

impl Held {
    async fn renew(self, duration: Duration, extend: watch::Sender<Instant>) {
        let cluster = self.cluster.impatient(duration / 2);
        let mut next = Instant::now() + duration / 5;
        loop {
            sleep_until(next).await;
            let asked_at = Instant::now();
            let renewal = json!({"metadata": {"uid": self.uid}, "spec": {"renewTime": now()}});
            let renewed = cluster
                .patch::<Stub>(
                    Kind::Lease.resource(),
                    &self.namespace,
                    &self.name,
                    Patch::Merge(&renewal),
                    Write::by(MANAGER),
                )
                .await;
            next = match renewed {
                Ok(_) if extend.send(asked_at + margin(duration)).is_ok() => {
                    asked_at + duration / 5
                }
                // An API server that is starting refuses everyone until it has read the roles.
                Err(error)
                    if matches!(
                        error.reason,
                        Reason::Unavailable | Reason::Timeout | Reason::Forbidden
                    ) =>
                {
                    Instant::now() + duration / 15
                }
                _ => return,
            };
        }
    }
}

/// By this process's own watching, or by the API server's clock, which stamps every renewal.
fn has_run_out(
    lease: &Value,
    server_time: Option<jiff::Timestamp>,
    unchanged_for: Duration,
) -> bool {
    let seconds = lease["spec"]["leaseDurationSeconds"].as_u64().unwrap_or(0);
    let writes = lease.items("/metadata/managedFields").iter();
    let renewed = writes
        .filter_map(|write| write.text("/time").parse::<jiff::Timestamp>().ok())
        .max();
    let idle = server_time
        .zip(renewed)
        .map_or(0, |(now, then)| now.as_second() - then.as_second());
    unchanged_for >= Duration::from_secs(seconds)
        || u64::try_from(idle).is_ok_and(|idle| idle > seconds)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lock_runs_out_by_watching_or_by_the_servers_clock() {
        let lease = json!({
            "metadata": {"managedFields": [{"time": "2030-01-01T00:00:00Z"}]},
            "spec": {"leaseDurationSeconds": 15, "renewTime": "1999-01-01T00:00:00.000000Z"},
        });
        for (server_second, watched, expected) in
            [(1, 1, false), (15, 14, false), (16, 0, true), (1, 15, true)]
        {
            let now = format!("2030-01-01T00:00:{server_second:02}Z").parse().ok();
            assert_eq!(
                has_run_out(&lease, now, Duration::from_secs(watched)),
                expected
            );
        }
    }
}
