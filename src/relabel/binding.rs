//! Sets or clears the context of a namespace or ServiceAccount, and sees it take effect.

use std::time::Duration;

use serde_json::json;
use tokio::time::{Instant, sleep};

use super::probe::{Probe, Proof};
use crate::{
    cluster::{Cluster, Connection, Patch, Write},
    model::{
        ClusterMode, Failure, InstanceId, Kind, ObjectRef, Reason, Resource, Settings,
        SettingsLayer, Stub, lifetimes::NO_LIFETIME, names,
    },
    tag::{self, NamespaceLabels},
};

pub(super) const MANAGER: &str = "earmark-bind";
const REQUIRE_POLICY: &str = "earmark-require";
/// Where nothing is installed, only a webhook that was registered by hand can answer.
const TIMEOUT_IF_NOT_INSTALLED: Duration = Duration::from_secs(1);

pub enum Context {
    Bound(InstanceId),
    Auto,
    Unbound,
}

/// What becomes of a client's create that ends with no ID.
#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Require {
    /// It is refused
    True,
    /// It gets a warning
    Warn,
    /// It is stored
    False,
}

pub struct Binder {
    pub(super) cluster: Cluster,
    pub(super) settings: Settings,
    pub(super) is_installed: bool,
    timeout: Duration,
}

/// A change that is in force.
pub struct Changed {
    pub subject: ObjectRef,
    pub former_binding: Option<String>,
    /// Whether a namespace that has no context of its own is left in the cluster's auto mode.
    pub follows_cluster: bool,
    pub warnings: Vec<String>,
}

impl Binder {
    /// `given` lies over the stored settings. `timeout` is how long a change may take to count.
    pub async fn new(
        cluster: Cluster,
        given: SettingsLayer,
        timeout: Duration,
    ) -> Result<Self, Failure> {
        let stored = cluster.stored_settings().await?;
        Ok(Self {
            is_installed: stored.is_some(),
            timeout: match stored {
                Some(_) => timeout,
                None => timeout.min(TIMEOUT_IF_NOT_INSTALLED),
            },
            settings: given.over(stored.unwrap_or_default()).resolve(),
            cluster,
        })
    }

    /// Without `require`, the namespace goes on requiring an ID if it did.
    pub async fn namespace(
        &self,
        name: &str,
        context: &Context,
        require: Option<Require>,
    ) -> Result<Changed, Failure> {
        let subject = Kind::Namespace.resource().object("", name);
        let is_exempt = self.settings.is_exempt(name);
        if is_exempt {
            refuse_to_bind(&subject, context, "it is exempt from labelling")?;
        }
        let cluster = if is_exempt {
            ClusterMode::default()
        } else {
            self.cluster.cluster_mode().await?
        };
        let is_required = matches!(require, Some(Require::True | Require::Warn));
        if is_required {
            self.check_policy().await?;
        }
        let [before, after] = self
            .set(Kind::Namespace, &subject, context, require)
            .await?;
        if is_required {
            outlast_caches().await;
        }
        let former_binding = before.binding.clone();
        let follows_cluster = cluster.auto && after == NamespaceLabels::default();
        let modes = [before, after].map(|labels| labels.mode(cluster));
        let proof = self.confirm(&self.cluster, name, &subject, &modes).await?;
        Ok(Changed {
            subject,
            former_binding,
            follows_cluster,
            warnings: Vec::from_iter(wait_unless_seen(proof).await),
        })
    }

    /// The dry runs are sent as the ServiceAccount, over `connection`.
    pub async fn service_account(
        &self,
        connection: Connection,
        (namespace, name): (&str, &str),
        context: &Context,
    ) -> Result<Changed, Failure> {
        let subject = Kind::ServiceAccount.resource().object(namespace, name);
        let user = format!("{}{namespace}:{name}", names::ACCOUNT_PREFIX);
        if tag::is_control_plane(&user, std::iter::empty(), &self.settings) {
            let cause = "it counts as the control plane, which makes no claims";
            refuse_to_bind(&subject, context, cause)?;
        }
        let labels = self
            .set(Kind::ServiceAccount, &subject, context, None)
            .await?;
        let modes = labels.map(|labels| labels.mode(false));
        outlast_caches().await;
        if modes[1].binding.is_some() && !self.settings.is_exempt(namespace) {
            let connection = Connection {
                as_user: Some(user),
                as_groups: Vec::new(),
                ..connection
            };
            let account = connection.open().await?;
            // It often has no rights in its own namespace, so no proof is no cause for a warning.
            self.confirm(&account, namespace, &subject, &modes).await?;
        }
        let [before, _] = modes;
        Ok(Changed {
            subject,
            former_binding: before.binding,
            follows_cluster: false,
            warnings: Vec::new(),
        })
    }

