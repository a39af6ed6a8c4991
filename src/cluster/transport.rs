//! One request: throttled, timed, retried a few times, and sent again after an outage.

use std::{io::Read, sync::Arc, time::Duration};

use backon::{ExponentialBuilder, Retryable};
use bytes::Bytes;
use http::{HeaderMap, Method, header};
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::time::Instant;

use super::{ApiError, error::with_causes, outage::Observed, throttle::Throttle};
use crate::model::{Reason, scrub};

const RETRIES: usize = 6;
const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(60);

type WarningSink = Arc<dyn Fn(&str) + Send + Sync>;

/// A client of one API server. Clones are cheap and share their connections.
#[derive(Clone)]
pub struct Cluster {
    client: kube::Client,
    throttle: Arc<Throttle>,
    /// Zero is no limit.
    pub(super) request_timeout: Duration,
    retries: usize,
    /// How long to wait for an API server that is away.
    pub(super) longest_outage: Duration,
    pub(super) observed: Arc<Observed>,
    compresses: bool,
    multiplexes: bool,
    on_warning: WarningSink,
}

/// Marks a request that may share an HTTP/2 connection with others.
#[derive(Clone, Copy)]
pub(super) struct Multiplexed;

pub(super) struct Call<'a> {
    pub method: Method,
    pub path: String,
    pub accept: &'a str,
    /// The content type and the content.
    pub body: Option<(&'a str, Bytes)>,
    /// The content, if it is a Secret, whose values the answer may quote.
    pub secret: Option<&'a Value>,
}

impl Call<'_> {
    fn scrub(&self, answer: String) -> String {
        match self.secret {
            Some(secret) => scrub::answer(&answer, secret),
            None => answer,
        }
    }
}

/// One try that failed.
pub(super) struct Failed {
    pub error: ApiError,
    /// How long the server asked to be left alone.
    retry_after: Duration,
}

impl Failed {
    fn may_pass(&self) -> bool {
        self.error.is_transient() && self.retry_after <= LONGEST_RETRY_AFTER
    }
}

/// A successful response.
pub struct Reply {
    pub body: Bytes,
    /// The API server's clock, to the second.
    pub date: Option<jiff::Timestamp>,
}

impl Reply {
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, ApiError> {
        let mut json = serde_json::Deserializer::from_slice(&self.body);
        // The API server bounds the depth, and earmark's stacks are sized for its bound.
        json.disable_recursion_limit();
        T::deserialize(&mut json).map_err(|error| {
            // Not the error's own text, which can quote a Secret's value.
            let at = error.column();
            ApiError::local(
                Reason::Invalid,
                format!("cannot read the API server's reply at byte {at}"),
            )
        })
    }
}

impl Cluster {
    pub(super) fn new(client: kube::Client, request_timeout: Duration, compresses: bool) -> Self {
        Self {
            client,
            throttle: Arc::new(Throttle::new()),
            request_timeout,
            retries: RETRIES,
            longest_outage: Duration::ZERO,
            observed: Arc::default(),
            compresses,
            multiplexes: false,
            on_warning: Arc::new(|_| {}),
        }
    }

    /// For watches, which kube's runtime drives.
    pub fn kube(&self) -> kube::Client {
        self.client.clone()
    }

    /// The namespace of the kubeconfig's context.
    pub fn default_namespace(&self) -> &str {
        self.client.default_namespace()
    }

    /// A client that passes on the warnings that the API server attaches to writes.
    pub fn warning_to(&self, sink: impl Fn(&str) + Send + Sync + 'static) -> Self {
        Self {
            on_warning: Arc::new(sink),
            ..self.clone()
        }
    }

    pub(super) fn warn(&self, text: &str) {
        (self.on_warning)(text);
    }

    /// A client whose requests share one connection. For a short command, a TLS handshake for each
    /// parallel request costs more than the requests themselves.
    pub fn multiplexing(&self) -> Self {
        Self {
            multiplexes: true,
            ..self.clone()
        }
    }

    /// A client whose requests wait this long for an API server that is away.
    pub fn outlasting(&self, longest_outage: Duration) -> Self {
        Self {
            longest_outage,
            ..self.clone()
        }
    }

    /// The API server's clock at its last answer, to the second.
    pub fn server_time(&self) -> jiff::Timestamp {
        let date = self.observed.get().date;
        date.unwrap_or_else(jiff::Timestamp::now)
    }

    /// A client whose requests never queue behind this one's.
    pub fn own_lane(&self) -> Self {
        Self {
            throttle: Arc::new(Throttle::new()),
            ..self.clone()
        }
    }

    /// A client that tries each request once, for at most `timeout`. It shares no connection, so
    /// that a time-out closes a dead one: the lock's renewal cannot wait for pings to find that out.
    pub fn impatient(&self, timeout: Duration) -> Self {
        Self {
            retries: 0,
            multiplexes: false,
            longest_outage: Duration::ZERO,
            request_timeout: timeout,
            ..self.clone()
        }
    }

    /// Returns at a moment when no request of this lane is in flight.
    pub async fn drain(&self) {
        self.throttle.drain().await;
    }

