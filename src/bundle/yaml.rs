//! Cuts text into YAML documents, and feeds the parser's events to a [`Tree`].

use std::{borrow::Cow, collections::HashMap};

use serde_json::{Map, Value};
use serde_saphyr::granit_parser::{
    self, ErrorKind, Event, Parser, ScalarStyle, ScanError, StructureStyle, Tag,
};

use super::{
    Remark, Stash, count_lines, dialect,
    limits::{self, Budget, MAX_DEPTH, MAX_OBJECTS, MAX_RESPELLINGS},
    scalar::Scalar,
    tree::{Document, Key, Tree},
};

/// What starts the lines that `helm template` prints of an OCI chart.
pub const PULL_NOTICE_KEYS: [&str; 2] = ["Pulled", "Digest"];

/// The parts between `---` lines, each with its first line. kubectl cuts before it parses, so
/// `---#comment` separates too, and a broken part does not hide the errors of the next.
pub fn split(mut text: &str, mut line: usize) -> impl Iterator<Item = (usize, &str)> {
    std::iter::from_fn(move || {
        let (whole, first_line) = (text, line);
        let mut has_content = false;
        for row in whole.split_inclusive('\n') {
            let before = &whole[..whole.len() - text.len()];
            text = &text[row.len()..];
            line += 1;
            let after_dashes = row.strip_prefix("---").map(str::trim);
            if after_dashes.is_some_and(|rest| rest.is_empty() || rest.starts_with('#')) {
                return Some((first_line, before));
            }
            // What `helm template` says of an OCI chart. With several charts, it follows an object.
            if is_pull_notice(row) && (!has_content || ends_part(text)) {
                return Some((first_line, before));
            }
            has_content = has_content || !(row.trim().is_empty() || row.starts_with('#'));
        }
        (!whole.is_empty()).then_some((first_line, whole))
    })
}

fn is_pull_notice(row: &str) -> bool {
    let subject = row
        .strip_prefix("Pulled: ")
        .or(row.strip_prefix("Digest: sha"));
    subject.is_some_and(|subject| !subject.trim().contains(' '))
}

/// Whether no more of the document follows than a `Digest:` line.
fn ends_part(rest: &str) -> bool {
    let mut rows = rest
        .lines()
        .take(3)
        .filter(|row| !is_pull_notice(row) && !row.trim().is_empty());
    rest.starts_with("Digest: sha") && rows.next().is_none_or(|row| row.starts_with("---"))
}

/// The documents of one part: one, unless it has markers that kubectl does not cut at.
pub fn parse(
    part: &str,
    first_line: usize,
    budget: &mut Budget,
    stash: &mut Stash,
) -> Result<Vec<Document>, Remark> {
    let mut text = dialect::normalise(part)
        .map_err(|(offset, cause)| Remark::new(first_line + count_lines(&part[..offset]), cause))?;
    let line_of = |line_in_part: usize| first_line + line_in_part.saturating_sub(1);
    let (unspent, stashed) = (budget.clone(), stash.len());
    let mut respellings = 0;
    loop {
        let error = match feed(&text, line_of, budget, stash) {
            Ok(documents) => return Ok(documents),
            Err(Error::Content(error)) => return Err(error),
            Err(Error::Syntax(error)) => error,
        };
        match dialect::respell(&text, &error) {
            Some(respelt) if respellings < MAX_RESPELLINGS => text = respelt.into(),
            _ => {
                return Err(Remark::new(
                    line_of(error.marker().line()),
                    explain(&error, &text),
                ));
            }
        }
        respellings += 1;
        *budget = unspent.clone();
        stash.truncate(stashed);
    }
}

enum Error {
    Syntax(ScanError),
    Content(Remark),
}

fn feed(
    text: &str,
    line_of: impl Fn(usize) -> usize,
    budget: &mut Budget,
    stash: &mut Stash,
) -> Result<Vec<Document>, Error> {
    let options = granit_parser::options! {
        emit_comments: false,
        disallow_directives: true,
        bom_inside_document_as_content: true,
        flow_nesting_limit: MAX_DEPTH,
        block_nesting_limit: MAX_DEPTH,
    };
    let mut feed = Feed {
        tree: Tree::new(budget, stash),
        anchors: HashMap::new(),
        open_anchors: Vec::new(),
        documents: Vec::new(),
    };
    let mut open_brackets = 0_usize;
    for event in Parser::new_from_str_with_options(text, options) {
        let (event, span) = event.map_err(Error::Syntax)?;
        let line = line_of(span.start.line());
        match &event {
            Event::SequenceStart { style, .. } | Event::MappingStart { style, .. }
                if *style == StructureStyle::Flow || open_brackets > 0 =>
            {
                open_brackets += 1;
            }
            Event::SequenceEnd { .. } | Event::MappingEnd { .. } => {
                open_brackets = open_brackets.saturating_sub(1);
            }
            Event::Scalar {
                value,
                style: ScalarStyle::Plain { .. },
                ..
            } if open_brackets > 0 => {
                let rest = span.end.byte_offset().and_then(|end| text.get(end..));
                dialect::check_in_brackets(value, rest.unwrap_or_default())
                    .map_err(|cause| Error::Content(Remark::new(line, cause)))?;
            }
            _ => {}
        }
        feed.take(event, line)
            .map_err(|cause| Error::Content(Remark::new(line, cause)))?;
    }
    Ok(feed.documents)
}

