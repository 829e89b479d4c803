//! The library decodes ORC timestamps as nanoseconds, which do not reach 9999-12-31, a common
//! stand-in for "never". A file that holds such a time is handed to it as Parquet.

use bytes::Bytes;
use datafusion::common::ScalarValue;
use datafusion::parquet::arrow::ArrowWriter;
use datafusion::parquet::basic::Compression;
use datafusion::parquet::file::properties::WriterProperties;
use futures::TryStreamExt;
use lakelet_core::Result;
use lakelet_core::scan::{FileType, ReadRequest};
use lakelet_core::storage::{Location, Storage};

/// The file as Parquet, with timestamps in microseconds, if it is ORC and its bounds call for that.
pub(crate) async fn rewritten(
    storage: &Storage,
    file: &Location,
    size: u64,
) -> Result<Option<Bytes>> {
    let (Some(FileType::Orc), Ok(reader)) = (super::file_type(file), FileType::Orc.reader()) else {
        return Ok(None);
    };
    let file = super::bare_file(file, size, reader);
    let opened = file.reader.open(&file, storage).await?;
    let schema = opened.schema();
    let columns = Vec::from_iter(0..schema.fields().len());
    let has_far_times = columns.iter().any(|column| {
        let bounds = opened.bounds(*column);
        [bounds.min, bounds.max].iter().flatten().any(is_far)
    });
    if !has_far_times {
        return Ok(None);
    }

    let properties = WriterProperties::builder().set_compression(Compression::SNAPPY);
    let mut writer = ArrowWriter::try_new(Vec::new(), schema, Some(properties.build()))?;
    let mut batches = opened.read(ReadRequest::new(columns)).await?;
    while let Some(batch) = batches.try_next().await? {
        writer.write(&batch)?;
    }
    Ok(Some(writer.into_inner()?.into()))
}

fn is_far(bound: &ScalarValue) -> bool {
    match bound {
        ScalarValue::TimestampMicrosecond(Some(micros), _) => micros.checked_mul(1000).is_none(),
        _ => false,
    }
}
