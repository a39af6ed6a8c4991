//! `--from-helm`.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex, mpsc};

use super::*;

const TAKE: &str = "--from-helm shop --set old=false";

fn release_secrets(shop: &Shop) -> Vec<Value> {
    (shop.user).list(&(shop.path("secrets", "") + "?labelSelector=name=shop"))
}

#[test]
fn a_release_is_taken_over_as_an_upgrade_and_helm_is_disarmed() {
    let cluster = Cluster::plain();
    for helm in HELMS {
        let shop = Shop::new(cluster, helm);
        shop.helm_upgrade("--set lateHook=seed").ok();
        shop.helm_upgrade("--set volume=true").ok();
        shop.helm("test shop").ok();
        let (pods, password, secrets) = (shop.pods(), shop.password(), release_secrets(&shop));

        let diff = shop.untouched_by(shop.with_chart("diff", TAKE)).code(1);
        diff.stdout_has("/old (pruned)")
            .stdout_has("pre-upgrade hook");
        let preview = shop.untouched_by(shop.apply(TAKE).arg("--dry-run")).ok();
        for report in [preview.json(), shop.apply(TAKE).json()] {
            assert_eq!(hooks(&report), ["pre-upgrade"]);
            assert_eq!(entry(&report, "ConfigMap/old")["action"], "pruned");
            assert_eq!(entry(&report, "PersistentVolumeClaim")["action"], "kept");
        }
        assert!(!shop.has("configmaps", "old") && shop.settings()["old"].is_null());
        assert_eq!(shop.settings()["release"], "shop");
        assert_eq!(shop.password(), password);
        assert_eq!(uids(&shop.pods()), uids(&pods));
        assert_eq!(id_of(&shop.pods()[0]), Some("app"));
        assert_eq!(shop.outcomes(), "succeeded succeeded succeeded");
        shop.with_chart("diff", "--set old=false").ok();

        assert!(!shop.is_listed_by_helm());
        shop.helm("uninstall shop").fails();
        let data = |all: &[Value]| Vec::from_iter(all.iter().map(|one| one["data"].clone()));
        assert_eq!(data(&release_secrets(&shop)), data(&secrets));
        assert!(
            hooks(&shop.apply(TAKE).json()).is_empty(),
            "the flag may stay"
        );

        shop.earmark("rollback", "").ok();
        assert!(shop.has("configmaps", "old") && shop.settings()["old"] == "yes");
        assert_eq!(uids(&shop.pods()), uids(&pods));
        // Helm's hooks are in nobody's way, not even that of an earlier revision.
        shop.earmark("test", "").ok();
        shop.apply("--set lateHook=seed").ok();
        let deleted = shop.earmark("delete", "--yes --labelled --volumes").ok();
        deleted
            .stderr_has("sh.helm.release.v1.shop.v2")
            .stderr_has("earmark.dev/retired-by=app");
        assert_eq!(objects_of(cluster, &shop.ns), Default::default());
        assert_eq!(release_secrets(&shop).len(), 2);
    }
}

#[test]
fn what_auto_mode_labelled_moves_to_the_id() {
    let cluster = Cluster::tagging();
    let shop = Shop::new(cluster, "helm");
    cluster
        .earmark(["bind", "namespace", &shop.ns, "--auto"])
        .ok();
    shop.helm_upgrade("--set clusterRole=true").ok();
    let (auto_id, pods) = (format!("shop.{}", shop.ns), shop.pods());
    let roles = path("rbac.authorization.k8s.io/v1", "clusterroles", "", "");
    let stray = json!({"metadata": {"name": unique("stray"), "labels": {LABEL: auto_id}}});
    cluster.create(&roles, &stray);
    let role = |name: &str| cluster.get(&format!("{roles}/{name}"));
    assert_eq!(id_of(&pods[0]), Some(&*auto_id));
    assert_eq!(id_of(&role(&shop.ns)), Some(&*auto_id));

    let flags = "--from-helm shop --set clusterRole=true,old=false";
    shop.with_chart("diff", flags).code(1);
    let output = shop.apply(flags).ok();
    assert!(!output.stderr.contains("warning"), "{output}");
    assert_eq!(uids(&shop.pods()), uids(&pods));
    for object in [&shop.pods()[0], &role(&shop.ns), &role(name_of(&stray))] {
        assert_eq!(id_of(object), Some("app"), "{}", name_of(object));
    }
    let left = format!(
        "get all,cm,secret -n {} -l {LABEL}={auto_id} -o name",
        shop.ns
    );
    assert_eq!(cluster.kubectl(left).ok().stdout, "");
    assert_eq!(id_of(&release_secrets(&shop)[0]), None);

    cluster.delete(&shop.path("pods", name_of(&pods[0])));
    let next = eventually("a new Pod", || {
        (shop.pods().into_iter()).find(|pod| name_of(pod) != name_of(&pods[0]))
    });
    assert_eq!(id_of(&next), Some("app"));
}

