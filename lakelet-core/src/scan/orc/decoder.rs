//! Turns the streams of a column into Arrow arrays.

use std::sync::Arc;

use datafusion::arrow::array::{
    ArrayRef, BooleanArray, Int64Array, StructArray, UInt32Array, new_null_array,
};
use datafusion::arrow::buffer::{BooleanBuffer, NullBuffer};
use datafusion::arrow::compute::take;
use datafusion::arrow::datatypes::{DataType, FieldRef, Float32Type, Float64Type};
use orc_rust::proto::column_encoding::Kind as EncodingKind;
use orc_rust::proto::stream::Kind as StreamKind;
use orc_rust::proto::r#type::Kind;

use super::footer::Writer;
use super::runs::{Booleans, Encoding, Integers};
use super::schema::Column;
use super::stream::{Positions, Stream, bad_index};
use super::stripe::{Index, StripeData};
use super::values::{Clock, byte_strings, decimals, floats, offsets};
use crate::arrays::{list_of, map_of, struct_of};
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
        let id = column.id();
        let data_type = column.field.data_type().clone();
        if column.kind == Kind::Union {
            return Ok(Self {
                data_type,
                present: None,
                values: Values::Skipped,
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
        use EncodingKind::{Dictionary, DictionaryV2, Direct};
        use StreamKind::{Data, DictionaryData, Length, Secondary};
        let data = start.data;
        let data_type = column.field.data_type();
        let stored = data.layout.encoding(column.id())?;
        let number = stored.kind.unwrap_or_default();
        let encoding = EncodingKind::try_from(number).map_err(|_| {
            Error::unsupported(format!("ORC's encoding number {number} is not supported"))
        })?;
        let [signed, unsigned] = [true, false].map(|signed| match encoding {
            Direct | Dictionary => Encoding::V1 { signed },
            _ => Encoding::V2 { signed },
        });
        let has_dictionary = matches!(encoding, Dictionary | DictionaryV2);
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
                let problem = "a column that is not text has a dictionary";
                return Err(Error::unsupported(problem));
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
                let zone = zone.filter(|_| column.kind == Kind::Timestamp);
                Self::Timestamps {
                    seconds: Integers::new(stream(Data), signed, at)?,
                    nanos: Integers::new(stream(Secondary), unsigned, at)?,
                    clock: Clock::new(zone, start.writer)?,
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
            Self::Floats(bytes) => floats::<Float32Type, _>(bytes, count, f32::from_le_bytes)?,
            Self::Doubles(bytes) => floats::<Float64Type, _>(bytes, count, f64::from_le_bytes)?,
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
                    DataType::Map(entry, _) => map_of(entry, false, &offsets, items, None)?,
                    _ => list_of(&fields[0], &offsets, Arc::clone(items.column(0)), None)?,
                }
            }
            Self::Skipped => new_null_array(data_type, count),
        })
    }
}

fn next_struct(fields: &[FieldRef], decoders: &mut [Decoder], count: usize) -> Result<StructArray> {
    let columns = decoders.iter_mut().map(|decoder| decoder.next(count));
    struct_of(fields, columns.collect::<Result<_>>()?, None, count)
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
