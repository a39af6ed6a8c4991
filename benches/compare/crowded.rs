//! A small instance in a namespace that is full of other people's Secrets.

use std::fs;

use crate::applier::objects_in;
use crate::load::{megabytes, timed};
use crate::report::{Bound, Row};
use crate::support::*;
use crate::workload::ID;
use crate::{Plan, cluster};

const MEMBERS: usize = 5;

pub fn run(plan: &Plan) -> Vec<Row> {
    let cluster = cluster(&[]);
    let (namespace, crowd) = (cluster.namespace("bench"), plan.size(5_000));
    cluster.crowd(&namespace, crowd);
    let secret = |number| json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": format!("own-{number}")}, "stringData": {"key": "value"}});
    let secrets: Vec<_> = (0..MEMBERS).map(secret).collect();
    let file = cluster.file("secrets.json", objects::manifest(&secrets));
    let (wire, peak) = (Wire::to(&cluster), cluster.file("peak", ""));
    let in_namespace = ["-n", &namespace, "-o", "json"];

    let mut read = Row::new(
        format!("Read for {MEMBERS} Secrets among {crowd} others"),
        "MB",
    );
    let mut memory = Row::new("Peak memory in that namespace", "MB");
    let mut measure_reading = |name: &str, command: Cmd| {
        assert_eq!(objects_in(&timed(command.args(in_namespace))), MEMBERS);
        read.add(name, wire.take_bytes_read() as f64 / 1e6);
    };
    let mut measure_memory = |name: &str, args: &[&str]| {
        let command = cluster
            .command(tool("time"))
            .args("--format %M --output")
            .arg(&peak);
        let run = timed(command.arg(EARMARK).args(args).args(in_namespace));
        memory.add(name, megabytes(&fs::read_to_string(&peak).unwrap()));
        run
    };
    for _ in 0..plan.rounds {
        for name in ["apply", "apply again"] {
            measure_reading(name, wire.earmark(["apply", ID, "--wait", "-f"]).arg(&file));
        }
        assert_eq!(
            objects_in(&measure_memory("status", &["status", ID])),
            MEMBERS
        );
        measure_memory("audit", &["audit"]);
        measure_reading("delete", wire.earmark(["delete", ID, "--yes"]));
    }
    let under = |bound| move |row: Row, name| row.limit(name, Bound::Under(bound));
    vec![
        ["apply", "apply again", "delete"]
            .into_iter()
            .fold(read, under(2.0)),
        ["status", "audit"].into_iter().fold(memory, under(64.0)),
    ]
}
