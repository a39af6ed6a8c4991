use std::time::Duration;

use serde_json::{Value, json};

use super::{
    descendants, diagnosis, events::Events, explain::block, family::Family, stuck::Failures, *,
};
use crate::model::ObjectExt;

fn object(api_version: &str, kind: &str, name: &str, owner: &str) -> Value {
    let metadata = json!({"name": name, "namespace": "shop", "uid": name, "ownerReferences": [{"uid": owner}]});
    json!({"apiVersion": api_version, "kind": kind, "metadata": metadata})
}

fn workload(kind: &str, name: &str, owner: &str, image: &str) -> Value {
    let mut workload = object("apps/v1", kind, name, owner);
    let labels = json!({"app": "web"});
    let spec = json!({"containers": [{"name": "main", "image": image}]});
    workload["spec"] =
        json!({"replicas": 1, "template": {"metadata": {"labels": labels}, "spec": spec}});
    if kind == "ReplicaSet" {
        workload["spec"]["template"]["metadata"]["labels"]["pod-template-hash"] = name.into();
    }
    workload
}

fn pod(name: &str, owner: &str, mut status: Value) -> Value {
    let mut pod = object("v1", "Pod", name, owner);
    status["name"] = "main".into();
    pod["spec"] = json!({"nodeName": "node", "containers": [{"name": "main", "image": "web:2"}]});
    pod["status"] = json!({"phase": "Running", "containerStatuses": [status]});
    pod
}

fn waiting(reason: &str) -> Value {
    json!({"state": {"waiting": {"reason": reason}}})
}

fn crashing(restarts: i64) -> Value {
    let ending = json!({"exitCode": 3, "reason": "Error", "message": "hunter2"});
    json!({"state": {"waiting": {"reason": "CrashLoopBackOff"}}, "lastState": {"terminated": ending}, "restartCount": restarts})
}

fn deployment(pods: &[Value]) -> Family {
    Family {
        top: workload("Deployment", "web", "", "web:2"),
        between: vec![
            workload("ReplicaSet", "old", "web", "web:1"),
            workload("ReplicaSet", "new", "web", "web:2"),
        ],
        pods: pods.to_vec(),
    }
}

fn events(of: &[(&str, &str)]) -> Events {
    let about = json!({"kind": "Pod", "namespace": "shop", "name": "a", "uid": "a"});
    let event = |(at, (reason, message)): (usize, &(&str, &str))| json!({"involvedObject": about, "reason": reason, "message": message, "lastTimestamp": format!("2027-01-01T00:00:0{at}Z")});
    Events::new(of.iter().enumerate().map(event).collect())
}

fn causes(family: &Family, events: &Events) -> Vec<String> {
    let diagnosis = diagnosis::diagnose(family, &diagnosis::pod_groups(family), events);
    diagnosis.causes.into_iter().map(|one| one.text).collect()
}

#[test]
fn a_pods_cause_comes_from_its_status_and_the_events_that_still_hold() {
    let running = json!({"state": {"running": {}}});
    let mount = ("FailedMount", "volume \"v\" : secret \"db\" not found");
    for (status, warnings, expected) in [
        (
            crashing(2),
            &[mount, ("BackOff", "Back-off")][..],
            "container main: exit code 3, 2 restarts, CrashLoopBackOff",
        ),
        (
            waiting("ImagePullBackOff"),
            &[
                ("Failed", "Failed to pull image \"web:2\": denied"),
                ("Failed", "Error: ErrImagePull"),
            ],
            "container main: ImagePullBackOff, image web:2: denied",
        ),
        (
            waiting("ContainerCreating"),
            &[("FailedScheduling", "no nodes"), mount],
            "FailedMount: volume \"v\" : secret \"db\" not found",
        ),
        (
            running.clone(),
            &[
                ("Unhealthy", "Readiness probe failed: dial tcp: refused"),
                (
                    "Unhealthy",
                    "Readiness probe failed: HTTP probe failed with statuscode: 404",
                ),
            ],
            "Unhealthy: Readiness probe failed: HTTP probe failed with statuscode: 404",
        ),
        (
            running.clone(),
            &[(
                "Unhealthy",
                "Readiness probe failed: password hunter2 is wrong",
            )],
            "Unhealthy: Readiness probe failed",
        ),
        (running, &[], "container main is running, and not ready"),
    ] {
        let family = deployment(&[pod("a", "new", status)]);
        assert_eq!(
            causes(&family, &events(warnings)),
            [format!("Pod a: {expected}")]
        );
    }
}

