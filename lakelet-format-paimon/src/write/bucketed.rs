//! Writes files with the library, which assigns buckets, and sorts and merges keys.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::SchemaRef;
use futures::TryStreamExt;
use lakelet_core::Result;
use lakelet_core::memory::used_bytes;
use lakelet_core::write::{Insertion, WriteMode};
use paimon::CommitMessage;
use paimon::arrow::build_target_arrow_schema;

use super::{PaimonTransaction, library_table};
use crate::error::{from_library, guarded};

pub(super) async fn write(
    transaction: &PaimonTransaction,
    insertion: &Insertion,
) -> Result<Vec<CommitMessage>> {
    let (table, stored) = library_table(&transaction.base, &insertion.staged).await?;
    let schema = build_target_arrow_schema(table.schema().fields()).map_err(from_library)?;
    let mut files = match insertion.mode {
        WriteMode::Append => table.new_write_builder().new_write(),
        _ => table.new_write_builder().with_overwrite().new_write(),
    }
    .map_err(from_library)?;

    let mut messages = BTreeMap::new();
    let mut held = 0;
    let reservation = insertion.memory().spillable("a write");
    let mut rows = insertion.rows().await?;
    while let Some(batch) = rows.try_next().await? {
        guarded(files.write_arrow_batch(&as_the_library_has_it(&batch, &schema)?)).await?;
        held += used_bytes(&batch);
        // The library bounds the memory of each bucket, but not their number. It sorts a copy.
        if held > insertion.buffer_bytes() || reservation.try_resize(2 * held).is_err() {
            merge(&mut messages, guarded(files.prepare_commit()).await?);
            held = 0;
            reservation.free();
        }
    }
    merge(&mut messages, guarded(files.prepare_commit()).await?);
    for message in messages.values_mut() {
        let written = (message.new_files.iter_mut()).chain(&mut message.new_changelog_files);
        written.for_each(|file| stored.correct_size(file));
    }
    Ok(messages.into_values().collect())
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
