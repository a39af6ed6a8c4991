//! Reads what a removal must know besides the members themselves.

use std::collections::{BTreeSet, HashSet};

use serde_json::Value;

use crate::{
    applier::{claims, context::Context},
    cluster::{Gaps, Scope},
    model::{Failure, Kind, Live, ObjectRef, Reason, Stub},
    plan::{
        needs,
        options::Options,
        record::instance::Instance,
        remove::{rivals::Surroundings, uses},
        snapshot::Snapshot,
    },
};

/// Lists what carries the ID in the instance's namespaces and at cluster scope. Without the webhook
/// the descendants of what is dropped may lack it, so their kinds are listed whole.
pub async fn add(
    context: &Context<'_>,
    instance: &Instance,
    dropped: &[ObjectRef],
    options: &Options,
    snapshot: &mut Snapshot,
) {
    let namespaces = needs::related_namespaces(instance);
    let may_descend = needs::may_descend(dropped, options);
    let (mut children, mut others) = (Vec::new(), Vec::new());
    let resources = snapshot.catalog.stored();
    for resource in resources.filter(|resource| !resource.kind.is(Kind::VolumeClaim)) {
        let detail: Option<fn(Value) -> Value> = match resource.kind.known() {
            Kind::Pod => Some(uses::uses),
            Kind::Volume | Kind::StatefulSet => Some(std::convert::identity),
            _ => None,
        };
        if may_descend(resource.kind.known()) {
            children.push((resource, detail));
        } else {
            others.push((resource, detail));
        }
    }
    let selector = format!("{}={}", instance.record.label_key, context.id);
    let scope = Scope::Namespaces(namespaces.clone());
    let (children, others, mut claims) = futures::join!(
        context.cluster.scan_with(children, &scope, ""),
        context.cluster.scan_with(others, &scope, &selector),
        claims::read_owners(context, &snapshot.catalog, namespaces.clone(), dropped),
    );
    let mut unread = children.unread().iter();
    snapshot.has_unread_pods = unread.any(|unread| unread.resource.kind.is(Kind::Pod));
    let mut gaps = Gaps::of(&snapshot.catalog);
    snapshot.related = children.partial(&mut gaps);
    snapshot.related.extend(others.partial(&mut gaps));
    // What only carries the ID is known only now, and may own claims too.
    let strays = (snapshot.related.iter())
        .filter(|near| options.labelled && near.resource.kind.is_custom())
        .map(Live::reference);
    let strays: Vec<_> = strays.collect();
    if !strays.is_empty() {
        let going = [dropped, &strays].concat();
        claims = claims::read_owners(context, &snapshot.catalog, namespaces.clone(), &going).await;
    }
    let listed: HashSet<_> = snapshot
        .related
        .iter()
        .map(|near| near.uid().to_owned())
        .collect();
    let owners = claims
        .owners
        .values()
        .filter(|owner| !listed.contains(owner.uid()));
    snapshot
        .related
        .extend(claims.claims.iter().chain(owners).cloned());
    let unlisted = namespaces
        .iter()
        .find_map(|name| claims.check_listed(name).err());
    snapshot.claims = claims;
    if options.labelled {
        gaps.warnings()
            .iter()
            .for_each(|warning| context.warn(warning));
        let is_outage = |failure: &Failure| failure.reason != Reason::Forbidden;
        snapshot.incomplete = gaps.failure().or(unlisted.clone().filter(is_outage));
        unlisted
            .iter()
            .for_each(|failure| context.warn(&failure.message));
        snapshot.surroundings = surroundings(context, instance, namespaces, snapshot).await;
        let failure = snapshot.surroundings.failure.clone();
        snapshot.incomplete = snapshot.incomplete.take().or(failure);
    }
}

/// Reads what could show that an object with the ID is another application's.
async fn surroundings(
    context: &Context<'_>,
    instance: &Instance,
    namespaces: BTreeSet<String>,
    snapshot: &Snapshot,
) -> Surroundings {
    let (cluster, key, id) = (&context.cluster, &instance.record.label_key, &context.id);
    let strays = snapshot.related.iter().filter(|near| {
        near.metadata.label(key) == Some(id.as_str())
            && near.metadata.controller().is_none()
            && !near.is_bookkeeping()
            && !instance.inventory.contains_key(&near.key())
    });
    let kinds: Vec<_> = (snapshot.catalog.stored().filter(|own| own.namespaced)).collect();
    let mut found = Surroundings::default();
    let mut gaps = Gaps::default();
    if strays.clone().next().is_some() {
        let scope = Scope::Namespaces(namespaces.clone());
        let others = cluster
            .scan(&kinds, &scope, &format!("{key},{key}!={id}"))
            .await;
        found.others = others.partial(&mut gaps);
        let resource = Kind::Namespace.resource();
        for name in &namespaces {
            // Its binding can only make more deletable, so one that cannot be read does no harm.
            if let Ok(Some(Stub { metadata })) = cluster.get(resource, "", name).await {
                found.others.push(Live::bare(resource, metadata));
            }
        }
    }
    if strays.clone().any(|stray| !stray.resource.namespaced) {
        let carriers = cluster
            .scan(&kinds, &Scope::Everywhere, &format!("{key}={id}"))
            .await;
        for Live { metadata, .. } in carriers.partial(&mut gaps) {
            if !metadata.is_terminating() && !namespaces.contains(&metadata.namespace) {
                found.elsewhere.insert(metadata.namespace);
            }
        }
    }
    Surroundings {
        failure: gaps.failure(),
        namespaces,
        ..found
    }
}
