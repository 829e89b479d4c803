//! Holds rows on disk.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::ipc::reader::StreamReader;
use datafusion::arrow::ipc::writer::StreamWriter;
use parking_lot::Mutex;

use crate::{Error, Result};

/// One file without a name, which goes when it is closed. It is made on first use.
#[derive(Debug)]
pub struct Spill {
    folder: PathBuf,
    file: Mutex<Option<File>>,
}

/// Some batches that are kept for later.
#[derive(Clone, Debug)]
pub enum Piece {
    /// There was room for them.
    Memory(Vec<RecordBatch>),
    /// Where a [`Spill`] has them.
    Disk(Range<u64>),
}

impl Spill {
    pub(crate) fn new(folder: &Path) -> Self {
        Self {
            folder: folder.to_owned(),
            file: Mutex::default(),
        }
    }

    /// At least one batch.
    pub fn store(&self, batches: &[RecordBatch]) -> Result<Piece> {
        let first = batches.first().ok_or_else(|| Error::internal("no rows"))?;
        let mut writer = StreamWriter::try_new(Vec::new(), first.schema_ref())?;
        batches.iter().try_for_each(|batch| writer.write(batch))?;
        self.append(&writer.into_inner()?).map(Piece::Disk)
    }

    /// The batches of these pieces, in their order.
    pub fn load(&self, pieces: impl IntoIterator<Item = Piece>) -> Result<Vec<RecordBatch>> {
        let mut all = Vec::new();
        for piece in pieces {
            match piece {
                Piece::Memory(batches) => all.extend(batches),
                Piece::Disk(range) => {
                    for batch in StreamReader::try_new(self.read(range)?.as_slice(), None)? {
                        all.push(batch?);
                    }
                }
            }
        }
        Ok(all)
    }

    /// Puts bytes right after the last ones, and says where that is.
    pub fn append(&self, bytes: &[u8]) -> Result<Range<u64>> {
        self.with_file(|file| {
            let start = file.seek(SeekFrom::End(0))?;
            file.write_all(bytes)?;
            Ok(start..start + bytes.len() as u64)
        })
    }

    /// Bytes that were appended.
    pub fn read(&self, range: Range<u64>) -> Result<Vec<u8>> {
        let mut bytes = vec![0; (range.end - range.start) as usize];
        self.with_file(|file| {
            file.seek(SeekFrom::Start(range.start))?;
            file.read_exact(&mut bytes)
        })?;
        Ok(bytes)
    }

    fn with_file<T>(&self, work: impl FnOnce(&mut File) -> std::io::Result<T>) -> Result<T> {
        let outcome = match &mut *self.file.lock() {
            Some(file) => work(file),
            none => tempfile::tempfile_in(&self.folder).and_then(|new| work(none.insert(new))),
        };
        outcome.map_err(|error| Error::from(error).while_spilling(&self.folder))
    }
}
