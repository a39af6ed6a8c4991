//! A user's token and client certificate, kept fresh.

use std::{
    collections::BTreeMap,
    fs,
    sync::{Arc, Mutex, PoisonError},
    time::{Duration, Instant},
};

use arc_swap::ArcSwapOption;
use http::HeaderValue;
use jiff::Timestamp;
use rustls::sign::CertifiedKey;
use secrecy::ExposeSecret;
use serde_json::json;
use tokio::task::JoinSet;

use super::{Profile, oidc, plugin, tls};

/// How long a token file's content is used, as in client-go.
const TOKEN_FILE_LIFE: Duration = Duration::from_secs(60);
/// A credential that is refused this soon would be refused again, so the plugin is left alone.
const FRESH: Duration = Duration::from_secs(10);

/// Some commands open several clients. They share what a plugin gave, so that it runs once.
static SOURCES: Mutex<BTreeMap<String, Arc<Source>>> = Mutex::new(BTreeMap::new());

pub(super) struct Credential {
    pub authorization: Option<HeaderValue>,
    pub identity: Option<Arc<CertifiedKey>>,
    expires: Option<Timestamp>,
    obtained: Instant,
}

impl Credential {
    fn new(
        token: Option<&str>,
        identity: Option<Arc<CertifiedKey>>,
        expires: Option<Timestamp>,
    ) -> Result<Self, String> {
        let header = token.map(|token| HeaderValue::try_from(format!("Bearer {}", token.trim())));
        let mut authorization = header
            .transpose()
            .map_err(|_| "the token holds a control character")?;
        authorization
            .iter_mut()
            .for_each(|header| header.set_sensitive(true));
        // With a clock that is wrong, every request would otherwise run the plugin.
        let expires = expires.filter(|&expires| expires > Timestamp::now());
        Ok(Self {
            authorization,
            identity,
            expires,
            obtained: Instant::now(),
        })
    }

    /// Whether a 401 may mean that it has been revoked or has expired.
    pub fn may_be_outdated(&self) -> bool {
        self.obtained.elapsed() > FRESH
    }
}

pub(super) struct Source {
    profile: Profile,
    current: ArcSwapOption<Credential>,
    /// Held while a new one is obtained.
    renewal: tokio::sync::Mutex<()>,
}

impl Source {
    pub fn of(profile: &Profile) -> Arc<Self> {
        let profile = profile.caller().unwrap_or_else(|| profile.clone());
        let key = json!([profile.name, profile.cluster.server]).to_string();
        let mut sources = SOURCES.lock().unwrap_or_else(PoisonError::into_inner);
        let new = || {
            Arc::new(Self {
                profile,
                current: Default::default(),
                renewal: Default::default(),
            })
        };
        sources.entry(key).or_insert_with(new).clone()
    }

    /// The credential to use now, which is never the one that the server has `refused`.
    pub async fn get(
        self: &Arc<Self>,
        refused: Option<&Arc<Credential>>,
    ) -> Result<Arc<Credential>, String> {
        if let Some(known) = self.usable(refused) {
            return Ok(known);
        }
        // In a task of its own. The caller may be a watch that is not polled for a while, and with
        // the lock in its hands that would hold up every other request.
        let (source, refused) = (self.clone(), refused.cloned());
        let mut task = JoinSet::new();
        task.spawn(async move {
            let _turn = source.renewal.lock().await;
            if let Some(known) = source.usable(refused.as_ref()) {
                return Ok(known);
            }
            let fresh = Arc::new(source.obtain(source.current.load_full().as_deref()).await?);
            source.current.store(Some(fresh.clone()));
            Ok(fresh)
        });
        // Dropping the set ends a plugin that hangs, when the request times out.
        let renewed = task.join_next().await.and_then(Result::ok);
        renewed.unwrap_or_else(|| Err("the renewal of the credentials was cut short".into()))
    }

    fn usable(&self, refused: Option<&Arc<Credential>>) -> Option<Arc<Credential>> {
        self.current.load_full().filter(|known| {
            (known.expires).is_none_or(|expires| Timestamp::now() < expires)
                && refused.is_none_or(|refused| !Arc::ptr_eq(refused, known))
        })
    }

    async fn obtain(&self, last: Option<&Credential>) -> Result<Credential, String> {
        let user = &self.profile.user;
        let identity = tls::identity_of(user)?;
        let token = user.token.as_ref().map(ExposeSecret::expose_secret);
        if let Some(path) = &user.token_file {
            let expires = Timestamp::now().checked_add(TOKEN_FILE_LIFE).ok();
            return match (fs::read_to_string(path), last) {
                (Ok(text), _) if !text.trim().is_empty() => {
                    Credential::new(Some(&text), identity, expires)
                }
                // Some setups remove the file once the process has read it.
                (_, Some(last)) => Ok(Credential {
                    authorization: last.authorization.clone(),
                    ..Credential::new(None, identity, expires)?
                }),
                _ if token.is_some() => Credential::new(token, identity, expires),
                (Ok(_), _) => Err(format!("the token file {path} is empty")),
                (Err(error), _) => Err(format!("cannot read the token file {path}: {error}")),
            };
        }
        if token.is_none() && oidc::stored_token(user).is_some() {
            let (token, expires) = oidc::token(&self.profile).await?;
            return Credential::new(Some(&token), identity, Some(expires));
        }
        match &user.exec {
            // As in client-go, any other credential keeps the plugin from running.
            Some(exec) if token.is_none() && identity.is_none() && user.username.is_none() => {
                let issued = plugin::run(exec, &self.profile.cluster).await?;
                let pair = issued.client_certificate_data.zip(issued.client_key_data);
                let pair = pair.filter(|(certificate, _)| !certificate.is_empty());
                let identity =
                    pair.map(|(chain, key)| tls::identity(chain.as_bytes(), key.as_bytes()));
                let token = issued.token.filter(|token| !token.is_empty());
                if token.is_none() && identity.is_none() {
                    return Err(
                        "the credential plugin gave neither a token nor a certificate".into(),
                    );
                }
                Credential::new(
                    token.as_deref(),
                    identity.transpose()?,
                    issued.expiration_timestamp,
                )
            }
            _ => Credential::new(token, identity, None),
        }
    }
}
