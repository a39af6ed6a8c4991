//! Relays that stand between a client and a server, to add faults or distance.

use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::ops::Deref;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use bytes::Bytes;
use http_body_util::{BodyExt, Either, Full};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::Handle;
use tokio::task::{JoinHandle, JoinSet, spawn_blocking};

use super::{User, runtime, tls_acceptor};

type Error = Box<dyn std::error::Error + Send + Sync>;

const LOOPBACK: IpAddr = IpAddr::V4(Ipv4Addr::LOCALHOST);

/// A request as the relay saw it.
#[derive(Debug, Clone)]
pub struct Relayed {
    /// Its place among the relay's requests, from 0.
    pub index: usize,
    pub method: String,
    pub path: String,
    pub query: String,
    pub body: Bytes,
    pub at: Instant,
}

impl Relayed {
    /// Whether it asks for a change, and not as a dry run.
    pub fn is_write(&self) -> bool {
        self.method != "GET" && !self.query.contains("dryRun=")
    }
}

/// What to do with a request. To act before it is forwarded, act in the rule, which may block.
pub enum Action {
    Pass,
    /// Answers with this status code, and `Retry-After` in seconds, without forwarding.
    Answer(u16, Option<u32>),
    /// Closes the connection without forwarding.
    Drop,
    /// Forwards, then closes the connection instead of answering.
    DropAnswer,
    /// Forwards, and runs this before the client sees the answer.
    Then(Box<dyn FnOnce() + Send>),
}

/// An HTTPS relay in front of the API server. It dereferences to a [`User`] who goes through it:
/// `relay.earmark("apply …")`.
pub struct HttpRelay {
    user: User,
    state: Arc<State>,
    _listener: Listener,
}

struct State {
    upstream: User,
    rule: Box<dyn Fn(&Relayed) -> Action + Send + Sync>,
    requests: Mutex<Vec<Relayed>>,
}

impl HttpRelay {
    /// `user` must have a token, since a client certificate would end at the relay.
    pub fn start(user: &User, rule: impl Fn(&Relayed) -> Action + Send + Sync + 'static) -> Self {
        let mut params = rcgen::CertificateParams::default();
        params.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
        params
            .distinguished_name
            .push(rcgen::DnType::CommonName, "relay CA");
        let ca = rcgen::CertifiedIssuer::self_signed(params, rcgen::KeyPair::generate().unwrap())
            .unwrap();
        let key = rcgen::KeyPair::generate().unwrap();
        let params = rcgen::CertificateParams::new(["127.0.0.1".into()]).unwrap();
        let tls = tls_acceptor(
            &params.signed_by(&key, &ca).unwrap().pem(),
            &key.serialize_pem(),
        );

        let state = Arc::new(State {
            upstream: user.clone(),
            rule: Box::new(rule),
            requests: Mutex::default(),
        });
        let shared = state.clone();
        let listener = Listener::start(runtime().handle(), LOOPBACK, move |client| {
            let (tls, state) = (tls.clone(), shared.clone());
            async move {
                let client = TokioIo::new(tls.accept(client).await?);
                let service = service_fn(|request| state.clone().handle(request));
                Ok(http1::Builder::new()
                    .serve_connection(client, service)
                    .await?)
            }
        });
        let user = user.via(&format!("https://{}", listener.address), &ca.pem());
        Self {
            user,
            state,
            _listener: listener,
        }
    }

    /// All that it has received so far, in order.
    pub fn requests(&self) -> Vec<Relayed> {
        self.state.requests.lock().unwrap().clone()
    }
}

impl Deref for HttpRelay {
    type Target = User;
    fn deref(&self) -> &User {
        &self.user
    }
}

impl State {
    /// An error makes hyper close the connection.
    async fn handle(
        self: Arc<Self>,
        request: http::Request<Incoming>,
    ) -> Result<http::Response<Either<Incoming, Full<Bytes>>>, Error> {
        let (mut head, body) = request.into_parts();
        let body = body.collect().await?.to_bytes();
        let (seen, state) = (self.record(&head, &body), self.clone());
        let action = spawn_blocking(move || (state.rule)(&seen)).await?;
        match action {
            Action::Answer(code, retry_after) => {
                return Ok(failure(code, retry_after)?.map(Either::Right));
            }
            Action::Drop => return Err("dropped".into()),
            _ => {}
        }
        head.uri = format!("{}{}", self.upstream.url, head.uri).parse()?;
        let response = self
            .upstream
            .https
            .stream(http::Request::from_parts(head, body))
            .await?;
        match action {
            Action::DropAnswer => return Err("dropped".into()),
            Action::Then(callback) => spawn_blocking(callback).await?,
            _ => {}
        }
        Ok(response.map(Either::Left))
    }

    fn record(&self, head: &http::request::Parts, body: &Bytes) -> Relayed {
        let mut requests = self.requests.lock().unwrap();
        let seen = Relayed {
            index: requests.len(),
            method: head.method.to_string(),
            path: head.uri.path().into(),
            query: head.uri.query().unwrap_or_default().into(),
            body: body.clone(),
            at: Instant::now(),
        };
        requests.push(seen.clone());
        seen
    }
}

