//! Installing, and upgrading in place.

use std::{collections::HashSet, time::Duration};

use serde_json::{Value, json};
use tokio::time::Instant;

use super::{
    Installation, Request, Stored, WebhookUrl, helm, manifests,
    plan::{KEY_HOLDER, Plan, Present},
    readiness, repairer,
    stored::in_place_of,
    trial,
};
use crate::{
    cluster::{ApiError, Cluster, Patch, Propagation, Write},
    model::{
        Failure, Kind, ObjectExt, ObjectRef, Reason, Stub,
        names::{DEFAULT_LABEL_KEY, LABEL_KEY_ANNOTATION, SYSTEM_NAMESPACE},
    },
};

pub(super) const MANAGER: &str = "earmark-install";
pub(super) const POLL: Duration = Duration::from_millis(250);
/// How often a write is tried when someone else keeps getting in first.
pub(super) const ATTEMPTS: usize = 8;

pub enum Event<'a> {
    Applied(&'a ObjectRef),
    Deleted(&'a ObjectRef),
    /// Everything is written, and the wait for the server begins.
    Waiting,
    Warning(&'a str),
}

pub type Listener<'a> = &'a (dyn Fn(Event<'_>) + Sync);

pub enum Outcome {
    /// This generation has rolled out, and a dry run came back labelled.
    Ready,
    NotAwaited,
    /// The user runs the server.
    Elsewhere(WebhookUrl),
}

/// The objects that `install` would apply. It works without a cluster too.
pub async fn objects_to_print(
    cluster: Result<Cluster, Failure>,
    request: &Request,
    listener: Listener<'_>,
) -> Result<Vec<Value>, Failure> {
    let error = match reach(cluster).await {
        Ok((_, present)) => return Ok(Plan::whole(request, &present)?.objects),
        Err(error) => error,
    };
    let mut plan = Plan::new(request, &Present::default())?;
    listener(Event::Warning(&format!(
        "printing without the stored settings or the right to read custom owners: {error}"
    )));
    // Defaults must not replace the settings that could not be read.
    if plan.installation == Installation::default() {
        for object in &mut plan.objects {
            object.take_out(&["data"]);
        }
    }
    Ok(plan.objects)
}

/// A `timeout` of zero does not wait for the server.
pub async fn install(
    cluster: Result<Cluster, Failure>,
    request: &Request,
    timeout: Duration,
    listener: Listener<'_>,
) -> Result<Outcome, Failure> {
    let (cluster, mut present) =
        reach(cluster)
            .await
            .map_err(|error| match Plan::new(request, &Present::default()) {
                Err(usage) => usage.about(format!("{error}\nTo install for the first time")),
                Ok(_) => error,
            })?;
    let mut plan = Plan::new(request, &present)?;
    trial::try_entries(&cluster, &plan.installation).await?;
    if await_namespace(&cluster, Instant::now() + timeout).await? {
        present = Present::read(&cluster).await?;
        plan = Plan::new(request, &present)?;
    }
    trial::try_objects(&cluster, &plan.objects).await?;
    let mut reported = HashSet::new();
    for attempt in 1.. {
        let warnings = plan.warnings.iter();
        warnings.for_each(|warning| listener(Event::Warning(warning)));
        let applied = |object: ObjectRef| {
            if reported.insert(object.clone()) {
                listener(Event::Applied(&object));
            }
        };
        match apply(&cluster, &plan, &present, applied).await {
            Err(error) if error.reason == Reason::Conflict && attempt < ATTEMPTS => {}
            applied => {
                applied?;
                break;
            }
        }
        // Another `install` got in between. This one starts again from what that one stored.
        tokio::time::sleep(POLL.mul_f64(fastrand::f64())).await;
        present = Present::read(&cluster).await?;
        plan = Plan::new(request, &present).map_err(|error| Failure {
            refused: false,
            ..error
        })?;
    }
    for object in &plan.obsolete {
        delete(&cluster, object).await?;
        listener(Event::Deleted(&object.reference()));
    }
    despite_conflicts(|| update_registration(&cluster, &plan)).await?;

    remember_label_key(&cluster, &plan, &present).await?;
    repairer::follow(&cluster, &plan.installation).await?;

    if let Some(url) = plan.installation.url {
        return Ok(Outcome::Elsewhere(url));
    }
    if timeout.is_zero() {
        return Ok(Outcome::NotAwaited);
    }
    listener(Event::Waiting);
    readiness::until_serving(&cluster, &plan.installation, timeout, listener).await?;
    Ok(Outcome::Ready)
}

async fn reach(cluster: Result<Cluster, Failure>) -> Result<(Cluster, Present), Failure> {
    let cluster = cluster?;
    let present = Present::read(&cluster).await?;
    Ok((cluster, present))
}

/// Waits for the end of a namespace that is being deleted. Returns whether there was one.
async fn await_namespace(cluster: &Cluster, deadline: Instant) -> Result<bool, Failure> {
    let is_usable = || async {
        let namespace = cluster
            .get::<Stub>(Kind::Namespace.resource(), "", SYSTEM_NAMESPACE)
            .await?;
        Ok(namespace.is_none_or(|namespace| !namespace.metadata.is_terminating()))
    };
    if is_usable().await? {
        return Ok(false);
    }
    if poll_until(deadline, is_usable).await? {
        return Ok(true);
    }
    Err(Failure::new(
        Reason::Timeout,
        format!(
            "the namespace {SYSTEM_NAMESPACE} is still being deleted: `kubectl describe namespace {SYSTEM_NAMESPACE}` shows what holds it"
        ),
    ))
}

/// The ConfigMap and the Deployment carry over what `present` held, so it is a conflict if either
/// has changed since.
async fn apply(
    cluster: &Cluster,
    plan: &Plan,
    present: &Present,
    mut applied: impl FnMut(ObjectRef),
) -> Result<(), Failure> {
    for object in &plan.objects {
        let written = async {
            match object.group_kind().known() {
                Kind::ConfigMap => {
                    present.stored.restore(cluster, MANAGER).await?;
                    apply_over(cluster, object, "/data", present.stored.config_map()).await
                }
                Kind::Deployment => {
                    apply_over(cluster, object, "/spec", present.deployment.as_ref()).await
                }
                _ => Ok(apply_one(cluster, object).await?),
            }
        };
        (written.await).map_err(|error| error.about(object.reference()))?;
        applied(object.reference());
    }
    Ok(())
}

/// Applies the object if the live one's `part` is as `seen`. Its status may have changed.
async fn apply_over(
    cluster: &Cluster,
    object: &Value,
    part: &str,
    seen: Option<&Value>,
) -> Result<(), Failure> {
    let resource = manifests::resource_of(object);
    let attempt = || async {
        let live: Option<Value> = cluster
            .get(&resource, object.namespace(), object.name())
            .await?;
        let [now, then] = [live.as_ref(), seen].map(|state| state?.pointer(part));
        if now == then {
            apply_one(cluster, &in_place_of(object, live.as_ref())).await?;
        }
        Ok(now == then)
    };
    if despite_conflicts(attempt).await? {
        return Ok(());
    }
    Err(Failure::new(
        Reason::Conflict,
        "something else keeps changing it, such as another `earmark install`: run this one again",
    ))
}

pub(super) async fn apply_one(cluster: &Cluster, object: &Value) -> Result<(), ApiError> {
    let resource = manifests::resource_of(object);
    let manager = match helm::is_in_a_release(object) {
        true => helm::MANAGER,
        false => MANAGER,
    };
    let applied = cluster.apply::<Stub>(&resource, object, Write::by(manager));
    applied.await.map(drop)
}

/// Stores the copy of the settings, and changes entries that exist without a server's help, since
/// `--fail-open` is needed most when none runs. Adding them, or pointing them elsewhere, is left to
/// a server that is ready.
async fn update_registration(cluster: &Cluster, plan: &Plan) -> Result<(), ApiError> {
    // Read again, since another `install` may have followed this one.
    let stored = Stored::read(cluster).await?;
    let (Some(live), Some(config_map)) = (&stored.registration, stored.config_map()) else {
        return Ok(());
    };
    let Ok(installation) = Installation::stored_in(config_map) else {
        return Ok(());
    };
    let mut next = live.clone().with_copy_of(config_map);
    if let Some(client_config) = live.client_config() {
        let is_same = |before: &Installation| before.has_same_entries(&installation);
        if !plan.obsolete.is_empty() && client_config.get("service").is_some() {
            next = next.with_entries(Vec::new()).unsealed();
        } else if !plan.before.as_ref().is_some_and(is_same) {
            let settings = installation.settings.clone().resolve();
            let has_ca = !live.trusted().is_empty();
            let entries = installation.entries(cluster, &settings, client_config, has_ca);
            next = next.with_entries(entries.await?).unsealed();
        }
    }
    if next != *live {
        next.write(cluster, Write::by(MANAGER)).await?;
    }
    Ok(())
}

async fn remember_label_key(
    cluster: &Cluster,
    plan: &Plan,
    present: &Present,
) -> Result<(), ApiError> {
    let key = plan.installation.settings.label_key.as_deref();
    let key = key.filter(|key| *key != DEFAULT_LABEL_KEY);
    if key == present.remembered_key.as_deref() {
        return Ok(());
    }
    let patch = json!({"metadata": {"annotations": {LABEL_KEY_ANNOTATION: key}}});
    let (roles, patch) = (Kind::ClusterRole.resource(), Patch::Merge(&patch));
    let patched = cluster.patch::<Stub>(roles, "", KEY_HOLDER, patch, Write::by(MANAGER));
    patched.await.map(drop)
}

/// A server or a controller can get in between a read and the write that depends on it.
pub(super) async fn despite_conflicts<T, F: Future<Output = Result<T, ApiError>>>(
    attempt: impl Fn() -> F,
) -> Result<T, ApiError> {
    for _ in 1..ATTEMPTS {
        match attempt().await {
            Err(error) if error.is_conflict() => {}
            outcome => return outcome,
        }
    }
    attempt().await
}

pub(super) async fn delete(cluster: &Cluster, object: &Value) -> Result<(), Failure> {
    let resource = manifests::resource_of(object);
    let deleted = cluster.delete(
        &resource,
        object.namespace(),
        object.name(),
        json!({}),
        Propagation::Background,
    );
    deleted
        .await
        .map(drop)
        .map_err(|error| Failure::from(error).about(object.reference()))
}

/// Whether the condition came true in time.
pub(super) async fn poll_until<F: Future<Output = Result<bool, ApiError>>>(
    deadline: Instant,
    holds: impl Fn() -> F,
) -> Result<bool, ApiError> {
    while !holds().await? {
        if Instant::now() >= deadline {
            return Ok(false);
        }
        tokio::time::sleep(POLL).await;
    }
    Ok(true)
}
