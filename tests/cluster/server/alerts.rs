//! The shipped alerts, checked with Prometheus's own `promtool`.

use std::collections::BTreeSet;

use super::*;

fn read(file: PathBuf) -> Value {
    serde_saphyr::from_str(&fs::read_to_string(file).unwrap()).unwrap()
}

fn rules() -> Value {
    read(root().join("manifests/monitoring/alerts.yaml"))["spec"].take()
}

fn items(list: &Value) -> &[Value] {
    list.as_array().unwrap()
}

#[test]
fn each_alert_fires_on_its_fault_and_on_no_other() {
    let (rules, file) = (rules(), read(cases().join("alerts.yaml")));
    let test = |case: &Value| {
        let mut series = file["healthy"].clone();
        json_patch::merge(&mut series, &case["series"]);
        let series = series.as_object().unwrap().iter();
        let series = series.map(|(series, values)| json!({"series": series, "values": values}));
        let firing = items(&case["fires"]).iter();
        let firing =
            firing.map(|name| json!({"labels": format!("{{alertname={name}}}"), "value": 1}));
        json!({"interval": "1m", "input_series": series.collect::<Vec<_>>(), "promql_expr_test": [{
            "expr": r#"group by (alertname) (ALERTS{alertstate="firing"})"#,
            "eval_time": "30m",
            "exp_samples": firing.collect::<Vec<_>>(),
        }]})
    };
    let tests: Vec<_> = items(&file["cases"]).iter().map(test).collect();
    let folder = tempfile::tempdir().unwrap();
    let tests = json!({"rule_files": ["rules.yaml"], "tests": tests});
    fs::write(folder.path().join("rules.yaml"), rules.to_string()).unwrap();
    fs::write(folder.path().join("tests.yaml"), tests.to_string()).unwrap();
    for command in ["check rules rules.yaml", "test rules tests.yaml"] {
        let promtool = Cmd::new(tool("promtool")).current_dir(&folder);
        promtool.args(command).ok().stdout_has("SUCCESS");
    }

    let fired = items(&file["cases"])
        .iter()
        .flat_map(|case| items(&case["fires"]));
    let shipped = items(&rules["groups"][0]["rules"]).iter();
    assert_eq!(
        fired.map(Value::as_str).collect::<BTreeSet<_>>(),
        shipped.map(|rule| rule["alert"].as_str()).collect()
    );
}

#[test]
fn the_server_has_every_metric_that_an_alert_reads() {
    let (server, certs) = lone_server();
    // A family with labels shows once it has a series.
    let client = client_of(&certs);
    client
        .post(&server.url("/mutate"), "{}".to_owned())
        .unwrap();
    let mut owned = config_map("a");
    owned["metadata"]["ownerReferences"] =
        json!([{"apiVersion": "v1", "kind": "Pod", "name": "a", "uid": "a", "controller": true}]);
    client
        .post(&server.url("/mutate"), review_of(owned).to_string())
        .unwrap();
    let (metrics, rules) = (server.metrics(), rules().to_string());
    let words = rules.split(|c: char| !c.is_ascii_lowercase() && c != '_');
    let is_the_repairers = |word: &str| word == "earmark_objects" || word.contains("_repairer_");
    for name in words.filter(|word| word.starts_with("earmark_") && !is_the_repairers(word)) {
        assert!(metrics.contains(&format!("\n{name}")), "{name}: {metrics}");
    }
}
