//! The memory that all queries of an engine share.

use std::fmt;
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use datafusion::common::resources_err;
use datafusion::error::Result;
use datafusion::execution::memory_pool::{
    FairSpillPool, MemoryConsumer, MemoryLimit, MemoryPool, MemoryReservation, TrackConsumersPool,
};

/// How many of the largest users of memory an out-of-memory error names.
const REPORTED_CONSUMERS: NonZeroUsize = NonZeroUsize::new(3).expect("3 is not 0");

/// Sorts together buffer at most this part of the limit.
const SORT_DIVISOR: usize = 3;
/// The merge of a sort's spilled runs gets its share of three quarters, and at least this part.
const MERGE_DIVISOR: usize = 8;

pub(super) fn pool(limit: usize) -> Arc<dyn MemoryPool> {
    let pool = RoomToMerge {
        pool: FairSpillPool::new(limit),
        limit,
        sorts: AtomicUsize::new(0),
        merges: AtomicUsize::new(0),
    };
    Arc::new(TrackConsumersPool::new(pool, REPORTED_CONSUMERS))
}

/// Makes sorts spill early. To spill, a sort first encodes the keys of all that it holds, which for
/// narrow rows takes more memory than the rows do. In a full pool it would fail.
///
/// A merge opens as many runs as the pool allows, which would leave none for the other side of a join.
#[derive(Debug)]
struct RoomToMerge {
    pool: FairSpillPool,
    limit: usize,
    sorts: AtomicUsize,
    merges: AtomicUsize,
}

fn is_sort(consumer: &MemoryConsumer) -> bool {
    consumer.name().starts_with("ExternalSorter[")
}

fn is_merge(consumer: &MemoryConsumer) -> bool {
    consumer.name().starts_with("ExternalSorterMerge[")
}

impl RoomToMerge {
    fn share(&self, consumer: &MemoryConsumer) -> usize {
        let count = |of: &AtomicUsize| of.load(Ordering::Relaxed).max(1);
        if is_sort(consumer) {
            self.limit / SORT_DIVISOR / count(&self.sorts)
        } else if is_merge(consumer) {
            (self.limit / 4 * 3 / count(&self.merges)).max(self.limit / MERGE_DIVISOR)
        } else {
            usize::MAX
        }
    }
}

impl MemoryPool for RoomToMerge {
    fn name(&self) -> &str {
        self.pool.name()
    }

    fn register(&self, consumer: &MemoryConsumer) {
        (self.sorts).fetch_add(is_sort(consumer).into(), Ordering::Relaxed);
        (self.merges).fetch_add(is_merge(consumer).into(), Ordering::Relaxed);
        self.pool.register(consumer);
    }

    fn unregister(&self, consumer: &MemoryConsumer) {
        (self.sorts).fetch_sub(is_sort(consumer).into(), Ordering::Relaxed);
        (self.merges).fetch_sub(is_merge(consumer).into(), Ordering::Relaxed);
        self.pool.unregister(consumer);
    }

    fn grow(&self, reservation: &MemoryReservation, additional: usize) {
        self.pool.grow(reservation, additional);
    }

    fn shrink(&self, reservation: &MemoryReservation, shrink: usize) {
        self.pool.shrink(reservation, shrink);
    }

    fn try_grow(&self, reservation: &MemoryReservation, additional: usize) -> Result<()> {
        // One that holds nothing has nothing to spill, and gets what the pool can give.
        let held = reservation.size();
        let share = self.share(reservation.consumer());
        if held > 0 && held.saturating_add(additional) > share {
            return resources_err!("a sort needs more than its share of {share} bytes");
        }
        self.pool.try_grow(reservation, additional)
    }

    fn reserved(&self) -> usize {
        self.pool.reserved()
    }

    fn memory_limit(&self) -> MemoryLimit {
        self.pool.memory_limit()
    }
}

impl fmt::Display for RoomToMerge {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.pool.fmt(f)
    }
}
