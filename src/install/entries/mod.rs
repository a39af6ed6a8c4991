//! The entries of the MutatingWebhookConfiguration: which writes call the webhook, and which of
//! those fail when it does not answer.
//!
//! A write costs one call. Creates are split by their namespace, their sender and their owner, none
//! of which a patch changes. The API server runs an entry's `conditions` only once its selectors and
//! rules match, and they are the dear part, so no write matches more than two entries that far.

mod conditions;
mod keys;

use serde_json::{Value, json};

use self::conditions::Cel;
use crate::model::{ClusterMode, Settings, names};

/// Added to the path, these tell the server what the API server has seen on the namespace.
pub const BOUND_SUFFIX: &str = "/bound";
pub const AUTO_SUFFIX: &str = "/auto";
pub const CLUSTER_AUTO_SUFFIX: &str = "/cluster-auto";

/// For a write that is refused without an answer.
const LONG_TIMEOUT_SECONDS: u8 = 10;
/// For a write that goes ahead without one.
const SHORT_TIMEOUT_SECONDS: u8 = 3;

/// Where an entry's objects are.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Place {
    Anywhere,
    Bound,
    /// The rest of the namespaces, by their auto label: which values it has, or lacks.
    AutoIn(&'static [&'static str]),
    AutoNotIn(&'static [&'static str]),
    /// Apart, because a Namespace is selected by its own labels, its binding among them.
    ClusterScope,
}

const AUTO: Place = Place::AutoIn(&["true"]);
const NOT_AUTO: Place = Place::AutoNotIn(&["true"]);
const OPTED_OUT: Place = Place::AutoIn(&["false"]);
const NOT_OPTED_OUT: Place = Place::AutoNotIn(&["false"]);
const DECIDED: Place = Place::AutoIn(&["true", "false"]);
const FOLLOWS_CLUSTER: Place = Place::AutoNotIn(&["true", "false"]);

enum Writes {
    TaggedUpdates,
    UntaggedUpdates,
    Creates,
}

