//! The switch that `earmark bind cluster --auto` sets: a label on the settings ConfigMap. Every user
//! may read it there, and neither `install` nor a chart's upgrade writes it.

use serde_json::Value;

use super::{ApiError, Cluster};
use crate::model::{
    ClusterMode, Kind, ObjectExt,
    names::{AUTO_LABEL, FALLBACK_LABEL, SETTINGS_CONFIG_MAP, SYSTEM_NAMESPACE},
};

impl Cluster {
    /// All off if earmark is not installed.
    pub async fn cluster_mode(&self) -> Result<ClusterMode, ApiError> {
        let config_maps = Kind::ConfigMap.resource();
        let read = self.get::<Value>(config_maps, SYSTEM_NAMESPACE, SETTINGS_CONFIG_MAP);
        match read.await {
            Err(error) if error.is_forbidden() => Ok(ClusterMode::default()),
            read => Ok(Self::cluster_mode_in(&read?.unwrap_or_default())),
        }
    }

    /// The same from the ConfigMap that stores the settings.
    pub fn cluster_mode_in(config_map: &Value) -> ClusterMode {
        let is_on = |label| config_map.label(label) == Some("true");
        ClusterMode {
            auto: is_on(AUTO_LABEL),
            fallback: is_on(AUTO_LABEL) && is_on(FALLBACK_LABEL),
        }
    }
}
