//! What admission adds to a dry-run create, by two methods: `back_to_back` on one API server, and
//! alternating create by create between API servers that each have one way to tag.

mod back_to_back;

use std::fs;
use std::net::SocketAddr;
use std::path::Path;
use std::time::Instant;

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::report::{Bound, Row, median};
use crate::reviews::{certs, peer};
use crate::support::*;
use crate::workload::workload_spec;
use crate::{Plan, cluster, floor};

const FLAGS: &[&str] = &[
    "--feature-gates=MutatingAdmissionPolicy=true",
    "--runtime-config=admissionregistration.k8s.io/v1beta1=true",
];

const REGISTRATIONS: &str = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations";

struct Contender<'a> {
    name: &'static str,
    creates: Creates<'a>,
}

/// Dry-run creates of a Deployment.
struct Creates<'a> {
    cluster: &'a Cluster,
    namespace: String,
    expected_id: Option<&'static str>,
}

pub fn run(plan: &Plan) -> Vec<Row> {
    let mut rows = back_to_back::run(plan);
    rows.extend(alternating(plan));
    rows
}

fn alternating(plan: &Plan) -> Vec<Row> {
    let [plain, policy, idle, tagging] = [(); 4].map(|()| cluster(FLAGS));
    policy
        .kubectl("apply -f")
        .arg(peer("mutating-admission-policy.yaml"))
        .ok();
    let _floor = register_floor(&idle);
    tagging.install("");
    let _server = tagging.serve("");

    tagging.await_tagging();
    let strict = tagging.namespace("strict");
    (tagging.earmark(format!("bind namespace {strict} --auto --require"))).ok();
    let stray = format!("create configmap stray -n {strict}");
    tagging.kubectl(stray).fails();
    let checks_before = policy_checks(&tagging);
    assert!(checks_before > 0, "the refusal was not counted");

    let contender = |name, cluster, labels, expected_id| Contender {
        name,
        creates: Creates {
            cluster,
            namespace: Cluster::namespace_with(cluster, "latency", labels),
            expected_id,
        },
    };
    let contenders = [
        contender(
            "earmark",
            &tagging,
            json!({"earmark.dev/bind": "a"}),
            Some("a"),
        ),
        contender("built-in policy", &policy, json!({LABEL: "a"}), Some("a")),
        contender("do-nothing webhook", &idle, json!({}), None),
        contender("plain", &plain, json!({}), None),
        contender("outside", &tagging, json!({}), None),
    ];
    for contender in &contenders {
        eventually(contender.name, || contender.creates.time_one().map(drop));
        contender.creates.cluster.pause_controllers();
        for _ in 0..plan.size(200) {
            contender.creates.time_one().unwrap();
        }
    }

    let count = plan.size(300);
    let mut inside = Row::new(
        "Alternating between API servers: a create in a bound namespace",
        "ms",
    );
    let mut outside = Row::new(
        "The same outside any instance, while another namespace has `--require`",
        "ms",
    );
    let mut needless_calls = 0;
    for _ in 0..plan.rounds {
        let calls_before = [&idle, &tagging].map(webhook_calls);
        // Create by create, so that a slow spell of the machine slows all alike.
        let mut times = contenders.each_ref().map(|_| Vec::new());
        for _ in 0..count {
            let mut turns: Vec<_> = contenders.iter().zip(&mut times).collect();
            fastrand::shuffle(&mut turns);
            for (contender, times) in turns {
                times.push(contender.creates.time_one().unwrap());
            }
        }
        assert!(webhook_calls(&idle) - calls_before[0] >= count);
        // Those in the bound namespace came back labelled, which took one call each.
        needless_calls += webhook_calls(&tagging) - calls_before[1] - count;
        for (contender, times) in contenders.iter().zip(times) {
            let sample = median(&times);
            match contender.name {
                "outside" => outside.add("earmark", sample),
                name => inside.add(name, sample),
            }
            if contender.name == "plain" {
                outside.add("plain", sample);
            }
        }
    }
    let needless_checks = policy_checks(&tagging) - checks_before;
    vec![
        inside
            .ratio("earmark", "built-in policy", Bound::AtMost(1.15))
            .ratio("earmark", "do-nothing webhook", Bound::None),
        outside
            .ratio("earmark", "plain", Bound::AtMost(1.15))
            .verdict(
                format!("webhook calls = {needless_calls}, none allowed"),
                needless_calls == 0,
            )
            .verdict(
                format!("policy checks = {needless_checks}, none allowed"),
                needless_checks == 0,
            ),
    ]
}

impl Creates<'_> {
    /// Milliseconds, or the answer if it is not labelled as expected.
    fn time_one(&self) -> Result<f64, Box<Response>> {
        let path = path("apps/v1", "deployments", &self.namespace, "") + "?dryRun=All";
        let deployment = json!({"metadata": {"name": "web", "labels": {"app": "web"}}, "spec": workload_spec("web")});
        let request =
            self.cluster
                .prepare("POST", &path, "application/json", deployment.to_string());
        let start = Instant::now();
        let response = self.cluster.https.send(request).unwrap();
        let milliseconds = start.elapsed().as_secs_f64() * 1e3;
        let object = response.json();
        let ids = [id_of(&object), id_of(&object["spec"]["template"])];
        if response.is_ok() && ids == [self.expected_id; 2] {
            Ok(milliseconds)
        } else {
            Err(response.into())
        }
    }
}

fn register_floor(cluster: &Cluster) -> Process {
    let certs = certs(cluster);
    let process = floor::start(cluster.webhook_address, &certs);
    let entry = floor_entry(cluster.webhook_address, &certs, "allow");
    let registration = json!({"metadata": {"name": "floor"}, "webhooks": [entry]});
    cluster.create(REGISTRATIONS, &registration);
    process
}

/// It has no selectors and no conditions.
fn floor_entry(address: SocketAddr, certs: &Path, route: &str) -> Value {
    json!({
        "name": "floor.example.test",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "clientConfig": {
            "url": format!("https://{address}/{route}"),
            "caBundle": BASE64_STANDARD.encode(fs::read(certs.join("ca.crt")).unwrap()),
        },
        "rules": [{"apiGroups": ["apps"], "apiVersions": ["v1"], "resources": ["deployments"], "operations": ["CREATE"]}],
    })
}

fn webhook_calls(cluster: &Cluster) -> usize {
    counted(cluster, "apiserver_admission_webhook_request_total{")
}

fn policy_checks(cluster: &Cluster) -> usize {
    counted(
        cluster,
        "apiserver_validating_admission_policy_check_total{",
    )
}

/// By the API server's own count.
fn counted(cluster: &Cluster, series: &str) -> usize {
    let metrics = cluster.request("GET", "/metrics", &Value::Null).body;
    let series = metrics.lines().filter(|line| line.starts_with(series));
    series
        .map(|line| line.rsplit(' ').next().unwrap().parse::<usize>().unwrap())
        .sum()
}
