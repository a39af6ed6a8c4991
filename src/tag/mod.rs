//! The decision: which ID an object gets, and where the label goes. No I/O.
//!
//! [`Facts`] go in: the request, its objects as borrowed JSON, and the [`Context`] that the caller
//! looked up. A [`Decision`] comes out: skip, refuse, or tag with a JSON patch. `sources` picks the
//! ID of a new object, `update` guards the ID of a stored one, and `edits` places the label on the
//! object and on what `templates` finds. [`stamp`] runs the same placement on a manifest.

mod auto;
mod create;
mod decision;
mod edits;
mod facts;
mod helm_storage;
mod json;
mod manifest;
mod mode;
mod object;
mod pending;
mod scope;
mod selector;
mod sources;
mod templates;
#[cfg(test)]
mod tests;
mod update;

pub use auto::{is_copied, is_derived, is_provisional, marked_namespace, marked_release};
pub use decision::{Decision, Refusal, Skip, Source, Tag, Warning};
pub use facts::{Context, Facts, Owner, PROBE_MANAGER, Request};
pub use helm_storage::decode_release;
pub use json::{Map, Text};
pub use manifest::{TemplateId, has_templates, rewrite_templates, stamp, template_ids};
pub use mode::{NamespaceLabels, NamespaceMode};
pub use object::{Object, OwnerReference};
pub use pending::{pending_entry, pending_id};
pub use scope::{
    CONTROL_PLANE_PREFIXES, CONTROL_PLANE_USERS, MIRROR_POD_ANNOTATION, UNTOUCHED_GROUPS,
    UNTOUCHED_KINDS, can_be_bound, is_control_plane, is_taggable,
};
pub use selector::Selector;
pub use sources::{OwnerId, Relatives, expected_id, is_left_untagged};
pub use templates::kinds_with_other_templates;

use crate::model::Settings;

pub fn decide(facts: &Facts, settings: &Settings) -> Decision {
    if let Some(reason) = facts.request.untouched(settings) {
        return Decision::Skip(reason);
    }
    match facts.request.old {
        None => create::decide(facts, settings),
        Some(old) => update::decide(facts, old, settings),
    }
    .unwrap_or_else(Decision::Refuse)
}
