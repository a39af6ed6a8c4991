//! What `install` was told, as the settings ConfigMap holds it. The settings have one key, which every
//! command reads; what only `install` and the server need has keys of its own.

use std::{fmt, str::FromStr};

use serde_json::{Value, json};

use super::{entries::entries_under, rules};
use crate::{
    cluster::{ApiError, Cluster},
    model::{
        ClusterMode, Failure, ObjectExt, Reason, Resource, Settings, SettingsLayer,
        names::{SETTINGS_CONFIG_MAP, SETTINGS_KEY, SYSTEM_NAMESPACE},
    },
};

/// The name of the server's Deployment, Service and ServiceAccount.
pub const SERVER: &str = "earmark";
/// Also the Service's port, whichever the Pods have.
pub const DEFAULT_PORT: u16 = 8443;
pub const ADMIN_PORT: u16 = 8080;
const EVERY_USER: &str = "system:authenticated";
pub const REVIEW_PATH: &str = "/mutate";

#[derive(Clone, Debug, PartialEq)]
pub struct Installation {
    pub settings: SettingsLayer,
    /// Where the API server calls, if not at the Service.
    pub url: Option<WebhookUrl>,
    /// Where the Pods answer reviews.
    pub port: u16,
    pub fail_open: bool,
    pub explicit_rules: bool,
    /// Who may read the settings.
    pub readers_group: String,
    /// The label keys that these settings are confirmed to replace, with spaces between them.
    pub replace_label_key: String,
    /// Labels of the ConfigMap, which `bind cluster` writes and `install` only reads.
    pub cluster_mode: ClusterMode,
}

impl Default for Installation {
    fn default() -> Self {
        Self {
            settings: SettingsLayer::default(),
            url: None,
            port: DEFAULT_PORT,
            fail_open: false,
            explicit_rules: false,
            readers_group: EVERY_USER.to_owned(),
            replace_label_key: String::new(),
            cluster_mode: ClusterMode::default(),
        }
    }
}

impl Installation {
    pub async fn config_map(cluster: &Cluster) -> Result<Option<Value>, ApiError> {
        cluster
            .get(
                &Resource::config_maps(),
                SYSTEM_NAMESPACE,
                SETTINGS_CONFIG_MAP,
            )
            .await
    }

    pub fn stored_in(config_map: &Value) -> Result<Self, Failure> {
        let given = |pointer| Some(config_map.text(pointer)).filter(|text| !text.is_empty());
        let invalid = |cause: String| {
            Failure::new(Reason::Invalid, cause).about(format!(
                "ConfigMap {SYSTEM_NAMESPACE}/{SETTINGS_CONFIG_MAP}"
            ))
        };
        let url = given("/data/url").map(str::parse).transpose();
        let port = given("/data/port").map_or(Ok(DEFAULT_PORT), check_port);
        Ok(Self {
            settings: Cluster::settings_in(config_map)?,
            url: url.map_err(invalid)?,
            port: port.map_err(invalid)?,
            explicit_rules: config_map.text("/data/explicitRules") == "true",
            readers_group: given("/data/readersGroup").unwrap_or(EVERY_USER).to_owned(),
            replace_label_key: config_map.text("/data/replaceLabelKey").to_owned(),
            fail_open: config_map.text("/data/failOpen") == "true",
            cluster_mode: Cluster::cluster_mode_in(config_map),
        })
    }

    /// The ConfigMap's `data`. Every key is always there, so that writing it replaces all older values.
    pub fn data(&self) -> Value {
        json!({
            SETTINGS_KEY: format!("{:#}\n", json!(self.settings)),
            "url": self.url.as_ref().map_or_else(String::new, ToString::to_string),
            "failOpen": self.fail_open.to_string(),
            "port": self.port.to_string(),
            "readersGroup": self.readers_group,
            "replaceLabelKey": self.replace_label_key,
            "explicitRules": self.explicit_rules.to_string(),
        })
    }

    /// The entries for these settings. Calls cannot succeed before there is a CA, so until then
    /// they must not be able to block a write.
    pub async fn entries(
        &self,
        cluster: &Cluster,
        settings: &Settings,
        client_config: &Value,
        has_ca: bool,
    ) -> Result<Vec<Value>, ApiError> {
        let fail_open = self.fail_open || !has_ca;
        let entries = entries_under(settings, client_config, fail_open, self.cluster_mode);
        Ok(match self.explicit_rules {
            true => rules::explicit(entries, &cluster.discover().await?),
            false => entries,
        })
    }

