//! The writes of a plan: a step for each object, and the stages that they fall into.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    sync::Arc,
};

use crate::{
    model::{
        Failure, ObjectRef, Unresolved,
        names::WITH_CRDS_ANNOTATION,
        record::{Order, Phase},
    },
    plan::{
        Plan, Stage,
        bundle::{Bundle, Served},
        event::{Action, Effect, Event},
        hooks::{annotations::HookRun, policy::Afterwards},
        options::{Command, Options},
        record::instance::Instance,
        redact::secret,
        snapshot::Snapshot,
        update::{
            crds,
            method::{self, Extent},
        },
        write::{
            chart, intent, manifest, namespaces, order,
            step::{Intent, Step},
        },
    },
};

/// More than this would only bury the first.
pub const MOST_PROBLEMS: usize = 50;
pub const FILTERED: &str = "its kind is filtered out";

impl Step {
    /// Whether this run has made up the name, for a `generateName` hook.
    fn has_new_name(&self) -> bool {
        self.hook.as_ref().is_some_and(|run| run.is_generated)
    }

    fn compare_with_earlier(&mut self, instance: &Instance, snapshot: &Snapshot) {
        let key = self.object().key();
        let entry = instance.inventory.get(&key);
        self.follows_a_kill =
            entry.is_some_and(|entry| entry.seen.is_none()) && instance.record.has_a_killed_run();
        self.earlier = snapshot.earlier.get(&key).cloned();
        if entry.is_some_and(|entry| manifest::is_same_digest(&entry.digest, &self.wanted.digest)) {
            self.extent = Extent::Same;
        } else if let Some(earlier) = &self.earlier {
            self.extent = method::extent(&earlier.open(), &self.wanted.manifest.open());
        } else if (instance.inventory.get(&key)).is_some_and(|entry| {
            !entry.body_digest.is_empty() && entry.body_digest == self.wanted.body_digest
        }) {
            self.extent = Extent::Metadata;
        }
        // A Secret's digest leaves out its values, so only the live ones tell.
        if key.kind.is_secret() {
            let live = snapshot
                .get(&key)
                .ok()
                .flatten()
                .and_then(|live| live.detail.as_ref());
            let data = self.wanted.manifest.open()["data"].take();
            if !live.is_some_and(|live| secret::is_stored(&data, &live["data"])) {
                self.extent = self.extent.max(Extent::Values);
            }
        }
    }

    /// A revision from before `crds/` was marked must not take that guard off.
    fn keep_crds_mark(&mut self, snapshot: &Snapshot) {
        let live = snapshot.get(&self.object().key()).ok().flatten();
        if !self.wanted.is_shared
            && live.is_some_and(|live| live.metadata.annotation(WITH_CRDS_ANNOTATION).is_some())
        {
            let wanted = Arc::make_mut(&mut self.wanted);
            let mut object = wanted.manifest.open();
            chart::mark_as_from_crds(&mut object);
            wanted.digest = manifest::digest(&mut object);
            wanted.manifest = (&object).into();
        }
    }

    /// Sets the intent from the snapshot.
    pub fn decide(
        &mut self,
        instance: &Instance,
        snapshot: &Snapshot,
        options: &Options,
        new_namespaces: &HashSet<String>,
    ) -> Result<(), Failure> {
        let key = self.object().key();
        self.compare_with_earlier(instance, snapshot);
        let intent = match snapshot.get(&key) {
            _ if matches!(self.wanted.served, Served::No(_)) => Ok(Intent::Undecided),
            _ if new_namespaces.contains(&key.namespace) || self.has_new_name() => {
                Ok(Intent::Create)
            }
            // The bundle may hold the cure for its own API server.
            Err(failure) if failure.is_outage() && key.kind.is_custom() => Ok(Intent::Undecided),
            Err(failure) => Err(failure.clone()),
            Ok(live) => intent::decide(
                self,
                live,
                snapshot.disowned.contains(&key),
                instance,
                options,
            ),
        };
        match intent {
            Ok(intent) => self.intent = intent,
            Err(failure) => self.fail(failure, options)?,
        }
        Ok(())
    }

    /// A rollback reports an object that cannot go back, and goes on. Any other run is refused.
    fn fail(&mut self, failure: Failure, options: &Options) -> Result<(), Failure> {
        if !matches!(options.command, Command::Rollback(_)) || self.hook.is_some() {
            return Err(self.wanted.with_origin(failure));
        }
        self.intent = Intent::Fail(failure);
        Ok(())
    }
}

