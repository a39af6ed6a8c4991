//! What a prune or a delete removes, and the guards that keep an object.

pub mod blockers;
pub mod claim_owners;
pub mod collector;
pub mod contents;
pub mod deletion;
pub mod guard;
pub mod hook_secrets;
pub mod kept;
pub mod labelled;
pub mod progress;
pub mod prune_limit;
pub mod removal;
pub mod rivals;
pub mod select;
pub mod set_claims;
pub mod uses;
