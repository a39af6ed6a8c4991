//! What the applier decides, without I/O.
//!
//! A [`Bundle`], an [`Instance`], a [`Snapshot`] of the cluster and the [`Options`] go into [`plan`],
//! and a [`Plan`] comes out. Executing it gives [`Event`]s, which [`Instance::fold`] makes the next
//! record of. A delete is a plan with nothing wanted.

pub mod blocking;
pub mod bundle;
pub mod claim_owners;
pub mod contents;
pub mod crds;
mod defaults;
pub mod diff;
pub mod drift;
pub mod edits;
mod event;
pub mod fields;
mod fold;
pub mod generated;
pub mod guard;
pub mod history;
pub mod hook;
pub mod hook_secrets;
pub mod intent;
mod labelled;
pub mod manifest;
mod namespaces;
mod options;
pub mod order;
pub mod ownership;
mod prune_limit;
pub mod recreate;
mod redact;
pub mod removal;
pub mod removed;
pub mod replacement;
pub mod scale_down;
mod schedule;
mod schema;
pub mod secret;
mod snapshot;
mod steps;
pub mod takeover;
pub mod trust;
pub mod undo;
mod volume_claims;

use std::collections::HashSet;

pub use self::{
    bundle::{Bundle, Wanted},
    event::{Action, Change, Effect, Event},
    fold::Instance,
    options::{ALL_HISTORY, Command, HookChoice, Options},
    prune_limit::PruneLimit,
    snapshot::{Lookup, Snapshot},
    steps::Step,
};
use self::{hook::When, intent::Intent, removal::Removal};
use crate::model::{Failure, GroupKind, Kind, ObjectKey, record::HookState};

/// Steps and deletions are known by their positions in the plan.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Stage {
    /// Writes these steps at once.
    Write(Vec<usize>),
    /// Runs one hook to its end.
    Hook(usize),
    /// Removes those of the hooks that ran whose policy asks for it.
    ClearHooks,
    /// Removes all the hooks that a delete has run.
    RemoveHooks,
    /// Waits for these steps to be ready, or for all that were written.
    Await(Option<Vec<usize>>),
    /// Removes these at once, and waits for them and their descendants to go.
    Remove(Vec<usize>),
    /// Removes the record, unless it still has data to find, and then its namespace.
    RemoveRecord(Vec<usize>),
}

#[derive(Default)]
pub struct Plan {
    pub stages: Vec<Stage>,
    pub steps: Vec<Step>,
    /// The steps that run only if another fails.
    pub on_failure: Vec<usize>,
    /// The bundle's objects that this run leaves alone.
    pub idle: Vec<Event>,
    pub removal: Removal,
    /// Namespaces that are absent or terminating.
    pub new_namespaces: HashSet<String>,
    /// The kinds whose CRDs this run writes.
    pub changed_kinds: HashSet<GroupKind>,
    /// A delete spares some members, so the record stays.
    pub keeps_record: bool,
    /// Members that the bundle does not name, and that its objects are in.
    namespaces_in_use: Vec<ObjectKey>,
    /// The bundle's hooks, as the record is to know them.
    pub hooks: Vec<HookState>,
    pub has_delete_hooks: bool,
    /// What a later rollback may create beyond the reach of `edit`.
    pub vouched: Vec<String>,
    /// Whether the run changes anything.
    pub changes: bool,
    /// The Helm release in the record's namespace that `--adopt` takes objects from.
    adopted_release: Option<String>,
    pub warnings: Vec<String>,
}

impl Plan {
    /// The steps that only a dry run can tell from unchanged ones, if the answer matters.
    pub fn in_doubt(&self) -> impl Iterator<Item = &Step> {
        let is_update = |step: &&Step| matches!(step.intent, Intent::Update(_) | Intent::Undecided);
        (self.steps.iter().filter(is_update)).filter(|step| !self.changes && step.hook.is_none())
    }
}

