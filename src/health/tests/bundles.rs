//! The figures in docs/rollouts.md, from custom resources that Argo CD's contributors have judged.
//!
//! The 660 resources of 49 vendors are the test data under `resource_customizations` in
//! <https://github.com/argoproj/argo-cd> at commit `37ee009` (Apache-2.0), with some vendors left out. This
//! repository does not ship them. Each line of `health/fixtures.jsonl`, beside the third-party bundles, has
//! the `file` that it came from, its `verdict` and the `object`. Each vendor counts once.
//!
//! ```sh
//! EARMARK_TEST_BUNDLES=FOLDER cargo test --lib health::tests::bundles -- --ignored --nocapture
//! ```
//!
//! No healthy resource is called `failed`. Without the rules for single kinds, 6.5% of the degraded ones
//! are called ready. The rules were fitted to this data.

use std::{collections::BTreeMap, env, fs, path::Path};

use super::*;

/// The project that an API group belongs to: `cloudfront.aws.crossplane.io` is Crossplane's.
fn vendor(file: &str) -> String {
    let group = file.split('/').next().unwrap();
    let labels = if group.ends_with(".k8s.io") { 3 } else { 2 };
    let labels: Vec<_> = group.rsplit('.').take(labels).collect();
    labels.join(".")
}

/// In percent, with each vendor counted once: degraded and `ready`, healthy and `ready`, healthy and `failed`.
fn figures(judge: impl Fn(&Value) -> Health) -> [f64; 3] {
    let bundles = env::var("EARMARK_TEST_BUNDLES").expect("EARMARK_TEST_BUNDLES is not set");
    let corpus = fs::read_to_string(Path::new(&bundles).join("../health/fixtures.jsonl")).unwrap();
    let rows = corpus
        .lines()
        .map(|line| serde_json::from_str(line).unwrap());
    let rows: Vec<Value> = rows.collect();
    assert_eq!(rows.len(), 660);
    let share = |verdict: &str, state: State| {
        let mut vendors = BTreeMap::<_, (f64, f64)>::new();
        for row in rows.iter().filter(|row| row["verdict"] == verdict) {
            let (hits, all) = vendors.entry(vendor(row.text("/file"))).or_default();
            *hits += f64::from(judge(&row["object"]).state == state);
            *all += 1.0;
        }
        let sum: f64 = vendors.values().map(|(hits, all)| hits / all).sum();
        100.0 * sum / vendors.len() as f64
    };
    let figures = [("Degraded", Ready), ("Healthy", Ready), ("Healthy", Failed)]
        .map(|(verdict, state)| share(verdict, state));
    println!("{figures:.1?}");
    figures
}

#[test]
#[ignore = "needs EARMARK_TEST_BUNDLES"]
fn the_health_figures_hold() {
    let [missed, passed, failed] = figures(|object| assess(object, &StorageClasses::new()));
    assert!(missed <= 15.0 && passed >= 95.0 && failed <= 1.0);
}

#[test]
#[ignore = "needs EARMARK_TEST_BUNDLES"]
fn the_health_figures_hold_without_the_rules_for_single_kinds() {
    let [missed, passed, failed] = figures(|object| {
        deletion(object).unwrap_or_else(|| crate::health::custom::by_conventions(object))
    });
    assert!(missed <= 30.0 && passed >= 93.0 && failed <= 2.0);
}
