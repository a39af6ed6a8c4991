//! The MutatingWebhookConfiguration as it stands in the cluster. It is only ever replaced, at the
//! version that was read, so nothing here can bring back one that was deleted.
//!
//! A server that writes entries seals them with their digest. Other servers leave sealed entries
//! alone, even if they would have written others, and rewrite those that are not.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::{
    cluster::{ApiError, Cluster, SettingsCopy, Write},
    model::{
        Kind, ObjectExt, Settings, Stub, hex_digest,
        names::{ALWAYS_EXEMPT_NAMESPACES, SERVER_MANAGER, WEBHOOK_CONFIGURATION},
    },
    pki::Certificate,
};

const SEAL: &str = "earmark.dev/entries-digest";
/// For the policy earmark-require, which cannot parse the copy of the settings.
const EXEMPT: &str = "earmark.dev/exempt";
const SEAL_PATH: [&str; 3] = ["metadata", "annotations", SEAL];
const BUNDLE_PATH: [&str; 2] = ["clientConfig", "caBundle"];

#[derive(Clone, Debug, PartialEq)]
pub struct Registration(Value);

impl Registration {
    pub async fn read(cluster: &Cluster) -> Result<Option<Self>, ApiError> {
        Ok(cluster
            .get(Kind::MutatingWebhooks.resource(), "", WEBHOOK_CONFIGURATION)
            .await?
            .map(Self))
    }

    /// Returns it as stored, with the API server's defaults.
    pub async fn write(&self, cluster: &Cluster, write: Write<'_>) -> Result<Self, ApiError> {
        cluster
            .replace(Kind::MutatingWebhooks.resource(), &self.0, write)
            .await
            .map(Self)
    }

    /// A dry run of creating it with these entries.
    pub async fn try_creating(
        cluster: &Cluster,
        entries: Vec<Value>,
        manager: &str,
    ) -> Result<(), ApiError> {
        let object = json!({"metadata": {"name": WEBHOOK_CONFIGURATION}, "webhooks": entries});
        let write = Write::by(manager).dry_run(true);
        let created = cluster.create::<Stub>(Kind::MutatingWebhooks.resource(), &object, write);
        created.await.map(drop)
    }

    pub fn with_copy_of(mut self, config_map: &Value) -> Self {
        let path = ["metadata", "annotations", SettingsCopy::ANNOTATION];
        self.0.put(&path, SettingsCopy::of(config_map));
        if let Ok(settings) = Cluster::settings_in(config_map) {
            (self.0).put(
                &["metadata", "annotations", EXEMPT],
                exemptions(&settings.resolve()),
            );
        }
        self
    }

    /// The settings ConfigMap from its copy, if `live` is gone or has lost its settings.
    pub fn recover(&self, live: Option<&Value>) -> Option<Value> {
        SettingsCopy::recover(&self.0, live)
    }

    /// A settings ConfigMap with the label key that the entries show.
    pub fn label_key_alone(&self) -> Option<Value> {
        SettingsCopy::from_entries(&self.0)
    }

    pub fn entries(&self) -> &[Value] {
        self.0.items("/webhooks")
    }

    pub fn with_entries(mut self, entries: Vec<Value>) -> Self {
        self.0.put(&["webhooks"], entries);
        self
    }

    /// The first entry's `clientConfig`.
    pub fn client_config(&self) -> Option<&Value> {
        self.entries().first()?.get("clientConfig")
    }

    pub fn calls_the_service(&self) -> bool {
        (self.client_config()).is_some_and(|config| config.get("service").is_some())
    }

    /// Whether any write is refused for want of an answer.
    pub fn fails_closed(&self) -> bool {
        (self.entries().iter()).any(|entry| entry["failurePolicy"] == "Fail")
    }

    /// The field manager that wrote last, other than a server. One that only removed fields leaves
    /// no trace.
    pub fn last_manager(&self) -> Option<&str> {
        let managers = self.0.items("/metadata/managedFields").iter();
        let last = managers.max_by_key(|manager| manager.text("/time"))?;
        Some(last.text("/manager")).filter(|manager| *manager != SERVER_MANAGER)
    }

    /// The CAs that every entry trusts.
    pub fn trusted(&self) -> Vec<Certificate> {
        let bundles = self.entries().iter().map(|entry| {
            let pem = BASE64_STANDARD.decode(entry.text("/clientConfig/caBundle"));
            Certificate::all_in(&pem.unwrap_or_default())
        });
        let common = bundles.reduce(|mut common, bundle| {
            common.retain(|authority| bundle.contains(authority));
            common
        });
        common.unwrap_or_default()
    }

    /// Leaves a bundle's text alone if it already says the same.
    pub fn trusting(self, authorities: &[Certificate]) -> Self {
        if self.entries().is_empty() || self.trusted() == authorities {
            return self;
        }
        let bundle = BASE64_STANDARD.encode(Certificate::to_pem(authorities));
        let mut entries = self.entries().to_vec();
        for entry in &mut entries {
            entry.put(&BUNDLE_PATH, bundle.as_str());
        }
        self.with_entries(entries)
    }

    /// Whether cert-manager is asked to keep the `caBundle`.
    pub fn is_injected(&self) -> bool {
        [
            "cert-manager.io/inject-ca-from",
            "cert-manager.io/inject-ca-from-secret",
        ]
        .iter()
        .any(|key| self.0.annotation(key).is_some())
    }

    /// Of the entries, apart from their `caBundle`.
    pub fn digest(&self) -> String {
        let mut entries = self.entries().to_vec();
        for entry in &mut entries {
            entry.take_out(&BUNDLE_PATH);
        }
        hex_digest(Value::from(entries).to_string().as_bytes(), 16)
    }

    pub fn is_sealed(&self) -> bool {
        self.0.annotation(SEAL) == Some(&self.digest())
    }

    pub fn sealed(mut self) -> Self {
        let digest = self.digest();
        self.0.put(&SEAL_PATH, digest);
        self
    }

    pub fn unsealed(mut self) -> Self {
        self.0.take_out(&SEAL_PATH);
        self
    }
}

/// A line for each namespace, kind and identity of which no ID is required.
fn exemptions(settings: &Settings) -> String {
    let mut lines = Vec::from(ALWAYS_EXEMPT_NAMESPACES.map(|name| format!("namespace {name}")));
    lines.extend((settings.exempt_namespaces.iter()).map(|name| format!("namespace {name}")));
    lines.extend(
        (settings.ignored_kinds.iter()).map(|kind| format!("kind {}/{}", kind.group, kind.kind)),
    );
    lines.extend((settings.control_plane_identities.iter()).map(|name| format!("identity {name}")));
    lines.join("\n")
}
