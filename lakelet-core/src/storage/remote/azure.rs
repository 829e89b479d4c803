//! Azure Blob Storage, and Data Lake Storage through the same API.

use object_store::azure::{AzureCredential, MicrosoftAzureBuilder};

use super::http::Http;
use super::{Connection, Target, lent};
use crate::storage::Secret;
use crate::{Error, Result};

/// The only domains that a location, which may come from a table's metadata, can send a token to.
const DOMAINS: [&str; 4] = [
    "core.windows.net",
    "core.chinacloudapi.cn",
    "core.usgovcloudapi.net",
    "fabric.microsoft.com",
];

pub(super) async fn connect(target: &Target) -> Result<Connection> {
    let secret = &target.secret;
    let mut builder = match (&secret.key, lent::provider(secret, signature_in)) {
        (Some(key), _) => MicrosoftAzureBuilder::new().with_access_key(key),
        (_, Some(signature)) => MicrosoftAzureBuilder::new().with_credentials(signature),
        _ if secret.is_anonymous => MicrosoftAzureBuilder::new().with_skip_signature(true),
        _ => MicrosoftAzureBuilder::from_env(),
    };

    // Either `container`, or `container@account.dfs.core.windows.net`.
    let authority = target.authority();
    let (container, host) = authority.split_once('@').unwrap_or((authority, ""));
    let account = host.split('.').next().filter(|name| !name.is_empty());
    match (account, secret.key_id.as_deref()) {
        (Some(wanted), Some(own)) if wanted != own => {
            return Err(Error::config("the secret is for another storage account")
                .with_help("give each account's secret a SCOPE"));
        }
        (Some(name), _) | (_, Some(name)) => builder = builder.with_account(name),
        (None, None) => {}
    }
    match &secret.endpoint {
        Some(endpoint) => builder = builder.with_endpoint(endpoint.address().to_owned()),
        None if host.contains('.') => builder = builder.with_endpoint(blob_endpoint(host)?),
        None => {}
    }
    let store = builder
        .with_container_name(container)
        .with_http_connector(Http::new(target).await?)
        .build()?;
    Ok(Connection::over_http(store))
}

fn signature_in(secret: &Secret) -> Option<AzureCredential> {
    // In Base64 a plus is no space.
    let query = secret
        .session_token
        .as_ref()?
        .trim_start_matches('?')
        .replace('+', "%2B");
    Some(AzureCredential::SASToken(
        url::form_urlencoded::parse(query.as_bytes())
            .into_owned()
            .collect(),
    ))
}

fn blob_endpoint(host: &str) -> Result<String> {
    match Vec::from_iter(host.splitn(3, '.')).as_slice() {
        [account, "dfs" | "blob", domain] if DOMAINS.contains(domain) => {
            Ok(format!("https://{account}.blob.{domain}"))
        }
        _ => Err(Error::config(format!("{host} is not one of Azure's hosts"))
            .with_help("create a secret of type azure with its ENDPOINT")),
    }
}
