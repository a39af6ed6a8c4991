//! What an instance keeps in the cluster beside its members: the record, the lock and the revisions.
//!
//! A record is JSON, gzipped, and cut into pieces of 768 KiB, each in a ConfigMap's
//! `binaryData["record.json.gz"]`. The head also has `data.format`, `data.parts`, which counts the further
//! ConfigMaps, and `data.digest`, which is 16 hex digits of the SHA-256 of all pieces together. The head's
//! name is the ID in lower case, with `-` for `_` and `.`, and 10 hex digits of the ID's SHA-256.
//!
//! A revision is cut in the same way, into Secrets with the key `revision.json.gz` and the annotation
//! `earmark.dev/format`. A record may unpack to 100 times its stored size plus 1 MiB, and a revision to
//! 100 times plus 32 MiB. More counts as damage. `tests/cases/records/` has samples that must go on opening.

pub mod lock;
mod pieces;
pub mod record;
pub mod revision;
pub mod vouched;
