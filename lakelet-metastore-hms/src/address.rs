//! The address of one metastore server.

use std::fmt;
use std::net::Ipv6Addr;

use lakelet_core::network::web_address;
use lakelet_core::{Error, Result};
use url::Url;

const DEFAULT_PORT: u16 = 9083;
const DEFAULT_PATH: &str = "metastore";
const HELP: &str = "write thrift://host:port, or several of those with commas between";

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Address {
    Socket {
        /// A name or an IP address, without brackets.
        host: String,
        port: u16,
    },
    /// Thrift over HTTP.
    Web(Url),
}

impl Address {
    /// Reads the items of the option `uri`, of which there must be at least one.
    pub(crate) fn parse_all(uris: &[&str]) -> Result<Vec<Self>> {
        // All are checked before any is quoted, since a comma may have cut a password in two.
        if uris.iter().any(|uri| uri.contains(['@', '?', ';', '='])) {
            let problem = "a metastore's `uri` takes no credentials or parameters";
            return Err(Error::config(problem).with_help(HELP));
        }
        if uris.is_empty() {
            return Err(Error::config("a Hive Metastore needs a `uri`").with_help(HELP));
        }
        let parse = |uri: &&str| {
            Self::parse(uri).ok_or_else(|| {
                Error::config(format!("'{uri}' is not the address of a metastore")).with_help(HELP)
            })
        };
        uris.iter().map(parse).collect()
    }

    fn parse(uri: &str) -> Option<Self> {
        let authority = match uri.split_once("://") {
            Some((scheme, rest)) if scheme.eq_ignore_ascii_case("thrift") => rest,
            Some(_) => {
                let url = web_address(uri).ok()?;
                return if url.path() == "/" {
                    url.join(DEFAULT_PATH).ok()
                } else {
                    Some(url)
                }
                .map(Self::Web);
            }
            None => uri,
        };
        let authority = authority.trim_end_matches('/');
        let (host, port) = match authority.rsplit_once(':') {
            Some((host, port)) if !authority.ends_with(']') => (host, port.parse().ok()?),
            _ => (authority, DEFAULT_PORT),
        };
        let is_name_part = |c: char| c.is_ascii_alphanumeric() || "-._".contains(c);
        let host = match host.strip_prefix('[') {
            Some(rest) => {
                let address: Ipv6Addr = rest.strip_suffix(']')?.parse().ok()?;
                address.to_string()
            }
            None => host.chars().all(is_name_part).then(|| host.to_owned())?,
        };
        (!host.is_empty() && port != 0).then_some(Self::Socket { host, port })
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Socket { host, port } if host.contains(':') => {
                write!(f, "thrift://[{host}]:{port}")
            }
            Self::Socket { host, port } => write!(f, "thrift://{host}:{port}"),
            Self::Web(url) => url.fmt(f),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn the_scheme_and_the_port_are_optional() {
        for (uri, full) in [
            ("hms_1.example", "thrift://hms_1.example:9083"),
            ("hms:1", "thrift://hms:1"),
            ("THRIFT://10.0.0.1:65535/", "thrift://10.0.0.1:65535"),
            ("[::1]", "thrift://[::1]:9083"),
            ("thrift://[2001:db8::1]:2", "thrift://[2001:db8::1]:2"),
        ] {
            assert_eq!(Address::parse(uri).unwrap().to_string(), full);
        }
    }

    #[test]
    fn what_is_no_address_is_refused() {
        let bad = "thrift:// ftp://h h: h:0 h:65536 h:x h/db :1 ::1 [::1 [h]:1 [::1]x";
        for uri in bad.split(' ') {
            let error = Address::parse_all(&[uri]).unwrap_err();
            assert!(error.to_string().contains(uri), "{error}");
        }
    }

    proptest! {
        #[test]
        fn whatever_parses_round_trips(uri in r"(thrift://)?[\[\]:a1é./]{0,8}") {
            if let Some(address) = Address::parse(&uri) {
                prop_assert_eq!(Address::parse(&address.to_string()), Some(address));
            }
        }
    }
}
