use std::sync::Arc;

use serde_json::{Value, json};

use super::{
    Modes,
    census::{Census, Node},
    steps::{self, Goal, Hold, Past, Planner, Transfer},
    traits::Traits,
};
use crate::{
    model::{
        ClusterMode, KindFilter, Live, ObjectExt, Resource, Settings,
        names::DEFAULT_LABEL_KEY as KEY,
    },
    tag::NamespaceLabels,
};

/// `Kind name [id=ID] [owner=NAME] [owners=NAME,…]`, labelled `app=web`. Its name is its UID too.
fn object(text: &str, spec: Value) -> Value {
    let words: Vec<_> = text.split(' ').collect();
    let api_version = match words[0] {
        "Deployment" | "ReplicaSet" | "StatefulSet" => "apps/v1",
        "NetworkPolicy" => "networking.k8s.io/v1",
        "Database" | "Monitor" => "example.com/v1",
        _ => "v1",
    };
    let metadata =
        json!({"name": words[1], "uid": words[1], "namespace": "ns", "labels": {"app": "web"}});
    let mut object =
        json!({"apiVersion": api_version, "kind": words[0], "metadata": metadata, "spec": spec});
    for word in &words[2..] {
        match word.split_once('=').unwrap() {
            ("id", id) => object.put(&["metadata", "labels", KEY], id),
            ("owners", owners) => {
                let owners = owners.split(',').map(|owner| json!({"uid": owner}));
                object.put(&["metadata", "ownerReferences"], Value::from_iter(owners));
            }
            (_, owner) => object.put(
                &["metadata", "ownerReferences"],
                json!([{"uid": owner, "controller": true}]),
            ),
        }
    }
    object
}

fn bare(text: &str) -> Value {
    object(text, json!({}))
}

fn workload(text: &str, selector: Value) -> Value {
    let template = json!({"metadata": {"labels": {"app": "web"}}});
    object(text, json!({"selector": selector, "template": template}))
}

fn family(id: &str) -> Vec<Value> {
    let selector = json!({"matchLabels": {"app": "web"}});
    vec![
        workload(&format!("Deployment web{id}"), selector.clone()),
        workload(&format!("ReplicaSet set owner=web{id}"), selector),
        bare(&format!("Pod pod owner=set{id}")),
    ]
}

fn transfer(from: &str, to: &str) -> Transfer {
    Transfer {
        from: from.parse().ok(),
        to: to.parse().ok(),
        ..Transfer::default()
    }
}

/// `name>ID` for each label to write, and `name!why` for each that is held back.
fn outcome(objects: Vec<Value>, goal: Goal) -> String {
    outcome_with(objects, goal, false)
}

fn outcome_with(objects: Vec<Value>, goal: Goal, restart: bool) -> String {
    let settings = Settings::default();
    let node = |object: Value| {
        let kind = object.text("/kind");
        let resource = Arc::new(Resource::new(object.text("/apiVersion"), kind, kind, true));
        let item = Live::whole(&resource, object, |object| Traits::of(object, &settings));
        Node::new(item, &settings)
    };
    let census = Census::of(objects.into_iter().map(node).collect(), &settings);
    let planner = Planner {
        goal: &goal,
        restart,
        past: &Past::default(),
        settings: &settings,
    };
    let steps = steps::plan(&census, &planner);
    let describe = |step: &steps::Step| {
        let node = &census.nodes[step.place.index];
        let (name, to) = (&node.item.metadata.name, step.to.as_ref());
        let to = to.map(|id| id.as_str());
        (node.id(&settings) != to).then(|| match &step.hold {
            None => format!("{name}>{}", to.unwrap_or_default()),
            Some(Hold::OtherInstance(id)) => format!("{name}!of-{id}"),
            Some(Hold::Owner(owner)) => format!("{name}!follows-{}", owner.name),
            Some(Hold::Selector(holder)) => format!("{name}!picked-by-{}", holder.name),
            Some(Hold::Workloads) => format!("{name}!has-workloads"),
            Some(Hold::OtherApplication(id)) => format!("{name}!marked-{id}"),
            Some(hold) => panic!("{hold}"),
        })
    };
    let words: Vec<_> = steps.iter().filter_map(describe).collect();
    words.join(" ")
}

#[test]
fn a_transfer_takes_its_own_and_their_descendants() {
    let objects = vec![
        bare("ConfigMap free"),
        bare("ConfigMap kube-root-ca.crt"),
        bare("ConfigMap theirs id=c"),
        bare("Database db id=a"),
        bare("Pod stray id=a"),
        bare("Secret late owner=db"),
        bare("Secret under-theirs owner=theirs"),
    ];
    for (from, to, expected) in [
        (
            "",
            "a",
            "free>a theirs!of-c under-theirs!follows-theirs late>a",
        ),
        ("a", "b", "theirs!of-c db>b late>b stray>b"),
        ("a", "", "theirs!of-c db> stray>"),
    ] {
        let goal = Goal::Transfer(transfer(from, to));
        assert_eq!(outcome(objects.clone(), goal), expected);
    }
}

