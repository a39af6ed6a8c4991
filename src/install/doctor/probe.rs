//! Dry runs through the API server, which show what the running server really does.

use std::{
    sync::{Arc, OnceLock},
    time::{Duration, Instant},
};

use futures::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};

use super::{Check, Finding, how_to_get_through, how_to_start};
use crate::{
    cluster::{ApiError, Cluster, Write},
    install::Installation,
    model::{
        Failure, Kind, ObjectExt, Resource, Stub,
        names::{BIND_LABEL, CLAIM_MANAGER_PREFIX, OWNERS_LABEL},
    },
    tag::Warning,
};

const NAME: &str = "earmark-doctor";
const CALL_FAILED: &str = "failed calling webhook";
/// Longer than the API server waits for a webhook.
const TIMEOUT: Duration = Duration::from_secs(40);
/// No entry waits less for its answer.
const SHORTEST_WAIT: Duration = Duration::from_secs(2);
const AT_ONCE: usize = 8;
const MOST_NAMED: usize = 10;

pub struct Probe<'a> {
    /// It tries once: a failed call of a webhook looks like an error that is worth retrying.
    cluster: Cluster,
    installation: &'a Installation,
    /// Empty for dry runs of cluster-scoped objects.
    namespace: &'a str,
    /// The ID that the dry runs claim.
    id: String,
}

impl<'a> Probe<'a> {
    pub async fn new(
        cluster: &Cluster,
        namespace: &'a str,
        installation: &'a Installation,
    ) -> Result<Self, Failure> {
        let found = match cluster
            .get::<Stub>(&Resource::namespaces(), "", namespace)
            .await
        {
            Ok(None) => {
                return Err(Failure::bad_input(format!(
                    "the namespace {namespace} does not exist: choose another with -n"
                )));
            }
            found => found.ok().flatten().unwrap_or_default(),
        };
        Ok(Self {
            cluster: cluster.impatient(TIMEOUT),
            installation,
            namespace,
            id: found.metadata.label(BIND_LABEL).unwrap_or(NAME).to_owned(),
        })
    }

    /// It needs no namespace that exists and is not exempt, but an installer's rights.
    pub fn cluster_scoped(cluster: &Cluster, installation: &'a Installation) -> Self {
        Self {
            cluster: cluster.impatient(TIMEOUT),
            installation,
            namespace: "",
            id: NAME.to_owned(),
        }
    }

    pub async fn tagging(&self) -> Finding {
        let (check, namespace) = (Check("tagging"), self.namespace);
        let key = self.installation.settings.clone().resolve().label_key;
        let dry_run = match namespace {
            "" => "a dry run".to_owned(),
            namespace => format!("a dry run in {namespace}"),
        };
        let start = Instant::now();
        let created = self.create(&self.cluster, namespace, Value::Null).await;
        // A call that fails open gives no error, but it has taken the entry's whole time-out.
        let timed_out = start.elapsed() >= SHORTEST_WAIT;
        let unreachable = |cause: Option<ApiError>| {
            let cause = cause.map_or_else(
                || format!("{dry_run} came back without the label"),
                |error| error.message,
            );
            let (how, cure) = match timed_out {
                true => (
                    "and its calls time out",
                    how_to_get_through(self.installation),
                ),
                false => ("or does not trust it", how_to_start(self.installation)),
            };
            let message = format!("the API server cannot reach the server, {how}: {cause}");
            Finding {
                timed_out,
                ..check.failed(message, cure)
            }
        };
        let labels = match created {
            Ok(created) => created.metadata.labels,
            Err(error) if is_failed_call(&error) => return unreachable(Some(error)),
            Err(error) => {
                return check.failed(
                    format!("a dry run was refused: {error}"),
                    "choose a namespace with -n in which you may create objects",
                );
            }
        };
        if labels.get(&key) == Some(&self.id) {
            return check.ok(format!("{dry_run} came back labelled"));
        }
        match labels.iter().find(|(_, value)| **value == self.id) {
            Some((other, _)) => check.failed(
                format!("the server labels with {other}, but earmark is installed with {key}"),
                "drop the key from the server's --label-key, EARMARK_LABEL_KEY and --config, and restart it",
            ),
            None if timed_out => unreachable(None),
            None => unreachable(self.failed_call().await),
        }
    }

