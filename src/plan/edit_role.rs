//! What Kubernetes' `edit` role may write. Anything else is privileged.

use crate::model::ObjectRef;

/// By API group.
#[rustfmt::skip]
const EDITABLE: [(&str, &[&str]); 8] = [
    ("", &["ConfigMap", "PersistentVolumeClaim", "Pod", "ReplicationController", "Secret", "Service", "ServiceAccount"]),
    ("apps", &["DaemonSet", "Deployment", "ReplicaSet", "StatefulSet"]),
    ("autoscaling", &["HorizontalPodAutoscaler"]),
    ("batch", &["CronJob", "Job"]),
    ("coordination.k8s.io", &["Lease"]),
    ("networking.k8s.io", &["Ingress", "NetworkPolicy"]),
    ("policy", &["PodDisruptionBudget"]),
    ("resource.k8s.io", &["ResourceClaim", "ResourceClaimTemplate"]),
];

/// Whether whoever can forge a record in the namespace `home` can write this object too.
pub fn is_editable(object: &ObjectRef, home: &str) -> bool {
    let kind = object.group_kind();
    let names =
        |(group, kinds): &(&str, &[&str])| *group == kind.group && kinds.contains(&&*kind.kind);
    object.namespace == home && EDITABLE.iter().any(names)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn edit_reaches_only_its_own_kinds_in_its_own_namespace() {
        for (api_version, kind, namespace, expected) in [
            ("batch/v1", "Job", "home", true),
            ("batch/v1", "Job", "far", false),
            ("v1", "ServiceAccount", "home", true),
            ("v1", "Endpoints", "home", false),
            ("v1", "ResourceQuota", "home", false),
            ("rbac.authorization.k8s.io/v1", "Role", "home", false),
            ("example.com/v1", "Job", "home", false),
        ] {
            let object =
                crate::model::Resource::new(api_version, kind, "", true).object(namespace, "a");
            assert_eq!(is_editable(&object, "home"), expected, "{object}");
        }
    }
}
