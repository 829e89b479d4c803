//! Finds the session of each call, and ends the sessions that are idle.

use std::collections::HashMap;
use std::ops::Deref;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::Response;
use http::header::{AUTHORIZATION, COOKIE, SET_COOKIE};
use http::{HeaderMap, HeaderValue};
use lakelet_engine::cluster::DistributedPlanner;
use lakelet_engine::config::ServerConfig;
use lakelet_engine::{Engine, Session};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;
use tonic::Status;
use uuid::Uuid;

use crate::connection::Connection;
use crate::credentials::{Credentials, given};
use crate::handles::Handles;
use crate::metrics::Metrics;
use crate::status::Reply;

/// Tells a session that has ended from a wrong token.
const TOKEN_PREFIX: &str = "lakelet-session-";

/// The name that Flight SQL gives it.
const SESSION_COOKIE: &str = "arrow_flight_session_id";

const LONGEST_SWEEP_PAUSE: Duration = Duration::from_secs(30);

/// One client's session.
pub(crate) struct Client {
    pub(crate) user: String,
    pub(crate) session: Session,
    pub(crate) handles: Mutex<Handles>,
    /// Cancelling it ends the session, and its queries.
    pub(crate) ended: CancellationToken,
    token: String,
    last_used: Mutex<Instant>,
    last_connection: Mutex<Weak<Connection>>,
}

/// Keeps a session from being idle.
#[derive(Clone)]
pub(crate) struct Visit(Arc<Client>);

impl Deref for Visit {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.0
    }
}

impl Drop for Visit {
    fn drop(&mut self) {
        *self.last_used.lock() = Instant::now();
    }
}

pub(crate) struct Clients {
    engine: Engine,
    cluster: Option<Arc<dyn DistributedPlanner>>,
    credentials: Credentials,
    timeout: Duration,
    max_sessions: usize,
    metrics: Arc<Metrics>,
    by_token: Mutex<HashMap<String, Arc<Client>>>,
}

/// Lets a call through with its [`Visit`], before its body is read, and tells it its session's token.
pub(crate) async fn identify(
    State(clients): State<Arc<Clients>>,
    request: Request,
    next: Next,
) -> Response {
    let (mut head, body) = request.into_parts();
    let client = match clients.find_or_open(&head).await {
        Ok(client) => client,
        Err(refusal) => return refusal.into_http(),
    };
    head.extensions.insert(client.clone());
    let mut response = next.run(Request::from_parts(head, body)).await;
    if let Ok(bearer) = HeaderValue::try_from(format!("Bearer {}", client.token)) {
        response.headers_mut().insert(AUTHORIZATION, bearer);
    }
    let cookie = format!("{SESSION_COOKIE}={}; Path=/; HttpOnly", client.token);
    if let Ok(cookie) = HeaderValue::try_from(cookie) {
        response.headers_mut().insert(SET_COOKIE, cookie);
    }
    if client.ended.is_cancelled() {
        clients.sweep();
    }
    response
}

impl Clients {
    pub(crate) fn start(
        engine: Engine,
        cluster: Option<Arc<dyn DistributedPlanner>>,
        credentials: Credentials,
        settings: &ServerConfig,
        metrics: &Arc<Metrics>,
    ) -> Arc<Self> {
        let clients = Arc::new(Self {
            engine,
            cluster,
            credentials,
            timeout: settings.session_timeout,
            max_sessions: settings.max_sessions,
            metrics: Arc::clone(metrics),
            by_token: Mutex::default(),
        });
        let swept = Arc::downgrade(&clients);
        let pause = clients.timeout.min(LONGEST_SWEEP_PAUSE);
        tokio::spawn(async move {
            while swept.upgrade().inspect(|clients| clients.sweep()).is_some() {
                tokio::time::sleep(pause).await;
            }
        });
        clients
    }

    async fn find_or_open(&self, call: &http::request::Parts) -> Reply<Visit> {
        let connection = Connection::of(&call.extensions)?;
        let client = self.session_of(call, connection).await?;
        *client.last_connection.lock() = Arc::downgrade(connection);
        Ok(client)
    }

