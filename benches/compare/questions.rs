//! The questions that read every Pod, on a cluster that grows to ten times the Pods.

use std::fs;
use std::time::Instant;

use crate::load::{megabytes, send_all};
use crate::report::{Bound, Row};
use crate::support::*;
use crate::{Plan, cluster};

const NAMESPACES: usize = 20;
const PODS_PER_INSTANCE: usize = 5;
const MOST_MEGABYTES: f64 = 100.0;

pub fn run(plan: &Plan) -> Vec<Row> {
    let cluster = cluster(&[]);
    let namespaces: Vec<_> = (0..NAMESPACES)
        .map(|_| cluster.namespace("bench"))
        .collect();
    cluster.pause_controllers();
    let peak = cluster.file("peak", "");
    let commands = ["usage -A", "audit -A --untagged"];
    let [mut usage, mut audit] = commands.map(|command| {
        [
            Row::new(format!("`{command}`"), "s"),
            Row::new(format!("Peak memory of `{command}`"), "MB"),
        ]
    });
    let sizes = [1_000, 10_000].map(|count| plan.size(count));
    let name = |count| format!("{count} Pods");

    for (from, count) in [0, sizes[0]].into_iter().zip(sizes) {
        let create = |index: usize| {
            let namespace = &namespaces[index / (2 * PODS_PER_INSTANCE) % NAMESPACES];
            let (pods, body) = (path("v1", "pods", namespace, ""), pod(index).to_string());
            cluster.prepare("POST", &pods, "application/json", body)
        };
        send_all(&cluster.https, (from..count).map(create), |_, _| {});
        let measure = |[time, memory]: &mut [Row; 2], args: &str, exit_code| {
            let command = cluster
                .command(tool("time"))
                .args("--quiet --format %M --output");
            let command = command.arg(&peak).arg(EARMARK).args(args).args("-o json");
            let start = Instant::now();
            let output = command.into_command().output().unwrap();
            time.add(name(count), start.elapsed().as_secs_f64());
            assert_eq!(output.status.code(), Some(exit_code), "{output:?}");
            memory.add(name(count), megabytes(&fs::read_to_string(&peak).unwrap()));
            serde_json::from_slice::<Value>(&output.stdout).unwrap()
        };
        for _ in 0..plan.rounds {
            let report = measure(&mut usage, commands[0], 0);
            let rows = report["instances"].as_array().unwrap().iter();
            let millis: u64 = rows.map(|row| row["cpuMillis"].as_u64().unwrap()).sum();
            assert_eq!(millis, count as u64 * 110);

            let report = measure(&mut audit, commands[1], 1);
            let objects = report["objects"].as_array().unwrap().iter();
            assert_eq!(
                objects.filter(|own| own["kind"] == "Pod").count(),
                count / 2
            );
        }
    }
    let [few, many] = sizes.map(name);
    let judge = |[time, memory]: [Row; 2]| {
        let memory = memory.limit(&many, Bound::Under(MOST_MEGABYTES));
        [time, memory].map(|row| row.ratio(&many, &few, Bound::AtMost(12.0)))
    };
    [usage, audit].into_iter().flat_map(judge).collect()
}

/// A Pod as a chart makes it, with a sidecar. Every other one is untagged.
fn pod(index: usize) -> Value {
    let instance = format!("app-{}", index / (2 * PODS_PER_INSTANCE));
    let container = |name: &str, cpu: &str| {
        let setting = |n| json!({"name": format!("SETTING_{n}"), "value": format!("{instance}.example.test:{n}")});
        json!({
            "name": name,
            "image": format!("example.test/{name}:1"),
            "env": (0..10).map(setting).collect::<Vec<_>>(),
            "ports": [{"containerPort": 80}],
            "readinessProbe": {"httpGet": {"port": 80}},
            "resources": {"requests": {"cpu": cpu, "memory": "64Mi"}, "limits": {"memory": "128Mi"}},
        })
    };
    let mut labels = json!({
        "app.kubernetes.io/name": "app",
        "app.kubernetes.io/instance": instance,
        "app.kubernetes.io/version": "1.0.0",
        "pod-template-hash": "8565878c49",
    });
    if index.is_multiple_of(2) {
        labels[LABEL] = instance.as_str().into();
    }
    let annotations = json!({"checksum/config": format!("{index:064x}")});
    json!({
        "metadata": {"name": format!("pod-{index}"), "labels": labels, "annotations": annotations},
        "spec": {"containers": [container("app", "100m"), container("proxy", "10m")]},
    })
}
