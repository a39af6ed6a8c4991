//! What the applier remembers: the record, the history, and what it imports from Helm.

pub mod fold;
pub mod helm_import;
pub mod history;
pub mod instance;
pub mod keep;
pub mod undo;
pub mod values;
