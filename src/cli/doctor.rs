//! `earmark doctor`.

use std::process::ExitCode;

use serde_json::json;

use super::{
    globals::Globals,
    output::{self, Colour, Format},
};
use crate::install::{Finding, Verdict, diagnose};

const ABOUT: &str = "\
It makes dry runs in the namespace of -n, and writes nothing. Exits 1 if a check fails.

Example:
  earmark doctor -n shop";

/// Prove with dry runs that labelling works, or name what is wrong and how to fix it
#[derive(clap::Args)]
#[command(after_help = ABOUT)]
pub struct Args {
    /// The format of the report
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
}

impl Args {
    pub async fn run(self, globals: &Globals) -> anyhow::Result<ExitCode> {
        let given = globals.given_settings()?;
        let cluster = globals.cluster().await?;
        let findings = diagnose(&cluster, &globals.namespace(&cluster), given).await?;
        match self.output {
            Format::Text => findings.iter().for_each(print),
            format => output::document(format, &json!({"checks": findings}))?,
        }
        let is_sound = findings
            .iter()
            .all(|finding| finding.status != Verdict::Failed);
        Ok(if is_sound {
            ExitCode::SUCCESS
        } else {
            ExitCode::FAILURE
        })
    }
}

fn print(finding: &Finding) {
    let verdict = match finding.status {
        Verdict::Ok => (Colour::Green, "ok      "),
        Verdict::Failed => (Colour::Red, "failed  "),
        Verdict::Unknown => (Colour::Yellow, "unknown "),
    };
    let text = format!("{}: {}", finding.check, finding.message);
    output::spans(&[verdict, (Colour::Plain, &text)]);
    if !finding.cure.is_empty() {
        output::line(&format!("        cure: {}", finding.cure));
    }
}
