//! What lasts as long as one connection.

use std::collections::HashMap;
use std::io;
use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context as TaskContext, Poll};

use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::sync::OnceCell;
use tonic::Status;
use tonic::transport::server::{Connected, TlsConnectInfo};

use crate::owner::Owner;
use crate::status::Reply;

pub(crate) struct Connection {
    /// For each user, the token of a session whose client has never sent it back.
    pub(crate) sessions: Mutex<HashMap<String, String>>,
    owner: Option<Owner>,
    /// Our address and the caller's, unless it has hung up already.
    ends: Option<(SocketAddr, SocketAddr)>,
    is_owners: OnceCell<bool>,
}

impl Connection {
    pub(crate) fn of(call: &http::Extensions) -> Reply<&Arc<Self>> {
        let under_tls = || call.get().map(TlsConnectInfo::<Arc<Self>>::get_ref);
        (call.get().or_else(under_tls))
            .ok_or_else(|| Status::internal("the call has no connection"))
    }

    /// Whether it is from another user of this machine, as far as the system tells.
    pub(crate) async fn is_from_another_user(&self) -> bool {
        let Some(owner) = self.owner else {
            return false;
        };
        let Some((ours, theirs)) = self.ends else {
            return true;
        };
        let ask = || owner.is_at_other_end(ours, theirs);
        !*self.is_owners.get_or_init(ask).await
    }
}

pub(crate) struct Accepted {
    pub(crate) stream: TcpStream,
    pub(crate) owner: Option<Owner>,
}

impl Connected for Accepted {
    type ConnectInfo = Arc<Connection>;

    fn connect_info(&self) -> Arc<Connection> {
        Arc::new(Connection {
            sessions: Mutex::default(),
            owner: self.owner,
            ends: (self.stream.local_addr().ok()).zip(self.stream.peer_addr().ok()),
            is_owners: OnceCell::new(),
        })
    }
}

impl AsyncRead for Accepted {
    fn poll_read(
        mut self: Pin<&mut Self>,
        task: &mut TaskContext<'_>,
        into: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(task, into)
    }
}

impl AsyncWrite for Accepted {
    fn poll_write(
        mut self: Pin<&mut Self>,
        task: &mut TaskContext<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(task, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, task: &mut TaskContext<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(task)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, task: &mut TaskContext<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(task)
    }
}
