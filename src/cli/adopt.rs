use std::process::ExitCode;

use super::{
    globals::{Globals, KindArgs},
    output::{self, Colour, Format},
    relabelling,
    table::{self, plain},
};
use crate::{
    model::InstanceId,
    relabel::{self, Action, Change, Mode, Report, Request},
};

const ADOPT_EXAMPLES: &str = "\
Examples:
  earmark adopt shop-1 -n shop --dry-run
  earmark adopt web-1 -n shop -l app=web
  earmark adopt web-2 -n shop --from web-1 --restart

Exits 1 if a selector, or something that you may not read, keeps an object from changing.";

const RELEASE_EXAMPLES: &str = "\
Examples:
  earmark release web-1 -n shop
  earmark release web-1 -n shop --restart
  earmark release -A --dry-run

Exits 1 if a selector, or something that you may not read, keeps an object from changing.";

/// Label what exists in a namespace, or move it from another instance
#[derive(clap::Args)]
#[command(after_help = ADOPT_EXAMPLES)]
pub struct Adopt {
    /// The instance that gets the objects
    id: InstanceId,
    /// Take this instance's objects, rather than those without an ID
    #[arg(long, value_name = "OLD")]
    from: Option<InstanceId>,
    #[command(flatten)]
    shared: Shared,
}

/// Take an instance's label off its objects, or every label off the cluster's
#[derive(clap::Args)]
#[command(after_help = RELEASE_EXAMPLES)]
pub struct Release {
    /// The instance that gives them up [default with -A: every instance]
    #[arg(required_unless_present = "all_namespaces")]
    id: Option<InstanceId>,
    /// In every namespace, and at cluster scope
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    #[command(flatten)]
    shared: Shared,
}

#[derive(clap::Args)]
struct Shared {
    /// Only objects that match this label selector, and their descendants
    // An empty one, as from an unset variable, would take the whole namespace.
    #[arg(short = 'l', long, value_parser = clap::builder::NonEmptyStringValueParser::new())]
    selector: Option<String>,
    #[command(flatten)]
    kinds: KindArgs,
    /// Write pod templates and custom resources that have workloads too, which replaces Pods
    #[arg(long)]
    restart: bool,
    /// Show the plan, and write nothing
    #[arg(long)]
    dry_run: bool,
    /// The format of the report
    #[arg(short, long, value_name = "FORMAT", value_enum, default_value_t)]
    output: Format,
}

impl Adopt {
    pub async fn run(self, globals: &Globals) -> anyhow::Result<ExitCode> {
        let (from, to) = (self.from.as_ref(), Some(&self.id));
        self.shared.run(globals, from, to, false).await
    }
}

impl Release {
    pub async fn run(self, globals: &Globals) -> anyhow::Result<ExitCode> {
        self.shared
            .run(globals, self.id.as_ref(), None, self.all_namespaces)
            .await
    }
}

impl Shared {
    async fn run(
        &self,
        globals: &Globals,
        from: Option<&InstanceId>,
        to: Option<&InstanceId>,
        everywhere: bool,
    ) -> anyhow::Result<ExitCode> {
        let report = relabelling::run(globals, async |site, namespace| {
            if to.is_some() && !site.has_webhook && !self.restart {
                output::warning("the webhook is not installed, so new Pods will not get this ID");
            }
            if everywhere && site.cluster.cluster_mode().await?.auto {
                output::warning("auto mode is on, and labels marked objects again: `earmark unbind cluster` ends it");
            }
            let request = Request {
                namespace: if everywhere { "" } else { namespace },
                from,
                to,
                selector: self.selector.as_deref(),
                kinds: self.kinds.filter(),
                mode: Mode {
                    dry_run: self.dry_run,
                    restart: self.restart,
                },
            };
            relabel::transfer(site, request).await
        })
        .await;
        match self.output {
            Format::Text => self.print(&report, everywhere),
            format => relabelling::document(format, to.or(from), self.dry_run, &report)?,
        }
        let mut stale = report.changes.iter();
        if !self.restart && stale.any(|change| change.template_id.is_some()) {
            let when = to.map_or("", |_| " whenever the webhook is down");
            output::warning(&format!(
                "some pod templates still hold an old ID, which new Pods get{when}. --restart rewrites those that can be changed, and replaces their Pods"
            ));
        }
        let left = report.changes.iter();
        let left = left
            .filter(|change| change.action == Action::Skipped)
            .count();
        if left > 0 {
            output::warning(&format!("{left} left as they were: the report says why"));
        }
        match report.failure {
            Some(failure) => Err(failure.into()),
            None => Ok(ExitCode::SUCCESS),
        }
    }

    fn print(&self, report: &Report, everywhere: bool) {
        if report.changes.is_empty() {
            if report.failure.is_none() {
                output::line("nothing to change");
            }
            return;
        }
        let mut rows = Vec::new();
        // An owner that is left speaks for its descendants.
        let mut left_at = None;
        for change in &report.changes {
            let is_left = change.action == Action::Skipped;
            if is_left && left_at.is_some_and(|depth| change.depth > depth) {
                continue;
            }
            left_at = is_left.then_some(change.depth);
            rows.push([
                plain(if everywhere {
                    &change.object.namespace
                } else {
                    ""
                }),
                plain(format!("{}/{}", change.object.kind, change.object.name)),
                relabelling::action_cell(change.action),
                (Colour::Dim, detail(change)),
            ]);
        }
        table::print(["NAMESPACE", "OBJECT", "ACTION", "DETAIL"], &rows);
        let dry_run = if self.dry_run { " (dry run)" } else { "" };
        output::line(&format!("{}{dry_run}", relabelling::tally(&report.changes)));
    }
}

fn detail(change: &Change) -> String {
    match (change.restarted, change.message.as_str()) {
        (false, message) => message.to_owned(),
        (true, "") => "pod template rewritten".to_owned(),
        (true, message) => format!("partly rewritten; {message}"),
    }
}
