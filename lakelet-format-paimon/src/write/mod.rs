//! Changes a table's rows and its schema.
//!
//! Core writes the files of a plain append table (`plain`), and the library those of any other, which
//! it must bucket and sort (`bucketed`). Then the library writes the manifests and proposes a snapshot,
//! but Lakelet publishes it: the library's own way can overwrite another writer's. `writers`
//! refuses a table whose other writers could do that to ours.

mod alteration;
mod bucketed;
mod compaction;
mod files;
mod key_columns;
mod keyed;
mod levels;
mod merging;
mod next_schema;
mod partitions;
mod plain;
mod proposal;
mod refusals;
mod removals;
mod restoration;
mod schema_changes;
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
    Removal, Replaced, RowChanges, Since, StagedFiles, SwapOutcome, Transaction, WriteMode,
    WrittenFile,
};
use lakelet_core::{Context, Error, Result};
use paimon::CommitMessage;
use paimon::spec::{
    BinaryRow, DataField, DataFileMeta, Datum, TableSchema, extract_datum_from_arrow,
};

pub(crate) use self::alteration::PaimonAlteration;
use self::files::WritingFiles;
pub(crate) use self::merging::is_untidy;
pub(crate) use self::next_schema::NextSchema;
use self::plain::PlainLayout;
pub(crate) use self::refusals::require_plain_metadata;
use crate::branch::LATEST;
use crate::error::from_library;
use crate::schema::{self, writable_field};
use crate::version::{Version, Wanted};
use crate::{options, record, values};

pub(crate) struct PaimonTransaction {
    context: TableContext,
    record: Arc<TableRecord>,
    /// The version that the statement started from, under the schema that it writes.
    base: Version,
    /// The schema that the table had then.
    stored: Arc<schema::Schema>,
    /// That of a CREATE OR REPLACE, if it is another.
    next_schema: Option<NextSchema>,
    /// The version that the next attempt follows, once that is another.
    latest: Option<Version>,
    schema: SchemaRef,
    /// The new files, as the library describes them.
    messages: Vec<CommitMessage>,
    /// The old files whose rows are among theirs.
    merged: Vec<DataFileMeta>,
    /// That of the statement, under the table's options.
    mode: WriteMode,
    /// Whether the messages are all of a RESTORE.
    is_restoration: bool,
}

