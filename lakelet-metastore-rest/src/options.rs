//! The options of an `iceberg_rest` catalog.

use std::time::Duration;

use http::{HeaderMap, HeaderName, HeaderValue};
use lakelet_core::config::CatalogOptions;
use lakelet_core::network::{AwsIdentity, Tls, require_private, web_address};
use lakelet_core::{Context, Error, Result};
use url::Url;

pub(crate) const KEYS: &[&str] = &[
    "uri",
    "warehouse",
    "token",
    "client_id",
    "client_secret",
    "oauth2_server_uri",
    "scope",
    "signing_name",
    "region",
    "key_id",
    "secret",
    "session_token",
    "profile",
    "role_arn",
    "vended_credentials",
    "headers",
    "tls_ca",
    "tls_cert",
    "tls_key",
    "timeout",
    "connect_timeout",
];

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);
const DEFAULT_CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

/// Options that do nothing without the one before them.
const COMPANIONS: [(&str, &[&str]); 2] = [
    (
        "client_secret",
        &["client_id", "oauth2_server_uri", "scope"],
    ),
    (
        "signing_name",
        &[
            "region",
            "key_id",
            "secret",
            "session_token",
            "profile",
            "role_arn",
        ],
    ),
];

pub(crate) struct RestOptions {
    /// What `/v1` follows.
    pub(crate) uri: Url,
    pub(crate) warehouse: Option<String>,
    pub(crate) identity: Identity,
    pub(crate) borrows_keys: bool,
    pub(crate) headers: HeaderMap,
    pub(crate) tls: Tls,
    /// Bounds one call, with all its retries.
    pub(crate) timeout: Duration,
    pub(crate) connect_timeout: Duration,
}

#[derive(Clone)]
pub(crate) enum Identity {
    None,
    Token(String),
    Client(OAuthClient),
    Aws {
        service: String,
        identity: AwsIdentity,
    },
}

#[derive(Clone)]
pub(crate) struct OAuthClient {
    pub(crate) server: Url,
    pub(crate) id: Option<String>,
    pub(crate) secret: String,
    pub(crate) scope: String,
}

impl RestOptions {
    pub(crate) fn new(options: &CatalogOptions) -> Result<Self> {
        let uri = address(options, "uri")?;
        let mut uri = uri.ok_or_else(|| {
            Error::config("a REST catalog needs a `uri`, such as https://host/api/catalog")
        })?;
        let path = uri.path().trim_end_matches('/');
        let path = path.strip_suffix("/v1").unwrap_or(path).to_owned();
        uri.set_path(&path);
        Ok(Self {
            identity: identity(options, &uri)?,
            uri,
            warehouse: options.given("warehouse").map(str::to_owned),
            borrows_keys: options.flag("vended_credentials")?.unwrap_or(true),
            headers: options
                .list("headers")
                .into_iter()
                .map(header)
                .collect::<Result<_>>()?,
            tls: Tls::of(options)?,
            timeout: options.duration("timeout")?.unwrap_or(DEFAULT_TIMEOUT),
            connect_timeout: options
                .duration("connect_timeout")?
                .unwrap_or(DEFAULT_CONNECT_TIMEOUT),
        })
    }
}

/// The address of a path below `/v1`, whose parts are escaped already.
pub(crate) fn below(uri: &Url, path: &str) -> Url {
    let mut url = uri.clone();
    url.set_path(&format!("{}/v1/{path}", uri.path().trim_end_matches('/')));
    url
}

fn address(options: &CatalogOptions, key: &str) -> Result<Option<Url>> {
    options
        .given(key)
        .map(web_address)
        .transpose()
        .context(|| format!("bad option `{key}`"))
}

fn identity(options: &CatalogOptions, uri: &Url) -> Result<Identity> {
    for (needed, others) in COMPANIONS {
        if let Some(other) = others.iter().find(|other| options.given(other).is_some())
            && options.given(needed).is_none()
        {
            return Err(Error::config(format!("`{other}` needs `{needed}`")));
        }
    }
    Ok(
        match (
            options.token("token")?,
            options.given("client_secret"),
            options.token("signing_name")?,
        ) {
            (None, None, None) => Identity::None,
            (Some(token), None, None) => require_private(uri).map(|()| Identity::Token(token))?,
            (None, Some(secret), None) => {
                let server = address(options, "oauth2_server_uri")?
                    .unwrap_or_else(|| below(uri, "oauth/tokens"));
                require_private(uri).and(require_private(&server))?;
                Identity::Client(OAuthClient {
                    server,
                    id: options.given("client_id").map(str::to_owned),
                    secret: secret.to_owned(),
                    scope: options.given("scope").unwrap_or("catalog").to_owned(),
                })
            }
            (None, None, Some(service)) => Identity::Aws {
                service,
                identity: AwsIdentity::of(options)?,
            },
            _ => {
                return Err(Error::config(
                    "it takes only one of `token`, `client_secret` and `signing_name`",
                ));
            }
        },
    )
}

/// A header is shown with the configuration, so it must hold no secret.
fn header(text: &str) -> Result<(HeaderName, HeaderValue)> {
    let parsed = text.split_once(':').and_then(|(name, value)| {
        Some((
            name.trim().parse::<HeaderName>().ok()?,
            value.trim().parse::<HeaderValue>().ok()?,
        ))
    });
    parsed
        .filter(|(name, value)| {
            value.to_str().is_ok() && !lakelet_core::redaction::is_secret_name(name.as_str())
        })
        .ok_or_else(|| Error::config("each of `headers` must be like 'Name: value', and no token"))
}
