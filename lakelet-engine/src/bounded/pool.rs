//! The memory that all queries of an engine share.
//!
//! A step that can spill must leave as much free as it holds. So one alone gets half of the limit,
//! two get a third each, and there is always room for a step that cannot spill, or has just begun.

use std::fmt;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use datafusion::common::{human_readable_size, resources_datafusion_err};
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::memory_pool::{
    MemoryConsumer, MemoryLimit, MemoryPool, MemoryReservation,
};
use lakelet_core::storage::Storage;

/// A step that holds less than this part of the limit, and this many bytes, has too little to spill.
const LITTLE_DIVISOR: usize = 16;
const LITTLE_BYTES: usize = 8 << 20;
/// How far past the limit such steps may go together, so that a full pool does not fail them.
const OVERDRAFT: usize = 64 << 20;

/// Sorts together buffer at most this part of the limit. To spill, a sort first encodes the keys of
/// all that it holds, which for narrow rows takes more memory than the rows do.
const SORT_DIVISOR: usize = 3;
/// Under a megabyte of rows is sorted as one batch, and a refusal then fails the query.
const LEAST_FOR_A_SORT: usize = 2 << 20;
/// A merge of spilled runs opens as many as it is allowed. Merges together get this part.
const MERGE_DIVISOR: usize = 2;

/// A GROUP BY is charged only after its tables have doubled, and copies them as it spills. So it
/// must leave this many times as much free as it holds.
const GROUPING_HEADROOM: usize = 3;

pub(super) const GROUPING: &str = "GroupedHashAggregateStream";
const SORT: &str = "ExternalSorter[";
const MERGE: &str = "ExternalSorterMerge[";
/// It cannot spill, and holds only the batches that the threads' sorts have just given it.
const MERGE_OF_THREADS: &str = "SortPreservingMerge";

/// How the names that DataFusion gives its steps start, and what users call those.
const STEPS: [(&str, &str); 10] = [
    (GROUPING, "a GROUP BY"),
    ("AggregateStream", "an aggregate"),
    ("ExternalSorter", "a sort"),
    (MERGE_OF_THREADS, "a sort"),
    ("TopK", "a sort with a LIMIT"),
    ("RepartitionExec", "an exchange between threads"),
    ("RecursiveQuery", "a recursive query"),
    ("HashJoin", "a join"),
    ("SMJStream", "a join"),
    ("ParquetSink", "COPY TO"),
];

pub(crate) struct Pool {
    limit: usize,
    /// Its caches count against the limit.
    storage: Storage,
    reserved: AtomicUsize,
    /// Counted by their merges, which outlive their buffers.
    sorts: AtomicUsize,
}

impl Pool {
    pub(crate) fn new(limit: usize, storage: Storage) -> Self {
        Self {
            limit,
            storage,
            reserved: AtomicUsize::new(0),
            sorts: AtomicUsize::new(0),
        }
    }

    fn beside_caches(&self) -> usize {
        self.limit.saturating_sub(self.storage.cached_bytes())
    }

    /// The most that all steps may hold together, for this one to be given more. `None` if it has
    /// had its share.
    fn ceiling(&self, reservation: &MemoryReservation, additional: usize) -> Option<usize> {
        let limit = self.beside_caches();
        let consumer = reservation.consumer();
        let mut little = (limit / LITTLE_DIVISOR).min(LITTLE_BYTES);
        if consumer.name().starts_with(SORT) {
            little = little.max(LEAST_FOR_A_SORT);
        }
        if reservation.size() < little {
            return Some(limit.saturating_add(OVERDRAFT));
        }
        let wanted = reservation.size().saturating_add(additional);
        let sorts = self.sorts.load(Relaxed).max(1);
        match consumer.name() {
            name if name.starts_with(SORT) && wanted > limit / SORT_DIVISOR / sorts => None,
            name if name.starts_with(MERGE) => {
                let share = (limit / MERGE_DIVISOR / sorts).max(limit / 8);
                (wanted <= share.max(2 * LITTLE_BYTES)).then_some(limit.saturating_add(OVERDRAFT))
            }
            name if name.starts_with(MERGE_OF_THREADS) => Some(limit.saturating_add(OVERDRAFT)),
            name if name.starts_with(GROUPING) && consumer.can_spill() => {
                limit.checked_sub(wanted.saturating_mul(GROUPING_HEADROOM))
            }
            _ if consumer.can_spill() => limit.checked_sub(wanted),
            _ => Some(limit),
        }
    }

