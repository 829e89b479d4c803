//! Ranges of one file, whose bounds come from the file itself and so cannot be trusted.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use chrono::{DateTime, TimeDelta, Utc};
use datafusion::physical_plan::metrics::{Count, MetricBuilder};
use object_store::ObjectStore;

use super::{DataFile, ReadRequest};
use crate::memory::{Memory, charged};
use crate::storage::Storage;
use crate::{Error, Result};

/// Stores give times to the second, so a file this new could be replaced and still look the same.
const SETTLING_TIME: TimeDelta = TimeDelta::minutes(1);

#[derive(Clone)]
pub(super) struct FileBytes {
    pub(super) file: Arc<DataFile>,
    storage: Storage,
    store: Arc<dyn ObjectStore>,
    scanned: Count,
}

impl FileBytes {
    pub(super) fn new(file: &Arc<DataFile>, storage: &Storage) -> Result<Self> {
        Ok(Self {
            file: Arc::clone(file),
            storage: storage.clone(),
            store: storage.store(&file.location)?,
            scanned: Count::new(),
        })
    }

    pub(super) fn memory(&self) -> &Memory {
        self.storage.memory()
    }

    /// Counts what is read from now on among the request's metrics.
    pub(super) fn report_to(&mut self, request: &ReadRequest) {
        self.scanned =
            MetricBuilder::new(&request.metrics).counter("bytes_scanned", request.partition);
    }

    /// What `load` makes of the part of the file at `offset`, as [`Storage::cached`].
    pub(super) async fn cached<T: Send + Sync + 'static>(
        &self,
        offset: u64,
        load: impl Future<Output = Result<(T, usize)>>,
    ) -> Result<Arc<T>> {
        let identity = format!("{} {offset}", self.file.identity());
        (self.storage.cached(&self.file.location, identity, load)).await
    }

    #[cfg(any(feature = "avro", feature = "orc"))]
    pub(super) async fn range(&self, range: Range<u64>) -> Result<Bytes> {
        Ok(self.ranges(&[range]).await?.pop().unwrap_or_default())
    }

    /// Exactly these bytes, or an error.
    pub(super) async fn ranges(&self, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        if (ranges.iter()).any(|range| range.start > range.end || range.end > self.file.size) {
            return Err(cut_short());
        }
        // Stores refuse empty ranges.
        let mut asked = ranges.to_vec();
        asked.retain(|range| !range.is_empty());
        let lengths = asked.iter().map(|range| (range.end - range.start) as usize);
        let total = lengths.fold(0, usize::saturating_add);
        let reservation = self.memory().require("a part of a file", total)?;
        let fetched = self.fetch(&asked).await?.into_iter();
        let mut fetched = fetched.map(|bytes| charged(bytes, &reservation));
        let bytes_of = |range: &Range<u64>| {
            let length = (range.end - range.start) as usize;
            self.scanned.add(length);
            match length {
                0 => Ok(Bytes::new()),
                _ => (fetched.next().filter(|bytes| bytes.len() == length)).ok_or_else(cut_short),
            }
        };
        ranges.iter().map(bytes_of).collect()
    }

    async fn fetch(&self, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        if ranges.is_empty() {
            return Ok(Vec::new());
        }
        let location = &self.file.location;
        let is_settled = |time: DateTime<Utc>| Utc::now() - time > SETTLING_TIME;
        if location.is_remote() && self.file.modified.is_none_or(is_settled) {
            let identity = self.file.identity();
            return self
                .storage
                .cached_ranges(location, &identity, ranges)
                .await;
        }
        Ok(self.store.get_ranges(location.path(), ranges).await?)
    }
}

/// Takes the first bytes off, if there are so many.
pub(super) fn split_front(bytes: &mut Bytes, length: usize) -> Option<Bytes> {
    (length <= bytes.len()).then(|| bytes.split_to(length))
}

pub(super) fn cut_short() -> Error {
    Error::corrupt("the file is cut short or damaged")
}
