//! The admission webhook.
//!
//! A review passes through `listener` (TLS, connections), `handler` (its deadline), `intake` (its
//! memory) and `reviewer` (its answer). Beside them `keeper` follows the settings and keeps the
//! certificates and the registration current, and `status` serves probes and `metrics`. `server`
//! starts and stops them all.

mod handler;
mod intake;
mod keeper;
mod listener;
mod metrics;
mod reviewer;
mod server;
mod status;

#[cfg(fuzzing)]
pub use reviewer::fuzz_review;
pub use server::{Options, serve, serve_admin};
pub use status::OPEN_METRICS;
