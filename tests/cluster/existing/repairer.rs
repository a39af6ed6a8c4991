//! `audit -A --fix --watch`, as a process beside the cluster, with the rights that it is deployed with.

use std::sync::{Mutex, mpsc};
use std::time::{Duration, Instant};

use futures::{StreamExt, stream};

use super::{await_pods, pods, scene::*};
use crate::support::{objects::*, *};

fn switched_cluster() -> (Cluster, Server) {
    let cluster = Cluster::start();
    cluster.install("--fail-open");
    let server = cluster.serve("");
    cluster.await_tagging();
    cluster.earmark("bind cluster --auto").ok();
    (cluster, server)
}

fn await_id(cluster: &Cluster, ns: &str, object: &Value, id: &str) {
    eventually(name_of(object), || {
        let held = id_now(cluster, ns, object);
        (held.as_deref() == Some(id)).then_some(()).ok_or(held)
    });
}

fn await_pod_id(cluster: &Cluster, ns: &str, id: &str) -> Value {
    eventually("the Pod's ID", || {
        (pods(cluster, ns).pop()).filter(|pod| id_of(pod) == Some(id))
    })
}

#[test]
fn gaps_and_changes_of_hands_are_mended_and_nothing_else_is_touched() {
    let (cluster, server) = switched_cluster();
    let [ns, bound, operator] = ["shop", "bound", "operator"].map(|name| cluster.namespace(name));
    server.stop();
    let web = make(
        &cluster,
        &ns,
        &released(workload("Deployment", "web"), "old", &ns),
    );
    let pod = await_pods(&cluster, &ns, 1).remove(0);
    make(&cluster, &ns, &config_map("nobodys"));
    let given = make(
        &cluster,
        &bound,
        &labelled(config_map("given"), LABEL, "mine"),
    );
    let plain = make(&cluster, &bound, &config_map("plain"));
    let kinds = cluster.namespace("kinds");
    let each_kind = cases().join("one-of-each-kind.yaml");
    let on_each_kind = |verb: &str| {
        cluster
            .kubectl(format!("{verb} -n {kinds} -f"))
            .arg(&each_kind)
    };
    on_each_kind("create").ok();
    on_each_kind("label kluctl.io/discriminator=kinds").ok();
    let repairer = cluster.repair();
    await_pod_id(&cluster, &ns, &format!("old.{ns}"));
    // The fence compares whole objects, and the API server changes some kinds in any update.
    eventually("each kind to get through the fence", || {
        let stored = on_each_kind("get -o json").json();
        let stored = stored["items"].as_array().unwrap().iter();
        let left = stored.filter(|object| id_of(object) != Some("kinds"));
        let left: Vec<_> = left.map(|object| object["kind"].clone()).collect();
        left.is_empty().then_some(()).ok_or(left)
    });

    // A binding, a kind and its objects come while the repairer runs, and the webhook does not.
    let binding = labelled(json!({}), "earmark.dev/bind", "tenant");
    cluster.patch(&path("v1", "namespaces", "", &bound), &binding);
    define(&cluster, "Cache", "operators.test");
    let cache = released(custom(CACHES, "Cache", "c"), "db", &operator);
    let cache = make(&cluster, &operator, &cache);
    make(
        &cluster,
        &operator,
        &owned(workload("StatefulSet", "c"), &cache, true),
    );
    await_id(&cluster, &bound, &plain, "tenant");
    await_pod_id(&cluster, &operator, &format!("db.{operator}"));
    assert_eq!(id_now(&cluster, &operator, &cache), None);
    assert_eq!(id_now(&cluster, &bound, &given).as_deref(), Some("mine"));

    let _server = cluster.serve("");
    cluster.await_tagging();
    let at = path_of(&web, &ns, "web");
    cluster.patch(&at, &released(json!({}), "new", &ns));
    let after = await_pod_id(&cluster, &ns, &format!("new.{ns}"));
    assert_eq!(name_of(&after), name_of(&pod));
    assert_eq!(cluster.get(&at)["spec"], web["spec"]);
    let share = |state| {
        let labels = [format!("namespace=\"{ns}\""), format!("state=\"{state}\"")];
        repairer.metric("earmark_objects", &[&labels[0], &labels[1]])
    };
    assert_eq!(share("unattributed"), 1.0);
    for gauge in [
        "repairer_heartbeat_timestamp_seconds",
        "attributed_share_peak",
    ] {
        assert!(
            repairer.metric(&format!("earmark_{gauge}"), &[]) > 0.0,
            "{gauge}"
        );
    }

    // Something takes a label off again and again.
    let fought = make(&cluster, &ns, &released(config_map("fought"), "new", &ns));
    let strip = path_of(&fought, &ns, "fought") + "?fieldManager=earmark-move";
    eventually("the repairer to give up", || {
        cluster.patch(&strip, &json!({"metadata": {"labels": {LABEL: null}}}));
        repairer.metric("earmark_repairs_total", &["given_up"]) == 1.0
    });
    repairer.stop().ok().stderr_has("fought is left alone");

    // Once auto mode and the binding have ended, one command takes every label off.
    cluster
        .earmark("release -A")
        .code(2)
        .stderr_has("unbind namespace");
    cluster.earmark("uninstall").ok();
    let role = custom("rbac.authorization.k8s.io/v1", "ClusterRole", "reader");
    let role = make(&cluster, "", &labelled(role, LABEL, "mine"));
    cluster
        .earmark("release mine -A")
        .ok()
        .stdout_has("2 released");
    assert_eq!(id_now(&cluster, "", &role), None);
    cluster.earmark("release -A").ok();
    cluster.earmark("list -A").ok().stderr_has("no instances");
}

