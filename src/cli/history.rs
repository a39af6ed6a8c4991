use std::process::ExitCode;

use serde::Serialize;
use serde_json::{Value, json};

use super::{
    ending,
    globals::Globals,
    output::{self, Colour, Format, ManifestFormat},
    table::{self, plain},
};
use crate::{
    bundle::to_yaml,
    cluster::Gaps,
    inspect::history,
    model::{
        Failure, InstanceId, ObjectExt,
        record::Outcome,
        revision::{ChartInfo, RevisionInfo},
    },
};

const EXAMPLES: &str = "\
Examples:
  earmark history shop -n shop
  earmark history shop -n shop --revision 3
  earmark history shop -n shop --values";

/// List an instance's revisions
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The instance's ID
    id: InstanceId,
    /// Print this revision's manifests, with Secrets masked
    #[arg(long, value_name = "N")]
    revision: Option<u64>,
    /// Print the chart's values, passwords included: those of --revision, or those that an apply would reuse
    #[arg(long)]
    values: bool,
    /// Print the chart's notes likewise
    #[arg(long, conflicts_with = "values")]
    notes: bool,
    /// The format of the list, the manifests or the values
    #[arg(short, long, value_name = "FORMAT", value_enum, default_value_t)]
    output: Format,
}

/// A revision, as `list` and `status` name it.
#[derive(Serialize)]
pub struct Numbered<'a> {
    revision: u64,
    #[serde(flatten)]
    chart: &'a ChartInfo,
}

impl<'a> Numbered<'a> {
    pub fn of(info: &'a RevisionInfo) -> Self {
        Self {
            revision: info.revision,
            chart: &info.chart,
        }
    }
}

enum Found {
    Revisions(Vec<RevisionInfo>),
    Manifests(Vec<Value>),
    Values(Value),
    Notes(String),
}

impl Args {
    pub async fn run(self, globals: &Globals) -> anyhow::Result<ExitCode> {
        match self.read(globals).await {
            Ok(Found::Revisions(revisions)) => self.list(&revisions),
            Ok(Found::Manifests(manifests)) => {
                let format = match self.output {
                    Format::Json => ManifestFormat::Json,
                    Format::Text | Format::Yaml => ManifestFormat::Yaml,
                };
                output::manifests(format, manifests);
                Ok(ExitCode::SUCCESS)
            }
            Ok(Found::Values(values)) => {
                let text = match self.output {
                    Format::Json => format!("{values:#}\n"),
                    Format::Text | Format::Yaml => to_yaml(&values),
                };
                output::data(text.as_bytes());
                Ok(ExitCode::SUCCESS)
            }
            Ok(Found::Notes(notes)) => {
                notes
                    .lines()
                    .for_each(|line| output::verbatim(&[(Colour::Plain, line)]));
                Ok(ExitCode::SUCCESS)
            }
            Err(failure) => ending::fail(self.output, self.document(&[]), failure),
        }
    }

    async fn read(&self, globals: &Globals) -> Result<Found, Failure> {
        let cluster = globals.cluster().await?;
        let record = history::record(&cluster, &globals.namespace(&cluster), &self.id).await?;
        if self.values || self.notes {
            let (values, notes) =
                history::values_and_notes(&cluster, &record, self.revision).await?;
            return Ok(if self.values {
                Found::Values(values)
            } else {
                Found::Notes(notes)
            });
        }
        Ok(match self.revision {
            Some(number) => Found::Manifests(history::manifests(&cluster, &record, number).await?),
            None => Found::Revisions(record.revisions),
        })
    }

    fn list(&self, revisions: &[RevisionInfo]) -> anyhow::Result<ExitCode> {
        let document = self.document(revisions);
        ending::finish(self.output, document, &Gaps::default(), None, || {
            if revisions.is_empty() {
                output::note(&format!("{} has no revisions", self.id));
            } else {
                print(revisions);
            }
        })
    }

    fn document(&self, revisions: &[RevisionInfo]) -> Value {
        let public = |info: &RevisionInfo| {
            let mut entry = json!(info);
            entry.take_out(&["pieces"]);
            entry
        };
        let revisions: Vec<_> = revisions.iter().map(public).collect();
        json!({"instance": self.id, "revisions": revisions})
    }
}

fn print(revisions: &[RevisionInfo]) {
    let cells = |info: &RevisionInfo| {
        let (colour, outcome) = match info.outcome {
            Outcome::Succeeded => (Colour::Green, "succeeded"),
            Outcome::Failed => (Colour::Red, "failed"),
            Outcome::Unfinished => (Colour::Yellow, "unfinished"),
        };
        let rollback = info
            .rollback_to
            .map(|number| format!("rollback to {number}"));
        let notes = rollback
            .into_iter()
            .chain(Some(info.note.clone()).filter(|note| !note.is_empty()));
        [
            plain(info.revision),
            (colour, outcome.to_owned()),
            plain(format!("{:.0}", info.time)),
            plain(&info.by),
            plain(&info.chart.title),
            plain(&info.chart.app_version),
            plain(&info.chart.digest),
            plain(notes.collect::<Vec<_>>().join(": ")),
        ]
    };
    let headings = [
        "REVISION",
        "OUTCOME",
        "TIME",
        "BY",
        "CHART",
        "APP VERSION",
        "DIGEST",
        "NOTE",
    ];
    table::print(headings, &revisions.iter().map(cells).collect::<Vec<_>>());
}
