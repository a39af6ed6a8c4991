//! Keeps manifests' values out of the record, which more people can read than can read the objects.

use serde_json::Value;

use crate::model::{
    ObjectExt, Packed, printable,
    scrub::{self, MASK},
    split_quoted_value,
};

const LONGEST_MESSAGE: usize = 2000;
/// Shorter values would only garble a message.
const SHORTEST_VALUE: usize = 4;
/// What the API server writes before a value.
const LEADS: [&str; 5] = [
    "Invalid value: ",
    "Unsupported value: ",
    "Duplicate value: ",
    "Not found: ",
    ", got ",
];

/// A message about these manifests, with its fields and causes and without their values or any
/// Secret's.
pub fn without_values(message: &str, manifests: &[&Packed]) -> String {
    let mut text = scrub::text(message).into_owned();
    for lead in LEADS {
        let (mut kept, mut rest) = (String::new(), text.as_str());
        while let Some((before, after)) = rest.split_once(lead) {
            let (value, after) = split_quoted_value(after);
            // A value that was too long to show has been left out already.
            let is_value = !value.starts_with(char::is_alphabetic)
                || !value.contains(' ')
                || value.ends_with('}');
            kept.extend([before, lead, if is_value { MASK } else { value }]);
            rest = after;
        }
        text = kept + rest;
    }
    let mut values = Vec::new();
    for manifest in manifests {
        let manifest = &manifest.open();
        let names = ["/kind", "/metadata/name", "/metadata/namespace"].map(|at| manifest.text(at));
        let mut own = Vec::new();
        collect(manifest, &mut own);
        own.retain(|value| !names.contains(value));
        let own = own.into_iter().map(printable);
        values.extend(
            own.filter(|value| text.contains(&**value))
                .map(String::from),
        );
    }
    values.sort_by_key(|value| std::cmp::Reverse(value.len()));
    for value in values {
        text = mask_word(&text, &value);
    }
    text.chars().take(LONGEST_MESSAGE).collect()
}

fn collect<'a>(value: &'a Value, texts: &mut Vec<&'a str>) {
    match value {
        Value::String(text) => {
            texts.extend(text.lines().filter(|line| line.len() >= SHORTEST_VALUE))
        }
        Value::Array(items) => items.iter().for_each(|item| collect(item, texts)),
        Value::Object(map) => map.values().for_each(|item| collect(item, texts)),
        _ => {}
    }
}

/// Leaves it where it is part of a longer word, or of a field's path.
fn mask_word(text: &str, word: &str) -> String {
    let (mut masked, mut from) = (String::new(), 0);
    for (at, _) in text.match_indices(word) {
        let is_inside = text[..at].ends_with(|c: char| c.is_alphanumeric() || c == '.')
            || text[at + word.len()..].starts_with(char::is_alphanumeric);
        if !is_inside {
            masked.extend([&text[from..at], MASK]);
            from = at + word.len();
        }
    }
    masked + &text[from..]
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_field_and_the_cause_stay() {
        let job = json!({"kind": "Job", "metadata": {"name": "migrate"}, "spec": {"env": ["hunter2", "template"]}});
        for (message, expected) in [
            (
                r#"Job migrate: spec.template: Invalid value: "old: one": too long"#,
                "Job migrate: spec.template: Invalid value: ***: too long",
            ),
            (
                "spec: Invalid value: field is immutable",
                "spec: Invalid value: field is immutable",
            ),
            ("denied: hunter2 is weak", "denied: *** is weak"),
            (
                ".spec.a: expected string, got &value{Value:1234}",
                ".spec.a: expected string, got ***",
            ),
        ] {
            assert_eq!(without_values(message, &[&Packed::from(&job)]), expected);
        }
    }
}
