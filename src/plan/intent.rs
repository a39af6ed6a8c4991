//! What to do about one object of the bundle, given what the cluster holds under its name. The plan
//! asks this of its snapshot, and the executor asks again whenever the object has moved on.

use super::{
    Action, Effect, Event, Instance, Options, Step, Wanted, drift, edits, guard, hook_secrets,
    manifest,
    ownership::{self, Standing},
    secret, takeover,
};
use crate::{
    model::{
        Failure, Kind, Live, Reason, Trait, is_namespace_default,
        record::{Entry, Fingerprint},
    },
    tag,
};

#[derive(Clone, Debug, PartialEq)]
pub enum Intent {
    Create,
    /// Create, once the terminating object with this UID has gone.
    Follow(String),
    Update(Current),
    /// A hook: delete the one that is there, then create.
    Remake(Current),
    /// It is as the last apply of this manifest left it.
    Intact(Current),
    /// A Job that ran, and that its TTL removed.
    Expired,
    /// A member that is left as it is, for this reason.
    Leave(&'static str),
    /// Someone else's, and used as it is, for this reason.
    Foreign(String),
    /// It cannot be judged before its turn.
    Undecided,
    /// A rollback cannot bring it back, and goes on with the others.
    Fail(Failure),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Current {
    pub uid: String,
    pub seen: Fingerprint,
    pub fields: Fields,
    /// It carries another ID.
    pub moves: bool,
    /// A create or a replace wrote some of earmark's fields, so an apply would not remove them.
    pub was_replaced: bool,
    /// The warnings of what people added to it.
    pub edits: Vec<String>,
}

/// Who owns the fields that the manifest sets. One that is dropped later goes only if earmark alone does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fields {
    Ours,
    /// Another tool, which wrote a manifest: earmark takes all of its fields.
    Deployed,
    /// A writer that also owns what controllers filled in, as a restore from backup does. Taking its
    /// fields would reset an autoscaler's replicas or unbind a claim, so it only loses them.
    Mixed,
}

impl Intent {
    pub fn writes(&self) -> bool {
        !matches!(
            self,
            Self::Intact(_) | Self::Expired | Self::Leave(_) | Self::Foreign(_) | Self::Fail(_)
        )
    }

