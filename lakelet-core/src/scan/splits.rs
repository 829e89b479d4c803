//! Cuts files into pieces of work, and deals them out.

use std::sync::Arc;

use datafusion::config::ConfigOptions;
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::FileGroup;

use super::DataFile;

/// A thread that runs out of work takes pieces from the others, so a few for each keep all busy.
const PIECES_PER_THREAD: u64 = 4;

/// One group for each thread that has work. Each piece carries its [`DataFile`] as an extension.
pub(super) fn file_groups(files: Vec<Arc<DataFile>>, config: &ConfigOptions) -> Vec<FileGroup> {
    let threads = config.execution.target_partitions.max(1);
    let total = files
        .iter()
        .fold(0u64, |total, file| total.saturating_add(file.size));
    let piece_size = match threads > 1 && config.optimizer.repartition_file_scans {
        true => total
            .div_ceil(threads as u64 * PIECES_PER_THREAD)
            .max(config.optimizer.repartition_file_min_size as u64),
        false => u64::MAX,
    };

    let mut pieces = Vec::with_capacity(files.len());
    for file in files {
        let count = if file.reader.can_split(&file) {
            file.size.div_ceil(piece_size.max(1)).max(1)
        } else {
            1
        };
        let mut whole = PartitionedFile::new("", file.size);
        whole.object_meta.location = file.location.path().clone();
        let (step, whole) = (file.size.div_ceil(count), whole.with_extension(file));
        if count == 1 {
            pieces.push(whole);
        } else {
            let size = whole.object_meta.size;
            let piece = |start: u64| {
                whole
                    .clone()
                    .with_range(start as i64, size.min(start + step) as i64)
            };
            pieces.extend((0..size).step_by(step as usize).map(piece));
        }
    }
    FileGroup::new(pieces).split_files(threads)
}
