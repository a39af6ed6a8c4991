mod bundles;
mod custom;
mod overrides;

use State::{Failed, Progressing, Ready, Terminating};

use super::*;

/// Each row is an object's fields in YAML's flow style, its state, and a part of its message.
#[track_caller]
fn check(api_version: &str, kind: &str, rows: &[(&str, State, &str)]) {
    let class = |mode: &str| Some(serde_json::json!({"volumeBindingMode": mode}));
    let classes = StorageClasses::from([
        ("lazy".into(), class("WaitForFirstConsumer")),
        ("eager".into(), class("Immediate")),
        ("absent".into(), None),
    ]);
    for (fields, state, message) in rows {
        let text = format!("{{apiVersion: {api_version}, kind: {kind}, {fields}}}");
        let health = assess(&serde_saphyr::from_str(&text).unwrap(), &classes);
        assert_eq!(health.state, *state, "{text}: {health:?}");
        assert!(health.message.contains(message), "{text}: {health:?}");
    }
}

#[test]
#[rustfmt::skip]
fn a_deployment_is_ready_once_its_new_generation_has_rolled_out() {
    check("apps/v1", "Deployment", &[
        ("spec: {replicas: 2}, status: {replicas: 2, updatedReplicas: 2, availableReplicas: 2}", Ready, "2/2 available"),
        ("spec: {replicas: 0}, status: {}", Ready, "0/0"),
        ("metadata: {generation: 1}, spec: {replicas: 0}", Progressing, "not seen"),
        ("metadata: {generation: 2}, spec: {replicas: 1}, status: {observedGeneration: 1, replicas: 1, updatedReplicas: 1, availableReplicas: 1}", Progressing, "not seen"),
        ("spec: {replicas: 1}, status: {replicas: 1, availableReplicas: 1}", Progressing, "1 still to replace"),
        ("spec: {replicas: 1}, status: {replicas: 2, updatedReplicas: 1, availableReplicas: 1}", Progressing, "1 still to replace"),
        ("spec: {replicas: 1}, status: {replicas: 3, updatedReplicas: 3, availableReplicas: 3}", Progressing, "2 still to stop"),
        ("spec: {replicas: 2}, status: {replicas: 2, updatedReplicas: 2, availableReplicas: 1}", Progressing, "1/2"),
        ("spec: {replicas: 1, paused: true}", Progressing, "paused"),
        ("spec: {replicas: 1}, status: {conditions: [{type: ReplicaFailure, status: 'True', message: exceeded quota}]}", Progressing, "exceeded quota"),
        ("spec: {replicas: 1}, status: {conditions: [{type: Progressing, reason: ProgressDeadlineExceeded}]}", Failed, "ProgressDeadlineExceeded"),
        ("metadata: {generation: 2}, status: {observedGeneration: 1, conditions: [{type: Progressing, reason: ProgressDeadlineExceeded}]}", Progressing, "not seen"),
    ]);
}

#[test]
#[rustfmt::skip]
fn other_workloads_follow_their_update_strategy() {
    check("apps/v1", "StatefulSet", &[
        ("spec: {replicas: 3}, status: {replicas: 3, updatedReplicas: 3, availableReplicas: 3}", Ready, "3/3"),
        ("spec: {replicas: 3}, status: {replicas: 1, updatedReplicas: 1}", Progressing, "0/3"),
        ("spec: {replicas: 3}, status: {replicas: 3, updatedReplicas: 1, availableReplicas: 3}", Progressing, "2 still to replace"),
        ("spec: {replicas: 3, updateStrategy: {rollingUpdate: {partition: 2}}}, status: {replicas: 3, updatedReplicas: 1, availableReplicas: 3}", Ready, "3/3"),
        ("spec: {replicas: 3, updateStrategy: {type: OnDelete}}, status: {replicas: 3, availableReplicas: 3}", Ready, "3/3"),
    ]);
    check("apps/v1", "DaemonSet", &[
        ("status: {}", Ready, "0/0"),
        ("status: {desiredNumberScheduled: 2, currentNumberScheduled: 2, updatedNumberScheduled: 2, numberAvailable: 2}", Ready, "2/2"),
        ("status: {desiredNumberScheduled: 2, currentNumberScheduled: 2, updatedNumberScheduled: 1, numberAvailable: 2}", Progressing, "1 still to replace"),
        ("status: {desiredNumberScheduled: 2}", Progressing, "0/2"),
    ]);
    for (api_version, kind) in [("apps/v1", "ReplicaSet"), ("v1", "ReplicationController")] {
        check(api_version, kind, &[
            ("spec: {replicas: 1}, status: {replicas: 1, availableReplicas: 1}", Ready, "1/1"),
            ("spec: {replicas: 1}, status: {replicas: 1}", Progressing, "0/1"),
        ]);
    }
}

