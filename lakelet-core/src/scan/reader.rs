//! What the shared scan asks of the decoder of a file type.

use std::fmt::Debug;
use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::array::{ArrayRef, Int64Array};
use datafusion::arrow::array::{BooleanBufferBuilder, RecordBatch};
use datafusion::arrow::buffer::BooleanBuffer;
use datafusion::arrow::compute::filter_record_batch;
use datafusion::arrow::datatypes::{Fields, SchemaRef};
use datafusion::config::ConfigOptions;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use futures::stream::BoxStream;
use roaring::RoaringTreemap;

use super::parquet::ParquetReader;
use super::{ColumnBounds, DataFile};
use crate::Result;
use crate::arrays::{batch_of, with_column};
use crate::context::Notices;
use crate::storage::Storage;

/// Rows, a batch at a time.
pub type BatchStream = BoxStream<'static, Result<RecordBatch>>;

/// The file types that several table formats share.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum FileType {
    /// Apache Parquet.
    Parquet,
    /// Apache ORC.
    Orc,
    /// Apache Avro container files.
    Avro,
}

impl FileType {
    /// The reader for this type, or an error if the build has none.
    pub fn reader(self) -> Result<Arc<dyn FileReader>> {
        match self {
            Self::Parquet => Ok(Arc::new(ParquetReader)),
            #[cfg(feature = "orc")]
            Self::Orc => Ok(Arc::new(super::orc::OrcReader)),
            #[cfg(not(feature = "orc"))]
            Self::Orc => Err(left_out("ORC", "orc")),
            #[cfg(feature = "avro")]
            Self::Avro => Ok(Arc::new(super::avro::AvroReader)),
            #[cfg(not(feature = "avro"))]
            Self::Avro => Err(left_out("Avro", "avro")),
        }
    }

    /// The type that a reader is for, if it is one of these.
    pub fn of(reader: &dyn FileReader) -> Option<Self> {
        Self::of_recipe(&reader.recipe()?)
    }

    pub(super) fn recipe(self) -> Option<ReaderRecipe> {
        Some(ReaderRecipe::new("", format!("{self:?}")))
    }

    pub(crate) fn of_recipe(recipe: &ReaderRecipe) -> Option<Self> {
        let mut all = [Self::Parquet, Self::Orc, Self::Avro].into_iter();
        all.find(|file_type| file_type.recipe().as_ref() == Some(recipe))
    }
}

/// How another process makes the same [`FileReader`]. It crosses a network, and holds no secret.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ReaderRecipe {
    /// The plugin whose [`reader_from`](crate::format::TableFormat::reader_from) is given it.
    pub format: String,
    /// Whatever that needs.
    pub text: String,
    /// Any columns that it needs as well.
    pub columns: Fields,
    /// Set by the worker: what its reader adds here reaches the user.
    pub notices: Notices,
}

impl PartialEq for ReaderRecipe {
    fn eq(&self, other: &Self) -> bool {
        self.format == other.format && self.text == other.text && self.columns == other.columns
    }
}

impl Eq for ReaderRecipe {}

impl ReaderRecipe {
    /// A recipe without columns.
    pub fn new(format: impl Into<String>, text: impl Into<String>) -> Self {
        Self {
            format: format.into(),
            text: text.into(),
            columns: Fields::empty(),
            notices: Notices::default(),
        }
    }
}

#[cfg(not(all(feature = "avro", feature = "orc")))]
pub(crate) fn left_out(file_type: &str, feature: &str) -> crate::Error {
    crate::Error::unsupported(format!(
        "it has {file_type} files, and this build has no `{feature}` feature"
    ))
    .with_help(format!("use a build with the `{feature}` feature"))
}

/// Decodes one type of file. It knows nothing of tables, and its errors need not name the file.
#[async_trait]
pub trait FileReader: Debug + Send + Sync {
    /// Whether ranges of this file can be read apart.
    fn can_split(&self, _file: &DataFile) -> bool {
        true
    }

    /// Whether it heeds [`ReadRequest::with_positions`]. If not, a statement that changes rows reads
    /// the whole file, which must give them in the same order each time.
    fn gives_positions(&self) -> bool {
        false
    }

    /// Whether it gives rows of other files than the one that it is asked for.
    fn merges_files(&self) -> bool {
        false
    }

    /// How a worker makes this reader. Without one, a query that needs it runs on the server alone.
    fn recipe(&self) -> Option<ReaderRecipe> {
        None
    }

    /// Reads just enough to know the file's schema. It runs for each range, so cache what it reads.
    async fn open(&self, file: &Arc<DataFile>, storage: &Storage) -> Result<Box<dyn OpenFile>>;
}

