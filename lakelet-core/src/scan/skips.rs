//! How much of a table a scan kept and skipped, for EXPLAIN ANALYZE.

use std::collections::HashSet;
use std::hash::{BuildHasher, Hash};
use std::sync::Arc;

use datafusion::physical_plan::metrics::{
    Count, ExecutionPlanMetricsSet, MetricBuilder, MetricValue,
};
use parking_lot::Mutex;

use super::DataFile;
use crate::storage::Traffic;

/// What was ruled out while a scan was planned. Clones add to the same counts.
#[derive(Clone, Debug, Default)]
pub struct Skipped {
    partitions: Count,
    files: Count,
    /// The hashes of those given to [`Skipped::add_partition`].
    seen: Arc<Mutex<HashSet<u64>>>,
}

impl Skipped {
    /// Counts partitions that a planner left out.
    pub fn add_partitions(&self, count: usize) {
        self.partitions.add(count);
    }

    /// Counts a partition once, however often it is met.
    pub fn add_partition(&self, identity: impl Hash) {
        let mut seen = self.seen.lock();
        let hash = seen.hasher().hash_one(identity);
        self.add_partitions(seen.insert(hash).into());
    }

    /// Counts files that a planner left out.
    pub fn add_files(&self, count: usize) {
        self.files.add(count);
    }

    /// The metrics that a scan of the `kept` files starts with.
    pub(super) fn metrics(self, kept: Extent, traffic: &Traffic) -> ExecutionPlanMetricsSet {
        let metrics = ExecutionPlanMetricsSet::new();
        let builder = || MetricBuilder::new(&metrics);
        let show = |name: &'static str, count: Count| {
            let name = name.into();
            builder().build(MetricValue::Count { name, count });
        };
        if kept.partitions + self.partitions.value() > 0 {
            let partitions_kept = builder().global_counter("partitions_kept");
            partitions_kept.add(kept.partitions);
            show("partitions_skipped", self.partitions);
        }
        builder().global_counter("files_kept").add(kept.files);
        show("files_skipped", self.files);
        show("requests", traffic.requests.clone());
        show("bytes_fetched", traffic.bytes.clone());
        metrics
    }
}

/// How much a file list holds.
#[derive(Clone, Copy)]
pub(super) struct Extent {
    pub(super) partitions: usize,
    pub(super) files: usize,
}

impl Extent {
    pub(super) fn of(files: &[Arc<DataFile>]) -> Self {
        let values = files.iter().map(|file| &file.constants);
        let partitions: HashSet<_> = values.filter(|values| !values.is_empty()).collect();
        Self {
            partitions: partitions.len(),
            files: files.len(),
        }
    }
}
