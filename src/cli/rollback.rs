//! `earmark rollback` and `earmark test`, which both run a stored revision.

use std::process::ExitCode;

use super::{
    globals::Globals,
    lifecycle::{self, HookArgs, JobArgs, Report, TimeoutArgs},
    output,
};
use crate::{
    applier::{self, Goal, Notice},
    model::InstanceId,
    plan::{AllowDelete, Change, Command, Options, PruneLimit},
};

/// Go back to an earlier revision
#[derive(clap::Args)]
#[command(after_help = "Examples:
  earmark rollback shop -n shop --wait
  earmark rollback shop 3 -n shop --dry-run")]
pub struct Rollback {
    /// The instance's ID
    id: InstanceId,
    /// The revision [default: that of a rollback that did not finish, or the last that succeeded before the current one]
    #[arg(value_name = "N")]
    revision: Option<u64>,
    /// Wait until everything is ready before pruning
    #[arg(long)]
    wait: bool,
    #[command(flatten)]
    jobs: JobArgs,
    /// End the wait once a Pod of the new revision keeps crashing, or cannot be pulled or started
    #[arg(long, requires = "wait")]
    fail_fast: bool,
    /// Delete and make again an object whose immutable field changed; its Pods, address and others' fields are lost
    #[arg(long)]
    recreate: bool,
    /// Destroy what people added with kubectl, Secrets' keys included, and others' fields that block the manifest
    #[arg(long)]
    revert_edits: bool,
    /// Delete the PersistentVolumeClaims and PersistentVolumes that the revision lacks or scales down, and their data
    #[arg(long)]
    volumes: bool,
    /// Also take CRDs back, even if their resources then lose the values of newer fields, and delete unused ones that the revision lacks. A pruned custom resource takes along the CRDs that it owns, with their resources
    #[arg(long)]
    crds: bool,
    /// Refuse to prune more than this many objects, or this share of the members
    #[arg(long, value_name = "N|P%")]
    max_prune: Option<PruneLimit>,
    /// A remark for the history
    #[arg(long, value_name = "TEXT", value_parser = super::apply::note)]
    note: Option<String>,
    #[command(flatten)]
    hooks: HookArgs,
    #[command(flatten)]
    run: RunArgs,
}

/// Run an instance's test hooks
#[derive(clap::Args)]
#[command(after_help = "Example:\n  earmark test shop -n shop")]
pub struct Test {
    /// The instance's ID
    id: InstanceId,
    #[command(flatten)]
    run: RunArgs,
}

#[derive(clap::Args)]
struct RunArgs {
    /// Create whatever the stored revision holds, though anyone who may write Secrets beside the record can change it
    #[arg(long)]
    trust_revision: bool,
    /// Show what would happen, and write nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    timeouts: TimeoutArgs,
    /// The form of the report
    #[arg(short, long, value_enum, default_value_t, value_name = "FORMAT")]
    output: Report,
}

impl RunArgs {
    /// Prints the report, and returns it.
    async fn run(
        &self,
        globals: &Globals,
        id: &InstanceId,
        mut goal: Goal,
        options: &Options,
        fail_fast: bool,
    ) -> anyhow::Result<Vec<Change>> {
        let mode = lifecycle::mode(self.dry_run);
        let listener = |notice: Notice<'_>| self.output.show(notice);
        let mut report = Vec::new();
        let outcome = async {
            let mut context = self.timeouts.context(globals, id, mode, &listener).await?;
            context.stop = lifecycle::stop_on_signal()?;
            context.fail_fast = fail_fast;
            applier::run(&context, &mut goal, options, &mut report).await
        };
        let outcome = outcome.await.map(|_| None);
        self.output.conclude(id, &report, mode, outcome)?;
        Ok(report)
    }
}

impl Rollback {
    pub async fn run(self, globals: &Globals) -> anyhow::Result<ExitCode> {
        let options = Options {
            wait: self.wait,
            waits_for_jobs: self.jobs.wait_for_jobs,
            recreate: self.recreate,
            revert_edits: self.revert_edits,
            max_prune: self.max_prune,
            allow: AllowDelete {
                volumes: self.volumes,
                crds: self.crds,
            },
            hooks: self.hooks.choice(),
            note: self.note.unwrap_or_default(),
            trusts_revision: self.run.trust_revision,
            ..Options::of(Command::Apply)
        };
        let goal = Goal::Rollback(self.revision);
        self.run
            .run(globals, &self.id, goal, &options, self.fail_fast)
            .await?;
        Ok(ExitCode::SUCCESS)
    }
}

impl Test {
    pub async fn run(self, globals: &Globals) -> anyhow::Result<ExitCode> {
        let options = Options {
            trusts_revision: self.run.trust_revision,
            ..Options::of(Command::Test)
        };
        let report = self
            .run
            .run(globals, &self.id, Goal::Test, &options, false)
            .await?;
        if report.is_empty() {
            output::note(&format!("{}: no test hooks ran", self.id));
        }
        Ok(ExitCode::SUCCESS)
    }
}
