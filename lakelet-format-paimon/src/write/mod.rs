//! Appends, upserts and overwrites.
//!
//! Core writes the files of a plain append table (`plain`), and the library those of any other, which
//! it must bucket and sort (`bucketed`). Then the library writes the manifests and proposes a snapshot,
//! but Lakelet publishes it: the library's own way can overwrite another writer's. `writers`
//! refuses a table whose other writers could do that to ours.

mod bucketed;
mod files;
mod key_columns;
mod partitions;
mod plain;
mod proposal;
mod refusals;
mod sequence;
mod writers;

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::{Schema, SchemaRef};
use datafusion::common::ScalarValue;
use lakelet_core::format::TableContext;
use lakelet_core::metastore::{TableLock, TableRecord};
use lakelet_core::storage::Location;
use lakelet_core::write::{
    Attempt, Capabilities, ChangeSet, FileLayout, Insertion, LiveFile, Operation, ParquetOptions,
    Replaced, Since, StagedFiles, SwapOutcome, Transaction, WriteMode, WrittenFile,
};
use lakelet_core::{Context, Error, Result};
use paimon::CommitMessage;
use paimon::spec::{
    BinaryRow, DataField, DataFileMeta, Datum, TableSchema, extract_datum_from_arrow,
};

use self::files::WritingFiles;
use self::plain::PlainLayout;
use crate::branch::{Branch, LATEST};
use crate::error::from_library;
use crate::schema::writable_field;
use crate::version::{Version, Wanted};
use crate::{options, values};

pub(crate) struct PaimonTransaction {
    context: TableContext,
    record: Arc<TableRecord>,
    /// The version that the statement started from.
    base: Version,
    /// The version that the next attempt follows, once that is another.
    latest: Option<Version>,
    schema: SchemaRef,
    /// The new files, as the library describes them.
    messages: Vec<CommitMessage>,
    /// That of the statement, under the table's options.
    mode: WriteMode,
}

