//! The namespaces that a bundle's objects need.

use crate::{
    model::{
        Failure, Kind, Live, Metadata, Reason,
        names::{BIND_LABEL, MANAGED_BY_LABEL},
    },
    plan::{
        Plan,
        bundle::{Bundle, Wanted},
        event::{Action, Effect, Event},
        options::{HookChoice, Options},
        record::instance::Instance,
        remove::kept::Kept,
        snapshot::Snapshot,
        write::{
            manifest, ownership,
            step::{Intent, Step},
        },
    },
};

/// Those that the bundle does not define and this run applies. The instance's others are left as
/// they are, and so are those that the user may not read.
pub fn implied(
    bundle: &Bundle,
    instance: &Instance,
    snapshot: &Snapshot,
    options: &Options,
    plan: &mut Plan,
    problems: &mut Vec<Failure>,
) -> Vec<Wanted> {
    let record = &instance.record;
    let defined: Vec<_> = (bundle.plain.iter().chain(&bundle.hooks))
        .filter(|wanted| wanted.object.group_kind().is_namespace())
        .collect();
    let mut implied = Vec::new();
    for name in bundle.namespaces(&record.namespace) {
        let manifest = manifest::implied_namespace(name, record.instance.as_str());
        let wanted = Wanted::new(record, manifest, None);
        let key = wanted.object.key();
        let read = snapshot.get(&key);
        let is_new = read.is_ok_and(|live| live.is_none_or(|live| live.metadata.is_terminating()));
        plan.new_namespaces.extend(is_new.then(|| name.to_owned()));
        let own = defined.iter().find(|own| own.object.name == name);
        let is_applied = |own: &Wanted| {
            own.is_selected
                && (own.hook.is_none()
                    || is_new
                        && options.hooks != HookChoice::Never
                        && own.runs_on(instance.occasion(options)))
        };
        if own.is_some_and(|own| is_applied(own)) {
            continue;
        }
        let entry = instance.inventory.get(&key);
        let is_partial = own.is_some()
            || !options.prune
            || !options
                .kinds
                .admits(&snapshot.catalog.describe(&wanted.object));
        // Applying over a Namespace of an earlier bundle would strip its labels, which may be policy.
        let was_defined = |live: &Live| match entry.filter(|entry| !entry.digest.is_empty()) {
            Some(entry) => !manifest::is_same_digest(&entry.digest, &wanted.digest),
            None => live.metadata.label(MANAGED_BY_LABEL) != Some("earmark"),
        };
        match read {
            _ if is_new => implied.push(wanted),
            Err(failure) if failure.reason != Reason::Forbidden => {
                problems.push(wanted.with_origin(failure.clone()))
            }
            Ok(Some(live)) if !ownership::is_member(&live.metadata, record) => {}
            Ok(Some(live)) if !(was_defined(live) || is_partial && entry.is_some()) => {
                implied.push(wanted)
            }
            Ok(_) if !is_partial => {
                let why = Kept::Holds("what is still applied".to_owned());
                plan.idle
                    .push(Event::new(&wanted.object, Action::Kept, why, Effect::None));
            }
            _ => plan.namespaces_in_use.push(key),
        }
    }
    implied
}

/// The webhook would refuse each create in a namespace that is bound to another ID, but only after
/// others had been written.
pub fn check_bindings(plan: &Plan, instance: &Instance, snapshot: &Snapshot) -> Vec<Failure> {
    let (id, home) = (&instance.record.instance, &instance.record.namespace);
    let is_made = |step: &&Step| {
        step.object().group_kind().is_namespace()
            && plan.new_namespaces.contains(&step.object().name)
    };
    let made = plan
        .steps
        .iter()
        .filter(is_made)
        .map(|step| Metadata::of(step.wanted.manifest.head()));
    let stored = (snapshot.objects.values().flatten().flatten())
        .filter(|live| live.kind() == Kind::Namespace && !live.metadata.is_terminating())
        .map(|live| live.metadata.clone());
    let check = |namespace: Metadata| {
        let name = &namespace.name;
        let bound = namespace
            .label(BIND_LABEL)
            .filter(|bound| *bound != id.as_str())?;
        let creates = |step: &Step| {
            step.object().namespace == *name
                && matches!(step.intent, Intent::Create | Intent::CreateAfterDeletion(_))
        };
        let creates_record = name == home && instance.head_uid.is_none() && !plan.steps.is_empty();
        let is_refused = !instance.settings.is_exempt(name)
            && (creates_record || plan.steps.iter().any(creates));
        let cause = format!(
            "the namespace {name} is bound to the instance {bound}, not {id}: apply under that ID, or in another namespace"
        );
        is_refused.then(|| Failure::refusal(Reason::Conflict, cause))
    };
    made.chain(stored).filter_map(check).collect()
}
