//! Which ID a new object gets.

use super::*;

fn config_map() -> Case {
    Case::create(plain("ConfigMap"))
}

fn marked(metadata: Value) -> Case {
    let mut object = plain("ConfigMap");
    json_patch::merge(&mut object["metadata"], &metadata);
    Case::create(object).auto()
}

fn helm_marks(release: &str) -> Value {
    json!({"annotations": {"meta.helm.sh/release-name": release, "meta.helm.sh/release-namespace": "shop"}})
}

/// Adds a source, whose ID is its name.
fn with_source(mut case: Case, source: &'static str) -> Case {
    match source {
        "owner" => return case.owned(Some(source), Value::Null),
        "binding" => return case.bound(source),
        "identity" => case.identities = vec![source],
        "service-account" => case.account = Some(source),
        "field-manager" => case.manager = "earmark/field-manager",
        "argo-cd" => {
            let path = ["metadata", "annotations", "argocd.argoproj.io/tracking-id"];
            case.object.put(&path, "argo-cd:/ConfigMap:shop/web");
            case.mode.auto = true;
        }
        _ => case.object = with_id(case.object, "", source),
    }
    case
}

#[test]
fn of_each_pair_the_earlier_source_wins_or_the_two_are_refused() {
    let claims = ["identity", "service-account", "field-manager"];
    let sources = [&["owner", "binding"][..], &claims, &["argo-cd", "label"]].concat();
    for (index, &first) in sources.iter().enumerate() {
        let alone = with_source(config_map(), first);
        assert_eq!(alone.verdict(), format!("{first} from {first}"));
        for &second in &sources[index + 1..] {
            let case = with_source(alone.clone(), second);
            let expected = match (first, second) {
                (_, "label") => format!("{first} from {first}: replaced"),
                ("owner", _) | (_, "argo-cd") => format!("{first} from {first}"),
                ("binding", _) => "refused: against-binding".into(),
                _ => "refused: claims-disagree".into(),
            };
            assert_eq!(case.verdict(), expected, "{first} and {second}");
            if let Decision::Refuse(refusal) = case.decide() {
                let names = |id| refusal.to_string().contains(&format!("\"{id}\""));
                assert!(names(first) && names(second), "{refusal}");
            }
        }
    }
}

#[test]
fn the_edges_of_each_source() {
    let mut from_afar = config_map().owned(Some("far"), Value::Null);
    if let Owner::Found { id: Some(id), .. } = &mut from_afar.owner {
        id.unguarded = true;
    }
    let mut probe = config_map().owned(None, Value::Null).by(PROBE_MANAGER);
    probe.owner = Owner::Forbidden;
    let mut twice = config_map();
    twice.identities = vec!["a", "b"];
    let empty_label = Case::create(with_id(plain("ConfigMap"), "", ""));
    #[rustfmt::skip]
    let table = [
        (config_map(), "skipped: no-source"),
        (config_map().auto(), "skipped: no-source"),
        (config_map().by("earmark"), "skipped: no-source"),
        (config_map().by("earmark/"), "refused: invalid-id"),
        (config_map().by("earmark/a b"), "refused: invalid-id"),
        (config_map().bound(""), "refused: invalid-id"),
        (config_map().bound("a").by("earmark/a"), "a from binding"),
        (config_map().bound("a").by("earmark-move"), "a from binding"),
        (config_map().bound("a").owned(None, Value::Null), "a from binding"),
        (empty_label.clone(), "refused: invalid-id"),
        (empty_label.bound("a"), "a from binding: replaced"),
        (from_afar.clone(), "far from owner"),
        (from_afar.bound("a"), "a from binding"),
        (probe.clone(), "skipped: owner-forbidden"),
        (probe.bound("a"), "a from binding: owner-forbidden"),
        (twice, "refused: claims-disagree"),
    ];
    for (case, expected) in table {
        assert_eq!(case.verdict(), expected, "{case:?}");
    }
}