/// The members that a rollback neither writes nor prunes.
fn left_by_rollback(bundle: &Bundle, instance: &Instance, options: &Options) -> Vec<Event> {
    let spared: HashSet<_> = bundle.spared.iter().map(ObjectRef::key).collect();
    let named: HashSet<_> = bundle
        .plain
        .iter()
        .map(|wanted| wanted.object.key())
        .collect();
    let members = instance
        .inventory
        .iter()
        .filter(|(_, entry)| !entry.may_be_absent());
    let left = members.filter_map(|(key, entry)| {
        let why = match spared.contains(key) {
            _ if named.contains(key) => return None,
            true if options.is_automatic => {
                "the failed apply left it alone, or the revision does not hold its manifest"
            }
            true => "the revision does not hold its manifest, so it is left as it is",
            false if entry.adopted => "it was adopted, so going back does not prune it",
            false => return None,
        };
        Some(Event::skipped(&entry.object, why))
    });
    left.collect()
}

/// The steps of the objects that are no hooks, and of the namespaces that they need.
pub fn plain(
    bundle: &Bundle,
    instance: &Instance,
    snapshot: &Snapshot,
    options: &Options,
    plan: &mut Plan,
    problems: &mut Vec<Failure>,
) -> Vec<Step> {
    if !options.command.applies() {
        return Vec::new();
    }
    let left_out = bundle.left_out.iter();
    plan.idle
        .extend(left_out.map(|(object, why)| Event::skipped(object, why)));
    for (object, mark) in &bundle.never_applied {
        let why = format!("it is marked {mark}");
        if instance.inventory.contains_key(&object.key()) {
            plan.warnings
                .push(format!("{object} is no longer applied, and is kept: {why}"));
            plan.idle
                .push(Event::new(object, Action::Kept, why, Effect::Retired));
        } else {
            plan.idle.push(Event::skipped(object, why));
        }
    }
    if matches!(options.command, Command::Rollback(_)) {
        plan.idle
            .extend(left_by_rollback(bundle, instance, options));
    }
    let mut steps = Vec::with_capacity(bundle.plain.len());
    for wanted in &bundle.plain {
        match wanted.is_selected {
            true => steps.push(Step::new(wanted.clone(), None)),
            false => plan.idle.push(Event::skipped(&wanted.object, FILTERED)),
        }
    }
    remove_duplicates(&mut steps, problems);
    let implied = namespaces::implied(bundle, instance, snapshot, options, plan, problems);
    steps.extend(
        implied
            .into_iter()
            .map(|wanted| Step::new(wanted.into(), None)),
    );
    for step in &mut steps {
        if matches!(options.command, Command::Rollback(_)) {
            step.keep_crds_mark(snapshot);
        }
        problems.extend(
            step.decide(instance, snapshot, options, &plan.new_namespaces)
                .err(),
        );
    }
    steps
}

/// A name may be used once by a plain object, and once by a hook of each event.
pub fn remove_duplicates(steps: &mut Vec<Step>, problems: &mut Vec<Failure>) {
    let mut seen = HashMap::new();
    steps.retain(|step| {
        let key = (step.object().key(), step.hook.as_ref().map(|run| run.event));
        let Some(Some(first)) = seen.insert(key, step.wanted.origin.clone()) else {
            return true;
        };
        let cause = format!("it is a duplicate of the one at {first}: remove one");
        problems.push(step.wanted.with_origin(Failure::bad_input(cause)));
        false
    });
}

/// Gives each step its order.
pub fn place(
    plan: &mut Plan,
    bundle: &Bundle,
    instance: &Instance,
    options: &Options,
    problems: &mut Vec<Failure>,
) {
    let idle: HashSet<_> = plan
        .idle
        .iter()
        .map(|event| event.change.object.key())
        .collect();
    let objects: Vec<_> = (plan.steps.iter())
        .map(|step| (step.wanted.manifest.head(), step.hook.as_ref()))
        .collect();
    let home = &*instance.record.namespace;
    // A revision does not say whether `--override-namespace` made it.
    let is_at_home = |step: &Step| [home, ""].contains(&&*step.object().namespace);
    let may_have_moved = options.is_stored && plan.steps.iter().all(is_at_home);
    let moved_to = (options.override_namespace || may_have_moved).then_some(home);
    // A revision was checked when it was stored, and leaves out what was someone else's.
    let is_left_out = |key: &_| options.is_stored || idle.contains(key);
    let (placements, misplaced) =
        order::place(&objects, moved_to, bundle.release.is_none(), is_left_out);
    for (at, cause) in misplaced {
        problems.push(plan.steps[at].wanted.with_origin(Failure::bad_input(cause)));
    }
    for (at, (step, placement)) in plan.steps.iter_mut().zip(placements).enumerate() {
        (step.order, step.needs) = (placement.order, placement.needs);
        plan.on_failure.extend(
            step.hook
                .as_ref()
                .is_some_and(HookRun::is_for_failure)
                .then_some(at),
        );
    }
    plan.on_failure.sort_by_key(|&at| plan.steps[at].order);
    for (at, failure) in unknown_kinds(&plan.steps).collect::<Vec<_>>() {
        problems.extend(plan.steps[at].fail(failure, options).err());
    }
}

