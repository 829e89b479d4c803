//! Google Cloud Storage.

use object_store::gcp::{GcpCredential, GoogleCloudStorageBuilder, GoogleConfigKey};

use super::http::Http;
use super::{Connection, Target, lent, s3};
use crate::Result;
use crate::storage::endpoint::Endpoint;

pub(super) async fn connect(target: &Target) -> Result<Connection> {
    let secret = &target.secret;
    let endpoint = match &secret.endpoint {
        Some(endpoint) => endpoint.clone(),
        None => Endpoint::parse("storage.googleapis.com", None)?,
    };
    // HMAC keys work only through the API that follows S3's.
    if let Some(keys) = s3::keys(target) {
        let region = secret.region.as_deref().unwrap_or("auto");
        return s3::open(target, &endpoint, region, Some(keys)).await;
    }
    let token = lent::provider(secret, |secret| {
        Some(GcpCredential {
            bearer: secret.session_token.clone()?,
        })
    });
    let mut builder = match (token, &secret.service_account) {
        (Some(token), _) => GoogleCloudStorageBuilder::new().with_credentials(token),
        (_, Some(file)) => GoogleCloudStorageBuilder::new().with_service_account_path(file),
        _ if secret.is_anonymous => GoogleCloudStorageBuilder::new().with_skip_signature(true),
        _ => GoogleCloudStorageBuilder::from_env(),
    };
    if secret.endpoint.is_some() {
        builder = builder.with_config(GoogleConfigKey::BaseUrl, endpoint.address());
    }
    let store = builder
        .with_bucket_name(target.authority())
        .with_http_connector(Http::new(target).await?)
        .build()?;
    Ok(Connection::over_http(store))
}
