//! Runs earmark beside its peers and beside the floor, and says whether each target holds.
//! `docs/performance.md` has the method.

#[path = "../../tests/support/mod.rs"]
mod support;

mod applier;
mod chart;
mod crowded;
mod floor;
mod jobs;
mod latency;
mod load;
mod questions;
mod repair;
mod report;
mod reviews;
mod scale;
mod workload;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;

use clap::{Parser, ValueEnum};

use support::{Cluster, Options};

#[derive(Parser)]
#[command(bin_name = "cargo bench --")]
struct Plan {
    /// What to measure [default: everything]
    groups: Vec<Group>,
    /// Samples for each figure
    #[arg(long, env = "EARMARK_BENCH_ROUNDS", default_value_t = 5, value_parser = clap::value_parser!(u16).range(1..))]
    rounds: u16,
    /// Divide every size by this, for a quick look
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..=200))]
    shrink: u16,
    /// Also run Helm where it is slowest, which no target needs
    #[arg(long)]
    slow_peers: bool,
    /// The binary that `jobs` and `logs` time, by its absolute path
    #[arg(long, env = "EARMARK_BENCH_BIN", default_value = support::EARMARK)]
    earmark: PathBuf,
    /// Cargo passes this, but not under `cargo test --all-targets`
    #[arg(long, hide = true)]
    bench: bool,
    #[command(flatten)]
    floor_server: floor::ServerArgs,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Group {
    /// Reviews a second, and the server's memory after them
    Reviews,
    /// The server's memory with many namespaces and owners
    Memory,
    /// What admission adds to a create
    Latency,
    /// Apply, apply again and delete
    Apply,
    /// Everyday jobs beside their peers, near and at 20 ms; needs EARMARK_TEST_BUNDLES
    Jobs,
    /// `logs` beside kubectl, near and at 20 ms; needs root, for a node
    Logs,
    /// Apply a chart, beside Helm
    Chart,
    /// Apply across 20 ms of round trip
    Distant,
    /// Status across 20 ms of round trip; needs EARMARK_TEST_BUNDLES
    Status,
    /// Ten times the objects
    Scale,
    /// A small instance among thousands of large Secrets
    Crowded,
    /// `usage` and `audit --untagged` on ten times the Pods
    Questions,
    /// The repairer's memory, idle requests and time to mend, on ten times the objects
    Repair,
    /// Apply with the webhook installed
    Webhook,
}

impl Plan {
    fn size(&self, full: usize) -> usize {
        full / usize::from(self.shrink)
    }

    /// Each contender once a round, and a different one first in each.
    fn turns<'a, T>(&self, contenders: &'a [T]) -> impl Iterator<Item = &'a T> + use<'a, T> {
        let round = |round| contenders.iter().cycle().skip(round).take(contenders.len());
        (0..usize::from(self.rounds)).flat_map(round)
    }

    fn is_full(&self) -> bool {
        self.rounds >= 5 && self.shrink == 1 && !cfg!(debug_assertions)
    }
}

/// A control plane that spends nothing on an audit log.
fn cluster(api_server_flags: &[&str]) -> Cluster {
    Cluster::start_with(Options {
        api_server_flags,
        audit: false,
    })
}

fn main() -> ExitCode {
    if !std::env::args().any(|arg| arg == "--bench") {
        return ExitCode::SUCCESS;
    }
    let plan = Plan::parse();
    plan.floor_server.serve_if_asked();

    let groups = match plan.groups.as_slice() {
        [] => Group::value_variants(),
        chosen => chosen,
    };
    report::print_heading(plan.rounds, plan.is_full());
    let (start, mut all_hold) = (Instant::now(), true);
    let mut times = Vec::new();
    for group in groups {
        let start = Instant::now();
        let rows = match group {
            Group::Reviews => reviews::throughput(&plan),
            Group::Memory => reviews::memory(&plan),
            Group::Latency => latency::run(&plan),
            Group::Apply => applier::life_cycle(&plan),
            Group::Jobs => jobs::run(&plan),
            Group::Logs => jobs::logs::run(&plan),
            Group::Chart => chart::run(&plan),
            Group::Distant => applier::distant(&plan),
            Group::Status => applier::status(&plan),
            Group::Scale => scale::run(&plan),
            Group::Crowded => crowded::run(&plan),
            Group::Questions => questions::run(&plan),
            Group::Repair => repair::run(&plan),
            Group::Webhook => applier::with_webhook(&plan),
        };
        for row in rows {
            println!("{row}");
            all_hold &= row.holds();
        }
        times.push(format!("{group:?} {:.0?}", start.elapsed()).to_lowercase());
    }
    println!("\nTook {:.0?}: {}.", start.elapsed(), times.join(", "));
    ExitCode::from(u8::from(!all_hold))
}
