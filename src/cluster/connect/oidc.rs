//! The ID token of `auth-provider: oidc`.
//!
//! A refresh token often works only once, so whoever spends it must store its successor in the
//! kubeconfig. kubectl does that under its own lock. earmark leaves each refresh to kubectl.

use std::{io, process::Stdio};

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use jiff::Timestamp;
use kube::config::AuthInfo;
use serde_json::Value;
use tokio::process::Command;

use super::{Connection, Profile, loading};

/// kubectl refreshes a token that has less than this many seconds left.
const MARGIN: i64 = 10;

/// The stored ID token, which may be empty. `None` for a user who signs in another way.
pub(super) fn stored_token(user: &AuthInfo) -> Option<&str> {
    let provider = user.auth_provider.as_ref()?;
    let token = provider.config.get("id-token").map_or("", String::as_str);
    (provider.name == "oidc").then_some(token)
}

/// An ID token that is valid, and until when to use it.
pub(super) async fn token(profile: &Profile) -> Result<(String, Timestamp), String> {
    let connection = Connection {
        kubeconfig: profile.kubeconfig_flag.clone(),
        context: Some(profile.name.clone()),
        ..Connection::default()
    };
    if let Some(valid) = valid_token(&connection)? {
        return Ok(valid);
    }
    let mut kubectl = Command::new("kubectl");
    if let Some(file) = &connection.kubeconfig {
        kubectl.arg("--kubeconfig").arg(file);
    }
    kubectl.arg(format!("--context={}", profile.name));
    kubectl.args(["get", "--raw=/version"]);
    kubectl.stdin(Stdio::null()).kill_on_drop(true);
    let cause = match kubectl.output().await {
        Ok(output) if output.status.success() => "kubectl stored no new one".to_owned(),
        // Not its words, which can quote the provider's answer.
        Ok(output) => format!("kubectl could not refresh it ({})", output.status),
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            "kubectl, which refreshes it, is not on the PATH".to_owned()
        }
        Err(error) => format!("kubectl, which refreshes it, cannot be run: {error}"),
    };
    valid_token(&connection)?.ok_or(format!(
        "its OIDC id-token has expired, and {cause}: run `kubectl auth whoami`, or sign in again"
    ))
}

/// Reads the kubeconfig anew, since any kubectl may have refreshed the token.
fn valid_token(connection: &Connection) -> Result<Option<(String, Timestamp)>, String> {
    let profile = loading::load(connection)?;
    let token = stored_token(&profile.user).unwrap_or_default();
    let until = usable_until(token).filter(|until| Timestamp::now() < *until);
    Ok(until.map(|until| (token.to_owned(), until)))
}

fn usable_until(token: &str) -> Option<Timestamp> {
    let claims = token.split('.').nth(1)?;
    let claims = BASE64_URL_SAFE_NO_PAD.decode(claims).ok()?;
    let claims: Value = serde_json::from_slice(&claims).ok()?;
    let expiry = claims["exp"].as_f64()? as i64;
    Timestamp::from_second(expiry.saturating_sub(MARGIN)).ok()
}
