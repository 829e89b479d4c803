//! How rows become the bytes of a file.

use std::fmt::Debug;
use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::Fields;
use datafusion::arrow::datatypes::{Field, Schema};
use datafusion::common::ScalarValue;

use super::checksums::ColumnChunk;
#[cfg(feature = "orc")]
use super::orc::{self, OrcEncoder, OrcFile};
use super::parquet::{ParquetEncoder, ParquetFile, RowGroup};
use super::{Destination, NewFile, ParquetOptions, StagedFiles, WrittenFile};
use crate::scan::HiveTime;
use crate::{Error, Result};

/// A type of file that is a header and then blocks of rows, which may come in any order.
pub trait BlockEncoder: Debug + Send + Sync {
    /// What the file's name ends in, without the dot.
    fn extension(&self) -> &'static str;

    /// What the file starts with.
    fn header(&self) -> Result<Vec<u8>>;

    /// Adds the bytes of some rows, which have all of the table's columns. A value that could not be
    /// read back as it is, is an error.
    fn encode(&self, rows: &RecordBatch, bytes: &mut Vec<u8>) -> Result<()>;
}

/// A type of file, and its settings. Cheap to clone.
#[derive(Clone, Debug)]
pub struct Encoding {
    kind: Kind,
    hive_time: Option<HiveTime>,
}

#[derive(Clone, Debug)]
enum Kind {
    Parquet(Arc<ParquetEncoder>),
    #[cfg(feature = "orc")]
    Orc(Arc<OrcEncoder>),
    Blocks(Arc<dyn BlockEncoder>),
}

impl Encoding {
    /// Parquet files with some of a table's columns. Each is given by its position, and by a field of
    /// the same shape that has the names and `PARQUET:field_id`s to store.
    pub fn parquet(
        table: &Schema,
        columns: Vec<(usize, Field)>,
        options: ParquetOptions,
    ) -> Result<Self> {
        let encoder = ParquetEncoder::new(table, columns, options)?;
        Ok(Self::of(Kind::Parquet(Arc::new(encoder))))
    }

    /// As [`Self::parquet`], but timestamps are stored as Hive would in this time zone.
    pub fn hive_parquet(
        table: &Schema,
        columns: Vec<(usize, Field)>,
        options: ParquetOptions,
        zone: &str,
    ) -> Result<Self> {
        Ok(Self {
            hive_time: Some(HiveTime::gregorian(zone)?),
            ..Self::parquet(table, columns, options)?
        })
    }

    /// Avro files of a schema, each of whose fields has the name of one of the table's columns.
    pub fn avro(table: &Schema, avro_schema: &str) -> Result<Self> {
        #[cfg(feature = "avro")]
        return super::avro::AvroEncoder::new(table, avro_schema, HiveTime::gregorian("UTC")?)
            .map(Self::blocks);
        #[cfg(not(feature = "avro"))]
        {
            let _ = (table, avro_schema);
            Err(crate::scan::left_out("Avro", "avro"))
        }
    }

    /// As [`Self::avro`], but dates and timestamps are stored as Hive's SerDe would in this time zone.
    pub fn hive_avro(table: &Schema, avro_schema: &str, zone: &str) -> Result<Self> {
        #[cfg(feature = "avro")]
        {
            let time = HiveTime::julian(zone)?;
            let encoder = super::avro::AvroEncoder::new(table, avro_schema, time.clone())?;
            Ok(Self {
                hive_time: Some(time),
                ..Self::blocks(encoder)
            })
        }
        #[cfg(not(feature = "avro"))]
        {
            let _ = zone;
            Self::avro(table, avro_schema)
        }
    }

    /// ORC files with a table's first columns. Unless it `marks_instants`, which readers before Hive 4
    /// do not know, a timestamp with a zone is stored as its time in UTC.
    pub fn orc(columns: Fields, codec: &str, marks_instants: bool) -> Result<Self> {
        #[cfg(feature = "orc")]
        return OrcEncoder::new(columns, codec, marks_instants)
            .map(|encoder| Self::of(Kind::Orc(Arc::new(encoder))));
        #[cfg(not(feature = "orc"))]
        {
            let _ = (columns, codec, marks_instants);
            Err(crate::scan::left_out("ORC", "orc"))
        }
    }

    /// Any other type of file.
    pub fn blocks(encoder: impl BlockEncoder + 'static) -> Self {
        Self::of(Kind::Blocks(Arc::new(encoder)))
    }

    fn of(kind: Kind) -> Self {
        let hive_time = None;
        Self { kind, hive_time }
    }

    pub(super) fn open_block(&self) -> Result<OpenBlock> {
        let content = match &self.kind {
            Kind::Parquet(encoder) => OpenContent::RowGroup(RowGroup::new(encoder)?),
            #[cfg(feature = "orc")]
            Kind::Orc(encoder) => OpenContent::Stripe(Arc::clone(encoder), Vec::new()),
            Kind::Blocks(encoder) => OpenContent::Bytes(Arc::clone(encoder), Vec::new()),
        };
        Ok(OpenBlock {
            content,
            hive_time: self.hive_time.clone(),
            rows: 0,
        })
    }
}

