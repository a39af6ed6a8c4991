use serde_json::{Value, json};

use super::{
    owners::Owner,
    untagged::{Facts, explain},
};
use crate::{
    model::{Kind, Live, Metadata, Resource, Settings, names::DEFAULT_LABEL_KEY, owners::Tie},
    tag::NamespaceMode,
};

fn live(resource: &Resource, name: &str, mut metadata: Value) -> Live {
    metadata["name"] = name.into();
    metadata["uid"] = name.into();
    if resource.namespaced && metadata["namespace"].is_null() {
        metadata["namespace"] = "shop".into();
    }
    let metadata = Metadata::of(&json!({"metadata": metadata}));
    Live::bare(&resource.clone().into(), metadata)
}

fn owner(tie: Tie, live: Live) -> Owner {
    Owner {
        object: live.reference(),
        tie,
        found: Ok(Some(live)),
    }
}

#[test]
fn an_untagged_object_gets_its_reason_and_its_cure() {
    let plain = |kind: Kind, name| live(kind.resource(), name, json!({}));
    let pod = || plain(Kind::Pod, "p");
    let tagged =
        |resource: &Resource, id| live(resource, id, json!({"labels": {DEFAULT_LABEL_KEY: id}}));
    let set = |id| tagged(Kind::StatefulSet.resource(), id);
    let helm = json!({"annotations": {"meta.helm.sh/release-name": "blog", "meta.helm.sh/release-namespace": "shop"}});
    let release = |kind: Kind| live(kind.resource(), "r", helm.clone());
    let controller = |live| vec![vec![owner(Tie::Controller, live)]];
    let widgets = Resource::new("example.com/v1", "Widget", "widgets", true);
    let unread = Owner {
        found: Err("forbidden".into()),
        ..owner(Tie::Controller, set("a"))
    };
    let taken = live(
        Kind::Volume.resource(),
        "v",
        json!({"annotations": {"pv.kubernetes.io/bound-by-controller": "yes"}}),
    );
    let bound_to = || {
        vec![vec![owner(
            Tie::ClaimRef,
            tagged(Kind::VolumeClaim.resource(), "a"),
        )]]
    };
    #[rustfmt::skip]
    let cases = [
        ("", pod(), vec![], "it has no owner", "earmark adopt ID -n shop"),
        ("", plain(Kind::ClusterRole, "c"), vec![], "cluster-scoped", "earmark apply ID --adopt"),
        ("", plain(Kind::Lease, "l"), vec![], "never labels", "nothing"),
        ("", plain(Kind::PodTemplate, "t"), vec![], "settings ignore", "--ignored-kinds"),
        ("bound", plain(Kind::ServiceAccount, "default"), vec![], "every namespace", "nothing"),
        ("auto", live(Kind::Pod.resource(), "p", json!({"namespace": "kube-system"})), vec![], "exempt", "earmark apply"),
        ("bound", pod(), vec![], "is bound to web-1", "earmark audit -n shop --fix"),
        ("auto", release(Kind::Secret), vec![], "gives it the ID blog.shop", "earmark audit -n shop --fix"),
        ("auto", release(Kind::ClusterRole), vec![], "gives it the ID blog.shop", "earmark audit -A --fix"),
        ("", release(Kind::Secret), vec![], "auto mode is off", "earmark bind cluster --auto"),
        ("opted out", release(Kind::Secret), vec![], "earmark.dev/auto=false", "earmark bind namespace shop --auto"),
        ("not installed", release(Kind::Secret), vec![], "auto mode is off", "earmark install"),
        ("", pod(), controller(release(Kind::StatefulSet)), "StatefulSet shop/r has no ID either: its marks", "earmark bind cluster --auto"),
        ("", pod(), controller(set("a")), "belongs to a, but it was created before", "earmark audit -n shop --fix"),
        ("not installed", pod(), controller(set("a")), "not installed", "earmark audit -n shop --fix"),
        ("", pod(), controller(tagged(&widgets, "a")), "may not read Widget.example.com", "aggregate-to-owners"),
        ("", pod(), vec![vec![unread]], "cannot be read", "earmark adopt"),
        ("", pod(), vec![vec![owner(Tie::Reference, set("a")), owner(Tie::Reference, set("b"))]], "no ID in common", "earmark adopt"),
        ("", plain(Kind::Volume, "v"), bound_to(), "belongs to a", "earmark audit -A --fix"),
        ("", taken, bound_to(), "was not made for", "earmark apply"),
    ];
    let settings = Settings {
        ignored_kinds: vec![Kind::PodTemplate.resource().kind.clone()],
        ..Settings::default()
    };
    for (context, object, levels, reason, cure) in cases {
        let found = explain(&Facts {
            object: &object,
            levels: &levels,
            manager: None,
            mode: NamespaceMode {
                binding: (context == "bound").then(|| "web-1".into()),
                auto: context == "auto",
                fallback: false,
            },
            opted_out: context == "opted out",
            is_installed: context != "not installed",
            settings: &settings,
        });
        let holds = found.reason.contains(reason) && found.cure.contains(cure);
        assert!(holds, "{reason:?} and {cure:?} in {found:?}");
    }
}