#[test]
fn after_a_failure_helm_still_has_the_release() {
    let cluster = Cluster::plain();
    let shop = Shop::new(cluster, "helm");
    shop.helm_upgrade("").ok();
    let _kubelet = cluster.kubelet(&shop.ns, PodState::Ready);
    let more = format!(
        "--set-json=more={}",
        refused_late(&objects::config_map("late"))
    );
    let failed = shop.apply(TAKE).arg(more).arg("--rollback-on-failure");
    failed.code(1).stderr_has("Helm still has the release");
    assert!(shop.is_listed_by_helm() && shop.has("configmaps", "old"));
    assert_eq!(shop.outcomes(), "succeeded failed succeeded");

    assert_eq!(hooks(&shop.apply(TAKE).json()), ["pre-upgrade"]);
    assert!(!shop.is_listed_by_helm() && !shop.has("configmaps", "old"));
    assert_eq!(shop.outcomes(), "succeeded failed succeeded succeeded");
}

/// One takeover is killed again and again, each time one write further than it had come.
#[test]
fn it_can_be_run_again_after_a_kill() {
    let cluster = Cluster::plain();
    let shop = Shop::new(cluster, "helm");
    shop.helm_upgrade("").ok();
    shop.helm_upgrade("").ok();
    let (pods, password) = (shop.pods(), shop.password());
    let kill_points = [
        ("/secrets/earmark-", 0),
        ("/configmaps/earmark-", 0),
        ("/deployments/web", 0),
        ("/configmaps/pre-upgrade", 1),
        ("/configmaps/old", 0),
        ("/replicasets/", 0),
        ("/secrets/sh.helm.release", 0),
    ];
    for (part, skipped) in kill_points {
        let ((reach, reached), (resume, resumed)) = (mpsc::channel(), mpsc::channel::<()>());
        let (count, resumed) = (AtomicUsize::new(0), Arc::new(Mutex::new(resumed)));
        let relay = HttpRelay::start(cluster, move |request| {
            let is_chosen = request.is_write() && request.path.contains(part);
            if !is_chosen || count.fetch_add(1, SeqCst) != skipped {
                return Action::Pass;
            }
            let (reach, resumed) = (reach.clone(), resumed.clone());
            Action::Then(Box::new(move || {
                let _ = reach.send(());
                let _ = resumed.lock().unwrap().recv();
            }))
        });
        let relayed = Shop {
            user: &relay,
            ..shop.clone()
        };
        let run = relayed.apply(TAKE).spawn();
        eventually(part, || {
            assert!(!run.has_ended(), "before {part}: {}", run.stderr());
            reached.try_recv()
        });
        drop((run, resume));
        let leases = path("coordination.k8s.io/v1", "leases", &shop.ns, "");
        cluster.delete(&leases);
        assert!(shop.is_listed_by_helm(), "{part}");
    }
    shop.apply(TAKE).ok();
    assert!(!shop.is_listed_by_helm() && !shop.has("configmaps", "old"));
    assert!(shop.settings()["old"].is_null());
    assert_eq!(
        (shop.password(), uids(&shop.pods())),
        (password, uids(&pods))
    );
    assert_eq!(id_of(&shop.pods()[0]), Some("app"));
    shop.earmark("rollback", "1").ok();
    assert!(shop.has("configmaps", "old"));
}

#[test]
fn a_key_that_someone_added_survives() {
    let cluster = Cluster::plain();
    for (helm, flag) in [
        ("helm", TAKE),
        ("helm3", TAKE),
        ("helm", "--adopt --release shop"),
    ] {
        let shop = Shop::new(cluster, helm);
        shop.helm_upgrade("").ok();
        let added = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "password"}, "data": {"licence": "YQ=="}});
        let by_hand = cluster.kubectl(format!("apply -n {} -f -", shop.ns));
        by_hand.stdin(added.to_string()).ok();
        let diff = shop.with_chart("diff", flag).code(1);
        assert!(!diff.stdout.contains("-  licence"), "{diff}");
        shop.apply(flag).ok();
        assert_eq!(shop.password()["licence"], "YQ==");
    }
}

