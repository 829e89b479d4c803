//! The port of a server or a worker: TLS, the health check and the metrics, and the orderly stop.

use std::collections::HashMap;
use std::io;
use std::net::SocketAddr;
use std::path::Path;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context as TaskContext, Poll};
use std::time::Duration;

use axum::Router;
use axum::routing::get;
use futures::TryStreamExt;
use http::header::CONTENT_TYPE;
use lakelet_core::hosting::ServerConfig;
use lakelet_core::{Context, Error, Result};
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tonic::Status;
use tonic::service::Routes;
use tonic::transport::server::{Connected, TcpIncoming, TlsConnectInfo};
use tonic::transport::{Identity, Server, ServerTlsConfig};

use crate::metrics::{self, Metrics};
use crate::status::Reply;

/// A peer that vanishes without closing its connection is found by pings.
pub(crate) const PING_INTERVAL: Duration = Duration::from_secs(10);
pub(crate) const PING_TIMEOUT: Duration = Duration::from_secs(50);

const TLS_HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(30);

/// How long the errors of the queries that a stop cancelled have to reach their clients.
const LAST_WORDS: Duration = Duration::from_secs(1);

#[derive(Clone, Copy)]
pub(crate) enum Role {
    Server,
    Worker,
}

pub(crate) struct Listener {
    socket: TcpListener,
    server: Server,
    stop_timeout: Duration,
    uses_tls: bool,
}

impl Listener {
    pub(crate) async fn bind(address: &str, role: Role, settings: &ServerConfig) -> Result<Self> {
        let cannot_listen = || format!("cannot listen on {address}");
        let found = tokio::net::lookup_host(address)
            .await
            .map_err(Error::config);
        let found = Vec::from_iter(found.context(cannot_listen)?);
        require_authentication(&found, role, settings).context(cannot_listen)?;

        let identity = match role {
            Role::Server => identity(settings)?,
            Role::Worker if settings.worker_ca.is_none() => None,
            Role::Worker => Some(identity(settings)?.ok_or_else(|| {
                Error::config("with `server.worker_ca`, a worker needs `tls_cert` and `tls_key`")
            })?),
        };
        let uses_tls = identity.is_some();
        let socket = TcpListener::bind(found.as_slice())
            .await
            .map_err(Error::config);
        Ok(Self {
            server: server(identity)?,
            socket: socket.context(cannot_listen)?,
            stop_timeout: settings.stop_timeout,
            uses_tls,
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

        let address = self.socket.local_addr()?.to_string();
        let incoming = TcpIncoming::from(self.socket).with_nodelay(Some(true));
        let stopping = CancellationToken::new();
        let serving = (self.server.add_routes(routes))
            .serve_with_incoming_shutdown(incoming.map_ok(Accepted), stopping.cancelled());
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
            let _ = timeout(LAST_WORDS, serving).await;
        }
        tracing::info!("stopped");
        Ok(())
    }
}

fn require_authentication(
    addresses: &[SocketAddr],
    role: Role,
    settings: &ServerConfig,
) -> Result<()> {
    let (is_set, keys) = match role {
        Role::Server => (
            !settings.users.is_empty() || !settings.tokens.is_empty(),
            "`server.users` or `server.tokens`",
        ),
        Role::Worker => (settings.worker_token.is_some(), "`server.worker_token`"),
    };
    match is_set
        || addresses
            .iter()
            .all(|it| it.ip().to_canonical().is_loopback())
    {
        true => Ok(()),
        false => Err(Error::config(
            "it is not a loopback address, and no authentication is configured",
        )
        .with_help(format!("set {keys}"))),
    }
}

fn server(identity: Option<Identity>) -> Result<Server> {
    let server = Server::builder()
        .accept_http1(true)
        .http2_keepalive_interval(Some(PING_INTERVAL))
        .http2_keepalive_timeout(Some(PING_TIMEOUT));
    let Some(identity) = identity else {
        return Ok(server);
    };
    let tls = ServerTlsConfig::new()
        .identity(identity)
        .timeout(TLS_HANDSHAKE_TIMEOUT);
    (server
        .tls_config(tls)
        .map_err(|error| Error::config(innermost(&error))))
    .context(|| "`server.tls_cert` and `server.tls_key` are not a certificate and its key, in PEM")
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

/// What lasts as long as one connection.
#[derive(Clone, Default)]
pub(crate) struct Connection {
    /// The token of each user's latest session.
    pub(crate) sessions: Arc<Mutex<HashMap<String, String>>>,
}

impl Connection {
    pub(crate) fn of(call: &http::Extensions) -> Reply<&Self> {
        let under_tls = || {
            call.get::<TlsConnectInfo<Self>>()
                .map(TlsConnectInfo::get_ref)
        };
        (call.get().or_else(under_tls))
            .ok_or_else(|| Status::internal("the call has no connection"))
    }
}

struct Accepted(TcpStream);

impl Connected for Accepted {
    type ConnectInfo = Connection;

    fn connect_info(&self) -> Connection {
        Connection::default()
    }
}

impl AsyncRead for Accepted {
    fn poll_read(
        mut self: Pin<&mut Self>,
        task: &mut TaskContext<'_>,
        into: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_read(task, into)
    }
}

impl AsyncWrite for Accepted {
    fn poll_write(
        mut self: Pin<&mut Self>,
        task: &mut TaskContext<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.0).poll_write(task, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, task: &mut TaskContext<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_flush(task)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, task: &mut TaskContext<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_shutdown(task)
    }
}
