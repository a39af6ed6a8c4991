//! What an operator or its webhook filled in inside a custom resource's lists. Such a list is usually
//! one value to server-side apply, and so is an atomic map. Writing the manifest's would wipe the rest.

use serde_json::Value;

use crate::plan::update::{
    fields::{Node, Owner, Part, has_key},
    items::{is_same, places},
};

#[derive(Clone, Copy)]
pub struct Rules {
    pub reverts_edits: bool,
    /// No manifest but the earlier one can have set an item, so any other item is an operator's.
    pub knows_items: bool,
}

/// The manifest, with what `live` has in those values and neither it nor the `earlier` manifest sets.
/// `writers` are `live`'s.
pub fn carried_over(
    manifest: &Value,
    earlier: &Value,
    live: &Value,
    writers: &Node,
    rules: Rules,
) -> Value {
    let mut carried = manifest.clone();
    find_whole(&mut carried, earlier, live, writers, rules);
    carried
}

/// An apply removes a map that the manifest drops, and admission may then make it anew. This puts into
/// the `applied` result what the `live` map had beyond the `earlier` manifest.
pub fn restore_dropped_maps(applied: &mut Value, manifest: &Value, earlier: &Value, live: &Value) {
    let (Some(applied), Some(live)) = (applied.as_object_mut(), live.as_object()) else {
        return;
    };
    for (name, old) in live.iter().filter(|(name, _)| *name != "metadata") {
        if manifest.is_null() && earlier[name].is_null() {
            applied.insert(name.clone(), old.clone());
        } else if let Some(new) = applied.get_mut(name).filter(|_| earlier[name].is_object()) {
            restore_dropped_maps(new, &manifest[name], &earlier[name], old);
        }
    }
}

/// Whether an apply of the manifest replaces a list of maps, or an atomic map.
pub fn replaces_whole(manifest: &Value, writers: Option<&Node>) -> bool {
    match manifest {
        Value::Array(items) => items.iter().any(|item| item.is_object() || item.is_array()),
        Value::Object(fields) => fields.iter().any(|(name, value)| {
            writers.is_some_and(Node::is_leaf)
                || replaces_whole(value, writers.and_then(|own| own.fields.get(name)))
        }),
        _ => false,
    }
}

fn find_whole(wanted: &mut Value, earlier: &Value, live: &Value, writers: &Node, rules: Rules) {
    match wanted {
        Value::Object(fields) if fields.is_empty() => {}
        // Whoever changes a part of the value becomes the writer of all of it.
        _ if writers.is_leaf() => {
            let is_edited = matches!(writers.writer(), Owner::Edit(_));
            // Once carried over, a person's item would be earmark's, and no longer count as drift.
            if !(is_edited && rules.reverts_edits) {
                fill(wanted, earlier, live, rules.knows_items && !is_edited);
            }
        }
        Value::Array(items) => {
            for (key, writers) in &writers.items {
                let part = Part::Item(key.clone());
                if let Some(item) = items.iter_mut().find(|item| has_key(item, key))
                    && let (Some(earlier), Some(live)) = (part.find(earlier), part.find(live))
                {
                    find_whole(item, earlier, live, writers, rules);
                }
            }
        }
        Value::Object(fields) => {
            for (name, value) in fields.iter_mut().filter(|(name, _)| *name != "metadata") {
                if let Some(writers) = writers.fields.get(name) {
                    find_whole(value, &earlier[name], &live[name], writers, rules);
                }
            }
        }
        _ => {}
    }
}

