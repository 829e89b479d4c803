//! Follows S3 to the region of a bucket, as the AWS SDKs do.

use http::Uri;
use object_store::aws::{AwsAuthorizer, AwsCredentialProvider};
use object_store::client::HttpRequest;
use parking_lot::Mutex;

use crate::storage::endpoint::Endpoint;
use crate::{Error, Result};

#[derive(Debug)]
pub(super) struct BucketRegion {
    credentials: Option<AwsCredentialProvider>,
    /// The one that `object_store` signs for.
    configured: String,
    /// The one in the endpoint's name, if it has one.
    of_endpoint: Option<String>,
    current: Mutex<String>,
}

impl BucketRegion {
    pub(super) fn new(
        region: &str,
        endpoint: &Endpoint,
        credentials: Option<AwsCredentialProvider>,
    ) -> Self {
        Self {
            credentials,
            configured: region.to_owned(),
            of_endpoint: endpoint.region().map(str::to_owned),
            current: Mutex::new(region.to_owned()),
        }
    }

    pub(super) fn current(&self) -> String {
        self.current.lock().clone()
    }

    pub(super) fn remember(&self, region: String) {
        *self.current.lock() = region;
    }

    /// The request, addressed and signed for a region.
    pub(super) async fn request_for(
        &self,
        region: &str,
        request: &HttpRequest,
    ) -> Result<HttpRequest> {
        let mut request = request.clone();
        if region == self.configured {
            return Ok(request);
        }
        *request.uri_mut() = moved(request.uri(), self.of_endpoint.as_deref(), region)?;
        let Some(credentials) = &self.credentials else {
            return Ok(request);
        };
        let digest = request.headers().get("x-amz-content-sha256");
        let digest = digest.and_then(|digest| hex::decode(digest).ok());
        let credential = credentials.get_credential().await?;
        AwsAuthorizer::new(&credential, "s3", region).authorize(&mut request, digest.as_deref());
        Ok(request)
    }
}

/// Only from one of AWS's own hosts to another, so that no answer can send the keys elsewhere.
fn moved(uri: &Uri, from: Option<&str>, to: &str) -> Result<Uri> {
    let (Some(from), Some(host)) = (from, uri.host()) else {
        return Ok(uri.clone());
    };
    let domains = ["amazonaws.com", "amazonaws.com.cn"];
    let new_host = domains.iter().find_map(|domain| {
        let service = host.strip_suffix(&format!(".{from}.{domain}"))?;
        Some(format!("{service}.{to}.{domain}"))
    });
    let new_host = new_host.as_deref().unwrap_or(host);
    let address = uri.to_string().replacen(host, new_host, 1);
    address.parse().map_err(Error::internal)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_region_in_a_host_of_aws_changes() {
        for (from, to) in [
            (
                "https://b.s3.us-east-1.amazonaws.com/us-east-1.amazonaws.com?a=%2F",
                "https://b.s3.eu-west-1.amazonaws.com/us-east-1.amazonaws.com?a=%2F",
            ),
            (
                "https://s3.dualstack.us-east-1.amazonaws.com/a.b/k",
                "https://s3.dualstack.eu-west-1.amazonaws.com/a.b/k",
            ),
            (
                "https://b.cos.us-east-1.myqcloud.com/k",
                "https://b.cos.us-east-1.myqcloud.com/k",
            ),
        ] {
            let uri = moved(&from.parse().unwrap(), Some("us-east-1"), "eu-west-1");
            assert_eq!(uri.unwrap(), to);
        }
    }
}
