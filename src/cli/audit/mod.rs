mod untagged;
mod watch;

use std::{net::SocketAddr, process::ExitCode};

use super::{
    FAILED,
    globals::Globals,
    output::{self, Colour, Format},
    relabelling,
    table::{self, plain},
};
use crate::relabel::{self, Action, Change, Mode};

const EXAMPLES: &str = "\
Examples:
  earmark audit -n shop
  earmark audit -A --fix --dry-run
  earmark audit -A --fix
  earmark audit -A --fix --watch
  earmark audit -A --untagged

Exits 1 if any object is left with the wrong label, or if --untagged lists any.";

/// Find objects whose label disagrees with their owner, binding or auto mode
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Look in every namespace, and at cluster-scoped objects
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    /// Correct the labels. No Pod restarts, unless --restart is given
    #[arg(long)]
    fix: bool,
    /// Label custom resources that have workloads too. Their operators may restart Pods
    #[arg(long, requires = "fix")]
    restart: bool,
    /// Show what --fix would do, and write nothing, as without --fix
    #[arg(long)]
    dry_run: bool,
    /// Go on running, and label what appears. It changes an ID that someone gave only to make a child follow its controller
    #[arg(long, requires_all = ["fix", "all_namespaces"], conflicts_with_all = ["restart", "dry_run", "output"])]
    watch: bool,
    /// With --watch, where to answer /healthz, /readyz and /metrics
    #[arg(long, value_name = "IP:PORT", requires = "watch")]
    admin_listen: Option<SocketAddr>,
    /// List what belongs to no instance instead, with the share that does
    #[arg(long, conflicts_with_all = ["fix", "dry_run"])]
    untagged: bool,
    /// The format of the report
    #[arg(short, long, value_name = "FORMAT", value_enum, default_value_t)]
    output: Format,
}

impl Args {
    pub async fn run(mut self, globals: &Globals) -> anyhow::Result<ExitCode> {
        if self.untagged {
            return untagged::run(globals, self.all_namespaces, self.output).await;
        }
        if self.watch {
            return watch::run(globals, self.admin_listen).await;
        }
        // A dry run of --fix ends as the real one would.
        let may_fix = self.fix;
        self.fix &= !self.dry_run;
        let report = relabelling::run(globals, async |site, namespace| {
            let namespace = Some(namespace).filter(|_| !self.all_namespaces);
            let mode = Mode {
                dry_run: !self.fix,
                restart: self.restart,
            };
            relabel::audit(site, namespace, mode).await
        })
        .await;
        match self.output {
            Format::Text if !report.changes.is_empty() => self.print(&report.changes),
            Format::Text if report.failure.is_none() => output::line("no label disagrees"),
            format => relabelling::document(format, None, !self.fix, &report)?,
        }
        if let Some(failure) = report.failure {
            return Err(failure.into());
        }
        let is_left = |change: &Change| !may_fix || change.action == Action::Skipped;
        Ok(match report.changes.iter().any(is_left) {
            true => ExitCode::from(FAILED),
            false => ExitCode::SUCCESS,
        })
    }

    fn print(&self, findings: &[Change]) {
        let cells = |change: &Change| {
            let object = &change.object;
            [
                plain(if self.all_namespaces {
                    &object.namespace
                } else {
                    ""
                }),
                plain(format!("{}/{}", object.kind, object.name)),
                plain(change.from.as_deref().unwrap_or("-")),
                plain(change.to.as_ref().map_or("-", |id| id.as_str())),
                plain(change.source.map_or("", |source| source.name())),
                match self.fix {
                    true => relabelling::action_cell(change.action),
                    false => plain(""),
                },
                (Colour::Dim, change.message.clone()),
            ]
        };
        table::print(
            [
                "NAMESPACE",
                "OBJECT",
                "FOUND",
                "EXPECTED",
                "SOURCE",
                "ACTION",
                "DETAIL",
            ],
            &findings.iter().map(cells).collect::<Vec<_>>(),
        );
        output::line(&match self.fix {
            true => relabelling::tally(findings),
            false => {
                let fixable = findings.iter().filter(|one| one.action != Action::Skipped);
                format!(
                    "{} found; --fix corrects {}",
                    findings.len(),
                    fixable.count()
                )
            }
        });
    }
}
