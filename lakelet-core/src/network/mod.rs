//! What the clients of catalogs and stores share: addresses, TLS, HTTP, proxies and AWS's credentials.

mod aws_identity;
mod aws_keys;
mod tls;
mod web;

use url::{Host, Url};

pub use self::aws_identity::{AwsIdentity, is_aws_region};
pub use self::aws_keys::AwsKeys;
pub use self::tls::Tls;
pub use self::web::{Undelivered, WebClient};
use crate::{Error, Result};

/// With no scheme it is HTTPS, except on loopback. A bad one is not shown, since it may hold a password.
pub fn web_address(text: &str) -> Result<Url> {
    let parsed = if text.contains("://") {
        Url::parse(text)
    } else {
        let plain = Url::parse(&format!("http://{text}"))
            .ok()
            .filter(is_loopback);
        plain.map_or_else(|| Url::parse(&format!("https://{text}")), Ok)
    };
    let is_plain = |url: &Url| {
        matches!(url.scheme(), "http" | "https")
            && url.username().is_empty()
            && [url.password(), url.query(), url.fragment()] == [None; 3]
    };
    parsed
        .ok()
        .filter(is_plain)
        .ok_or_else(|| Error::config("it is not an HTTP address without credentials or parameters"))
}

/// Fails if a token that is sent there could be read on its way.
pub fn require_private(url: &Url) -> Result<()> {
    if url.scheme() == "https" || is_loopback(url) {
        return Ok(());
    }
    let problem = format!(
        "a token or a secret would go to {} in the clear",
        url.authority()
    );
    Err(Error::config(problem).with_help("use https://, or a tunnel that ends on loopback"))
}

/// Fails for text that cannot go into a header as a key or a token.
pub fn header_text(text: &str) -> Result<String> {
    if !text.bytes().all(|byte| byte.is_ascii_graphic()) {
        return Err(Error::config(
            "it holds a space, a line break or a character outside ASCII",
        ));
    }
    Ok(text.to_owned())
}

pub(crate) fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost" || name.ends_with(".localhost"),
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}

/// Its address, and the hosts that are reached without it. Plain HTTP never goes through a proxy, which
/// would see the tokens that are meant for loopback.
fn https_proxy() -> Option<(String, String)> {
    let variable = |name: &str| {
        let value = std::env::var(name).or_else(|_| std::env::var(name.to_lowercase()));
        value.ok().filter(|text| !text.is_empty())
    };
    let address = variable("HTTPS_PROXY")?;
    let scheme = if address.contains("://") {
        ""
    } else {
        "http://"
    };
    Some((
        format!("{scheme}{address}"),
        variable("NO_PROXY").unwrap_or_default(),
    ))
}

/// The cause is left out, since it repeats the address with its password.
fn bad_proxy(_: impl std::error::Error) -> Error {
    Error::config("HTTPS_PROXY is not an address such as http://proxy:3128")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_is_https_except_on_loopback() {
        for (given, meant, is_private) in [
            ("glue.example.com", "https://glue.example.com/", true),
            ("glue.example.com:80", "https://glue.example.com:80/", true),
            (
                "localhost.example.com",
                "https://localhost.example.com/",
                true,
            ),
            (
                "http://127.0.0.1.example.com/",
                "http://127.0.0.1.example.com/",
                false,
            ),
            ("localhost:5000", "http://localhost:5000/", true),
            ("[::1]:5000", "http://[::1]:5000/", true),
        ] {
            let url = web_address(given).unwrap();
            assert_eq!(
                (url.as_str(), require_private(&url).is_ok()),
                (meant, is_private)
            );
        }
    }
}
