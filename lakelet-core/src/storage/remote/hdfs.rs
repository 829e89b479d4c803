//! HDFS, configured by the files in `HADOOP_CONF_DIR` or under `HADOOP_HOME`.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use hdfs_native::{Client, ClientBuilder, HdfsError};
use hdfs_native_object_store::HdfsObjectStore;
use object_store::path::Path;

use super::Connection;
use crate::storage::Location;
use crate::storage::folders::Folders;
use crate::{Error, ErrorKind, Result};

const DEFAULT_PORT: u16 = 8020;
const TIMEOUT: Duration = Duration::from_secs(60);
const FOLDER_MODE: u32 = 0o755;

pub(super) fn connect(root: &Location) -> Result<Connection> {
    let scheme = root.scheme().to_lowercase();
    let authority = root.store_key().1;
    let client_at = |url: String| ClientBuilder::new().with_url(url).build();
    let client = match client_at(format!("{scheme}://{authority}")) {
        // As in Hadoop, a name that no configured service has is a host's.
        Err(HdfsError::InvalidArgument(_)) if scheme == "hdfs" && !authority.is_empty() => {
            client_at(format!("hdfs://{authority}:{DEFAULT_PORT}"))
        }
        client => client,
    };
    let client = client.map_err(|error| {
        Error::config(error).with_help("set HADOOP_CONF_DIR to the folder that holds hdfs-site.xml")
    })?;
    Ok(Connection {
        store: Arc::new(HdfsObjectStore::new(client.clone())),
        keys: None,
        folders: Some(Arc::new(HdfsFolders(client))),
        time_limit: TIMEOUT,
    })
}

/// Names the cause, if the error is HDFS's.
pub(super) fn diagnosed(error: object_store::Error) -> object_store::Error {
    let cause = std::error::Error::source(&error).and_then(|cause| cause.downcast_ref());
    cause.map(diagnose).map_or(error, Into::into)
}

fn diagnose(error: &HdfsError) -> Error {
    match error {
        HdfsError::RPCError(class, text) | HdfsError::FatalRPCError(class, text) => {
            // A Java stack trace follows.
            let message = text.lines().next().unwrap_or_default();
            if class.ends_with("AccessControlException") {
                return Error::new(ErrorKind::Denied, message).context("access is denied");
            }
            Error::new(ErrorKind::Io, format!("{class}: {message}"))
        }
        HdfsError::IOError(cause) => Error::unavailable(cause)
            .context("cannot reach HDFS")
            .with_help("check its address; a name service needs HADOOP_CONF_DIR"),
        HdfsError::SASLError(_) | HdfsError::GSSAPIError(..) | HdfsError::NoSASLMechanism => {
            Error::new(ErrorKind::Denied, error)
                .context("cannot authenticate to HDFS")
                .with_help(
                    "get a Kerberos ticket with `kinit`, or name a keytab in KRB5_CLIENT_KTNAME",
                )
        }
        HdfsError::ChecksumError => Error::corrupt(error),
        _ => Error::new(ErrorKind::Io, error),
    }
}

#[derive(Debug)]
struct HdfsFolders(Client);

#[async_trait]
impl Folders for HdfsFolders {
    async fn exists(&self, path: &Path) -> Result<bool> {
        match in_time(self.0.get_file_info(&format!("/{path}"))).await? {
            Ok(_) => Ok(true),
            Err(HdfsError::FileNotFound(_)) => Ok(false),
            Err(error) => Err(diagnose(&error)),
        }
    }

    async fn create(&self, path: &Path) -> Result<()> {
        let created = in_time(self.0.mkdirs(&format!("/{path}"), FOLDER_MODE, true)).await?;
        created.map_err(|error| diagnose(&error))
    }

    async fn delete(&self, path: &Path) -> Result<()> {
        let deleted = in_time(self.0.delete(&format!("/{path}"), true)).await?;
        deleted.map(drop).map_err(|error| diagnose(&error))
    }
}

async fn in_time<T>(call: impl Future<Output = T>) -> Result<T> {
    (tokio::time::timeout(TIMEOUT, call).await)
        .map_err(|_| Error::unavailable("HDFS does not answer"))
}
