//! Results go to stdout; progress, warnings and errors to stderr. Text from objects and servers is
//! escaped here, so that it cannot drive the terminal, and scrubbed of Secrets' values. Only [`data`],
//! [`manifests`] and [`verbatim`] print what they are given.

use std::{
    borrow::Cow,
    collections::BTreeSet,
    io::{self, IsTerminal, Write},
    sync::{LazyLock, Mutex, OnceLock, PoisonError},
};

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use serde::Serialize;

use crate::{
    bundle,
    model::{printable, scrub},
};

/// The first failure to write a result. Work goes on: a closed pipe must not cut an apply short.
static STDOUT_ERROR: OnceLock<io::Error> = OnceLock::new();
static WARNED: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
static BAR: LazyLock<ProgressBar> = LazyLock::new(ProgressBar::hidden);

/// `-o`, for commands that print a report.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    #[default]
    Text,
    Json,
    Yaml,
}

/// `-o`, for commands that print manifests.
#[derive(Clone, Copy, Debug, Default, clap::ValueEnum)]
pub enum ManifestFormat {
    #[default]
    Yaml,
    Json,
}

#[derive(Clone, Copy, Debug)]
pub enum Colour {
    Plain = 0,
    Bold = 1,
    Dim = 2,
    Red = 31,
    Green = 32,
    Yellow = 33,
    Cyan = 36,
}

/// Bytes for another program, as they are.
pub fn data(bytes: &[u8]) {
    if STDOUT_ERROR.get().is_none()
        && let Err(error) = BAR.suspend(|| io::stdout().write_all(bytes))
    {
        STDOUT_ERROR.get_or_init(|| error);
    }
}

/// One document in a format for programs. Does nothing for [`Format::Text`].
pub fn document(format: Format, value: &impl Serialize) -> anyhow::Result<()> {
    // A large report takes many times its size as a `Value`.
    if format == Format::Text || !scrub::knows_values() {
        return serialise(format, value);
    }
    let mut report = serde_json::to_value(value)?;
    scrub::report(&mut report);
    serialise(format, &report)
}

/// One line of JSON.
pub fn json_line(mut report: serde_json::Value) {
    scrub::report(&mut report);
    data(format!("{report}\n").as_bytes());
}

fn serialise(format: Format, value: &impl Serialize) -> anyhow::Result<()> {
    match format {
        Format::Text => {}
        Format::Json => data((serde_json::to_string_pretty(value)? + "\n").as_bytes()),
        Format::Yaml => data(serde_saphyr::to_string(value)?.as_bytes()),
    }
    Ok(())
}

/// YAML documents, or one JSON `List`.
pub fn manifests(format: ManifestFormat, objects: Vec<serde_json::Value>) {
    let text = match format {
        ManifestFormat::Yaml => bundle::to_yaml_stream(objects),
        ManifestFormat::Json => bundle::to_json_list(objects),
    };
    data(text.as_bytes());
}

pub fn line(text: &str) {
    spans(&[(Colour::Plain, text)]);
}

/// One line of results, coloured on a terminal.
pub fn spans(spans: &[(Colour, &str)]) {
    let texts: Vec<_> = spans.iter().map(|(_, text)| scrub::text(text)).collect();
    let colours = spans.iter().map(|(colour, _)| *colour);
    verbatim(&Vec::from_iter(
        colours.zip(texts.iter().map(AsRef::as_ref)),
    ));
}

/// A line of a diff. It is a manifest's own text, in which Secrets' values are masked already.
pub fn verbatim(spans: &[(Colour, &str)]) {
    static COLOURED: LazyLock<bool> = LazyLock::new(|| wants_colour(&io::stdout()));
    let mut line: String = spans
        .iter()
        .map(|&(colour, text)| paint(colour, text, *COLOURED))
        .collect();
    line.push('\n');
    data(line.as_bytes());
}

/// Progress, or a remark that is not part of the result.
pub fn note(text: &str) {
    to_stderr(Colour::Plain, "", text);
}

/// Each distinct warning is printed once.
pub fn warning(text: &str) {
    if WARNED
        .lock()
        .unwrap_or_else(PoisonError::into_inner)
        .insert(text.to_owned())
    {
        to_stderr(Colour::Yellow, "warning: ", &printable(text));
    }
}

pub fn error(text: &str) {
    to_stderr(Colour::Red, "error: ", text);
}

/// Shows `done` of `total` in a bar on a terminal, and nothing elsewhere.
pub fn progress(label: &str, done: usize, total: usize) {
    if !io::stderr().is_terminal() {
        return;
    }
    if BAR.length().is_none() {
        BAR.set_draw_target(ProgressDrawTarget::stderr());
        if let Ok(style) = ProgressStyle::with_template("{bar:30} {pos}/{len} {wide_msg}") {
            BAR.set_style(style);
        }
    }
    BAR.set_length(total as u64);
    BAR.set_position(done as u64);
    BAR.set_message(printable(label).into_owned());
}

/// Clears the progress bar, and reports results that could not be written. A reader that has left
/// is no failure.
pub fn finish() -> anyhow::Result<()> {
    end_progress();
    let flushed = io::stdout().flush();
    match STDOUT_ERROR.get().or(flushed.as_ref().err()) {
        Some(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            anyhow::bail!("cannot write the output: {error}")
        }
        _ => Ok(()),
    }
}

pub fn end_progress() {
    BAR.finish_and_clear();
}

fn to_stderr(colour: Colour, prefix: &str, text: &str) {
    let prefix = paint(colour, prefix, wants_colour(&io::stderr()));
    let text = scrub::text(text);
    let lines: Vec<_> = text.split('\n').map(printable).collect();
    let text = format!("{prefix}{}\n", lines.join("\n"));
    // There is nowhere left to report a failure to.
    let _ = BAR.suspend(|| io::stderr().write_all(text.as_bytes()));
}

fn wants_colour(stream: &impl IsTerminal) -> bool {
    stream.is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
}

fn paint(colour: Colour, text: &str, coloured: bool) -> Cow<'_, str> {
    match colour as u8 {
        code @ 1.. if coloured => format!("\x1b[{code}m{}\x1b[0m", printable(text)).into(),
        _ => printable(text),
    }
}
