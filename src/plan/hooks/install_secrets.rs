//! An install hook's Secret is data. A chart makes up a password once, and the database on a volume
//! accepts no other. So such a Secret is never made again, and outlasts whatever may need it.

use serde_json::Value;

use crate::{
    model::ObjectExt,
    plan::hooks::annotations::{Hook, HookRun, Occasion},
};

pub const EXISTS: &str =
    "an install hook's Secret that exists is not made again; delete it to get a new one";

fn runs_on(hook: &Hook, occasion: Occasion) -> bool {
    hook.on(occasion).next().is_some()
}

/// Whether the manifest is of a Secret that an install makes, and that neither an upgrade nor its
/// own delete policy is meant to replace.
pub fn is_made_once(manifest: &Value) -> bool {
    manifest.group_kind().is_secret()
        && Hook::of(manifest).is_some_and(|hook| {
            runs_on(&hook, Occasion::Install)
                && !runs_on(&hook, Occasion::Upgrade)
                && !hook.policy.on_success
        })
}

/// Whether this run of a hook leaves the Secret that it finds.
pub fn is_left(manifest: &Value, run: &HookRun) -> bool {
    is_made_once(manifest) || (manifest.group_kind().is_secret() && run.is_for_install_only())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_secret_of_the_install_alone_is_made_once() {
        for (kind, events, policy, expected) in [
            ("Secret", "pre-install", "before-hook-creation", true),
            ("Secret", "post-install,pre-rollback", "hook-failed", true),
            ("Secret", "pre-install,pre-upgrade", "", false),
            ("Secret", "pre-install", "hook-succeeded", false),
            ("Secret", "test", "", false),
            ("ConfigMap", "pre-install", "", false),
        ] {
            let annotations = json!({"helm.sh/hook": events, "helm.sh/hook-delete-policy": policy});
            let manifest =
                json!({"apiVersion": "v1", "kind": kind, "metadata": {"annotations": annotations}});
            assert_eq!(
                is_made_once(&manifest),
                expected,
                "{kind} {events} {policy}"
            );
        }
    }
}
