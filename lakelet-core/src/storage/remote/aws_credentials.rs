//! AWS's standard chain of credentials, of which `object_store` alone knows no profiles and no SSO.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use aws_config::{BehaviorVersion, Region, SdkConfig};
use aws_credential_types::provider::error::CredentialsError;
use aws_credential_types::provider::{ProvideCredentials, SharedCredentialsProvider};
use aws_smithy_http_client::tls::Provider;
use aws_smithy_http_client::tls::rustls_provider::CryptoMode;
use object_store::CredentialProvider;
use object_store::aws::AwsCredential;
use tokio::sync::Mutex;

use crate::storage::secret::header_text;
use crate::{Context, Error, ErrorKind, Result};

/// Keys are renewed this long before they expire.
const MARGIN: Duration = Duration::from_secs(120);
/// Keys that name no end are read again this often, in case their file has been rewritten.
const DEFAULT_LIFE: Duration = Duration::from_secs(300);
const TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Debug)]
pub(super) struct StandardChain {
    provider: SharedCredentialsProvider,
    /// With the time to renew them.
    current: Mutex<Option<(Arc<AwsCredential>, SystemTime)>>,
}

impl StandardChain {
    /// Also gives the profile's other settings, with `region` in place of its own.
    pub(super) async fn load(region: Option<String>) -> Result<(Self, SdkConfig)> {
        let client = aws_smithy_http_client::Builder::new()
            .tls_provider(Provider::Rustls(CryptoMode::Ring))
            .build_https();
        let mut loader = aws_config::defaults(BehaviorVersion::latest()).http_client(client);
        if let Some(region) = region {
            loader = loader.region(Region::new(region));
        }
        let config = loader.load().await;
        let chain = Self {
            provider: config.credentials_provider().ok_or_else(none_found)?,
            current: Mutex::default(),
        };
        Ok((chain, config))
    }

    async fn fetch(&self) -> Result<(Arc<AwsCredential>, SystemTime)> {
        let found = tokio::time::timeout(TIMEOUT, self.provider.provide_credentials()).await;
        let found = found
            .map_err(|_| Error::unavailable("the source of AWS credentials does not answer"))?
            .map_err(not_loaded)?;
        let malformed = || "the AWS credentials are malformed";
        let keys = AwsCredential {
            key_id: header_text(found.access_key_id()).context(malformed)?,
            secret_key: found.secret_access_key().to_owned(),
            token: (found.session_token().map(header_text).transpose()).context(malformed)?,
        };
        let renewal = found.expiry().and_then(|expiry| expiry.checked_sub(MARGIN));
        let renewal = renewal.unwrap_or(SystemTime::now() + DEFAULT_LIFE);
        Ok((Arc::new(keys), renewal))
    }
}

#[async_trait]
impl CredentialProvider for StandardChain {
    type Credential = AwsCredential;

    async fn get_credential(&self) -> object_store::Result<Arc<AwsCredential>> {
        let mut current = self.current.lock().await;
        let (keys, _) = match current.take() {
            Some(valid) if SystemTime::now() < valid.1 => current.insert(valid),
            _ => current.insert(self.fetch().await?),
        };
        Ok(Arc::clone(keys))
    }
}

fn none_found() -> Error {
    Error::new(ErrorKind::Denied, "no AWS credentials were found")
        .with_help("create a secret, or set AWS_PROFILE or AWS_ACCESS_KEY_ID")
}

fn not_loaded(error: CredentialsError) -> Error {
    if matches!(error, CredentialsError::CredentialsNotLoaded(_)) {
        return none_found();
    }
    let cause = std::error::Error::source(&error).unwrap_or(&error);
    Error::new(ErrorKind::Denied, cause).context("cannot load the AWS credentials")
}
