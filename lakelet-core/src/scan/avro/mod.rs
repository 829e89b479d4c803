//! Avro container files, a few blocks at a time.

mod columns;
mod cursor;
mod decoder;
mod plain;
pub(crate) mod schema;

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::{Schema, SchemaRef};
use datafusion::execution::memory_pool::MemoryReservation;
use futures::{StreamExt, TryStreamExt, stream};

pub(super) use self::columns::columns;
use self::cursor::Cursor;
use self::decoder::Decoder;
use self::schema::Member;
use super::file_bytes::FileBytes;
use super::legacy_time::WriterMarks;
use super::{BatchStream, DataFile, FileReader, OpenFile, ReadRequest};
use crate::avro::{Header, damaged};
use crate::memory::Memory;
use crate::storage::Storage;
use crate::{Error, Result};

/// A batch of wide rows ends early, once it holds this many encoded bytes.
const BATCH_BYTES: usize = 8 << 20;

/// A block is held as it is encoded, as it is rewritten for the decoder, and as it is decoded.
const COPIES_OF_A_BLOCK: usize = 3;

#[derive(Debug)]
pub(super) struct AvroReader;

#[async_trait]
impl FileReader for AvroReader {
    fn gives_positions(&self) -> bool {
        true
    }

    fn recipe(&self) -> Option<super::ReaderRecipe> {
        super::FileType::Avro.recipe()
    }

    async fn open(&self, file: &Arc<DataFile>, storage: &Storage) -> Result<Box<dyn OpenFile>> {
        let bytes = FileBytes::new(file, storage)?;
        let head = bytes.cached(0, Head::load(&bytes)).await?;
        Ok(Box::new(AvroFile { bytes, head }))
    }
}

/// The header, and the schema in it.
struct Head {
    header: Header,
    members: Vec<Member>,
    /// How many of the first members the schema leaves out.
    hidden: usize,
    schema: SchemaRef,
}

impl Head {
    async fn load(bytes: &FileBytes) -> Result<(Self, usize)> {
        let header = Cursor::new(bytes, 0, 0).header().await?;
        let text = header.metadata.get("avro.schema");
        let text = text.ok_or_else(|| Error::corrupt("it has no schema"))?;
        let (members, hidden) = schema::parse_encoded(text)?;
        if members.iter().all(|member| member.of.is_empty()) {
            return Err(Error::unsupported("its rows can hold nothing"));
        }
        let schema = Arc::new(Schema::new(schema::fields(&members[hidden..])));
        let memory = header.length as usize + 3 * schema.fields().size();
        let head = Self {
            header,
            members,
            hidden,
            schema,
        };
        Ok((head, memory))
    }
}

/// Where each block starts, and the position of its first row.
struct BlockIndex(Vec<(u64, u64)>);

struct AvroFile {
    bytes: FileBytes,
    head: Arc<Head>,
}

#[async_trait]
impl OpenFile for AvroFile {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.head.schema)
    }

    async fn read(mut self: Box<Self>, request: ReadRequest) -> Result<BatchStream> {
        self.bytes.report_to(&request);
        let head = &self.head;
        let range = &request.range;
        let cursor = Cursor::at_block(&self.bytes, &head.header, range.start, range.end).await?;
        let is_first = cursor.position() == head.header.length;
        let has_deletes = (request.deleted.as_ref()).is_some_and(|deleted| !deleted.is_empty());
        let next_row = if (has_deletes || request.with_positions) && !is_first && !cursor.is_done()
        {
            self.first_row_at(cursor.position()).await?
        } else {
            0
        };
        let mut marks = WriterMarks::NONE;
        if self.bytes.file.heeds_writer_marks {
            let value_of = |key: &str| head.header.metadata.get(key).map(String::as_str);
            marks = WriterMarks::of_avro(&value_of, &self.bytes.file);
        }
        let is_whole = range.start <= head.header.length && range.end >= self.bytes.file.size;
        let blocks = request.batch_size.max(1) + 1;
        let wanted = Vec::from_iter(request.columns.iter().map(|at| at + head.hidden));
        let read = Read {
            decoder: (!request.columns.is_empty())
                .then(|| Decoder::new(&head.members, &wanted, marks, blocks))
                .transpose()?,
            schema: Arc::new(head.schema.project(&request.columns)?),
            head: Arc::clone(head),
            memory: self.bytes.memory().clone(),
            decoded: self.bytes.memory().require("a block of an Avro file", 0)?,
            expected_rows: self.bytes.file.rows.filter(|_| is_whole),
            cursor,
            next_row,
            request,
        };
        let batches = stream::try_unfold(read, |mut read| async move {
            Ok::<_, Error>(read.next().await?.map(|batch| (read.slices(batch), read)))
        });
        Ok(batches.try_flatten().boxed())
    }
}

