//! What goes into a revision, which ones are kept, and which one a rollback goes to.

use std::{
    borrow::Borrow,
    collections::{HashMap, HashSet},
    sync::Arc,
};

use crate::{
    model::{
        Failure, Manifest, ObjectExt, Origin, Packed, Reason,
        record::{Outcome, Record},
        revision::{ChartInfo, Release, Revision, RevisionInfo},
        scrub,
    },
    plan::{
        Plan,
        bundle::{Bundle, Input, Wanted},
        hooks::annotations::{Hook, Occasion},
        options::{Command, DEFAULT_HISTORY, HookChoice, Options},
        record::instance::Instance,
        write::{manifest, step::Intent},
    },
};

/// How many revisions to keep, or 0 to store none and remove none. An apply without `--history`
/// removes none that the last limit kept.
pub fn limit(record: &Record, options: &Options) -> usize {
    let last = record.history_limit.unwrap_or(DEFAULT_HISTORY);
    options.history.unwrap_or(match options.command {
        Command::Apply => last.max(DEFAULT_HISTORY),
        _ => last,
    })
}

/// `delete` takes its hooks from the revision, so without one they would never run.
fn without_delete_hooks(cause: impl std::fmt::Display) -> Failure {
    Failure::bad_input(format!(
        "the manifests have delete hooks, which cannot be stored: {cause}. With --no-hooks they are applied all the same"
    ))
}

/// The warning for a run that goes on though its revision was refused, or why it cannot.
pub fn unstored(failure: Failure, plan: &Plan, options: &Options) -> Result<String, Failure> {
    // For want of a right, or by a policy or a quota.
    if !matches!(failure.reason, Reason::Forbidden | Reason::Invalid) {
        Err(failure.about("the revision (--history 0 stores none)"))
    } else if plan.import.is_some() {
        Err(failure
            .about("no revision can be stored")
            .before_any_write())
    } else if plan.has_delete_hooks && !options.is_stored && options.hooks != HookChoice::Never {
        Err(without_delete_hooks(failure))
    } else {
        Ok(format!(
            "no revision was stored, so this run cannot be rolled back to: {failure}"
        ))
    }
}

pub fn check_delete_hooks(
    bundle: &Bundle,
    record: &Record,
    options: &Options,
) -> Result<(), Failure> {
    if options.is_stored || options.hooks == HookChoice::Never {
        return Ok(());
    }
    for wanted in bundle.delete_hooks() {
        if limit(record, options) == 0 {
            return Err(without_delete_hooks("--history 0 stores no revision"));
        } else if is_far_secret(&wanted.manifest, &record.namespace) {
            let cause = "a revision holds no Secret of another namespace";
            return Err(without_delete_hooks(cause).about(&wanted.object));
        }
    }
    Ok(())
}

/// The delete hooks of the last successful revision that an apply with `--no-prune` does not name.
/// They stay, as the members do.
pub fn unpruned_delete_hooks<'a>(
    bundle: &Bundle,
    previous: Option<&'a Revision>,
    options: &Options,
) -> Vec<&'a Packed> {
    let Some(previous) = previous.filter(|_| !options.prune) else {
        return Vec::new();
    };
    let stays = |stored: &&Packed| {
        let head = stored.head();
        let is_named = |wanted: &Arc<Wanted>| {
            let own = wanted.manifest.head();
            own.reference().key() == head.reference().key()
                && own["metadata"]["generateName"] == head["metadata"]["generateName"]
        };
        Hook::of(head).is_some_and(|hook| {
            hook.on(Occasion::Delete).next().is_some()
                && !(hook.is_argo && previous.release.is_some())
        }) && !bundle.plain.iter().chain(&bundle.hooks).any(is_named)
    };
    previous.manifests.iter().filter(stays).collect()
}

/// Where a delete looks for its hooks, in turn: a run that failed has dropped none.
pub fn since_last_success(record: &Record) -> impl Iterator<Item = &RevisionInfo> {
    let all = &record.revisions;
    let good = all
        .iter()
        .rposition(|info| info.outcome == Outcome::Succeeded);
    all[good.unwrap_or(0)..].iter().rev()
}

/// Whether this run is to store a revision.
pub fn is_due(plan: &Plan, record: &Record, options: &Options) -> bool {
    let is_current = record
        .current_revision()
        .is_some_and(|last| last.outcome == Outcome::Succeeded);
    let runs_hooks = plan.steps.iter().any(|step| step.hook.is_some());
    options.command.applies()
        && limit(record, options) > 0
        && (plan.changes
            || runs_hooks
            || plan.has_new_values
            || plan.import.is_some()
            || !is_current
            || options.command != Command::Apply)
}

