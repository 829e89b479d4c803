//! Inserts: new files in the partitions' folders, and then the records that go with them.
//!
//! No format keeps several files in step, so all of them are written and hidden first, and shown
//! together at the end.

mod commit;
mod encoding;
mod neighbours;
mod turn;
mod without_zones;

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::array::{ArrayRef, RecordBatch};
use datafusion::arrow::datatypes::{DataType, Schema, SchemaRef};
use datafusion::common::ScalarValue;
use futures::FutureExt;
use lakelet_core::metastore::{NULL_PARTITION, PartitionFilter, PartitionRecord};
use lakelet_core::scan::FilePlanner;
use lakelet_core::write::{
    Commit, Destination, Encoding, FileLayout, Insertion, Replaced, TableWriter, WriteMode,
    spell_partition_value,
};
use lakelet_core::{Context, Error, Result};
use parking_lot::Mutex;

use self::commit::{Changes, Overwrite};
use crate::layout::Layout;
use crate::listing::{Folder, IfMissing};
use crate::table::HiveTable;
use crate::{columns, partition_values};

pub(crate) struct HiveWriter {
    table: HiveTable,
    schema: SchemaRef,
    /// For partitions that are stored as the table is.
    encoding: Encoding,
    /// The partitions that get rows, and have a record already.
    existing: Mutex<Vec<PartitionRecord>>,
    /// Those that have none.
    new: Mutex<Vec<PartitionRecord>>,
}

