//! Auto mode: which evidence wins, and when an ID follows a change of hands.

use super::*;
use crate::model::{Kind, Metadata, Resource, marks::tests::samples};

/// Adds one piece of evidence. Most give an ID that starts with their name.
fn with(mut case: Case, evidence: &str) -> Case {
    let kind = case.object.group_kind();
    let tracking = |name| format!("argo:{}/{}:shop/{name}", kind.group, kind.kind);
    #[rustfmt::skip]
    let metadata = match evidence {
        "argo" => json!({"annotations": {"argocd.argoproj.io/tracking-id": tracking("web")}}),
        "copy" => json!({"annotations": {"argocd.argoproj.io/tracking-id": tracking("original")}}),
        "helm" | "other" => json!({"annotations": {"meta.helm.sh/release-name": evidence, "meta.helm.sh/release-namespace": "shop"}}),
        "kluctl" => json!({"labels": {"kluctl.io/discriminator": "kluctl"}}),
        "weak" => json!({"labels": {"app.kubernetes.io/instance": "weak"}}),
        "record" => json!({"annotations": {"earmark.dev/record": "shop/helm.shop"}}),
        "terraform" => json!({"managedFields": [{"manager": "HashiCorp"}]}),
        "controller" => json!({"ownerReferences": [{"name": "x", "controller": true}]}),
        "owners" => {
            case.owners_id = Some("owners");
            json!({"ownerReferences": [{"name": "x"}]})
        }
        "link" => {
            case.linked_id = Some("link");
            json!({})
        }
        "fallback" => {
            case.mode.fallback = true;
            json!({})
        }
        id => json!({"labels": {KEY: id.strip_prefix('=').unwrap()}}),
    };
    json_patch::merge(&mut case.object["metadata"], &metadata);
    case
}

fn having(object: Value, evidence: &str) -> Case {
    (evidence.split_whitespace()).fold(Case::create(object).auto(), with)
}

#[test]
fn the_better_evidence_wins() {
    for (evidence, expected) in [
        ("argo helm owners link =a", "argo"),
        ("helm owners", "owners"),
        ("helm link =a", "helm.shop"),
        ("kluctl owners link =a", "a"),
        ("kluctl link weak", "kluctl"),
        ("kluctl owners", "owners"),
        ("owners link", "link"),
        ("link weak", "link"),
        ("weak fallback =namespace__live", "weak.shop"),
        ("fallback =namespace__live", "namespace__shop"),
        ("weak controller", ""),
        ("copy =argo", ""),
        ("copy =argo weak", "weak.shop"),
        ("copy =a", "a"),
        ("copy =argo controller", "argo"),
        ("terraform kluctl link weak", ""),
        ("terraform weak fallback", "namespace__shop"),
    ] {
        let stored = having(plain("ConfigMap"), evidence).stored();
        assert_eq!(
            stored.label(KEY).unwrap_or_default(),
            expected,
            "{evidence}"
        );
    }
}

#[test]
fn an_owner_with_the_fallbacks_id_gives_way() {
    let child = |evidence| having(plain("Pod"), evidence).owned(Some("namespace__a"), Value::Null);
    assert_eq!(child("weak").verdict(), "namespace__a from fallback");
    assert_eq!(child("helm").verdict(), "helm.shop from helm");
    assert_eq!(child("").by("earmark/b").verdict(), "b from field-manager");
    assert_eq!(child("").bound("b").verdict(), "b from binding");
}

#[test]
fn a_template_is_written_only_where_nobody_compares_it() {
    let in_template = |case: Case| case.stored()["spec"]["template"].label(KEY).is_some();
    assert!(in_template(having(deployment(), "helm")));
    for evidence in ["kluctl", "weak", "link", "fallback", "terraform =a"] {
        assert!(!in_template(having(deployment(), evidence)), "{evidence}");
    }
    assert!(!in_template(having(deployment(), "terraform").bound("a")));
    assert!(!in_template(having(tagged(deployment(), "argo"), "copy")));

    for (owner, is_as_sent) in [
        ("controller", true),
        ("owners", true),
        ("terraform", true),
        ("", false),
    ] {
        let old = having(with_id(deployment(), "", "a"), owner).object;
        let sent = with_id(old.clone(), TEMPLATE, "a");
        assert_eq!(
            in_template(Case::update(&old, &sent).bound("a")),
            is_as_sent,
            "{owner}"
        );
    }
}