/// A block that still takes rows.
pub(super) struct OpenBlock {
    content: OpenContent,
    hive_time: Option<HiveTime>,
    rows: u64,
}

enum OpenContent {
    RowGroup(RowGroup),
    /// It is encoded once it has all its rows.
    #[cfg(feature = "orc")]
    Stripe(Arc<OrcEncoder>, Vec<RecordBatch>),
    Bytes(Arc<dyn BlockEncoder>, Vec<u8>),
}

impl OpenBlock {
    pub(super) fn extend(&mut self, mut batches: Vec<RecordBatch>) -> Result<()> {
        for rows in &mut batches {
            self.rows += rows.num_rows() as u64;
            if let Some(time) = &self.hive_time {
                *rows = time.store(rows)?;
            }
        }
        match &mut self.content {
            OpenContent::RowGroup(group) => group.extend(&batches)?,
            #[cfg(feature = "orc")]
            OpenContent::Stripe(_, all) => all.extend(batches),
            OpenContent::Bytes(encoder, bytes) => batches
                .iter()
                .try_for_each(|rows| encoder.encode(rows, bytes))?,
        }
        Ok(())
    }

    pub(super) fn memory_size(&self) -> usize {
        match &self.content {
            OpenContent::RowGroup(group) => group.memory_size(),
            #[cfg(feature = "orc")]
            OpenContent::Stripe(_, all) => all.iter().map(crate::memory::used_bytes).sum(),
            OpenContent::Bytes(_, bytes) => bytes.len(),
        }
    }

    pub(super) fn close(self) -> Result<Block> {
        let content = match self.content {
            OpenContent::RowGroup(group) => Content::RowGroup(group.close()?),
            #[cfg(feature = "orc")]
            OpenContent::Stripe(encoder, all) => Content::Stripe(encoder.encode(&all)?),
            OpenContent::Bytes(_, bytes) => Content::Bytes(bytes),
        };
        let rows = self.rows;
        Ok(Block { content, rows })
    }
}

/// Encoded rows, ready for any file of their encoding.
pub(super) struct Block {
    content: Content,
    rows: u64,
}

enum Content {
    RowGroup(Vec<ColumnChunk>),
    #[cfg(feature = "orc")]
    Stripe(orc::Stripe),
    Bytes(Vec<u8>),
}

/// What a file remembers of its blocks, for its footer.
enum Footer {
    Parquet(Box<ParquetFile>),
    #[cfg(feature = "orc")]
    Orc(OrcFile),
    None,
}

pub(super) struct GrowingFile {
    file: NewFile,
    footer: Footer,
    rows: u64,
}

pub(super) struct FinishedFile {
    pub(super) file: NewFile,
    pub(super) description: WrittenFile,
}

impl GrowingFile {
    pub(super) fn start(
        destination: &Destination,
        staged: &StagedFiles,
        label: &str,
    ) -> Result<Self> {
        let (extension, header, footer) = match &destination.encoding.kind {
            Kind::Parquet(encoder) => {
                let mut file = ParquetFile::new(encoder)?;
                if let Some(time) = &destination.encoding.hive_time {
                    file.mark(time.zone_mark());
                }
                ("parquet", Vec::new(), Footer::Parquet(Box::new(file)))
            }
            #[cfg(feature = "orc")]
            Kind::Orc(encoder) => ("orc", orc::MAGIC.into(), Footer::Orc(OrcFile::new(encoder))),
            Kind::Blocks(encoder) => (encoder.extension(), encoder.header()?, Footer::None),
        };
        let name = format!("data_{}{label}.{extension}", uuid::Uuid::new_v4());
        let mut file = staged.create(&destination.folder.join(&name)?)?;
        file.append(&header)?;
        Ok(Self {
            file,
            footer,
            rows: 0,
        })
    }

    pub(super) fn append(&mut self, block: Block) -> Result<()> {
        let bytes = match (block.content, &mut self.footer) {
            (Content::RowGroup(columns), Footer::Parquet(file)) => file.append(columns)?,
            #[cfg(feature = "orc")]
            (Content::Stripe(stripe), Footer::Orc(file)) => file.append(stripe),
            (Content::Bytes(bytes), Footer::None) => bytes,
            _ => return Err(Error::internal("a block is for another type of file")),
        };
        self.rows += block.rows;
        self.file.append(&bytes)
    }

    pub(super) fn size(&self) -> u64 {
        self.file.size()
    }

    pub(super) fn finish(mut self, partition: &[ScalarValue]) -> Result<FinishedFile> {
        let (footer, bounds) = match self.footer {
            Footer::Parquet(file) => file.finish()?,
            #[cfg(feature = "orc")]
            Footer::Orc(file) => (file.finish()?, Vec::new()),
            Footer::None => Default::default(),
        };
        self.file.append(&footer)?;
        let description = WrittenFile {
            bounds,
            ..WrittenFile::new(
                self.file.target().clone(),
                self.file.size(),
                self.rows,
                partition.to_vec(),
            )
        };
        Ok(FinishedFile {
            file: self.file,
            description,
        })
    }
}
