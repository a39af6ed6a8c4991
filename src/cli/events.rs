use std::process::ExitCode;

use serde::Serialize;

use super::{
    ending,
    globals::Globals,
    output::{self, Colour, Format},
    streaming,
    table::{self, Cell, plain},
};
use crate::{
    inspect::{
        events::{self, Event, EventUpdate, Report, Request, Watch},
        instance_objects::Query,
    },
    model::{Failure, InstanceId, printable, scrub},
};

const EXAMPLES: &str = "\
Examples:
  earmark events web-1 -n shop
  earmark events web-1 -n shop --watch --warnings";

const HEADINGS: [&str; 5] = ["TIME", "TYPE", "REASON", "OBJECT", "MESSAGE"];

/// Show the Events of an instance's objects, oldest first
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The instance's ID
    id: InstanceId,
    /// Keep printing new Events. With -o json, each is one line
    #[arg(short, long)]
    watch: bool,
    /// Only Events of the type Warning
    #[arg(long)]
    warnings: bool,
    /// Look in every namespace
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    /// The format of the report
    #[arg(short, long, value_name = "FORMAT", value_enum, default_value_t)]
    output: Format,
}

#[derive(Serialize)]
struct Document<'a> {
    instance: &'a InstanceId,
    events: &'a [Event],
}

impl Args {
    pub async fn run(self, globals: &Globals) -> anyhow::Result<ExitCode> {
        let session = match globals.session().await {
            Ok(session) => session,
            Err(failure) => return self.finish(&Report::default(), Some(failure), ""),
        };
        let request = Request {
            query: Query {
                id: &self.id,
                namespace: &session.namespace,
                label_key: &session.settings.label_key,
                everywhere: self.all_namespaces,
            },
            only_warnings: self.warnings,
        };
        let (report, watch) =
            match events::report(&session.cluster, &session.catalog, &request).await {
                Ok(found) => found,
                Err(failure) => return self.finish(&Report::default(), Some(failure), ""),
            };
        for warning in report.gaps.warnings().iter().chain(&report.warnings) {
            output::warning(warning);
        }
        let home = if self.all_namespaces {
            ""
        } else {
            &session.namespace
        };
        if !self.watch {
            return self.finish(&report, report.unknown.clone(), home);
        }
        if let Some(unknown) = &report.unknown {
            output::warning(&format!("{unknown}. Waiting for new Events"));
        }
        self.follow(report.events, watch, home).await?;
        Ok(ExitCode::SUCCESS)
    }

    fn finish(
        &self,
        report: &Report,
        failure: Option<Failure>,
        home: &str,
    ) -> anyhow::Result<ExitCode> {
        let document = Document {
            instance: &self.id,
            events: &report.events,
        };
        ending::finish(self.output, document, &report.gaps, failure, || {
            let rows: Vec<_> = report.events.iter().map(|own| cells(own, home)).collect();
            if !rows.is_empty() {
                table::print(HEADINGS, &rows);
            } else if self.warnings {
                output::note("no warnings found");
            } else {
                output::note("no Events found");
            }
        })
    }

    async fn follow(
        &self,
        stored: Vec<Event>,
        mut watch: Watch<'_>,
        home: &str,
    ) -> anyhow::Result<()> {
        let mut columns = Columns([20, 7, 17, 24, 0]);
        for event in &stored {
            columns.fit(&cells(event, home));
        }
        if self.output == Format::Text {
            streaming::write(&columns.line(&HEADINGS.map(plain)))?;
        }
        let mut stored = stored.into_iter();
        loop {
            let mut event = match stored.next() {
                Some(event) => event,
                None => match watch.next().await? {
                    Some(EventUpdate::Event(event)) => *event,
                    Some(EventUpdate::Warning(warning)) => {
                        output::warning(&warning);
                        continue;
                    }
                    None => return Ok(()),
                },
            };
            event.message = scrub::text(&event.message).into_owned();
            let text = match self.output {
                Format::Text => columns.line(&cells(&event, home)),
                Format::Json => serde_json::to_string(&event)? + "\n",
                Format::Yaml => format!("---\n{}", serde_saphyr::to_string(&event)?),
            };
            if !streaming::write(&text)? {
                return Ok(());
            }
        }
    }
}

/// An object outside the `home` namespace is named with its own.
fn cells(event: &Event, home: &str) -> [Cell; 5] {
    let Event {
        object, message, ..
    } = event;
    let colour = if event.is_warning() {
        Colour::Yellow
    } else {
        Colour::Plain
    };
    [
        plain(format!("{:.0}", event.time)),
        (colour, event.r#type.clone()),
        plain(&event.reason),
        plain(match &*object.namespace {
            own if own.is_empty() || own == home => format!("{}/{}", object.kind, object.name),
            own => format!("{own}/{}/{}", object.kind, object.name),
        }),
        plain(match event.count {
            1 => message.clone(),
            count => format!("{message} ({count} times)"),
        }),
    ]
}

/// The widths of a table whose rows are still to come. They only grow.
struct Columns([usize; 5]);

impl Columns {
    const WIDEST: usize = 80;

    fn fit(&mut self, row: &[Cell; 5]) {
        for (width, (_, text)) in self.0.iter_mut().zip(row) {
            *width = text.chars().count().clamp(*width, Self::WIDEST);
        }
    }

    fn line(&mut self, row: &[Cell; 5]) -> String {
        self.fit(row);
        let cells = row.iter().zip(self.0);
        let cells = cells.map(|((_, text), width)| format!("{:width$}  ", printable(text)));
        format!("{}\n", cells.collect::<String>().trim_end())
    }
}