    /// What becomes of an object that is not written.
    pub fn outcome(&self, step: &Step, instance: &Instance, options: &Options) -> Option<Event> {
        let (action, why, effect) = match self {
            Self::Intact(Current { uid, seen, .. }) => {
                let entry = step.entry(uid, seen.clone(), instance, options);
                (Action::Unchanged, "", Effect::Stored(entry.into()))
            }
            Self::Expired => (
                Action::Unchanged,
                "it has run, and its TTL removed it",
                Effect::None,
            ),
            Self::Leave(why) => (Action::Skipped, *why, Effect::None),
            Self::Foreign(why) => (Action::Skipped, why.as_str(), Effect::Forgotten),
            Self::Fail(failure) => return Some(Event::failed(step.object(), failure.clone())),
            _ => return None,
        };
        Some(Event::new(step.object(), action, why, effect))
    }
}

/// `is_disowned`: the object names another record, which does not list it.
pub fn judge(
    step: &Step,
    live: Option<&Live>,
    is_disowned: bool,
    instance: &Instance,
    options: &Options,
) -> Result<Intent, Failure> {
    let wanted = &*step.wanted;
    let entry = instance.inventory.get(&wanted.object.key());
    let written = entry.filter(|entry| entry.digest == instance.digest(wanted, options));
    let has_run = step.hook.is_none()
        && entry.is_some_and(|entry| {
            entry.expires
                && !entry.failed
                && manifest::is_same_digest(&entry.digest, &wanted.digest)
        });
    let live = match live {
        Some(live) if !live.metadata.is_terminating() => live,
        _ if has_run => return Ok(Intent::Expired),
        Some(live) => return Ok(Intent::Follow(live.uid().to_owned())),
        None => return Ok(Intent::Create),
    };
    let is_create_only = (options.create_only && step.hook.is_none())
        || manifest::is_create_only(wanted.manifest.head());
    let mut standing = ownership::standing(&live.metadata, entry, &instance.record);
    if let Standing::Labelled(id) = &standing
        && let Ok(id) = id.parse()
        && tag::is_provisional(&id, &live.resource.kind, &live.metadata, &instance.settings)
    {
        standing = Standing::Unclaimed;
    }
    if standing != Standing::Ours
        && let Some(why) = unless_taken_over(
            wanted,
            live,
            &standing,
            is_disowned,
            is_create_only,
            instance,
            options,
        )?
    {
        return Ok(Intent::Foreign(why));
    }
    if is_create_only {
        return Ok(Intent::Leave("it exists"));
    }
    let current = current(wanted, live, entry, &standing, instance);
    Ok(match &step.hook {
        Some(run) if run.is_twin && !run.precedes_its_twin(options.command) => {
            Intent::Leave("a plain object has this name")
        }
        Some(run) if !run.is_twin && hook_secrets::is_left(wanted.manifest.head(), run) => {
            Intent::Leave(hook_secrets::EXISTS)
        }
        Some(run) if run.remakes(live, entry, guard::may_replace(live, wanted)) => {
            Intent::Remake(current)
        }
        None if standing == Standing::Ours
            && written.is_some_and(|entry| {
                is_intact(wanted, live, entry, &current, instance, options)
            }) =>
        {
            Intent::Intact(current)
        }
        _ => Intent::Update(current),
    })
}

fn current(
    wanted: &Wanted,
    live: &Live,
    entry: Option<&Entry>,
    standing: &Standing,
    instance: &Instance,
) -> Current {
    let (metadata, manager) = (&live.metadata, instance.manager());
    let is_restored = entry.is_none_or(|entry| entry.uid != metadata.uid)
        && drift::own_fields(metadata, &manager).next().is_none();
    let is_imported =
        entry.is_some_and(|entry| entry.uid == metadata.uid && entry.digest.is_empty());
    let id = metadata.label(&instance.settings.label_key);
    Current {
        uid: metadata.uid.clone(),
        seen: drift::fingerprint(metadata, &manager),
        fields: match standing {
            Standing::Ours if is_restored => Fields::Mixed,
            Standing::Ours if !is_imported => Fields::Ours,
            _ if live.kind().has(Trait::HoldsData) => Fields::Mixed,
            _ => Fields::Deployed,
        },
        moves: id.is_some_and(|id| id != instance.record.instance.as_str()),
        was_replaced: drift::own_fields(metadata, &manager).any(|(by, _)| by != "Apply"),
        edits: edits::warnings(wanted, metadata, &manager),
    }
}

/// For a member whose manifest is the one last written.
fn is_intact(
    wanted: &Wanted,
    live: &Live,
    entry: &Entry,
    current: &Current,
    instance: &Instance,
    options: &Options,
) -> bool {
    let outgoing = || instance.outgoing(wanted, live.detail.as_ref(), options).0;
    // Others label namespaces, and a user who may only work inside one could not write it.
    if wanted.origin.is_none() {
        let outgoing = outgoing();
        let mut labels = outgoing["metadata"]["labels"]
            .as_object()
            .into_iter()
            .flatten();
        return labels.all(|(key, value)| live.metadata.label(key) == value.as_str());
    }
    let is_labelled = live.metadata.label(&instance.settings.label_key).is_some();
    let holds_its_values =
        || (live.detail.as_ref()).is_some_and(|body| secret::is_stored(&outgoing(), body));
    entry.uid == current.uid
        && (!options.revert_edits || current.edits.is_empty())
        && (entry.seen.as_ref()).is_some_and(|then| drift::is_same(then, &current.seen))
        && (is_labelled || !tag::is_taggable(&live.resource.kind, &instance.settings))
        && (live.kind() != Kind::Secret || holds_its_values())
}

/// For an object that is not a member: why it is used as it is, or `None` to take it over.
fn unless_taken_over(
    wanted: &Wanted,
    live: &Live,
    standing: &Standing,
    is_disowned: bool,
    is_create_only: bool,
    instance: &Instance,
    options: &Options,
) -> Result<Option<String>, Failure> {
    let (kind, id) = (live.kind(), &instance.record.instance);
    let is_shared = kind.has(Trait::HoldsObjects);
    let may_take = options.adopt && !is_create_only;
    // The cluster makes these in a namespace that earmark has just made.
    let home = Kind::Namespace
        .resource()
        .object("", &wanted.object.namespace);
    let came_with_own_namespace =
        is_namespace_default(kind, &live.metadata) && instance.inventory.contains_key(&home.key());
    let is_helms_hook = wanted.hook.is_some()
        && !is_create_only
        && (instance.record.from_helm.iter())
            .any(|release| takeover::is_left_by(release, &live.metadata));
    let hint = takeover::hint(&live.metadata);
    let (owner, cure) = match standing {
        Standing::Recorded(namespace, other) => {
            let owner = format!("the instance {other} in the namespace {namespace}");
            if (is_shared && !may_take) || !is_disowned {
                (owner, "rename it, or leave it out of one bundle".to_owned())
            } else if may_take {
                return Ok(None);
            } else {
                (
                    format!("{owner}, whose record does not list it"),
                    "--adopt takes it over".to_owned(),
                )
            }
        }
        Standing::Labelled(other) => (
            format!("the instance {}", crate::model::printable(other)),
            format!("rename it, or run `earmark adopt {id} --from {other}` first{hint}"),
        ),
        _ if may_take || came_with_own_namespace || is_helms_hook => return Ok(None),
        _ if kind == Kind::Namespace || wanted.is_shared || is_create_only => {
            return Ok(Some("it exists, and no record lists it".to_owned()));
        }
        _ => {
            let cause = format!("it exists, and no record lists it: --adopt takes it over{hint}");
            return Err(Failure::refusal(Reason::Conflict, cause));
        }
    };
    match is_shared {
        true => Ok(Some(format!("it belongs to {owner}"))),
        false => Err(Failure::refusal(
            Reason::Conflict,
            format!("it belongs to {owner}: {cure}"),
        )),
    }
}
