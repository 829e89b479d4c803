//! Keeps several pieces of a scan under way, so that a distant store is not waited for file by file.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::runtime::JoinSet;
use datafusion::error::Result;
use datafusion::physical_plan::stream::RecordBatchReceiverStreamBuilder;
use futures::StreamExt;
use futures::stream::BoxStream;

use crate::Error;
use crate::memory::Memory;
use crate::storage::MAX_REQUESTS;

/// A thread has at most this many bytes of pieces under way, or else two pieces.
pub(super) const BYTES_AHEAD: u64 = 64 << 20;

pub(super) type Batches = BoxStream<'static, Result<RecordBatch>>;

/// How many pieces one thread has under way. It grows by one with each that the query consumes, so a
/// query that stops early has opened few.
#[derive(Debug)]
pub(super) struct Window {
    size: AtomicUsize,
    largest: usize,
    memory: Memory,
}

impl Window {
    pub(super) fn new(threads: usize, has_limit: bool, memory: Memory) -> Self {
        Self {
            memory,
            size: AtomicUsize::new(if has_limit { 1 } else { 4 }),
            largest: (MAX_REQUESTS / threads.max(1)).max(4),
        }
    }

    /// The rows of all the pieces, in any order. Each comes with its size in bytes.
    ///
    /// A piece runs in its own task, and so waits only where it hands a batch over. Were it paused
    /// while it loads a footer, another scan that needs the same footer would wait for ever.
    pub(super) fn read(self: Arc<Self>, schema: SchemaRef, pieces: Vec<(u64, Batches)>) -> Batches {
        let mut output = RecordBatchReceiverStreamBuilder::new(schema, 1);
        let sender = output.tx();
        output.spawn(async move {
            let mut running = JoinSet::new();
            let mut bytes_running = 0_u64;
            let mut waiting = pieces.into_iter().peekable();
            loop {
                while let Some((bytes, mut batches)) = waiting.next_if(|(bytes, _)| {
                    self.has_room(running.len(), bytes_running.saturating_add(*bytes))
                }) {
                    let sender = sender.clone();
                    let bytes = bytes.min(BYTES_AHEAD);
                    bytes_running += bytes;
                    running.spawn(async move {
                        while let Some(batch) = batches.next().await {
                            let has_failed = batch.is_err();
                            if sender.send(batch).await.is_err() || has_failed {
                                break;
                            }
                        }
                        bytes
                    });
                }
                let Some(finished) = running.join_next().await else {
                    return Ok(());
                };
                bytes_running -= finished.map_err(Error::internal)?;
                self.size.fetch_add(1, Ordering::Relaxed);
            }
        });
        output.build().boxed()
    }

    fn has_room(&self, pieces: usize, bytes: u64) -> bool {
        pieces < self.size.load(Ordering::Relaxed).min(self.largest)
            && (pieces < 2 || bytes <= BYTES_AHEAD)
            && (pieces == 0 || self.memory.can_spare(bytes.min(BYTES_AHEAD) as usize))
    }
}
