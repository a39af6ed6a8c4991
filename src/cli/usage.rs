use std::process::ExitCode;

use serde::Serialize;

use super::{
    globals::Globals,
    output::{self, Colour, Format},
    table::{self, Cell, plain},
};
use crate::{
    inspect::usage::{self, Amounts, Group, Query, Row, Usage},
    model::{Failure, printable},
};

const UNKNOWN: &str = "unknown";

const EXAMPLES: &str = "\
Examples:
  earmark usage -n shop
  earmark usage -A --by team
  earmark usage -A -o csv > usage.csv";

/// Show the CPU, memory, storage and load balancers that each instance reserves
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Look in every namespace
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    /// Add up by this label: the Namespace's value, or else the workload's, or else the object's
    #[arg(long, value_name = "KEY")]
    by: Option<String>,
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
    #[serde(skip_serializing_if = "Option::is_none")]
    groups: Option<&'a [Group]>,
    #[serde(skip_serializing_if = "Option::is_none")]
    total: Option<&'a Amounts>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    unread: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<&'a Failure>,
}

impl Args {
    pub async fn run(self, globals: &Globals) -> anyhow::Result<ExitCode> {
        let (Usage { rows, groups, gaps }, failure) = match self.look(globals).await {
            Ok(found) => (found, None),
            Err(failure) => (Default::default(), Some(failure)),
        };
        gaps.warnings()
            .iter()
            .for_each(|text| output::warning(text));
        let sheet = match self.by {
            Some(_) => Sheet::of_groups(&groups, &rows),
            None => Sheet::of_rows(&rows),
        };
        let document = Document {
            instances: &rows,
            groups: self.by.as_ref().map(|_| &*groups),
            total: self.by.as_ref().map(|_| &sheet.total),
            unread: gaps.names(),
            error: failure.as_ref(),
        };
        match self.output {
            UsageFormat::Json => output::document(Format::Json, &document)?,
            UsageFormat::Yaml => output::document(Format::Yaml, &document)?,
            _ if failure.is_some() => {}
            UsageFormat::Csv => output::data(csv(&sheet).as_bytes()),
            UsageFormat::Text if sheet.lines.is_empty() && !document.unread.is_empty() => {
                output::note("nothing that you may list is reserved");
            }
            UsageFormat::Text if sheet.lines.is_empty() => output::note("nothing is reserved"),
            UsageFormat::Text => print(&sheet),
        }
        failure.map_or(Ok(ExitCode::SUCCESS), |failure| Err(failure.into()))
    }

    async fn look(&self, globals: &Globals) -> Result<Usage, Failure> {
        let session = globals.session().await?;
        let namespace = if self.all_namespaces {
            ""
        } else {
            &session.namespace
        };
        let query = Query {
            namespace,
            label_key: &session.settings.label_key,
            by: self.by.as_deref(),
        };
        usage::read(&session.cluster, &session.catalog, query).await
    }
}

/// The table that text and CSV show: the instances, or the groups.
struct Sheet<'a> {
    /// Of the first column.
    title: &'static str,
    /// What stands there for a line that has no name.
    nameless: &'static str,
    has_namespaces: bool,
    /// Each with its name and its namespace.
    lines: Vec<(Option<&'a str>, &'a str, &'a Amounts)>,
    total: Amounts,
}

impl<'a> Sheet<'a> {
    fn of_rows(rows: &'a [Row]) -> Self {
        let line = |row: &'a Row| (row.instance.as_deref(), &*row.namespace, &row.amounts);
        Self {
            title: "instance",
            nameless: "(untagged)",
            has_namespaces: true,
            lines: rows.iter().map(line).collect(),
            total: Amounts::total(rows),
        }
    }

    fn of_groups(groups: &'a [Group], rows: &[Row]) -> Self {
        let line = |group: &'a Group| (group.value.as_deref(), "", &group.amounts);
        Self {
            title: "value",
            nameless: "(none)",
            has_namespaces: false,
            lines: groups.iter().map(line).collect(),
            total: Amounts::total(rows),
        }
    }
}

fn print(sheet: &Sheet) {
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
            plain(amounts.volume_bytes.map_or(UNKNOWN.into(), bytes)),
            plain(others.join(", ")),
        ]
    };
    let name = |name: Option<&str>| name.map_or((Colour::Dim, sheet.nameless.into()), plain);
    let lines =
        (sheet.lines.iter()).map(|(own, namespace, amounts)| cells(name(*own), namespace, amounts));
    let total = cells((Colour::Bold, "(total)".into()), "", &sheet.total);
    table::print(
        [
            &sheet.title.to_uppercase(),
            "NAMESPACE",
            "PODS",
            "CPU",
            "MEMORY",
            "STORAGE",
            "LOAD BALANCERS",
            "VOLUMES",
            "OTHER",
        ],
        &(lines.chain((sheet.lines.len() > 1).then_some(total))).collect::<Vec<_>>(),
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
fn csv(sheet: &Sheet) -> String {
    let extended = &sheet.total.extended_resources;
    let mut text = sheet.title.to_owned();
    if sheet.has_namespaces {
        text += ",namespace";
    }
    text += ",pods,cpuMillis,memoryBytes,storageBytes,loadBalancers,volumeBytes";
    text.extend(extended.keys().map(|name| format!(",{}", csv_cell(name))));
    for (name, namespace, own) in &sheet.lines {
        text += &format!("\n{}", csv_cell(name.unwrap_or_default()));
        if sheet.has_namespaces {
            text += &format!(",{}", csv_cell(namespace));
        }
        let fixed = [
            Some(own.pods),
            Some(own.cpu_millis),
            Some(own.memory_bytes),
            own.storage_bytes,
            own.load_balancers,
            own.volume_bytes,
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
    let guard = if text.starts_with(|c: char| !c.is_ascii_alphanumeric()) {
        "'"
    } else {
        ""
    };
    if text.chars().all(is_plain) {
        format!("{guard}{text}")
    } else {
        format!("\"{guard}{}\"", printable(text).replace('"', "\"\""))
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
