//! The forms in which a Secret's value may turn up in a text, and the search for them.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    ops::Range,
};

use base64::Engine;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde_json::Value;

use super::BASE64;
use crate::model::printable;

/// A shorter value would only garble a message, and give itself away by doing so.
const SHORTEST_VALUE: usize = 4;
/// A line of a file, such as `done` in a script, is more often harmless than a whole value is.
const SHORTEST_LINE: usize = 8;
/// Of a generated value, each run of this many bytes is masked, so that a part of it is masked too.
pub const RUN: usize = 6;
/// A longer value is indexed more sparsely, and not in its escaped forms.
const LONGEST_PASSWORD: usize = 256;
const URL_ESCAPED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'.')
    .remove(b'_')
    .remove(b'~');
/// Switches, and the words that reports are made of.
const PUBLIC_WORDS: &str = "true false null none http https enabled disabled created configured unchanged \
    pruned deleted kept skipped failed ready progressing terminating missing";
/// In a file of settings, what follows a key that ends so is a secret by itself.
const SECRET_KEYS: &str =
    "password passwd pass passphrase pwd secret token apikey secretkey accesskey privatekey";

/// A Secret's keys and values, decoded. One in `data` that is not base64 counts as it is written.
pub fn values_of(secret: &Value) -> impl Iterator<Item = (&str, Vec<u8>)> {
    let texts = |field| {
        let values = secret[field].as_object().into_iter().flatten();
        values.filter_map(|(key, value)| Some((&**key, value.as_str()?)))
    };
    let decoded = texts("data").map(|(key, text)| {
        let bytes = BASE64.decode(text.replace(['\r', '\n'], ""));
        (key, bytes.unwrap_or_else(|_| text.into()))
    });
    decoded.chain(texts("stringData").map(|(key, text)| (key, text.into())))
}

/// What to look for. A search costs by the length of the text, however much is known.
#[derive(Default)]
pub struct Values {
    /// Texts that are masked where all of one appears.
    whole: HashSet<Vec<u8>>,
    /// The lengths of those texts, by their first bytes.
    lengths: HashMap<[u8; SHORTEST_VALUE], BTreeSet<usize>>,
    runs: HashSet<[u8; RUN]>,
}

impl Values {
    pub fn in_every_part(secret: &Value) -> Self {
        let mut values = Self::default();
        for (_, value) in values_of(secret) {
            values.add(&value);
            let text = String::from_utf8_lossy(&value);
            for line in text.lines().map(str::trim).filter(|line| !is_public(line)) {
                values.add_whole(line);
                values.add_runs(line);
            }
        }
        values
    }

