//! Changing the ID of objects that exist: `adopt`, `release` and `audit`.
//!
//! A `census` reads every object in scope. `steps` works out, from owners down, what each should
//! hold and what stands in the way: another instance, a record, or one of the `selectors`. A
//! `sweep` writes the labels, and repeats all this until the webhook has forgotten the old IDs.
//!
//! `binding` and `switch` set the contexts that decide the ID of new objects, and `untagged` finds
//! what has none. `repair` audits without end, each time with a narrow `focus`.

pub mod binding;
mod census;
mod focus;
mod listing;
mod modes;
mod owner_rights;
mod probe;
pub mod repair;
mod selectors;
mod steps;
mod sweep;
mod switch;
mod traits;
mod untagged;
mod write;

use std::{collections::HashSet, sync::Arc};

pub use modes::Modes;
pub use owner_rights::unreadable_owner_kinds;
pub use untagged::{Tally, Untagged, untagged};

use serde::Serialize;

use self::steps::{Goal, Transfer};
use crate::{
    cluster::{Catalog, Cluster, Gaps, Scope},
    model::{Failure, InstanceId, KindFilter, ObjectRef, Reason, Resource, Settings},
    tag::Source,
};

/// Where the work is done, and who hears of it.
pub struct Site<'a> {
    pub cluster: &'a Cluster,
    pub catalog: &'a Catalog,
    pub settings: &'a Settings,
    pub has_webhook: bool,
    pub progress: &'a (dyn Fn(Progress) + Sync),
}

pub enum Progress {
    /// How many, of how many.
    Written(usize, usize),
    /// Waiting for the webhook to forget the owners' old IDs.
    Settling,
}

/// `None` is no ID: adopting comes from it, and releasing goes to it. Without either, every ID is released.
pub struct Request<'a> {
    /// Empty, for a release only: every namespace and the cluster scope.
    pub namespace: &'a str,
    pub from: Option<&'a InstanceId>,
    pub to: Option<&'a InstanceId>,
    pub selector: Option<&'a str>,
    pub kinds: KindFilter,
    pub mode: Mode,
}

#[derive(Clone, Copy, Default)]
pub struct Mode {
    pub dry_run: bool,
    /// Whether Pods may be replaced: a custom resource that has workloads is labelled, and a
    /// transfer writes pod templates too.
    pub restart: bool,
}

/// What was done to an object's own label, or would be in a dry run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    Tagged,
    Moved,
    Released,
    Unchanged,
    Skipped,
    Failed,
}

pub struct Change {
    pub object: ObjectRef,
    pub uid: String,
    /// How many owners it has above it.
    pub depth: usize,
    pub action: Action,
    pub from: Option<String>,
    pub to: Option<InstanceId>,
    /// In an audit, what demands `to`.
    pub source: Option<Source>,
    /// Whether its templates were rewritten.
    pub restarted: bool,
    /// An old ID that a template still holds.
    pub template_id: Option<String>,
    pub message: String,
}

#[derive(Default)]
pub struct Report {
    /// Each owner is followed by its descendants. What was right already is left out.
    pub changes: Vec<Change>,
    pub gaps: Gaps,
    /// The custom kinds whose objects have an ID to hand down, or children.
    pub owner_kinds: Vec<Arc<Resource>>,
    pub warnings: Vec<String>,
    pub failure: Option<Failure>,
}

