//! Reads part of one file as rows of its table.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, BooleanArray, RecordBatch};
use datafusion::arrow::compute::{and, filter_record_batch};
use datafusion::arrow::datatypes::{FieldRef, Schema, SchemaRef};
use datafusion::execution::memory_pool::MemoryReservation;
use datafusion::physical_expr::expressions::{CastExpr, lit};
use datafusion::physical_expr::{PhysicalExpr, conjunction_opt, split_conjunction};
use futures::{StreamExt, TryStreamExt, stream};

use super::conversion::{Binding, Conversion, keeps_order};
use super::{BatchStream, DataFile, DeletedKeys, ReadRequest};
use crate::arrays::batch_of;
use crate::expressions::{self, with_columns_replaced};
use crate::memory::Memory;
use crate::storage::Storage;
use crate::{Context, Error, Result};

/// Every row of a file, with the columns of `schema`, which the file's mapping must match.
///
/// For a format's own small files, such as those that list deleted rows.
pub async fn read_file(
    storage: &Storage,
    file: DataFile,
    schema: SchemaRef,
) -> Result<Vec<RecordBatch>> {
    let request = ReadRequest::new((0..schema.fields().len()).collect());
    let batches = rows(storage.clone(), Arc::new(file), schema, request);
    batches.try_collect().await
}

/// Here the request's columns and predicate are the table's, not yet the file's.
pub(crate) fn rows(
    storage: Storage,
    file: Arc<DataFile>,
    table: SchemaRef,
    request: ReadRequest,
) -> BatchStream {
    let location = file.location.clone();
    let storage = storage.at_version(&location, file.size, file.e_tag.as_deref());
    let storage = storage.for_file(&location, file.size);
    let batches =
        stream::once(async move { open(&storage, &file, &table, request).await }).try_flatten();
    AssertUnwindSafe(batches)
        .catch_unwind()
        .map(move |batch| {
            let batch = batch.unwrap_or_else(|panic| Err(Error::from_panic(&*panic)));
            batch.context(|| format!("cannot read file {location}"))
        })
        .boxed()
}

async fn open(
    storage: &Storage,
    file: &Arc<DataFile>,
    table: &Schema,
    request: ReadRequest,
) -> Result<BatchStream> {
    let (opened, deleted) = futures::try_join!(file.reader.open(file, storage), file.deleted())?;
    let stored = opened.schema();
    let columns = FileColumns {
        file,
        table,
        stored: &stored,
    };

    let assembler = Assembler::new(&columns, &request.columns, deleted.keys, storage.memory())?;
    let predicate = request.predicate.as_ref();
    let mut read = assembler.stored_columns.clone();
    let request = ReadRequest {
        with_positions: read.pop_if(|last| *last == stored.fields().len()).is_some(),
        columns: read,
        predicate: predicate.and_then(|predicate| columns.stored_predicate(predicate)),
        deleted: deleted.positions,
        ..request
    };
    let batches = opened.read(request).await?;
    Ok(batches
        .map(move |batch| assembler.assemble(&batch?))
        .boxed())
}

/// A table's columns against those that one file stores.
pub(super) struct FileColumns<'a> {
    pub(super) file: &'a DataFile,
    pub(super) table: &'a Schema,
    pub(super) stored: &'a Schema,
}

