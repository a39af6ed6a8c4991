//! Which hooks a run has, and what the record remembers of each.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    sync::Arc,
};

use crate::{
    model::{
        Failure, ObjectExt,
        record::{HookState, Outcome},
    },
    plan::{
        Plan,
        bundle::{Bundle, Wanted},
        event::{Action, Effect, Event},
        hooks::annotations::{self, HookRun, Occasion, When},
        options::{HookChoice, Options},
        record::instance::Instance,
        redact::secret,
        snapshot::Snapshot,
        trust,
        write::{
            manifest,
            step::{Intent, Step},
            steps::{self, FILTERED},
        },
    },
};

fn events(wanted: &Wanted, occasion: Occasion) -> impl Iterator<Item = (&'static str, When)> {
    wanted.hook.iter().flat_map(move |hook| hook.on(occasion))
}

/// Whether a hook was added, changed or dropped since the last apply.
pub fn has_changed(
    bundle: &Bundle,
    instance: &Instance,
    snapshot: &Snapshot,
    options: &Options,
) -> bool {
    if !options.command.applies() {
        return false;
    }
    let Some(states) = &instance.record.hooks else {
        // Before hooks had states, the inventory knew those that had run.
        return bundle.hooks.iter().any(|wanted| {
            let entry = instance.inventory.get(&wanted.object.key());
            events(wanted, Occasion::Upgrade).next().is_some()
                && entry
                    .is_some_and(|entry| !manifest::is_same_digest(&entry.digest, &wanted.digest))
        });
    };
    // A Secret's digest leaves out its values.
    let has_new_values = |wanted: &Wanted| {
        let live = snapshot
            .get(&wanted.object.key())
            .ok()
            .flatten()
            .and_then(|live| live.detail.as_ref());
        wanted.object.group_kind().is_secret()
            && match &snapshot.previous {
                Some(previous) if wanted.object.namespace == instance.record.namespace => {
                    !previous.manifests.contains(&wanted.manifest)
                }
                _ => {
                    events(wanted, Occasion::Upgrade).next().is_some()
                        && live.is_some_and(|live| {
                            !secret::is_stored(&wanted.manifest.open()["data"], &live["data"])
                        })
                }
            }
    };
    let is_new = |wanted: &Arc<Wanted>| {
        !states.iter().any(|state| state.digest == wanted.digest)
            || (has_new_values(wanted) && !(bundle.release.is_some() && wanted.is_test()))
    };
    states.len() != bundle.hooks.len() || bundle.hooks.iter().any(is_new)
}

/// How a hook's events last ended. They outlast a change to the hook, so that a failed migration
/// stays owed whichever version comes next.
fn outcomes(wanted: &Wanted, instance: &Instance) -> BTreeMap<String, Outcome> {
    let key = wanted.object.key();
    let Some(states) = &instance.record.hooks else {
        let last = instance.record.operations.last();
        let has_failed = last
            .iter()
            .flat_map(|last| &last.failures)
            .any(|failure| failure.object.key() == key);
        let failed = events(wanted, Occasion::Upgrade).filter(|_| has_failed);
        return failed
            .map(|(event, _)| (event.to_owned(), Outcome::Failed))
            .collect();
    };
    let own = states.iter().filter(|state| state.object.key() == key);
    let all = [
        Occasion::Install,
        Occasion::Upgrade,
        Occasion::Rollback,
        Occasion::Delete,
        Occasion::Test,
    ];
    let is_own = |name: &str| {
        all.iter()
            .flat_map(|&on| events(wanted, on))
            .any(|(event, _)| event == name)
    };
    own.flat_map(|state| state.outcomes.clone())
        .filter(|(event, _)| is_own(event))
        .collect()
}

/// The first place in the run from which hooks run, if any do.
fn start(
    bundle: &Bundle,
    states: &[HookState],
    occasion: Occasion,
    options: &Options,
    changes: bool,
) -> Option<When> {
    let all = bundle
        .hooks
        .iter()
        .zip(states)
        .filter(|(wanted, _)| wanted.is_selected);
    let last = all.flat_map(|(wanted, state)| {
        events(wanted, occasion).map(|(event, when)| (when, state.outcomes.get(event)))
    });
    let unless_done = last.filter(|(_, outcome)| *outcome != Some(&Outcome::Succeeded));
    match (options.hooks, occasion) {
        (HookChoice::Never, _) => None,
        (HookChoice::Always, _) => Some(When::Before),
        // Their ServiceAccount may have gone since the hooks that came first succeeded.
        (_, Occasion::Delete) => unless_done.map(|(when, _)| when).min(),
        (_, Occasion::Upgrade) if !changes => {
            let owed =
                unless_done.filter(|(when, outcome)| outcome.is_some() && *when != When::OnFailure);
            owed.map(|(when, _)| when).min()
        }
        _ => Some(When::Before),
    }
}

