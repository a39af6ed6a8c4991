//! Whoever has the `edit` role can write a record or a revision, and an administrator then runs it.

use base64::{Engine, engine::general_purpose::STANDARD as BASE64};

use super::hooks::hook;
use super::scenes::*;
use super::*;

fn packed(text: &str) -> Vec<u8> {
    use std::io::Write;
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::best());
    gzip.write_all(text.as_bytes()).unwrap();
    gzip.finish().unwrap()
}

impl Instance<'_> {
    fn forge_record(&self, patch: Value) {
        self.store_record(&with(&self.record(), patch).to_string());
    }

    fn store_record(&self, text: &str) {
        let bytes = packed(text);
        let digest = ring::digest::digest(&ring::digest::SHA256, &bytes);
        let digest: String = digest.as_ref()[..8]
            .iter()
            .map(|byte| format!("{byte:02x}"))
            .collect();
        let patch = json!({"data": {"digest": digest}, "binaryData": {"record.json.gz": BASE64.encode(bytes)}});
        self.user.patch(
            &path("v1", "configmaps", &self.ns, name_of(&self.records()[0])),
            &patch,
        );
    }

    /// Creates a PVC with this instance's label. Returns it, and an entry of `claimSets` that matches it.
    fn anothers_claim_in(&self, far: &str) -> (Value, Value) {
        let labels = json!({"metadata": {"labels": {"app": "pg", LABEL: self.id}}});
        let data = with(&in_namespace(&claim("data-pg-0"), far), labels);
        self.create_by_hand(&data);
        let set =
            json!({"namespace": far, "set": "pg", "templates": ["data"], "labels": {"app": "pg"}});
        (data, set)
    }

    fn forge_first_revision(&self, manifests: &[Value]) {
        let name = format!("{}-r1-1", name_of(&self.records()[0]));
        let piece = BASE64.encode(packed(&json!({"manifests": manifests}).to_string()));
        self.user.patch(
            &path("v1", "secrets", &self.ns, &name),
            &json!({"data": {"revision.json.gz": piece}}),
        );
    }
}

fn role(name: &str) -> Value {
    object("rbac.authorization.k8s.io/v1", "Role", name, json!({}))
}

#[test]
fn a_forged_entry_and_hook_take_no_quota() {
    let app = Instance::new(Cluster::plain());
    let quota = object(
        "v1",
        "ResourceQuota",
        "quota",
        json!({"spec": {"hard": {"pods": "1"}}}),
    );
    let uid = app.create_by_hand(&quota)["metadata"]["uid"].take();
    app.apply(&[version(1), hook(&config_map("last"), "pre-delete", "0")])
        .ok();
    app.forge_first_revision(&[hook(&quota, "pre-delete,pre-rollback,test", "0")]);
    let mut entry = app.record()["inventory"][0].take();
    json_patch::merge(
        &mut entry,
        &json!({"kind": "ResourceQuota", "name": "quota", "uid": uid, "hook": true}),
    );
    app.forge_record(json!({"inventory": [entry]}));
    for command in [
        app.command("test").arg("--trust-revision"),
        app.rollback().args("1 --trust-revision"),
        app.delete().arg("--run-hooks"),
    ] {
        command.code(2).stderr_has("does not name the record");
    }
    app.delete().arg("--no-hooks").ok();
    assert_eq!(app.uid_of(&quota), uid);
}

#[test]
fn a_forged_record_reaches_into_no_other_namespace() {
    let cluster = Cluster::plain();
    let app = Instance::new(cluster);
    let (data, set) = app.anothers_claim_in(&cluster.namespace("far"));
    app.apply(&[version(1)]).ok();
    app.forge_record(json!({"claimSets": [set]}));
    app.delete().args("--volumes --labelled").ok();
    assert!(app.is_intact(&data));
}

#[test]
fn a_forged_record_gives_a_prune_and_gc_nothing_more() {
    let cluster = Cluster::plain();
    for is_gc in [false, true] {
        let app = Instance::new(cluster);
        let (data, set) = app.anothers_claim_in(&cluster.namespace("far"));
        let theirs = with(
            &role("theirs"),
            json!({"metadata": {"labels": {LABEL: app.id}}}),
        );
        let uid = app.create_by_hand(&theirs)["metadata"]["uid"].take();
        app.apply(&[role("own")]).args("--ttl 1ms").ok();
        let own = app.record()["inventory"][0].take();
        let forged = with(&own, json!({"name": "theirs", "uid": uid}));
        app.forge_record(json!({"inventory": [own, forged], "claimSets": [set]}));
        let command = match is_gc {
            true => app.gc().arg("--yes"),
            false => app.apply(&[version(1)]),
        };
        let output = command.arg("--volumes").ok();
        assert!(!app.has(&role("own")), "{output}");
        assert!(app.is_intact(&theirs) && app.is_intact(&data), "{output}");
    }
}

