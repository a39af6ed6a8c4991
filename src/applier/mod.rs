//! Creating, upgrading and removing an instance: read, plan, execute, fold.
//!
//! `apply`, `revisions` and `delete` say what each command plans. `run` takes a plan from the `read` snapshot
//! to the saved record. `execute` goes through its stages, with `write` and `remove`. A preview is
//! the same executor, sending dry runs.

mod apply;
mod claims;
mod conclude;
mod context;
mod converge;
mod crds;
mod delete;
mod descendants;
mod earlier;
mod execute;
mod gone;
mod guards;
mod hooks;
mod own_webhook;
mod read;
mod recreate;
mod related;
mod remove;
mod rendering;
mod revisions;
mod run;
mod send;
mod source;
mod takeover;
mod undo;
mod update;
mod write;

pub use context::{Context, Mode, Notice};
pub use delete::{Deleter, expired};
pub use rendering::rendered_input;
pub use revisions::{compare, rollback, test};
pub use source::{Source, apply};

/// Compiles only if a run can move between threads.
#[cfg(test)]
fn _runs_are_send(context: &Context<'_>, deleter: &mut Deleter, options: &crate::plan::Options) {
    fn is_send(_: impl Send) {}
    is_send(apply::locked(
        context,
        Default::default(),
        None,
        options,
        &mut Vec::new(),
    ));
    is_send(rollback(context, None, options, &mut Vec::new()));
    is_send(deleter.delete(context, &mut Vec::new()));
}
