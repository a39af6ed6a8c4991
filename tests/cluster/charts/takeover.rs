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
        assert_eq!(shop.outcomes(), "succeeded succeeded");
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
        shop.earmark("delete", "--yes --labelled --volumes").ok();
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
    let failed = shop
        .apply(TAKE)
        .args("--set broken=true --rollback-on-failure");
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

/// As docs/helm.md says.
#[test]
fn there_is_a_way_back_to_helm() {
    let cluster = Cluster::plain();
    for (helm, flags) in [("helm", "--force-conflicts"), ("helm3", "")] {
        let shop = Shop::new(cluster, helm);
        shop.helm_upgrade("").ok();
        shop.apply("--from-helm shop --set greeting=ours").ok();
        let (pods, password) = (shop.pods(), shop.password());
        for line in [
            "label secret -l earmark.dev/retired-by=app --overwrite owner=helm earmark.dev/retired-by-",
            "delete configmap,secret -l earmark.dev/record-of=app",
        ] {
            cluster.kubectl(line).args(["-n", &shop.ns]).ok();
        }
        let upgrade = shop.helm_upgrade("--take-ownership --set greeting=back");
        upgrade.args(flags).ok();
        assert_eq!(shop.settings()["greeting"], "back");
        assert_eq!(
            (shop.password(), uids(&shop.pods())),
            (password, uids(&pods))
        );

        shop.apply(TAKE).ok();
        assert!(!shop.is_listed_by_helm() && shop.settings()["old"].is_null());
    }
}
