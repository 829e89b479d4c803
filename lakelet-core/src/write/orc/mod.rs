//! ORC files, whose stripes are encoded apart from them, on any thread.
//!
//! The ORC library's writer has no decimals, timestamps or nested types. This one uses the encodings
//! of the format's first version, which every reader has, and writes no row index.

mod columns;
mod runs;
mod statistics;
mod types;

use std::io::Write;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch};
use datafusion::arrow::compute::concat;
use datafusion::arrow::datatypes::Fields;
use flate2::write::DeflateEncoder;
use orc_rust::proto::{
    CalendarKind, ColumnEncoding, ColumnStatistics, CompressionKind, Footer, Metadata, PostScript,
    Stream, StripeFooter, StripeInformation, StripeStatistics, Type, column_encoding,
};
use prost::Message;

use self::columns::StripeColumns;
use crate::{Context, Error, Result};

pub(super) const MAGIC: &str = "ORC";
const CHUNK_BYTES: usize = 256 << 10;
/// Tells readers that none of the faults of early writers need be allowed for.
const WRITER_VERSION: u32 = 6;

#[derive(Debug)]
pub(super) struct OrcEncoder {
    /// The table's first columns.
    columns: Fields,
    types: Vec<Type>,
    codec: CompressionKind,
}

pub(super) struct Stripe {
    bytes: Vec<u8>,
    information: StripeInformation,
    statistics: Vec<ColumnStatistics>,
}

impl OrcEncoder {
    pub(super) fn new(columns: Fields, codec: &str, marks_instants: bool) -> Result<Self> {
        let codec = match codec.to_lowercase().as_str() {
            "zlib" => CompressionKind::Zlib,
            "snappy" => CompressionKind::Snappy,
            "zstd" => CompressionKind::Zstd,
            "lz4" => CompressionKind::Lz4,
            "none" | "uncompressed" => CompressionKind::None,
            _ => {
                let problem = format!("ORC files cannot be written with the codec `{codec}`");
                return Err(Error::unsupported(problem)
                    .with_help("the codecs are zlib, snappy, zstd, lz4 and none"));
            }
        };
        Ok(Self {
            types: types::of(&columns, marks_instants)?,
            columns,
            codec,
        })
    }

    pub(super) fn encode(&self, batches: &[RecordBatch]) -> Result<Stripe> {
        let rows = batches.iter().map(RecordBatch::num_rows).sum();
        let mut stripe = StripeColumns::new(rows);
        let mut bytes = Vec::new();
        let mut streams = Vec::new();
        for (position, field) in self.columns.iter().enumerate() {
            let parts = Vec::from_iter(batches.iter().map(|batch| batch.column(position).as_ref()));
            let values: ArrayRef = concat(&parts)?;
            (stripe.add(&values))
                .context(|| format!("a value does not fit column `{}`", field.name()))?;
            for (column, kind, plain) in stripe.streams.drain(..) {
                streams.push(Stream {
                    kind: Some(kind.into()),
                    column: Some(column),
                    length: Some(self.compress(&plain, &mut bytes)?),
                });
            }
        }
        let direct = ColumnEncoding {
            kind: Some(column_encoding::Kind::Direct.into()),
            ..ColumnEncoding::default()
        };
        let footer = StripeFooter {
            streams,
            columns: vec![direct; self.types.len()],
            writer_timezone: Some("UTC".into()),
            ..StripeFooter::default()
        };
        let information = StripeInformation {
            index_length: Some(0),
            data_length: Some(bytes.len() as u64),
            footer_length: Some(self.compress(&footer.encode_to_vec(), &mut bytes)?),
            number_of_rows: Some(rows as u64),
            ..StripeInformation::default()
        };
        Ok(Stripe {
            bytes,
            information,
            statistics: stripe.statistics,
        })
    }

    /// Returns how many bytes it has added.
    fn compress(&self, plain: &[u8], out: &mut Vec<u8>) -> Result<u64> {
        let start = out.len();
        for chunk in plain.chunks(CHUNK_BYTES) {
            let packed = match self.codec {
                CompressionKind::Zlib => {
                    let mut encoder = DeflateEncoder::new(Vec::new(), flate2::Compression::new(3));
                    encoder.write_all(chunk)?;
                    encoder.finish()?
                }
                CompressionKind::Snappy => snap::raw::Encoder::new()
                    .compress_vec(chunk)
                    .map_err(Error::internal)?,
                CompressionKind::Zstd => zstd::bulk::compress(chunk, 1)?,
                CompressionKind::Lz4 => lz4_flex::block::compress(chunk),
                _ => {
                    out.extend(chunk);
                    continue;
                }
            };
            let is_plain = packed.len() >= chunk.len();
            let stored = if is_plain { chunk } else { &packed };
            out.extend(&(stored.len() << 1 | usize::from(is_plain)).to_le_bytes()[..3]);
            out.extend(stored);
        }
        Ok((out.len() - start) as u64)
    }
}

/// Hands out the bytes of one file, in order, after its [`MAGIC`].
pub(super) struct OrcFile {
    encoder: Arc<OrcEncoder>,
    length: u64,
    stripes: Vec<StripeInformation>,
    statistics: Vec<StripeStatistics>,
}

impl OrcFile {
    pub(super) fn new(encoder: &Arc<OrcEncoder>) -> Self {
        Self {
            encoder: Arc::clone(encoder),
            length: MAGIC.len() as u64,
            stripes: Vec::new(),
            statistics: Vec::new(),
        }
    }

    pub(super) fn append(&mut self, mut stripe: Stripe) -> Vec<u8> {
        stripe.information.offset = Some(self.length);
        self.length += stripe.bytes.len() as u64;
        self.stripes.push(stripe.information);
        let col_stats = stripe.statistics;
        self.statistics.push(StripeStatistics { col_stats });
        stripe.bytes
    }

    pub(super) fn finish(self) -> Result<Vec<u8>> {
        let encoder = &self.encoder;
        let of_column = |column: usize| {
            let each = self
                .statistics
                .iter()
                .map(|stripe| stripe.col_stats[column].clone());
            each.reduce(statistics::merged).unwrap_or_default()
        };
        let footer = Footer {
            header_length: Some(MAGIC.len() as u64),
            content_length: Some(self.length),
            number_of_rows: Some(
                self.stripes
                    .iter()
                    .map(StripeInformation::number_of_rows)
                    .sum(),
            ),
            statistics: (0..encoder.types.len()).map(of_column).collect(),
            types: encoder.types.clone(),
            stripes: self.stripes,
            row_index_stride: Some(0),
            calendar: Some(CalendarKind::ProlepticGregorian.into()),
            ..Footer::default()
        };
        let stripe_stats = self.statistics;
        let mut bytes = Vec::new();
        let script = PostScript {
            metadata_length: Some(
                encoder.compress(&Metadata { stripe_stats }.encode_to_vec(), &mut bytes)?,
            ),
            footer_length: Some(encoder.compress(&footer.encode_to_vec(), &mut bytes)?),
            compression: Some(encoder.codec.into()),
            compression_block_size: Some(CHUNK_BYTES as u64),
            version: vec![0, 12],
            writer_version: Some(WRITER_VERSION),
            magic: Some(MAGIC.into()),
            ..PostScript::default()
        };
        let script = script.encode_to_vec();
        bytes.extend(&script);
        bytes.push(script.len() as u8);
        Ok(bytes)
    }
}