    /// The API server tells why a call failed only if it refuses the write, as in a bound namespace.
    async fn failed_call(&self) -> Option<ApiError> {
        let bound = self
            .cluster
            .list::<Stub>(&Resource::namespaces(), "", BIND_LABEL)
            .await
            .ok()?;
        let namespace = &bound
            .iter()
            .find(|namespace| !namespace.metadata.is_terminating())?
            .metadata
            .name;
        self.create(&self.cluster, namespace, Value::Null)
            .await
            .err()
            .filter(is_failed_call)
    }

    pub async fn owners(&self) -> Finding {
        let check = Check("owners");
        match self.unreadable_kinds().await {
            Err(error) => check.unknown(error.message),
            Ok(kinds) if kinds.is_empty() => {
                check.ok("the server may read the workload kinds and every custom kind")
            }
            Ok(mut kinds) => {
                if kinds.len() > MOST_NAMED {
                    let more = kinds.split_off(MOST_NAMED).len();
                    kinds.push(format!("and {more} more"));
                }
                check.failed(
                    format!("the server may not read {}, so their children do not inherit an ID", kinds.join(", ")),
                    format!("run `earmark install` again, or allow `get` on them in a ClusterRole labelled {OWNERS_LABEL}=true"),
                )
            }
        }
    }

    async fn unreadable_kinds(&self) -> Result<Vec<String>, ApiError> {
        let definitions = Kind::Crd.resource();
        let custom = self
            .cluster
            .list_mapped(definitions, "", "", |stub: Stub| Some(stub.metadata.name));
        let (custom, catalog) = futures::try_join!(custom, self.cluster.discover())?;
        let owns = |resource: &&Arc<Resource>| {
            let group = resource.kind.group.as_str();
            matches!(
                resource.kind.known(),
                Kind::Deployment
                    | Kind::ReplicaSet
                    | Kind::StatefulSet
                    | Kind::DaemonSet
                    | Kind::Job
                    | Kind::CronJob
            ) || custom.contains(&format!("{}.{group}", resource.plural))
        };
        let probes =
            stream::iter(catalog.stored().filter(owns)).map(|owner| self.is_unreadable(owner));
        let kinds: Vec<_> = probes.buffered(AT_ONCE).try_collect().await?;
        Ok(kinds.into_iter().flatten().collect())
    }

    /// The kind, if the server warns that it may not read an owner of it. The owner need not exist.
    async fn is_unreadable(&self, owner: &Resource) -> Result<Option<String>, ApiError> {
        let warned = Arc::new(OnceLock::new());
        let heard = warned.clone();
        let cluster = self.cluster.warning_to(move |warning| {
            if warning.ends_with(&Warning::OwnerForbidden.to_string()) {
                heard.get_or_init(|| ());
            }
        });
        let reference = json!([{"apiVersion": owner.api_version, "kind": owner.kind.kind, "name": NAME, "uid": NAME, "controller": true}]);
        self.create(&cluster, self.namespace, reference).await?;
        Ok(warned.get().map(|()| owner.kind.to_string()))
    }

    /// A ConfigMap or a ClusterRole, or another kind if the settings leave that one alone.
    async fn create(
        &self,
        cluster: &Cluster,
        namespace: &str,
        owners: Value,
    ) -> Result<Stub, ApiError> {
        let mut ignored = self.installation.settings.ignored_kinds.iter().flatten();
        let (usual, other) = match namespace {
            "" => (Kind::ClusterRole, Kind::Namespace),
            _ => (Kind::ConfigMap, Kind::ServiceAccount),
        };
        let resource = match ignored.any(|kind| kind.is(usual)) {
            true => other.resource(),
            false => usual.resource(),
        };
        let mut object =
            json!({"metadata": {"generateName": format!("{NAME}-"), "namespace": namespace}});
        object.put(&["metadata", "ownerReferences"], owners);
        let manager = format!("{CLAIM_MANAGER_PREFIX}{}", self.id);
        cluster
            .create(resource, &object, Write::by(&manager).dry_run(true))
            .await
    }
}

fn is_failed_call(error: &ApiError) -> bool {
    error.message.contains(CALL_FAILED) && error.message.contains(".earmark.dev")
}
