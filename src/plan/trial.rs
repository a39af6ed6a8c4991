//! An upgrade is tried before it starts, so that an invalid object or a missing right stops it before
//! the first hook. These rules say which dry runs to send, and which refusals count.

use std::collections::HashSet;

use serde_json::{Value, json};

use crate::{
    model::{
        Failure, GroupKind, Kind, ObjectExt, ObjectRef, Packed, RBAC_GROUP, Refusal, Trait,
        record::Class,
    },
    plan::{
        Plan,
        options::{Command, Options},
        record::instance::Instance,
        redact::diff::Difference,
        update::{
            crds,
            method::{Extent, Method},
        },
        write::step::{Intent, Step},
    },
};

/// A first install has nothing to harm, and a rollback takes back whatever it can.
pub fn is_due(instance: &Instance, options: &Options) -> bool {
    options.command == Command::Apply && instance.record.installed
}

/// The steps to try. Of the objects of one kind and namespace that get the same new labels and
/// annotations, one speaks for all.
pub fn steps(plan: &Plan) -> Vec<usize> {
    let mut sampled = HashSet::new();
    let mut is_tried = |step: &Step| {
        let Intent::Update(current) = &step.intent else {
            return step.intent.writes() && step.intent != Intent::Undecided;
        };
        if step.extent > Extent::Metadata || current.method == Method::Converge {
            return true;
        }
        let object = step.object();
        sampled.insert((
            object.group_kind(),
            object.namespace.clone(),
            new_metadata(step),
        ))
    };
    (0..plan.steps.len())
        .filter(|&at| is_tried(&plan.steps[at]) && !plan.on_failure.contains(&at))
        .collect()
}

fn new_metadata(step: &Step) -> String {
    let of = |manifest: &Packed| {
        let metadata = &manifest.head()["metadata"];
        json!({"labels": metadata["labels"], "annotations": metadata["annotations"]})
    };
    let earlier = step.earlier.as_ref().unwrap_or(&step.wanted.manifest);
    let difference = Difference::new(Some(of(earlier)), Some(of(&step.wanted.manifest)));
    let changes = difference.fields().into_iter();
    Value::from_iter(changes.map(|change| json!([change.path, change.after]))).to_string()
}

/// One object of each kind and namespace that the run prunes or makes again.
pub fn deletions(plan: &Plan) -> Vec<ObjectRef> {
    let pruned = (plan.removal.deletions.iter()).map(|deletion| deletion.live.reference());
    let hooks = (plan.steps.iter())
        .filter(|step| matches!(step.intent, Intent::RecreateHook(_)))
        .map(|step| step.object().clone());
    let mut sampled = HashSet::new();
    (pruned.chain(hooks))
        .filter(|object| sampled.insert((object.group_kind(), object.namespace.clone())))
        .collect()
}

/// What the steps before a refused one do, as far as that could cure a refusal.
#[derive(Clone, Copy, Debug, Default)]
struct Earlier {
    grants_rights: bool,
    /// A quota or a limit changes, or something that they count does.
    frees_quota: bool,
    /// A Namespace's labels change, or something that the bundle's own policies may read.
    changes_policy: bool,
    /// The bundle has a webhook, whose server may change, or something is made that one may look for.
    affects_webhooks: bool,
    /// A hook Job or Pod runs with rights that the bundle gives it, and so may change anything.
    runs_operator: bool,
}

