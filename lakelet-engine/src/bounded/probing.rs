//! Runs the commonest join with [`Matches`]: that on one whole number, whose rows follow the probing side's.
//! Where each of those has one match, as after a filter by the keys, its columns are passed on uncopied.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch, UInt32Array, new_empty_array};
use datafusion::arrow::buffer::BooleanBuffer;
use datafusion::arrow::compute::{concat, filter, filter_record_batch, take};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::cast::as_boolean_array;
use datafusion::common::{JoinSide, JoinType, NullEquality};
use datafusion::error::Result;
use datafusion::execution::memory_pool::MemoryReservation;
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::joins::utils::{ColumnIndex, JoinFilter, build_join_schema};
use datafusion::physical_plan::joins::{HashJoinExec, PartitionMode};
use futures::{StreamExt, TryStreamExt, stream};
use lakelet_core::arrays::batch_of;
use lakelet_core::memory::used_bytes;

use super::pacing::yielding;
use super::{Batches, Run};
use crate::kernels::{Link, MOST_ROWS, Matches};

pub(super) fn suits(join: &HashJoinExec, built: &[RecordBatch]) -> bool {
    let [(key, _)] = join.on() else {
        return false;
    };
    let is_known = match join.join_type {
        JoinType::Inner => true,
        JoinType::RightSemi | JoinType::RightAnti => join.filter().is_none(),
        _ => false,
    };
    is_known
        && join.null_equality == NullEquality::NullEqualsNothing
        && join.fetch().is_none()
        && (key.data_type(&join.left().schema())).is_ok_and(|key| Matches::suits(&key))
        && built.iter().map(RecordBatch::num_rows).sum::<usize>() < MOST_ROWS
}

/// A built side, and what is needed to probe it.
pub(super) struct Table {
    matches: Matches,
    /// Those that nothing needs are empty.
    columns: Vec<ArrayRef>,
    /// Whether no partition of the join can have a row. The probing side is then not read.
    gives_nothing: bool,
    kind: JoinType,
    probe_key: PhysicalExprRef,
    filter: Option<JoinFilter>,
    outputs: Vec<ColumnIndex>,
    schema: SchemaRef,
    _reservation: MemoryReservation,
}

impl Table {
    /// The reservation has room for a copy of the rows, which is given back.
    pub(super) fn new(
        join: &HashJoinExec,
        batches: Vec<RecordBatch>,
        reservation: MemoryReservation,
    ) -> Result<Self> {
        let (built_key, probe_key) = &join.on()[0];
        let built = join.left().schema();
        let (_, mut outputs) = build_join_schema(&built, &join.right().schema(), &join.join_type);
        if let Some(picks) = &join.projection {
            outputs = picks.iter().map(|at| outputs[*at].clone()).collect();
        }
        let tested = join.filter().map_or(&[][..], JoinFilter::column_indices);
        let is_needed = |index| {
            let side = JoinSide::Left;
            (outputs.iter().chain(tested)).any(|column| *column == ColumnIndex { index, side })
        };

        let copy = batches.iter().map(used_bytes).sum::<usize>();
        let mut keys = vec![new_empty_array(&built_key.data_type(&built)?)];
        let fields = built.fields().iter();
        let mut columns =
            Vec::from_iter(fields.map(|field| vec![new_empty_array(field.data_type())]));
        for batch in batches {
            keys.push(built_key.evaluate(&batch)?.into_array(batch.num_rows())?);
            for (index, parts) in columns.iter_mut().enumerate() {
                parts.extend(is_needed(index).then(|| Arc::clone(batch.column(index))));
            }
        }
        // Each column's parts go as soon as they are copied.
        let whole = |parts: Vec<ArrayRef>| concat(&Vec::from_iter(parts.iter().map(AsRef::as_ref)));
        let columns = columns.into_iter().map(whole).collect::<Result<_, _>>()?;
        let keys = whole(keys)?;
        reservation.shrink(copy.min(reservation.size()));
        Ok(Self {
            matches: Matches::new(&keys)?,
            columns,
            gives_nothing: keys.is_empty()
                && join.mode == PartitionMode::CollectLeft
                && join.join_type != JoinType::RightAnti,
            kind: join.join_type,
            probe_key: Arc::clone(probe_key),
            filter: join.filter().cloned(),
            outputs,
            schema: join.schema(),
            _reservation: reservation,
        })
    }

