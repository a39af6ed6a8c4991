//! Keeping Secrets' values out of diffs and records.

pub mod diff;
pub mod messages;
pub mod secret;
