//! Keeps Secrets' values out of free text: servers' messages, Events and containers' logs.
//!
//! The process [`learn`]s each Secret where it comes in: from a bundle, a revision, a Helm release or
//! the API server. Text passes through [`text`] where it leaves: in `cli::output`, and on its way
//! into the record. Objects' names are public, so a value that is also a name stays readable.

mod values;

use std::{
    borrow::Cow,
    collections::{HashMap, HashSet},
    ops::Range,
    sync::{LazyLock, Mutex, MutexGuard, PoisonError},
};

use base64::{
    alphabet::STANDARD,
    engine::{GeneralPurpose, GeneralPurposeConfig},
};
use serde_json::Value;

use self::values::{Values, is_secret_key, looks_generated, values_of};
use super::ObjectExt;

/// As lenient as the API server.
pub const BASE64: GeneralPurpose = GeneralPurpose::new(
    &STANDARD,
    GeneralPurposeConfig::new().with_decode_allow_trailing_bits(true),
);
pub const MASK: &str = "***";

/// So much base64 in a row may be a packed revision or release, whatever it seems to be.
const SHORTEST_BLOB: usize = 100;
const LONGEST_NAME: usize = 253;
/// These hold gzip, which is masked as a blob. The manifests inside are learnt when they are read.
const PACKED_TYPES: [&str; 2] = ["earmark.dev/revision", "helm.sh/release.v1"];
/// The fields of a JSON report that hold free text.
const TEXT_FIELDS: [&str; 6] = [
    "message", "error", "details", "causes", "output", "warnings",
];

static KNOWN: LazyLock<Mutex<Known>> = LazyLock::new(Mutex::default);

fn known() -> MutexGuard<'static, Known> {
    KNOWN.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Notes an object's names and, if it is a Secret, its values.
pub fn learn(object: &Value) {
    known().learn(object);
}

/// Notes a name that is no object's, such as an instance's ID.
pub fn learn_name(name: &str) {
    known().names.insert(name.to_owned());
}

pub fn knows_values() -> bool {
    !known().values.is_empty()
}

/// Free text, without the values of any Secret that has been learnt.
pub fn text(text: &str) -> Cow<'_, str> {
    known().scrub(text)
}

/// A field of a manifest, without those values. A plain word such as a database's name stays, since a
/// diff would be useless without it. So does base64, such as a CA's, which is no packed revision.
pub fn field(text: &str) -> Cow<'_, str> {
    known().scrub_field(text)
}

/// Scrubs the free text in a report, and leaves its keys, names and numbers alone.
pub fn report(report: &mut Value) {
    known().scrub_report(report, false);
}

/// The API server's answer to a write of this Secret. It is the likeliest text to quote a value, so
/// every run of every value is masked, also of a value that reads like prose.
pub fn answer(text: &str, secret: &Value) -> String {
    let mut is_hidden = Values::in_every_part(secret).find(text);
    // Go's JSON parser quotes the character that it stops at.
    for (at, lead) in text.match_indices("character '") {
        let start = at + lead.len();
        let length = text[start..].find("' ").unwrap_or(0);
        is_hidden[start..start + length].fill(true);
    }
    hide_blobs(text, &mut is_hidden);
    mask(text, &is_hidden, &known().names).into_owned()
}

/// A test for whether a text holds any part of a Secret's values.
pub fn quotes(secret: &Value) -> impl Fn(&str) -> bool + use<> {
    let values = Values::in_every_part(secret);
    move |text| values.find(text).contains(&true)
}

#[derive(Default)]
struct Known {
    values: Values,
    names: HashSet<String>,
    /// For each value that is one plain word, whether any key calls it a password or the like.
    words: HashMap<Vec<u8>, bool>,
}

