//! The everyday jobs, each beside the tool that a user would pick, near and across 20 ms.
//!
//! A scene is one contender's way through several jobs, in a namespace of its own. Only the jobs
//! are timed, and the work of each is checked.

mod chart;
mod labels;
pub mod logs;
mod manifests;

use crate::applier::ROUND_TRIP;
use crate::load::{Timed, timed_to};
use crate::report::{Bound, Row};
use crate::support::*;
use crate::workload::Workload;
use crate::{Plan, cluster};

const EARMARK_NAME: &str = "earmark";
const SMALL: usize = 20;

#[derive(Clone, Copy, PartialEq)]
enum Contender {
    Earmark,
    Peer,
}

/// One row of the table.
struct Job {
    name: String,
    peer: &'static str,
    /// How many times the peer's speed earmark must have.
    target: Option<f64>,
}

impl Job {
    fn new(name: impl Into<String>, peer: &'static str, target: Option<f64>) -> Self {
        Self {
            name: name.into(),
            peer,
            target,
        }
    }
}

/// The jobs at one distance.
struct Bench<'a> {
    plan: &'a Plan,
    /// For preparing and checking. It is always near.
    cluster: &'a Cluster,
    /// For what is timed.
    user: User,
    distance: &'static str,
    contender: Contender,
    rows: Vec<(Job, Row)>,
}

impl<'a> Bench<'a> {
    /// Near, and through a relay that delays.
    fn at_both_distances(plan: &'a Plan, cluster: &'a Cluster, relay: &TcpRelay) -> [Self; 2] {
        let users = [
            ("near", User::clone(cluster)),
            ("at 20 ms", cluster.via(&relay.url(), &cluster.ca)),
        ];
        users.map(|(distance, user)| Self {
            plan,
            cluster,
            user,
            distance,
            contender: Contender::Earmark,
            rows: Vec::new(),
        })
    }

    /// Plays a scene once a round for each contender.
    fn play(&mut self, scene: impl Fn(&mut Self)) {
        for &contender in self.plan.turns(&[Contender::Earmark, Contender::Peer]) {
            self.contender = contender;
            scene(self);
        }
    }

    fn is_earmark(&self) -> bool {
        self.contender == Contender::Earmark
    }

    fn earmark(&self, user: &User, args: impl Args) -> Cmd {
        user.command(&self.plan.earmark).args(args)
    }

    /// Times the command of whoever has the turn.
    fn time(&mut self, job: Job, earmark: Cmd, peer: Cmd) -> Timed {
        self.time_to(0, job, earmark, peer)
    }

    fn time_to(&mut self, exit_code: i32, job: Job, earmark: Cmd, peer: Cmd) -> Timed {
        let (name, command) = match self.contender {
            Contender::Earmark => (EARMARK_NAME, earmark),
            Contender::Peer => (job.peer, peer),
        };
        let run = timed_to(exit_code, command);
        let known = self.rows.iter().position(|(own, _)| own.name == job.name);
        let place = known.unwrap_or_else(|| {
            let row = Row::new(format!("{}, {}", job.name, self.distance), "s");
            self.rows.push((job, row));
            self.rows.len() - 1
        });
        self.rows[place].1.add(name, run.seconds);
        run
    }

    fn into_rows(self) -> impl Iterator<Item = Row> {
        self.rows.into_iter().map(|(job, row)| {
            let bound = job.target.map_or(Bound::None, Bound::AtLeast);
            row.ratio(job.peer, EARMARK_NAME, bound)
        })
    }
}

pub fn run(plan: &Plan) -> Vec<Row> {
    let cluster = cluster(&[]);
    let relay = TcpRelay::delayed(&[cluster.api_address()], ROUND_TRIP);
    let mut benches = Bench::at_both_distances(plan, &cluster, &relay);
    let has_charts = std::env::var_os("EARMARK_TEST_BUNDLES").is_some();

    let small = Workload::new(&cluster, SMALL);
    for bench in &mut benches {
        manifests::warm_up(bench);
        bench.play(|bench| manifests::small(bench, &small));
        bench.play(|bench| labels::adopt_small(bench, &small));
        if has_charts {
            bench.play(chart::life_cycle);
            bench.play(chart::takeover);
        }
    }

    // No contender is to pay for the work that another left the controllers.
    cluster.pause_controllers();
    let large = Workload::new(&cluster, plan.size(500).max(SMALL + 5));
    let medium = Workload::new(&cluster, plan.size(100).max(5));
    for bench in &mut benches {
        bench.play(|bench| manifests::large(bench, &large));
        bench.play(|bench| labels::adopt_large(bench, &large));
        bench.play(|bench| labels::audit(bench, &medium));
    }

    let mut rows: Vec<_> = benches.into_iter().flat_map(Bench::into_rows).collect();
    if !has_charts {
        let row = Row::new("Grafana's chart", "s");
        rows.push(row.verdict("not measured without EARMARK_TEST_BUNDLES".into(), false));
    }
    rows
}
