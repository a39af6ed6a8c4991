//! The net: whatever is run, and whichever read fails, nothing is lost or leaked without a flag that
//! asks for it.
//!
//! `generator` makes steps from a seed, and `scenarios` has fixed ones. A `World` plays each step with
//! the real binary, through the relay of `fault`, and `invariant` judges the state before and after.
//! `histories` and `sweep` have the tests.
//!
//! | Variable | Meaning | Default |
//! |---|---|---|
//! | `EARMARK_TEST_NET_SEED` | The first history's seed. Each further one has the next number | New in each run |
//! | `EARMARK_TEST_NET_HISTORIES` | How many histories to play | `HISTORIES` |
//! | `EARMARK_TEST_NET_SWEEP_ALL` | `1` sweeps every scenario | Two, and one that the seed draws |
//!
//! A seed gives the same steps each time. Which concurrent write a kill interrupts can vary.

mod bundle;
mod fault;
mod generator;
mod histories;
mod invariant;
mod others;
mod scenarios;
mod state;
mod step;
mod sweep;
mod world;

use std::io::Write;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{LazyLock, OnceLock};

use self::step::Step;
use self::world::Violation;

/// More than a small machine has cores, since a world also waits for time-outs and controllers.
const WORLDS_AT_ONCE: usize = 4;

fn number_in(variable: &str) -> Option<u64> {
    let text = std::env::var(variable).ok()?;
    Some(
        text.parse()
            .unwrap_or_else(|_| panic!("{variable} must be a number")),
    )
}

/// New in each run, unless it is given.
fn seed() -> u64 {
    static SEED: LazyLock<u64> = LazyLock::new(|| {
        let seed =
            number_in("EARMARK_TEST_NET_SEED").unwrap_or_else(|| fastrand::u64(..1_000_000_000));
        // Unlike `eprintln!`, this shows for a test that passes too.
        writeln!(std::io::stderr(), "EARMARK_TEST_NET_SEED={seed}").ok();
        seed
    });
    *SEED
}

/// The results are in the order of the items.
fn side_by_side<T: Sync, R: Send + Sync>(items: &[T], work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    let results: Vec<_> = items.iter().map(|_| OnceLock::new()).collect();
    let next = AtomicUsize::new(0);
    std::thread::scope(|scope| {
        for _ in 0..WORLDS_AT_ONCE {
            scope.spawn(|| {
                loop {
                    let at = next.fetch_add(1, Ordering::Relaxed);
                    let Some(item) = items.get(at) else { break };
                    results[at].get_or_init(|| work(item));
                }
            });
        }
    });
    results
        .into_iter()
        .filter_map(OnceLock::into_inner)
        .collect()
}

fn story(title: &str, steps: &[Step], violation: &Violation) -> String {
    let mut story = format!("=== {title}: {}\n", violation.lines.join("; "));
    for (number, step) in (1..).zip(steps) {
        story += &format!("{number:3}. {step}\n");
    }
    story + &violation.output
}
