//! Links: how a child that has no owner reference names its parent.
//!
//! Operators leave the reference out so that a backup or a credential outlives its parent, and
//! write the parent's name into a label, an annotation or a field instead. Each [`Link`] describes
//! one such habit. [`parent_of`] reads an object by the first row that fits it.

use std::{borrow::Cow, collections::BTreeMap, sync::LazyLock};

use serde::{Deserialize, Deserializer, Serialize};
use serde_json::json;

use super::{GroupKind, check_label_key, check_label_value};

/// As a value in [`Link::with_labels`]: the label has to be there, whatever it holds.
pub const ANY_VALUE: &str = "*";

/// In the format of the setting `links`. A new row needs a sample in `tests.rs`.
static SHIPPED: LazyLock<Vec<Link>> = LazyLock::new(|| {
    let snapshot = "VolumeSnapshot.snapshot.storage.k8s.io";
    let rows = json!([
        // cert-manager
        {"kinds": ["Secret"], "parent": "Certificate.cert-manager.io",
         "name": {"annotation": "cert-manager.io/certificate-name"}, "confirmedBy": "spec.secretName"},
        // Autoscalers. KEDA's target is a Deployment unless it says otherwise.
        {"kinds": ["HorizontalPodAutoscaler.autoscaling", "ScaledObject.keda.sh"], "parent": "Deployment.apps",
         "name": {"reference": "spec.scaleTargetRef"}, "byUsers": true},
        {"kinds": ["VerticalPodAutoscaler.autoscaling.k8s.io"], "name": {"reference": "spec.targetRef"}, "byUsers": true},
        // CloudNativePG. Its snapshots outlive the claim that they were taken of.
        {"kinds": ["Backup.postgresql.cnpg.io"], "parent": "ScheduledBackup.postgresql.cnpg.io",
         "name": {"label": "cnpg.io/scheduled-backup"}},
        {"kinds": ["Backup.postgresql.cnpg.io", snapshot], "parent": "Cluster.postgresql.cnpg.io",
         "name": {"label": "cnpg.io/cluster"}},
        // CSI snapshots
        {"kinds": [snapshot], "parent": "PersistentVolumeClaim",
         "name": {"field": "spec.source.persistentVolumeClaimName"}, "byUsers": true},
        {"kinds": ["VolumeSnapshotContent.snapshot.storage.k8s.io"], "parent": snapshot,
         "name": {"reference": "spec.volumeSnapshotRef"}},
        // Zalando's postgres-operator
        {"withLabels": {"application": "spilo"}, "parent": "postgresql.acid.zalan.do",
         "name": {"label": "cluster-name"}},
        // Strimzi. Users write the cluster's label on their topics, but not the kind's.
        {"kinds": ["PersistentVolumeClaim", "Secret"], "withLabels": {"strimzi.io/kind": "Kafka"},
         "parent": "Kafka.kafka.strimzi.io", "name": {"label": "strimzi.io/cluster"}},
        // Percona XtraDB Cluster
        {"kinds": ["PerconaXtraDBClusterBackup.pxc.percona.com"], "parent": "PerconaXtraDBCluster.pxc.percona.com",
         "name": {"field": "spec.pxcCluster"}},
        {"withLabels": {"app.kubernetes.io/managed-by": "percona-xtradb-cluster-operator"},
         "parent": "PerconaXtraDBCluster.pxc.percona.com", "name": {"label": "app.kubernetes.io/instance"}},
        // Envoy Gateway, whose proxies run in its own namespace
        {"parent": "Gateway.gateway.networking.k8s.io",
         "name": {"label": "gateway.envoyproxy.io/owning-gateway-name"},
         "namespace": {"label": "gateway.envoyproxy.io/owning-gateway-namespace"}},
        // OLM, for the roles and webhooks that it makes for an operator
        {"withLabels": {"olm.owner.kind": "ClusterServiceVersion"}, "parent": "ClusterServiceVersion.operators.coreos.com",
         "name": {"label": "olm.owner"}, "namespace": {"label": "olm.owner.namespace"}},
        // Crossplane: a composite names its claim, whose kind its author chose.
        {"withLabels": {"crossplane.io/claim-name": ANY_VALUE}, "name": {"reference": "spec.claimRef"}},
    ]);
    serde_json::from_value(rows).unwrap_or_default()
});