    /// A value may be a whole file of settings. Masking each of its words would garble messages, so
    /// only those count by themselves that look generated or stand where a password does.
    pub fn add(&mut self, value: &[u8]) {
        let text = String::from_utf8_lossy(value);
        let text = text.trim();
        if text.len() < SHORTEST_VALUE || is_public(text) {
            return;
        }
        let encoded = BASE64.encode(value);
        if self.whole.contains(encoded.as_bytes()) {
            return;
        }
        self.add_whole(&encoded);
        self.add_runs(&encoded);
        self.add_whole(text);
        if text.len() <= LONGEST_PASSWORD {
            let quoted = Value::from(text).to_string();
            self.add_whole(&quoted[1..quoted.len() - 1]);
            self.add_whole(&printable(text));
            self.add_whole(&utf8_percent_encode(text, URL_ESCAPED).to_string());
        }
        for line in text.lines().map(str::trim) {
            if line.len() >= SHORTEST_LINE {
                self.add_whole(line);
            }
            self.add_words(line);
            self.add_passwords(line);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.whole.is_empty()
    }

    fn add_words(&mut self, line: &str) {
        let is_separator = |c: char| c.is_whitespace() || "\"':=@,;&?<>(){}[]".contains(c);
        let mut follows_secret_key = false;
        for word in line.split(is_separator).filter(|word| !word.is_empty()) {
            if follows_secret_key || looks_generated(word) {
                self.add_whole(word);
            }
            let parts = word.split(['-', '_', '.', '/']);
            for part in parts.filter(|part| looks_generated(part)) {
                self.add_runs(part);
            }
            follows_secret_key = is_secret_key(word);
        }
    }

    /// A password may hold blanks and punctuation, so only its place in a line shows where it ends.
    fn add_passwords(&mut self, line: &str) {
        let is_wrapping = |c: char| c.is_whitespace() || "\"',;".contains(c);
        if let Some((key, value)) = line.split_once([':', '='])
            && is_secret_key(key.trim_matches(is_wrapping))
        {
            self.add_whole(value.trim_matches(is_wrapping));
        }
        // As in `postgres://app:password@db`.
        for address in line.split("://").skip(1) {
            let login = address.split_once('@').map_or("", |(login, _)| login);
            let password = login.split_once(':').map_or("", |(_, password)| password);
            self.add_whole(password);
            self.add_whole(&percent_decode_str(password).decode_utf8_lossy());
        }
        // As in `.pgpass`.
        if let [_, port, _, _, password] = Vec::from_iter(line.splitn(5, ':'))[..]
            && (port == "*" || port.parse::<u16>().is_ok())
        {
            self.add_whole(password);
        }
    }

    fn add_whole(&mut self, text: &str) {
        if let Some(start) = text.as_bytes().first_chunk()
            && !is_public(text)
        {
            self.lengths.entry(*start).or_default().insert(text.len());
            self.whole.insert(text.into());
        }
    }

    fn add_runs(&mut self, text: &str) {
        let step = if text.len() > LONGEST_PASSWORD {
            RUN
        } else {
            1
        };
        let runs = text.as_bytes().array_windows::<RUN>().step_by(step);
        self.runs.extend(runs);
    }

    /// For each byte of a text, whether it is part of a value.
    pub fn find(&self, text: &str) -> Vec<bool> {
        self.find_if(text, |_| true)
    }

    pub fn find_if(&self, text: &str, counts: impl Fn(&[u8]) -> bool) -> Vec<bool> {
        let bytes = text.as_bytes();
        let mut is_hidden = vec![false; bytes.len()];
        if self.whole.is_empty() {
            return is_hidden;
        }
        for (at, run) in bytes.array_windows::<RUN>().enumerate() {
            if self.runs.contains(run) {
                is_hidden[at..at + RUN].fill(true);
            }
        }
        for (at, start) in bytes.array_windows::<SHORTEST_VALUE>().enumerate() {
            for length in self.lengths.get(start).into_iter().flatten() {
                let Some(found) = bytes.get(at..at + length) else {
                    break;
                };
                if self.whole.contains(found)
                    && counts(found)
                    && !is_inside_word(bytes, at..at + length)
                {
                    is_hidden[at..at + length].fill(true);
                }
            }
        }
        is_hidden
    }
}

pub fn is_secret_key(word: &str) -> bool {
    let key = word.to_ascii_lowercase().replace(['_', '-'], "");
    SECRET_KEYS.split(' ').any(|end| key.ends_with(end))
}

fn is_public(text: &str) -> bool {
    (PUBLIC_WORDS.split(' ')).any(|word| word.eq_ignore_ascii_case(text))
}

/// Letters with digits, or with more capitals than a name such as `ServiceAccountToken` has.
pub fn looks_generated(word: &str) -> bool {
    let count = |is_counted: fn(&u8) -> bool| word.bytes().filter(is_counted).count();
    let has_digits = count(u8::is_ascii_digit) > 0 && count(u8::is_ascii_alphabetic) > 0;
    let has_mixed_case =
        count(u8::is_ascii_uppercase) * 4 > word.len() && count(u8::is_ascii_lowercase) > 0;
    word.len() > RUN && (has_digits || has_mixed_case)
}

/// Whether a short value only happens to be there, as `admin` is in `administrator`.
fn is_inside_word(text: &[u8], place: Range<usize>) -> bool {
    let neighbours = [text[..place.start].last(), text.get(place.end)];
    place.len() < SHORTEST_LINE && (neighbours.into_iter().flatten()).any(u8::is_ascii_alphanumeric)
}
