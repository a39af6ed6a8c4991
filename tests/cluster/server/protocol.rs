//! What the server says on its two ports and in its log.

use std::io::{Read, Write};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, mpsc};

use super::limits::{connect, head};
use super::*;

#[test]
fn a_body_that_is_no_review_gets_a_400_and_the_server_goes_on() {
    let (server, certs) = lone_server();
    let client = client_of(&certs);
    let whole = review_of(config_map("a")).to_string();
    let bodies = [
        &b""[..],
        b"not json",
        b"[]",
        b"{}",
        b"\xff\xfe",
        br#"{"request":{}}"#,
        &whole.as_bytes()[..99],
    ];
    for body in bodies {
        let answer = client.post(&server.url("/mutate"), body).unwrap();
        assert_eq!(answer.status, 400, "{answer:?}");
        assert!(answer.body.contains("AdmissionReview"), "{answer:?}");
        tags(&client, &server).unwrap();
    }
    assert_eq!(client.get(&server.url("/mutate")).unwrap().status, 405);
    assert_eq!(client.get(&server.url("/metrics")).unwrap().status, 404);
    let rejected = server.metric(
        "earmark_rejected_requests_total",
        &[r#"reason="no-review""#],
    );
    assert_eq!(rejected, bodies.len() as f64);
}

#[test]
fn reviews_are_answered_over_http_1_and_2_and_counted_but_not_logged() {
    let (server, certs) = lone_server();
    let log_at_rest = eventually("the last line of the start", || {
        Some(server.log()).filter(|log| log.contains(r#""ready""#))
    });
    let review = review_of(config_map("a")).to_string();
    for version in ["1.1", "2"] {
        let curl = Cmd::new("curl").args(format!(
            "-sS --http{version} --data-binary @- -w %{{http_version}} --cacert"
        ));
        let curl = curl
            .arg(certs.join("ca.crt"))
            .arg(server.url("/mutate?timeout=5s"));
        let answer = curl.stdin(&review).ok();
        answer.stdout_has(r#""patchType":"JSONPatch""#);
        assert!(answer.stdout.ends_with(&format!("}}{version}")), "{answer}");
    }
    let tagged = [r#"decision="tagged""#, r#"source="field-manager""#];
    assert_eq!(server.metric("earmark_decisions_total", &tagged), 2.0);
    assert_eq!(
        server.metric("earmark_review_duration_seconds_count", &[]),
        2.0
    );
    let days_left = (server.metric("earmark_certificate_expiry_timestamp_seconds", &[]) as i64
        - jiff::Timestamp::now().as_second()
        + 600)
        / 86_400;
    assert_eq!(days_left, 365);
    assert!(server.admin("/healthz").unwrap().is_ok());

    assert_eq!(server.log(), log_at_rest);
    for line in log_at_rest.lines() {
        let line: Value = serde_json::from_str(line).unwrap();
        assert!(
            line["timestamp"].is_string() && line["level"] == "INFO",
            "{line}"
        );
    }
}

#[test]
fn it_is_ready_only_once_its_caches_are() {
    let cluster = Cluster::plain();
    let is_held = Arc::new(AtomicBool::new(true));
    let held = is_held.clone();
    let relay = HttpRelay::start(cluster, move |request| {
        let is_cache = request.path == "/api/v1/namespaces";
        if is_cache && held.load(Relaxed) {
            Action::Answer(503, None)
        } else {
            Action::Pass
        }
    });
    let server = Server::spawn(serve_files(&relay, &new_certs(cluster)), free_address());
    let refusal = eventually("all else to be ready", || {
        server
            .admin("/readyz")
            .filter(|answer| answer.body.contains("caches"))
    });
    assert_eq!(refusal.status, 503);
    assert!(server.admin("/healthz").unwrap().is_ok());
    is_held.store(false, Relaxed);
    server.await_ready();
}

#[test]
fn a_look_up_that_hangs_ends_inside_the_requests_timeout() {
    let cluster = Cluster::plain();
    let (release, released) = mpsc::channel::<()>();
    let released = Mutex::new(released);
    let relay = HttpRelay::start(cluster, move |request| {
        if request.path.ends_with("/pods/slow") {
            released.lock().unwrap().recv().ok();
        }
        Action::Pass
    });
    let certs = new_certs(cluster);
    let server = Server::start(serve_files(&relay, &certs), free_address());
    let mut owned = config_map("a");
    owned["metadata"]["ownerReferences"] = json!([{"apiVersion": "v1", "kind": "Pod", "name": "slow", "uid": "1", "controller": true}]);
    let answer = client_of(&certs).post(
        &server.url("/mutate?timeout=2s"),
        review_of(owned).to_string(),
    );
    assert_eq!(answer.unwrap().ok()["response"]["allowed"], true);
    assert!(
        relay
            .requests()
            .iter()
            .any(|request| request.path.ends_with("/pods/slow"))
    );
    assert!(server.metric("earmark_review_duration_seconds_sum", &[]) < 2.0);
    drop(release);
}

#[test]
fn on_sigterm_it_turns_unready_and_finishes_what_it_has_begun() {
    let cluster = Cluster::plain();
    let certs = new_certs(cluster);
    let server = Server::start(serve_files(cluster, &certs), free_address());
    let review = review_of(config_map("a")).to_string();
    let mut stream = connect(&server, &certs);
    let expecting = head(review.len()).replace("\r\n\r\n", "\r\nexpect: 100-continue\r\n\r\n");
    stream.write_all(expecting.as_bytes()).unwrap();
    stream
        .read_exact(&mut [0; b"HTTP/1.1 100 Continue\r\n\r\n".len()])
        .unwrap();

    server.process().signal(Signal::TERM);
    eventually("the port to close", || {
        std::net::TcpStream::connect(server.address).is_err()
    });
    assert_eq!(server.admin("/readyz").unwrap().body, "draining\n");
    stream.write_all(review.as_bytes()).unwrap();
    let mut answer = String::new();
    stream.read_to_string(&mut answer).unwrap();
    assert!(
        answer.contains("JSONPatch") && answer.contains("connection: close"),
        "{answer}"
    );
    server.stop().ok();
}

#[test]
fn the_audit_log_says_why_an_object_got_its_id() {
    let cluster = Cluster::tagging();
    let namespace = bound_namespace(cluster, "audited");
    let audit = cluster.audit();
    cluster
        .kubectl(format!("create deployment web --image web -n {namespace}"))
        .ok();
    for (resource, source) in [("deployments", "binding"), ("pods", "owner")] {
        let is_it = |request: &Audited| {
            request.is_write()
                && request.namespace == namespace
                && request.resource == resource
                && request.status == 201
        };
        let request = eventually("the create to be logged", || {
            audit.requests().into_iter().find(is_it)
        });
        let said = |suffix| {
            let mut annotations = request.annotations.as_object().unwrap().iter();
            annotations
                .find(|(key, _)| key.ends_with(suffix))
                .unwrap()
                .1
        };
        assert_eq!(
            [said(".earmark.dev/instance"), said(".earmark.dev/source")],
            ["audited", source]
        );
    }
}
