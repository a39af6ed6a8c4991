use std::process::ExitCode;

use super::{
    globals::Globals,
    lifecycle::{self, AllowDeleteArgs, HookArgs, Report, TimeoutArgs},
    output,
};
use crate::{
    applier::{self, Context, Draft, Goal, Mode, Notice, Summary},
    model::{Failure, InstanceId, Reason, some_of},
    plan::{Action, Change, Command, Options},
};

const EXAMPLES: &str = "\
Examples:
  earmark delete web-1 -n shop                   show what would go, and ask
  earmark delete web-1 -n shop --dry-run         only show it
  earmark delete web-1 -n shop --yes --volumes   with its data
  earmark delete blog-1 -n blog --labelled       one that kubectl or Helm created";

/// Remove an instance
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The instance's ID
    id: InstanceId,
    /// Delete the instance's objects without asking first
    #[arg(short, long)]
    yes: bool,
    /// Show what would happen, and write nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    allow: AllowDeleteArgs,
    /// Also delete the objects that other clients created under this ID, though no record lists them
    #[arg(long)]
    labelled: bool,
    #[command(flatten)]
    hooks: HookArgs,
    #[command(flatten)]
    timeouts: TimeoutArgs,
    /// The form of the report
    #[arg(short, long, value_enum, default_value_t, value_name = "FORMAT")]
    output: Report,
}

impl Args {
    pub async fn run(self, globals: &Globals) -> anyhow::Result<ExitCode> {
        let mut report = Vec::new();
        let outcome = self.delete(globals, &mut report).await.map(|()| None);
        self.output
            .conclude(&self.id, &report, lifecycle::mode(self.dry_run), outcome)?;
        Ok(ExitCode::SUCCESS)
    }

    async fn delete(&self, globals: &Globals, report: &mut Vec<Change>) -> Result<(), Failure> {
        let (id, listener) = (&self.id, |notice: Notice<'_>| self.output.show(notice));
        let mut context = self
            .timeouts
            .context(globals, id, lifecycle::mode(self.dry_run), &listener)
            .await?;
        let options = Options {
            allow: self.allow.allow(),
            labelled: self.labelled,
            hooks: self.hooks.choice(),
            ..Options::of(Command::Delete)
        };
        let mut shown = None;
        if !(self.yes || self.dry_run) {
            let (draft, needs_consent) = show(&context, &options).await?;
            if needs_consent {
                lifecycle::ask(&format!(
                    "Delete {id} from the namespace {}?",
                    context.namespace
                ))?;
            }
            shown = Some(draft);
        }
        context.stop = lifecycle::stop_on_signal()?;
        let summary = remove(&context, &options, shown, report).await?;
        if summary.had_record {
            return Ok(());
        }
        let none = format!("{id}: no record in the namespace {}", context.namespace);
        let elsewhere = format!(
            "{id} has a record in the namespace {}: use -n",
            some_of(&summary.same_id_elsewhere)
        );
        let is_here = |change: &Change| {
            change.action == Action::Deleted || change.object.namespace == context.namespace
        };
        let has_found = report.iter().any(is_here);
        match (has_found, summary.same_id_elsewhere.is_empty()) {
            (false, true) if summary.left_behind.is_empty() => {
                output::note(&format!("{none}, and nothing to delete"));
            }
            (false, false) => {
                return Err(Failure::new(
                    Reason::NotFound,
                    format!("{none}; {elsewhere}"),
                ));
            }
            (true, false) => output::note(&elsewhere),
            (_, true) => {}
        }
        Ok(())
    }
}

/// Carries out the plan that was `shown`, and nothing beyond it. Without one it makes its own.
pub async fn remove(
    context: &Context<'_>,
    options: &Options,
    shown: Option<Draft>,
    report: &mut Vec<Change>,
) -> Result<Summary, Failure> {
    let summary = match shown {
        Some(draft) => {
            applier::carry_out(context, &mut Goal::Delete, options, draft, report).await?
        }
        None => applier::run(context, &mut Goal::Delete, options, report).await?,
    };
    if !summary.left_behind.is_empty() && !context.is_preview() {
        let left = some_of(&summary.left_behind);
        context.warn(format!(
            "left what other clients created under this ID, which --labelled deletes: {left}"
        ));
    }
    Ok(summary)
}

/// Lists the plan for a question. Returns it, and whether there is anything to ask about.
pub async fn show(context: &Context<'_>, options: &Options) -> Result<(Draft, bool), Failure> {
    let warn = |notice: Notice<'_>| {
        if let Notice::Warning(text) = notice {
            output::warning(text);
        }
    };
    let quiet = Context {
        mode: Mode::DryRun,
        listener: &warn,
        ..context.clone()
    };
    let mut draft = applier::prepare(&quiet, &mut Goal::Delete, options).await?;
    let mut planned = Vec::new();
    applier::show(&quiet, &mut draft, &mut planned).await;
    let needs_consent = draft.version.is_some()
        || planned
            .iter()
            .any(|change| change.action == Action::Deleted);
    if needs_consent {
        lifecycle::list_for_question(&planned);
    }
    Ok((draft, needs_consent))
}
