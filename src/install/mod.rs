//! Putting the webhook into a cluster, taking it out, and checking it.
//!
//! An installation is the objects of `manifests/`. Two of them come empty and are filled in later:
//! `install` stores an [`Installation`] in the settings ConfigMap, and a server that is ready adds
//! the `entries` to the [`Registration`]. That also holds a copy of the ConfigMap: see [`Stored`].

mod doctor;
pub mod entries;
mod helm;
mod installation;
mod manifests;
mod plan;
mod readiness;
mod registration;
mod removal;
mod repairer;
mod rules;
mod setup;
mod stored;
mod trial;

pub use doctor::{Finding, Verdict, diagnose};
pub use installation::{
    ADMIN_PORT, DEFAULT_PORT, Installation, REVIEW_PATH, WebhookUrl, check_host, check_port,
    service_host,
};
pub use plan::Request;
pub use registration::Registration;
pub use removal::{installed_label_key, uninstall};
pub use repairer::{Repair, Repairer, await_repairer, end_repairer, extend_rights, set_repairer};
pub use setup::{Event, Outcome, install, objects_to_print};
pub use stored::Stored;
