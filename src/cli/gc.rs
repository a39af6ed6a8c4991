use std::process::ExitCode;

use serde_json::json;

use super::{
    delete,
    globals::Globals,
    lifecycle::{self, AllowDeleteArgs, Document, Report, TimeoutArgs},
    output,
};
use crate::{
    applier::{self, Context, Notice},
    model::{Failure, ObjectExt},
    plan::{Command, HookChoice, Options},
    store::record::Listed,
};

const EXAMPLES: &str = "\
Examples:
  earmark gc -A --dry-run
  earmark gc -n previews --yes --volumes";

/// Delete the instances whose `apply --ttl` has run out
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Look in every namespace
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    /// Delete the expired instances' objects without asking first
    #[arg(short, long)]
    yes: bool,
    /// Show what would happen, and write nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    allow: AllowDeleteArgs,
    /// Also delete instances that have delete hooks, such as a last backup, without running them
    #[arg(long)]
    no_hooks: bool,
    #[command(flatten)]
    timeouts: TimeoutArgs,
    /// The form of the report
    #[arg(short, long, value_enum, default_value_t, value_name = "FORMAT")]
    output: Report,
}

impl Args {
    pub async fn run(self, globals: &Globals) -> anyhow::Result<ExitCode> {
        let mut instances = Vec::new();
        let outcome = self.collect(globals, &mut instances).await;
        let mut document = json!({"instances": instances});
        if let Err(failure) = &outcome {
            document.put(&["error"], json!(failure));
        }
        output::end_progress();
        output::document(self.output.format(), &document)?;
        self.output.event("done", document);
        Ok(outcome.map(|()| ExitCode::SUCCESS)?)
    }

    async fn collect(
        &self,
        globals: &Globals,
        instances: &mut Vec<serde_json::Value>,
    ) -> Result<(), Failure> {
        let session = globals.session().await?;
        let (mode, listener) = (lifecycle::mode(self.dry_run), |notice: Notice<'_>| {
            self.output.show(notice)
        });
        let options = Options {
            allow: self.allow.allow(),
            hooks: HookChoice::Never,
            ..Options::of(Command::Gc)
        };
        let namespace = if self.all_namespaces {
            ""
        } else {
            &session.namespace
        };
        let (mut due, mut failures) = (Vec::new(), Vec::new());
        for Listed {
            instance,
            namespace,
            record,
        } in applier::expired(&session.cluster, namespace).await?
        {
            match record {
                Ok(record) => {
                    let context = Context {
                        namespace,
                        ..self
                            .timeouts
                            .context_in(&session, &instance, mode, &listener)
                    };
                    if self.no_hooks || !applier::has_delete_hooks(&context, &record).await {
                        due.push((context, None));
                        continue;
                    }
                    let namespace = &context.namespace;
                    let why = format!(
                        "it has delete hooks, which gc never runs: use `earmark delete {instance} -n {namespace}`, or gc --no-hooks"
                    );
                    output::warning(&format!(
                        "{namespace}/{instance} has expired, and is left: {why}"
                    ));
                    instances.push(json!({"instance": instance, "namespace": namespace, "objects": [], "left": why}));
                }
                Err(failure) => output::warning(&failure.message),
            }
        }
        if due.is_empty() && instances.is_empty() {
            output::note("no instance has expired");
        } else if !(due.is_empty() || self.yes || self.dry_run) {
            for (context, shown) in &mut due {
                output::note(&format!(
                    "{} in the namespace {}:",
                    context.id, context.namespace
                ));
                *shown = Some(delete::show(context, &options).await?.0);
            }
            lifecycle::ask("Delete these instances?")?;
        }
        let stop = lifecycle::stop_on_signal()?;
        for (mut context, shown) in due {
            context.stop = stop.clone();
            let (name, mut report) = (format!("{}/{}", context.namespace, context.id), Vec::new());
            let outcome = delete::remove(&context, &options, shown, &mut report).await;
            if outcome
                .as_ref()
                .is_ok_and(|summary| summary.is_no_longer_expired)
            {
                output::note(&format!(
                    "{name}: renewed or removed meanwhile, so it was left alone"
                ));
                continue;
            }
            lifecycle::summarise(&name, &report, mode);
            let (instance, objects, error) = (&context.id, &*report, outcome.as_ref().err());
            let mut document = json!(Document {
                instance,
                objects,
                plan: None,
                error
            });
            document.put(&["namespace"], &*context.namespace);
            instances.push(document);
            failures.extend(
                outcome
                    .err()
                    .map(|failure| failure.about(name).after_a_write()),
            );
            if context.is_stopped() {
                break;
            }
        }
        Failure::together(failures)
    }
}
