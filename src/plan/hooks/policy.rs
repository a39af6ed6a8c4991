//! Whether a hook is waited for, and when its object is removed.

use crate::{
    model::{GroupKind, Trait},
    plan::hooks::annotations::{HookRun, Policy},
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
    /// Only the end of a delete removes it.
    RemoveWithInstance,
}

/// `is_plain`: an object that is no hook has the same name. `is_expendable`: no guard keeps it.
pub fn afterwards(
    policy: Policy,
    has_succeeded: bool,
    is_plain: bool,
    is_expendable: bool,
) -> Afterwards {
    if is_plain || !is_expendable || (!has_succeeded && !policy.on_failure) {
        Afterwards::Stays
    } else if !has_succeeded {
        Afterwards::RemoveNow
    } else if policy.on_success {
        Afterwards::RemoveAfterEvent
    } else {
        Afterwards::RemoveWithInstance
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_policy_removes_only_an_expendable_hook() {
        use Afterwards::*;
        for (removes, has_succeeded, is_plain, is_expendable, expected) in [
            (true, true, false, true, RemoveAfterEvent),
            (true, false, false, true, RemoveNow),
            (false, true, false, true, RemoveWithInstance),
            (false, false, false, true, Stays),
            (true, true, true, true, Stays),
            (true, false, false, false, Stays),
        ] {
            let policy = Policy {
                before_creation: true,
                on_success: removes,
                on_failure: removes,
            };
            assert_eq!(
                afterwards(policy, has_succeeded, is_plain, is_expendable),
                expected
            );
        }
    }
}
