//! The values that take more than a run of integers: floats, strings, decimals and timestamps.

use std::sync::Arc;

use datafusion::arrow::array::{
    ArrayRef, ArrowPrimitiveType, BinaryArray, Decimal128Array, Int64Array, PrimitiveArray,
};
use datafusion::arrow::buffer::OffsetBuffer;
use datafusion::arrow::datatypes::{DataType, TimeUnit};

use super::footer::Writer;
use super::stream::Stream;
use crate::scan::conversion::checked_cast;
use crate::scan::legacy_time::{Calendar, Stored, Zone, out_of_range, units_in_second};
use crate::{Error, Result};

pub(super) fn floats<T: ArrowPrimitiveType, const SIZE: usize>(
    stream: &mut Stream,
    count: usize,
    from_bytes: impl Fn([u8; SIZE]) -> T::Native,
) -> Result<ArrayRef> {
    let mut bytes = Vec::new();
    stream.append(count * SIZE, &mut bytes)?;
    let values = bytes.as_chunks().0.iter().copied().map(from_bytes);
    Ok(Arc::new(PrimitiveArray::<T>::new(values.collect(), None)))
}

pub(super) fn offsets(lengths: &[i64]) -> Result<OffsetBuffer<i32>> {
    let mut offsets = Vec::with_capacity(lengths.len() + 1);
    let mut end = 0i32;
    offsets.push(end);
    for length in lengths {
        end = (u32::try_from(*length).ok())
            .and_then(|length| end.checked_add_unsigned(length))
            .ok_or_else(|| Error::corrupt("a length is damaged, or a batch is over 2 GiB"))?;
        offsets.push(end);
    }
    Ok(OffsetBuffer::new(offsets.into()))
}

pub(super) fn byte_strings(
    stream: &mut Stream,
    lengths: &[i64],
    data_type: &DataType,
) -> Result<ArrayRef> {
    let offsets = offsets(lengths)?;
    let mut bytes = Vec::new();
    stream.append(offsets[lengths.len()] as usize, &mut bytes)?;
    let values: ArrayRef = Arc::new(BinaryArray::try_new(offsets, bytes.into(), None)?);
    if data_type.is_string() {
        // By way of plain strings, which Arrow checks all at once.
        return checked_cast(&checked_cast(&values, &DataType::Utf8)?, data_type);
    }
    checked_cast(&values, data_type)
}

/// Each value has a scale of its own, since writers drop trailing zeros.
pub(super) fn decimals(
    digits: &mut Stream,
    scales: &[i64],
    data_type: &DataType,
) -> Result<ArrayRef> {
    let DataType::Decimal128(precision, wanted) = *data_type else {
        return Err(Error::internal(format!("{data_type} is not a decimal")));
    };
    let limit = 10u128.pow(precision.into());
    let values = scales.iter().map(|scale| {
        let value = digits.varint()?;
        let value = (value >> 1) as i128 ^ -((value & 1) as i128);
        rescale(value, i64::from(wanted).saturating_sub(*scale))
            .filter(|value| value.unsigned_abs() < limit)
            .ok_or_else(|| Error::corrupt(format!("a value does not fit {data_type}")))
    });
    let values = Decimal128Array::from(values.collect::<Result<Vec<_>>>()?);
    Ok(Arc::new(values.with_data_type(data_type.clone())))
}

fn rescale(value: i128, more_digits: i64) -> Option<i128> {
    let factor = || 10i128.checked_pow(more_digits.unsigned_abs().try_into().ok()?);
    match more_digits {
        _ if more_digits == 0 || value == 0 => Some(value),
        1.. => value.checked_mul(factor()?),
        _ => factor()
            .filter(|factor| value % factor == 0)
            .map(|factor| value / factor),
    }
}

/// Timestamps count seconds from the start of 2015 in the writer's zone.
pub(super) struct Clock {
    epoch: i64,
    stored: Stored,
}

impl Clock {
    pub(super) fn new(zone: Option<&str>, writer: Writer) -> Result<Self> {
        const START_OF_2015: i64 = 1_420_070_400;
        let mut zone = zone.map_or(Ok(Zone::UTC), Zone::parse)?;
        if writer.is_java {
            zone = zone.of_old_java();
        }
        Ok(Self {
            epoch: zone.instant(START_OF_2015).ok_or_else(out_of_range)?,
            stored: match writer.calendar {
                calendar if !writer.means_instants => Stored::WallClock(calendar, zone),
                Calendar::Gregorian => Stored::AsWritten,
                Calendar::Julian | Calendar::Unknown => Stored::JavaInstant(zone),
            },
        })
    }

    pub(super) fn timestamps(
        &self,
        seconds: &[i64],
        nanos: &[i64],
        data_type: &DataType,
    ) -> Result<ArrayRef> {
        let in_second = match data_type {
            DataType::Timestamp(unit, _) => units_in_second(*unit),
            _ => units_in_second(TimeUnit::Microsecond),
        };
        let values = seconds.iter().zip(nanos).map(|(second, nanos)| {
            let (second, nanos) = self.instant(*second, *nanos).ok_or_else(out_of_range)?;
            let whole = i128::from(self.stored.restore_second(second)?) * i128::from(in_second);
            let fraction = nanos / (1_000_000_000 / in_second);
            i64::try_from(whole + i128::from(fraction)).map_err(|_| out_of_range())
        });
        let values = Int64Array::from(values.collect::<Result<Vec<_>>>()?);
        checked_cast(&(Arc::new(values) as _), data_type)
    }

    /// Seconds since 1970, and the nanoseconds after that second.
    fn instant(&self, second: i64, nanos: i64) -> Option<(i64, i64)> {
        // The low three bits count the trailing zeros that were dropped, less one.
        let nanos = match nanos & 7 {
            0 => nanos >> 3,
            zeros => (nanos >> 3).checked_mul(10i64.pow(zeros as u32 + 1))?,
        };
        let second = second.checked_add(self.epoch)?;
        match nanos {
            // Before 1970, Arrow counts the fraction backwards.
            -999_999_999..0 => Some((second.checked_sub(1)?, nanos + 1_000_000_000)),
            // Java counts it forwards, but rounds its milliseconds to a second towards 1970.
            1_000_000..1_000_000_000 if second < 0 => Some((second.checked_sub(1)?, nanos)),
            0..1_000_000_000 => Some((second, nanos)),
            _ => None,
        }
    }
}
