//! Values in Parquet's plain encoding, as data pages and dictionaries hold them.
//!
//! They can be read at any position. [`super::column`] says why that matters.

use std::sync::Arc;

use bytes::Bytes;
use datafusion::arrow::array::{ArrayData, ArrayRef, BooleanArray, make_array};
use datafusion::arrow::buffer::{BooleanBuffer, Buffer, NullBuffer};
use datafusion::arrow::datatypes::DataType;
use datafusion::parquet::basic::Type as PhysicalType;
use datafusion::parquet::schema::types::ColumnDescriptor;

use super::hybrid::window;
use super::selection::Positions;
use crate::Result;
use crate::scan::file_bytes::cut_short;

/// The ways of storing a type that are decoded here.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Layout {
    Bits,
    ByteInFour,
    ShortInFour,
    FourBytes,
    EightBytes,
    DecimalInFour,
    DecimalInEight,
    /// Big-endian, in so many bytes.
    DecimalInBytes(usize),
    Text,
}

impl Layout {
    pub(super) fn of(stored: &ColumnDescriptor, read_as: &DataType) -> Option<Self> {
        use DataType::*;
        Some(match (stored.physical_type(), read_as) {
            (PhysicalType::INT32, Int32 | Date32) | (PhysicalType::FLOAT, Float32) => {
                Self::FourBytes
            }
            (PhysicalType::INT64, Int64 | Timestamp(..)) | (PhysicalType::DOUBLE, Float64) => {
                Self::EightBytes
            }
            (PhysicalType::BOOLEAN, Boolean) => Self::Bits,
            (PhysicalType::INT32, Int8) => Self::ByteInFour,
            (PhysicalType::INT32, Int16) => Self::ShortInFour,
            (PhysicalType::INT32, Decimal128(..)) => Self::DecimalInFour,
            (PhysicalType::INT64, Decimal128(..)) => Self::DecimalInEight,
            (PhysicalType::FIXED_LEN_BYTE_ARRAY, Decimal128(..))
                if (1..=16).contains(&stored.type_length()) =>
            {
                Self::DecimalInBytes(stored.type_length() as usize)
            }
            (PhysicalType::BYTE_ARRAY, Utf8View) => Self::Text,
            _ => return None,
        })
    }

    /// Of so many values, or for text of the lengths before them.
    fn size(self, count: usize) -> usize {
        match self {
            Self::Bits => count.div_ceil(8),
            Self::ByteInFour
            | Self::ShortInFour
            | Self::FourBytes
            | Self::DecimalInFour
            | Self::Text => 4 * count,
            Self::EightBytes | Self::DecimalInEight => 8 * count,
            Self::DecimalInBytes(size) => size * count,
        }
    }
}

#[derive(Debug)]
pub(super) struct Plain {
    bytes: Bytes,
    layout: Layout,
    pub(super) count: u32,
    /// Of text: where each value's length stands, and then where the last value ends.
    offsets: Vec<u32>,
}

impl Plain {
    pub(super) fn new(bytes: Bytes, layout: Layout, count: u32) -> Result<Self> {
        if layout.size(count as usize) > bytes.len() {
            return Err(cut_short());
        }
        let mut offsets = Vec::new();
        if layout == Layout::Text {
            offsets.reserve_exact(count as usize + 1);
            let mut offset = 0;
            for _ in 0..count {
                offsets.push(offset as u32);
                offset += 4 + u32::from_le_bytes(window(&bytes, offset)) as usize;
            }
            if offset > bytes.len() {
                return Err(cut_short());
            }
            offsets.push(offset as u32);
        }
        Ok(Self {
            bytes,
            layout,
            count,
            offsets,
        })
    }

    /// The values at these positions, which may come in any order. A NULL needs a position too.
    pub(super) fn read(
        &self,
        positions: &Positions<'_>,
        nulls: Option<NullBuffer>,
        data_type: &DataType,
    ) -> Result<ArrayRef> {
        let bytes = self.bytes.as_ref();
        let fours = bytes.as_chunks::<4>().0;
        let eights = bytes.as_chunks::<8>().0;
        let (four, eight) = (i32::from_le_bytes, i64::from_le_bytes);
        let values = match self.layout {
            Layout::Bits => {
                let bit = |at: usize| bytes[at / 8] >> (at % 8) & 1 == 1;
                let bits = match positions {
                    Positions::Range(range) => {
                        let all = Buffer::from(self.bytes.clone());
                        BooleanBuffer::new(all, range.start as usize, range.len())
                    }
                    Positions::Listed { list, base } => BooleanBuffer::collect_bool(
                        list.len(),
                        |at| bit((list[at] - base) as usize),
                    ),
                };
                return Ok(Arc::new(BooleanArray::new(bits, nulls)));
            }
            Layout::ByteInFour => Buffer::from_vec(positions.pick(fours, |it| four(it) as i8)),
            Layout::ShortInFour => Buffer::from_vec(positions.pick(fours, |it| four(it) as i16)),
            Layout::FourBytes => Buffer::from_vec(positions.pick(fours, four)),
            Layout::EightBytes => Buffer::from_vec(positions.pick(eights, eight)),
            Layout::DecimalInFour => {
                Buffer::from_vec(positions.pick(fours, |it| i128::from(four(it))))
            }
            Layout::DecimalInEight => {
                Buffer::from_vec(positions.pick(eights, |it| i128::from(eight(it))))
            }
            Layout::DecimalInBytes(size @ ..=8) => Buffer::from_vec(positions.map(|at| {
                i128::from(i64::from_be_bytes(window(bytes, at * size)) >> (64 - 8 * size))
            })),
            Layout::DecimalInBytes(size) => Buffer::from_vec(
                positions
                    .map(|at| i128::from_be_bytes(window(bytes, at * size)) >> (128 - 8 * size)),
            ),
            Layout::Text => {
                return Ok(super::text::read(
                    &self.bytes,
                    &self.offsets,
                    positions,
                    nulls,
                ));
            }
        };
        let data = ArrayData::builder(data_type.clone()).len(positions.len());
        Ok(make_array(data.add_buffer(values).nulls(nulls).build()?))
    }
}
