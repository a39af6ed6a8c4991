//! Whether a hook is waited for, and when its object is removed.

use crate::{
    model::{GroupKind, Trait},
    plan::hooks::annotations::HookRun,
};

/// Helm waits only for what runs to an end, and Argo CD for anything.
pub fn is_awaited(run: &HookRun, kind: &GroupKind) -> bool {
    run.hook.is_argo || kind.has(Trait::RunsOnce)
}

/// What becomes of a hook's object once the hook has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Afterwards {
    Stays,
    RemoveNow,
    /// It stays until the last hook of its event has run, which may need it.
    RemoveAfterEvent,
    /// It stays until the whole run has succeeded.
    RemoveAfterSync,
    /// Only the end of a delete removes it.
    RemoveWithInstance,
}

/// `is_plain`: an object that is no hook has the same name. `is_expendable`: no guard keeps it.
pub fn afterwards(
    run: &HookRun,
    has_succeeded: bool,
    is_plain: bool,
    is_expendable: bool,
) -> Afterwards {
    let policy = run.hook.policy;
    if is_plain || !is_expendable || (!has_succeeded && !policy.on_failure) {
        Afterwards::Stays
    } else if !has_succeeded {
        Afterwards::RemoveNow
    } else if run.lasts_for_the_sync() {
        Afterwards::RemoveAfterSync
    } else if policy.on_success {
        Afterwards::RemoveAfterEvent
    } else {
        Afterwards::RemoveWithInstance
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::plan::hooks::annotations::{Hook, When};

    #[test]
    fn a_policy_removes_only_an_expendable_hook() {
        use Afterwards::*;
        let (helm, argo) = (
            ("helm.sh", "pre-install"),
            ("argocd.argoproj.io", "PreSync"),
        );
        for ((tool, event), removes, has_succeeded, is_plain, is_expendable, expected) in [
            (helm, true, true, false, true, RemoveAfterEvent),
            (argo, true, true, false, true, RemoveAfterSync),
            (helm, true, false, false, true, RemoveNow),
            (argo, false, true, false, true, RemoveWithInstance),
            (helm, false, false, false, true, Stays),
            (helm, true, true, true, true, Stays),
            (helm, true, false, false, false, Stays),
        ] {
            let policy = if removes {
                "HookSucceeded,HookFailed"
            } else {
                ""
            };
            let annotations = json!({format!("{tool}/hook"): event, format!("{tool}/hook-delete-policy"): policy});
            let run = HookRun {
                hook: Hook::of(&json!({"metadata": {"annotations": annotations}})).unwrap(),
                event,
                when: When::Before,
                state: 0,
                is_twin: false,
                is_generated: false,
            };
            assert_eq!(
                afterwards(&run, has_succeeded, is_plain, is_expendable),
                expected
            );
        }
    }
}
