//! What becomes of another's field that makes a manifest invalid.

use serde_json::Value;

use crate::{
    model::{ObjectExt, some_of},
    plan::update::fields::{Owner, Part, Path, has_key, key_like},
};

/// Whether it may be removed. `earlier` is the manifest that `live` was last written from.
pub fn may_go(
    path: &Path,
    owner: &Owner,
    earlier: &Value,
    live: &Value,
    reverts_edits: bool,
) -> bool {
    if is_stored_key(path, live) {
        return false;
    }
    reverts_edits || (matches!(owner, Owner::Edit(_)) && took_a_place(path, earlier, live))
}

/// A Secret's or ConfigMap's key stands in for no other, and may be the only copy.
fn is_stored_key(path: &Path, live: &Value) -> bool {
    !live.group_kind().is_custom() && matches!(path.names()[..], ["data" | "binaryData", ..])
}

/// Whether the field is there in place of something that the manifest set.
fn took_a_place(path: &Path, mut manifest: &Value, mut live: &Value) -> bool {
    for part in &path.0 {
        if let (Some(set), Some(stored)) = (part.find(manifest), part.find(live)) {
            (manifest, live) = (set, stored);
            continue;
        }
        return match part {
            Part::Item(key) => manifest.items("").iter().any(|set| {
                let mut stored = live.items("").iter();
                !stored.any(|stored| has_key(set, &key_like(stored, key)))
            }),
            // A `type` decides which of its siblings are allowed.
            Part::Field(_) => (manifest.as_object().into_iter().flatten()).any(|(name, set)| {
                let is_replaced = live[name].is_null() || (name == "type" && live[name] != *set);
                !set.is_null() && is_replaced
            }),
        };
    }
    true
}

/// What to add to the server's refusal, for the fields that may not go.
pub fn advice(blockers: &[(&Path, &Owner)], live: &Value) -> String {
    let is_beyond_the_flag = |(path, owner): &(&Path, &Owner)| {
        is_stored_key(path, live) && !matches!(owner, Owner::Edit(_))
    };
    let cure = if blockers.iter().any(is_beyond_the_flag) {
        "Change the manifest, since not even --revert-edits removes a controller's key"
    } else {
        "Change the manifest, or let --revert-edits remove that"
    };
    let fields = (blockers.iter()).map(|(path, owner)| format!("{path}, which {owner} set"));
    format!("The manifest conflicts with {}. {cure}", some_of(fields))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_an_edit_that_replaced_something_goes_unasked() {
        let field = |name: &str| Part::Field(name.to_owned());
        let port = || Part::Item(json!({"port": 81, "protocol": "TCP"}));
        let ports = |numbers: &[u16]| {
            Value::from_iter(
                numbers
                    .iter()
                    .map(|port| json!({"port": port, "protocol": "TCP"})),
            )
        };
        // The parent's name, what the manifest set there, what is stored, the edit, and whether it goes.
        for (parent, set, stored, part, goes) in [
            ("ports", json!([{"port": 80}]), ports(&[81]), port(), true),
            (
                "ports",
                json!([{"port": 80}]),
                ports(&[80, 81]),
                port(),
                false,
            ),
            ("probe", json!({"a": 1}), json!({"b": 1}), field("b"), true),
            (
                "probe",
                json!({"a": 1}),
                json!({"a": 2, "b": 1}),
                field("b"),
                false,
            ),
            (
                "strategy",
                json!({"type": 1}),
                json!({"type": 2, "b": 1}),
                field("b"),
                true,
            ),
            ("data", json!({"a": 1}), json!({"b": 1}), field("b"), false),
        ] {
            let object = |inner| json!({"apiVersion": "v1", "kind": "Secret", parent: inner});
            let (earlier, live) = (object(set), object(stored));
            let path = Path(vec![field(parent), part]);
            let verdict = |owner, reverts| may_go(&path, &owner, &earlier, &live, reverts);
            assert_eq!(
                verdict(Owner::Edit("kubectl".into()), false),
                goes,
                "{live}"
            );
            assert!(!verdict(Owner::Other("operator".into()), false));
            assert_eq!(verdict(Owner::Nobody, true), parent != "data");
        }
    }
}
