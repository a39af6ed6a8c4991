//! The bundles that histories apply: a ConfigMap, a Secret, and any choice of parts.

use std::collections::BTreeSet;
use std::fmt;

use crate::support::objects::{claim, config_map, job, labelled, workload};
use crate::support::*;

/// How every Secret value begins. Its length is a multiple of 3, so its base64 is a prefix too.
pub const PLANTED: &str = "PLANTEDVALUE";
/// The group of `Database`, whose CRD all histories share and none applies.
pub const DATABASES: &str = "net.example.com";
pub const FILLERS: usize = 12;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Part {
    /// The StatefulSet `db`, with `whenDeleted: Delete`.
    Set,
    /// The set is named `postgres` instead.
    Renamed,
    /// The set has `whenDeleted: Retain` instead.
    Retains,
    /// The set has another `serviceName`, which no update can change.
    Moved,
    /// The set has a Pod, so its real controller looks after the claim. It is never ready.
    Replica,
    /// A custom resource whose operator makes a PVC that it owns.
    Database,
    /// A PVC of the bundle's own.
    Claim,
    /// The ConfigMap `mounted`, which someone else's Pod comes to use.
    Mounted,
    /// An install hook's Secret, whose value differs in each rendering.
    Key,
    /// Hooks of the other events, which need no Pod.
    Hooks,
    /// A hook that is a StatefulSet with `whenDeleted: Delete`.
    StoreHook,
    /// The CRD of `Widget`, which lists the field `theirsBackup`, and a widget.
    Crd,
    /// The CRD lists no such field.
    Narrow,
    /// The CRD preserves unknown fields.
    Open,
    /// Enough ConfigMaps to be most of the members.
    Fillers,
    /// A Deployment that never becomes ready.
    NeverReady,
    /// A Deployment that the API server refuses with a message that quotes the Secret's value.
    Refused,
    /// The renderer died after the first document.
    Cut,
}

#[derive(Clone, Debug)]
pub struct Bundle {
    /// A label of every object, and part of the Secret's value.
    pub version: u32,
    parts: BTreeSet<Part>,
}

impl Bundle {
    pub fn of(parts: &[Part]) -> Self {
        Self {
            version: 1,
            parts: parts.iter().copied().collect(),
        }
    }

    pub fn has(&self, part: Part) -> bool {
        self.parts.contains(&part)
    }

    /// The next version, with each of these parts added if it was absent, and otherwise dropped.
    pub fn next(&self, changed: &[Part]) -> Self {
        let changed = changed.iter().copied().collect();
        Self {
            version: self.version + 1,
            parts: &self.parts ^ &changed,
        }
    }

    /// `widgets` is the API group of the bundle's CRD.
    pub fn manifests(&self, widgets: &str) -> Vec<Value> {
        let password = format!("{PLANTED}-password-{}", self.version);
        let mut settings = config_map("settings");
        settings["data"] = json!({format!("since-{}", self.version): "on"});
        let mut all = vec![settings, secret("login", &password)];
        for part in &self.parts {
            match part {
                Part::Set => all.push(self.set()),
                Part::Database => all.push(custom(DATABASES, "Database", "main")),
                Part::Claim => all.push(claim("files")),
                Part::Mounted => all.push(config_map("mounted")),
                Part::Key => {
                    let generated = format!("{PLANTED}-{}", unique("generated"));
                    all.push(hook(secret("key", &generated), "pre-install"));
                }
                Part::Hooks => all.extend(hooks()),
                Part::StoreHook => all.push(hook(stateful_set("store"), "pre-install,pre-upgrade")),
                Part::Crd => {
                    all.push(crd(widgets, "Widget", self.schema()));
                    all.push(custom(widgets, "Widget", "ours"));
                }
                Part::Fillers => {
                    all.extend((0..FILLERS).map(|n| config_map(&format!("filler-{n}"))))
                }
                Part::NeverReady => all.push(workload("Deployment", "never-ready")),
                Part::Refused => {
                    let mut refused = workload("Deployment", "refused");
                    refused["spec"]["template"]["spec"]["dnsPolicy"] = json!(password);
                    all.push(refused);
                }
                // These only vary another part.
                Part::Renamed | Part::Retains | Part::Moved | Part::Replica => {}
                Part::Narrow | Part::Open | Part::Cut => {}
            }
        }
        if self.has(Part::Cut) {
            all.truncate(1);
        }
        let version = self.version.to_string();
        all.into_iter()
            .map(|object| labelled(object, "version", &version))
            .collect()
    }

    fn set(&self) -> Value {
        let mut set = stateful_set(if self.has(Part::Renamed) {
            "postgres"
        } else {
            "db"
        });
        if self.has(Part::Retains) {
            set["spec"]["persistentVolumeClaimRetentionPolicy"]["whenDeleted"] = json!("Retain");
        }
        if self.has(Part::Moved) {
            set["spec"]["serviceName"] = json!("moved");
        }
        if self.has(Part::Replica) {
            set["spec"]["replicas"] = json!(1);
        }
        set
    }

    fn schema(&self) -> Value {
        let text = json!({"type": "string"});
        if self.has(Part::Narrow) {
            json!({"type": "object", "properties": {"size": text}})
        } else if self.has(Part::Open) {
            open_schema()
        } else {
            json!({"type": "object", "properties": {"size": text, "theirsBackup": text}})
        }
    }
}

impl fmt::Display for Bundle {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "version {} {:?}", self.version, self.parts)
    }
}

fn secret(name: &str, value: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": {"password": value}})
}

fn hook(mut object: Value, events: &str) -> Value {
    object["metadata"]["annotations"]["helm.sh/hook"] = events.into();
    object
}

fn hooks() -> [Value; 2] {
    // A Job that needs no completions succeeds without a Pod.
    let mut migrate = job("migrate");
    migrate["spec"]["completions"] = json!(0);
    [
        hook(migrate, "pre-upgrade,pre-rollback,test"),
        hook(config_map("notice"), "post-install,post-upgrade,pre-delete"),
    ]
}

fn stateful_set(name: &str) -> Value {
    let mut set = workload("StatefulSet", name);
    set["spec"]["replicas"] = json!(0);
    set["spec"]["serviceName"] = json!(name);
    set["spec"]["volumeClaimTemplates"] = json!([claim("data")]);
    set["spec"]["persistentVolumeClaimRetentionPolicy"] = json!({"whenDeleted": "Delete"});
    set
}

pub fn custom(group: &str, kind: &str, name: &str) -> Value {
    json!({"apiVersion": format!("{group}/v1"), "kind": kind, "metadata": {"name": name}, "spec": {"size": "1"}})
}

pub fn open_schema() -> Value {
    json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true})
}

pub fn crd(group: &str, kind: &str, spec_schema: Value) -> Value {
    let plural = kind.to_lowercase() + "s";
    let schema =
        json!({"openAPIV3Schema": {"type": "object", "properties": {"spec": spec_schema}}});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.{group}")},
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
        },
    })
}
