//! The keys and the address of a store, which are the same words in a config file and in CREATE SECRET.

use std::collections::BTreeMap;
use std::fmt;

use super::Location;
use super::endpoint::Endpoint;
use super::loan::Renewal;
use super::location::Service;
use crate::config::{check_key, flag};
use crate::network::header_text;
use crate::{Context, Error, Result};

const KEYS: [&str; 13] = [
    "type",
    "key_id",
    "secret",
    "session_token",
    "region",
    "endpoint",
    "url_style",
    "use_ssl",
    "scope",
    "provider",
    "service_account",
    "anonymous",
    "requester_pays",
];

/// Checked options. No error of this module quotes a value, since any might be a key.
#[derive(Clone)]
pub struct Secret {
    /// `None` where the cloud's standard credentials stand in for a secret.
    pub name: Option<String>,
    pub(super) service: Service,
    pub(super) key_id: Option<String>,
    pub(super) key: Option<String>,
    pub(super) session_token: Option<String>,
    pub(super) service_account: Option<String>,
    pub(super) region: Option<String>,
    pub(super) endpoint: Option<Endpoint>,
    pub(super) virtual_host: Option<bool>,
    pub(super) is_anonymous: bool,
    pub(super) requester_pays: bool,
    /// If a catalog has lent it: where its fresh keys come from.
    pub(super) renewal: Option<Renewal>,
    /// Empty if it serves every location of its service.
    pub scopes: Vec<Location>,
}

impl Secret {
    /// The options' keys are in lower case. An empty value counts as none.
    pub fn new(name: &str, options: &BTreeMap<String, String>) -> Result<Self> {
        options.keys().try_for_each(|key| check_key(key, &KEYS))?;
        let options = Options(options);
        let service = (options.parsed("type", service)?)
            .ok_or_else(|| Error::config("it has no `type`").with_help(TYPES))?;
        let use_ssl = options.flag("use_ssl")?;
        options.parsed("provider", provider)?;
        let secret = Self {
            name: Some(name.to_owned()),
            service,
            key_id: options.parsed("key_id", header_text)?,
            key: options.parsed("secret", |text| Ok(text.to_owned()))?,
            session_token: options.parsed("session_token", header_text)?,
            service_account: options.parsed("service_account", |text| Ok(text.to_owned()))?,
            region: options.parsed("region", region)?,
            endpoint: options.parsed("endpoint", |text| Endpoint::parse(text, use_ssl))?,
            virtual_host: options.parsed("url_style", is_virtual_host)?,
            is_anonymous: options.flag("anonymous")? == Some(true),
            requester_pays: options.flag("requester_pays")? == Some(true),
            renewal: None,
            scopes: (options.parsed("scope", |text| scopes(text, service))?).unwrap_or_default(),
        };
        secret.check_keys_fit().map(|()| secret)
    }

    /// What applies where no secret does.
    pub(super) fn standard(service: Service) -> Self {
        Self {
            name: None,
            service,
            key_id: None,
            key: None,
            session_token: None,
            service_account: None,
            region: None,
            endpoint: None,
            virtual_host: None,
            is_anonymous: false,
            requester_pays: false,
            renewal: None,
            scopes: Vec::new(),
        }
    }

    /// How closely it fits a location, if at all: more is closer.
    pub(super) fn fit(&self, location: &Location) -> Option<usize> {
        let fit = |scope: &Location| match scope.store_key() {
            (_, "") => Some(0),
            _ => (location.relative_to(scope)).map(|_| 1 + scope.path().parts().count()),
        };
        match self.scopes.as_slice() {
            _ if location.service() != self.service => None,
            [] => Some(0),
            scopes => scopes.iter().filter_map(fit).max(),
        }
    }

    /// A server's text, without any of the keys that it repeats.
    pub(super) fn masked(&self, text: &str) -> String {
        let keys = [&self.session_token, &self.key, &self.key_id];
        (keys.into_iter().flatten()).fold(text.to_owned(), |text, key| {
            text.replace(key.as_str(), "********")
        })
    }