fn explain(error: &ScanError, text: &str) -> String {
    let row_at = |line: usize| text.lines().nth(line.saturating_sub(1)).unwrap_or_default();
    let line = error.marker().line();
    let (above, row) = (row_at(line.saturating_sub(1)), row_at(line));
    let starts = |mark| {
        [above, row]
            .iter()
            .any(|row| row.trim_start().starts_with(mark))
    };
    let indentation = &row[..row.len() - row.trim_start().len()];
    let cause = match error.kind() {
        ErrorKind::RecursionLimitExceeded => return limits::too_deep(),
        ErrorKind::DirectiveDisallowed => {
            return "kubectl and earmark read no `%` directives: remove this line".to_owned();
        }
        // The parser's own message would show it.
        ErrorKind::UnexpectedCharacter { .. } => "a value cannot start with this character".into(),
        _ => error.info(),
    };
    let cure = if indentation.contains(|c| c != ' ') {
        "indent with plain spaces"
    } else if [above, row].iter().any(|row| row.contains('\u{a0}')) {
        "replace the no-break spaces (U+00A0) here or on the line above with plain ones"
    } else if starts("```") {
        "remove the Markdown fence"
    } else if text.trim_start().starts_with("//") || starts("//") {
        "a comment starts with `#`, not `//`"
    } else if row.contains("{{") {
        "render the template first, or quote the value"
    } else {
        "check the indentation, brackets and quotes here"
    };
    let column = error.marker().col() + 1;
    format!("this is not valid YAML ({cause}, at column {column}): {cure}")
}

struct Feed<'a> {
    tree: Tree<'a>,
    anchors: HashMap<usize, Value>,
    /// The anchor of each open list or map; 0 for none.
    open_anchors: Vec<usize>,
    documents: Vec<Document>,
}

impl Feed<'_> {
    fn take(&mut self, event: Event, line: usize) -> Result<(), String> {
        match event {
            Event::Scalar {
                value,
                style,
                anchor_id,
                tag,
                ..
            } => self.scalar(value, style, tag.as_deref(), anchor_id, line),
            Event::SequenceStart { anchor_id, .. } => {
                self.open_anchors.push(anchor_id);
                self.tree.open(Value::Array(Vec::new()), line)
            }
            Event::MappingStart { anchor_id, .. } => {
                self.open_anchors.push(anchor_id);
                self.tree.open(Value::Object(Map::new()), line)
            }
            Event::SequenceEnd { .. } | Event::MappingEnd { .. } => {
                let (value, line) = self.tree.close();
                let anchor = self.open_anchors.pop().unwrap_or_default();
                self.remember(anchor, &value)?;
                self.tree.put(value, line)
            }
            Event::Alias { anchor_id, .. } => self.alias(anchor_id, line),
            Event::DocumentEnd { .. } => {
                let document = self.tree.finish();
                self.anchors.clear();
                if !document.value.is_null() {
                    self.documents.push(document);
                }
                if self.documents.len() > MAX_OBJECTS {
                    return Err(limits::too_many_objects());
                }
                Ok(())
            }
            _ => Ok(()),
        }
    }

    fn scalar(
        &mut self,
        text: Cow<str>,
        style: ScalarStyle,
        tag: Option<&Tag>,
        anchor: usize,
        line: usize,
    ) -> Result<(), String> {
        let tag = tag.map(|tag| {
            tag.suffix_in_namespace("tag:yaml.org,2002:")
                .unwrap_or_default()
        });
        let is_plain = tag.is_none() && matches!(style, ScalarStyle::Plain { .. });
        if text == "<<" && (is_plain || tag.as_deref() == Some("merge")) && self.tree.wants_key() {
            return self.tree.key(Key::Merge, line);
        }
        let scalar = match tag {
            Some(tag) => Scalar::tagged(&tag, text)?,
            None if is_plain => Scalar::plain(text),
            None => Scalar::Text(text),
        };
        if anchor != 0 {
            self.remember(anchor, &scalar.clone().into_value()?)?;
        }
        if self.tree.wants_key() {
            self.tree.key(Key::Name(scalar.into_key()?), line)
        } else {
            self.tree.put(scalar.into_value()?, line)
        }
    }

    fn alias(&mut self, anchor: usize, line: usize) -> Result<(), String> {
        let value = self.anchors.get(&anchor);
        let value = value.ok_or("an alias cannot stand inside its own anchor: move it out")?;
        let value = self.tree.copy(value)?;
        if self.tree.wants_key() {
            self.tree
                .key(Key::Name(Scalar::of(value).into_key()?), line)
        } else {
            self.tree.put(value, line)
        }
    }

    fn remember(&mut self, anchor: usize, value: &Value) -> Result<(), String> {
        if anchor != 0 {
            self.anchors.insert(anchor, self.tree.copy(value)?);
        }
        Ok(())
    }
}
