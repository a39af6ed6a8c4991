//! The logs of running Pods, beside `kubectl logs -l`. This needs a node, and so root.

use super::{Bench, Job};
use crate::Plan;
use crate::applier::ROUND_TRIP;
use crate::report::Row;
use crate::support::*;
use crate::workload::ID;

const LINES: usize = 1_000;

pub fn run(plan: &Plan) -> Vec<Row> {
    let node = Node::start_with(Options {
        audit: false,
        ..Options::default()
    });
    let namespace = &node.namespace("bench");
    let pods = path("v1", "pods", namespace, "");
    let count = plan.size(10).max(2);
    let script = format!("seq {LINES} | sed 's/^/line /'");
    for index in 0..count {
        let pod = json!({
            "metadata": {"name": format!("app-{index}"), "labels": {LABEL: ID}},
            "spec": {
                "restartPolicy": "Never",
                "containers": [{"name": "app", "image": BUSYBOX, "command": ["sh", "-c", script]}],
            },
        });
        node.create(&pods, &pod);
    }
    eventually("the Pods to have written their logs", || {
        let has_ended = |pod: &Value| pod["status"]["phase"] == "Succeeded";
        node.list(&pods).iter().all(has_ended)
    });

    let network = node.network().unwrap();
    let server = node.api_address();
    let relay = TcpRelay::delayed_within(&network, server.ip(), &[server], ROUND_TRIP);
    let mut benches = Bench::at_both_distances(plan, &node, &relay);
    let kubectl = format!("logs -l {LABEL}={ID} --prefix --tail=-1 -n {namespace}");
    for bench in &mut benches {
        // Only a first run pays for filling kubectl's discovery cache.
        bench.user.kubectl(kubectl.as_str()).ok();
        bench.play(|bench| {
            let earmark = bench.earmark(&bench.user, ["logs", ID, "-n", namespace]);
            let job = Job::new(format!("`logs` of {count} Pods"), "kubectl", None);
            let run = bench.time(job, earmark, bench.user.kubectl(kubectl.as_str()));
            assert_eq!(run.stdout.matches("line ").count(), count * LINES);
        });
    }
    benches.into_iter().flat_map(Bench::into_rows).collect()
}
