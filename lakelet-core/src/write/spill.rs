//! Holds rows on disk until their partition has enough for a row group.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::ipc::reader::StreamReader;
use datafusion::arrow::ipc::writer::StreamWriter;
use parking_lot::Mutex;

use crate::{Error, Result};

/// One file without a name, which goes when it is closed. It is made on first use.
pub(super) struct Spill {
    folder: PathBuf,
    file: Mutex<Option<File>>,
}

/// Some rows of one partition.
pub(super) enum Piece {
    Memory(Vec<RecordBatch>),
    Disk { start: u64, length: usize },
}

impl Spill {
    pub(super) fn new(folder: &Path) -> Self {
        Self {
            folder: folder.to_owned(),
            file: Mutex::default(),
        }
    }

    pub(super) fn store(&self, batches: &[RecordBatch]) -> Result<Piece> {
        let first = batches.first().ok_or_else(|| Error::internal("no rows"))?;
        let mut writer = StreamWriter::try_new(Vec::new(), first.schema_ref())?;
        batches.iter().try_for_each(|batch| writer.write(batch))?;
        let bytes = writer.into_inner()?;
        let start = self.with_file(|file| {
            let start = file.seek(SeekFrom::End(0))?;
            file.write_all(&bytes).map(|()| start)
        })?;
        let length = bytes.len();
        Ok(Piece::Disk { start, length })
    }

    pub(super) fn load(&self, pieces: Vec<Piece>) -> Result<Vec<RecordBatch>> {
        let mut all = Vec::new();
        for piece in pieces {
            match piece {
                Piece::Memory(batches) => all.extend(batches),
                Piece::Disk { start, length } => {
                    let mut bytes = vec![0; length];
                    self.with_file(|file| {
                        file.seek(SeekFrom::Start(start))?;
                        file.read_exact(&mut bytes)
                    })?;
                    for batch in StreamReader::try_new(bytes.as_slice(), None)? {
                        all.push(batch?);
                    }
                }
            }
        }
        Ok(all)
    }

    fn with_file<T>(&self, work: impl FnOnce(&mut File) -> std::io::Result<T>) -> Result<T> {
        let outcome = match &mut *self.file.lock() {
            Some(file) => work(file),
            none => tempfile::tempfile_in(&self.folder).and_then(|new| work(none.insert(new))),
        };
        outcome.map_err(|error| Error::from(error).while_spilling(&self.folder))
    }
}
