//! When a CRD that exists may change: after the pre hooks, and only if its resources lose nothing.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::{
    model::{
        Failure, GroupKind, ObjectExt, Reason, Resource,
        record::{Order, Phase},
        some_of,
    },
    plan::{
        Plan,
        options::{Command, Options},
        update::{fields::Node, schema::Schema},
        write::step::{Intent, Step},
    },
};

const LEFT_BY_ROLLBACK: &str = "a rollback leaves a CRD as it is, unless you give --crds";

/// A CRD's resources, by the API version that they were listed in.
pub type Listed = BTreeMap<String, Result<Vec<Value>, Failure>>;

/// A CRD as it is stored, and as a manifest has it.
pub struct CrdChange {
    pub stored: Value,
    pub wanted: Value,
}

pub fn is_changed_by(step: &Step) -> bool {
    step.object().group_kind().is_crd() && matches!(step.intent, Intent::Update(_))
}

/// When a step is written. A pre hook may be the check that an upgrade is safe, so it comes first.
pub fn write_order(step: &Step) -> Order {
    if !is_changed_by(step) {
        return step.order;
    }
    step.order.max(Order {
        phase: Phase::PreHook,
        wave: i64::MAX,
        ..step.order
    })
}

/// Whether a run must know what a CRD's change would lose. The drift check only compares.
pub fn is_guarded(options: &Options) -> bool {
    let is_drift_check = options.is_stored && options.command == Command::Apply;
    !options.allow.crds && !is_drift_check
}

/// Refuses a change that loses something. A rollback leaves that CRD instead, and also one that its
/// own resources can do without.
pub fn settle(
    plan: &mut Plan,
    at: usize,
    change: &CrdChange,
    loss: Result<(), Failure>,
    options: &Options,
) -> Result<(), Failure> {
    if !matches!(options.command, Command::Rollback(_)) {
        return loss.map_err(|failure| plan.steps[at].wanted.with_origin(failure));
    }
    if loss.is_err() || !change.is_needed_by(plan) {
        plan.steps[at].intent = Intent::Skip(LEFT_BY_ROLLBACK);
        plan.changed_kinds.remove(&change.kind());
    }
    Ok(())
}

fn versions(crd: &Value) -> &[Value] {
    crd.items("/spec/versions")
}

fn version<'a>(crd: &'a Value, name: &str) -> Option<&'a Value> {
    versions(crd).iter().find(|own| own["name"] == name)
}

/// The schema of a manifest's API version, if the CRD serves that.
fn schema_for<'a>(crd: &'a Value, manifest: &Value) -> Option<Schema<'a>> {
    let (_, name) = manifest.text("/apiVersion").split_once('/')?;
    let served = version(crd, name).filter(|own| own["served"] == true)?;
    Some(Schema::of(crd, served))
}

impl CrdChange {
    fn kind(&self) -> GroupKind {
        let spec = &self.stored["spec"];
        GroupKind::new(spec.text("/group"), spec.text("/names/kind"))
    }

    fn is_needed_by(&self, plan: &Plan) -> bool {
        let kind = self.kind();
        let own = (plan.steps.iter()).filter(|step| step.object().group_kind() == kind);
        own.map(|step| step.wanted.manifest.open()).any(|manifest| {
            !schema_for(&self.stored, &manifest).is_some_and(|schema| schema.fits(&manifest))
        })
    }

    /// The stored CRD's versions whose values the new one may prune, each with both schemas.
    fn narrowed(&self) -> Vec<(&Value, Schema<'_>, Schema<'_>)> {
        let (stored, wanted) = (&self.stored, &self.wanted);
        // Without a webhook, a write keeps only those fields that the storage version has too.
        let storage = (versions(wanted).iter())
            .find(|own| own["storage"] == true)
            .filter(|_| wanted.text("/spec/conversion/strategy") != "Webhook");
        let mut narrowed = Vec::new();
        for before in versions(stored) {
            let namesake = version(wanted, before.text("/name"));
            for after in namesake.into_iter().chain(storage) {
                let (old, new) = (Schema::of(stored, before), Schema::of(wanted, after));
                if self.is_in_use(before) && old.is_narrowed_by(new) {
                    narrowed.push((before, old, new));
                }
            }
        }
        narrowed
    }

    fn holds_resources(&self, version: &Value) -> bool {
        (self.stored.items("/status/storedVersions")).contains(&version["name"])
    }

    fn is_in_use(&self, version: &Value) -> bool {
        version["served"] == true || self.holds_resources(version)
    }

    fn dropped_versions(&self) -> impl Iterator<Item = &Value> {
        versions(&self.stored).iter().filter(|own| {
            self.holds_resources(own) && version(&self.wanted, own.text("/name")).is_none()
        })
    }

    /// Where a version's resources are listed. Another stands in for one that is not served.
    fn endpoint(&self, version: &Value) -> Resource {
        let mut all = [version].into_iter().chain(versions(&self.stored));
        let served = all.find(|own| own["served"] == true).unwrap_or(version);
        let spec = &self.stored["spec"];
        Resource::new(
            &format!("{}/{}", spec.text("/group"), served.text("/name")),
            spec.text("/names/kind"),
            spec.text("/names/plural"),
            spec["scope"] == "Namespaced",
        )
    }

    /// What [`Self::check`] needs listed. A change that only widens needs nothing.
    pub fn to_list(&self) -> BTreeMap<String, Resource> {
        let narrowed = self.narrowed().into_iter().map(|(version, ..)| version);
        let endpoints = (narrowed.chain(self.dropped_versions())).map(|own| self.endpoint(own));
        endpoints
            .map(|resource| (resource.api_version.clone(), resource))
            .collect()
    }

