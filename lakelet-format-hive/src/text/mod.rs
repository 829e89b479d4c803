//! Files with a row on each line: Hive's delimited text, CSV and JSON.
//!
//! `chunks` fetches and decompresses a file, and `lines` cuts that into blocks of whole lines. Each
//! [`TextKind`] has a [`RowDecoder`], which finds the values in a block and hands them to `columns`.
//! A value that does not parse is NULL, as in Hive, and `faults` tells the user so.
//! `strict` has the decoders that refuse it instead, and `encoder` goes the other way.

mod chunks;
mod columns;
mod csv;
mod delimited;
mod encoder;
mod encoding;
mod faults;
mod framing;
pub mod in_memory;
mod json;
mod lines;
mod nesting;
mod pieces;
mod recipe;
mod settings;
mod spark_options;
mod strict;
mod strides;
mod times;
mod values;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fmt::Debug;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions};
use datafusion::arrow::datatypes::{Field, Fields, Schema, SchemaRef};
use futures::{StreamExt, TryStreamExt, stream};
use lakelet_core::Result;
use lakelet_core::format::Notices;
use lakelet_core::scan::{BatchStream, DataFile, FileReader, OpenFile, ReadRequest, ReaderRecipe};
use lakelet_core::storage::Storage;

use self::chunks::Chunks;
pub(crate) use self::columns::plain_column;
pub(crate) use self::encoder::TextEncoder;
use self::faults::Faults;
use self::framing::Framing;
use self::lines::{Block, Lines};
use self::recipe::Recipe;
pub(crate) use self::settings::Settings;
pub(crate) use self::spark_options::check as check_spark_options;
pub(crate) use self::strict::{STRICT, inspect, make_strict};

/// A batch ends early at this many bytes of text, so that long lines do not make it huge.
const MAX_BATCH_BYTES: usize = 16 << 20;

/// Whose rules turn lines into rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Deserialize, serde::Serialize)]
#[non_exhaustive]
pub enum TextKind {
    /// LazySimpleSerDe.
    Delimited,
    /// OpenCSVSerde.
    OpenCsv,
    /// HCatalog's JsonSerDe.
    HCatalogJson,
    /// The JsonSerDe of Hive 3 and later, which differs in keeping binary values in base64.
    HiveJson,
    /// The OpenX JsonSerDe.
    OpenXJson,
    /// Spark's `csv` source.
    SparkCsv,
    /// Spark's `json` source.
    SparkJson,
    /// Spark's `text` source, where each line is one string.
    SparkText,
}

/// What one decoder is to read.
#[derive(Clone, Copy)]
struct Scan<'a> {
    fields: &'a Fields,
    /// Positions among the fields.
    wanted: &'a [usize],
    /// Whether its range is the first of its file.
    starts_file: bool,
    /// If it is given one of the `pieces` of a file: how many lines come before.
    lines_before: usize,
}

