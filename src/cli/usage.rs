use std::process::ExitCode;

use serde::Serialize;

use super::{
    globals::Globals,
    output::{self, Colour, Format},
    table::{self, Cell, plain},
};
use crate::{
    cluster::Gaps,
    inspect::usage::{self, Amounts, Row},
    model::{Failure, printable},
};

const UNKNOWN: &str = "unknown";

const EXAMPLES: &str = "\
Examples:
  earmark usage -n shop
  earmark usage -A -o csv > usage.csv";

/// Show the CPU, memory, storage and load balancers that each instance reserves
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Look in every namespace
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    /// The format of the report
    #[arg(short, long, value_name = "FORMAT", value_enum, default_value_t)]
    output: UsageFormat,
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
enum UsageFormat {
    #[default]
    Text,
    Json,
    Yaml,
    Csv,
}

#[derive(Serialize)]
struct Document<'a> {
    instances: &'a [Row],
    #[serde(skip_serializing_if = "Vec::is_empty")]
    unread: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<&'a Failure>,
}

impl Args {
    pub async fn run(self, globals: &Globals) -> anyhow::Result<ExitCode> {
        let ((rows, gaps), failure) = match self.look(globals).await {
            Ok(found) => (found, None),
            Err(failure) => (Default::default(), Some(failure)),
        };
        gaps.warnings()
            .iter()
            .for_each(|text| output::warning(text));
        let document = Document {
            instances: &rows,
            unread: gaps.names(),
            error: failure.as_ref(),
        };
        match self.output {
            UsageFormat::Json => output::document(Format::Json, &document)?,
            UsageFormat::Yaml => output::document(Format::Yaml, &document)?,
            _ if failure.is_some() => {}
            UsageFormat::Csv => output::data(csv(&rows).as_bytes()),
            UsageFormat::Text if rows.is_empty() && !document.unread.is_empty() => {
                output::note("nothing that you may list is reserved");
            }
            UsageFormat::Text if rows.is_empty() => output::note("nothing is reserved"),
            UsageFormat::Text => print(&rows),
        }
        failure.map_or(Ok(ExitCode::SUCCESS), |failure| Err(failure.into()))
    }

    async fn look(&self, globals: &Globals) -> Result<(Vec<Row>, Gaps), Failure> {
        let session = globals.session().await?;
        let namespace = match self.all_namespaces {
            true => "",
            false => &session.namespace,
        };
        let key = &session.settings.label_key;
        usage::rows(&session.cluster, &session.catalog, namespace, key).await
    }
}

fn print(rows: &[Row]) {
    let cells = |name: Cell, namespace: &str, amounts: &Amounts| {
        let other = |(name, units): (&String, &u64)| match name.as_str() {
            _ if name == "ephemeral-storage" || name.starts_with("hugepages-") => {
                format!("{name}={}", bytes(*units))
            }
            _ => format!("{name}={units}"),
        };
        let others: Vec<_> = amounts.extended_resources.iter().map(other).collect();
        [
            name,
            plain(namespace),
            plain(amounts.pods),
            plain(match amounts.cpu_millis {
                millis if millis % 1000 == 0 => (millis / 1000).to_string(),
                millis => format!("{millis}m"),
            }),
            plain(bytes(amounts.memory_bytes)),
            plain(amounts.storage_bytes.map_or(UNKNOWN.into(), bytes)),
            plain(
                amounts
                    .load_balancers
                    .map_or(UNKNOWN.into(), |count| count.to_string()),
            ),
            plain(others.join(", ")),
        ]
    };
    let name =
        |row: &Row| (row.instance.as_ref()).map_or((Colour::Dim, "(untagged)".into()), plain);
    let lines = (rows.iter()).map(|row| cells(name(row), &row.namespace, &row.amounts));
    let total = cells((Colour::Bold, "(total)".into()), "", &Amounts::total(rows));
    table::print(
        [
            "INSTANCE",
            "NAMESPACE",
            "PODS",
            "CPU",
            "MEMORY",
            "STORAGE",
            "LOAD BALANCERS",
            "OTHER",
        ],
        &(lines.chain((rows.len() > 1).then_some(total))).collect::<Vec<_>>(),
    );
}

/// In the largest binary unit that it fills, to two decimals.
fn bytes(count: u64) -> String {
    let power = count.max(1).ilog(1024);
    let size = count as f64 / 1024f64.powi(power as i32);
    let unit = ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"][power as usize];
    format!("{}{unit}", (size * 100.0).round() / 100.0)
}

/// The columns are the JSON fields, and then one for each extended resource.
fn csv(rows: &[Row]) -> String {
    let extended = Amounts::total(rows).extended_resources;
    let mut text =
        "instance,namespace,pods,cpuMillis,memoryBytes,storageBytes,loadBalancers".to_owned();
    text.extend(extended.keys().map(|name| format!(",{}", csv_cell(name))));
    for row in rows {
        let id = csv_cell(row.instance.as_deref().unwrap_or_default());
        text += &format!("\n{id},{}", csv_cell(&row.namespace));
        let own = &row.amounts;
        let fixed = [
            Some(own.pods),
            Some(own.cpu_millis),
            Some(own.memory_bytes),
            own.storage_bytes,
            own.load_balancers,
        ];
        let others = (extended.keys()).map(|name| *own.extended_resources.get(name).unwrap_or(&0));
        for figure in fixed.into_iter().chain(others.map(Some)) {
            text.push(',');
            text.extend(figure.map(|figure| figure.to_string()));
        }
    }
    text + "\n"
}

/// Only what starts with a letter or digit is sure not to run as a formula. Labels do, but nothing
/// checks the resource names in a Pod's status.
fn csv_cell(text: &str) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_./".contains(c);
    let guard = match text.starts_with(|c: char| !c.is_ascii_alphanumeric()) {
        true => "'",
        false => "",
    };
    match text.chars().all(is_plain) {
        true => format!("{guard}{text}"),
        false => format!("\"{guard}{}\"", printable(text).replace('"', "\"\"")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_cell_is_a_formula_or_breaks_its_row() {
        for (text, cell) in [
            ("", ""),
            ("nvidia.com/gpu", "nvidia.com/gpu"),
            ("-1", "'-1"),
            ("=A1", "\"'=A1\""),
            ("\t@x", "\"'\t@x\""),
            ("a,\"b\"\n", r#""a,""b""\n""#),
        ] {
            assert_eq!(csv_cell(text), cell);
        }
    }

    #[test]
    fn sizes_take_the_unit_that_they_fill() {
        let shown = [0, 1023, 64 << 20, 1536 << 20, 1_000_000_000, u64::MAX].map(bytes);
        assert_eq!(shown, ["0", "1023", "64Mi", "1.5Gi", "953.67Mi", "16Ei"]);
    }
}
