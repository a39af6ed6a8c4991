use std::process::ExitCode;

use super::{
    globals::Globals,
    lifecycle::{self, AllowDeleteArgs, HookArgs, Report, TimeoutArgs},
    output,
};
use crate::{
    applier::{Context, Deleter, Notice},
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
    /// Do not ask first
    #[arg(short, long)]
    yes: bool,
    /// Show what would happen, and write nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    allow: AllowDeleteArgs,
    /// Also delete what other clients created under this ID, though no record lists it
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
        let outcome = self.delete(globals, &mut report).await;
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
        let mut deleter = Deleter::new(Options {
            allow: self.allow.allow(),
            labelled: self.labelled,
            hooks: self.hooks.choice(),
            ..Options::of(Command::Delete)
        });
        if self.dry_run {
            deleter.preview(&context, report).await?;
        } else {
            if !self.yes && show(&mut deleter, &context).await? {
                lifecycle::ask(&format!(
                    "Delete {id} from the namespace {}?",
                    context.namespace
                ))?;
            }
            context.stop = lifecycle::stop_on_signal()?;
            deleter.delete(&context, report).await?;
        }
        if deleter.has_record {
            return Ok(());
        }
        let none = format!("{id}: no record in the namespace {}", context.namespace);
        let elsewhere = format!(
            "{id} has a record in the namespace {}: use -n",
            some_of(&deleter.same_id_elsewhere)
        );
        let deletes = report.iter().any(|change| change.action == Action::Deleted);
        match (
            !deletes && !deleter.has_left_some,
            deleter.same_id_elsewhere.is_empty(),
        ) {
            (true, true) => output::note(&format!("{none}, and nothing to delete")),
            (true, false) => {
                return Err(Failure::new(
                    Reason::NotFound,
                    format!("{none}; {elsewhere}"),
                ));
            }
            (false, false) => output::note(&elsewhere),
            (false, true) => {}
        }
        Ok(())
    }
}

/// Lists the plan for a question, and returns whether there is anything to ask about.
pub async fn show(deleter: &mut Deleter, context: &Context<'_>) -> Result<bool, Failure> {
    let warn = |notice: Notice<'_>| {
        if let Notice::Warning(text) = notice {
            output::warning(text);
        }
    };
    let (quiet, mut planned) = (
        Context {
            listener: &warn,
            ..context.clone()
        },
        Vec::new(),
    );
    let outcome = deleter.preview(&quiet, &mut planned).await;
    // What would fail is in the list, and the rest can still be deleted.
    if !deleter.is_planned() {
        outcome?;
    }
    let asks = deleter.has_record
        || planned
            .iter()
            .any(|change| change.action == Action::Deleted);
    if asks {
        lifecycle::list_for_question(&planned);
    }
    Ok(asks)
}
