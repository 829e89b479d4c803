//! Cuts files into pieces of work, and deals them out.

use std::ops::Range;
use std::sync::Arc;

use datafusion::config::ConfigOptions;
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::FileGroup;

use super::DataFile;
use super::read_ahead::BYTES_AHEAD;

/// A thread that runs out of work takes pieces from the others, so a few for each keep all busy.
const PIECES_PER_THREAD: u64 = 4;

/// Reading ahead stops at the end of a bundle, so each holds several times what is read at once.
const BUNDLE_PIECES: usize = 128;
const BUNDLE_BYTES: u64 = 4 * BYTES_AHEAD;

/// Every thread opens a file at once, which is wasted where a few rows are all that is wanted.
const THREADS_FOR_SMALL_LIMIT: usize = 4;

/// Less work than this is not worth sharing. On one thread, the rows of a small table also come in
/// the same order every time.
const WORK_FOR_THREADS: u64 = 256 << 10;
/// Opening a file takes about as long as decoding this much.
const BYTES_PER_OPENING: u64 = 16 << 10;

/// No file is cut finer than this, whatever size its table claims for it.
const MAX_PIECES_PER_FILE: u64 = 1 << 14;

/// The rows that start in some bytes of a file.
#[derive(Clone, Debug)]
pub struct Piece {
    /// The file.
    pub file: Arc<DataFile>,
    /// The bytes.
    pub range: Range<u64>,
}

impl Piece {
    pub(super) fn size(&self) -> u64 {
        self.range.end - self.range.start
    }
}

/// What a thread takes from the queue at a time: one piece on local disk, or several to read ahead in.
#[derive(Debug)]
pub(super) struct Bundle(pub(super) Vec<Piece>);

/// One group for each thread that has work, in the order that the format gave. Each entry carries
/// its [`Bundle`] as an extension.
pub(super) fn file_groups(
    files: Vec<Arc<DataFile>>,
    limit: Option<usize>,
    config: &ConfigOptions,
) -> Vec<FileGroup> {
    let mut threads = config.execution.target_partitions.max(1);
    if limit.is_some_and(|rows| rows <= config.execution.batch_size) {
        threads = threads.min(THREADS_FOR_SMALL_LIMIT);
    }
    let work = total_size(&files).saturating_add(BYTES_PER_OPENING * files.len() as u64);
    if work < WORK_FOR_THREADS.min(config.optimizer.repartition_file_min_size as u64) {
        threads = 1;
    }
    into_groups(pieces_for(threads, files, config), threads)
}

/// Deals files out to several processes, each with exactly this many groups. Each gets a run of
/// neighbouring pieces, the same for every query, so that its caches are of use.
pub(super) fn shares(
    files: Vec<Arc<DataFile>>,
    processes: usize,
    threads: usize,
    config: &ConfigOptions,
) -> Vec<Vec<FileGroup>> {
    let total = u128::from(total_size(&files)).max(1);
    let mut shares = vec![Vec::new(); processes];
    let mut before = 0;
    for piece in pieces_for(processes * threads, files, config) {
        let middle = before + u128::from(piece.size() / 2);
        before += u128::from(piece.size());
        let process = (middle * processes as u128 / total) as usize;
        shares[process.min(processes - 1)].push(piece);
    }
    let groups = |pieces| {
        let mut groups = into_groups(pieces, threads);
        groups.resize_with(threads, FileGroup::default);
        groups
    };
    shares.into_iter().map(groups).collect()
}

pub(super) fn one_group(pieces: Vec<Piece>) -> FileGroup {
    into_groups(pieces, 1).pop().unwrap_or_default()
}

pub(super) fn pieces_in(group: &FileGroup) -> Vec<Piece> {
    let bundles = group
        .iter()
        .filter_map(PartitionedFile::extension::<Arc<Bundle>>);
    bundles.flat_map(|bundle| bundle.0.clone()).collect()
}

pub(super) fn total_size(files: &[Arc<DataFile>]) -> u64 {
    (files.iter()).fold(0, |total, file| total.saturating_add(file.size))
}

fn pieces_for(threads: usize, files: Vec<Arc<DataFile>>, config: &ConfigOptions) -> Vec<Piece> {
    let is_remote = files.iter().any(|file| file.location.is_remote());
    let share = total_size(&files)
        .div_ceil(threads as u64 * PIECES_PER_THREAD)
        .max(config.optimizer.repartition_file_min_size as u64);
    let may_cut = config.optimizer.repartition_file_scans && (is_remote || threads > 1);
    let most = if is_remote { BYTES_AHEAD / 2 } else { u64::MAX };
    let piece_size = if may_cut { share.min(most) } else { u64::MAX };
    Vec::from_iter(files.into_iter().flat_map(|file| cut(file, piece_size)))
}

pub(super) fn into_groups(pieces: Vec<Piece>, threads: usize) -> Vec<FileGroup> {
    let is_remote = pieces.iter().any(|piece| piece.file.location.is_remote());
    let longest = if is_remote { BUNDLE_PIECES } else { 1 };
    let most = pieces.len().div_ceil(threads).min(longest);
    let entries = Vec::from_iter(bundles(pieces, most).into_iter().map(entry));
    let groups = entries.chunks(entries.len().div_ceil(threads).max(1));
    groups.map(|group| FileGroup::new(group.to_vec())).collect()
}

fn cut(file: Arc<DataFile>, piece_size: u64) -> impl Iterator<Item = Piece> {
    let can_split = file.reader.can_split(&file);
    let most = if can_split { MAX_PIECES_PER_FILE } else { 1 };
    let count = file.size.div_ceil(piece_size.max(1)).clamp(1, most);
    let step = file.size.div_ceil(count).max(1);
    let starts = (0..file.size.max(1)).step_by(step as usize);
    starts.map(move |start| Piece {
        range: start..file.size.min(start.saturating_add(step)),
        file: Arc::clone(&file),
    })
}

fn bundles(pieces: Vec<Piece>, most: usize) -> Vec<Bundle> {
    let mut bundles = Vec::new();
    let mut bytes = 0_u64;
    for piece in pieces {
        let size = piece.size();
        match bundles.last_mut() {
            Some(Bundle(open)) if open.len() < most && bytes < BUNDLE_BYTES => {
                open.push(piece);
                bytes = bytes.saturating_add(size);
            }
            _ => {
                bundles.push(Bundle(vec![piece]));
                bytes = size;
            }
        }
    }
    bundles
}

/// EXPLAIN shows it under the name of its first piece.
fn entry(bundle: Bundle) -> PartitionedFile {
    let Piece { file, range } = &bundle.0[0];
    let mut entry = PartitionedFile::new("", file.size);
    entry.object_meta.location = file.location.path().clone();
    if *range != (0..file.size) {
        entry = entry.with_range(range.start as i64, range.end as i64);
    }
    entry.with_extension(Arc::new(bundle))
}
