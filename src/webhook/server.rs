//! The server's life: bind, start the parts, serve until a signal, drain.

use std::{io, net::SocketAddr, sync::Arc, time::Duration};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::{
    net::{TcpListener, TcpSocket},
    signal::unix::{SignalKind, signal},
    sync::watch,
};

use super::{
    handler,
    keeper::{Keeper, Source},
    listener::Listener,
    metrics::Metrics,
    reviewer::Reviewer,
    status::Status,
};
use crate::{
    cluster::Cluster,
    model::{Failure, Reason, SettingsLayer},
    pki::{Files, Lifetimes},
};

const WEBHOOK_CONNECTIONS: u32 = 1024;
const ADMIN_CONNECTIONS: u32 = 256;
const HAND_OVER_TIMEOUT: Duration = Duration::from_secs(2);

pub struct Options {
    /// The first of these that can be bound is used, and so for `admin_listen`.
    pub listen: Vec<SocketAddr>,
    pub admin_listen: Vec<SocketAddr>,
    /// Lies over the stored settings.
    pub settings: SettingsLayer,
    pub files: Option<Files>,
    pub lifetimes: Lifetimes,
    /// How long new connections are still accepted after SIGTERM.
    pub drain_delay: Duration,
}

pub async fn serve(cluster: Cluster, options: Options) -> Result<(), Failure> {
    let supplied = options.files.as_ref().map(Files::load).transpose()?;
    let listen_for =
        |kind| signal(kind).map_err(|error| Failure::new(Reason::Unavailable, error.to_string()));
    let (mut terminate, mut interrupt) = (
        listen_for(SignalKind::terminate())?,
        listen_for(SignalKind::interrupt())?,
    );
    raise_open_file_limit();
    let socket = bind(&options.listen, "--listen")?;
    let admin_socket = bind(&options.admin_listen, "--admin-listen")?;

    let reviewer = Reviewer::start(cluster.clone(), options.settings.clone().resolve());
    let status = Arc::new(Status::new(Metrics::new(&reviewer)));
    let source = match options.files.zip(supplied) {
        None => Source::Own(options.lifetimes),
        Some((files, (pair, authorities))) => {
            let (announced, authorities) = watch::channel(authorities);
            let presented = status.presented.clone();
            presented.set(&pair);
            tokio::spawn(async move { files.follow(&presented, announced).await });
            Source::Supplied(authorities)
        }
    };
    let tls = (
        status.presented.clone().acceptor()?,
        status.metrics.failed_handshakes.clone(),
    );
    let listener = Listener::new(
        handler::routes(reviewer.clone(), status.clone()),
        Some(tls),
        WEBHOOK_CONNECTIONS,
    );
    let accepting = tokio::spawn(listener.clone().accept(socket));
    tokio::spawn(
        Listener::new(status.clone().routes(), None, ADMIN_CONNECTIONS).accept(admin_socket),
    );

    let mut keeper = Keeper::new(&cluster, reviewer, status.clone(), options.settings, source);
    let delay = tokio::select! {
        failure = keeper.run() => return Err(failure),
        _ = terminate.recv() => options.drain_delay,
        _ = interrupt.recv() => Duration::ZERO,
    };
    tracing::info!("draining");
    status.set_draining();
    let drain = async {
        // A Service goes on sending connections here until every node has heard that the Pod is ending.
        tokio::time::sleep(delay).await;
        accepting.abort();
        listener.drain().await;
    };
    let hand_over = tokio::time::timeout(HAND_OVER_TIMEOUT, keeper.hand_over());
    tokio::select! {
        _ = futures::future::join(drain, hand_over) => {}
        _ = interrupt.recv() => {}
    }
    tracing::info!("stopped");
    Ok(())
}

/// Answers probes and scrapes for another command that goes on running.
pub fn serve_admin(addresses: &[SocketAddr], routes: axum::Router) -> Result<(), Failure> {
    let socket = bind(addresses, "--admin-listen")?;
    tokio::spawn(Listener::new(routes, None, ADMIN_CONNECTIONS).accept(socket));
    Ok(())
}

fn bind(addresses: &[SocketAddr], flag: &str) -> Result<TcpListener, Failure> {
    let mut problem = String::new();
    for &address in addresses {
        match listen(address) {
            Ok(socket) => {
                tracing::info!(address = %socket.local_addr().unwrap_or(address), flag, "listening");
                return Ok(socket);
            }
            Err(error) => problem = format!("cannot listen on {address}: {error}"),
        }
    }
    Err(Failure::new(
        Reason::Unavailable,
        format!("{problem}. Choose another address with {flag}"),
    ))
}

/// The API server opens a connection for each review in flight. Past the usual backlog of 128, a
/// burst of them would wait a second for TCP to try again.
fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() {
        TcpSocket::new_v4()
    } else {
        TcpSocket::new_v6()
    }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(WEBHOOK_CONNECTIONS)
}

/// The usual soft limit, 1024, would let connections crowd out the probes and the look-ups.
fn raise_open_file_limit() {
    let wanted = 4 * u64::from(WEBHOOK_CONNECTIONS);
    let limit = getrlimit(Resource::Nofile);
    if limit.current.is_some_and(|current| current < wanted) {
        let current = Some(limit.maximum.map_or(wanted, |maximum| maximum.min(wanted)));
        let _ = setrlimit(Resource::Nofile, Rlimit { current, ..limit });
    }
}
