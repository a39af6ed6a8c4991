//! Short fixed histories, whose last command has much to lose.

use super::bundle::{Bundle, Part::*};
use super::step::{Command, Step, Verb};

pub struct Scenario {
    pub name: &'static str,
    pub before: Vec<Step>,
    pub command: Command,
    /// The command's exit code when no read fails.
    pub code: i32,
}

pub fn all() -> Vec<Scenario> {
    let data = Bundle::of(&[Set, Database, Mounted, Key]);
    let installed = |bundle: &Bundle| vec![Verb::Apply(bundle.clone()).step(), Step::OthersWrite];
    let then = |steps: Vec<Step>, step: Step| [steps, vec![step]].concat();
    let with_store = data.next(&[StoreHook]);
    let with_crd = Bundle::of(&[Crd]);
    let plain = Bundle::of(&[Set, Database]);
    let refused = Bundle::of(&[Set, Key, Refused]);
    let keyless = Bundle::of(&[]);
    vec![
        Scenario {
            name: "an upgrade that renames a set, remakes a hook and drops what is in use",
            before: installed(&with_store),
            command: Verb::Apply(with_store.next(&[Renamed, Database, Mounted])).with(&[]),
            code: 0,
        },
        Scenario {
            name: "an upgrade that narrows a CRD",
            before: installed(&with_crd),
            command: Verb::Apply(with_crd.next(&[Narrow])).with(&[]),
            code: 2,
        },
        Scenario {
            name: "a delete",
            before: installed(&data),
            command: Verb::Delete.with(&[]),
            code: 0,
        },
        Scenario {
            name: "an install after the record was lost",
            before: then(installed(&data), Step::LoseRecord),
            command: Verb::Apply(data.next(&[])).with(&[]),
            code: 0,
        },
        Scenario {
            name: "a retry of a first install that fails again, and is taken back",
            before: vec![Verb::Apply(refused.clone()).step(), Step::OthersWrite],
            command: Verb::Apply(refused.clone()).with(&["--rollback-on-failure"]),
            code: 1,
        },
        Scenario {
            name: "a rollback to before the data",
            before: [installed(&keyless), installed(&data)].concat(),
            command: Verb::Rollback.with(&[]),
            code: 0,
        },
        Scenario {
            name: "a delete of all but the marked volumes",
            before: then(
                installed(&data),
                Step::MarkClaims("argocd.argoproj.io/sync-options", "Delete=confirm"),
            ),
            command: Verb::Delete.with(&["--volumes"]),
            code: 0,
        },
        Scenario {
            name: "gc",
            before: vec![Step::Run(Verb::Apply(data.clone()).with(&["--ttl=1s"]))],
            command: Verb::Gc.with(&[]),
            code: 0,
        },
        Scenario {
            name: "a takeover from kubectl",
            before: vec![Step::KubectlApply(plain.clone()), Step::OthersWrite],
            command: Verb::Apply(plain.next(&[])).with(&["--adopt"]),
            code: 0,
        },
        Scenario {
            name: "a takeover from Helm",
            before: vec![Step::HelmInstall(data.clone()), Step::OthersWrite],
            command: Verb::Apply(data.next(&[Renamed])).with(&["--from-helm"]),
            code: 0,
        },
        Scenario {
            name: "a bundle that was cut short",
            before: installed(&Bundle::of(&[Fillers])),
            command: Verb::Apply(Bundle::of(&[Cut])).with(&[]),
            code: 2,
        },
    ]
}
