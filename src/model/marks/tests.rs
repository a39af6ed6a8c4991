use serde_json::{Value, json};

use super::*;
use crate::model::hex_digest;

const KIND: (&str, &str) = ("", "ConfigMap");

fn labels(labels: Value) -> Value {
    json!({"labels": labels})
}

fn annotations(annotations: Value) -> Value {
    json!({"annotations": annotations})
}

/// The metadata of a ConfigMap `shop/web` for each row, and the ID that it gets.
#[rustfmt::skip]
pub fn samples() -> Vec<(Value, &'static str)> {
    let tracking = "blog:/ConfigMap:shop/web";
    vec![
        (annotations(json!({ARGO_TRACKING: tracking, "argocd.argoproj.io/installation-id": "east"})), "blog.east"),
        (annotations(json!({ARGO_TRACKING: tracking, "argocd.argoproj.io/installation-id": "abc/"})), "blog.HASH"),
        (annotations(json!({ARGO_TRACKING: tracking})), "blog"),
        (annotations(json!({HELM_RELEASE: "blog", HELM_NAMESPACE: "sites"})), "blog.sites"),
        (labels(json!({"kustomize.toolkit.fluxcd.io/name": "apps", "kustomize.toolkit.fluxcd.io/namespace": "ops"})), "apps.ops"),
        (json!({"name": "sh.helm.release.v1.blog.v1", "labels": {"owner": "helm", "name": "blog"}}), "blog.shop"),
        (json!({"annotations": {HELM_HOOK: "test"}, "labels": {INSTANCE_LABEL: "blog"}}), "blog.shop"),
        (labels(json!({"argocd.argoproj.io/instance": "team_blog"})), "team_blog"),
        (labels(json!({"instance.timoni.sh/name": "blog", "instance.timoni.sh/namespace": "sites"})), "blog.sites"),
        (labels(json!({"app.kubernetes.io/created-by": "timoni", "app.kubernetes.io/name": "blog"})), "blog.shop"),
        (labels(json!({"kluctl.io/discriminator": "blog-prod"})), "blog-prod"),
        (json!({"labels": {"kapp.k14s.io/app": "1711"}, "annotations": {KAPP_IDENTITY: "v1;shop//ConfigMap/web;v1"}}), "kapp-1711"),
        (labels(json!({"tanka.dev/environment": "4f2a"})), "tanka-4f2a"),
        (labels(json!({"kro.run/instance-name": "blog", "kro.run/instance-namespace": "sites", "applyset.kubernetes.io/part-of": "applyset-a-v1"})), "blog.sites"),
        (labels(json!({"kro.run/instance-name": "blog"})), "blog"),
        (labels(json!({"applyset.kubernetes.io/part-of": "applyset-A_b-v1"})), "applyset-A_b-v1"),
        (json!({"labels": {APPLY_SET_ID: "applyset-a-v1"}, "annotations": {"applyset.kubernetes.io/tooling": "kro/v0.8"}}), "web.shop"),
        (labels(json!({APPLY_SET_ID: "applyset-a-v1"})), "applyset-a-v1"),
        (labels(json!({"operators.coreos.com/etcd.operators": ""})), "etcd.operators"),
        (labels(json!({INSTANCE_LABEL: "blog"})), "blog.shop"),
    ]
}

fn metadata(parts: &[&Value]) -> Metadata {
    let mut metadata = json!({"name": "web"});
    for part in parts {
        json_patch::merge(&mut metadata, part);
    }
    Metadata::of(&json!({"metadata": metadata}))
}

fn id_of(parts: &[&Value], settings: &Settings) -> String {
    let found = application(KIND, "shop", &metadata(parts), settings);
    found
        .and_then(|own| own.id)
        .map(|id| id.to_string())
        .unwrap_or_default()
}

#[test]
fn each_row_has_a_sample_that_gives_its_id() {
    let settings = Settings::default();
    for (sample, id) in samples() {
        let id = id.replace("HASH", &hex_digest(b"abc/", 10));
        assert_eq!(id_of(&[&sample], &settings), id, "{sample}");
    }
    for (index, mark) in table(&settings)
        .enumerate()
        .filter(|(_, mark)| mark.gives_an_id())
    {
        let decides = |(sample, _): &(Value, &str)| {
            let object = metadata(&[sample]);
            let read = |mark: Mark| mark.read(KIND, "shop", &object);
            table(&settings).position(|mark| read(mark).is_some()) == Some(index)
        };
        assert!(samples().iter().any(decides), "{mark:?} has no sample");
    }
}

#[test]
fn better_evidence_wins_and_a_copy_is_none() {
    let helm = annotations(json!({HELM_RELEASE: "old", HELM_NAMESPACE: "shop"}));
    let argo = annotations(json!({ARGO_TRACKING: "blog:/ConfigMap:shop/web"}));
    let argos_copy = annotations(json!({ARGO_TRACKING: "blog:/ConfigMap:live/web"}));
    let argos_label = labels(json!({"argocd.argoproj.io/instance": "blog"}));
    let kapps_copy = json!({"labels": {"kapp.k14s.io/app": "1"}, "annotations": {KAPP_IDENTITY: "v1;shop/apps/Deployment/web;apps/v1"}});
    let weak = labels(json!({INSTANCE_LABEL: "weak"}));
    let clone = labels(json!({"generate.kyverno.io/policy-name": "pull-secrets"}));
    let mirror = annotations(json!({"reflector.v1.k8s.emberstack.com/reflects": "a/b"}));
    let shared = labels(json!({"operators.coreos.com/a.x": "", "operators.coreos.com/b.x": ""}));
    let forged = labels(json!({"kluctl.io/discriminator": "namespace__shop"}));
    let someone_elses =
        labels(json!({"app.kubernetes.io/created-by": "me", "app.kubernetes.io/name": "a"}));
    for (parts, expected) in [
        (vec![&helm, &argo], "blog"),
        (vec![&helm, &argos_copy], "old.shop"),
        (vec![&helm, &weak], "old.shop"),
        (vec![&argos_copy, &argos_label], ""),
        (vec![&argos_copy, &weak], "weak.shop"),
        (vec![&kapps_copy], ""),
        (vec![&helm, &weak, &clone], ""),
        (vec![&helm, &mirror], "old.shop"),
        (vec![&shared], ""),
        (vec![&forged], ""),
        (vec![&someone_elses], ""),
    ] {
        assert_eq!(id_of(&parts, &Settings::default()), expected, "{parts:?}");
    }
}

#[test]
fn the_settings_add_rows() {
    let rows = ["a.io/app+annotation:a.io/namespace", "annotation:b.io/app"];
    let settings = Settings {
        marks: rows.map(|row| row.parse().unwrap()).into(),
        ..Settings::default()
    };
    let both = json!({"labels": {"a.io/app": "x", INSTANCE_LABEL: "weak"}, "annotations": {"a.io/namespace": "y"}});
    assert_eq!(id_of(&[&both], &settings), "x.y");
    assert_eq!(
        id_of(&[&annotations(json!({"b.io/app": "z"}))], &settings),
        "z.shop"
    );
    assert!(reads_annotation("a.io/namespace", &settings));
    assert!(!reads_annotation("a.io/app", &settings));
    for text in ["", "a+", "a+b+c", "it's", "label:a"] {
        assert!(text.parse::<CustomMark>().is_err(), "{text}");
    }
}