#[test]
#[rustfmt::skip]
fn a_job_is_ready_only_when_it_has_succeeded() {
    check("batch/v1", "Job", &[
        ("status: {active: 1, failed: 2}", Progressing, "0/1 succeeded, 1 active, 2 failed"),
        ("spec: {suspend: true}", Progressing, "suspended"),
        ("status: {conditions: [{type: Complete, status: 'True'}]}", Ready, "completed"),
        ("status: {conditions: [{type: Failed, status: 'True', reason: BackoffLimitExceeded}]}", Failed, "BackoffLimitExceeded"),
        ("status: {conditions: [{type: FailureTarget, status: 'True', reason: DeadlineExceeded}]}", Failed, "DeadlineExceeded"),
        ("status: {conditions: [{type: Failed, status: 'False'}]}", Progressing, ""),
    ]);
}

#[test]
#[rustfmt::skip]
fn a_pod_tells_its_containers_restarts_and_trouble() {
    check("v1", "Pod", &[
        ("spec: {containers: [{}]}, status: {phase: Pending}", Progressing, "0/1 ready, 0 restarts, Pending"),
        ("spec: {containers: [{}, {}]}, status: {phase: Running, conditions: [{type: Ready, status: 'True'}], containerStatuses: [{ready: true, restartCount: 2}, {ready: true, restartCount: 1}]}", Ready, "2/2 ready, 3 restarts"),
        ("status: {containerStatuses: [{name: a, state: {waiting: {reason: ImagePullBackOff, message: no such image}}}]}", Progressing, "container a: ImagePullBackOff: no such image"),
        ("status: {initContainerStatuses: [{name: done, state: {terminated: {exitCode: 0}}}, {name: init, state: {waiting: {reason: CrashLoopBackOff}}}], containerStatuses: [{name: a, state: {waiting: {reason: PodInitializing}}}]}", Progressing, "container init: CrashLoopBackOff"),
        ("status: {conditions: [{type: PodScheduled, status: 'False', reason: Unschedulable}]}", Progressing, "Unschedulable"),
        ("status: {phase: Succeeded}", Ready, "completed"),
        ("status: {phase: Failed, reason: Evicted}", Failed, "Evicted"),
        ("status: {phase: Failed, containerStatuses: [{name: a, state: {terminated: {exitCode: 137, reason: OOMKilled, message: private}}}]}", Failed, "OOMKilled (exit code 137)"),
    ]);
}

