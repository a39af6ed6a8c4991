//! Deploying the repairer, `audit -A --fix --watch`, with rights that can only label.
//!
//! RBAC cannot limit a patch to one label, so a ValidatingAdmissionPolicy does: the fence. It is in
//! force before the rights are granted, and is removed after them.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::{
    Installation, helm,
    installation::SERVER,
    manifests, readiness,
    setup::{MANAGER, apply_one, delete, poll_until},
};
use crate::{
    cluster::{ApiError, Cluster, Patch, Write},
    model::{
        Failure, Kind, ObjectExt, Reason, Stub,
        lifetimes::NO_LIFETIME,
        names::{DEFAULT_LABEL_KEY, SETTINGS_CONFIG_MAP, SYSTEM_NAMESPACE},
    },
};

/// The name of its Deployment, Service, ServiceAccount, first ClusterRole and fence.
pub const REPAIRER: &str = "earmark-repairer";
const KINDS_ROLE: &str = "earmark-repairer-kinds";
const OWNERS_ROLE: &str = "earmark-repairer-owners";
/// A ClusterRole and its binding with which a server can patch admission policies.
pub const FORMER_GRANT: &str = "earmark-cluster-auto";
/// On the settings' ConfigMap: what `--repair` was last given.
const CHOICE_LABEL: &str = "earmark.dev/repair";
const PROBE_MANAGER: &str = "earmark-fence-probe";
const TIME_FOR_THE_FENCE: Duration = Duration::from_secs(30);

const ACCOUNT: &str = include_str!("../../manifests/chart/files/repairer.yaml");
const GRANT: &str = include_str!("../../manifests/chart/files/repairer-grant.yaml");
const ALL: &str = include_str!("../../manifests/chart/files/repairer-all.yaml");
const DEPLOYMENT: &str = include_str!("../../manifests/chart/files/repairer-deployment.yaml");

/// What the repairer may label.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Repair {
    /// All but Secrets, RBAC objects and admission policies
    #[default]
    Default,
    /// Those too, which is as strong as cluster-admin
    All,
    /// Deploy no repairer
    None,
}

impl Repair {
    fn name(self) -> &'static str {
        match self {
            Self::Default => "default",
            Self::All => "all",
            Self::None => "none",
        }
    }

    pub(super) fn chosen_in(config_map: &Value) -> Option<Self> {
        let mut all = [Self::Default, Self::All, Self::None].into_iter();
        all.find(|choice| config_map.label(CHOICE_LABEL) == Some(choice.name()))
    }
}

pub enum Repairer {
    /// With this choice, which may be none.
    Set(Repair),
    /// The server runs outside the cluster, so there is no image to run.
    Elsewhere,
    /// The chart's values decide.
    Helms,
}

/// Deploys the repairer, or removes it. With no `choice`, the last one holds.
pub async fn set_repairer(cluster: &Cluster, choice: Option<Repair>) -> Result<Repairer, Failure> {
    revoke_former_grant(cluster).await?;
    let live = deployment(cluster, REPAIRER).await?;
    if live.as_ref().is_some_and(helm::is_in_a_release) {
        return Ok(Repairer::Helms);
    }
    let config_map = Installation::config_map(cluster).await?.unwrap_or_default();
    let installation = Installation::stored_in(&config_map)?;
    let repair = choice
        .or(Repair::chosen_in(&config_map))
        .unwrap_or_default();
    if choice.is_some() {
        store_choice(cluster, choice).await?;
    }
    let server = deployment(cluster, SERVER).await?;
    match server.filter(|_| installation.url.is_none()) {
        _ if repair == Repair::None => remove(cluster, |_| {}).await?,
        Some(server) => deploy(cluster, repair, &installation, &server, live.as_ref()).await?,
        None => return Ok(Repairer::Elsewhere),
    }
    Ok(Repairer::Set(repair))
}

/// Removes the repairer and forgets the choice. Returns false if it is the chart's, and so stays.
pub async fn end_repairer(cluster: &Cluster) -> Result<bool, Failure> {
    revoke_former_grant(cluster).await?;
    if (deployment(cluster, REPAIRER).await?.as_ref()).is_some_and(helm::is_in_a_release) {
        return Ok(false);
    }
    remove(cluster, |_| {}).await?;
    match store_choice(cluster, None).await {
        Err(error) if !error.is_not_found() => Err(error.into()),
        _ => Ok(true),
    }
}

/// Why the repairer is not running yet, if it is not.
pub async fn await_repairer(cluster: &Cluster, timeout: Duration) -> Result<(), Failure> {
    let rolled_out = readiness::until_rolled_out(cluster, REPAIRER, timeout, &|_| {});
    rolled_out.await.map_err(|not_ready| not_ready.failure)
}

