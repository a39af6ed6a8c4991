//! What earmark knows about Kubernetes' own kinds and API groups. Any other kind is a custom one.

use std::sync::{Arc, LazyLock};

use super::{GroupKind, Resource, record::Class};

/// The kinds that some rule singles out. [`GroupKind::known`] finds an object's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Namespace,
    Crd,
    ConfigMap,
    Secret,
    ServiceAccount,
    ResourceQuota,
    Service,
    Endpoints,
    EndpointSlice,
    VolumeClaim,
    Volume,
    StorageClass,
    Pod,
    PodTemplate,
    ReplicationController,
    Deployment,
    ReplicaSet,
    StatefulSet,
    DaemonSet,
    ControllerRevision,
    Job,
    CronJob,
    DisruptionBudget,
    NetworkPolicy,
    ClusterRole,
    RoleBinding,
    ClusterRoleBinding,
    Lease,
    Event,
    NewEvent,
    ApiService,
    MutatingWebhooks,
    ValidatingWebhooks,
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trait {
    ClusterScoped,
    /// It can be other than ready, so its health needs its body.
    HasStatus,
    /// Deleting it can delete what users stored.
    HoldsData,
    /// Deleting it deletes other objects, which name no owner.
    HoldsObjects,
    /// It runs once, and ends.
    RunsOnce,
    /// A controller makes it, and without the webhook it may lack the label.
    Child,
    /// Its owner makes another, and so speaks for its health.
    Replaceable,
    /// A Pod names it, and cannot start again without it.
    UsedByPods,
    /// It only tells of other objects, and belongs to no instance.
    Notice,
}

use Trait::*;

/// `apiVersion`, kind, plural and traits, in the order of [`Kind`].
#[rustfmt::skip]
const KINDS: [(Kind, &str, &str, &str, &[Trait]); Kind::Other as usize] = [
    (Kind::Namespace, "v1", "Namespace", "namespaces", &[ClusterScoped, HoldsObjects]),
    (Kind::Crd, "apiextensions.k8s.io/v1", "CustomResourceDefinition", "customresourcedefinitions", &[ClusterScoped, HoldsObjects, HasStatus]),
    (Kind::ConfigMap, "v1", "ConfigMap", "configmaps", &[UsedByPods]),
    (Kind::Secret, "v1", "Secret", "secrets", &[UsedByPods]),
    (Kind::ServiceAccount, "v1", "ServiceAccount", "serviceaccounts", &[UsedByPods]),
    (Kind::ResourceQuota, "v1", "ResourceQuota", "resourcequotas", &[]),
    (Kind::Service, "v1", "Service", "services", &[HasStatus]),
    (Kind::Endpoints, "v1", "Endpoints", "endpoints", &[Child]),
    (Kind::EndpointSlice, "discovery.k8s.io/v1", "EndpointSlice", "endpointslices", &[Child]),
    (Kind::VolumeClaim, "v1", "PersistentVolumeClaim", "persistentvolumeclaims", &[HoldsData, HasStatus, Child]),
    (Kind::Volume, "v1", "PersistentVolume", "persistentvolumes", &[ClusterScoped, HoldsData]),
    (Kind::StorageClass, "storage.k8s.io/v1", "StorageClass", "storageclasses", &[ClusterScoped]),
    (Kind::Pod, "v1", "Pod", "pods", &[HasStatus, RunsOnce, Child, Replaceable]),
    (Kind::PodTemplate, "v1", "PodTemplate", "podtemplates", &[]),
    (Kind::ReplicationController, "v1", "ReplicationController", "replicationcontrollers", &[HasStatus]),
    (Kind::Deployment, "apps/v1", "Deployment", "deployments", &[HasStatus]),
    (Kind::ReplicaSet, "apps/v1", "ReplicaSet", "replicasets", &[HasStatus, Child, Replaceable]),
    (Kind::StatefulSet, "apps/v1", "StatefulSet", "statefulsets", &[HasStatus]),
    (Kind::DaemonSet, "apps/v1", "DaemonSet", "daemonsets", &[HasStatus]),
    (Kind::ControllerRevision, "apps/v1", "ControllerRevision", "controllerrevisions", &[Child]),
    (Kind::Job, "batch/v1", "Job", "jobs", &[HasStatus, RunsOnce, Child, Replaceable]),
    (Kind::CronJob, "batch/v1", "CronJob", "cronjobs", &[]),
    (Kind::DisruptionBudget, "policy/v1", "PodDisruptionBudget", "poddisruptionbudgets", &[]),
    (Kind::NetworkPolicy, "networking.k8s.io/v1", "NetworkPolicy", "networkpolicies", &[]),
    (Kind::ClusterRole, "rbac.authorization.k8s.io/v1", "ClusterRole", "clusterroles", &[ClusterScoped]),
    (Kind::RoleBinding, "rbac.authorization.k8s.io/v1", "RoleBinding", "rolebindings", &[]),
    (Kind::ClusterRoleBinding, "rbac.authorization.k8s.io/v1", "ClusterRoleBinding", "clusterrolebindings", &[ClusterScoped]),
    (Kind::Lease, "coordination.k8s.io/v1", "Lease", "leases", &[]),
    (Kind::Event, "v1", "Event", "events", &[Notice]),
    (Kind::NewEvent, "events.k8s.io/v1", "Event", "events", &[Notice]),
    (Kind::ApiService, "apiregistration.k8s.io/v1", "APIService", "apiservices", &[ClusterScoped, HasStatus]),
    (Kind::MutatingWebhooks, "admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration", "mutatingwebhookconfigurations", &[ClusterScoped]),
    (Kind::ValidatingWebhooks, "admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", "validatingwebhookconfigurations", &[ClusterScoped]),
];

