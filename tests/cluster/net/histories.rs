//! Plays seeded histories, and cuts one that fails down to the steps that matter.

use std::collections::BTreeMap;

use super::step::Step;
use super::world::{Violation, World};
use super::{generator, number_in, side_by_side, story};

const HISTORIES: u64 = 16;
/// Each failure that is shortened costs a history for each of its steps.
const MOST_SHORTENED: usize = 3;

/// For each command, its name and whether it succeeded.
type Outcomes = Vec<(&'static str, bool)>;

/// A failure has the steps up to the one that failed.
fn play(steps: &[Step]) -> Result<Outcomes, (Vec<Step>, Violation)> {
    let world = World::new();
    let mut outcomes = Vec::new();
    for (at, step) in steps.iter().enumerate() {
        let ran = world
            .play(step)
            .map_err(|violation| (steps[..=at].to_vec(), violation))?;
        if let (Step::Run(command), Some(ran)) = (step, ran) {
            outcomes.push((command.verb.name(), ran.output.status.success()));
        }
    }
    Ok(outcomes)
}

fn shorten(mut steps: Vec<Step>, mut violation: Violation) -> (Vec<Step>, Violation) {
    for at in (0..steps.len() - 1).rev() {
        if at + 1 >= steps.len() {
            continue;
        }
        let mut fewer = steps.clone();
        fewer.remove(at);
        if let Err((shorter, again)) = play(&fewer)
            && again.lines == violation.lines
        {
            steps = shorter;
            violation = again;
        }
    }
    (steps, violation)
}

#[test]
fn no_history_loses_or_leaks_anything() {
    let first = super::seed();
    let count = number_in("EARMARK_TEST_NET_HISTORIES").unwrap_or(HISTORIES);
    let seeds: Vec<_> = (first..first + count).collect();
    let ends = side_by_side(&seeds, |seed| play(&generator::history(*seed)));

    let mut failures = Vec::new();
    let mut tally = BTreeMap::<_, (usize, usize)>::new();
    for (seed, end) in seeds.iter().zip(ends) {
        match end {
            Ok(outcomes) => {
                for (name, has_succeeded) in outcomes {
                    let (succeeded, all) = tally.entry(name).or_default();
                    *succeeded += usize::from(has_succeeded);
                    *all += 1;
                }
            }
            Err((mut steps, mut violation)) => {
                if failures.len() < MOST_SHORTENED {
                    (steps, violation) = shorten(steps, violation);
                }
                let replay = format!("EARMARK_TEST_NET_SEED={seed} EARMARK_TEST_NET_HISTORIES=1");
                failures.push(story(&replay, &steps, &violation));
            }
        }
    }
    println!("commands that succeeded, of all: {tally:?}");
    assert!(
        failures.is_empty(),
        "{} of {count} histories failed\n\n{}",
        failures.len(),
        failures.join("\n\n")
    );

    // A binary that refused everything would lose nothing.
    let succeeded: usize = tally.values().map(|(succeeded, _)| succeeded).sum();
    let all: usize = tally.values().map(|(_, all)| all).sum();
    assert!(
        count < HISTORIES || succeeded * 3 > all,
        "too few succeeded: {tally:?}"
    );
}
