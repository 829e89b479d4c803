//! Turns the streams of a column into Arrow arrays.

use std::sync::Arc;

use datafusion::arrow::array::{
    ArrayRef, BooleanArray, Float32Array, Float64Array, Int64Array, ListArray, MapArray,
    StructArray, UInt32Array, new_null_array,
};
use datafusion::arrow::buffer::{BooleanBuffer, NullBuffer};
use datafusion::arrow::compute::take;
use datafusion::arrow::datatypes::{DataType, FieldRef, Fields};
use orc_rust::proto::column_encoding::Kind as EncodingKind;
use orc_rust::proto::stream::Kind as StreamKind;
use orc_rust::proto::r#type::Kind;

use super::footer::Writer;
use super::runs::{Booleans, Encoding, Integers};
use super::schema::Column;
use super::stream::{Positions, Stream, bad_index};
use super::stripe::{Index, StripeData};
use super::values::{Clock, byte_strings, decimals, floats, offsets};
use crate::scan::conversion::checked_cast;
use crate::scan::legacy_time::Stored;
use crate::types::children;
use crate::{Error, Result};

/// A row group of a stripe, at which decoders start.
pub(super) struct Start<'a> {
    pub(super) data: &'a StripeData,
    pub(super) index: &'a Index,
    pub(super) group: usize,
    pub(super) writer: Writer,
}

pub(super) struct Decoder {
    data_type: DataType,
    /// Which rows are not NULL. The other streams, and the children, hold only those.
    present: Option<Booleans>,
    values: Values,
}

enum Values {
    Booleans(Booleans),
    Integers(Integers),
    Dates(Integers, Stored),
    Floats(Stream),
    Doubles(Stream),
    Strings {
        bytes: Stream,
        lengths: Integers,
    },
    Dictionary {
        keys: Integers,
        words: ArrayRef,
    },
    Decimals {
        digits: Stream,
        scales: Integers,
    },
    Timestamps {
        seconds: Integers,
        nanos: Integers,
        clock: Clock,
    },
    Struct(Vec<Decoder>),
    /// A list or a map.
    Repeated {
        lengths: Integers,
        children: Vec<Decoder>,
    },
    /// No table can have a union, so one is only ever an unwanted field of a struct.
    Skipped,
}

impl Decoder {
    pub(super) fn new(column: &Column, start: &Start<'_>) -> Result<Self> {
        let (id, data_type) = (column.id(), column.field.data_type().clone());
        if column.kind == Kind::Union {
            let (present, values) = (None, Values::Skipped);
            return Ok(Self {
                data_type,
                present,
                values,
            });
        }
        let entry = (start.index.get(&id)).and_then(|entries| entries.get(start.group));
        let has_nulls = start.data.has(id, StreamKind::Present);
        let mut positions = Positions::new(match (start.group, entry) {
            (0, _) => None,
            (_, Some(entry)) => Some(&entry.positions),
            // Enough for a struct without NULLs, which some writers do not index.
            (_, None) if column.kind == Kind::Struct => Some(&[]),
            (_, None) => return Err(bad_index()),
        });
        let present = has_nulls
            .then(|| Booleans::new(start.data.stream(id, StreamKind::Present), &mut positions))
            .transpose()?;
        let children = column.children.iter().map(|child| Self::new(child, start));
        let children = children.collect::<Result<_>>()?;
        let values = Values::new(column, children, start, &mut positions)?;
        if column.kind != Kind::Struct || has_nulls {
            positions.finish()?;
        }
        Ok(Self {
            data_type,
            present,
            values,
        })
    }

    pub(super) fn next(&mut self, rows: usize) -> Result<ArrayRef> {
        let present = self.present.as_mut().map(|present| present.take(rows));
        let present = present.transpose()?;
        let count = present.as_ref().map_or(rows, BooleanBuffer::count_set_bits);
        if count == 0 {
            return Ok(new_null_array(&self.data_type, rows));
        }
        let values = self.values.next(count, &self.data_type)?;
        match present.filter(|_| count < rows) {
            Some(present) => spread(&values, present),
            None => Ok(values),
        }
    }
}