#[test]
fn a_list_that_gets_no_answer_is_sent_again() {
    const STALLED: &str = "/api/v1/limitranges";
    let (release, released) = mpsc::channel::<()>();
    let released = Mutex::new(Some(released));
    let relay = HttpRelay::start(Cluster::plain(), move |request| {
        if request.path == STALLED {
            let first = released.lock().unwrap().take();
            first.map(|released| released.recv());
        }
        // The cluster is shared, so it sees no object and changes none.
        if request.is_write() || request.query.contains("limit=") {
            Action::Answer(403, None)
        } else {
            Action::Pass
        }
    });
    let command = "audit -A --fix --watch --request-timeout 5s";
    let repairer = relay.earmark(command).spawn();
    eventually("a second list", || {
        let requests = relay.requests().into_iter();
        requests.filter(|own| own.path == STALLED).count() > 1
    });
    drop(release);
    let log = repairer.stderr();
    assert!(
        log.contains("LimitRange: the API server did not answer"),
        "{log}"
    );
}

#[test]
fn creates_across_six_kills_of_the_server_all_end_with_their_id() {
    const ROUNDS: usize = 6;
    const CREATES: usize = 4000;
    let (cluster, mut server) = switched_cluster();
    let ns = cluster.namespace("load");
    let repairer = cluster.repair();
    let collection = path("v1", "configmaps", &ns, "");
    let create = |number: usize| {
        let body = released(config_map(&format!("c{number}")), "shop", &ns).to_string();
        (cluster.https).fetch(cluster.prepare("POST", &collection, "application/json", body))
    };
    let send = |numbers: &[usize]| {
        let answers = stream::iter(numbers.iter().copied())
            .map(create)
            .buffer_unordered(16);
        for answer in runtime().block_on(answers.collect::<Vec<_>>()) {
            assert!(answer.unwrap().is_ok());
        }
    };
    let numbers: Vec<_> = (0..CREATES).collect();
    for round in numbers.chunks(CREATES.div_ceil(ROUNDS)) {
        let (before, during) = round.split_at(round.len() * 3 / 4);
        send(before);
        drop(server);
        send(during);
        server = cluster.serve("");
    }
    let last = Instant::now();
    let others = format!("{collection}?labelSelector={LABEL}!%3Dshop.{ns}");
    eventually("every ID", || {
        let left = cluster.list(&others);
        left.iter().all(|own| name_of(own) == "kube-root-ca.crt")
    });
    assert!(
        last.elapsed() < Duration::from_secs(60),
        "{:?}",
        last.elapsed()
    );
    eprintln!(
        "all had their ID {:?} after the last create",
        last.elapsed()
    );
    let mended = || repairer.metric("earmark_repairs_total", &["labelled"]);
    eventually("the count", || mended() >= (CREATES / 4) as f64);
}
