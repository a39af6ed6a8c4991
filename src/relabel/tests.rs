use std::sync::Arc;

use serde_json::{Value, json};

use super::{
    Modes,
    census::{Census, Node},
    steps::{self, Goal, Hold, Past, Transfer},
    traits::Traits,
};
use crate::{
    model::{KindFilter, Live, ObjectExt, Resource, Settings, names::DEFAULT_LABEL_KEY as KEY},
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
    let settings = Settings::default();
    let node = |object: Value| {
        let kind = object.text("/kind");
        let resource = Arc::new(Resource::new(object.text("/apiVersion"), kind, kind, true));
        let item = Live::whole(&resource, object, |object| Traits::of(object, &settings));
        Node::new(item, &settings)
    };
    let census = Census::of(objects.into_iter().map(node).collect(), &settings);
    let steps = steps::plan(&census, &goal, &Past::default(), &settings);
    let describe = |step: &steps::Step| {
        let node = &census.nodes[step.place.index];
        let (name, to) = (&node.item.metadata.name, step.to.as_ref());
        let to = to.map(|id| id.as_str());
        (node.id(&settings) != to).then(|| match &step.hold {
            None => format!("{name}>{}", to.unwrap_or_default()),
            Some(Hold::OtherInstance(id)) => format!("{name}!of-{id}"),
            Some(Hold::Owner(owner)) => format!("{name}!follows-{}", owner.name),
            Some(Hold::Selector(holder)) => format!("{name}!picked-by-{}", holder.name),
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
        outcome(objects, Goal::Transfer(transfer("a", ""))),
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
        let goal = Goal::Agreement(Modes {
            cluster_auto: false,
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
        bare("Pod below owner=joint"),
    ];
    let audit = Goal::Agreement(Modes::default());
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
    let audit = Goal::Agreement(Modes::default());
    assert_eq!(outcome(objects, audit), "by-hand>a provisioned>a");
}
