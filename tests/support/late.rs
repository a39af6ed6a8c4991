//! An object that passes an upgrade's trial, and is refused when it is really written.

use std::sync::Once;

use super::{Cluster, Value, eventually, json, objects, path};

const LATE_LABEL: &str = "example.test/refused-late";

/// Only for [`Cluster::plain`], which gets the policy on the first call.
pub fn refused_late(object: &Value) -> Value {
    static POLICY: Once = Once::new();
    POLICY.call_once(|| {
        let (cluster, name) = (Cluster::plain(), "refused-late");
        let rule = json!({"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["CREATE", "UPDATE"], "resources": ["*"]});
        let policy = json!({
            "matchConstraints": {"resourceRules": [rule], "objectSelector": {"matchLabels": {LATE_LABEL: "true"}}},
            "validations": [{"expression": "request.dryRun", "message": "it is refused late"}],
        });
        let binding = json!({"policyName": name, "validationActions": ["Deny"]});
        for (plural, spec) in [("validatingadmissionpolicies", policy), ("validatingadmissionpolicybindings", binding)] {
            let object = json!({"metadata": {"name": name}, "spec": spec});
            cluster.create(&path("admissionregistration.k8s.io/v1", plural, "", ""), &object);
        }
        let probes = path("v1", "configmaps", &cluster.namespace("late"), "");
        let probe = json!({"metadata": {"generateName": "probe-", "labels": {LATE_LABEL: "true"}}});
        eventually("the policy", || !cluster.request("POST", &probes, &probe).is_ok());
    });
    objects::labelled(object.clone(), LATE_LABEL, "true")
}
