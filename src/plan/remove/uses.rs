//! The objects that depend on another without naming it as an owner.

use std::collections::{HashMap, HashSet};

use serde_json::{Value, json};

use crate::{
    model::{GroupKind, Kind, Live, ObjectExt, ObjectKey},
    plan::remove::collector,
};

/// The object that Kubernetes deletes this one with, though it is no owner.
pub fn taken_with(live: &Live) -> Option<ObjectKey> {
    let (namespace, name) = (&live.metadata.namespace, &live.metadata.name);
    match live.kind() {
        Kind::Endpoints => Some(Kind::Service.resource().object(namespace, name).key()),
        Kind::Secret => (live
            .metadata
            .annotation("kubernetes.io/service-account.name"))
        .map(|account| {
            Kind::ServiceAccount
                .resource()
                .object(namespace, account)
                .key()
        }),
        Kind::Volume => {
            let volume = live.detail.as_ref()?;
            let (claim, _) = claim_of(volume)?;
            (volume.text("/spec/persistentVolumeReclaimPolicy") == "Delete").then(|| claim.key())
        }
        _ => None,
    }
}

/// The claim that a volume is bound to, and its UID.
pub fn claim_of(volume: &Value) -> Option<(crate::model::ObjectRef, &str)> {
    let bound = volume
        .pointer("/spec/claimRef")
        .filter(|bound| !bound.text("/uid").is_empty())?;
    let claim = Kind::VolumeClaim
        .resource()
        .object(bound.text("/namespace"), bound.text("/name"));
    Some((claim, bound.text("/uid")))
}

/// All that is kept of a Pod's body: the kind and name of each object that it needs to start.
pub fn uses(pod: Value) -> Value {
    let mut used = vec![json!(["ServiceAccount", pod["spec"]["serviceAccountName"]])];
    collect_uses(&pod["spec"], &mut used);
    let has_ended = matches!(pod.text("/status/phase"), "Succeeded" | "Failed");
    json!({"uses": used, "hasEnded": has_ended})
}

fn collect_uses(value: &Value, used: &mut Vec<Value>) {
    for item in value.as_array().into_iter().flatten() {
        collect_uses(item, used);
    }
    for (key, value) in value.as_object().into_iter().flatten() {
        match key.as_str() {
            "configMap" | "configMapRef" | "configMapKeyRef" => {
                used.push(json!(["ConfigMap", value["name"]]))
            }
            "secret" | "secretRef" | "secretKeyRef" | "nodePublishSecretRef" => {
                used.push(json!(["Secret", value["name"]]))
            }
            "secretName" => used.push(json!(["Secret", value])),
            "claimName" => used.push(json!(["PersistentVolumeClaim", value])),
            "imagePullSecrets" => used.extend(
                value
                    .items("")
                    .iter()
                    .map(|one| json!(["Secret", one["name"]])),
            ),
            _ => {}
        }
        collect_uses(value, used);
    }
}

/// For a Pod whose detail is [`uses`].
pub fn used_by(pod: &Live) -> impl Iterator<Item = ObjectKey> {
    let uses = pod.detail.iter().flat_map(|detail| detail.items("/uses"));
    uses.map(|used| ObjectKey {
        kind: GroupKind::new("", used.text("/0")),
        namespace: pod.metadata.namespace.clone(),
        name: used.text("/1").to_owned(),
    })
}

/// For each object, a Pod that uses it and is not finished, terminating or in `going`.
pub fn users<'a>(pods: &'a [Live], going: &HashSet<String>) -> HashMap<ObjectKey, &'a Live> {
    let stays = |pod: &&Live| {
        pod.detail
            .as_ref()
            .is_some_and(|detail| detail["hasEnded"] == false)
            && !(pod.metadata.is_terminating()
                || going.contains(pod.uid())
                || collector::is_collected(&pod.metadata, going))
    };
    let pods = pods.iter().filter(stays);
    pods.flat_map(|pod| used_by(pod).map(move |key| (key, pod)))
        .collect()
}
