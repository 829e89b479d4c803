//! Decodes one file on several threads.
//!
//! Where a row may hold line breaks, a range of bytes cannot tell where its first row starts. So one
//! task reads the file and cuts it between rows, which is cheap, and others decode the pieces.

use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::common::runtime::SpawnedTask;
use futures::{StreamExt, TryStreamExt, stream};
use lakelet_core::scan::{BatchStream, ReadRequest};
use lakelet_core::{Error, Result};

use super::faults::Faults;
use super::lines::{Block, Lines, MAX_LINE_BYTES};
use super::{Scan, TextReader, batches_of};

const PIECE_BYTES: usize = 1 << 20;

pub(super) trait RowEnds: Sync {
    /// How many lines stand above the rows.
    fn lines_above(&self) -> usize;

    /// Whether some whole lines end inside a row, given whether they start inside one.
    fn is_open_after(&self, lines: &[u8], is_open: bool) -> bool;

    /// Fails if the last piece of a file ends in what may be no row.
    fn check_end(&self, piece: &[u8]) -> Result<()>;
}

#[derive(Default)]
struct Piece {
    text: Vec<u8>,
    lines_before: usize,
    lines: usize,
}

struct Job {
    reader: TextReader,
    request: ReadRequest,
    file: String,
}

pub(super) fn rows(
    reader: TextReader,
    lines: Lines,
    request: ReadRequest,
    file: String,
) -> BatchStream {
    let job = Arc::new(Job {
        reader,
        request,
        file,
    });
    let at_once = 2 * tokio::runtime::Handle::current().metrics().num_workers();
    let cut = async |(job, mut lines, lines_before): (Arc<Job>, Lines, usize)| {
        let piece = job.cut(&mut lines, lines_before).await?;
        let (next, worker) = (piece.lines_before + piece.lines, Arc::clone(&job));
        Ok((piece.lines > 0).then(|| {
            let task = SpawnedTask::spawn(async move { worker.decode(&piece) });
            (
                async move { task.join_unwind().await.map_err(Error::internal)? },
                (job, lines, next),
            )
        }))
    };
    let decoded = stream::try_unfold((job, lines, 0), cut).try_buffered(at_once);
    decoded
        .map_ok(|batches| stream::iter(batches).map(Ok))
        .try_flatten()
        .boxed()
}

impl Job {
    async fn cut(&self, lines: &mut Lines, lines_before: usize) -> Result<Piece> {
        let mut piece = Piece {
            lines_before,
            text: Vec::with_capacity(PIECE_BYTES * 9 / 8),
            lines: 0,
        };
        let ends = self
            .reader
            .usual
            .syntax
            .row_ends()
            .ok_or_else(|| Error::internal("a file cannot be cut"))?;
        let mut is_open = false;
        // The decoder refuses a row that is too long.
        while piece.text.len()
            < if is_open {
                PIECE_BYTES + 2 * MAX_LINE_BYTES
            } else {
                PIECE_BYTES
            }
        {
            let above = ends.lines_above().saturating_sub(piece.lines_before);
            match lines.take(if above > 0 { above } else { usize::MAX }) {
                Some(block) if above > 0 => piece.lines_before += block.lines,
                Some(block) => {
                    is_open = ends.is_open_after(block.text, is_open);
                    piece.text.extend_from_slice(block.text);
                    piece.lines += block.lines;
                }
                None => {
                    if !lines.read_more().await? {
                        break;
                    }
                }
            }
        }
        if !lines.has_more().await? {
            ends.check_end(&piece.text)?;
        }
        Ok(piece)
    }

    fn decode(&self, piece: &Piece) -> Result<Vec<RecordBatch>> {
        let Self {
            reader,
            request,
            file,
        } = self;
        let mut decoder = Arc::clone(&reader.usual.syntax).decoder(Scan {
            fields: &reader.fields,
            wanted: &request.columns,
            starts_file: false,
            lines_before: piece.lines_before,
        })?;
        let mut faults = Faults::new(reader, &request.columns, file.clone());
        let block = Block {
            text: &piece.text,
            lines: piece.lines,
        };
        let rows = decoder.decode(block, &mut faults)? + decoder.end(&mut faults)?;
        let schema = Arc::new(reader.usual.schema.project(&request.columns)?);
        batches_of(decoder.as_mut(), &schema, rows, request.batch_size.max(1))
    }
}
