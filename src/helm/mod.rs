//! Helm, from the outside: its program renders charts, and its Secrets hold releases.
//!
//! `chart` is the command line for a chart, `command` runs it, and `render` reads what it prints.
//! `release` reads a release, and `storage` fetches and retires its Secrets. `variables` checks where
//! Helm's environment points. `kustomize` is the other program that makes manifests.

mod chart;
mod command;
mod kustomize;
mod pipes;
mod program;
mod release;
mod render;
mod rendered;
mod sources;
mod storage;
mod variables;

pub use chart::{Capabilities, Chart, Target, check_release_name};
pub use kustomize::kustomize;
pub use release::{HelmRevision, listed_objects};
pub use render::Helm;
pub use rendered::Rendered;
pub use storage::{RETIRED_BY, Storage};
pub use variables::check_variables;
