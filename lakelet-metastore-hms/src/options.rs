//! The options of an `hms` catalog.

use std::time::Duration;

use lakelet_core::config::CatalogOptions;
use lakelet_core::network::{Tls, require_private};
use lakelet_core::{Error, Result};

use crate::address::Address;
use crate::hive_site;
use crate::kerberos::Kerberos;

pub(crate) const KEYS: &[&str] = &[
    "uri",
    "transport",
    "kerberos_principal",
    "keytab",
    "user",
    "tls",
    "tls_ca",
    "tls_cert",
    "tls_key",
    "token",
    "hive_catalog",
    "timeout",
    "connect_timeout",
];

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);
const DEFAULT_CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

pub(crate) struct HmsOptions {
    /// Never empty.
    pub(crate) addresses: Vec<Address>,
    pub(crate) transport: Transport,
    pub(crate) kerberos: Option<Kerberos>,
    /// For sockets; an HTTP address says by itself whether it has TLS.
    pub(crate) uses_tls: bool,
    pub(crate) tls: Tls,
    pub(crate) token: Option<String>,
    /// Whom calls run as, and whom new records and locks name, unless Kerberos says.
    pub(crate) user: String,
    /// One of the catalogs of Hive 3 and later, in place of the server's default.
    pub(crate) hive_catalog: Option<String>,
    /// Bounds one call, with all its retries and failover.
    pub(crate) timeout: Duration,
    /// Bounds one attempt to connect.
    pub(crate) connect_timeout: Duration,
}

/// How messages are delimited. It must be the server's choice.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Transport {
    Buffered,
    /// Each message comes after its length.
    Framed,
}

impl HmsOptions {
    pub(crate) fn new(options: &CatalogOptions) -> Result<Self> {
        if !options
            .given("uri")
            .is_some_and(|uri| uri.eq_ignore_ascii_case("hive://"))
        {
            return Self::at(&options.list("uri"), options);
        }
        let of_site = hive_site::options()?;
        let uris = of_site.get("uri").cloned().unwrap_or_default();
        Self::at(
            &Vec::from_iter(uris.split(',').map(str::trim).filter(|uri| !uri.is_empty())),
            &options.or(of_site),
        )
    }

    fn at(uris: &[&str], options: &CatalogOptions) -> Result<Self> {
        let transport = options.text("transport").unwrap_or("buffered");
        let tls = Tls::of(options)?;
        let checked = Self {
            addresses: Address::parse_all(uris)?,
            transport: match transport.to_lowercase().as_str() {
                "buffered" => Transport::Buffered,
                "framed" => Transport::Framed,
                _ => {
                    return Err(Error::config(format!("unknown transport `{transport}`"))
                        .with_help("the transports are: buffered, framed"));
                }
            },
            kerberos: Kerberos::of(options)?,
            uses_tls: options.flag("tls")?.unwrap_or(tls != Tls::default()),
            tls,
            token: options.token("token")?,
            user: options
                .given("user")
                .map_or_else(current_user, str::to_owned),
            hive_catalog: options.given("hive_catalog").map(str::to_lowercase),
            timeout: options.duration("timeout")?.unwrap_or(DEFAULT_TIMEOUT),
            connect_timeout: options
                .duration("connect_timeout")?
                .unwrap_or(DEFAULT_CONNECT_TIMEOUT),
        };
        checked
            .addresses
            .iter()
            .try_for_each(|address| checked.check_fit(address))?;
        Ok(checked)
    }

    fn check_fit(&self, address: &Address) -> Result<()> {
        let problem = match address {
            Address::Socket { .. } if self.token.is_some() => {
                "a `token` is only for Thrift over HTTP, whose `uri` starts with https://"
            }
            Address::Web(_) if self.kerberos.is_some() => {
                "Kerberos is only for a `uri` that starts with thrift://"
            }
            Address::Web(url) if self.uses_tls && url.scheme() != "https" => {
                "with TLS, its `uri` must start with https://"
            }
            Address::Web(url) if self.token.is_some() => return require_private(url),
            _ => return Ok(()),
        };
        Err(Error::config(problem))
    }
}

/// Leaves the token out.
impl std::fmt::Debug for HmsOptions {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("HmsOptions")
            .field("addresses", &self.addresses)
            .finish_non_exhaustive()
    }
}

/// As Hadoop finds it.
fn current_user() -> String {
    ["HADOOP_USER_NAME", "USER", "USERNAME"]
        .into_iter()
        .find_map(|key| std::env::var(key).ok().filter(|user| !user.is_empty()))
        .or_else(|| whoami::fallible::username().ok())
        .unwrap_or_else(|| "lakelet".to_owned())
}
