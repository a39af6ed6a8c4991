//! The commands. Each has a module with its `Args` and their `run`.

use std::{path::Path, process::ExitCode};

use clap::{CommandFactory, Parser, Subcommand, ValueEnum, error::ErrorKind};
use serde_json::json;

use super::{globals::Globals, help, lifecycle::Report, output};
use crate::model::Failure;

const EXAMPLES: &str = "\
Examples:
  earmark bind namespace shop shop-1       label all that any client creates in a namespace
  earmark apply web-1 -n shop -f deploy/   create or upgrade an instance
  earmark status web-1 -n shop             show everything that belongs to it

Exit codes: 0 done; 1 failed, or found something; 2 bad usage or input, nothing written.";

/// Labels every Kubernetes object with the deployed instance that it belongs to
#[derive(Parser)]
#[command(name = "earmark", version, after_help = EXAMPLES, max_term_width = help::WIDTH)]
pub struct Arguments {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    globals: Globals,
}

#[derive(Subcommand)]
enum Command {
    Apply(super::apply::Args),
    Diff(super::diff::Args),
    Status(super::status::Args),
    List(super::list::Args),
    Who(super::who::Args),
    Logs(super::logs::Args),
    Events(super::events::Args),
    Usage(super::usage::Args),
    Delete(super::delete::Args),
    History(super::history::Args),
    Rollback(super::rollback::Rollback),
    Test(super::rollback::Test),
    Gc(super::gc::Args),
    Export(super::export::Args),
    Tag(super::tag::Args),
    Bind(super::bind::BindArgs),
    Unbind(super::bind::UnbindArgs),
    Exec(super::exec::Args),
    Adopt(super::adopt::Adopt),
    Release(super::adopt::Release),
    Audit(super::audit::Args),
    Install(super::install::InstallArgs),
    Uninstall(super::install::UninstallArgs),
    Doctor(super::doctor::Args),
    Serve(super::serve::Args),
    Certs(super::certs::Args),
    /// Print a shell's completion script
    #[command(after_help = "Example:\n  source <(earmark completions bash)")]
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
    Reference(super::reference::Args),
}

impl Arguments {
    pub fn from_process() -> Self {
        let mut words: Vec<_> = std::env::args_os().collect();
        // Usage lines then show what a user of the plugin types.
        if let Some(program) = words.first_mut()
            && Path::new(program).ends_with("kubectl-earmark")
        {
            *program = "kubectl earmark".into();
        }
        Self::try_parse_from(&words).unwrap_or_else(|mut error| {
            if let ErrorKind::DisplayHelp | ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand =
                error.kind()
            {
                // Prints the help and exits. Only now is it worth the time to lay it out.
                help::grouped(Self::command()).get_matches_from(&words);
            }
            if error.use_stderr() {
                let words: Vec<_> = words.iter().filter_map(|word| word.to_str()).collect();
                super::helm_hints::add_to(&mut error, &words);
                report_bad_usage(&words, &error);
            }
            error.exit()
        })
    }

    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let globals = &self.globals;
        match self.command {
            Command::Apply(args) => args.run(globals).await,
            Command::Diff(args) => args.run(globals).await,
            Command::Status(args) => args.run(globals).await,
            Command::List(args) => args.run(globals).await,
            Command::Who(args) => args.run(globals).await,
            Command::Logs(args) => args.run(globals).await,
            Command::Events(args) => args.run(globals).await,
            Command::Usage(args) => args.run(globals).await,
            Command::Delete(args) => args.run(globals).await,
            Command::History(args) => args.run(globals).await,
            Command::Rollback(args) => args.run(globals).await,
            Command::Test(args) => args.run(globals).await,
            Command::Gc(args) => args.run(globals).await,
            Command::Export(args) => args.run(globals).await,
            Command::Tag(args) => args.run(globals),
            Command::Bind(args) => args.run(globals).await,
            Command::Unbind(args) => args.run(globals).await,
            Command::Exec(args) => args.run(globals).await,
            Command::Adopt(args) => args.run(globals).await,
            Command::Release(args) => args.run(globals).await,
            Command::Audit(args) => args.run(globals).await,
            Command::Install(args) => args.run(globals).await,
            Command::Uninstall(args) => args.run(globals).await,
            Command::Doctor(args) => args.run(globals).await,
            Command::Serve(args) => args.run(globals).await,
            Command::Certs(args) => args.run(),
            Command::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Self::command(), "earmark", &mut script);
                output::data(&script);
                Ok(ExitCode::SUCCESS)
            }
            Command::Reference(args) => args.run(Self::command()),
        }
    }
}

/// A program that asks for a report gets one here too. The parser has given up, so this goes by the
/// bare words.
fn report_bad_usage(words: &[&str], error: &clap::Error) -> Option<()> {
    let mut commands = words.iter().skip(1);
    let list = match *commands.find(|word| Command::has_subcommand(word))? {
        "apply" | "delete" | "status" | "adopt" | "release" | "audit" => "objects",
        "rollback" | "test" => "objects",
        "list" | "gc" | "usage" => "instances",
        "history" => "revisions",
        "events" => "events",
        "who" => "owners",
        _ => return None,
    };
    let format = words.iter().enumerate().find_map(|(index, word)| {
        let value = match word.strip_prefix("--output").or(word.strip_prefix("-o"))? {
            "" => words.get(index + 1)?,
            joined => joined.trim_start_matches('='),
        };
        Report::from_str(value, false).ok()
    })?;
    let text = error.to_string();
    let cause = text.split("\n\n").next()?.trim_start_matches("error: ");
    let document = json!({list: [], "error": Failure::bad_input(cause.trim_end())});
    format.event("done", json!({"error": document["error"]}));
    output::document(format.format(), &document).ok()
}
