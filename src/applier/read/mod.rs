//! Reads what a plan needs, at a cost that follows the instance.

pub mod crds;
pub mod lookup;
pub mod related;
pub mod revisions;
pub mod snapshot;
