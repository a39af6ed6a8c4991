//! What the security page says that earmark's ServiceAccounts cannot do.

use super::place::*;
use crate::support::*;

const SYSTEM: &str = "earmark-system";
const RBAC: &str = "rbac.authorization.k8s.io/v1";
const ADMISSION: &str = "admissionregistration.k8s.io/v1";

fn role(name: &str) -> String {
    path(RBAC, "clusterroles", "", name)
}

fn fence() -> String {
    path(
        ADMISSION,
        "validatingadmissionpolicybindings",
        "",
        "earmark-repairer",
    )
}

fn may(user: &User, path: &str, patch: &Value) -> bool {
    let response = user.request("PATCH", &format!("{path}?dryRun=All"), patch);
    assert!(response.is_ok() || response.status == 403, "{response:?}");
    response.is_ok()
}

#[test]
fn no_account_can_do_more_than_label() {
    let cluster = Cluster::start();
    let _kubelet = cluster.kubelet(SYSTEM, PodState::Ready);
    cluster
        .earmark("install --image earmark:1 --timeout 0")
        .ok();
    // No server runs, so the switch shows no effect unless the dry runs are not tried.
    let ignored = "install --ignored-kinds ConfigMap,Secret,ClusterRole.rbac.authorization.k8s.io --timeout 0";
    cluster.earmark(ignored).ok();
    define_custom_kinds(&cluster);
    let audit = cluster.audit();
    let bound = cluster.earmark("bind cluster --auto --no-audit").ok();
    bound.stdout_has("limits its writes to the instance label");
    let requests = audit.requests();
    let refused = requests
        .iter()
        .position(|one| one.resource == "serviceaccounts" && one.status == 403);
    let granted = requests
        .iter()
        .position(|one| one.resource == "clusterrolebindings" && one.status == 201);
    assert!(refused.is_some() && refused < granted, "{requests:?}");

    let place = Place::on(&cluster);
    place.create(DEPLOYMENTS, &workload("web", 0));
    place.create("v1/secrets", &named("key"));
    place.create(
        "x.io/v1/frees",
        &json!({"apiVersion": "x.io/v1", "kind": "Free", "metadata": {"name": "f"}}),
    );
    let (web, secret) = (
        place.path(DEPLOYMENTS, "web"),
        place.path("v1/secrets", "key"),
    );
    let free = place.path("x.io/v1/frees", "f");
    let webhooks = path(ADMISSION, "validatingwebhookconfigurations", "", "");
    cluster.create(&webhooks, &named("policy-engine"));
    let webhooks = format!("{webhooks}/policy-engine");
    let [server, repairer] =
        ["earmark", "earmark-repairer"].map(|name| cluster.service_account(SYSTEM, name));

    let label = with_id("a");
    for path in [&web, &free, &webhooks] {
        eventually("the repairer's rights", || may(&repairer, path, &label));
        assert!(!may(&server, path, &label));
    }
    let rules = |group: &str, resource: &str, verb: &str| json!({"rules": [{"apiGroups": [group], "resources": [resource], "verbs": [verb]}]});
    let (kinds, owners) = (
        role("earmark-repairer-kinds"),
        role("earmark-repairer-owners"),
    );
    assert!(may(
        &repairer,
        &kinds,
        &rules("later.test", "caches", "patch")
    ));
    assert!(may(
        &repairer,
        &owners,
        &rules("later.test", "caches", "get")
    ));
    #[rustfmt::skip]
    let forbidden = [
        (&web, json!({"spec": {"replicas": 9}})),
        (&web, json!({"spec": {"template": label}})),
        (&web, json!({"metadata": {"labels": {"team": "a"}}})),
        (&web, json!({"metadata": {"annotations": {"a": "b"}}})),
        (&web, json!({"metadata": {"finalizers": ["example.com/hold"]}})),
        (&free, json!({"spec": {"a": 1}})),
        (&secret, label.clone()),
        (&webhooks, json!({"metadata": {"annotations": {"a": "b"}}})),
        (&fence(), json!({"spec": {"validationActions": ["Audit"]}})),
        (&role("earmark-repairer"), rules("x.io", "frees", "get")),
        (&kinds, rules("", "secrets", "get")),
        (&kinds, rules("*", "secrets", "get")),
        (&kinds, rules("x.io", "*", "get")),
        (&kinds, rules("x.io", "frees/proxy", "get")),
        (&kinds, rules("x.io", "frees", "delete")),
        (&kinds, rules("rbac.authorization.k8s.io", "roles", "get")),
        (&kinds, rules("admissionregistration.k8s.io", "validatingadmissionpolicies", "patch")),
        (&kinds, json!({"rules": [{"nonResourceURLs": ["*"], "verbs": ["get"]}]})),
        (&kinds, json!({"metadata": {"labels": {"rbac.authorization.k8s.io/aggregate-to-view": "true"}}})),
        (&owners, rules("x.io", "frees", "patch")),
    ];
    for account in [&server, &repairer] {
        for (path, patch) in &forbidden {
            assert!(
                !may(account, path, patch),
                "{}: {path} {patch}",
                account.name
            );
        }
        for question in [
            "get secrets",
            "list secrets",
            "get nodes --subresource proxy",
            "delete pods",
            "create pods",
            "get pods --subresource proxy",
            "get services --subresource proxy",
            "patch deployments --subresource scale",
            "list roles",
            "list validatingadmissionpolicies",
        ] {
            (account.kubectl("auth can-i -A").args(question).code(1)).stdout_has("no");
        }
    }

    let deployment = path("apps/v1", "deployments", SYSTEM, "earmark-repairer");
    let template = || cluster.get(&deployment)["spec"]["template"].take();
    let before = template();
    let all = cluster
        .earmark("bind cluster --auto --no-audit --repair all")
        .ok();
    assert_ne!(template(), before, "other rights need a new Pod");
    all.stdout_has("as strong as cluster-admin");
    for path in [
        &secret,
        &role("edit"),
        &path(RBAC, "clusterrolebindings", "", "cluster-admin"),
    ] {
        eventually("the wider rights", || may(&repairer, path, &label));
    }
    cluster
        .earmark("install --image earmark:2 --timeout 0")
        .ok();
    assert!(template().to_string().contains("earmark:2"));
    assert!(may(&repairer, &secret, &label));

    let removal = cluster.audit();
    cluster
        .earmark("bind cluster --auto --no-audit --repair none")
        .ok();
    let mut deletes = removal.requests();
    deletes.retain(|one| one.verb == "delete" && one.name.starts_with("earmark-repairer"));
    let last_right = deletes
        .iter()
        .rposition(|one| one.resource == "clusterrolebindings");
    let first_of_fence = deletes
        .iter()
        .position(|one| one.resource.starts_with("validatingadmission"));
    assert!(
        last_right.is_some() && last_right < first_of_fence,
        "{deletes:?}"
    );
    cluster.earmark("install --timeout 0").ok();
    assert_eq!(
        (cluster.find(&deployment), cluster.find(&fence())),
        (None, None)
    );
}
