//! What Helm does to a chart's objects between rendering them and sending them.

use std::{cmp::Reverse, collections::HashMap};

use serde_json::Value;

use crate::model::{
    Manifest, ObjectExt, Packed,
    marks::{HELM_NAMESPACE, HELM_RELEASE},
    names::{MANAGED_BY_LABEL, WITH_CRDS_ANNOTATION},
};

/// Charts look these up to tell their own objects from another release's.
pub fn add_helms_marks(object: &mut Value, release: &str, namespace: &str) {
    object.put(&["metadata", "labels", MANAGED_BY_LABEL], "Helm");
    object.put(&["metadata", "annotations", HELM_RELEASE], release);
    object.put(&["metadata", "annotations", HELM_NAMESPACE], namespace);
}

/// The guards know a CRD by its kind, and anything else from `crds/` by this mark.
pub fn mark_as_from_crds(object: &mut Value) {
    if !object.group_kind().is_crd() {
        object.put(&["metadata", "annotations", WITH_CRDS_ANNOTATION], "true");
    }
}

/// Drops each copy of an object that subcharts share. Of those in `crds/`, which are the first
/// `crd_count`, Helm installs the first even if they differ. Returns the new count.
pub fn remove_copies(manifests: &mut Vec<Manifest<Packed>>, crd_count: usize) -> usize {
    let mut firsts = HashMap::<_, Vec<usize>>::new();
    let mut is_copy = Vec::new();
    for (at, Manifest { object, .. }) in manifests.iter().enumerate() {
        let namesakes = firsts.entry(object.head().reference().key()).or_default();
        let is_same = |first: &usize| at < crd_count || manifests[*first].object == *object;
        is_copy.push(!object.head().name().is_empty() && namesakes.iter().any(is_same));
        namesakes.push(at);
    }
    let left = is_copy[..crd_count]
        .iter()
        .filter(|is_copy| !**is_copy)
        .count();
    let mut is_copy = is_copy.into_iter();
    manifests.retain(|_| is_copy.next() == Some(false));
    left
}

/// A test hook without the names of the test hooks, which a chart may draw anew at each render.
pub fn without_names(manifest: &Packed, names: &[String]) -> Value {
    fn walk(value: &mut Value, names: &[&str]) {
        match value {
            Value::String(text) => names.iter().for_each(|name| *text = text.replace(name, "")),
            Value::Array(items) => items.iter_mut().for_each(|item| walk(item, names)),
            Value::Object(fields) => fields.values_mut().for_each(|field| walk(field, names)),
            _ => {}
        }
    }
    let mut names: Vec<&str> = names.iter().map(AsRef::as_ref).collect();
    names.sort_by_key(|name| Reverse(name.len()));
    let mut object = manifest.open();
    let fields = object.as_object_mut().into_iter().flatten();
    for (_, field) in fields.filter(|(name, _)| !["apiVersion", "kind"].contains(&name.as_str())) {
        walk(field, &names);
    }
    object
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::model::Origin;

    #[test]
    fn only_an_identical_copy_is_dropped_outside_crds() {
        let manifest = |(name, data): (&str, u8)| Manifest {
            object: Packed::from(
                &json!({"apiVersion": "v1", "kind": "A", "metadata": {"name": name}, "data": data}),
            ),
            origin: Origin {
                file: "f".into(),
                line: 1,
            },
        };
        let mut all = Vec::from(
            [
                ("crd", 1),
                ("crd", 2),
                ("a", 1),
                ("a", 1),
                ("a", 2),
                ("", 1),
                ("", 1),
            ]
            .map(manifest),
        );
        assert_eq!(remove_copies(&mut all, 2), 1);
        let data: Vec<_> = all
            .iter()
            .map(|own| own.object.open()["data"].take())
            .collect();
        assert_eq!(data, [1, 1, 2, 1, 1]);
    }
}
