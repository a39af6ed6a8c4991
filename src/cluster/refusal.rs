//! What the API server means by a refusal. `code`, `reason` and `details.causes` decide where they
//! can. Where only its English tells, that is matched here and nowhere else.

use serde_json::Value;

use crate::model::Quota;
pub use crate::model::Refusal;
use crate::model::{ObjectExt, split_quoted_value};

/// How it words the refusal of a change that only a new object can take.
const IMMUTABLE: [&str; 7] = [
    "immutable",
    "may not change once set",
    "may not be changed",
    "cannot change roleRef",
    "updates to statefulset spec for fields other than",
    "pod updates may not change fields",
    "are forbidden",
];
const LACKS_DEPENDENCY: [&str; 3] = [
    "\" not found",
    "status unknown for quota",
    "no PriorityClass with name",
];
const NO_RIGHT: [&str; 2] = [
    "\" in API group \"",
    "is attempting to grant RBAC permissions",
];
const WEBHOOK: [&str; 2] = ["admission webhook \"", "failed calling webhook \""];
const POLICY: [&str; 2] = ["ValidatingAdmissionPolicy '", "violates PodSecurity"];
const SCHEMA_MISMATCH: [&str; 4] = [
    // An earlier apply used a version of the kind that lacks one of the fields.
    "failed to prune fields",
    ": field not declared in schema",
    "failed to create typed patch object",
    "failed to create typed live object",
];
/// A longer value is left out of a message: it may be a whole pod template, with its `env`.
const LONGEST_VALUE: usize = 80;

pub(super) fn classify(code: u16, status: &Value) -> Refusal {
    let (message, causes) = (status.text("/message"), status.items("/details/causes"));
    let any = |field: &str, value: &str| causes.iter().any(|cause| cause[field] == value);
    let all_say = |words: &[&str]| {
        let says = |cause: &Value| words.iter().any(|words| detail(cause).contains(words));
        !causes.is_empty() && causes.iter().all(says)
    };
    match code {
        409 => Refusal::Stale,
        422 if any("field", "metadata.uid") => Refusal::Stale,
        422 if all_say(&IMMUTABLE) => Refusal::Immutable,
        422 if all_say(&["already allocated"]) => Refusal::Allocated,
        // A policy's refusal names no field.
        422 if causes.iter().any(|cause| cause["field"].is_string()) => Refusal::Invalid,
        500 if SCHEMA_MISMATCH.iter().any(|words| message.contains(words)) => {
            Refusal::SchemaMismatch
        }
        404 => Refusal::LacksDependency,
        403 if any("reason", "NamespaceTerminating") => Refusal::NamespaceTerminating,
        403 if let Some(quotas) = Quota::all_in(message) => Refusal::OverQuota(quotas),
        403 if NO_RIGHT.iter().any(|words| message.contains(words)) => Refusal::NoRight,
        _ if WEBHOOK.iter().any(|words| message.contains(words)) => Refusal::Webhook,
        _ if POLICY.iter().any(|words| message.contains(words)) => Refusal::Policy,
        403 if LACKS_DEPENDENCY.iter().any(|words| message.contains(words)) => {
            Refusal::LacksDependency
        }
        _ => Refusal::Other,
    }
}

/// The name of the webhook that a message says could not be called.
pub fn unreachable_webhook(message: &str) -> Option<&str> {
    let (_, rest) = message.split_once("failed calling webhook \"")?;
    Some(rest.split_once('"')?.0)
}

/// A cause's own words. It quotes the refused value before them, and that may hold any words.
fn detail(cause: &Value) -> &str {
    let message = cause.text("/message");
    match message.strip_prefix("Invalid value: ") {
        Some(rest) => split_quoted_value(rest).1,
        None => message.strip_prefix("Forbidden: ").unwrap_or_default(),
    }
}

/// The message without the structures and diffs that its causes quote.
pub(super) fn shortened(status: &Value) -> String {
    let mut message = status.text("/message").to_owned();
    for cause in status.items("/details/causes") {
        let long = cause.text("/message");
        let short = match long.strip_prefix("Invalid value: ").map(split_quoted_value) {
            Some((value, rest)) if value.len() > LONGEST_VALUE || value.ends_with('}') => {
                format!("Invalid value{rest}")
            }
            _ if long.starts_with("Forbidden: ") => long.lines().take(1).collect(),
            _ => continue,
        };
        message = message.replace(long, &short);
    }
    message
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn invalid(causes: &[&str]) -> Value {
        let each = |message| json!({"field": "spec", "message": message});
        let details = json!({"causes": causes.iter().map(each).collect::<Vec<_>>()});
        json!({"message": causes.join(", "), "details": details})
    }

    #[test]
    fn not_every_invalid_field_is_an_immutable_one() {
        let immutable = r#"Invalid value: {"a":"b"}: field is immutable"#;
        let forbidden = "Forbidden: field is immutable when `immutable` is set";
        let quoting = r#"Invalid value: "a: immutable": a lowercase RFC 1123 label is needed"#;
        for (causes, expected) in [
            (&[immutable][..], Refusal::Immutable),
            (&[forbidden], Refusal::Immutable),
            (&[immutable, "Required value"], Refusal::Invalid),
            (&[quoting], Refusal::Invalid),
            (&[], Refusal::Other),
        ] {
            assert_eq!(classify(422, &invalid(causes)), expected, "{causes:?}");
        }
    }

    #[test]
    fn a_quota_is_read_resource_by_resource() {
        let message = "pods \"a\" is forbidden: exceeded quota: q, requested: cpu=1,pods=1, used: cpu=500m,pods=2, limited: cpu=1,pods=2";
        let Refusal::OverQuota(quotas) = classify(403, &json!({"message": message})) else {
            panic!("not a quota");
        };
        assert_eq!(
            (&*quotas["cpu"].used, &*quotas["pods"].limited),
            ("500m", "2")
        );
    }

    #[test]
    fn a_quoted_structure_or_diff_is_left_out() {
        let causes = [
            r#"Invalid value: core.Spec{Env:[]core.Var{{Value:"a}: \"b"}}}: field is immutable"#,
            "Forbidden: pod updates may not change fields\n- Value: old",
            r#"Invalid value: "x y": not a name"#,
        ];
        assert_eq!(
            shortened(&invalid(&causes)),
            r#"Invalid value: field is immutable, Forbidden: pod updates may not change fields, Invalid value: "x y": not a name"#
        );
    }
}
