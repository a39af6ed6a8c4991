//! One instance in a namespace of its own, on which steps are played and judged.

use std::fs;
use std::path::PathBuf;
use std::sync::Once;

use super::bundle::{self, Bundle, DATABASES, Part};
use super::fault::{self, Ran};
use super::invariant;
use super::state::State;
use super::step::{Command, Step, Verb};
use crate::support::*;

/// How each world's ID begins.
pub const PREFIX: &str = "net-world";
const CRDS: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
/// Owners come before what they own, so that a PVC that is losing its owner is never missed.
const KINDS: [&str; 8] = [
    "StatefulSet",
    "Deployment",
    "Database",
    "Widget",
    "PersistentVolumeClaim",
    "Pod",
    "Secret",
    "ConfigMap",
];

pub struct World {
    pub cluster: &'static Cluster,
    /// Of the instance, and the name of its namespace and of its Helm release.
    pub id: String,
    /// The API group of its own CRD.
    pub widgets: String,
}

/// What a command lost or leaked, and what it printed.
pub struct Violation {
    pub lines: Vec<String>,
    pub output: String,
}

impl World {
    pub fn new() -> Self {
        static DEFINE: Once = Once::new();
        let cluster = Cluster::plain();
        let id = cluster.namespace(PREFIX);
        let world = Self {
            cluster,
            widgets: format!("{id}.example.com"),
            id,
        };
        DEFINE.call_once(|| {
            cluster.create(
                CRDS,
                &bundle::crd(DATABASES, "Database", bundle::open_schema()),
            );
            eventually("Databases to be served", || {
                cluster.find(&format!("/apis/{DATABASES}/v1"))
            });
        });
        world
    }

    pub fn collection(&self, kind: &str) -> String {
        let api_version = match kind {
            "StatefulSet" | "Deployment" => "apps/v1".to_owned(),
            "Database" => format!("{DATABASES}/v1"),
            "Widget" => format!("{}/v1", self.widgets),
            "Lease" => "coordination.k8s.io/v1".to_owned(),
            _ => "v1".to_owned(),
        };
        path(&api_version, &(kind.to_lowercase() + "s"), &self.id, "")
    }

    pub fn state(&self) -> State {
        let mut collections = KINDS.map(|kind| (kind, self.collection(kind))).to_vec();
        let own_crd = format!(
            "{CRDS}?fieldSelector=metadata.name=widgets.{}",
            self.widgets
        );
        collections.push(("CustomResourceDefinition", own_crd));
        State::read(self.cluster, &collections)
    }

    /// For a command, how it ran.
    pub fn play(&self, step: &Step) -> Result<Option<Ran>, Violation> {
        match step {
            Step::Run(command) => return self.run(command).map(Some),
            Step::KubectlApply(bundle) => {
                let kubectl = self.cluster.kubectl(["apply", "-n", &self.id, "-f", "-"]);
                kubectl.stdin(self.stream(bundle)).ok();
                self.provision_claims(&self.state());
            }
            Step::HelmInstall(bundle) => {
                let helm = self.cluster.helm(["install", &self.id, "-n", &self.id]);
                helm.arg(self.chart(bundle)).ok();
                self.provision_claims(&self.state());
            }
            Step::OthersWrite => self.others_write(),
            Step::MarkClaims(key, value) => self.mark_claims(key, value),
            Step::LoseRecord => {
                self.delete_books("ConfigMap");
                self.delete_books("Secret");
            }
        }
        Ok(None)
    }

    pub fn run(&self, command: &Command) -> Result<Ran, Violation> {
        let before = self.state();
        if matches!(command.verb, Verb::Gc) {
            await_expiry(&before);
        }
        let ran = fault::run(self.cluster, command.fault.clone(), |user| {
            self.command(user, command)
        });
        let after = self.state();
        let lines = invariant::violations(command, &before, &after, &ran.output);
        if !lines.is_empty() {
            return Err(Violation {
                lines,
                output: ran.output.to_string(),
            });
        }
        if ran.output.was_killed() {
            // As if the lock had run out.
            self.delete_books("Lease");
        }
        self.provision_claims(&after);
        Ok(ran)
    }

    fn command(&self, user: &User, command: &Command) -> Cmd {
        let id = self.id.as_str();
        let mut line = match &command.verb {
            Verb::Apply(bundle) => user
                .earmark(["apply", id, "-f", "-"])
                .stdin(self.stream(bundle)),
            Verb::ApplyChart(bundle) => user
                .earmark(["apply", id, "--chart"])
                .arg(self.chart(bundle)),
            Verb::Rollback => user.earmark(["rollback", id]),
            Verb::Delete => user.earmark(["delete", id, "--yes"]),
            Verb::Gc => user.earmark("gc --yes"),
            Verb::Test => user.earmark(["test", id]),
        };
        for flag in &command.flags {
            line = line.arg(flag);
            if *flag == "--from-helm" {
                line = line.arg(id);
            }
        }
        line.args(["-n", id, "--timeout", timeout(command)])
    }

    fn stream(&self, bundle: &Bundle) -> String {
        objects::manifest(&bundle.manifests(&self.widgets))
    }

    fn chart(&self, bundle: &Bundle) -> PathBuf {
        let chart = self.cluster.folder();
        fs::write(
            chart.join("Chart.yaml"),
            "{apiVersion: v2, name: net, version: 1.0.0}",
        )
        .unwrap();
        for (at, manifest) in bundle.manifests(&self.widgets).iter().enumerate() {
            let is_crd = manifest["kind"] == "CustomResourceDefinition";
            let folder = chart.join(if is_crd { "crds" } else { "templates" });
            fs::create_dir_all(&folder).unwrap();
            fs::write(folder.join(format!("{at}.yaml")), format!("{manifest:#}")).unwrap();
        }
        chart
    }

    /// Deletes the record, the revisions or the lock.
    fn delete_books(&self, kind: &str) {
        let collection = self.collection(kind);
        self.cluster.delete(&format!(
            "{collection}?labelSelector=earmark.dev/record-of={}",
            self.id
        ));
    }
}

/// Leaves nothing that controllers or other tests would spend time on. Deleting the namespace
/// would cost more than the history did.
impl Drop for World {
    fn drop(&mut self) {
        if std::thread::panicking() {
            return;
        }
        for kind in KINDS {
            self.cluster
                .request("DELETE", &self.collection(kind), &Value::Null);
        }
        self.cluster.request(
            "DELETE",
            &format!("{CRDS}/widgets.{}", self.widgets),
            &Value::Null,
        );
    }
}

/// Short where the run may well wait in vain. A time-out that comes too early is no excuse for a loss.
fn timeout(command: &Command) -> &'static str {
    let is_never_ready =
        |bundle: &Bundle| bundle.has(Part::NeverReady) || bundle.has(Part::Replica);
    let waits = command.has("--wait") || command.has("--rollback-on-failure");
    if waits && command.bundle().is_some_and(is_never_ready) {
        "1s"
    } else if command.fault.is_some() {
        "2s"
    } else {
        "20s"
    }
}

fn await_expiry(state: &State) {
    let Some(record) = state.record() else { return };
    let record: Value = serde_json::from_str(&record).unwrap();
    let Some(expiry) = record["expiresAt"].as_str() else {
        return;
    };
    let expiry: jiff::Timestamp = expiry.parse().unwrap();
    // `gc` goes by the API server's clock, which it reads to the second.
    eventually("the expiry", || {
        jiff::Timestamp::now().as_second() > expiry.as_second()
    });
}
