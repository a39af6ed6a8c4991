use std::process::ExitCode;

use serde_json::{Value, json};

use super::{
    ending,
    globals::Globals,
    output::{self, Colour, Format, ManifestFormat},
    table::{self, plain},
};
use crate::{
    cluster::Gaps,
    inspect::history,
    model::{Failure, InstanceId, ObjectExt, record::Outcome, revision::RevisionInfo},
};

const EXAMPLES: &str = "\
Examples:
  earmark history shop -n shop
  earmark history shop -n shop --revision 3";

/// List an instance's revisions
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The instance's ID
    id: InstanceId,
    /// Print this revision's manifests, with Secrets masked
    #[arg(long, value_name = "N")]
    revision: Option<u64>,
    /// The format of the list, or of the manifests
    #[arg(short, long, value_name = "FORMAT", value_enum, default_value_t)]
    output: Format,
}

enum Found {
    Revisions(Vec<RevisionInfo>),
    Manifests(Vec<Value>),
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
            Err(failure) => ending::fail(self.output, self.document(&[]), failure),
        }
    }

    async fn read(&self, globals: &Globals) -> Result<Found, Failure> {
        let cluster = globals.cluster().await?;
        let record = history::record(&cluster, &globals.namespace(&cluster), &self.id).await?;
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
            plain(&info.chart),
            plain(notes.collect::<Vec<_>>().join(": ")),
        ]
    };
    let headings = ["REVISION", "OUTCOME", "TIME", "BY", "CHART", "NOTE"];
    table::print(headings, &revisions.iter().map(cells).collect::<Vec<_>>());
}
