//! The applier against kubectl and Helm. Each run has a namespace of its own, and the controllers
//! are paused during an apply, so that no contender pays for the work that another left them.

use std::fmt;
use std::time::Duration;

use crate::load::{Timed, timed};
use crate::report::{Bound, Row};
use crate::support::*;
use crate::workload::{ID, Workload, assert_deleted};
use crate::{Plan, cluster};

use Contender::{Earmark, Floor, Helm, Kubectl};

pub const ROUND_TRIP: Duration = Duration::from_millis(20);

#[derive(Clone, Copy, PartialEq)]
enum Contender {
    Earmark,
    Kubectl,
    Helm,
    Floor,
}

impl fmt::Display for Contender {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Earmark => "earmark",
            Kubectl => "kubectl",
            Helm => "Helm",
            Floor => "floor",
        })
    }
}

impl Contender {
    fn apply(self, user: &User, namespace: &str, workload: &Workload) -> Timed {
        let command = match self {
            Earmark => user.earmark(["apply", ID, "-f"]).arg(&workload.file),
            Kubectl => user.kubectl("apply --server-side -f").arg(&workload.file),
            Helm => user.helm(["upgrade", "--install", ID]).arg(&workload.chart),
            Floor => {
                return Timed {
                    seconds: workload.apply_directly(user, namespace),
                    stdout: String::new(),
                };
            }
        };
        timed(command.args(["-n", namespace]))
    }

    fn delete(self, user: &User, namespace: &str, workload: &Workload) -> Timed {
        let command = match self {
            Earmark => user.earmark(["delete", ID, "--yes"]),
            // Its wait is rate-limited, and would be all that is measured.
            Kubectl => user.kubectl("delete --wait=false -f").arg(&workload.file),
            Helm => user.helm(["uninstall", ID]),
            Floor => unreachable!("the floor only applies"),
        };
        timed(command.args(["-n", namespace]))
    }
}

/// Fills the clients' discovery caches and the API server's own, which only a first run pays for.
fn warm_up(cluster: &Cluster, user: &User, contenders: &[Contender]) {
    let few = Workload::new(user, 5);
    for contender in contenders {
        contender.apply(user, &cluster.namespace("warm-up"), &few);
    }
}

/// Paused controllers would never give a namespace what `Cluster::namespace` waits for.
pub fn bare_namespace(cluster: &Cluster) -> String {
    let name = unique("bench");
    cluster.create("/api/v1/namespaces", &json!({"metadata": {"name": name}}));
    name
}

pub fn life_cycle(plan: &Plan) -> Vec<Row> {
    let cluster = cluster(&[]);
    let workload = Workload::new(&cluster, plan.size(1_000));
    let contenders = [Earmark, Kubectl, Helm, Floor];
    warm_up(&cluster, &cluster, &contenders);

    let mut apply = Row::new(format!("Applying {} objects", workload.len()), "s");
    let mut again = Row::new("Applying them again, unchanged", "s");
    let mut delete = Row::new("Deleting them", "s");
    for &contender in plan.turns(&contenders) {
        let namespace = cluster.namespace("bench");
        cluster.pause_controllers();
        apply.add(
            contender,
            contender.apply(&cluster, &namespace, &workload).seconds,
        );
        workload.assert_stored(&cluster, &namespace, contender == Earmark);
        cluster.resume_controllers();
        workload.await_descendants(&cluster, &namespace);
        if contender == Floor {
            continue;
        }
        if contender != Helm || plan.slow_peers {
            let run = contender.apply(&cluster, &namespace, &workload);
            again.add(contender, run.seconds);
            match contender {
                Earmark => assert!(
                    run.stdout.matches("unchanged").count() >= workload.len(),
                    "{}",
                    run.stdout
                ),
                Kubectl => assert_eq!(run.stdout.lines().count(), workload.len()),
                _ => assert!(run.stdout.contains("REVISION: 2"), "{}", run.stdout),
            }
        }
        delete.add(
            contender,
            contender.delete(&cluster, &namespace, &workload).seconds,
        );
        assert_deleted(&cluster, &namespace);
    }
    vec![
        apply.ratio(Kubectl, Earmark, Bound::AtLeast(2.2)).ratio(
            Earmark,
            Floor,
            Bound::AtMost(1.25),
        ),
        again.ratio(Kubectl, Earmark, Bound::AtLeast(10.0)),
        delete
            .ratio(Kubectl, Earmark, Bound::None)
            .ratio(Helm, Earmark, Bound::None),
    ]
}

