//! Secrets' values in text that is not about the Secret, through each command that prints it.

use super::hooks::hook;
use super::scenes::*;
use super::*;

const PASSWORD: &str = "hunter2-hunter2";

/// Has a policy refuse, with this message, the writes of `probe`'s kind that meet a condition.
fn refuse(app: &Instance, probe: &Value, condition: &str, message: &str) {
    let (api, name) = ("admissionregistration.k8s.io/v1", unique("refusing"));
    let probe_path = app.path(probe);
    let collection = probe_path.rsplit_once('/').unwrap().0;
    let plural = collection.rsplit_once('/').unwrap().1;
    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": [plural]});
    let selector = json!({"matchLabels": {"kubernetes.io/metadata.name": app.ns}});
    let policy = json!({
        "matchConstraints": {"resourceRules": [rule], "namespaceSelector": selector},
        "validations": [{"expression": format!("!({condition})"), "messageExpression": format!("'refused: ' + {message}")}],
    });
    let binding = json!({"policyName": name, "validationActions": ["Deny"]});
    for (plural, spec) in [
        ("validatingadmissionpolicies", policy),
        ("validatingadmissionpolicybindings", binding),
    ] {
        let object = json!({"metadata": {"name": name}, "spec": spec});
        app.user.create(&path(api, plural, "", ""), &object);
    }
    let trial = format!("{collection}?dryRun=All");
    eventually("the policy", || {
        format!("{:?}", app.user.request("POST", &trial, probe)).contains("refused: ")
    });
}

#[test]
fn a_value_is_masked_in_every_format_and_names_stay() {
    let app = Instance::new(Cluster::plain());
    let values = json!({"password": PASSWORD, "user": "quoting", "tls": "true", "word": "created"});
    let quoting = config_map("quoting");
    let bundle = [secret("db", values), quoting.clone()];
    app.apply(&bundle).ok();
    app.apply(&[config_map("other")]).ok();
    let quote = format!("'{PASSWORD}'");
    refuse(&app, &quoting, "object.metadata.name == 'quoting'", &quote);

    // Only the revision tells of the Secret here.
    let mut outputs = vec![app.command("rollback").run()];
    for format in ["text", "yaml", "jsonl", "json"] {
        let apply = app.command("apply").args(["-f", "-", "-o", format]);
        outputs.push(apply.stdin(stream(&bundle)).fails());
    }
    outputs.push(app.diff(&bundle).fails());
    for output in &outputs {
        let text = output.to_string();
        assert!(text.contains("refused: ***"), "{text}");
        assert!(
            text.contains("/quoting") && !text.contains("hunter2"),
            "{text}"
        );
    }
    assert_eq!(outputs[4].json()["error"]["reason"], "invalid");
    assert!(!app.record().to_string().contains("hunter2"));
}

#[test]
fn a_value_is_masked_in_a_hooks_failure_and_in_a_delete() {
    let app = Instance::new(Cluster::plain());
    let quoting = config_map("quoting");
    let db = secret("db", json!({"password": PASSWORD}));
    let bundle = [db, hook(&quoting, "pre-upgrade,pre-delete,test", "0")];
    app.apply(&bundle).ok();
    let quote = format!("'{PASSWORD}'");
    refuse(&app, &quoting, "object.metadata.name == 'quoting'", &quote);
    let upgrade = app.apply(&bundle).arg("--run-hooks");
    for command in [upgrade, app.command("test"), app.delete()] {
        let text = command.fails().to_string();
        assert!(
            text.contains("refused: ***") && !text.contains("hunter2"),
            "{text}"
        );
    }
}

