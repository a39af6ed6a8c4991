//! Every test that needs a control plane, a module a subject. They are one binary so that they can
//! share clusters; `tests/support/mod.rs` describes the tools.

#[path = "../support/mod.rs"]
mod support;

mod applier;
mod charts;
mod connecting;
mod demo;
mod deployers;
mod exec;
mod existing;
mod export;
mod first_hour;
mod harness;
mod inspect;
mod launcher;
mod net;
mod questions;
mod server;
mod webhook;