#[test]
fn helms_revisions_come_along_with_their_numbers_and_values() {
    let shop = Shop::new(Cluster::plain(), "helm");
    for greeting in ["first", "second", "good", "bad"] {
        shop.helm_upgrade("--history-max 3 --set")
            .arg(format!("greeting={greeting}"))
            .ok();
    }
    shop.apply("--from-helm shop --history 3").ok();
    assert_eq!(shop.settings()["greeting"], "bad");
    let history = shop.earmark("history", "-o json").json();
    let numbers: Vec<_> = history["revisions"]
        .as_array()
        .unwrap()
        .iter()
        .map(|one| &one["revision"])
        .collect();
    assert_eq!(numbers, [3, 4, 5]);
    shop.earmark("rollback", "3").ok();
    shop.apply("").ok();
    assert_eq!(shop.settings()["greeting"], "good");

    // Helm has trimmed the Secret of its first revision, which would have been in an install's way.
    shop.helm_upgrade("").fails().stderr_has("already exists");
    assert_eq!(shop.settings()["greeting"], "good");
}

#[test]
fn a_field_that_helm_3_let_pass_stops_a_takeover_but_no_rollback() {
    let shop = Shop::new(Cluster::plain(), "helm3");
    let more = |extra: Value, value: &str| {
        let mut object = objects::config_map("more");
        json_patch::merge(&mut object, &json!({"data": {"a": value}}));
        json_patch::merge(&mut object, &extra);
        format!("--set-json=more={object}")
    };
    let stored = || shop.user.get(&shop.path("configmaps", "more"))["data"]["a"].take();
    let misspelt = || json!({"imutable": true});
    shop.helm_upgrade("").arg(more(misspelt(), "1")).ok();
    let refused = shop.apply("--from-helm shop").arg(more(misspelt(), "2"));
    shop.untouched_by(refused).code(2).stderr_has("imutable");
    shop.apply("--from-helm shop")
        .arg(more(json!({}), "2"))
        .ok();
    assert_eq!(stored(), "2");
    shop.earmark("rollback", "").ok();
    assert_eq!(stored(), "1");
}

#[test]
fn the_fields_of_a_release_go_whichever_program_ran_helm() {
    let cluster = Cluster::plain();
    for (helm, name) in [
        ("helm3", "terraform-provider-helm_v2.17.0_x5"),
        ("helm", "deployer"),
    ] {
        let shop = Shop::new(cluster, helm);
        shop.helm_upgrade("").ok();
        // Helm's library takes the name of the program that it is in.
        let settings = shop.path("configmaps", "settings");
        let mut fields = cluster.get(&settings)["metadata"]["managedFields"].take();
        fields[0]["manager"] = name.into();
        let live = cluster.patch(&settings, &json!({"metadata": {"managedFields": fields}}));
        assert_eq!(live["metadata"]["managedFields"][0]["manager"], name);
        shop.apply("--from-helm shop").ok();
        shop.apply("--set old=false").ok();
        assert!(shop.settings()["old"].is_null(), "{name}");
    }
}

/// Runs the commands of the page, for an instance that Helm had and for one that it never had.
#[test]
fn there_is_a_way_back_to_helm() {
    let cluster = Cluster::plain();
    let page = std::fs::read_to_string(root().join("docs/helm.md")).unwrap();
    let section = page.split_once("## Go back to Helm").unwrap().1;
    let recipe = section
        .split("```")
        .nth(1)
        .unwrap()
        .trim_start_matches("sh");
    for (helm, was_helms) in [
        ("helm", true),
        ("helm", false),
        ("helm3", true),
        ("helm3", false),
    ] {
        let shop = Shop::new(cluster, helm);
        let apply = || {
            cluster
                .earmark(["apply", "shop", "-n", &shop.ns, "--chart"])
                .arg(&shop.chart)
        };
        if was_helms {
            shop.helm_upgrade("").ok();
        }
        apply()
            .args(if was_helms { "--from-helm shop" } else { "" })
            .ok();
        let (pods, password) = (shop.pods(), shop.password());

        let folder = cluster.folder();
        std::os::unix::fs::symlink(&shop.chart, folder.join("chart")).unwrap();
        let mut script = recipe.replace("-n shop", &format!("-n {}", shop.ns));
        if helm == "helm3" {
            script = script.replace(" --server-side=false", "");
        }
        let programs = [shop.helm.clone(), tool("kubectl"), EARMARK.into()];
        let search = std::env::join_paths(programs.iter().map(|program| program.parent().unwrap()));
        let bash = cluster.command("/bin/bash").arg("-e").current_dir(&folder);
        bash.env("PATH", search.unwrap()).stdin(script).ok();
        assert_eq!(
            (shop.password(), uids(&shop.pods())),
            (password, uids(&pods))
        );

        shop.helm_upgrade("--set old=false,image=example.test/busybox:2")
            .ok();
        assert!(
            shop.settings()["old"].is_null() && !shop.has("configmaps", "old"),
            "{helm}"
        );
        let web = cluster.get(&path("apps/v1", "deployments", &shop.ns, "web"));
        assert_eq!(
            web["spec"]["template"]["spec"]["containers"][0]["image"],
            "example.test/busybox:2"
        );

        apply().args("--from-helm shop --set greeting=again").ok();
        assert!(!shop.is_listed_by_helm() && shop.settings()["greeting"] == "again");
    }
}

