//! Tables for `plan` and `fold`. What takes more than one run is tested on a cluster.

mod inputs;

use std::time::Duration;

use serde_json::{Value, json};

use self::inputs::{Inputs, NOW, annotated, object};

use crate::{
    model::{Failure, Kind, ObjectExt, Reason, revision::Revision},
    plan::{
        Plan, Stage,
        event::{Action, Effect, Event},
        options::{Command, Options},
        record::history,
        write::{manifest, step::Intent},
    },
};

fn config(name: &str) -> Value {
    object(Kind::ConfigMap, name, json!({"data": {"v": "1"}}))
}

/// The ConfigMap `a`, with one annotation.
fn marked(key: &str, value: &str) -> Value {
    object(Kind::ConfigMap, "a", annotated(json!({key: value})))
}

fn with(command: Command, set: impl FnOnce(&mut Options)) -> Options {
    let mut options = Options::of(command);
    set(&mut options);
    options
}

/// Such as `create a, remove b`, or why the plan is refused.
fn outline(inputs: &Inputs, manifests: &[Value], options: &Options) -> String {
    let plan = match inputs.plan(manifests, options) {
        Ok(plan) => plan,
        Err(failure) => return failure.message,
    };
    let write = |at: &usize| {
        let step = &plan.steps[*at];
        let verb = match step.intent {
            Intent::Create => "create",
            _ if step.intent.writes() => "update",
            _ => "skip",
        };
        format!("{verb} {}", step.object().name)
    };
    let remove = |at: &usize| format!("remove {}", plan.removal.deletions[*at].live.metadata.name);
    let mut lines = Vec::new();
    for event in &plan.idle {
        lines.push(format!("skip {}", event.change.object.name));
    }
    for stage in &plan.stages {
        match stage {
            Stage::Write(steps) => lines.extend(steps.iter().map(write)),
            Stage::Hooks(steps) => lines.extend(steps.iter().map(write)),
            Stage::Remove(deletions) => lines.extend(deletions.iter().map(remove)),
            _ => {}
        }
    }
    for (live, _) in &plan.removal.kept {
        lines.push(format!("keep {}", live.metadata.name));
    }
    lines.join(", ")
}

#[test]
fn each_object_is_written_left_or_refused_by_whose_it_is() {
    let theirs = marked("earmark.dev/record", "n/other");
    let once = marked("earmark.dev/create-only", "true");
    let local = marked("config.kubernetes.io/local-config", "true");
    for (live, manifest, adopt, expected) in [
        (None, config("a"), false, "create a"),
        (Some(config("a")), config("a"), false, "--adopt takes it"),
        (Some(config("a")), config("a"), true, "update a"),
        (Some(theirs), config("a"), false, "the instance other"),
        (Some(config("a")), once, true, "skip a"),
        (None, local, false, "skip a"),
    ] {
        let mut inputs = Inputs::new();
        if let Some(live) = live {
            inputs.store(live);
        }
        let options = with(Command::Apply, |options| options.adopt = adopt);
        let seen = outline(&inputs, &[manifest], &options);
        assert!(seen.contains(expected), "{seen}, not {expected}");
    }
}

#[test]
fn a_removal_keeps_what_a_guard_names() {
    let keep = marked("helm.sh/resource-policy", "keep");
    let no_prune = marked("argocd.argoproj.io/sync-options", "Prune=false");
    let claim = object(Kind::VolumeClaim, "a", json!({}));
    for (member, command, volumes, expected) in [
        (config("a"), Command::Apply, false, "remove a"),
        (keep, Command::Delete, true, "keep a"),
        (no_prune.clone(), Command::Apply, false, "keep a"),
        (no_prune, Command::Delete, false, "remove a"),
        (config("a"), Command::Gc, false, "keep a"),
        (claim.clone(), Command::Delete, false, "keep a"),
        (claim, Command::Delete, true, "remove a"),
    ] {
        let options = with(command, |options| options.allow.volumes = volumes);
        let inputs = Inputs::with_members(&[member]);
        assert_eq!(outline(&inputs, &[], &options), expected);
    }
}

#[test]
fn max_prune_counts_what_would_go() {
    let all = ["a", "b", "c", "d"].map(config);
    for (limit, is_refused) in [("1", true), ("2", false), ("49%", true), ("50%", false)] {
        let options = with(Command::Apply, |options| {
            options.max_prune = limit.parse().ok()
        });
        let seen = outline(&Inputs::with_members(&all), &all[..2], &options);
        assert_eq!(seen.contains("--max-prune"), is_refused, "{limit}: {seen}");
    }
}