impl FileColumns<'_> {
    pub(super) fn bind(&self, column: usize) -> Result<Binding> {
        let field = &self.table.fields()[column];
        let stored = self.stored.fields();
        if let Some((_, first)) = self.file.address.filter(|(own, _)| *own == column) {
            // The reader gives the positions after the stored columns.
            return Ok(Binding::Stored {
                index: stored.len(),
                conversion: Conversion::Address(first),
            });
        }
        let mapping = &self.file.mapping;
        let source = mapping.columns.get(column);
        let binding = match self.file.constant(column) {
            Some(value) => Binding::constant(value, field),
            None => Binding::new(field, column, source, mapping.match_by, stored),
        };
        binding.context(|| cannot_read_column(field))
    }

    fn bind_keys(&self, keys: &DeletedKeys) -> Result<Vec<Binding>> {
        let mapping = &self.file.mapping;
        let stored = self.stored.fields();
        let bind = |(position, field): (usize, &FieldRef)| {
            let source = keys.sources.get(position);
            let id = source.and_then(|source| source.field_id);
            let mut columns = mapping.columns.iter();
            let column = columns.position(|column| id.is_some() && column.field_id == id);
            match column.and_then(|column| self.file.constant(column)) {
                Some(value) => Binding::constant(value, field),
                None => Binding::new(field, position, source, mapping.match_by, stored),
            }
        };
        keys.fields.iter().enumerate().map(bind).collect()
    }

    /// The parts of a predicate on the table that can be put in terms of the stored columns.
    fn stored_predicate(&self, predicate: &Arc<dyn PhysicalExpr>) -> Option<Arc<dyn PhysicalExpr>> {
        let stored = |part| with_columns_replaced(part, |column| self.stored_expr(column));
        conjunction_opt(split_conjunction(predicate).into_iter().filter_map(stored))
    }

    fn stored_expr(&self, column: usize) -> Option<Arc<dyn PhysicalExpr>> {
        let index = match self.bind(column).ok()? {
            Binding::Constant(value) => return Some(lit(value)),
            Binding::Stored { index, .. } => index,
        };
        let from = self.stored.fields().get(index)?.data_type();
        let to = self.table.field(column).data_type();
        let mut stored = expressions::column(self.stored, index);
        if from != to {
            stored = Arc::new(CastExpr::new(stored, to.clone(), None));
        }
        keeps_order(from, to).then_some(stored)
    }
}

/// Makes batches of the table's columns from batches of the file's.
struct Assembler {
    schema: SchemaRef,
    columns: Vec<Binding>,
    deleted_keys: Vec<(Arc<DeletedKeys>, Vec<Binding>)>,
    _reservations: Vec<Arc<MemoryReservation>>,
    /// What must be read of the file, ascending.
    stored_columns: Vec<usize>,
}

impl Assembler {
    fn new(
        file: &FileColumns<'_>,
        wanted: &[usize],
        deleted_keys: Vec<Arc<DeletedKeys>>,
        memory: &Memory,
    ) -> Result<Self> {
        let reservations = deleted_keys.iter().map(|keys| keys.reserve(memory));
        let _reservations = reservations.collect::<Result<_>>()?;
        let columns = wanted.iter().map(|column| file.bind(*column));
        let columns = columns.collect::<Result<Vec<_>>>()?;
        let deleted_keys = deleted_keys
            .into_iter()
            .map(|keys| file.bind_keys(&keys).map(|bound| (keys, bound)));
        let deleted_keys = deleted_keys.collect::<Result<Vec<_>>>()?;
        let mut stored_columns: Vec<_> = (columns.iter())
            .chain(deleted_keys.iter().flat_map(|(_, bindings)| bindings))
            .filter_map(|binding| match binding {
                Binding::Stored { index, .. } => Some(*index),
                Binding::Constant(_) => None,
            })
            .collect();
        stored_columns.sort_unstable();
        stored_columns.dedup();
        Ok(Self {
            schema: Arc::new(file.table.project(wanted)?),
            columns,
            deleted_keys,
            _reservations,
            stored_columns,
        })
    }

    fn assemble(&self, stored: &RecordBatch) -> Result<RecordBatch> {
        let columns = self.values(stored, self.schema.fields(), &self.columns)?;
        let batch = batch_of(&self.schema, columns, stored.num_rows())?;

        let mut keep: Option<BooleanArray> = None;
        for (keys, bindings) in &self.deleted_keys {
            let survivors = keys.survivors(&self.values(stored, &keys.fields, bindings)?)?;
            keep = Some(match keep {
                Some(so_far) => and(&so_far, &survivors)?,
                None => survivors,
            });
        }
        Ok(match keep {
            Some(keep) => filter_record_batch(&batch, &keep)?,
            None => batch,
        })
    }

    fn values(
        &self,
        stored: &RecordBatch,
        fields: &[FieldRef],
        bindings: &[Binding],
    ) -> Result<Vec<ArrayRef>> {
        let column =
            |index| stored.column(self.stored_columns.partition_point(|read| *read < index));
        let values = |(binding, field): (&Binding, _)| {
            let values = binding.values(stored.num_rows(), column);
            values.context(|| cannot_read_column(field))
        };
        bindings.iter().zip(fields).map(values).collect()
    }
}

pub(super) fn cannot_read_column(field: &FieldRef) -> String {
    format!("cannot read column `{}`", field.name())
}