    pub(super) async fn send(&self, call: Call<'_>) -> Result<Reply, ApiError> {
        let pauses = ExponentialBuilder::new()
            .with_min_delay(FIRST_PAUSE)
            .with_max_times(self.retries)
            .with_jitter();
        let mut outcome = (|| self.attempt(&call))
            .retry(pauses)
            .when(Failed::may_pass)
            .adjust(|failed, pause| Some(pause? + failed.retry_after))
            .await;
        let mut may_wait = !self.longest_outage.is_zero();
        while let Err(failed) = &outcome
            && may_wait
            && failed.retry_after <= LONGEST_RETRY_AFTER
            && self.may_be_outage(&failed.error)
        {
            // A server that is found well may have come back just now, so it too gets one more try.
            tokio::time::sleep(failed.retry_after).await;
            may_wait = self.await_return().await;
            outcome = self.attempt(&call).await;
        }
        outcome.map_err(|failed| failed.error)
    }

    /// One try, which the throttle learns from.
    pub(super) async fn attempt(&self, call: &Call<'_>) -> Result<Reply, Failed> {
        let _permit = self.throttle.admit().await;
        let outcome = self.send_once(call).await;
        let mut observed = self.observed.get();
        match &outcome {
            Ok(reply) => {
                self.throttle.widen();
                observed.date = reply.date;
                // A server that has lost its storage still answers some reads.
                if call.method != Method::GET {
                    observed.away_since = None;
                }
            }
            Err(Failed { error, .. }) if error.code == Some(429) => self.throttle.narrow(),
            Err(Failed { error, .. }) if error.code.is_none() && error.is_transient() => {
                observed.last_unreachable = Some(Instant::now());
            }
            Err(_) => {}
        }
        outcome
    }

    async fn send_once(&self, call: &Call<'_>) -> Result<Reply, Failed> {
        let limit = if self.request_timeout.is_zero() {
            Duration::MAX
        } else {
            self.request_timeout
        };
        let exchanged = tokio::time::timeout(limit, self.exchange(call))
            .await
            .unwrap_or_else(|_| {
                let limit = humantime::format_duration(limit);
                Err(ApiError::local(
                    Reason::Timeout,
                    format!("the API server did not answer within {limit}"),
                ))
            });
        let (head, body) = exchanged.map_err(|error| Failed {
            error,
            retry_after: Duration::ZERO,
        })?;
        if call.method != Method::GET {
            warnings(&head.headers).for_each(|warning| self.warn(&call.scrub(warning)));
        }
        let text = |name| head.headers.get(name).and_then(|value| value.to_str().ok());
        if head.status.is_success() {
            let parser = jiff::fmt::rfc2822::DateTimeParser::new();
            let date = text(header::DATE).and_then(|date| parser.parse_timestamp(date).ok());
            return Ok(Reply { body, date });
        }
        let seconds = text(header::RETRY_AFTER).and_then(|seconds| seconds.parse().ok());
        let mut error = ApiError::from_response(head.status, &body);
        error.message = call.scrub(error.message);
        Err(Failed {
            error,
            retry_after: Duration::from_secs(seconds.unwrap_or(0)),
        })
    }

    async fn exchange(&self, call: &Call<'_>) -> Result<(http::response::Parts, Bytes), ApiError> {
        let mut request = http::Request::builder()
            .method(call.method.clone())
            .uri(&call.path)
            .header(header::ACCEPT, call.accept);
        // The API server compresses only what is over 128 KiB, so a small answer costs nothing.
        if self.compresses && call.method == Method::GET {
            request = request.header(header::ACCEPT_ENCODING, "gzip");
        }
        if self.multiplexes {
            request = request.extension(Multiplexed);
        }
        let request = match &call.body {
            Some((content_type, content)) => request
                .header(header::CONTENT_TYPE, *content_type)
                .body(content.clone().into()),
            None => request.body(kube::client::Body::empty()),
        };
        let request =
            request.map_err(|error| ApiError::local(Reason::Invalid, error.to_string()))?;
        let unreachable = |error: kube::Error| match error {
            kube::Error::Auth(_) => ApiError::local(Reason::Forbidden, with_causes(&error)),
            _ => ApiError::local(
                Reason::Unavailable,
                format!("cannot reach the API server: {}", with_causes(&error)),
            ),
        };
        let (head, body) = self
            .client
            .send(request)
            .await
            .map_err(unreachable)?
            .into_parts();
        let body = body.collect_bytes().await.map_err(unreachable)?;
        let is_compressed = head
            .headers
            .get(header::CONTENT_ENCODING)
            .is_some_and(|name| name == "gzip");
        Ok((head, if is_compressed { gunzip(&body)? } else { body }))
    }
}

fn gunzip(compressed: &[u8]) -> Result<Bytes, ApiError> {
    let mut body = Vec::new();
    match flate2::bufread::MultiGzDecoder::new(compressed).read_to_end(&mut body) {
        Ok(_) => Ok(body.into()),
        Err(error) => Err(ApiError::local(
            Reason::Unavailable,
            format!("cannot decompress the API server's reply: {error}"),
        )),
    }
}

/// The texts of headers such as `Warning: 299 - "text"`.
fn warnings(headers: &HeaderMap) -> impl Iterator<Item = String> {
    headers.get_all(header::WARNING).iter().filter_map(|value| {
        let quoted = value.as_bytes().strip_prefix(b"299 - ")?;
        serde_json::from_slice(quoted).ok()
    })
}
