use std::process::ExitCode;

use jiff::Timestamp;
use serde::Serialize;

use super::{
    ending,
    globals::Globals,
    history::Numbered,
    output::{self, Colour, Format},
    status::{health_cell, outcome_of},
    table::{self, plain},
};
use crate::{
    cluster::{Cluster, Gaps},
    health::State,
    inspect::list::{self, Summary},
    model::Failure,
    store::record::{self, Operation},
};

const EXAMPLES: &str = "\
Examples:
  earmark list -n shop
  earmark list -A -o json
  earmark list -n shop -l team=a -o name";

/// List the instances, with or without a record
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Look in every namespace
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    /// The format of the list
    #[arg(short, long, value_name = "FORMAT", value_enum, default_value_t)]
    output: ListFormat,
    /// Only the records whose labels, from `apply --labels`, match: team=a
    #[arg(short = 'l', long)]
    selector: Option<String>,
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
enum ListFormat {
    #[default]
    Text,
    Json,
    Yaml,
    /// Only the IDs
    Name,
}

#[derive(Serialize)]
struct Document<'a> {
    instances: Vec<Instance<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Instance<'a> {
    instance: &'a str,
    namespace: &'a str,
    created_at: Option<Timestamp>,
    updated_at: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    expires_at: Option<Timestamp>,
    #[serde(flatten)]
    revision: Option<Numbered<'a>>,
    health: State,
    #[serde(skip_serializing_if = "Option::is_none")]
    last_operation: Option<&'a Operation>,
    #[serde(skip_serializing_if = "Option::is_none")]
    message: Option<&'a str>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    release_gone: bool,
}

impl Args {
    pub async fn run(self, globals: &Globals) -> anyhow::Result<ExitCode> {
        let ((summaries, gaps), failure) = ending::split(self.look(globals).await);
        for unreadable in summaries.iter().flat_map(|summary| &summary.failure) {
            output::warning(&unreadable.to_string());
        }
        let document = Document {
            instances: summaries.iter().map(instance).collect(),
        };
        let format = match self.output {
            ListFormat::Json => Format::Json,
            ListFormat::Yaml => Format::Yaml,
            ListFormat::Text | ListFormat::Name => Format::Text,
        };
        ending::finish(format, document, &gaps, failure, || match self.output {
            ListFormat::Name => summaries.iter().for_each(|one| output::line(&one.instance)),
            _ if summaries.is_empty() => output::note("no instances found"),
            _ => print(&summaries),
        })
    }

    async fn look(&self, globals: &Globals) -> Result<(Vec<Summary>, Gaps), Failure> {
        let list_records = async |cluster: &Cluster, namespace: &str| {
            record::list(cluster, self.scope(namespace)).await
        };
        let (session, records) = globals.session_and(list_records).await?;
        let namespace = self.scope(&session.namespace);
        let key = &session.settings.label_key;
        let (mut summaries, gaps) =
            list::instances(&session.cluster, &session.catalog, namespace, key, records?).await;
        if let Some(selector) = &self.selector {
            let selected = list::selected(&session.cluster, namespace, selector).await?;
            summaries
                .retain(|one| selected.contains(&(one.namespace.clone(), one.instance.clone())));
        }
        Ok((summaries, gaps))
    }

    /// The namespace to list. The empty one stands for all.
    fn scope<'a>(&self, namespace: &'a str) -> &'a str {
        if self.all_namespaces { "" } else { namespace }
    }
}

fn instance(summary: &Summary) -> Instance<'_> {
    Instance {
        instance: &summary.instance,
        namespace: &summary.namespace,
        created_at: summary.created_at,
        updated_at: summary.updated_at,
        expires_at: summary.expires_at,
        revision: summary.last_revision.as_ref().map(Numbered::of),
        health: summary.health,
        last_operation: summary.last_operation.as_ref(),
        message: summary.failure.as_ref().map(|failure| &*failure.message),
        release_gone: summary.release_gone,
    }
}

fn print(summaries: &[Summary]) {
    let time = |at: Option<Timestamp>| plain(at.map_or("-".into(), |at| format!("{at:.0}")));
    let cells = |summary: &Summary| {
        let revision = summary.last_revision.as_ref();
        let chart = revision.map(|info| info.chart.clone()).unwrap_or_default();
        [
            plain(&summary.instance),
            plain(if summary.namespace.is_empty() {
                "-"
            } else {
                &summary.namespace
            }),
            health_cell(summary.health),
            plain(summary.objects),
            time(summary.updated_at),
            plain(
                summary
                    .expires_at
                    .map(|at| format!("{at:.0}"))
                    .unwrap_or_default(),
            ),
            match (&summary.last_operation, &summary.failure) {
                (Some(operation), _) => outcome_of(operation),
                (None, Some(_)) => (Colour::Red, "unreadable record".into()),
                (None, None) if summary.release_gone => (Colour::Yellow, "release gone".into()),
                (None, None) => (Colour::Dim, "no record".into()),
            },
            plain(
                revision
                    .map(|info| info.revision.to_string())
                    .unwrap_or_default(),
            ),
            plain(chart.title),
            plain(chart.app_version),
        ]
    };
    table::print(
        [
            "INSTANCE",
            "NAMESPACE",
            "HEALTH",
            "OBJECTS",
            "UPDATED",
            "EXPIRES",
            "LAST RUN",
            "REVISION",
            "CHART",
            "APP VERSION",
        ],
        &summaries.iter().map(cells).collect::<Vec<_>>(),
    );
}
