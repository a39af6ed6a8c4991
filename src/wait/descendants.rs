//! Reading objects' families. Selectors keep the cost to that of the workloads themselves.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use futures::future::join_all;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::Selector;
use serde::Deserialize;
use serde_json::Value;

use super::{
    Target,
    family::{Family, condition, count, owners},
};
use crate::{
    cluster::Cluster,
    model::{Kind, ObjectExt, Stub},
};

/// The most selectors that one list stands for, which bounds its URL.
const MOST_JOINED: usize = 40;
/// What an operator may make on the way to a Pod, owners first.
const WORKLOADS: [Kind; 6] = [
    Kind::Deployment,
    Kind::StatefulSet,
    Kind::DaemonSet,
    Kind::Job,
    Kind::ReplicaSet,
    Kind::Pod,
];

/// Each target's family, and about how many requests that took. What cannot be read is left out.
/// A custom resource has no selector to go by, so only `search` finds its descendants.
pub async fn families(cluster: &Cluster, targets: &[Target], search: bool) -> (Vec<Family>, usize) {
    let wanted = targets.iter().map(|one| (&*one.resource, &one.object));
    let wanted: Vec<_> = wanted.collect();
    let tops = cluster.get_all::<Value>(&wanted, "").await.into_iter();
    let tops: Vec<Value> = tops.map(|top| top.ok().flatten().into()).collect();

    let (mut lists, mut searches) = (Vec::new(), Vec::new());
    for (namespace, selector, has_replica_sets) in selections(&tops) {
        if has_replica_sets {
            lists.push(list(cluster, Kind::ReplicaSet, namespace, selector.clone()));
        }
        lists.push(list(cluster, Kind::Pod, namespace, selector));
    }
    let mut operated = BTreeMap::<_, HashSet<String>>::new();
    for top in &tops {
        let is_custom = top.is_object() && top.group_kind().is_custom();
        if search && is_custom && !top.namespace().is_empty() {
            let uids = operated.entry(top.namespace()).or_default();
            uids.insert(top.uid().to_owned());
        }
    }
    for (namespace, uids) in operated {
        searches.push(search_namespace(cluster, namespace, uids));
    }
    let places = wanted
        .iter()
        .map(|(resource, object)| (*resource, &object.namespace));
    let places = places.collect::<BTreeSet<_>>().len();
    let cost = wanted.len().min(places * 4) + lists.len() + searches.len() * WORKLOADS.len();
    let (listed, searched) = futures::join!(join_all(lists), join_all(searches));
    let found = listed.into_iter().chain(searched).flatten().collect();
    (assemble(tops, found), cost)
}

async fn list(cluster: &Cluster, kind: Kind, namespace: &str, selector: String) -> Vec<Value> {
    let listed = cluster.list_mapped(kind.resource(), namespace, &selector, reduce);
    listed.await.unwrap_or_default()
}

/// The workloads and Pods that descend from `uids`, found by their metadata.
async fn search_namespace(
    cluster: &Cluster,
    namespace: &str,
    mut uids: HashSet<String>,
) -> Vec<Value> {
    let mut found = Vec::new();
    for kind in WORKLOADS {
        let descendant = |Stub { metadata }| {
            let mut owners = metadata.owner_references.iter();
            let descends = owners.any(|owner| uids.contains(&owner.uid));
            descends.then_some((metadata.name, metadata.uid))
        };
        let listed = cluster.list_mapped(kind.resource(), namespace, "", descendant);
        let listed = listed.await.unwrap_or_default();
        let names: Vec<_> = listed.iter().map(|(name, _)| name.as_str()).collect();
        let reads = cluster
            .get_many(kind.resource(), namespace, &names, "")
            .await;
        found.extend(reads.into_iter().flatten().flatten().filter_map(reduce));
        uids.extend(listed.into_iter().map(|(_, uid)| uid));
    }
    found
}

/// Drops what is well, and the bulk of a Pod.
fn reduce(mut object: Value) -> Option<Value> {
    match object.group_kind().known() {
        Kind::Pod => {
            let is_of_job = object.text("/metadata/ownerReferences/0/kind") == "Job";
            let serves = condition(&object, "Ready", "True").is_some() && !is_of_job;
            object.take_out(&["metadata", "managedFields"]);
            object.take_out(&["metadata", "annotations"]);
            (!serves && object.text("/status/phase") != "Succeeded").then_some(object)
        }
        Kind::ReplicaSet => {
            let replicas = count(&object, "/spec/replicas") + count(&object, "/status/replicas");
            (replicas > 0).then_some(object)
        }
        _ => Some(object),
    }
}

fn assemble(tops: Vec<Value>, found: Vec<Value>) -> Vec<Family> {
    let mut children = HashMap::<_, Vec<_>>::new();
    for object in &found {
        for owner in owners(object) {
            children.entry(owner).or_default().push(object);
        }
    }
    let family = |top: Value| {
        let mut family = Family::default();
        if top.group_kind().is(Kind::Pod) {
            family.pods.push(top.clone());
        }
        let (mut seen, mut owners) = (HashSet::from([top.uid()]), vec![top.uid()]);
        while let Some(owner) = owners.pop() {
            for &child in children.get(owner).into_iter().flatten() {
                if !seen.insert(child.uid()) {
                    continue;
                }
                if child.group_kind().is(Kind::Pod) {
                    family.pods.push(child.clone());
                } else {
                    owners.push(child.uid());
                    family.between.push(child.clone());
                }
            }
        }
        Family { top, ..family }
    };
    tops.into_iter().map(family).collect()
}

/// The lists that find these workloads' Pods: a namespace, a selector, and whether to list
/// ReplicaSets too. Workloads that select by the same keys share one.
pub(super) fn selections(tops: &[Value]) -> Vec<(&str, String, bool)> {
    let (mut alike, mut selections) = (BTreeMap::<_, Vec<_>>::new(), Vec::new());
    for top in tops.iter().filter(|top| !top.namespace().is_empty()) {
        let (kind, selector) = (top.group_kind().known(), &top["spec"]["selector"]);
        let labels = match kind {
            Kind::ReplicationController => selector,
            Kind::Pod => continue,
            _ if WORKLOADS.contains(&kind) => &selector["matchLabels"],
            _ => continue,
        };
        let is_deployment = kind == Kind::Deployment;
        match labels.as_object().filter(|labels| !labels.is_empty()) {
            Some(labels) => {
                let keys: BTreeSet<_> = labels.keys().collect();
                let group = alike.entry((top.namespace(), keys)).or_default();
                group.push((labels, is_deployment));
            }
            None => selections.push((top.namespace(), expressions(selector), is_deployment)),
        }
    }
    for ((namespace, keys), group) in alike {
        for group in group.chunks(MOST_JOINED) {
            let term = |key: &&String| {
                let values = group.iter().filter_map(|(labels, _)| labels[*key].as_str());
                format!("{key} in ({})", join(values))
            };
            let terms: Vec<_> = keys.iter().map(term).collect();
            let has_deployment = group.iter().any(|(_, is_deployment)| *is_deployment);
            selections.push((namespace, terms.join(","), has_deployment));
        }
    }
    selections
}

/// The server has checked a built-in workload's selector, so its keys and values need no quoting.
fn expressions(selector: &Value) -> String {
    let selector = LabelSelector::deserialize(selector).unwrap_or_default();
    Selector::try_from(selector).unwrap_or_default().to_string()
}

fn join<'a>(values: impl Iterator<Item = &'a str>) -> String {
    Vec::from_iter(values.collect::<BTreeSet<_>>()).join(",")
}