/// One way of naming a parent.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Link {
    /// The children's kinds. None: any.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub kinds: Vec<GroupKind>,
    /// Labels that a child has besides.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub with_labels: BTreeMap<String, String>,
    /// The parent's kind, unless a reference gives one.
    #[serde(default, deserialize_with = "any_kind")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parent: Option<GroupKind>,
    pub name: Place,
    /// Without it, the parent is in the child's namespace or in the one that a reference gives.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub namespace: Option<Place>,
    /// A field of the parent that has to hold the child's name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub confirmed_by: Option<String>,
    /// Whether people write such children, and not the parent's operator.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub by_users: bool,
}

/// Where a child keeps a name. Fields are written `spec.a.b`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Place {
    Label(String),
    Annotation(String),
    Field(String),
    /// A field with a `name`, and perhaps an `apiVersion`, `kind`, `namespace` and `uid`.
    Reference(String),
}

/// An object as links read it: in a review, or as stored.
pub trait Linked {
    fn name(&self) -> &str;
    fn label(&self, key: &str) -> Option<Cow<'_, str>>;
    fn annotation(&self, key: &str) -> Option<Cow<'_, str>>;
    /// The string at a path such as `spec.source.name`. Every path starts with `spec.`.
    fn field(&self, path: &str) -> Option<Cow<'_, str>>;
}

/// What a child says of its parent.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Parent {
    pub kind: GroupKind,
    /// Has no meaning if the kind is cluster-scoped.
    pub namespace: String,
    pub name: String,
    pub uid: Option<String>,
    /// A field of the parent, and the child's name, which that field has to hold.
    pub confirmed_by: Option<(String, String)>,
    /// See [`Link::by_users`].
    pub by_users: bool,
}

/// The rows in force: those that the settings add, and then the shipped ones.
pub fn all(added: &[Link]) -> impl Iterator<Item = &Link> + Clone {
    added.iter().chain(SHIPPED.iter())
}

/// The parent that an object names. `kind` is its group and kind.
pub fn parent_of(
    kind: (&str, &str),
    namespace: &str,
    child: &impl Linked,
    added: &[Link],
) -> Option<Parent> {
    let is_another = |parent: &Parent| {
        parent.kind.pair() != kind || parent.namespace != namespace || parent.name != child.name()
    };
    all(added)
        .filter(|link| link.fits(kind, child))
        .filter_map(|link| link.parent_of(namespace, child))
        .find(is_another)
}

impl Parent {
    pub fn named(kind: GroupKind, namespace: &str, name: &str) -> Self {
        Self {
            kind,
            namespace: namespace.to_owned(),
            name: name.to_owned(),
            uid: None,
            confirmed_by: None,
            by_users: false,
        }
    }

    /// Whether the object of that name is the parent, and no namesake.
    pub fn is(&self, uid: &str, found: &impl Linked) -> bool {
        let confirms = |(field, child): &(String, String)| {
            found.field(field).is_some_and(|named| named == *child)
        };
        self.uid.as_ref().is_none_or(|named| named == uid)
            && self.confirmed_by.as_ref().is_none_or(confirms)
    }
}

impl Link {
    /// Whether an object has the kind and the labels of this row's children.
    pub fn fits(&self, kind: (&str, &str), child: &impl Linked) -> bool {
        let has = |(key, value): (&String, &String)| {
            (child.label(key)).is_some_and(|own| value == ANY_VALUE || own == *value)
        };
        (self.kinds.is_empty() || self.kinds.iter().any(|own| own.pair() == kind))
            && self.with_labels.iter().all(has)
    }

    /// The fields that this row reads in a child.
    pub fn fields(&self) -> impl Iterator<Item = &str> {
        self.places().filter_map(|place| match place {
            Place::Field(path) | Place::Reference(path) => Some(path.as_str()),
            Place::Label(_) | Place::Annotation(_) => None,
        })
    }