/// After an `install`: a repairer that is there follows the server. None is added.
pub(super) async fn follow(cluster: &Cluster, installation: &Installation) -> Result<(), Failure> {
    revoke_former_grant(cluster).await?;
    // Its role outlives its namespace.
    let role = cluster.get::<Value>(Kind::ClusterRole.resource(), "", REPAIRER);
    if role.await?.is_none_or(|role| helm::is_in_a_release(&role)) {
        return Ok(());
    }
    if installation.url.is_some() {
        return remove(cluster, |_| {}).await;
    }
    set_repairer(cluster, None).await.map(drop)
}

pub(super) async fn deployment(cluster: &Cluster, name: &str) -> Result<Option<Value>, ApiError> {
    (cluster.get(Kind::Deployment.resource(), SYSTEM_NAMESPACE, name)).await
}

async fn store_choice(cluster: &Cluster, choice: Option<Repair>) -> Result<(), ApiError> {
    let patch = json!({"metadata": {"labels": {CHOICE_LABEL: choice.map(Repair::name)}}});
    let (config_maps, patch) = (Kind::ConfigMap.resource(), Patch::Merge(&patch));
    let write = Write::by(MANAGER);
    let patched = cluster.patch::<Stub>(
        config_maps,
        SYSTEM_NAMESPACE,
        SETTINGS_CONFIG_MAP,
        patch,
        write,
    );
    patched.await.map(drop)
}

async fn revoke_former_grant(cluster: &Cluster) -> Result<(), Failure> {
    for kind in [Kind::ClusterRoleBinding, Kind::ClusterRole] {
        if let Some(live) = cluster
            .get::<Value>(kind.resource(), "", FORMER_GRANT)
            .await?
        {
            delete(cluster, &live).await?;
        }
    }
    Ok(())
}

async fn deploy(
    cluster: &Cluster,
    repair: Repair,
    installation: &Installation,
    server: &Value,
    live: Option<&Value>,
) -> Result<(), Failure> {
    // With these owners, `helm uninstall` takes the repairer along, and the fence goes last.
    let servers_role = owned_by(cluster, &[SERVER]).await?;
    for object in manifests::read(ACCOUNT)? {
        apply(cluster, object, &servers_role).await?;
    }
    let key = installation.settings.clone().resolve().label_key;
    let grant = manifests::read(&GRANT.replace(DEFAULT_LABEL_KEY, &key))?;
    let (bindings, fence): (Vec<_>, Vec<_>) =
        (grant.into_iter()).partition(|object| object.group_kind().is(Kind::ClusterRoleBinding));
    let its_roles = owned_by(cluster, &[REPAIRER, KINDS_ROLE]).await?;
    for object in fence {
        apply(cluster, object, &its_roles).await?;
    }
    await_fence(cluster).await?;
    for object in bindings {
        apply(cluster, object, &servers_role).await?;
    }
    for object in manifests::read(ALL)? {
        if repair == Repair::All {
            apply(cluster, object, &servers_role).await?;
        } else {
            delete(cluster, &object).await?;
        }
    }
    extend_rights(cluster).await?;
    for mut object in manifests::read(DEPLOYMENT)? {
        run_like(&mut object, server);
        // A new Pod takes up other rights at once. A running one tries a forbidden kind only seldom.
        let choice = ["spec", "template", "metadata", "annotations", CHOICE_LABEL];
        object.put(&choice, repair.name());
        manifests::keep_size(&mut object, live);
        apply(cluster, object, &servers_role).await?;
    }
    Ok(())
}

async fn apply(cluster: &Cluster, mut object: Value, owners: &[Value]) -> Result<(), Failure> {
    object.put(&["metadata", "ownerReferences"], owners);
    let applied = apply_one(cluster, &object).await;
    applied.map_err(|error| Failure::from(error).about(object.reference()))
}

/// References to those of these ClusterRoles that exist.
async fn owned_by(cluster: &Cluster, names: &[&str]) -> Result<Vec<Value>, ApiError> {
    let (roles, mut references) = (Kind::ClusterRole.resource(), Vec::new());
    for name in names {
        if let Some(role) = cluster.get::<Stub>(roles, "", name).await? {
            references.push(json!({"apiVersion": roles.api_version, "kind": roles.kind.kind, "name": name, "uid": role.metadata.uid}));
        }
    }
    Ok(references)
}

fn run_like(repairer: &mut Value, server: &Value) {
    let pod = &mut repairer["spec"]["template"]["spec"];
    let servers = &server["spec"]["template"]["spec"];
    for field in [
        "imagePullSecrets",
        "nodeSelector",
        "tolerations",
        "priorityClassName",
    ] {
        if let Some(value) = servers.get(field) {
            pod[field] = value.clone();
        }
    }
    for field in ["image", "imagePullPolicy"] {
        pod["containers"][0][field] = servers["containers"][0][field].clone();
    }
}

