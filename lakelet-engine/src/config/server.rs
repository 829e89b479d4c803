//! The `[server]` section, which `lakelet serve` and `lakelet worker` read.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use lakelet_core::config::{self, check_key};
use lakelet_core::storage::Location;
use lakelet_core::{Error, Result};

use super::layers::Setting;
use super::{misplaced, values};

const KEYS: [&str; 16] = [
    "users",
    "tokens",
    "tls_cert",
    "tls_key",
    "allow_clear_text",
    "allowed_paths",
    "trust_clients",
    "max_queries",
    "max_queued",
    "max_sessions",
    "query_timeout",
    "session_timeout",
    "stop_timeout",
    "worker_token",
    "worker_ca",
    "spread_above",
];

const MOST_QUERIES: usize = 100_000;
const MOST_SESSIONS: usize = 100_000;

/// The checked settings. `docs/server.md` and `docs/cluster.md` say what each means.
#[derive(Clone)]
#[allow(missing_docs, reason = "each field is the key of its name")]
pub struct ServerConfig {
    pub users: BTreeMap<String, String>,
    pub tokens: Vec<String>,
    pub tls_cert: Option<PathBuf>,
    pub tls_key: Option<PathBuf>,
    pub allow_clear_text: bool,
    pub allowed_paths: Vec<Location>,
    pub trust_clients: bool,
    pub max_queries: usize,
    pub max_queued: usize,
    pub max_sessions: usize,
    pub query_timeout: Duration,
    pub session_timeout: Duration,
    pub stop_timeout: Duration,
    pub worker_token: Option<String>,
    pub worker_ca: Option<PathBuf>,
    pub spread_above: usize,
}

impl Default for ServerConfig {
    fn default() -> Self {
        Self {
            users: BTreeMap::new(),
            tokens: Vec::new(),
            tls_cert: None,
            tls_key: None,
            allow_clear_text: false,
            allowed_paths: Vec::new(),
            trust_clients: false,
            max_queries: 16,
            max_queued: 256,
            max_sessions: 10_000,
            query_timeout: Duration::from_hours(1),
            session_timeout: Duration::from_hours(4),
            stop_timeout: Duration::from_secs(25),
            worker_token: None,
            worker_ca: None,
            spread_above: 16 << 20,
        }
    }
}

impl ServerConfig {
    /// `path` is what follows `server` in the setting's key.
    pub(super) fn apply(&mut self, path: &[&str], setting: &Setting) -> Result<()> {
        let value = setting.value.as_str();
        match path {
            ["users", name] => drop(self.users.insert((*name).to_owned(), value.to_owned())),
            ["tokens"] => self.tokens = setting.items().map(token).collect::<Result<_>>()?,
            ["tls_cert"] => self.tls_cert = Some(value.into()),
            ["tls_key"] => self.tls_key = Some(value.into()),
            ["allow_clear_text"] => self.allow_clear_text = config::flag(value)?,
            ["allowed_paths"] => {
                let folders = setting.items().map(Location::from_user);
                self.allowed_paths = folders.collect::<Result<_>>()?;
            }
            ["trust_clients"] => self.trust_clients = config::flag(value)?,
            ["max_queries"] => self.max_queries = values::count(value, 1..=MOST_QUERIES)?,
            ["max_queued"] => self.max_queued = values::count(value, 0..=MOST_QUERIES)?,
            ["max_sessions"] => self.max_sessions = values::count(value, 1..=MOST_SESSIONS)?,
            ["query_timeout"] => self.query_timeout = config::duration(value)?,
            ["session_timeout"] => self.session_timeout = config::duration(value)?,
            ["stop_timeout"] => self.stop_timeout = config::duration(value)?,
            ["worker_token"] => self.worker_token = Some(token(value)?),
            ["worker_ca"] => self.worker_ca = Some(value.into()),
            ["spread_above"] => {
                let bad = || Error::config(format!("'{value}' is not a size such as \"16MiB\""));
                self.spread_above = config::size(value).ok_or_else(bad)?;
            }
            [key, ..] => check_key(key, &KEYS).and_then(|()| Err(misplaced()))?,
            [] => return Err(misplaced()),
        }
        Ok(())
    }
}

/// It travels in a header.
fn token(text: &str) -> Result<String> {
    if text.is_empty() || !text.bytes().all(|byte| byte.is_ascii_graphic()) {
        let problem = "a token is one or more ASCII letters, digits and signs, without spaces";
        return Err(Error::config(problem));
    }
    Ok(text.to_owned())
}

/// Leaves the values out, since some are secrets.
impl fmt::Debug for ServerConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ServerConfig").finish_non_exhaustive()
    }
}
