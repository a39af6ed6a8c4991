//! Puts the connection, TLS and credentials together as a kube client.

use std::{
    io,
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use futures::FutureExt;
use http::{HeaderName, HeaderValue, Request, Response, StatusCode, Uri, header};
use hyper::body::Incoming;
use hyper_rustls::{
    DefaultServerNameResolver, FixedServerNameResolver, HttpsConnector, MaybeHttpsStream,
    ResolveServerName,
};
use hyper_util::{
    client::legacy::{
        self,
        connect::{
            HttpConnector,
            proxy::{SocksV5, Tunnel},
        },
    },
    rt::{TokioExecutor, TokioIo, TokioTimer},
};
use kube::client::{AuthError, Body, ConfigExt};
use rustls::{
    ClientConfig,
    pki_types::ServerName,
    sign::{CertifiedKey, SingleCertAndKey},
};
use tokio::net::TcpStream;
use tower::{BoxError, ServiceBuilder, ServiceExt, service_fn, util::BoxCloneSyncService};

use super::{
    Profile,
    credentials::{Credential, Source},
    proxy::{self, Proxy},
    tls, variable,
};
use crate::cluster::{error::with_causes, transport::Multiplexed};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const KEEPALIVE: Duration = Duration::from_secs(30);
/// An HTTP/2 connection outlives a request that times out, so only pings can find it dead.
const PING_AFTER: Duration = Duration::from_secs(5);
const PING_TIMEOUT: Duration = Duration::from_secs(10);

/// To the server or through a proxy, which may have TLS of its own.
type Stream = MaybeHttpsStream<TokioIo<TcpStream>>;
type Pool = legacy::Client<BoxCloneSyncService<Uri, MaybeHttpsStream<Stream>, BoxError>, Body>;

pub(super) async fn build(profile: &Profile) -> Result<kube::Client, String> {
    let (cluster, user) = (&profile.cluster, &profile.user);
    let server = server(cluster.server.as_deref())?;
    let server_name = cluster.tls_server_name.clone().map(ServerName::try_from);
    let sender = Arc::new(Sender {
        tls: tls::config(profile, &server)?,
        server_name: server_name
            .transpose()
            .map_err(|_| "its tls-server-name is no host name")?,
        // A Pod reaches its own API server directly.
        proxy: proxy::choose(&server, cluster.proxy_url.as_deref(), |name| {
            variable(name).filter(|_| !profile.is_in_pod)
        })?,
        credentials: Source::of(profile),
        may_use_http2: variable("DISABLE_HTTP2").is_none(),
        pools: Mutex::default(),
    });
    let has_token = sender.credentials.get(None).await?.authorization.is_some();

    // kube adds a password, and the UID and extras to impersonate.
    let mut config = kube::Config::new(server);
    config.auth_info = kube::config::AuthInfo {
        token: None,
        token_file: None,
        exec: None,
        impersonate: None,
        impersonate_groups: None,
        ..user.clone()
    };
    let agent = HeaderValue::from_static(concat!("earmark/", env!("CARGO_PKG_VERSION")));
    config.headers.push((header::USER_AGENT, agent));
    // It would refuse a name that is not ASCII.
    let groups = user
        .impersonate_groups
        .iter()
        .flatten()
        .map(|group| ("impersonate-group", group));
    for (header, name) in user
        .impersonate
        .iter()
        .map(|name| ("impersonate-user", name))
        .chain(groups)
    {
        let value = HeaderValue::from_bytes(name.as_bytes())
            .map_err(|_| format!("{name:?} cannot be impersonated"))?;
        config
            .headers
            .push((HeaderName::from_static(header), value));
    }
    let other_credentials = if has_token {
        Ok(None)
    } else {
        config.auth_layer()
    };
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(other_credentials.map_err(|error| with_causes(&error))?)
        .layer(
            config
                .extra_headers_layer()
                .map_err(|error| with_causes(&error))?,
        )
        .service(service_fn(move |request| sender.clone().send(request)));
    Ok(kube::Client::new(service, profile.namespace.clone()))
}

fn server(text: Option<&str>) -> Result<Uri, String> {
    let text = text.ok_or("its cluster has no server")?;
    match text.parse::<Uri>() {
        Ok(url) if matches!(url.scheme_str(), Some("https" | "http")) && url.host().is_some() => {
            Ok(url)
        }
        _ if !text.contains("://") => Err(format!(
            "the server {text:?} has no scheme: write https://{text}"
        )),
        _ => Err(format!(
            "the server {text:?} is not an https:// or http:// URL"
        )),
    }
}

struct Sender {
    tls: ClientConfig,
    server_name: Option<ServerName<'static>>,
    proxy: Option<Proxy>,
    credentials: Arc<Source>,
    may_use_http2: bool,
    pools: Mutex<Option<Pools>>,
}

/// The open connections.
struct Pools {
    /// The client certificate that they were opened with.
    identity: Option<Arc<CertifiedKey>>,
    /// One HTTP/2 connection, if the server speaks it, for requests that are [`Multiplexed`].
    shared: Pool,
    /// HTTP/1.1. A watch or a log would hold one of the shared connection's few streams for long,
    /// and an unread log would stall the other answers on it.
    exclusive: Pool,
}

impl Sender {
    /// A credential can be withdrawn during a long wait, so a 401 gets one more try with a new one.
    async fn send(self: Arc<Self>, request: Request<Body>) -> Result<Response<Incoming>, BoxError> {
        let unobtainable = |cause| kube::Error::Auth(AuthError::AuthExec(cause));
        let credential = self.credentials.get(None).await.map_err(unobtainable)?;
        let (head, body) = request.into_parts();
        let spare = body.try_clone().filter(|_| credential.may_be_outdated());
        let spare = spare.map(|body| Request::from_parts(head.clone(), body));
        let response = self
            .start(&credential, Request::from_parts(head, body))
            .await?;
        match spare {
            Some(request) if response.status() == StatusCode::UNAUTHORIZED => {
                let renewed = self
                    .credentials
                    .get(Some(&credential))
                    .await
                    .map_err(unobtainable)?;
                Ok(self.start(&renewed, request).await?)
            }
            _ => Ok(response),
        }
    }

    fn start(&self, credential: &Credential, mut request: Request<Body>) -> legacy::ResponseFuture {
        if let Some(token) = &credential.authorization {
            request
                .headers_mut()
                .insert(header::AUTHORIZATION, token.clone());
        }
        let identity = &credential.identity;
        let mut pools = self.pools.lock().unwrap_or_else(PoisonError::into_inner);
        pools.take_if(|pools| {
            pools.identity.as_ref().map(|key| &key.cert) != identity.as_ref().map(|key| &key.cert)
        });
        let pools = pools.get_or_insert_with(|| Pools {
            identity: identity.clone(),
            shared: self.new_pool(identity, &["h2", "http/1.1"]),
            exclusive: self.new_pool(identity, &[]),
        });
        if self.may_use_http2 && request.extensions().get::<Multiplexed>().is_some() {
            pools.shared.request(request)
        } else {
            pools.exclusive.request(request)
        }
    }

    /// `protocols` are offered in the TLS handshake. Without an agreement, HTTP/1.1 is spoken.
    fn new_pool(&self, identity: &Option<Arc<CertifiedKey>>, protocols: &[&str]) -> Pool {
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        tcp.set_keepalive(Some(KEEPALIVE));
        let to_proxy = HttpsConnector::from((tcp.clone(), self.tls.clone()));
        let proxy = self.proxy.clone();
        let dialer = service_fn(move |server| {
            dial(server, tcp.clone(), to_proxy.clone(), proxy.clone()).boxed()
        });

        let mut tls = self.tls.clone();
        if let Some(identity) = identity {
            tls.client_auth_cert_resolver = Arc::new(SingleCertAndKey::from(identity.clone()));
            // A resumed session would go on as the former certificate.
            tls.resumption = Default::default();
        }
        tls.alpn_protocols = protocols.iter().map(|&name| name.into()).collect();
        let names: Arc<dyn ResolveServerName + Send + Sync> = match self.server_name.clone() {
            Some(name) => Arc::new(FixedServerNameResolver::new(name)),
            None => Arc::new(DefaultServerNameResolver::default()),
        };
        let connector = HttpsConnector::new(dialer, tls, false, names);
        let connector = connector.map_future(|connecting| async {
            let timed = tokio::time::timeout(CONNECT_TIMEOUT, connecting).await;
            timed.unwrap_or_else(|_| Err(io::Error::from(io::ErrorKind::TimedOut).into()))
        });
        legacy::Client::builder(TokioExecutor::new())
            .pool_timer(TokioTimer::new())
            .timer(TokioTimer::new())
            .http2_keep_alive_interval(PING_AFTER)
            .http2_keep_alive_timeout(PING_TIMEOUT)
            .build(BoxCloneSyncService::new(connector))
    }
}

async fn dial(
    server: Uri,
    tcp: HttpConnector,
    to_proxy: HttpsConnector<HttpConnector>,
    proxy: Option<Proxy>,
) -> Result<Stream, BoxError> {
    let Some(Proxy {
        address,
        is_socks,
        login,
    }) = proxy
    else {
        return Ok(MaybeHttpsStream::Http(tcp.oneshot(server).await?));
    };
    let failed = |error: BoxError| format!("through the proxy {address}: {}", with_causes(&*error));
    let opened = if is_socks {
        let mut socks = SocksV5::new(address.clone(), to_proxy);
        if let Some((user, password)) = login {
            socks = socks.with_auth(user, password);
        }
        socks
            .oneshot(server)
            .await
            .map_err(|error| error.to_string().into())
    } else {
        let mut tunnel = Tunnel::new(address.clone(), to_proxy);
        if let Some((user, password)) = login {
            let login = BASE64_STANDARD.encode(format!("{user}:{password}"));
            tunnel = tunnel.with_auth(format!("Basic {login}").try_into()?);
        }
        tunnel.oneshot(server).await.map_err(Into::into)
    };
    Ok(opened.map_err(failed)?)
}
