//! Whether admission stored other values than were sent, as when it pins an image to a digest. Its
//! answer may change although the manifest does not, so such an object is tried again on every apply.

use serde_json::Value;

use crate::model::Quantity;

/// What the stored object lacks or adds does not count: the API server drops zeros and adds defaults.
pub fn is_rewritten(sent: &Value, stored: &Value) -> bool {
    match (sent, stored) {
        (Value::Object(sent), Value::Object(stored)) => sent.iter().any(|(name, sent)| {
            name != "resourceVersion"
                && stored
                    .get(name)
                    .is_some_and(|stored| is_rewritten(sent, stored))
        }),
        (Value::Array(sent), Value::Array(stored)) => sent.iter().enumerate().any(|(at, sent)| {
            let same_place = stored.get(at).filter(|other| other["name"] == sent["name"]);
            // Admission may put its own containers first.
            let named = || {
                stored
                    .iter()
                    .find(|other| sent["name"].is_string() && other["name"] == sent["name"])
            };
            same_place
                .or_else(named)
                .is_some_and(|stored| is_rewritten(sent, stored))
        }),
        (Value::String(sent), Value::String(stored)) => {
            !sent.is_empty()
                && sent != stored
                && Quantity::parse(sent).is_none_or(|sent| Some(sent) != Quantity::parse(stored))
        }
        (Value::Number(sent), Value::Number(stored)) => {
            sent.as_f64() != Some(0.0) && sent.as_f64() != stored.as_f64()
        }
        (Value::Bool(sent), Value::Bool(stored)) => sent != stored,
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_another_value_for_a_field_that_was_sent_counts() {
        let web = |image: &str| json!({"name": "web", "image": image});
        for (sent, stored, expected) in [
            (json!([web("a:1")]), json!([web("a:1@sha256:0")]), true),
            (
                json!([web("a:1")]),
                json!([{"name": "proxy"}, web("a:1")]),
                false,
            ),
            (
                json!([web("a:1")]),
                json!([{"name": "proxy"}, web("b:1")]),
                true,
            ),
            (json!({"replicas": 1}), json!({"replicas": 2}), true),
            (
                json!({"cpu": "1000m", "memory": 1}),
                json!({"cpu": "1", "memory": "1"}),
                false,
            ),
            (
                json!({"clusterIP": "", "port": 0, "on": false}),
                json!({"clusterIP": "127.96.0.1", "port": 80}),
                false,
            ),
        ] {
            assert_eq!(is_rewritten(&sent, &stored), expected, "{sent} {stored}");
        }
    }
}
