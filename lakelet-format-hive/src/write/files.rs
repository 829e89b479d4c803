//! Where a table's new files go, and which partitions they need.

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::array::{ArrayRef, RecordBatch};
use datafusion::arrow::datatypes::{DataType, Schema, SchemaRef};
use datafusion::common::ScalarValue;
use lakelet_core::metastore::{NULL_PARTITION, PartitionFilter, PartitionRecord};
use lakelet_core::scan::FilePlanner;
use lakelet_core::write::{
    Destination, Encoding, FileLayout, Replaced, WriteMode, spell_partition_value,
};
use lakelet_core::{Context, Error, Result};
use parking_lot::Mutex;

use super::encoding;
use crate::layout::Layout;
use crate::table::HiveTable;
use crate::{columns, partition_values};

pub(super) struct HiveFiles {
    table: HiveTable,
    pub(super) schema: SchemaRef,
    /// For partitions that are stored as the table is.
    encoding: Encoding,
    /// The partitions that get rows, and have a record already.
    pub(super) existing: Mutex<Vec<PartitionRecord>>,
    /// Those that have none.
    pub(super) new: Mutex<Vec<PartitionRecord>>,
}

impl HiveFiles {
    pub(super) fn new(table: HiveTable) -> Result<Self> {
        let layout = &table.layout;
        refusal(layout).map_or(Ok(()), |reason| Err(Error::unsupported(reason)))?;
        let not_null = layout.record.not_null_columns();
        let fields = layout.columns.iter().map(|column| {
            let field = columns::written_field(column);
            let field = field.context(|| format!("column `{}` cannot be written", column.name))?;
            let name = column.name.to_lowercase();
            let is_required = not_null.iter().any(|other| other.to_lowercase() == name);
            Ok(field.with_nullable(!is_required))
        });
        let schema = Arc::new(Schema::new(fields.collect::<Result<Vec<_>>>()?));
        Ok(Self {
            encoding: encoding::of(&table, &schema, &layout.record.storage)?,
            schema,
            table,
            existing: Mutex::default(),
            new: Mutex::default(),
        })
    }

    /// Goes by the partitions' typed values. So `07` is the partition of 7.
    pub(super) fn filter(&self, wanted: Option<Replaced>) -> PartitionFilter {
        let keys = self.table.layout.partition_keys.clone();
        PartitionFilter::new(move |partitions| {
            let passes = |values: Option<Vec<_>>| match (values, &wanted) {
                (Some(values), Some(wanted)) => wanted.contains(&values),
                _ => false,
            };
            let typed = partition_values::scalars(&keys, partitions);
            typed.into_iter().map(passes).collect()
        })
    }

    fn new_partition(&self, values: &[ScalarValue]) -> Result<PartitionRecord> {
        let keys = self.table.layout.partition_keys.iter();
        let texts = keys.zip(values).map(|(key, value)| {
            Ok(spell_partition_value(key.name(), value)?.unwrap_or_else(|| NULL_PARTITION.into()))
        });
        let texts = texts.collect::<Result<Vec<_>>>()?;
        let name = self.table.name_of(&texts);
        let folder = self.table.layout.location.join(&name)?;
        Ok(self.table.partition_at(texts, &folder))
    }

    fn destination_in(&self, partition: &PartitionRecord) -> Result<Destination> {
        let storage = &partition.storage;
        let encoding = encoding::of_partition(&self.table, &self.schema, storage, &self.encoding);
        let folder = self.table.folder_of(partition)?;
        let name = self.table.name_of(&partition.values);
        let encoding = encoding.context(|| format!("cannot write partition {name}"))?;
        Ok(Destination::new(folder, encoding))
    }
}

fn refusal(layout: &Layout) -> Option<&'static str> {
    let record = &layout.record;
    let spark_buckets = record.parameter("spark.sql.sources.schema.numBuckets");
    let mut keys = layout.partition_keys.iter();
    if record.storage.bucket_count.is_some() || spark_buckets.is_some() {
        Some(encoding::BUCKETED)
    } else if layout.projection.is_some() {
        Some("its partitions are projected, and cannot be written")
    } else if record.parameter_is("immutable", "true") {
        Some("it is marked immutable")
    } else if keys.any(|key| *key.data_type() == DataType::Binary) {
        Some("a binary partition column cannot be written")
    } else {
        None
    }
}

#[async_trait]
impl FileLayout for HiveFiles {
    fn partition_values(&self, rows: &RecordBatch) -> Result<Vec<ArrayRef>> {
        Ok(rows.columns()[self.table.layout.data_column_count()..].to_vec())
    }

    async fn destinations(&self, partitions: &[Vec<ScalarValue>]) -> Result<Vec<Destination>> {
        let table = &self.table;
        if !table.is_partitioned() {
            let folder = table.layout.location.clone();
            return Ok(vec![Destination::new(folder, self.encoding.clone())]);
        }
        let wanted = WriteMode::OverwriteWritten.replaced(&table.partition_columns(), partitions);
        let found = table.partitions(&self.filter(wanted)).await?;
        let texts = Vec::from_iter(found.iter().map(|partition| partition.values.as_slice()));
        let typed = partition_values::scalars(&table.layout.partition_keys, &texts);
        let found: HashMap<_, _> = (typed.into_iter().zip(&found))
            .filter_map(|(values, record)| Some((values?, record)))
            .collect();

        let destination = |values: &Vec<ScalarValue>| {
            let (record, list) = match found.get(values) {
                Some(record) => ((*record).clone(), &self.existing),
                None => (self.new_partition(values)?, &self.new),
            };
            let destination = self.destination_in(&record)?;
            list.lock().push(record);
            Ok(destination)
        };
        partitions.iter().map(destination).collect()
    }

    fn hides_files(&self) -> bool {
        true
    }
}
