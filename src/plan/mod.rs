//! What the applier decides, without I/O.
//!
//! A bundle, an instance, a snapshot of the cluster and the options go into [`planner::plan`], and a
//! [`Plan`] comes out. Executing it gives events, which `record::fold` makes the next record of. A
//! delete is a plan with nothing wanted.

pub mod bundle;
pub mod digest;
pub mod edit_role;
pub mod event;
pub mod hooks;
pub mod needs;
pub mod next;
pub mod options;
pub mod planner;
pub mod record;
pub mod redact;
pub mod remove;
pub mod snapshot;
pub mod trial;
pub mod trust;
pub mod update;
pub mod write;

use std::{collections::HashSet, sync::Arc};

use crate::{
    model::{GroupKind, ObjectKey, ObjectRef, Refusal, record::HookState},
    plan::{
        event::Event,
        hooks::policy::Afterwards,
        record::helm_import::HelmImport,
        remove::removal::Removal,
        write::step::{Intent, Step},
    },
};

pub use self::{
    event::{Action, Change},
    options::{ALL_HISTORY, AllowDelete, Command, HookChoice, Options, PruneLimit},
};

/// Steps and deletions are known by their positions in the plan.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Stage {
    /// Makes the objects of a Helm release members.
    ImportRelease,
    /// Writes these steps at once.
    Write(Vec<usize>),
    /// Writes these hooks in turn, and waits for all of them to end. Helm's come one at a time.
    Hooks(Vec<usize>),
    /// Removes those of the hooks that ran whose policy asks for it at this point.
    ClearHooks(Afterwards),
    /// Removes all the hooks that a delete has run.
    RemoveHooks,
    /// Waits for these steps to be ready, or for all that were written.
    Await(Option<Vec<usize>>),
    /// Removes these at once, and waits for them and their descendants to go.
    Remove(Vec<usize>),
    /// Removes the record, unless it still has data to find, and then its namespace.
    RemoveRecord(Vec<usize>),
}

#[derive(Default)]
pub struct Plan {
    /// The steps that cannot wait for the lock: the namespace that holds it, and a chart's missing
    /// CRDs, which its templates must see. Their own stages report them.
    pub before_lock: Vec<usize>,
    pub stages: Vec<Stage>,
    /// The Helm release that the run imports first, and retires once it has succeeded.
    pub import: Option<Arc<HelmImport>>,
    pub steps: Vec<Step>,
    /// The steps that run only if another fails.
    pub on_failure: Vec<usize>,
    /// The bundle's objects that this run leaves alone.
    pub idle: Vec<Event>,
    pub removal: Removal,
    /// Namespaces that are absent or terminating.
    pub new_namespaces: HashSet<String>,
    /// The kinds whose CRDs this run writes.
    pub changed_kinds: HashSet<GroupKind>,
    /// The namespaces whose ResourceQuotas this run changes.
    pub changed_quotas: HashSet<String>,
    /// A delete spares some members, so the record stays.
    pub keeps_record: bool,
    /// Members that the bundle does not name, and that its objects are in.
    pub namespaces_in_use: Vec<ObjectKey>,
    /// The bundle's hooks, as the record is to know them.
    pub hooks: Vec<HookState>,
    pub has_delete_hooks: bool,
    /// The digests of the privileged hooks that a later rollback or test may create.
    pub vouched: Vec<String>,
    /// Whether the run changes anything.
    pub changes: bool,
    /// A revision is due for a chart's values or version, even if no object changes.
    pub has_new_values: bool,
    /// For a chart, whether it may have values of the user's.
    pub has_values: Option<bool>,
    /// The release name in the Helm marks that the run adds.
    pub marks: Option<String>,
    /// The manifests are Helm's, so a field that their kind lacks is dropped and not refused.
    pub is_lenient: bool,
    /// The members that the bundle has dropped, and that `--no-prune` leaves.
    pub unpruned: Vec<ObjectKey>,
    /// The Helm release in the record's namespace that `--adopt` takes objects from.
    pub adopted_release: Option<String>,
    pub warnings: Vec<String>,
}

impl Plan {
    /// Whether a refusal may only mean that the API server has not seen an earlier stage yet.
    pub fn is_early(&self, refusal: &Refusal, object: &ObjectRef) -> bool {
        match refusal {
            Refusal::LacksDependency => true,
            Refusal::OverQuota(_) => self.changed_quotas.contains(&object.namespace),
            _ => refusal.is_about_content() && self.changed_kinds.contains(&object.group_kind()),
        }
    }

    /// The steps that only a dry run can tell from unchanged ones, if the answer matters.
    pub fn in_doubt(&self) -> impl Iterator<Item = &Step> {
        let is_update = |step: &&Step| matches!(step.intent, Intent::Update(_) | Intent::Undecided);
        (self.steps.iter().filter(is_update)).filter(|step| !self.changes && step.hook.is_none())
    }
}

#[cfg(test)]
mod tests;
