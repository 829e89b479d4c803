//! The address of one metastore server.

use std::fmt;
use std::net::Ipv6Addr;

use lakelet_core::{Error, Result};

const DEFAULT_PORT: u16 = 9083;
const HELP: &str = "write thrift://host:port, or several of those with commas between";

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Address {
    /// A name or an IP address, without brackets.
    pub(crate) host: String,
    pub(crate) port: u16,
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
            Some((scheme, rest)) => scheme.eq_ignore_ascii_case("thrift").then_some(rest)?,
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
        (!host.is_empty() && port != 0).then_some(Self { host, port })
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { host, port } = self;
        if host.contains(':') {
            write!(f, "thrift://[{host}]:{port}")
        } else {
            write!(f, "thrift://{host}:{port}")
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
        let bad = "thrift:// http://h h: h:0 h:65536 h:x h/db :1 ::1 [::1 [h]:1 [::1]x";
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
