//! How an update is sent. A server-side apply can leave a default of the old manifest behind, such as
//! a `targetPort`, and finding that out takes a read and dry runs. Most changes cannot cause it.

use serde_json::Value;

use crate::model::{Kind, ObjectExt};

/// How far a manifest is from the one that its object was last written from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Extent {
    Same,
    /// Only the object's own labels and annotations differ.
    Metadata,
    /// Only values differ from which Kubernetes derives no default, such as an image's tag.
    Values,
    /// Anything else, or the earlier manifest is unknown.
    Structure,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    /// One server-side apply.
    Apply,
    /// The same, after a read of what the manifest leaves to the live object.
    ReadAndApply,
    /// Dry runs tell whether an apply ends where a create would.
    Converge,
}

pub struct Facts {
    pub extent: Extent,
    /// A server-side apply by earmark wrote every field that the last manifest set.
    pub owns_its_fields: bool,
    pub reverts_edits: bool,
    /// Nobody has changed the object since earmark wrote it.
    pub is_as_left: bool,
    /// It has no pod templates, or each is known to carry the ID.
    pub has_known_templates: bool,
    pub is_autoscaled: bool,
    /// Of a custom resource: an apply replaces a list or map, in which an operator may have set more.
    pub replaces_whole: bool,
}

pub fn choose(manifest: &Value, facts: &Facts) -> Method {
    let kind = manifest.group_kind();
    let is_plain = if kind.is_custom() {
        facts.extent <= Extent::Metadata && !facts.replaces_whole
    } else {
        facts.extent <= Extent::Values || kind.is(Kind::ConfigMap)
    };
    if !is_plain || !facts.owns_its_fields || facts.reverts_edits {
        return Method::Converge;
    }
    let is_known = match facts.extent {
        Extent::Same => facts.is_as_left || !facts.is_autoscaled,
        Extent::Metadata | Extent::Values => facts.is_as_left,
        Extent::Structure => false,
    };
    if is_known && facts.has_known_templates {
        Method::Apply
    } else {
        Method::ReadAndApply
    }
}

pub fn extent(earlier: &Value, manifest: &Value) -> Extent {
    compare(earlier, manifest, &mut Vec::new())
}

/// `path` names the fields that lead here, without the items of lists.
fn compare<'a>(earlier: &'a Value, new: &'a Value, path: &mut Vec<&'a str>) -> Extent {
    if earlier == new {
        return Extent::Same;
    }
    match (&path[..], earlier, new) {
        (["metadata", "labels" | "annotations"], ..) => Extent::Metadata,
        (["spec", "template", "metadata", "labels" | "annotations"], ..) => Extent::Values,
        (_, Value::Object(before), Value::Object(after)) => {
            let mut widest = Extent::Same;
            let added = after.keys().filter(|name| !before.contains_key(*name));
            for name in before.keys().chain(added) {
                path.push(name);
                widest = widest.max(compare(&earlier[name], &new[name], path));
                path.pop();
            }
            widest
        }
        (_, Value::Array(before), Value::Array(after)) if before.len() == after.len() => {
            let items = before
                .iter()
                .zip(after)
                .map(|(before, after)| compare(before, after, path));
            items.max().unwrap_or(Extent::Same)
        }
        (["data" | "binaryData", _] | [.., "env", "value"], Value::String(_), Value::String(_))
        | (["spec", "replicas"], Value::Number(_), Value::Number(_)) => Extent::Values,
        // Only the tag `latest`, or none, gives another `imagePullPolicy`.
        ([.., "image"], Value::String(before), Value::String(after))
            if has_fixed_tag(before) && has_fixed_tag(after) =>
        {
            Extent::Values
        }
        _ => Extent::Structure,
    }
}

fn has_fixed_tag(image: &str) -> bool {
    let name = image.rsplit('/').next().unwrap_or_default();
    name.contains(':') && !name.contains(":latest")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_change_is_as_wide_as_its_widest_part() {
        let containers = |image: &str| json!({"spec": {"template": {"spec": {"containers": [{"image": image}]}}}});
        let mut earlier = containers("host:5000/web:1");
        json_patch::merge(
            &mut earlier,
            &json!({"metadata": {"name": "a"}, "spec": {"replicas": 1}}),
        );
        for (patch, expected) in [
            (json!({}), Extent::Same),
            (
                json!({"metadata": {"labels": {"chart": "2"}}}),
                Extent::Metadata,
            ),
            (
                json!({"metadata": {"finalizers": ["f"]}}),
                Extent::Structure,
            ),
            (
                json!({"metadata": {"labels": {"a": "b"}}, "spec": {"replicas": 2}}),
                Extent::Values,
            ),
            (json!({"spec": {"replicas": null}}), Extent::Structure),
            (containers("web:2"), Extent::Values),
            (containers("host:5000/web"), Extent::Structure),
            (containers("web:latest"), Extent::Structure),
        ] {
            let mut manifest = earlier.clone();
            json_patch::merge(&mut manifest, &patch);
            assert_eq!(extent(&earlier, &manifest), expected, "{patch}");
        }
    }

    #[test]
    fn only_a_change_that_can_leave_a_default_needs_dry_runs() {
        let of = |api_version: &str, kind: &str, spec: Value| json!({"apiVersion": api_version, "kind": kind, "spec": spec});
        let service = of("v1", "Service", json!({}));
        let as_left: fn(&mut Facts) = |_| {};
        for (manifest, extent, change, expected) in [
            (&service, Extent::Metadata, as_left, Method::Apply),
            (&service, Extent::Structure, as_left, Method::Converge),
            (
                &service,
                Extent::Metadata,
                |facts| facts.is_as_left = false,
                Method::ReadAndApply,
            ),
            (
                &service,
                Extent::Values,
                |facts| facts.has_known_templates = false,
                Method::ReadAndApply,
            ),
            (
                &service,
                Extent::Same,
                |facts| facts.owns_its_fields = false,
                Method::Converge,
            ),
            (
                &service,
                Extent::Same,
                |facts| facts.reverts_edits = true,
                Method::Converge,
            ),
            (
                &of("v1", "ConfigMap", json!({})),
                Extent::Structure,
                as_left,
                Method::ReadAndApply,
            ),
            (
                &of("x.io/v1", "A", json!({"a": [1]})),
                Extent::Metadata,
                as_left,
                Method::Apply,
            ),
            (
                &of("x.io/v1", "A", json!({"a": [{}]})),
                Extent::Metadata,
                as_left,
                Method::Converge,
            ),
        ] {
            let mut facts = Facts {
                extent,
                owns_its_fields: true,
                reverts_edits: false,
                is_as_left: true,
                has_known_templates: true,
                is_autoscaled: false,
                replaces_whole: crate::plan::update::generated::replaces_whole(manifest, None),
            };
            change(&mut facts);
            assert_eq!(choose(manifest, &facts), expected, "{manifest} {extent:?}");
        }
    }
}
