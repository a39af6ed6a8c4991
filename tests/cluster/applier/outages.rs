//! An API server that is away for longer than a request's own retries last.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use super::scenes::*;
use super::*;

/// A relay that meets every request with `outage`, from the first such write on and for as long as
/// the flag stays set.
fn failing_at(is_it: fn(&Relayed) -> bool, outage: fn() -> Action) -> (HttpRelay, Arc<AtomicBool>) {
    let is_away = Arc::new(AtomicBool::new(false));
    let (flag, has_begun) = (is_away.clone(), AtomicBool::new(false));
    let relay = HttpRelay::start(Cluster::plain(), move |request| {
        if request.is_write() && is_it(request) && !has_begun.swap(true, SeqCst) {
            flag.store(true, SeqCst);
            return Action::DropAnswer;
        }
        if flag.load(SeqCst) {
            return outage();
        }
        Action::Pass
    });
    (relay, is_away)
}

fn is_of_second(request: &Relayed) -> bool {
    request.path.ends_with("/second")
}

#[test]
fn a_write_whose_answer_was_lost_outlasts_the_outage() {
    let bundle = [config_map("first"), deployment("second")];
    let outages: [fn() -> Action; 2] = [|| Action::Drop, || Action::Answer(503, None)];
    let runs = outages.map(|outage| {
        let app = Instance::new(Cluster::plain());
        let (relay, is_away) = failing_at(is_of_second, outage);
        let run = app.by(&relay).apply(&bundle).spawn();
        (app, relay, is_away, run)
    });
    for (app, _relay, is_away, run) in runs {
        eventually("the wait", || run.stderr().contains("API server is away"));
        is_away.store(false, SeqCst);
        assert_all(&run.wait().ok().json(), "created");
        assert!(app.has(&bundle[1]) && app.locks().is_empty());
    }
}

#[test]
fn going_back_outlasts_the_outage() {
    let second = |value: &str| with(&config_map("second"), json!({"data": {"a": value}}));
    let runs = [false, true].map(|is_automatic| {
        let app = Instance::new(Cluster::plain());
        app.apply(&[second("old")]).ok();
        let is_going_back =
            |request: &Relayed| String::from_utf8_lossy(&request.body).contains("\"old\"");
        let (relay, is_away) = failing_at(is_going_back, || Action::Answer(503, None));
        let command = if is_automatic {
            let apply = app.by(&relay).apply(&[second("new"), never_ready()]);
            apply.arg("--rollback-on-failure")
        } else {
            app.apply(&[second("new")]).ok();
            app.by(&relay).rollback()
        };
        (
            app,
            relay,
            is_away,
            command.spawn(),
            i32::from(is_automatic),
        )
    });
    for (app, _relay, is_away, run, code) in runs {
        eventually("the wait", || run.stderr().contains("API server is away"));
        is_away.store(false, SeqCst);
        let output = run.wait().code(code);
        assert!(!output.stderr.contains("failed too"), "{output}");
        assert_eq!(app.live(&second(""))["data"]["a"], "old", "{output}");
    }
}

#[test]
fn an_outage_that_lasts_past_the_time_out_fails_the_run() {
    let app = Instance::new(Cluster::plain());
    let (relay, _is_away) = failing_at(is_of_second, || Action::Drop);
    let apply = app.by(&relay).apply(&[deployment("second")]);
    let output = apply.args("--timeout 1s --lock-duration 1m").code(1);
    assert_eq!(output.json()["error"]["reason"], "unavailable");
}
