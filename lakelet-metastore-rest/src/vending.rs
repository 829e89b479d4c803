//! The keys that a catalog lends for a table's files, and their renewal.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use http::Method;
use lakelet_core::storage::{Lender, LentKeys, Loan, Location, Service};
use lakelet_core::{Error, Result};
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::client::Client;
use crate::names::Spelled;

const SIGNATURE: &str = "adls.sas-token.";
/// How the keys start that hold an end in milliseconds.
const EXPIRIES: [&str; 5] = [
    "s3.session-token-expires-at-ms",
    "gcs.oauth2.token-expires-at",
    "adls.sas-token-expires-at-ms",
    "expiration-time",
    "expires-at-ms",
];

/// What an answer says of access to files.
#[derive(Deserialize)]
pub(crate) struct Grants {
    #[serde(default, deserialize_with = "null_as_empty")]
    pub(crate) config: Map<String, Value>,
    /// Each has a prefix, and a config that wins there.
    #[serde(
        default,
        rename = "storage-credentials",
        deserialize_with = "null_as_empty"
    )]
    pub(crate) credentials: Vec<Value>,
}

#[derive(Debug)]
pub(crate) struct TableLender {
    pub(crate) client: Arc<Client>,
    pub(crate) table: Spelled,
    /// The table's own first.
    pub(crate) folders: Vec<Location>,
    /// The request that has staged it, if it does not exist yet.
    pub(crate) staging: Option<Value>,
}

impl TableLender {
    /// `None` without keys. The rest of a config is then passed over, since its endpoint would get the session's.
    pub(crate) async fn lend(self, grants: Grants) -> Result<Option<Arc<Loan>>> {
        let keys = self.keys_in(grants).await?;
        if keys.secrets.is_empty() || !self.client.options.borrows_keys {
            return Ok(None);
        }
        Loan::new(keys, self.folders.clone(), Arc::new(self)).map(Some)
    }

    async fn keys_in(&self, grants: Grants) -> Result<LentKeys> {
        let mut common = self.client.settings().await?.properties.clone();
        common.extend(grants.config);
        let folder = self.folders.first();
        let mut keys = LentKeys {
            borrower: self.client.id,
            ..LentKeys::default()
        };
        let mut add = |config: &Map<String, Value>, scope: Option<&Location>| {
            for (service, mut secret) in secrets_in(config, scope.or(folder)) {
                if scope.is_none_or(|scope| scope.service() == service) {
                    secret.extend(scope.map(|scope| ("scope".to_owned(), scope.to_string())));
                    keys.secrets.push(secret);
                    keys.expiry = keys.expiry.into_iter().chain(expiry_in(config)).min();
                }
            }
        };
        add(&common, None);
        // A token or an end must not pass from one set of keys to another.
        common.retain(|key, _| {
            !key.contains("token")
                && !key.contains("access-key")
                && !EXPIRIES.contains(&key.as_str())
        });
        for credential in grants.credentials {
            let mut config = common.clone();
            config.extend(
                credential["config"]
                    .as_object()
                    .cloned()
                    .unwrap_or_default(),
            );
            // It may also be only a scheme.
            let scope = credential["prefix"]
                .as_str()
                .and_then(|prefix| Location::parse(prefix).ok());
            add(&config, scope.as_ref());
        }
        Ok(keys)
    }
}

#[async_trait]
impl Lender for TableLender {
    async fn renew(&self) -> Result<LentKeys> {
        let (client, path) = (&self.client, self.table.path("tables"));
        if client.settings().await?.offers("/credentials") == Some(true) {
            match client.get(&format!("{path}/credentials")).await?.found()? {
                None if self.staging.is_some() => {}
                None => return Err(Error::not_found("the table is gone")),
                Some(answer) => return self.keys_in(answer.json()?).await,
            }
        }
        let answer = match &self.staging {
            Some(request) => {
                client
                    .write(Method::POST, &self.table.beside("tables"), Some(request))
                    .await?
            }
            None => client.get(&format!("{path}?snapshots=refs")).await?,
        };
        self.keys_in(answer.success()?.json()?).await
    }
}

/// The options of a secret, for each store that a config has keys for. `place` chooses among Azure's accounts.
fn secrets_in(
    config: &Map<String, Value>,
    place: Option<&Location>,
) -> Vec<(Service, BTreeMap<String, String>)> {
    let text = |key: &str| {
        config
            .get(key)
            .and_then(Value::as_str)
            .filter(|text| !text.is_empty())
    };
    let by_path =
        text("s3.path-style-access").is_some_and(|flag| flag.eq_ignore_ascii_case("true"));
    let s3 = text("s3.access-key-id").map(|key_id| {
        vec![
            ("type", Some("s3")),
            ("key_id", Some(key_id)),
            ("secret", text("s3.secret-access-key")),
            ("session_token", text("s3.session-token")),
            ("endpoint", text("s3.endpoint")),
            ("region", text("s3.region").or(text("client.region"))),
            ("url_style", by_path.then_some("path")),
        ]
    });
    let gcs = text("gcs.oauth2.token").map(|token| {
        vec![
            ("type", Some("gcs")),
            ("session_token", Some(token)),
            ("endpoint", text("gcs.service.host")),
        ]
    });
    let own_host = place
        .and_then(|place| place.store_key().1.split_once('@'))
        .map(|(_, host)| host);
    let mut hosts = config.keys().filter_map(|key| key.strip_prefix(SIGNATURE));
    let azure = hosts
        .find(|host| own_host.is_none_or(|own| account_of(own) == account_of(host)))
        .map(|host| {
            vec![
                ("type", Some("azure")),
                ("key_id", Some(account_of(host))),
                ("session_token", text(&format!("{SIGNATURE}{host}"))),
                ("endpoint", text(&format!("adls.connection-string.{host}"))),
            ]
        });
    let given = |(key, value): (&str, Option<&str>)| Some((key.to_owned(), value?.to_owned()));
    let all = [
        (Service::S3, s3),
        (Service::Gcs, gcs),
        (Service::Azure, azure),
    ]
    .into_iter();
    all.filter_map(|(service, options)| {
        Some((service, options?.into_iter().filter_map(given).collect()))
    })
    .collect()
}

fn account_of(host: &str) -> &str {
    host.split('.').next().unwrap_or_default()
}

fn expiry_in(config: &Map<String, Value>) -> Option<SystemTime> {
    let ends = config
        .iter()
        .filter(|(key, _)| EXPIRIES.iter().any(|start| key.starts_with(start)));
    let millis = ends
        .filter_map(|(_, end)| end.as_u64().or_else(|| end.as_str()?.parse().ok()))
        .min()?;
    SystemTime::UNIX_EPOCH.checked_add(Duration::from_millis(millis))
}

fn null_as_empty<'de, D: serde::Deserializer<'de>, T: Deserialize<'de> + Default>(
    input: D,
) -> Result<T, D::Error> {
    Ok(Option::deserialize(input)?.unwrap_or_default())
}
