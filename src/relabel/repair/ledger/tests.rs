use serde_json::{Value, json};

use super::*;
use crate::{
    model::{Failure, Reason, names::DEFAULT_LABEL_KEY as KEY},
    relabel::{Action, Change},
};

fn live(kind: Kind, name: &str, rest: Value) -> Live {
    let mut metadata = json!({"name": name, "uid": name, "namespace": "ns"});
    json_patch::merge(&mut metadata, &rest);
    Live::bare(
        kind.resource(),
        Metadata::of(&json!({"metadata": metadata})),
    )
}

fn marked() -> Value {
    json!({"labels": {"kluctl.io/discriminator": "shop"}})
}

fn child_of(owner: &str) -> Value {
    json!({"ownerReferences": [{"apiVersion": "apps/v1", "kind": "Deployment", "uid": owner, "controller": true}]})
}

fn ledger() -> Ledger {
    Ledger::new(Arc::default(), true.into())
}

/// For each pass up to that time: how many untagged objects it takes, and its former IDs.
fn passes(ledger: &mut Ledger, now: u64) -> Vec<String> {
    let describe = |(namespace, focus): (String, Focus)| {
        format!(
            "{namespace}: {} {:?}",
            focus.untagged.len(),
            focus.former_ids
        )
    };
    std::iter::from_fn(|| ledger.next_due(now))
        .map(describe)
        .collect()
}

#[test]
fn what_nothing_could_attribute_causes_no_pass_until_a_context_does() {
    let mut ledger = ledger();
    ledger.see(&live(Kind::Deployment, "web", json!({})), 0);
    ledger.see(&live(Kind::Pod, "pod", child_of("web")), 0);
    ledger.see(&live(Kind::ConfigMap, "kube-root-ca.crt", json!({})), 0);
    assert!(passes(&mut ledger, 10).is_empty());
    assert_eq!(ledger.untagged()["ns"], 2);

    let bound = json!({"namespace": null, "labels": {"earmark.dev/bind": "a"}});
    ledger.see(&live(Kind::Namespace, "ns", bound), 10);
    assert_eq!(passes(&mut ledger, 20), ["ns: 2 {}"]);
}

#[test]
fn a_gap_causes_one_pass_and_a_new_status_none() {
    let mut ledger = ledger();
    ledger.see(&live(Kind::Deployment, "web", marked()), 0);
    ledger.see(&live(Kind::Pod, "pod", child_of("web")), 0);
    ledger.see(&live(Kind::Pod, "of-a-tagged-owner", child_of("other")), 1);
    assert_eq!(passes(&mut ledger, 2), ["ns: 3 {}"]);
    ledger.see(&live(Kind::Pod, "pod", child_of("web")), 5);
    assert!(passes(&mut ledger, 10).is_empty());

    let pods = &Kind::Pod.resource().kind;
    ledger.begin_list(pods);
    ledger.see(&live(Kind::Pod, "pod", child_of("web")), 10);
    ledger.end_list(pods);
    assert_eq!(ledger.untagged()["ns"], 2);
}

#[test]
fn pods_that_come_and_go_cause_no_pass_for_what_was_tried() {
    let mut ledger = ledger();
    ledger.see(&live(Kind::Deployment, "web", json!({})), 0);
    ledger.see(&live(Kind::Endpoints, "web-service", json!({})), 0);
    assert_eq!(passes(&mut ledger, 2), ["ns: 1 {}"]);
    let pod = live(Kind::Pod, "pod", child_of("web"));
    ledger.see(&pod, 3);
    ledger.forget(&pod.metadata, 4);
    assert!(passes(&mut ledger, 10).is_empty());
    ledger.see(
        &live(Kind::Service, "late", json!({"labels": {KEY: "a"}})),
        10,
    );
    assert_eq!(passes(&mut ledger, 12), ["ns: 1 {}"]);
}

#[test]
fn a_change_of_hands_is_followed_up_once_the_webhook_has_forgotten_it() {
    let mut ledger = ledger();
    for id in ["old", "new"] {
        ledger.see(
            &live(Kind::Deployment, "web", json!({"labels": {KEY: id}})),
            0,
        );
    }
    let both = [r#": 0 {"old"}"#, r#"ns: 0 {"old"}"#];
    assert_eq!(passes(&mut ledger, 2), both);
    assert_eq!(passes(&mut ledger, 8), both);
    assert!(passes(&mut ledger, 100).is_empty());
}

#[test]
fn a_failure_is_retried_and_a_label_that_keeps_going_is_given_up_on() {
    let mut ledger = ledger();
    let object = live(Kind::ConfigMap, "a", marked());
    ledger.see(&object, 0);
    let outage = Report {
        failure: Some(Failure::new(Reason::Unavailable, "down")),
        ..Report::default()
    };
    let mut now = 0;
    for _ in 0..20 {
        now += 18;
        let (namespace, focus) = ledger.next_due(now).unwrap();
        assert!(ledger.record(&namespace, focus, &outage, now).is_empty());
    }
    let change = Change {
        object: object.reference(),
        uid: "a".into(),
        depth: 0,
        action: Action::Tagged,
        from: None,
        to: None,
        source: None,
        restarted: false,
        template_id: None,
        message: String::new(),
    };
    let written = Report {
        changes: vec![change],
        ..Report::default()
    };
    let mut given_up = Vec::new();
    while let Some((namespace, focus)) = ledger.next_due(now + 18) {
        now += 18;
        given_up.push(ledger.record(&namespace, focus, &written, now).len());
        ledger.forget(&object.metadata, now);
        ledger.see(&object, now);
    }
    assert_eq!(given_up, [0, 0, 0, 0, 1]);
    ledger.look_again(now + 3600);
    assert_eq!(passes(&mut ledger, now + 3602), ["ns: 1 {}"]);
}