    fn refusal(&self, reservation: &MemoryReservation, additional: usize) -> DataFusionError {
        let name = reservation.consumer().name();
        let known = STEPS.iter().find(|(start, _)| name.starts_with(start));
        let others = self.reserved().saturating_sub(reservation.size());
        resources_datafusion_err!(
            "{} needs {} or more, beside the {} that other steps and the caches hold, and the limit is {}",
            known.map_or(name, |(_, step)| step),
            human_readable_size(reservation.size().saturating_add(additional)),
            human_readable_size(others + self.storage.cached_bytes()),
            human_readable_size(self.limit)
        )
    }
}

impl MemoryPool for Pool {
    fn name(&self) -> &str {
        "lakelet"
    }

    fn register(&self, consumer: &MemoryConsumer) {
        (self.sorts).fetch_add(consumer.name().starts_with(MERGE).into(), Relaxed);
    }

    fn unregister(&self, consumer: &MemoryConsumer) {
        (self.sorts).fetch_sub(consumer.name().starts_with(MERGE).into(), Relaxed);
    }

    fn grow(&self, _: &MemoryReservation, additional: usize) {
        self.reserved.fetch_add(additional, Relaxed);
    }

    fn shrink(&self, _: &MemoryReservation, shrink: usize) {
        self.reserved.fetch_sub(shrink, Relaxed);
    }

    fn try_grow(&self, reservation: &MemoryReservation, additional: usize) -> Result<()> {
        let ceiling = self.ceiling(reservation, additional);
        let grown = |reserved: usize| {
            let total = reserved.checked_add(additional)?;
            (additional == 0 || total <= ceiling?).then_some(total)
        };
        match self.reserved.fetch_update(Relaxed, Relaxed, grown) {
            Ok(_) => Ok(()),
            Err(_) => Err(self.refusal(reservation, additional)),
        }
    }

    fn reserved(&self) -> usize {
        self.reserved.load(Relaxed)
    }

    fn memory_limit(&self) -> MemoryLimit {
        MemoryLimit::Finite(self.beside_caches())
    }
}

impl fmt::Display for Pool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} of {} bytes", self.reserved(), self.limit)
    }
}

impl fmt::Debug for Pool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use lakelet_core::memory::Memory;

    use super::*;

    const MIB: usize = 1 << 20;

    fn filled(reservation: MemoryReservation) -> MemoryReservation {
        while reservation.try_grow(MIB).is_ok() {}
        reservation
    }

    #[test]
    fn steps_that_can_spill_leave_room_for_one_that_cannot() -> lakelet_core::Result<()> {
        let pool = Arc::new(Pool::new(1024 * MIB, Storage::new(0)));
        let memory = Memory::new(pool, &std::env::temp_dir());
        let first = filled(memory.spillable("a join"));
        let second = filled(memory.spillable("a join"));
        let third = filled(memory.require("a window", 0)?);
        let sizes = [&first, &second, &third].map(|step| step.size() / MIB);
        assert_eq!(sizes, [512, 256, 256]);

        let late = filled(memory.spillable("a join"));
        assert_eq!(late.size(), LITTLE_BYTES);
        assert!(memory.require("a part of a file", OVERDRAFT).is_err());
        Ok(())
    }

    #[test]
    fn a_group_by_leaves_room_for_its_tables_to_double() {
        let pool: Arc<dyn MemoryPool> = Arc::new(Pool::new(1024 * MIB, Storage::new(0)));
        let grouping = MemoryConsumer::new(GROUPING).with_can_spill(true);
        assert_eq!(filled(grouping.register(&pool)).size(), 256 * MIB);
    }
}