/// An unknown kind is tolerated only behind something awaited, which may install it.
fn unknown_kinds(steps: &[Step]) -> impl Iterator<Item = (usize, Failure)> {
    let wave = |step: &Step| (step.order.phase, step.order.wave);
    let first = (steps.iter().map(wave))
        .filter(|(phase, _)| *phase != Phase::Foundation)
        .min();
    steps.iter().enumerate().filter_map(move |(at, step)| {
        let Served::No(unresolved) = &step.wanted.served else {
            return None;
        };
        // A CRD's group has a dot, and is none of Kubernetes' own.
        let kind = step.object().group_kind();
        let is_built_in = !kind.group.contains('.') || !kind.is_custom();
        let is_behind = !step.needs.is_empty() || first.is_some_and(|first| first < wave(step));
        let cure = match unresolved {
            Unresolved::GroupDown(_) => return None,
            _ if is_built_in => "update the manifest",
            _ if is_behind => return None,
            Unresolved::UnknownKind(_) => "install its CRD first, or add that to the manifests",
            Unresolved::UnknownVersion { .. } => "update the manifest",
        };
        Some((at, Failure::bad_input(format!("{unresolved}: {cure}"))))
    })
}

/// The stages of the steps that `picks`, with the waits between them.
pub fn stages(plan: &Plan, options: &Options, picks: impl Fn(&Step) -> bool) -> Vec<Stage> {
    let mut groups = BTreeMap::<_, Vec<usize>>::new();
    for (at, step) in plan.steps.iter().enumerate() {
        if picks(step) && !plan.on_failure.contains(&at) {
            groups
                .entry((crds::write_order(step), step.hook.as_ref().map(|_| at)))
                .or_default()
                .push(at);
        }
    }
    let event = |at: &Option<usize>| Some(plan.steps[(*at)?].hook.as_ref()?.event);
    let last_of_event: HashMap<_, _> = groups
        .keys()
        .map(|(_, hook)| (event(hook), *hook))
        .collect();
    let (mut stages, mut previous) = (Vec::new(), None::<Order>);
    for ((order, hook), members) in groups {
        let steps = || members.iter().map(|&at| &plan.steps[at]);
        let ends_wave = previous.is_some_and(|previous| {
            previous.phase == Phase::Main
                && match order.phase {
                    Phase::Main => order.wave != previous.wave,
                    // As in Helm, post hooks wait for the workloads only if asked.
                    _ => options.wait,
                }
        });
        let needs: BTreeSet<_> = steps().flat_map(|step| step.needs.clone()).collect();
        let joins = |wave: &[usize]| {
            let run = |at: Option<&usize>| plan.steps[*at?].hook.as_ref();
            let pair = run(wave.last()).zip(run(hook.as_ref()));
            needs.is_empty() && pair.is_some_and(|(earlier, run)| run.shares_a_wave_with(earlier))
        };
        if let Some(Stage::Hooks(wave)) = stages.last_mut()
            && joins(wave)
        {
            wave.extend(members);
        } else {
            let needs_all_ready = steps()
                .flat_map(|step| &step.hook)
                .any(HookRun::needs_all_ready);
            if ends_wave || needs_all_ready {
                stages.push(Stage::Await(None));
            } else if !needs.is_empty() {
                stages.push(Stage::Await(Some(needs.into_iter().collect())));
            }
            stages.push(match hook {
                Some(_) => Stage::Hooks(members),
                None => Stage::Write(members),
            });
        }
        if hook.is_some() && last_of_event[&event(&hook)] == hook {
            stages.push(Stage::ClearHooks(Afterwards::RemoveAfterEvent));
        }
        previous = Some(order);
    }
    stages.extend((options.wait && !stages.is_empty()).then_some(Stage::Await(None)));
    stages
}
