//! The server's errors quote values. The record stores none, and a Secret's show nowhere.

use base64::prelude::{BASE64_STANDARD, Engine};

use super::scenes::*;
use super::*;

const VALUE: &str = "Zq8!vK3#mW7xTb5Rj2Yc9Lp4Hd6Nf";

/// Checks that no eight characters in a row of the value appear, plain or in base64.
#[track_caller]
fn assert_no_part(text: impl ToString) {
    let text = text.to_string();
    for form in [VALUE.to_owned(), BASE64_STANDARD.encode(VALUE)] {
        for part in (8..=form.len()).map(|end| &form[end - 8..end]) {
            assert!(!text.contains(part), "{part} appears in {text}");
        }
    }
}

fn containers(image: &str, password: &str) -> Value {
    json!({"containers": [{"name": "main", "image": image, "env": [{"name": "PASSWORD", "value": password}]}]})
}

fn job_with_password(image: &str) -> Value {
    with(
        &job("migrate", image),
        json!({"spec": {"template": {"spec": containers(image, VALUE)}}}),
    )
}

/// Applies `before`, fails to apply `after`, and checks what the record says of that.
#[track_caller]
fn assert_recorded(before: &[Value], after: Value, words: &[&str]) {
    let app = Instance::new(Cluster::plain());
    // An install is not tried first, so its failure reaches the record.
    let last = hooks::hook(&refused_late(&config_map("last")), "post-install", "0");
    app.apply(&[before, &[last]].concat()).code(1);
    app.apply(&[after]).code(1);
    let record = app.record();
    assert_no_part(&record);
    let operations = record["operations"].to_string().to_lowercase();
    for word in words {
        assert!(operations.contains(word), "no {word:?} in {operations}");
    }
}

#[test]
fn the_record_has_the_field_and_the_cause_of_a_changed_job() {
    assert_recorded(
        &[job_with_password("app:1")],
        job_with_password("app:2"),
        &["spec.template", "immutable"],
    );
}

#[test]
fn the_record_has_no_value_from_the_servers_diff_of_a_pod() {
    let pod = |password| bare_pod("worker", containers("app:1", password));
    assert_recorded(&[pod(VALUE)], pod("another"), &["spec", "forbidden"]);
}

#[test]
fn the_record_has_no_value_that_failed_validation() {
    let invalid = with(&service("web"), json!({"spec": {"sessionAffinity": VALUE}}));
    assert_recorded(&[service("web")], invalid, &["spec.sessionaffinity"]);
}

#[test]
fn the_record_has_no_value_of_the_wrong_type() {
    let mistyped = with(&deployment("web"), json!({"spec": {"paused": VALUE}}));
    assert_recorded(&[config_map("first")], mistyped, &["paused"]);
}

#[test]
fn a_secrets_value_is_hidden_in_the_error_of_another_object() {
    let app = Instance::new(Cluster::plain());
    let bundle = |image| {
        [
            secret("db", json!({"password": VALUE})),
            job_with_password(image),
        ]
    };
    app.apply(&bundle("app:1")).ok();
    assert_no_part(app.apply(&bundle("app:2")).code(2));
}

#[test]
fn a_part_of_a_secrets_value_that_a_policy_quotes_is_hidden() {
    let cluster = Cluster::plain();
    let app = Instance::new(cluster);
    let (api, name) = ("admissionregistration.k8s.io/v1", unique("quoting"));
    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["secrets"]});
    let constraints = json!({"resourceRules": [rule], "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": app.ns}}});
    let validation = json!({"expression": "false", "messageExpression": "'too weak: ' + string(object.data.password).substring(4, 24)"});
    let policy = json!({"matchConstraints": constraints, "validations": [validation]});
    let binding = json!({"policyName": name, "validationActions": ["Deny"]});
    for (plural, spec) in [
        ("validatingadmissionpolicies", policy),
        ("validatingadmissionpolicybindings", binding),
    ] {
        cluster.create(
            &path(api, plural, "", ""),
            &json!({"metadata": {"name": name}, "spec": spec}),
        );
    }
    let bundle = [secret("db", json!({"password": VALUE}))];
    let trial = path("v1", "secrets", &app.ns, "") + "?dryRun=All";
    eventually("the policy", || {
        format!("{:?}", cluster.request("POST", &trial, &bundle[0])).contains("too weak")
    });

    assert_no_part(app.diff(&bundle).code(2));
    assert_no_part(app.apply(&bundle).code(1));
    assert_no_part(app.record());
}

#[test]
fn a_diff_hides_the_copy_that_kubectl_keeps_of_a_secret() {
    let app = Instance::new(Cluster::plain());
    let theirs = secret("db", json!({"password": VALUE, "extra": VALUE}));
    app.user
        .kubectl(["apply", "-n", &app.ns, "-f", "-"])
        .stdin(theirs.to_string())
        .ok();
    let bundle = [secret("db", json!({"password": "another"}))];
    assert_no_part(app.diff(&bundle).arg("--adopt").code(1));
    assert_no_part(app.apply(&bundle).arg("--adopt").ok());
    assert_no_part(app.record());
}
