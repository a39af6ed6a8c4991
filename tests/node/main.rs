//! Every test that needs Pods that really run, a module a subject. A node needs root, so each test is
//! marked `#[ignore = "needs root"]`: run them with `cargo test --test node -- --ignored`.

#![cfg(target_os = "linux")]

#[path = "../support/mod.rs"]
mod support;

mod failures;
mod harness;
mod helm;
mod install;
mod questions;
mod secrets;