pub(super) async fn is_fenced(cluster: &Cluster) -> Result<bool, ApiError> {
    let patch = json!({"metadata": {"annotations": {"earmark.dev/probe": "true"}}});
    fence_refuses(cluster, &patch).await
}

/// Whether the fence refuses this patch, in a dry run that it takes for the repairer's.
pub(super) async fn fence_refuses(cluster: &Cluster, patch: &Value) -> Result<bool, ApiError> {
    let (accounts, patch) = (Kind::ServiceAccount.resource(), Patch::Merge(patch));
    let write = Write::by(PROBE_MANAGER).dry_run(true);
    match (cluster.patch::<Stub>(accounts, SYSTEM_NAMESPACE, REPAIRER, patch, write)).await {
        Ok(_) => Ok(false),
        Err(error) if error.message.contains("may change only the instance label") => Ok(true),
        Err(error) => Err(error),
    }
}

async fn await_fence(cluster: &Cluster) -> Result<(), Failure> {
    if is_fenced(cluster).await? {
        return Ok(());
    }
    if !poll_until(Instant::now() + TIME_FOR_THE_FENCE, || is_fenced(cluster)).await? {
        return Err(Failure::new(
            Reason::Timeout,
            format!(
                "the ValidatingAdmissionPolicy {REPAIRER} has no effect, so the repairer got no rights: enable that admission plugin, or pass --repair none"
            ),
        ));
    }
    // For the API servers that no dry run has reached.
    sleep(NO_LIFETIME).await;
    Ok(())
}

/// Deletes the Deployment, then the rights, then the fence. `deleted` hears of each that was there.
pub(super) async fn remove(cluster: &Cluster, deleted: impl Fn(&Value)) -> Result<(), Failure> {
    let objects = manifests::read(&[ACCOUNT, GRANT, ALL, DEPLOYMENT].join("---\n"))?;
    let is_fence = |object: &&Value| {
        object
            .text("/kind")
            .starts_with("ValidatingAdmissionPolicy")
    };
    let (fence, rest): (Vec<_>, Vec<_>) = objects.iter().rev().partition(is_fence);
    for object in rest.into_iter().chain(fence) {
        let resource = manifests::resource_of(object);
        let live = cluster.get::<Stub>(&resource, object.namespace(), object.name());
        if live.await?.is_some() {
            delete(cluster, object).await?;
            deleted(object);
        }
    }
    Ok(())
}

/// Lets the repairer label every custom kind that is defined now, and the server read it. It does
/// nothing where no repairer is deployed, or the caller may not see its roles.
pub async fn extend_rights(cluster: &Cluster) -> Result<(), Failure> {
    let roles = Kind::ClusterRole.resource();
    let name_of = |stub: Stub| Some(stub.metadata.name);
    let definitions = cluster
        .list_mapped(Kind::Crd.resource(), "", "", name_of)
        .await?;
    for (name, verbs) in [
        (KINDS_ROLE, &["get", "list", "watch", "patch"][..]),
        (OWNERS_ROLE, &["get"]),
    ] {
        let live = match cluster.get::<Value>(roles, "", name).await {
            Err(error) if error.is_forbidden() => None,
            read => read?,
        };
        let rules = rules_for(&definitions, verbs);
        if live.is_some_and(|live| live.items("/rules") != rules) {
            let patch = json!({"rules": rules});
            let patched =
                cluster.patch::<Stub>(roles, "", name, Patch::Merge(&patch), Write::by(REPAIRER));
            patched.await?;
        }
    }
    Ok(())
}

/// A definition's name is `plural.group`. Naming each resource leaves out every subresource.
fn rules_for(definitions: &[String], verbs: &[&str]) -> Vec<Value> {
    let mut groups = BTreeMap::<&str, BTreeSet<&str>>::new();
    for (plural, group) in definitions.iter().filter_map(|name| name.split_once('.')) {
        groups.entry(group).or_default().insert(plural);
    }
    // The fence lists the groups that it refuses, and one of them would spoil the whole role.
    groups.retain(|group, _| !GRANT.contains(&format!("'{group}'")));
    let rule =
        |(group, resources)| json!({"apiGroups": [group], "resources": resources, "verbs": verbs});
    groups.into_iter().map(rule).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rules_name_each_resource_and_no_group_that_the_fence_refuses() {
        let definitions = [
            "bs.x.io",
            "as.x.io",
            "restrictions.authorization.openshift.io",
        ];
        assert_eq!(
            rules_for(&definitions.map(String::from), &["get"]),
            [json!({"apiGroups": ["x.io"], "resources": ["as", "bs"], "verbs": ["get"]})]
        );
    }
}
