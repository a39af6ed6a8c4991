//! The volume claims near a removal, and who owns them. No claim goes without `--volumes`: it is
//! detached from an owner that goes, or the owner is kept if detaching would not be enough.

use std::collections::{HashMap, HashSet};

use crate::{
    model::{ClaimSet, Failure, Kind, Live, Metadata, Reason, Trait, names::RECORD_ANNOTATION},
    plan::remove::kept::Kept,
};

/// Stands for every namespace.
pub const EVERYWHERE: &str = "";

#[derive(Default)]
pub struct ClaimOwners {
    pub claims: Vec<Live>,
    /// By UID: the claims' owners, their owners in turn, and the StatefulSets that operators own.
    pub owners: HashMap<String, Live>,
    /// By name: the Namespaces that have owners. Their claims go with those.
    pub namespaces: HashMap<String, Live>,
    /// The CRDs that have owners.
    pub crds: Vec<Live>,
    /// How the list of each namespace ended. One that is not here was not listed.
    pub listed: HashMap<String, Result<(), Failure>>,
    /// Why an owner could not be read, so that whatever owns that one is unknown.
    pub unread_owner: Option<Failure>,
}

/// Whether deleting the object can delete what users stored. A Pod's ephemeral volume cannot.
pub fn holds_data(live: &Live) -> bool {
    live.kind().has(Trait::HoldsData) && !is_ephemeral(&live.metadata)
}

/// An ephemeral volume's claim is named `POD-VOLUME`. A StatefulSet's is named `TEMPLATE-POD`, and
/// has its Pod as an owner while the set scales down.
fn is_ephemeral(claim: &Metadata) -> bool {
    claim.controller().is_some_and(|pod| {
        pod.kind == "Pod"
            && claim.name.starts_with(&format!("{}-", pod.name))
            && claim.annotation(RECORD_ANNOTATION).is_none()
            && !claim.name.ends_with(&format!("-{}", pod.name))
    })
}

/// Whether Kubernetes or an operator commonly deletes claims with an object of this kind.
pub fn may_own_claims(live: &Live) -> bool {
    live.kind() == Kind::StatefulSet || live.resource.kind.is_custom()
}

impl ClaimOwners {
    /// Succeeds if every claim of the namespace is known.
    pub fn check_listed(&self, namespace: &str) -> Result<(), Failure> {
        let listed = self.listed.get(namespace).or(self.listed.get(EVERYWHERE));
        let unlisted = || Failure::new(Reason::Unavailable, "its volume claims were not listed");
        listed.cloned().unwrap_or_else(|| Err(unlisted()))
    }

    /// Whether `owner` may be deleted without losing a claim or a CRD that `stays`. An operator may put an
    /// owner reference back or delete the claim itself, so its custom resource is kept.
    pub fn check_owner(&self, owner: &Live, stays: impl Fn(&Live) -> bool) -> Result<(), Kept> {
        if !may_own_claims(owner) {
            return Ok(());
        }
        let unknown = |failure: Failure| Kept::ClaimsUnknown(failure.message);
        self.check_listed(&owner.metadata.namespace)
            .map_err(unknown)?;
        if owner.kind() == Kind::StatefulSet {
            return Ok(());
        }
        let goes_along = |crd: &&Live| self.ancestors(crd, false).contains(owner.uid());
        if let Some(crd) = self.crds.iter().filter(goes_along).find(|crd| stays(crd)) {
            return Err(Kept::OwnsCrd(crd.reference().to_string()));
        }
        let has_finalizer = !owner.metadata.finalizers.is_empty();
        let at_risk = self.claims.iter().find(|claim| {
            holds_data(claim)
                && !claim.metadata.is_terminating()
                && self.ancestors(claim, has_finalizer).contains(owner.uid())
                && stays(claim)
        });
        match (at_risk, &self.unread_owner) {
            (Some(claim), _) => Err(Kept::OwnsClaim(claim.reference().to_string())),
            (None, Some(failure)) => Err(unknown(failure.clone())),
            (None, None) => Ok(()),
        }
    }

