//! How a command that only reads ends: warnings first, then its result, then its failure.

use std::process::ExitCode;

use serde::Serialize;

use super::output::{self, Format};
use crate::{cluster::Gaps, model::Failure};

/// A command's own fields, followed by those that every report for programs has.
#[derive(Serialize)]
pub struct Envelope<'a, T> {
    #[serde(flatten)]
    pub report: T,
    /// The kinds that could not be listed.
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    pub unread: &'a [String],
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<&'a Failure>,
}

/// A program gets `report` even after a failure. `print_text` runs only if there was none.
pub fn finish(
    format: Format,
    report: impl Serialize,
    gaps: &Gaps,
    failure: Option<Failure>,
    print_text: impl FnOnce(),
) -> anyhow::Result<ExitCode> {
    for warning in gaps.warnings() {
        output::warning(&warning);
    }
    let envelope = Envelope {
        report,
        unread: &gaps.names(),
        error: failure.as_ref(),
    };
    output::document(format, &envelope)?;
    if let Some(failure) = failure {
        return Err(failure.into());
    }
    if format == Format::Text {
        print_text();
    }
    Ok(ExitCode::SUCCESS)
}

/// What was found, which is nothing after a failure, and that failure.
pub fn split<T: Default>(outcome: Result<T, Failure>) -> (T, Option<Failure>) {
    match outcome {
        Ok(found) => (found, None),
        Err(failure) => (T::default(), Some(failure)),
    }
}

/// Ends with a failure that left nothing to report. `empty` has the fields that programs rely on.
pub fn fail(format: Format, empty: impl Serialize, failure: Failure) -> anyhow::Result<ExitCode> {
    finish(format, empty, &Gaps::default(), Some(failure), || {})
}
