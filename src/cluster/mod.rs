//! All talk with the API server: connecting, verbs, retries and discovery.

mod cluster_auto;
mod connect;
mod definitions;
mod discovery;
mod error;
mod events;
mod follow;
mod gaps;
mod impersonation;
mod log_stream;
mod metadata_watch;
mod outage;
mod refusal;
mod scan;
mod settings;
mod throttle;
mod transport;
mod verbs;

pub use crate::model::{Catalog, Unresolved};
pub use connect::Connection;
pub use error::ApiError;
pub use follow::WatchEvent;
pub use gaps::Gaps;
pub use impersonation::Impersonation;
pub use log_stream::{LogOptions, LogStream, Since};
pub use metadata_watch::MetadataEvent;
pub use outage::{RECOVERY, is_outage};
pub use refusal::{Refusal, unreachable_webhook};
pub use scan::{Lookup, Scope};
pub use settings::SettingsCopy;
pub use throttle::MAX_IN_FLIGHT;
pub use transport::{Cluster, Reply};
pub use verbs::{Patch, Propagation, Shape, Write};