impl AvroFile {
    /// Nothing records where a block's rows start, so all ranges share one pass over the file.
    async fn first_row_at(&self, offset: u64) -> Result<u64> {
        let header = &self.head.header;
        let load = async {
            let mut cursor = Cursor::new(&self.bytes, header.length, u64::MAX);
            let mut blocks = vec![(header.length, 0)];
            let mut rows = 0;
            while let Some(block) = cursor.block(header).await? {
                rows += block.rows;
                blocks.push((cursor.position(), rows));
            }
            let memory = size_of_val(blocks.as_slice());
            Ok((BlockIndex(blocks), memory))
        };
        let index = self.bytes.cached(0, load).await?;
        let found = index.0.binary_search_by_key(&offset, |(start, _)| *start);
        Ok(index.0[found.map_err(|_| damaged())?].1)
    }
}

struct Read {
    head: Arc<Head>,
    request: ReadRequest,
    schema: SchemaRef,
    cursor: Cursor,
    /// `None` if no column is wanted.
    decoder: Option<Decoder>,
    /// Counted from the start of the file wherever that matters, which is if any row is deleted.
    next_row: u64,
    memory: Memory,
    /// For the latest batch.
    decoded: MemoryReservation,
    /// The only sign that a file was cut between two blocks.
    expected_rows: Option<u64>,
}

impl Read {
    /// The live rows of enough blocks to fill a batch.
    async fn next(&mut self) -> Result<Option<RecordBatch>> {
        let mut rows = 0;
        let mut bytes = 0;
        self.decoded.free();
        while rows < self.request.batch_size.max(1) && bytes < BATCH_BYTES {
            let Some(block) = self.cursor.block(&self.head.header).await? else {
                break;
            };
            rows += block.rows as usize;
            if let Some(decoder) = &mut self.decoder {
                let room = (self.memory.available() / COPIES_OF_A_BLOCK).max(BATCH_BYTES);
                let encoded = block.encoded_rows(&self.head.header, room)?;
                self.decoded.grow(encoded.len());
                decoder.push(block.rows, &encoded)?;
                bytes += encoded.len();
            }
        }
        let first = self.next_row;
        self.next_row += rows as u64;
        if rows == 0 {
            return match self.expected_rows.filter(|expected| *expected != first) {
                Some(expected) => Err(Error::corrupt(format!(
                    "it has {first} rows, where its table lists {expected}"
                ))),
                None => Ok(None),
            };
        }
        let columns = self.decoder.as_mut().map(Decoder::flush).transpose()?;
        let batch =
            (self.request).live_batch(&self.schema, columns.unwrap_or_default(), first, rows);
        batch.map(Some)
    }

    /// Cuts a batch into equal ones that are not too long.
    fn slices(&self, batch: RecordBatch) -> BatchStream {
        let rows = batch.num_rows();
        let count = rows.div_ceil(self.request.batch_size.max(1)).max(1);
        let size = rows.div_ceil(count).max(1);
        let slices = (0..rows)
            .step_by(size)
            .map(move |at| Ok(batch.slice(at, size.min(rows - at))));
        stream::iter(slices).boxed()
    }
}
