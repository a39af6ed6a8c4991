//! Dry-run creates, which show what the API server and the webhook believe.

use std::time::Duration;

use serde_json::json;
use tokio::time::{Instant, sleep};

use crate::{
    cluster::{Cluster, Write},
    model::{Failure, Kind, Metadata, Reason, Resource, Settings, Stub},
    tag::{self, NamespaceMode, PROBE_MANAGER},
};

const PAUSE: Duration = Duration::from_millis(25);
/// Successive calls may reach different replicas of the webhook.
const SUCCESSES_IN_A_ROW: usize = 4;

pub struct Probe<'a> {
    pub cluster: &'a Cluster,
    pub settings: &'a Settings,
    /// Empty for the cluster scope.
    pub namespace: &'a str,
    pub deadline: Instant,
}

pub enum Proof {
    Seen,
    /// Dry runs are not allowed, for this reason.
    Unavailable(String),
}

/// A namespaced kind that the webhook tags, and whose objects need no content.
pub fn probed_kind(settings: &Settings) -> Option<&'static Resource> {
    first_taggable(&[Kind::ConfigMap, Kind::Secret], settings)
}

fn first_taggable(kinds: &[Kind], settings: &Settings) -> Option<&'static Resource> {
    let mut resources = kinds.iter().map(|kind| &**kind.resource());
    resources.find(|resource| tag::is_taggable(&resource.kind, settings))
}

impl Probe<'_> {
    /// Tries until dry runs show that the mode is no longer `before` but `after`.
    pub async fn confirm(
        &self,
        before: &NamespaceMode,
        after: &NamespaceMode,
    ) -> Result<Proof, Failure> {
        let resource = match self.namespace {
            "" => first_taggable(&[Kind::ClusterRole], self.settings),
            _ => probed_kind(self.settings),
        };
        let Some(resource) = resource else {
            let reason = "the settings ignore the kinds that it would create";
            return Ok(Proof::Unavailable(reason.into()));
        };
        // Marked as Helm would, for auto mode.
        let release_namespace = Some(self.namespace).filter(|name| !name.is_empty());
        let mut object = json!({"metadata": {
            "generateName": "earmark-probe-",
            "namespace": self.namespace,
            "annotations": {
                "meta.helm.sh/release-name": PROBE_MANAGER,
                "meta.helm.sh/release-namespace": release_namespace.unwrap_or(PROBE_MANAGER),
            },
        }});
        // Only a create without marks shows that the fallback has begun.
        if after.fallback && !before.fallback && !self.namespace.is_empty() {
            object["metadata"]["annotations"] = json!({});
        }
        let metadata = Metadata::of(&object);
        let former = tag::expected_id(
            &resource.kind,
            &metadata,
            &Default::default(),
            before,
            self.settings,
        );
        let former = former.as_ref().map(|(id, _)| id.as_str());
        // Without a binding, the caller's own claim may decide, so any ID but the old one will do.
        let is_right = |id: Option<&str>| match (&after.binding, after.auto) {
            (Some(bound), _) => id == Some(bound.as_str()),
            (None, true) => id.is_some() && id != before.binding.as_deref(),
            (None, false) => id.is_none() || id != former,
        };

        let write = Write::by(PROBE_MANAGER).dry_run(true);
        let mut successes = 0;
        while successes < SUCCESSES_IN_A_ROW {
            let seen = match (self.cluster.create::<Stub>(resource, &object, write)).await {
                Ok(created) => match created.metadata.label(&self.settings.label_key) {
                    id if is_right(id) => {
                        successes += 1;
                        continue;
                    }
                    Some(id) => format!("came back with the ID {id:?}"),
                    None => "came back without the label".to_owned(),
                },
                Err(error) if error.code.is_some_and(|code| code < 500 && code != 429) => {
                    return Ok(Proof::Unavailable(error.message));
                }
                Err(error) => format!("failed ({error})"),
            };
            if Instant::now() >= self.deadline {
                let message = format!("the last dry run {seen}");
                return Err(Failure::new(Reason::Timeout, message));
            }
            successes = 0;
            sleep(PAUSE).await;
        }
        Ok(Proof::Seen)
    }
}
