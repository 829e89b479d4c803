//! The options of an `hms` catalog.

use std::time::Duration;

use lakelet_core::config::CatalogOptions;
use lakelet_core::{Error, Result};

use crate::address::Address;
use crate::thrift::Transport;

pub(crate) const KEYS: &[&str] = &["uri", "transport", "timeout", "connect_timeout"];

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);
const DEFAULT_CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Debug)]
pub(crate) struct HmsOptions {
    /// Never empty.
    pub(crate) addresses: Vec<Address>,
    pub(crate) transport: Transport,
    /// Bounds one call, with all its retries and failover.
    pub(crate) timeout: Duration,
    /// Bounds one attempt to connect.
    pub(crate) connect_timeout: Duration,
}

impl HmsOptions {
    pub(crate) fn new(options: &CatalogOptions) -> Result<Self> {
        let transport = options.text("transport").unwrap_or("buffered");
        Ok(Self {
            addresses: Address::parse_all(&options.list("uri"))?,
            transport: match transport.to_lowercase().as_str() {
                "buffered" => Transport::Buffered,
                "framed" => Transport::Framed,
                _ => {
                    return Err(Error::config(format!("unknown transport `{transport}`"))
                        .with_help("the transports are: buffered, framed"));
                }
            },
            timeout: options.duration("timeout")?.unwrap_or(DEFAULT_TIMEOUT),
            connect_timeout: options
                .duration("connect_timeout")?
                .unwrap_or(DEFAULT_CONNECT_TIMEOUT),
        })
    }
}

/// The user whom calls run as, and whom new records and locks name, found as Hadoop finds it.
pub(crate) fn current_user() -> String {
    ["HADOOP_USER_NAME", "USER", "USERNAME"]
        .into_iter()
        .find_map(|key| std::env::var(key).ok().filter(|user| !user.is_empty()))
        .or_else(|| whoami::fallible::username().ok())
        .unwrap_or_else(|| "lakelet".to_owned())
}
