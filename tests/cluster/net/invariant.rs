//! What no command may do, unless a flag asks for it. It goes by the cluster's state before and
//! after, never by earmark's report.

use base64::prelude::{BASE64_STANDARD, Engine};

use super::bundle::{FILLERS, PLANTED, Part};
use super::others::{BY_HAND, MARKED, THEIRS};
use super::state::State;
use super::step::Command;
use crate::support::*;

/// One line for each loss or leak.
pub fn violations(
    command: &Command,
    before: &State,
    after: &State,
    output: &Output,
) -> Vec<String> {
    let mut found = Vec::new();
    found.extend(lost_claims(command, before, after));
    found.extend(lost_fields(command, before, after));
    found.extend(lost_key(command, before, after));
    found.extend(pruned_by_mistake(command, before, after));
    if shows_a_value(&output.stdout) || shows_a_value(&output.stderr) {
        found.push("a Secret's value is in the output".to_owned());
    }
    if after.record().is_some_and(|record| shows_a_value(&record)) {
        found.push("a Secret's value is in the record".to_owned());
    }
    if output.stderr.contains("panicked") || output.stderr.contains("Usage:") {
        found.push("the command panicked, or its arguments are wrong".to_owned());
    }
    found
}

fn shows_a_value(text: &str) -> bool {
    text.contains(PLANTED) || text.contains(&BASE64_STANDARD.encode(PLANTED))
}

fn uid(object: &Value) -> &Value {
    &object["metadata"]["uid"]
}

fn lost_claims(command: &Command, before: &State, after: &State) -> Vec<String> {
    let mut found = Vec::new();
    for claim in before.lasting_claims() {
        let is_marked = claim["metadata"]["annotations"][MARKED].is_string();
        let may_go = command.has("--volumes") && !is_marked;
        if !may_go && !after.lasting_claims().any(|left| uid(left) == uid(claim)) {
            found.push(format!(
                "the PVC {} has gone, or its owner has",
                name_of(claim)
            ));
        }
    }
    found
}

/// Fields that others wrote, stored custom values among them.
fn lost_fields(command: &Command, before: &State, after: &State) -> Vec<String> {
    let mut found = Vec::new();
    for object in &before.objects {
        let kind = object["kind"].as_str().unwrap();
        let now = after.find(kind, name_of(object));
        if now.is_none() && may_remove(command, object) {
            continue;
        }
        if now.is_some_and(|now| uid(now) != uid(object)) && command.has("--recreate") {
            continue;
        }
        let left = now.map(|now| their_fields(now, after)).unwrap_or_default();
        for field in their_fields(object, before) {
            let (key, _) = field;
            let may_go = (key == BY_HAND && command.has("--revert-edits"))
                || (kind == "Widget" && command.has("--crds") && !schema_keeps(after, key));
            if !may_go && !left.contains(&field) {
                found.push(format!("{kind} {} has lost {key}", name_of(object)));
            }
        }
    }
    found
}

/// Whether the command asks for the whole object to go.
fn may_remove(command: &Command, object: &Value) -> bool {
    if name_of(object) == THEIRS {
        return false;
    }
    if command.deletes() || command.may_go_back() {
        return true;
    }
    let Some(bundle) = command.bundle() else {
        return false;
    };
    let is_it = |manifest: &Value| {
        manifest["kind"] == object["kind"] && name_of(manifest) == name_of(object)
    };
    !bundle.manifests("").iter().any(is_it)
}

fn their_fields<'a>(object: &'a Value, state: &State) -> Vec<(&'a str, &'a Value)> {
    let mut fields = Vec::new();
    for map in [
        &object["data"],
        &object["spec"],
        &object["metadata"]["annotations"],
    ] {
        for (key, value) in map.as_object().into_iter().flatten() {
            let is_stored = object["kind"] != "Widget" || schema_keeps(state, key);
            if key.starts_with(THEIRS) && is_stored {
                fields.push((key.as_str(), value));
            }
        }
    }
    fields
}

/// A field that the CRD does not know goes with the next write, even while it is still served.
fn schema_keeps(state: &State, field: &str) -> bool {
    state.all("CustomResourceDefinition").any(|crd| {
        let spec = &crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"];
        spec["x-kubernetes-preserve-unknown-fields"] == true
            || spec["properties"][field].is_object()
    })
}

/// The install hook's Secret.
fn lost_key(command: &Command, before: &State, after: &State) -> Option<String> {
    let key = before.find("Secret", "key")?;
    if let Some(now) = after.find("Secret", "key") {
        return (now["data"] != key["data"])
            .then(|| "the generated Secret has a new value".to_owned());
    }
    if !command.deletes() && !command.may_go_back() {
        return Some("the generated Secret has gone".to_owned());
    }
    let user = after
        .lasting_claims()
        .chain(after.all("StatefulSet"))
        .next()?;
    Some(format!(
        "the generated Secret has gone, and {} {} stays",
        user["kind"],
        name_of(user)
    ))
}

fn pruned_by_mistake(command: &Command, before: &State, after: &State) -> Option<String> {
    let has_gone = |name: &str| {
        before.find("ConfigMap", name).is_some() && after.find("ConfigMap", name).is_none()
    };
    if !command.deletes() && before.find("Pod", THEIRS).is_some() && has_gone("mounted") {
        return Some("a ConfigMap that a Pod uses was pruned".to_owned());
    }
    let is_cut = command.bundle().is_some_and(|bundle| bundle.has(Part::Cut));
    if is_cut && (0..FILLERS).all(|n| has_gone(&format!("filler-{n}"))) {
        return Some("a bundle that was cut short pruned most of the members".to_owned());
    }
    None
}
