//! Finds the region and the credentials, and builds the SDK's client from them.

use aws_config::profile::ProfileFileCredentialsProvider;
use aws_config::provider_config::ProviderConfig;
use aws_config::retry::RetryConfig;
use aws_config::sts::AssumeRoleProvider;
use aws_config::timeout::TimeoutConfig;
use aws_config::{BehaviorVersion, Region};
use aws_credential_types::provider::SharedCredentialsProvider;
use aws_smithy_http_client::tls::{self, rustls_provider::CryptoMode};
use lakelet_core::{Error, Result};

use crate::options::GlueOptions;

pub(crate) async fn connect(options: &GlueOptions) -> Result<aws_sdk_glue::Client> {
    let version = BehaviorVersion::v2026_12_14();
    let http = aws_smithy_http_client::Builder::new()
        .tls_provider(tls::Provider::Rustls(CryptoMode::Ring))
        .build_https();
    let timeouts = TimeoutConfig::builder().connect_timeout(options.connect_timeout);
    let mut loader = aws_config::defaults(version)
        .http_client(http.clone())
        .timeout_config(timeouts.build());
    if let Some(region) = &options.region {
        loader = loader.region(Region::new(region.clone()));
    }
    if let Some(profile) = &options.profile {
        loader = loader.profile_name(profile);
    }
    let mut shared = loader.load().await;
    if shared.region().is_none() {
        return Err(Error::config("no AWS region is set for Glue").with_help(
            "use glue://<region>, or set the catalog's `region`, AWS_REGION or a profile's region",
        ));
    }

    let named = match (&options.keys, &options.profile) {
        (Some(keys), _) => Some(SharedCredentialsProvider::new(keys.clone())),
        // The standard chain would let keys in the environment override the profile.
        (None, Some(profile)) => {
            let config = ProviderConfig::without_region()
                .with_region(shared.region().cloned())
                .with_http_client(http)
                .with_behavior_version(Some(version));
            let builder = ProfileFileCredentialsProvider::builder().configure(&config);
            let provider = builder.profile_name(profile).build();
            Some(SharedCredentialsProvider::new(provider))
        }
        (None, None) => None,
    };
    if let Some(provider) = named {
        shared = shared.into_builder().credentials_provider(provider).build();
    }

    // The SDK would repeat a write whose answer was lost, so `client` does the retrying.
    let mut config =
        aws_sdk_glue::config::Builder::from(&shared).retry_config(RetryConfig::disabled());
    if let Some(role) = &options.role_arn {
        let builder = AssumeRoleProvider::builder(role).session_name("lakelet");
        config = config.credentials_provider(builder.configure(&shared).build().await);
    }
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

/// Where [`connect`] takes the credentials from, in words for an error.
pub(crate) fn credentials_source(options: &GlueOptions) -> String {
    let is_set = |name| std::env::var(name).is_ok_and(|value| !value.trim().is_empty());
    let source = match (&options.keys, &options.profile) {
        (Some(_), _) => "the catalog's `key_id` and `secret`".to_owned(),
        (None, Some(profile)) => format!("the AWS profile `{profile}`"),
        (None, None) if is_set("AWS_ACCESS_KEY_ID") && is_set("AWS_SECRET_ACCESS_KEY") => {
            "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY".to_owned()
        }
        (None, None) => {
            "the standard AWS chain (environment, profile, web identity, container, instance)"
                .to_owned()
        }
    };
    match &options.role_arn {
        Some(role) => format!("the role {role}, assumed with {source}"),
        None => source,
    }
}
