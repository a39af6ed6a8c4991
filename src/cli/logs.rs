use std::{process::ExitCode, time::Duration};

use tokio::sync::mpsc::{self, Receiver};

use super::{
    globals::{self, Globals},
    output, streaming,
};
use crate::{
    cluster::{LogOptions, Since},
    inspect::{
        instance_objects::Query,
        logs::{self, Output, Request},
    },
    model::{InstanceId, printable},
};

const EXAMPLES: &str = "\
Examples:
  earmark logs web-1 -n shop --since 10m
  earmark logs web-1 -n shop --follow --tail 20
  earmark logs web-1 -n shop --previous --container app";

/// How many lines wait to be printed, and are printed in one write.
const BATCH: usize = 64;

/// Print the logs of all of an instance's containers
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The instance's ID
    id: InstanceId,
    /// Keep printing, also from new Pods and restarted containers
    #[arg(short, long)]
    follow: bool,
    /// Only lines newer than this, such as 30s or 2h
    #[arg(long, value_name = "DURATION", value_parser = globals::duration)]
    since: Option<Duration>,
    /// Only the last lines of each container; -1 for all
    #[arg(long, value_name = "LINES", allow_negative_numbers = true, value_parser = clap::value_parser!(i64).range(-1..))]
    tail: Option<i64>,
    /// The run before the last restart, of each container that has restarted
    #[arg(short, long, conflicts_with = "follow")]
    previous: bool,
    /// Only the containers of this name
    #[arg(short, long, value_name = "NAME")]
    container: Option<String>,
    /// Show each line's time
    #[arg(long)]
    timestamps: bool,
    /// Look in every namespace
    #[arg(short = 'A', long)]
    all_namespaces: bool,
}

impl Args {
    pub async fn run(self, globals: &Globals) -> anyhow::Result<ExitCode> {
        let session = globals.session().await?;
        let request = Request {
            query: Query {
                id: &self.id,
                namespace: &session.namespace,
                label_key: &session.settings.label_key,
                everywhere: self.all_namespaces,
            },
            container: self.container.as_deref(),
            options: LogOptions {
                follow: self.follow,
                previous: self.previous,
                timestamps: self.timestamps,
                tail: self.tail.and_then(|lines| lines.try_into().ok()),
                since: self.since.filter(|age| !age.is_zero()).map(Since::Age),
                timeout: globals.connection()?.request_timeout,
            },
        };
        let (sender, receiver) = mpsc::channel(BATCH);
        let home = (!self.all_namespaces).then_some(&*session.namespace);
        let mut printing = std::pin::pin!(print(receiver, home));
        tokio::select! {
            biased;
            read = logs::read(&session.cluster, &session.catalog, &request, sender) => {
                printing.await?;
                read?;
            }
            printed = &mut printing => printed?,
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// A Pod outside the `home` namespace is named with its own.
async fn print(mut receiver: Receiver<Output>, home: Option<&str>) -> anyhow::Result<()> {
    let mut batch = Vec::new();
    while receiver.recv_many(&mut batch, BATCH).await > 0 {
        let mut text = String::new();
        for output in batch.drain(..) {
            match output {
                Output::Line(from, line) => {
                    if home != Some(&from.namespace) {
                        text.extend([&from.namespace, "/"]);
                    }
                    text.extend([&from.pod, "/", &from.name, " ", &printable(&line), "\n"]);
                }
                Output::Note(note) => output::note(&note),
                Output::Warning(warning) => output::warning(&warning),
            }
        }
        if !streaming::write(&text)? {
            break;
        }
    }
    Ok(())
}