impl Earlier {
    fn of(plan: &Plan, refused: Option<&Step>) -> Self {
        let has = |picks: fn(&GroupKind) -> bool| {
            plan.steps
                .iter()
                .any(|step| picks(&step.object().group_kind()))
        };
        let has_admission = has(|kind| kind.class() == Class::Extension);
        let has_rbac = has(|kind| kind.group == RBAC_GROUP);
        let comes_first = |step: &&Step| {
            step.intent.writes()
                && refused
                    .is_none_or(|refused| crds::write_order(step) < crds::write_order(refused))
        };
        let mut earlier = Self::default();
        for step in plan.steps.iter().filter(comes_first) {
            let kind = step.object().group_kind();
            let is_new = matches!(step.intent, Intent::Create) && step.hook.is_none();
            let changes_content = step.extent > Extent::Metadata;
            earlier.grants_rights |= kind.group == RBAC_GROUP && changes_content;
            earlier.frees_quota |= changes_content
                && (kind.is(Kind::ResourceQuota)
                    || kind.kind == "LimitRange"
                    || kind.class() == Class::Workload && step.hook.is_none());
            earlier.changes_policy |=
                kind.is_namespace() || (changes_content && (has_admission || kind.is_custom()));
            earlier.affects_webhooks |= is_new || (changes_content && has_admission);
            earlier.runs_operator |= has_rbac && step.hook.is_some() && has_own_account(step);
        }
        earlier
    }

    fn may_cure(self, refusal: &Refusal, kind: &GroupKind) -> bool {
        match refusal {
            Refusal::Invalid | Refusal::SchemaMismatch => kind.is_custom() && self.runs_operator,
            Refusal::Immutable => self.runs_operator,
            Refusal::NoRight => self.grants_rights,
            Refusal::OverQuota(_) => self.frees_quota,
            Refusal::Policy => self.changes_policy,
            Refusal::Webhook => self.affects_webhooks || self.changes_policy || self.runs_operator,
            // Another Service of the run may give up the address.
            Refusal::Stale | Refusal::LacksDependency | Refusal::Allocated => true,
            Refusal::NamespaceTerminating => false,
            // A LimitRange refuses a Pod or a claim in words of its own.
            Refusal::Other => {
                self.frees_quota && matches!(kind.known(), Kind::Pod | Kind::VolumeClaim)
            }
        }
    }
}

fn has_own_account(hook: &Step) -> bool {
    let manifest = hook.wanted.manifest.open();
    let names = |pointer| !manifest.text(pointer).is_empty();
    hook.object().group_kind().has(Trait::RunsOnce)
        && (names("/spec/serviceAccountName") || names("/spec/template/spec/serviceAccountName"))
}

/// Whether a step's failed dry run stops the upgrade. It does not if an earlier step could cure it.
pub fn stops_step(failure: &Failure, step: &Step, plan: &Plan) -> bool {
    let is_about_the_object = !failure.is_outage() || failure.refusal == Refusal::Webhook;
    is_about_the_object
        && !Earlier::of(plan, Some(step)).may_cure(&failure.refusal, &step.object().group_kind())
}

/// The same for a delete, which comes last. By then only a missing right is sure to be the same.
pub fn stops_deletion(failure: &Failure, plan: &Plan) -> bool {
    failure.refusal == Refusal::NoRight && !Earlier::of(plan, None).grants_rights
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refusal_counts_unless_an_earlier_step_could_cure_it() {
        let (web, custom) = (
            &Kind::Deployment.resource().kind,
            &GroupKind::new("x.io", "A"),
        );
        let none = Earlier::default();
        let operator = Earlier {
            runs_operator: true,
            ..none
        };
        let quota = || Refusal::OverQuota(Default::default());
        for (earlier, refusal, kind, is_cured) in [
            (operator, Refusal::Invalid, web, false),
            (operator, Refusal::Invalid, custom, true),
            (none, Refusal::Immutable, web, false),
            (operator, Refusal::Immutable, web, true),
            (none, Refusal::NoRight, web, false),
            (
                Earlier {
                    grants_rights: true,
                    ..none
                },
                Refusal::NoRight,
                web,
                true,
            ),
            (none, quota(), web, false),
            (
                Earlier {
                    frees_quota: true,
                    ..none
                },
                quota(),
                web,
                true,
            ),
            (operator, Refusal::Policy, web, false),
            (
                Earlier {
                    changes_policy: true,
                    ..none
                },
                Refusal::Policy,
                web,
                true,
            ),
            (none, Refusal::Webhook, web, false),
            (none, Refusal::LacksDependency, web, true),
        ] {
            assert_eq!(
                earlier.may_cure(&refusal, kind),
                is_cured,
                "{earlier:?} {refusal:?}"
            );
        }
    }
}
