//! The options of a `glue` catalog.

use std::fmt;
use std::time::Duration;

use aws_credential_types::Credentials;
use lakelet_core::config::CatalogOptions;
use lakelet_core::{Error, Result};
use url::{Host, Url};

pub(crate) const KEYS: &[&str] = &[
    "uri",
    "region",
    "endpoint",
    "catalog_id",
    "profile",
    "role_arn",
    "key_id",
    "secret",
    "session_token",
    "timeout",
    "connect_timeout",
];

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);
const DEFAULT_CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

pub(crate) struct GlueOptions {
    pub(crate) region: Option<String>,
    pub(crate) endpoint: Option<String>,
    pub(crate) catalog_id: Option<String>,
    pub(crate) profile: Option<String>,
    pub(crate) role_arn: Option<String>,
    pub(crate) keys: Option<Credentials>,
    /// Bounds one call, with all its retries.
    pub(crate) timeout: Duration,
    /// Bounds one attempt to connect.
    pub(crate) connect_timeout: Duration,
}

impl GlueOptions {
    pub(crate) fn new(options: &CatalogOptions) -> Result<Self> {
        Ok(Self {
            region: region(options)?,
            endpoint: text(options, "endpoint").map(endpoint).transpose()?,
            catalog_id: text(options, "catalog_id").map(str::to_owned),
            profile: text(options, "profile").map(str::to_owned),
            role_arn: text(options, "role_arn").map(str::to_owned),
            keys: keys(options)?,
            timeout: options.duration("timeout")?.unwrap_or(DEFAULT_TIMEOUT),
            connect_timeout: options
                .duration("connect_timeout")?
                .unwrap_or(DEFAULT_CONNECT_TIMEOUT),
        })
    }
}

/// Leaves the keys out.
impl fmt::Debug for GlueOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("GlueOptions")
            .field("region", &self.region)
            .field("endpoint", &self.endpoint)
            .field("catalog_id", &self.catalog_id)
            .finish_non_exhaustive()
    }
}

/// A region becomes part of a host name, so nothing else may pass for one.
pub(crate) fn is_region(text: &str) -> bool {
    let is_allowed = |byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-');
    (1..64).contains(&text.len()) && text.bytes().all(is_allowed)
}

fn text<'a>(options: &'a CatalogOptions, key: &str) -> Option<&'a str> {
    let trimmed = options.text(key).map(str::trim);
    trimmed.filter(|text| !text.is_empty())
}

fn region(options: &CatalogOptions) -> Result<Option<String>> {
    let in_uri = text(options, "uri").map(|uri| {
        let rest = uri.strip_prefix("glue://");
        rest.map(|rest| rest.trim_end_matches('/'))
            .filter(|rest| rest.is_empty() || is_region(rest))
            .ok_or_else(|| {
                Error::config("the `uri` is neither glue:// nor glue://<region>")
                    .with_help("a server's address goes in `endpoint`, an account in `catalog_id`")
            })
    });
    let in_uri = in_uri.transpose()?.filter(|region| !region.is_empty());
    match in_uri.or(text(options, "region")) {
        Some(region) if !is_region(region) => Err(Error::config(
            "the `region` is not a name such as eu-west-1",
        )),
        region => Ok(region.map(str::to_owned)),
    }
}

/// With no scheme it is HTTPS, except on loopback. A bad one is not shown: it may hold a password.
fn endpoint(text: &str) -> Result<String> {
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
    let url = parsed.ok().filter(is_plain).ok_or_else(|| {
        Error::config("the `endpoint` is not an HTTP address without credentials or parameters")
    })?;
    Ok(url.as_str().trim_end_matches('/').to_owned())
}

fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}

fn keys(options: &CatalogOptions) -> Result<Option<Credentials>> {
    // They go into a header.
    let [key_id, secret, token] =
        ["key_id", "secret", "session_token"].map(|key| match text(options, key) {
            Some(value) if !value.bytes().all(|byte| byte.is_ascii_graphic()) => {
                Err(Error::config(format!(
                    "`{key}` has a space or another character that no key has"
                )))
            }
            value => Ok(value.map(str::to_owned)),
        });
    match (key_id?, secret?, token?) {
        (None, None, None) => Ok(None),
        (Some(key_id), Some(secret), token) => Ok(Some(Credentials::new(
            key_id, secret, token, None, "options",
        ))),
        _ => Err(Error::config(
            "`key_id` and `secret` go together, and `session_token` needs both",
        )),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_endpoint_is_https_except_on_loopback() {
        for (given, meant) in [
            ("glue.example.com", "https://glue.example.com"),
            ("glue.example.com:80", "https://glue.example.com:80"),
            ("localhost.example.com", "https://localhost.example.com"),
            ("http://glue.example.com/", "http://glue.example.com"),
            ("localhost:5000", "http://localhost:5000"),
            ("[::1]:5000", "http://[::1]:5000"),
        ] {
            assert_eq!(endpoint(given).unwrap(), meant);
        }
    }
}
