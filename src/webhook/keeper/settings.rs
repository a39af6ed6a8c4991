//! The keeper's part in the settings: following them, and restoring their ConfigMap.

use serde_json::json;

use super::{Keeper, Source};
use crate::{
    cluster::{Patch, Write},
    install::{Installation, Registration, Stored},
    model::{
        Failure, Kind, ObjectExt, Reason, SettingsLayer, Stub,
        names::{LABEL_KEY_ANNOTATION, SERVER_MANAGER, SETTINGS_CONFIG_MAP, SYSTEM_NAMESPACE},
    },
};

impl Keeper {
    /// An unreadable ConfigMap is an error, and the last good settings stay in force. A server that
    /// has just started takes those from the copy.
    pub(super) fn follow_settings(&mut self, stored: &Stored) -> Result<(), Failure> {
        let config_map = stored.with_key_in_force();
        let read = config_map.as_ref().map(Installation::stored_in).transpose();
        match &read {
            Ok(None) => {}
            Ok(Some(installation)) => {
                let key = installation.settings.clone().resolve().label_key;
                self.installation = Some(installation.clone());
                self.config_map = config_map.map(|mut config_map| {
                    config_map.put(&["metadata", "annotations", LABEL_KEY_ANNOTATION], key);
                    config_map
                });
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
        read?;
        match stored.unconfirmed_key() {
            Some(problem) => Err(Failure::new(
                Reason::Invalid,
                format!("{problem}: run `earmark doctor`"),
            )),
            None => Ok(()),
        }
    }

    pub(super) async fn restore_settings(&self, stored: &Stored) -> Result<(), Failure> {
        if stored.recovered.is_some() {
            stored.restore(&self.cluster, SERVER_MANAGER).await?;
            tracing::warn!(
                "ConfigMap {SYSTEM_NAMESPACE}/{SETTINGS_CONFIG_MAP} was deleted or emptied: restored it from its copy on the registration"
            );
            return Ok(());
        }
        self.note_label_key(stored).await
    }

    /// Writes the label key in force on the ConfigMap, where every command reads it.
    async fn note_label_key(&self, stored: &Stored) -> Result<(), Failure> {
        let key = (self.config_map.as_ref()).and_then(|own| own.annotation(LABEL_KEY_ANNOTATION));
        let stale = stored
            .live
            .as_ref()
            .filter(|live| live.annotation(LABEL_KEY_ANNOTATION) != key);
        let (Some(key), Some(live)) = (key, stale) else {
            return Ok(());
        };
        let version = live.text("/metadata/resourceVersion");
        let patch = json!({"metadata": {"resourceVersion": version, "annotations": {LABEL_KEY_ANNOTATION: key}}});
        let (config_maps, name) = (Kind::ConfigMap.resource(), SETTINGS_CONFIG_MAP);
        let (patch, write) = (Patch::Merge(&patch), Write::by(SERVER_MANAGER));
        match (self
            .cluster
            .patch::<Stub>(config_maps, SYSTEM_NAMESPACE, name, patch, write))
        .await
        {
            // A server with supplied files needs no rights to an installation.
            Err(error) if !error.is_forbidden() => Err(error.into()),
            _ => Ok(()),
        }
    }
}

fn copied_installation(registration: &Registration) -> Option<Installation> {
    Installation::stored_in(&registration.recover(None)?).ok()
}
