//! `apply --ttl`, `gc`, and the labels of a record.

use super::hooks::hook;
use super::*;

impl Instance<'_> {
    fn expiry(&self) -> Value {
        self.command("status").args("-o json").json()["expiresAt"].clone()
    }
}

#[test]
fn an_apply_sets_renews_and_clears_the_expiry() {
    let app = Instance::new(Cluster::plain());
    let bundle = [config_map("a")];
    let mark = || app.live(&bundle[0])["metadata"]["annotations"]["earmark.dev/expires"].clone();
    app.apply(&bundle).args("--ttl 1h").ok();
    let first = app.expiry();
    let renewed = app.apply(&bundle).ok();
    assert_all(&renewed.stderr_has("renewed by 1h").json(), "unchanged");
    assert!(app.expiry().as_str() > first.as_str() && mark() == "true");
    assert_all(&app.apply(&bundle).args("--ttl 72h").json(), "unchanged");
    assert!(app.expiry().as_str() > first.as_str());
    app.command("status").ok().stdout_has("expires");
    app.user
        .earmark(["list", "-n", &app.ns])
        .ok()
        .stdout_has("EXPIRES");
    assert!(!app.command("export").ok().stdout.contains("expires"));
    app.apply(&bundle).args("--ttl 0").ok();
    assert_eq!((app.expiry(), mark()), (Value::Null, Value::Null));
}

#[test]
fn gc_removes_what_has_expired_under_the_guards_and_goes_past_a_failure() {
    let app = Instance::new(Cluster::plain());
    let (stuck, lasting) = (
        Instance {
            id: "a-stuck".into(),
            ..app.clone()
        },
        app.neighbour(),
    );
    let (plain, unmarked, last) = (
        config_map("plain"),
        config_map("unmarked"),
        hook(&config_map("last"), "pre-delete", "0"),
    );
    let held = with(
        &config_map("held"),
        json!({"metadata": {"finalizers": ["example.com/hold"]}}),
    );
    app.apply(&[plain.clone(), unmarked.clone(), last, claim("data")])
        .args("--ttl 1ms")
        .ok();
    app.edit(
        &unmarked,
        json!({"metadata": {"annotations": {"earmark.dev/expires": null}}}),
    );
    stuck.apply(&[held]).args("--ttl 1ms").ok();
    lasting
        .apply(&[config_map("lasting")])
        .args("--ttl 1h")
        .ok();

    app.gc().code(2).stderr_has("--yes");
    let planned = app.gc().args("--dry-run --no-hooks").json();
    assert!(app.has(&plain));
    let report = app
        .gc()
        .args("--yes --timeout 1s --no-hooks")
        .code(1)
        .json();
    for report in [planned, report] {
        assert_eq!(report["instances"].as_array().unwrap().len(), 2);
        assert_actions(
            &report["instances"][1],
            &[
                (&plain, "deleted"),
                (&unmarked, "kept"),
                (&claim("data"), "kept"),
            ],
        );
    }
    app.gc()
        .args("--yes --timeout 1s --no-hooks --volumes")
        .code(1);
    assert!(!app.has(&claim("data")) && app.has(&unmarked) && app.has(&config_map("lasting")));
}

#[test]
fn an_instance_that_is_renewed_while_gc_runs_survives() {
    let cluster = Cluster::plain();
    let app = Instance::new(cluster);
    app.apply(&[config_map("a")]).args("--ttl 1ms").ok();
    let renewer = app.clone();
    let relay = HttpRelay::start(cluster, move |request| {
        if request.method == "POST" && request.path.ends_with("/leases") {
            renewer.apply(&[config_map("a")]).args("--ttl 1h").ok();
        }
        Action::Pass
    });
    app.by(&relay).gc().arg("--yes").ok().stderr_has("renewed");
    assert!(app.has(&config_map("a")) && app.records().len() == 1);
}

#[test]
fn list_selects_records_by_their_labels() {
    let app = Instance::new(Cluster::plain());
    app.apply(&[config_map("a")]).args("--labels team=a").ok();
    app.neighbour()
        .apply(&[config_map("b")])
        .args("--labels team=b")
        .ok();
    let list = |selector| {
        app.user
            .earmark(["list", "-n", &app.ns, "-o", "name", "-l", selector])
    };
    assert_eq!(list("team=a").ok().stdout, format!("{}\n", app.id));
    assert_eq!(list("team in (a,b)").ok().stdout.lines().count(), 2);
    list("team in").code(2);
}

#[test]
fn the_example_cron_job_is_valid() {
    let example = root().join("examples/gc-cronjob.yaml");
    let app = Instance::new(Cluster::plain());
    let report = app
        .command("apply")
        .args("--dry-run -o json -f")
        .arg(example)
        .json();
    assert_all(&report, "created");
}
