//! The keeper's part in the settings: following them, and restoring their ConfigMap.

use super::{Keeper, Source};
use crate::{
    install::{Installation, Registration, Stored},
    model::{
        Failure, Reason, SettingsLayer,
        names::{SERVER_MANAGER, SETTINGS_CONFIG_MAP, SYSTEM_NAMESPACE},
    },
};

impl Keeper {
    /// An unreadable ConfigMap is an error, and the last good settings stay in force. A server that
    /// has just started takes those from the copy.
    pub(super) fn follow_settings(&mut self, stored: &Stored) -> Result<(), Failure> {
        let read = stored.config_map().map(Installation::stored_in).transpose();
        match &read {
            Ok(None) => {}
            Ok(installation) => {
                self.installation = installation.clone();
                self.config_map = stored.config_map().cloned();
            }
            Err(_) if self.installation.is_some() => {}
            Err(error) => {
                let copy = stored.registration.as_ref().and_then(copied_installation);
                self.installation = Some(copy.ok_or_else(|| error.clone())?);
            }
        }
        let mode = self.installation.as_ref().map(|own| own.cluster_mode);
        self.reviewer.set_cluster_mode(mode.unwrap_or_default());
        let layer = match (&self.installation, &self.source) {
            (Some(installation), _) => installation.settings.clone(),
            (None, Source::Supplied(_)) => SettingsLayer::default(),
            (None, Source::Own(_)) => {
                return Err(Failure::refusal(
                    Reason::NotFound,
                    format!(
                        "earmark is not installed (ConfigMap {SYSTEM_NAMESPACE}/{SETTINGS_CONFIG_MAP} is missing): run `earmark install`, or pass --tls-cert and --tls-key to serve without that"
                    ),
                ));
            }
        };
        let settings = self.given.clone().over(layer).resolve();
        if self.settings.as_ref() != Some(&settings) {
            let old_key = self.settings.as_ref().map(|old| &old.label_key);
            if let Some(old_key) = old_key.filter(|old_key| **old_key != settings.label_key) {
                tracing::warn!(
                    old_key,
                    label_key = settings.label_key,
                    "the label key changed: objects with the old one belong to no instance now"
                );
            }
            tracing::info!(
                label_key = settings.label_key,
                installed = self.installation.is_some(),
                "settings loaded"
            );
            self.reviewer.set_settings(settings.clone());
            self.status.set_configured();
            self.settings = Some(settings);
        }
        read.map(drop)
    }

    pub(super) async fn restore_settings(&self, stored: &Stored) -> Result<(), Failure> {
        if stored.recovered.is_some() {
            stored.restore(&self.cluster, SERVER_MANAGER).await?;
            tracing::warn!(
                "ConfigMap {SYSTEM_NAMESPACE}/{SETTINGS_CONFIG_MAP} was deleted or emptied: restored it from its copy on the registration"
            );
        }
        Ok(())
    }
}

fn copied_installation(registration: &Registration) -> Option<Installation> {
    Installation::stored_in(&registration.recover(None)?).ok()
}
