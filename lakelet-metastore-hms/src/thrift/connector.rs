//! Opens a connection with the catalog's security, and says whom its calls run as.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use lakelet_core::Error;
use lakelet_core::network::WebClient;
use parking_lot::Mutex;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::{Instant, timeout, timeout_at};
use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::ClientConfig;

use super::calls::{SetUgi, Thrown};
use super::miss::{Miss, of_handshake};
use super::reader::Reader;
use super::sasl::{self, SaslSocket};
use super::web::WebLink;
use super::{Connection, Link, Socket, refuse_other_protocols};
use crate::address::Address;
use crate::options::HmsOptions;

const PROBE_TIME: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub(crate) struct Connector {
    pub(crate) options: Arc<HmsOptions>,
    tls: OnceLock<Arc<ClientConfig>>,
    web: Arc<WebClient>,
    /// Under Kerberos, that of the last login.
    user: Mutex<String>,
}

impl Connector {
    pub(crate) fn new(options: HmsOptions) -> Self {
        Self {
            tls: OnceLock::new(),
            web: Arc::new(WebClient::new(options.tls.clone(), options.connect_timeout)),
            user: Mutex::new(options.user.clone()),
            options: Arc::new(options),
        }
    }

    pub(crate) fn user(&self) -> String {
        self.user.lock().clone()
    }

    pub(crate) async fn open(
        &self,
        address: &Address,
        limit: Duration,
    ) -> Result<Connection, Miss> {
        let deadline = Instant::now() + limit;
        let (host, port) = match address {
            Address::Socket { host, port } => (host, *port),
            Address::Web(url) => {
                let (client, options) = (Arc::clone(&self.web), Arc::clone(&self.options));
                return Ok(Connection::over(Link::Web(WebLink {
                    client,
                    url: url.clone(),
                    options,
                })));
            }
        };
        // First, since a server holds a thread for each connection.
        let ticket = match &self.options.kerberos {
            Some(kerberos) => {
                let silent = |_| {
                    Err(
                        Error::unavailable(format!("the KDC has not answered in {limit:.0?}"))
                            .with_help("check the realm's `kdc` in /etc/krb5.conf"),
                    )
                };
                Some(
                    timeout_at(deadline, kerberos.begin(host))
                        .await
                        .unwrap_or_else(silent)
                        .map_err(Miss::Rejected)?,
                )
            }
            None => None,
        };

        let short_limit = limit.min(self.options.connect_timeout);
        let stream = timeout(short_limit, TcpStream::connect((host.as_str(), port))).await;
        let stream = stream
            .map_err(|_| Miss::Unreachable(short_limit))?
            .map_err(Miss::Refused)?;
        let set_up = async {
            stream.set_nodelay(true)?;
            let socket = self.secure(stream, host, short_limit).await?;
            let Some((login, token)) = ticket else {
                let link = Link::Plain(Reader::new(socket), self.options.transport);
                let introduced = self.introduce(Connection::over(link)).await;
                if let Err(Miss::Dropped(_)) = introduced {
                    timeout(PROBE_TIME, self.refuse_sasl(host, port))
                        .await
                        .unwrap_or(Ok(()))?;
                }
                return introduced;
            };
            self.user.lock().clone_from(&login.user);
            Ok(Connection::over(Link::Sasl(
                SaslSocket::negotiate(socket, login, &token, short_limit).await?,
            )))
        };
        let connection = timeout_at(deadline, set_up)
            .await
            .unwrap_or(Err(Miss::Silent(limit)));
        connection.map_err(|miss| Miss::BeforeCall(Box::new(miss)))
    }

    async fn secure(&self, stream: TcpStream, host: &str, limit: Duration) -> Result<Socket, Miss> {
        if !self.options.uses_tls {
            return Ok(Box::new(stream));
        }
        let config = match self.tls.get() {
            Some(config) => config,
            None => {
                let loaded = self.options.tls.load().map_err(Miss::Rejected)?;
                self.tls.get_or_init(|| Arc::new(loaded))
            }
        };
        let name = host
            .to_owned()
            .try_into()
            .map_err(|error| Miss::Rejected(Error::config(error)))?;
        let no_tls = |cause: String| {
            Miss::Rejected(
                Error::unavailable(cause)
                    .context("it does not answer a TLS handshake")
                    .with_help("if it has no TLS, leave `tls` out"),
            )
        };
        match timeout(
            limit,
            TlsConnector::from(Arc::clone(config)).connect(name, stream),
        )
        .await
        {
            Ok(Ok(stream)) => Ok(Box::new(stream)),
            Ok(Err(error)) => Err(match of_handshake(error) {
                Miss::Dropped(kind) => no_tls(format!("it closed the connection ({kind})")),
                miss => miss,
            }),
            Err(_) => Err(no_tls(format!("it is silent for {limit:.0?}"))),
        }
    }

    /// A server that wants SASL hangs up on a plain call, but says no to a mechanism that it lacks.
    async fn refuse_sasl(&self, host: &str, port: u16) -> Result<(), Miss> {
        let answer = async {
            let stream = TcpStream::connect((host, port)).await?;
            let mut socket = self.secure(stream, host, PROBE_TIME).await?;
            socket.write_all(&[sasl::START, 0, 0, 0, 1, b'?']).await?;
            socket.flush().await?;
            Ok::<_, Miss>(socket.read_u32().await?.to_be_bytes())
        };
        answer.await.map_or(Ok(()), refuse_other_protocols)
    }

    /// Calls would otherwise have the rights of the server's own user. The server looks up the groups itself.
    async fn introduce(&self, mut connection: Connection) -> Result<Connection, Miss> {
        let call = SetUgi {
            user_name: self.user().into(),
            group_names: Vec::new(),
        };
        match connection.exchange(&call).await? {
            Err(refusal) if refusal.thrown != Thrown::UnknownMethod => {
                Err(Miss::UserRefused(self.user(), refusal.message))
            }
            _ => Ok(connection),
        }
    }
}
