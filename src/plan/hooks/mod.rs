//! Hooks: what their annotations say, and which of them a run has.

pub mod annotations;
pub mod install_secrets;
pub mod policy;
pub mod schedule;
