//! Checks passwords and tokens.

use std::collections::BTreeMap;
use std::sync::Arc;

use argon2::password_hash::SaltString;
use argon2::{Algorithm, Argon2, Params, PasswordHash, PasswordHasher, PasswordVerifier};
use base64::Engine;
use base64::prelude::BASE64_STANDARD_NO_PAD;
use http::HeaderMap;
use lakelet_core::{Error, Result};
use lakelet_engine::config::ServerConfig;
use subtle::ConstantTimeEq;
use tokio::sync::Semaphore;
use tonic::Status;

use crate::connection::Connection;
use crate::status::Reply;

/// Checking a password takes 19 MiB and a core, on purpose.
const CONCURRENT_CHECKS: usize = 2;

/// The salted Argon2id hash of a password, for `[server] users`.
pub fn hash_password(password: &str) -> Result<String> {
    let salt = SaltString::encode_b64(uuid::Uuid::new_v4().as_bytes()).map_err(Error::internal)?;
    let hash = Argon2::default().hash_password(password.as_bytes(), &salt);
    Ok(hash.map_err(Error::internal)?.to_string())
}

/// Who may call. With neither users nor tokens, the user who started this process may.
pub(crate) struct Credentials {
    users: BTreeMap<String, String>,
    tokens: Vec<String>,
    checks: Arc<Semaphore>,
}

impl Credentials {
    pub(crate) fn of_clients(settings: &ServerConfig) -> Result<Self> {
        if let Some((user, _)) = settings.users.iter().find(|(_, hash)| !is_hash(hash)) {
            let problem = format!("`server.users.{user}` is not an Argon2 hash of a password");
            return Err(Error::config(problem).with_help("`lakelet hash-password` makes one"));
        }
        Ok(Self::new(settings.users.clone(), settings.tokens.clone()))
    }

    pub(crate) fn of_workers(settings: &ServerConfig) -> Self {
        let tokens = Vec::from_iter(settings.worker_token.clone());
        Self::new(BTreeMap::new(), tokens)
    }

    fn new(users: BTreeMap<String, String>, tokens: Vec<String>) -> Self {
        let checks = Arc::new(Semaphore::new(CONCURRENT_CHECKS));
        Self {
            users,
            tokens,
            checks,
        }
    }

    /// The name under which the caller is logged.
    pub(crate) async fn user(&self, call: &http::request::Parts) -> Reply<String> {
        if self.users.is_empty() && self.tokens.is_empty() {
            let connection = Connection::of(&call.extensions)?;
            if connection.is_from_another_user().await {
                return Err(Status::unauthenticated(
                    "without `server.users` or `server.tokens`, only the user who started it is served",
                ));
            }
            return Ok("anonymous".into());
        }
        let headers = &call.headers;
        if let Some(given) = given(headers, "bearer").next() {
            let is_given = |token: &String| bool::from(token.as_bytes().ct_eq(given.as_bytes()));
            let found = self.tokens.iter().position(is_given);
            return (found.map(|index| format!("token {}", index + 1)))
                .ok_or_else(|| Status::unauthenticated("the token is wrong"));
        }
        let Some(encoded) = given(headers, "basic").next() else {
            return Err(Status::unauthenticated(
                "a user name and password, or a token, is needed",
            ));
        };
        (self.with_password(encoded).await)
            .ok_or_else(|| Status::unauthenticated("the user name or the password is wrong"))
    }

    async fn with_password(&self, encoded: &str) -> Option<String> {
        // Some clients pad it, and some do not.
        let unpadded = encoded.trim_end_matches('=');
        let both = BASE64_STANDARD_NO_PAD.decode(unpadded).ok()?;
        let (user, password) = str::from_utf8(&both).ok()?.split_once(':')?;
        let user = user.to_lowercase();
        let password = password.to_owned();
        // An unknown name takes as long to refuse as a wrong password does.
        let any_hash = self.users.values().next();
        let hash = self.users.get(&user).or(any_hash)?.clone();
        let turn = Arc::clone(&self.checks).acquire_owned().await.ok()?;
        let verify = move || {
            let _turn = turn;
            let hash = PasswordHash::new(&hash).ok()?;
            let verdict = Argon2::default().verify_password(password.as_bytes(), &hash);
            verdict.ok()
        };
        tokio::task::spawn_blocking(verify).await.ok()??;
        self.users.contains_key(&user).then_some(user)
    }
}

/// What the `authorization` headers give under a scheme. A client may send several.
pub(crate) fn given<'a>(headers: &'a HeaderMap, scheme: &'a str) -> impl Iterator<Item = &'a str> {
    let values = headers.get_all(http::header::AUTHORIZATION).iter();
    values.filter_map(move |value| {
        let (named, rest) = value.to_str().ok()?.split_once(' ')?;
        named.eq_ignore_ascii_case(scheme).then_some(rest.trim())
    })
}

fn is_hash(text: &str) -> bool {
    PasswordHash::new(text).is_ok_and(|hash| {
        hash.hash.is_some()
            && Algorithm::try_from(hash.algorithm).is_ok()
            && Params::try_from(&hash).is_ok()
    })
}