#[test]
fn a_selection_brings_descendants_but_never_parts_them_from_their_owner() {
    for (only, skip, expected) in [
        ("deployment", "", "web>a set>a pod>a"),
        ("deployment", "pod", "web>a set>a"),
        ("", "deployment", ""),
        ("pod", "", "pod!follows-set"),
    ] {
        let names = |text: &str| text.split_whitespace().map(str::to_owned).collect();
        let goal = Goal::Transfer(Transfer {
            kinds: KindFilter {
                only: names(only),
                skip: names(skip),
            },
            ..transfer("", "a")
        });
        assert_eq!(outcome(family(""), goal), expected, "{only} {skip}");
    }
}

#[test]
fn a_selector_that_would_lose_pods_pins_their_whole_workload() {
    const PINNED: &str = "web!picked-by-x set!follows-web pod!follows-set";
    const FREE: &str = "web>b set>b pod>b";
    let expression = |operator: &str, values: &[&str]| json!({"matchExpressions": [{"key": KEY, "operator": operator, "values": values}]});
    let peer = |selector| json!({"ingress": [{"from": [{"podSelector": selector}]}]});
    for (holder, spec, expected) in [
        ("Service x", json!({"selector": {KEY: "a"}}), PINNED),
        (
            "Service x",
            json!({"selector": {KEY: "a", "app": "db"}}),
            FREE,
        ),
        ("Service x", json!({"selector": {KEY: "b"}}), FREE),
        ("NetworkPolicy x", peer(expression("NotIn", &["b"])), PINNED),
        ("NetworkPolicy x", peer(expression("In", &["a", "b"])), FREE),
        ("NetworkPolicy x", peer(expression("Exists", &[])), FREE),
        (
            "Monitor x",
            json!({"selector": {"matchLabels": {KEY: "a"}}}),
            PINNED,
        ),
    ] {
        let objects = [family(" id=a"), vec![object(holder, spec.clone())]].concat();
        let goal = Goal::Transfer(transfer("a", "b"));
        assert_eq!(outcome(objects, goal), expected, "{spec}");
    }
}

#[test]
fn a_pinned_pod_pins_an_owner_whose_templates_are_unknown() {
    let objects = vec![
        bare("Database db id=a"),
        bare("Pod pod id=a owner=db"),
        object("Service x id=a", json!({"selector": {KEY: "a"}})),
        bare("Endpoints x id=a"),
    ];
    assert_eq!(
        outcome_with(objects, Goal::Transfer(transfer("a", "")), true),
        "db!picked-by-x pod!follows-db x> x>"
    );
}

#[test]
fn a_lone_pod_is_not_handed_to_a_workload() {
    let objects = vec![
        bare("Pod lone"),
        workload("ReplicaSet set id=a", json!({"matchLabels": {KEY: "a"}})),
    ];
    let goal = Goal::Transfer(transfer("", "a"));
    assert_eq!(outcome(objects, goal), "lone!picked-by-set");
}

#[test]
fn an_audit_judges_a_child_by_what_its_owner_will_hold() {
    let claims = json!({"volumeClaimTemplates": [{"metadata": {"name": "data"}}]});
    let others = vec![
        bare("PersistentVolumeClaim data-db-0"),
        bare("PersistentVolumeClaim data-other-0"),
        object("StatefulSet db id=b", claims),
    ];
    for (binding, expected) in [
        (None, "data-db-0>b"),
        (Some("b"), "web>b set>b pod>b data-other-0>b data-db-0>b"),
    ] {
        let mode = NamespaceLabels {
            binding: binding.map(str::to_owned),
            auto: None,
        };
        let goal = Goal::Audit(Modes {
            cluster: false.into(),
            namespaces: [("ns".to_owned(), mode)].into(),
        });
        let objects = [family(" id=a"), others.clone()].concat();
        assert_eq!(outcome(objects, goal), expected);
    }
}

#[test]
fn owners_that_are_not_controllers_count_last_and_only_together() {
    let objects = vec![
        bare("ConfigMap chained owners=joint"),
        bare("ConfigMap joint owners=x,y,gone"),
        bare("ConfigMap own id=c owners=x"),
        bare("ConfigMap partly owners=x,free"),
        bare("ConfigMap split owners=x,z"),
        bare("Database free"),
        bare("Database x id=a"),
        bare("Database y id=a"),
        bare("Database z id=b"),
        bare("Secret below owner=joint"),
    ];
    let audit = Goal::Audit(Modes::default());
    assert_eq!(outcome(objects.clone(), audit), "chained>a joint>a below>a");
    assert_eq!(
        outcome(objects.clone(), Goal::Transfer(transfer("a", "n"))),
        "chained>n joint>n below>n own!of-c x>n y>n z!of-b"
    );
    let adopted = outcome(objects, Goal::Transfer(transfer("", "n")));
    assert!(
        adopted.contains("joint!follows-x below!follows-joint"),
        "{adopted}"
    );
}

