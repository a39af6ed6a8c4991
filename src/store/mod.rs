//! What an instance keeps in the cluster beside its members: the record, the lock and the revisions.

pub mod lock;
mod pieces;
pub mod record;
pub mod revision;
pub mod vouched;