/// Fails with everything that can be checked before the first write.
pub fn plan(
    bundle: &Bundle,
    instance: &Instance,
    snapshot: &Snapshot,
    options: &Options,
) -> Result<Plan, Failure> {
    let mut plan = Plan::default();
    let mut problems = bundle.problems.clone();
    let mut steps = steps::plain(
        bundle,
        instance,
        snapshot,
        options,
        &mut plan,
        &mut problems,
    );
    let mut wanted: HashSet<ObjectKey> = steps.iter().map(|step| step.object().key()).collect();
    wanted.extend(plan.idle.iter().map(|event| event.change.object.key()));
    wanted.extend(plan.namespaces_in_use.iter().cloned());
    let removal = |running: &[Step]| {
        let dropped = bundle.dropped(instance, &snapshot.catalog, options, running);
        let dropped = dropped.filter(|entry| !wanted.contains(&entry.object.key()));
        Removal::of(dropped, instance, snapshot, options)
    };

    plan.removal = removal(&[]);
    plan.changes = snapshot.has_drifted
        || steps
            .iter()
            .any(|step| step.surely_changes(instance, options))
        || plan.removal.surely_changes(instance)
        || schedule::has_changed(bundle, instance, snapshot, options);
    let hooks = schedule::hooks(
        bundle,
        instance,
        snapshot,
        options,
        &mut steps,
        &mut plan,
        &mut problems,
    );
    if !hooks.is_empty() {
        plan.removal = removal(&hooks);
    }
    plan.steps = hooks.into_iter().chain(steps).collect();
    for release @ (name, home) in
        takeover::adopted_releases(&plan.steps, instance, snapshot, options)
    {
        plan.warnings.push(takeover::adoption_warning(release));
        if home == instance.record.namespace {
            plan.adopted_release = Some(name.to_owned());
        }
    }
    steps::place(&mut plan, instance, options, &mut problems);
    problems.extend(namespaces::check_bindings(&plan, instance, snapshot));
    for step in &mut plan.steps {
        match scale_down::check(step, instance, snapshot, options) {
            Ok(warning) => plan.warnings.extend(warning),
            Err(problem) => problems.push(problem),
        }
    }
    problems.extend(trust::check_steps(
        &mut plan.steps,
        instance,
        snapshot,
        options,
    ));
    problems.extend(history::check_delete_hooks(bundle, &instance.record, options).err());
    problems.extend(prune_limit::check_count(&plan.removal, instance, options).err());
    problems
        .extend(prune_limit::check_subfolders(&plan.removal, instance, snapshot, options).err());
    plan.vouched = trust::to_vouch_for(bundle, &plan.removal, &instance.record, options);
    plan.has_delete_hooks = bundle.delete_hooks().next().is_some();
    Failure::first_of(problems, steps::MOST_PROBLEMS)?;
    let written = plan.steps.iter().filter(|step| step.intent.writes());
    let defined = written.flat_map(|step| manifest::defined_by(&step.wanted.manifest));
    plan.changed_kinds = defined.map(|resource| resource.kind).collect();
    plan.keeps_record = !bundle.spared.is_empty()
        || plan.removal.has_unknown
        || (plan.removal.kept.iter()).any(|(_, why)| why.needs_record());
    plan.stages = stages(&plan, options, &instance.record.namespace);
    Ok(plan)
}

/// An apply removes last, so that a failure prunes nothing. A delete removes between its hooks.
fn stages(plan: &Plan, options: &Options, home: &str) -> Vec<Stage> {
    let is_late = |step: &Step| {
        options.command.deletes()
            && step
                .hook
                .as_ref()
                .is_some_and(|run| run.when == When::After)
    };
    let mut stages = steps::stages(plan, options, |step| !is_late(step));
    let late = steps::stages(plan, options, is_late);
    let (members, mut rest) = plan.removal.stages(!late.is_empty());
    stages.extend(members.into_iter().map(Stage::Remove).chain(late));
    stages.extend(
        (options.command.deletes() && !plan.steps.is_empty()).then_some(Stage::RemoveHooks),
    );
    let is_home = |at: &mut usize| {
        let live = &plan.removal.deletions[*at].live;
        live.kind() == Kind::Namespace && live.metadata.name == home
    };
    let home = rest
        .last_mut()
        .map(|last| last.extract_if(.., is_home).collect());
    stages.extend(
        rest.into_iter()
            .filter(|stage| !stage.is_empty())
            .map(Stage::Remove),
    );
    stages
        .extend((options.command.deletes()).then(|| Stage::RemoveRecord(home.unwrap_or_default())));
    stages
}

#[cfg(test)]
mod tests;
