//! Tells whether a connection on loopback comes from the user who started this process.
//!
//! Linux lists every TCP socket with its user. Other systems do not tell.

use std::net::{IpAddr, SocketAddr};

const TABLES: [&str; 2] = ["/proc/net/tcp", "/proc/net/tcp6"];

/// A table is read in pieces, and can miss a socket while others come and go.
const READINGS: usize = 3;

/// The id of the user who listens.
#[derive(Clone, Copy)]
pub(crate) struct Owner(u32);

impl Owner {
    /// `None` where the system does not tell.
    pub(crate) fn of_listener(address: SocketAddr) -> Option<Self> {
        user_of(|socket| socket.near == canonical(address) && socket.far.port() == 0).map(Self)
    }

    pub(crate) async fn is_at_other_end(self, ours: SocketAddr, theirs: SocketAddr) -> bool {
        let is_theirs = move |socket: &Socket| {
            socket.near == canonical(theirs) && socket.far == canonical(ours)
        };
        let user = tokio::task::spawn_blocking(move || user_of(is_theirs)).await;
        user.is_ok_and(|user| user == Some(self.0))
    }
}

#[derive(Debug, PartialEq)]
struct Socket {
    near: SocketAddr,
    far: SocketAddr,
    user: u32,
}

fn user_of(is_wanted: impl Fn(&Socket) -> bool) -> Option<u32> {
    TABLES.repeat(READINGS).into_iter().find_map(|table| {
        let table = std::fs::read_to_string(table).ok()?;
        let socket = table.lines().filter_map(open_socket).find(&is_wanted)?;
        Some(socket.user)
    })
}

/// A socket that its process has closed has no inode, and may be listed as root's.
fn open_socket(line: &str) -> Option<Socket> {
    match Vec::from_iter(line.split_whitespace())[..] {
        [_, near, far, _, _, _, _, user, _, inode, ..] if inode != "0" => Some(Socket {
            near: address(near)?,
            far: address(far)?,
            user: user.parse().ok()?,
        }),
        _ => None,
    }
}

/// In hexadecimal, and each four bytes of the host in the machine's own order.
fn address(text: &str) -> Option<SocketAddr> {
    let (host, port) = text.split_once(':')?;
    let mut bytes = Vec::new();
    for start in (0..host.len()).step_by(8) {
        let word = u32::from_str_radix(host.get(start..start + 8)?, 16).ok()?;
        bytes.extend(word.to_ne_bytes());
    }
    let host = match <[u8; 4]>::try_from(bytes.as_slice()) {
        Ok(short) => IpAddr::from(short),
        Err(_) => IpAddr::from(<[u8; 16]>::try_from(bytes).ok()?),
    };
    let port = u16::from_str_radix(port, 16).ok()?;
    Some(canonical((host, port).into()))
}

/// Java reaches an IPv4 address through an IPv6 socket.
fn canonical(address: SocketAddr) -> SocketAddr {
    (address.ip().to_canonical(), address.port()).into()
}

#[cfg(all(test, target_os = "linux", target_endian = "little"))]
mod tests {
    use tokio::net::{TcpListener, TcpStream};

    use super::*;

    #[test]
    fn a_line_gives_the_user_of_an_open_socket() {
        let line = |host: &str, inode: u32| {
            format!("1: {host}:C000 {host}:7D0A 01 0:0 00:0 0 1000 0 {inode} 1")
        };
        for host in ["0100007F", "0000000000000000FFFF00000100007F"] {
            let socket = Socket {
                near: ([127, 0, 0, 1], 49152).into(),
                far: ([127, 0, 0, 1], 32010).into(),
                user: 1000,
            };
            assert_eq!(open_socket(&line(host, 77)), Some(socket));
            assert_eq!(open_socket(&line(host, 0)), None);
        }
    }

    #[tokio::test]
    async fn only_an_open_connection_of_the_same_user_is_the_owners() -> std::io::Result<()> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let ours = listener.local_addr()?;
        let caller = TcpStream::connect(ours).await?;
        let (_accepted, theirs) = listener.accept().await?;
        let owner = Owner::of_listener(ours).expect("Linux tells");

        assert!(owner.is_at_other_end(ours, theirs).await);
        assert!(!Owner(owner.0 + 1).is_at_other_end(ours, theirs).await);
        drop(caller);
        assert!(!owner.is_at_other_end(ours, theirs).await);
        Ok(())
    }
}
