//! The end of an ORC file: its schema, its stripes and their statistics.

use std::ops::Range;
use std::sync::Arc;

use bytes::{Buf, Bytes};
use datafusion::arrow::datatypes::{Schema, SchemaRef};
use orc_rust::proto::{self, CalendarKind, ColumnStatistics, CompressionKind, PostScript};
use prost::{Message, UnknownEnumValue};

use super::schema::Column;
use super::stream::{Compression, Stream};
use crate::codec::Codec;
use crate::scan::file_bytes::{FileBytes, cut_short};
use crate::scan::legacy_time::Calendar;
use crate::{Error, Result};

/// Enough for most footers to come in one request.
const PREFETCH: u64 = 64 * 1024;
/// The header of a chunk has 23 bits for its length.
const MAX_CHUNK_SIZE: u64 = 1 << 23;
const DEFAULT_CHUNK_SIZE: u64 = 256 * 1024;
/// A codec that is newer than the library's list.
const BROTLI: i32 = 6;

pub(super) struct Footer {
    pub(super) root: Column,
    pub(super) schema: SchemaRef,
    pub(super) compression: Option<Compression>,
    pub(super) writer: Writer,
    pub(super) rows: u64,
    /// By column id.
    pub(super) statistics: Vec<ColumnStatistics>,
    pub(super) stripes: Vec<Stripe>,
    /// How many rows an entry of a stripe's index covers; 0 if there is no index.
    pub(super) rows_per_group: u64,
}

#[derive(Clone, Copy)]
pub(super) struct Writer {
    /// Whether it is the Java library that Hive and Spark use.
    pub(super) is_java: bool,
    /// Goes up when a bug is fixed. Writers other than Java's start at 6.
    pub(super) version: u32,
    pub(super) calendar: Calendar,
    /// Whether its timestamps are instants, as Spark's are, and not what its clock showed.
    pub(super) means_instants: bool,
}

pub(super) struct Stripe {
    /// The bytes of its index and data.
    pub(super) streams: Range<u64>,
    pub(super) footer: Range<u64>,
    /// The positions of its rows in the file.
    pub(super) rows: Range<u64>,
    /// By column id; empty in the oldest files.
    pub(super) statistics: Vec<ColumnStatistics>,
}

impl Footer {
    pub(super) async fn load(bytes: &FileBytes) -> Result<(Self, usize)> {
        let size = bytes.file.size;
        let mut tail = bytes.range(size.saturating_sub(PREFETCH)..size).await?;
        let (script, script_length) = postscript(&tail).ok_or_else(|| {
            Error::corrupt("it is not an ORC file, or it is cut short or damaged")
        })?;
        let compression = compression(&script)?;

        let lengths = [
            script.metadata_length(),
            script.footer_length(),
            script_length,
        ];
        let start = (lengths.into_iter().try_fold(size, u64::checked_sub)).ok_or_else(cut_short)?;
        match tail.len().checked_sub((size - start) as usize) {
            Some(extra) => tail.advance(extra),
            None => tail = bytes.range(start..size).await?,
        }
        let mut part = |length: u64| Stream::new(tail.split_to(length as usize), compression);
        let metadata: proto::Metadata = part(script.metadata_length()).message()?;
        let footer: proto::Footer = part(script.footer_length()).message()?;
        if (footer.encryption.as_ref()).is_some_and(|keys| !keys.variants.is_empty()) {
            return Err(Error::unsupported("it has encrypted columns"));
        }

        let memory = footer.encoded_len()
            + metadata.encoded_len()
            + (footer.stripes.len() + 2) * footer.types.len() * size_of::<ColumnStatistics>();
        let root = Column::root(&footer.types)?;
        let footer = Self {
            schema: Arc::new(Schema::new(root.fields())),
            root,
            compression,
            writer: writer(&script, &footer),
            rows: footer.number_of_rows(),
            stripes: stripes(&footer, metadata, start)
                .ok_or_else(|| Error::corrupt("its list of stripes is damaged"))?,
            rows_per_group: footer.row_index_stride().into(),
            statistics: footer.statistics,
        };
        Ok((footer, memory))
    }
}

/// The postscript, and how many bytes at the end of the file it takes.
fn postscript(tail: &Bytes) -> Option<(PostScript, u64)> {
    let (length, rest) = tail.split_last()?;
    let script = PostScript::decode(&rest[rest.len().checked_sub((*length).into())?..]).ok()?;
    // Hive 0.11 wrote no magic here.
    let is_orc = script.footer_length() > 0 && matches!(script.magic(), "ORC" | "");
    is_orc.then_some((script, u64::from(*length) + 1))
}

fn compression(script: &PostScript) -> Result<Option<Compression>> {
    if let Some(major @ 1..) = script.version.first() {
        let problem = format!("it is in version {major} of ORC");
        return Err(Error::unsupported(problem));
    }
    let codec = match CompressionKind::try_from(script.compression.unwrap_or_default()) {
        Ok(CompressionKind::None) => return Ok(None),
        Ok(CompressionKind::Zlib) => Codec::Deflate,
        Ok(CompressionKind::Snappy) => Codec::Snappy,
        Ok(CompressionKind::Lzo) => Codec::Lzo,
        Ok(CompressionKind::Lz4) => Codec::Lz4,
        Ok(CompressionKind::Zstd) => Codec::Zstd,
        Err(UnknownEnumValue(BROTLI)) => {
            return Err(Error::unsupported("ORC's Brotli codec is not supported"));
        }
        Err(UnknownEnumValue(number)) => {
            let problem = format!("it uses ORC's codec number {number}, which is not supported");
            return Err(Error::unsupported(problem));
        }
    };
    let chunk_size = script.compression_block_size.unwrap_or(DEFAULT_CHUNK_SIZE);
    let chunk_size = chunk_size.min(MAX_CHUNK_SIZE) as usize;
    Ok(Some(Compression { codec, chunk_size }))
}

fn writer(script: &PostScript, footer: &proto::Footer) -> Writer {
    let is_java = footer.writer() == 0;
    Writer {
        is_java,
        means_instants: false,
        version: script.writer_version(),
        calendar: match footer.calendar() {
            CalendarKind::JulianGregorian => Calendar::Julian,
            CalendarKind::UnknownCalendar if is_java => Calendar::Julian,
            _ => Calendar::Gregorian,
        },
    }
}

/// `None` unless they follow one another up to `end`, and hold all the file's rows.
fn stripes(footer: &proto::Footer, metadata: proto::Metadata, end: u64) -> Option<Vec<Stripe>> {
    let is_complete = metadata.stripe_stats.len() == footer.stripes.len();
    let mut statistics = metadata.stripe_stats.into_iter().filter(|_| is_complete);
    let mut offset = 0;
    let mut row = 0u64;
    let mut stripes = Vec::new();
    for stored in &footer.stripes {
        let start = Some(stored.offset()).filter(|start| *start >= offset)?;
        let middle =
            (start.checked_add(stored.index_length())?).checked_add(stored.data_length())?;
        offset = middle.checked_add(stored.footer_length())?;
        let rows = row..row.checked_add(stored.number_of_rows())?;
        row = rows.end;
        stripes.push(Stripe {
            streams: start..middle,
            footer: middle..offset,
            rows,
            statistics: statistics.next().unwrap_or_default().col_stats,
        });
    }
    (offset <= end && row == footer.number_of_rows()).then_some(stripes)
}