/// An error means that nothing was written.
pub async fn transfer(site: &Site<'_>, request: Request<'_>) -> Result<Report, Failure> {
    let Request { namespace, to, .. } = request;
    if request.from == to && to.is_some() {
        return Err(Failure::bad_input("--from names the new ID itself"));
    }
    let known = request.kinds.check(site.catalog.all().map(AsRef::as_ref));
    known.map_err(Failure::bad_input)?;
    if to.is_some() && site.settings.is_exempt(namespace) {
        let message = format!("namespace {namespace} is exempt from labelling: choose another");
        return Err(Failure::bad_input(message));
    }
    let binding = match binding_in_the_way(site, &request).await {
        // The webhook enforces the binding anyway.
        Err(failure) if failure.reason == Reason::Forbidden => None,
        binding => binding?,
    };
    if let Some((namespace, bound)) = &binding
        && to.map(InstanceId::as_str) != Some(bound)
    {
        let cure = match to {
            Some(to) => format!("earmark bind namespace {namespace} {to}"),
            None => format!("earmark unbind namespace {namespace}"),
        };
        let message =
            format!("namespace {namespace} is bound to instance {bound}: run `{cure}` first");
        return Err(Failure::refusal(Reason::Conflict, message));
    }
    let namespace = Some(namespace).filter(|name| !name.is_empty());
    let scope = namespace.map_or(Scope::Everywhere, Scope::namespace);
    let goal = Goal::Transfer(Transfer {
        from: request.from.cloned(),
        to: to.cloned(),
        matching: match request.selector {
            Some(selector) => Some(matching(site, &scope, &request.kinds, selector).await?),
            None => None,
        },
        kinds: request.kinds,
        is_bound: binding.is_some(),
    });
    Ok(sweep::run(site, namespace, &goal, request.mode).await)
}

/// A namespace that the request covers and that is bound, with its ID.
async fn binding_in_the_way(
    site: &Site<'_>,
    request: &Request<'_>,
) -> Result<Option<(String, String)>, Failure> {
    if !request.namespace.is_empty() {
        let labels = modes::labels_of(site.cluster, request.namespace).await?;
        return Ok(labels.binding.map(|id| (request.namespace.to_owned(), id)));
    }
    // After `uninstall`, the bindings are only labels.
    if !site.has_webhook {
        return Ok(None);
    }
    let namespaces = Modes::read(site.cluster, None).await?.namespaces;
    let bound = (namespaces.into_iter()).filter_map(|(name, labels)| Some((name, labels.binding?)));
    let is_released = |id: &str| request.from.is_none_or(|from| from.as_str() == id);
    Ok(bound.filter(|(_, id)| is_released(id)).min())
}

/// Without a `namespace`, looks at all of them and at the cluster scope.
pub async fn audit(
    site: &Site<'_>,
    namespace: Option<&str>,
    mode: Mode,
) -> Result<Report, Failure> {
    let modes = Modes::read(site.cluster, namespace).await?;
    let names = modes.namespaces.keys();
    let usable = names.filter(|name| !site.settings.is_exempt(name));
    let for_dry_runs = usable
        .min_by_key(|name| (*name != "default", *name))
        .cloned();
    let mut report = sweep::run(site, namespace, &Goal::Audit(modes), mode).await;
    if let Some(namespace) = for_dry_runs.filter(|_| site.has_webhook) {
        let kinds: Vec<_> = report.owner_kinds.iter().map(AsRef::as_ref).collect();
        report.warnings = unreadable_owner_kinds(site.cluster, &namespace, &kinds).await;
    }
    Ok(report)
}

/// One audit of the whole cluster by the repairer's rules, which change no ID that anyone gave.
pub async fn repair_once(site: &Site<'_>) -> Result<Report, Failure> {
    let goal = Goal::Repair(Modes::read(site.cluster, None).await?, Default::default());
    Ok(sweep::run(site, None, &goal, Mode::default()).await)
}

/// The UIDs of what matches now, so that a selector on the instance label itself keeps its meaning.
async fn matching(
    site: &Site<'_>,
    scope: &Scope,
    kinds: &KindFilter,
    selector: &str,
) -> Result<HashSet<String>, Failure> {
    let resources = site.catalog.stored();
    let is_everywhere = matches!(scope, Scope::Everywhere);
    let resources = resources
        .filter(|resource| (resource.namespaced || is_everywhere) && kinds.admits(resource));
    let scan = site
        .cluster
        .scan(&resources.collect::<Vec<_>>(), scope, selector)
        .await;
    if let Some(unread) = (scan.unread().iter()).find(|unread| unread.error.code == Some(400)) {
        return Err(Failure::bad_input(unread.error.message.clone()).about("--selector"));
    }
    // The census names what is forbidden.
    let mut gaps = Gaps::default();
    let found = scan.partial(&mut gaps);
    match gaps.failure() {
        Some(failure) => Err(failure),
        None => Ok(found.into_iter().map(|live| live.metadata.uid).collect()),
    }
}

#[cfg(test)]
mod tests;
