//! What Helm's and Argo CD's annotations say of a hook. Where an object has both, Helm's count:
//! charts add Argo CD's to change what that does with them.

use serde_json::Value;

use crate::{
    model::{Live, ObjectExt, ObjectRef, Trait, record::Entry},
    plan::options::Command,
};

const HELM_EVENTS: &str = "helm.sh/hook";
const HELM_WEIGHT: &str = "helm.sh/hook-weight";
const HELM_POLICY: &str = "helm.sh/hook-delete-policy";
const ARGO_EVENTS: &str = "argocd.argoproj.io/hook";
const ARGO_POLICY: &str = "argocd.argoproj.io/hook-delete-policy";
pub const SYNC_WAVE: &str = "argocd.argoproj.io/sync-wave";
/// As many characters as Kubernetes adds to a `generateName`.
pub const SUFFIX_LENGTH: usize = 5;

/// What a run is, to a hook.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Occasion {
    Install,
    Upgrade,
    Rollback,
    Delete,
    Test,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum When {
    Before,
    During,
    After,
    OnFailure,
}

use Occasion::*;

const SYNC: &[Occasion] = &[Install, Upgrade, Rollback];
/// Helm's events are in lower case, and Argo CD's are not.
const EVENTS: [(&str, &[Occasion], When); 15] = [
    ("pre-install", &[Install], When::Before),
    ("post-install", &[Install], When::After),
    ("pre-upgrade", &[Upgrade], When::Before),
    ("post-upgrade", &[Upgrade], When::After),
    ("pre-rollback", &[Rollback], When::Before),
    ("post-rollback", &[Rollback], When::After),
    ("pre-delete", &[Delete], When::Before),
    ("post-delete", &[Delete], When::After),
    ("test", &[Test], When::Before),
    ("PreSync", SYNC, When::Before),
    ("Sync", SYNC, When::During),
    ("PostSync", SYNC, When::After),
    ("SyncFail", SYNC, When::OnFailure),
    ("PreDelete", &[Delete], When::Before),
    ("PostDelete", &[Delete], When::After),
];

/// When a hook's object is deleted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Policy {
    pub before_creation: bool,
    pub on_success: bool,
    pub on_failure: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Hook {
    /// Positions in [`EVENTS`].
    events: Vec<usize>,
    pub weight: i64,
    pub policy: Policy,
    pub is_argo: bool,
}

/// A hook on one event of a run.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HookRun {
    pub hook: Hook,
    pub event: &'static str,
    pub when: When,
    /// The position of its state in the plan.
    pub state: usize,
    /// A plain object has its name, so no policy removes it.
    pub is_twin: bool,
    /// It has `generateName`.
    pub is_generated: bool,
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(',').map(str::trim)
}

/// Whether Argo CD's annotation says never to apply it.
pub fn is_skipped(object: &Value) -> bool {
    object.annotation(HELM_EVENTS).is_none()
        && object
            .annotation(ARGO_EVENTS)
            .is_some_and(|events| words(events).any(|event| event == "Skip"))
}

/// Whether an entry is what a `generateName` hook made on some run.
pub fn is_made_by(entry: &Entry, hook: &ObjectRef) -> bool {
    let made = &entry.object;
    entry.hook
        && (&made.kind, &made.namespace) == (&hook.kind, &hook.namespace)
        && made.name.len() > SUFFIX_LENGTH
        && made.name.get(..made.name.len() - SUFFIX_LENGTH) == Some(stem(&hook.name))
}

/// As much of a `generateName` as Kubernetes uses.
pub fn stem(generate_name: &str) -> &str {
    generate_name
        .get(..63 - SUFFIX_LENGTH)
        .unwrap_or(generate_name)
}

impl Hook {
    /// `None` for a plain object. An event that is not known never comes.
    pub fn of(object: &Value) -> Option<Self> {
        let (named, is_argo) = match object.annotation(HELM_EVENTS) {
            Some(events) => (
                events.to_ascii_lowercase().replace("test-success", "test"),
                false,
            ),
            None => (object.annotation(ARGO_EVENTS)?.to_owned(), true),
        };
        let is_named = |at: &usize| words(&named).any(|event| event == EVENTS[*at].0);
        let events: Vec<_> = (0..EVENTS.len()).filter(is_named).collect();
        // Helm 2's way to ship a CRD, and a word that Argo CD passes over.
        if events.is_empty() && (is_argo || named.contains("crd-install")) {
            return None;
        }
        let own = |argo, helm| {
            object
                .annotation(argo)
                .filter(|_| is_argo)
                .or(object.annotation(helm))
        };
        let policies = own(ARGO_POLICY, HELM_POLICY).map(|text| text.replace('-', ""));
        let has = |policy: &str| {
            policies
                .iter()
                .flat_map(|text| words(text))
                .any(|word| word.eq_ignore_ascii_case(policy))
        };
        Some(Self {
            events,
            // Like Helm, a weight that is no number counts as 0.
            weight: own(SYNC_WAVE, HELM_WEIGHT)
                .and_then(|weight| weight.parse().ok())
                .unwrap_or(0),
            policy: Policy {
                before_creation: policies.is_none() || has("BeforeHookCreation"),
                on_success: has("HookSucceeded"),
                on_failure: has("HookFailed"),
            },
            is_argo,
        })
    }

