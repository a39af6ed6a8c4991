//! What each instance reserves in each namespace. Objects are read a page at a time, and only their
//! sums are kept.

mod requests;

use std::collections::{BTreeMap, BTreeSet};

use futures::{StreamExt, stream};
use serde::{Deserialize, Serialize};

use self::requests::{Spec, Status};
use crate::{
    cluster::{Catalog, Cluster, Gaps, Shape},
    model::{Failure, Kind, Metadata, Stub, names::RECORD_LABEL},
    store::record,
};

const COUNTED: [Kind; 3] = [Kind::Pod, Kind::VolumeClaim, Kind::Service];
/// Each list holds a page in memory.
const LISTS_AT_ONCE: usize = 8;

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Amounts {
    pub pods: u64,
    pub cpu_millis: u64,
    pub memory_bytes: u64,
    /// `None` if PersistentVolumeClaims cannot be listed.
    pub storage_bytes: Option<u64>,
    /// `None` if Services cannot be listed.
    pub load_balancers: Option<u64>,
    /// Whatever else Pods request, by its name.
    pub extended_resources: BTreeMap<String, u64>,
}

impl Default for Amounts {
    fn default() -> Self {
        Self {
            pods: 0,
            cpu_millis: 0,
            memory_bytes: 0,
            storage_bytes: Some(0),
            load_balancers: Some(0),
            extended_resources: BTreeMap::new(),
        }
    }
}

#[derive(Debug, Serialize)]
pub struct Row {
    /// `None` holds the namespace's untagged rest.
    pub instance: Option<String>,
    pub namespace: String,
    #[serde(flatten)]
    pub amounts: Amounts,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct Counted {
    metadata: Metadata,
    spec: Spec,
    status: Status,
}

impl Shape for Counted {
    fn own_name(&self) -> &str {
        &self.metadata.name
    }
}

/// An empty `namespace` is all of them.
pub async fn rows(
    cluster: &Cluster,
    catalog: &Catalog,
    namespace: &str,
    label_key: &str,
) -> Result<(Vec<Row>, Gaps), Failure> {
    let (mut sums, mut gaps) = (Sums::default(), Gaps::default());
    let listed = match record::list(cluster, namespace).await {
        Err(error) if error.is_forbidden() => Vec::new(),
        listed => listed?,
    };
    // An instance that was applied with another label key.
    let mut other_keys = BTreeMap::<_, BTreeSet<_>>::new();
    for listed in listed {
        let id = listed.instance.to_string();
        if let Some(record) = listed.record.ok().filter(|own| own.label_key != label_key) {
            other_keys
                .entry(record.label_key)
                .or_default()
                .insert(id.clone());
        }
        sums.add(listed.namespace, Some(id), &Amounts::default());
    }
    let id_of = |object: &Metadata| {
        let mut recorded = (other_keys.iter())
            .filter_map(|(key, ids)| object.label(key).filter(|id| ids.contains(*id)));
        let id = object.label(label_key).filter(|id| !id.is_empty());
        id.or_else(|| recorded.next()).map(str::to_owned)
    };

    let mut unknown = Amounts::default();
    for kind in COUNTED {
        let count = |object: Counted| {
            let amounts = Amounts::of(kind, &object.spec, &object.status);
            Some((id_of(&object.metadata), object.metadata.namespace, amounts))
        };
        match (cluster.list_mapped(kind.resource(), namespace, "", count)).await {
            Ok(counted) => {
                for (id, namespace, amounts) in counted {
                    sums.add(namespace, id, &amounts);
                }
            }
            Err(error) if error.is_forbidden() && kind != Kind::Pod => {
                gaps.add(kind.resource(), error);
                match kind {
                    Kind::Service => unknown.load_balancers = None,
                    _ => unknown.storage_bytes = None,
                }
            }
            Err(error) if error.is_forbidden() && namespace.is_empty() => {
                let message = format!("{error}: ask for one namespace with -n");
                return Err(Failure::new(error.reason, message));
            }
            Err(error) => return Err(error.into()),
        }
    }
    for (namespace, id) in idle_instances(cluster, catalog, namespace, label_key).await {
        sums.add(namespace, Some(id), &Amounts::default());
    }
    let mut rows = sums.into_rows();
    rows.iter_mut().for_each(|row| row.amounts.add(&unknown));
    Ok((rows, gaps))
}

/// The namespace and ID on objects of the kinds that reserve nothing. A kind that cannot be listed
/// changes no figure, so it is passed over.
async fn idle_instances(
    cluster: &Cluster,
    catalog: &Catalog,
    namespace: &str,
    label_key: &str,
) -> Vec<(String, String)> {
    let selector = &format!("{label_key},{label_key}!=,!{RECORD_LABEL}");
    let mut lists = Vec::new();
    for resource in catalog.stored() {
        if resource.namespaced && !COUNTED.contains(&resource.kind.known()) {
            let place = |Stub { mut metadata }| {
                Some((metadata.namespace, metadata.labels.remove(label_key)?))
            };
            lists.push(cluster.list_mapped(resource, namespace, selector, place));
        }
    }
    let lists = stream::iter(lists).buffer_unordered(LISTS_AT_ONCE);
    lists.map(Result::unwrap_or_default).concat().await
}

impl Amounts {
    fn of(kind: Kind, spec: &Spec, status: &Status) -> Self {
        let mut amounts = Self::default();
        match kind {
            Kind::Service => amounts.load_balancers = Some((spec.r#type == "LoadBalancer").into()),
            Kind::VolumeClaim => {
                let request = spec.resources.requests.get("storage");
                amounts.storage_bytes = Some(request.map_or(0, |own| own.units()));
            }
            _ => {
                if let Some(mut requests) = requests::of_pod(spec, status) {
                    amounts.pods = 1;
                    amounts.cpu_millis = requests.remove("cpu").unwrap_or_default().millis();
                    amounts.memory_bytes = requests.remove("memory").unwrap_or_default().units();
                    let others = requests.into_iter().map(|(name, own)| (name, own.units()));
                    amounts.extended_resources = others.filter(|(_, units)| *units > 0).collect();
                }
            }
        }
        amounts
    }

    pub fn total(rows: &[Row]) -> Self {
        let mut total = Self::default();
        rows.iter().for_each(|row| total.add(&row.amounts));
        total
    }

    fn add(&mut self, more: &Self) {
        let add = |sum: &mut u64, more: u64| *sum = sum.saturating_add(more);
        add(&mut self.pods, more.pods);
        add(&mut self.cpu_millis, more.cpu_millis);
        add(&mut self.memory_bytes, more.memory_bytes);
        let sum = |own: Option<u64>, more: Option<u64>| Some(own?.saturating_add(more?));
        self.storage_bytes = sum(self.storage_bytes, more.storage_bytes);
        self.load_balancers = sum(self.load_balancers, more.load_balancers);
        for (name, units) in &more.extended_resources {
            add(
                self.extended_resources.entry(name.clone()).or_default(),
                *units,
            );
        }
    }
}

/// By namespace, with the untagged rest after its instances.
#[derive(Default)]
struct Sums(BTreeMap<(String, bool, Option<String>), Amounts>);

impl Sums {
    fn add(&mut self, namespace: String, id: Option<String>, amounts: &Amounts) {
        if id.is_some() || *amounts != Amounts::default() {
            let sum = self.0.entry((namespace, id.is_none(), id)).or_default();
            sum.add(amounts);
        }
    }

    fn into_rows(self) -> Vec<Row> {
        let row = |((namespace, _, instance), amounts)| Row {
            instance,
            namespace,
            amounts,
        };
        self.0.into_iter().map(row).collect()
    }
}