    /// Apart from where they lead.
    pub fn has_same_entries(&self, other: &Self) -> bool {
        (&self.settings, self.fail_open, self.explicit_rules)
            == (&other.settings, other.fail_open, other.explicit_rules)
    }

    /// The entries' `clientConfig`, without a `caBundle`.
    pub fn client_config(&self) -> Value {
        match &self.url {
            Some(url) => json!({"url": format!("{url}{REVIEW_PATH}")}),
            None => json!({"service": {
                "namespace": SYSTEM_NAMESPACE, "name": SERVER, "path": REVIEW_PATH, "port": DEFAULT_PORT,
            }}),
        }
    }

    /// The name that the API server expects in the certificate.
    pub fn host(&self) -> String {
        self.url
            .as_ref()
            .map_or_else(service_host, |url| url.host.clone())
    }
}

pub fn service_host() -> String {
    format!("{SERVER}.{SYSTEM_NAMESPACE}.svc")
}

/// `https://host:port`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct WebhookUrl {
    pub host: String,
    pub port: u16,
}

impl FromStr for WebhookUrl {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parse = || {
            let uri: http::Uri = text.parse().ok()?;
            let (authority, host) = (uri.authority()?.as_str(), uri.host()?);
            let port = match authority.strip_prefix(host)? {
                "" => 443,
                port => port
                    .strip_prefix(':')?
                    .parse()
                    .ok()
                    .filter(|&port| port != 0)?,
            };
            let is_plain = uri.scheme_str() == Some("https")
                && ["/", REVIEW_PATH].contains(&uri.path())
                && !text.contains(['?', '#']);
            let host = check_host(host.trim_matches(['[', ']'])).ok()?;
            is_plain.then_some(Self { host, port })
        };
        // Not quoted: it may hold a password.
        parse().ok_or_else(|| {
            "write the URL as https://host:port, with no user, path or query".to_owned()
        })
    }
}

impl fmt::Display for WebhookUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { host, port } = self;
        if host.contains(':') {
            write!(f, "https://[{host}]:{port}")
        } else {
            write!(f, "https://{host}:{port}")
        }
    }
}

pub fn check_port(text: &str) -> Result<u16, String> {
    let port = text.parse().ok();
    port.filter(|port| ![0, ADMIN_PORT].contains(port))
        .ok_or_else(|| {
            format!("write a port from 1 to 65535, other than the admin port {ADMIN_PORT}")
        })
}

pub fn check_host(text: &str) -> Result<String, String> {
    match rustls::pki_types::ServerName::try_from(text) {
        Ok(_) => Ok(text.trim_end_matches('.').to_ascii_lowercase()),
        Err(_) => Err("write a DNS name or an IP address, with no scheme or port".to_owned()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_is_a_host_and_a_port() {
        for (text, stored) in [
            ("https://127.0.0.1:8443", "https://127.0.0.1:8443"),
            ("https://Hook.example.org/", "https://hook.example.org:443"),
            ("https://[::1]:9/mutate", "https://[::1]:9"),
        ] {
            assert_eq!(text.parse::<WebhookUrl>().unwrap().to_string(), stored);
        }
        for text in [
            "",
            "a:1",
            "http://a:1",
            "https://u:p@a:1",
            "https://a@a",
            "https://a:0",
            "https://a:70000",
            "https://a/x",
            "https://a?x",
            "https://a#x",
            "https://:1",
        ] {
            assert!(text.parse::<WebhookUrl>().is_err(), "{text}");
        }
    }

    #[test]
    fn what_is_stored_reads_back_and_no_data_is_the_default() {
        let installation = Installation {
            settings: SettingsLayer {
                label_key: Some("a/b".into()),
                ..Default::default()
            },
            url: "https://[::1]:9".parse().ok(),
            port: 10250,
            fail_open: true,
            explicit_rules: true,
            readers_group: "staff".into(),
            replace_label_key: "c/d".into(),
            cluster_mode: ClusterMode::default(),
        };
        assert_eq!(
            Installation::stored_in(&json!({"data": installation.data()})),
            Ok(installation)
        );
        assert_eq!(
            Installation::stored_in(&json!({})),
            Ok(Installation::default())
        );
    }
}
