//! Turns the columns of one stripe into streams. Only the values that are not NULL are stored.

use datafusion::arrow::array::{Array, ArrayRef, AsArray, BooleanArray};
use datafusion::arrow::compute::{cast, filter};
use datafusion::arrow::datatypes::{
    DataType, Decimal128Type, Float32Type, Float64Type, Int8Type, Int64Type,
    TimestampMicrosecondType,
};
use orc_rust::proto::ColumnStatistics;
use orc_rust::proto::stream::Kind;

use super::{runs, statistics};
use crate::{Error, Result};

const START_OF_2015: i64 = 1_420_070_400;

pub(super) struct StripeColumns {
    /// Each with the number of its column, and not yet compressed.
    pub(super) streams: Vec<(u32, Kind, Vec<u8>)>,
    /// One for each column so far, at any depth.
    pub(super) statistics: Vec<ColumnStatistics>,
}

impl StripeColumns {
    pub(super) fn new(rows: usize) -> Self {
        let of_rows = ColumnStatistics {
            number_of_values: Some(rows as u64),
            has_null: Some(false),
            ..ColumnStatistics::default()
        };
        Self {
            streams: Vec::new(),
            statistics: vec![of_rows],
        }
    }

    pub(super) fn add(&mut self, values: &ArrayRef) -> Result<()> {
        let column = self.statistics.len() as u32;
        let mut push = |kind, bytes| self.streams.push((column, kind, bytes));
        let mut present = values.clone();
        if let Some(nulls) = values.nulls().filter(|nulls| nulls.null_count() > 0) {
            push(Kind::Present, runs::booleans(nulls.iter()));
            present = filter(values, &BooleanArray::from(nulls.inner().clone()))?;
        }
        let mut parts = Vec::new();
        match present.data_type() {
            DataType::Boolean => push(
                Kind::Data,
                runs::booleans(present.as_boolean().values().iter()),
            ),
            DataType::Int8 => push(
                Kind::Data,
                runs::bytes(present.as_primitive::<Int8Type>().values().inner()),
            ),
            DataType::Float32 => {
                let numbers = present.as_primitive::<Float32Type>().values().iter();
                push(
                    Kind::Data,
                    numbers.flat_map(|number| number.to_le_bytes()).collect(),
                );
            }
            DataType::Float64 => {
                let numbers = present.as_primitive::<Float64Type>().values().iter();
                push(
                    Kind::Data,
                    numbers.flat_map(|number| number.to_le_bytes()).collect(),
                );
            }
            DataType::Utf8 | DataType::Binary => {
                let bytes = cast(&present, &DataType::Binary)?;
                let bytes = bytes.as_binary::<i32>();
                let (start, length, lengths) = spans(bytes.value_offsets());
                push(Kind::Data, bytes.values()[start..][..length].to_vec());
                push(Kind::Length, lengths);
            }
            DataType::Decimal128(_, scale) => {
                let mut digits = Vec::new();
                let numbers = present.as_primitive::<Decimal128Type>().values().iter();
                numbers.for_each(|number| runs::zigzag(*number, &mut digits));
                push(Kind::Data, digits);
                push(
                    Kind::Secondary,
                    runs::signed(&vec![(*scale).into(); present.len()]),
                );
            }
            DataType::Timestamp(..) => {
                let times = present
                    .as_primitive::<TimestampMicrosecondType>()
                    .values()
                    .iter();
                let (seconds, nanos): (Vec<_>, Vec<_>) =
                    times.map(|micros| time(*micros)).collect::<Result<_>>()?;
                push(Kind::Data, runs::signed(&seconds));
                push(Kind::Secondary, runs::unsigned(&nanos));
            }
            DataType::Struct(_) => parts = present.as_struct().columns().to_vec(),
            DataType::List(_) => {
                let lists = present.as_list::<i32>();
                let (start, length, lengths) = spans(lists.value_offsets());
                push(Kind::Length, lengths);
                parts.push(lists.values().slice(start, length));
            }
            DataType::Map(..) => {
                let maps = present.as_map();
                let (start, length, lengths) = spans(maps.value_offsets());
                push(Kind::Length, lengths);
                parts.extend([maps.keys(), maps.values()].map(|part| part.slice(start, length)));
            }
            _ => {
                let numbers = cast(&present, &DataType::Int64)?;
                push(
                    Kind::Data,
                    runs::signed(numbers.as_primitive::<Int64Type>().values()),
                );
            }
        }
        self.statistics
            .push(statistics::of(&present, values.null_count() > 0)?);
        parts.iter().try_for_each(|part| self.add(part))
    }
}

/// Where the items of some values start, how many there are, and the stream of their lengths.
fn spans(offsets: &[i32]) -> (usize, usize, Vec<u8>) {
    let lengths = Vec::from_iter(offsets.windows(2).map(|pair| i64::from(pair[1] - pair[0])));
    (
        offsets[0] as usize,
        lengths.iter().sum::<i64>() as usize,
        runs::unsigned(&lengths),
    )
}

/// The seconds, and the nanoseconds with the count of their trailing zeros in the lowest bits.
fn time(micros: i64) -> Result<(i64, i64)> {
    let mut seconds = micros.div_euclid(1_000_000);
    let mut nanos = micros.rem_euclid(1_000_000) * 1000;
    // Java cuts milliseconds towards 1970, and its readers undo that for negative seconds alone.
    if seconds < 0 && nanos >= 1_000_000 {
        seconds += 1;
        if seconds == 0 {
            return Err(Error::invalid(
                "ORC cannot store a fraction of the last second of 1969",
            ));
        }
    }
    let mut zeros = 0;
    if nanos != 0 {
        nanos /= 10;
        while zeros < 7 && nanos % 10 == 0 {
            nanos /= 10;
            zeros += 1;
        }
    }
    Ok((seconds - START_OF_2015, nanos << 3 | zeros))
}
