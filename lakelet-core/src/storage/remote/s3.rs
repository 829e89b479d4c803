//! S3, and the stores that speak its protocol.

use std::sync::Arc;
use std::time::Duration;

use object_store::aws::{AmazonS3Builder, AwsCredential, AwsCredentialProvider};

use super::http::Http;
use super::region::BucketRegion;
use super::{Connection, Target, lent};
use crate::network::{AwsIdentity, AwsKeys};
use crate::storage::endpoint::Endpoint;
use crate::storage::secret;
use crate::{Context, Error, Result};

const DEFAULT_REGION: &str = "us-east-1";
const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);

pub(super) async fn connect(target: &Target) -> Result<Connection> {
    let secret = &target.secret;
    let mut endpoint = match &secret.endpoint {
        Some(endpoint) => Some(endpoint.clone()),
        None => from_environment(["AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"], endpoint_at)?,
    };
    let named = endpoint.as_ref().and_then(Endpoint::region);
    let mut region = match secret.region.as_deref().or(named) {
        Some(region) => Some(region.to_owned()),
        None => from_environment(["AWS_REGION", "AWS_DEFAULT_REGION"], secret::region)?,
    };
    // Otherwise the keys would go to AWS, and a stranger's bucket of the same name might answer.
    if endpoint.is_none() && !target.root.scheme().to_lowercase().starts_with("s3") {
        return Err(Error::config("no endpoint is known for it")
            .with_help("create a secret of type s3 with the store's ENDPOINT"));
    }

    let credentials = match keys(target) {
        keys if keys.is_some() || secret.is_anonymous => keys,
        _ => {
            let profile = AwsIdentity::standard(region.clone())
                .load(CONNECT_TIMEOUT)
                .await?;
            let of_profile = profile.region().map(|name| secret::region(name.as_ref()));
            let of_profile = of_profile.transpose();
            region = of_profile.context(|| "bad region in the AWS profile")?;
            let of_profile = profile.endpoint_url().filter(|_| endpoint.is_none());
            let of_profile = of_profile.map(endpoint_at).transpose();
            endpoint = endpoint.or(of_profile.context(|| "bad endpoint in the AWS profile")?);
            Some(Arc::new(AwsKeys::of(&profile)?) as _)
        }
    };
    let region = region.as_deref().unwrap_or(DEFAULT_REGION);
    let endpoint = endpoint.map_or_else(|| endpoint_of_aws(region), Ok)?;
    open(target, &endpoint, region, credentials).await
}

/// Without credentials, its requests are not signed.
pub(super) async fn open(
    target: &Target,
    endpoint: &Endpoint,
    region: &str,
    credentials: Option<AwsCredentialProvider>,
) -> Result<Connection> {
    let bucket = target.authority();
    let bucket_region = BucketRegion::new(region, endpoint, credentials.clone());
    let builder = match credentials {
        Some(credentials) => AmazonS3Builder::new().with_credentials(credentials),
        None => AmazonS3Builder::new().with_skip_signature(true),
    };
    let store = builder
        .with_bucket_name(bucket)
        .with_region(region)
        // With this the builder takes the address as it is, wherever the bucket stands in it.
        .with_virtual_hosted_style_request(true)
        .with_endpoint(endpoint.of_bucket(bucket, target.secret.virtual_host))
        .with_request_payer(target.secret.requester_pays)
        .with_http_connector(Http::new(target).await?.following(bucket_region))
        .build()?;
    Ok(Connection::over_http(store))
}

/// Those that the secret itself holds.
pub(super) fn keys(target: &Target) -> Option<AwsCredentialProvider> {
    lent::provider(&target.secret, |secret| {
        Some(AwsCredential {
            key_id: secret.key_id.clone()?,
            secret_key: secret.key.clone()?,
            token: secret.session_token.clone(),
        })
    })
}

fn endpoint_of_aws(region: &str) -> Result<Endpoint> {
    let country = if region.starts_with("cn-") { ".cn" } else { "" };
    endpoint_at(&format!("s3.{region}.amazonaws.com{country}"))
}

fn endpoint_at(text: &str) -> Result<Endpoint> {
    Endpoint::parse(text, None)
}

/// From the first of these variables that is set.
fn from_environment<T>(names: [&str; 2], parse: fn(&str) -> Result<T>) -> Result<Option<T>> {
    let parsed = |name: &str| {
        let text = std::env::var(name).ok().filter(|text| !text.is_empty())?;
        Some(parse(&text).context(|| format!("bad variable {name}")))
    };
    names.into_iter().find_map(parsed).transpose()
}
