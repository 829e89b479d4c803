//! Notes the keys of a join's built side as its rows pass.

use std::fmt;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch};
use datafusion::error::Result;
use datafusion::execution::memory_pool::MemoryReservation;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};
use futures::{StreamExt, TryStreamExt, future, stream};
use lakelet_core::memory::Memory;
use lakelet_core::scan::{KeySet, KeySlot};
use parking_lot::Mutex;

use crate::bounded::memory_of;
use crate::upstream::Plan;

/// Of more rows than this no filter is made, since it would no longer fit a processor's cache.
const MOST_ROWS: usize = 1 << 24;
/// Nor of keys that take more than this part of the memory limit, since the join may spill its own.
const MEMORY_DIVISOR: usize = 8;
const BYTES_PER_KEY: usize = 8;

/// A key of the input's rows, and where to leave its values.
pub(super) type Wanted = (Arc<dyn PhysicalExpr>, KeySlot);

/// It starts its input only when it is first asked for rows. By then the joins above it have their
/// keys, so no scan has to wait for a filter.
pub(super) struct KeyCollectorExec {
    input: Plan,
    collector: Arc<Collector>,
}

struct Collector {
    wanted: Vec<Wanted>,
    seen: Mutex<Seen>,
}

#[derive(Default)]
struct Seen {
    /// For each batch, the values of each wanted key.
    batches: Vec<Vec<ArrayRef>>,
    rows: usize,
    reservation: Option<MemoryReservation>,
    /// There were too many keys.
    is_given_up: bool,
    ended_partitions: usize,
}

impl KeyCollectorExec {
    pub(super) fn over(input: Plan, wanted: Vec<Wanted>) -> Plan {
        let seen = Mutex::default();
        let collector = Arc::new(Collector { wanted, seen });
        Arc::new(Self { input, collector })
    }
}

impl Collector {
    fn note(&self, batch: &RecordBatch, memory: &Memory) -> Result<()> {
        let keys =
            (self.wanted.iter()).map(|(key, _)| key.evaluate(batch)?.into_array(batch.num_rows()));
        let keys = keys.collect::<Result<Vec<_>>>()?;
        let bytes = BYTES_PER_KEY * keys.len() * batch.num_rows();
        let seen = &mut *self.seen.lock();
        seen.rows += batch.num_rows();
        let reservation =
            (seen.reservation).get_or_insert_with(|| memory.spillable("a key filter"));
        seen.is_given_up |=
            seen.rows > MOST_ROWS || reservation.size() > memory.limit() / MEMORY_DIVISOR;
        if seen.is_given_up {
            seen.batches.clear();
            reservation.free();
        } else {
            seen.batches.push(keys);
            reservation.grow(bytes);
        }
        Ok(())
    }

    fn end_partition(&self, input: &dyn ExecutionPlan) -> Result<()> {
        let mut seen = self.seen.lock();
        seen.ended_partitions += 1;
        let partitions = input.properties().partitioning.partition_count();
        if seen.ended_partitions != partitions || seen.is_given_up {
            return Ok(());
        }
        let batches = std::mem::take(&mut seen.batches);
        let _reservation = seen.reservation.take();
        for (index, (key, slot)) in self.wanted.iter().enumerate() {
            let values = Vec::from_iter(batches.iter().map(|keys| Arc::clone(&keys[index])));
            let keys = KeySet::new(&key.data_type(&input.schema())?, &values)?;
            slot.get_or_init(|| keys);
        }
        Ok(())
    }
}

impl ExecutionPlan for KeyCollectorExec {
    fn name(&self) -> &str {
        Self::static_name()
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.input.properties()
    }

    fn maintains_input_order(&self) -> Vec<bool> {
        vec![true]
    }

    fn children(&self) -> Vec<&Plan> {
        vec![&self.input]
    }

    fn with_new_children(self: Arc<Self>, mut children: Vec<Plan>) -> Result<Plan> {
        let wanted = self.collector.wanted.clone();
        Ok(Self::over(children.swap_remove(0), wanted))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let input = Arc::clone(&self.input);
        let collector = Arc::clone(&self.collector);
        let memory = memory_of(&context);
        let batches = stream::once(async move { input.execute(partition, context) }).try_flatten();
        let noted = batches
            .map(move |batch| batch.and_then(|rows| collector.note(&rows, &memory).map(|()| rows)));

        let input = Arc::clone(&self.input);
        let collector = Arc::clone(&self.collector);
        let ending = stream::once(async move { collector.end_partition(input.as_ref()) });
        let all = noted.chain(ending.try_filter_map(|()| future::ok(None)));
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), all)))
    }
}

impl DisplayAs for KeyCollectorExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if format != DisplayFormatType::TreeRender {
            write!(f, "{}: ", self.name())?;
        }
        let keys = Vec::from_iter(self.collector.wanted.iter().map(|(key, _)| key.to_string()));
        write!(f, "keys=[{}]", keys.join(", "))
    }
}

impl fmt::Debug for KeyCollectorExec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.fmt_as(DisplayFormatType::Default, f)
    }
}
