//! Storing a [`Record`] in ConfigMaps: a head with a fixed name, and further parts if it is large.
//! Parts are named after the content and written first, so the head's write is the one that counts.

mod codec;

use futures::future::try_join_all;
use serde_json::{Value, json};

pub use crate::model::record::{Entry, Operation, Outcome, Record, Verb};
use crate::{
    cluster::{ApiError, Cluster, Propagation, Write},
    model::marks::HELM_STORAGE_PREFIX,
    model::{Failure, InstanceId, Kind, Metadata, ObjectExt, Reason, Resource, Stub, names},
};

/// A record, and the head ConfigMap that it was read from.
#[derive(Clone, Debug)]
pub struct Stored {
    pub record: Record,
    pub head: Metadata,
    pub parts: usize,
}

impl Stored {
    /// Changes whenever the record does.
    pub fn version(stored: &Option<Self>) -> Option<String> {
        stored
            .as_ref()
            .map(|stored| stored.head.resource_version.clone())
    }
}

/// A record that [`list`] found, readable or not.
#[derive(Debug)]
pub struct Listed {
    pub instance: InstanceId,
    pub namespace: String,
    pub record: Result<Record, Failure>,
}

pub fn name(id: &InstanceId) -> String {
    Record::name(id)
}

/// The labels of the record's ConfigMaps and of its Lease.
pub fn labels(id: &InstanceId) -> Value {
    json!({names::RECORD_LABEL: id, names::PART_OF_LABEL: id, names::MANAGED_BY_LABEL: "earmark"})
}

/// `None` only if there is no record: one that cannot be read is a failure.
pub async fn load(
    cluster: &Cluster,
    namespace: &str,
    id: &InstanceId,
) -> Result<Option<Stored>, Failure> {
    let about = |failure: Failure| failure.about(describe(namespace, id));
    let mut version_tried = None;
    loop {
        let head = cluster
            .get::<Value>(&Resource::config_maps(), namespace, &name(id))
            .await;
        let Some(head) = head.map_err(|error| about(error.into()))? else {
            return Ok(None);
        };
        let metadata = Metadata::of(&head);
        let version = Some(metadata.resource_version.clone());
        let parts = codec::part_names(&head).map_err(about)?;
        match read(cluster, id, &head).await {
            Ok(record) => {
                return Ok(Some(Stored {
                    record,
                    head: metadata,
                    parts: parts.len(),
                }));
            }
            // A save removes the parts of the head that it replaces.
            Err(_) if !parts.is_empty() && version_tried != version => version_tried = version,
            Err(failure) => return Err(about(failure)),
        }
    }
}

/// The records in a namespace, or in all if it is empty.
pub async fn list(cluster: &Cluster, namespace: &str) -> Result<Vec<Listed>, ApiError> {
    let heads = |config_map: Value| {
        let id: InstanceId = config_map.label(names::RECORD_LABEL)?.parse().ok()?;
        (config_map.name() == name(&id)).then_some((id, config_map))
    };
    let mut listed = Vec::new();
    for (instance, head) in cluster
        .list_mapped(
            &Resource::config_maps(),
            namespace,
            names::RECORD_LABEL,
            heads,
        )
        .await?
    {
        let record = read(cluster, &instance, &head).await;
        listed.push(Listed {
            record: record.map_err(|failure| failure.about(describe(head.namespace(), &instance))),
            namespace: head.namespace().to_owned(),
            instance,
        });
    }
    Ok(listed)
}

async fn read(cluster: &Cluster, id: &InstanceId, head: &Value) -> Result<Record, Failure> {
    let config_maps = Resource::config_maps();
    let names = codec::part_names(head)?;
    let parts = names
        .iter()
        .map(|name| cluster.get::<Value>(&config_maps, head.namespace(), name));
    let parts: Vec<_> = try_join_all(parts).await?.into_iter().flatten().collect();
    let record = codec::decode(head, &parts)?;
    if record.instance != *id || record.namespace != head.namespace() {
        let message = format!(
            "it was copied from the record {}. Delete the copy",
            record.address()
        );
        return Err(Failure::new(Reason::Invalid, message));
    }
    Ok(record)
}

