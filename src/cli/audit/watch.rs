//! `earmark audit -A --fix --watch`.

use std::{
    net::{Ipv4Addr, Ipv6Addr, SocketAddr},
    process::ExitCode,
    sync::Arc,
};

use axum::{Router, extract::State, routing::get};
use futures::FutureExt;
use http::{StatusCode, header::CONTENT_TYPE};
use tokio::signal::unix::{SignalKind, signal};

use crate::{
    cli::{globals::Globals, output, relabelling},
    install,
    relabel::{
        Action, Report,
        repair::{self, Metrics, Options},
    },
    webhook,
};

pub async fn run(globals: &Globals, admin_listen: Option<SocketAddr>) -> anyhow::Result<ExitCode> {
    let mut terminate = signal(SignalKind::terminate())?;
    let settings = globals.given_settings()?;
    let cluster = &globals.cluster().await?;
    let metrics = Arc::new(Metrics::default());
    if let Some(address) = admin_listen {
        let mut addresses = vec![address];
        // The IPv6 wildcard takes IPv4 too, but cannot be bound where IPv6 is switched off.
        if address.ip() == Ipv6Addr::UNSPECIFIED {
            addresses.push((Ipv4Addr::UNSPECIFIED, address.port()).into());
        }
        webhook::serve_admin(&addresses, routes(metrics.clone()))?;
    }
    let options = Options {
        settings,
        metrics: &metrics,
        extend_rights: &|| install::extend_rights(cluster).boxed_local(),
        on_pass: &print,
        on_warning: &output::warning,
    };
    tokio::select! {
        failure = repair::run(cluster, &options) => Err(failure.into()),
        _ = terminate.recv() => Ok(ExitCode::SUCCESS),
        _ = tokio::signal::ctrl_c() => Ok(ExitCode::SUCCESS),
    }
}

/// A line for each pass that wrote something, or tried to.
fn print(namespace: &str, report: &Report) {
    let place = match namespace {
        "" => "cluster scope".to_owned(),
        name => format!("namespace {name}"),
    };
    if (report.changes.iter()).any(|change| change.action != Action::Skipped) {
        output::line(&format!("{place}: {}", relabelling::tally(&report.changes)));
    }
    if let Some(failure) = &report.failure {
        output::warning(&format!("{place}: {failure}"));
    }
}

fn routes(metrics: Arc<Metrics>) -> Router {
    let readiness = async |State(metrics): State<Arc<Metrics>>| {
        if metrics.is_ready() {
            (StatusCode::OK, "ok\n")
        } else {
            (
                StatusCode::SERVICE_UNAVAILABLE,
                "the watches are not filled\n",
            )
        }
    };
    let text = async |State(metrics): State<Arc<Metrics>>| {
        ([(CONTENT_TYPE, webhook::OPEN_METRICS)], metrics.text())
    };
    Router::new()
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(readiness))
        .route("/metrics", get(text))
        .with_state(metrics)
}
