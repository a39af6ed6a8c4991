//! Proves with dry runs that tagging works, or names what is wrong and its cure. Writes nothing.

mod certificate;
mod probe;
mod repairer;
mod rollout;

use std::time::Duration;

use serde::Serialize;
use tokio::time::Instant;

pub(super) use self::probe::Probe;
use super::{Installation, Registration, Stored, setup::poll_until, trial};
use crate::{
    cluster::{ApiError, Cluster},
    model::{
        Failure, SettingsLayer,
        names::{SETTINGS_CONFIG_MAP, SYSTEM_NAMESPACE},
    },
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Ok,
    Failed,
    /// The caller lacks the rights or the route to find out.
    Unknown,
}

#[derive(Debug, Serialize)]
pub struct Finding {
    pub check: &'static str,
    pub status: Verdict,
    pub message: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub cure: String,
    /// The API server waited in vain for the server's answer.
    #[serde(skip)]
    pub timed_out: bool,
}

/// One thing to look at, by its name in the report.
#[derive(Clone, Copy)]
struct Check(&'static str);

impl Check {
    fn ok(self, message: impl Into<String>) -> Finding {
        Finding {
            check: self.0,
            status: Verdict::Ok,
            message: message.into(),
            cure: String::new(),
            timed_out: false,
        }
    }

    fn unknown(self, message: impl Into<String>) -> Finding {
        Finding {
            status: Verdict::Unknown,
            ..self.ok(message)
        }
    }

    fn failed(self, message: impl Into<String>, cure: impl Into<String>) -> Finding {
        Finding {
            status: Verdict::Failed,
            cure: cure.into(),
            ..self.ok(message)
        }
    }
}

const TIME_TO_REGISTER: Duration = Duration::from_secs(10);
const INSTALLATION: Check = Check("installation");

/// The dry runs go to `namespace`. `given` is what the caller's own flags, variables and file say.
pub async fn diagnose(
    cluster: &Cluster,
    namespace: &str,
    given: SettingsLayer,
) -> Result<Vec<Finding>, Failure> {
    let check = INSTALLATION;
    let registration = registration(cluster).await;
    let config_map = match Installation::config_map(cluster).await {
        Err(error) if error.is_forbidden() => None,
        read => read?,
    };
    let stored = Stored::new(registration.clone().ok().flatten(), config_map);
    let installation = match installed(&stored) {
        Ok(installation) => installation,
        Err(finding) => return Ok(vec![finding]),
    };
    let settings = installation.settings.clone().resolve();
    if settings.is_exempt(namespace) {
        return Err(Failure::bad_input(format!(
            "the namespace {namespace} is exempt from labelling: choose another with -n"
        )));
    }
    let registration = match registration {
        Ok(None) => {
            return Ok(vec![check.failed(
                "the MutatingWebhookConfiguration was deleted, so nothing is labelled",
                "run `earmark install`, then `earmark audit -A`",
            )]);
        }
        Ok(Some(registration)) if registration.entries().is_empty() => {
            let unregistered = no_entries(cluster, &installation).await;
            let rollout = rollout(cluster, &installation).await;
            return Ok([unregistered].into_iter().chain(rollout).collect());
        }
        Ok(Some(registration)) => Ok(registration),
        Err(error) => Err(error),
    };

    let probe = Probe::new(cluster, namespace, &installation).await?;
    let (installed, certificate) = match &registration {
        Ok(registration) => (
            check.ok(describe(&installation, registration)),
            Some(certificate::check(cluster, &installation, registration).await),
        ),
        Err(error) => (check.unknown(error.to_string()), None),
    };
    let tagging = probe.tagging().await;
    let owners = match tagging.status {
        Verdict::Ok => Some(probe.owners().await),
        _ => None,
    };
    let key = match stored.unconfirmed_key() {
        Some(problem) => Check("label-key").failed(
            problem,
            "put the key in force back into the settings; or confirm the change, with `earmark install --label-key KEY --force` or the chart's replaceLabelKey",
        ),
        None => label_key(&settings.label_key, given.label_key.as_deref()),
    };
    Ok([
        Some(installed),
        rollout(cluster, &installation).await,
        Some(key),
        certificate,
        Some(tagging),
        owners,
    ]
    .into_iter()
    .flatten()
    .chain(repairer::check(cluster, &installation).await)
    .collect())
}

/// A server that moves into the cluster adds the entries a few seconds after its Pod is ready.
async fn registration(cluster: &Cluster) -> Result<Option<Registration>, ApiError> {
    let is_settled = || async {
        let live = Registration::read(cluster).await?;
        Ok(live.is_none_or(|live| !live.entries().is_empty())
            || !rollout::has_a_ready_pod(cluster).await)
    };
    poll_until(Instant::now() + TIME_TO_REGISTER, is_settled).await?;
    Registration::read(cluster).await
}

fn installed(stored: &Stored) -> Result<Installation, Finding> {
    let is_registered = stored.registration.is_some();
    match stored.live.as_ref().filter(|_| stored.recovered.is_none()) {
        Some(config_map) => Installation::stored_in(config_map).map_err(|error| {
            let cure = "run `earmark install --force` to start from the defaults";
            INSTALLATION.failed(error.message, cure)
        }),
        None if is_registered => Err(INSTALLATION.failed(
            format!(
                "ConfigMap {SYSTEM_NAMESPACE}/{SETTINGS_CONFIG_MAP} was deleted or emptied, and no server has restored it"
            ),
            "run `earmark install`, which recovers the settings from the registration",
        )),
        None => Err(INSTALLATION.failed(
            "earmark is not installed in this cluster",
            "run `earmark install`",
        )),
    }
}

/// Why no server has added the entries.
pub(super) async fn no_entries(cluster: &Cluster, installation: &Installation) -> Finding {
    let message = "no server has registered yet, so nothing is labelled";
    match trial::try_entries(cluster, installation).await {
        Err(refusal) if refusal.refused => INSTALLATION.failed(
            format!("{message}: {refusal}"),
            "install with --explicit-rules, or the chart's explicitRules=true",
        ),
        _ => INSTALLATION.failed(message, how_to_start(installation)),
    }
}

async fn rollout(cluster: &Cluster, installation: &Installation) -> Option<Finding> {
    match installation.url {
        Some(_) => None,
        None => Some(rollout::check(cluster).await),
    }
}

fn describe(installation: &Installation, registration: &Registration) -> String {
    let place = installation
        .url
        .as_ref()
        .map_or_else(|| installation.host(), ToString::to_string);
    format!(
        "the API server calls {place}{}",
        if registration.fails_closed() {
            ""
        } else {
            ", and fails open"
        }
    )
}

fn label_key(stored: &str, given: Option<&str>) -> Finding {
    let check = Check("label-key");
    match given.filter(|given| *given != stored) {
        None => check.ok(stored),
        Some(given) => check.failed(
            format!("your commands use {given}, but earmark is installed with {stored}"),
            "drop the key from your --label-key, EARMARK_LABEL_KEY and --config",
        ),
    }
}

fn how_to_start(installation: &Installation) -> String {
    match &installation.url {
        Some(url) => {
            format!("run `earmark serve` at {url}, where the API server must be able to connect")
        }
        None => format!(
            "see `kubectl -n {SYSTEM_NAMESPACE} get pods` and their logs. If they are ready, let the API server through to their port {} in any firewall or NetworkPolicy, or choose an open port with `earmark install --port`",
            installation.port
        ),
    }
}

/// A firewall drops packets without a word, so a time-out is its only sign.
fn how_to_get_through(installation: &Installation) -> String {
    let port = (installation.url.as_ref()).map_or(installation.port, |url| url.port);
    let other_port = match installation.url {
        Some(_) => "choose an open port with --url, or with --port for a server in the cluster",
        None => "move the Pods to an open one, as with `earmark install --port 10250`",
    };
    let hangs = match &installation.url {
        Some(url) => format!("`earmark serve` at {url}"),
        None => format!("`kubectl -n {SYSTEM_NAMESPACE} get pods`"),
    };
    format!(
        "open port {port} to the API server in the firewall, or {other_port}. A private GKE cluster's control plane reaches only 443 and 10250. If the port is open, the server hangs: check {hangs}"
    )
}
