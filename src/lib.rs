//! earmark labels every Kubernetes object with the deployed instance that it belongs to.
//!
//! The command line is the interface; this library only carries the binary.

mod applier;
mod bundle;
mod cli;
mod cluster;
mod health;
mod helm;
mod inspect;
mod install;
mod model;
mod pki;
mod plan;
mod private_folder;
mod relabel;
mod store;
mod tag;
mod wait;
mod webhook;

#[cfg(fuzzing)]
pub use bundle::fuzz_reader;
pub use cli::run;
#[cfg(fuzzing)]
pub use webhook::fuzz_review;