    /// Fails with what the change would lose.
    pub fn check(&self, listed: &Listed, plan: &Plan, manager: &str) -> Result<(), Failure> {
        let resources = |version: &Value| {
            let cause = match listed.get(&self.endpoint(version).api_version) {
                Some(Ok(resources)) => return Ok(resources),
                Some(Err(failure)) => &*failure.message,
                None => "they were not read",
            };
            Err(refusal(format!(
                "it drops fields or a stored version, and its resources cannot be listed ({cause})"
            )))
        };
        let mut lost = Vec::new();
        for version in self.dropped_versions() {
            if let Some(holder) = resources(version)?.first() {
                let (name, holder) = (&version["name"], holder.reference());
                lost.push(format!("the stored version {name} of {holder}"));
            }
        }
        for (version, old, new) in self.narrowed() {
            for resource in resources(version)? {
                lost.extend(self.lost_values(resource, old, new, plan, manager));
            }
        }
        lost.sort();
        lost.dedup();
        if lost.is_empty() {
            return Ok(());
        }
        Err(refusal(format!("it would drop {}", some_of(lost))))
    }

    /// A value is no loss if earmark set it, and this run drops it from the manifest or prunes its
    /// resource.
    fn lost_values(
        &self,
        resource: &Value,
        old: Schema<'_>,
        new: Schema<'_>,
        plan: &Plan,
        manager: &str,
    ) -> Vec<String> {
        let object = resource.reference();
        let mut entries = resource.items("/metadata/managedFields").to_vec();
        let mut earlier = None;
        let mut is_dropped =
            (plan.removal.deletions.iter()).any(|deletion| deletion.live.uid() == resource.uid());
        for step in &plan.steps {
            if let Intent::Update(current) | Intent::RecreateHook(current) = &step.intent
                && current.uid == resource.uid()
            {
                let manifest = step.wanted.manifest.open();
                is_dropped = schema_for(&self.wanted, &manifest)
                    .is_some_and(|schema| schema.fits(&manifest));
                entries = step.managed_fields(current, resource, resource, manager);
                earlier = step.earlier_manifest();
            }
        }
        let pruned = old.pruned_by(new, resource, &Node::of(&entries, manager));
        // earmark counts as the writer of all that a list holds, whoever filled it in.
        let was_set = |names: &[&str]| earlier.as_ref().is_none_or(|own| sets(own, names));
        (pruned.iter())
            .filter(|value| !(value.is_ours && is_dropped && was_set(&value.path.names())))
            .map(|value| format!("{} of {object}", value.path))
            .collect()
    }
}

/// Whether a manifest has these nested fields, in any item of the lists between them.
fn sets(manifest: &Value, names: &[&str]) -> bool {
    match (manifest, names) {
        (_, []) => !manifest.is_null(),
        (Value::Array(items), _) => items.iter().any(|item| sets(item, names)),
        (_, [name, rest @ ..]) => sets(&manifest[name], rest),
    }
}

fn refusal(cause: String) -> Failure {
    let cure = "--crds allows that, and --skip-kinds crd leaves CRDs as they are";
    Failure::refusal(Reason::Conflict, format!("{cause}: {cure}"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// Each version is its name and its fields, a letter each. The first is the storage version.
    fn crd(versions: &[(&str, &str)]) -> Value {
        let version = |&(name, fields): &(&str, &str)| {
            let fields: Value = fields.chars().map(|name| (name, json!({}))).collect();
            let schema = json!({"openAPIV3Schema": {"properties": fields}});
            json!({"name": name, "served": true, "storage": name == versions[0].0, "schema": schema})
        };
        let versions: Vec<_> = versions.iter().map(version).collect();
        json!({"spec": {"group": "a.test", "versions": versions}, "status": {"storedVersions": ["v1"]}})
    }

    #[test]
    fn a_change_is_refused_for_what_a_resource_holds_or_may_hold() {
        let holder = json!({"kind": "A", "metadata": {"name": "x"}, "a": 1});
        let forbidden = Failure::new(Reason::Forbidden, "forbidden");
        for (wanted, of_the_holder, is_narrower) in [
            (&[("v1", "abc")][..], "", false),
            (&[("v2", "ab"), ("v1", "ab")], "", false),
            (&[("v1", "a")], "", true),
            (&[("v1", "b")], "a of A x", true),
            (&[("v2", "b"), ("v1", "ab")], "a of A x", true),
            (&[("v2", "ab")], "the stored version \"v1\" of A x", true),
        ] {
            let change = CrdChange {
                stored: crd(&[("v1", "ab")]),
                wanted: crd(wanted),
            };
            let check = |resources: Result<Vec<Value>, Failure>| {
                let names = change.to_list().into_keys();
                let listed = names.map(|name| (name, resources.clone())).collect();
                let checked = change.check(&listed, &Plan::default(), "earmark/a");
                checked.err().map_or(String::new(), |error| error.message)
            };
            let said = check(Ok(vec![holder.clone()]));
            assert!(said.contains(of_the_holder), "{wanted:?}: {said}");
            assert_eq!(said.is_empty(), of_the_holder.is_empty(), "{said}");
            assert_eq!(check(Ok(Vec::new())), "");
            let unknown = check(Err(forbidden.clone()));
            assert_eq!(unknown.contains("cannot be listed"), is_narrower);
        }
    }
}