/// Whether planning needs the last revision that succeeded: for a member that this run may leave as
/// it is, or to compare a hook Secret's values.
pub fn needs_previous(bundle: &Bundle, options: &Options) -> bool {
    let is_partial = !options.prune
        || options.create_only
        || !(options.kinds.only.is_empty() && options.kinds.skip.is_empty());
    options.command.applies()
        && (is_partial
            || options.command != Command::Apply
            || bundle
                .hooks
                .iter()
                .any(|wanted| wanted.object.group_kind().is_secret()))
}

/// Every member's manifest, and the hooks. A member that this run leaves alone gets the manifest of
/// the previous revision, if that is the one last written.
pub fn revision<'a>(
    plan: &'a Plan,
    bundle: &'a Bundle,
    instance: &Instance,
    previous: Option<&'a Revision>,
    options: &Options,
) -> Revision<&'a Packed> {
    let is_written = |intent: &Intent, manifest| match intent {
        Intent::NotOwned(_) | Intent::Fail(_) => false,
        Intent::Skip(_) => manifest::is_create_only(manifest),
        _ => true,
    };
    let plain = (plan
        .steps
        .iter()
        .filter(|step| step.hook.is_none() && step.wanted.origin.is_some()))
    .filter(|step| is_written(&step.intent, step.wanted.manifest.head()));
    let own = plain.map(|step| &step.wanted).chain(&bundle.hooks);
    let mut revision = Revision {
        manifests: own.clone().map(|wanted| &wanted.manifest).collect(),
        spared: Vec::new(),
        release: bundle.release.clone(),
    };
    (revision.manifests).extend(unpruned_delete_hooks(bundle, previous, options));
    let removal = &plan.removal;
    let dropped = (removal.deletions.iter().map(|deletion| &deletion.live))
        .chain(removal.kept.iter().map(|(live, _)| live));
    let implied = plan
        .steps
        .iter()
        .filter(|step| step.wanted.origin.is_none())
        .map(|step| &step.wanted);
    let settled: HashSet<_> = (own.chain(implied).map(|wanted| wanted.object.key()))
        .chain(dropped.map(|live| live.key()))
        .chain(removal.forgotten.iter().cloned())
        .collect();
    let earlier = previous.iter().flat_map(|previous| &previous.manifests);
    let earlier: HashMap<_, _> = earlier
        .map(|manifest| (manifest.head().reference().key(), manifest))
        .collect();
    for (key, entry) in instance
        .inventory
        .iter()
        .filter(|(key, entry)| !settled.contains(key) && !entry.hook)
    {
        let carried = earlier.get(key).copied();
        let is_last_written = |manifest: &&Packed| {
            manifest::is_same_digest(&entry.digest, &manifest::digest(&mut manifest.open()))
        };
        // A Secret's digest leaves out its values, which a run that failed since may have changed.
        let record = &instance.record;
        let is_sure =
            !key.kind.is_secret() || record.current_revision() == record.last_good_revision();
        match carried.filter(|manifest| is_sure && is_last_written(manifest)) {
            Some(manifest) => revision.manifests.push(manifest),
            None => revision.spared.push(entry.object.clone()),
        }
    }
    without_far_secrets(revision, &instance.record.namespace)
}

fn is_far_secret(manifest: &Packed, home: &str) -> bool {
    manifest.head().group_kind().is_secret() && manifest.head().namespace() != home
}

/// Other people may read the Secrets of the record's namespace, so a revision only names a Secret
/// from another one. A rollback leaves that Secret as it is.
pub fn without_far_secrets<M: Borrow<Packed>>(
    mut revision: Revision<M>,
    home: &str,
) -> Revision<M> {
    if let Some(release) = &mut revision.release {
        drop_what_quotes_far_secrets(release, revision.manifests.iter().map(Borrow::borrow), home);
    }
    let far =
        (revision.manifests).extract_if(.., |manifest| is_far_secret((*manifest).borrow(), home));
    (revision.spared).extend(far.map(|manifest| manifest.borrow().head().reference()));
    revision
}

/// The user's values and the notes may hold such a Secret's values too.
pub fn drop_what_quotes_far_secrets<'a>(
    release: &mut Release,
    manifests: impl Iterator<Item = &'a Packed>,
    home: &str,
) {
    for secret in manifests.filter(|manifest| is_far_secret(manifest, home)) {
        let quotes = scrub::quotes(&secret.open());
        release
            .values
            .take_if(|values| quotes(&serde_json::json!(values.given).to_string()));
        if quotes(&release.notes) {
            release.notes.clear();
        }
    }
}

/// Counts a chart's run that changes something and stores no revision.
pub fn count_unstored(record: &mut Record, plan: &Plan) {
    if plan.changes && plan.has_values.is_some() {
        record.release_revision = Some(record.next_revision());
    }
}

