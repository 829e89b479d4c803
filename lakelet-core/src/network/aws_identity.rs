//! As whom, and in which region, a catalog's client calls AWS.

use std::fmt;
use std::time::Duration;

use aws_config::profile::ProfileFileCredentialsProvider;
use aws_config::provider_config::ProviderConfig;
use aws_config::sts::AssumeRoleProvider;
use aws_config::timeout::TimeoutConfig;
use aws_config::{BehaviorVersion, Region, SdkConfig};
use aws_credential_types::Credentials;
use aws_credential_types::provider::SharedCredentialsProvider;
use aws_smithy_http_client::Connector;
use aws_smithy_http_client::proxy::ProxyConfig;
use aws_smithy_http_client::tls::Provider;
use aws_smithy_http_client::tls::rustls_provider::CryptoMode;

use super::{bad_proxy, https_proxy};
use crate::config::CatalogOptions;
use crate::{Error, Result};

/// The options `region`, `key_id`, `secret`, `session_token`, `profile` and `role_arn`. Without any, it is
/// AWS's standard chain.
#[derive(Clone, Default)]
pub struct AwsIdentity {
    /// In place of the environment's and the profile's.
    pub region: Option<String>,
    /// Those that the options hold.
    pub keys: Option<Credentials>,
    profile: Option<String>,
    role_arn: Option<String>,
}

/// A region becomes part of a host name, so nothing else may pass for one.
pub fn is_aws_region(text: &str) -> bool {
    let is_allowed = |byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-');
    (1..64).contains(&text.len()) && text.bytes().all(is_allowed)
}

impl AwsIdentity {
    /// It loads nothing yet.
    pub fn of(options: &CatalogOptions) -> Result<Self> {
        let [region, profile, role_arn] =
            ["region", "profile", "role_arn"].map(|key| options.given(key).map(str::to_owned));
        if region
            .as_deref()
            .is_some_and(|region| !is_aws_region(region))
        {
            return Err(Error::config(
                "the `region` is not a name such as eu-west-1",
            ));
        }
        let keys = match (
            options.token("key_id")?,
            options.token("secret")?,
            options.token("session_token")?,
        ) {
            (None, None, None) => None,
            (Some(key_id), Some(secret), token) => {
                Some(Credentials::new(key_id, secret, token, None, "options"))
            }
            _ => {
                return Err(Error::config(
                    "`key_id` and `secret` go together, and `session_token` needs both",
                ));
            }
        };
        Ok(Self {
            region,
            keys,
            profile,
            role_arn,
        })
    }

    pub(crate) fn standard(region: Option<String>) -> Self {
        Self {
            region,
            ..Self::default()
        }
    }

    /// Reads AWS's config files. The credentials are fetched when they are first needed.
    pub async fn load(&self, connect_timeout: Duration) -> Result<SdkConfig> {
        let proxy = https_proxy().map(|(address, exceptions)| {
            ProxyConfig::https(address).map(|proxy| proxy.no_proxy(exceptions))
        });
        let proxy = proxy.transpose().map_err(bad_proxy)?;
        let http = aws_smithy_http_client::Builder::new().build_with_connector_fn(
            move |settings, runtime| {
                let mut builder = Connector::builder();
                builder.set_connector_settings(settings.cloned());
                builder.set_sleep_impl(runtime.and_then(|runtime| runtime.sleep_impl()));
                builder.set_proxy_config(proxy.clone());
                builder
                    .tls_provider(Provider::Rustls(CryptoMode::Ring))
                    .build()
            },
        );
        let version = BehaviorVersion::v2026_12_14();
        let timeouts = TimeoutConfig::builder().connect_timeout(connect_timeout);
        let mut loader = aws_config::defaults(version)
            .http_client(http.clone())
            .timeout_config(timeouts.build());
        if let Some(region) = &self.region {
            loader = loader.region(Region::new(region.clone()));
        }
        if let Some(profile) = &self.profile {
            loader = loader.profile_name(profile);
        }
        let mut config = loader.load().await;

        let with = |config: SdkConfig, provider| {
            config.into_builder().credentials_provider(provider).build()
        };
        if let Some(keys) = &self.keys {
            config = with(config, SharedCredentialsProvider::new(keys.clone()));
        } else if let Some(profile) = &self.profile {
            // The standard chain would let keys in the environment override the profile.
            let around = ProviderConfig::without_region()
                .with_region(config.region().cloned())
                .with_http_client(http)
                .with_behavior_version(Some(version));
            let builder = ProfileFileCredentialsProvider::builder().configure(&around);
            config = with(
                config,
                SharedCredentialsProvider::new(builder.profile_name(profile).build()),
            );
        }
        if let Some(role) = self.role_arn.as_ref().filter(|_| config.region().is_some()) {
            let builder = AssumeRoleProvider::builder(role)
                .session_name("lakelet")
                .configure(&config);
            config = with(
                config,
                SharedCredentialsProvider::new(builder.build().await),
            );
        }
        Ok(config)
    }
}

/// Says where the credentials come from, for errors.
impl fmt::Display for AwsIdentity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(role) = &self.role_arn {
            write!(f, "the role {role}, assumed with ")?;
        }
        let is_set = |name| std::env::var(name).is_ok_and(|value| !value.trim().is_empty());
        match (&self.keys, &self.profile) {
            (Some(_), _) => f.write_str("the catalog's `key_id` and `secret`"),
            (None, Some(profile)) => write!(f, "the AWS profile `{profile}`"),
            _ if is_set("AWS_ACCESS_KEY_ID") && is_set("AWS_SECRET_ACCESS_KEY") => {
                f.write_str("AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY")
            }
            _ => f.write_str(
                "the standard AWS chain (environment, profile, web identity, container, instance)",
            ),
        }
    }
}

impl fmt::Debug for AwsIdentity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
