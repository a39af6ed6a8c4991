//! Stored input grants nothing. A user with the `edit` role can write a record or a revision, and
//! an administrator then runs it. So beyond what `edit` may write itself, stored input changes only
//! live objects that name the record, and creates only what an earlier run has vouched for. The list
//! of that is kept where `edit` cannot write.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use crate::{
    model::{
        Failure, GroupKind, Kind, Live, ObjectExt, ObjectKey, ObjectRef, Reason, record::Record,
        revision::Revision, some_of,
    },
    plan::{
        bundle::{Bundle, Wanted},
        edit_role::is_editable,
        hooks::annotations::Occasion,
        options::{Command, HookChoice, Options},
        record::instance::Instance,
        remove::removal::Removal,
        snapshot::Snapshot,
        write::{
            manifest, ownership,
            step::{Intent, Step},
        },
    },
};

/// Of the UIDs that the record gives for `absent` objects, those that no live object contradicts. A
/// forged one may be that of someone else's claim, or of its owner.
pub fn gone(mut absent: HashMap<&str, &ObjectRef>, snapshot: &Snapshot) -> HashSet<String> {
    for live in &snapshot.related {
        absent.remove(live.uid());
        for owner in &live.metadata.owner_references {
            let is_another = |object: &&ObjectRef| {
                object.name != owner.name
                    || object.group_kind() != GroupKind::of(&owner.api_version, &owner.kind)
                    || (object.namespace != live.metadata.namespace
                        && (snapshot.catalog.nearest(object)).is_ok_and(|kind| kind.namespaced))
            };
            if absent.get(&*owner.uid).is_some_and(is_another) {
                absent.remove(&*owner.uid);
            }
        }
    }
    absent.into_keys().map(str::to_owned).collect()
}

/// The digests of the privileged hooks that the user gave this run, and that a later one may run.
pub fn hooks_to_vouch_for(bundle: &Bundle, record: &Record, options: &Options) -> Vec<String> {
    let hooks = bundle.hooks.iter().filter(|wanted| {
        let runs_later = wanted.runs_on(Occasion::Rollback) || wanted.runs_on(Occasion::Test);
        !options.is_stored && runs_later && !is_editable(&wanted.object, &record.namespace)
    });
    hooks.map(|wanted| wanted.digest.clone()).collect()
}

/// The privileged members that an apply prunes. It vouches for the manifests that the revisions have of
/// them by then, so that a rollback can bring them back, and a later forgery cannot.
pub fn pruned(removal: &Removal, record: &Record, options: &Options) -> HashSet<ObjectKey> {
    let pruned = removal
        .deletions
        .iter()
        .map(|deletion| deletion.live.reference());
    (pruned.filter(|object| options.command.applies() && !is_editable(object, &record.namespace)))
        .map(|object| object.key())
        .collect()
}

pub fn digests_in(revision: &Revision, keys: &HashSet<ObjectKey>) -> Vec<String> {
    (revision.manifests.iter())
        .filter(|stored| keys.contains(&stored.head().reference().key()))
        .map(|stored| manifest::digest(&mut stored.open()))
        .collect()
}

/// Whether the snapshot must hold what was vouched for.
pub fn needs_vouched(bundle: &Bundle, record: &Record, options: &Options) -> bool {
    matches!(options.command, Command::Rollback(_) | Command::Test)
        && record.has_vouched
        && (bundle.selected()).any(|wanted| !is_editable(&wanted.object, &record.namespace))
}

/// The refusals of a run from stored input. An automatic rollback fails those steps, and goes on.
pub fn check_steps(
    steps: &mut [Step],
    instance: &Instance,
    snapshot: &Snapshot,
    options: &Options,
) -> Vec<Failure> {
    let record = &instance.record;
    let mut problems = Vec::new();
    if !options.is_stored || options.command == Command::Apply {
        return problems;
    }
    for step in steps {
        if !step.intent.writes() || is_editable(step.object(), &record.namespace) {
            continue;
        }
        let is_vouched_for = options.trusts_revision
            || options.command.deletes()
            || snapshot.vouched.contains(&step.wanted.digest);
        let cause = match snapshot.get(&step.object().key()) {
            Ok(Some(live)) if ownership::is_member(&live.metadata, record) => continue,
            Ok(Some(_)) => "it does not name the record, so a stored revision may not change it: apply its manifest".to_owned(),
            _ if is_vouched_for => continue,
            _ => format!(
                "only the stored revision asks for it, and whoever may write Secrets in the namespace {} can change that: read it with `earmark history --revision`, and add --trust-revision",
                record.namespace
            ),
        };
        let failure = Failure::refusal(Reason::Forbidden, cause);
        if options.is_automatic {
            step.intent = Intent::Fail(failure);
        } else {
            problems.push(step.wanted.with_origin(failure));
        }
    }
    problems
}

/// A delete lends its rights unasked only to hooks that `edit` could have created.
pub fn check_delete_hooks<'a>(
    due: impl Iterator<Item = &'a Arc<Wanted>>,
    record: &Record,
    options: &Options,
) -> Result<(), Failure> {
    let beyond: Vec<_> = (due.map(|wanted| &wanted.object))
        .filter(|object| !is_editable(object, &record.namespace))
        .collect();
    if beyond.is_empty() || options.hooks != HookChoice::AsNeeded {
        return Ok(());
    }
    Err(Failure::refusal(
        Reason::Forbidden,
        format!(
            "its delete hooks include {}, which the `edit` role of the namespace {} could not create, though it can change the stored hooks. Read them with `earmark history {} --revision N`. Then add --run-hooks to run them, or --no-hooks to delete without them",
            some_of(beyond),
            record.namespace,
            record.instance
        ),
    ))
}

/// Where `--labelled` may take an object for its label. The record names the namespaces and the label
/// key, and a forged one must not turn the search on someone else's objects.
pub struct LabelReach<'a> {
    instance: &'a Instance,
    namespaces: HashSet<&'a str>,
}

impl<'a> LabelReach<'a> {
    pub fn of(instance: &'a Instance, snapshot: &'a Snapshot) -> Self {
        let mut namespaces = HashSet::from(["", &*instance.record.namespace]);
        for live in snapshot.objects.values().flatten().flatten() {
            if ownership::is_member(&live.metadata, &instance.record) {
                namespaces.insert(match live.kind() {
                    Kind::Namespace => &live.metadata.name,
                    _ => &live.metadata.namespace,
                });
            }
        }
        Self {
            instance,
            namespaces,
        }
    }

    pub fn covers(&self, live: &Live) -> bool {
        if self.instance.has_clusters_key {
            return self.namespaces.contains(&*live.metadata.namespace);
        }
        is_editable(&live.reference(), &self.instance.record.namespace)
    }
}
