//! Appends, upserts and overwrites.
//!
//! Core writes the files of a plain append table (`plain`), and the library those of any other, which
//! it must bucket and sort (`bucketed`). Then the library writes the manifests and proposes a snapshot,
//! but `commit` publishes it: the library's own way can overwrite another writer's. `writers`
//! refuses a table whose other writers could do that to ours.

mod bucketed;
mod commit;
mod files;
mod key_columns;
mod partitions;
mod plain;
mod refusals;
mod sequence;
mod writers;

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::{Schema, SchemaRef};
use datafusion::common::ScalarValue;
use futures::FutureExt;
use lakelet_core::format::TableContext;
use lakelet_core::metastore::TableRecord;
use lakelet_core::write::{Commit, Draft, Insertion, ParquetOptions, TableWriter, WriteMode};
use lakelet_core::{Error, Result};
use paimon::CommitMessage;
use paimon::spec::{BinaryRow, DataField, Datum, TableSchema, extract_datum_from_arrow};

use self::commit::Change;
use self::files::DraftFiles;
use self::plain::PlainLayout;
use crate::error::from_library;
use crate::schema::writable_field;
use crate::version::{Version, Wanted};
use crate::{options, values};

pub(crate) struct PaimonWriter {
    context: TableContext,
    record: Arc<TableRecord>,
    /// The version that the statement started from.
    base: Version,
    schema: SchemaRef,
}

impl PaimonWriter {
    pub(crate) async fn new(
        context: TableContext,
        record: Arc<TableRecord>,
        base: Version,
    ) -> Result<Self> {
        refusals::check(&base.schema)?;
        writers::require_safe(&base, &record, &context).await?;
        let fields = base.schema.table.fields().iter().map(writable_field);
        Ok(Self {
            schema: Arc::new(Schema::new(fields.collect::<Result<Vec<_>>>()?)),
            context,
            record,
            base,
        })
    }

    fn table_schema(&self) -> &TableSchema {
        &self.base.schema.table
    }

    fn partition_of(&self, message: &CommitMessage) -> Result<Vec<ScalarValue>> {
        let fields = self.table_schema().partition_fields();
        if fields.is_empty() {
            return Ok(Vec::new());
        }
        values::of_row(
            &BinaryRow::from_serialized_bytes(&message.partition).map_err(from_library)?,
            &fields,
        )
    }

    /// With `dynamic-partition-overwrite` off, the rows have no say in what an overwrite replaces.
    fn mode(&self, insertion: &Insertion) -> WriteMode {
        let is_static = options::is_off(self.table_schema(), "dynamic-partition-overwrite");
        match &insertion.mode {
            WriteMode::OverwriteWritten if is_static => {
                WriteMode::OverwriteNamed(insertion.named.clone())
            }
            mode => mode.clone(),
        }
    }

    /// After `bucket` is changed, a key would be in two buckets until its partition is rewritten.
    async fn check_buckets(&self, written: &[Vec<ScalarValue>]) -> Result<()> {
        let schema = self.table_schema();
        let (buckets, fields) = (schema.core_options().bucket(), schema.partition_fields());
        let Some(written) = WriteMode::OverwriteWritten
            .replaced(&self.partition_columns(), written)
            .filter(|_| buckets > 0)
        else {
            return Ok(());
        };
        for split in self.base.splits(Wanted::All).await?.iter() {
            if split.total_buckets() != buckets
                && written.contains(&values::of_row(split.partition(), &fields)?)
            {
                let problem = format!(
                    "its `bucket` is {buckets}, but it has files that were written with {}",
                    split.total_buckets()
                );
                return Err(Error::unsupported(problem)
                    .with_help("rewrite them with INSERT OVERWRITE first"));
            }
        }
        Ok(())
    }
}

#[async_trait]
impl TableWriter for PaimonWriter {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn partition_columns(&self) -> Vec<usize> {
        self.base.schema.partition_columns()
    }

    async fn stage(self: Box<Self>, insertion: &Insertion) -> Result<Commit> {
        let messages = match PlainLayout::of(&self)? {
            Some(layout) => layout.write(insertion).await?,
            None => bucketed::write(&self, insertion).await?,
        };
        let written = messages.iter().map(|message| self.partition_of(message));
        let written = written.collect::<Result<Vec<_>>>()?;
        let mode = self.mode(insertion);
        let columns = self.partition_columns();
        let named = match &mode {
            WriteMode::Append => {
                self.check_buckets(&written).await?;
                None
            }
            WriteMode::OverwriteWritten => None,
            WriteMode::OverwriteNamed(named) => Some(named_partition(self.table_schema(), named)?),
        };
        let replaced = mode.replaced(&columns, &written);
        // An upsert that reads its table may have worked its rows out from those that it replaces.
        let is_update = insertion.reads_table && !self.table_schema().primary_keys().is_empty();
        let updated = WriteMode::OverwriteWritten.replaced(&columns, &written);
        let change = Change {
            writer: *self,
            messages,
            guarded: replaced.clone().or(updated.filter(|_| is_update)),
            replaced,
            named,
            is_overwrite: mode != WriteMode::Append,
        };
        Ok(change.commit(insertion.draft.clone()).boxed())
    }
}

/// The library's view of a version, in which it can write files but not commit.
async fn library_table(
    version: &Version,
    draft: &Draft,
) -> Result<(paimon::Table, Arc<DraftFiles>)> {
    version.manifests().await?;
    let files = Arc::new(DraftFiles::new(version, draft.clone()));
    let overrides = [
        ("commit.max-retries", "0"),
        // Paimon 0.9 would take statistics of some of the columns for those of all.
        ("metadata.stats-dense-store", "false"),
        // Only these files get `key_columns` and statistics. Readers go by each file's extension.
        ("file.format", "parquet"),
        ("changelog-file.format", "parquet"),
        ("file.compression", parquet_codec(&version.schema.table)),
    ];
    let file_io = crate::io::service::file_io(Arc::clone(&files) as _)?;
    Ok((
        version.unpinned_table(&version.schema.table, file_io, &overrides),
        files,
    ))
}

/// The table's own codec may be one that only ORC or Avro has.
fn parquet_codec(schema: &TableSchema) -> &str {
    let chosen = schema.options().get("file.compression");
    let chosen = chosen.filter(|codec| ParquetOptions::compressed(codec).is_ok());
    chosen.map_or("zstd", String::as_str)
}

fn named_partition(
    schema: &TableSchema,
    named: &[(usize, ScalarValue)],
) -> Result<HashMap<String, Option<Datum>>> {
    let pair = |(column, value): &(usize, ScalarValue)| {
        let field = &schema.fields()[*column];
        Ok((field.name().to_owned(), datum(value, field)?))
    };
    named.iter().map(pair).collect()
}

fn datum(value: &ScalarValue, field: &DataField) -> Result<Option<Datum>> {
    let row = RecordBatch::try_from_iter([(field.name(), value.to_array()?)])?;
    extract_datum_from_arrow(&row, 0, 0, field.data_type()).map_err(from_library)
}