pub fn distant(plan: &Plan) -> Vec<Row> {
    let cluster = cluster(&[]);
    let relay = TcpRelay::delayed(&[cluster.api_address()], ROUND_TRIP);
    let user = cluster.via(&relay.url(), &cluster.ca);
    let workload = Workload::new(&user, plan.size(1_000));
    let mut contenders = vec![Earmark, Kubectl, Floor];
    contenders.extend(plan.slow_peers.then_some(Helm));
    warm_up(&cluster, &user, &contenders);
    cluster.pause_controllers();

    let mut row = Row::new(format!("Applying {} objects at 20 ms", workload.len()), "s");
    for &contender in plan.turns(&contenders) {
        let namespace = bare_namespace(&cluster);
        row.add(
            contender,
            contender.apply(&user, &namespace, &workload).seconds,
        );
        workload.assert_stored(&cluster, &namespace, contender == Earmark);
    }
    vec![
        row.ratio(Kubectl, Earmark, Bound::AtLeast(10.0))
            .ratio(Earmark, Floor, Bound::None),
    ]
}

pub fn with_webhook(plan: &Plan) -> Vec<Row> {
    let cluster = cluster(&[]);
    cluster.install("");
    let _server = cluster.serve("");
    cluster.await_tagging();
    let workload = Workload::new(&cluster, plan.size(1_000));
    let contenders = [Earmark, Kubectl];
    warm_up(&cluster, &cluster, &contenders);
    cluster.pause_controllers();

    let mut row = Row::new(
        format!(
            "Applying {} objects in a bound namespace, through the webhook",
            workload.len()
        ),
        "s",
    );
    for &contender in plan.turns(&contenders) {
        let namespace = bare_namespace(&cluster);
        cluster.earmark(["bind", "namespace", &namespace, ID]).ok();
        row.add(
            contender,
            contender.apply(&cluster, &namespace, &workload).seconds,
        );
        workload.assert_stored(&cluster, &namespace, true);
    }
    vec![row.ratio(Kubectl, Earmark, Bound::None)]
}

pub fn status(plan: &Plan) -> Vec<Row> {
    let mut row = Row::new(
        "`status` of that instance at 20 ms, with kube-prometheus's CRDs",
        "s",
    );
    if std::env::var_os("EARMARK_TEST_BUNDLES").is_none() {
        return vec![row.verdict("not measured without EARMARK_TEST_BUNDLES".into(), false)];
    }
    let cluster = cluster(&[]);
    cluster
        .kubectl("apply --server-side -f")
        .arg(bundles().join("kube-prometheus/setup"))
        .ok();
    cluster
        .kubectl("wait --for condition=Established crd --all")
        .ok();
    let workload = Workload::new(&cluster, plan.size(1_000));
    let namespace = cluster.namespace("bench");
    Earmark.apply(&cluster, &namespace, &workload);
    workload.await_descendants(&cluster, &namespace);

    let relay = TcpRelay::delayed(&[cluster.api_address()], ROUND_TRIP);
    let user = cluster.via(&relay.url(), &cluster.ca);
    let kinds = user
        .kubectl("api-resources --verbs list -o name")
        .ok()
        .stdout;
    assert!(kinds.contains("prometheuses"), "{kinds}");
    // Component statuses make the API server dial the usual ports of other programs.
    let kinds: Vec<_> = kinds
        .lines()
        .filter(|&kind| kind != "componentstatuses")
        .collect();
    let run = |contender| {
        let command = match contender {
            Earmark => user.earmark(["status", ID, "-o", "json"]),
            _ => user.kubectl(format!("get {} -l {LABEL}={ID}", kinds.join(","))),
        };
        let run = timed(command.args(["-n", &namespace]));
        let found = match contender {
            Earmark => objects_in(&run),
            _ => run.stdout.matches("/app-").count(),
        };
        assert!(found >= workload.len(), "{contender} found {found} objects");
        run.seconds
    };
    run(Kubectl);
    for &contender in plan.turns(&[Earmark, Kubectl]) {
        row.add(contender, run(contender));
    }
    vec![row.ratio(Kubectl, Earmark, Bound::AtLeast(3.0))]
}

/// How many objects a run of earmark with `-o json` reported.
pub fn objects_in(run: &Timed) -> usize {
    let document: Value = serde_json::from_str(&run.stdout).unwrap();
    document["objects"].as_array().unwrap().len()
}
