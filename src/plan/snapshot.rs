//! What was read of the cluster for one plan.

use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, LazyLock},
};

use crate::{
    model::{Catalog, Failure, Live, ObjectKey, Packed, Reason, revision::Revision},
    plan::{
        bundle::Skipped,
        record::helm_import::HelmImport,
        remove::{claim_owners::ClaimOwners, rivals::Surroundings},
    },
};

/// An object, its absence, or why that is unknown.
pub type Lookup = Result<Option<Live>, Failure>;

#[derive(Default)]
pub struct Snapshot {
    pub catalog: Catalog,
    /// What is stored under the names of the bundle, of its namespaces and of the dropped members.
    /// Of a Secret member and a volume, the body too.
    pub objects: HashMap<ObjectKey, Lookup>,
    /// Those of the objects that name another record which has dropped them or does not list them.
    pub disowned: HashSet<ObjectKey>,
    /// Read only for a removal: what carries the ID, and whatever else may descend from a member.
    /// A Pod's detail is what it uses, and a volume's its body.
    pub related: Vec<Live>,
    /// Read only for a removal. The claims and their owners are in `related` too.
    pub claims: ClaimOwners,
    /// Read only for `--labelled`.
    pub surroundings: Surroundings,
    /// Whether a list of Pods failed, so that any Pod may use anything.
    pub has_unread_pods: bool,
    /// What the subfolders hold that `-f` passed over. Read only for a prune.
    pub skipped: Skipped,
    /// What earlier runs vouched for. Read only for a revision that reaches beyond `edit`.
    pub vouched: HashSet<String>,
    /// Why what carries the ID may not all have been found.
    pub incomplete: Option<Failure>,
    /// The other namespaces with a record of this ID. `None` if that is unknown.
    pub same_id_elsewhere: Option<Vec<String>>,
    /// The last revision that succeeded, if the plan has a use for it.
    pub previous: Option<Revision>,
    /// The manifest that each member was last written from, where that is not the bundle's.
    pub earlier: HashMap<ObjectKey, Packed>,
    /// The Helm release to take over.
    pub import: Option<Arc<HelmImport>>,
    /// Whether a dry run has shown that one of the steps in doubt changes something.
    pub has_drifted: bool,
    /// Makes the names of this run's `generateName` hooks.
    pub suffix: String,
}

impl Snapshot {
    /// What was not read is unknown, never absent.
    pub fn get(&self, key: &ObjectKey) -> Result<Option<&Live>, &Failure> {
        static NOT_READ: LazyLock<Failure> =
            LazyLock::new(|| Failure::new(Reason::Unavailable, "it was not read"));
        match self.objects.get(key) {
            Some(lookup) => lookup.as_ref().map(Option::as_ref),
            None => Err(&NOT_READ),
        }
    }
}
