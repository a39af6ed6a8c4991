//! Creating, upgrading and removing an instance. Every command is a [`Goal`] for one pipeline, `run`.
//!
//! `draft` reads and plans, `trial` tries an upgrade first, `execute` goes through the plan's stages,
//! and `save` stores the record. The rules are all in `plan`: this folder sends requests.

mod chart;
mod claims;
mod context;
mod delete;
mod descendants;
mod draft;
mod execute;
mod goal;
mod gone;
mod helm_release;
mod own_webhook;
mod read;
mod run;
mod save;
mod trial;
mod write;

pub use chart::rendered_input;
pub use context::{Context, Mode, Notice};
pub use draft::{Draft, prepare};
pub use goal::{Goal, Source, expired, has_delete_hooks};
pub use run::{Summary, carry_out, run, show};
