//! Connections to workers, from the server and from one another.

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use datafusion::error::DataFusionError;
use datafusion_distributed::grpc::{BoxCloneSyncChannel, create_worker_client};
use datafusion_distributed::{ChannelResolver, WorkerChannel};
use http::HeaderValue;
use http::header::AUTHORIZATION;
use lakelet_core::{Context, Error, Result};
use lakelet_engine::config::ServerConfig;
use parking_lot::Mutex;
use tonic::transport::{Certificate, Channel, ClientTlsConfig, Endpoint};
use tower::ServiceExt;
use url::Url;

use crate::listener::{PING_INTERVAL, PING_TIMEOUT, innermost, read_pem};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub(super) struct Channels {
    bearer: Option<HeaderValue>,
    tls: Option<ClientTlsConfig>,
    allows_clear_text: bool,
    /// Each connects again by itself when it has to.
    open: Arc<Mutex<HashMap<Url, Channel>>>,
}

impl Channels {
    pub(super) fn new(settings: &ServerConfig) -> Result<Self> {
        let bearer = |token| {
            let mut value = HeaderValue::try_from(format!("Bearer {token}")).ok()?;
            value.set_sensitive(true);
            Some(value)
        };
        let authority = settings.worker_ca.as_deref().map(read_pem).transpose()?;
        Ok(Self {
            bearer: settings.worker_token.as_ref().and_then(bearer),
            tls: authority
                .map(|pem| ClientTlsConfig::new().ca_certificate(Certificate::from_pem(pem))),
            allows_clear_text: settings.allow_clear_text,
            open: Arc::default(),
        })
    }

    pub(super) fn url_of(&self, address: &str) -> Result<Url> {
        let scheme = if self.tls.is_some() { "https" } else { "http" };
        let parts = address.rsplit_once(':');
        let has_port = parts.is_some_and(|(_, port)| port.parse::<u16>().is_ok());
        let url = Url::parse(&format!("{scheme}://{address}")).ok();
        let url = (url.filter(|_| has_port && !address.contains(['/', '@', '?', '#'])))
            .ok_or_else(|| Error::config("a worker in --workers is not of the form host:port"))?;
        self.channel(&url).map(|_| url)
    }

    /// A channel whose calls carry the token.
    pub(super) fn signed(&self, url: &Url) -> Result<BoxCloneSyncChannel> {
        let bearer = self.bearer.clone();
        let sign = move |mut request: http::Request<_>| {
            let header = bearer.clone().map(|bearer| (AUTHORIZATION, bearer));
            request.headers_mut().extend(header);
            request
        };
        let channel = self.channel(url)?;
        Ok(BoxCloneSyncChannel::new(channel.map_request(sign)))
    }

    /// A worker is given the URLs of the others by the server, whose settings may differ.
    fn require_tls(&self, url: &Url) -> Result<()> {
        let problem = match url.scheme() {
            "https" if self.tls.is_none() => "it uses TLS, and no authority is known for it",
            "http" if !self.allows_clear_text && !is_loopback(url) => {
                "it is not on loopback, and without TLS the token and rows would travel in the clear"
            }
            _ => return Ok(()),
        };
        Err(Error::config(problem).with_help("set `server.worker_ca` on every machine"))
    }

    fn channel(&self, url: &Url) -> Result<Channel> {
        if let Some(channel) = self.open.lock().get(url) {
            return Ok(channel.clone());
        }
        let cannot_connect = || format!("cannot connect to worker {}", url.authority());
        self.require_tls(url).context(cannot_connect)?;
        let endpoint =
            Endpoint::from_shared(url.to_string()).and_then(|endpoint| match &self.tls {
                Some(tls) => endpoint.tls_config(tls.clone()),
                None => Ok(endpoint),
            });
        let channel = (endpoint.map_err(|error| Error::config(innermost(&error))))
            .context(cannot_connect)?
            .connect_timeout(CONNECT_TIMEOUT)
            .http2_keep_alive_interval(PING_INTERVAL)
            .keep_alive_timeout(PING_TIMEOUT)
            // All queries share a connection. One whose client has stopped reading fills its
            // streams' windows, and must leave room for the others.
            .initial_stream_window_size(2 << 20)
            .initial_connection_window_size(i32::MAX as u32)
            .connect_lazy();
        self.open.lock().insert(url.clone(), channel.clone());
        Ok(channel)
    }
}

/// Any other name could come to mean another machine.
fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    let address = host.parse::<IpAddr>();
    host == "localhost" || address.is_ok_and(|address| address.to_canonical().is_loopback())
}

#[async_trait]
impl ChannelResolver for Channels {
    async fn get_worker_client_for_url(
        &self,
        url: &Url,
    ) -> Result<Box<dyn WorkerChannel>, DataFusionError> {
        Ok(create_worker_client(self.signed(url)?))
    }
}
