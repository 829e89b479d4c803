//! Writes the files of an append table without buckets, with core's writer.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::array::{ArrayRef, RecordBatch};
use datafusion::common::ScalarValue;
use lakelet_core::Result;
use lakelet_core::metastore::partition_name;
use lakelet_core::scan::ColumnBounds;
use lakelet_core::storage::Location;
use lakelet_core::write::{
    Destination, Encoding, FileLayout, Insertion, ParquetOptions, WrittenFile, spell,
};
use paimon::CommitMessage;
use paimon::arrow::build_target_arrow_schema;
use paimon::spec::{
    BinaryRow, DataField, DataFileMeta, DataType, TableSchema, is_java_whitespace_only,
};

use super::{PaimonTransaction, datum, parquet_codec};
use crate::error::from_library;
use crate::schema::{contains, timestamp_precision};

/// A table with an option that starts so needs more of its files than core's writer gives.
const FOR_THE_LIBRARY: [&str; 7] = [
    "data-file.",
    "fields.",
    "file-index.",
    "metadata.stats-mode",
    "parquet.",
    "row-tracking.",
    "variant.",
];

pub(super) struct PlainLayout {
    root: Location,
    schema: TableSchema,
    partition_columns: Vec<usize>,
    encoding: Encoding,
}

impl PlainLayout {
    /// `None` if only the library can write the table.
    pub(super) fn of(transaction: &PaimonTransaction) -> Result<Option<Self>> {
        let schema = transaction.table_schema();
        let core = schema.core_options();
        let is_special = |part: &DataType| {
            matches!(
                part,
                DataType::Variant(_) | DataType::Vector(_) | DataType::Multiset(_)
            ) || timestamp_precision(part).is_some_and(|digits| !(1..=6).contains(&digits))
        };
        let is_for_library =
            |key: &String| FOR_THE_LIBRARY.iter().any(|start| key.starts_with(start));
        let has_special_part = |field: &DataField| contains(field.data_type(), &is_special);
        let is_plain = schema.primary_keys().is_empty()
            && core.bucket() == -1
            && !schema.options().keys().any(is_for_library)
            && !schema.fields().iter().any(has_special_part)
            && schema.partition_fields().iter().all(has_plain_folders);
        if !is_plain {
            return Ok(None);
        }
        let options = ParquetOptions::compressed(parquet_codec(schema))?;
        let stored = build_target_arrow_schema(schema.fields()).map_err(from_library)?;
        let stored = stored.fields().iter().map(AsRef::as_ref).cloned();
        let stored = stored.enumerate().collect();
        Ok(Some(Self {
            root: transaction.base.branch.root.clone(),
            schema: schema.clone(),
            partition_columns: transaction.base.schema.partition_columns(),
            encoding: Encoding::parquet(&transaction.schema, stored, options)?,
        }))
    }

    pub(super) async fn write(self, insertion: &Insertion) -> Result<Vec<CommitMessage>> {
        let layout = Arc::new(self);
        let keys = layout.schema.partition_fields();
        let mut by_partition = BTreeMap::<_, Vec<_>>::new();
        for file in insertion.write_files(Arc::clone(&layout) as _).await? {
            let partition = binary_row(&keys, |key| file.partition.get(key))?;
            let files = by_partition.entry(partition).or_default();
            files.push(layout.describe(&file)?);
        }
        let message = |(partition, files)| CommitMessage::new(partition, 0, files);
        Ok(by_partition.into_iter().map(message).collect())
    }

