use std::{
    collections::BTreeMap,
    process::ExitCode,
    sync::{Mutex, PoisonError},
    time::Duration,
};

use similar::{ChangeTag, TextDiff};

use super::{
    FAILED,
    apply::BundleArgs,
    globals::Globals,
    lifecycle::{Report, TimeoutArgs},
    output::{self, Colour},
};
use crate::{
    applier::{self, Goal, Mode, Notice},
    bundle::to_yaml,
    model::{Failure, InstanceId, ObjectRef},
    plan::{Options, redact::diff::Difference},
};

const EXAMPLES: &str = "\
Examples:
  earmark diff web-1 -n shop -f deploy/
  earmark diff shop -n shop --chart ./chart --values prod.yaml
  earmark diff web-1 -n shop              has anything drifted since the last apply?

Exit codes: 0 no change; 1 changes; 2 any error.";

/// Past this, one object's diff is still right, but may be longer than it need be.
const EFFORT: Duration = Duration::from_secs(1);

/// Show what `apply` would change and prune
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The instance's ID
    id: InstanceId,
    #[command(flatten)]
    bundle: BundleArgs,
    /// Without manifests: compare with this revision [default: the last that succeeded]
    #[arg(long, value_name = "N")]
    revision: Option<u64>,
    /// The form of the report: a diff, or each object's action and changed fields
    #[arg(short, long, value_enum, default_value_t, value_name = "FORMAT")]
    output: Report,
}

impl Args {
    pub async fn run(self, globals: &Globals) -> anyhow::Result<ExitCode> {
        let differences = Mutex::new(BTreeMap::new());
        let differences = || differences.lock().unwrap_or_else(PoisonError::into_inner);
        let is_text = self.output == Report::Text;
        let listener = |notice: Notice<'_>| match notice {
            Notice::Difference(object, Difference { before, after }) if is_text => {
                let sides = [before, after].map(|side| side.as_ref().map(to_yaml));
                differences().insert(object.clone(), sides);
            }
            Notice::Change(_) if is_text => {}
            other => self.output.show(other),
        };
        let (mode, timeouts, mut report) = (Mode::Diff, TimeoutArgs::default(), Vec::new());
        let options = Options {
            is_diff: true,
            ..self.bundle.options()
        };
        let connect = timeouts.context(globals, &self.id, mode, &listener);
        let outcome = match (self.bundle.has_input(), self.revision) {
            (true, Some(_)) => Err(Failure::bad_input(
                "--revision takes the place of manifests: give one or the other",
            )),
            (true, None) => {
                self.bundle
                    .apply(globals, connect, &options, &mut report)
                    .await
            }
            (false, number) => {
                // A field that a person added is drift too, though a plain apply leaves it.
                let options = Options {
                    revert_edits: true,
                    ..options
                };
                let mut goal = Goal::Compare(number);
                async { applier::run(&connect.await?, &mut goal, &options, &mut report).await }
                    .await
            }
        };
        for change in report.iter().filter(|_| is_text) {
            if let Some(event) = change.hook {
                output::spans(&[(
                    Colour::Bold,
                    &format!("=== {} runs as a {event} hook", change.object),
                )]);
            }
            if let Some(difference) = differences().remove(&change.object) {
                show(&change.object, difference);
            }
        }
        let outcome = outcome.map(|summary| summary.digest.filter(|_| self.bundle.has_input()));
        let outcome = outcome.map_err(Failure::before_any_write);
        self.output.conclude(&self.id, &report, mode, outcome)?;
        let differs = report
            .iter()
            .any(|change| change.action.is_change() || change.hook.is_some());
        Ok(ExitCode::from(if differs { FAILED } else { 0 }))
    }
}

fn show(object: &ObjectRef, [before, after]: [Option<String>; 2]) {
    for (sign, side, present, absent) in [
        ("---", &before, "live", "absent"),
        ("+++", &after, "applied", "pruned"),
    ] {
        let state = if side.is_some() { present } else { absent };
        output::spans(&[(Colour::Bold, &format!("{sign} {object} ({state})"))]);
    }
    let (before, after) = (before.unwrap_or_default(), after.unwrap_or_default());
    let diff = TextDiff::configure()
        .timeout(EFFORT)
        .diff_lines(&before, &after);
    for hunk in diff.unified_diff().iter_hunks() {
        output::spans(&[(Colour::Cyan, &hunk.header().to_string())]);
        for change in hunk.iter_changes() {
            let colour = match change.tag() {
                ChangeTag::Delete => Colour::Red,
                ChangeTag::Insert => Colour::Green,
                ChangeTag::Equal => Colour::Plain,
            };
            output::verbatim(&[(
                colour,
                &format!("{}{}", change.tag(), change.value().trim_end_matches('\n')),
            )]);
        }
    }
}
