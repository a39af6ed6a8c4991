//! The one function that makes a plan.

use std::collections::HashSet;

use crate::{
    model::{Failure, Kind, ObjectKey, record::Entry},
    plan::{
        Plan, Stage,
        bundle::Bundle,
        hooks::{
            annotations::{HookRun, When},
            policy::Afterwards,
            schedule,
        },
        options::{Command, Options},
        record::{history, instance::Instance, values},
        remove::{prune_limit, removal::Removal},
        snapshot::Snapshot,
        trust,
        update::{method::Extent, scale_down},
        write::{
            adoption, manifest, namespaces,
            step::{Intent, Step},
            steps,
        },
    },
};

/// Fails with everything that can be checked before the first write.
pub fn plan(
    bundle: &Bundle,
    instance: &Instance,
    snapshot: &Snapshot,
    options: &Options,
) -> Result<Plan, Failure> {
    let mut plan = Plan {
        import: snapshot.import.clone(),
        ..Plan::default()
    };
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
    for release @ (name, home) in adoption::adopted_releases(&plan.steps, snapshot, options) {
        plan.warnings.push(adoption::adoption_warning(release));
        if home == instance.record.namespace {
            plan.adopted_release = Some(name.to_owned());
        }
    }
    steps::place(&mut plan, bundle, instance, options, &mut problems);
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
    problems.extend(values::check(bundle, &plan, &instance.record).err());
    problems.extend(prune_limit::check_count(bundle, &plan.removal, instance, options).err());
    problems
        .extend(prune_limit::check_subfolders(&plan.removal, instance, snapshot, options).err());
    plan.vouched = trust::hooks_to_vouch_for(bundle, &instance.record, options);
    plan.has_new_values = bundle.has_new_values;
    plan.marks = bundle.marks.clone();
    plan.has_values = (bundle.release.as_ref()).map(|release| {
        release
            .values
            .as_ref()
            .is_none_or(|values| !values.given.is_empty())
    });
    plan.is_lenient = options.is_stored && bundle.release.iter().any(|release| release.is_imported);
    plan.unpruned = unpruned(bundle, instance, snapshot, options, &wanted);
    plan.has_delete_hooks = bundle.delete_hooks().next().is_some()
        || !history::unpruned_delete_hooks(bundle, snapshot.previous.as_ref(), options).is_empty();
    plan.before_lock = before_lock(&plan, instance, options);
    let installs_crds =
        (plan.before_lock.iter()).any(|&at| plan.steps[at].object().group_kind().is_crd());
    if let Some(failure) = bundle.render_failure.clone().filter(|_| !installs_crds) {
        return Err(failure);
    }
    Failure::first_of(problems, steps::MOST_PROBLEMS)?;
    let written = plan.steps.iter().filter(|step| step.intent.writes());
    let quotas = written
        .clone()
        .filter(|step| step.extent > Extent::Metadata)
        .map(Step::object)
        .filter(|object| object.group_kind().is(Kind::ResourceQuota));
    plan.changed_quotas = quotas.map(|quota| quota.namespace.clone()).collect();
    let defined = written.flat_map(|step| manifest::defined_by(&step.wanted.manifest));
    plan.changed_kinds = defined.map(|resource| resource.kind).collect();
    plan.keeps_record = !bundle.spared.is_empty()
        || plan.removal.has_unknown
        || (plan.removal.kept.iter()).any(|(_, why)| why.needs_record());
    plan.stages = stages(&plan, options, &instance.record.namespace);
    Ok(plan)
}

/// The members that only `--no-prune` keeps.
fn unpruned(
    bundle: &Bundle,
    instance: &Instance,
    snapshot: &Snapshot,
    options: &Options,
    wanted: &HashSet<ObjectKey>,
) -> Vec<ObjectKey> {
    if options.prune || options.command != Command::Apply {
        return Vec::new();
    }
    let pruning = Options {
        prune: true,
        ..options.clone()
    };
    let dropped = bundle.dropped(instance, &snapshot.catalog, &pruning, &[]);
    // No prune removes a hook's Secret, and yet it must be able to move with its volume.
    let is_named = |entry: &Entry| {
        bundle
            .hooks
            .iter()
            .any(|hook| hook.object.key() == entry.object.key())
    };
    let hooks = instance
        .inventory
        .values()
        .filter(|entry| entry.hook && !is_named(entry));
    let keys = dropped.chain(hooks).map(|entry| entry.object.key());
    keys.filter(|key| !wanted.contains(key)).collect()
}

fn before_lock(plan: &Plan, instance: &Instance, options: &Options) -> Vec<usize> {
    let home = &instance.record.namespace;
    let is_due = |step: &Step| {
        let is_home = step.object().group_kind().is_namespace() && step.object().name == *home;
        let is_missing_crd = step.wanted.is_shared
            && step.object().group_kind().is_crd()
            && step.intent == Intent::Create;
        options.command == Command::Apply
            && (is_missing_crd || is_home && plan.new_namespaces.contains(home))
    };
    (0..plan.steps.len())
        .filter(|&at| is_due(&plan.steps[at]))
        .collect()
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
    let mut stages = Vec::from_iter(plan.import.as_ref().map(|_| Stage::ImportRelease));
    stages.extend(steps::stages(plan, options, |step| !is_late(step)));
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
    let mut runs = plan.steps.iter().flat_map(|step| &step.hook);
    if runs.any(HookRun::lasts_for_the_sync) {
        stages.push(Stage::ClearHooks(Afterwards::RemoveAfterSync));
    }
    stages
        .extend((options.command.deletes()).then(|| Stage::RemoveRecord(home.unwrap_or_default())));
    stages
}
