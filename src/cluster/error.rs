use std::error::Error;

use kube::client::AuthError;
use serde_json::Value;

use super::refusal::{self, Refusal};
use crate::model::{Failure, Reason, printable};

/// A request that failed, after any retries.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct ApiError {
    /// The HTTP status, if the server answered.
    pub code: Option<u16>,
    pub reason: Reason,
    pub message: String,
    pub refusal: Refusal,
}

impl ApiError {
    pub(super) fn local(reason: Reason, message: String) -> Self {
        Self {
            code: None,
            reason,
            message,
            refusal: Refusal::Other,
        }
    }

    /// A refusal that the server leaves to its client.
    pub fn refused(refusal: Refusal, message: &str) -> Self {
        let reason = match refusal {
            Refusal::Stale => Reason::Conflict,
            _ => Reason::Invalid,
        };
        Self {
            refusal,
            ..Self::local(reason, message.to_owned())
        }
    }

    /// Whether the object's fields are at fault, so that another way of writing it may succeed.
    pub fn is_about_content(&self) -> bool {
        self.refusal.is_about_content()
    }

    /// Where a body cannot be decoded, the apply's refusal names the field best, and quotes less.
    pub fn unless_malformed(self, of_the_apply: Self) -> Self {
        match self.code {
            Some(400) if of_the_apply.refusal == Refusal::SchemaMismatch => of_the_apply,
            _ => self,
        }
    }

    pub(super) fn from_response(status: http::StatusCode, body: &[u8]) -> Self {
        let document: Value = serde_json::from_slice(body).unwrap_or_default();
        let refusal = refusal::classify(status.as_u16(), &document);
        let message = match &*refusal::shortened(&document) {
            "" => format!("the API server answered {status}"),
            message => printable(message).into_owned(),
        };
        let reason = match status.as_u16() {
            401 | 403 => Reason::Forbidden,
            404 => Reason::NotFound,
            409 => Reason::Conflict,
            408 | 504 => Reason::Timeout,
            500 if refusal == Refusal::SchemaMismatch => Reason::Invalid,
            410 | 429 | 500.. => Reason::Unavailable,
            _ => Reason::Invalid,
        };
        Self {
            code: Some(status.as_u16()),
            reason,
            message,
            refusal,
        }
    }

    pub fn is_not_found(&self) -> bool {
        self.reason == Reason::NotFound
    }

    pub fn is_forbidden(&self) -> bool {
        self.code == Some(403)
    }

    /// Whether a list's `continue` token, or a watch's version, is too old.
    pub fn is_expired(&self) -> bool {
        self.code == Some(410)
    }

    pub fn is_conflict(&self) -> bool {
        self.reason == Reason::Conflict
    }

    /// Whether the same request may succeed a moment later.
    pub fn is_transient(&self) -> bool {
        match self.code {
            Some(410) => false,
            Some(_) => matches!(self.reason, Reason::Unavailable | Reason::Timeout),
            None => self.reason == Reason::Unavailable,
        }
    }
}

impl From<ApiError> for Failure {
    fn from(error: ApiError) -> Self {
        Self {
            refusal: error.refusal,
            ..Self::new(error.reason, error.message)
        }
    }
}

/// An error's message, followed by those of its causes that add something.
pub(super) fn with_causes(error: &(dyn Error + 'static)) -> String {
    // kube quotes a failed credential plugin's output, which may hold a token.
    match error.downcast_ref() {
        Some(kube::Error::Auth(AuthError::AuthExecRun { cmd, out })) => {
            let said = String::from_utf8_lossy(&out.stderr);
            return format!("the credential plugin {cmd} failed: {}", said.trim());
        }
        Some(kube::Error::Auth(AuthError::AuthExecParse(_))) => {
            return "the credential plugin did not print an ExecCredential".to_owned();
        }
        _ => {}
    }
    let mut text = error.to_string();
    for cause in std::iter::successors(error.source(), |&cause| cause.source()) {
        let cause = cause.to_string();
        if !text.contains(&cause) {
            text = format!("{text}: {cause}");
        }
    }
    text
}
