//! The CEL that picks out objects with a mark or a link, made from their tables. It walks an
//! object's labels and annotations once, so a longer table costs the API server nothing more.

use std::collections::BTreeSet;

use serde_json::json;

use super::conditions::KIND;
use crate::model::{
    Settings,
    links::{self, ANY_VALUE, Place},
    marks::{self, Key, Mark},
};

#[derive(Default)]
pub struct Keys<'a> {
    labels: MapKeys<'a>,
    annotations: MapKeys<'a>,
    kinds: BTreeSet<&'a str>,
}

/// What to look for in one map.
#[derive(Default)]
struct MapKeys<'a> {
    keys: BTreeSet<&'a str>,
    /// Keys that count only with this value.
    pairs: BTreeSet<(&'a str, &'a str)>,
    prefixes: BTreeSet<&'a str>,
    /// Keys that are part of a mark's ID, but make no mark alone.
    parts: BTreeSet<&'a str>,
}

impl<'a> Keys<'a> {
    pub fn label(mut self, key: &'a str) -> Self {
        self.labels.keys.insert(key);
        self
    }

    pub fn marks(self, settings: &'a Settings) -> Self {
        marks::table(settings).fold(self, Self::mark)
    }

    pub fn marks_at_cluster_scope(self, settings: &'a Settings) -> Self {
        let rows = marks::table(settings).filter(Mark::holds_at_cluster_scope);
        rows.fold(self, Self::mark)
    }

    /// Takes the most telling test of each row.
    pub fn links(mut self, settings: &'a Settings) -> Self {
        for link in links::all(&settings.links) {
            match (link.with_labels.first_key_value(), &link.name) {
                (Some((key, value)), _) => {
                    let value = Some(value.as_str()).filter(|value| *value != ANY_VALUE);
                    self.labels.add(key, value);
                }
                (None, Place::Label(key)) => self.labels.add(key, None),
                (None, Place::Annotation(key)) => self.annotations.add(key, None),
                (None, _) => (self.kinds).extend(link.kinds.iter().map(|own| own.kind.as_str())),
            }
        }
        self
    }

    fn mark(mut self, mark: Mark<'a>) -> Self {
        if !mark.gives_an_id() {
            return self;
        }
        match mark.key {
            Key::Label(key) => self.labels.add(key, mark.value),
            Key::Annotation(key) => self.annotations.add(key, mark.value),
            Key::LabelPrefix(prefix) => self.labels.prefixes.extend([prefix]),
        }
        for key in mark.keys().into_iter().skip(1) {
            match key {
                Key::Label(key) => self.labels.parts.extend([key]),
                Key::Annotation(key) => self.annotations.parts.extend([key]),
                Key::LabelPrefix(_) => {}
            }
        }
        self
    }

    /// Whether `object` or `oldObject` has any of them.
    pub fn are_on(&self, object: &str) -> String {
        let mut tests = Vec::new();
        for (field, keys) in self.maps() {
            let map = format!("{object}.metadata.{field}");
            tests.push(format!(
                "has({map}) && {map}.exists(k, {})",
                keys.test(&map)
            ));
        }
        if !self.kinds.is_empty() {
            tests.push(format!("{KIND} in {}", json!(self.kinds)));
        }
        tests.join(" || ")
    }

    /// Whether an update adds one of them, or changes what it says.
    pub fn are_new(&self) -> String {
        let changes = self.maps().map(|(field, keys)| {
            let map = format!("object.metadata.{field}");
            format!(
                "has({map}) && {map}.exists(k, ({} || k in {}) && oldObject.metadata.?{field}[?k] != optional.of({map}[k]))",
                keys.test(&map),
                json!(keys.parts)
            )
        });
        format!("({}) && ({})", self.are_on("object"), changes.join(" || "))
    }

    fn maps(&self) -> [(&'static str, &MapKeys<'a>); 2] {
        [("labels", &self.labels), ("annotations", &self.annotations)]
    }
}

impl<'a> MapKeys<'a> {
    fn add(&mut self, key: &'a str, value: Option<&'a str>) {
        match value {
            Some(value) => self.pairs.extend([(key, value)]),
            None => self.keys.extend([key]),
        }
    }

    /// Whether the key `k` of `map` is one of them. JSON's strings and lists are CEL's too.
    fn test(&self, map: &str) -> String {
        let mut tests = vec![format!("k in {}", json!(self.keys))];
        if !self.pairs.is_empty() {
            let keys: BTreeSet<_> = self.pairs.iter().map(|(key, _)| key).collect();
            let pairs = self.pairs.iter();
            let pairs: Vec<_> = pairs.map(|(key, value)| format!("{key}={value}")).collect();
            let (keys, pairs) = (json!(keys), json!(pairs));
            tests.push(format!("k in {keys} && k + '=' + {map}[k] in {pairs}"));
        }
        for prefix in &self.prefixes {
            tests.push(format!("k.startsWith({})", json!(prefix)));
        }
        tests.join(" || ")
    }
}
