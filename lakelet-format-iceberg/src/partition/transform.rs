//! From the values of a column to the partition values that hold them.

use std::ops::Bound;

use chrono::{Datelike, NaiveDate};
use datafusion::arrow::datatypes::{DataType, TimeUnit};
use iceberg::spec::{Datum, PrimitiveLiteral, PrimitiveType, Transform};
use iceberg::transform::create_transform_function;

use crate::literal::{Literal, ticks_per_day};

/// The values between a lower and an upper limit.
pub(super) type Span = (Bound<Literal>, Bound<Literal>);

pub(super) fn point(value: Literal) -> Span {
    (Bound::Included(value.clone()), Bound::Included(value))
}

/// The type of the partition values.
pub(crate) fn result_type(transform: Transform, source: &DataType) -> DataType {
    match transform {
        Transform::Identity | Transform::Truncate(_) => source.clone(),
        _ => DataType::Int32,
    }
}

/// Spans that hold the partition value of every value in `span`. `None` if any could.
pub(super) fn project(transform: Transform, source: &DataType, span: &Span) -> Option<Vec<Span>> {
    let limit = |limit: &Bound<Literal>, inward: i128| {
        let value = match limit {
            Bound::Unbounded => return Some(Bound::Unbounded),
            // So that `ts < midnight` leaves out the day that starts then.
            Bound::Excluded(Literal::Integer(value)) => {
                Literal::Integer(value.checked_add(inward)?)
            }
            Bound::Excluded(value) | Bound::Included(value) => value.clone(),
        };
        apply(transform, source, &value).map(Bound::Included)
    };
    match (transform, span) {
        (Transform::Identity, _) => Some(vec![span.clone()]),
        (Transform::Bucket(_), (Bound::Included(low), Bound::Included(high))) if low == high => {
            Some(vec![point(apply(transform, source, low)?)])
        }
        (Transform::Truncate(width), (low, high)) => {
            let mut spans = vec![(limit(low, 1)?, limit(high, -1)?)];
            // Writers let the least integers wrap around, which puts them among the greatest.
            if source.is_integer() {
                spans.extend([i32::MAX.into(), i64::MAX.into()].map(|greatest: i128| {
                    let wrapped = Literal::Integer(greatest - i128::from(width));
                    let greatest = Literal::Integer(greatest);
                    (Bound::Excluded(wrapped), Bound::Included(greatest))
                }));
            }
            Some(spans)
        }
        (Transform::Year | Transform::Month | Transform::Day | Transform::Hour, (low, high)) => {
            let high = match limit(high, -1)? {
                // Java before 0.11 put times before 1970 one partition too late.
                Bound::Included(Literal::Integer(early @ ..0)) => {
                    Bound::Included(Literal::Integer(early + 1))
                }
                other => other,
            };
            Some(vec![(limit(low, 1)?, high)])
        }
        _ => None,
    }
}

/// Only the hash comes from the library, whose other transforms overflow on extreme values, which a
/// filter is free to hold.
fn apply(transform: Transform, source: &DataType, value: &Literal) -> Option<Literal> {
    let integer = match (transform, value) {
        (Transform::Bucket(1..=0x7fff_ffff), _) => {
            let function = create_transform_function(&transform).ok()?;
            let bucket = function.transform_literal(&hashed_as(source, value)?);
            match bucket.ok()??.literal() {
                PrimitiveLiteral::Int(bucket) => (*bucket).into(),
                _ => return None,
            }
        }
        (Transform::Truncate(width), Literal::Bytes(bytes)) => {
            let width = width as usize;
            let end = if source.is_string() {
                let mut characters = str::from_utf8(bytes).ok()?.char_indices();
                characters.nth(width).map(|(start, _)| start)
            } else {
                Some(width)
            };
            let kept = end.and_then(|end| bytes.get(..end)).unwrap_or(bytes);
            return Some(Literal::Bytes(kept.into()));
        }
        (Transform::Truncate(width), Literal::Integer(value)) => {
            value.checked_sub(value.checked_rem_euclid(width.into())?)?
        }
        (_, Literal::Integer(ticks)) => periods_since_1970(transform, source, *ticks)?,
        _ => return None,
    };
    Some(Literal::Integer(integer))
}

