//! Hive's text files, as LazySimpleSerDe reads them.
//!
//! They are not CSV: nothing is quoted, NULL is `\N`, an empty field is an empty string, a blank line
//! is a row, and a value that does not parse is NULL.

mod columns;
mod dialect;
mod lines;
mod nested;
mod values;

use std::collections::VecDeque;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::array::{RecordBatch, RecordBatchOptions};
use datafusion::arrow::datatypes::{Field, Fields, Schema, SchemaRef};
use futures::{StreamExt, stream};
use lakelet_core::Result;
use lakelet_core::format::Notices;
use lakelet_core::scan::{BatchStream, DataFile, FileReader, OpenFile, ReadRequest};
use lakelet_core::storage::Storage;

use self::columns::TextColumn;
pub(crate) use self::columns::plain_column;
use self::dialect::{Dialect, Settings};
use self::lines::Lines;

/// A batch ends early at this many bytes of text, so that long lines do not make it huge.
const MAX_BATCH_BYTES: usize = 16 << 20;

#[derive(Clone, Debug)]
pub(crate) struct TextReader {
    /// As declared.
    fields: Fields,
    /// As decoded, which is with string views.
    schema: SchemaRef,
    dialect: Arc<Dialect>,
    notices: Notices,
}

impl TextReader {
    pub(crate) fn new(
        fields: Fields,
        settings: Settings<'_, '_>,
        notices: &Notices,
    ) -> Result<Self> {
        let dialect = Arc::new(Dialect::new(settings)?);
        let decoded = fields.iter().map(|field| {
            let empty = columns::column(field.data_type(), &dialect)?.finish()?;
            Ok(Field::new(field.name(), empty.data_type().clone(), true))
        });
        let schema = Arc::new(Schema::new(decoded.collect::<Result<Vec<_>>>()?));
        Ok(Self {
            fields,
            schema,
            dialect,
            notices: notices.clone(),
        })
    }
}

#[async_trait]
impl FileReader for TextReader {
    /// A range cannot tell which lines are the last, or the second, of its file.
    fn can_split(&self, file: &DataFile) -> bool {
        self.dialect.header_lines <= 1
            && self.dialect.footer_lines == 0
            && !lines::is_compressed(file)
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
        Arc::clone(&self.reader.schema)
    }

    async fn read(self: Box<Self>, request: ReadRequest) -> Result<BatchStream> {
        let TextReader {
            fields,
            schema,
            dialect,
            ..
        } = &self.reader;
        let wanted = |&position: &usize| {
            Ok(Wanted {
                position,
                values: columns::column(fields[position].data_type(), dialect)?,
                invalid: 0,
            })
        };
        let decoder = Decoder {
            lines: Lines::open(&self.storage, &self.file, request.range.clone())?,
            header_lines: if request.range.start == 0 {
                dialect.header_lines
            } else {
                0
            },
            held_back: VecDeque::new(),
            columns: request.columns.iter().map(wanted).collect::<Result<_>>()?,
            schema: Arc::new(schema.project(&request.columns)?),
            batch_size: request.batch_size,
            file: *self,
        };
        let next = async |mut decoder: Decoder| {
            Ok(decoder.next_batch().await?.map(|batch| (batch, decoder)))
        };
        Ok(stream::try_unfold(decoder, next).boxed())
    }
}

struct Wanted {
    /// Among the fields of a line.
    position: usize,
    values: Box<dyn TextColumn>,
    /// How many values of this batch did not parse.
    invalid: u64,
}

struct Decoder {
    file: TextFile,
    lines: Lines,
    /// How many are still to be skipped.
    header_lines: usize,
    /// The latest lines, which are the footer if the file ends here.
    held_back: VecDeque<Vec<u8>>,
    columns: Vec<Wanted>,
    schema: SchemaRef,
    batch_size: usize,
}

