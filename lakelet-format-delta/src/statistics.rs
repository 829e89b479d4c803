//! True bounds from the log's statistics, which writers cut short and round.

use datafusion::arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use delta_kernel::DeltaResult;
use deltalake::arrow::array::{Array, ArrayRef, AsArray, Int64Array, StructArray};
use deltalake::arrow::compute::concat;
use deltalake::arrow::datatypes::{
    ArrowPrimitiveType, Date32Type, Decimal128Type, Int8Type, Int16Type, Int32Type, Int64Type,
    TimestampMicrosecondType,
};
use lakelet_core::scan::ColumnBounds;

/// The statistics of a version's files, a row for each, in the columns' current types.
#[derive(Debug)]
pub(crate) struct Statistics(Option<StructArray>);

impl Statistics {
    pub(crate) fn new(batches: &[ArrayRef]) -> DeltaResult<Self> {
        if batches.is_empty() {
            return Ok(Self(None));
        }
        let all = concat(&Vec::from_iter(batches.iter().map(AsRef::as_ref)))?;
        Ok(Self(all.as_struct_opt().cloned()))
    }

    /// How many rows each file stores, deleted ones included.
    pub(crate) fn rows(&self) -> Counts<'_> {
        let all = self.0.as_ref();
        Counts::new(all.and_then(|all| all.column_by_name("numRecords")))
    }

    pub(crate) fn column<'a>(
        &'a self,
        physical_name: &str,
        data_type: &'a DataType,
    ) -> ColumnStatistics<'a> {
        let part = |kind| {
            let columns = self.0.as_ref()?.column_by_name(kind)?.as_struct_opt()?;
            columns.column_by_name(physical_name)
        };
        ColumnStatistics {
            data_type,
            mins: part("minValues"),
            maxes: part("maxValues"),
            // Of a list or a map, some writers count the NULLs inside it.
            nulls: Counts::new(part("nullCount").filter(|_| !data_type.is_nested())),
        }
    }

    pub(crate) fn memory_size(&self) -> usize {
        self.0.as_ref().map_or(0, Array::get_array_memory_size)
    }
}

/// A count for each file, where it is known.
pub(crate) struct Counts<'a>(Option<&'a Int64Array>);

impl<'a> Counts<'a> {
    fn new(counts: Option<&'a ArrayRef>) -> Self {
        Self(counts.and_then(|counts| counts.as_primitive_opt()))
    }

    pub(crate) fn get(&self, file: usize) -> Option<u64> {
        let counts = self.0.filter(|counts| counts.is_valid(file))?;
        counts.value(file).try_into().ok()
    }
}

pub(crate) struct ColumnStatistics<'a> {
    data_type: &'a DataType,
    mins: Option<&'a ArrayRef>,
    maxes: Option<&'a ArrayRef>,
    nulls: Counts<'a>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Side {
    Min,
    Max,
}

impl ColumnStatistics<'_> {
    pub(crate) fn bounds(&self, file: usize, has_deletion_vector: bool) -> ColumnBounds {
        // Beside a deletion vector, statistics are of either all rows or the live ones. The limits
        // hold for the live ones both ways, but of the NULL counts only 0 means the same.
        let nulls = self.nulls.get(file);
        ColumnBounds::new(
            self.limit(self.mins, file, Side::Min),
            self.limit(self.maxes, file, Side::Max),
            nulls.filter(|nulls| *nulls == 0 || !has_deletion_vector),
        )
    }

    /// Floats have none, since writers leave NaN out.
    fn limit(&self, limits: Option<&ArrayRef>, file: usize, side: Side) -> Option<ScalarValue> {
        let limits = limits.filter(|limits| limits.is_valid(file))?;
        Some(match self.data_type {
            DataType::Int8 => value::<Int8Type>(limits, file)?.into(),
            DataType::Int16 => value::<Int16Type>(limits, file)?.into(),
            DataType::Int32 => value::<Int32Type>(limits, file)?.into(),
            DataType::Int64 => value::<Int64Type>(limits, file)?.into(),
            DataType::Date32 => ScalarValue::Date32(Some(value::<Date32Type>(limits, file)?)),
            DataType::Timestamp(_, zone) => {
                let stated = value::<TimestampMicrosecondType>(limits, file)?;
                let limit = timestamp_limit(stated, side)?;
                ScalarValue::TimestampMicrosecond(Some(limit), zone.clone())
            }
            &DataType::Decimal128(precision, scale) => {
                let stated = value::<Decimal128Type>(limits, file)?;
                let limit = decimal_limit(stated, precision, scale, side)?;
                ScalarValue::Decimal128(Some(limit), precision, scale)
            }
            DataType::Utf8 => {
                let stated = limits.as_string_opt::<i32>()?.value(file);
                ScalarValue::Utf8View(Some(match side {
                    Side::Min => stated.to_owned(),
                    Side::Max => string_max(stated)?,
                }))
            }
            _ => return None,
        })
    }
}