#[test]
fn an_id_follows_a_change_of_hands() {
    #[rustfmt::skip]
    let table = [
        // Before, sent, the field manager, and the ID afterwards.
        ("", "helm", "", "helm.shop"),
        ("helm", "helm", "", ""),
        ("helm =helm.shop", "other =helm.shop", "", "other.shop"),
        ("helm =helm.shop", "other", "", "other.shop"),
        ("helm =helm.shop", "helm argo", "", "argo"),
        ("helm =helm.shop", "", "", "helm.shop"),
        ("helm =helm.shop", "other =a", "", "other.shop"),
        ("helm =helm.shop", "other", "earmark/helm.shop", "helm.shop"),
        ("helm record =helm.shop", "other record", "", "helm.shop"),
        ("helm =a", "other", "", "a"),
        ("helm controller =helm.shop", "other controller", "", "helm.shop"),
        ("helm owners =helm.shop", "other owners", "", "helm.shop"),
        ("", "terraform weak", "", ""),
        ("=namespace__shop", "weak", "", "weak.shop"),
        ("=namespace__shop", "", "", "namespace__shop"),
        ("=namespace__shop", "=a", "", "a"),
        ("weak =weak.shop", "weak =a", "", "a"),
        ("weak =weak.shop", "weak", "earmark/a", "a"),
    ];
    for (before, sent, manager, expected) in table {
        let update = |object: Value| {
            let old = having(object.clone(), before).object;
            Case::update(&old, &having(object, sent).object)
                .auto()
                .by(manager)
        };
        let case = update(deployment());
        let stored = case.stored();
        assert_eq!(
            stored.label(KEY).unwrap_or_default(),
            expected,
            "{before} to {sent}"
        );
        assert_eq!(stored["spec"], case.object["spec"]);
        // The API server may ask again, with the patched object.
        let again = Case {
            object: stored.clone(),
            ..case.clone()
        };
        assert_eq!(again.stored(), stored);

        let held = case.old.as_ref().and_then(|old| old.label(KEY));
        if manager.is_empty() {
            let custom = update(workload("example.com/v1", "Cache")).stored();
            assert_eq!(custom.label(KEY), held, "{before} to {sent}");
        }
    }
}

#[test]
fn a_review_and_a_stored_object_get_the_same_id() {
    let pieces = [
        "argo",
        "copy",
        "helm",
        "kluctl",
        "weak",
        "terraform",
        "controller",
        "owners",
        "link",
        "fallback",
    ];
    let (samples, mut random) = (samples(), fastrand::Rng::with_seed(1));
    for _ in 0..2000 {
        let mut case = Case::create(plain("ConfigMap"));
        json_patch::merge(
            &mut case.object["metadata"],
            &samples[random.usize(..samples.len())].0,
        );
        case.mode.auto = random.u8(..4) > 0;
        case.mode.binding = (random.u8(..8) == 0).then(|| "bound".into());
        case = pieces
            .into_iter()
            .filter(|_| random.u8(..4) == 0)
            .fold(case, with);
        case.object["metadata"]["namespace"] = "shop".into();
        let ids = [case.owners_id, case.linked_id].map(|id| id.map(|id| id.parse().unwrap()));
        let relatives = Relatives {
            owners: ids[0].as_ref(),
            linked: ids[1].as_ref(),
            ..Relatives::default()
        };
        let (kind, metadata) = (&Kind::ConfigMap.resource().kind, Metadata::of(&case.object));
        let expected = expected_id(kind, &metadata, &relatives, &case.mode, &case.settings);
        let expected = expected.as_ref().map(|(id, _)| id.as_str());
        assert_eq!(case.stored().label(KEY), expected, "{case:?}");
    }
}

#[test]
fn a_custom_resource_that_changes_hands_keeps_its_label_and_passes_the_new_id_on() {
    let mut cache = object("example.com/v1", "Cache", Value::Null);
    cache["metadata"]["managedFields"] =
        json!([{"manager": "helm", "apiVersion": "example.com/v1"}]);
    let mut old = having(cache, "helm =helm.shop").object;
    for (marks, expected) in [("other", "other.shop"), ("argo", "argo")] {
        old = Case::update(&old, &having(old.clone(), marks).object)
            .auto()
            .stored();
        assert_eq!(old.label(KEY), Some("helm.shop"));
        assert_eq!(old.items("/metadata/managedFields").len(), 2);
        let (text, caches) = (
            old.to_string(),
            Resource::new("example.com/v1", "Cache", "caches", true),
        );
        let mut child = having(plain("Pod"), "controller");
        child.owner = Owner::found(
            &caches,
            "shop",
            &serde_json::from_str(&text).unwrap(),
            &child.settings,
        );
        assert_eq!(child.verdict(), format!("{expected} from owner"));
    }
}