    fn describe(&self, file: &WrittenFile) -> Result<DataFileMeta> {
        let fields = self.schema.fields();
        let bounds: BTreeMap<_, _> = file
            .bounds
            .iter()
            .map(|(at, bounds)| (*at, bounds))
            .collect();
        let row = |value: fn(&ColumnBounds) -> &Option<ScalarValue>| {
            binary_row(fields, |column| match fields[column].data_type() {
                // Paimon cannot compare binary values, and keeps no bounds of them.
                DataType::Binary(_) | DataType::VarBinary(_) => None,
                _ => value(bounds.get(&column)?).as_ref(),
            })
        };
        let least = row(|bounds| &bounds.min)?;
        let greatest = row(|bounds| &bounds.max)?;
        let nulls = (0..fields.len()).map(|column| Some(bounds.get(&column)?.nulls?.cast_signed()));
        let no_key = binary_row(&[], |_| None)?;
        // The library does not export the type of its statistics, but they can be read from JSON.
        let statistics = |least: Vec<u8>, greatest: Vec<u8>, nulls: Vec<Option<i64>>| {
            let json = serde_json::json!({"_MIN_VALUES": least, "_MAX_VALUES": greatest, "_NULL_COUNTS": nulls});
            serde_json::from_value(json).map_err(lakelet_core::Error::internal)
        };
        Ok(DataFileMeta {
            file_name: file.location.file_name().to_owned(),
            file_size: file.size.cast_signed(),
            row_count: file.rows.cast_signed(),
            key_stats: statistics(no_key.clone(), no_key.clone(), Vec::new())?,
            value_stats: statistics(least, greatest, nulls.collect())?,
            min_key: no_key.clone(),
            max_key: no_key,
            min_sequence_number: 0,
            max_sequence_number: 0,
            schema_id: self.schema.id(),
            level: 0,
            extra_files: Vec::new(),
            creation_time: Some(chrono::Utc::now()),
            delete_row_count: Some(0),
            embedded_index: None,
            file_source: Some(0),
            value_stats_cols: None,
            external_path: None,
            first_row_id: None,
            write_cols: None,
            column_max_sequence_numbers: None,
        })
    }

    /// Readers work a file's folder out from its partition, so this must be Java's spelling.
    fn folder_value(&self, value: &ScalarValue) -> Result<String> {
        let core = self.schema.core_options();
        let mut text = String::new();
        match value {
            _ if value.is_null() => {}
            ScalarValue::Date32(Some(days)) if core.legacy_partition_name() => {
                text = days.to_string()
            }
            _ => spell(&value.to_array()?, 0, &mut text)?,
        }
        if is_java_whitespace_only(&text) {
            return Ok(core.partition_default_name().to_owned());
        }
        Ok(text)
    }
}

fn has_plain_folders(key: &DataField) -> bool {
    use DataType::*;
    matches!(
        key.data_type(),
        Boolean(_) | TinyInt(_) | SmallInt(_) | Int(_) | BigInt(_) | VarChar(_) | Date(_)
    )
}

pub(super) fn binary_row<'a>(
    fields: &[DataField],
    value: impl Fn(usize) -> Option<&'a ScalarValue>,
) -> Result<Vec<u8>> {
    let mut datums = Vec::new();
    for (position, field) in fields.iter().enumerate() {
        datums.push(value(position).map_or(Ok(None), |value| datum(value, field))?);
    }
    let types = fields.iter().map(DataField::data_type);
    let typed = datums.iter().map(Option::as_ref).zip(types);
    Ok(BinaryRow::from_datums(&Vec::from_iter(typed)).to_serialized_bytes())
}

#[async_trait]
impl FileLayout for PlainLayout {
    fn partition_values(&self, rows: &RecordBatch) -> Result<Vec<ArrayRef>> {
        Ok(rows.project(&self.partition_columns)?.columns().to_vec())
    }

    async fn destinations(&self, partitions: &[Vec<ScalarValue>]) -> Result<Vec<Destination>> {
        let destination = |values: &Vec<ScalarValue>| {
            let texts = values.iter().map(|value| self.folder_value(value));
            let texts = texts.collect::<Result<Vec<_>>>()?;
            let name = partition_name(self.schema.partition_keys().iter().zip(texts));
            // The one character that Paimon escapes and Hive does not.
            let name = name.replace('}', "%7D");
            let folder = self.root.join(&name)?.join("bucket-0")?;
            Ok(Destination::new(folder, self.encoding.clone()))
        };
        partitions.iter().map(destination).collect()
    }
}