    /// The rows of one partition of the join.
    pub(super) fn probe(self: Arc<Self>, run: &Run) -> Result<Batches> {
        if self.gives_nothing {
            return Ok(run.counted(stream::empty().boxed()));
        }
        let input = run.rows_of(run.step.children()[1], run.partition)?;
        let (clock, batch_size) = (run.clock(), run.batch_size());
        let joined = input.map(move |batch| -> Result<_> {
            let (table, batch, clock) = (Arc::clone(&self), batch?, clock.clone());
            let timer = clock.timer();
            let keys = table.probe_key.evaluate(&batch)?;
            let mut links = table.matches.firsts(&keys.into_array(batch.num_rows())?)?;
            timer.done();
            let mut start = 0;
            Ok(stream::iter(std::iter::from_fn(move || {
                let _timer = clock.timer();
                (start < links.len())
                    .then(|| table.next_rows(&batch, &mut links, &mut start, batch_size))
            })))
        });
        // A filter may drop the pairs of one row for a long time.
        let joined = yielding(joined.try_flatten().boxed());
        let has_rows = |batch: &RecordBatch| std::future::ready(batch.num_rows() > 0);
        Ok(run.counted(joined.try_filter(has_rows).boxed()))
    }

    fn next_rows(
        &self,
        probing: &RecordBatch,
        links: &mut [Link],
        start: &mut usize,
        most: usize,
    ) -> Result<RecordBatch> {
        if self.kind != JoinType::Inner {
            *start = links.len();
            let is_semi = self.kind == JoinType::RightSemi;
            let kept = BooleanBuffer::collect_bool(links.len(), |row| (links[row] != 0) == is_semi);
            let outputs = Vec::from_iter(self.outputs.iter().map(|output| output.index));
            let rows = filter_record_batch(&probing.project(&outputs)?, &kept.into())?;
            return Ok(batch_of(
                &self.schema,
                rows.columns().to_vec(),
                rows.num_rows(),
            )?);
        }
        let (built, probed) = self.matches.pairs(links, start, most);
        let mut pairs = [built, probed].map(|rows| Arc::new(UInt32Array::from(rows)) as ArrayRef);
        if let Some(condition) = self.filter.as_ref().filter(|_| !pairs[0].is_empty()) {
            let tested = self.taken(probing, &pairs, condition.column_indices())?;
            let tested = batch_of(condition.schema(), tested, pairs[0].len())?;
            let passes = condition.expression().evaluate(&tested)?;
            let passes = passes.into_array(tested.num_rows())?;
            let passes = as_boolean_array(&passes)?;
            pairs = [filter(&pairs[0], passes)?, filter(&pairs[1], passes)?];
        }
        let columns = self.taken(probing, &pairs, &self.outputs)?;
        Ok(batch_of(&self.schema, columns, pairs[0].len())?)
    }

    fn taken(
        &self,
        probing: &RecordBatch,
        [built, probed]: &[ArrayRef; 2],
        columns: &[ColumnIndex],
    ) -> Result<Vec<ArrayRef>> {
        let has_each_once = self.matches.has_unique_keys() && probed.len() == probing.num_rows();
        let taken = |column: &ColumnIndex| match column.side {
            JoinSide::Left => take(&self.columns[column.index], built, None),
            _ if has_each_once => Ok(Arc::clone(probing.column(column.index))),
            _ => take(probing.column(column.index), probed, None),
        };
        Ok(columns.iter().map(taken).collect::<Result<_, _>>()?)
    }
}