#[test]
fn the_control_plane_is_never_refused_and_its_label_yields_only_to_an_owner() {
    let made = |kind| Case::create(plain(kind)).bound("a").by_control_plane();
    let mut labelled = made("Pod");
    labelled.object = with_id(labelled.object, "", "b");
    let mut unread = made("Pod").owned(None, Value::Null);
    unread.owner = Owner::Unknown;
    let mut mirror = made("Pod").owned(None, Value::Null);
    (mirror.object).put(&["metadata", "annotations", MIRROR_POD_ANNOTATION], "x");
    let from_template = mirror.clone();
    mirror.object["metadata"]["ownerReferences"][0]["kind"] = "Node".into();
    let mut false_mirror = mirror.clone();
    false_mirror.control_plane = false;
    #[rustfmt::skip]
    let table = [
        (made("ConfigMap"), "skipped: control-plane"),
        (made("ConfigMap").by("earmark/not valid"), "skipped: control-plane"),
        (made("Endpoints"), "a from binding"),
        (made("PersistentVolumeClaim"), "a from binding"),
        (made("Pod").owned(None, Value::Null), "a from binding"),
        (made("Pod").owned(None, without_key()), "a from binding: selector"),
        (labelled.clone().owned(None, Value::Null), "b from label"),
        (labelled.owned(Some("c"), Value::Null), "c from owner: replaced"),
        (unread, "skipped: control-plane"),
        (mirror, "skipped: untouched-kind"),
        (from_template, "a from binding"),
        (false_mirror, "a from binding"),
    ];
    for (case, expected) in table {
        assert_eq!(case.verdict(), expected, "{case:?}");
    }
}

#[test]
fn some_things_are_never_touched() {
    for (api_version, kind) in [
        ("v1", "Event"),
        ("events.k8s.io/v1", "Event"),
        ("coordination.k8s.io/v1", "Lease"),
        ("v1", "Binding"),
        ("authentication.k8s.io/v1", "TokenReview"),
        ("authorization.k8s.io/v1", "LocalSubjectAccessReview"),
    ] {
        let case = Case::create(object(api_version, kind, Value::Null)).bound("a");
        assert_eq!(case.verdict(), "skipped: untouched-kind", "{kind}");
    }
    let mut case = config_map().bound("a");
    case.settings.ignored_kinds = vec!["ConfigMap".parse().unwrap()];
    assert_eq!(case.verdict(), "skipped: ignored-kind");
    case.settings.exempt_namespaces = vec!["shop".into()];
    assert_eq!(case.verdict(), "skipped: exempt-namespace");
}

#[test]
fn auto_mode_reads_each_tools_marks() {
    let argo = |id: &str| json!({"annotations": {"argocd.argoproj.io/tracking-id": id}});
    let flux = json!({"kustomize.toolkit.fluxcd.io/name": "apps", "kustomize.toolkit.fluxcd.io/namespace": "flux-system"});
    let release = json!({"app.kubernetes.io/instance": "blog"});
    let hook = json!({"helm.sh/hook": "pre-install"});
    let storage = json!({"owner": "helm", "name": "blog"});
    #[rustfmt::skip]
    let table = [
        (helm_marks("blog"), "blog.shop from helm"),
        (json!({"annotations": hook, "labels": release}), "blog.shop from helm"),
        (json!({"annotations": hook}), "skipped: no-source"),
        (json!({"labels": release}), "blog.shop from instance-label"),
        (json!({"name": "sh.helm.release.v1.blog.v2", "labels": storage}), "blog.shop from helm"),
        (json!({"labels": storage}), "skipped: no-source"),
        (argo("blog:/ConfigMap:shop/web"), "blog from argo-cd"),
        (argo("team_blog:/ConfigMap:shop/web"), "team_blog from argo-cd"),
        (argo("blog:/ConfigMap:shop/original"), "skipped: no-source"),
        (argo("blog:/ConfigMap:elsewhere/web"), "skipped: no-source"),
        (argo("blog:apps/Deployment:shop/web"), "skipped: no-source"),
        (argo("blog"), "skipped: no-source"),
        (json!({"labels": flux}), "apps.flux-system from flux"),
    ];
    for (metadata, expected) in table {
        let mut case = marked(metadata.clone());
        assert_eq!(case.verdict(), expected, "{metadata}");
        case.mode.auto = false;
        assert_eq!(case.verdict(), "skipped: no-source", "{metadata}");
    }
}

