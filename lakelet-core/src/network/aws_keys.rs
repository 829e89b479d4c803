//! Keys from one of AWS's sources, of which `object_store` alone knows no profiles and no SSO.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use aws_config::SdkConfig;
use aws_credential_types::provider::error::CredentialsError;
use aws_credential_types::provider::{ProvideCredentials, SharedCredentialsProvider};
use bytes::Bytes;
use http::Request;
use object_store::CredentialProvider;
use object_store::aws::{AwsAuthorizer, AwsCredential};
use tokio::sync::Mutex;

use super::header_text;
use crate::{Context, Error, ErrorKind, Result};

/// Keys are renewed this long before they expire.
const MARGIN: Duration = Duration::from_secs(120);
/// Keys that name no end are read again this often, in case their file has been rewritten.
const DEFAULT_LIFE: Duration = Duration::from_secs(300);
const TIMEOUT: Duration = Duration::from_secs(30);

/// Renewed before they expire.
#[derive(Debug)]
pub struct AwsKeys {
    provider: SharedCredentialsProvider,
    /// With the time to renew them.
    current: Mutex<Option<(Arc<AwsCredential>, SystemTime)>>,
}

impl AwsKeys {
    /// Those of a loaded [`AwsIdentity`](super::AwsIdentity).
    pub fn of(config: &SdkConfig) -> Result<Self> {
        Ok(Self {
            provider: config.credentials_provider().ok_or_else(none_found)?,
            current: Mutex::default(),
        })
    }

    /// Adds the headers of Signature Version 4.
    pub async fn sign(
        &self,
        request: &mut Request<Bytes>,
        service: &str,
        region: &str,
    ) -> Result<()> {
        let keys = self.get_credential().await?;
        let mut signed = request.clone().map(Into::into);
        AwsAuthorizer::new(&keys, service, region).authorize(&mut signed, None);
        *request.headers_mut() = signed.into_parts().0.headers;
        Ok(())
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
impl CredentialProvider for AwsKeys {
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
        .with_help("create a secret, or set AWS_PROFILE or AWS_ACCESS_KEY_ID; a public bucket needs a secret with ANONYMOUS")
}

fn not_loaded(error: CredentialsError) -> Error {
    if matches!(error, CredentialsError::CredentialsNotLoaded(_)) {
        return none_found();
    }
    let cause = std::error::Error::source(&error).unwrap_or(&error);
    Error::new(ErrorKind::Denied, cause).context("cannot load the AWS credentials")
}
