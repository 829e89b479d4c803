//! Casts to and from timestamps. One with a zone is read in that zone, and a number counts seconds.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray};
use datafusion::arrow::compute::cast as arrow_cast;
use datafusion::arrow::datatypes::{DataType, Decimal128Type, Int64Type, IntervalMonthDayNanoType};

use super::Cast;
use crate::Result;
use crate::operators::calendar::{
    Clock, INTERVAL, NANOS_PER_DAY, NANOS_PER_SECOND, from_ticks, interval_of, length_of, ticks_in,
};
use crate::types::Kind;

/// Its unscaled values count nanoseconds.
const SECONDS: DataType = DataType::Decimal128(38, 9);

/// With NULL for what is out of range.
pub(super) fn cast(values: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    let from = values.data_type();
    let source = Clock::of(from)?;
    let target = Clock::of(to)?;
    let change = |change: &dyn Fn(i128) -> Option<i64>| {
        let changed =
            ticks_in(values)?.unary_opt::<_, Int64Type>(|ticks| change(source.nanos(ticks)));
        from_ticks(&changed, to)
    };
    match (Kind::of(from), Kind::of(to)) {
        (Kind::Interval, _) => between_intervals(values, to),
        (Kind::Timestamp, Kind::Integer) => {
            let second = |ticks| Some(source.nanos(ticks).div_euclid(NANOS_PER_SECOND) as i64);
            let seconds = ticks_in(values)?.unary_opt::<_, Int64Type>(second);
            Ok(arrow_cast(&seconds, to)?)
        }
        (Kind::Timestamp, Kind::Decimal | Kind::Float) => {
            let seconds = ticks_in(values)?.unary::<_, Decimal128Type>(|ticks| source.nanos(ticks));
            let seconds: ArrayRef = Arc::new(seconds.with_data_type(SECONDS));
            Cast::TRY_IN_UTC.apply(&seconds, to)
        }
        (kind, _) if kind.is_number() => {
            let seconds = arrow_cast(values, &SECONDS)?;
            let seconds = seconds.as_primitive::<Decimal128Type>();
            from_ticks(&seconds.unary_opt(|nanos| target.nearest_ticks(nanos)), to)
        }
        (_, Kind::Date) => change(&|time| target.ticks(source.local(time)?)),
        (_, Kind::Time) => {
            change(&|time| target.ticks(source.local(time)?.rem_euclid(NANOS_PER_DAY)))
        }
        _ if source.zone.is_some() && target.zone.is_some() => {
            change(&|time| target.nearest_ticks(time))
        }
        _ => change(&|time| target.nearest_ticks(target.instant(source.local(time)?)?)),
    }
}

/// Arrow has several types of interval, and durations too.
fn between_intervals(values: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    let intervals = match values.data_type() {
        from @ DataType::Duration(_) => {
            let clock = Clock::of(from)?;
            let interval = |ticks| interval_of(clock.nanos(ticks));
            Arc::new(ticks_in(values)?.unary_opt::<_, IntervalMonthDayNanoType>(interval))
        }
        _ => arrow_cast(values, &INTERVAL)?,
    };
    if !matches!(to, DataType::Duration(_)) {
        return Ok(arrow_cast(&intervals, to)?);
    }
    let clock = Clock::of(to)?;
    let intervals = intervals.as_primitive::<IntervalMonthDayNanoType>();
    from_ticks(
        &intervals.unary_opt(|span| clock.ticks(length_of(span))),
        to,
    )
}
