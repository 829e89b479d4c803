//! To merge files, the library holds a whole row group of each. Where those would not fit in memory,
//! it is handed copies on the local disk, whose row groups are small.

use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use datafusion::parquet::arrow::arrow_reader::ArrowReaderMetadata;
use datafusion::parquet::arrow::async_reader::ParquetObjectReader;
use datafusion::parquet::arrow::{ArrowWriter, ParquetRecordBatchStreamBuilder};
use datafusion::parquet::basic::Compression;
use datafusion::parquet::file::metadata::RowGroupMetaData;
use datafusion::parquet::file::properties::WriterProperties;
use futures::TryStreamExt;
use lakelet_core::Result;
use lakelet_core::memory::Spill;
use lakelet_core::storage::{Location, Storage};

use super::service::Source;

/// About the most that a reader holds of one column's dictionary and pages, once it has unpacked them.
pub(crate) const DECODED_BYTES: usize = 4 << 20;

/// Of a copy.
const GROUP_BYTES: usize = 256 << 10;
const PAGE_BYTES: usize = 64 << 10;
/// So few that even wide ones overshoot a row group by little.
const ROWS_AT_A_TIME: usize = 64;

/// A Parquet file whose footer has been read.
pub(crate) struct Original {
    reader: ParquetObjectReader,
    footer: ArrowReaderMetadata,
}

impl Original {
    pub(crate) async fn open(storage: &Storage, file: &Location, size: u64) -> Result<Self> {
        let reader = ParquetObjectReader::new(storage.store(file)?, file.path().clone());
        let mut reader = reader.with_file_size(size);
        let footer = ArrowReaderMetadata::load_async(&mut reader, Default::default()).await?;
        Ok(Self { reader, footer })
    }

    /// The most that a read holds of it, which leaves out the columns of these names.
    pub(crate) fn largest_group(&self, unread: &[&str]) -> usize {
        let bytes_of = |group: &RowGroupMetaData| {
            let read = group.columns().iter().filter(|chunk| {
                let column = chunk.column_path().parts().first();
                !column.is_some_and(|name| unread.contains(&name.as_str()))
            });
            let sizes = read.map(|chunk| {
                let decoded = (chunk.uncompressed_size().max(0) as usize).min(DECODED_BYTES);
                chunk.compressed_size().max(0) as usize + decoded
            });
            sizes.fold(0, usize::saturating_add)
        };
        let groups = self.footer.metadata().row_groups().iter();
        groups.map(bytes_of).max().unwrap_or(0)
    }

    pub(crate) fn has_small_groups(&self) -> bool {
        self.largest_group(&[]) <= 4 * GROUP_BYTES
    }

    /// Nothing else may write to the `spill` meanwhile.
    pub(crate) async fn copy(self, storage: &Storage, spill: &Arc<Spill>) -> Result<LocalCopy> {
        let memory = storage.memory();
        let _reading = memory.require("a part of a file", self.largest_group(&[]))?;
        let properties = WriterProperties::builder()
            .set_compression(Compression::SNAPPY)
            .set_data_page_size_limit(PAGE_BYTES)
            .set_dictionary_enabled(false);
        let schema = Arc::clone(self.footer.schema());
        let mut writer = ArrowWriter::try_new(Vec::new(), schema, Some(properties.build()))?;
        let rows = ParquetRecordBatchStreamBuilder::new_with_metadata(self.reader, self.footer);
        let mut batches = rows.with_batch_size(ROWS_AT_A_TIME).build()?;
        let start = spill.append(&[])?.start;
        while let Some(batch) = batches.try_next().await? {
            writer.write(&batch)?;
            if writer.in_progress_size() >= GROUP_BYTES {
                writer.flush()?;
                spill.append(&std::mem::take(writer.inner_mut()))?;
                tokio::task::yield_now().await;
            }
        }
        let end = spill.append(&writer.into_inner()?)?.end;
        Ok(LocalCopy {
            spill: Arc::clone(spill),
            place: start..end,
        })
    }
}

#[derive(Debug)]
pub(crate) struct LocalCopy {
    spill: Arc<Spill>,
    place: Range<u64>,
}

#[async_trait]
impl Source for LocalCopy {
    async fn size(&self, _: &Location) -> Result<u64> {
        Ok(self.place.end - self.place.start)
    }

    async fn read(&self, _: &Location, start: u64, length: Option<u64>) -> Result<Bytes> {
        let start = self.place.start + start;
        let end = length.map_or(self.place.end, |length| start + length);
        Ok(self.spill.read(start..end)?.into())
    }
}