impl Decoder {
    async fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        let TextReader {
            fields,
            dialect,
            notices,
            ..
        } = &self.file.reader;
        let (mut rows, mut bytes) = (0, 0);
        while rows < self.batch_size && bytes < MAX_BATCH_BYTES {
            let Some(mut line) = self.lines.next() else {
                if self.lines.read_more().await? {
                    continue;
                } else {
                    break;
                }
            };
            if self.header_lines > 0 {
                self.header_lines -= 1;
                continue;
            }
            let released;
            if dialect.footer_lines > 0 {
                self.held_back.push_back(line.to_vec());
                if self.held_back.len() <= dialect.footer_lines {
                    continue;
                }
                released = self.held_back.pop_front().unwrap_or_default();
                line = &released;
            }
            decode_line(line, fields.len(), dialect, &mut self.columns);
            (rows, bytes) = (rows + 1, bytes + line.len());
        }
        if rows == 0 {
            return Ok(None);
        }

        for column in self.columns.iter_mut().filter(|column| column.invalid > 0) {
            let field = &fields[column.position];
            let topic = format!(
                "values of `{}` read as NULL for not being {}",
                field.name(),
                field.data_type()
            );
            notices.tally(
                topic,
                std::mem::take(&mut column.invalid),
                &self.file.file.location.to_string(),
            );
        }
        let arrays = self
            .columns
            .iter_mut()
            .map(|column| column.values.finish())
            .collect::<Result<_>>()?;
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        Ok(Some(RecordBatch::try_new_with_options(
            Arc::clone(&self.schema),
            arrays,
            &options,
        )?))
    }
}

/// Fields that a short line lacks are NULL, and those beyond the last column are dropped.
fn decode_line(line: &[u8], field_count: usize, dialect: &Dialect, columns: &mut [Wanted]) {
    let (mut fields, mut next) = (dialect.split(line, 0), 0);
    for column in columns {
        fields.by_ref().take(column.position - next).for_each(drop);
        next = column.position + 1;
        let text = if dialect.last_column_takes_rest && next == field_count {
            fields.rest()
        } else {
            fields.next()
        };
        column.invalid += u64::from(!column.values.append(dialect.unless_null(text)));
    }
}

#[cfg(test)]
mod tests {
    use datafusion::arrow::array::AsArray;
    use datafusion::arrow::datatypes::DataType;
    use futures::TryStreamExt;
    use lakelet_core::scan::{ColumnMapping, MatchBy};
    use lakelet_core::storage::Location;
    use proptest::prelude::*;

    use super::*;

    /// The one string column of a file, read in the ranges between some offsets.
    async fn read_in_ranges(text: &str, mut cuts: Vec<u64>) -> Vec<String> {
        let scratch = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(scratch.path(), text).unwrap();
        let fields = Fields::from(vec![Field::new("s", DataType::Utf8, true)]);
        let reader =
            Arc::new(TextReader::new(fields.clone(), &|_| None, &Notices::default()).unwrap());
        let location = Location::parse(scratch.path().to_str().unwrap()).unwrap();
        let mapping = Arc::new(ColumnMapping::of_fields(MatchBy::Position, &fields));
        let file = Arc::new(DataFile::new(
            location,
            text.len() as u64,
            reader.clone(),
            mapping,
        ));

        cuts.retain(|cut| *cut < file.size);
        cuts.extend([0, u64::MAX]);
        cuts.sort_unstable();
        cuts.dedup();
        let (storage, mut rows) = (Storage::new(0), Vec::new());
        for range in cuts.windows(2) {
            let mut request = ReadRequest::new(vec![0]);
            (request.range, request.batch_size) = (range[0]..range[1], 2);
            let batches = reader
                .open(&file, &storage)
                .await
                .unwrap()
                .read(request)
                .await
                .unwrap();
            for batch in batches.try_collect::<Vec<_>>().await.unwrap() {
                rows.extend(
                    batch
                        .column(0)
                        .as_string_view()
                        .iter()
                        .map(|value| value.unwrap().to_owned()),
                );
            }
        }
        rows
    }

    proptest! {
        #![proptest_config(crate::seeded())]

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
