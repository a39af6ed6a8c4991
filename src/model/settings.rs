//! Settings come in layers: defaults, what `install` stored, a file, variables, flags.

use std::{collections::BTreeMap, fmt, str::FromStr};

use serde::{Deserialize, Serialize};

use super::{GroupKind, check_label_key, check_namespace, links::Link, marks::CustomMark, names};

/// The settings in force. Each list adds to what is built in.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Settings {
    pub label_key: String,
    pub exempt_namespaces: Vec<String>,
    pub ignored_kinds: Vec<GroupKind>,
    /// Replaces the shipped paths of a kind. No paths: its templates are left alone.
    pub template_paths: BTreeMap<GroupKind, Vec<TemplatePath>>,
    /// User or group names.
    pub control_plane_identities: Vec<String>,
    /// Tried before the shipped ones.
    pub links: Vec<Link>,
    pub marks: Vec<CustomMark>,
}

impl Settings {
    pub fn is_exempt(&self, namespace: &str) -> bool {
        names::ALWAYS_EXEMPT_NAMESPACES.contains(&namespace)
            || self
                .exempt_namespaces
                .iter()
                .any(|exempt| exempt == namespace)
    }
}

impl Default for Settings {
    fn default() -> Self {
        SettingsLayer::default().resolve()
    }
}

/// What `bind cluster` has switched on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ClusterMode {
    pub auto: bool,
    /// Only together with `auto`.
    pub fallback: bool,
}

impl From<bool> for ClusterMode {
    fn from(auto: bool) -> Self {
        Self {
            auto,
            fallback: false,
        }
    }
}

/// What one source says. This is also the format of `--config` and of the stored settings.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct SettingsLayer {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub label_key: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exempt_namespaces: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ignored_kinds: Option<Vec<GroupKind>>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub template_paths: BTreeMap<GroupKind, Vec<TemplatePath>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub control_plane_identities: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub links: Option<Vec<Link>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub marks: Option<Vec<CustomMark>>,
}

impl SettingsLayer {
    /// This layer's values where it has any, else `lower`'s. Template paths merge by kind.
    pub fn over(self, mut lower: Self) -> Self {
        lower.template_paths.extend(self.template_paths);
        Self {
            label_key: self.label_key.or(lower.label_key),
            exempt_namespaces: self.exempt_namespaces.or(lower.exempt_namespaces),
            ignored_kinds: self.ignored_kinds.or(lower.ignored_kinds),
            template_paths: lower.template_paths,
            control_plane_identities: self
                .control_plane_identities
                .or(lower.control_plane_identities),
            links: self.links.or(lower.links),
            marks: self.marks.or(lower.marks),
        }
    }

    pub fn check(&self) -> Result<(), String> {
        if let Some(key) = &self.label_key {
            check_label_key(key)?;
            if [names::BIND_LABEL, names::AUTO_LABEL, names::RECORD_LABEL].contains(&key.as_str()) {
                return Err(format!(
                    "earmark uses the label {key} itself: choose another key"
                ));
            }
        }
        self.links.iter().flatten().try_for_each(Link::check)?;
        self.exempt_namespaces
            .iter()
            .flatten()
            .try_for_each(|name| check_namespace(name))
    }

    pub fn resolve(self) -> Settings {
        Settings {
            label_key: self
                .label_key
                .unwrap_or_else(|| names::DEFAULT_LABEL_KEY.to_owned()),
            exempt_namespaces: self.exempt_namespaces.unwrap_or_default(),
            ignored_kinds: self.ignored_kinds.unwrap_or_default(),
            template_paths: self.template_paths,
            control_plane_identities: self.control_plane_identities.unwrap_or_default(),
            links: self.links.unwrap_or_default(),
            marks: self.marks.unwrap_or_default(),
        }
    }
}

/// The way from an object's root to pod metadata, such as `spec.groups[*].template.metadata`.
/// The step `*` stands for every item of a list or value of a map.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct TemplatePath(Vec<String>);

impl TemplatePath {
    pub fn steps(&self) -> &[String] {
        &self.0
    }
}

impl FromStr for TemplatePath {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let steps: Vec<String> = text
            .replace("[*]", ".*")
            .split('.')
            .map(str::to_owned)
            .collect();
        let is_field = |step: &str| {
            !step.is_empty()
                && step
                    .chars()
                    .all(|c| c.is_ascii_alphanumeric() || "-_".contains(c))
        };
        let is_valid = matches!(steps.as_slice(), [first, .., last] if first == "spec" && is_field(last))
            && steps.iter().all(|step| step == "*" || is_field(step));
        if is_valid {
            return Ok(Self(steps));
        }
        Err(format!(
            "{text:?} is not a template path: write the fields from spec down to the pod's metadata, as in spec.groups[*].template.metadata"
        ))
    }
}

impl TryFrom<String> for TemplatePath {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<TemplatePath> for String {
    fn from(path: TemplatePath) -> Self {
        path.to_string()
    }
}

impl fmt::Display for TemplatePath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.join("."))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn layer(json: &str) -> SettingsLayer {
        serde_json::from_str(json).unwrap()
    }

    #[test]
    fn an_upper_layer_wins_and_template_paths_merge_by_kind() {
        let lower = layer(
            r#"{"labelKey":"a","exemptNamespaces":["x"],"templatePaths":{"A.x.io":["spec.a"],"B.x.io":["spec.b"]}}"#,
        );
        let upper = layer(r#"{"exemptNamespaces":[],"templatePaths":{"B.x.io":[]}}"#);
        assert_eq!(
            upper.over(lower),
            layer(
                r#"{"labelKey":"a","exemptNamespaces":[],"templatePaths":{"A.x.io":["spec.a"],"B.x.io":[]}}"#
            )
        );
    }

    #[test]
    fn template_paths_start_at_spec_and_end_at_a_field() {
        let path: TemplatePath = "spec.groups[*].template.metadata".parse().unwrap();
        assert_eq!(
            path.steps(),
            ["spec", "groups", "*", "template", "metadata"]
        );
        assert_eq!(path.to_string().parse(), Ok(path));
        for text in [
            "",
            "spec",
            "podMetadata",
            "spec..a",
            "spec.a.*",
            "spec.a[0].b",
        ] {
            assert!(text.parse::<TemplatePath>().is_err(), "{text}");
        }
    }
}
