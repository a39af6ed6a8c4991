//! Keeps the server and the cluster in step: the stored settings flow in, and certificates, entries
//! and the `caBundle` flow out. Watches only say when to look; each round reads all it acts on afresh.

mod backoff;
mod certificates;
mod registration;
mod settings;
mod signals;

use std::{mem, sync::Arc, time::Duration};

use futures::StreamExt;
use serde_json::Value;
use tokio::{sync::watch, time::Instant};

use self::{backoff::Backoff, registration::Wanted, signals::Stage};
use super::{reviewer::Reviewer, status::Status};
use crate::{
    cluster::{ApiError, Cluster},
    install::{Installation, Registration, Stored},
    model::{Failure, Reason, Settings, SettingsLayer},
    pki::{self, Certificate, Keyring, Lifetimes},
};

const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);
const SHORTEST_PAUSE: Duration = Duration::from_millis(50);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(1);
/// A missing right, or a policy that refuses the entries, seldom goes away within seconds.
const LONGEST_PAUSE_AFTER_REFUSAL: Duration = Duration::from_secs(8);
/// How often explicit rules are compared with the kinds that the cluster serves.
const DISCOVERY_INTERVAL: Duration = Duration::from_secs(5);

/// Who provides the certificates.
pub enum Source {
    Own(Lifetimes),
    /// The CAs that come with supplied files.
    Supplied(watch::Receiver<Vec<Certificate>>),
}

pub struct Keeper {
    cluster: Cluster,
    reviewer: Arc<Reviewer>,
    status: Arc<Status>,
    given: SettingsLayer,
    source: Source,
    stage: Stage,
    /// The last that could be read: a deleted or broken ConfigMap must not change the label key.
    installation: Option<Installation>,
    /// What that was read from, for the copy on the registration.
    config_map: Option<Value>,
    settings: Option<Settings>,
    keyring: Keyring,
    /// The CAs in the `caBundle`, and since when this server has seen them there.
    published: Vec<(Certificate, Instant)>,
    /// The entries that this server last asked for, and the digest that they got.
    asserted: Option<(Vec<Value>, String)>,
    /// What this server wanted when it last left the registration in order.
    registered: Option<Wanted>,
    backoff: Backoff,
}

impl Keeper {
    pub fn new(
        cluster: &Cluster,
        reviewer: Arc<Reviewer>,
        status: Arc<Status>,
        given: SettingsLayer,
        source: Source,
    ) -> Self {
        Self {
            cluster: cluster.own_lane().impatient(REQUEST_TIMEOUT),
            reviewer,
            status,
            given,
            source,
            stage: Stage::Loading,
            installation: None,
            config_map: None,
            settings: None,
            keyring: Keyring::default(),
            published: Vec::new(),
            asserted: None,
            registered: None,
            backoff: Backoff::default(),
        }
    }

    /// Returns only if the server can never get a certificate.
    pub async fn run(&mut self) -> Failure {
        let (reviewer, status) = (self.reviewer.clone(), self.status.clone());
        let mut signals =
            signals::all(&self.cluster, &self.source, reviewer, status).ready_chunks(16);
        let (mut complaint, mut pause_after_refusal) = (None, PAUSE_AFTER_FAILURE);
        loop {
            let pause = match self.round().await {
                Ok(()) => {
                    (complaint, pause_after_refusal) = (None, PAUSE_AFTER_FAILURE);
                    self.interval()
                }
                Err(error) if error.refused => return error,
                // Another replica was first.
                Err(error) if error.reason == Reason::Conflict => Duration::ZERO,
                Err(error) => {
                    self.status.metrics.sync_failures.inc();
                    if complaint.replace(error.clone()).as_ref() != Some(&error) {
                        tracing::warn!(%error, "cannot bring settings, certificates and registration up to date; retrying");
                    }
                    if matches!(error.reason, Reason::Forbidden | Reason::Invalid) {
                        let longer = LONGEST_PAUSE_AFTER_REFUSAL.min(pause_after_refusal * 2);
                        mem::replace(&mut pause_after_refusal, longer)
                    } else {
                        PAUSE_AFTER_FAILURE
                    }
                }
            };
            tokio::time::sleep(SHORTEST_PAUSE).await;
            if let Ok(Some(stages)) = tokio::time::timeout(pause, signals.next()).await {
                self.stage = stages
                    .into_iter()
                    .flatten()
                    .next_back()
                    .unwrap_or(self.stage);
            }
        }
    }

    fn interval(&self) -> Duration {
        let has_explicit_rules = self.installation.iter().any(|it| it.explicit_rules);
        let discovery = has_explicit_rules.then_some(DISCOVERY_INTERVAL);
        let repair = self.backoff.remaining(Instant::now());
        let others = discovery.into_iter().chain(repair);
        others.fold(self.renewal_interval(), Duration::min)
    }

    fn renewal_interval(&self) -> Duration {
        if !self.status.presented.is_valid() {
            return PAUSE_AFTER_FAILURE;
        }
        let Source::Own(lifetimes) = &self.source else {
            return Duration::from_secs(30);
        };
        let left = self
            .status
            .presented
            .not_after()
            .map_or(0, |end| end - pki::now());
        lifetimes
            .settling()
            .min(Duration::from_secs(left.unsigned_abs().max(4) / 4))
    }

    async fn round(&mut self) -> Result<(), Failure> {
        // Read first: writing it at this version then proves that what follows was not stale.
        let registration = absent_if_forbidden(Registration::read(&self.cluster).await)?;
        let config_map = absent_if_forbidden(Installation::config_map(&self.cluster).await)?;
        let entry_count = registration.as_ref().map_or(0, |live| live.entries().len());
        self.status.metrics.entries.set(entry_count as i64);
        let stored = Stored::new(registration, config_map);
        let followed = self.follow_settings(&stored);
        if self.settings.is_none() {
            return followed;
        }
        let restored = self.restore_settings(&stored).await;
        let Stored {
            registration,
            live: config_map,
            ..
        } = stored;
        let renewed = match self.source {
            Source::Own(lifetimes) if registration.is_some() || config_map.is_some() => {
                self.renew(lifetimes, registration.as_ref()).await
            }
            _ => Ok(()),
        };
        // A certificate that works stays until the next one's CA is in the `caBundle`.
        if !self.status.presented.is_valid() {
            self.present();
        }
        let is_second =
            (registration.as_ref()).is_some_and(|live| self.awaits_the_first_server(live));
        let registered = match registration {
            Some(live) if renewed.is_ok() => self.register(live).await,
            _ => Ok(()),
        };
        self.present();
        let lost_race = registered.as_ref().is_err_and(ApiError::is_conflict);
        if self.stage >= Stage::Answering
            && self.status.presented.is_valid()
            && !lost_race
            && !is_second
        {
            self.status.set_started();
        }
        followed
            .and(renewed)
            .and(registered.map_err(Failure::from))
            .and(restored)
    }

    fn present(&self) {
        if let Some(serving) = &self.keyring.serving {
            self.status.presented.set(serving);
        }
    }
}

/// A server with supplied files needs no rights to an installation.
fn absent_if_forbidden<T>(read: Result<Option<T>, ApiError>) -> Result<Option<T>, ApiError> {
    match read {
        Err(error) if error.is_forbidden() => Ok(None),
        read => read,
    }
}
