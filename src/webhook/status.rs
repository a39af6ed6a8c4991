//! What the server's parts know of each other, and the admin port that shows it.

use std::{
    sync::{
        Arc,
        atomic::{
            AtomicBool,
            Ordering::{Acquire, Relaxed, Release},
        },
    },
    time::Duration,
};

use axum::{Router, extract::State, routing::get};
use http::{StatusCode, header::CONTENT_TYPE};
use tokio::sync::Notify;

use super::metrics::Metrics;
use crate::pki::Presented;

pub const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";
/// From a Pod's passing its probe to its Service leading to it.
const ROUTING_DELAY: Duration = Duration::from_secs(2);
const LONGEST_WAIT_FOR_A_PROBE: Duration = Duration::from_secs(15);

pub struct Status {
    pub metrics: Metrics,
    pub presented: Arc<Presented>,
    configured: AtomicBool,
    started: AtomicBool,
    draining: AtomicBool,
    probed: Notify,
}

impl Status {
    pub fn new(metrics: Metrics) -> Self {
        Self {
            metrics,
            presented: Arc::default(),
            configured: false.into(),
            started: false.into(),
            draining: false.into(),
            probed: Notify::new(),
        }
    }

    /// The stored settings have been read, so reviews get the right label key.
    pub fn set_configured(&self) {
        self.configured.store(true, Release);
    }

    pub fn is_configured(&self) -> bool {
        self.configured.load(Acquire)
    }

    /// The caches are filled too. This is never taken back: when the API server goes away, all replicas
    /// turning unready would only prolong the outage.
    pub fn set_started(&self) {
        if !self.started.swap(true, Relaxed) {
            tracing::info!("ready");
        }
    }

    pub fn set_draining(&self) {
        self.draining.store(true, Relaxed);
    }

    pub fn is_draining(&self) -> bool {
        self.draining.load(Relaxed)
    }

    /// Returns when a Service can be expected to lead to this server.
    pub async fn until_routed(&self) {
        let _ = tokio::time::timeout(LONGEST_WAIT_FOR_A_PROBE, self.probed.notified()).await;
        tokio::time::sleep(ROUTING_DELAY).await;
    }

    fn readiness(&self) -> (StatusCode, &'static str) {
        let obstacle = if self.is_draining() {
            "draining\n"
        } else if !self.is_configured() {
            "the stored settings are not loaded\n"
        } else if !self.presented.is_valid() {
            "there is no valid certificate\n"
        } else if !self.started.load(Relaxed) {
            "the caches are not filled\n"
        } else {
            self.probed.notify_one();
            return (StatusCode::OK, "ok\n");
        };
        (StatusCode::SERVICE_UNAVAILABLE, obstacle)
    }

    pub fn routes(self: Arc<Self>) -> Router {
        let metrics = async |State(status): State<Arc<Self>>| {
            status
                .metrics
                .certificate_expiry
                .set(status.presented.not_after().unwrap_or(0));
            ([(CONTENT_TYPE, OPEN_METRICS)], status.metrics.text())
        };
        Router::new()
            .route("/healthz", get(async || "ok\n"))
            .route(
                "/readyz",
                get(async |State(status): State<Arc<Self>>| status.readiness()),
            )
            .route("/metrics", get(metrics))
            .with_state(self)
    }
}