/// A [`TextKind`] with a table's settings.
trait Syntax: Debug + Send + Sync {
    fn decoder(self: Arc<Self>, scan: Scan<'_>) -> Result<Box<dyn RowDecoder>>;

    /// Whether a file of this size can be decoded from any line on.
    fn can_split(&self, _size: u64) -> bool {
        true
    }

    /// If a decoder can start at any row: what finds those.
    fn row_ends(&self) -> Option<&dyn pieces::RowEnds> {
        None
    }
}

trait RowDecoder: Send {
    /// Adds the rows of some lines to its columns, and counts them.
    fn decode(&mut self, block: Block<'_>, faults: &mut Faults) -> Result<usize>;

    /// As `decode`, for any rows that only the end of the text completes.
    fn end(&mut self, _faults: &mut Faults) -> Result<usize> {
        Ok(0)
    }

    /// Takes the rows so far.
    fn take_columns(&mut self) -> Result<Vec<ArrayRef>>;
}

#[derive(Clone, Debug)]
pub(crate) struct TextReader {
    /// As declared.
    fields: Fields,
    /// By the rules of the table's SerDe, or of Spark's source.
    usual: Reading,
    /// In a strict table, for the files whose names do not end as those of inserted files do.
    strict: Option<(&'static str, Reading)>,
    /// Set if a fault is an error rather than a notice.
    why_faults_are_fatal: Option<&'static str>,
    notices: Notices,
    recipe: Arc<Recipe>,
}

/// One way to turn a file into rows.
#[derive(Clone, Debug)]
struct Reading {
    /// As decoded, which is with string views.
    schema: SchemaRef,
    framing: Framing,
    syntax: Arc<dyn Syntax>,
}

impl Reading {
    fn new(fields: &Fields, framing: Framing, syntax: Arc<dyn Syntax>) -> Result<Self> {
        let mut decoder = Arc::clone(&syntax).decoder(Scan {
            fields,
            wanted: &Vec::from_iter(0..fields.len()),
            starts_file: true,
            lines_before: 0,
        })?;
        let decoded = (fields.iter().zip(decoder.take_columns()?))
            .map(|(field, empty)| Field::new(field.name(), empty.data_type().clone(), true));
        Ok(Self {
            schema: Arc::new(Schema::new(Fields::from_iter(decoded))),
            framing,
            syntax,
        })
    }
}

impl TextReader {
    pub(crate) fn new(
        kind: TextKind,
        fields: Fields,
        settings: Settings<'_, '_>,
        notices: &Notices,
    ) -> Result<Self> {
        use TextKind::*;
        let asked = RefCell::new(BTreeMap::new());
        let noting = |key: &str| {
            let value = settings.get(key)?;
            asked.borrow_mut().insert(key.to_owned(), value.to_owned());
            Some(value)
        };
        let settings = Settings(&noting);
        let mut syntax: Arc<dyn Syntax> = match kind {
            Delimited => Arc::new(delimited::Dialect::new(settings)?),
            SparkText => Arc::new(delimited::Dialect::whole_lines()),
            OpenCsv => Arc::new(csv::OpenCsv::new(settings)?),
            SparkCsv => Arc::new(csv::SparkCsv::new(settings)?),
            HCatalogJson | HiveJson | OpenXJson | SparkJson => {
                Arc::new(json::Rules::new(kind, &fields, settings)?)
            }
        };
        let (mut framing, mut why_faults_are_fatal) = match kind {
            SparkCsv | SparkJson | SparkText => (
                Framing::of_spark(settings)?,
                settings.is("mode", "failfast").then_some("mode=FAILFAST"),
            ),
            _ => (Framing::of_hive(settings)?, None),
        };
        let mut strict = None;
        if settings.get(strict::INFERRED).is_some() {
            (syntax, framing) = (strict::syntax(kind, settings)?, framing.of_saved_files());
        } else if let Some(extension) = strict::own_extension(kind, settings) {
            let syntax = strict::syntax(kind, settings)?;
            let reading = Reading::new(&fields, framing.of_saved_files(), syntax)?;
            strict = Some((extension, reading));
            why_faults_are_fatal = Some("its table is strict");
        }
        Ok(Self {
            usual: Reading::new(&fields, framing, syntax)?,
            fields,
            strict,
            why_faults_are_fatal,
            notices: notices.clone(),
            recipe: Arc::new(Recipe {
                kind,
                settings: asked.take(),
            }),
        })
    }

    fn reading_of(&self, name: &str) -> &Reading {
        match &self.strict {
            Some((extension, strict)) if !strict::is_inserted(name, extension) => strict,
            _ => &self.usual,
        }
    }

    /// The rows in the chunks of a range of the file that notices call `name`.
    fn rows(&self, chunks: Chunks, request: &ReadRequest, name: String) -> Result<BatchStream> {
        let reading = self.reading_of(&name);
        let scan = Scan {
            fields: &self.fields,
            wanted: &request.columns,
            starts_file: request.range.start == 0,
            lines_before: 0,
        };
        let lines = Lines::new(chunks, &request.range, reading.framing);
        if reading.syntax.row_ends().is_some() {
            return Ok(pieces::rows(self.clone(), lines, request.clone(), name));
        }
        let batches = Batches {
            lines,
            decoder: Arc::clone(&reading.syntax).decoder(scan)?,
            faults: Faults::new(self, &request.columns, name),
            schema: Arc::new(reading.schema.project(&request.columns)?),
            batch_size: request.batch_size.max(1),
        };
        let next = async |mut batches: Batches| {
            let next = batches.next().await?;
            Result::<_>::Ok(next.map(|next| (stream::iter(next).map(Ok), batches)))
        };
        Ok(stream::try_unfold(batches, next).try_flatten().boxed())
    }
}

#[async_trait]
impl FileReader for TextReader {
    fn recipe(&self) -> Option<ReaderRecipe> {
        self.recipe.with_columns(&self.fields)
    }

    fn can_split(&self, file: &DataFile) -> bool {
        let reading = self.reading_of(file.location.file_name());
        reading.framing.can_split()
            && reading.syntax.can_split(file.size)
            && !chunks::is_compressed(&file.location)
    }

