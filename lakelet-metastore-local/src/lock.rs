//! Table locks, as locks on files: the system gives them up when their process ends, however it ends.

use std::fs::{File, TryLockError};
use std::path::Path;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use lakelet_core::metastore::TableLock;
use lakelet_core::{Context, Error, ErrorKind, Result};

use crate::file::blocking;

const MAX_WAIT: Duration = Duration::from_secs(180);
const POLL_INTERVAL: Duration = Duration::from_millis(20);

#[derive(Debug)]
pub(crate) struct FileLock(File);

impl FileLock {
    /// Waits for a table's lock. It polls, since a thread blocked on a lock cannot be cancelled.
    pub(crate) async fn acquire(catalog: &Path, database: &str, name: &str) -> Result<Self> {
        let folder = catalog.join("locks");
        let path = folder.join(file_name(database, name));
        let failure = format!("cannot lock {} for `{database}.{name}`", path.display());
        let open = blocking(move || {
            std::fs::create_dir_all(folder)?;
            Ok(File::options().append(true).create(true).open(path)?)
        });
        let file = open.await.context(|| &failure)?;
        let start = Instant::now();
        while start.elapsed() < MAX_WAIT {
            match file.try_lock() {
                Ok(()) => return Ok(Self(file)),
                Err(TryLockError::WouldBlock) => tokio::time::sleep(POLL_INTERVAL).await,
                Err(TryLockError::Error(error)) => return Err(error).context(|| failure),
            }
        }
        let message = format!("another writer has held it for {MAX_WAIT:?}");
        Err(Error::new(ErrorKind::Conflict, message).context(failure))
    }
}

#[async_trait]
impl TableLock for FileLock {
    async fn ensure_held(&self) -> Result<()> {
        Ok(())
    }

    async fn release(self: Box<Self>) -> Result<()> {
        Ok(self.0.unlock()?)
    }
}

/// A hash, since a table's name may be too long or too odd for a file's. It is FNV-1a, and must stay
/// so: builds that disagreed on it would not exclude each other.
fn file_name(database: &str, name: &str) -> String {
    let bytes = database.bytes().chain([0]).chain(name.bytes());
    let hash = bytes.fold(0xcbf2_9ce4_8422_2325_u64, |hash, byte| {
        (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3)
    });
    format!("{hash:016x}")
}
