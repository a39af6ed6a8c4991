//! After a takeover, the ID for what the applier does not write: Pods and other descendants, and all
//! that auto mode has labelled with the release. No template changes, so nothing restarts.

use std::collections::BTreeSet;

use serde_json::json;

use crate::{
    applier::context::Context,
    cluster::{Gaps, Patch, Scope, Write},
    model::{
        Failure, InstanceId, KindFilter, Live, Reason, Settings, Stub,
        names::{MOVE_MANAGER, RECORD_ANNOTATION},
        record::Record,
    },
    relabel::{self, Mode, Request, Site},
};

/// What cannot be labelled gets a warning, since a missing label is no reason to leave Helm armed.
pub async fn label(
    context: &Context<'_>,
    record: &Record,
    auto_id: Option<&InstanceId>,
    namespaces: BTreeSet<String>,
) -> Result<(), Failure> {
    let (cluster, id, key) = (&context.cluster, &context.id, &record.label_key);
    let catalog = cluster.discover().await?;
    let auto_id = auto_id.filter(|auto_id| *auto_id != id);
    let mut labelled = Vec::new();
    let mut gaps = Gaps::default();
    if let Some(auto_id) = auto_id {
        let (resources, scope) = (
            Vec::from_iter(catalog.stored()),
            Scope::Namespaces(namespaces.clone()),
        );
        labelled = (cluster
            .scan(&resources, &scope, &format!("{key}={auto_id}"))
            .await)
            .partial(&mut gaps);
    }
    let mut failures = Vec::from_iter(gaps.failure());
    for live in labelled.iter().filter(|live| !live.resource.namespaced) {
        failures.extend(move_alone(context, key, live).await.err());
    }
    let settings = Settings {
        label_key: key.clone(),
        ..context.settings.clone()
    };
    let site = Site {
        cluster,
        catalog: &catalog,
        settings: &settings,
        has_webhook: context.is_installed,
        progress: &|_| {},
    };
    let members = format!("{key}={id}");
    for namespace in namespaces.iter().filter(|name| !settings.is_exempt(name)) {
        let has_auto = (labelled.iter()).any(|live| live.metadata.namespace == *namespace);
        let moves = has_auto.then_some((auto_id, None));
        for (from, selector) in moves.into_iter().chain([(None, Some(&*members))]) {
            let request = Request {
                namespace,
                from,
                to: Some(id),
                selector,
                kinds: KindFilter::default(),
                mode: Mode {
                    dry_run: false,
                    restart: false,
                },
            };
            let report = relabel::transfer(&site, request).await;
            failures.extend(report.map_or_else(Some, |report| report.failure));
        }
    }
    for failure in failures {
        context.warn(format!(
            "some of the release's objects did not get the ID, which `earmark adopt {id}` gives them: {failure}"
        ));
    }
    Ok(())
}

/// `earmark adopt` does not reach the cluster scope.
async fn move_alone(context: &Context<'_>, key: &str, live: &Live) -> Result<(), Failure> {
    if live.metadata.annotation(RECORD_ANNOTATION).is_some() {
        return Ok(());
    }
    let patch = json!({"metadata": {"uid": live.uid(), "labels": {key: context.id}}});
    let (patch, write) = (Patch::Merge(&patch), Write::by(MOVE_MANAGER));
    let moved =
        (context.cluster).patch::<Stub>(&live.resource, "", &live.metadata.name, patch, write);
    match moved.await.map_err(Failure::from) {
        Err(failure) if failure.reason != Reason::NotFound => Err(failure.about(live.reference())),
        _ => Ok(()),
    }
}
