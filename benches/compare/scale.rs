//! How time and memory grow with ten times the objects.

use std::fs;

use crate::applier::objects_in;
use crate::load::{megabytes, timed};
use crate::report::{Bound, Row};
use crate::support::*;
use crate::workload::{ID, Workload, assert_deleted};
use crate::{Plan, cluster};

pub fn run(plan: &Plan) -> Vec<Row> {
    let cluster = cluster(&[]);
    let workloads = [1_000, 10_000].map(|count| Workload::new(&cluster, plan.size(count)));
    let name = |workload: &Workload| format!("{} objects", workload.len());
    let peak = cluster.file("peak", "");
    let [mut tag, mut apply, mut status, mut delete] =
        ["tag", "apply", "status", "delete"].map(|verb| {
            [
                Row::new(format!("`{verb}`"), "s"),
                Row::new(format!("Peak memory of `{verb}`"), "MB"),
            ]
        });

    for workload in plan.turns(&workloads) {
        let namespace = cluster.namespace("bench");
        let file = workload.file.to_str().unwrap();
        let measure = |[time, memory]: &mut [Row; 2], args: &[&str]| {
            let command = cluster
                .command(tool("time"))
                .args("--format %M --output")
                .arg(&peak);
            let run = timed(command.arg(EARMARK).args(args));
            time.add(name(workload), run.seconds);
            memory.add(
                name(workload),
                megabytes(&fs::read_to_string(&peak).unwrap()),
            );
            run
        };

        let tagged = measure(&mut tag, &["tag", ID, "-f", file]).stdout;
        // Every fifth object also has a pod template.
        assert_eq!(tagged.matches(LABEL).count(), workload.len() / 5 * 6);

        cluster.pause_controllers();
        measure(&mut apply, &["apply", ID, "-n", &namespace, "-f", file]);
        workload.assert_stored(&cluster, &namespace, true);
        cluster.resume_controllers();
        workload.await_descendants(&cluster, &namespace);

        let found = objects_in(&measure(
            &mut status,
            &["status", ID, "-n", &namespace, "-o", "json"],
        ));
        assert!(found >= workload.len(), "status found {found} objects");

        measure(&mut delete, &["delete", ID, "-n", &namespace, "--yes"]);
        assert_deleted(&cluster, &namespace);
    }
    let [few, many] = workloads.each_ref().map(name);
    let rows = [tag, apply, status, delete].into_iter().flatten();
    rows.map(|row| row.ratio(&many, &few, Bound::AtMost(12.0)))
        .collect()
}
