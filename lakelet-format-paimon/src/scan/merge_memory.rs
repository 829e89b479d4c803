//! Keeps the merge of a split inside the memory limit.

use std::collections::HashMap;
use std::sync::Arc;

use lakelet_core::scan::FileType;
use lakelet_core::storage::{Location, Storage};
use lakelet_core::{Context, Result};
use paimon::spec::DataFileMeta;

use crate::error::cannot_read;
use crate::io;
use crate::io::small_groups::{DECODED_BYTES, LocalCopy, Original};

/// A merge may hold this part of the memory that is free, and never has to make do with less than
/// [`LEAST_ROOM`].
const ROOM_DIVISOR: usize = 4;
const LEAST_ROOM: usize = 16 << 20;

const FEWEST_ROWS_PER_RUN: usize = 64;

/// The library holds a batch of each sorted run. Together they should make about one.
pub(super) fn rows_per_run(files: &[DataFileMeta], batch_size: usize) -> usize {
    let runs = of_open_files(files.iter().map(|file| (file, 1)));
    (batch_size / runs.max(1)).max(FEWEST_ROWS_PER_RUN.min(batch_size))
}

/// The most that the files which are open together can have of something. Each file of level 0 is a
/// sorted run, and so is each higher level, whose files are read in turn.
fn of_open_files<'a>(amounts: impl Iterator<Item = (&'a DataFileMeta, usize)>) -> usize {
    let mut levels = HashMap::<i32, usize>::new();
    for (file, amount) in amounts {
        let total = levels.entry(file.level).or_default();
        *total = match file.level {
            0 => total.saturating_add(amount),
            _ => amount.max(*total),
        };
    }
    levels.into_values().fold(0, usize::saturating_add)
}

/// Copies of the files, by their positions, if the merge of the originals would not fit.
pub(super) async fn copies(
    storage: &Storage,
    metas: &[DataFileMeta],
    files: &[Location],
    unread: &[&str],
) -> Result<Vec<(usize, LocalCopy)>> {
    let room = (storage.memory().available() / ROOM_DIVISOR).max(LEAST_ROOM);
    let size_of = |meta: &DataFileMeta| meta.file_size.max(0) as usize;
    let at_a_guess = metas
        .iter()
        .map(|meta| (meta, size_of(meta) + DECODED_BYTES));
    if metas.len() < 2 || of_open_files(at_a_guess) <= room {
        return Ok(Vec::new());
    }
    let mut originals = Vec::new();
    for (position, (meta, file)) in metas.iter().zip(files).enumerate() {
        if io::file_type(file) == Some(FileType::Parquet) {
            let original = Original::open(storage, file, size_of(meta) as u64).await;
            originals.push((position, original.context(|| cannot_read(file))?));
        }
    }
    let groups = (originals.iter())
        .map(|(position, original)| (&metas[*position], original.largest_group(unread)));
    if of_open_files(groups) <= room {
        return Ok(Vec::new());
    }
    let spill = Arc::new(storage.memory().spill());
    let mut copies = Vec::new();
    for (position, original) in originals {
        if !original.has_small_groups() {
            let copy = original.copy(storage, &spill).await;
            copies.push((position, copy.context(|| cannot_read(&files[position]))?));
        }
    }
    Ok(copies)
}
