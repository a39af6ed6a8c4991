//! The webhook, behind a real API server. CI runs these on the oldest supported Kubernetes too.

mod auto;
mod clients;
mod costs;
mod enforcement;
mod hazards;
mod marks;
mod outage;
mod place;
mod relations;
mod require;
mod rights;
mod robustness;
mod settings;
mod sources;
mod switch;
