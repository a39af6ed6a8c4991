//! The webhook and `audit` give the same objects the same IDs.

use super::scene::*;
use crate::support::{objects::*, *};

const SEED: u64 = 7;
const OBJECTS: usize = 150;

/// Gives an object one deployer's marks for the application `app`.
fn mark(object: Value, ns: &str, app: &str, random: &mut fastrand::Rng) -> Value {
    let name = name_of(&object).to_owned();
    let kind = object["kind"].as_str().unwrap().to_owned();
    let (group, _) = (object["apiVersion"].as_str().unwrap().split_once('/')).unwrap_or_default();
    let tracking = |name: &str| format!("{app}:{group}/{kind}:{ns}/{name}");
    let (own, copied) = (tracking(&name), tracking("another"));
    let pair = |object, domain: &str| {
        let object = labelled(object, &format!("{domain}/name"), app);
        labelled(object, &format!("{domain}/namespace"), ns)
    };
    match random.u8(..9) {
        0 => released(object, app, ns),
        1 => annotated(object, "argocd.argoproj.io/tracking-id", &own),
        2 => annotated(object, "argocd.argoproj.io/tracking-id", &copied),
        3 => pair(object, "kustomize.toolkit.fluxcd.io"),
        4 => pair(object, "instance.timoni.sh"),
        5 => labelled(object, "kluctl.io/discriminator", app),
        6 => labelled(object, "kapp.k14s.io/app", "1700000000"),
        7 => labelled(object, "generate.kyverno.io/policy-name", app),
        _ => labelled(object, "app.kubernetes.io/instance", app),
    }
}

/// Creates objects with random marks, owners and links. The seed alone decides what they are.
fn populate(cluster: &Cluster, ns: &str) -> Vec<Value> {
    let mut random = fastrand::Rng::with_seed(SEED);
    let mut made: Vec<Value> = Vec::new();
    for number in 0..OBJECTS {
        let name = format!("o{number}");
        let mut object = match random.u8(..4) {
            0 => custom(CACHES, "Cache", &name),
            1 => custom(CERTIFICATES, "Certificate", &name),
            _ => config_map(&name),
        };
        if object["kind"] == "Certificate" {
            object["spec"] = json!({"secretName": format!("o{}", number + 1)});
        }
        if let Some(parent) = made.last().filter(|last| last["kind"] == "Certificate") {
            let secret = custom("v1", "Secret", &name);
            object = annotated(secret, "cert-manager.io/certificate-name", name_of(parent));
        }
        for _ in 0..random.u8(..3) {
            let app = format!("app{}", random.u8(..3));
            object = mark(object, ns, &app, &mut random);
        }
        // The server may read no Secret.
        let owners: Vec<_> = made.iter().filter(|own| own["kind"] != "Secret").collect();
        if !owners.is_empty() && random.bool() {
            object = owned(object, owners[random.usize(..owners.len())], random.bool());
        }
        made.push(make(cluster, ns, &object));
    }
    made
}

#[test]
fn an_audit_gives_what_the_webhook_would_have_given() {
    let cluster = with_operators();
    let early = auto_namespace(cluster, "early");
    let late = cluster.namespace("late");
    let by_webhook = populate(cluster, &early);
    let by_audit = populate(cluster, &late);
    cluster.earmark(format!("audit -n {early}")).ok();

    cluster
        .earmark(format!("bind namespace {late} --auto"))
        .ok();
    cluster.earmark(format!("audit -n {late} --fix")).ok();
    for (one, other) in by_webhook.iter().zip(&by_audit) {
        let fixed = id_now(cluster, &late, other).map(|id| id.replace(&late, &early));
        assert_eq!(fixed.as_deref(), id_of(one), "seed {SEED}: {one:#}");
    }
    let tagged = by_webhook.iter().filter_map(id_of).count();
    assert!((OBJECTS / 3..OBJECTS).contains(&tagged), "{tagged} tagged");
}
