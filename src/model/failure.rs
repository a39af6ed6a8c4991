use serde::{Deserialize, Serialize};

/// Why a command failed, as `error.reason` in JSON output.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Reason {
    Invalid,
    Conflict,
    Locked,
    Forbidden,
    NotFound,
    Timeout,
    Unavailable,
}

/// A command's failure. The message names the file or object, the cause and the cure.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    pub message: String,
    pub reason: Reason,
    /// Lines to show below the message, such as a container's log. They never enter a record.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub details: Vec<String>,
    /// The usage or input was refused before anything was written: exit code 2.
    #[serde(skip)]
    pub refused: bool,
    /// What the API server meant, if the failure is its refusal.
    #[serde(skip)]
    pub refusal: super::Refusal,
}

impl Failure {
    pub fn new(reason: Reason, message: impl Into<String>) -> Self {
        Self {
            message: message.into(),
            reason,
            details: Vec::new(),
            refused: false,
            refusal: super::Refusal::Other,
        }
    }

    pub fn refusal(reason: Reason, message: impl Into<String>) -> Self {
        Self {
            refused: true,
            ..Self::new(reason, message)
        }
    }

    pub fn bad_input(message: impl Into<String>) -> Self {
        Self::refusal(Reason::Invalid, message)
    }

    /// With exit code 2: nothing has been written.
    pub fn before_any_write(self) -> Self {
        Self {
            refused: true,
            ..self
        }
    }

    /// With exit code 1, whatever the cause: something may have been written.
    pub fn after_a_write(self) -> Self {
        Self {
            refused: false,
            ..self
        }
    }

    /// Whether the API server was away or slow, so that the same request may succeed later.
    pub fn is_outage(&self) -> bool {
        matches!(self.reason, Reason::Unavailable | Reason::Timeout)
    }

    /// Puts what was being done in front of the message.
    pub fn about(mut self, subject: impl std::fmt::Display) -> Self {
        self.message = format!("{subject}: {}", self.message);
        self
    }

    /// Several problems as one, a line each, with the first one's reason.
    pub fn together(problems: Vec<Self>) -> Result<(), Self> {
        Self::first_of(problems, usize::MAX)
    }

    /// Like [`Self::together`], spelling out at most `shown` of them.
    pub fn first_of(problems: Vec<Self>, shown: usize) -> Result<(), Self> {
        let count = problems.len();
        let mut problems = problems.into_iter().take(shown);
        let Some(mut joined) = problems.next() else {
            return Ok(());
        };
        if count > 1 {
            joined.message = format!("{count} problems:\n  {}", joined.message);
        }
        for problem in problems {
            joined.message.push_str("\n  ");
            joined.message.push_str(&problem.message);
            joined.details.extend(problem.details);
            joined.refused |= problem.refused;
        }
        if count > shown {
            joined.message += &format!("\n  and {} more", count - shown);
        }
        Err(joined)
    }
}
