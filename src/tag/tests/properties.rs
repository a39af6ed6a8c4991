//! What holds for any object, however odd its shape.

use proptest::{
    prelude::*,
    sample::select,
    test_runner::{Config, RngSeed},
};

use super::*;

const KINDS: [(&str, &str); 9] = [
    ("apps/v1", "Deployment"),
    ("batch/v1", "Job"),
    ("batch/v1", "CronJob"),
    ("v1", "ReplicationController"),
    ("v1", "PodTemplate"),
    ("monitoring.coreos.com/v1", "Prometheus"),
    ("ray.io/v1", "RayCluster"),
    ("kubeflow.org/v1", "PyTorchJob"),
    ("x.io/v1", "Unknown"),
];

/// A map with most of these fields, a few of them null.
fn fields(fields: Vec<(&'static str, BoxedStrategy<Value>)>) -> BoxedStrategy<Value> {
    let field = |(name, value): (&'static str, BoxedStrategy<Value>)| {
        let value = prop_oneof![1 => Just(Value::Null), 12 => value];
        proptest::option::weighted(0.85, (Just(name), value))
    };
    let fields: Vec<_> = fields.into_iter().map(field).collect();
    (fields.prop_map(|fields| fields.into_iter().flatten().collect())).boxed()
}

/// Inside `spec`, anything can have the wrong type.
fn or_junk(value: BoxedStrategy<Value>) -> BoxedStrategy<Value> {
    let junk = select(vec![json!("containers"), json!(1.5), json!([[], {}])]);
    prop_oneof![1 => junk, 12 => value].boxed()
}

fn labels() -> BoxedStrategy<Value> {
    let pairs = (select(vec![KEY, "app", "é/~\""]), select(vec!["a", "b"]));
    (prop::collection::vec(pairs, 0..3).prop_map(Value::from_iter)).boxed()
}

fn spec() -> BoxedStrategy<Value> {
    let metadata = || or_junk(fields(vec![("labels", or_junk(labels()))]));
    let pod = fields(vec![("containers", Just(json!([])).boxed())]);
    let template = or_junk(fields(vec![("metadata", metadata()), ("spec", pod)]));
    let holder = or_junk(fields(vec![("template", template.clone())]));
    let job = fields(vec![("metadata", metadata()), ("spec", holder.clone())]);
    let groups = prop::collection::vec(holder.clone(), 0..3).prop_map(Value::from);
    let selector =
        prop_oneof![4 => Just(json!({"app": "a"})), 1 => labels(), 1 => Just(without_key())];
    fields(vec![
        ("selector", selector.boxed()),
        ("template", template),
        ("jobTemplate", job),
        ("podMetadata", metadata()),
        ("workerGroupSpecs", or_junk(groups.boxed())),
        ("pytorchReplicaSpecs", fields(vec![("a/~b", holder)])),
    ])
}

fn of_kind((api_version, kind): (&str, &str), mut object: Value) -> Value {
    object["apiVersion"] = api_version.into();
    object["kind"] = kind.into();
    if kind == "PodTemplate" {
        object["template"] = object["spec"]["template"].clone();
    }
    defaulted(object)
}

fn body() -> BoxedStrategy<Value> {
    let name = Just(json!("web")).boxed();
    let metadata = fields(vec![("name", name), ("labels", labels())]);
    fields(vec![("metadata", metadata), ("spec", spec())])
}

/// Without the label, the parents that only it needs, and the labels that a Job is given anyway.
/// Selectors stay whole.
fn unlabelled(mut node: Value) -> Value {
    if let Some(labels) = node.get_mut("labels").and_then(Value::as_object_mut) {
        labels.retain(|key, _| key != KEY && !key.ends_with("job-name"));
    }
    match node {
        Value::Array(items) => items.into_iter().map(unlabelled).collect(),
        Value::Object(map) => (map.into_iter())
            .map(|(name, child)| (name, unlabelled(child)))
            .filter(|(name, child)| {
                !(["labels", "metadata", "podMetadata"].contains(&name.as_str())
                    && (child.is_null() || *child == json!({})))
            })
            .collect(),
        scalar => scalar,
    }
}

/// Checks that the patch applies, touches only the label and leaves nothing for a second pass.
fn settle(case: &Case) -> Value {
    let stored = defaulted(case.stored());
    assert_eq!(unlabelled(stored.clone()), unlabelled(case.object.clone()));
    let mut again = case.clone();
    again.object = stored.clone();
    match again.decide() {
        Decision::Tag(tag) => assert_eq!(tag.edits, [], "after {stored}"),
        Decision::Skip(_) => {}
        other => panic!("{other:?}"),
    }
    stored
}

proptest! {
    #![proptest_config(Config {
        cases: 500,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn a_create_gains_the_label_and_nothing_else(
        kind in select(&KINDS), body in body(), owned: bool,
    ) {
        let mut case = Case::create(of_kind(kind, body)).by("earmark/a");
        if owned {
            case = case.owned(Some("a"), Value::Null);
        }
        let stored = settle(&case);
        prop_assert_eq!(stored.label(KEY), Some("a"));
        prop_assert!(!owned || stored["spec"] == case.object["spec"]);
    }

    #[test]
    fn an_update_keeps_the_id_and_changes_nothing_else(
        kind in select(&KINDS), old in body(), new in body(),
    ) {
        let old = with_id(of_kind(kind, old), "", "a");
        let stored = settle(&Case::update(&old, &of_kind(kind, new)));
        prop_assert_eq!(stored.label(KEY), Some("a"));
        prop_assert_eq!(Case::update(&old, &old).stored(), old);
    }

    #[test]
    fn the_same_manifest_again_changes_nothing(kind in select(&KINDS), body in body()) {
        let manifest = of_kind(kind, body);
        let first = defaulted(Case::create(manifest.clone()).by("earmark/a").stored());
        prop_assert_eq!(&Case::update(&first, &manifest).stored()["spec"], &first["spec"]);
    }

    #[test]
    fn a_stamped_manifest_needs_no_patch(kind in select(&KINDS), body in body()) {
        let (manifest, id) = (of_kind(kind, body), "a".parse().unwrap());
        let mut stamped = manifest.clone();
        stamp(&mut stamped, &id, &Settings::default(), None);
        prop_assert_eq!(unlabelled(stamped.clone()), unlabelled(manifest));
        prop_assert_eq!(stamped.label(KEY), Some("a"));
        prop_assert_eq!(Case::create(stamped.clone()).by("earmark/a").stored(), stamped);
    }
}