pub const RBAC_GROUP: &str = "rbac.authorization.k8s.io";

/// Kubernetes' own groups, with the class of their kinds.
const GROUPS: [(&str, Class); 20] = [
    ("", Class::Configuration),
    ("apps", Class::Workload),
    ("autoscaling", Class::Workload),
    ("batch", Class::Workload),
    ("admissionregistration.k8s.io", Class::Extension),
    ("apiregistration.k8s.io", Class::Extension),
    ("apiextensions.k8s.io", Class::Definition),
    ("certificates.k8s.io", Class::Configuration),
    ("coordination.k8s.io", Class::Configuration),
    ("discovery.k8s.io", Class::Configuration),
    ("events.k8s.io", Class::Configuration),
    ("flowcontrol.apiserver.k8s.io", Class::Configuration),
    ("internal.apiserver.k8s.io", Class::Configuration),
    ("networking.k8s.io", Class::Configuration),
    ("node.k8s.io", Class::Configuration),
    ("policy", Class::Configuration),
    (RBAC_GROUP, Class::Configuration),
    ("resource.k8s.io", Class::Configuration),
    ("scheduling.k8s.io", Class::Configuration),
    ("storage.k8s.io", Class::Configuration),
];

impl Kind {
    pub fn has(self, wanted: Trait) -> bool {
        (KINDS.get(self as usize)).is_some_and(|(.., traits)| traits.contains(&wanted))
    }

    /// How to reach the kind without discovery. [`Kind::Other`] gives one that nobody serves.
    pub fn resource(self) -> &'static Arc<Resource> {
        static RESOURCES: LazyLock<Vec<Arc<Resource>>> = LazyLock::new(|| {
            let known = KINDS.iter().map(|(kind, api_version, name, plural, _)| {
                Resource::new(api_version, name, plural, !kind.has(ClusterScoped))
            });
            let other = Resource::new("", "", "", false);
            known.chain([other]).map(Arc::new).collect()
        });
        &RESOURCES[self as usize]
    }
}

impl GroupKind {
    pub fn known(&self) -> Kind {
        // OpenShift serves each Namespace a second time, and deleting either deletes the other.
        if self.pair() == ("project.openshift.io", "Project") {
            return Kind::Namespace;
        }
        let is_this = |api_version: &str, name: &str| {
            name == self.kind && api_version.split_once('/').unwrap_or_default().0 == self.group
        };
        let row = KINDS.iter().find(|row| is_this(row.1, row.2));
        row.map_or(Kind::Other, |row| row.0)
    }

    pub fn is(&self, kind: Kind) -> bool {
        self.known() == kind
    }

    /// A custom kind is taken to have a status, and nothing else.
    pub fn has(&self, wanted: Trait) -> bool {
        self.known().has(wanted) || (wanted == HasStatus && self.is_custom())
    }

    /// The stage in which its objects are applied.
    pub fn class(&self) -> Class {
        match self.known() {
            Kind::Namespace => Class::Definition,
            Kind::Pod | Kind::ReplicationController => Class::Workload,
            _ => (GROUPS.iter().find(|(group, _)| *group == self.group))
                .map_or(Class::Custom, |(_, class)| *class),
        }
    }

    pub fn is_custom(&self) -> bool {
        self.class() == Class::Custom
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_row_stands_at_its_kinds_place() {
        for (place, (kind, ..)) in KINDS.iter().enumerate() {
            assert_eq!(*kind as usize, place);
            assert_eq!(kind.resource().kind.known(), *kind);
        }
        let project = GroupKind::new("project.openshift.io", "Project");
        assert!(project.is_namespace() && project.has(HoldsObjects) && !project.is_custom());
        let lookalike = GroupKind::new("example.com", "Secret");
        assert!(lookalike.is(Kind::Other) && lookalike.has(HasStatus));
    }
}
