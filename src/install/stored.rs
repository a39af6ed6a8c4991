//! What a cluster has stored about its installation: the settings ConfigMap, and the registration
//! with its copy of that.

use serde_json::{Value, json};

use super::{Installation, Registration};
use crate::{
    cluster::{ApiError, Cluster, Patch, Write},
    model::{
        Kind, ObjectExt, Stub,
        names::{LABEL_KEY_ANNOTATION, SETTINGS_CONFIG_MAP, SYSTEM_NAMESPACE},
    },
};

/// No object has this version. A server-side apply that names it creates, and never overwrites.
const ABSENT: &str = "1";

#[derive(Debug, Default)]
pub struct Stored {
    pub registration: Option<Registration>,
    /// The ConfigMap as it is in the cluster.
    pub live: Option<Value>,
    /// The ConfigMap as it should be, if it is gone or has lost its settings.
    pub recovered: Option<Value>,
}

impl Stored {
    pub async fn read(cluster: &Cluster) -> Result<Self, ApiError> {
        // First: writing it at this version then proves that the settings were not stale.
        let registration = Registration::read(cluster).await?;
        let live = Installation::config_map(cluster).await?;
        Ok(Self::new(registration, live))
    }

    pub fn new(registration: Option<Registration>, live: Option<Value>) -> Self {
        let recovered = (registration.as_ref()).and_then(|holder| holder.recover(live.as_ref()));
        Self {
            registration,
            live,
            recovered,
        }
    }

    /// The ConfigMap that is in force.
    pub fn config_map(&self) -> Option<&Value> {
        self.recovered.as_ref().or(self.live.as_ref())
    }

    /// The same, with the label key in force. One that was made anew learns that from the copy.
    pub fn with_key_in_force(&self) -> Option<Value> {
        let mut config_map = self.config_map()?.clone();
        let copy = (self.registration.as_ref()).and_then(|holder| holder.recover(None));
        if config_map.annotation(LABEL_KEY_ANNOTATION).is_none()
            && let Some(Ok(copied)) = copy.as_ref().map(Cluster::settings_in)
        {
            let path = ["metadata", "annotations", LABEL_KEY_ANNOTATION];
            config_map.put(&path, copied.resolve().label_key);
        }
        Some(config_map)
    }

    /// What is wrong, if the settings name a label key that nobody has confirmed.
    pub fn unconfirmed_key(&self) -> Option<String> {
        let config_map = self.with_key_in_force()?;
        let written = Cluster::settings_as_written(&config_map)
            .ok()?
            .resolve()
            .label_key;
        let in_force = Cluster::settings_in(&config_map).ok()?.resolve().label_key;
        (written != in_force).then(|| {
            format!("the settings change the label key to {written}, but nobody confirmed that, so it stays {in_force}")
        })
    }

    /// Writes a recovered ConfigMap back. It is a conflict if someone else wrote one meanwhile.
    pub async fn restore(&self, cluster: &Cluster, manager: &str) -> Result<(), ApiError> {
        let Some(recovered) = &self.recovered else {
            return Ok(());
        };
        let (config_maps, write) = (Kind::ConfigMap.resource(), Write::by(manager));
        let restored = in_place_of(recovered, self.live.as_ref());
        cluster.apply::<Stub>(config_maps, &restored, write).await?;
        // Owning the values would make Helm's next change of one a conflict. An empty list of
        // managers would too, since the API server then invents one that owns everything.
        let disowned = json!({"metadata": {"managedFields": [{
            "manager": manager, "operation": "Update", "apiVersion": "v1",
            "fieldsType": "FieldsV1", "fieldsV1": {"f:data": {}},
        }]}});
        let (name, patch) = (SETTINGS_CONFIG_MAP, Patch::Merge(&disowned));
        cluster
            .patch::<Stub>(config_maps, SYSTEM_NAMESPACE, name, patch, write)
            .await
            .map(drop)
    }
}

/// The object, for a server-side apply that fails unless `live` is still what the cluster has.
pub(super) fn in_place_of(object: &Value, live: Option<&Value>) -> Value {
    let version = live.map_or(ABSENT, |live| live.text("/metadata/resourceVersion"));
    let mut object = object.clone();
    object.put(&["metadata", "resourceVersion"], version);
    object
}
