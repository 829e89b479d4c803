//! What can safely be taken from the statistics of a file, a stripe or a row group.

use datafusion::arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::ScalarValue;
use orc_rust::proto::ColumnStatistics;
use orc_rust::proto::r#type::Kind;

use super::footer::Writer;
use super::schema::Column;
use crate::scan::ColumnBounds;
use crate::scan::legacy_time::{Calendar, FIRST_GREGORIAN_DAY, SECONDS_IN_DAY};

/// Before this version of the writer, the limits of strings, decimals and dates were merged wrongly.
const HIVE_8732: u32 = 1;
/// In this version alone, Java's limits of decimals of up to 18 digits are wrong.
const ORC_135: u32 = 6;

/// Writers disagree on the zone and the rounding of timestamps' limits, but by less than this.
const TIMESTAMP_SLACK_MILLIS: i64 = SECONDS_IN_DAY * 1000;

/// The bounds of a top-level column over `rows` rows.
pub(super) fn bounds(
    column: &Column,
    statistics: Option<&ColumnStatistics>,
    rows: u64,
    writer: Writer,
) -> ColumnBounds {
    let Some(statistics) = statistics.filter(|_| column.children.is_empty()) else {
        return ColumnBounds::default();
    };
    let nulls = (statistics.number_of_values)
        .and_then(|values| rows.checked_sub(values))
        .filter(|nulls| statistics.has_null.is_none_or(|any| any == (*nulls > 0)));
    let typed = |value: ScalarValue| value.cast_to(column.field.data_type()).ok();
    match limits(column, statistics, writer).filter(|_| statistics.number_of_values() > 0) {
        Some((min, max)) => ColumnBounds::new(typed(min), typed(max), nulls),
        None => ColumnBounds::new(None, None, nulls),
    }
}

/// Floats have none, since their limits leave NaN out.
fn limits(
    column: &Column,
    statistics: &ColumnStatistics,
    writer: Writer,
) -> Option<(ScalarValue, ScalarValue)> {
    let is_gregorian = |day| writer.calendar == Calendar::Gregorian || day >= FIRST_GREGORIAN_DAY;
    let texts = |min: &Option<String>, max: &Option<String>| {
        Some((min.as_deref()?.into(), max.as_deref()?.into()))
    };
    match column.kind {
        Kind::Byte | Kind::Short | Kind::Int | Kind::Long => {
            let limits = statistics.int_statistics.as_ref()?;
            Some((limits.minimum?.into(), limits.maximum?.into()))
        }
        _ if writer.version < HIVE_8732 => None,
        // A limit that was cut short is kept in another field.
        Kind::String | Kind::Varchar => {
            let limits = statistics.string_statistics.as_ref()?;
            texts(&limits.minimum, &limits.maximum)
        }
        Kind::Decimal => {
            let limits = statistics.decimal_statistics.as_ref()?;
            let is_short = matches!(column.field.data_type(), DataType::Decimal128(..=18, _));
            let is_wrong = writer.is_java && writer.version == ORC_135 && is_short;
            texts(&limits.minimum, &limits.maximum).filter(|_| !is_wrong)
        }
        Kind::Date => {
            let limits = statistics.date_statistics.as_ref()?;
            let (min, max) = limits.minimum.zip(limits.maximum)?;
            let date = |day| ScalarValue::Date32(Some(day));
            is_gregorian(min.into()).then(|| (date(min), date(max)))
        }
        Kind::Timestamp | Kind::TimestampInstant => {
            let limits = statistics.timestamp_statistics.as_ref()?;
            let min = limits.minimum_utc?.checked_sub(TIMESTAMP_SLACK_MILLIS)?;
            let max = limits.maximum_utc?.checked_add(TIMESTAMP_SLACK_MILLIS)?;
            let time = |millis: i64| match column.field.data_type() {
                DataType::Timestamp(TimeUnit::Nanosecond, zone) => {
                    let nanos = millis.checked_mul(1_000_000)?;
                    Some(ScalarValue::TimestampNanosecond(Some(nanos), zone.clone()))
                }
                DataType::Timestamp(_, zone) => {
                    let micros = Some(millis.checked_mul(1_000)?);
                    Some(ScalarValue::TimestampMicrosecond(micros, zone.clone()))
                }
                _ => None,
            };
            let first_day = min.div_euclid(SECONDS_IN_DAY * 1000);
            time(min).zip(time(max)).filter(|_| is_gregorian(first_day))
        }
        _ => None,
    }
}