#[test]
fn a_volume_follows_its_claim_only_if_it_was_made_for_it() {
    let volume = |name: &str, created: &str, annotations: &[&str]| {
        let spec = json!({"claimRef": {"uid": "data"}});
        let mut volume = object(&format!("PersistentVolume {name}"), spec);
        volume["metadata"]["creationTimestamp"] = format!("{created}-01-01T00:00:00Z").into();
        for key in annotations {
            let key = format!("pv.kubernetes.io/{key}");
            volume.put(&["metadata", "annotations", &key], "yes");
        }
        volume
    };
    let mut claim = bare("PersistentVolumeClaim data id=a");
    claim["metadata"]["creationTimestamp"] = "2020-01-01T00:00:00Z".into();
    let objects = vec![
        claim,
        volume("by-hand", "2021", &[]),
        volume("older", "2019", &[]),
        volume("picked", "2021", &["bound-by-controller"]),
        volume(
            "provisioned",
            "2021",
            &["bound-by-controller", "provisioned-by"],
        ),
    ];
    let audit = Goal::Audit(Modes::default());
    assert_eq!(outcome(objects, audit), "by-hand>a provisioned>a");
}

fn marked(text: &str, labels: Value, annotations: Value) -> Value {
    let mut object = bare(text);
    let marks = json!({"metadata": {"labels": labels, "annotations": annotations}});
    json_patch::merge(&mut object, &marks);
    object
}

#[test]
fn an_audit_replaces_only_an_id_that_it_can_account_for() {
    let helm =
        |name| json!({"meta.helm.sh/release-name": name, "meta.helm.sh/release-namespace": "ns"});
    let released = |text| marked(text, json!({}), helm("shop"));
    let tracked = |text, place: &str| {
        let mut annotations = helm("old");
        annotations["argocd.argoproj.io/tracking-id"] = format!("app:/ConfigMap:{place}").into();
        marked(text, json!({}), annotations)
    };
    let restored = |text| {
        let tracking = json!({"argocd.argoproj.io/tracking-id": "app:/ConfigMap:other/a"});
        marked(text, json!({}), tracking)
    };
    let weak = |text| {
        marked(
            text,
            json!({"app.kubernetes.io/instance": "kit"}),
            json!({}),
        )
    };
    #[rustfmt::skip]
    let cases = [
        (false, vec![released("ConfigMap a id=mine")], ""),
        (false, vec![released("ConfigMap a id=old.ns")], "a!marked-shop.ns"),
        (false, vec![tracked("ConfigMap a id=old.ns", "ns/a"), bare("Secret b id=old.ns owners=a"), bare("Secret c id=mine owners=a")], "a>app b>app"),
        (false, vec![released("ConfigMap a id=shop.ns"), bare("Secret b id=old.ns owners=a")], "b>shop.ns"),
        (false, vec![restored("ConfigMap a id=app"), bare("Secret b id=app owner=a")], "a> b>"),
        (false, vec![bare("Service a id=host"), released("Secret b id=shop.ns owners=a")], "b>host"),
        (false, vec![bare("ConfigMap a id=x"), bare("ConfigMap b id=y"), bare("Secret c id=x owners=a,b")], ""),
        (true, vec![bare("ConfigMap a"), bare("ConfigMap b id=mine"), bare("ConfigMap kube-root-ca.crt")], "a>namespace__ns"),
        (true, vec![weak("ConfigMap a id=namespace__ns"), bare("Secret b id=namespace__ns owner=a")], "a>kit.ns b>kit.ns"),
        (true, vec![bare("ConfigMap a"), bare("Secret b id=mine owner=a")], "a>namespace__ns"),
        (false, vec![released("Database a"), bare("Pod b owner=a"), released("Database idle")], "a!has-workloads b>shop.ns idle>shop.ns"),
    ];
    for (fallback, objects, expected) in cases {
        let goal = Goal::Audit(Modes {
            cluster: ClusterMode {
                auto: true,
                fallback,
            },
            ..Modes::default()
        });
        assert_eq!(outcome(objects, goal), expected);
    }
    let objects = vec![
        weak("ConfigMap a id=kit.ns"),
        bare("Secret b id=kit.ns owner=a"),
        bare("Secret c id=namespace__ns"),
        released("Secret d id=shop.ns"),
    ];
    let adopted = outcome(objects, Goal::Transfer(transfer("", "n")));
    assert_eq!(adopted, "a>n b>n c>n d!of-shop.ns");
}

#[test]
fn a_policy_of_another_namespace_pins_only_what_its_peers_pick() {
    let picked = json!({"matchLabels": {KEY: "a"}});
    let peer = json!({"namespaceSelector": {}, "podSelector": picked});
    for (spec, expected) in [
        (json!({"ingress": [{"from": [peer]}]}), "pod!picked-by-x"),
        (json!({"podSelector": picked}), "pod>b"),
    ] {
        let mut policy = object("NetworkPolicy x", spec);
        policy["metadata"]["namespace"] = "other".into();
        let objects = vec![bare("Pod pod id=a"), policy];
        assert_eq!(
            outcome(objects, Goal::Transfer(transfer("a", "b"))),
            expected
        );
    }
}
