//! Writing one object, or trying that with dry runs.

pub mod commit;
pub mod converge;
pub mod join;
pub mod preview;
pub mod recreate;
pub mod send;
pub mod update;
pub mod writer;