#[test]
#[rustfmt::skip]
fn a_pending_claim_blocks_only_when_it_is_known_to_need_a_volume_now() {
    check("v1", "PersistentVolumeClaim", &[
        ("spec: {volumeName: v}, status: {phase: Bound}", Ready, "bound to v"),
        ("status: {phase: Lost}", Failed, "lost"),
        ("status: {phase: Pending}", Progressing, "no StorageClass"),
        ("spec: {storageClassName: lazy}, status: {phase: Pending}", Ready, "when a Pod uses it"),
        ("spec: {storageClassName: lazy}, status: {phase: Pending}", Ready, "first consumer"),
        ("metadata: {annotations: {volume.kubernetes.io/selected-node: a}}, spec: {storageClassName: lazy}, status: {phase: Pending}", Progressing, "lazy"),
        ("spec: {storageClassName: eager}, status: {phase: Pending}", Progressing, "eager"),
        ("spec: {storageClassName: absent}, status: {phase: Pending}", Progressing, "does not exist"),
        ("spec: {storageClassName: hidden}, status: {phase: Pending}", Progressing, "cannot read"),
    ]);
}

#[test]
#[rustfmt::skip]
fn a_service_tells_its_address_and_ports() {
    check("v1", "Service", &[
        ("spec: {type: ClusterIP, clusterIP: 127.96.0.9, ports: [{port: 80, protocol: TCP}, {port: 53, protocol: UDP}]}", Ready, "ClusterIP 127.96.0.9 80/TCP,53/UDP"),
        ("spec: {type: ClusterIP, clusterIP: None}", Ready, "headless"),
        ("spec: {type: ExternalName, externalName: db.example}", Ready, "ExternalName db.example"),
        ("spec: {type: LoadBalancer, ports: [{port: 80, nodePort: 30080, protocol: TCP}]}", Progressing, "80:30080/TCP, waiting"),
        ("spec: {type: LoadBalancer}, status: {loadBalancer: {ingress: [{hostname: lb.example}]}}", Ready, "at lb.example"),
    ]);
}

#[test]
#[rustfmt::skip]
fn api_extensions_must_be_served() {
    check("apiextensions.k8s.io/v1", "CustomResourceDefinition", &[
        ("status: {conditions: null}", Progressing, "not established yet"),
        ("status: {conditions: [{type: Established, status: 'True'}]}", Ready, ""),
        ("status: {conditions: [{type: NamesAccepted, status: 'False', reason: KindConflict}]}", Failed, "KindConflict"),
    ]);
    check("apiregistration.k8s.io/v1", "APIService", &[
        ("status: {conditions: [{type: Available, status: 'False', reason: MissingEndpoints}]}", Progressing, "MissingEndpoints"),
        ("status: {conditions: [{type: Available, status: 'True'}]}", Ready, ""),
    ]);
}

#[test]
#[rustfmt::skip]
fn other_kinds_go_by_generation_and_conditions() {
    check("example.com/v1", "Deployment", &[
        ("spec: {replicas: 1}", Ready, ""),
        ("status: a string", Ready, ""),
        ("metadata: {generation: 2}, status: {observedGeneration: 1}", Progressing, "not seen"),
        ("status: {conditions: [{type: Ready, status: 'False'}]}", Progressing, "Ready is False"),
        ("status: {conditions: [{type: Available, status: Unknown, reason: Starting}]}", Progressing, "Starting"),
        ("status: {conditions: [{type: Available, status: 'False'}, {type: Ready, status: 'True'}]}", Ready, ""),
        ("metadata: {generation: 2}, status: {conditions: [{type: Ready, status: 'True', observedGeneration: 1}]}", Progressing, "not seen"),
        ("status: {conditions: [{type: Ready, status: 'True'}, {type: Reconciling, status: 'True'}]}", Progressing, "Reconciling"),
        ("status: {conditions: [{type: Stalled, status: 'True', reason: A, message: b}]}", Failed, "A: b"),
        ("metadata: {generation: 2}, status: {conditions: [{type: Stalled, status: 'True', observedGeneration: 1}]}", Progressing, "not seen"),
    ]);
    check("v1", "ConfigMap", &[
        ("data: {}", Ready, ""),
        ("metadata: {deletionTimestamp: '2026-01-01T00:00:00Z', finalizers: [a/b]}", Terminating, "finalizer a/b"),
    ]);
}
