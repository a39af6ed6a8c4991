//! A namespace of a test's own, and the objects that the tests put in it.

use std::{path::PathBuf, sync::Once};

use crate::support::*;

/// The ID of every bound place.
pub const ID: &str = "i1";

pub const DEPLOYMENTS: &str = "apps/v1/deployments";
pub const REPLICA_SETS: &str = "apps/v1/replicasets";
pub const STATEFUL_SETS: &str = "apps/v1/statefulsets";
pub const REVISIONS: &str = "apps/v1/controllerrevisions";
pub const JOBS: &str = "batch/v1/jobs";
pub const CRON_JOBS: &str = "batch/v1/cronjobs";
pub const PODS: &str = "v1/pods";
pub const CLAIMS: &str = "v1/persistentvolumeclaims";
pub const CONFIG_MAPS: &str = "v1/configmaps";
pub const SLICES: &str = "discovery.k8s.io/v1/endpointslices";

/// Kinds are written `apiVersion/plural`.
pub struct Place<'a> {
    pub cluster: &'a Cluster,
    pub name: String,
}

impl<'a> Place<'a> {
    pub fn unbound() -> Self {
        Self::on(Cluster::tagging())
    }

    pub fn bound() -> Self {
        Self::unbound().bind(ID)
    }

    pub fn on(cluster: &'a Cluster) -> Self {
        let name = cluster.namespace("place");
        Self { cluster, name }
    }

    /// `context` is an ID or `--auto`, and any flags.
    pub fn bind(self, context: &str) -> Self {
        let bind = format!("bind namespace {} {context}", self.name);
        self.cluster.earmark(bind).ok();
        self
    }

    pub fn kubectl(&self, args: impl Args) -> Cmd {
        self.cluster.kubectl(["-n", &self.name]).args(args)
    }

    /// Runs `kubectl VERB -f` on a file of `tests/cases/hazards`.
    pub fn send(&self, verb: &str, file: &str) -> Cmd {
        self.kubectl(verb).arg("-f").arg(hazard(file))
    }

    pub fn path(&self, kind: &str, name: &str) -> String {
        let (api_version, plural) = kind.rsplit_once('/').unwrap();
        path(api_version, plural, &self.name, name)
    }

    #[track_caller]
    pub fn get(&self, kind: &str, name: &str) -> Value {
        self.cluster.get(&self.path(kind, name))
    }

    #[track_caller]
    pub fn list(&self, kind: &str) -> Vec<Value> {
        self.cluster.list(&self.path(kind, ""))
    }

    #[track_caller]
    pub fn create(&self, kind: &str, object: &Value) -> Value {
        self.cluster.create(&self.path(kind, ""), object)
    }

    #[track_caller]
    pub fn patch(&self, kind: &str, name: &str, patch: &Value) -> Value {
        self.cluster.patch(&self.path(kind, name), patch)
    }

    /// Waits until there are at least this many.
    #[track_caller]
    pub fn await_count(&self, kind: &str, count: usize) -> Vec<Value> {
        eventually(&format!("{count} of {kind}"), || {
            let objects = self.list(kind);
            let found = objects.len();
            (found >= count).then_some(objects).ok_or(found)
        })
    }

    #[track_caller]
    pub fn expect_ids(&self, kind: &str, count: usize, id: Option<&str>) {
        let objects = self.await_count(kind, count);
        let ids: Vec<_> = objects.iter().map(id_of).collect();
        assert_eq!(ids, vec![id; count], "{kind}");
    }

    /// Waits until a workload's controller has seen its spec and counts one Pod as its own.
    #[track_caller]
    pub fn await_settled(&self, kind: &str, name: &str) -> Value {
        eventually("the workload to settle", || {
            let object = self.get(kind, name);
            let status = &object["status"];
            let is_settled = status["observedGeneration"] == object["metadata"]["generation"]
                && status["replicas"] == 1;
            is_settled.then(|| object.clone()).ok_or(object)
        })
    }

    /// Makes a CronJob due at once.
    pub fn trigger(&self, cron_job: &str) {
        let earlier = jiff::Timestamp::now() - std::time::Duration::from_secs(120);
        let status = json!({"status": {"lastScheduleTime": format!("{earlier:.0}")}});
        self.patch(CRON_JOBS, &format!("{cron_job}/status"), &status);
    }
}

pub fn hazard(file: &str) -> PathBuf {
    cases().join("hazards").join(file)
}

pub fn define_custom_kinds(cluster: &Cluster) {
    for verb in [
        "apply --server-side -f",
        "wait --for condition=Established -f",
    ] {
        (cluster.kubectl(verb).arg(hazard("custom-kinds.crds.yaml"))).ok();
    }
    eventually("discovery to list them", || {
        let listed = cluster.kubectl("api-resources --api-group x.io").run();
        listed.stdout.contains("Capped")
    });
}

pub fn with_custom_kinds() {
    static DEFINED: Once = Once::new();
    DEFINED.call_once(|| define_custom_kinds(Cluster::tagging()));
}

pub fn template_id(object: &Value) -> Option<&str> {
    id_of(&object["spec"]["template"])
}

pub fn named(name: &str) -> Value {
    json!({"metadata": {"name": name}})
}

/// A merge patch, too. `id` is a string or null.
pub fn with_id(id: impl Into<Value>) -> Value {
    json!({"metadata": {"labels": {LABEL: id.into()}}})
}

pub fn merged(mut object: Value, patch: Value) -> Value {
    json_patch::merge(&mut object, &patch);
    object
}

pub fn workload(name: &str, replicas: usize) -> Value {
    json!({
        "metadata": {"name": name},
        "spec": {
            "replicas": replicas,
            "selector": {"matchLabels": {"app": name}},
            "template": {
                "metadata": {"labels": {"app": name}},
                "spec": {"containers": [{"name": "c", "image": "img"}]},
            },
        },
    })
}

pub fn child_of(owner: &Value) -> Value {
    let reference = json!({
        "apiVersion": owner["apiVersion"],
        "kind": owner["kind"],
        "name": owner["metadata"]["name"],
        "uid": owner["metadata"]["uid"],
        "controller": true,
    });
    json!({"metadata": {"name": unique("child"), "ownerReferences": [reference]}})
}

/// As Helm marks an object of the release `r`.
pub fn marked(name: &str, namespace: &str) -> Value {
    let marks =
        json!({"meta.helm.sh/release-name": "r", "meta.helm.sh/release-namespace": namespace});
    json!({"metadata": {"name": name, "annotations": marks}})
}

/// As a provisioner makes it.
pub fn volume_for(name: &str, claim: &Value) -> Value {
    let claim = &claim["metadata"];
    json!({
        "metadata": {"name": name, "annotations": {"pv.kubernetes.io/provisioned-by": "example.com"}},
        "spec": {
            "accessModes": ["ReadWriteOnce"],
            "capacity": {"storage": "1Gi"},
            "csi": {"driver": "example.com", "volumeHandle": name},
            "claimRef": {"namespace": claim["namespace"], "name": claim["name"], "uid": claim["uid"]},
        },
    })
}