/// Rewrites the release's one revision, as whoever may write its Secret can.
fn forge_release(shop: &Shop, edit: impl FnOnce(&mut Value)) {
    use base64::prelude::{BASE64_STANDARD as BASE64, Engine};
    use flate2::{Compression, read::GzDecoder, write::GzEncoder};

    let secret = release_secrets(shop).remove(0);
    let text = BASE64.decode(secret["data"]["release"].as_str().unwrap());
    let packed = BASE64.decode(text.unwrap()).unwrap();
    let mut release = serde_json::from_reader(GzDecoder::new(&packed[..])).unwrap();
    edit(&mut release);
    let mut packed = GzEncoder::new(Vec::new(), Compression::fast());
    serde_json::to_writer(&mut packed, &release).unwrap();
    let patch = json!({"stringData": {"release": BASE64.encode(packed.finish().unwrap())}});
    shop.user
        .patch(&shop.path("secrets", name_of(&secret)), &patch);
}

#[test]
fn a_forged_release_gives_a_takeover_nothing_that_lacks_its_marks() {
    let cluster = Cluster::plain();
    let settings = "{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}}";
    let shop = Shop::of(cluster, "helm", &[("templates/settings.yaml", settings)]);
    shop.helm_upgrade("").ok();
    let far = cluster.namespace("far");
    let quota = json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "quota"}});
    let mut data = objects::claim("data");
    data["metadata"]["namespace"] = far.as_str().into();
    cluster.create(&shop.path("resourcequotas", ""), &quota);
    cluster.create(&path("v1", "persistentvolumeclaims", &far, ""), &data);

    forge_release(&shop, |release| release["namespace"] = far.as_str().into());
    let refusal = shop.untouched_by(shop.apply("--from-helm shop"));
    refusal.code(2).stderr_has("installed in the namespace");

    forge_release(&shop, |release| {
        release["namespace"] = shop.ns.as_str().into();
        release["manifest"] = format!("{settings}\n---\n{quota}\n---\n{data}\n").into();
    });
    shop.apply("--from-helm shop --volumes").ok();
    shop.earmark("rollback", "1").code(1);
    shop.earmark("delete", "--yes --volumes").ok();
    assert!(!shop.has("configmaps", "settings"));
    let data = path("v1", "persistentvolumeclaims", &far, "data");
    for theirs in [shop.path("resourcequotas", "quota"), data] {
        let metadata = cluster.get(&theirs)["metadata"].take();
        assert!(metadata["deletionTimestamp"].is_null(), "{metadata}");
        assert!(metadata["labels"].is_null(), "{metadata}");
    }
}

#[test]
fn a_takeover_takes_no_key_and_no_privileged_hook_on_the_stored_releases_word() {
    let cluster = Cluster::plain();
    let far = cluster.namespace("far");
    let hook = "name: theirs, annotations: {helm.sh/hook: post-rollback}";
    let theirs =
        json!({"metadata": {"name": "theirs", "annotations": {"helm.sh/hook": "pre-install"}}});
    cluster.create(&path("v1", "configmaps", &far, ""), &theirs);
    let shop = Shop::of(
        cluster,
        "helm",
        &[
            (
                "templates/a.yaml",
                &template("name: settings", "own: a, dropped: b"),
            ),
            (
                "templates/b.yaml",
                &template(&format!("{hook}, namespace: {far}"), ""),
            ),
        ],
    );
    shop.helm_upgrade("").ok();
    let flux = format!(
        "apply -n {} --server-side --field-manager kustomize-controller -f -",
        shop.ns
    );
    cluster
        .kubectl(flux)
        .stdin(template("name: settings", "added: c"))
        .ok();

    shop.write(&[
        ("templates/a.yaml", &template("name: settings", "own: a")),
        ("templates/b.yaml", ""),
    ]);
    shop.apply("--from-helm shop").ok();
    assert_eq!(shop.settings(), json!({"own": "a", "added": "c"}));
    shop.earmark("delete", "--yes").ok();
    assert!(
        cluster
            .find(&path("v1", "configmaps", &far, "theirs"))
            .is_some()
    );
}