fn hashed_as(source: &DataType, value: &Literal) -> Option<Datum> {
    match (source, value) {
        (_, Literal::Bytes(bytes)) => Some(Datum::binary(bytes.iter().copied())),
        (DataType::Decimal128(..), Literal::Integer(digits)) => {
            let decimal = PrimitiveType::Decimal {
                precision: 38,
                scale: 0,
            };
            Datum::try_from_bytes(&digits.to_be_bytes(), decimal).ok()
        }
        (DataType::Timestamp(TimeUnit::Nanosecond, _), Literal::Integer(nanos)) => {
            i64::try_from(nanos.div_euclid(1000)).ok().map(Datum::long)
        }
        (_, Literal::Integer(value)) => i64::try_from(*value).ok().map(Datum::long),
        (_, Literal::Float(_)) => None,
    }
}

pub(crate) fn periods_since_1970(
    transform: Transform,
    source: &DataType,
    ticks: i128,
) -> Option<i128> {
    let per_day = match source {
        DataType::Date32 => 1,
        DataType::Timestamp(unit, _) => ticks_per_day(*unit),
        _ => return None,
    };
    let days = ticks.div_euclid(per_day);
    let date = || NaiveDate::from_epoch_days(days.try_into().ok()?);
    let years = || Some(date()?.year() - 1970);
    match transform {
        Transform::Hour => ticks.checked_div_euclid(per_day / 24),
        Transform::Day => Some(days),
        Transform::Month => Some((years()? * 12 + date()?.month0() as i32).into()),
        Transform::Year => years().map(i128::from),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use std::ops::RangeBounds;

    use proptest::prelude::*;

    use super::*;

    /// Whether the spans for each comparison that `value` passes hold its partition.
    fn holds(
        transform: Transform,
        source: &DataType,
        value: Literal,
        others: &[Literal],
        partition: Literal,
    ) -> bool {
        let limits = |limit: &Literal| {
            [
                Bound::Included(limit.clone()),
                Bound::Excluded(limit.clone()),
            ]
        };
        let one_sided = (others.iter().chain([&value]).flat_map(limits))
            .flat_map(|limit| [(limit.clone(), Bound::Unbounded), (Bound::Unbounded, limit)]);
        one_sided
            .chain([point(value.clone())])
            .filter(|span| span.contains(&value))
            .filter_map(|span| project(transform, source, &span))
            .all(|spans| spans.iter().any(|span| span.contains(&partition)))
    }

    fn by_library(transform: Transform, value: Datum) -> Literal {
        let function = create_transform_function(&transform).unwrap();
        match function.transform_literal_result(&value).unwrap().literal() {
            PrimitiveLiteral::Int(value) => Literal::Integer((*value).into()),
            PrimitiveLiteral::Long(value) => Literal::Integer((*value).into()),
            PrimitiveLiteral::String(text) => Literal::Bytes(text.as_bytes().into()),
            other => panic!("unexpected {other:?}"),
        }
    }

    proptest! {
        #[test]
        fn no_time_is_outside_its_projection(hours in -20_000..20_000i64, micros in -2..3i64, other: i64) {
            let value = hours * 3_600_000_000 + micros;
            let others = [value - 1, value + 1, other].map(|near| Literal::Integer(near.into()));
            let source = DataType::Timestamp(TimeUnit::Microsecond, None);
            for transform in [Transform::Year, Transform::Month, Transform::Day, Transform::Hour, Transform::Bucket(7)] {
                let partition = by_library(transform, Datum::timestamp_micros(value));
                prop_assert!(holds(transform, &source, Literal::Integer(value.into()), &others, partition));
            }
        }

        #[test]
        fn no_integer_is_outside_its_projection(
            value in prop_oneof![-50..50i32, i32::MIN..i32::MIN + 20, any::<i32>()],
            other: i32,
            width in 1..20i32,
        ) {
            let partition = Literal::Integer(value.wrapping_sub(value.rem_euclid(width)).into());
            let others = [value.wrapping_sub(1), value.wrapping_add(1), other].map(|near| Literal::Integer(near.into()));
            let transform = Transform::Truncate(width as u32);
            prop_assert!(holds(transform, &DataType::Int32, Literal::Integer(value.into()), &others, partition));
        }

        #[test]
        fn no_string_is_outside_its_projection(value in "[aé😀]{0,4}", other in "[aé😀]{0,4}", width in 1..4u32) {
            let literal = |text: &str| Literal::Bytes(text.as_bytes().into());
            for transform in [Transform::Truncate(width), Transform::Bucket(width)] {
                let partition = by_library(transform, Datum::string(&value));
                prop_assert!(holds(transform, &DataType::Utf8, literal(&value), &[literal(&other)], partition));
            }
        }
    }

    #[test]
    fn a_width_of_zero_skips_nothing() {
        for transform in [Transform::Bucket(0), Transform::Truncate(0)] {
            let span = point(Literal::Integer(1));
            assert_eq!(project(transform, &DataType::Int32, &span), None);
        }
    }
}
