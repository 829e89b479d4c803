//! A task can be cancelled, and a timer can fire, only while a thread is back with the runtime.
//! DataFusion returns there once in 128 batches of a scan, however long each takes.

use std::time::{Duration, Instant};

use datafusion::arrow::array::RecordBatch;
use futures::{StreamExt, TryStreamExt, stream};

use super::Batches;

const TIME_SLICE: Duration = Duration::from_millis(20);

/// A join compares about this many pairs of rows in [`QUICK`].
const FEW_PAIRS: usize = 1 << 24;
const QUICK: Duration = Duration::from_millis(80);
const GROWTH: u32 = 4;

/// The same rows. It lets go of the input when that ends.
pub(super) fn yielding(batches: Batches) -> Batches {
    let next = async |(mut batches, mut since): (Batches, Instant)| {
        if since.elapsed() > TIME_SLICE {
            tokio::task::yield_now().await;
            since = Instant::now();
        }
        Some((batches.next().await?, (batches, since)))
    };
    let start = (batches, Instant::now());
    stream::unfold(start, next).fuse().boxed()
}

/// Cuts batches into slices.
pub(super) fn in_slices(batches: Batches, pace: impl Pace) -> Batches {
    let next =
        async |(mut batches, rest, mut pace): (Batches, Option<RecordBatch>, Box<dyn Pace>)| {
            let most = pace.next_length().max(1);
            let batch = match rest {
                Some(rest) => Some(rest),
                None => batches.try_next().await?,
            };
            pace.start();
            Ok(batch.map(|batch| {
                if batch.num_rows() <= most {
                    return (batch, (batches, None, pace));
                }
                let rest = batch.slice(most, batch.num_rows() - most);
                (batch.slice(0, most), (batches, Some(rest), pace))
            }))
        };
    let pace: Box<dyn Pace> = Box::new(pace);
    yielding(stream::try_unfold((batches, None, pace), next).boxed())
}

pub(super) trait Pace: Send + 'static {
    /// The most rows in the next slice. The last one has been dealt with.
    fn next_length(&mut self) -> usize;

    /// A slice is handed over.
    fn start(&mut self) {}
}

/// For the probing side of a join, each of whose rows may have to meet all the built ones.
pub(super) struct ProbePace {
    /// So few are quick even then.
    fewest: usize,
    length: usize,
    most: usize,
    started: Option<Instant>,
}

impl ProbePace {
    pub(super) fn new(built_rows: usize, batch_size: usize) -> Self {
        let fewest = (FEW_PAIRS / built_rows.max(1)).max(1);
        Self {
            fewest,
            length: fewest,
            most: fewest.max(2 * batch_size),
            started: None,
        }
    }
}

impl Pace for ProbePace {
    fn next_length(&mut self) -> usize {
        self.length = match self.started.map(|start| start.elapsed()) {
            Some(took) if took < QUICK => (self.length * GROWTH as usize).min(self.most),
            Some(took) if took > QUICK * GROWTH => (self.length / GROWTH as usize).max(self.fewest),
            _ => self.length,
        };
        self.length
    }

    fn start(&mut self) {
        self.started = Some(Instant::now());
    }
}
