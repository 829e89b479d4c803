//! Stores across a network: connected on first use, with a bound on the requests in flight.

mod azure;
mod conditional;
mod documents;
mod gcs;
#[cfg(feature = "hdfs")]
mod hdfs;
mod http;
mod lent;
mod refusal;
mod region;
mod s3;
mod store;

use std::sync::Arc;
use std::time::Duration;

use object_store::ObjectStore;
use object_store::client::HttpClient;
use object_store::list::PaginatedListStore;
use object_store::path::Path;
use tokio::sync::{OnceCell, Semaphore};

pub(super) use self::store::RemoteStore;
use super::folders::Folders;
use super::location::Service;
use super::{Location, Secret};
use crate::{Error, Result};

/// How many reads an engine has in flight.
pub(crate) const MAX_REQUESTS: usize = 64;

/// What all the remote stores of an engine share.
#[derive(Debug)]
pub(super) struct Network {
    permits: Semaphore,
    /// Made on first use, since it loads the system's certificates.
    client: OnceCell<HttpClient>,
}

impl Default for Network {
    fn default() -> Self {
        Self {
            permits: Semaphore::new(MAX_REQUESTS),
            client: OnceCell::new(),
        }
    }
}

/// A bucket, container or cluster, and the secret to reach it with.
#[derive(Debug)]
struct Target {
    root: Location,
    secret: Arc<Secret>,
    network: Arc<Network>,
}

struct Connection {
    store: Arc<dyn ObjectStore>,
    /// The same store, if it is an object store, which lists keys by any start that they share.
    keys: Option<Arc<dyn PaginatedListStore>>,
    folders: Option<Arc<dyn Folders>>,
    /// How long to wait for each step, where the client has no timeouts of its own.
    time_limit: Duration,
}

impl Connection {
    fn over_http(store: impl ObjectStore + PaginatedListStore) -> Self {
        let store = Arc::new(store);
        Self {
            keys: Some(Arc::clone(&store) as _),
            store,
            folders: None,
            time_limit: Duration::MAX,
        }
    }
}

impl std::fmt::Debug for Connection {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Connection").finish_non_exhaustive()
    }
}

impl Target {
    /// Refuses what can be refused without connecting.
    fn new(location: &Location, secret: Secret, network: Arc<Network>) -> Result<Self> {
        let root = location.with_path(Path::default());
        match location.store_key() {
            (Service::S3 | Service::Gcs, bucket) => check_name(bucket, location)?,
            (Service::Azure, authority) => {
                (authority.split('@')).try_for_each(|name| check_name(name, location))?;
            }
            (Service::Hdfs, _) if cfg!(feature = "hdfs") => {}
            _ => return Err(unsupported(location)),
        }
        Ok(Self {
            root,
            secret: Arc::new(secret),
            network,
        })
    }

    fn authority(&self) -> &str {
        self.root.store_key().1
    }

    async fn connect(&self) -> Result<Connection> {
        match self.root.service() {
            Service::S3 => s3::connect(self).await,
            Service::Gcs => gcs::connect(self).await,
            Service::Azure => azure::connect(self).await,
            #[cfg(feature = "hdfs")]
            Service::Hdfs => hdfs::connect(&self.root),
            _ => Err(unsupported(&self.root)),
        }
    }

    /// Says which store failed, and which secret was used.
    fn explain(&self, error: Error) -> Error {
        match self.root.service() {
            Service::Hdfs => error.context(format!("cannot use {}", self.root)),
            _ => error.context(format!("cannot use {} with {}", self.root, self.secret)),
        }
    }
}

/// It becomes part of a host's name or of a path, and must not be able to change either.
fn check_name(name: &str, location: &Location) -> Result<()> {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b".-_".contains(&byte);
    let starts_well = name.starts_with(|c: char| c.is_ascii_alphanumeric());
    if starts_well && name.len() <= 255 && name.bytes().all(is_plain) {
        return Ok(());
    }
    let problem = format!("{location} does not name a valid bucket");
    Err(Error::invalid(problem))
}

fn unsupported(location: &Location) -> Error {
    match location.service() {
        Service::Hdfs => Error::unsupported(format!(
            "{location} is on HDFS, and this build has no `hdfs` feature"
        ))
        .with_help("use a build with the `hdfs` feature"),
        _ => Error::unsupported(format!("{location} is not in a supported kind of store"))
            .with_help("the schemes are file, s3, s3a, s3n, oss, cos, cosn, gs, abfs[s] and hdfs"),
    }
}
