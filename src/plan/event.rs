//! What became of one object: for the report, and for the record.

use serde::Serialize;

use crate::{
    model::{Failure, ObjectRef, record::Entry},
    plan::redact::diff::FieldChange,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    Created,
    Configured,
    Unchanged,
    Pruned,
    Deleted,
    Kept,
    Skipped,
    Failed,
}

impl Action {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Created => "created",
            Self::Configured => "configured",
            Self::Unchanged => "unchanged",
            Self::Pruned => "pruned",
            Self::Deleted => "deleted",
            Self::Kept => "kept",
            Self::Skipped => "skipped",
            Self::Failed => "failed",
        }
    }

    pub fn is_change(self) -> bool {
        matches!(
            self,
            Self::Created | Self::Configured | Self::Pruned | Self::Deleted
        )
    }
}

/// A line of the report. In a preview, what would happen.
#[derive(Clone, Debug, Serialize)]
pub struct Change {
    #[serde(flatten)]
    pub object: ObjectRef,
    pub action: Action,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub message: String,
    /// For a hook that runs, on which event.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hook: Option<&'static str>,
    /// In a diff, the fields that change.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub fields: Vec<FieldChange>,
}

/// What the record learns.
#[derive(Clone, Debug)]
pub enum Effect {
    None,
    /// It was written, or is as it was written. The name may differ from the step's in scope.
    Stored(Box<Entry>),
    /// It is gone, or not the instance's.
    Forgotten,
    /// The bundle has dropped it, and it stays.
    Retired,
    Failed(Failure),
}

#[derive(Clone, Debug)]
pub struct Event {
    pub change: Change,
    pub effect: Effect,
}

impl Event {
    pub fn new(object: &ObjectRef, action: Action, message: impl ToString, effect: Effect) -> Self {
        let change = Change {
            object: object.clone(),
            action,
            message: message.to_string(),
            hook: None,
            fields: Vec::new(),
        };
        Self { change, effect }
    }

    pub fn skipped(object: &ObjectRef, why: impl ToString) -> Self {
        Self::new(object, Action::Skipped, why, Effect::None)
    }

    pub fn failed(object: &ObjectRef, failure: Failure) -> Self {
        let message = failure.message.clone();
        Self::new(object, Action::Failed, message, Effect::Failed(failure))
    }

    /// The failures among these events as the command's. Each has been reported whole already.
    pub fn outcome<'a>(events: impl IntoIterator<Item = &'a Self>) -> Result<(), Failure> {
        const REPEATED: usize = 5;
        let failure = |event: &Self| match &event.effect {
            Effect::Failed(failure) => Some(failure.clone().about(&event.change.object)),
            _ => None,
        };
        let mut failures: Vec<_> = events.into_iter().filter_map(failure).collect();
        failures.sort_by(|a, b| a.message.cmp(&b.message));
        Failure::first_of(failures, REPEATED)
    }
}
