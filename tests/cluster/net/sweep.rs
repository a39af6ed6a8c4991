//! Fails each read of a scenario's last command in turn, with 403 and with 500.

use std::collections::BTreeMap;
use std::sync::Mutex;

use super::fault::{Fault, OTHER_RESOURCES, Ran, name_of_read};
use super::scenarios::{self, Scenario};
use super::step::{Command, Step};
use super::world::World;
use super::{number_in, side_by_side, story};
use crate::support::Relayed;

/// So many of the first scenarios are swept in every run. The seed draws one more.
const ALWAYS_SWEPT: usize = 2;
/// A read that comes more often than this is a poll.
const MOST_REPEATS: usize = 3;

/// A scenario, and the worlds that are ready for its last command.
struct Stage<'a> {
    scenario: &'a Scenario,
    ready: Mutex<Vec<World>>,
}

impl<'a> Stage<'a> {
    fn of(scenario: &'a Scenario) -> Self {
        Self {
            scenario,
            ready: Mutex::default(),
        }
    }

    /// A run in which no read fails.
    fn control(&self) -> Result<Ran, String> {
        let Scenario { name, code, .. } = self.scenario;
        let ran = self.attempt(None)?;
        if ran.output.status.code() != Some(*code) {
            return Err(format!("{name}: expected exit code {code}: {}", ran.output));
        }
        Ok(ran)
    }

    fn attempt(&self, fault: Option<Fault>) -> Result<Ran, String> {
        let Scenario {
            name,
            before,
            command,
            ..
        } = self.scenario;
        let command = Command {
            fault,
            ..command.clone()
        };
        let steps = [before.clone(), vec![Step::Run(command.clone())]].concat();
        let tell = |violation| story(name, &steps, &violation);

        let ready = self.ready.lock().unwrap().pop();
        let is_new = ready.is_none();
        let world = ready.unwrap_or_else(World::new);
        if is_new {
            for step in before {
                world.play(step).map_err(tell)?;
            }
        }
        let ran = world.run(&command).map_err(tell)?;
        // A run that wrote nothing but its lock leaves the world fit for the next.
        let changes = |request: &Relayed| request.is_write() && !request.path.contains("/leases");
        if !ran.requests.iter().any(changes) {
            self.ready.lock().unwrap().push(world);
        }
        Ok(ran)
    }
}

/// Each makes one read fail, and every later one of its name, so that no retry gets through.
fn faults_for(requests: &[Relayed]) -> Vec<Fault> {
    let mut repeats = BTreeMap::<_, usize>::new();
    for read in requests.iter().filter(|request| request.method == "GET") {
        *repeats.entry(name_of_read(read)).or_default() += 1;
    }
    let mut faults = Vec::new();
    for (name, count) in repeats {
        let most = if name == OTHER_RESOURCES {
            1
        } else {
            MOST_REPEATS
        };
        for passes in 0..count.min(most) {
            faults.extend([403, 500].map(|code| Fault::Read {
                name: name.clone(),
                passes,
                code,
            }));
        }
    }
    faults
}

fn assert_none(failures: Vec<String>) {
    assert!(
        failures.is_empty(),
        "{} failed\n\n{}",
        failures.len(),
        failures.join("\n\n")
    );
}

fn sweep(scenario: &Scenario) {
    let stage = Stage::of(scenario);
    let control = stage.control().unwrap_or_else(|story| panic!("{story}"));
    let faults = faults_for(&control.requests);
    let ends = side_by_side(&faults, |fault| {
        stage
            .attempt(Some(fault.clone()))
            .map(|ran| ran.met_its_fault)
    });
    // How often a run polls varies, so a few of the reads may not come again.
    let missed = ends.iter().filter(|end| **end == Ok(false)).count();
    let name = scenario.name;
    println!(
        "{name}: {} faults, of which {missed} were not met",
        faults.len()
    );
    assert_none(ends.into_iter().filter_map(Result::err).collect());
    assert!(
        missed * 2 < faults.len(),
        "{name}: the reads have other names in each world"
    );
}

#[test]
fn no_scenario_loses_or_leaks_anything() {
    let ends = side_by_side(&scenarios::all(), |scenario| {
        Stage::of(scenario).control().err()
    });
    assert_none(ends.into_iter().flatten().collect());
}

#[test]
fn no_read_that_fails_makes_a_command_lose_anything() {
    let scenarios = scenarios::all();
    let sweeps_all = number_in("EARMARK_TEST_NET_SWEEP_ALL") == Some(1);
    let drawn = ALWAYS_SWEPT + super::seed() as usize % (scenarios.len() - ALWAYS_SWEPT);
    for (at, scenario) in scenarios.iter().enumerate() {
        if at < ALWAYS_SWEPT || at == drawn || sweeps_all {
            sweep(scenario);
        }
    }
}
