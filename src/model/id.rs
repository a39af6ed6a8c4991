use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

use super::{
    hex_digest,
    names::{CLAIM_MANAGER_PREFIX, FALLBACK_PREFIX},
};

const MAX_LABEL_LENGTH: usize = 63;
const HASH_LENGTH: usize = 10;
const MAX_PREFIX_LENGTH: usize = 253;

/// An instance's ID: any label value that is not empty.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct InstanceId(String);

impl InstanceId {
    /// An ID that no other instance has, with 62 random bits. It is valid as a name too.
    pub fn generate() -> Self {
        let mut random = fastrand::Rng::with_seed(std::hash::BuildHasher::hash_one(
            &std::hash::RandomState::new(),
            0,
        ));
        Self(
            "i-".chars()
                .chain((0..12).map(|_| random.digit(36)))
                .collect(),
        )
    }

    /// The ID for a name of any length. Stored labels depend on this, so it may never change.
    pub fn shortened(name: String) -> Option<Self> {
        if name.len() <= MAX_LABEL_LENGTH {
            return name.try_into().ok();
        }
        let start = name.get(..MAX_LABEL_LENGTH - HASH_LENGTH - 1)?;
        let hash = hex_digest(name.as_bytes(), HASH_LENGTH);
        format!("{start}-{hash}").try_into().ok()
    }

    /// The ID of all in a namespace that nothing else attributes.
    pub fn fallback(namespace: &str) -> Option<Self> {
        Self::shortened(format!("{FALLBACK_PREFIX}{namespace}"))
    }

    pub fn is_fallback(&self) -> bool {
        self.0.starts_with(FALLBACK_PREFIX)
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The field manager that claims this instance.
    pub fn field_manager(&self) -> String {
        format!("{CLAIM_MANAGER_PREFIX}{}", self.0)
    }
}

impl TryFrom<String> for InstanceId {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        match check_name(&text) {
            Ok(()) => Ok(Self(text)),
            Err(cause) => Err(format!("{text:?} is not a valid instance ID: {cause}")),
        }
    }
}

impl FromStr for InstanceId {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        text.to_owned().try_into()
    }
}

impl fmt::Display for InstanceId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

fn check_name(text: &str) -> Result<(), &'static str> {
    let alphanumeric = |c: char| c.is_ascii_alphanumeric();
    if text.is_empty() {
        Err("it is empty")
    } else if !text.chars().all(|c| alphanumeric(c) || "-_.".contains(c)) {
        Err("it may hold only ASCII letters, digits, '-', '_' and '.'")
    } else if text.len() > MAX_LABEL_LENGTH {
        Err("it is longer than 63 characters")
    } else if !text.starts_with(alphanumeric) || !text.ends_with(alphanumeric) {
        Err("it must start and end with a letter or digit")
    } else {
        Ok(())
    }
}

fn is_dns_label(text: &str) -> bool {
    check_name(text).is_ok() && !text.contains(|c: char| c.is_ascii_uppercase() || "_.".contains(c))
}

pub fn check_label_value(text: &str) -> Result<(), String> {
    if text.is_empty() {
        return Ok(());
    }
    check_name(text).map_err(|cause| format!("{text:?} is not a valid label value: {cause}"))
}

/// Annotation keys follow the same rule.
pub fn check_label_key(text: &str) -> Result<(), String> {
    let checked = match text.split_once('/') {
        None => check_name(text),
        Some((prefix, name))
            if prefix.len() <= MAX_PREFIX_LENGTH && prefix.split('.').all(is_dns_label) =>
        {
            check_name(name)
        }
        Some(_) => Err("the part before '/' must be a lower-case DNS name"),
    };
    checked.map_err(|cause| format!("{text:?} is not a valid key: {cause}"))
}

pub fn check_namespace(text: &str) -> Result<(), String> {
    if is_dns_label(text) {
        return Ok(());
    }
    Err(format!(
        "{text:?} is not a valid namespace: use up to 63 lower-case letters, digits and inner '-'"
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_label_value_but_the_empty_one_is_an_id() {
        for id in ["web-1", "brave_turing", "A.b", "7", &"x".repeat(63)] {
            assert_eq!(id.parse::<InstanceId>().unwrap().as_str(), id);
        }
        for (id, cause) in [
            ("", "empty"),
            (&"x".repeat(64), "longer than 63"),
            ("a b", "may hold only"),
            ("é", "may hold only"),
            ("a,b=c", "may hold only"),
            ("-a", "start and end"),
            ("a.", "start and end"),
        ] {
            assert!(
                id.parse::<InstanceId>().unwrap_err().contains(cause),
                "{id}"
            );
        }
    }

    #[test]
    fn keys_and_namespaces_follow_kubernetes() {
        for key in ["app", "a.b/C_d", "k8splugin.io/rb-instance-id"] {
            assert_eq!(check_label_key(key), Ok(()));
        }
        for key in ["", "/a", "a/", "A.b/c", "a/b/c", "a'b", "a..b/c"] {
            assert!(check_label_key(key).is_err(), "{key}");
        }
        assert_eq!(check_namespace("team-1"), Ok(()));
        for namespace in ["", "a.b", "A", "a_b", "../x"] {
            assert!(check_namespace(namespace).is_err(), "{namespace}");
        }
    }
}