impl HiveWriter {
    pub(crate) fn new(table: HiveTable) -> Result<Self> {
        let layout = &table.layout;
        refusal(layout).map_or(Ok(()), |reason| Err(Error::unsupported(reason)))?;
        let not_null = layout.record.not_null_columns();
        let fields = layout.columns.iter().map(|column| {
            let field = columns::written_field(column);
            let field = field.context(|| format!("column `{}` cannot be written", column.name))?;
            let is_required = not_null
                .iter()
                .any(|it| it.to_lowercase() == column.name.to_lowercase());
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

    /// Passes the partitions whose typed values pass. So `07` is the partition of 7.
    fn filter(
        &self,
        passes: impl Fn(&[ScalarValue]) -> bool + Send + Sync + 'static,
    ) -> PartitionFilter {
        let keys = self.table.layout.partition_keys.clone();
        PartitionFilter::new(move |partitions| {
            let values = partition_values::scalars(&keys, partitions).into_iter();
            values
                .map(|values| values.is_some_and(|it| passes(&it)))
                .collect()
        })
    }

    /// What the replaced partitions hold now; or with `None`, all partitions.
    async fn listing(&self, replaced: Option<Replaced>) -> Result<Vec<Folder>> {
        let filter =
            self.filter(move |values| replaced.as_ref().is_none_or(|it| it.contains(values)));
        self.table.folders(&filter, IfMissing::Empty).await
    }

    fn new_partition(&self, values: &[ScalarValue]) -> Result<PartitionRecord> {
        let keys = self.table.layout.partition_keys.iter();
        let texts = keys.zip(values).map(|(key, value)| {
            Ok(spell_partition_value(key.name(), value)?.unwrap_or_else(|| NULL_PARTITION.into()))
        });
        let texts = texts.collect::<Result<Vec<_>>>()?;
        let folder = self
            .table
            .layout
            .location
            .join(&self.table.name_of(&texts))?;
        Ok(self.table.partition_at(texts, &folder))
    }

    fn destination_in(&self, partition: &PartitionRecord) -> Result<Destination> {
        let storage = &partition.storage;
        let encoding = encoding::of_partition(&self.table, &self.schema, storage, &self.encoding);
        let name = || {
            format!(
                "cannot write partition {}",
                self.table.name_of(&partition.values)
            )
        };
        Ok(Destination::new(
            self.table.folder_of(partition)?,
            encoding.context(name)?,
        ))
    }
}

fn refusal(layout: &Layout) -> Option<&'static str> {
    let record = &layout.record;
    let is_bucketed = record.storage.bucket_count.is_some()
        || record
            .parameter("spark.sql.sources.schema.numBuckets")
            .is_some();
    let mut key_types = layout.partition_keys.iter().map(|key| key.data_type());
    let reasons = [
        (
            is_bucketed,
            "it is bucketed, and a write would break its buckets",
        ),
        (
            layout.projection.is_some(),
            "its partitions are projected, and cannot be written",
        ),
        (
            record.parameter_is("immutable", "true"),
            "it is marked immutable",
        ),
        (
            key_types.any(|it| *it == DataType::Binary),
            "a binary partition column cannot be written",
        ),
    ];
    reasons
        .into_iter()
        .find_map(|(applies, reason)| applies.then_some(reason))
}

#[async_trait]
impl TableWriter for HiveWriter {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn partition_columns(&self) -> Vec<usize> {
        self.table.partition_columns()
    }

    fn default_of(&self, column: usize) -> Result<ScalarValue> {
        let field = self.schema.field(column);
        let default = self
            .table
            .layout
            .defaults
            .of_new_rows(field.name(), self.table.context.time_zone());
        default.context(|| format!("column `{}` needs a value", field.name()))
    }

    async fn stage(self: Box<Self>, insertion: &Insertion) -> Result<Commit> {
        let (writer, mode) = (Arc::new(*self), &insertion.mode);
        let (table, keys) = (&writer.table, writer.table.partition_columns());
        if table
            .context
            .storage()
            .as_file(&table.layout.location)
            .await?
            .is_some()
        {
            return Err(Error::unsupported("its location is a file, not a folder"));
        }
        if !insertion.fills_new_table {
            table.refuse_logs().await?;
        }
        // Another writer's files must not be replaced unseen, nor stay after the query has read them.
        // Where the partitions are not yet known, listing all of them is worth it only for the latter.
        let named = mode.replaced(&keys, []);
        let mut beforehand = None;
        if named.is_some() || (*mode != WriteMode::Append && insertion.reads_table) {
            beforehand = Some(writer.listing(named).await?);
        }
        let written = insertion.write_files(Arc::clone(&writer) as _).await?;

        let replaced = mode.replaced(&keys, written.iter().map(|file| &file.partition));
        let overwrite = replaced.map(|replaced| {
            let filter = writer.filter(move |values| replaced.contains(values));
            if let Some(folders) = beforehand.as_mut().filter(|_| table.is_partitioned()) {
                filter.retain(folders, |folder| &folder.record.values);
            }
            Overwrite { filter, beforehand }
        });
        if written.is_empty() && overwrite.is_none() {
            if *mode != WriteMode::Append {
                table.context.report_replaced(0, Some(0));
            }
            return Ok(async { Ok(()) }.boxed());
        }
        let changes = Changes {
            table: table.clone(),
            existing: std::mem::take(&mut writer.existing.lock()),
            new: std::mem::take(&mut writer.new.lock()),
            added: written.into_iter().map(|file| file.location).collect(),
            overwrite,
        };
        let draft = insertion.draft.clone();
        Ok(if insertion.fills_new_table {
            changes.commit_unseen(draft).boxed()
        } else {
            changes.commit(draft).boxed()
        })
    }
}

#[async_trait]
impl FileLayout for HiveWriter {
    fn partition_values(&self, rows: &RecordBatch) -> Result<Vec<ArrayRef>> {
        Ok(rows.columns()[self.table.layout.data_column_count()..].to_vec())
    }

    async fn destinations(&self, partitions: &[Vec<ScalarValue>]) -> Result<Vec<Destination>> {
        let table = &self.table;
        if !table.is_partitioned() {
            return Ok(vec![Destination::new(
                table.layout.location.clone(),
                self.encoding.clone(),
            )]);
        }
        let wanted = WriteMode::OverwriteWritten.replaced(&table.partition_columns(), partitions);
        let filter =
            self.filter(move |values| wanted.as_ref().is_some_and(|it| it.contains(values)));
        let found = table.partitions(&filter).await?;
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
