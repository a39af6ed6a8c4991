//! Installing and running `earmark serve`.

use std::net::SocketAddr;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::{Args, Cluster, Cmd, Https, Output, Process, Signal, User};
use super::{eventually, free_address, path, root};

impl Cluster {
    /// Runs `earmark install --url` for this cluster's `webhook_address`.
    #[track_caller]
    pub fn install(&self, args: impl Args) -> Output {
        let url = format!("https://{}", self.webhook_address);
        self.earmark(["install", "--url", &url]).args(args).ok()
    }

    /// Runs `earmark serve` at `webhook_address`, and waits until it is ready.
    #[track_caller]
    pub fn serve(&self, args: impl Args) -> Server {
        Server::start(self.earmark("serve").args(args), self.webhook_address)
    }

    /// Waits until a dry run in a bound namespace comes back labelled, under any key.
    #[track_caller]
    pub fn await_tagging(&self) {
        let namespace = self.namespace_with("probe", json!({"earmark.dev/bind": "probe"}));
        let dry_run = path("v1", "configmaps", &namespace, "") + "?dryRun=All";
        eventually("the webhook to tag", || {
            let response = self.request("POST", &dry_run, &json!({"metadata": {"name": "probe"}}));
            let labels = response.json()["metadata"]["labels"].clone();
            let labelled = labels
                .as_object()
                .is_some_and(|labels| labels.values().any(|id| id == "probe"));
            labelled.then_some(()).ok_or(response)
        });
    }

    /// Runs the repairer with its default rights and behind its fence, and waits until its watches
    /// are filled. earmark must be installed.
    #[track_caller]
    pub fn repair(&self) -> Server {
        for file in ["repairer.yaml", "repairer-grant.yaml"] {
            let file = root().join("manifests/chart/files").join(file);
            self.kubectl("apply --server-side -f").arg(file).ok();
        }
        let user = self.service_account("earmark-system", "earmark-repairer");
        let dry_run = path("v1", "namespaces", "", "default") + "?dryRun=All";
        eventually("the rights and the fence", || {
            let patch = json!({"metadata": {"annotations": {"a": "b"}}});
            let response = user.request("PATCH", &dry_run, &patch);
            let is_fenced = response.body.contains("only the instance label");
            is_fenced.then_some(()).ok_or(response)
        });
        let admin_address = free_address();
        let command = format!("audit -A --fix --watch --admin-listen {admin_address}");
        let repairer = Server {
            address: admin_address,
            admin_address,
            process: Some(user.earmark(command).spawn()),
        };
        repairer.await_ready();
        repairer
    }

    /// The server of `Cluster::tagging`.
    pub fn server(&self) -> &Server {
        self.shared_server.get().expect("not Cluster::tagging")
    }

    /// The CAs that the API server trusts for the webhook, in PEM.
    pub fn webhook_ca(&self) -> String {
        let api = "admissionregistration.k8s.io/v1";
        let registration = self.get(&path(api, "mutatingwebhookconfigurations", "", "earmark"));
        let bundle = registration["webhooks"][0]["clientConfig"]["caBundle"].as_str();
        String::from_utf8(BASE64_STANDARD.decode(bundle.unwrap_or_default()).unwrap()).unwrap()
    }
}

/// A running `earmark serve`, killed when dropped. A failing test prints the end of its log.
pub struct Server {
    pub address: SocketAddr,
    pub admin_address: SocketAddr,
    process: Option<Process>,
}

impl Server {
    /// Adds `--listen` and `--admin-listen` to a `serve` command, runs it and waits until it is ready.
    #[track_caller]
    pub fn start(serve: Cmd, address: SocketAddr) -> Self {
        let server = Self::spawn(serve, address);
        server.await_ready();
        server
    }

    /// The same without waiting.
    pub fn spawn(serve: Cmd, address: SocketAddr) -> Self {
        let admin_address = free_address();
        let serve = serve.args(format!("--listen {address} --admin-listen {admin_address}"));
        Self {
            address,
            admin_address,
            process: Some(serve.spawn()),
        }
    }

    #[track_caller]
    pub fn await_ready(&self) {
        eventually("the server to be ready", || {
            assert!(!self.process().has_ended(), "the server ended");
            self.is_ready()
        });
    }

    pub fn is_ready(&self) -> bool {
        self.admin("/readyz")
            .is_some_and(|response| response.is_ok())
    }

    /// A GET on the admin port, or `None` if nothing answers.
    pub fn admin(&self, path: &str) -> Option<super::Response> {
        Https::trusting("")
            .get(&format!("http://{}{path}", self.admin_address))
            .ok()
    }

    /// The URL of a path on the webhook's port, for `Https::post`.
    pub fn url(&self, path: &str) -> String {
        format!("https://{}{path}", self.address)
    }

    pub fn log(&self) -> String {
        self.process().stdout() + &self.process().stderr()
    }

    pub fn metrics(&self) -> String {
        self.admin("/metrics")
            .expect("the admin port to answer")
            .body
    }

    /// The sum of the series of this name that have all of these labels, such as `source="owner"`.
    pub fn metric(&self, name: &str, labels: &[&str]) -> f64 {
        let metrics = self.metrics();
        let samples = metrics.lines().filter_map(|line| line.rsplit_once(' '));
        samples
            .filter(|(series, _)| series.split('{').next() == Some(name))
            .filter(|(series, _)| labels.iter().all(|label| series.contains(label)))
            .map(|(_, value)| value.parse::<f64>().unwrap())
            .sum()
    }

    /// Makes it hang: connections are still accepted, but nothing is answered.
    pub fn pause(&self) {
        self.process().signal(Signal::STOP);
    }

    pub fn resume(&self) {
        self.process().signal(Signal::CONT);
    }

    /// Sends SIGTERM and waits for its end.
    #[track_caller]
    pub fn stop(mut self) -> Output {
        self.process().signal(Signal::TERM);
        self.process.take().unwrap().wait()
    }

    pub fn process(&self) -> &Process {
        self.process.as_ref().unwrap()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if std::thread::panicking() && self.process.is_some() {
            let log = self.log();
            let lines: Vec<_> = log.lines().collect();
            let end = &lines[lines.len().saturating_sub(40)..];
            eprintln!("--- earmark serve\n{}", end.join("\n"));
        }
    }
}
