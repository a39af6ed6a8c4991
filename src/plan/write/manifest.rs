//! What the applier sends of a manifest, and what it reads in one.

use serde_json::{Value, json};

use crate::{
    model::{
        ClaimSet, GroupKind, Kind, ObjectExt, ObjectKey, Packed, Resource, check_namespace,
        hex_digest,
        names::{CREATE_ONLY_ANNOTATION, JOB_NAME_LABELS},
    },
    plan::redact::secret,
};

const DIGEST_DIGITS: usize = 24;

/// Checks a manifest, and removes what would undo another party's work at every apply.
pub fn prepare(object: &mut Value, is_hook: bool) -> Result<(), String> {
    check_name(object, is_hook)?;
    match object.group_kind().known() {
        Kind::Secret => secret::merge_string_data(object)?,
        Kind::ConfigMap => {
            for field in ["data", "binaryData"] {
                let values = object.get_mut(field).and_then(Value::as_object_mut);
                for (_, value) in values.into_iter().flatten() {
                    if value.is_null() {
                        *value = "".into();
                    }
                }
            }
        }
        Kind::ClusterRole if object["aggregationRule"].is_object() => {
            object.take_out(&["rules"]);
        }
        Kind::MutatingWebhooks | Kind::ValidatingWebhooks => {
            let webhooks = object.get_mut("webhooks").and_then(Value::as_array_mut);
            for webhook in webhooks.into_iter().flatten() {
                drop_empty_ca(webhook, "/clientConfig");
            }
        }
        Kind::ApiService => drop_empty_ca(object, "/spec"),
        Kind::Crd => drop_empty_ca(object, "/spec/conversion/webhook/clientConfig"),
        _ => {}
    }
    Ok(())
}

fn check_name(object: &Value, is_hook: bool) -> Result<(), String> {
    for field in ["name", "namespace"] {
        if !matches!(object["metadata"][field], Value::Null | Value::String(_)) {
            return Err(format!(
                "metadata.{field} is not a string: put it in quotes"
            ));
        }
    }
    let is_generated = !object.text("/metadata/generateName").is_empty();
    match object.name() {
        "" if is_generated && is_hook => Ok(()),
        "" if is_generated => Err(
            "it has generateName but no name, so no later run could find it again: give it a name"
                .to_owned(),
        ),
        "" => Err("it has no metadata.name: give it one".to_owned()),
        name if matches!(name, "." | "..") || name.contains(['/', '%']) => {
            Err("a name may not be '.' or '..', nor hold '/' or '%'".to_owned())
        }
        name if object.group_kind().is_namespace() => check_namespace(name),
        _ => Ok(()),
    }
}

fn drop_empty_ca(object: &mut Value, pointer: &str) {
    // `Cg==` is a line break, which generators write as a placeholder.
    if let Some(parent) = object
        .pointer_mut(pointer)
        .filter(|parent| matches!(parent.text("/caBundle"), "" | "Cg=="))
    {
        parent.take_out(&["caBundle"]);
    }
}

/// A field that is `null` is absent. A label or annotation is the empty string.
pub fn drop_nulls(value: &mut Value) {
    fn walk(value: &mut Value, name: &str) {
        let holds_text = matches!(name, "labels" | "annotations" | "matchLabels");
        match value {
            Value::Array(items) => items.iter_mut().for_each(|item| walk(item, "")),
            Value::Object(fields) => fields.retain(|name, value| {
                if holds_text && value.is_null() {
                    *value = "".into();
                }
                walk(value, name);
                !value.is_null()
            }),
            _ => {}
        }
    }
    walk(value, "");
}

/// Kubernetes labels a Job with its name only if it has no labels, and the instance's is one.
pub fn keep_job_name(object: &mut Value, as_written: &Value) {
    let labels = as_written["metadata"]["labels"].as_object();
    if object.group_kind().is(Kind::Job)
        && labels.is_none_or(|labels| labels.is_empty())
        && object["spec"]["manualSelector"] != true
    {
        let name = object.name().to_owned();
        for label in JOB_NAME_LABELS {
            object.put(&["metadata", "labels", label], name.as_str());
        }
    }
}

/// Changes when the manifest does, whatever the order of its keys. A Secret's covers its keys alone.
pub fn digest(object: &mut Value) -> String {
    object.sort_all_objects();
    let text = if object.group_kind().is_secret() {
        secret::outline(object).to_string()
    } else {
        object.to_string()
    };
    hex_digest(text.as_bytes(), DIGEST_DIGITS)
}

/// Of a custom resource without its metadata. Empty for other kinds.
pub fn body_digest(mut object: Value) -> String {
    if !object.group_kind().is_custom() {
        return String::new();
    }
    object.take_out(&["metadata"]);
    digest(&mut object)
}

