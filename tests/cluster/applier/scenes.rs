//! Situations that the tests of removal set up, and the checks of what survived them.

use super::*;

pub const KEEP: &str = "helm.sh/resource-policy";

pub fn marked_keep(object: &Value) -> Value {
    annotated(object, json!({KEEP: "keep"}))
}

/// The object with a finalizer, so that its removal waits for [`Instance::let_go`].
pub fn held(object: &Value) -> Value {
    with(
        object,
        json!({"metadata": {"finalizers": ["example.com/hold"]}}),
    )
}

/// A held workload. It goes before configuration, storage, CRDs and Namespaces, which wait for it.
pub fn slow_workload() -> Value {
    held(&with(&deployment("slow"), json!({"spec": {"replicas": 0}})))
}

/// A Pod of one container, with these further fields in its `spec`.
pub fn bare_pod(name: &str, spec: Value) -> Value {
    let spec = with(
        &json!({"containers": [{"name": "main", "image": "image:1"}]}),
        spec,
    );
    object("v1", "Pod", name, json!({"spec": spec}))
}

pub fn service_account(name: &str) -> Value {
    object("v1", "ServiceAccount", name, json!({}))
}

/// The action that a report has for an object, or "" if it does not name it.
pub fn action_of(report: &Value, object: &Value) -> String {
    actions(report)
        .remove(&kind_and_name(object))
        .unwrap_or_default()
}

/// Checks that a report keeps the object, and says why.
#[track_caller]
pub fn assert_kept(report: &Value, object: &Value) {
    let entry = entry(report, object);
    let has_reason = entry["message"]
        .as_str()
        .is_some_and(|text| !text.is_empty());
    assert!(
        entry["action"] == "kept" && has_reason,
        "{} is not kept with a reason: {report:#}",
        kind_and_name(object)
    );
}

impl Instance<'_> {
    /// Whether the object exists and is not being deleted.
    pub(super) fn is_intact(&self, object: &Value) -> bool {
        let live = self.user.find(&self.path(object));
        live.is_some_and(|live| live["metadata"]["deletionTimestamp"].is_null())
    }

    pub(super) fn uid_of(&self, object: &Value) -> Value {
        self.live(object)["metadata"]["uid"].take()
    }

    pub(super) fn mark_keep(&self, object: &Value) {
        self.edit(object, json!({"metadata": {"annotations": {KEEP: "keep"}}}));
    }

    pub(super) fn await_terminating(&self, object: &Value) {
        eventually("the deletion to begin", || !self.is_intact(object));
    }

    pub(super) fn let_go(&self, object: &Value) {
        self.edit(object, json!({"metadata": {"finalizers": null}}));
    }

    /// Runs a command that removes [`slow_workload`], and does `meanwhile` while it waits for that.
    pub(super) fn interrupted(&self, command: Cmd, meanwhile: impl FnOnce()) -> Output {
        let run = command.spawn();
        self.await_terminating(&slow_workload());
        meanwhile();
        self.let_go(&slow_workload());
        run.wait()
    }

    pub(super) fn pods(&self) -> Vec<Value> {
        self.user.list(&path("v1", "pods", &self.ns, ""))
    }

    /// Creates an object whose kind may not be served yet.
    pub(super) fn create_once_served(&self, object: &Value) {
        let path = self.path(object);
        let collection = path.rsplit_once('/').unwrap().0;
        eventually("the kind", || {
            self.user.request("POST", collection, object).is_ok()
        });
    }
}

/// A StatefulSet whose claim `data-<name>-0` Kubernetes deletes with it.
pub fn set_that_deletes_claims(name: &str) -> Value {
    let policy = json!({"persistentVolumeClaimRetentionPolicy": {"whenDeleted": "Delete"}});
    with(&stateful_set(name), json!({"spec": policy}))
}

/// A ConfigMap that tells the versions of a bundle apart.
pub fn version(number: u32) -> Value {
    with(
        &config_map("version"),
        json!({"data": {"a": number.to_string()}}),
    )
}

/// Makes a run with `--rollback-on-failure` fail at once, after its other writes of that stage.
pub fn never_ready() -> Value {
    annotated(
        &config_map("broken"),
        json!({"earmark.dev/failed-when": "jsonpath={.data.a}=1"}),
    )
}

/// A relay that answers every read of this resource with an error.
pub fn without_reading(cluster: &Cluster, plural: &'static str, code: u16) -> HttpRelay {
    HttpRelay::start(cluster, move |request| {
        if request.method == "GET" && request.path.contains(&format!("/{plural}")) {
            return Action::Answer(code, None);
        }
        Action::Pass
    })
}

impl Instance<'_> {
    pub(super) fn rollback(&self) -> Cmd {
        self.command("rollback").args("-o json")
    }

    pub(super) fn gc(&self) -> Cmd {
        self.user.earmark(["gc", "-n", &self.ns, "-o", "json"])
    }

    pub(super) fn live_version(&self) -> Value {
        self.live(&version(0))["data"]["a"].take()
    }

    pub(super) fn owners_of(&self, object: &Value) -> Vec<Value> {
        let live = self.user.find(&self.path(object)).unwrap_or_default();
        let owners = live["metadata"]["ownerReferences"].as_array();
        owners.cloned().unwrap_or_default()
    }

    pub(super) fn await_owner(&self, object: &Value) {
        eventually("an owner", || !self.owners_of(object).is_empty());
    }

    pub(super) fn give_owner(&self, object: &Value, owner: &Value) {
        let reference = json!({"apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": name_of(owner), "uid": self.uid_of(owner)});
        self.edit(
            object,
            json!({"metadata": {"ownerReferences": [reference]}}),
        );
    }

    /// Checks that the object exists, and that nothing is left for the garbage collector to follow.
    #[track_caller]
    pub(super) fn assert_survives(&self, object: &Value) {
        assert!(self.is_intact(object), "{} is gone", kind_and_name(object));
        for owner in self.owners_of(object) {
            let owner = with(&owner, json!({"metadata": {"name": owner["name"]}}));
            self.assert_survives(&owner);
        }
    }

    /// Runs a command until it is about to send the first request that `is_fatal` picks, and kills it.
    pub(super) fn kill_at(
        &self,
        is_fatal: impl Fn(&Relayed) -> bool + Send + Sync + 'static,
        command: impl FnOnce(&Instance) -> Cmd,
    ) {
        let (reached, has_reached) = std::sync::mpsc::channel();
        let relay = HttpRelay::start(self.user, move |request| {
            if !is_fatal(request) {
                return Action::Pass;
            }
            let _ = reached.send(());
            Action::Answer(503, Some(30))
        });
        let run = command(&self.by(&relay)).spawn();
        eventually("the fatal request", || has_reached.try_recv().is_ok());
        run.signal(Signal::KILL);
        assert!(run.wait().was_killed());
        for lock in self.locks() {
            self.user.delete(&path(
                "coordination.k8s.io/v1",
                "leases",
                &self.ns,
                name_of(&lock),
            ));
        }
    }
}
