//! Thrift's SASL transport, with the mechanism GSSAPI of RFC 4752.

use std::io;
use std::time::Duration;

use bytes::Bytes;
use futures::stream;
use lakelet_core::{Error, ErrorKind};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::time::timeout;
use tokio_util::io::StreamReader;

use super::miss::Miss;
use super::{Socket, with_length};
use crate::kerberos::Login;

/// What a message of the negotiation starts with.
pub(super) const START: u8 = 1;
const OK: u8 = 2;
pub(super) const BAD: u8 = 3;
pub(super) const ERROR: u8 = 4;
const COMPLETE: u8 = 5;

const MAX_TOKEN_BYTES: u32 = 1 << 20;
const MAX_FRAME_BYTES: u32 = 1 << 30;
/// Kerberos needs one.
const MAX_ROUNDS: usize = 4;

/// The levels of `hadoop.rpc.protection`, by their bits in the server's offer.
#[derive(Clone, Copy, PartialEq)]
enum Protection {
    Authentication = 1,
    Integrity = 2,
    Privacy = 4,
}

pub(super) struct SaslSocket {
    socket: Socket,
    login: Login,
    protection: Protection,
}

impl SaslSocket {
    /// It takes the strongest protection that the server offers. `limit` bounds the wait for its first word.
    pub(super) async fn negotiate(
        socket: Socket,
        login: Login,
        token: &[u8],
        limit: Duration,
    ) -> Result<Self, Miss> {
        let mut this = Self {
            socket,
            login,
            protection: Protection::Authentication,
        };
        this.say(START, b"GSSAPI").await?;
        let first = timeout(limit, this.ask(OK, token)).await;
        let refusal = |cause| Err(Miss::Rejected(speaks_no_sasl(cause)));
        let mut answer = match first {
            Err(_) => return refusal(format!("it is silent for {limit:.0?}")),
            Ok(Err(Miss::Dropped(kind))) => {
                return refusal(format!("it closed the connection ({kind})"));
            }
            Ok(answer) => answer?,
        };
        for _ in 0..MAX_ROUNDS {
            let (token, goes_on) = this
                .login
                .step(&answer)
                .map_err(|error| this.rejection(error))?;
            answer = this.ask(OK, &token).await?;
            if !goes_on {
                break;
            }
        }

        let offer = this
            .login
            .open(&answer, false)
            .map_err(|error| this.rejection(error))?;
        let mut levels = [
            Protection::Privacy,
            Protection::Integrity,
            Protection::Authentication,
        ]
        .into_iter();
        let strongest =
            levels.find(|level| offer.first().is_some_and(|bits| bits & *level as u8 != 0));
        this.protection =
            strongest.ok_or_else(|| Miss::Garbled("it offers no known protection".into()))?;
        // Three bytes say how long a frame may be.
        let choice = this
            .login
            .wrap(&[this.protection as u8, 0xff, 0xff, 0xff], false);
        this.ask(COMPLETE, &choice.map_err(Miss::Rejected)?).await?;
        Ok(this)
    }

    pub(super) async fn send(&mut self, message: &[u8]) -> io::Result<()> {
        let frame = match self.protection {
            Protection::Authentication => with_length(message),
            level => with_length(
                &self
                    .login
                    .wrap(message, level == Protection::Privacy)
                    .map_err(io::Error::other)?,
            ),
        };
        self.socket.write_all(&frame?).await?;
        self.socket.flush().await
    }

    /// What the server sends from now on.
    pub(super) fn messages(&mut self) -> impl AsyncRead + Unpin + Send {
        let next = async |this: &mut Self| {
            let frame = this.read_sized(MAX_FRAME_BYTES).await?;
            io::Result::Ok(Bytes::from(match this.protection {
                Protection::Authentication => frame,
                level => this
                    .login
                    .open(&frame, level == Protection::Privacy)
                    .map_err(io::Error::other)?,
            }))
        };
        let frames = stream::unfold(
            self,
            move |this| async move { Some((next(this).await, this)) },
        );
        StreamReader::new(Box::pin(frames))
    }

    async fn say(&mut self, status: u8, payload: &[u8]) -> io::Result<()> {
        self.socket
            .write_all(&[&[status], &*with_length(payload)?].concat())
            .await?;
        self.socket.flush().await
    }

    async fn ask(&mut self, status: u8, payload: &[u8]) -> Result<Vec<u8>, Miss> {
        self.say(status, payload).await?;
        match self.socket.read_u8().await? {
            OK | COMPLETE => Ok(self.read_sized(MAX_TOKEN_BYTES).await?),
            BAD | ERROR => {
                let reason = self.read_sized(MAX_TOKEN_BYTES).await?;
                Err(self.rejection(Error::new(
                    ErrorKind::Denied,
                    format!("{:.200}", String::from_utf8_lossy(&reason).escape_debug()),
                )))
            }
            _ => Err(Miss::Rejected(speaks_no_sasl(
                "it sends something else".into(),
            ))),
        }
    }

    /// Memory is taken only as the bytes arrive.
    async fn read_sized(&mut self, most: u32) -> io::Result<Vec<u8>> {
        let (length, mut bytes) = (self.socket.read_u32().await?, Vec::new());
        if length > most {
            return Err(io::ErrorKind::InvalidData.into());
        }
        if (&mut self.socket)
            .take(length.into())
            .read_to_end(&mut bytes)
            .await?
            < length as usize
        {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        Ok(bytes)
    }

    /// Hive gives no reason.
    fn rejection(&self, cause: Error) -> Miss {
        let help = "check that `kerberos_principal` is the server's own, and that the two clocks differ by under 5 minutes";
        Miss::Rejected(
            cause
                .context(format!("it refuses the ticket for {}", self.login.server))
                .with_help(help),
        )
    }
}

fn speaks_no_sasl(cause: String) -> Error {
    Error::config(cause).context("it does not answer a Kerberos login")
        .with_help("if it has no SASL, leave `kerberos_principal` out; if it has TLS, set `tls = true`; if it is only slow, raise `connect_timeout`")
}
