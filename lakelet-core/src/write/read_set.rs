//! What a write's query has read of the table that it writes.
//!
//! Its rows were worked out from those. So before the commit, each of its scans is planned again on the
//! latest version, and must find the same files with the same rows deleted.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use datafusion::catalog::TableProvider;
use futures::future::BoxFuture;

use crate::Result;
use crate::scan::{ScanLog, SharedScan};

type Latest = dyn Fn() -> BoxFuture<'static, Result<Arc<dyn TableProvider>>> + Send + Sync;

/// Empty by default. Clones share what they see.
#[derive(Clone, Default)]
pub struct ReadSet {
    scans: ScanLog,
    /// Set where a format's own provider reads the table, and no one can tell which files.
    is_whole_table: Arc<AtomicBool>,
    latest: Option<Arc<Latest>>,
}

impl ReadSet {
    /// `latest` opens the table anew.
    pub fn new(
        latest: impl Fn() -> BoxFuture<'static, Result<Arc<dyn TableProvider>>> + Send + Sync + 'static,
    ) -> Self {
        Self {
            latest: Some(Arc::new(latest)),
            ..Self::default()
        }
    }

    /// The same table, whose scans are noted here.
    pub fn watching(&self, table: Arc<dyn TableProvider>) -> Arc<dyn TableProvider> {
        match table.downcast_ref::<SharedScan>() {
            Some(scan) => Arc::new(scan.logging_to(self.scans.clone())),
            None => {
                self.is_whole_table.store(true, Relaxed);
                table
            }
        }
    }

    /// Whether the query has read nothing of the table.
    pub(super) fn is_empty(&self) -> bool {
        !self.is_whole_table.load(Relaxed) && self.scans.lock().is_empty()
    }

    /// For a table that another writer may have committed to.
    pub(super) async fn has_changed(&self) -> Result<bool> {
        let Some(latest) = self.latest.as_ref().filter(|_| !self.is_empty()) else {
            return Ok(false);
        };
        let latest = latest().await?;
        let latest = latest.downcast_ref::<SharedScan>();
        let Some(latest) = latest.filter(|_| !self.is_whole_table.load(Relaxed)) else {
            return Ok(true);
        };
        let scans = self.scans.lock().clone();
        for scan in scans {
            if !scan.is_same_in(latest).await? {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

impl fmt::Debug for ReadSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} scans", self.scans.lock().len())
    }
}
