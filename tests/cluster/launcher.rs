//! Where `scripts/tools.sh` finds its tools, and how `scripts/control-plane.sh` ends.

use std::fs;
use std::io::{BufRead, BufReader};
use std::net::TcpStream;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex};

use axum::http::{StatusCode, Uri};
use rustix::process::{Pid, kill_process};
use tempfile::TempDir;

use crate::support::*;

const CORE: [&str; 5] = [
    "etcd",
    "kube-apiserver",
    "kube-controller-manager",
    "kubectl",
    "helm",
];

/// The projects' download sites on loopback, laid out as the real ones, with scripts for programs.
struct Mirror {
    dir: TempDir,
    url: String,
    requests: Arc<Mutex<Vec<String>>>,
}

impl Mirror {
    fn start() -> Self {
        let dir = tempfile::tempdir().unwrap();
        let requests = Arc::new(Mutex::new(Vec::new()));
        let (site, log) = (dir.path().join("site"), requests.clone());
        let serve = async move |uri: Uri| {
            log.lock().unwrap().push(uri.path().to_owned());
            fs::read(site.join(&uri.path()[1..])).map_err(|_| StatusCode::NOT_FOUND)
        };
        let listener = runtime()
            .block_on(tokio::net::TcpListener::bind("127.0.0.1:0"))
            .unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        runtime().spawn(axum::serve(listener, axum::Router::new().fallback(serve)).into_future());
        let mirror = Self { dir, url, requests };

        let arch = if cfg!(target_arch = "x86_64") {
            "amd64"
        } else {
            "arm64"
        };
        for version in ["1.34.3", "1.30.3"] {
            for program in ["kube-apiserver", "kube-controller-manager", "kubectl"] {
                let file = format!("kubernetes/v{version}/bin/linux/{arch}/{program}");
                let sum = mirror.publish(&file, program_named(program, version));
                mirror.publish(&format!("{file}.sha256"), sum);
            }
        }
        for version in ["4.2.0", "3.19.0"] {
            let name = format!("helm-v{version}-linux-{arch}.tar.gz");
            let archive = archive(&format!("linux-{arch}"), "helm", version);
            let sum = mirror.publish(&format!("helm/{name}"), archive);
            mirror.publish(
                &format!("helm/{name}.sha256sum"),
                format!("{sum}  {name}\n"),
            );
        }
        let name = format!("etcd-v3.5.21-linux-{arch}");
        let sum = mirror.publish(
            &format!("etcd/v3.5.21/{name}.tar.gz"),
            archive(&name, "etcd", "3.5.21"),
        );
        let sums = format!(
            "{:064}  etcd-v3.5.21-linux-s390x.tar.gz\n{sum}  {name}.tar.gz\n",
            0
        );
        mirror.publish("etcd/v3.5.21/SHA256SUMS", sums);
        let name = format!("opa_linux_{arch}_static");
        let sum = mirror.publish(
            &format!("opa/v1.17.0/{name}"),
            program_named("opa", "1.17.0"),
        );
        mirror.publish(
            &format!("opa/v1.17.0/{name}.sha256"),
            format!("{sum}  {name}\n"),
        );
        mirror
    }

    /// Returns the file's checksum.
    fn publish(&self, path: &str, contents: impl AsRef<[u8]>) -> String {
        let file = self.dir.path().join("site").join(path);
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(file, &contents).unwrap();
        let digest = ring::digest::digest(&ring::digest::SHA256, contents.as_ref());
        digest
            .as_ref()
            .iter()
            .map(|byte| format!("{byte:02x}"))
            .collect()
    }

    fn cache(&self) -> PathBuf {
        self.dir.path().join("a cache")
    }

    fn tools(&self, names: impl Args) -> Cmd {
        let mut command = Cmd::new(root().join("scripts/tools.sh"))
            .args(names)
            .env("EARMARK_TEST_CACHE", self.cache())
            .env("EARMARK_TEST_INSTALLER", "download");
        for site in ["kubernetes", "etcd", "helm", "opa"] {
            let variable = format!("EARMARK_TEST_{}_URL", site.to_uppercase());
            command = command.env(&variable, format!("{}/{site}", self.url));
        }
        command
    }

    fn requests(&self) -> Vec<String> {
        self.requests.lock().unwrap().clone()
    }
}

fn program_named(name: &str, version: &str) -> String {
    format!("echo {name} {version}\n")
}

fn archive(folder: &str, program: &str, version: &str) -> Vec<u8> {
    let dir = tempfile::tempdir().unwrap();
    fs::create_dir(dir.path().join(folder)).unwrap();
    fs::write(
        dir.path().join(folder).join(program),
        program_named(program, version),
    )
    .unwrap();
    Cmd::new("tar")
        .args(["-czf", "archive", folder])
        .current_dir(&dir)
        .ok();
    fs::read(dir.path().join("archive")).unwrap()
}

