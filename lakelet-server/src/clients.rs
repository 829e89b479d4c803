//! Finds the session of each call, and ends the sessions that are idle.

use std::collections::HashMap;
use std::ops::Deref;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::Response;
use http::HeaderValue;
use http::header::AUTHORIZATION;
use lakelet_core::hosting::{self, ServerConfig, cluster::Spreader};
use lakelet_core::{Engine, Session};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;
use tonic::Status;
use uuid::Uuid;

use crate::credentials::{Credentials, given};
use crate::flight::Handles;
use crate::listener::Connection;
use crate::metrics::Metrics;
use crate::status::{Reply, status_of};

/// Tells a session that has ended from a wrong token.
const TOKEN_PREFIX: &str = "lakelet-session-";

const MAX_SESSIONS: usize = 10_000;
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
    cluster: Option<Arc<dyn Spreader>>,
    credentials: Credentials,
    timeout: Duration,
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
    if client.ended.is_cancelled() {
        clients.sweep();
    }
    response
}

impl Clients {
    pub(crate) fn start(
        engine: Engine,
        cluster: Option<Arc<dyn Spreader>>,
        credentials: Credentials,
        settings: &ServerConfig,
        metrics: &Arc<Metrics>,
    ) -> Arc<Self> {
        let clients = Arc::new(Self {
            engine,
            cluster,
            credentials,
            timeout: settings.session_timeout,
            metrics: Arc::clone(metrics),
            by_token: Mutex::default(),
        });
        let (swept, pause) = (
            Arc::downgrade(&clients),
            clients.timeout.min(LONGEST_SWEEP_PAUSE),
        );
        tokio::spawn(async move {
            while swept.upgrade().inspect(|clients| clients.sweep()).is_some() {
                tokio::time::sleep(pause).await;
            }
        });
        clients
    }

    async fn find_or_open(&self, call: &http::request::Parts) -> Reply<Visit> {
        let mut tokens = given(&call.headers, "bearer");
        if let Some(token) = tokens.find(|token| token.starts_with(TOKEN_PREFIX)) {
            return self.find(token);
        }
        let user = self
            .credentials
            .user(&call.headers)
            .await
            .inspect_err(|refusal| {
                self.metrics.refused_logins.inc();
                tracing::warn!(cause = refusal.message(), "a caller was refused");
            })?;

        // A client that does not send its session's token back is known by its connection.
        let connection = Connection::of(&call.extensions)?;
        let mut sessions = connection.sessions.lock();
        match sessions.get(&user) {
            Some(token) if !call.uri.path().ends_with("/Handshake") => self.find(token),
            _ => {
                let client = self.open(user.clone())?;
                sessions.insert(user, client.token.clone());
                Ok(client)
            }
        }
    }

    fn find(&self, token: &str) -> Reply<Visit> {
        let by_token = self.by_token.lock();
        let client = by_token.get(token).filter(|client| self.is_live(client));
        (client.cloned().map(Visit)).ok_or_else(|| {
            Status::unauthenticated("the session has expired or was closed; connect again")
        })
    }

    fn open(&self, user: String) -> Reply<Visit> {
        let client = Arc::new(Client {
            user,
            session: hosting::client_session(&self.engine, self.cluster.clone())
                .map_err(status_of)?,
            handles: Mutex::default(),
            ended: CancellationToken::new(),
            token: format!(
                "{TOKEN_PREFIX}{}{}",
                Uuid::new_v4().simple(),
                Uuid::new_v4().simple()
            ),
            last_used: Mutex::new(Instant::now()),
        });
        let mut by_token = self.by_token.lock();
        if by_token.len() >= MAX_SESSIONS {
            let problem = format!("the server already has {MAX_SESSIONS} sessions");
            return Err(Status::resource_exhausted(problem));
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
        let is_visited = Arc::strong_count(client) > 1;
        !client.ended.is_cancelled()
            && (is_visited || client.last_used.lock().elapsed() < self.timeout)
    }
}