impl Known {
    fn learn(&mut self, object: &Value) {
        let names = [object.text("/kind"), object.name(), object.namespace()];
        self.names.extend(names.map(str::to_owned));
        if object.group_kind().is_secret() && !PACKED_TYPES.contains(&object.text("/type")) {
            for (key, value) in values_of(object) {
                self.values.add(&value);
                if let Ok(word) = str::from_utf8(&value).map(str::trim)
                    && word
                        .chars()
                        .all(|c| c.is_ascii_alphanumeric() || "-._".contains(c))
                    && !looks_generated(word)
                {
                    *self.words.entry(word.into()).or_default() |= is_secret_key(key);
                }
            }
        }
    }

    fn scrub_field<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let is_hidden = (self.values).find_if(text, |value| self.words.get(value) != Some(&false));
        mask(text, &is_hidden, &self.names)
    }

    fn scrub<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let mut is_hidden = self.values.find(text);
        hide_blobs(text, &mut is_hidden);
        mask(text, &is_hidden, &self.names)
    }

    fn scrub_report(&self, value: &mut Value, is_text: bool) {
        match value {
            Value::String(text) if is_text => *text = self.scrub(text).into_owned(),
            Value::Array(items) => {
                for item in items {
                    self.scrub_report(item, is_text);
                }
            }
            Value::Object(fields) => {
                for (key, field) in fields {
                    self.scrub_report(field, TEXT_FIELDS.contains(&key.as_str()));
                }
            }
            _ => {}
        }
    }
}

/// Marks long runs of base64, and gzip in base64 of any length. A digest has only one letter case.
fn hide_blobs(text: &str, is_hidden: &mut [bool]) {
    let is_base64 = |byte: &u8| byte.is_ascii_alphanumeric() || b"+/".contains(byte);
    let mut at = 0;
    for run in text.as_bytes().split(|byte| !is_base64(byte)) {
        let is_blob = run.len() >= SHORTEST_BLOB
            && run.iter().any(u8::is_ascii_uppercase)
            && run.iter().any(u8::is_ascii_lowercase);
        if is_blob || run.starts_with(b"H4sI") {
            is_hidden[at..at + run.len()].fill(true);
        }
        at += run.len() + 1;
    }
}

fn mask<'a>(text: &'a str, is_hidden: &[bool], names: &HashSet<String>) -> Cow<'a, str> {
    if !is_hidden.contains(&true) {
        return text.into();
    }
    let mut masked = Vec::new();
    let mut at = 0;
    for stretch in is_hidden.chunk_by(|a, b| a == b) {
        let place = at..at + stretch.len();
        at = place.end;
        if stretch[0] && !is_in_name(text.as_bytes(), place.clone(), names) {
            masked.extend(MASK.bytes());
        } else {
            masked.extend(&text.as_bytes()[place]);
        }
    }
    String::from_utf8_lossy(&masked).into_owned().into()
}