impl PaimonTransaction {
    pub(crate) async fn new(
        context: TableContext,
        record: Arc<TableRecord>,
        mut base: Version,
        next_schema: Option<NextSchema>,
    ) -> Result<Self> {
        let stored = Arc::clone(&base.schema);
        if let Some(next) = &next_schema {
            base.schema = Arc::clone(&next.schema);
        }
        refusals::check(&base.schema)?;
        writers::require_safe(&base, &record, &context).await?;
        let fields = base.schema.table.fields().iter().map(writable_field);
        Ok(Self {
            schema: Arc::new(Schema::new(fields.collect::<Result<Vec<_>>>()?)),
            context,
            record,
            base,
            stored,
            next_schema,
            latest: None,
            messages: Vec::new(),
            merged: Vec::new(),
            mode: WriteMode::Append,
            is_restoration: false,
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

    /// Whether its files have their partitions and sequence numbers from those of the table.
    fn has_final_files(&self) -> bool {
        self.is_restoration
            || (self.mode.compacts() && !self.table_schema().primary_keys().is_empty())
    }

    async fn follow_latest(&mut self, staged: &StagedFiles) -> Result<()> {
        let mut messages = std::mem::take(&mut self.messages);
        partitions::respell(self, &mut messages, self.latest()).await?;
        if !self.mode.overwrites() && !self.base.schema.hides_new_files() {
            sequence::follow(&mut messages, self.latest(), staged).await?;
        }
        self.messages = messages;
        Ok(())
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

    /// The statement could not see them, and yet its own rows would replace them.
    async fn require_no_hidden_rows(&self) -> Result<()> {
        if !self.base.schema.hides_new_files() {
            return Ok(());
        }
        let splits = self.base.splits(Wanted::All).await?;
        if splits
            .iter()
            .flat_map(|split| split.data_files())
            .any(|file| file.level == 0)
        {
            return Err(Error::unsupported(
                "it has rows that stay hidden until its other writer compacts them",
            )
            .with_help("run the statement again after that"));
        }
        Ok(())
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

    fn has_own_changes(&self) -> bool {
        self.next_schema.is_some() || !self.merged.is_empty() || self.is_restoration
    }

    fn appends_conflict(&self) -> bool {
        self.base.schema.hides_new_files()
    }

    fn capabilities(&self) -> Capabilities {
        let mut capabilities = Capabilities::of(Operation::ALL);
        if let Some(reason) = refusals::of_row_changes(&self.base.schema) {
            for operation in [
                Operation::Truncate,
                Operation::Delete,
                Operation::Update,
                Operation::Merge,
                Operation::Optimize,
            ] {
                capabilities.withhold(operation, &reason);
            }
        }
        if let Some(reason) = refusals::of_compaction(&self.base.schema) {
            capabilities.withhold(Operation::Optimize, reason);
        }
        if !self.table_schema().primary_keys().is_empty() {
            keyed::withhold(&mut capabilities, self.table_schema());
        }
        capabilities
    }

    fn row_changes(&self, _: Operation) -> Result<RowChanges> {
        let has_key = !self.table_schema().primary_keys().is_empty();
        Ok(RowChanges::by(if has_key {
            Removal::ByKey
        } else {
            Removal::RewriteFiles
        }))
    }

    fn layout(&self) -> Result<Arc<dyn FileLayout>> {
        let refusal = || Error::unsupported("only the Paimon library can write its files");
        Ok(Arc::new(PlainLayout::of(self)?.ok_or_else(refusal)?))
    }

    async fn write(&mut self, insertion: &Insertion) -> Result<Vec<WrittenFile>> {
        self.mode = self.mode_of(insertion);
        if self.mode.compacts() && !self.table_schema().primary_keys().is_empty() {
            (self.messages, self.merged) = compaction::merge_buckets(&self.base, insertion).await?;
            return self.written_files(&insertion.staged);
        }
        if matches!(self.mode, WriteMode::ChangeRows(_)) {
            self.require_no_hidden_rows().await?;
        }
        (self.messages, self.merged) = match PlainLayout::of(self)? {
            Some(layout) => (layout.write(insertion).await?, Vec::new()),
            None => bucketed::write(&self.base, insertion).await?,
        };
        let added = self.written_files(&insertion.staged)?;
        if !self.mode.overwrites() {
            self.check_buckets(&added).await?;
        }
        Ok(added)
    }

    async fn replaced_files(&mut self, change: &ChangeSet) -> Result<Option<BTreeSet<LiveFile>>> {
        Ok(Some(match self.replaced(change) {
            _ if self.mode.compacts() => {
                compaction::inputs(
                    self.latest(),
                    &change.edits.dropped,
                    &self.merged,
                    &self.messages,
                )
                .await?
            }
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
        let branch = self.base.branch.renewed().await?;
        let latest = self.latest.insert(Version::latest(&branch).await?);
        let is_alike = latest.schema.table == self.stored.table
            && (self.next_schema.is_none()
                || branch.next_schema_id() == self.base.branch.next_schema_id());
        latest.schema = Arc::clone(&self.base.schema);
        let commit = |of: &Version| {
            let snapshot = of.snapshot.as_ref()?;
            Some(snapshot.commit.delta_manifest_list().to_owned())
        };
        Ok(if !is_alike {
            Since::Altered("changed the table's columns or options")
        } else if commit(latest) == commit(&self.base) {
            Since::Unchanged
        } else if self.mode.compacts() {
            Since::Committed
        } else if self.is_restoration {
            Since::Altered("committed")
        } else if self.base.schema.has_dynamic_buckets() {
            // Both writers may have given one new key a bucket, and not the same.
            Since::Altered("committed to a table with dynamic buckets")
        } else if self.base.schema.hides_new_files() {
            Since::Altered("committed files that the new ones have not been merged with")
        } else {
            Since::Committed
        })
    }

    async fn attempt(&mut self, attempt: &Attempt<'_>) -> Result<SwapOutcome> {
        if !self.has_final_files() {
            self.follow_latest(attempt.staged).await?;
        }
        let proposal = self.propose(attempt).await?;
        if let Some(next) = &self.next_schema {
            let outcome = attempt
                .create_file(&next.file, next.text(proposal.is_some()))
                .await?;
            if !matches!(outcome, SwapOutcome::Applied) {
                return Ok(outcome);
            }
        }
        let Some((id, snapshot)) = proposal else {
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

    async fn finish(&mut self, outcome: Result<()>, _: &StagedFiles) -> Result<()> {
        outcome?;
        if self.next_schema.is_some() {
            record::follow(
                &self.record,
                &self.stored.table,
                self.table_schema(),
                &self.context,
            )
            .await;
        }
        Ok(())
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
    library_table_under(
        &version.schema.table,
        version,
        WritingFiles::new(version, staged.clone()),
    )
    .await
}

async fn library_table_under(
    schema: &TableSchema,
    version: &Version,
    files: WritingFiles,
) -> Result<(paimon::Table, Arc<WritingFiles>)> {
    version.manifests().await?;
    let files = Arc::new(files);
    let overrides = [
        ("commit.max-retries", "0"),
        // Paimon 0.9 would take statistics of some of the columns for those of all.
        ("metadata.stats-dense-store", "false"),
        // Only these files get `key_columns` and statistics. Readers go by each file's extension.
        ("file.format", "parquet"),
        ("changelog-file.format", "parquet"),
        ("file.compression", parquet_codec(schema)),
    ];
    let file_io = crate::io::service::file_io(Arc::clone(&files) as _)?;
    let table = version.unpinned_table(schema, file_io, &overrides);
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
