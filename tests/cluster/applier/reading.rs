//! What a run reads follows the instance, not the cluster, and its reading survives interruptions.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use super::scenes::*;
use super::*;

/// Held whole, these 2 million values take over 300 MB.
#[test]
fn dense_objects_are_opened_a_few_at_a_time() {
    let cluster = Cluster::plain();
    let app = Instance::homeless(cluster);
    let (crd, widget) = crd_and_widget();
    let bulk = vec![r#"{"a":1}"#; 5000].join(",");
    let dense = |number| {
        let named = json!({"metadata": {"name": format!("w{number}")}, "spec": {"bulk": "BULK"}});
        stream(&[with(&widget, named)]).replace(r#""BULK""#, &format!("[{bulk}]"))
    };
    let input = stream(&[crd]) + &(0..200).map(dense).collect::<String>();
    let peak = cluster.file("time", "");
    let timed = cluster.command(tool("time")).args("--format %M --output");
    let report = (timed.arg(&peak).arg(EARMARK))
        .args(format!("apply a -n {} -f - --dry-run -o json", app.ns))
        .stdin(input)
        .json();
    assert_eq!(actions(&report).len(), 202);
    let peak = std::fs::read_to_string(peak).unwrap();
    assert!(
        peak.trim().parse::<usize>().unwrap() < 200_000,
        "{peak} KiB"
    );
}

#[test]
fn five_secrets_in_a_crowd_cost_under_two_megabytes() {
    let cluster = Cluster::plain();
    let (direct, wire) = (Instance::new(cluster), Wire::to(cluster));
    let app = direct.by(&wire);
    // One list of these is over 4 MB, even of metadata alone and compressed.
    cluster.crowd(&app.ns, 200);
    let mut bundle: Vec<_> = (0..5)
        .map(|number| secret(&format!("own-{number}"), json!({"k": "v"})))
        .collect();
    bundle[0] = held(&bundle[0]);

    let mut read = Vec::new();
    let mut note = |what, _: Output| read.push((what, wire.take_bytes_read()));
    note("diff", app.diff(&bundle).code(1));
    note("apply", app.apply(&bundle).ok());
    note("apply again", app.apply(&bundle).arg("--wait").ok());
    note("prune", app.apply(&bundle[..4]).ok());
    app.apply(&bundle).ok();
    wire.take_bytes_read();
    let run = app.delete().spawn();
    eventually("the wait", || run.stderr().contains("waiting for "));
    direct.let_go(&bundle[0]);
    note("delete", run.wait().ok());

    assert!(bundle.iter().all(|secret| !direct.has(secret)));
    cluster.delete(&path("v1", "secrets", &app.ns, ""));
    assert!(
        read.iter().all(|(_, bytes)| (1..2_000_000).contains(bytes)),
        "{read:?}"
    );
}

/// The resource and the namespace, or "", of a request that starts a list.
fn listed(request: &Relayed) -> Option<(String, String)> {
    let is_start = request.method == "GET"
        && !["continue=", "watch="]
            .iter()
            .any(|word| request.query.contains(word));
    let parts: Vec<_> = request.path.split('/').collect();
    let (group, rest) = match &parts[..] {
        ["", "api", _, rest @ ..] if is_start => ("", rest),
        ["", "apis", group, _, rest @ ..] if is_start => (*group, rest),
        _ => return None,
    };
    match rest {
        ["namespaces"] => None,
        [plural] => Some((format!("{plural}.{group}"), String::new())),
        ["namespaces", namespace, plural] => {
            Some((format!("{plural}.{group}"), namespace.to_string()))
        }
        _ => None,
    }
}

/// Deletes an instance of `count` namespaces, and counts its lists by resource and namespace.
fn lists_of_a_delete(count: usize, relay: &HttpRelay) -> BTreeMap<(String, String), usize> {
    let app = Instance::new(Cluster::plain());
    let pair = |_| {
        let name = unique("many");
        [
            namespace(&name),
            in_namespace(&config_map("settings"), &name),
        ]
    };
    let bundle: Vec<_> = (0..count).flat_map(pair).collect();
    app.apply(&bundle).ok();
    assert_all(&app.by(relay).delete().json(), "deleted");
    assert!(bundle.iter().all(|object| !app.has(object)));
    let mut lists = BTreeMap::new();
    for key in relay.requests().iter().filter_map(listed) {
        *lists.entry(key).or_default() += 1;
    }
    lists
}

#[test]
fn twenty_namespaces_take_fewer_than_two_lists_each_of_a_kind() {
    let mut by_resource = BTreeMap::<_, usize>::new();
    for ((resource, namespace), count) in lists_of_a_delete(20, &watched(Cluster::plain())) {
        assert!(
            count <= 2 || namespace.is_empty(),
            "{count} lists of {resource} in {namespace}"
        );
        *by_resource.entry(resource).or_default() += count;
    }
    assert!(by_resource.contains_key("secrets."), "{by_resource:?}");
    assert!(
        by_resource.values().all(|&count| count < 40),
        "{by_resource:?}"
    );
}

#[test]
fn without_cluster_wide_lists_it_takes_two_for_each_kind_and_namespace() {
    let relay = HttpRelay::start(Cluster::plain(), |request| match listed(request) {
        Some((_, namespace)) if namespace.is_empty() => Action::Answer(403, None),
        _ => Action::Pass,
    });
    for ((resource, namespace), count) in lists_of_a_delete(4, &relay) {
        assert!(
            count <= 2 || namespace.is_empty(),
            "{count} lists of {resource} in {namespace}"
        );
    }
}

#[test]
fn an_expired_list_token_neither_fails_a_run_nor_hides_an_object() {
    let cluster = Cluster::plain();
    let app = Instance::homeless(cluster);
    let bundle: Vec<_> = (0..510)
        .map(|number| config_map(&format!("c{number}")))
        .collect();
    app.apply(&bundle).ok();
    // It is on the last page, so a list that ends early misses it.
    let theirs = app.create_by_hand(&config_map("zz-theirs"));
    let with_expiry = |command: &dyn Fn(&Instance) -> Cmd| {
        // One token expires before the first deletion, and one after it.
        let (expires, has_deleted) = (AtomicBool::new(true), AtomicBool::new(false));
        let is_next_page = |request: &Relayed| {
            request.path.ends_with("/configmaps") && request.query.contains("continue=")
        };
        let relay = HttpRelay::start(cluster, move |request| {
            if request.method == "DELETE" && !has_deleted.swap(true, Ordering::SeqCst) {
                expires.store(true, Ordering::SeqCst);
            }
            match is_next_page(request) && expires.swap(false, Ordering::SeqCst) {
                true => Action::Answer(410, None),
                false => Action::Pass,
            }
        });
        let report = command(&app.by(&relay)).json();
        assert!(relay.requests().iter().any(is_next_page), "no second page");
        report
    };

    let report = with_expiry(&|app| app.apply(&bundle));
    assert_all(&report, "unchanged");
    assert_eq!(report["objects"].as_array().unwrap().len(), 511);
    let report = with_expiry(&|app| app.delete());
    assert_says(&entry(&report, &namespace(&app.ns))["message"], "zz-theirs");
    assert_eq!(report["objects"].as_array().unwrap().len(), 511);
    assert!(app.is_intact(&theirs) && !app.has(&bundle[509]));
}

#[test]
fn a_wait_outlasts_an_api_server_that_is_away_for_twenty_seconds() {
    let cluster = Cluster::plain();
    let wire = Wire::to(cluster);
    let [deleting, pruning, applying] = [(); 3].map(|()| Instance::new(cluster));
    let later = config_map("later");
    for app in [&deleting, &pruning] {
        app.apply(&[slow_workload(), later.clone()]).ok();
    }
    let runs = [
        deleting.by(&wire).delete().spawn(),
        pruning.by(&wire).apply(&[config_map("new")]).spawn(),
        applying
            .by(&wire)
            .apply(&[deployment("web")])
            .arg("--wait")
            .spawn(),
    ];
    for run in &runs {
        eventually("the wait", || run.stderr().contains("waiting for "));
    }

    wire.cut();
    std::thread::sleep(Duration::from_secs(20));
    wire.mend();
    deleting.let_go(&slow_workload());
    pruning.let_go(&slow_workload());
    let _kubelet = cluster.kubelet(&applying.ns, PodState::Ready);
    for run in runs {
        run.wait().ok();
    }
    assert!(!deleting.has(&later) && !pruning.has(&later));
    assert!(deleting.records().is_empty() && deleting.locks().is_empty());
}
