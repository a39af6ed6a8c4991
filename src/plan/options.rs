//! What the user asked for.

use std::{collections::BTreeMap, str::FromStr, time::Duration};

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
    /// Whether a wait for everything includes the Jobs that are no hooks.
    pub waits_for_jobs: bool,
    pub prune: bool,
    pub max_prune: Option<PruneLimit>,
    pub allow: AllowDelete,
    /// A delete also takes what other clients created under the ID.
    pub labelled: bool,
    /// The run undoes a failed apply, so nobody is there to add a flag.
    pub is_automatic: bool,
    /// The user has read the revision, and vouches for all that it creates.
    pub trusts_revision: bool,
    /// The manifests are a revision's, which was checked when it was stored.
    pub is_stored: bool,
    /// The run is a `diff`: it prints the digest, shows every fault, and needs no right to write.
    pub is_diff: bool,
    /// The digest that the plan must have.
    pub expect: Option<String>,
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
}

impl Options {
    pub fn needs_digest(&self) -> bool {
        self.is_diff || self.expect.is_some()
    }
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
            waits_for_jobs: true,
            prune: command != Command::Test,
            max_prune: None,
            allow: AllowDelete::default(),
            labelled: false,
            is_automatic: false,
            trusts_revision: false,
            is_stored: false,
            is_diff: false,
            expect: None,
            hooks: HookChoice::default(),
            rollback_on_failure: false,
            history: None,
            note: String::new(),
            ttl: None,
            labels: None,
            release: None,
        }
    }
}

/// What the user allowed beyond the usual.
#[derive(Clone, Copy, Debug, Default)]
pub struct AllowDelete {
    pub volumes: bool,
    pub crds: bool,
}

/// `--max-prune`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum PruneLimit {
    Objects(usize),
    /// Of the record's members.
    Percent(f64),
}

impl FromStr for PruneLimit {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let limit = match text.strip_suffix('%') {
            Some(share) => (share.parse().ok())
                .filter(|share| (0.0..=100.0).contains(share))
                .map(Self::Percent),
            None => text.parse().ok().map(Self::Objects),
        };
        limit.ok_or("write a number of objects, such as 10, or a share up to 100%, such as 25%")
    }
}
