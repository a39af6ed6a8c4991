//! The marks that an administrator adds.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

use super::{CUSTOM, Form, Key, Mark, Rank, row};
use crate::model::check_label_key;

/// A row from the settings: `KEY`, or `KEY+KEY`. The first key holds the application's name. The
/// second holds its namespace, which is otherwise the object's own. A key is a label's, or with
/// `annotation:` before it an annotation's.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct CustomMark(String);

impl CustomMark {
    pub(super) fn row(&self) -> Mark<'_> {
        let key = |text| match str::strip_prefix(text, "annotation:") {
            Some(key) => Key::Annotation(key),
            None => Key::Label(text),
        };
        let (name, form) = match self.0.split_once('+') {
            Some((name, namespace)) => (key(name), Form::WithNamespace(key(namespace))),
            None => (key(&self.0), Form::InOwnNamespace(key(&self.0))),
        };
        row(CUSTOM, Rank::BelowLabel, name, form)
    }
}

impl FromStr for CustomMark {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mark = Self(text.to_owned());
        for Key::Label(key) | Key::Annotation(key) | Key::LabelPrefix(key) in mark.row().keys() {
            check_label_key(key).map_err(|cause| {
                format!("{text:?} is not a mark: {cause}. Write NAME_KEY or NAME_KEY+NAMESPACE_KEY, as in example.com/app+annotation:example.com/namespace")
            })?;
        }
        Ok(mark)
    }
}

impl TryFrom<String> for CustomMark {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<CustomMark> for String {
    fn from(mark: CustomMark) -> Self {
        mark.0
    }
}

impl fmt::Display for CustomMark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
