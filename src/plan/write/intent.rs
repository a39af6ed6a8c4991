//! What to do about one object of the bundle, given what the cluster holds under its name. The plan
//! asks this of its snapshot, and the executor asks again whenever the object has moved on.

use crate::{
    model::{Failure, Kind, Live, Reason, Trait, is_namespace_default, record::Entry},
    plan::{
        bundle::Wanted,
        hooks::install_secrets,
        options::Options,
        record::{helm_import, instance::Instance},
        redact::secret,
        remove::kept,
        update::{
            drift, edits,
            fields::{self, Node},
            generated,
            method::{self, Facts, Method},
        },
        write::{
            manifest,
            ownership::{self, Ownership},
            step::{Current, Fields, Intent, Step},
        },
    },
    tag,
};

/// `is_disowned`: the object names another record, which has dropped it or does not list it.
pub fn decide(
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
        Some(live) => return Ok(Intent::CreateAfterDeletion(live.uid().to_owned())),
        None => return Ok(Intent::Create),
    };
    let is_create_only = (options.create_only && step.hook.is_none())
        || manifest::is_create_only(wanted.manifest.head());
    let mut ownership = ownership::of(&live.metadata, entry, &instance.record);
    if let Ownership::Labelled(id) = &ownership
        && let Ok(id) = id.parse()
        && tag::is_provisional(&id, &live.resource.kind, &live.metadata, &instance.settings)
    {
        ownership = Ownership::Unclaimed;
    }
    if ownership != Ownership::Ours
        && let Some(why) = unless_taken_over(
            wanted,
            live,
            &ownership,
            is_disowned,
            is_create_only,
            instance,
            options,
        )?
    {
        return Ok(Intent::NotOwned(why));
    }
    if is_create_only {
        return Ok(Intent::Skip("it exists"));
    }
    let current = current(wanted, live, entry, &ownership, instance);
    Ok(match &step.hook {
        Some(run) if run.is_twin && !run.precedes_its_twin(options.command) => {
            Intent::Skip("a plain object has this name")
        }
        Some(run) if !run.is_twin && install_secrets::is_left(wanted.manifest.head(), run) => {
            if ownership == Ownership::Ours {
                Intent::Skip(install_secrets::EXISTS)
            } else {
                Intent::Join(current)
            }
        }
        Some(run) if run.remakes(live, entry, kept::may_replace(live, wanted)) => {
            Intent::RecreateHook(current)
        }
        None if ownership == Ownership::Ours
            && written.is_some_and(|entry| {
                is_intact(wanted, live, entry, &current, instance, options)
            }) =>
        {
            Intent::Unchanged(current)
        }
        _ => Intent::Update(Current {
            method: method_for(step, live, entry, &current, instance, options),
            ..current
        }),
    })
}

fn current(
    wanted: &Wanted,
    live: &Live,
    entry: Option<&Entry>,
    ownership: &Ownership,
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
        fields: match ownership {
            Ownership::Ours if is_restored => Fields::Mixed,
            Ownership::Ours if !is_imported => Fields::Ours,
            _ if live.kind().has(Trait::HoldsData) => Fields::Mixed,
            _ => Fields::Deployed,
        },
        moves: id.is_some_and(|id| id != instance.record.instance.as_str()),
        was_replaced: drift::own_fields(metadata, &manager).any(|entry| entry.operation != "Apply"),
        metadata_digest: drift::metadata_digest(metadata),
        method: Method::Converge,
        edits: edits::warnings(wanted, metadata, &manager),
    }
}

fn method_for(
    step: &Step,
    live: &Live,
    entry: Option<&Entry>,
    current: &Current,
    instance: &Instance,
    options: &Options,
) -> Method {
    let manifest = step.wanted.manifest.open();
    let is_as_left = entry.is_some_and(|entry| {
        entry.uid == current.uid
            && (entry.seen.as_ref()).is_some_and(|then| drift::is_same(then, &current.seen))
    });
    let has_known_templates = !tag::has_templates(&manifest, &instance.settings)
        || (is_as_left && entry.is_some_and(|entry| entry.stamped));
    let facts = Facts {
        extent: step.extent,
        owns_its_fields: current.fields == Fields::Ours && !current.was_replaced,
        reverts_edits: options.revert_edits && !current.edits.is_empty(),
        is_as_left,
        has_known_templates,
        is_autoscaled: step.wanted.is_autoscaled,
        replaces_whole: live.resource.kind.is_custom() && {
            let writers = Node::of(&fields::entries(&live.metadata), &instance.manager());
            generated::replaces_whole(&manifest, Some(&writers))
        },
    };
    method::choose(&manifest, &facts)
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
        && !entry.rewritten
        && (!options.revert_edits || current.edits.is_empty())
        && (entry.seen.as_ref()).is_some_and(|then| drift::is_same(then, &current.seen))
        && (is_labelled || !tag::is_taggable(&live.resource.kind, &instance.settings))
        && (live.kind() != Kind::Secret || holds_its_values())
}

/// For an object that is not a member: why it is used as it is, or `None` to take it over.
fn unless_taken_over(
    wanted: &Wanted,
    live: &Live,
    ownership: &Ownership,
    is_disowned: bool,
    is_create_only: bool,
    instance: &Instance,
    options: &Options,
) -> Result<Option<String>, Failure> {
    let (kind, id) = (live.kind(), &instance.record.instance);
    let is_shared = kind.has(Trait::HoldsObjects) || wanted.is_shared;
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
            .any(|release| helm_import::is_left_by(release, &live.metadata));
    let hint = helm_import::hint(&live.metadata);
    let (owner, cure) = match ownership {
        Ownership::Recorded(namespace, other) => {
            let owner = format!("the instance {other} in the namespace {namespace}");
            if (is_shared && !may_take) || !is_disowned {
                (owner, "rename it, or apply that instance without it and with --no-prune, and then use --adopt".to_owned())
            } else if may_take {
                return Ok(None);
            } else {
                (
                    format!("{owner}, which no longer applies it"),
                    "--adopt takes it over".to_owned(),
                )
            }
        }
        Ownership::Labelled(other) => (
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
