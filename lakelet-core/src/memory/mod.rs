//! Charges what is large to the engine's one pool, and holds on disk what does not fit there.

mod batches;
mod spill;

use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use datafusion::common::resources_datafusion_err;
use datafusion::execution::memory_pool::{
    MemoryConsumer, MemoryLimit, MemoryPool, MemoryReservation, UnboundedMemoryPool,
};

pub use self::batches::{compacted, rows_per_batch, used_bytes};
pub use self::spill::{Piece, Spill};
use crate::{Error, Result};

/// A pool, and the folder to spill to. Cheap to clone. The default has no limit.
///
/// Each `step` is what an error calls the one that asks, as in "a join".
#[derive(Clone, Debug)]
pub struct Memory {
    pool: Arc<dyn MemoryPool>,
    spill_dir: Arc<Path>,
}

impl Default for Memory {
    fn default() -> Self {
        let pool = Arc::new(UnboundedMemoryPool::default());
        Self::new(pool, &std::env::temp_dir())
    }
}

impl Memory {
    /// From its parts.
    pub fn new(pool: Arc<dyn MemoryPool>, spill_dir: &Path) -> Self {
        let spill_dir = spill_dir.into();
        Self { pool, spill_dir }
    }

    /// Bytes that a step cannot do without. They are given back when the result is dropped.
    pub fn require(&self, step: &str, bytes: usize) -> Result<MemoryReservation> {
        let reservation = MemoryConsumer::new(step).register(&self.pool);
        reservation.try_grow(bytes)?;
        Ok(reservation)
    }

    /// An empty reservation for a step that spills when it is refused more, which is well before
    /// the pool is full.
    pub fn spillable(&self, step: &str) -> MemoryReservation {
        let consumer = MemoryConsumer::new(step).with_can_spill(true);
        consumer.register(&self.pool)
    }

    /// Whether there is room for what only saves time, such as reading ahead.
    pub fn can_spare(&self, bytes: usize) -> bool {
        self.pool.reserved().saturating_add(bytes) <= self.limit() / 2
    }

    /// How many bytes no one holds.
    pub fn available(&self) -> usize {
        self.limit().saturating_sub(self.pool.reserved())
    }

    /// How many bytes queries may hold together.
    pub fn limit(&self) -> usize {
        match self.pool.memory_limit() {
            MemoryLimit::Finite(bytes) => bytes,
            _ => usize::MAX,
        }
    }

    /// Where the files go that hold what does not fit.
    pub fn spill_dir(&self) -> &Path {
        &self.spill_dir
    }

    /// A new file for what does not fit.
    pub fn spill(&self) -> Spill {
        Spill::new(&self.spill_dir)
    }
}

/// The same bytes. Their part of the reservation lasts for as long as any slice of them does.
pub fn charged(bytes: Bytes, reservation: &MemoryReservation) -> Bytes {
    struct Charged {
        bytes: Bytes,
        _reservation: MemoryReservation,
    }
    impl AsRef<[u8]> for Charged {
        fn as_ref(&self) -> &[u8] {
            &self.bytes
        }
    }
    let _reservation = reservation.split(bytes.len().min(reservation.size()));
    Bytes::from_owner(Charged {
        bytes,
        _reservation,
    })
}

/// For a step that has not asked the pool, since it cannot know how much it would need.
pub fn too_large(step: &str) -> Error {
    resources_datafusion_err!("{step} needs more than is free").into()
}