    /// Its events on an occasion, each with its place in the run.
    pub fn on(&self, occasion: Occasion) -> impl Iterator<Item = (&'static str, When)> {
        let events = self.events.iter().map(|&at| EVENTS[at]);
        events.filter_map(move |(name, occasions, when)| {
            occasions.contains(&occasion).then_some((name, when))
        })
    }

    pub fn is_for_applies(&self) -> bool {
        SYNC.iter()
            .any(|&occasion| self.on(occasion).next().is_some())
    }
}

impl HookRun {
    pub fn is_for_failure(&self) -> bool {
        self.when == When::OnFailure
    }

    /// Argo CD's events come with every sync, and so do not count.
    pub fn is_for_install_only(&self) -> bool {
        (EVENTS.iter()).any(|(name, occasions, _)| *name == self.event && *occasions == [Install])
    }

    /// Argo CD's `PostSync` comes once everything is healthy.
    pub fn needs_all_ready(&self) -> bool {
        self.event == "PostSync"
    }

    /// Argo CD writes the hooks of one wave together.
    pub fn shares_a_wave_with(&self, other: &Self) -> bool {
        self.hook.is_argo && (self.event, self.hook.weight) == (other.event, other.hook.weight)
    }

    /// Argo CD's `HookSucceeded` removes a hook only once the whole sync has succeeded.
    pub fn lasts_for_the_sync(&self) -> bool {
        self.hook.policy.on_success && matches!(self.event, "PreSync" | "Sync" | "PostSync")
    }

    /// Whether the plain object of its name is written after it, which undoes what it changes.
    pub fn precedes_its_twin(&self, command: Command) -> bool {
        command.applies() && self.when == When::Before
    }

    /// Whether the object under its name is deleted first. A Job or Pod could not run again
    /// otherwise, whatever its policy.
    pub fn remakes(&self, live: &Live, entry: Option<&Entry>, may_replace: bool) -> bool {
        let is_plain = self.is_twin || entry.is_some_and(|entry| !entry.hook);
        may_replace
            && !is_plain
            && (self.hook.policy.before_creation || live.kind().has(Trait::RunsOnce))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn hook(annotations: Value) -> Option<Hook> {
        Hook::of(&json!({"metadata": {"annotations": annotations}}))
    }

    #[test]
    fn a_hook_runs_on_its_own_events() {
        for (annotations, occasion, expected) in [
            (
                json!({HELM_EVENTS: "post-install, Pre-Upgrade"}),
                Upgrade,
                "pre-upgrade",
            ),
            (
                json!({HELM_EVENTS: "post-install,pre-install"}),
                Install,
                "pre-install post-install",
            ),
            (json!({HELM_EVENTS: "test-success"}), Test, "test"),
            (json!({HELM_EVENTS: "pre-instal"}), Install, ""),
            (
                json!({ARGO_EVENTS: "PreSync,SyncFail"}),
                Rollback,
                "PreSync SyncFail",
            ),
            (
                json!({ARGO_EVENTS: "Sync", HELM_EVENTS: "pre-install"}),
                Install,
                "pre-install",
            ),
        ] {
            let hook = hook(annotations).unwrap();
            let events: Vec<_> = hook.on(occasion).map(|(event, _)| event).collect();
            assert_eq!(events.join(" "), expected);
        }
        assert_eq!(hook(json!({HELM_EVENTS: "crd-install"})), None);
    }

    #[test]
    fn the_default_policy_holds_only_where_none_is_named() {
        for (annotations, expected) in [
            (json!({HELM_EVENTS: "test"}), [true, false, false]),
            (
                json!({HELM_EVENTS: "test", HELM_POLICY: "hook-succeeded, hook-failed"}),
                [false, true, true],
            ),
            (
                json!({ARGO_EVENTS: "Sync", ARGO_POLICY: "BeforeHookCreation,HookFailed"}),
                [true, false, true],
            ),
        ] {
            let policy = hook(annotations).unwrap().policy;
            assert_eq!(
                [policy.before_creation, policy.on_success, policy.on_failure],
                expected
            );
        }
    }
}