#[test]
fn a_dropped_hook_is_pruned_only_if_it_runs_once() {
    let hook = |kind, name| {
        object(
            kind,
            name,
            annotated(json!({"helm.sh/hook": "pre-install"})),
        )
    };
    let inputs = Inputs::with_members(&[hook(Kind::Secret, "s"), hook(Kind::Job, "m")]);
    let seen = outline(&inputs, &[config("a")], &Options::of(Command::Apply));
    assert_eq!(seen, "create a, remove m");
}

#[test]
fn a_post_delete_hook_leaves_a_kept_object_of_its_name() {
    let inputs = Inputs::with_members(&[marked("helm.sh/resource-policy", "keep")]);
    let hook = marked("helm.sh/hook", "post-delete");
    let seen = outline(&inputs, &[hook], &Options::of(Command::Delete));
    assert_eq!(seen, "skip a, keep a");
}

#[test]
fn a_stored_revision_keeps_the_order_of_objects_that_were_moved() {
    let first = marked(
        "config.kubernetes.io/depends-on",
        "/namespaces/elsewhere/ConfigMap/b",
    );
    let options = with(Command::Apply, |options| options.is_stored = true);
    let seen = outline(&Inputs::new(), &[first, config("b")], &options);
    assert_eq!(seen, "create b, create a");
}

#[test]
fn a_revision_carries_over_a_secret_unless_a_failed_run_may_have_changed_it() {
    let password = object(Kind::Secret, "s", json!({"data": {"v": "MQ=="}}));
    let options = with(Command::Apply, |options| options.prune = false);
    let previous = Revision {
        release: None,
        manifests: vec![(&password).into()],
        spared: Vec::new(),
    };
    for (outcomes, expected) in [([true, true], (2, 0)), ([true, false], (1, 1))] {
        let mut inputs = Inputs::with_members(std::slice::from_ref(&password));
        inputs.record.inventory[0].digest = manifest::digest(&mut password.clone());
        for has_succeeded in outcomes {
            history::open(
                &mut inputs.record,
                &options,
                Default::default(),
                String::new(),
                1,
                NOW,
            );
            history::close(&mut inputs.record, &options, true, has_succeeded);
        }
        let plan = inputs.plan(&[config("a")], &options).unwrap();
        let bundle = inputs.bundle(&[config("a")], &options);
        let stored = history::revision(
            &plan,
            &bundle,
            &inputs.instance(&options),
            Some(&previous),
            &options,
        );
        assert_eq!((stored.manifests.len(), stored.spared.len()), expected);
    }
}

#[test]
fn fold_changes_only_the_entry_of_its_event() {
    let inputs = Inputs::with_members(&[config("a"), config("b")]);
    let a = config("a").reference();
    let failure = Failure::new(Reason::Unavailable, "");
    for (effect, expected) in [
        (Effect::None, Some(false)),
        (Effect::Failed(failure), Some(false)),
        (Effect::Retired, Some(true)),
        (Effect::Forgotten, None),
    ] {
        let mut instance = inputs.instance(&Options::of(Command::Apply));
        instance.fold(&Event::new(&a, Action::Kept, "", effect));
        let entry = instance.inventory.get(&a.key());
        assert_eq!(entry.map(|entry| entry.retired), expected);
        assert!(!instance.inventory[&config("b").reference().key()].retired);
    }
}

#[test]
fn only_a_delete_that_succeeds_makes_the_next_apply_an_install_without_the_old_expiry() {
    let options = Options::of(Command::Delete);
    let failure = Failure::new(Reason::Timeout, "");
    for (failure, is_installed) in [(Some(&failure), true), (None, false)] {
        let mut inputs = Inputs::with_members(&[config("a")]);
        let expiring = with(Command::Apply, |options| {
            options.ttl = Some(Duration::from_secs(1))
        });
        inputs.record = inputs.instance(&expiring).to_record();

        let mut instance = inputs.instance(&options);
        instance.begin(&Plan::default(), &options, NOW);
        instance.finish(&Plan::default(), &options, &[], failure, NOW);
        inputs.record = instance.to_record();
        assert_eq!(inputs.record.installed, is_installed);
        assert!(inputs.record.expires_at.is_some());

        let next = inputs.instance(&Options::of(Command::Apply));
        assert_eq!(next.record.expires_at.is_some(), is_installed);
    }
}