impl PaimonTransaction {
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
            latest: None,
            messages: Vec::new(),
            mode: WriteMode::Append,
        })
    }

    fn latest(&self) -> &Version {
        self.latest.as_ref().unwrap_or(&self.base)
    }

    fn replaced(&self, change: &ChangeSet) -> Option<Replaced> {
        let written = change.added.iter().map(|file| &file.partition);
        self.mode.replaced(&self.partition_columns(), written)
    }

    /// What the library has written, as core describes files.
    fn written_files(&self, staged: &StagedFiles) -> Result<Vec<WrittenFile>> {
        let published = staged.published();
        let locate = locator(&published);
        let mut written = Vec::new();
        for message in &self.messages {
            let partition = self.partition_of(message)?;
            for file in &message.new_files {
                let location = locate(file)?.clone();
                let size = file.file_size as u64;
                let rows = file.row_count as u64;
                written.push(WrittenFile::new(location, size, rows, partition.clone()));
            }
        }
        Ok(written)
    }

    fn table_schema(&self) -> &TableSchema {
        &self.base.schema.table
    }

    fn partition_of(&self, message: &CommitMessage) -> Result<Vec<ScalarValue>> {
        let fields = self.table_schema().partition_fields();
        if fields.is_empty() {
            return Ok(Vec::new());
        }
        let row = BinaryRow::from_serialized_bytes(&message.partition).map_err(from_library)?;
        values::of_row(&row, &fields)
    }

    /// With `dynamic-partition-overwrite` off, the rows have no say in what an overwrite replaces.
    fn mode_of(&self, insertion: &Insertion) -> WriteMode {
        let is_static = options::is_off(self.table_schema(), "dynamic-partition-overwrite");
        match &insertion.mode {
            WriteMode::OverwriteWritten if is_static => {
                WriteMode::OverwriteNamed(insertion.named.clone())
            }
            mode => mode.clone(),
        }
    }

    /// After `bucket` is changed, a key would be in two buckets until its partition is rewritten.
    async fn check_buckets(&self, added: &[WrittenFile]) -> Result<()> {
        let buckets = self.table_schema().core_options().bucket();
        let fields = self.table_schema().partition_fields();
        let written = added.iter().map(|file| &file.partition);
        let written = WriteMode::OverwriteWritten.replaced(&self.partition_columns(), written);
        let Some(written) = written.filter(|_| buckets > 0) else {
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
impl Transaction for PaimonTransaction {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn partition_columns(&self) -> Vec<usize> {
        self.base.schema.partition_columns()
    }

    fn capabilities(&self) -> Capabilities {
        Capabilities::of([Operation::Append, Operation::Overwrite])
    }

    fn layout(&self) -> Result<Arc<dyn FileLayout>> {
        let refusal = || Error::unsupported("only the Paimon library can write its files");
        Ok(Arc::new(PlainLayout::of(self)?.ok_or_else(refusal)?))
    }

    async fn write(&mut self, insertion: &Insertion) -> Result<Vec<WrittenFile>> {
        self.mode = self.mode_of(insertion);
        self.messages = match PlainLayout::of(self)? {
            Some(layout) => layout.write(insertion).await?,
            None => bucketed::write(self, insertion).await?,
        };
        let added = self.written_files(&insertion.staged)?;
        if self.mode == WriteMode::Append {
            self.check_buckets(&added).await?;
        }
        Ok(added)
    }

    async fn replaced_files(&mut self, change: &ChangeSet) -> Result<Option<BTreeSet<LiveFile>>> {
        Ok(Some(match self.replaced(change) {
            Some(replaced) => partitions::files_in(self.latest(), &replaced).await?,
            None => BTreeSet::new(),
        }))
    }

    async fn prepare(&mut self, change: &ChangeSet) -> Result<Option<Box<dyn TableLock>>> {
        // First, since a partition without rows does no harm, and rows without a partition are
        // hidden from Hive.
        let registered = self.register_partitions(&change.added).await;
        registered.context(|| "cannot register its new partitions")?;
        let TableRecord { database, name, .. } = self.record.as_ref();
        self.context.metastore().lock_table(database, name).await
    }

    async fn refresh(&mut self) -> Result<Since> {
        let branch = Branch::main(self.context.storage(), self.base.branch.root.clone()).await?;
        let latest = self.latest.insert(Version::latest(&branch).await?);
        let commit = |of: &Version| {
            let snapshot = of.snapshot.as_ref()?;
            Some(snapshot.commit.delta_manifest_list().to_owned())
        };
        Ok(if latest.schema.table != self.base.schema.table {
            Since::Altered("changed the table's columns or options")
        } else if commit(latest) == commit(&self.base) {
            Since::Unchanged
        } else if self.base.schema.has_dynamic_buckets() {
            // Both writers may have given one new key a bucket, and not the same.
            Since::Altered("committed to a table with dynamic buckets")
        } else {
            Since::Committed
        })
    }

    async fn attempt(&mut self, attempt: &Attempt<'_>) -> Result<SwapOutcome> {
        let mut messages = std::mem::take(&mut self.messages);
        partitions::respell(self, &mut messages, self.latest()).await?;
        if self.mode == WriteMode::Append {
            sequence::follow(&mut messages, self.latest(), attempt.staged).await?;
        }
        self.messages = messages;
        let Some((id, snapshot)) = self.propose(attempt).await? else {
            return Ok(SwapOutcome::Applied);
        };
        let folder = self.base.branch.root.join("snapshot")?;
        let hint = folder.join(LATEST)?;
        let file = folder.join(&format!("snapshot-{id}"))?;
        let outcome = attempt.create_file(&file, snapshot).await?;
        if matches!(outcome, SwapOutcome::Applied) {
            // Readers look past it.
            let _ = attempt.staged.put(&hint, id.to_string()).await;
        }
        Ok(outcome)
    }
}

/// Finds a new file, of which the library gives only the name.
fn locator<'a>(published: &'a [Location]) -> impl Fn(&DataFileMeta) -> Result<&'a Location> {
    let by_name: HashMap<_, _> =
        (published.iter().map(Location::file_name).zip(published)).collect();
    move |file| {
        let found = by_name.get(file.file_name.as_str()).copied();
        found.ok_or_else(|| Error::internal("a new file was not published"))
    }
}

/// The library's view of a version, in which it can write files but not commit.
async fn library_table(
    version: &Version,
    staged: &StagedFiles,
) -> Result<(paimon::Table, Arc<WritingFiles>)> {
    version.manifests().await?;
    let files = Arc::new(WritingFiles::new(version, staged.clone()));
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
    let table = version.unpinned_table(&version.schema.table, file_io, &overrides);
    Ok((table, files))
}

/// The table's own codec may be one that only ORC or Avro has.
fn parquet_codec(schema: &TableSchema) -> &str {
    let chosen = schema.options().get("file.compression");
    let chosen = chosen.filter(|codec| ParquetOptions::compressed(codec).is_ok());
    chosen.map_or("zstd", String::as_str)
}

fn datum(value: &ScalarValue, field: &DataField) -> Result<Option<Datum>> {
    let row = RecordBatch::try_from_iter([(field.name(), value.to_array()?)])?;
    extract_datum_from_arrow(&row, 0, 0, field.data_type()).map_err(from_library)
}
