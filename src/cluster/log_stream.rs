//! A container's log, read as it arrives, so that its size costs no memory.

use std::{io, pin::Pin, time::Duration};

use backon::{ExponentialBuilder, Retryable};
use futures::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt, TryStreamExt};
use http_body_util::BodyExt;
use jiff::Timestamp;

use super::{ApiError, Cluster, error::with_causes, url::url};
use crate::model::{Kind, Reason};

/// A longer line comes in pieces of this many bytes.
const LONGEST_LINE: u64 = 1 << 20;
/// A bound on a log's tail, whatever the runtime counts as a line.
const MOST_TAIL_BYTES: &str = "1048576";
const RETRIES: usize = 2;
const FIRST_PAUSE: Duration = Duration::from_millis(250);

/// Which part of a log to read.
#[derive(Clone, Copy, Debug, Default)]
pub struct LogOptions {
    pub follow: bool,
    pub previous: bool,
    pub timestamps: bool,
    pub tail: Option<u64>,
    pub since: Option<Since>,
    /// How long the server may stay silent, unless the log is being followed. Zero is no limit.
    pub timeout: Duration,
}

#[derive(Clone, Copy, Debug)]
pub enum Since {
    Age(Duration),
    /// The server rounds it down to the second.
    Time(Timestamp),
}

pub struct LogStream {
    body: Pin<Box<dyn AsyncBufRead + Send>>,
    timeout: Duration,
}

impl LogStream {
    /// The next line with its line break. The last line may have none, nor has a piece of a long one.
    pub async fn next(&mut self) -> Result<Option<Vec<u8>>, ApiError> {
        let (mut line, mut body) = (Vec::new(), (&mut self.body).take(LONGEST_LINE));
        let read = within(self.timeout, body.read_until(b'\n', &mut line)).await?;
        Ok((read.map_err(|error| broken(&error))? > 0).then_some(line))
    }
}

impl Cluster {
    pub async fn open_log(
        &self,
        namespace: &str,
        pod: &str,
        container: &str,
        options: LogOptions,
    ) -> Result<LogStream, ApiError> {
        let path = log_url(namespace, pod, container, options);
        let pauses = ExponentialBuilder::new()
            .with_min_delay(FIRST_PAUSE)
            .with_max_times(RETRIES);
        let open = || async { within(options.timeout, self.open(&path)).await? };
        let body = open.retry(pauses).when(ApiError::is_transient).await?;
        let chunks = body.into_data_stream().map_err(io::Error::other);
        Ok(LogStream {
            body: Box::pin(chunks.into_async_read()),
            timeout: if options.follow {
                Duration::ZERO
            } else {
                options.timeout
            },
        })
    }

    /// The last lines that a container wrote, in its latest run or the one before.
    pub async fn log_tail(
        &self,
        namespace: &str,
        pod: &str,
        container: &str,
        previous: bool,
        lines: usize,
    ) -> Result<String, ApiError> {
        let options = LogOptions {
            previous,
            tail: Some(lines as u64),
            ..LogOptions::default()
        };
        let path = log_url(namespace, pod, container, options) + "&limitBytes=" + MOST_TAIL_BYTES;
        let reply = self.get_path(path, "*/*").await?;
        let text = String::from_utf8_lossy(&reply.body);
        // The kubelet answers 200 with this when the run's container has been collected.
        let is_gone = text.starts_with("unable to retrieve container logs for ");
        Ok(if is_gone { String::new() } else { text.into() })
    }

    /// A log takes no place in the throttle, which a followed log would never give back.
    async fn open(&self, path: &str) -> Result<kube::client::Body, ApiError> {
        let request = http::Request::get(path).body(kube::client::Body::empty());
        let request =
            request.map_err(|error| ApiError::local(Reason::Invalid, error.to_string()))?;
        let response = self.kube().send(request).await;
        let (head, body) = response.map_err(|error| broken(&error))?.into_parts();
        if head.status.is_success() {
            return Ok(body);
        }
        let body = body.collect_bytes().await.unwrap_or_default();
        Err(ApiError::from_response(head.status, &body))
    }
}

fn log_url(namespace: &str, pod: &str, container: &str, options: LogOptions) -> String {
    let flag = |is_on| if is_on { "true" } else { "" };
    let tail = options.tail.map(|lines| lines.to_string());
    let (since_key, since) = match options.since {
        Some(Since::Age(age)) => ("sinceSeconds", age.as_secs_f64().ceil().to_string()),
        Some(Since::Time(time)) => ("sinceTime", format!("{time:.0}")),
        None => Default::default(),
    };
    let query = [
        ("container", container),
        ("follow", flag(options.follow)),
        ("previous", flag(options.previous)),
        ("timestamps", flag(options.timestamps)),
        ("tailLines", tail.as_deref().unwrap_or_default()),
        (since_key, &since),
    ];
    // Names are percent-encoded, so the only question mark starts the query.
    url(Kind::Pod.resource(), namespace, Some(pod), &query).replacen('?', "/log?", 1)
}

async fn within<T>(limit: Duration, work: impl Future<Output = T>) -> Result<T, ApiError> {
    if limit.is_zero() {
        return Ok(work.await);
    }
    tokio::time::timeout(limit, work).await.map_err(|_| {
        let limit = humantime::format_duration(limit);
        let message = format!("the API server did not answer within {limit}");
        ApiError::local(Reason::Timeout, message)
    })
}

pub(super) fn broken(error: &(dyn std::error::Error + 'static)) -> ApiError {
    let message = format!("cannot reach the API server: {}", with_causes(error));
    ApiError::local(Reason::Unavailable, message)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_part_of_a_second_is_rounded_up_and_names_stay_text() {
        let options = LogOptions {
            tail: Some(0),
            since: Some(Since::Age(Duration::from_millis(1500))),
            ..LogOptions::default()
        };
        assert_eq!(
            log_url("a", "b?", "c&d", options),
            "/api/v1/namespaces/a/pods/b%3F/log?container=c%26d&tailLines=0&sinceSeconds=2"
        );
    }
}