    pub fn places(&self) -> impl Iterator<Item = &Place> {
        std::iter::once(&self.name).chain(&self.namespace)
    }

    fn parent_of(&self, namespace: &str, child: &impl Linked) -> Option<Parent> {
        let name = self.name.read(child)?;
        let part = |part| self.name.part(child, part);
        let kind = match (part("apiVersion"), part("kind")) {
            (Some(api_version), Some(kind)) => GroupKind::of(&api_version, &kind),
            // KEDA takes a target that has a kind and no version to be of the usual group.
            (None, Some(kind)) => GroupKind::new(&self.parent.as_ref()?.group, &kind),
            (_, None) => self.parent.clone()?,
        };
        let namespace = match &self.namespace {
            Some(place) => place.read(child)?,
            None => part("namespace").unwrap_or_else(|| namespace.to_owned()),
        };
        let confirmation = |field: &String| (field.clone(), child.name().to_owned());
        // The names come from users, and end up in the path of a request.
        (is_one_step(&name) && (namespace.is_empty() || is_one_step(&namespace))).then(|| Parent {
            uid: part("uid"),
            confirmed_by: self.confirmed_by.as_ref().map(confirmation),
            by_users: self.by_users,
            kind,
            namespace,
            name,
        })
    }

    /// Refuses a row of the settings that could never work, or that every create would match.
    pub fn check(&self) -> Result<(), String> {
        for (key, value) in &self.with_labels {
            check_label_key(key)?;
            if value != ANY_VALUE {
                check_label_value(value)?;
            }
        }
        for place in self.places() {
            if let Place::Label(key) | Place::Annotation(key) = place {
                check_label_key(key)?;
            }
        }
        (self.fields().chain(self.confirmed_by.as_deref())).try_for_each(check_field)?;
        if self.parent.is_none() && !matches!(self.name, Place::Reference(_)) {
            return Err("a link needs the kind of its parent: set `parent`".to_owned());
        }
        let is_in_a_field = matches!(self.name, Place::Field(_) | Place::Reference(_));
        if is_in_a_field && self.kinds.is_empty() && self.with_labels.is_empty() {
            return Err("a link that reads a field needs `kinds` or `withLabels`".to_owned());
        }
        Ok(())
    }
}

impl Place {
    fn read(&self, child: &impl Linked) -> Option<String> {
        let text = match self {
            Self::Label(key) => child.label(key),
            Self::Annotation(key) => child.annotation(key),
            Self::Field(path) => child.field(path),
            Self::Reference(_) => return self.part(child, "name"),
        };
        text.filter(|text| !text.is_empty()).map(Cow::into_owned)
    }

    /// One part of a reference, such as its `kind`.
    fn part(&self, child: &impl Linked, part: &str) -> Option<String> {
        match self {
            Self::Reference(path) => Self::Field(format!("{path}.{part}")).read(child),
            _ => None,
        }
    }
}

fn is_one_step(name: &str) -> bool {
    name.len() <= 253 && !matches!(name, "." | "..") && !name.contains(['/', '%', '?', '#'])
}

fn check_field(path: &str) -> Result<(), String> {
    let is_step = |step: &str| !step.is_empty() && step.chars().all(|c| c.is_ascii_alphanumeric());
    if (path.strip_prefix("spec.")).is_some_and(|rest| rest.split('.').all(is_step)) {
        return Ok(());
    }
    Err(format!(
        "{path:?} is not a field: write the steps from spec down, as in spec.cluster.name"
    ))
}

/// A kind may start with a small letter, as Zalando's does.
fn any_kind<'de, D: Deserializer<'de>>(input: D) -> Result<Option<GroupKind>, D::Error> {
    let text = String::deserialize(input)?;
    let mut capitalized = text.clone();
    if let Some(first) = capitalized.get_mut(..1) {
        first.make_ascii_uppercase();
    }
    let GroupKind { group, kind } = capitalized.parse().map_err(serde::de::Error::custom)?;
    Ok(Some(GroupKind::new(&group, &text[..kind.len()])))
}

#[cfg(test)]
mod tests;