impl Values {
    /// Streams are opened in the order in which the index gives their positions.
    fn new(
        column: &Column,
        children: Vec<Decoder>,
        start: &Start<'_>,
        at: &mut Positions<'_>,
    ) -> Result<Self> {
        use StreamKind::{Data, DictionaryData, Length, Secondary};
        let (data, data_type) = (start.data, column.field.data_type());
        let stored = data.layout.encoding(column.id())?;
        let encoding =
            EncodingKind::try_from(stored.kind.unwrap_or_default()).map_err(|unknown| {
                Error::unsupported(format!(
                    "ORC's encoding number {} is not supported",
                    unknown.0
                ))
            })?;
        let (signed, unsigned) = match encoding {
            EncodingKind::Direct | EncodingKind::Dictionary => (
                Encoding::V1 { signed: true },
                Encoding::V1 { signed: false },
            ),
            _ => (
                Encoding::V2 { signed: true },
                Encoding::V2 { signed: false },
            ),
        };
        let has_dictionary = matches!(
            encoding,
            EncodingKind::Dictionary | EncodingKind::DictionaryV2
        );
        let stream = |kind| data.stream(column.id(), kind);

        Ok(match column.kind {
            Kind::String | Kind::Varchar | Kind::Char | Kind::Binary if has_dictionary => {
                let lengths = Integers::new(stream(Length), unsigned, &mut Positions::new(None))?
                    .take(stored.dictionary_size() as usize)?;
                Self::Dictionary {
                    words: byte_strings(&mut stream(DictionaryData), &lengths, data_type)?,
                    keys: Integers::new(stream(Data), unsigned, at)?,
                }
            }
            _ if has_dictionary => {
                return Err(Error::unsupported(
                    "a column that is not text has a dictionary",
                ));
            }
            Kind::String | Kind::Varchar | Kind::Char | Kind::Binary => Self::Strings {
                bytes: stream(Data).at(at)?,
                lengths: Integers::new(stream(Length), unsigned, at)?,
            },
            Kind::Boolean => Self::Booleans(Booleans::new(stream(Data), at)?),
            Kind::Byte => Self::Integers(Integers::new(stream(Data), Encoding::Bytes, at)?),
            Kind::Short | Kind::Int | Kind::Long => {
                Self::Integers(Integers::new(stream(Data), signed, at)?)
            }
            Kind::Date => Self::Dates(
                Integers::new(stream(Data), signed, at)?,
                Stored::Days(start.writer.calendar),
            ),
            Kind::Float => Self::Floats(stream(Data).at(at)?),
            Kind::Double => Self::Doubles(stream(Data).at(at)?),
            Kind::Decimal => Self::Decimals {
                digits: stream(Data).at(at)?,
                scales: Integers::new(stream(Secondary), signed, at)?,
            },
            Kind::Timestamp | Kind::TimestampInstant => {
                let zone = data.layout.time_zone.as_deref();
                Self::Timestamps {
                    seconds: Integers::new(stream(Data), signed, at)?,
                    nanos: Integers::new(stream(Secondary), unsigned, at)?,
                    clock: Clock::new(
                        zone.filter(|_| column.kind == Kind::Timestamp),
                        start.writer,
                    )?,
                }
            }
            Kind::Struct => Self::Struct(children),
            Kind::List | Kind::Map => Self::Repeated {
                lengths: Integers::new(stream(Length), unsigned, at)?,
                children,
            },
            Kind::Union => Self::Skipped,
        })
    }

    fn next(&mut self, count: usize, data_type: &DataType) -> Result<ArrayRef> {
        let typed = |values| checked_cast(&(Arc::new(Int64Array::from(values)) as _), data_type);
        Ok(match self {
            Self::Booleans(values) => Arc::new(BooleanArray::new(values.take(count)?, None)),
            Self::Integers(values) => typed(values.take(count)?)?,
            Self::Dates(days, stored) => stored.restore(&typed(days.take(count)?)?)?,
            Self::Floats(bytes) => Arc::new(Float32Array::from(floats(
                bytes,
                count,
                f32::from_le_bytes,
            )?)),
            Self::Doubles(bytes) => Arc::new(Float64Array::from(floats(
                bytes,
                count,
                f64::from_le_bytes,
            )?)),
            Self::Strings { bytes, lengths } => {
                byte_strings(bytes, &lengths.take(count)?, data_type)?
            }
            Self::Dictionary { keys, words } => {
                let keys = keys.take(count)?;
                if keys.iter().any(|key| *key as usize >= words.len()) {
                    return Err(Error::corrupt("a value is missing from its dictionary"));
                }
                take(words, &Int64Array::from(keys), None)?
            }
            Self::Decimals { digits, scales } => decimals(digits, &scales.take(count)?, data_type)?,
            Self::Timestamps {
                seconds,
                nanos,
                clock,
            } => clock.timestamps(&seconds.take(count)?, &nanos.take(count)?, data_type)?,
            Self::Struct(fields) => Arc::new(next_struct(children(data_type), fields, count)?),
            Self::Repeated {
                lengths,
                children: decoders,
            } => {
                let offsets = offsets(&lengths.take(count)?)?;
                let fields = children(data_type);
                let items = next_struct(fields, decoders, offsets[count] as usize)?;
                match data_type {
                    DataType::Map(entry, _) => Arc::new(MapArray::try_new(
                        Arc::clone(entry),
                        offsets,
                        items,
                        None,
                        false,
                    )?),
                    _ => {
                        let (element, values) =
                            (Arc::clone(&fields[0]), Arc::clone(items.column(0)));
                        Arc::new(ListArray::try_new(element, offsets, values, None)?)
                    }
                }
            }
            Self::Skipped => new_null_array(data_type, count),
        })
    }
}

fn next_struct(fields: &[FieldRef], decoders: &mut [Decoder], count: usize) -> Result<StructArray> {
    let columns = decoders.iter_mut().map(|decoder| decoder.next(count));
    let columns = columns.collect::<Result<_>>()?;
    Ok(StructArray::try_new_with_length(
        Fields::from(fields),
        columns,
        None,
        count,
    )?)
}

/// Puts NULLs between the values.
fn spread(values: &ArrayRef, present: BooleanBuffer) -> Result<ArrayRef> {
    let mut sources = vec![0; present.len()];
    for (source, row) in (0..).zip(present.set_indices()) {
        sources[row] = source;
    }
    let sources = UInt32Array::new(sources.into(), Some(NullBuffer::new(present)));
    Ok(take(values, &sources, None)?)
}