    async fn session_of(
        &self,
        call: &http::request::Parts,
        connection: &Connection,
    ) -> Reply<Visit> {
        let mut tokens = given(&call.headers, "bearer");
        if let Some(token) = tokens.find(|token| token.starts_with(TOKEN_PREFIX)) {
            return self.find_named(token, connection);
        }
        let user = self.credentials.user(call).await.inspect_err(|refusal| {
            self.metrics.refused_logins.inc();
            tracing::warn!(cause = refusal.message(), "a caller was refused");
        })?;

        let is_login = call.uri.path().ends_with("/Handshake");
        if let Some(token) = session_cookie(&call.headers).filter(|_| !is_login) {
            let client = self.find_named(token, connection)?;
            return (client.user == user).then_some(client).ok_or_else(ended);
        }

        // A client that sends back neither the token nor the cookie is known by its connection.
        let mut sessions = connection.sessions.lock();
        match sessions.get(&user) {
            Some(token) if !is_login => self.find(token),
            _ => {
                let client = self.open(user.clone())?;
                sessions.insert(user, client.token.clone());
                Ok(client)
            }
        }
    }

    /// Its client no longer needs the connection's help, and the next call that names no session
    /// is another client's: a proxy puts many on one connection.
    fn find_named(&self, token: &str, connection: &Connection) -> Reply<Visit> {
        connection.sessions.lock().retain(|_, known| known != token);
        self.find(token)
    }

    fn find(&self, token: &str) -> Reply<Visit> {
        let by_token = self.by_token.lock();
        let client = by_token.get(token).filter(|client| self.is_live(client));
        (client.cloned().map(Visit)).ok_or_else(ended)
    }

    fn open(&self, user: String) -> Reply<Visit> {
        let random = || Uuid::new_v4().simple();
        let client = Arc::new(Client {
            user,
            session: self.engine.client_session(self.cluster.clone()),
            handles: Mutex::default(),
            ended: CancellationToken::new(),
            token: format!("{TOKEN_PREFIX}{}{}", random(), random()),
            last_used: Mutex::new(Instant::now()),
            last_connection: Mutex::default(),
        });
        let mut by_token = self.by_token.lock();
        if by_token.len() >= self.max_sessions {
            let evicted = session_to_evict(&by_token).ok_or_else(|| {
                Status::resource_exhausted(format!("all {} sessions are busy", self.max_sessions))
            })?;
            by_token.remove(&evicted);
        }
        by_token.insert(client.token.clone(), Arc::clone(&client));
        self.metrics.sessions.set(by_token.len() as i64);
        Ok(Visit(client))
    }

    fn sweep(&self) {
        let mut by_token = self.by_token.lock();
        by_token.retain(|_, client| self.is_live(client));
        self.metrics.sessions.set(by_token.len() as i64);
    }

    fn is_live(&self, client: &Arc<Client>) -> bool {
        !client.ended.is_cancelled()
            && (is_visited(client) || client.last_used.lock().elapsed() < self.timeout)
    }
}

fn is_visited(client: &Arc<Client>) -> bool {
    Arc::strong_count(client) > 1
}

/// The token of the session to end for a new one. Most drivers hang up without closing theirs, so
/// those without a connection go first, and then the longest idle.
fn session_to_evict(by_token: &HashMap<String, Arc<Client>>) -> Option<String> {
    let idle = by_token.values().filter(|client| !is_visited(client));
    let client = idle.min_by_key(|client| {
        let is_connected = client.last_connection.lock().strong_count() > 0;
        (is_connected, *client.last_used.lock())
    })?;
    Some(client.token.clone())
}

fn session_cookie(headers: &HeaderMap) -> Option<&str> {
    let lines = headers.get_all(COOKIE).iter().flat_map(HeaderValue::to_str);
    let mut cookies = lines.flat_map(|line| line.split(';'));
    cookies.find_map(|cookie| {
        let (name, value) = cookie.trim().split_once('=')?;
        (name == SESSION_COOKIE).then_some(value.trim_matches('"'))
    })
}

fn ended() -> Status {
    Status::unauthenticated("the session has expired or was closed; connect again")
}
