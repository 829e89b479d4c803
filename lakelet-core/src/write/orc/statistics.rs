//! The bounds by which readers skip stripes: those of whole numbers, dates and short texts.

use datafusion::arrow::array::{Array, AsArray};
use datafusion::arrow::compute::{cast, max, max_string, min, min_string};
use datafusion::arrow::datatypes::{DataType, Date32Type, Int64Type};
use orc_rust::proto::{ColumnStatistics, DateStatistics, IntegerStatistics, StringStatistics};

use crate::Result;

const LONGEST_BOUND: usize = 1024;

/// `present` has no NULL.
pub(super) fn of(present: &dyn Array, has_null: bool) -> Result<ColumnStatistics> {
    let mut statistics = ColumnStatistics {
        number_of_values: Some(present.len() as u64),
        has_null: Some(has_null),
        ..ColumnStatistics::default()
    };
    match present.data_type() {
        _ if present.is_empty() => {}
        integer if integer.is_integer() => {
            let numbers = cast(present, &DataType::Int64)?;
            let numbers = numbers.as_primitive::<Int64Type>();
            statistics.int_statistics = Some(IntegerStatistics {
                minimum: min(numbers),
                maximum: max(numbers),
                sum: None,
            });
        }
        DataType::Date32 => {
            let days = present.as_primitive::<Date32Type>();
            statistics.date_statistics = Some(DateStatistics {
                minimum: min(days),
                maximum: max(days),
            });
        }
        DataType::Utf8 => {
            let texts = present.as_string::<i32>();
            let short = |text: Option<&str>| {
                text.filter(|text| text.len() <= LONGEST_BOUND)
                    .map(str::to_owned)
            };
            let bounds = short(min_string(texts)).zip(short(max_string(texts)));
            statistics.string_statistics = bounds.map(|(least, greatest)| StringStatistics {
                minimum: Some(least),
                maximum: Some(greatest),
                ..StringStatistics::default()
            });
        }
        _ => {}
    }
    Ok(statistics)
}

/// Those of two stripes together.
pub(super) fn merged(one: ColumnStatistics, other: ColumnStatistics) -> ColumnStatistics {
    let number_of_values = Some(one.number_of_values() + other.number_of_values());
    let has_null = Some(one.has_null() || other.has_null());
    macro_rules! widest {
        ($kind:ident) => {
            one.$kind.zip(other.$kind).map(|(mut both, other)| {
                both.minimum = both.minimum.min(other.minimum);
                both.maximum = both.maximum.max(other.maximum);
                both
            })
        };
    }
    let bounds = match (one.number_of_values(), other.number_of_values()) {
        (0, _) => other,
        (_, 0) => one,
        _ => ColumnStatistics {
            int_statistics: widest!(int_statistics),
            date_statistics: widest!(date_statistics),
            string_statistics: widest!(string_statistics),
            ..ColumnStatistics::default()
        },
    };
    ColumnStatistics {
        number_of_values,
        has_null,
        ..bounds
    }
}
