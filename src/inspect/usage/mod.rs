//! What each instance reserves in each namespace. Objects are read a page at a time, and only their
//! sums are kept.

mod devices;
mod grouping;
mod requests;

use std::collections::{BTreeMap, BTreeSet, HashMap};

use futures::{StreamExt, stream};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use self::{
    grouping::Grouping,
    requests::{Spec, Status},
};
use crate::{
    cluster::{Catalog, Cluster, Gaps, Shape},
    model::{
        Failure, GroupKind, Kind, Metadata, ObjectExt, Stub, check_label_key, names::RECORD_LABEL,
    },
    store::record,
};

/// Volumes come after their claims.
const COUNTED: [Kind; 4] = [Kind::Pod, Kind::VolumeClaim, Kind::Service, Kind::Volume];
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
    /// The capacity of PersistentVolumes. `None` if they cannot be listed.
    pub volume_bytes: Option<u64>,
    /// Whatever else Pods request, by its name, and claimed devices by their class.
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
            volume_bytes: Some(0),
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

#[derive(Debug, Serialize)]
pub struct Group {
    /// `None` holds all that lacks the label.
    pub value: Option<String>,
    #[serde(flatten)]
    pub amounts: Amounts,
}

pub struct Query<'a> {
    /// Empty for all of them.
    pub namespace: &'a str,
    pub label_key: &'a str,
    /// The label to add up by.
    pub by: Option<&'a str>,
}

#[derive(Default)]
pub struct Usage {
    pub rows: Vec<Row>,
    /// The same amounts by the label that was asked for.
    pub groups: Vec<Group>,
    pub gaps: Gaps,
}

/// Who pays for an object.
#[derive(Clone, Default)]
struct Payer {
    namespace: String,
    instance: Option<String>,
    group: Option<String>,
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

pub async fn read(
    cluster: &Cluster,
    catalog: &Catalog,
    query: Query<'_>,
) -> Result<Usage, Failure> {
    let Query {
        namespace,
        label_key,
        by,
    } = query;
    let (mut sums, mut gaps) = (Sums::default(), Gaps::default());
    let mut grouping = None;
    if let Some(key) = by {
        check_label_key(key).map_err(|cause| Failure::bad_input(cause).about("--by"))?;
        grouping = Some(Grouping::read(cluster, catalog, namespace, key, &mut gaps).await?);
    }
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
        sums.mention(listed.namespace, id);
    }
    let id_of = |object: &Metadata| {
        let mut recorded = (other_keys.iter())
            .filter_map(|(key, ids)| object.label(key).filter(|id| ids.contains(*id)));
        let id = object.label(label_key).filter(|id| !id.is_empty());
        id.or_else(|| recorded.next()).map(str::to_owned)
    };

    // `user` is the claim that a volume is bound to, or the Pod that a ResourceClaim is for.
    let payer_of = |kind, namespace: &str, object: &Metadata, user: Option<&Payer>| {
        let inherited = user.and_then(|user| user.group.as_deref());
        Payer {
            namespace: namespace.to_owned(),
            instance: id_of(object).or_else(|| user?.instance.clone()),
            group: (grouping.as_ref())
                .and_then(|own| own.value_of(kind, namespace, object, inherited)),
        }
    };
    // By UID: the volume claims, and the Pods that claim devices.
    let mut users = HashMap::new();

    let mut unknown = Amounts::default();
    for kind in COUNTED {
        let is_volume = kind == Kind::Volume;
        let count = |Counted {
                         metadata,
                         spec,
                         status,
                     }| {
            // A retained volume still names the claim that it had.
            let place = if is_volume {
                &spec.claim_ref.namespace
            } else {
                &metadata.namespace
            };
            if !namespace.is_empty() && place != namespace {
                return None;
            }
            let payer = payer_of(kind, place, &metadata, users.get(&spec.claim_ref.uid));
            let is_a_user = kind == Kind::VolumeClaim || !spec.resource_claims.is_empty();
            let uid = is_a_user.then_some(metadata.uid);
            Some((payer, Amounts::of(kind, &spec, &status), uid))
        };
        let scope = if is_volume { "" } else { namespace };
        match cluster.list_mapped(kind.resource(), scope, "", count).await {
            Ok(counted) => {
                for (payer, amounts, uid) in counted {
                    sums.add(&payer, &amounts);
                    if let Some(uid) = uid {
                        users.insert(uid, payer);
                    }
                }
            }
            Err(error) if error.is_forbidden() && kind != Kind::Pod => {
                gaps.add(kind.resource(), error);
                match kind {
                    Kind::Service => unknown.load_balancers = None,
                    Kind::Volume => unknown.volume_bytes = None,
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
    if let Ok(claims) = catalog.preferred(&GroupKind::new("resource.k8s.io", "ResourceClaim")) {
        let count = |claim: Value| {
            let metadata = Metadata::of(&claim);
            let owner = metadata.controller().map(|own| own.uid.as_str());
            let user = users.get(owner.unwrap_or(claim.text("/status/reservedFor/0/uid")));
            let amounts = Amounts {
                extended_resources: devices::of_claim(&claim),
                ..Amounts::default()
            };
            Some((
                payer_of(Kind::Other, &metadata.namespace, &metadata, user),
                amounts,
            ))
        };
        match cluster.list_mapped(claims, namespace, "", count).await {
            Err(error) if error.is_forbidden() => gaps.add(claims, error),
            listed => (listed?.iter()).for_each(|(payer, amounts)| sums.add(payer, amounts)),
        }
    }
    for (namespace, id) in idle_instances(cluster, catalog, namespace, label_key).await {
        sums.mention(namespace, id);
    }
    Ok(sums.into_usage(&unknown, gaps))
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
            Kind::Volume => {
                amounts.volume_bytes =
                    Some(spec.capacity.get("storage").map_or(0, |own| own.units()))
            }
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
        self.volume_bytes = sum(self.volume_bytes, more.volume_bytes);
        for (name, units) in &more.extended_resources {
            add(
                self.extended_resources.entry(name.clone()).or_default(),
                *units,
            );
        }
    }
}

/// In each map, what has no name comes after what has one.
#[derive(Default)]
struct Sums {
    rows: BTreeMap<(String, bool, Option<String>), Amounts>,
    groups: BTreeMap<(bool, Option<String>), Amounts>,
}

impl Sums {
    /// An instance has a row even if it reserves nothing.
    fn mention(&mut self, namespace: String, id: String) {
        self.rows.entry((namespace, false, Some(id))).or_default();
    }

    fn add(&mut self, payer: &Payer, amounts: &Amounts) {
        let Payer {
            namespace,
            instance,
            group,
        } = payer.clone();
        let reserves = *amounts != Amounts::default();
        if reserves || instance.is_some() {
            let row = self.rows.entry((namespace, instance.is_none(), instance));
            row.or_default().add(amounts);
        }
        if reserves {
            let group = self.groups.entry((group.is_none(), group));
            group.or_default().add(amounts);
        }
    }

    /// `unknown` has `None` for the figures that could not be read, and otherwise zero.
    fn into_usage(mut self, unknown: &Amounts, gaps: Gaps) -> Usage {
        for amounts in self.rows.values_mut().chain(self.groups.values_mut()) {
            amounts.add(unknown);
        }
        let row = |((namespace, _, instance), amounts)| Row {
            instance,
            namespace,
            amounts,
        };
        let group = |((_, value), amounts)| Group { value, amounts };
        Usage {
            rows: self.rows.into_iter().map(row).collect(),
            groups: self.groups.into_iter().map(group).collect(),
            gaps,
        }
    }
}
