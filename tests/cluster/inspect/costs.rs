//! What `status` and a wait ask of the API server, and what they do without it.

use std::time::Duration;

use super::{apply, await_pod};
use crate::support::{objects::*, *};

#[test]
fn a_wait_of_20_seconds_asks_at_most_three_times_what_one_status_does() {
    let cluster = Cluster::plain();
    let ns = cluster.namespace("thrifty");
    let mut objects = vec![job("once"), claim("data"), config_map("gone")];
    for (n, kind) in ["Deployment", "Deployment", "StatefulSet"]
        .repeat(4)
        .into_iter()
        .enumerate()
    {
        objects.extend([
            workload(kind, &format!("web-{n}")),
            service(&format!("web-{n}")),
        ]);
    }
    apply(cluster, "thrifty", &ns, &objects).ok();
    cluster.delete(&path("v1", "configmaps", &ns, "gone"));
    let requests = |flags: &str, code| {
        let relay = HttpRelay::start(cluster, |_| Action::Pass);
        relay
            .earmark(format!("status thrifty -n {ns} {flags}"))
            .code(code);
        relay.requests().len()
    };
    let (once, waiting) = (requests("", 0), requests("--wait --timeout 20s", 1));
    println!("{once} requests, and {waiting} in a wait");
    assert!(waiting <= 3 * once, "{waiting} against {once}");
}

#[test]
fn a_wait_outlasts_an_api_server_that_is_away_for_20_seconds() {
    let cluster = Cluster::start();
    let (ns, editor) = (cluster.namespace("away"), cluster.token_user());
    cluster.grant(&editor, "edit", &ns);
    apply(&editor, "away", &ns, &[workload("Deployment", "web")]).ok();
    let pod = await_pod(&cluster, &ns);
    cluster.set_pod(&pod, PodState::Waiting("ImagePullBackOff"));
    let wait = editor.earmark(format!("status away -n {ns} --wait --timeout 1h"));
    let wait = wait.spawn();
    eventually("the wait", || wait.stderr().contains("ImagePullBackOff"));

    cluster.stop_api_server();
    std::thread::sleep(Duration::from_secs(20));
    cluster.start_api_server();
    assert!(!wait.has_ended(), "{}", wait.stderr());
    cluster.set_pod(&pod, PodState::Ready);
    wait.wait().ok().stdout_has("1/1 available");
}

#[test]
fn costs_follow_the_instance_in_a_namespace_of_5000_large_secrets() {
    let cluster = Cluster::start_with(Options {
        audit: false,
        ..Options::default()
    });
    let ns = cluster.namespace("crowded");
    cluster.pause_controllers();
    let secrets = path("v1", "secrets", &ns, "");
    std::thread::scope(|scope| {
        for lane in 0..4 {
            let (cluster, secrets) = (&cluster, &secrets);
            scope.spawn(move || {
                let annotations = json!({"bulk": "x".repeat(27_000)});
                for n in 0..1250 {
                    let metadata =
                        json!({"name": format!("other-{lane}-{n}"), "annotations": annotations});
                    cluster.create(secrets, &json!({"metadata": metadata}));
                }
            });
        }
    });
    let never = json!({"earmark.dev/ready-when": "jsonpath={.data.never}"});
    let own: Vec<_> = (0..5)
        .map(|n| json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": format!("own-{n}"), "annotations": never}}))
        .collect();
    apply(&cluster, "crowded", &ns, &own).ok();

    // The kernel counts the memory and the relay the bytes. Both kinds of wait poll all five.
    let relay = TcpRelay::start(&[cluster.api_address()]);
    let user = cluster.via(&relay.url(), &cluster.ca);
    let check = |what: &str, args: &str, input: String, code| {
        let (before, report) = (relay.bytes_answered(), cluster.file("time", ""));
        let timed = user
            .command(tool("time"))
            .args("--quiet --format %M --output")
            .arg(&report);
        let args = format!("{what} crowded -n {ns} {args}");
        timed.arg(EARMARK).args(&args).stdin(input).code(code);
        let peak: usize = std::fs::read_to_string(report)
            .unwrap()
            .trim()
            .parse()
            .unwrap();
        let bytes = relay.bytes_answered() - before;
        println!("{args}: {bytes} bytes, {peak} KiB");
        assert!(
            bytes < 2_000_000 && peak << 10 < 64_000_000,
            "{args}: {bytes} bytes, {peak} KiB"
        );
    };
    check("status", "--wait --timeout 5s", String::new(), 1);
    check("apply", "-f - --wait --timeout 5s", manifest(&own), 1);
    for secret in &own {
        cluster.delete(&format!("{secrets}/{}", name_of(secret)));
    }
    check("status", "", String::new(), 0);
}