/// Writes a record over one that had `old_parts` parts. The caller holds the instance's lock.
pub async fn save(
    cluster: &Cluster,
    record: &Record,
    old_parts: usize,
) -> Result<(Metadata, usize), Failure> {
    let about =
        |error: ApiError| Failure::from(error).about(describe(&record.namespace, &record.instance));
    let (head, parts) = codec::encode(record)?;
    let (config_maps, manager) = (Resource::config_maps(), record.instance.field_manager());
    let write = |config_map| cluster.apply::<Stub>(&config_maps, config_map, Write::by(&manager));
    let writes: Vec<_> = parts.iter().map(write).collect();
    try_join_all(writes).await.map_err(about)?;
    let written = write(&head).await.map_err(about)?;
    if old_parts > 0 {
        let current: Vec<_> = parts
            .iter()
            .chain([&head])
            .map(|own| own.name().to_owned())
            .collect();
        sweep(
            cluster,
            Kind::ConfigMap,
            &record.namespace,
            &record.instance,
            &current,
        )
        .await
        .map_err(about)?;
    }
    Ok((written.metadata, parts.len()))
}

/// Removes a record, and any parts that a killed run left.
pub async fn remove(
    cluster: &Cluster,
    namespace: &str,
    id: &InstanceId,
    propagation: Propagation,
) -> Result<(), Failure> {
    let about = |error: ApiError| Failure::from(error).about(describe(namespace, id));
    let head = name(id);
    cluster
        .delete(
            &Resource::config_maps(),
            namespace,
            &head,
            json!({}),
            propagation,
        )
        .await
        .map_err(about)?;
    sweep(cluster, Kind::ConfigMap, namespace, id, &[head])
        .await
        .map_err(about)
}

/// Removes the instance's bookkeeping objects of one kind, but for those named in `spared`.
pub(super) async fn sweep(
    cluster: &Cluster,
    kind: Kind,
    namespace: &str,
    id: &InstanceId,
    spared: &[String],
) -> Result<(), ApiError> {
    let (selector, prefix) = (format!("{}={id}", names::RECORD_LABEL), name(id));
    let listed: Vec<Stub> = cluster.list(kind.resource(), namespace, &selector).await?;
    let mut deletes = Vec::new();
    for Stub { metadata } in &listed {
        let is_own =
            metadata.name.starts_with(&prefix) || metadata.name.starts_with(HELM_STORAGE_PREFIX);
        if is_own && !spared.contains(&metadata.name) {
            let only_this = json!({"uid": metadata.uid});
            deletes.push(cluster.delete(
                kind.resource(),
                namespace,
                &metadata.name,
                only_this,
                Propagation::Background,
            ));
        }
    }
    try_join_all(deletes).await.map(drop)
}

/// The namespaces that have a record of this ID.
pub async fn homes(cluster: &Cluster, id: &InstanceId) -> Result<Vec<String>, ApiError> {
    let (selector, head) = (format!("{}={id}", names::RECORD_LABEL), name(id));
    let home = |Stub { metadata }| (metadata.name == head).then_some(metadata.namespace);
    cluster
        .list_mapped(Kind::ConfigMap.resource(), "", &selector, home)
        .await
}

/// For a command that needs a record.
pub fn absent(namespace: &str, id: &InstanceId) -> Failure {
    let cause = format!("{id} has no record in the namespace {namespace}: see `earmark list -A`");
    Failure::new(Reason::NotFound, cause)
}

fn describe(namespace: &str, id: &InstanceId) -> String {
    format!("the record of {id} (ConfigMap {namespace}/{})", name(id))
}
