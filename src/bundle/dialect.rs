//! kubectl reads YAML 1.1, and the parser 1.2. This respells what only the first allows.

use std::borrow::Cow;

use serde_saphyr::granit_parser::{ErrorKind, ScanError};

/// Line ends and control characters. An error has the offset of the character at fault.
pub fn normalise(part: &str) -> Result<Cow<'_, str>, (usize, String)> {
    let mut has_next_line = false;
    let is_unusual = |c: char| !matches!(c, ' '..='~' | '\n' | '\r' | '\t' | '\u{a0}'..='\u{2027}');
    for (offset, found) in part.match_indices(is_unusual) {
        let (before, after) = (&part[..offset], &part[offset + found.len()..]);
        let c = found.chars().next().unwrap_or_default();
        let is_refused = match c {
            '\u{85}' => {
                has_next_line = true;
                false
            }
            // These end a line in 1.1 only, so the two differ on the white space around them.
            '\u{2028}' | '\u{2029}' => {
                before.ends_with([' ', '\t', '\n']) || after.starts_with([' ', '\t', '\r', '\n'])
            }
            _ => c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}'),
        };
        if is_refused {
            let code = u32::from(c);
            let cure = match c {
                '\0' => "save the file as UTF-8".to_owned(),
                _ => format!("remove it, or write \\u{code:04x} inside double quotes"),
            };
            let cause = format!("the control character U+{code:04X} cannot stand here: {cure}");
            return Err((offset, cause));
        }
    }
    let mut text = Cow::Borrowed(part);
    if has_next_line {
        text = text.replace('\u{85}', "\n").into();
    }
    if !text.ends_with('\n') {
        text.to_mut().push('\n');
    }
    Ok(text)
}

/// The text with the spot that the parser stopped at respelt, if kubectl reads that spot.
pub fn respell(text: &str, error: &ScanError) -> Option<String> {
    let (before, rest) = text.split_at_checked(error.marker().byte_offset()?)?;
    Some(match (error.kind(), rest.chars().next()?) {
        // `"a"#comment`, and a block scalar's sign that is indented no more than its key.
        (ErrorKind::CommentNotSeparated, '#') | (ErrorKind::SimpleKeyExpected, '|' | '>') => {
            format!("{before} {rest}")
        }
        // `[cat, -]`
        (ErrorKind::PlainScalarStartsWithDashFlowIndicator, '-') => {
            format!("{before}'-'{}", &rest[1..])
        }
        (ErrorKind::UnknownQuotedScalarEscape, '"') => {
            format!("{before}{}", unescape_apostrophes(rest)?)
        }
        _ => return None,
    })
}

/// Refuses an unquoted word inside brackets that both versions read, and read differently: `[a:]`
/// is the text `a:` in 1.1 and a key in 1.2, and `[?a]` a key in 1.1 and the text `?a` in 1.2.
pub fn check_in_brackets(word: &str, rest: &str) -> Result<(), &'static str> {
    if word.starts_with('?') {
        return Err("inside brackets, a word that starts with `?` is ambiguous: put it in quotes");
    }
    if [":,", ":]", ":}"].iter().any(|end| rest.starts_with(end)) {
        return Err(
            "inside brackets, a word that ends with `:` is ambiguous: put it in quotes, or give the key a value",
        );
    }
    Ok(())
}

/// Turns `\'` into `'` in the double-quoted scalar that `text` starts with. `None` if it has none.
fn unescape_apostrophes(text: &str) -> Option<String> {
    let mut chars = text[1..].chars();
    let mut respelt = String::from('"');
    loop {
        match chars.next()? {
            '"' => break,
            '\\' => match chars.next()? {
                '\'' => respelt.push('\''),
                escaped => respelt.extend(['\\', escaped]),
            },
            c => respelt.push(c),
        }
    }
    respelt.extend(["\"", chars.as_str()]);
    (respelt.len() < text.len()).then_some(respelt)
}
