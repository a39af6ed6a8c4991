//! The keeper's part in the registration: its entries, its `caBundle` and its copy of the settings.

use serde_json::Value;
use tokio::time::Instant;

use super::{Keeper, signals::Stage};
use crate::{
    cluster::{ApiError, SettingsCopy, Write},
    install::Registration,
    model::names::SERVER_MANAGER,
    pki::Certificate,
};

/// What this server wants in the registration. If it has to write although that has not changed,
/// something else undid its work.
#[derive(PartialEq)]
pub struct Wanted {
    /// None until the API server can reach this server.
    entries: Option<Vec<Value>>,
    authorities: Vec<Certificate>,
    copy: Option<String>,
}

impl Keeper {
    pub(super) async fn register(&mut self, live: Registration) -> Result<(), ApiError> {
        let Some(wanted) = self.wanted(&live).await? else {
            return Ok(());
        };
        let is_news = |entries: &&Vec<Value>| {
            (self.asserted.as_ref()).is_none_or(|(asserted, _)| asserted != *entries)
        };
        let to_assert = (wanted.entries.as_ref()).filter(|new| is_news(new) || !live.is_sealed());
        let mut next = live.clone().trusting(&wanted.authorities);
        if let Some(config_map) = &self.config_map {
            next = next.with_copy_of(config_map);
        }
        let is_repair =
            self.registered.as_ref() == Some(&wanted) && (to_assert.is_some() || next != live);
        if is_repair && !self.may_repair(&live, &next) {
            return Ok(());
        }

        let write = Write::by(SERVER_MANAGER);
        if let Some(entries) = to_assert {
            // The digest must cover the defaults that the API server will add.
            let proposed = live.clone().with_entries(entries.clone());
            let defaulted = proposed.write(&self.cluster, write.dry_run(true)).await?;
            if defaulted.digest() != live.digest() {
                next = next.with_entries(defaulted.entries().to_vec());
            }
            next = next.sealed().trusting(&wanted.authorities);
        }
        if next != live {
            next.write(&self.cluster, write).await?;
            self.status.metrics.entries.set(next.entries().len() as i64);
            tracing::info!(
                entries = next.entries().len(),
                trusted_cas = wanted.authorities.len(),
                fail_open = !next.fails_closed(),
                "updated the registration"
            );
            if wanted.authorities.is_empty() && !live.is_injected() {
                tracing::warn!(
                    "the caBundle is empty: pass --tls-ca, or put ca.crt beside the certificate"
                );
            }
        }
        if let Some(entries) = to_assert {
            self.asserted = Some((entries.clone(), next.digest()));
        }
        self.registered = Some(wanted);
        Ok(())
    }

    /// Unseals this server's entries as it stops, so that the servers that stay put theirs in.
    pub async fn hand_over(&self) -> Result<(), ApiError> {
        let Some((_, digest)) = &self.asserted else {
            return Ok(());
        };
        match Registration::read(&self.cluster).await? {
            Some(live) if live.digest() == *digest => live
                .unsealed()
                .write(&self.cluster, Write::by(SERVER_MANAGER))
                .await
                .map(drop),
            _ => Ok(()),
        }
    }

    /// Whether the API server's calls can be expected to reach a server.
    fn is_routed(&self, live: &Registration) -> bool {
        let Some(installation) = &self.installation else {
            return true;
        };
        let is_final = live.fails_closed() || installation.fail_open || live.trusted().is_empty();
        self.stage >= Stage::Routed
            || installation.url.is_some()
            || (live.calls_the_service() && is_final)
    }

    /// Whether another server has written the first entries, and is still waiting for its Service.
    /// This one turns ready only after that, so that whoever waits for both finds tagging begun.
    pub(super) fn awaits_the_first_server(&self, live: &Registration) -> bool {
        self.asserted.is_none() && live.calls_the_service() && !self.is_routed(live)
    }

    async fn wanted(&self, live: &Registration) -> Result<Option<Wanted>, ApiError> {
        let (Some(installation), Some(settings)) = (&self.installation, &self.settings) else {
            return Ok(None);
        };
        let authorities = self.authorities(live);
        let has_ca = !authorities.is_empty();
        let is_routed = self.is_routed(live);
        // Until a Service leads to a server, the first entries must not be able to block a write.
        let is_first = live.entries().is_empty();
        let mut entries = None;
        if self.stage >= Stage::Answering
            && (is_routed || is_first)
            && self.status.presented.is_valid()
        {
            let target = installation.client_config();
            let made = installation.entries(&self.cluster, settings, &target, has_ca && is_routed);
            entries = Some(made.await?);
        }
        Ok(Some(Wanted {
            entries,
            authorities,
            copy: self.config_map.as_ref().map(SettingsCopy::of),
        }))
    }

    /// Whether to undo someone's change now. `next` is `live` with the CAs and the copy mended.
    fn may_repair(&mut self, live: &Registration, next: &Registration) -> bool {
        let now = Instant::now();
        if self.backoff.remaining(now).is_some() {
            return false;
        }
        let pause = self.backoff.note_repair(now);
        let has_own_entries = (self.asserted.iter()).any(|(_, digest)| *digest == live.digest());
        let is_hand_over = has_own_entries && next == live && pause.is_zero();
        if !is_hand_over {
            self.status.metrics.registration_resets.inc();
        }
        if !pause.is_zero() {
            tracing::warn!(
                by = live.last_manager(),
                pause_seconds = pause.as_secs(),
                "something else keeps resetting the registration; mending it, then backing off. Have it leave the field `webhooks` alone"
            );
        } else if !is_hand_over {
            tracing::info!(
                by = live.last_manager(),
                "something else changed the registration; mending it"
            );
        }
        true
    }
}
