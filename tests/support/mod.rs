//! Drives the real `earmark`, kubectl and Helm against real control planes. Everything blocks, and
//! everything panics with the full story when it fails.
//!
//! ```ignore
//! use crate::support::*;
//!
//! let cluster = Cluster::tagging();
//! let ns = cluster.namespace("web");
//! cluster.earmark(format!("bind namespace {ns} web-1")).ok();
//! cluster.kubectl(format!("apply -n {ns} -f -")).stdin(manifest).ok();
//! let pod = eventually("a Pod", || cluster.list(&path("v1", "pods", &ns, "")).pop());
//! assert_eq!(id_of(&pod), Some("web-1"));
//! ```
//!
//! | Need | Use |
//! |---|---|
//! | A shared cluster | [`Cluster::plain`] (no webhook), [`Cluster::tagging`]; name cluster-scoped objects with [`unique`] |
//! | A private one | [`Cluster::start`] or `start_with`, then `install`, `serve`, `await_tagging`, `restart_api_server` |
//! | Pods that really run (in `tests/node/`) | `Node::shared()`, or a private `Node::start()`. It is a [`Cluster`] whose commands and requests run in the node's network. Images: `BUSYBOX`, `.load_earmark(name)`, `.load_busybox(name)` |
//! | Commands | `.earmark(args)`, `.kubectl`, `.helm`, `.helm3`, `.command`; [`earmark`] without a cluster. `args` is a line, split at spaces, or an array. Pass paths with `.arg` |
//! | Their results | [`Cmd`]: `.stdin`, `.env`, then `.ok()`, `.code(n)`, `.fails()`, `.json()`, `.run()` or `.spawn()` |
//! | The API, cheaply (poll with this, not kubectl) | `.get`, `.find`, `.list`, `.create`, `.patch`, `.delete`, and `.request` for the rest, with [`path`] |
//! | Other users, with all of the above | `.token_user()`, `.certificate_user(..)`, `.service_account(..)`, then `.grant(..)` |
//! | Waiting | [`eventually`], with a closure that gives a `bool`, an `Option` or a `Result` |
//! | A Pod's status, without a node | `.set_pod(pod, PodState::Ready)`, `.kubelet(ns, state)` |
//! | Counting requests | `let audit = cluster.audit();` and later `audit.requests()` |
//! | A webhook server | [`Server`]: `.log()`, `.metric(..)`, `.pause()`, `.stop()`; [`Https`] posts to it |
//! | Faults and distance | [`HttpRelay`], [`TcpRelay`]; [`Wire`] counts bytes and can be cut; [`refused_late`] fails an upgrade half-way |
//! | Inputs | [`objects`], [`charts`], [`cases`], [`bundles`], `.file(name, text)`, `.folder()` |

// Each test binary and the benchmark use a different part.
#![allow(dead_code, unused_imports)]

mod api;
mod audit;
pub mod charts;
mod cluster;
mod command;
mod crowd;
mod https;
mod kubelet;
mod late;
#[cfg(target_os = "linux")]
mod node;
pub mod objects;
mod relay;
mod server;
mod user;
mod wait;
mod wire;

use std::net::{SocketAddr, TcpStream};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering};

pub use api::{id_of, name_of, path};
pub use audit::{Audit, Audited};
pub use cluster::{Cluster, Options};
pub use command::{Args, Cmd, Output, Process, earmark, reference_kubectl, tool};
pub use https::{Https, Response, runtime, tls_acceptor, tls_client};
pub use kubelet::{Kubelet, PodState};
pub use late::refused_late;
#[cfg(target_os = "linux")]
pub use node::{BUSYBOX, Node};
pub use relay::{Action, HttpRelay, Relayed, TcpRelay};
pub use rustix::process::Signal;
pub use serde_json::{Value, json};
pub use server::Server;
pub use user::User;
pub use wait::eventually;
pub use wire::Wire;

/// The default instance label.
pub const LABEL: &str = "k8splugin.io/rb-instance-id";

/// The binary under test.
pub const EARMARK: &str = env!("CARGO_BIN_EXE_earmark");

/// The top of the repository.
pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

/// The folder `tests/cases`.
pub fn cases() -> PathBuf {
    root().join("tests/cases")
}

/// The third-party bundles, which cannot be shipped. A test that calls this has `bundles` in its
/// module path and is marked `#[ignore = "needs EARMARK_TEST_BUNDLES"]`.
///
/// The folder holds those projects' published manifests, in the folders `argo-rollouts`, `cassandra`,
/// `ingress-nginx`, `kube-prometheus`, `kuberay`, `microservices-demo` and `onap-vfirewall`.
pub fn bundles() -> PathBuf {
    let folder = std::env::var_os("EARMARK_TEST_BUNDLES");
    let folder = folder.expect("set EARMARK_TEST_BUNDLES to the folder of third-party bundles");
    std::fs::canonicalize(folder).expect("the folder in EARMARK_TEST_BUNDLES")
}

/// A name that no other test of this run has.
pub fn unique(prefix: &str) -> String {
    static NEXT: AtomicU32 = AtomicU32::new(1);
    format!("{prefix}-{}", NEXT.fetch_add(1, Ordering::Relaxed))
}

/// A loopback address for a process to listen on. Its port is handed out once, and lies outside the
/// ranges of outgoing connections and of the launcher.
pub fn free_address() -> SocketAddr {
    static NEXT: LazyLock<AtomicU32> = LazyLock::new(|| fastrand::u32(..12_000).into());
    loop {
        let port = 20_000 + NEXT.fetch_add(1, Ordering::Relaxed) % 12_000;
        let address = SocketAddr::from(([127, 0, 0, 1], port as u16));
        // Connecting, unlike binding, leaves no socket for a process that is being spawned to hold.
        if TcpStream::connect(address).is_err() {
            return address;
        }
    }
}