/// Runs each program whose path was printed.
fn identities(output: &Output) -> Vec<String> {
    let run = |path| Cmd::new("sh").args(["-c", "\"$0\"", path]).ok().stdout;
    output
        .stdout
        .lines()
        .map(|path| run(path).trim().to_owned())
        .collect()
}

#[test]
#[cfg(target_os = "linux")]
fn downloads_each_tool_once_however_many_ask() {
    let mirror = Mirror::start();
    let all = || mirror.tools(CORE).args("helm3 opa").spawn();
    for process in [all(), all(), all()] {
        let expected = [
            "etcd 3.5.21",
            "kube-apiserver 1.34.3",
            "kube-controller-manager 1.34.3",
            "kubectl 1.34.3",
            "helm 4.2.0",
            "helm 3.19.0",
            "opa 1.17.0",
        ];
        assert_eq!(identities(&process.wait().ok()), expected);
    }
    assert_eq!(
        mirror.requests().len(),
        14,
        "a file and a checksum for each"
    );

    let older = mirror
        .tools("kubectl")
        .env("EARMARK_TEST_KUBERNETES", "1.30.3");
    assert_eq!(identities(&older.ok()), ["kubectl 1.30.3"]);
    let unknown = mirror
        .tools("kubectl")
        .env("EARMARK_TEST_KUBERNETES", "1.2");
    unknown.code(1).stderr_has("choose 1.34.3 or 1.30.3");
}

#[test]
#[cfg(target_os = "linux")]
fn keeps_nothing_that_it_cannot_verify() {
    let mirror = Mirror::start();
    let refused = |reason| {
        mirror.tools("etcd").code(1).stderr_has(reason);
        assert_eq!(fs::read_dir(mirror.cache()).unwrap().count(), 0);
    };
    for sums in [format!("{:064}\n", 0), String::new()] {
        mirror.publish("etcd/v3.5.21/SHA256SUMS", sums);
        refused("wrong checksum");
    }
    fs::remove_file(mirror.dir.path().join("site/etcd/v3.5.21/SHA256SUMS")).unwrap();
    refused("could not download");
}

#[test]
#[cfg(target_os = "linux")]
fn breaks_the_lock_of_a_dead_installer() {
    let mirror = Mirror::start();
    let dead = Cmd::new("sh").args(["-c", "printf $$"]).ok().stdout;
    fs::create_dir(mirror.cache()).unwrap();
    symlink(dead, mirror.cache().join("lock")).unwrap();
    assert_eq!(identities(&mirror.tools("helm").ok()), ["helm 4.2.0"]);
}

#[test]
fn a_tool_missing_from_the_given_folder_is_an_error() {
    let mirror = Mirror::start();
    let bin = folder_of(&["etcd"]);
    let tools = mirror.tools(CORE).env("EARMARK_TEST_BIN", bin.path());
    tools.code(1).stderr_has("kube-apiserver is missing from");
    assert_eq!(mirror.requests(), [""; 0]);
}

#[test]
fn a_signal_ends_a_control_plane_that_runs_from_a_given_folder() {
    let bin = folder_of(&CORE);
    let mut launcher = Command::new(root().join("scripts/control-plane.sh"))
        .env("EARMARK_TEST_BIN", bin.path())
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let _open = launcher.stdin.take();
    let line = BufReader::new(launcher.stdout.take().unwrap())
        .lines()
        .next();
    let dir = PathBuf::from(line.unwrap().unwrap());
    assert_eq!(
        fs::read_link(dir.join("bin/etcd")).unwrap(),
        bin.path().join("etcd")
    );
    let children = format!("/proc/{0}/task/{0}/children", launcher.id());
    let children = fs::read_to_string(children).unwrap();
    assert_eq!(children.split_whitespace().count(), 3);

    kill_process(Pid::from_child(&launcher), Signal::TERM).unwrap();
    launcher.wait().unwrap();
    for pid in children.split_whitespace() {
        assert!(!Path::new("/proc").join(pid).exists());
    }
    assert!(!dir.exists());
}

#[test]
fn a_private_cluster_survives_a_restart_and_ends_when_dropped() {
    let cluster = Cluster::start();
    let before = cluster.namespace("before");
    cluster.restart_api_server();
    cluster.get(&path("v1", "namespaces", "", &before));
    cluster.namespace("after");

    let (address, kubeconfig) = (cluster.api_address(), cluster.kubeconfig.clone());
    drop(cluster);
    assert!(TcpStream::connect(address).is_err());
    assert!(!kubeconfig.parent().is_some_and(Path::exists));
}

#[test]
fn a_control_plane_that_cannot_start_says_why() {
    let mut launcher = Command::new(root().join("scripts/control-plane.sh"));
    let output = launcher.args(["--", "--no-such-flag"]).output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert!(stderr.contains("unknown flag: --no-such-flag"), "{stderr}");
}

fn folder_of(names: &[&str]) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    for name in names {
        symlink(tool(name), folder.path().join(name)).unwrap();
    }
    folder
}