fn value<T: ArrowPrimitiveType>(values: &ArrayRef, row: usize) -> Option<T::Native> {
    Some(values.as_primitive_opt::<T>()?.value(row))
}

/// 1973, by when every time zone was a whole number of minutes from UTC.
const WHOLE_MINUTE_ZONES: i64 = 94_694_400_000_000;

/// Timestamps are cut to milliseconds, and Spark also cuts the seconds off a zone's offset.
fn timestamp_limit(micros: i64, side: Side) -> Option<i64> {
    let is_early = micros < WHOLE_MINUTE_ZONES;
    let slack = if is_early { 60_000_000 } else { 0 };
    match side {
        Side::Min => micros.checked_sub(slack),
        Side::Max => micros.checked_add(slack + 999),
    }
}

/// Some writers pass decimals through a 64-bit float, or a 64-bit integer that saturates.
fn decimal_limit(digits: i128, precision: u8, scale: i8, side: Side) -> Option<i128> {
    let whole = digits / 10i128.checked_pow(scale.try_into().ok()?)?;
    if whole == i64::MAX.into() || whole == i64::MIN.into() {
        return None;
    }
    let slack = (digits.checked_abs()? >> 48) + 1;
    let limit = digits.checked_add(if side == Side::Max { slack } else { -slack })?;
    let greatest = 10i128.checked_pow(precision.into())? - 1;
    Some(limit.clamp(-greatest, greatest))
}

/// A maximum may be any prefix of the true one, and Spark then appends a character that it takes
/// for the greatest. So the limit is the first text after all that start with the prefix.
fn string_max(stated: &str) -> Option<String> {
    let mut limit = (stated.trim_end_matches(['\u{7F}', '\u{FFFD}', char::MAX])).to_owned();
    let last = limit.pop()?;
    limit.push((last..=char::MAX).nth(1)?);
    Some(limit)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_saturated_decimal_is_no_limit() {
        assert_eq!(decimal_limit(i64::MAX.into(), 38, 0, Side::Max), None);
        assert_eq!(decimal_limit(i64::MIN.into(), 38, 0, Side::Min), None);
    }

    proptest! {
        #[test]
        fn a_string_cut_anywhere_stays_under_its_limit(
            text in "[ab\u{7F}é\u{D7FF}\u{FFFD}😀\u{10FFFF}]{0,6}",
            kept in 0..7usize,
            appended in "[\u{7F}\u{FFFD}\u{10FFFF}]?",
        ) {
            let stated = String::from_iter(text.chars().take(kept)) + &appended;
            prop_assert!(string_max(&stated).is_none_or(|limit| text <= limit));
        }

        #[test]
        fn a_timestamp_cut_to_milliseconds_stays_in_its_limits(micros in -1i64 << 50..1 << 52) {
            for stated in [micros / 1000 * 1000, micros.div_euclid(1000) * 1000] {
                prop_assert!(timestamp_limit(stated, Side::Min).unwrap() <= micros);
                prop_assert!(timestamp_limit(stated, Side::Max).unwrap() >= micros);
            }
        }

        #[test]
        fn a_decimal_that_was_a_float_stays_in_its_limits(
            bits in any::<i128>(),
            shift in 2..127u32,
            scale in 0..30i8,
        ) {
            let digits = bits >> shift;
            let unit = 10f64.powi(scale.into());
            let stated = (digits as f64 / unit * unit) as i128;
            let limit = |side| decimal_limit(stated, 38, scale, side);
            prop_assert!(limit(Side::Min).is_none_or(|limit| limit <= digits));
            prop_assert!(limit(Side::Max).is_none_or(|limit| limit >= digits));
        }
    }
}