/// Whether a place lies within a known name, alone or as in the Pod `postgres-0` of `postgres`.
fn is_in_name(text: &[u8], place: Range<usize>, names: &HashSet<String>) -> bool {
    let is_edge = |byte: Option<&u8>| !byte.is_some_and(u8::is_ascii_alphanumeric);
    let is_of_name = |byte: &&u8| byte.is_ascii_alphanumeric() || b"-.".contains(byte);
    let before = text[..place.start].iter().rev().take(LONGEST_NAME);
    let after = text[place.end..].iter().take(LONGEST_NAME);
    let first = place.start - before.take_while(is_of_name).count();
    let last = place.end + after.take_while(is_of_name).count();
    let mut starts = (first..=place.start).filter(|&at| is_edge(text[..at].last()));
    starts.any(|start| {
        let mut ends = (place.end..=last).filter(|&at| is_edge(text.get(at)));
        ends.any(|end| str::from_utf8(&text[start..end]).is_ok_and(|name| names.contains(name)))
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn secret(value: &str) -> Value {
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "postgres"}, "stringData": {"key": value}})
    }

    fn knowing(value: &str) -> Known {
        let mut known = Known::default();
        known.learn(&secret(value));
        known
    }

    #[test]
    #[rustfmt::skip]
    fn a_value_is_masked_in_each_form_that_it_travels_in() {
        let settings = "namespace: monitoring\ndb:\n  password: swordfish\n  key: k3yK3yk3y\n";
        for (value, text, expected) in [
            ("hunter2-hunter2", "postgres://app:hunter2-hunter2@db", "postgres://app:***@db"),
            ("hunter2-hunter2", "got aHVudGVyMi1odW50ZXIy", "got ***"),
            ("Zq8vK3mW7xTb5Rj2", "too weak: vK3mW7xT…", "too weak: ***…"),
            ("correct horse\n", "tried 'correct horse'", "tried '***'"),
            ("a\"b\\c d", r#"value "a\"b\\c d""#, r#"value "***""#),
            ("p@ss/word", "//app:p%40ss%2Fword@db", "//app:***@db"),
            ("пароль", "неверный пароль!", "неверный ***!"),
            ("mysql://app:swordfish@db/shop", "denied for swordfish", "denied for ***"),
            (settings, "swordfish, k3yK3yk3y", "***, ***"),
            ("DB_PASS=correct-horse\nA=b", "tried correct-horse", "tried ***"),
            ("SECRET_KEY=lowercaseonly\nA=b", "tried lowercaseonly", "tried ***"),
            ("[db]\npassword = Xk9&mP2;q@z", "tried Xk9&mP2;q@z", "tried ***"),
            ("db:\n  password: \"open sesame\"", "tried open sesame", "tried ***"),
            ("mysql://app:s3c%40r%21t@db", "tried s3c@r!t", "tried ***"),
            ("db:5432:shop:app:swordfish", "shop denies swordfish", "shop denies ***"),
            ("admin", "admin asked an administrator", "*** asked an administrator"),
            ("other", "data: H4sIAAAAAAAA/6pWykjNyclX", "data: ***"),
        ] {
            assert_eq!(knowing(value).scrub(text), expected, "{value}");
        }
    }

    #[test]
    fn names_and_plain_words_stay() {
        let digest = format!("app@sha512:{}", "0a".repeat(64));
        for (value, text) in [
            ("web", "Deployment shop/web"),
            ("true", "immutable must be true or false"),
            ("created", "3 created"),
            ("postgres", "StatefulSet shop/postgres: data-postgres-0"),
            ("Secret", "Secret shop/postgres"),
            ("namespace: monitoring\nkind: Deployment", "its namespace"),
            ("https://kubernetes.default.svc", "app.kubernetes.io/name"),
            ("other", &digest),
        ] {
            assert_eq!(knowing(value).scrub(text), text, "{value}");
        }
    }

    #[test]
    fn a_field_keeps_a_plain_word_unless_it_is_a_password() {
        let mut known = Known::default();
        let values =
            json!({"user": "mysql", "env": "staging", "dbPassword": "staging", "key": "k3yK3yk3y"});
        known.learn(&json!({"apiVersion": "v1", "kind": "Secret", "stringData": values}));
        assert_eq!(
            known.scrub_field("mysql:8 staging k3yK3yk3y"),
            "mysql:8 *** ***"
        );
    }

    #[test]
    fn a_long_value_or_any_blob_is_masked_whole() {
        let mut random = fastrand::Rng::with_seed(1);
        let long: String = (0..5000).map(|_| random.alphanumeric()).collect();
        assert_eq!(knowing("other").scrub(&format!("({long})")), "(***)");
        assert!(knowing(&long).scrub(&long[1001..1061]).len() < 2 * values::RUN + MASK.len());
    }

    #[test]
    fn a_report_keeps_its_structure() {
        let report = |text| {
            let object = json!({"name": "message", "action": "message", "message": text});
            json!({"objects": [object], "error": {"reason": "message", "details": [text]}})
        };
        let mut scrubbed = report("a message");
        knowing("message").scrub_report(&mut scrubbed, false);
        assert_eq!(scrubbed, report("a ***"));
    }

    #[test]
    fn the_answer_to_a_write_keeps_no_part_of_a_value() {
        let text = "'rrect hor' is weak: invalid character 'c' looking";
        assert_eq!(
            answer(text, &secret("correct horse")),
            "'***' is weak: invalid character '***' looking"
        );
    }
}
