//! The stored settings. They live in a ConfigMap, and the registration holds a copy of that, so
//! that deleting the ConfigMap or its namespace does not change the label key.

use serde_json::{Value, json};

use super::{ApiError, Cluster};
use crate::model::{
    Failure, Kind, ObjectExt, Reason, Resource, SettingsLayer, check_label_key,
    names::{
        DEFAULT_LABEL_KEY, LABEL_KEY_ANNOTATION, LAST_APPLIED_ANNOTATION, SETTINGS_CONFIG_MAP,
        SETTINGS_KEY, SYSTEM_NAMESPACE, WEBHOOK_CONFIGURATION,
    },
};

impl Cluster {
    /// The settings that `install` stored. Every authenticated user may read them, so absent or
    /// forbidden means that earmark is not installed.
    pub async fn stored_settings(&self) -> Result<Option<SettingsLayer>, Failure> {
        // Reading both at once saves a round trip where earmark is not installed.
        let (config_map, registration) = futures::join!(
            self.get_if_allowed(Kind::ConfigMap.resource(), SETTINGS_CONFIG_MAP),
            self.get_if_allowed(Kind::MutatingWebhooks.resource(), WEBHOOK_CONFIGURATION),
        );
        let config_map = config_map?;
        if let Some(config_map) = config_map.as_ref().filter(|live| has_settings(live)) {
            return Self::settings_in(config_map).map(Some);
        }
        let registration = registration?.unwrap_or_default();
        SettingsCopy::recover(&registration, config_map.as_ref())
            .or(config_map)
            .or_else(|| SettingsCopy::from_entries(&registration))
            .as_ref()
            .map(Self::settings_in)
            .transpose()
    }

    /// The settings in the ConfigMap that stores them. A rollback or a sync can change the label key
    /// by accident, so the key in force stays unless the ConfigMap names it as the one to replace.
    pub fn settings_in(config_map: &Value) -> Result<SettingsLayer, Failure> {
        let mut layer = Self::settings_as_written(config_map)?;
        let written = layer.label_key.as_deref().unwrap_or(DEFAULT_LABEL_KEY);
        if let Some(in_force) = config_map.annotation(LABEL_KEY_ANNOTATION)
            && in_force != written
            && !(config_map.text("/data/replaceLabelKey").split(' ')).any(|key| key == in_force)
            && check_label_key(in_force).is_ok()
        {
            layer.label_key = Some(in_force.to_owned());
        }
        Ok(layer)
    }

    pub fn settings_as_written(config_map: &Value) -> Result<SettingsLayer, Failure> {
        let text = config_map["data"][SETTINGS_KEY].as_str().unwrap_or("{}");
        serde_json::from_str::<SettingsLayer>(text)
            .map_err(|error| error.to_string())
            .and_then(|layer| layer.check().map(|()| layer))
            .map_err(|cause| {
                Failure::new(
                    Reason::Invalid,
                    format!(
                        "cannot read the settings in ConfigMap {SYSTEM_NAMESPACE}/{SETTINGS_CONFIG_MAP}: {cause}. Correct them, or upgrade earmark if a newer one wrote them"
                    ),
                )
            })
    }

    async fn get_if_allowed(
        &self,
        resource: &Resource,
        name: &str,
    ) -> Result<Option<Value>, ApiError> {
        match self.get(resource, SYSTEM_NAMESPACE, name).await {
            Err(error) if error.is_forbidden() => Ok(None),
            read => read,
        }
    }
}

/// The settings ConfigMap's data, labels and annotations, as JSON on the registration.
pub struct SettingsCopy;

impl SettingsCopy {
    pub const ANNOTATION: &str = "earmark.dev/settings-copy";

    pub fn of(config_map: &Value) -> String {
        let mut copy = content(config_map);
        copy.take_out(&["metadata", "annotations", LAST_APPLIED_ANNOTATION]);
        copy.to_string()
    }

    /// The ConfigMap as it should be, if `live` is gone or has lost its settings. Applying the
    /// manifests after a deletion makes one that is empty.
    pub fn recover(registration: &Value, live: Option<&Value>) -> Option<Value> {
        let copy: Value = serde_json::from_str(registration.annotation(Self::ANNOTATION)?).ok()?;
        if live.is_some_and(|live| has_settings(live) || !has_settings(&copy)) {
            return None;
        }
        let mut recovered = empty_config_map();
        for source in [Some(&copy), live].into_iter().flatten() {
            json_patch::merge(&mut recovered, &content(source));
        }
        Some(recovered)
    }

    /// For a registration with no copy: a ConfigMap with only the label key, which the entries for
    /// updates select.
    pub fn from_entries(registration: &Value) -> Option<Value> {
        let key = (registration.items("/webhooks").iter())
            .filter(|entry| entry.text("/rules/0/operations/0") == "UPDATE")
            .find_map(|entry| entry.pointer("/objectSelector/matchExpressions/0/key"))?;
        let mut config_map = empty_config_map();
        config_map.put(
            &["data", SETTINGS_KEY],
            json!({"labelKey": key}).to_string(),
        );
        Some(config_map)
    }
}

fn has_settings(config_map: &Value) -> bool {
    config_map["data"][SETTINGS_KEY].is_string()
}

fn content(config_map: &Value) -> Value {
    let mut content = json!({});
    for path in [
        &["metadata", "labels"][..],
        &["metadata", "annotations"],
        &["data"],
    ] {
        let part = path.iter().fold(config_map, |parent, key| &parent[key]);
        if part.is_object() {
            content.put(path, part.clone());
        }
    }
    content
}

fn empty_config_map() -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {
        "name": SETTINGS_CONFIG_MAP, "namespace": SYSTEM_NAMESPACE,
    }})
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_lost_settings_are_recovered() {
        let holding = |data: Value| json!({"metadata": {"labels": {"a": "b"}}, "data": data});
        let recovered = |copied: &Value, live: Option<&Value>| {
            let annotations = json!({SettingsCopy::ANNOTATION: SettingsCopy::of(copied)});
            SettingsCopy::recover(&json!({"metadata": {"annotations": annotations}}), live)
                .as_ref()
                .map(content)
        };
        let full = holding(json!({SETTINGS_KEY: "{}", "failOpen": "true"}));
        let (empty, other) = (json!({}), holding(json!({"failOpen": "false"})));
        assert_eq!(recovered(&full, None), Some(full.clone()));
        assert_eq!(recovered(&other, None), Some(other.clone()));
        assert_eq!(recovered(&full, Some(&empty)), Some(full.clone()));
        assert_eq!(
            recovered(&full, Some(&other)),
            Some(holding(json!({SETTINGS_KEY: "{}", "failOpen": "false"})))
        );
        assert_eq!(recovered(&other, Some(&empty)), None);
        assert_eq!(recovered(&other, Some(&full)), None);
        assert_eq!(SettingsCopy::recover(&Value::Null, None), None);
    }
}