#[test]
fn a_real_sets_claim_in_another_namespace_is_found_after_the_set_has_gone() {
    let cluster = Cluster::plain();
    let (app, far) = (Instance::new(cluster), cluster.namespace("far"));
    let data = in_namespace(&claim("data-db-0"), &far);
    app.apply(&[in_namespace(&stateful_set("db"), &far)]).ok();
    eventually("the claim", || app.has(&data));
    assert_kept(&app.delete().json(), &data);
    app.delete().arg("--volumes").ok();
    assert!(!app.has(&data) && app.records().is_empty());
}

#[test]
fn a_rollback_creates_what_was_pruned_and_not_what_was_forged() {
    let app = Instance::new(Cluster::plain());
    let (real, forged) = (role("real"), role("forged"));
    let check = hook(&role("check"), "test", "0");
    app.apply(&[version(1), real.clone(), check.clone()]).ok();
    app.command("test").ok();
    app.apply(&[version(2)]).ok();
    app.rollback().ok();
    assert!(app.has(&real) && app.has(&check));

    app.forge_first_revision(&[version(1), forged.clone()]);
    app.rollback()
        .arg("1")
        .code(2)
        .stderr_has("--trust-revision");
    assert!(!app.has(&forged));
    app.rollback().args("1 --trust-revision").ok();
    assert!(app.has(&forged));
    app.delete().ok();
    assert!(
        app.user
            .list(&path("rbac.authorization.k8s.io/v1", "roles", &app.ns, ""))
            .is_empty()
    );
}

#[test]
fn an_automatic_rollback_creates_nothing_that_was_forged() {
    let app = Instance::new(Cluster::plain());
    app.apply(&[version(1)]).ok();
    app.forge_first_revision(&[version(1), role("forged")]);
    let failed = app
        .apply(&[version(2), never_ready()])
        .arg("--rollback-on-failure");
    failed.code(1).stderr_has("Role");
    assert!(app.live_version() == "1" && !app.has(&role("forged")));
}

#[test]
fn delete_hooks_are_never_skipped_unasked() {
    let cluster = Cluster::plain();
    let app = Instance::new(cluster);
    let bundle = [version(1), hook(&config_map("backup"), "pre-delete", "0")];
    let no_secrets = HttpRelay::start(cluster, |request| {
        if request.path.contains("/secrets") {
            Action::Answer(403, None)
        } else {
            Action::Pass
        }
    });
    for command in [
        app.apply(&bundle).args("--history 0"),
        app.by(&no_secrets).apply(&bundle),
    ] {
        command.code(2).stderr_has("delete hooks");
        assert!(!app.has(&bundle[0]) && app.records().is_empty());
    }
    app.apply(&bundle).args("--ttl 1ms").ok();
    app.by(&no_secrets)
        .delete()
        .code(2)
        .stderr_has("--no-hooks");
    app.gc().arg("--yes").ok().stderr_has("--no-hooks");
    assert!(app.has(&bundle[0]));
    app.gc().args("--yes --no-hooks").ok();
    assert!(!app.has(&bundle[0]));
}

#[test]
fn a_record_that_unpacks_to_far_more_than_its_size_is_refused() {
    let app = Instance::new(Cluster::plain());
    app.apply(&[version(1)]).ok();
    app.forge_record(json!({"createdBy": "x".repeat(4 << 20)}));
    app.command("history")
        .fails()
        .stderr_has("100 times its size");
}

#[test]
fn a_forged_uid_takes_no_claim_and_no_owner_from_one() {
    let cluster = Cluster::plain();
    let far = cluster.namespace("far");
    let [data, owner] = [claim("data"), config_map("owner")].map(|own| in_namespace(&own, &far));
    let other = Instance::new(cluster);
    other.create_by_hand(&data);
    other.create_by_hand(&owner);
    other.give_owner(&data, &owner);
    for named in [&data, &owner] {
        let app = Instance::new(cluster);
        app.apply(&[version(1)]).ok();
        let own = app.record()["inventory"][0].take();
        let forged = with(
            &own,
            json!({"namespace": far, "name": "absent", "uid": app.uid_of(named)}),
        );
        app.forge_record(json!({"inventory": [own, forged]}));
        app.delete().arg("--volumes").ok();
        assert!(app.is_intact(&data) && app.owners_of(&data).len() == 1);
    }
}

#[test]
fn a_pruned_object_comes_back_only_as_it_was() {
    let app = Instance::new(Cluster::plain());
    app.apply(&[version(1), role("real")]).ok();
    app.apply(&[version(2), objects::labelled(role("real"), "chart", "2")])
        .ok();
    app.apply(&[version(3)]).ok();
    app.rollback().arg("1").ok();
    app.apply(&[version(4)]).ok();
    let rules = json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}]);
    app.forge_first_revision(&[version(1), with(&role("real"), json!({"rules": rules}))]);
    app.rollback()
        .arg("1")
        .code(2)
        .stderr_has("--trust-revision");
    assert!(!app.has(&role("real")));
}

#[test]
fn a_record_that_is_nested_without_end_is_refused() {
    let app = Instance::new(Cluster::plain());
    app.apply(&[version(1)]).ok();
    app.store_record(&format!(
        r#"{{"inventory": [{{"a": {}"#,
        "[".repeat(900_000)
    ));
    app.command("history")
        .code(1)
        .stderr_has("deeper or larger");
}
