//! What the user asked for.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use super::{PruneLimit, guard::Consent, takeover::Takeover};
use crate::model::KindFilter;

pub const DEFAULT_HISTORY: usize = 10;
/// `--history all`.
pub const ALL_HISTORY: usize = u32::MAX as usize;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Command {
    #[default]
    Apply,
    /// To this revision.
    Rollback(u64),
    Delete,
    /// A delete on the word of the record's expiry.
    Gc,
    Test,
}

impl Command {
    pub fn deletes(self) -> bool {
        matches!(self, Self::Delete | Self::Gc)
    }

    pub fn applies(self) -> bool {
        matches!(self, Self::Apply | Self::Rollback(_))
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum HookChoice {
    #[default]
    AsNeeded,
    Always,
    Never,
}

#[derive(Clone, Debug)]
pub struct Options {
    pub command: Command,
    pub kinds: KindFilter,
    pub override_namespace: bool,
    pub adopt: bool,
    pub create_only: bool,
    pub recreate: bool,
    pub revert_edits: bool,
    pub owner_references: bool,
    pub wait: bool,
    pub prune: bool,
    pub max_prune: Option<PruneLimit>,
    pub consent: Consent,
    /// A delete also takes what other clients created under the ID.
    pub labelled: bool,
    /// The run undoes a failed apply, so nobody is there to add a flag.
    pub is_automatic: bool,
    /// The user has read the revision, and vouches for all that it creates.
    pub trusts_revision: bool,
    /// The manifests are a revision's, which was checked when it was stored.
    pub is_stored: bool,
    pub hooks: HookChoice,
    pub rollback_on_failure: bool,
    /// How many revisions to keep. `None` leaves it at what the record says.
    pub history: Option<usize>,
    pub note: String,
    /// Zero clears the expiry, and `None` renews it by its last length.
    pub ttl: Option<Duration>,
    /// For the record. `None` keeps those that it has.
    pub labels: Option<BTreeMap<String, String>>,
    /// The name that a chart is rendered under. `None` keeps the record's.
    pub release: Option<String>,
    /// Plans as if this Helm release had been imported.
    pub takeover: Option<Arc<Takeover>>,
}

impl Options {
    pub fn of(command: Command) -> Self {
        Self {
            command,
            kinds: KindFilter::default(),
            override_namespace: false,
            adopt: false,
            create_only: false,
            recreate: false,
            revert_edits: false,
            owner_references: false,
            wait: false,
            prune: command != Command::Test,
            max_prune: None,
            consent: Consent::default(),
            labelled: false,
            is_automatic: false,
            trusts_revision: false,
            is_stored: false,
            hooks: HookChoice::default(),
            rollback_on_failure: false,
            history: None,
            note: String::new(),
            ttl: None,
            labels: None,
            release: None,
            takeover: None,
        }
    }
}
