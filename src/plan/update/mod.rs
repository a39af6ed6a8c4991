//! How a stored object changes: which fields go, which stay, and when only a new object will do.

pub mod blocking;
pub mod crds;
pub mod defaults;
pub mod drift;
pub mod edits;
pub mod fields;
pub mod generated;
mod items;
pub mod local;
pub mod method;
pub mod recreate;
pub mod replacement;
pub mod rewritten;
pub mod scale_down;
pub mod schema;