/// Lists a revision whose pieces have been stored.
pub fn open(
    record: &mut Record,
    options: &Options,
    chart: ChartInfo,
    by: String,
    pieces: usize,
    time: jiff::Timestamp,
) {
    record.ahead_of_history = false;
    record.revisions.push(RevisionInfo {
        revision: record.next_revision(),
        outcome: Outcome::Unfinished,
        by,
        time,
        chart,
        note: options.note.clone(),
        rollback_to: match options.command {
            Command::Rollback(target) => Some(target),
            _ => None,
        },
        pieces,
    });
}

/// Notes how the run's revision ended, if it has one. Drops all but the last few, the last that
/// succeeded and a rollback's target. Returns whether there may be Secrets of dropped ones to remove.
pub fn close(
    record: &mut Record,
    options: &Options,
    has_revision: bool,
    has_succeeded: bool,
) -> bool {
    if let Some(info) = record.revisions.last_mut().filter(|_| has_revision) {
        info.outcome = if has_succeeded {
            Outcome::Succeeded
        } else {
            Outcome::Failed
        };
    }
    if options.command.deletes() && has_succeeded {
        clear(record);
        return true;
    }
    let limit = limit(record, options);
    if options.command.applies() && has_succeeded {
        record.last_success_is_unstored = Some(
            record
                .current_revision()
                .is_none_or(|info| info.outcome != Outcome::Succeeded),
        );
    }
    if !options.command.applies() || limit == 0 {
        return false;
    }
    let count = record.revisions.len();
    let needed = [
        record.last_good_revision().map(|info| info.revision),
        record.going_back_to,
    ];
    let mut age = count;
    record.revisions.retain(|info| {
        age -= 1;
        age < limit || needed.contains(&Some(info.revision))
    });
    record.revisions.len() < count
}

/// Forgets every revision, and the delete hooks and the release's name with them.
pub fn clear(record: &mut Record) {
    record.revisions.clear();
    (record.release_revision, record.reserved_release) = (None, None);
    record.has_delete_hooks = Some(false);
}

/// Revision `number`, which the user named.
pub fn find(record: &Record, number: u64) -> Result<&RevisionInfo, Failure> {
    let found = record.revisions.iter().find(|info| info.revision == number);
    found.ok_or_else(|| no_such_revision(record, &format!("revision {number}")))
}

/// The last revision, however it ended.
pub fn latest<'a>(record: &'a Record, purpose: &str) -> Result<&'a RevisionInfo, Failure> {
    let found = record.revisions.last();
    found.ok_or_else(|| no_such_revision(record, &format!("revision {purpose}")))
}

/// The last revision that succeeded, unless a later apply succeeded and stored none.
pub fn last_success<'a>(record: &'a Record, purpose: &str) -> Result<&'a RevisionInfo, Failure> {
    let found = record.last_good_revision();
    if found.is_some() && record.last_success_is_unstored == Some(true) {
        let cause = format!(
            "the last apply of {} that succeeded stored no revision {purpose}, and an older one would undo it: apply once so that one is stored, or name a revision to `rollback`",
            record.instance
        );
        return Err(Failure::refusal(Reason::NotFound, cause));
    }
    found.ok_or_else(|| no_such_revision(record, &format!("revision {purpose}")))
}

/// The revision that an earlier rollback did not reach, or else the last that succeeded before the
/// current one.
pub fn rollback_target(record: &Record) -> Result<&RevisionInfo, Failure> {
    if let Some(number) = record.going_back_to {
        return find(record, number);
    }
    // After a failure, the revision to go to is the last success, which must have been stored.
    if (record.operations.last()).is_some_and(|last| last.outcome != Outcome::Succeeded)
        && record.last_success_is_unstored == Some(true)
    {
        return last_success(record, "to go back to");
    }
    let current = record.current_revision().map(|info| info.revision);
    let mut earlier = record
        .revisions
        .iter()
        .filter(|info| Some(info.revision) != current);
    let found = earlier.rfind(|info| info.outcome == Outcome::Succeeded);
    found.ok_or_else(|| no_such_revision(record, "earlier revision that succeeded"))
}

pub fn no_such_revision(record: &Record, what: &str) -> Failure {
    let (id, namespace) = (&record.instance, &record.namespace);
    let cure = match record.revisions.is_empty() {
        true => "an apply stores one, unless it has --history 0 or no right to Secrets".to_owned(),
        false => format!("see `earmark history {id} -n {namespace}`"),
    };
    Failure::refusal(Reason::NotFound, format!("{id} has no {what}: {cure}"))
}

/// A revision as the input of a run.
pub fn input(revision: Revision, info: &RevisionInfo) -> Input {
    let file: std::sync::Arc<str> = format!("revision {}", info.revision).into();
    let manifest = |(object, line)| Manifest {
        object,
        origin: Origin {
            file: file.clone(),
            line,
        },
    };
    Input {
        manifests: revision
            .manifests
            .into_iter()
            .zip(1..)
            .map(manifest)
            .collect(),
        spared: revision.spared,
        chart: info.chart.clone(),
        release: revision.release,
        ..Input::default()
    }
}
