//! Which kinds the cluster serves, from aggregated discovery: two requests, whatever is installed.

use serde::Deserialize;

use super::{ApiError, Cluster};
use crate::model::{Catalog, Reason, Resource};

const AGGREGATED: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList";

impl Cluster {
    pub async fn discover(&self) -> Result<Catalog, ApiError> {
        let (core, named) = futures::try_join!(self.groups("/api"), self.groups("/apis"))?;
        let mut catalog = Catalog::default();
        for group in core.into_iter().chain(named) {
            for version in group.versions {
                if version.freshness == "Stale" {
                    catalog.add_group_down(group.metadata.name.clone());
                    continue;
                }
                let api_version = match group.metadata.name.as_str() {
                    "" => version.version,
                    name => format!("{name}/{}", version.version),
                };
                for served in version.resources {
                    // An entry without a kind only holds subresources.
                    let Some(Named { kind, .. }) =
                        served.response_kind.filter(|named| !named.kind.is_empty())
                    else {
                        continue;
                    };
                    catalog.add(Resource {
                        has_status_subresource: (served.subresources.iter())
                            .any(|one| one.subresource == "status"),
                        short_names: served.short_names,
                        verbs: served.verbs.unwrap_or_default(),
                        ..Resource::new(
                            &api_version,
                            &kind,
                            &served.resource,
                            served.scope == "Namespaced",
                        )
                    });
                }
            }
        }
        Ok(catalog)
    }

    /// An older server refuses the form, or answers in its own, which has no `items`.
    async fn groups(&self, path: &str) -> Result<Vec<Group>, ApiError> {
        let groups = match self.get_path(path.into(), AGGREGATED).await {
            Err(error) if error.code == Some(406) => None,
            reply => reply?.parse::<Groups>()?.items,
        };
        let message = "the API server is too old: earmark needs aggregated discovery, which Kubernetes has since 1.30. `kubectl version` shows the server's";
        groups.ok_or_else(|| ApiError::local(Reason::Invalid, message.into()))
    }
}

/// kube's types for this refuse `"verbs": null`, which Go writes for an entry without verbs.
#[derive(Deserialize)]
struct Groups {
    items: Option<Vec<Group>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Group {
    metadata: Named,
    versions: Vec<Version>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Named {
    name: String,
    kind: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Version {
    version: String,
    freshness: String,
    resources: Vec<Served>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Served {
    resource: String,
    response_kind: Option<Named>,
    scope: String,
    short_names: Vec<String>,
    verbs: Option<Vec<String>>,
    subresources: Vec<Subresource>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Subresource {
    subresource: String,
}
