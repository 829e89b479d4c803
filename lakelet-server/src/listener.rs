//! The port of a server or a worker: TLS, the health check and the metrics, and the orderly stop.

use std::net::SocketAddr;
use std::path::Path;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::routing::get;
use futures::TryStreamExt;
use http::header::CONTENT_TYPE;
use lakelet_core::{Context, Error, Result};
use lakelet_engine::config::ServerConfig;
use tokio::net::TcpListener;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tonic::service::Routes;
use tonic::transport::server::TcpIncoming;
use tonic::transport::{Identity, Server, ServerTlsConfig};

use crate::connection::Accepted;
use crate::metrics::{self, Metrics};
use crate::owner::Owner;

/// A peer that vanishes without closing its connection is found by pings.
pub(crate) const PING_INTERVAL: Duration = Duration::from_secs(10);
pub(crate) const PING_TIMEOUT: Duration = Duration::from_secs(50);

const TLS_HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(30);

/// How long the errors of the queries that a stop cancelled have to reach their clients.
const ERROR_GRACE: Duration = Duration::from_secs(1);

#[derive(Clone, Copy)]
pub(crate) enum Role {
    Server,
    Worker,
}

impl Role {
    fn has_logins(self, settings: &ServerConfig) -> bool {
        match self {
            Self::Server => !settings.users.is_empty() || !settings.tokens.is_empty(),
            Self::Worker => settings.worker_token.is_some(),
        }
    }

    fn keys_of_logins(self) -> &'static str {
        match self {
            Self::Server => "`server.users` or `server.tokens`",
            Self::Worker => "`server.worker_token`",
        }
    }
}

pub(crate) struct Listener {
    socket: TcpListener,
    server: Server,
    stop_timeout: Duration,
    uses_tls: bool,
    has_logins: bool,
}

impl Listener {
    pub(crate) async fn bind(address: &str, role: Role, settings: &ServerConfig) -> Result<Self> {
        let cannot_listen = || format!("cannot listen on {address}");
        let found = tokio::net::lookup_host(address).await;
        let found = Vec::from_iter(found.map_err(Error::config).context(cannot_listen)?);
        if !found.iter().all(is_loopback) {
            require_protection(role, settings).context(cannot_listen)?;
        }

        let identity = identity(settings)?;
        if matches!(role, Role::Worker) && settings.worker_ca.is_some() && identity.is_none() {
            return Err(Error::config(
                "with `server.worker_ca`, a worker needs `tls_cert` and `tls_key`",
            ));
        }
        let uses_tls = identity.is_some();
        let socket = TcpListener::bind(found.as_slice()).await;
        Ok(Self {
            server: server(identity)?,
            socket: socket.map_err(Error::config).context(cannot_listen)?,
            stop_timeout: settings.stop_timeout,
            uses_tls,
            has_logins: role.has_logins(settings),
        })
    }

    /// After `stop` it takes no new call. It awaits `cancel` once the calls that are under way have
    /// ended, or have had their time.
    pub(crate) async fn run(
        mut self,
        routes: Router,
        metrics: Arc<Metrics>,
        stop: impl Future<Output = ()>,
        cancel: impl Future<Output = ()>,
    ) -> Result<()> {
        let page = async move || ([(CONTENT_TYPE, metrics::CONTENT_TYPE)], metrics.page());
        let routes = (routes.route("/metrics", get(page))).route("/health", get(async || "ok\n"));
        let routes = Routes::from(routes).add_service(tonic_health::server::health_reporter().1);

        let address = self.socket.local_addr()?;
        let owner = Owner::of_listener(address);
        if owner.is_none() && !self.has_logins {
            tracing::warn!("this system does not tell who calls, so all of its users are served");
        }
        let address = address.to_string();
        let incoming = TcpIncoming::from(self.socket).with_nodelay(Some(true));
        let incoming = incoming.map_ok(|stream| Accepted { stream, owner });
        let stopping = CancellationToken::new();
        let serving = (self.server.add_routes(routes))
            .serve_with_incoming_shutdown(incoming, stopping.cancelled());
        let mut serving = pin!(serving);
        tracing::info!(address, tls = self.uses_tls, "listening");
        tokio::select! {
            ended = &mut serving => return ended.map_err(Error::internal),
            () = stop => stopping.cancel(),
        }

        tracing::info!("stopping");
        let has_drained = timeout(self.stop_timeout, &mut serving).await.is_ok();
        cancel.await;
        if !has_drained {
            let _ = timeout(ERROR_GRACE, serving).await;
        }
        tracing::info!("stopped");
        Ok(())
    }
}

fn is_loopback(address: &SocketAddr) -> bool {
    address.ip().to_canonical().is_loopback()
}

/// For an address that other machines can reach.
fn require_protection(role: Role, settings: &ServerConfig) -> Result<()> {
    if !role.has_logins(settings) {
        let problem = "it is not a loopback address, and no authentication is configured";
        return Err(Error::config(problem).with_help(format!("set {}", role.keys_of_logins())));
    }
    if settings.tls_cert.is_none() && !settings.allow_clear_text {
        let problem = "it is not a loopback address, and without TLS all would travel in the clear";
        return Err(Error::config(problem).with_help(
            "set `server.tls_cert` and `server.tls_key`; \
             or `server.allow_clear_text`, if something else encrypts the network",
        ));
    }
    Ok(())
}

fn server(identity: Option<Identity>) -> Result<Server> {
    let server = Server::builder()
        .accept_http1(true)
        .http2_keepalive_interval(Some(PING_INTERVAL))
        .http2_keepalive_timeout(Some(PING_TIMEOUT));
    let Some(identity) = identity else {
        return Ok(server);
    };
    let tls = ServerTlsConfig::new().identity(identity);
    let server = server.tls_config(tls.timeout(TLS_HANDSHAKE_TIMEOUT));
    (server.map_err(|error| Error::config(innermost(&error)))).context(
        || "`server.tls_cert` and `server.tls_key` are not a certificate and its key, in PEM",
    )
}

pub(crate) fn identity(settings: &ServerConfig) -> Result<Option<Identity>> {
    match (&settings.tls_cert, &settings.tls_key) {
        (Some(certificate), Some(key)) => {
            let identity = Identity::from_pem(read_pem(certificate)?, read_pem(key)?);
            server(Some(identity.clone())).map(|_| Some(identity))
        }
        (None, None) => Ok(None),
        _ => Err(Error::config(
            "`server.tls_cert` and `server.tls_key` go together",
        )),
    }
}

pub(crate) fn read_pem(path: &Path) -> Result<Vec<u8>> {
    (std::fs::read(path).map_err(Error::config))
        .context(|| format!("cannot read {}", path.display()))
}

/// The errors of the transport say little more than "transport error" themselves.
pub(crate) fn innermost(error: &dyn std::error::Error) -> String {
    error.source().map_or_else(|| error.to_string(), innermost)
}
