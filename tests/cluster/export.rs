//! `earmark export`.

use crate::support::*;

const AUTHORED: &str = "ConfigMap/settings CronJob/yearly Deployment/web Job/bare Job/labelled \
    PersistentVolumeClaim/uploads Pod/alone RoleBinding/web Secret/password Secret/token Service/db \
    Service/web ServiceAccount/web StatefulSet/db";

fn manifests(ns: &str) -> String {
    let text = std::fs::read_to_string(cases().join("export.yaml")).unwrap();
    text.replace("HOME", ns)
}

/// Waits until the controllers have added all that they will.
fn settle(cluster: &Cluster, ns: &str) {
    eventually("the controllers", || {
        cluster.list(&path("v1", "pods", ns, "")).len() == 5
            && cluster.list(&path("v1", "endpoints", ns, "")).len() == 2
            && cluster.get(&path("v1", "secrets", ns, "token"))["data"].is_object()
    });
}

fn contents(list: &Value) -> String {
    let objects = list["items"].as_array().unwrap().iter();
    let name = |object: &Value| format!("{}/{}", object["kind"].as_str().unwrap(), name_of(object));
    let mut names: Vec<_> = objects.map(name).collect();
    names.sort();
    names.join(" ")
}

/// Exports the instance, applies that under another ID, and compares the two exports.
fn assert_round_trip(cluster: &Cluster, id: &str, ns: &str) -> Output {
    settle(cluster, ns);
    let list = cluster
        .earmark(["export", id, "-n", ns, "-o", "json"])
        .json();
    assert_eq!(contents(&list), AUTHORED);
    let first = cluster.earmark(["export", id, "-n", ns]).ok();
    for unwanted in [
        LABEL,
        "earmark",
        "uid",
        "resourceVersion",
        "creationTimestamp",
        "status:",
        "finalizers",
        "ownerReferences",
        "last-applied",
        "127.96.",
        "nodePort",
        "healthCheckNodePort",
        "job-name",
        "nodeName",
        "kube-api-access",
        "ca.crt",
        "pv.kubernetes.io",
        "volumeName",
        &format!("namespace: {ns}"),
    ] {
        assert!(!first.stdout.contains(unwanted), "{unwanted}: {first}");
    }
    for kept in [
        "note: kept",
        "tier: web",
        "clusterIP: None",
        "namespace: monitoring",
        "aHVudGVyMg==",
    ] {
        first.stdout_has(kept);
    }
    first.stderr_has("holds Secrets (2)");

    let copy = unique("copy");
    cluster
        .earmark(format!("apply {copy} -n {copy} -f -"))
        .stdin(&first.stdout)
        .ok();
    settle(cluster, &copy);
    let second = cluster.earmark(format!("export {copy} -n {copy}")).ok();
    assert_eq!(second.stdout, first.stdout);
    let binding = cluster.kubectl(format!(
        "auth can-i list pods -n {copy} --as system:serviceaccount:{copy}:web"
    ));
    binding.ok();
    first
}

#[test]
fn an_applied_instance_copies_to_another_namespace_and_id() {
    let cluster = Cluster::tagging();
    let ns = unique("export");
    let apply = format!("apply {ns} -n {ns} --owner-references -f -");
    cluster.earmark(apply).stdin(manifests(&ns)).ok();
    let volume = json!({
        "metadata": {"name": ns},
        "spec": {
            "accessModes": ["ReadWriteOnce"], "capacity": {"storage": "1Gi"},
            "storageClassName": format!("{ns}-disks"), "hostPath": {"path": "/data"},
        },
    });
    cluster.create("/api/v1/persistentvolumes", &volume);
    // The binder looks at a changed claim at once, and at the others every 15 seconds.
    let claim = path("v1", "persistentvolumeclaims", &ns, "uploads");
    eventually("the claim to be bound", || {
        let nudge = json!({"metadata": {"annotations": {"pv.kubernetes.io/nudge": unique("n")}}});
        cluster.patch(&claim, &nudge)["spec"]["volumeName"] == *ns
    });
    let output = assert_round_trip(cluster, &ns, &ns);
    assert_eq!(output.stderr.lines().count(), 1, "{output}");

    let export = |args| cluster.earmark(format!("export {ns} -n {ns} -o json {args}"));
    let chosen = export("--only-kinds apps,cm,secrets --skip-kinds STS,Secret").ok();
    assert_eq!(
        contents(&chosen.json()),
        "ConfigMap/settings Deployment/web"
    );
    assert_eq!(chosen.stderr, "");
    assert_eq!(
        export("--skip-kinds secrts")
            .code(2)
            .stderr_has("secrts")
            .stdout,
        ""
    );
    cluster.delete(&path("v1", "configmaps", &ns, "settings"));
    export("")
        .code(1)
        .stderr_has(&format!("ConfigMap {ns}/settings: it is missing"));
}

#[test]
fn an_instance_that_kubectl_made_copies_too() {
    let cluster = Cluster::tagging();
    let ns = cluster.namespace("export");
    cluster.earmark(format!("bind namespace {ns} {ns}")).ok();
    cluster
        .kubectl(format!("apply -n {ns} -f -"))
        .stdin(manifests(&ns))
        .ok();
    let output = assert_round_trip(cluster, &ns, &ns);

    let editor = cluster.token_user();
    cluster.grant(&editor, "edit", &ns);
    let export = || editor.earmark(format!("export {ns} -n {ns}"));
    export().args("--only-kinds deploy,services").ok();
    let partial = export().code(1);
    partial
        .stderr_has("you may not list")
        .stdout_has("kind: Deployment");
    assert!(
        output.stdout.contains("kind: RoleBinding")
            && !partial.stdout.contains("kind: RoleBinding")
    );
}

