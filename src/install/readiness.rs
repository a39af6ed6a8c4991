//! What "ready" means for a server in the cluster: the Deployment's current generation has rolled
//! out, and a dry run comes back labelled.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::{
    Installation, Registration,
    doctor::{Finding, Probe, Verdict, no_entries},
    installation::SERVER,
    setup::{Event, Listener, POLL},
};
use crate::{
    cluster::Cluster,
    model::{Failure, Kind, Reason, names::SYSTEM_NAMESPACE},
    wait::{self, NotReady, Notice, Options, Target},
};

const NOT_READY: &str = "earmark is installed, but its server is not ready yet";

pub async fn until_serving(
    cluster: &Cluster,
    installation: &Installation,
    timeout: Duration,
    listener: Listener<'_>,
) -> Result<(), Failure> {
    let deadline = Instant::now() + timeout;
    until_rolled_out(cluster, SERVER, timeout, listener)
        .await
        .map_err(|not_ready| not_ready.failure.about(NOT_READY))?;
    let probe = Probe::cluster_scoped(cluster, installation);
    loop {
        let registration = Registration::read(cluster).await?;
        let is_late = Instant::now() >= deadline;
        let finding = if registration.is_some_and(|live| live.calls_the_service()) {
            probe.tagging().await
        } else if is_late {
            no_entries(cluster, installation).await
        } else {
            sleep(POLL).await;
            continue;
        };
        if finding.status == Verdict::Ok {
            return Ok(());
        }
        if is_late {
            return Err(Failure::new(Reason::Timeout, describe(&finding)).about(NOT_READY));
        }
        // Other failures are usual for a moment, while the API server learns of a new CA or Pod.
        if finding.timed_out {
            listener(Event::Warning(&describe(&finding)));
        }
        sleep(POLL).await;
    }
}

pub async fn until_rolled_out(
    cluster: &Cluster,
    name: &str,
    timeout: Duration,
    listener: Listener<'_>,
) -> Result<(), NotReady> {
    let resource = Kind::Deployment.resource();
    let target = Target::new(resource, resource.object(SYSTEM_NAMESPACE, name));
    let tell = |notice: Notice<'_>| {
        if let Notice::Trouble(_, trouble) = notice {
            listener(Event::Warning(trouble));
        }
    };
    let options = Options {
        timeout,
        fail_fast: false,
        logs: true,
        listener: &tell,
    };
    wait::until_ready(cluster, vec![target], options).await
}

fn describe(finding: &Finding) -> String {
    format!("{}. To cure it, {}", finding.message, finding.cure)
}