/// A file whose schema is known.
#[async_trait]
pub trait OpenFile: Send {
    /// The columns as stored, with any field ids under `PARQUET:field_id`. Plans use `Utf8View` for
    /// string columns, so giving that saves a cast.
    fn schema(&self) -> SchemaRef;

    /// Exactly how many rows it stores, if that is known by now.
    fn rows(&self) -> Option<u64> {
        None
    }

    /// What is known by now of one of its columns.
    fn bounds(&self, _column: usize) -> ColumnBounds {
        ColumnBounds::default()
    }

    /// Whether it may give other dates or times for a column than it stores, by its writer's marks.
    fn may_move_times(&self, _column: usize) -> bool {
        true
    }

    /// Its rows. With no columns asked for, batches still carry their row count.
    async fn read(self: Box<Self>, request: ReadRequest) -> Result<BatchStream>;
}

/// Which part of a file to read.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ReadRequest {
    /// Positions in [`OpenFile::schema`], ascending.
    pub columns: Vec<usize>,
    /// Read the row groups, blocks or lines that start in these bytes, so that ranges which cover
    /// the file give each row once.
    pub range: Range<u64>,
    /// Over [`OpenFile::schema`]. Rows that fail it may be left out, but need not be.
    pub predicate: Option<Arc<dyn PhysicalExpr>>,
    /// Positions of rows that must be left out, counted from the start of the file.
    pub deleted: Option<Arc<RoaringTreemap>>,
    /// Whether to add a last column of `Int64`, with each row's position in the file.
    pub with_positions: bool,
    /// The most rows in a batch.
    pub batch_size: usize,
    /// The query has a LIMIT, so reading ahead may be wasted.
    pub(super) stops_early: bool,
    pub(super) config: Arc<ConfigOptions>,
    pub(super) metrics: ExecutionPlanMetricsSet,
    pub(super) partition: usize,
}

impl ReadRequest {
    /// These columns of a whole file, with default settings.
    pub fn new(columns: Vec<usize>) -> Self {
        let config = Arc::new(ConfigOptions::default());
        Self {
            columns,
            range: 0..u64::MAX,
            predicate: None,
            deleted: None,
            with_positions: false,
            batch_size: config.execution.batch_size,
            stops_early: false,
            config,
            metrics: ExecutionPlanMetricsSet::new(),
            partition: 0,
        }
    }

    /// A bit for each of `rows`, set unless it is deleted. `None` if none is.
    pub(super) fn live_rows(&self, rows: Range<u64>) -> Option<BooleanBuffer> {
        let mut deleted = self.deleted.as_deref()?.iter();
        deleted.advance_to(rows.start);
        let mut deleted = deleted.take_while(|row| *row < rows.end).peekable();
        deleted.peek()?;
        let length = (rows.end - rows.start) as usize;
        let mut live = BooleanBufferBuilder::new(length);
        live.append_n(length, true);
        deleted.for_each(|row| live.set_bit((row - rows.start) as usize, false));
        Some(live.finish())
    }

    /// A batch of the `rows` rows from position `first` on, less those that are deleted.
    pub(super) fn live_batch(
        &self,
        schema: &SchemaRef,
        columns: Vec<ArrayRef>,
        first: u64,
        rows: usize,
    ) -> Result<RecordBatch> {
        let mut batch = batch_of(schema, columns, rows)?;
        if self.with_positions {
            let positions = (first..first + rows as u64).map(u64::cast_signed);
            batch = with_positions(&batch, positions.collect())?;
        }
        Ok(match self.live_rows(first..first + rows as u64) {
            Some(live) => filter_record_batch(&batch, &live.into())?,
            None => batch,
        })
    }
}

/// See [`ReadRequest::with_positions`].
pub(super) fn with_positions(rows: &RecordBatch, positions: Vec<i64>) -> Result<RecordBatch> {
    with_column(rows, "position", Arc::new(Int64Array::from(positions)))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn the_live_rows_are_exactly_those_not_deleted(
            deleted in prop::collection::btree_set(0..60u64, 0..40),
            start in 0..60u64,
            length in 0..30u64,
        ) {
            let mut request = ReadRequest::new(Vec::new());
            request.deleted = Some(Arc::new(deleted.iter().collect()));
            let bits = request.live_rows(start..start + length);
            let is_live = |row: &u64| bits.as_ref().is_none_or(|bits| bits.value((row - start) as usize));
            let live = (start..start + length).filter(is_live);
            prop_assert!(live.eq((start..start + length).filter(|row| !deleted.contains(row))));
        }
    }
}
