//! An installation that others delete, reset or change at the same time.

use std::sync::Mutex;

use super::*;

const KEY: &str = "example.com/id";
const RESETS: &str = "earmark_registration_resets_total";

#[test]
fn an_installation_survives_what_others_do_to_it() {
    let cluster = Cluster::start();
    two_installs_at_once_both_hold(&cluster);
    cluster.install(["--force", "--label-key", KEY]);
    a_running_server_restores_the_settings(&cluster);
    a_key_that_nobody_confirmed_is_refused(&cluster);
    without_a_server_commands_use_the_copy(&cluster);
    a_new_server_starts_from_the_copy(&cluster);
    the_server_backs_off_from_a_fight(&cluster);
    a_call_that_times_out_points_to_the_firewall(&cluster);
    only_uninstall_forgets_the_key(&cluster);
    a_forbidden_readers_group_stops_install_before_it_writes(&cluster);
}

/// Runs `second` whole, just before `first` writes the object at this path.
fn interleave(cluster: &Cluster, first: &str, at: &'static str, second: &str) {
    let second = Mutex::new(Some(cluster.earmark(second).args("--timeout 0")));
    let relay = HttpRelay::start(cluster, move |request| {
        let is_it = request.is_write() && request.path == at && !request.query.contains("dryRun");
        let second = second.lock().unwrap().take_if(|_| is_it);
        second.map(Cmd::ok);
        Action::Pass
    });
    relay.earmark(first).args("--timeout 0").ok();
}

fn two_installs_at_once_both_hold(cluster: &Cluster) {
    let container = || cluster.get(DEPLOYMENT)["spec"]["template"]["spec"]["containers"][0].take();
    interleave(
        cluster,
        "install --image earmark:1 --exempt-namespaces vault",
        SETTINGS,
        "install --image earmark:1 --ignored-kinds Secret",
    );
    interleave(
        cluster,
        "install --control-plane-identities robots",
        SETTINGS,
        "install --fail-open",
    );
    assert_eq!(
        settings_file(cluster),
        json!({"exemptNamespaces": ["vault"], "ignoredKinds": ["Secret"], "controlPlaneIdentities": ["robots"]})
    );
    assert_eq!(stored_settings(cluster)["failOpen"], "true");

    cluster
        .kubectl("-n earmark-system scale deployment earmark --replicas 3")
        .ok();
    cluster
        .kubectl("-n earmark-system set resources deployment earmark --limits memory=1Gi")
        .ok();
    interleave(
        cluster,
        "install --fail-open=false",
        DEPLOYMENT,
        "install --image earmark:2 --port 10250",
    );
    assert_eq!(stored_settings(cluster)["failOpen"], "false");
    assert_eq!(container()["image"], "earmark:2");
    assert_eq!(container()["ports"][0]["containerPort"], 10250);
    assert_eq!(container()["resources"]["limits"]["memory"], "1Gi");
    assert_eq!(cluster.get(DEPLOYMENT)["spec"]["replicas"], 3);
}

fn a_running_server_restores_the_settings(cluster: &Cluster) {
    let (server, stored) = (cluster.serve(""), stored_settings(cluster));
    cluster.await_tagging();
    cluster.earmark("bind cluster --auto").ok();
    cluster.delete(SETTINGS);
    let restored = eventually("the ConfigMap", || cluster.find(SETTINGS));
    assert_eq!(restored["data"], stored);
    assert!(is_in_auto_mode(cluster));
    // As when the manifests are applied after a deletion.
    cluster.patch(SETTINGS, &json!({"data": null}));
    eventually("its data", || stored_settings(cluster) == stored);
    eventually("a line in the log", || server.log().contains("restored it"));
    assert!(!server.log().contains(LABEL), "{}", server.log());
}

fn without_a_server_commands_use_the_copy(cluster: &Cluster) {
    let stored = stored_settings(cluster);
    let (namespace, user) = (cluster.namespace("copy"), cluster.token_user());
    cluster.grant(&user, "admin", &namespace);
    cluster.delete(SETTINGS);
    user.earmark(["apply", "a", "-n", &namespace, "-f", "-"])
        .stdin(config_map("a").to_string())
        .ok();
    let applied = cluster.get(&path("v1", "configmaps", &namespace, "a"));
    assert_eq!(applied["metadata"]["labels"], json!({KEY: "a"}));
    cluster
        .earmark("doctor")
        .code(1)
        .stdout_has("earmark-settings was deleted");
    cluster
        .earmark(["install", "--label-key", LABEL])
        .code(2)
        .stderr_has("--force");
    cluster.earmark("install").ok().stderr_has("their copy");
    assert_eq!(stored_settings(cluster), stored);
    cluster.earmark("install --fail-open").ok();
    assert!(is_in_auto_mode(cluster));
}