fn fill(wanted: &mut Value, earlier: &Value, live: &Value, adds_items: bool) {
    match (wanted, earlier, live) {
        (Value::Object(fields), Value::Object(_), Value::Object(stored)) => {
            for (name, value) in stored {
                if let Some(own) = fields.get_mut(name) {
                    fill(own, &earlier[name], value, adds_items);
                } else if earlier[name].is_null() {
                    fields.insert(name.clone(), value.clone());
                }
            }
        }
        (Value::Array(items), Value::Array(earlier), Value::Array(stored)) => {
            let (in_earlier, in_stored) = (places(items, earlier), places(earlier, stored));
            for (item, place) in items.iter_mut().zip(in_earlier) {
                if let Some(at) = place
                    && let Some(stored_at) = in_stored[at]
                {
                    fill(item, &earlier[at], &stored[stored_at], adds_items);
                }
            }
            // If an earlier item is missing, one that seems added may be that item, rewritten.
            if !adds_items || in_stored.contains(&None) {
                return;
            }
            for (at, added) in stored.iter().enumerate() {
                let is_named = items
                    .iter()
                    .any(|item| is_same(item, added) || is_same(added, item));
                if added.is_object() && !in_stored.contains(&Some(at)) && !is_named {
                    items.insert(at.min(items.len()), added.clone());
                }
            }
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn carried(manager: &str, reverts_edits: bool, values: [&Value; 3]) -> Value {
        let [manifest, earlier, live] = values.map(|disks| json!({"disks": disks}));
        let entry = json!({"manager": manager, "fieldsV1": {"f:disks": {}}});
        let writers = Node::of(&[entry], "earmark/a");
        let rules = Rules {
            reverts_edits,
            knows_items: true,
        };
        carried_over(&manifest, &earlier, &live, &writers, rules)["disks"].take()
    }

    #[test]
    fn whoever_wrote_last_only_reverting_an_edit_drops_what_was_added() {
        let earlier = json!([{"name": "a", "size": 1}, {"size": 2}]);
        let live = json!([{"name": "a", "size": 1, "id": "A"}, {"size": 2, "id": "B"}]);
        let longer = json!([live[0], live[1], {"name": "added"}]);
        assert_eq!(
            carried("kubectl-edit", false, [&earlier, &earlier, &longer]),
            live
        );
        for (manager, reverts_edits, expected) in [
            ("earmark/a", false, &live),
            ("operator", true, &live),
            ("kubectl-edit", false, &live),
            ("kubectl-edit", true, &earlier),
        ] {
            let values = [&earlier, &earlier, &live];
            assert_eq!(
                carried(manager, reverts_edits, values),
                *expected,
                "{manager}"
            );
        }
    }

    #[test]
    #[rustfmt::skip]
    fn an_item_keeps_what_no_manifest_set() {
        let two = (json!([{"name": "a", "size": 1}, {"size": 2}]), json!([{"name": "a", "size": 1, "id": "A"}, {"size": 2, "id": "B"}]));
        let added = (json!([{"device": "a", "size": 1}]), json!([{"name": "boot"}, {"device": "a", "size": 1, "id": "A"}]));
        let renamed = (json!([{"name": "a"}]), json!([{"name": "x-a"}]));
        let alike = (json!([{"device": "a", "class": "x"}, {"device": "b", "class": "x"}]), json!([{"device": "a", "class": "x", "id": "A"}, {"device": "b", "class": "x", "id": "B"}]));
        let ports = (json!([]), json!([{"port": 1}]));
        let texts = (json!(["a"]), json!(["a", "b"]));
        let map = (json!({"class": "a", "size": 1}), json!({"class": "a", "size": 1, "id": "A"}));
        for ((earlier, live), manifest, expected) in [
            (&two, json!([{"size": 2}, {"name": "a"}]), json!([{"size": 2, "id": "B"}, {"name": "a", "id": "A"}])),
            (&two, json!([{"name": "b"}, {"size": 3}]), json!([{"name": "b"}, {"size": 3, "id": "B"}])),
            (&two, json!([{"size": 3}]), json!([{"size": 3}])),
            (&added, added.0.clone(), added.1.clone()),
            (&added, json!([{"device": "b", "size": 1}, {"device": "a", "size": 2}]), json!([{"name": "boot"}, {"device": "b", "size": 1}, {"device": "a", "size": 2, "id": "A"}])),
            (&added, json!([{"name": "boot", "size": 3}]), json!([{"name": "boot", "size": 3}])),
            (&renamed, renamed.0.clone(), renamed.0.clone()),
            (&alike, json!([{"device": "c", "class": "x"}]), json!([{"device": "c", "class": "x"}])),
            (&alike, json!([{"device": "b", "class": "y"}]), json!([{"device": "b", "class": "y", "id": "B"}])),
            (&ports, json!([{"port": 1, "open": true}]), json!([{"port": 1, "open": true}])),
            (&texts, json!(["a"]), json!(["a"])),
            (&map, json!({"class": "b"}), json!({"class": "b", "id": "A"})),
        ] {
            assert_eq!(carried("earmark/a", false, [&manifest, earlier, live]), expected, "{manifest}");
        }
    }
}
