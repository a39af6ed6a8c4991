mod text;

use std::{
    io::{self, IsTerminal, Write},
    process::ExitCode,
    time::Duration,
};

use jiff::Timestamp;
use serde::Serialize;

pub(super) use self::text::{health_cell, outcome_of};
use super::{
    ending::Envelope,
    globals::{self, Globals},
    history::Numbered,
    output::{self, Format},
};
use crate::{
    health::State,
    inspect::{
        follow::{self, follow},
        instance_objects::Query,
        status::{self, Report},
    },
    model::{InstanceId, ObjectRef},
    store::record::{Operation, Record},
    wait::{self, Notice},
};

const WAIT_TIMEOUT: Duration = Duration::from_secs(5 * 60);
const FOR_EVER: Duration = Duration::from_secs(10 * 365 * 24 * 3600);

const EXAMPLES: &str = "\
Examples:
  earmark status web-1 -n shop
  earmark status web-1 -n shop --problems
  earmark status web-1 -n shop --watch
  earmark status web-1 -n shop --wait --timeout 10m
  earmark status web-1 -A -o json";

/// Show everything that belongs to an instance, and its health
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The instance's ID
    id: InstanceId,
    /// Wait until the instance is ready, and exit 1 if it fails or times out
    #[arg(long)]
    wait: bool,
    /// With --wait, give up once a Pod of the newest revision keeps failing
    #[arg(long, requires = "wait")]
    fail_fast: bool,
    /// Show the instance again whenever it changes
    #[arg(short, long)]
    watch: bool,
    /// How long to wait or watch [default: 5m with --wait, else no limit]
    #[arg(long, value_name = "DURATION", value_parser = globals::duration)]
    timeout: Option<Duration>,
    /// Show only what is not ready, with the causes from Events and logs
    #[arg(long)]
    problems: bool,
    /// Leave containers' logs out of the causes
    #[arg(long)]
    no_logs: bool,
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
    #[serde(skip_serializing_if = "Option::is_none")]
    health: Option<State>,
    #[serde(skip_serializing_if = "Option::is_none")]
    record: Option<History<'a>>,
    #[serde(rename = "expiresAt", skip_serializing_if = "Option::is_none")]
    expires_at: Option<jiff::Timestamp>,
    /// Only where the ID has several.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    records: Vec<History<'a>>,
    objects: Vec<Object<'a>>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    ambiguous: &'a [ObjectRef],
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct History<'a> {
    namespace: &'a str,
    label_key: &'a str,
    created_at: Timestamp,
    created_by: &'a str,
    updated_at: Timestamp,
    updated_by: &'a str,
    operations: &'a [Operation],
    #[serde(flatten)]
    revision: Option<Numbered<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Object<'a> {
    #[serde(flatten)]
    object: &'a ObjectRef,
    health: State,
    #[serde(skip_serializing_if = "str::is_empty")]
    message: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    owner: Option<&'a ObjectRef>,
    /// Only where the ID has several records.
    #[serde(skip_serializing_if = "Option::is_none")]
    record_namespace: Option<&'a str>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    causes: &'a [String],
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    details: &'a [String],
}

impl Args {
    pub async fn run(self, globals: &Globals) -> anyhow::Result<ExitCode> {
        let (namespace, report) = match globals.session().await {
            Ok(session) => (session.namespace.clone(), self.look(session).await),
            Err(failure) => (String::new(), Report::failed(failure)),
        };
        output::end_progress();
        // A watch has shown all but a failure, which in text goes to stderr.
        if !self.watch || (report.failure.is_some() && self.output != Format::Text) {
            self.show(&namespace, &report)?;
        }
        match report.failure {
            Some(failure) => Err(failure.into()),
            None => Ok(ExitCode::SUCCESS),
        }
    }

    async fn look(&self, session: globals::Session) -> Report {
        let (cluster, catalog) = (&session.cluster, &session.catalog);
        let query = Query {
            id: &self.id,
            namespace: &session.namespace,
            label_key: &session.settings.label_key,
            everywhere: self.all_namespaces,
        };
        let listener = |notice: Notice<'_>| match notice {
            Notice::Progress(..) if self.watch => {}
            Notice::Progress(ready, total, waited_for) => {
                output::progress(&format!("waiting for {waited_for}"), ready, total);
            }
            Notice::Trouble(_, trouble) => output::note(trouble),
        };
        let watcher = |report: &Report| self.show_next(&session.namespace, report);
        let longest = if self.wait { WAIT_TIMEOUT } else { FOR_EVER };
        let options = follow::Options {
            until_ready: self.wait,
            explain: self.problems,
            watcher: self.watch.then_some(&watcher),
            wait: wait::Options {
                timeout: self.timeout.unwrap_or(longest),
                fail_fast: self.fail_fast,
                logs: !self.no_logs,
                listener: &listener,
            },
        };
        let mut report = if self.wait || self.watch {
            follow(cluster, catalog, &query, options).await
        } else {
            status::report(cluster, catalog, &query).await
        };
        // A wait that fails gives the causes itself.
        if self.problems && !self.watch && !(self.wait && report.failure.is_some()) {
            report.explain(cluster, !self.no_logs).await;
        }
        report
    }

    fn show(&self, namespace: &str, report: &Report) -> anyhow::Result<()> {
        report
            .warnings
            .iter()
            .for_each(|text| output::warning(text));
        match self.output {
            Format::Text => text::print(&self.id, namespace, report, self.problems),
            Format::Yaml if self.watch => output::data(b"---\n"),
            _ => {}
        }
        let envelope = Envelope {
            report: self.document(report),
            unread: &report.unread,
            error: report.failure.as_ref(),
        };
        output::document(self.output, &envelope)
    }

    /// One report of a watch, in place of the last on a terminal. False once the reader has left.
    fn show_next(&self, namespace: &str, report: &Report) -> bool {
        let is_text = self.output == Format::Text;
        if is_text && io::stdout().is_terminal() {
            output::data(b"\x1b[H\x1b[2J");
        }
        let shown = self.show(namespace, report);
        if let Some(failure) = report.failure.as_ref().filter(|_| is_text && !self.wait) {
            output::note(&failure.message);
        }
        shown.is_ok() && writeln!(io::stdout()).is_ok()
    }

    fn document<'a>(&'a self, report: &'a Report) -> Document<'a> {
        let (mut records, mut objects) = (Vec::new(), Vec::new());
        let is_several = report.instances.len() > 1;
        for instance in &report.instances {
            let record = instance.record.as_ref().ok().and_then(Option::as_ref);
            records.extend(record);
            objects.extend(instance.rows.iter().map(|row| Object {
                object: &row.object,
                health: row.health.state,
                message: &row.health.message,
                owner: row.parent.map(|parent| &instance.rows[parent].object),
                record_namespace: record.filter(|_| is_several).map(|one| &*one.namespace),
                causes: &row.explanation.causes,
                details: &row.explanation.output,
            }));
        }
        let expires_at = records.first().and_then(|record| record.expires_at);
        let mut records = records.into_iter().map(history);
        Document {
            instance: &self.id,
            health: report.health(),
            records: records.clone().filter(|_| is_several).collect(),
            record: records.next(),
            expires_at,
            objects,
            ambiguous: &report.ambiguous,
        }
    }
}

fn history(record: &Record) -> History<'_> {
    History {
        namespace: &record.namespace,
        label_key: &record.label_key,
        created_at: record.created_at,
        created_by: &record.created_by,
        updated_at: record.updated_at,
        updated_by: &record.updated_by,
        operations: &record.operations,
        revision: record.revisions.last().map(Numbered::of),
    }
}
