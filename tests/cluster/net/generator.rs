//! Makes a history from a seed. It never looks at the cluster, so a seed always gives the same steps.

use fastrand::Rng;

use super::bundle::{Bundle, Part};
use super::fault::{Fault, RESOURCES};
use super::step::{Command, Step, Verb};

/// After the first install. Some take more than one step.
const EVENTS: usize = 5;
const KEEP_MARKS: [(&str, &str); 4] = [
    ("helm.sh/resource-policy", "keep"),
    (
        "argocd.argoproj.io/sync-options",
        "Prune=confirm,Delete=confirm",
    ),
    ("kustomize.toolkit.fluxcd.io/reconcile", "disabled"),
    ("kustomize.toolkit.fluxcd.io/ssa", "Ignore"),
];

struct Generator {
    random: Rng,
    steps: Vec<Step>,
    /// The last that was meant to work.
    bundle: Bundle,
    is_chart: bool,
    /// The flag that takes over from the earlier deployer, if there was one.
    takeover: Option<&'static str>,
}

pub fn history(seed: u64) -> Vec<Step> {
    let mut generator = Generator {
        random: Rng::with_seed(seed),
        steps: Vec::new(),
        bundle: Bundle::of(&[]),
        is_chart: false,
        takeover: None,
    };
    generator.install();
    for _ in 0..EVENTS {
        generator.event();
    }
    generator.steps
}

impl Generator {
    fn chance(&mut self, percent: u32) -> bool {
        self.random.u32(..100) < percent
    }

    /// Each with its chance in percent.
    fn some<T: Copy>(&mut self, choices: &[(T, u32)]) -> Vec<T> {
        let chosen = choices.iter().filter(|(_, percent)| self.chance(*percent));
        chosen.map(|(choice, _)| *choice).collect()
    }

    fn install(&mut self) {
        use Part::*;
        let plain = self.some(&[
            (Set, 80),
            (Retains, 20),
            (Replica, 20),
            (Database, 60),
            (Claim, 25),
            (Mounted, 30),
            (Fillers, 15),
        ]);
        self.bundle = Bundle::of(&plain);
        let key = self.some(&[(Key, 75)]);
        let crd = self.some(&[(Crd, 25)]);
        match self.random.u32(..100) {
            0..12 => {
                self.steps
                    .extend([Step::KubectlApply(self.bundle.clone()), Step::OthersWrite]);
                self.takeover = Some("--adopt");
                self.bundle = self.bundle.next(&[key, crd].concat());
            }
            12..24 => {
                self.bundle = self.bundle.next(&[key, crd].concat());
                self.steps
                    .extend([Step::HelmInstall(self.bundle.clone()), Step::OthersWrite]);
                self.takeover = Some("--from-helm");
                self.is_chart = true;
            }
            _ => {
                self.bundle = self.bundle.next(&[key, crd].concat());
                self.is_chart = self.chance(10);
            }
        }
        let hooks = self.some(&[(Hooks, 30), (StoreHook, 25)]);
        self.bundle = self.bundle.next(&hooks);
        if self.chance(25) {
            self.failing_apply();
        }
        let command = self.apply(self.bundle.clone());
        self.run(command);
        self.takeover = None;
    }

    fn event(&mut self) {
        if self.chance(50) {
            self.steps.push(Step::OthersWrite);
        }
        if self.chance(8) {
            let (key, value) = self.random.choice(KEEP_MARKS).unwrap();
            self.steps.push(Step::MarkClaims(key, value));
        }
        match self.random.u32(..100) {
            0..40 => self.upgrade(),
            40..52 => self.failing_apply(),
            52..65 => {
                let flags = self.some(&[("--no-hooks", 15), ("--recreate", 10)]);
                self.run(Verb::Rollback.with(&flags));
            }
            65..78 => self.remove(Verb::Delete),
            78..84 => {
                let mut expiring = self.apply(self.bundle.clone());
                expiring.flags.push("--ttl=1s");
                self.steps.push(Step::Run(expiring));
                self.remove(Verb::Gc);
            }
            84..91 => {
                self.steps.push(Step::LoseRecord);
                self.upgrade();
            }
            91..96 => {
                let cut = self.apply(self.bundle.next(&[Part::Cut]));
                self.steps.push(Step::Run(cut));
            }
            _ => self.run(Verb::Test.with(&[])),
        }
    }

    fn next_bundle(&mut self) -> Bundle {
        use Part::*;
        let mut changed = self.some(&[
            (Set, 15),
            (Renamed, 30),
            (Retains, 10),
            (Database, 25),
            (Claim, 15),
            (Mounted, 25),
            (Key, 8),
            (Hooks, 10),
            (StoreHook, 10),
        ]);
        if self.bundle.has(Crd) {
            changed.extend(self.some(&[(Narrow, 50), (Open, 25), (Crd, 10)]));
        }
        self.bundle.next(&changed)
    }

    fn upgrade(&mut self) {
        let mut bundle = self.next_bundle();
        let recreates = self.chance(8);
        // A narrower CRD is mostly refused, and a moved set needs its flag, so neither is built on.
        self.bundle = bundle.clone();
        if bundle.has(Part::Narrow) {
            self.bundle = bundle.next(&[Part::Narrow]);
        }
        if recreates {
            bundle = bundle.next(&[Part::Moved]);
        }
        let mut command = self.apply(bundle);
        command.flags.extend(self.some(&[
            ("--no-hooks", 10),
            ("--no-prune", 5),
            ("--volumes", 8),
            ("--crds", 10),
            ("--revert-edits", 8),
            ("--wait", 10),
            ("--dry-run", 4),
        ]));
        if recreates {
            command.flags.push("--recreate");
        }
        self.run(command);
    }

    fn failing_apply(&mut self) {
        let flaw = if self.chance(50) {
            Part::NeverReady
        } else {
            Part::Refused
        };
        let bundle = self.next_bundle().next(&[flaw]);
        let mut command = self.apply(bundle);
        let flag = if self.chance(60) {
            "--rollback-on-failure"
        } else {
            "--wait"
        };
        command.flags.push(flag);
        self.run(command);
    }

    fn remove(&mut self, verb: Verb) {
        let flags = self.some(&[("--volumes", 25), ("--crds", 20), ("--no-hooks", 40)]);
        self.run(verb.with(&flags));
        if self.chance(60) {
            self.upgrade();
        }
    }

    fn apply(&mut self, bundle: Bundle) -> Command {
        let mut flags = self.some(&[("--output=json", 25)]);
        flags.extend(self.takeover);
        let verb = if self.is_chart {
            Verb::ApplyChart(bundle)
        } else {
            Verb::Apply(bundle)
        };
        verb.with(&flags)
    }

    /// Some commands meet a fault, and most of those are then run again.
    fn run(&mut self, command: Command) {
        let fault = match self.random.u32(..100) {
            0..12 => Fault::Kill(self.random.usize(1..12)),
            12..30 => {
                // PVCs come first in the list, and most depends on them.
                let among = if self.chance(40) { 1 } else { RESOURCES.len() };
                let code = if self.chance(50) { 403 } else { 500 };
                Fault::Resource(RESOURCES[self.random.usize(..among)], code)
            }
            _ => return self.steps.push(Step::Run(command)),
        };
        self.steps.push(Step::Run(Command {
            fault: Some(fault),
            ..command.clone()
        }));
        if self.takeover.is_some() || self.chance(60) {
            self.steps.push(Step::Run(command));
        }
    }
}
