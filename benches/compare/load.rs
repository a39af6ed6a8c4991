//! Ways to put work on something and time it.

use std::time::Instant;

use bytes::Bytes;
use futures::{StreamExt, stream};
use http::Request;

use crate::support::{Cmd, Https, Response, runtime};

/// Sends the requests 32 at a time. Each must succeed, and `check` gets its index and answer.
pub fn send_all(
    https: &Https,
    requests: impl Iterator<Item = Request<Bytes>>,
    check: impl Fn(usize, Response),
) {
    let answers = stream::iter(requests.enumerate())
        .map(|(index, request)| async move { (index, https.fetch(request).await.unwrap()) })
        .buffer_unordered(32);
    runtime().block_on(answers.for_each(|(index, response)| {
        assert!(response.is_ok(), "{response:?}");
        check(index, response);
        std::future::ready(())
    }));
}

pub struct Timed {
    pub seconds: f64,
    pub stdout: String,
}

/// Runs a command that must succeed. Unlike `Cmd::ok` it does not poll, so it sees the end at once.
pub fn timed(command: Cmd) -> Timed {
    timed_to(0, command)
}

/// The same for a command that must end with this exit code.
pub fn timed_to(exit_code: i32, command: Cmd) -> Timed {
    let mut command = command.into_command();
    let start = Instant::now();
    let output = command.output();
    let seconds = start.elapsed().as_secs_f64();
    let program = command.get_program().display();
    let output = output.unwrap_or_else(|error| panic!("cannot run {program}: {error}"));
    let stdout = String::from_utf8_lossy(&output.stdout).into_owned();
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert!(
        output.status.code() == Some(exit_code),
        "{command:?} failed:\n{stdout}{stderr}"
    );
    Timed { seconds, stdout }
}

/// A process's resident memory in MB.
pub fn resident(pid: u32) -> f64 {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:"));
    megabytes(line.unwrap().trim_end_matches("kB"))
}

pub fn megabytes(kibibytes: &str) -> f64 {
    kibibytes.trim().parse::<f64>().unwrap() * 1024.0 / 1e6
}
