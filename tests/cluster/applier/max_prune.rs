//! `--max-prune`.

use super::scenes::*;
use super::*;

fn with_ten_members() -> (Instance<'static>, Vec<Value>) {
    let app = Instance::new(Cluster::plain());
    let bundle: Vec<_> = (0..10)
        .map(|number| config_map(&format!("c{number}")))
        .collect();
    app.apply(&bundle).args("--max-prune 0%").ok();
    (app, bundle)
}

#[test]
fn a_plan_over_the_limit_exits_2_before_any_write() {
    let (app, bundle) = with_ten_members();
    let relay = watched(Cluster::plain());
    let watched = app.by(&relay);
    // Three of the record's ten go. The new objects do not count as members yet.
    let new: Vec<_> = (0..10)
        .map(|number| service_account(&format!("new{number}")))
        .collect();
    let upgrade = [&bundle[3..], &new].concat();
    for limit in ["0", "2", "0%", "29%"] {
        for command in [
            watched.apply(&upgrade),
            watched.apply(&upgrade).arg("--dry-run"),
            watched.diff(&upgrade),
        ] {
            command
                .args(["--max-prune", limit])
                .code(2)
                .stderr_has("--max-prune");
        }
    }
    let report = watched.apply(&upgrade).args("--max-prune 2").code(2).json();
    assert_says(&report["error"]["message"], "3");
    for limit in ["3", "30%", "100%", "1000"] {
        watched.diff(&upgrade).args(["--max-prune", limit]).code(1);
    }
    assert_eq!(writes(&relay), [""; 0]);
    app.apply(&upgrade)
        .args("--max-prune 30%")
        .ok()
        .stderr_has("3 pruned");
}

#[test]
fn only_what_would_be_pruned_counts() {
    let (app, bundle) = with_ten_members();
    app.apply(&bundle[..1])
        .args("--max-prune 0 --no-prune")
        .ok();
    app.apply(&[service("web")])
        .args("--max-prune 0 --skip-kinds ConfigMap")
        .ok();
    app.apply(&[&bundle[..], &[claim("data")]].concat())
        .args("--max-prune 1")
        .ok();
    app.mark_keep(&bundle[9]);
    app.user.delete(&app.path(&bundle[8]));
    app.apply(&bundle[..8])
        .args("--max-prune 0 --volumes")
        .code(2);
    app.apply(&bundle[..8]).args("--max-prune 0").ok();
    // It is off by default.
    app.apply(&[service("web")])
        .args("--max-prune 8")
        .ok()
        .stderr_has("8 pruned");
}

#[test]
fn a_limit_that_is_no_count_or_share_is_bad_usage() {
    let (app, bundle) = with_ten_members();
    for limit in ["", "-1", "ten", "%", "5%%", "1.5", "-5%", "NaN%"] {
        let command = app.apply(&bundle).arg(format!("--max-prune={limit}"));
        command.code(2).stderr_has("--max-prune");
    }
}