#[test]
fn one_pod_speaks_for_those_that_fail_alike_and_old_ones_keep_quiet() {
    let old = pod("old-1", "old", waiting("ErrImagePull"));
    let family = deployment(&[
        pod("a", "new", crashing(1)),
        pod("b", "new", crashing(4)),
        pod("c", "new", waiting("CreateContainerConfigError")),
        old.clone(),
    ]);
    assert_eq!(
        causes(&family, &Events::default()),
        [
            "Pod a (and 1 more): container main: exit code 3, 1 restart, CrashLoopBackOff",
            "Pod c: container main: CreateContainerConfigError",
        ]
    );
    let alone = causes(&deployment(&[old]), &Events::default());
    assert!(alone[0].starts_with("Pod old-1 of an old revision: "));
}

#[test]
fn a_stateful_sets_old_pod_blocks_unless_the_controller_will_replace_it() {
    for (spec, revision, observed, blocks) in [
        (json!({}), "1", 2, true),
        (json!({}), "2", 2, false),
        (json!({}), "1", 1, false),
        (json!({"podManagementPolicy": "Parallel"}), "1", 2, false),
        (
            json!({"updateStrategy": {"rollingUpdate": {"partition": 1}}}),
            "1",
            2,
            false,
        ),
    ] {
        let mut top = object("apps/v1", "StatefulSet", "db", "");
        top["metadata"]["generation"] = 2.into();
        top["status"] = json!({"observedGeneration": observed, "updateRevision": "2"});
        top["spec"] = spec;
        let mut pod = pod("db-0", "db", crashing(5));
        pod.put(
            &["metadata", "labels", "controller-revision-hash"],
            revision,
        );
        let family = Family {
            top,
            between: vec![],
            pods: vec![pod],
        };
        let said = causes(&family, &Events::default()).join("\n");
        assert_eq!(
            said.contains("kubectl delete pod db-0 -n shop"),
            blocks,
            "{said}"
        );
        assert_eq!(family.is_new(&family.pods[0]), revision == "2");
    }
}

#[test]
fn only_a_new_pod_that_keeps_failing_is_stuck() {
    let mount = events(&[("FailedMount", "secret \"db\" not found")]);
    let pulling = || waiting("ErrImagePull");
    let creating = || waiting("ContainerCreating");
    for (owner, first, second, seconds, expected) in [
        ("new", crashing(0), crashing(1), 5, false),
        ("new", crashing(1), crashing(2), 12, true),
        ("new", crashing(7), crashing(7), 30, false),
        ("new", crashing(7), crashing(7), 35, true),
        ("old", crashing(1), crashing(9), 300, false),
        ("new", pulling(), waiting("ImagePullBackOff"), 10, false),
        ("new", pulling(), waiting("ImagePullBackOff"), 20, true),
        ("old", pulling(), pulling(), 300, false),
        ("new", creating(), creating(), 20, true),
        (
            "new",
            creating(),
            json!({"state": {"running": {}}}),
            300,
            false,
        ),
    ] {
        let mut failures = Failures::default();
        let mut look = |status: &Value, seconds| {
            let family = deployment(&[pod("a", owner, status.clone())]);
            failures.is_stuck(&family, &mount, Duration::from_secs(seconds))
        };
        assert!(!look(&first, 0));
        assert_eq!(look(&second, seconds), expected, "{owner} {second}");
    }
}

#[test]
fn workloads_that_select_by_the_same_keys_share_a_list() {
    let with = |kind, selector: Value| {
        let mut workload = object("apps/v1", kind, "name", "");
        workload["spec"]["selector"] = selector;
        workload
    };
    let expression = json!({"key": "tier", "operator": "NotIn", "values": ["x", "y"]});
    let tops = [
        with("Deployment", json!({"matchLabels": {"app": "a"}})),
        with("DaemonSet", json!({"matchLabels": {"app": "b"}})),
        with("StatefulSet", json!({"matchExpressions": [expression]})),
        Value::Null,
    ];
    assert_eq!(
        descendants::selections(&tops),
        [
            ("shop", "tier notin (x,y)".to_owned(), false),
            ("shop", "app in (a,b)".to_owned(), true)
        ]
    );
}

#[test]
fn what_a_container_wrote_is_escaped_and_only_in_the_details() {
    let explanation = Explanation {
        causes: vec!["one".into(), "two".into()],
        output: block("log", "  \x1b[2Jsecret\r\nerror: forged\n"),
        has_trouble: true,
    };
    let object = object("v1", "Pod", "a", "").reference();
    let not_ready = NotReady::new(Ending::Failed, vec![(object, "a\nb".into(), explanation)]);
    let Failure {
        message, details, ..
    } = not_ready.failure;
    assert_eq!(
        message,
        "1 object failed:\n  Pod shop/a: a\\nb; one\n    two"
    );
    assert_eq!(
        details,
        ["log:", "  |   \\u{1b}[2Jsecret", "  | error: forged"]
    );
    assert_eq!(not_ready.objects[0].1, "a\\nb; one; two");
}

#[test]
fn a_wait_can_move_between_threads() {
    fn check(cluster: &Cluster, options: Options<'_>) -> impl Send {
        until_ready(cluster, Vec::new(), options)
    }
    let _ = check;
}