    fn check_keys_fit(&self) -> Result<()> {
        let is_azure = self.service == Service::Azure;
        let problem = match (&self.key_id, &self.key, &self.session_token) {
            _ if self.service_account.is_some() && self.service != Service::Gcs => {
                "`service_account` is only for the type gcs"
            }
            _ if self.requester_pays && self.service != Service::S3 => {
                "`requester_pays` is only for the type s3"
            }
            _ if self.is_anonymous && self.requester_pays => {
                "it has both `anonymous` and `requester_pays`"
            }
            (_, key, token)
                if self.is_anonymous
                    && key.iter().chain(token).chain(&self.service_account).count() > 0 =>
            {
                "it has both `anonymous` and keys"
            }
            (Some(_), ..) if self.service_account.is_some() => {
                "it has both `service_account` and `key_id`"
            }
            (_, Some(_), Some(_)) if is_azure => "it has both `secret` and `session_token`",
            (Some(_), None, _) if !is_azure => "it has a `key_id` but no `secret`",
            (None, Some(_), _) if !is_azure => "it has a `secret` but no `key_id`",
            (None, _, Some(_)) if self.service == Service::S3 => {
                "it has a `session_token` but no `key_id`"
            }
            _ => return Ok(()),
        };
        Err(Error::config(problem))
    }
}

/// Says which it is, for errors.
impl fmt::Display for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.name {
            _ if self.renewal.is_some() => f.write_str("the keys that the catalog has lent"),
            Some(name) => write!(f, "secret `{name}`"),
            None => f.write_str("the standard credentials, as no secret covers it"),
        }
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

struct Options<'a>(&'a BTreeMap<String, String>);

impl Options<'_> {
    fn flag(&self, key: &str) -> Result<Option<bool>> {
        self.parsed(key, |text| {
            flag(text).map_err(|_| Error::config("it is neither true nor false"))
        })
    }

    fn parsed<T>(&self, key: &str, parse: impl Fn(&str) -> Result<T>) -> Result<Option<T>> {
        let text = self.0.get(key).map(|text| text.trim());
        (text.filter(|text| !text.is_empty()).map(parse).transpose())
            .context(|| format!("bad option `{key}`"))
    }
}

const TYPES: &str = "the types are: s3, gcs, azure";

fn service(text: &str) -> Result<Service> {
    match text.to_lowercase().as_str() {
        "s3" => Ok(Service::S3),
        "gcs" => Ok(Service::Gcs),
        "azure" => Ok(Service::Azure),
        _ => Err(Error::config("it is not a type of secret").with_help(TYPES)),
    }
}

/// DuckDB's scripts name a provider. Here it follows from whether there are keys.
fn provider(text: &str) -> Result<()> {
    match text.to_lowercase().as_str() {
        "config" | "credential_chain" => Ok(()),
        _ => Err(Error::config("it is neither config nor credential_chain")),
    }
}

/// It may become part of a host's name.
pub(super) fn region(text: &str) -> Result<String> {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_".contains(&byte);
    if !text.bytes().all(is_plain) {
        return Err(Error::config("it is not a region, such as eu-west-1"));
    }
    Ok(text.to_owned())
}

fn is_virtual_host(text: &str) -> Result<bool> {
    match text.to_lowercase().as_str() {
        "vhost" => Ok(true),
        "path" => Ok(false),
        _ => Err(Error::config("it is neither path nor vhost")),
    }
}

fn scopes(list: &str, service: Service) -> Result<Vec<Location>> {
    let scope = |text: &str| {
        let location = Location::parse(text.trim()).ok();
        (location.filter(|location| location.service() == service)).ok_or_else(|| {
            Error::config("it is not a location in the kind of store that `type` names")
                .with_help("a scope is like s3://bucket or s3://bucket/folder")
        })
    };
    list.split(',').map(scope).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fit(scope: &str, location: &str) -> Option<usize> {
        let options = [("type", "s3"), ("scope", scope)].map(|(k, v)| (k.into(), v.into()));
        let secret = Secret::new("s", &options.into()).unwrap();
        secret.fit(&Location::parse(location).unwrap())
    }

    #[test]
    fn scopes_match_whole_parts_in_any_spelling() {
        assert_eq!(fit("", "oss://lake/a"), Some(0));
        assert_eq!(fit("s3://", "s3://lake/a"), Some(0));
        assert_eq!(fit("s3://lake", "cosn://lake/a"), Some(1));
        assert_eq!(fit("s3://x, s3a://lake/a/", "S3N://lake/a/b"), Some(2));
        assert_eq!(fit("s3://lake", "s3://lake2/a"), None);
        assert_eq!(fit("s3://lake/a", "s3://lake/ab"), None);
        assert_eq!(fit("", "gs://lake/a"), None);
    }
}
