//! A plan's digest, which `diff` prints and `apply --expect` checks. It covers the manifests, the live
//! values that they overwrite, and what is pruned. It needs only reads, so rights do not change it.

use std::collections::{BTreeSet, HashMap};

use serde_json::{Value, json};

use crate::{
    model::{Failure, ObjectKey, ObjectRef, Packed, Reason, hex_digest},
    plan::{
        Plan,
        bundle::Bundle,
        options::Options,
        record::instance::Instance,
        redact::secret,
        remove::deletion::DeleteReason,
        update::local,
        write::step::{Current, Intent, Step},
    },
};

const DIGITS: usize = 32;

pub fn has_secrets(bundle: &Bundle) -> bool {
    (bundle.selected()).any(|wanted| wanted.object.group_kind().is_secret())
}

/// `bodies` are the live objects. `key` is a random text from the cluster: whoever lacks it cannot
/// test a guess at a Secret's value against the digest. Without one, those values are left out.
pub fn of(
    plan: &Plan,
    bundle: &Bundle,
    bodies: &HashMap<ObjectKey, Packed>,
    key: Option<&str>,
    instance: &Instance,
    options: &Options,
) -> String {
    let covered = |object: &ObjectRef, content: Value| {
        if key.is_none() && object.group_kind().is_secret() {
            return secret::outline(&content);
        }
        content
    };
    let digest = |value: Value| hex_digest(value.to_string().as_bytes(), DIGITS);
    let mut lines = BTreeSet::new();
    for step in plan.steps.iter().filter(|step| step.hook.is_none()) {
        let object = step.object();
        let live = match (&step.intent, bodies.get(&object.key())) {
            // Others label a namespace that the bundle does not define.
            _ if step.wanted.origin.is_none() => continue,
            (Intent::Update(current) | Intent::Unchanged(current), Some(live)) => {
                overwritten(step, current, &live.open(), instance, options)
            }
            (intent, _) => intent.writes().into(),
        };
        let sides = json!([step.wanted.manifest.open(), live]);
        lines.insert(digest(json!([
            instance.digest(&step.wanted, options),
            covered(object, sides)
        ])));
    }
    // Which hooks run follows from the rest.
    for wanted in bundle.hooks.iter().filter(|wanted| wanted.is_selected) {
        // A test's digest leaves out a name that each render draws anew.
        let manifest = (!wanted.is_test()).then(|| covered(&wanted.object, wanted.manifest.open()));
        lines.insert(digest(json!([wanted.digest, manifest])));
    }
    for deletion in &plan.removal.deletions {
        if deletion.reason != DeleteReason::Hook {
            lines.insert(format!("prune {}", deletion.live.uid()));
        }
    }
    let (record, allow) = (&instance.record, options.allow);
    let flags = json!([
        options.recreate,
        allow.volumes,
        allow.crds,
        options.hooks as u8
    ]);
    digest(json!([
        key,
        record.address(),
        record.installed,
        record.ttl_seconds,
        flags,
        lines
    ]))
}

fn overwritten(
    step: &Step,
    current: &Current,
    live: &Value,
    instance: &Instance,
    options: &Options,
) -> Value {
    let manager = instance.manager();
    let entries = step.managed_fields(current, live, live, &manager);
    let rules = step.rules(current, live, &manager, options);
    local::overwritten(&step.wanted.manifest.open(), live, entries, rules)
}

pub fn check(digest: &str, expected: &str) -> Result<(), Failure> {
    if digest == expected {
        return Ok(());
    }
    Err(Failure::refusal(
        Reason::Conflict,
        "the plan is not the one that --expect names, so nothing was written. The input, a flag or the cluster has changed since the diff, or the chart renders random values: review `earmark diff` again",
    ))
}