/// The digest of a manifest that is sent with the record, of this UID, as an owner.
pub fn with_owner(digest: &str, owner: Option<&str>) -> String {
    owner.map_or_else(
        || digest.to_owned(),
        |uid| format!("{digest}+{}", hex_digest(uid.as_bytes(), 8)),
    )
}

/// Whether a recorded digest is that of this manifest, whoever owns the object.
pub fn is_same_digest(recorded: &str, digest: &str) -> bool {
    recorded.split('+').next() == Some(digest)
}

/// The kinds that a CRD will serve.
pub fn defined_by(crd: &Packed) -> Vec<Resource> {
    let crd = crd.open_if(Kind::Crd).unwrap_or_default();
    let versions = crd.items("/spec/versions").iter();
    let served = versions.filter(|version| version["served"] == true);
    let resource = |version: &Value| Resource {
        short_names: crd
            .items("/spec/names/shortNames")
            .iter()
            .map(|name| name.text("").to_owned())
            .collect(),
        ..Resource::new(
            &format!("{}/{}", crd.text("/spec/group"), version.text("/name")),
            crd.text("/spec/names/kind"),
            crd.text("/spec/names/plural"),
            crd.text("/spec/scope") == "Namespaced",
        )
    };
    served.map(resource).collect()
}

/// What an autoscaler scales. KEDA's may leave out the kind of a Deployment.
pub fn scale_target(autoscaler: &Value) -> Option<ObjectKey> {
    let target = autoscaler.pointer("/spec/scaleTargetRef")?;
    let or = |field: &str, default| target[field].as_str().unwrap_or(default);
    Some(ObjectKey {
        kind: GroupKind::of(or("apiVersion", "apps/v1"), or("kind", "Deployment")),
        namespace: autoscaler.namespace().to_owned(),
        name: target.text("/name").to_owned(),
    })
}

/// Whether Kubernetes deletes this object once it has finished.
pub fn expires(object: &Packed) -> bool {
    let job = object.open_if(Kind::Job);
    job.is_some_and(|job| job["spec"]["ttlSecondsAfterFinished"].is_number())
}

pub fn claim_set(object: &Packed) -> Option<ClaimSet> {
    ClaimSet::of(&object.open_if(Kind::StatefulSet)?)
}

/// Whether it asks to be created once and then left alone.
pub fn is_create_only(object: &Value) -> bool {
    const FLUX: &str = "kustomize.toolkit.fluxcd.io/ssa";
    object.annotation(CREATE_ONLY_ANNOTATION) == Some("true")
        || (object.annotation(FLUX).or(object.label(FLUX)))
            .is_some_and(|policy| policy.eq_ignore_ascii_case("IfNotPresent"))
}

/// A namespace that objects need and the bundle does not define.
pub fn implied_namespace(name: &str, id: &str) -> Value {
    use crate::model::names::{MANAGED_BY_LABEL, PART_OF_LABEL};
    json!({
        "apiVersion": "v1",
        "kind": "Namespace",
        "metadata": {"name": name, "labels": {PART_OF_LABEL: id, MANAGED_BY_LABEL: "earmark"}},
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_digest_ignores_key_order_and_a_secrets_values() {
        let of = |kind: &str, data: Value| {
            digest(&mut json!({"apiVersion": "v1", "kind": kind, "data": data}))
        };
        assert_eq!(
            of("ConfigMap", json!({"a": "1", "b": "2"})),
            of("ConfigMap", json!({"b": "2", "a": "1"}))
        );
        assert_ne!(
            of("ConfigMap", json!({"a": "1"})),
            of("ConfigMap", json!({"a": "2"}))
        );
        assert_eq!(
            of("Secret", json!({"a": "MQ=="})),
            of("Secret", json!({"a": "Mg=="}))
        );
        assert_ne!(
            of("Secret", json!({"a": "MQ=="})),
            of("Secret", json!({"b": "MQ=="}))
        );
    }

    #[test]
    fn a_null_is_absent_unless_it_is_a_label() {
        let mut object = json!({"a": null, "b": [{"labels": {"c": null}, "limits": {"d": null}}]});
        drop_nulls(&mut object);
        assert_eq!(object, json!({"b": [{"labels": {"c": ""}, "limits": {}}]}));
    }

    #[test]
    fn a_name_that_cannot_be_applied_is_refused() {
        for (metadata, expected) in [
            (json!({"generateName": "x-"}), "generateName"),
            (json!({}), "no metadata.name"),
            (json!({"name": 7}), "in quotes"),
            (json!({"name": "a", "namespace": 2024}), "in quotes"),
            (json!({"name": ".."}), "may not be"),
            (json!({"name": "a/status"}), "may not be"),
        ] {
            let mut object = json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata});
            assert!(
                prepare(&mut object, false).unwrap_err().contains(expected),
                "{expected}"
            );
        }
    }
}