fn failure(code: u16, retry_after: Option<u32>) -> http::Result<http::Response<Full<Bytes>>> {
    let status = json!({"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": code, "message": "refused by the relay"});
    let mut response = http::Response::builder()
        .status(code)
        .header("content-type", "application/json");
    if let Some(seconds) = retry_after {
        response = response.header("retry-after", seconds);
    }
    response.body(status.to_string().into())
}

/// Passes bytes on, as a Service does: each new connection goes to the next backend that takes it.
/// To reach the API server through one, use `cluster.via(&relay.url(), &cluster.ca)`.
pub struct TcpRelay {
    backends: Arc<Mutex<Vec<SocketAddr>>>,
    answered: Arc<AtomicUsize>,
    connections: Arc<AtomicUsize>,
    listener: Listener,
}

impl TcpRelay {
    pub fn start(backends: &[SocketAddr]) -> Self {
        Self::delayed(backends, Duration::ZERO)
    }

    /// Adds `round_trip` to each exchange, half in each direction, without limiting throughput.
    pub fn delayed(backends: &[SocketAddr], round_trip: Duration) -> Self {
        Self::delayed_within(runtime().handle(), LOOPBACK, backends, round_trip)
    }

    /// The same in a node's network, where the API server's certificate is not for loopback.
    pub fn delayed_within(
        network: &Handle,
        address: IpAddr,
        backends: &[SocketAddr],
        round_trip: Duration,
    ) -> Self {
        let backends = Arc::new(Mutex::new(backends.to_vec()));
        let answered = Arc::new(AtomicUsize::new(0));
        let (shared, counter) = (backends.clone(), answered.clone());
        let connections = Arc::new(AtomicUsize::new(0));
        let accepted = connections.clone();
        let listener = Listener::start(network, address, move |client| {
            accepted.fetch_add(1, Ordering::Relaxed);
            let (asked, answered) = (AtomicUsize::new(0), counter.clone());
            let mut backends = shared.lock().unwrap();
            let step = backends.len().min(1);
            backends.rotate_left(step);
            let backends = backends.clone();
            async move {
                // Our side of the TCP handshake was answered locally, so it is paid for here.
                pause_until(Instant::now() + round_trip).await;
                let server = TcpStream::connect(&*backends).await?;
                server.set_nodelay(true)?;
                let (from_client, to_client) = client.into_split();
                let (from_server, to_server) = server.into_split();
                tokio::try_join!(
                    carry(from_client, to_server, round_trip / 2, &asked),
                    carry(from_server, to_client, round_trip / 2, &answered),
                )?;
                Ok(())
            }
        });
        Self {
            backends,
            answered,
            connections,
            listener,
        }
    }

    /// How many connections clients have opened since the last call.
    pub fn take_connections(&self) -> usize {
        self.connections.swap(0, Ordering::Relaxed)
    }

    /// How many bytes the backends have sent so far, TLS included.
    pub fn bytes_answered(&self) -> usize {
        self.answered.load(Ordering::Relaxed)
    }

    pub fn address(&self) -> SocketAddr {
        self.listener.address
    }

    pub fn url(&self) -> String {
        format!("https://{}", self.address())
    }

    /// Connections that are open stay with their backend.
    pub fn set_backends(&self, backends: &[SocketAddr]) {
        *self.backends.lock().unwrap() = backends.to_vec();
    }
}

async fn carry(
    mut from: OwnedReadHalf,
    mut to: OwnedWriteHalf,
    delay: Duration,
    total: &AtomicUsize,
) -> io::Result<()> {
    let (sender, mut queue) = tokio::sync::mpsc::unbounded_channel();
    let read = async move {
        let mut buffer = vec![0; 65536];
        while let Ok(count @ 1..) = from.read(&mut buffer).await {
            total.fetch_add(count, Ordering::Relaxed);
            sender
                .send((Instant::now() + delay, buffer[..count].to_vec()))
                .ok();
        }
        Ok(())
    };
    let write = async move {
        while let Some((due, bytes)) = queue.recv().await {
            pause_until(due).await;
            to.write_all(&bytes).await?;
        }
        to.shutdown().await
    };
    tokio::try_join!(read, write).map(drop)
}

/// tokio rounds a deadline up to its next millisecond, which on average this takes off again.
async fn pause_until(due: Instant) {
    let due = due - Duration::from_millis(1);
    if due > Instant::now() {
        tokio::time::sleep_until(due.into()).await;
    }
}

/// Accepts connections. Dropping it closes them all.
struct Listener {
    address: SocketAddr,
    task: JoinHandle<()>,
}

impl Listener {
    fn start<F>(
        network: &Handle,
        address: IpAddr,
        serve: impl Fn(TcpStream) -> F + Send + 'static,
    ) -> Self
    where
        F: Future<Output = Result<(), Error>> + Send + 'static,
    {
        // A socket is in the network of the thread that opens it.
        let binding = network.spawn(TcpListener::bind((address, 0)));
        let listener = runtime().block_on(binding).unwrap().unwrap();
        let address = listener.local_addr().unwrap();
        let task = network.spawn(async move {
            let mut connections = JoinSet::new();
            loop {
                if let Ok((client, _)) = listener.accept().await {
                    client.set_nodelay(true).ok();
                    connections.spawn(serve(client));
                }
            }
        });
        Self { address, task }
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.task.abort();
    }
}