/// A name that starts with `required` makes an entry refuse a write that gets no answer.
struct Entry(&'static str, Place, String);

/// With `fail_open`, no write fails for want of an answer. The first entry has `client_config` as
/// it is given.
pub fn entries_under(
    settings: &Settings,
    client_config: &Value,
    fail_open: bool,
    cluster: ClusterMode,
) -> Vec<Value> {
    let cel = Cel::new(settings);
    let updates = updates(&cel, cluster.auto).into_iter();
    let first_marks = first_marks(&cel, cluster.auto).into_iter();
    let creates = creates(&cel, cluster).into_iter();
    let all = (updates.map(|entry| (entry, Writes::TaggedUpdates)))
        .chain(first_marks.map(|entry| (entry, Writes::UntaggedUpdates)))
        .chain(creates.map(|entry| (entry, Writes::Creates)));
    let written = all.map(|(Entry(name, place, condition), writes)| {
        let (need, _) = name.split_once('.').unwrap_or_default();
        let (policy, timeout) = match need == "required" && !fail_open {
            true => ("Fail", LONG_TIMEOUT_SECONDS),
            false => ("Ignore", SHORT_TIMEOUT_SECONDS),
        };
        let mut condition = cel.if_touchable(&condition);
        if policy == "Fail" {
            condition = format!("{condition} && {}", conditions::is_installed());
        }
        // Several subresources can rewrite labels, `status` among them. An update matches a
        // selector if the stored object does, or the new one.
        let label = |operator| json!({"matchExpressions": [{"key": settings.label_key, "operator": operator}]});
        let (operation, resource, objects, suffix) = match writes {
            Writes::TaggedUpdates => ("UPDATE", "*/*", label("Exists"), ""),
            Writes::UntaggedUpdates => ("UPDATE", "*", label("DoesNotExist"), place.suffix()),
            Writes::Creates => ("CREATE", "*", json!({}), place.suffix()),
        };
        json!({
            "name": format!("{name}.earmark.dev"),
            "clientConfig": with_suffix(client_config, suffix),
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "reinvocationPolicy": "IfNeeded",
            "matchPolicy": "Equivalent",
            "failurePolicy": policy,
            "timeoutSeconds": timeout,
            "rules": [{
                "operations": [operation],
                "apiGroups": ["*"],
                "apiVersions": ["*"],
                "resources": [resource],
                "scope": place.scope(),
            }],
            "namespaceSelector": place.namespace_selector(settings),
            "objectSelector": objects,
            "matchConditions": [{"name": need, "expression": condition}],
        })
    });
    written.collect()
}

/// The optional entry overlaps the required ones, and comes first. It puts a label back, after which
/// they no longer match; and having been called, it is called again if a later webhook wipes it.
#[rustfmt::skip]
fn updates(cel: &Cel, cluster_auto: bool) -> Vec<Entry> {
    let optional = Entry("optional.updates", Place::Anywhere, cel.update_may_matter());
    let or_restarts = |condition: String| format!("{condition} || {}", cel.restarts_pods());
    if !cluster_auto {
        return vec![optional, Entry("required.updates", Place::Anywhere, or_restarts(cel.changes_id()))];
    }
    // A client that replaces whole objects drops the label each time. Where the cluster's mode may
    // be all that put it there, an outage must not refuse that client.
    vec![
        optional,
        Entry("required.updates", FOLLOWS_CLUSTER, or_restarts(cel.changes_id_beyond_repair())),
        Entry("required.cluster-updates", Place::ClusterScope, cel.changes_id_beyond_repair()),
        Entry("required.bound-updates", Place::Bound, or_restarts(cel.changes_id())),
        Entry("required.auto-updates", DECIDED, or_restarts(cel.changes_id())),
    ]
}

/// An object that has no ID gets one when an update brings its first marks, or others.
#[rustfmt::skip]
fn first_marks(cel: &Cel, cluster_auto: bool) -> Vec<Entry> {
    if !cluster_auto {
        return vec![Entry("optional.marks", AUTO, cel.brings_marks())];
    }
    vec![
        Entry("optional.marks", NOT_OPTED_OUT, cel.brings_marks()),
        Entry("optional.cluster-marks", Place::ClusterScope, cel.brings_marks()),
    ]
}

#[rustfmt::skip]
fn creates(cel: &Cel, cluster: ClusterMode) -> Vec<Entry> {
    let mut entries = vec![
        Entry("optional.bound", Place::Bound, cel.keeps_a_workload_going()),
        Entry("required.bound", Place::Bound, cel.is_a_clients_own()),
        Entry("optional.auto", AUTO, cel.keeps_a_workload_going()),
        Entry("required.auto", AUTO, cel.is_a_clients_own()),
    ];
    if cluster.auto {
        let condition = if cluster.fallback { cel.may_get_the_fallback() } else { cel.may_have_a_source(true) };
        entries.push(Entry("optional.unbound", FOLLOWS_CLUSTER, condition));
        entries.push(Entry("optional.opted-out", OPTED_OUT, cel.may_have_a_source(false)));
    } else {
        entries.push(Entry("optional.unbound", NOT_AUTO, cel.may_have_a_source(false)));
    }
    entries.extend([
        Entry("required.unbound", NOT_AUTO, cel.has_an_identity_claim()),
        Entry("optional.cluster", Place::ClusterScope, cel.may_have_a_source_at_cluster_scope(cluster.fallback)),
        Entry("required.cluster", Place::ClusterScope, cel.has_an_identity_claim()),
    ]);
    entries
}

fn with_suffix(client_config: &Value, suffix: &str) -> Value {
    let mut config = client_config.clone();
    for pointer in ["/url", "/service/path"] {
        if let Some(Value::String(path)) = config.pointer_mut(pointer) {
            path.push_str(suffix);
        }
    }
    config
}

impl Place {
    fn suffix(self) -> &'static str {
        match self {
            Self::Bound => BOUND_SUFFIX,
            AUTO => AUTO_SUFFIX,
            FOLLOWS_CLUSTER => CLUSTER_AUTO_SUFFIX,
            _ => "",
        }
    }

    fn scope(self) -> &'static str {
        match self {
            Self::Anywhere => "*",
            Self::ClusterScope => "Cluster",
            // A namespace selector lets every cluster-scoped object but a Namespace through.
            _ => "Namespaced",
        }
    }

    fn namespace_selector(self, settings: &Settings) -> Value {
        let mut exempt = names::ALWAYS_EXEMPT_NAMESPACES.to_vec();
        exempt.extend(settings.exempt_namespaces.iter().map(String::as_str));
        let bind = |operator| json!({"key": names::BIND_LABEL, "operator": operator});
        let auto = |operator, values| json!({"key": names::AUTO_LABEL, "operator": operator, "values": values});
        let mut expressions = match self {
            Self::Bound => vec![bind("Exists")],
            Self::AutoIn(values) => vec![bind("DoesNotExist"), auto("In", values)],
            Self::AutoNotIn(values) => vec![bind("DoesNotExist"), auto("NotIn", values)],
            Self::Anywhere | Self::ClusterScope => Vec::new(),
        };
        expressions.push(
            json!({"key": "kubernetes.io/metadata.name", "operator": "NotIn", "values": exempt}),
        );
        json!({"matchExpressions": expressions})
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::ObjectExt;

    #[test]
    fn only_required_entries_fail_and_only_without_fail_open() {
        for (fail_open, cluster_auto) in
            [(false, false), (false, true), (true, false), (true, true)]
        {
            for entry in entries_under(
                &Settings::default(),
                &json!({}),
                fail_open,
                cluster_auto.into(),
            ) {
                let must_fail = entry.text("/name").starts_with("required.") && !fail_open;
                assert_eq!(entry["failurePolicy"] == "Fail", must_fail, "{entry}");
            }
        }
    }
}
