//! Everyone but earmark: controllers, operators, a defaulting webhook and people.

use base64::prelude::{BASE64_STANDARD, Engine};

use super::bundle::{PLANTED, custom};
use super::state::State;
use super::world::World;
use crate::support::objects::{claim, labelled};
use crate::support::*;

/// The name of each object that others make, and the start of the name of each field that they add.
pub const THEIRS: &str = "theirs";
/// The field that a person adds.
pub const BY_HAND: &str = "theirsByHand";
/// An annotation that goes with each keep mark.
pub const MARKED: &str = "example.com/marked";

const CLAIM: &str = "PersistentVolumeClaim";

impl World {
    /// Gives each StatefulSet and Database its PVC, as their controllers would, with the webhook's label.
    pub fn provision_claims(&self, state: &State) {
        for set in state.all("StatefulSet") {
            let name = name_of(set);
            let claim = labelled(claim(&format!("data-{name}-0")), "app", name);
            let policy = &set["spec"]["persistentVolumeClaimRetentionPolicy"];
            let owner = (policy["whenDeleted"] == "Delete").then(|| reference_to(set, "apps/v1"));
            self.provision(claim, owner, state);
        }
        for database in state.all("Database") {
            let owner = reference_to(database, database["apiVersion"].as_str().unwrap());
            self.provision(claim("disk"), Some(owner), state);
        }
    }

    fn provision(&self, claim: Value, owner: Option<Value>, state: &State) {
        let mut claim = labelled(claim, LABEL, &self.id);
        claim["metadata"]["ownerReferences"] = json!(owner.map(|owner| [owner]));
        match state.find(CLAIM, name_of(&claim)) {
            None => self.create_if_absent(&claim),
            Some(live) if live["metadata"]["ownerReferences"].is_null() => {
                self.edit(live, "controller", json!({"metadata": claim["metadata"]}));
            }
            Some(_) => {}
        }
    }

    pub fn others_write(&self) {
        let state = self.state();
        let value = BASE64_STANDARD.encode(format!("{PLANTED}-only-copy"));
        for (kind, name) in [("Secret", "login"), ("ConfigMap", "settings")] {
            let Some(object) = state.find(kind, name) else {
                continue;
            };
            let value = if kind == "Secret" {
                &value
            } else {
                "only-copy"
            };
            self.edit(
                object,
                "vault-sync",
                json!({"data": {"theirsToken": value}}),
            );
            // After Helm, this manager is a person. After kubectl, it would be the earlier deployer.
            let is_helms =
                object["metadata"]["annotations"]["meta.helm.sh/release-name"].is_string();
            let person = if is_helms && kind == "Secret" {
                "kubectl-client-side-apply"
            } else {
                "kubectl-patch"
            };
            self.edit(object, person, json!({"data": {BY_HAND: value}}));
        }
        for set in state
            .all("StatefulSet")
            .filter(|set| name_of(set) != "store")
        {
            self.edit(
                set,
                "backup-operator",
                json!({"metadata": {"annotations": {"theirsSchedule": "daily"}}}),
            );
        }
        for database in state.all("Database") {
            self.edit(
                database,
                "operator",
                json!({"spec": {"theirsPinned": "16.2"}}),
            );
            self.default_a_field(database);
        }
        if let Some(widget) = state.find("Widget", "ours") {
            self.edit(
                widget,
                "operator",
                json!({"spec": {"theirsBackup": "s3://ours"}}),
            );
            let mut theirs = custom(&self.widgets, "Widget", THEIRS);
            theirs["spec"]["theirsBackup"] = json!("s3://theirs");
            self.create_if_absent(&theirs);
        }
        if state.find("ConfigMap", "mounted").is_some() {
            let container = json!({"name": "main", "image": "image:1", "envFrom": [{"configMapRef": {"name": "mounted"}}]});
            self.create_if_absent(&json!({"kind": "Pod", "metadata": {"name": THEIRS}, "spec": {"containers": [container]}}));
        }
    }

    /// Leaves a field that no manager owns, as a mutating webhook does on an apply.
    fn default_a_field(&self, object: &Value) {
        let patch = json!({"spec": {"theirsDiskId": "generated"}});
        let Some(stored) = self.edit(object, "webhook", patch) else {
            return;
        };
        let mut managers = stored["metadata"]["managedFields"]
            .as_array()
            .unwrap()
            .clone();
        managers.retain(|entry| entry["manager"] != "webhook");
        self.edit(
            object,
            "webhook",
            json!({"metadata": {"managedFields": managers}}),
        );
    }

    pub fn mark_claims(&self, key: &str, value: &str) {
        let patch = json!({"metadata": {"annotations": {key: value, MARKED: "true"}}});
        // On a member, `--revert-edits` would remove the mark.
        for claim in self
            .state()
            .lasting_claims()
            .filter(|claim| name_of(claim) != "files")
        {
            self.edit(claim, "kubectl-annotate", patch.clone());
        }
    }

    fn create_if_absent(&self, object: &Value) {
        let collection = self.collection(object["kind"].as_str().unwrap());
        eventually("a create", || {
            let response = self.cluster.request("POST", &collection, object);
            if response.is_ok() || response.status == 409 {
                Ok(())
            } else {
                Err(response)
            }
        });
    }

    /// The stored object, or `None` if it has gone meanwhile.
    fn edit(&self, object: &Value, manager: &str, patch: Value) -> Option<Value> {
        let collection = self.collection(object["kind"].as_str().unwrap());
        let path = format!("{collection}/{}?fieldManager={manager}", name_of(object));
        let response = self.cluster.request("PATCH", &path, &patch);
        (response.status != 404).then(|| response.ok())
    }
}

fn reference_to(owner: &Value, api_version: &str) -> Value {
    json!({
        "apiVersion": api_version,
        "kind": owner["kind"],
        "name": name_of(owner),
        "uid": owner["metadata"]["uid"],
        "controller": true,
        "blockOwnerDeletion": true,
    })
}
