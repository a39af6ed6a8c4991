//! Names that users and stored data depend on. None of them may change.

pub const DEFAULT_LABEL_KEY: &str = "k8splugin.io/rb-instance-id";
/// On a Namespace or ServiceAccount: the instance that it is bound to.
pub const BIND_LABEL: &str = "earmark.dev/bind";
/// On a Namespace, with the value `true`: each release or application in it is an instance.
pub const AUTO_LABEL: &str = "earmark.dev/auto";
/// On the settings' ConfigMap, with the value `true`: what has no other ID gets the fallback's.
pub const FALLBACK_LABEL: &str = "earmark.dev/fallback";
/// The fallback's ID is this and a namespace's name. No mark gives an ID that starts so.
pub const FALLBACK_PREFIX: &str = "namespace__";
/// On a Namespace: `true` refuses a client's create that ends with no ID, and `warn` warns of it.
pub const REQUIRE_LABEL: &str = "earmark.dev/require";
/// On the settings' ConfigMap: the label key in force. Only a confirmed change replaces it.
pub const LABEL_KEY_ANNOTATION: &str = "earmark.dev/label-key";
/// The user extra that claims an instance.
pub const IDENTITY_CLAIM: &str = "earmark.dev/instance";
/// A field manager that starts with this claims the instance that follows.
pub const CLAIM_MANAGER_PREFIX: &str = "earmark/";
/// A field manager that starts with this holds the ID of a custom resource's children.
pub const PENDING_MANAGER_PREFIX: &str = "earmark-children/";
/// A ServiceAccount's user name is this, then `namespace:name`.
pub const ACCOUNT_PREFIX: &str = "system:serviceaccount:";
/// The one field manager that may change or remove an object's ID.
pub const MOVE_MANAGER: &str = "earmark-move";

/// On a record's ConfigMaps and its Lease: the instance's ID.
pub const RECORD_LABEL: &str = "earmark.dev/record-of";
/// On a member: `<namespace>/<id>` of the record that lists it.
pub const RECORD_ANNOTATION: &str = "earmark.dev/record";
/// On a StatefulSet's volume claim that a run kept outside the record's namespace: that record's address.
pub const CLAIM_OF_ANNOTATION: &str = "earmark.dev/claim-of";
/// On any object: when it is ready, and when it has failed, as for `kubectl wait --for`.
pub const READY_WHEN_ANNOTATION: &str = "earmark.dev/ready-when";
pub const FAILED_WHEN_ANNOTATION: &str = "earmark.dev/failed-when";
/// On each member of an instance that has an expiry, with the value `true`: `gc` may remove it.
pub const EXPIRES_ANNOTATION: &str = "earmark.dev/expires";
/// On a manifest, with the value `true`: it is created once, and then left alone.
pub const CREATE_ONLY_ANNOTATION: &str = "earmark.dev/create-only";
/// On what a chart's `crds/` holds besides CRDs, with the value `true`: it is shared and kept as they are.
pub const WITH_CRDS_ANNOTATION: &str = "earmark.dev/with-crds";
pub const PART_OF_LABEL: &str = "app.kubernetes.io/part-of";
pub const MANAGED_BY_LABEL: &str = "app.kubernetes.io/managed-by";
pub const LAST_APPLIED_ANNOTATION: &str = "kubectl.kubernetes.io/last-applied-configuration";

pub const SYSTEM_NAMESPACE: &str = "earmark-system";
pub const WEBHOOK_CONFIGURATION: &str = "earmark";
/// The ConfigMap in [`SYSTEM_NAMESPACE`] that holds the settings, as JSON under [`SETTINGS_KEY`].
pub const SETTINGS_CONFIG_MAP: &str = "earmark-settings";
pub const SETTINGS_KEY: &str = "settings.json";

pub const ALWAYS_EXEMPT_NAMESPACES: [&str; 4] = [
    "kube-system",
    "kube-public",
    "kube-node-lease",
    SYSTEM_NAMESPACE,
];

/// The field manager of what the server writes: its Secret and the registration's entries.
pub const SERVER_MANAGER: &str = "earmark-server";
/// On a ClusterRole, with the value `true`: the server gets its rules, for reading owners.
pub const OWNERS_LABEL: &str = "earmark.dev/aggregate-to-owners";

/// What Kubernetes gives a Job and its template, with the Job's name as the value.
pub const JOB_NAME_LABELS: [&str; 2] = ["job-name", "batch.kubernetes.io/job-name"];