    /// An installation that is older than the policy would require nothing, in silence.
    async fn check_policy(&self) -> Result<(), Failure> {
        let policies = Resource::new(
            "admissionregistration.k8s.io/v1",
            "ValidatingAdmissionPolicy",
            "validatingadmissionpolicies",
            false,
        );
        match self
            .cluster
            .get::<Stub>(&policies, "", REQUIRE_POLICY)
            .await
        {
            Ok(None) => Err(Failure::refusal(
                Reason::NotFound,
                format!(
                    "--require needs the ValidatingAdmissionPolicy {REQUIRE_POLICY}: run `earmark install` first"
                ),
            )),
            Err(error) if !error.is_forbidden() => Err(error.into()),
            _ => Ok(()),
        }
    }

    /// Writes the labels, and returns what they said before and after.
    async fn set(
        &self,
        kind: Kind,
        subject: &ObjectRef,
        context: &Context,
        require: Option<Require>,
    ) -> Result<[NamespaceLabels; 2], Failure> {
        let (resource, namespace, name) = (kind.resource(), &subject.namespace, &subject.name);
        let about = |error| Failure::from(error).about(subject);
        let stored = self.cluster.get::<Stub>(resource, namespace, name).await;
        let Some(stored) = stored.map_err(about)? else {
            let message = format!("{subject} does not exist: check the name, or create it first");
            return Err(Failure::new(Reason::NotFound, message));
        };
        let before = NamespaceLabels::of(&stored.metadata.labels);
        let opt_out = before.auto.filter(|is_on| !is_on);
        let (binding, auto) = match context {
            Context::Bound(id) => (Some(id.to_string()), opt_out),
            Context::Auto => (None, Some(true)),
            Context::Unbound => (None, opt_out),
        };
        let mut labels = json!({names::BIND_LABEL: binding, names::AUTO_LABEL: auto.map(|is_on| is_on.to_string())});
        if let Some(require) = require {
            labels[names::REQUIRE_LABEL] = match require {
                Require::True => json!("true"),
                Require::Warn => json!("warn"),
                Require::False => json!(null),
            };
        }
        let patch = json!({"metadata": {"labels": labels}});
        let (patch, write) = (Patch::Merge(&patch), Write::by(MANAGER));
        let patched = (self.cluster).patch::<Stub>(resource, namespace, name, patch, write);
        patched.await.map_err(about)?;
        Ok([before, NamespaceLabels { binding, auto }])
    }

    pub(super) async fn confirm(
        &self,
        cluster: &Cluster,
        namespace: &str,
        subject: impl std::fmt::Display,
        [before, after]: &[tag::NamespaceMode; 2],
    ) -> Result<Proof, Failure> {
        let probe = Probe {
            cluster,
            settings: &self.settings,
            namespace,
            deadline: Instant::now() + self.timeout,
        };
        probe.confirm(before, after).await.map_err(|failure| {
            let cure = match self.is_installed {
                true => "run `earmark doctor`",
                false => "earmark is not installed, so run `earmark install`",
            };
            let message = format!("{subject} was changed, but to no effect yet: {failure}; {cure}");
            Failure::new(failure.reason, message)
        })
    }
}

fn refuse_to_bind(subject: &ObjectRef, context: &Context, cause: &str) -> Result<(), Failure> {
    match context {
        Context::Unbound => Ok(()),
        _ => Err(Failure::bad_input(format!(
            "{subject} cannot be bound: {cause}. Use another one"
        ))),
    }
}

/// Without proof, waits a moment instead and returns a warning.
pub(super) async fn wait_unless_seen(proof: Proof) -> Option<String> {
    let Proof::Unavailable(reason) = proof else {
        return None;
    };
    outlast_caches().await;
    Some(format!("cannot check it with a dry run: {reason}"))
}

/// Waits until no server believes any longer what it had read before the change.
pub(super) async fn outlast_caches() {
    sleep(NO_LIFETIME).await;
}
