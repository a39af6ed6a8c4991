//! Paths and selectors, in which names stay text.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::model::Resource;

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

/// One term of a field selector, in which `value` stays text.
pub(super) fn field_equals(field: &str, value: &str) -> String {
    let value = value
        .replace('\\', r"\\")
        .replace(',', r"\,")
        .replace('=', r"\=");
    format!("{field}={value}")
}

/// Parameters with an empty value are left out.
pub(super) fn url(
    resource: &Resource,
    namespace: &str,
    name: Option<&str>,
    query: &[(&str, &str)],
) -> String {
    let mut segments = vec![if resource.kind.group.is_empty() {
        "api"
    } else {
        "apis"
    }];
    segments.extend(resource.api_version.splitn(2, '/'));
    if resource.namespaced && !namespace.is_empty() {
        segments.extend(["namespaces", namespace]);
    }
    segments.push(&resource.plural);
    segments.extend(name);
    let mut url = String::new();
    for segment in segments {
        url.push('/');
        url.extend(utf8_percent_encode(segment, ESCAPED));
    }
    let mut separator = '?';
    for (key, value) in query.iter().filter(|(_, value)| !value.is_empty()) {
        url.push(std::mem::replace(&mut separator, '&'));
        url.extend([key, "="]);
        url.extend(utf8_percent_encode(value, ESCAPED));
    }
    url
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_and_selectors_stay_text_in_a_url() {
        let roles = Resource::new("rbac.authorization.k8s.io/v1", "Role", "roles", true);
        assert_eq!(
            url(
                &roles,
                "a",
                Some("x:y/../z?w#"),
                &[("labelSelector", "k=v&x"), ("continue", ""), ("limit", "5")]
            ),
            "/apis/rbac.authorization.k8s.io/v1/namespaces/a/roles/x%3Ay%2F..%2Fz%3Fw%23?labelSelector=k%3Dv%26x&limit=5"
        );
        assert_eq!(
            url(&Resource::namespaces(), "ignored", None, &[]),
            "/api/v1/namespaces"
        );
    }
}
