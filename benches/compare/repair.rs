//! The repairer on a cluster that grows to ten times the objects. A tenth of them can get no ID.

use std::fs;
use std::time::{Duration, Instant};

use crate::Plan;
use crate::load::{megabytes, send_all};
use crate::report::{Bound, Row};
use crate::support::*;

const NAMESPACES: usize = 20;
const MOST_MEGABYTES: f64 = 100.0;
const MOST_SECONDS: f64 = 30.0;
const IDLE_TIME: Duration = Duration::from_secs(15);
/// For the passes that follow a write.
const SETTLING_TIME: Duration = Duration::from_secs(4);

pub fn run(plan: &Plan) -> Vec<Row> {
    // Requests are counted in the audit log. No server runs, so every marked create leaves a gap.
    let cluster = Cluster::start();
    cluster.install("");
    let auto = json!({"earmark.dev/auto": "true"});
    let namespaces: Vec<_> = (0..NAMESPACES)
        .map(|_| cluster.namespace_with("bench", auto.clone()))
        .collect();
    cluster.pause_controllers();
    let create = |index: usize, name: &str, mut metadata: Value| {
        metadata["name"] = format!("{name}-{index}").into();
        let collection = path("v1", "configmaps", &namespaces[index % NAMESPACES], "");
        let body = json!({"metadata": metadata, "data": {"a": "b"}}).to_string();
        cluster.prepare("POST", &collection, "application/json", body)
    };
    let gaps = plan.size(1_000);
    let mut memory = Row::new("The repairer's peak memory over all rounds", "MB");
    let mut idle = Row::new(
        format!("Its requests in {IDLE_TIME:?} with nothing to mend, counted once"),
        "requests",
    );
    let mut mending = Row::new(
        format!("From the first of {gaps} gaps until all are mended"),
        "s",
    );
    let sizes = [10_000, 100_000].map(|count| plan.size(count));
    let name = |count| format!("{count} objects");

    for (from, count) in [0, sizes[0]].into_iter().zip(sizes) {
        let stored = |index: usize| {
            let is_tagged = !(index / NAMESPACES).is_multiple_of(10);
            let labels = if is_tagged {
                json!({LABEL: "app"})
            } else {
                json!({})
            };
            create(index, "stored", json!({"labels": labels}))
        };
        send_all(&cluster.https, (from..count).map(stored), |_, _| {});
        let repairer = cluster.repair();
        eventually("the first count", || {
            repairer.metric("earmark_objects", &[]) >= count as f64
        });
        let mended = || repairer.metric("earmark_repairs_total", &["labelled"]);
        for round in 0..plan.rounds {
            let marks = json!({"labels": {"kluctl.io/discriminator": "app"}});
            let gap = |index| create(index, &format!("gap-{count}-{round}"), marks.clone());
            let (before, start) = (mended(), Instant::now());
            send_all(&cluster.https, (0..gaps).map(gap), |_, _| {});
            eventually("the gaps to be mended", || mended() >= before + gaps as f64);
            mending.add(name(count), start.elapsed().as_secs_f64());
        }
        std::thread::sleep(SETTLING_TIME);
        let audit = cluster.audit();
        std::thread::sleep(IDLE_TIME);
        let mut requests = audit.requests();
        requests.retain(|own| own.user.ends_with(":earmark-repairer"));
        idle.add(name(count), requests.len() as f64);
        memory.add(name(count), peak(repairer.process().pid()));
    }
    let many = name(sizes[1]);
    vec![
        memory.limit(&many, Bound::Under(MOST_MEGABYTES)),
        idle,
        mending.limit(&many, Bound::Under(MOST_SECONDS)),
    ]
}

fn peak(pid: u32) -> f64 {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:"));
    megabytes(line.unwrap().trim_end_matches("kB"))
}