fn a_new_server_starts_from_the_copy(cluster: &Cluster) {
    let stored = stored_settings(cluster);
    let tags_with_the_key = |server: Server| {
        let (client, review) = (
            Https::trusting(&cluster.webhook_ca()),
            review_of(config_map("a")),
        );
        let answer = client.post(&server.url("/mutate"), review.to_string());
        let labels = patched(&review, &answer.unwrap())["metadata"]["labels"].take();
        assert_eq!(labels, json!({KEY: "a"}));
    };
    cluster.patch(SETTINGS, &json!({"data": {"settings.json": "{"}}));
    tags_with_the_key(cluster.serve(""));
    cluster.delete(SETTINGS);
    tags_with_the_key(cluster.serve(""));
    assert_eq!(stored_settings(cluster), stored);
}

fn the_server_backs_off_from_a_fight(cluster: &Cluster) {
    let server = cluster.serve("");
    cluster.await_tagging();
    assert_eq!(server.metric(RESETS, &[]), 0.0);
    let is_mended = || cluster.get(REGISTRATION)["webhooks"].is_array();
    let start = std::time::Instant::now();
    for _ in 0..5 {
        cluster.patch(REGISTRATION, &json!({"webhooks": []}));
        eventually("the entries", is_mended);
    }
    // The third repair is followed by 1 s, and the fourth by 2 s. A slow machine only adds to them.
    assert!(start.elapsed().as_secs() >= 3);
    assert_eq!(server.metric(RESETS, &[]), 5.0);
    let log = server.log();
    assert!(log.contains("keeps resetting the registration"), "{log}");
    assert!(log.contains(r#""pause_seconds":4"#), "{log}");
}

fn a_call_that_times_out_points_to_the_firewall(cluster: &Cluster) {
    let server = cluster.serve("");
    cluster.await_tagging();
    server.pause();
    let diagnosis = cluster.earmark("doctor").code(1);
    diagnosis
        .stdout_has("time out")
        .stdout_has("firewall")
        .stdout_has("--port");
}

/// As after `helm rollback`, and after a sync that replaces the whole ConfigMap.
fn a_key_that_nobody_confirmed_is_refused(cluster: &Cluster) {
    let (server, stored) = (cluster.serve(""), stored_settings(cluster));
    let namespace = bound_namespace(cluster, "shop");
    let noted = || cluster.get(SETTINGS)["metadata"]["annotations"]["earmark.dev/label-key"] == KEY;
    for annotations in [json!({}), Value::Null] {
        eventually("the key to be noted", noted);
        let data = json!({"settings.json": "{}", "replaceLabelKey": ""});
        cluster.patch(
            SETTINGS,
            &json!({"metadata": {"annotations": annotations}, "data": data}),
        );
        eventually("the refusal", || {
            noted() && server.log().contains("nobody confirmed")
        });
        let name = unique("c");
        let apply = cluster.earmark(["apply", "shop", "-n", &namespace, "-f", "-"]);
        apply.stdin(config_map(&name).to_string()).ok();
        let applied = cluster.get(&path("v1", "configmaps", &namespace, &name));
        assert_eq!(applied["metadata"]["labels"], json!({KEY: "shop"}));
    }
    cluster
        .earmark("doctor")
        .code(1)
        .stdout_has("nobody confirmed");
    cluster.patch(SETTINGS, &json!({"data": stored}));
    eventually("the copy to follow", || {
        cluster.get(REGISTRATION)["metadata"]["annotations"]
            .to_string()
            .contains("robots")
    });
}

fn only_uninstall_forgets_the_key(cluster: &Cluster) {
    cluster.delete(REGISTRATION);
    cluster.delete(SETTINGS);
    cluster.install("");
    assert_eq!(settings_file(cluster), json!({"labelKey": KEY}));
    cluster.delete(REGISTRATION);
    cluster.delete(SETTINGS);
    cluster.earmark("uninstall").ok().stderr_has(KEY);
}

fn a_forbidden_readers_group_stops_install_before_it_writes(cluster: &Cluster) {
    let gke = "
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: gke}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: ['*'], apiVersions: [v1], resources: [rolebindings, clusterrolebindings], operations: [CREATE]}]
  validations: [{expression: \"object.subjects.all(one, one.name != 'system:authenticated')\"}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: gke}
spec: {policyName: gke, validationActions: [Deny]}
";
    cluster.kubectl("create -f -").stdin(gke).ok();
    let binding = "create clusterrolebinding a --clusterrole view --group system:authenticated --dry-run=server";
    eventually("the policy to hold", || {
        !cluster.kubectl(binding).run().status.success()
    });
    let refused = cluster.earmark("install --image earmark:1").code(2);
    refused.stderr_has("--readers-group");
    assert_eq!(cluster.find(&path("v1", "namespaces", "", SYSTEM)), None);
    cluster.install("--readers-group staff");
    cluster.install("");
    assert_eq!(settings_file(cluster), json!({}));
}
