//! What a prune or delete must leave, and why. These guards need nothing but the object, so the
//! executor checks them again on the very version that it deletes.

use crate::{
    model::{
        Kind, Metadata, Trait,
        names::{EXPIRES_ANNOTATION, RECORD_ANNOTATION, WITH_CRDS_ANNOTATION},
        record::Record,
    },
    plan::{
        options::{Command, Options},
        record::instance::Instance,
        remove::{
            claim_owners,
            deletion::{DeleteReason, Deletion},
            kept::{self, Kept},
        },
        write::ownership,
    },
};

/// Whether a deletion waits for the Pods that use its object. A rollout may have replaced those by the
/// time of the prune, so a preview judges only what an earlier run has kept for them.
pub fn depends_on_pods(
    deletion: &Deletion,
    is_preview: bool,
    instance: &Instance,
    options: &Options,
) -> bool {
    let is_retired =
        (instance.inventory.get(&deletion.live.key())).is_some_and(|entry| entry.retired);
    let is_pruned_configuration =
        !options.command.deletes() && deletion.live.kind().has(Trait::UsedByPods);
    deletion.reason == DeleteReason::StatefulSet
        || (is_pruned_configuration && (!is_preview || (is_retired && !options.wait)))
}

/// Whether `object`, the planned one or a later version of it, may go.
pub fn check(
    deletion: &Deletion,
    object: &Metadata,
    record: &Record,
    options: &Options,
) -> Result<(), Kept> {
    let (kind, id) = (deletion.live.kind(), record.instance.as_str());
    let label = object.label(&record.label_key);
    let is_member = ownership::is_member(object, record);
    let is_unclaimed = is_member || object.annotation(RECORD_ANNOTATION).is_none();
    let is_own = match deletion.reason {
        DeleteReason::Member | DeleteReason::Hook => is_member,
        DeleteReason::Label => label == Some(id) && is_unclaimed,
        DeleteReason::StatefulSet => {
            label.is_none_or(|label| label == id) && object.annotation(RECORD_ANNOTATION).is_none()
        }
        DeleteReason::Owner => is_unclaimed,
        DeleteReason::Replaced => {
            is_unclaimed || object.resource_version == deletion.live.metadata.resource_version
        }
    };
    let is_definition = kind == Kind::Crd || object.annotation(WITH_CRDS_ANNOTATION).is_some();
    let may_expire = object.annotation(EXPIRES_ANNOTATION).is_some() || !deletion.after.is_empty();
    if object.uid != deletion.live.uid() || !is_own {
        Err(Kept::NotMember)
    } else if let Some(mark) = kept::mark_of(
        object,
        (deletion.reason != DeleteReason::Replaced).then_some(options.command.deletes()),
    ) {
        Err(mark)
    } else if claim_owners::holds_data(&deletion.live) && !options.allow.volumes {
        Err(Kept::Data)
    } else if is_definition && !options.allow.crds {
        Err(Kept::Definition)
    } else if options.command == Command::Gc && !may_expire {
        Err(Kept::NotExpiring)
    } else {
        Ok(())
    }
}