    async fn open(&self, file: &Arc<DataFile>, storage: &Storage) -> Result<Box<dyn OpenFile>> {
        Ok(Box::new(TextFile {
            reader: self.clone(),
            file: Arc::clone(file),
            storage: storage.clone(),
        }))
    }
}

struct TextFile {
    reader: TextReader,
    file: Arc<DataFile>,
    storage: Storage,
}

#[async_trait]
impl OpenFile for TextFile {
    fn schema(&self) -> SchemaRef {
        let reading = self.reader.reading_of(self.file.location.file_name());
        Arc::clone(&reading.schema)
    }

    async fn read(self: Box<Self>, request: ReadRequest) -> Result<BatchStream> {
        let chunks = chunks::of_range(
            &self.storage,
            &self.file.location,
            self.file.size,
            &request.range,
        )?;
        (self.reader).rows(chunks, &request, self.file.location.to_string())
    }
}

struct Batches {
    lines: Lines,
    decoder: Box<dyn RowDecoder>,
    faults: Faults,
    schema: SchemaRef,
    batch_size: usize,
}

impl Batches {
    /// Usually one batch; more where one line of JSON holds many rows.
    async fn next(&mut self) -> Result<Option<Vec<RecordBatch>>> {
        let mut rows = 0;
        let mut bytes = 0;
        while rows < self.batch_size && (bytes < MAX_BATCH_BYTES || rows == 0) {
            if let Some(block) = self.lines.take(self.batch_size - rows) {
                bytes += block.text.len();
                rows += self.decoder.decode(block, &mut self.faults)?;
            } else if !self.lines.read_more().await? {
                rows += self.decoder.end(&mut self.faults)?;
                break;
            }
        }
        self.faults.report()?;
        if rows == 0 {
            return Ok(None);
        }
        batches_of(self.decoder.as_mut(), &self.schema, rows, self.batch_size).map(Some)
    }
}

/// Takes a decoder's rows so far.
fn batches_of(
    decoder: &mut dyn RowDecoder,
    schema: &SchemaRef,
    rows: usize,
    batch_size: usize,
) -> Result<Vec<RecordBatch>> {
    let all = RecordBatch::try_new_with_options(
        Arc::clone(schema),
        decoder.take_columns()?,
        &RecordBatchOptions::new().with_row_count(Some(rows)),
    )?;
    let batch = |first: usize| all.slice(first, batch_size.min(rows - first));
    Ok((0..rows).step_by(batch_size).map(batch).collect())
}

#[cfg(test)]
mod tests {
    use datafusion::arrow::array::AsArray;
    use datafusion::arrow::datatypes::DataType;
    use lakelet_core::scan::{ColumnMapping, MatchBy};
    use lakelet_core::storage::Location;
    use proptest::prelude::*;

    use super::*;

    /// The one string column of a file, read in the ranges between some offsets.
    async fn read_in_ranges(text: &str, mut cuts: Vec<u64>) -> Vec<String> {
        let scratch = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(scratch.path(), text).unwrap();
        let fields = Fields::from(vec![Field::new("s", DataType::Utf8, true)]);
        let settings = Settings(&|_| None);
        let notices = Notices::default();
        let reader = TextReader::new(TextKind::Delimited, fields.clone(), settings, &notices);
        let reader = Arc::new(reader.unwrap());
        let location = Location::parse(scratch.path().to_str().unwrap()).unwrap();
        let mapping = Arc::new(ColumnMapping::of_fields(MatchBy::Position, &fields));
        let file = DataFile::new(location, text.len() as u64, reader.clone(), mapping);
        let file = Arc::new(file);

        cuts.retain(|cut| *cut < file.size);
        cuts.extend([0, u64::MAX]);
        cuts.sort_unstable();
        cuts.dedup();
        let storage = Storage::new(0);
        let mut rows = Vec::new();
        for range in cuts.windows(2) {
            let mut request = ReadRequest::new(vec![0]);
            request.range = range[0]..range[1];
            request.batch_size = 2;
            let opened = reader.open(&file, &storage).await.unwrap();
            let batches = opened.read(request).await.unwrap();
            for batch in batches.try_collect::<Vec<_>>().await.unwrap() {
                let values = batch.column(0).as_string_view();
                rows.extend(values.iter().map(|value| value.unwrap().to_owned()));
            }
        }
        rows
    }

    proptest! {
        #[test]
        fn any_ranges_give_each_line_once(
            text in "[aé\r\n]{0,24}",
            has_byte_order_mark: bool,
            cuts in prop::collection::vec(1..40u64, 0..6),
        ) {
            let unix_text = text.replace("\r\n", "\n").replace('\r', "\n");
            let text = if has_byte_order_mark { format!("\u{feff}{text}") } else { text };
            let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
            prop_assert_eq!(runtime.block_on(read_in_ranges(&text, cuts)), unix_text.lines().collect::<Vec<_>>());
        }
    }
}
