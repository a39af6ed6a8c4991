//! Rules for widely used kinds, where the conventions are not enough. They are in `kinds.yaml`.

use std::sync::LazyLock;

use serde::Deserialize;
use serde_json::Value;

use crate::{
    health::{Health, State, expression::Expression, is_stale, reason},
    model::ObjectExt,
};

/// Each list is met by any one of its expressions.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Rule {
    group: String,
    kinds: Vec<String>,
    /// No controller reports on it, so it is ready.
    #[serde(default)]
    passive: Vec<Test>,
    /// It has failed.
    #[serde(default)]
    failed: Vec<Test>,
    /// It is ready, whatever the conventions say.
    #[serde(default)]
    ready: Vec<Test>,
    /// It is not ready before this, and so not while its controller has written nothing.
    #[serde(default)]
    needs: Vec<Test>,
}

#[derive(Deserialize)]
#[serde(try_from = "String")]
struct Test(String, Expression);

impl TryFrom<String> for Test {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse().map(|expression| Self(text, expression))
    }
}

static RULES: LazyLock<Vec<Rule>> = LazyLock::new(|| {
    serde_saphyr::from_str(include_str!("kinds.yaml")).expect("a test reads the same rules")
});

pub(super) fn apply(object: &Value, by_conventions: Health) -> Health {
    let kind = object.group_kind();
    let is_for_it = |rule: &&Rule| rule.group == kind.group && rule.kinds.contains(&kind.kind);
    let Some(rule) = RULES.iter().find(is_for_it) else {
        return by_conventions;
    };
    let any_holds = |tests: &[Test]| tests.iter().any(|test| test.1.holds(object));
    if any_holds(&rule.passive) {
        return State::Ready.because("");
    }
    if is_stale(object, &object["status"]) {
        return by_conventions;
    }
    let is_ready = by_conventions.state == State::Ready;
    if let Some(Test(text, _)) = rule
        .failed
        .iter()
        .find(|test| test.1.holds_anywhere(object))
    {
        return State::Failed.because(if is_ready {
            format!("{text} {}", reason(&object["status"]))
                .trim()
                .to_owned()
        } else {
            by_conventions.message
        });
    }
    match rule.needs.first() {
        _ if any_holds(&rule.ready) && !is_ready => State::Ready.because(""),
        Some(Test(text, needed))
            if is_ready && !any_holds(&rule.ready) && !any_holds(&rule.needs) =>
        {
            let found = needed.found(object).map(|found| format!("; {found}"));
            State::Progressing.because(format!("waiting for {text}{}", found.unwrap_or_default()))
        }
        _ => by_conventions,
    }
}