#[test]
fn marks_count_at_cluster_scope_if_they_tell_the_whole_id() {
    let argo = |id: &str| json!({"annotations": {"argocd.argoproj.io/tracking-id": id}});
    let hook = json!({"annotations": {"helm.sh/hook": "test"}, "labels": {"app.kubernetes.io/instance": "blog"}});
    let mut opted_out = helm_marks("blog");
    opted_out["labels"] = json!({"earmark.dev/auto": "false"});
    for (metadata, expected) in [
        (helm_marks("blog"), "blog.shop from helm"),
        (argo("blog:/Namespace:destination/web"), "blog from argo-cd"),
        (argo("blog:/Namespace:/web"), "blog from argo-cd"),
        (argo("blog:/Namespace:/original"), "skipped"),
        (hook, "skipped"),
        (opted_out, "skipped"),
    ] {
        for control_plane in [false, true] {
            let mut case = marked(metadata.clone());
            case.object["kind"] = "Namespace".into();
            (case.is_cluster_scoped, case.control_plane) = (true, control_plane);
            assert!(case.verdict().starts_with(expected), "{case:?}");
        }
    }
}

#[test]
fn owners_that_are_not_controllers_come_after_the_label() {
    let mut case = config_map();
    case.owners_id = Some("shared");
    assert_eq!(case.verdict(), "shared from owners");
    assert_eq!(
        case.clone().by_control_plane().verdict(),
        "shared from owners"
    );
    for source in ["binding", "field-manager", "argo-cd", "label"] {
        let verdict = with_source(case.clone(), source).verdict();
        assert_eq!(verdict, format!("{source} from {source}"));
    }
}

#[test]
fn helms_storage_has_the_id_of_the_release_inside_unless_that_cannot_be_read() {
    use std::io::Write;

    use base64::prelude::{BASE64_STANDARD, Engine};

    let packed = |manifest: &str| {
        let mut gzip = flate2::write::GzEncoder::new(Vec::new(), Default::default());
        let release = json!({"manifest": manifest, "namespace": "target"});
        gzip.write_all(release.to_string().as_bytes()).unwrap();
        BASE64_STANDARD.encode(gzip.finish().unwrap())
    };
    for (kind, stored, expected) in [
        ("ConfigMap", packed(""), "blog.target"),
        ("Secret", BASE64_STANDARD.encode(packed("")), "blog.target"),
        ("Secret", "not a release".into(), "blog.shop"),
        ("ConfigMap", packed(&" ".repeat(1 << 20)), "blog.shop"),
    ] {
        let labels = json!({"owner": "helm", "name": "blog"});
        let mut case = marked(json!({"name": "sh.helm.release.v1.blog.v1", "labels": labels}));
        case.object["kind"] = kind.into();
        case.object["data"] = json!({"release": stored});
        assert_eq!(case.verdict(), format!("{expected} from helm"));
    }
}

#[test]
fn a_long_name_gives_the_same_short_id_for_ever() {
    let id_of = |length| {
        let stored = marked(helm_marks(&"r".repeat(length))).stored();
        stored.label(KEY).unwrap().to_owned()
    };
    assert_eq!(id_of(58), "r".repeat(58) + ".shop");
    assert_eq!(id_of(59), "r".repeat(52) + "-a4c6766dd1");
    assert_ne!(id_of(59), id_of(60));
}
