//! Whose an object is: its instance, its owners, and the record or tool that manages it.

mod names;
mod owners;
mod target;
#[cfg(test)]
mod tests;
mod untagged;

pub use self::{owners::Owner, target::Target, untagged::Untagged};
use crate::{
    cluster::{Catalog, Cluster},
    model::{
        Failure, Kind, Live, Manager, Reason, Settings, Stub,
        names::{RECORD_ANNOTATION, RECORD_LABEL},
    },
    store::record::{self, Record},
    tag::{self, NamespaceLabels, NamespaceMode},
};

pub struct Question<'a> {
    pub target: Target<'a>,
    pub namespace: &'a str,
    pub settings: &'a Settings,
    pub is_installed: bool,
}

pub struct Answer {
    pub object: Live,
    /// The ID, which is a label's value and need not have been checked by anyone.
    pub instance: Result<String, Untagged>,
    /// The nearest first.
    pub owners: Vec<Owner>,
    pub manager: Option<Manager>,
    pub warnings: Vec<String>,
    /// A record has its own.
    label_key: String,
}

impl Answer {
    pub fn id_of<'a>(&self, owner: &'a Owner) -> Option<&'a str> {
        let label = owner.live()?.metadata.label(&self.label_key);
        label.filter(|id| !id.is_empty())
    }
}

/// Reads the object before discovery has answered, which saves a round trip for a common kind.
pub async fn read_early(cluster: &Cluster, namespace: &str, target: &Target<'_>) -> Option<Live> {
    let resource = target.likely_resource()?;
    owners::read(cluster, resource, namespace, target.name, &[])
        .await
        .ok()?
}

/// `early` is from [`read_early`], and is used only if discovery and the settings bear it out.
pub async fn answer(
    cluster: &Cluster,
    catalog: &Catalog,
    question: &Question<'_>,
    early: Option<Live>,
) -> Result<Answer, Failure> {
    let Question {
        target,
        namespace,
        settings,
        ..
    } = question;
    let (resource, warning) = target.resolve(catalog)?;
    let needs_body = crate::model::owners::has_ties_in_body(&resource.kind, &settings.links);
    let found = match early {
        Some(object)
            if object.resource.kind == resource.kind && object.detail.is_some() == needs_body =>
        {
            Some(object)
        }
        _ => owners::read(cluster, resource, namespace, target.name, &settings.links).await?,
    };
    let Some(object) = found else {
        let missing = resource.object(namespace, target.name);
        let advice = if resource.namespaced { " and -n" } else { "" };
        let message = format!("{missing} does not exist: check the name{advice}");
        return Err(Failure::new(Reason::NotFound, message));
    };
    let mut warnings = Vec::from_iter(warning);
    let levels = owners::levels(cluster, catalog, &object, &settings.links).await;
    let followed = levels.iter().filter_map(|level| level.first()?.live());
    let line: Vec<_> = std::iter::once(&object).chain(followed).collect();

    let recorded = recorded(cluster, &line, &mut warnings).await;
    let (manager, recorded_key) = recorded.unzip();
    let manager = match manager {
        Some(record) => Some(record),
        None => marked(cluster, &line, settings).await,
    };
    let manager = manager.or_else(|| Manager::by_hints(line.last()?));
    let keys = [recorded_key.flatten(), Some(settings.label_key.clone())];
    let id_under = |key: &str| object.metadata.label(key).filter(|id| !id.is_empty());
    let label_key = keys
        .into_iter()
        .flatten()
        .find(|key| id_under(key).is_some());
    let label_key = label_key.unwrap_or_else(|| settings.label_key.clone());
    let instance = match id_under(RECORD_LABEL).or(id_under(&label_key)) {
        Some(id) => Ok(id.to_owned()),
        None => {
            let (mode, opted_out) = mode_of(cluster, &object, settings, &mut warnings).await?;
            Err(untagged::explain(&untagged::Facts {
                object: &object,
                levels: &levels,
                manager: manager.as_ref(),
                mode,
                opted_out,
                is_installed: question.is_installed,
                settings,
            }))
        }
    };
    Ok(Answer {
        owners: levels.into_iter().flatten().collect(),
        object,
        instance,
        manager,
        warnings,
        label_key,
    })
}

/// The tool whose marks are on the object, or on the nearest owner that has some.
async fn marked(cluster: &Cluster, line: &[&Live], settings: &Settings) -> Option<Manager> {
    let with_manager = |own: &&'_ Live| Manager::by_marks(own, settings);
    let (object, mut manager) = line
        .iter()
        .find_map(|own| Some((own, with_manager(own)?)))?;
    if let Some(mark) = Manager::mark_of(object, settings).filter(|mark| mark.is_opaque)
        && let Some(found) = names::look_up(cluster, &mark, &object.metadata.namespace).await
    {
        (manager.name, manager.namespace) = found;
    }
    Some(manager)
}

/// The record that lists the object or one of its owners, and its label key if it could be read. The
/// annotation alone proves nothing: it gets copied, and it outlives its record.
async fn recorded(
    cluster: &Cluster,
    line: &[&Live],
    warnings: &mut Vec<String>,
) -> Option<(Manager, Option<String>)> {
    for object in line {
        let own = &object.metadata;
        if let Some(id) = own.label(RECORD_LABEL).and_then(|id| id.parse().ok()) {
            return Some((Manager::record(&own.namespace, &id), None));
        }
        let address = own.annotation(RECORD_ANNOTATION);
        let Some((namespace, id)) = address.and_then(Record::parse_address) else {
            continue;
        };
        let (manager, key) = (Manager::record(namespace, &id), object.key());
        match record::load(cluster, namespace, &id).await {
            Ok(Some(stored))
                if stored
                    .record
                    .inventory
                    .iter()
                    .any(|own| own.object.key() == key) =>
            {
                return Some((manager, Some(stored.record.label_key)));
            }
            Ok(_) => {}
            Err(failure) => {
                warnings.push(format!("cannot check {failure}"));
                return Some((manager, None));
            }
        }
    }
    None
}

/// The mode that holds for the object, and whether its namespace has opted out of auto mode.
async fn mode_of(
    cluster: &Cluster,
    object: &Live,
    settings: &Settings,
    warnings: &mut Vec<String>,
) -> Result<(NamespaceMode, bool), Failure> {
    let namespace = if object.resource.namespaced {
        Some(object.metadata.namespace.clone())
    } else {
        tag::marked_namespace(&object.resource.kind, &object.metadata, settings)
    };
    let mut labels = NamespaceLabels::default();
    if let Some(name) = namespace.filter(|name| !name.is_empty()) {
        match (cluster.get::<Stub>(Kind::Namespace.resource(), "", &name)).await {
            Ok(stub) => labels = NamespaceLabels::of(&stub.unwrap_or_default().metadata.labels),
            Err(error) if error.is_forbidden() => warnings.push(format!(
                "you may not read namespace {name}, so the answer assumes that it has no binding or auto mode of its own"
            )),
            Err(error) => return Err(error.into()),
        }
    }
    let cluster_auto = cluster.cluster_mode().await?;
    Ok(if object.resource.namespaced {
        (
            labels.clone().mode(cluster_auto),
            labels.auto == Some(false),
        )
    } else {
        (labels.mode_at_cluster_scope(cluster_auto), false)
    })
}
