//! Writes files with the library, which assigns buckets, and sorts and merges keys.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::execution::memory_pool::MemoryReservation;
use futures::TryStreamExt;
use lakelet_core::Result;
use lakelet_core::memory::used_bytes;
use lakelet_core::write::{Insertion, WriteLimits, WriteMode};
use paimon::arrow::build_target_arrow_schema;
use paimon::spec::{DataFileMeta, TableSchema};
use paimon::{CommitMessage, TableWrite};

use super::files::WritingFiles;
use super::keyed::Records;
use super::levels::Section;
use super::{library_table_under, locator};
use crate::error::{from_library, guarded};
use crate::scan;
use crate::version::{Version, Wanted};

/// The new files, and the old ones that have been merged into them.
pub(super) async fn write(
    base: &Version,
    insertion: &Insertion,
) -> Result<(Vec<CommitMessage>, Vec<DataFileMeta>)> {
    let files = WritingFiles::new(base, insertion.staged.clone());
    let mut writer = Writer::new(
        base,
        &base.schema.table,
        files,
        &insertion.limits,
        insertion.mode.overwrites(),
    )
    .await?;
    let table = &base.schema.table;
    let has_kinds =
        matches!(insertion.mode, WriteMode::ChangeRows(_)) && !table.primary_keys().is_empty();
    let mut records = Records::new(table);
    let mut rows = insertion.rows().await?;
    while let Some(batch) = rows.try_next().await? {
        if !has_kinds {
            writer
                .write(&as_the_library_has_it(&batch, &writer.schema)?)
                .await?;
        } else if let Some((batch, kind)) = records.of(batch)? {
            writer
                .write(&records.with_kind(as_the_library_has_it(&batch, &writer.schema)?, kind)?)
                .await?;
        }
    }
    drop(rows);
    let mut messages = writer.finish().await?;
    let mut merged = Vec::new();
    if base.schema.hides_new_files() {
        for message in &mut messages {
            merged.extend(writer.compact(message, base, insertion).await?);
        }
    }
    Ok((messages, merged))
}

pub(super) struct Writer {
    files: TableWrite,
    stored: Arc<WritingFiles>,
    schema: SchemaRef,
    messages: BTreeMap<(Vec<u8>, i32), CommitMessage>,
    held: usize,
    most_held: usize,
    reservation: MemoryReservation,
}

impl Writer {
    /// One that `starts_anew` pays no heed to the files that the table has.
    pub(super) async fn new(
        base: &Version,
        schema: &TableSchema,
        files: WritingFiles,
        limits: &WriteLimits,
        starts_anew: bool,
    ) -> Result<Self> {
        let mut options = schema.options().clone();
        if !limits.label.is_empty() {
            let prefix = format!(
                "{}{}-",
                schema.core_options().data_file_prefix(),
                limits.label
            );
            options.extend([
                ("data-file.prefix".into(), prefix),
                ("target-file-size".into(), limits.file_bytes.to_string()),
            ]);
        }
        let (table, stored) =
            library_table_under(&schema.copy_with_replaced_options(options), base, files).await?;
        let mut builder = table.new_write_builder();
        if starts_anew {
            builder = builder.with_overwrite();
        }
        Ok(Self {
            files: builder.new_write().map_err(from_library)?,
            stored,
            schema: build_target_arrow_schema(table.schema().fields()).map_err(from_library)?,
            messages: BTreeMap::new(),
            held: 0,
            most_held: limits.buffer_bytes(),
            reservation: limits.memory.spillable("a write"),
        })
    }

    /// Writes the rows that the files of a section come to, and returns the new files.
    pub(super) async fn rewrite(
        &mut self,
        section: &Section,
        base: &Version,
    ) -> Result<Vec<DataFileMeta>> {
        let mut rows = scan::merge(base, &section.split).await?;
        while let Some(batch) = rows.try_next().await? {
            self.write(&as_the_library_has_it(&batch, &self.schema)?)
                .await?;
        }
        Ok(self
            .finish()
            .await?
            .into_iter()
            .flat_map(|merged| merged.new_files)
            .collect())
    }

    async fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        guarded(self.files.write_arrow_batch(batch)).await?;
        self.held += used_bytes(batch);
        // The library bounds the memory of each bucket, but not their number. It sorts a copy.
        if self.held > self.most_held || self.reservation.try_resize(2 * self.held).is_err() {
            self.flush().await?;
        }
        Ok(())
    }

    async fn flush(&mut self) -> Result<()> {
        merge(
            &mut self.messages,
            guarded(self.files.prepare_commit()).await?,
        );
        self.held = 0;
        self.reservation.free();
        Ok(())
    }

    /// The files since the last call.
    async fn finish(&mut self) -> Result<Vec<CommitMessage>> {
        self.flush().await?;
        let mut messages = Vec::from_iter(std::mem::take(&mut self.messages).into_values());
        for message in &mut messages {
            let written = (message.new_files.iter_mut()).chain(&mut message.new_changelog_files);
            written.for_each(|file| self.stored.correct_size(file));
        }
        Ok(messages)
    }

    /// Gives a bucket finished files in place of its new ones, and returns the old ones that they replace.
    /// The merged rows come in order, so these files do not overlap.
    async fn compact(
        &mut self,
        message: &mut CommitMessage,
        base: &Version,
        insertion: &Insertion,
    ) -> Result<Vec<DataFileMeta>> {
        let published = insertion.staged.published();
        let drafts = {
            let locate = locator(&published);
            message
                .new_files
                .iter()
                .map(|file| locate(file).cloned())
                .collect::<Result<Vec<_>>>()?
        };
        let Some(first) = drafts.first() else {
            return Ok(Vec::new());
        };
        let splits = if insertion.mode.overwrites() {
            Arc::default()
        } else {
            base.splits(Wanted::All).await?
        };
        let section = Section::of(message, &first.join("..")?, &splits, &base.schema.table)?;
        if !section.is_merged() {
            message.new_files = self.rewrite(&section, base).await?;
            insertion.staged.withdraw(drafts).await?;
        }
        section.raise(&mut message.new_files, &base.schema.table)?;
        Ok(section.old)
    }
}

/// Without the limits that nested fields carry.
fn as_the_library_has_it(batch: &RecordBatch, schema: &SchemaRef) -> Result<RecordBatch> {
    let columns = (batch.columns().iter().zip(schema.fields()))
        .map(|(column, field)| cast(column, field.data_type()));
    let columns = columns.collect::<Result<_, _>>()?;
    Ok(RecordBatch::try_new(Arc::clone(schema), columns)?)
}

/// A commit takes one message for each partition and bucket.
fn merge(all: &mut BTreeMap<(Vec<u8>, i32), CommitMessage>, more: Vec<CommitMessage>) {
    for message in more {
        match all.entry((message.partition.clone(), message.bucket)) {
            Entry::Vacant(place) => drop(place.insert(message)),
            Entry::Occupied(mut place) => {
                let earlier = place.get_mut();
                earlier.new_files.extend(message.new_files);
                (earlier.new_changelog_files).extend(message.new_changelog_files);
                // A bucket's index file holds all of its keys so far.
                if !message.new_index_files.is_empty() {
                    earlier.new_index_files = message.new_index_files;
                }
            }
        }
    }
}
