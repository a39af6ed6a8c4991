//! What to say when `--adopt` takes objects that Helm still manages.

use crate::plan::{
    options::Options,
    snapshot::Snapshot,
    write::{ownership, step::Step},
};

/// The name and namespace of each Helm release that `--adopt` takes objects from.
pub fn adopted_releases<'a>(
    steps: &[Step],
    snapshot: &'a Snapshot,
    options: &Options,
) -> std::collections::BTreeSet<(&'a str, &'a str)> {
    let written = (steps.iter()).filter(|step| options.adopt && step.intent.writes());
    written
        .filter_map(|step| snapshot.get(&step.object().key()).ok()?)
        .filter_map(|live| ownership::helm_release(&live.metadata))
        .collect()
}

pub fn adoption_warning((name, namespace): (&str, &str)) -> String {
    format!(
        "--adopt takes objects of the Helm release {namespace}/{name}, and `helm uninstall` would still delete them: use --from-helm {name} to retire the release"
    )
}
