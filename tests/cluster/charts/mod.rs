//! `--chart`, `-k` and `--from-helm`, with Helm 3 and 4.

mod bundles;
mod crds;
mod kills;
mod marks;
mod refusals;
mod render;
mod sources;
mod takeover;
mod values;

use std::path::PathBuf;

use crate::support::charts::*;
use crate::support::objects::entry;
use crate::support::*;

/// The tools that `scripts/tools.sh` knows as Helm 4 and Helm 3.
const HELMS: [&str; 2] = ["helm", "helm3"];

/// The instance `app` and the Helm release `shop`, of one chart in one namespace.
#[derive(Clone)]
struct Shop<'a> {
    user: &'a User,
    ns: String,
    helm: PathBuf,
    chart: PathBuf,
}

impl<'a> Shop<'a> {
    fn new(cluster: &'a Cluster, helm: &str) -> Self {
        Self {
            user: cluster,
            ns: cluster.namespace("chart"),
            helm: tool(helm),
            chart: chart("shop"),
        }
    }

    /// With a chart of these files. It is `shop` 1.0.0 unless they hold a `Chart.yaml`.
    fn of(cluster: &'a Cluster, helm: &str, files: &[(&str, &str)]) -> Self {
        let shop = Self {
            chart: cluster.folder(),
            ..Self::new(cluster, helm)
        };
        shop.write(&[(
            "Chart.yaml",
            "apiVersion: v2\nname: shop\nversion: 1.0.0\nappVersion: '7.1'\n",
        )]);
        shop.write(files);
        shop
    }

    fn write(&self, files: &[(&str, &str)]) {
        for (name, text) in files {
            let file = self.chart.join(name);
            std::fs::create_dir_all(file.parent().unwrap()).unwrap();
            std::fs::write(file, text).unwrap();
        }
    }

    /// With nothing but the chosen Helm on the `PATH`.
    fn earmark(&self, verb: &str, flags: impl Args) -> Cmd {
        let command = self.user.earmark([verb, "app", "-n", &self.ns]);
        command.args(flags).env("PATH", self.helm.parent().unwrap())
    }

    fn with_chart(&self, verb: &str, flags: impl Args) -> Cmd {
        self.earmark(verb, flags).arg("--chart").arg(&self.chart)
    }

    fn apply(&self, flags: impl Args) -> Cmd {
        self.with_chart("apply", flags).args("-o json")
    }

    fn helm(&self, args: impl Args) -> Cmd {
        let command = self.user.command(&self.helm);
        command.args(args).args(["-n", &self.ns])
    }

    fn helm_upgrade(&self, flags: impl Args) -> Cmd {
        let command = self.helm("upgrade --install shop");
        command.arg(&self.chart).args(flags)
    }

    fn is_listed_by_helm(&self) -> bool {
        self.helm("list -q").ok().stdout.trim() == "shop"
    }

    fn path(&self, plural: &str, name: &str) -> String {
        path("v1", plural, &self.ns, name)
    }

    fn has(&self, plural: &str, name: &str) -> bool {
        self.user.find(&self.path(plural, name)).is_some()
    }

    fn settings(&self) -> Value {
        self.user.get(&self.path("configmaps", "settings"))["data"].take()
    }

    fn password(&self) -> Value {
        self.user.get(&self.path("secrets", "password"))["data"].take()
    }

    fn outcomes(&self) -> String {
        outcomes(self.user, "app", &self.ns)
    }

    /// Its Pods, once there is one.
    fn pods(&self) -> Vec<Value> {
        let pods = || Some(self.user.list(&self.path("pods", "")));
        eventually("a Pod", || pods().filter(|pods| !pods.is_empty()))
    }

    /// Runs a command, and checks that it changed nothing in the namespace.
    #[track_caller]
    fn untouched_by(&self, command: Cmd) -> Output {
        let state = || ["configmaps", "secrets"].map(|all| self.user.list(&self.path(all, "")));
        let (before, output) = (state(), command.run());
        assert!(before == state(), "it wrote: {output}");
        output
    }
}

/// A template of a ConfigMap. `metadata` and `data` are the insides of maps in flow style.
fn template(metadata: &str, data: &str) -> String {
    format!(
        "---\napiVersion: v1\nkind: ConfigMap\nmetadata: {{ {metadata} }}\ndata: {{ {data} }}\n"
    )
}

/// The hooks that a report says have run, by name.
fn hooks(report: &Value) -> Vec<&str> {
    let objects = report["objects"].as_array().unwrap().iter();
    let hooks = objects.filter(|object| object["hook"].is_string());
    hooks.map(|hook| hook["name"].as_str().unwrap()).collect()
}

fn uids(objects: &[Value]) -> Vec<&Value> {
    (objects.iter().map(|object| &object["metadata"]["uid"])).collect()
}
