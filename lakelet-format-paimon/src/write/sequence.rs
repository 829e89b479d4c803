//! Makes an upsert's rows the latest of their keys.
//!
//! Of a key's rows, the one with the greatest sequence number wins. A writer counts on from the numbers
//! that it found at its start, so two that overlap would each win some keys.

use std::collections::HashMap;

use bytes::Bytes;
use datafusion::parquet::column::reader::get_typed_column_reader;
use datafusion::parquet::data_type::Int64Type;
use datafusion::parquet::errors::Result as ParquetResult;
use datafusion::parquet::file::reader::{FileReader, SerializedFileReader};
use datafusion::parquet::file::writer::SerializedFileWriter;
use lakelet_core::write::StagedFiles;
use lakelet_core::{Error, Result};
use paimon::CommitMessage;

use super::key_columns::{copy_column, footer_of, properties_of};
use crate::version::{Version, Wanted};

const COLUMN: &str = "_SEQUENCE_NUMBER";

/// Raises the numbers in each bucket's new files above all that the bucket has in this version.
pub(super) async fn follow(
    messages: &mut [CommitMessage],
    latest: &Version,
    staged: &StagedFiles,
) -> Result<()> {
    if latest.schema.table.primary_keys().is_empty() {
        return Ok(());
    }
    let greatest = greatest_numbers(latest).await?;
    let published = staged.published();
    let locate = super::locator(&published);
    let storage = &latest.branch.storage;
    for message in messages {
        let files = message.new_files.iter();
        let least = files.map(|file| file.min_sequence_number);
        let taken = greatest.get(&bucket(latest, &message.partition, message.bucket));
        let step = match (least.min(), taken) {
            (Some(least), Some(taken)) if least <= *taken => {
                taken.saturating_sub(least).saturating_add(1)
            }
            _ => continue,
        };
        for file in &mut message.new_files {
            let location = locate(file)?;
            // No commit names the file yet, so it can change.
            let bytes = renumbered(&storage.read(location).await?, |number| {
                number.saturating_add(step)
            })
            .map_err(Error::internal)?;
            file.file_size = bytes.len() as i64;
            file.min_sequence_number = file.min_sequence_number.saturating_add(step);
            file.max_sequence_number = file.max_sequence_number.saturating_add(step);
            storage.put(location, bytes.into()).await?;
        }
    }
    Ok(())
}

type Bucket = (Vec<u8>, i32);

fn bucket(version: &Version, partition: &[u8], number: i32) -> Bucket {
    // Writers spell the empty row in more than one way.
    if version.schema.table.partition_keys().is_empty() {
        return (Vec::new(), number);
    }
    (partition.to_vec(), number)
}

async fn greatest_numbers(version: &Version) -> Result<HashMap<Bucket, i64>> {
    let mut greatest = HashMap::new();
    for split in version.splits(Wanted::All).await?.iter() {
        let partition = split.partition().to_serialized_bytes();
        let entry = greatest.entry(bucket(version, &partition, split.bucket()));
        let number = entry.or_insert(i64::MIN);
        for file in split.data_files() {
            *number = file.max_sequence_number.max(*number);
        }
    }
    Ok(greatest)
}

/// The other columns' pages are copied as they are.
pub(super) fn renumbered(file: &Bytes, change: impl Fn(i64) -> i64) -> ParquetResult<Vec<u8>> {
    let footer = footer_of(file)?;
    let reader = SerializedFileReader::new(file.clone())?;
    let stored = footer.file_metadata().schema_descr();
    let root = stored.root_schema_ptr();
    let mut writer = SerializedFileWriter::new(Vec::new(), root, properties_of(&footer).into())?;
    for (number, group) in footer.row_groups().iter().enumerate() {
        let mut copy = writer.next_row_group()?;
        for (source, leaf) in stored.columns().iter().enumerate() {
            if leaf.path().parts() != [COLUMN] {
                copy_column(file, &footer, (number, source), leaf, &mut copy)?;
                continue;
            }
            let column = reader.get_row_group(number)?.get_column_reader(source)?;
            let mut column = get_typed_column_reader::<Int64Type>(column);
            let mut levels = Vec::new();
            let mut values = Vec::new();
            let rows = group.num_rows() as usize;
            column.read_records(rows, Some(&mut levels), None, &mut values)?;
            for value in &mut values {
                *value = change(*value);
            }
            if let Some(mut column) = copy.next_column()? {
                let levels = (leaf.max_def_level() > 0).then_some(levels.as_slice());
                let numbers = column.typed::<Int64Type>();
                numbers.write_batch(&values, levels, None)?;
                column.close()?;
            }
        }
        copy.close()?;
    }
    writer.into_inner()
}
