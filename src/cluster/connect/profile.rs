use std::path::PathBuf;

use kube::config::{self, AuthInfo};
use secrecy::ExposeSecret;
use serde_json::{Value, json};

use super::oidc;
use crate::{cluster::Impersonation, model::names::IDENTITY_CLAIM};

/// The context in use, with its cluster and credentials. Its paths are absolute.
#[derive(Clone)]
pub struct Profile {
    pub(super) name: String,
    pub(super) namespace: String,
    pub(super) cluster: config::Cluster,
    pub(super) user: AuthInfo,
    pub(super) is_in_pod: bool,
    /// `--kubeconfig`, by which to read the context again.
    pub(super) kubeconfig_flag: Option<PathBuf>,
}

impl Profile {
    pub(super) fn in_pod(config: kube::Config) -> Self {
        Self {
            name: "in-cluster".into(),
            namespace: config.default_namespace,
            cluster: config::Cluster {
                server: Some(config.cluster_url.to_string()),
                certificate_authority: config.root_cert_file.map(|path| path.display().to_string()),
                ..Default::default()
            },
            user: config.auth_info,
            is_in_pod: true,
            kubeconfig_flag: None,
        }
    }

    /// Whether it is the Pod's ServiceAccount, for want of a kubeconfig.
    pub fn is_in_pod(&self) -> bool {
        self.is_in_pod
    }

    pub fn context(&self) -> &str {
        &self.name
    }

    pub fn server(&self) -> &str {
        self.cluster.server.as_deref().unwrap_or_default()
    }

    /// The user and the groups, or nothing.
    pub fn impersonated(&self) -> (&str, &[String]) {
        let user = self.user.impersonate.as_deref().unwrap_or_default();
        (
            user,
            self.user.impersonate_groups.as_deref().unwrap_or_default(),
        )
    }

    pub fn has_token(&self, token: &str) -> bool {
        (self.user.token.as_ref()).is_some_and(|own| own.expose_secret() == token)
    }

    /// If it impersonates someone, the one who signs in: it is they who need the rights to.
    pub fn caller(&self) -> Option<Self> {
        self.user
            .impersonate
            .is_some()
            .then(|| self.with_user(self.credentials()))
    }

    pub fn impersonating(&self, whom: &Impersonation) -> Self {
        let extra = (IDENTITY_CLAIM.to_owned(), vec![whom.id.to_string()]);
        self.with_user(AuthInfo {
            impersonate: Some(whom.user.clone()),
            impersonate_groups: Some(whom.groups.clone()),
            impersonate_user_extra: Some([extra].into()),
            ..self.credentials()
        })
    }

    /// A kubeconfig for another program, credentials included. It holds one context, so that the
    /// program cannot switch to another.
    pub fn kubeconfig(&self, namespace: &str) -> Value {
        let name = &self.name;
        let mut user = self.user.clone();
        // The program would spend the refresh token, and store its successor only in the copy.
        if let Some(token) = oidc::stored_token(&self.user) {
            user.token.get_or_insert_with(|| token.into());
            user.auth_provider = None;
        }
        json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": name,
            "contexts": [{"name": name, "context": {"cluster": name, "user": name, "namespace": namespace}}],
            "clusters": [{"name": name, "cluster": self.cluster}],
            "users": [{"name": name, "user": user}],
        })
    }

    fn with_user(&self, user: AuthInfo) -> Self {
        Self {
            user,
            ..self.clone()
        }
    }

    fn credentials(&self) -> AuthInfo {
        AuthInfo {
            impersonate: None,
            impersonate_uid: None,
            impersonate_groups: None,
            impersonate_user_extra: None,
            ..self.user.clone()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn in_a_pod_it_names_the_mounted_files() {
        let mut config = kube::Config::new("https://127.0.0.1:6443".parse().unwrap());
        config.root_cert_file = Some("/mount/ca.crt".into());
        config.auth_info.token_file = Some("/mount/token".into());
        let whom = Impersonation {
            id: "web".parse().unwrap(),
            user: "system:serviceaccount:ci:runner".into(),
            groups: Vec::new(),
            drops_details: false,
        };
        let written = Profile::in_pod(config)
            .impersonating(&whom)
            .kubeconfig("ci");
        let cluster =
            json!({"server": "https://127.0.0.1:6443/", "certificate-authority": "/mount/ca.crt"});
        assert_eq!(written["clusters"][0]["cluster"], cluster);
        let user = json!({
            "tokenFile": "/mount/token", "as": whom.user, "as-groups": [],
            "as-user-extra": {IDENTITY_CLAIM: ["web"]},
        });
        assert_eq!(written["users"][0]["user"], user);
    }
}
