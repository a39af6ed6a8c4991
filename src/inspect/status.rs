//! An instance's health. Across all namespaces, one ID can be several instances.

use std::collections::BTreeSet;

use super::{
    instance_objects::{self, Absence, InstanceObjects, Query},
    rows::{self, Row, Verdict},
    secrets,
};
use crate::{
    cluster::{Catalog, Cluster},
    health::State,
    model::{Failure, ObjectRef},
    store::record::Record,
    wait,
};

#[derive(Clone, Default, PartialEq)]
pub struct Report {
    /// Empty if nothing is known of the ID.
    pub instances: Vec<Instance>,
    /// The kinds that could not be listed.
    pub unread: Vec<String>,
    /// What may belong to more than one instance of the ID, and so stands in none.
    pub ambiguous: Vec<ObjectRef>,
    pub warnings: Vec<String>,
    /// The instance is unknown, its record cannot be read, or a wait failed.
    pub failure: Option<Failure>,
    /// Why members could not be read.
    pub(super) unknown: Vec<Failure>,
}

#[derive(Clone, PartialEq)]
pub struct Instance {
    pub record: Result<Option<Record>, Failure>,
    /// Each owner is followed by its descendants.
    pub rows: Vec<Row>,
}

impl Report {
    pub fn failed(failure: Failure) -> Self {
        Self {
            failure: Some(failure),
            ..Self::default()
        }
    }

    pub fn rows(&self) -> impl Iterator<Item = &Row> + Clone {
        self.instances.iter().flat_map(|instance| &instance.rows)
    }

    /// `None` if nothing is known of the ID.
    pub fn health(&self) -> Option<State> {
        (!self.instances.is_empty()).then(|| rows::overall(self.rows()))
    }

    /// Adds the causes to the rows that are not ready. An owner's causes cover its Pods.
    pub async fn explain(&mut self, cluster: &Cluster, logs: bool) {
        let (mut rows, mut targets) = (Vec::new(), Vec::new());
        for instance in &mut self.instances {
            // Whether the row, or an owner of it, is being explained.
            let mut is_covered: Vec<bool> = Vec::new();
            for row in &mut instance.rows {
                let is_owner_explained = row.parent.is_some_and(|parent| is_covered[parent]);
                let is_explained =
                    row.health.state != State::Ready && (row.counts || !is_owner_explained);
                is_covered.push(is_owner_explained || is_explained);
                if let Some(target) = row.target().filter(|_| is_explained) {
                    targets.push(target);
                    rows.push(row);
                }
            }
        }
        let explanations = wait::explain(cluster, &targets, logs).await;
        for (row, explanation) in rows.into_iter().zip(explanations) {
            row.explanation = explanation;
        }
    }
}

pub async fn report(cluster: &Cluster, catalog: &Catalog, query: &Query<'_>) -> Report {
    let instances = AllInstances::take(cluster, catalog, query).await;
    let report = instances.report(cluster, query).await;
    if report
        .rows()
        .any(|row| row.health.state != State::Ready || row.object.group_kind().is_custom())
    {
        secrets::learn(cluster, query, report.rows().map(|row| row.object.clone())).await;
    }
    report
}

/// The objects of each instance that a query means, with the namespace to ask for it by.
pub(super) struct AllInstances(pub Vec<(String, InstanceObjects<Verdict>)>);

impl AllInstances {
    pub async fn take(cluster: &Cluster, catalog: &Catalog, query: &Query<'_>) -> Self {
        let mut record_namespaces = Vec::new();
        if query.everywhere {
            // If this fails, the reading of the objects reports it.
            record_namespaces = instance_objects::record_namespaces_of(cluster, query.id)
                .await
                .unwrap_or_default();
            record_namespaces.sort_by_key(|record_namespace| record_namespace != query.namespace);
        }
        if record_namespaces.is_empty() {
            record_namespaces.push(query.namespace.to_owned());
        }
        let mut instances = Vec::new();
        for record_namespace in record_namespaces {
            let namespace = &record_namespace;
            let instance = instance_objects::take(
                cluster,
                catalog,
                &Query {
                    namespace,
                    ..*query
                },
            )
            .await;
            instances.push((record_namespace, instance));
        }
        Self(instances)
    }

    pub async fn report(&self, cluster: &Cluster, query: &Query<'_>) -> Report {
        let (mut report, mut ambiguous) = (Report::default(), BTreeSet::new());
        for (_, instance) in &self.0 {
            (report.unread, report.warnings) = (instance.gaps.names(), instance.gaps.warnings());
            ambiguous.extend(instance.ambiguous());
            let failure = instance.record.as_ref().err().cloned();
            let unknown = instance.unknown_instance(query);
            let is_found = unknown.is_none() && !instance.items.is_empty();
            report.failure = report.failure.or(failure).or(unknown);
            for absent in &instance.absent {
                if let Absence::Unknown(failure) = &absent.why {
                    report.unknown.push(failure.clone().about(&absent.object));
                }
            }
            if matches!(instance.record, Ok(Some(_))) || is_found {
                let classes = rows::storage_classes(cluster, instance.items.iter()).await;
                report.instances.push(Instance {
                    record: instance.record.clone(),
                    rows: rows::of(instance.items.iter().collect(), &instance.absent, &classes),
                });
            }
        }
        for row in report.rows() {
            ambiguous.remove(&row.object);
        }
        report.ambiguous = ambiguous.into_iter().collect();
        let ambiguity = instance_objects::ambiguity(query.id, &report.ambiguous);
        report.warnings.extend(ambiguity);
        report
    }
}
