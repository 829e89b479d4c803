//! Gives each row of a scan an address: its file's number, and its position in that file.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use datafusion::arrow::datatypes::{DataType, Field, Schema};
use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;

use super::counted::CountedReader;
use super::cover::Cover;
use super::deletes::CONCURRENT_LOADS;
use super::{ColumnMapping, ColumnSource, DataFile};
use crate::storage::Location;
use crate::{Error, ErrorKind, Result};

/// The low bits of an address are the position.
pub(crate) const POSITION_BITS: u32 = 40;
pub(super) const MAX_FILES: usize = 1 << (i64::BITS - 1 - POSITION_BITS);

/// The files that the scans of one statement's target have planned.
#[derive(Debug)]
pub(crate) struct Addresses {
    /// Where files store a row's id and its version, if the table tracks rows.
    lineage: Vec<ColumnSource>,
    pub(crate) cover: OnceLock<Cover>,
    known: Mutex<Known>,
}

#[derive(Debug, Default)]
struct Known {
    files: Vec<NumberedFile>,
    /// A scan may be planned more than once.
    numbers: HashMap<(Location, String), usize>,
}

#[derive(Clone, Debug)]
pub(crate) struct NumberedFile {
    /// As its format planned it.
    pub(crate) file: Arc<DataFile>,
    pub(crate) coverage: Coverage,
}

/// What the file list alone says of a DELETE and a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Coverage {
    /// Its rows must be tested.
    Open,
    /// All of its rows go, and there are so many.
    Whole(u64),
    /// All of its rows go, and only a read could count them.
    Uncounted,
}

impl Addresses {
    pub(crate) fn new(lineage: Vec<ColumnSource>) -> Self {
        Self {
            lineage,
            cover: OnceLock::new(),
            known: Mutex::default(),
        }
    }

    /// The table's columns, then any lineage, and then the address.
    pub(super) fn extend(&self, table: &Schema) -> Schema {
        let hidden = |name| Arc::new(Field::new(name, DataType::Int64, true));
        let lineage = ["$row_id", "$row_version"]
            .into_iter()
            .take(self.lineage.len());
        let more = lineage.chain(["$address"]).map(hidden);
        Schema::new(Vec::from_iter(table.fields().iter().cloned().chain(more)))
    }

    /// The files that must be read, each made ready to give the hidden columns.
    pub(super) async fn enrol(
        &self,
        files: Vec<Arc<DataFile>>,
        table: &Schema,
    ) -> Result<Vec<Arc<DataFile>>> {
        let coverages = self.coverages(&files, table).await?;
        let reads_uncounted = self.cover.get().is_none_or(|cover| cover.counts_rows);
        let mut mappings = HashMap::new();
        let mut to_read = Vec::new();
        for (file, coverage) in files.iter().zip(coverages) {
            let number = self.number(file, coverage)?;
            if coverage == Coverage::Open || (coverage == Coverage::Uncounted && reads_uncounted) {
                let mut file = DataFile::clone(file);
                let mapping = mappings.entry(Arc::as_ptr(&file.mapping).addr());
                file.mapping = Arc::clone(mapping.or_insert_with(|| self.mapping(&file.mapping)));
                file.address = Some((table.fields().len() - 1, (number as i64) << POSITION_BITS));
                if !file.reader.gives_positions() {
                    file.reader = Arc::new(CountedReader(file.reader));
                }
                to_read.push(Arc::new(file));
            }
        }
        Ok(to_read)
    }

    /// By number.
    pub(crate) fn with_files<T>(&self, work: impl FnOnce(&[NumberedFile]) -> T) -> T {
        work(&self.known.lock().files)
    }

    fn mapping(&self, own: &ColumnMapping) -> Arc<ColumnMapping> {
        let columns = own.columns.iter().chain(&self.lineage).cloned();
        Arc::new(ColumnMapping::new(own.match_by, columns.collect()))
    }

    fn number(&self, file: &Arc<DataFile>, coverage: Coverage) -> Result<usize> {
        let Known { files, numbers } = &mut *self.known.lock();
        let key = (file.location.clone(), file.identity());
        let number = *numbers.entry(key).or_insert(files.len());
        if number == MAX_FILES {
            let problem =
                format!("a statement cannot change rows among more than {MAX_FILES} files");
            return Err(Error::new(ErrorKind::LimitExceeded, problem));
        }
        if number == files.len() {
            let file = Arc::clone(file);
            files.push(NumberedFile { file, coverage });
        }
        Ok(number)
    }

    async fn coverages(&self, files: &[Arc<DataFile>], table: &Schema) -> Result<Vec<Coverage>> {
        let open = vec![Coverage::Open; files.len()];
        let Some(cover) = self.cover.get() else {
            return Ok(open);
        };
        let each = Vec::from_iter(files.iter().map(|file| coverage(cover, file, table)));
        let found: Vec<_> = stream::iter(each)
            .buffered(CONCURRENT_LOADS)
            .try_collect()
            .await?;
        let is_whole = |coverage: &Coverage| matches!(coverage, Coverage::Whole(_));
        if cover.is_all_or_none && !found.iter().all(is_whole) {
            return Ok(open);
        }
        Ok(found)
    }
}

async fn coverage(cover: &Cover, file: &DataFile, table: &Schema) -> Result<Coverage> {
    if !cover.takes_all_of(file, table) {
        return Ok(Coverage::Open);
    }
    let deleted = file.deleted().await?;
    let gone = deleted.positions.map_or(0, |positions| positions.len());
    let live = file.rows.filter(|_| deleted.keys.is_empty());
    Ok(live.map_or(Coverage::Uncounted, |rows| {
        Coverage::Whole(rows.saturating_sub(gone))
    }))
}
