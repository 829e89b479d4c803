//! The options of a `glue` catalog.

use std::time::Duration;

use lakelet_core::config::CatalogOptions;
use lakelet_core::network::{AwsIdentity, is_aws_region, web_address};
use lakelet_core::{Context, Error, Result};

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

#[derive(Debug)]
pub(crate) struct GlueOptions {
    pub(crate) identity: AwsIdentity,
    pub(crate) endpoint: Option<String>,
    pub(crate) catalog_id: Option<String>,
    /// Bounds one call, with all its retries.
    pub(crate) timeout: Duration,
    /// Bounds one attempt to connect.
    pub(crate) connect_timeout: Duration,
}

impl GlueOptions {
    pub(crate) fn new(options: &CatalogOptions) -> Result<Self> {
        let mut identity = AwsIdentity::of(options)?;
        identity.region = region_in_uri(options)?.or(identity.region);
        let endpoint = options
            .given("endpoint")
            .map(web_address)
            .transpose()
            .context(|| "bad option `endpoint`")?;
        Ok(Self {
            identity,
            endpoint: endpoint.map(|url| url.as_str().trim_end_matches('/').to_owned()),
            catalog_id: options.given("catalog_id").map(str::to_owned),
            timeout: options.duration("timeout")?.unwrap_or(DEFAULT_TIMEOUT),
            connect_timeout: options
                .duration("connect_timeout")?
                .unwrap_or(DEFAULT_CONNECT_TIMEOUT),
        })
    }
}

fn region_in_uri(options: &CatalogOptions) -> Result<Option<String>> {
    let uri = options.given("uri").unwrap_or("glue://");
    match uri
        .strip_prefix("glue://")
        .map(|rest| rest.trim_end_matches('/'))
    {
        Some("") => Ok(None),
        Some(region) if is_aws_region(region) => Ok(Some(region.to_owned())),
        _ => Err(
            Error::config("the `uri` is neither glue:// nor glue://<region>")
                .with_help("a server's address goes in `endpoint`, an account in `catalog_id`"),
        ),
    }
}