/// The steps of the hooks that run. The others are added to the plan's idle objects.
pub fn hooks(
    bundle: &Bundle,
    instance: &Instance,
    snapshot: &Snapshot,
    options: &Options,
    plain: &mut [Step],
    plan: &mut Plan,
    problems: &mut Vec<Failure>,
) -> Vec<Step> {
    if bundle.hooks.is_empty() {
        return Vec::new();
    }
    let (occasion, applies) = (instance.occasion(options), options.command.applies());
    let state = |wanted: &Arc<Wanted>| {
        let mut outcomes = outcomes(wanted, instance);
        for (event, _) in events(wanted, Occasion::Delete).filter(|_| applies) {
            outcomes.remove(event);
        }
        let (object, digest) = (wanted.object.clone(), wanted.digest.clone());
        HookState {
            object,
            digest,
            outcomes,
        }
    };
    plan.hooks = bundle.hooks.iter().map(state).collect();
    let start = start(bundle, &plan.hooks, occasion, options, plan.changes);
    if let (Occasion::Delete, Some(start)) = (occasion, start) {
        let is_due =
            |wanted: &&Arc<Wanted>| events(wanted, occasion).any(|(_, when)| when >= start);
        let due = bundle.hooks.iter().filter(is_due);
        problems.extend(trust::check_delete_hooks(due, &instance.record, options).err());
    }

    let twins: HashSet<_> = (bundle.plain.iter())
        .map(|wanted| wanted.object.key())
        .collect();
    let mut steps = Vec::new();
    for (at, wanted) in bundle.hooks.iter().enumerate() {
        let Some(hook) = &wanted.hook else { continue };
        let key = wanted.object.key();
        let is_member = instance
            .inventory
            .get(&key)
            .is_some_and(|entry| !entry.hook);
        let due = hook
            .on(occasion)
            .filter(|(_, when)| start.is_some_and(|start| *when >= start));
        let before = steps.len();
        for (event, when) in due {
            if when != When::OnFailure {
                plan.hooks[at]
                    .outcomes
                    .insert(event.to_owned(), Outcome::Unfinished);
            }
            let is_gone_by_then = options.command.deletes()
                && when == When::After
                && !plan.removal.kept.iter().any(|(live, _)| live.key() == key);
            let run = HookRun {
                hook: hook.clone(),
                event,
                when,
                state: at,
                is_generated: wanted.is_generated(),
                is_twin: twins.contains(&key) || (!applies && is_member && !is_gone_by_then),
            };
            steps.extend(
                wanted
                    .is_selected
                    .then(|| Step::new(named(wanted, &snapshot.suffix), Some(run))),
            );
        }
        if applies && steps.len() == before && !twins.contains(&key) {
            plan.idle.push(idle(wanted, occasion, options));
        }
    }
    steps.sort_by_key(|step| step.hook.as_ref().map(|run| run.when));
    steps::remove_duplicates(&mut steps, problems);
    // A chart may use one name for the hooks of several events.
    let mut earlier = HashMap::new();
    for step in &mut steps {
        problems.extend(
            step.decide(instance, snapshot, options, &plan.new_namespaces)
                .err(),
        );
        let is_cleared = step.hook.as_ref().is_some_and(|run| {
            run.hook.policy.on_success && !run.is_twin && !run.lasts_for_the_sync()
        });
        if earlier.insert(step.object().key(), is_cleared) == Some(true) {
            step.intent = Intent::Create;
        }
    }
    plan.idle
        .retain(|event| !earlier.contains_key(&event.change.object.key()));
    for step in plain.iter_mut() {
        step.follows_its_twin = earlier.contains_key(&step.object().key());
    }
    steps
}

/// A `generateName` hook with this run's name. The record must list it before it is written.
fn named(wanted: &Arc<Wanted>, suffix: &str) -> Arc<Wanted> {
    if !wanted.is_generated() {
        return wanted.clone();
    }
    let mut named = Wanted::clone(wanted);
    let own = crate::model::hex_digest(
        format!("{suffix}{}", wanted.digest).as_bytes(),
        annotations::SUFFIX_LENGTH,
    );
    named.object.name = format!("{}{own}", annotations::stem(&wanted.object.name));
    let name = &*named.object.name;
    (named.manifest).edit(|manifest| manifest.put(&["metadata", "name"], name));
    named.into()
}

fn idle(wanted: &Wanted, occasion: Occasion, options: &Options) -> Event {
    let is_for = |occasion| events(wanted, occasion).any(|(_, when)| when != When::OnFailure);
    let why = match occasion {
        _ if !wanted.is_selected => FILTERED,
        _ if is_for(occasion) && options.hooks == HookChoice::Never => "--no-hooks",
        _ if is_for(occasion) => {
            let why = "a hook, and nothing has changed";
            return Event::new(&wanted.object, Action::Unchanged, why, Effect::None);
        }
        Occasion::Upgrade if is_for(Occasion::Install) => {
            "an install hook, and the instance is installed"
        }
        Occasion::Install if is_for(Occasion::Upgrade) => {
            "an upgrade hook, and this is the first install"
        }
        _ => "a hook for another event",
    };
    Event::skipped(&wanted.object, why)
}
