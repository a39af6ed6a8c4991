//! Reads what a removal must know besides the members themselves.

use std::collections::{BTreeSet, HashSet};

use serde_json::Value;

use super::Context;
use crate::{
    cluster::{Gaps, Scope},
    model::{Kind, ObjectRef, Resource, Trait, record::Class},
    plan::{Instance, Options, Snapshot, contents},
};

/// Lists what carries the ID in the instance's namespaces and at cluster scope. Without the webhook
/// the descendants of what is dropped may lack it, so their kinds are listed whole.
pub async fn nearby(
    context: &Context<'_>,
    instance: &Instance,
    dropped: &[ObjectRef],
    options: &Options,
    snapshot: &mut Snapshot,
) {
    let mut namespaces = BTreeSet::from([context.namespace.clone()]);
    for object in instance
        .inventory
        .values()
        .map(|entry| &entry.object)
        .chain(dropped)
    {
        let is_namespace = object.group_kind().is_namespace();
        namespaces.insert(
            if is_namespace {
                &object.name
            } else {
                &object.namespace
            }
            .clone(),
        );
    }
    namespaces.extend(
        instance
            .record
            .claim_sets
            .iter()
            .map(|set| set.namespace.clone()),
    );
    namespaces.remove("");
    let kinds: HashSet<_> = dropped.iter().map(ObjectRef::group_kind).collect();
    let has_operands = options.labelled || kinds.iter().any(|kind| kind.is_custom());
    let has_children = has_operands
        || kinds
            .iter()
            .any(|kind| kind.class() == Class::Workload || kind.is(Kind::Service))
        || (!options.command.deletes() && kinds.iter().any(|kind| kind.has(Trait::UsedByPods)));
    let is_child = |resource: &Resource| match resource.kind.known() {
        Kind::VolumeClaim => true,
        Kind::Deployment | Kind::StatefulSet => has_operands,
        kind => has_children && kind.has(Trait::Child),
    };
    let (mut children, mut others) = (Vec::new(), Vec::new());
    for resource in snapshot.catalog.stored() {
        let detail: Option<fn(Value) -> Value> = match resource.kind.known() {
            Kind::Pod => Some(contents::uses),
            Kind::Volume => Some(std::convert::identity),
            _ => None,
        };
        if is_child(resource) {
            &mut children
        } else {
            &mut others
        }
        .push((resource, detail));
    }
    let selector = format!("{}={}", instance.record.label_key, context.id);
    let (cluster, scope) = (&context.cluster, Scope::Namespaces(namespaces));
    let (children, others) = futures::join!(
        cluster.scan_with(children, &scope, ""),
        cluster.scan_with(others, &scope, &selector)
    );
    for unread in children
        .unread()
        .iter()
        .filter(|unread| unread.resource.kind.is(Kind::VolumeClaim))
    {
        snapshot
            .unread_claims
            .insert(unread.namespace.clone(), unread.error.clone().into());
    }
    let mut gaps = Gaps::of(&snapshot.catalog);
    snapshot.nearby = children.partial(&mut gaps);
    snapshot.nearby.extend(others.partial(&mut gaps));
    if options.labelled {
        gaps.warnings()
            .iter()
            .for_each(|warning| context.warn(warning));
        snapshot.incomplete = gaps.failure();
    }
}