#[test]
fn a_refused_revision_is_not_printed_by_an_apply_or_a_takeover() {
    let cluster = Cluster::plain();
    let (applied, taken) = (Instance::new(cluster), Instance::new(cluster));
    let bundle = [secret("db", json!({"password": PASSWORD}))];
    let chart = cluster.folder();
    std::fs::create_dir(chart.join("templates")).unwrap();
    let metadata = "apiVersion: v2\nname: db\nversion: 1.0.0\n";
    std::fs::write(chart.join("Chart.yaml"), metadata).unwrap();
    std::fs::write(chart.join("templates/db.yaml"), stream(&bundle)).unwrap();
    let install = cluster.helm(["install", "db", "-n", &taken.ns]);
    install.arg(&chart).ok();
    let probe = with(&bundle[0], json!({"type": "earmark.dev/revision"}));
    for app in [&applied, &taken] {
        let quote = "object.data.map(key, string(object.data[key])).join(' ')";
        refuse(app, &probe, "object.type.startsWith('earmark')", quote);
    }

    let takeover = taken.command("apply").args("--from-helm db --chart");
    let takeover = takeover
        .arg(&chart)
        .env("PATH", tool("helm").parent().unwrap());
    for command in [applied.apply(&bundle), takeover] {
        let text = command.run().to_string();
        assert!(
            text.contains("refused: ***") && !text.contains("H4sI"),
            "{text}"
        );
    }
}

#[test]
fn a_value_that_another_object_repeats_is_masked_in_diffs_and_revisions() {
    let app = Instance::new(Cluster::plain());
    let bundle = |password: &str| {
        let url = json!({"data": {"url": format!("postgres://app:{password}@db")}});
        [
            secret("db", json!({"password": password})),
            with(&config_map("settings"), url),
        ]
    };
    app.apply(&bundle(PASSWORD)).ok();
    let diff = || app.diff(&bundle("hunter2-renewed"));
    diff().code(1).stdout_has("postgres://app:***@db (after)");
    for command in [
        diff(),
        diff().args("-o json"),
        app.command("history").args("--revision 1"),
    ] {
        let text = command.run().to_string();
        assert!(
            text.contains("app:***@db") && !text.contains("hunter2"),
            "{text}"
        );
    }
}

#[test]
fn a_value_is_masked_in_status_and_events_and_in_what_is_said_of_a_pod() {
    let app = Instance::new(Cluster::plain());
    let uses = json!({"serviceAccountName": "p", "volumes": [{"name": "v", "secret": {"secretName": "other"}}]});
    let pod = bare_pod("p", uses);
    let bundle = [
        secret("db", json!({"password": PASSWORD})),
        service_account("p"),
        pod.clone(),
    ];
    app.create_by_hand(&secret("other", json!({"password": "swordfish"})));
    app.apply(&bundle).ok();
    let fail_with = |password: &str| {
        let state = json!({"waiting": {"reason": "PostStartHookError", "message": format!("denied {password}")}});
        let status = json!({"name": "main", "image": "image:1", "imageID": "", "ready": false, "restartCount": 0, "state": state});
        app.user.patch(
            &(app.path(&pod) + "/status"),
            &json!({"status": {"containerStatuses": [status]}}),
        );
    };
    let assert_masked = |command: Cmd| {
        let text = command.run().to_string() + &app.record().to_string();
        assert!(
            text.contains("denied ***") && !text.contains("hunter2") && !text.contains("swordfish"),
            "{text}"
        );
    };
    fail_with(PASSWORD);
    let about = json!({"apiVersion": "v1", "kind": "Pod", "name": "p", "namespace": app.ns, "uid": app.uid_of(&pod)});
    app.create_by_hand(&object(
        "v1",
        "Event",
        "e",
        json!({"message": format!("denied {PASSWORD}"), "involvedObject": about}),
    ));
    for format in ["text", "json"] {
        assert_masked(app.command("status").args(["--problems", "-o", format]));
        assert_masked(app.command("events").args(["-o", format]));
    }
    fail_with("swordfish");
    assert_masked(app.apply(&bundle).args("--wait --timeout 3s --no-logs"));
}

#[test]
fn the_name_of_what_is_pruned_or_kept_is_not_masked() {
    let app = Instance::new(Cluster::plain());
    let db = secret("db", json!({"database": "orders"}));
    app.apply(&[db.clone(), config_map("orders"), claim("orders-data")])
        .ok();
    let output = app.command("apply").args("-f -").stdin(stream(&[db])).ok();
    assert!(
        output.stdout.contains("/orders-data") && !output.to_string().contains("***"),
        "{output}"
    );
}
