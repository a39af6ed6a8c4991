//! What an update would do to an object, as far as that can be told without asking the API server.

use serde_json::Value;

use crate::plan::update::{
    fields::{self, Node, Part},
    replacement::{FieldAction, Replacement, Rules},
};

/// The object after the update, for a user who may not send a dry run. Defaults stay as they are, and
/// admission is not asked. `earlier` is the manifest that `live` was last written from.
pub fn predict(
    manifest: &Value,
    earlier: Option<&Value>,
    live: &Value,
    entries: Vec<Value>,
    rules: Rules<'_>,
) -> Value {
    let writers = Node::of(&entries, rules.manager);
    let replacement = Replacement::new(manifest, live, entries, rules);
    let stays = (replacement.extras.iter()).map(|extra| extra.action != FieldAction::Goes);
    let mut after = replacement.build(&stays.collect::<Vec<_>>());
    if let Some(earlier) = earlier {
        keep_as_stored(&mut after, earlier, live, &writers);
    }
    after
}

/// The API server stores `0.5` CPUs as `500m`, and leaves out a `false`. So a field keeps its stored
/// form if the manifest has not changed it and nobody else has written it.
fn keep_as_stored(after: &mut Value, earlier: &Value, live: &Value, writers: &Node) {
    match after {
        _ if writers.is_leaf() && writers.is_only_ours() && after == earlier => {
            *after = live.clone()
        }
        Value::Object(fields) => {
            for (name, writers) in &writers.fields {
                if let Some(value) = fields.get_mut(name) {
                    keep_as_stored(value, &earlier[name], &live[name], writers);
                }
            }
            fields.retain(|name, value| !value.is_null() || live.get(name).is_some());
        }
        Value::Array(items) => {
            for (key, writers) in &writers.items {
                let part = Part::Item(key.clone());
                if let Some(item) = items.iter_mut().find(|item| fields::has_key(item, key))
                    && let (Some(earlier), Some(live)) = (part.find(earlier), part.find(live))
                {
                    keep_as_stored(item, earlier, live, writers);
                }
            }
        }
        _ => {}
    }
}

/// The part of `live` that an update overwrites or removes: without its status, its defaults and the
/// fields that others keep.
pub fn overwritten(manifest: &Value, live: &Value, entries: Vec<Value>, rules: Rules<'_>) -> Value {
    let mut part = live.clone();
    for extra in Replacement::new(manifest, live, entries, rules).extras {
        if extra.action != FieldAction::Goes {
            remove(&mut part, &extra.path.0);
        }
    }
    drop_empty(&mut part);
    part.sort_all_objects();
    part
}

fn remove(value: &mut Value, path: &[Part]) {
    match (path, value) {
        ([Part::Field(name)], Value::Object(fields)) => drop(fields.remove(name)),
        ([Part::Item(key)], Value::Array(items)) => {
            items.retain(|item| !fields::has_key(item, key))
        }
        ([Part::Field(name), rest @ ..], Value::Object(fields)) => {
            fields
                .get_mut(name)
                .into_iter()
                .for_each(|inner| remove(inner, rest));
        }
        ([Part::Item(key), rest @ ..], Value::Array(items)) => {
            let item = items.iter_mut().find(|item| fields::has_key(item, key));
            item.into_iter().for_each(|inner| remove(inner, rest));
        }
        _ => {}
    }
}

/// A map or a list that only another's field needed must leave no trace.
fn drop_empty(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(drop_empty),
        Value::Object(fields) => fields.retain(|_, inner| {
            drop_empty(inner);
            !(inner.as_object().is_some_and(|map| map.is_empty())
                || inner.as_array().is_some_and(Vec::is_empty))
        }),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn quota(hard: Value) -> Value {
        json!({"apiVersion": "v1", "kind": "ResourceQuota", "spec": {"hard": hard}})
    }

    fn entries() -> Vec<Value> {
        let entry = |manager, hard| json!({"manager": manager, "apiVersion": "v1", "fieldsV1": {"f:spec": {"f:hard": hard}}});
        vec![
            entry("us", json!({"f:cpu": {}, "f:pods": {}, "f:dropped": {}})),
            entry("them", json!({"f:theirs": {}})),
        ]
    }

    #[test]
    fn a_prediction_shows_only_what_the_manifest_changes() {
        let earlier = quota(json!({"cpu": "0.5", "pods": "1", "dropped": "1"}));
        let live = quota(json!({"cpu": "500m", "pods": "1", "dropped": "1", "theirs": "1"}));
        let manifest = quota(json!({"cpu": "0.5", "pods": "2"}));
        let rules = Rules {
            manager: "us",
            ..Rules::default()
        };
        let after = predict(&manifest, Some(&earlier), &live, entries(), rules);
        assert_eq!(
            after["spec"]["hard"],
            json!({"cpu": "500m", "pods": "2", "theirs": "1"})
        );
        let part = overwritten(&manifest, &live, entries(), rules);
        assert_eq!(
            part,
            quota(json!({"cpu": "500m", "pods": "1", "dropped": "1"}))
        );
    }
}
