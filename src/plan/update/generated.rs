//! What an operator's webhook filled in inside a custom resource's lists. Such a list is usually one
//! value to server-side apply, so writing the manifest's would wipe what was added to its items.

use serde_json::Value;

use crate::plan::update::fields::{Node, Part, has_key};

/// The manifest, with those fields of `live`'s list items that neither it nor the `earlier` manifest
/// sets. `writers` are `live`'s.
pub fn carried_over(manifest: &Value, earlier: &Value, live: &Value, writers: &Node) -> Value {
    let mut carried = manifest.clone();
    find_lists(&mut carried, earlier, live, writers);
    carried
}

fn find_lists(wanted: &mut Value, earlier: &Value, live: &Value, writers: &Node) {
    match wanted {
        Value::Array(_) if writers.is_leaf() && writers.is_only_ours() => {
            fill(wanted, earlier, live);
        }
        Value::Array(items) => {
            for (key, writers) in &writers.items {
                let part = Part::Item(key.clone());
                if let Some(item) = items.iter_mut().find(|item| has_key(item, key))
                    && let (Some(earlier), Some(live)) = (part.find(earlier), part.find(live))
                {
                    find_lists(item, earlier, live, writers);
                }
            }
        }
        Value::Object(fields) => {
            for (name, value) in fields.iter_mut().filter(|(name, _)| *name != "metadata") {
                if let Some(writers) = writers.fields.get(name) {
                    find_lists(value, &earlier[name], &live[name], writers);
                }
            }
        }
        _ => {}
    }
}

fn fill(wanted: &mut Value, earlier: &Value, live: &Value) {
    match (wanted, earlier, live) {
        (Value::Object(fields), Value::Object(_), Value::Object(stored)) => {
            for (name, value) in stored {
                if let Some(own) = fields.get_mut(name) {
                    fill(own, &earlier[name], value);
                } else if earlier[name].is_null() {
                    fields.insert(name.clone(), value.clone());
                }
            }
        }
        (Value::Array(items), Value::Array(earlier), Value::Array(stored)) => {
            let places = earlier_places(items, earlier);
            for (item, place) in items.iter_mut().zip(places) {
                if let Some(at) = place
                    && let Some(stored) = stored_item(&earlier[at], at, stored)
                {
                    fill(item, &earlier[at], stored);
                }
            }
        }
        _ => {}
    }
}

/// Where each item was: at one that is equal or has its name, or else in its own place.
fn earlier_places(items: &[Value], earlier: &[Value]) -> Vec<Option<usize>> {
    let mut places = Vec::new();
    for item in items {
        let is_same =
            |old: &Value| old == item || (old["name"].is_string() && old["name"] == item["name"]);
        let mut free = (0..earlier.len()).filter(|at| !places.contains(&Some(*at)));
        places.push(free.find(|at| is_same(&earlier[*at])));
    }
    for (at, item) in items.iter().enumerate() {
        let is_free = places[at].is_none() && !places.contains(&Some(at));
        if is_free && items.len() == earlier.len() && item["name"].is_null() {
            places[at] = Some(at);
        }
    }
    places
}

fn stored_item<'a>(item: &Value, at: usize, stored: &'a [Value]) -> Option<&'a Value> {
    let name = &item["name"];
    let in_place = stored
        .get(at)
        .filter(|own| name.is_null() || own["name"] == *name);
    in_place.or_else(|| {
        stored
            .iter()
            .find(|own| !name.is_null() && own["name"] == *name)
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_item_keeps_what_no_manifest_set() {
        let object = |disks: &Value| json!({"disks": disks});
        let earlier = json!([{"name": "a", "size": 1}, {"size": 2}]);
        let live = json!([{"name": "a", "size": 1, "id": "A"}, {"size": 2, "id": "B"}]);
        for (manager, manifest, expected) in [
            ("earmark/a", &earlier, &live),
            ("kubectl-edit", &earlier, &earlier),
            (
                "earmark/a",
                &json!([{"size": 2}, {"name": "a"}]),
                &json!([{"size": 2, "id": "B"}, {"name": "a", "id": "A"}]),
            ),
            (
                "earmark/a",
                &json!([{"name": "b"}, {"size": 3}]),
                &json!([{"name": "b"}, {"size": 3, "id": "B"}]),
            ),
            ("earmark/a", &json!([{"size": 3}]), &json!([{"size": 3}])),
        ] {
            let entry = json!({"manager": manager, "fieldsV1": {"f:disks": {}}});
            let writers = Node::of(&[entry], "earmark/a");
            let carried = carried_over(
                &object(manifest),
                &object(&earlier),
                &object(&live),
                &writers,
            );
            assert_eq!(carried, object(expected), "{manifest}");
        }
    }
}