    /// The UIDs of a claim's owners and of theirs. With `by_name`, the StatefulSet that the claim is
    /// named for counts as an owner: Kubernetes leaves such a claim, but a finalizer may not.
    fn ancestors<'a>(&'a self, claim: &'a Live, by_name: bool) -> HashSet<&'a str> {
        let is_its_set = |set: &&Live| {
            set.kind() == Kind::StatefulSet
                && set.metadata.namespace == claim.metadata.namespace
                && ClaimSet::possible_names(&claim.metadata.name)
                    .any(|name| name == set.metadata.name)
        };
        let mut open = vec![claim];
        open.extend(self.namespaces.get(&claim.metadata.namespace));
        if by_name {
            open.extend(self.owners.values().filter(is_its_set));
        }
        let mut found = HashSet::new();
        while let Some(child) = open.pop() {
            for owner in &child.metadata.owner_references {
                if found.insert(owner.uid.as_str()) {
                    open.extend(self.owners.get(&owner.uid));
                }
            }
        }
        found
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use serde_json::{Value, json};

    use super::*;
    use crate::model::Resource;

    fn live(resource: &Arc<Resource>, name: &str, mut metadata: Value) -> Live {
        let names = json!({"name": name, "namespace": "n", "uid": name});
        json_patch::merge(&mut metadata, &names);
        Live::bare(resource, Metadata::of(&json!({"metadata": metadata})))
    }

    fn owned_by(kind: &str, name: &str) -> Value {
        json!({"ownerReferences": [{"kind": kind, "name": name, "uid": name, "controller": true}]})
    }

    #[test]
    fn a_custom_resource_stays_for_the_claims_that_it_could_take() {
        let database = Arc::new(Resource::new("x.io/v1", "Database", "databases", true));
        let set = live(
            Kind::StatefulSet.resource(),
            "db",
            owned_by("Database", "pg"),
        );
        let finalizer = json!({"finalizers": ["x.io/clean-up"]});
        for (claim, claim_metadata, owner_metadata, is_kept) in [
            ("data", owned_by("Database", "pg"), json!({}), true),
            ("data-db-0", owned_by("StatefulSet", "db"), json!({}), true),
            ("data-db-0", json!({}), json!({}), false),
            ("data-db-0", json!({}), finalizer.clone(), true),
            ("data-other-0", json!({}), finalizer, false),
            ("data", owned_by("Database", "another"), json!({}), false),
        ] {
            let known = ClaimOwners {
                claims: vec![live(Kind::VolumeClaim.resource(), claim, claim_metadata)],
                owners: [("db".to_owned(), set.clone())].into(),
                listed: [("n".to_owned(), Ok(()))].into(),
                ..ClaimOwners::default()
            };
            let owner = live(&database, "pg", owner_metadata);
            let verdict = known.check_owner(&owner, |_| true);
            assert_eq!(verdict.is_err(), is_kept, "{claim}");
            assert_eq!(known.check_owner(&owner, |_| false), Ok(()));
            assert_eq!(known.check_owner(&set, |_| true), Ok(()));
        }
    }

    #[test]
    fn claims_that_were_not_listed_keep_a_set_and_no_job() {
        let unread = ClaimOwners::default();
        let check =
            |kind: Kind| unread.check_owner(&live(kind.resource(), "a", json!({})), |_| true);
        assert!(matches!(
            check(Kind::StatefulSet),
            Err(Kept::ClaimsUnknown(_))
        ));
        assert_eq!(check(Kind::Job), Ok(()));
    }

    #[test]
    fn only_an_ephemeral_volume_is_no_data() {
        for (name, expected) in [("db-0-scratch", false), ("data-db-0", true)] {
            let claim = live(Kind::VolumeClaim.resource(), name, owned_by("Pod", "db-0"));
            assert_eq!(holds_data(&claim), expected, "{name}");
        }
    }
}
