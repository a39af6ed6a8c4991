//! Random pairs of manifests from `tests/cases/upgrade-choices.yaml`, some edited by hand in between.
//! Each upgrade is held to a fresh create.
//!
//! CI runs one seed, of 36 pairs. `EARMARK_TEST_SEEDS=0..50` runs more.

use fastrand::Rng;

use super::convergence::{comparable, fresh, items, stored, yaml};
use super::*;

const PAIRS_OF_A_KIND: usize = 3;

/// Sets the value at a JSON pointer. A null removes it.
fn set(object: &mut Value, pointer: &str, value: &Value) {
    if value.is_null() {
        let (parent, name) = pointer.rsplit_once('/').unwrap();
        if let Some(Value::Object(parent)) = object.pointer_mut(parent) {
            parent.remove(name);
        }
        return;
    }
    let slot =
        pointer
            .split('/')
            .skip(1)
            .fold(object, |parent, part| match part.parse::<usize>() {
                Ok(at) => &mut parent[at],
                Err(_) => &mut parent[part],
            });
    *slot = value.clone();
}

/// Makes each of the kind's choices anew with this probability, in percent.
fn vary(object: &Value, kind: &Value, all: &Value, percent: u8, rng: &mut Rng) -> Value {
    let mut object = object.clone();
    let pod = kind["pod"].as_str().map(|at| (at, &all["pod"]));
    for (at, choices) in [("", &all["any"]), ("", &kind["choices"])]
        .into_iter()
        .chain(pod)
    {
        for (pointer, values) in choices.as_object().unwrap() {
            if rng.u8(..100) < percent {
                let value = items(values).get(rng.usize(..=items(values).len()));
                set(
                    &mut object,
                    &format!("{at}{pointer}"),
                    value.unwrap_or(&Value::Null),
                );
            }
        }
    }
    object
}

/// Returns how many pairs it tried, and how many of them were edited.
fn round(all: &Value, seed: u64) -> (usize, usize) {
    let (app, mut rng) = (Instance::new(Cluster::plain()), Rng::with_seed(seed));
    let place = |kind: &Value, name: &str| {
        let [version, plural] = [&kind["base"]["apiVersion"], &kind["plural"]].map(Value::as_str);
        path(version.unwrap(), plural.unwrap(), &app.ns, name)
    };
    let (mut kinds, mut before, mut after) = (Vec::new(), Vec::new(), Vec::new());
    for kind in items(&all["kinds"]) {
        let collection = place(kind, "") + "?dryRun=All&fieldValidation=Strict";
        let mut valid = |from: &Value, percent| {
            let mut tries = (0..200).map(|_| vary(from, kind, all, percent, &mut rng));
            let found = tries.find(|one| app.user.request("POST", &collection, one).is_ok());
            found.unwrap_or_else(|| panic!("no valid variant of {from}"))
        };
        for number in 0..PAIRS_OF_A_KIND {
            let name = json!({"metadata": {"name": format!("pair-{number}")}});
            let first = valid(&with(&kind["base"], name), 50);
            after.push(valid(&first, 30));
            before.push(first);
            kinds.push(kind);
        }
    }
    app.apply(&before).ok();
    let (old, expected) = (stored(&app, &before), fresh(&app, &after));
    let mut edits = BTreeMap::new();
    for (kind, object) in kinds.iter().zip(&before) {
        let place = place(kind, name_of(object));
        let live = app.user.get(&place);
        let patch = merge_patch(&live, &vary(&live, kind, all, 10, &mut rng));
        let place = place + "?fieldManager=kubectl-edit";
        if rng.bool() && patch != json!({}) && app.user.request("PATCH", &place, &patch).is_ok() {
            edits.insert(kind_and_name(object), patch);
        }
    }

    // An edit that blocks its manifest, and replaced nothing, goes only with the flag.
    loop {
        let tried = app.apply(&after).args("--recreate --dry-run").run();
        if tried.status.success() {
            break;
        }
        let report = tried.json();
        let mut blocked = after.clone();
        blocked.retain(|object| entry(&report, object)["action"] == "failed");
        for object in &blocked {
            assert_says(&entry(&report, object)["message"], "--revert-edits");
            assert!(edits.remove(&kind_and_name(object)).is_some(), "{tried}");
        }
        let flags = "--recreate --revert-edits --no-prune";
        app.apply(&blocked).args(flags).ok();
    }

    // Edits stay at first, so only the other objects can be compared then.
    for flags in ["--recreate", "--recreate --revert-edits"] {
        let planned = app.apply(&after).args(flags).arg("--dry-run").json();
        let report = app.apply(&after).args(flags).json();
        let live = stored(&app, &after);
        for ((kind, first), second) in kinds.iter().zip(&before).zip(&after) {
            let name = kind_and_name(first);
            let story = format!(
                "seed {seed}, {flags}\n{first}\n{:?}\n{second}",
                edits.get(&name).map(Value::to_string)
            );
            if flags.contains("--revert-edits") || !edits.contains_key(&name) {
                let [ours, theirs] = [&live, &expected].map(|all| comparable(&all[&name]));
                assert!(
                    ours == theirs,
                    "{story}\nupgraded: {ours}\ncreated:  {theirs}"
                );
            }
            let is_new = live[&name]["metadata"]["uid"] != old[&name]["metadata"]["uid"];
            assert!(!is_new || kind["immutable"] == true, "recreated: {story}");
            let [planned, done] = [&planned, &report].map(|report| &entry(report, first)["action"]);
            assert_eq!(planned, done, "{story}");
        }
        assert_all(&app.apply(&after).json(), "unchanged");
    }
    app.diff(&after).ok();
    app.delete().ok();
    (before.len(), edits.len())
}

/// The merge patch that makes one of the other.
fn merge_patch(from: &Value, to: &Value) -> Value {
    let (Some(old), Some(new)) = (from.as_object(), to.as_object()) else {
        return to.clone();
    };
    let names = old.keys().chain(new.keys());
    let changed = names.filter(|name| from[*name] != to[*name]);
    changed
        .map(|name| (name.clone(), merge_patch(&from[name], &to[name])))
        .collect()
}

#[test]
fn random_upgrades_end_where_a_create_would() {
    let all = yaml(&cases().join("upgrade-choices.yaml"));
    let seeds = std::env::var("EARMARK_TEST_SEEDS").unwrap_or("0..1".to_owned());
    let (first, end) = seeds.split_once("..").unwrap();
    let (mut pairs, mut edited, mut failed) = (0, 0, Vec::new());
    for seed in first.parse::<u64>().unwrap()..end.parse().unwrap() {
        match std::panic::catch_unwind(|| round(&all, seed)) {
            Ok(counts) => (pairs, edited) = (pairs + counts.0, edited + counts.1),
            Err(_) => failed.push(seed),
        }
    }
    println!("{pairs} pairs, {edited} of them edited by hand");
    assert!(failed.is_empty() && edited > 0, "failed seeds: {failed:?}");
}
