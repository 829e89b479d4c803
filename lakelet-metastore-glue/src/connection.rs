//! Finds the region and the credentials, and builds the SDK's client from them.

use aws_config::Region;
use aws_config::retry::RetryConfig;
use lakelet_core::{Error, Result};

use crate::options::GlueOptions;

pub(crate) async fn connect(options: &GlueOptions) -> Result<aws_sdk_glue::Client> {
    let shared = options.identity.load(options.connect_timeout).await?;
    if shared.region().is_none() {
        return Err(Error::config("no AWS region is set for Glue").with_help(
            "use glue://<region>, or set the catalog's `region`, AWS_REGION or a profile's region",
        ));
    }

    // The SDK would repeat a write whose answer was lost, so `client` does the retrying.
    let mut config =
        aws_sdk_glue::config::Builder::from(&shared).retry_config(RetryConfig::disabled());
    if let Some(endpoint) = &options.endpoint {
        config = config.endpoint_url(endpoint);
    }
    Ok(aws_sdk_glue::Client::from_conf(config.build()))
}

/// The same client, for another region.
pub(crate) fn in_region(glue: &aws_sdk_glue::Client, region: &str) -> aws_sdk_glue::Client {
    let config = glue.config().to_builder();
    aws_sdk_glue::Client::from_conf(config.region(Region::new(region.to_owned())).build())
}