#[test]
fn a_release_loses_helms_marks_and_storage() {
    let cluster = Cluster::tagging();
    let ns = cluster.namespace("export");
    let install = format!("exec {ns} -n {ns} -- helm install r --skip-crds");
    cluster
        .earmark(install)
        .arg(cases().join("hazards/chart-with-hook-and-crd"))
        .ok();
    let output = cluster.earmark(format!("export {ns} -A -o json")).ok();
    assert_eq!(
        contents(&output.json()),
        format!("ClusterRole/cr-{ns} ConfigMap/hook Deployment/d StatefulSet/s")
    );
    assert!(!output.stdout.contains("meta.helm.sh"), "{output}");
    output.stdout_has(&format!("\"namespace\": \"{ns}\""));
}

#[test]
fn what_cannot_be_carried_over_is_named() {
    let cluster = Cluster::plain();
    let ns = unique("export");
    cluster
        .earmark(format!("export {ns} -n {ns}"))
        .code(1)
        .stderr_has("no instance");
    let labels = json!({LABEL: ns});
    let bundle = json!({"kind": "List", "items": [
        {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": ns, "labels": {"team": "a"}}},
        {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "old"}, "spec": {
            "replicas": 0, "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": {"containers": [{"name": "c", "image": "img"}]}},
        }},
    ]});
    cluster
        .earmark(format!("apply {ns} -n {ns} -f -"))
        .stdin(bundle.to_string())
        .ok();
    let output = cluster.earmark(format!("export {ns} -n {ns} -o json")).ok();
    output.stderr_has(&format!("left out Namespace {ns}"));
    output.stderr_has(&format!("Deployment {ns}/old uses {LABEL}"));
    assert_eq!(
        output.json()["items"][0]["spec"]["template"]["metadata"]["labels"],
        labels
    );
}

#[test]
fn a_failed_list_gives_no_bundle_and_a_pruned_sets_claim_stays_out() {
    let cluster = Cluster::tagging();
    let ns = unique("export");
    let apply = |skipped| {
        let bundle = earmark([
            "tag",
            &ns,
            "--only-kinds",
            "cm,sts",
            "--skip-kinds",
            skipped,
        ]);
        let bundle = bundle.stdin(manifests(&ns)).ok().stdout;
        cluster
            .earmark(format!("apply {ns} -n {ns} -f -"))
            .stdin(bundle)
            .ok();
    };
    apply("secrets");
    let claim = path("v1", "persistentvolumeclaims", &ns, "data-db-0");
    eventually("the claim", || cluster.find(&claim));
    apply("sts");
    assert_eq!(id_of(&cluster.get(&claim)), Some(&*ns));
    let export = format!("export {ns} -n {ns} -o json");
    assert_eq!(
        contents(&cluster.earmark(&export).json()),
        "ConfigMap/settings"
    );

    let relay = HttpRelay::start(cluster, |request| {
        match request.path.ends_with("/secrets") {
            true => Action::Answer(500, Some(0)),
            false => Action::Pass,
        }
    });
    let failed = relay.earmark(&export).code(1);
    assert_eq!(failed.stderr_has("cannot list Secret").stdout, "");

    let relay = HttpRelay::start(cluster, |request| {
        if request.path.ends_with("/secrets") {
            return Action::Answer(403, None);
        }
        Action::Pass
    });
    let partial = relay.earmark(&export).code(1);
    partial
        .stderr_has("incomplete")
        .stderr_has("may not list Secret");
    assert_eq!(contents(&partial.json()), "ConfigMap/settings");
    relay.earmark(&export).args("--skip-kinds secrets").ok();
}

#[test]
fn offline_names_of_kinds_are_the_clusters() {
    let cluster = Cluster::plain();
    let mut versions = vec!["v1".to_owned()];
    for group in cluster.get("/apis")["groups"].as_array().unwrap() {
        let name = group["name"].as_str().unwrap();
        if !name.contains('.') || name.ends_with(".k8s.io") {
            versions.push(
                group["preferredVersion"]["groupVersion"]
                    .as_str()
                    .unwrap()
                    .into(),
            );
        }
    }
    let (mut objects, mut names) = (String::new(), Vec::new());
    for version in versions {
        for resource in cluster.get(&path(&version, "", "", ""))["resources"]
            .as_array()
            .unwrap()
        {
            objects += &json!({"apiVersion": version, "kind": resource["kind"]}).to_string();
            let short_names = resource["shortNames"].as_array().into_iter().flatten();
            let own = short_names
                .chain([&resource["name"]])
                .filter_map(Value::as_str);
            names.extend(own.filter(|name| !name.contains('/')).map(str::to_owned));
        }
    }
    assert!(names.contains(&"deploy".to_owned()));
    let output = earmark(["tag", "web", "--skip-kinds", &names.join(",")])
        .stdin(objects)
        .ok();
    assert_eq!(output.stderr, "");
}
