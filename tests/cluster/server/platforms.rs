//! A managed platform's restriction, imitated. Those that concern Pods are in `tests/node/`.
//!
//! GKE Autopilot's rules are those of Google's page "Autopilot security measures". An admission check
//! refuses the webhook configuration as it is written, so a ValidatingAdmissionPolicy stands in for it.
//! GKE also edits each webhook's namespace selector, which is not imitated. The server takes its entries
//! from the answer to a dry run, so it should accept that edit. The two open ports of private GKE, and
//! OpenShift's refusal of a fixed `runAsUser`, come from the reports of other webhooks' users.

use super::*;

/// What Autopilot's documentation says that it refuses.
const AUTOPILOT: &str = r#"
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: autopilot}
spec:
  matchConstraints:
    resourceRules:
      - apiGroups: [admissionregistration.k8s.io]
        apiVersions: [v1]
        resources: [mutatingwebhookconfigurations]
        operations: [CREATE, UPDATE]
  validations:
    - reason: Forbidden
      message: these (group,resource) pairs are not allowed in webhook rules
      expression: >-
        object.?webhooks.orValue([]).all(entry, entry.?rules.orValue([]).all(rule,
          !('*' in rule.apiGroups) && rule.resources.all(name,
            !name.matches('[*]|^(nodes|persistentvolumes|certificatesigningrequests|tokenreviews)(/|$)'))))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: autopilot}
spec: {policyName: autopilot, validationActions: [Deny]}
"#;

fn imitate_autopilot(cluster: &Cluster) {
    cluster.kubectl("create -f -").stdin(AUTOPILOT).ok();
    let sample = fs::read_to_string(cases().join("release-c0050e7/entries.json")).unwrap();
    let mut with_wildcards: Value = serde_json::from_str(&sample).unwrap();
    with_wildcards["metadata"]["name"] = "trial".into();
    let dry_run = REGISTRATION.replace("/earmark", "?dryRun=All");
    eventually("the policy to hold", || {
        cluster.request("POST", &dry_run, &with_wildcards).status == 403
    });
}

#[test]
fn gke_autopilot_gets_explicit_rules() {
    let cluster = Cluster::start();
    imitate_autopilot(&cluster);
    let url = format!("https://{}", cluster.webhook_address);
    cluster
        .earmark(["install", "--url", &url])
        .code(2)
        .stderr_has("--explicit-rules")
        .stderr_has("pairs are not allowed");
    assert_eq!(cluster.find(&path("v1", "namespaces", "", SYSTEM)), None);

    // The manifests and the chart try nothing first.
    cluster
        .kubectl("apply -k")
        .arg(root().join("manifests"))
        .ok();
    cluster
        .earmark("doctor")
        .code(1)
        .stdout_has("--explicit-rules");

    cluster.install("--explicit-rules");
    let _server = cluster.serve("");
    let namespace = bound_namespace(&cluster, "shop");
    let services = path("v1", "services", &namespace, "");
    let service = cluster.create(&services, &objects::service("web"));
    assert_eq!(id_of(&service), Some("shop"));
    for subresource in ["", "/status"] {
        let unlabel = json!({"metadata": {"labels": {LABEL: null}}});
        let patched = cluster.patch(&format!("{services}/web{subresource}"), &unlabel);
        assert_eq!(id_of(&patched), Some("shop"));
    }

    define_things(&cluster, "example.com");
    let things = path("example.com/v1", "things", &namespace, "") + "?dryRun=All";
    let thing = json!({"apiVersion": "example.com/v1", "kind": "Thing", "metadata": {"name": "a"}});
    eventually("the new kind to be tagged", || {
        id_of(&cluster.create(&things, &thing)) == Some("shop")
    });

    cluster.install("--exempt-namespaces vault");
    cluster.earmark("doctor").ok();
    cluster
        .earmark("install --explicit-rules=false")
        .code(2)
        .stderr_has("--explicit-rules");
    assert_eq!(
        settings_file(&cluster),
        json!({"exemptNamespaces": ["vault"]})
    );
}

#[test]
fn a_port_that_the_pods_cannot_use_is_refused() {
    for port in ["0", "8080", "65536", "https"] {
        earmark("install --print --image a --port")
            .arg(port)
            .code(2)
            .stderr_has("other than the admin port");
    }
    Cluster::tagging()
        .earmark("install --port 10250")
        .code(2)
        .stderr_has("--url");
}
