//! From flags and the environment to a client, by the rules of kubectl's library, client-go.
//!
//! kube supplies the kubeconfig's types, the client and its layers. Each module here stands where
//! kube's own way would keep out someone whom kubectl lets in:
//!
//! | Module | kube would |
//! |---|---|
//! | `loading` | Fail on an absent file or a broken unused entry, and take `""` for a value |
//! | `credentials` | Prefer `token` to `tokenFile`, and send the file's last newline |
//! | `oidc` | Spend the refresh token, and drop the new one |
//! | `plugin` | Run the plugin three times, and give it a stdin that is no terminal |
//! | `tls` | Refuse a version 1 client certificate, and a server whose certificate is its own CA |
//! | `proxy` | Use `HTTPS_PROXY` for loopback, and read `NO_PROXY` otherwise than Go |

mod client;
mod credentials;
mod loading;
mod oidc;
mod plugin;
mod profile;
mod proxy;
mod tls;

use std::{fmt::Display, path::PathBuf, time::Duration};

pub use profile::Profile;

use super::Cluster;
use crate::model::Failure;

/// Which cluster to talk to, and as whom.
#[derive(Clone, Debug, Default)]
pub struct Connection {
    pub kubeconfig: Option<PathBuf>,
    pub context: Option<String>,
    pub as_user: Option<String>,
    pub as_groups: Vec<String>,
    /// For each request. Zero means no limit.
    pub request_timeout: Duration,
}

impl Connection {
    /// The context that kubectl would use, with `--as` applied.
    pub fn profile(&self) -> Result<Profile, Failure> {
        let mut profile = loading::load(self).map_err(unusable)?;
        if self.as_user.is_some() {
            profile.user.impersonate = self.as_user.clone();
            profile.user.impersonate_groups = Some(self.as_groups.clone());
        }
        Ok(profile)
    }

    pub async fn open(&self) -> Result<Cluster, Failure> {
        self.open_as(&self.profile()?).await
    }

    /// Signs in at once, so that a plugin's prompt does not count against a request's time.
    pub async fn open_as(&self, profile: &Profile) -> Result<Cluster, Failure> {
        let client = client::build(profile).await.map_err(unusable)?;
        let compresses = profile.cluster.disable_compression != Some(true);
        Ok(Cluster::new(client, self.request_timeout, compresses))
    }
}

fn unusable(cause: impl Display) -> Failure {
    Failure::bad_input(format!(
        "cannot use the kubeconfig: {cause}. Check --kubeconfig, KUBECONFIG and --context"
    ))
}

/// An environment variable that is set and not empty.
fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}
