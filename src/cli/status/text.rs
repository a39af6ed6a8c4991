//! What `status` prints for a person.

use jiff::Timestamp;

use crate::{
    cli::{
        output::{self, Colour},
        table::{self, Cell, plain},
    },
    health::State,
    inspect::{
        rows::{self, Row},
        status::{Instance, Report},
    },
    model::{InstanceId, owners::Place, printable},
    store::record::{Operation, Outcome, Record, Verb},
};

/// With `only_problems`, it leaves out what is ready.
pub fn print(id: &InstanceId, namespace: &str, report: &Report, only_problems: bool) {
    for (position, instance) in report.instances.iter().enumerate() {
        if position > 0 {
            output::line("");
        }
        print_summary(id, instance);
        let shown = rows::outline(&instance.rows, |row| {
            if only_problems {
                row.health.state != State::Ready
            } else {
                !row.is_idle
            }
        });
        if !shown.is_empty() {
            output::line("");
            print_tree(namespace, &shown);
        } else if only_problems {
            output::line("");
            output::line("No problems.");
        }
        instance.rows.iter().for_each(print_causes);
    }
}

fn print_summary(id: &InstanceId, instance: &Instance) {
    let health = rows::overall(&instance.rows);
    output::spans(&[(Colour::Plain, "Instance:  "), (Colour::Bold, id.as_str())]);
    output::spans(&[
        (Colour::Plain, "Health:    "),
        (colour_of(health), health.as_str()),
        (Colour::Plain, &tally(&instance.rows)),
    ]);
    match &instance.record {
        Ok(Some(record)) => print_history(record),
        Ok(None) => output::line("Record:    none here; found by its label"),
        Err(_) => {}
    }
}

fn print_causes(row: &Row) {
    let (causes, written) = (&row.explanation.causes, &row.explanation.output);
    if causes.is_empty() && written.is_empty() {
        return;
    }
    output::line("");
    output::spans(&[(Colour::Bold, &format!("{}:", row.object))]);
    for line in causes.iter().chain(written) {
        output::line(&format!("  {line}"));
    }
}

/// In its largest unit that is at least two, as in `90s`, `5m`, `36h` and `12d`.
fn age(seconds: i64) -> String {
    let units = [(365 * 86_400, 'y'), (86_400, 'd'), (3_600, 'h'), (60, 'm')];
    let unit = units.into_iter().find(|(length, _)| seconds >= 2 * length);
    let (length, letter) = unit.unwrap_or((1, 's'));
    format!("{}{letter}", seconds.max(0) / length)
}

/// ` (12 objects: 2 progressing, 1 missing)`
fn tally(rows: &[Row]) -> String {
    let mut states: Vec<_> = rows.iter().map(|row| row.health.state).collect();
    states.retain(|state| *state != State::Ready);
    states.sort();
    let groups = states.chunk_by(|a, b| a == b);
    let unready: Vec<_> = groups
        .map(|group| format!("{} {}", group.len(), group[0]))
        .collect();
    let plural = if rows.len() == 1 { "" } else { "s" };
    let colon = if unready.is_empty() { "" } else { ": " };
    format!(
        " ({} object{plural}{colon}{})",
        rows.len(),
        unready.join(", ")
    )
}

fn print_history(record: &Record) {
    output::line(&format!(
        "Record:    in {}, created {:.0} by earmark {}",
        record.namespace, record.created_at, record.created_by
    ));
    if let Some(info) = record.revisions.last() {
        let mut line = format!("Revision:  {}", info.revision);
        for (name, text) in [
            ("chart", &info.chart.title),
            ("app version", &info.chart.app_version),
        ] {
            if !text.is_empty() {
                line += &format!(", {name} {text}");
            }
        }
        output::line(&line);
    }
    if let Some(at) = record.expires_at {
        output::line(&format!("Expiry:    expires at {at:.0}"));
    }
    let Some(operation) = record.operations.last() else {
        return;
    };
    let (colour, outcome) = outcome_of(operation);
    let at = operation.finished_at.unwrap_or(operation.started_at);
    output::spans(&[
        (Colour::Plain, "Last run:  "),
        (colour, &outcome),
        (
            Colour::Plain,
            &format!(", {at:.0} by earmark {}", operation.version),
        ),
    ]);
    let error = operation.error.as_deref().unwrap_or_default();
    let failures = operation.failures.iter();
    let is_told = |object| error.contains(&format!("{object}: "));
    let failures = failures.filter(|failure| !is_told(&failure.object));
    let failures = failures.map(|one| format!("{}: {}", one.object, printable(&one.message)));
    for text in std::iter::once(error.to_owned()).chain(failures) {
        for line in text.lines() {
            output::line(&format!("           {line}"));
        }
    }
}

/// The namespace column appears only when some object is in another one than asked for.
fn print_tree(namespace: &str, rows: &[(&Row, Place)]) {
    let is_here = |row: &Row| [namespace, ""].contains(&&*row.object.namespace);
    let is_spread = !rows.iter().all(|(row, _)| is_here(row));
    let (mut stems, now) = (Vec::new(), Timestamp::now().as_second());
    let cells = |(row, place): &(&Row, Place)| {
        let mut name = String::new();
        stems.truncate(place.depth.saturating_sub(1));
        if place.depth > 0 {
            name = stems.concat() + if place.is_last { "└─ " } else { "├─ " };
            stems.push(if place.is_last { "   " } else { "│  " });
        }
        name += &format!("{}/{}", row.object.kind, row.object.name);
        let age = row.created_at.map(|at| age(now - at.as_second()));
        [
            plain(if is_spread { &row.object.namespace } else { "" }),
            plain(name),
            health_cell(row.health.state),
            plain(age.unwrap_or_default()),
            (Colour::Dim, row.health.message.replace('\n', " ")),
        ]
    };
    let cells: Vec<_> = rows.iter().map(cells).collect();
    table::print(["NAMESPACE", "OBJECT", "HEALTH", "AGE", "DETAIL"], &cells);
}

pub fn health_cell(state: State) -> Cell {
    (colour_of(state), state.to_string())
}

fn colour_of(state: State) -> Colour {
    match state {
        State::Ready => Colour::Green,
        State::Progressing | State::Terminating => Colour::Yellow,
        State::Missing | State::Failed => Colour::Red,
    }
}

pub fn outcome_of(operation: &Operation) -> Cell {
    let verb = match operation.verb {
        Verb::Apply => "apply",
        Verb::Delete => "delete",
    };
    let (colour, outcome) = match operation.outcome {
        Outcome::Succeeded => (Colour::Plain, "succeeded"),
        Outcome::Unfinished => (Colour::Yellow, "unfinished"),
        Outcome::Failed => (Colour::Red, "failed"),
    };
    (colour, format!("{verb} {outcome}"))
}

#[cfg(test)]
mod tests {
    #[test]
    fn an_age_has_one_unit() {
        let ages = [-3, 119, 120, 7_199, 129_600, 172_800, 70_000_000].map(super::age);
        assert_eq!(ages, ["0s", "119s", "2m", "119m", "36h", "2d", "2y"]);
    }
}
