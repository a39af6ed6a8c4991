use std::{process::ExitCode, time::Duration};

use super::{
    globals::{Globals, KindArgs, duration},
    lifecycle::{self, AllowDeleteArgs, HookArgs, JobArgs, Listener, Report, TimeoutArgs},
    output,
    source::SourceArgs,
};
use crate::{
    applier::{self, Context, Goal, Mode, Notice, Source, Summary},
    model::{Failure, InstanceId},
    plan::{ALL_HISTORY, Change, Command, Options, PruneLimit},
};

const EXAMPLES: &str = "\
Examples:
  earmark apply web-1 -n shop -f deploy/ --wait
  earmark apply shop -n shop --chart ./chart --values prod.yaml --rollback-on-failure
  earmark apply shop -n shop --chart ./chart --values prod.yaml --from-helm shop
  earmark apply --generate-id -n trial -f app.yaml --ttl 72h -o json";

/// Create or upgrade an instance from manifests or a chart, and prune what they have dropped
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
#[command(group = clap::ArgGroup::new("waits").multiple(true).args(["wait", "rollback_on_failure"]))]
pub struct Args {
    /// The instance's ID
    #[arg(required_unless_present = "generate_id")]
    id: Option<InstanceId>,
    /// Make up a new ID, and print it on stderr before the first write
    #[arg(long, conflicts_with = "id")]
    generate_id: bool,
    #[command(flatten)]
    bundle: BundleArgs,
    /// Wait until everything is ready before pruning
    #[arg(long)]
    wait: bool,
    #[command(flatten)]
    jobs: JobArgs,
    /// End the wait once a Pod of the new revision keeps crashing, or cannot be pulled or started
    #[arg(long, requires = "waits")]
    fail_fast: bool,
    /// Wait, and after a failure go back to the last revision that succeeded
    #[arg(long)]
    rollback_on_failure: bool,
    /// How many revisions to keep; older ones are deleted. 0 stores none and deletes none [default: 10, or the last limit if that is higher]
    #[arg(long, value_name = "N|all", value_parser = history)]
    history: Option<usize>,
    /// A remark for the history
    #[arg(long, value_name = "TEXT", default_value = "", hide_default_value = true, value_parser = note)]
    note: String,
    /// Show what would happen, and write nothing
    #[arg(long)]
    dry_run: bool,
    /// Exit 2, with nothing written, unless the plan is the one whose digest `diff` printed
    #[arg(long, value_name = "DIGEST", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    expect: Option<String>,
    /// Leave objects that exist as they are
    #[arg(long)]
    create_only: bool,
    #[command(flatten)]
    timeouts: TimeoutArgs,
    /// The form of the report
    #[arg(short, long, value_enum, default_value_t, value_name = "FORMAT")]
    output: Report,
}

/// The flags that decide what a bundle means, which `diff` takes too.
#[derive(clap::Args)]
pub struct BundleArgs {
    #[command(flatten)]
    source: SourceArgs,
    #[command(flatten)]
    kinds: KindArgs,
    /// Put every namespaced object in -n, whatever namespace it names
    #[arg(long)]
    override_namespace: bool,
    /// Take over objects that no record lists, and remove the fields that the earlier tool set and the manifests lack
    #[arg(long)]
    adopt: bool,
    /// Delete and make again an object whose immutable field changed; its Pods, address and others' fields are lost
    #[arg(long)]
    recreate: bool,
    /// Destroy what people added with kubectl, Secrets' keys included, and others' fields that block the manifest
    #[arg(long)]
    revert_edits: bool,
    /// Make the record an owner of the objects in its namespace, so that deleting it deletes them
    #[arg(long)]
    owner_references: bool,
    /// Leave what the manifests have dropped
    #[arg(long)]
    no_prune: bool,
    /// Allow the prune to delete up to this many objects, or this share of the members [default: 4 objects, or half]
    #[arg(long, value_name = "N|P%")]
    max_prune: Option<PruneLimit>,
    /// Let `earmark gc` delete the instance and its objects after this long; 0 clears the expiry [default: the last --ttl]
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    ttl: Option<Duration>,
    #[command(flatten)]
    hooks: HookArgs,
    #[command(flatten)]
    allow: AllowDeleteArgs,
}

impl BundleArgs {
    pub fn options(&self) -> Options {
        Options {
            kinds: self.kinds.filter(),
            override_namespace: self.override_namespace,
            adopt: self.adopt,
            recreate: self.recreate,
            revert_edits: self.revert_edits,
            owner_references: self.owner_references,
            prune: !self.no_prune,
            max_prune: self.max_prune,
            ttl: self.ttl,
            labels: Some(self.source.files.labels()),
            release: self.source.chart.release.clone(),
            hooks: self.hooks.choice(),
            allow: self.allow.allow(),
            ..Options::of(Command::Apply)
        }
    }

    pub fn has_input(&self) -> bool {
        self.source.is_given()
    }

    /// Reads the manifests and applies them. `report` gets what became of each object.
    pub async fn apply(
        &self,
        globals: &Globals,
        connect: impl Future<Output = Result<Context<'_>, Failure>>,
        options: &Options,
        report: &mut Vec<Change>,
    ) -> Result<Summary, Failure> {
        let (source, connected) = futures::join!(self.source.read(globals), connect);
        let source = source?;
        let mut context = match (connected, &source) {
            (Ok(context), _) => context,
            (Err(failure), Source::Manifests(input)) => {
                return Failure::together(input.problems.clone()).and(Err(failure));
            }
            (Err(failure), _) => return Err(failure),
        };
        context.stop = lifecycle::stop_on_signal()?;
        let mut goal = Goal::Apply(source, self.source.from_helm.clone());
        applier::run(&context, &mut goal, options, report).await
    }
}

impl Args {
    pub async fn run(self, globals: &Globals) -> anyhow::Result<ExitCode> {
        let id = self.id.clone().unwrap_or_else(|| {
            let id = InstanceId::generate();
            output::note(&format!("instance ID: {id}"));
            id
        });
        let options = Options {
            wait: self.wait || self.rollback_on_failure,
            waits_for_jobs: self.jobs.wait_for_jobs,
            create_only: self.create_only,
            rollback_on_failure: self.rollback_on_failure,
            history: self.history,
            expect: self.expect.clone(),
            note: self.note.clone(),
            ..self.bundle.options()
        };
        let (mode, mut report) = (lifecycle::mode(self.dry_run), Vec::new());
        let listener = |notice: Notice<'_>| self.output.show(notice);
        let connect = self.connect(globals, &id, mode, &listener);
        let outcome = self
            .bundle
            .apply(globals, connect, &options, &mut report)
            .await;
        self.output
            .conclude(&id, &report, mode, outcome.map(|_| None))?;
        Ok(ExitCode::SUCCESS)
    }

    async fn connect<'a>(
        &self,
        globals: &Globals,
        id: &InstanceId,
        mode: Mode,
        listener: Listener<'a>,
    ) -> Result<Context<'a>, Failure> {
        Ok(Context {
            fail_fast: self.fail_fast,
            ..self.timeouts.context(globals, id, mode, listener).await?
        })
    }
}

fn history(text: &str) -> Result<usize, &'static str> {
    match text {
        "all" => Ok(ALL_HISTORY),
        _ => text
            .parse()
            .map_err(|_| "write a number of revisions, or `all`"),
    }
}

pub fn note(text: &str) -> Result<String, &'static str> {
    match text.len() {
        ..=1024 => Ok(text.to_owned()),
        _ => Err("a note may have 1024 bytes at most"),
    }
}
