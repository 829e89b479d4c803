//! CAST, and the conversions that operators make by themselves.

mod from_text;
mod nested;
mod times;
mod to_text;

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, Decimal128Array, new_null_array};
use datafusion::arrow::compute::{can_cast_types, cast as arrow_cast};
use datafusion::arrow::datatypes::{DataType, Decimal128Type, Float32Type, Float64Type, TimeUnit};
use datafusion::logical_expr::{self, Expr};

pub use self::from_text::decimal_of;
pub use self::nested::{map_parts, pairing};
use super::decimals::digits;
use super::{Operands, Operator, type_of_last};
use crate::types::{Kind, children, type_name};
use crate::{Error, Result};

pub(crate) static CAST: Operator = Operator::fallible("Cast", type_of_last, cast);
/// A cast that gives NULL where another would fail.
pub static TRY_CAST: Operator =
    Operator::infallible("TryCast", type_of_last, |operands| run(operands, true));

/// A cast that takes every value.
pub static CONVERT: Operator = Operator::infallible("Convert", type_of_last, cast);

fn cast(operands: &Operands<'_>) -> Result<ArrayRef> {
    run(operands, false)
}

fn run(operands: &Operands<'_>, tries: bool) -> Result<ArrayRef> {
    let zone = operands.zone;
    Cast { tries, zone }.apply(&operands.array(0)?, operands.result)
}

/// The expression for a cast. One that `tries` gives NULL for a value that it cannot convert.
pub fn call(value: Expr, from: &DataType, to: &DataType, tries: bool) -> Result<Expr> {
    if is_left_to_arrow(from, to) {
        return Ok(logical_expr::cast(value, to.clone()));
    }
    if !is_possible(from, to) {
        let problem = format!("cannot cast {} to {}", type_name(from), type_name(to));
        return Err(Error::invalid(problem));
    }
    let checked = if tries { &TRY_CAST } else { &CAST };
    let is_safe = takes_every_value(from, to);
    let operator = if is_safe { &CONVERT } else { checked };
    operator.call_as(to, [value])
}

/// Whether Arrow's cast keeps every value, and their order. Only such a cast may be undone, to
/// compare the column itself, or be applied to its bounds.
pub fn is_lossless(from: &DataType, to: &DataType) -> bool {
    use DataType::*;
    match (from, to) {
        _ if from == to => true,
        (Float32, Float64) | (Int8 | Int16 | Int32, Float64) => true,
        (Date32, Timestamp(TimeUnit::Microsecond, None)) => true,
        (Timestamp(unit, Some(_)), Timestamp(same, Some(_))) => unit == same,
        _ if from.is_integer() && to.is_integer() => {
            from.primitive_width() < to.primitive_width()
                && (to.is_signed_integer() || from.is_unsigned_integer())
        }
        _ if to.is_decimal()
            && let (Some((p1, s1)), Some((p2, s2))) = (digits(from), digits(to)) =>
        {
            s1 <= s2 && p1 - s1 <= p2 - s2
        }
        _ => matches!(
            (Kind::of(from), Kind::of(to)),
            (Kind::Text, Kind::Text) | (Kind::Binary, Kind::Binary)
        ),
    }
}

/// Whether Arrow's cast is right, and never fails.
pub(crate) fn is_left_to_arrow(from: &DataType, to: &DataType) -> bool {
    use Kind::*;
    // It multiplies whatever lies under a NULL date, and may overflow.
    (is_lossless(from, to) && *from != DataType::Date32)
        || matches!(
            (Kind::of(from), Kind::of(to)),
            (Integer | Float | Boolean, Float)
                | (Boolean, Integer)
                | (Integer | Decimal | Boolean, Text)
                | (Text, Binary)
        )
}

fn takes_every_value(from: &DataType, to: &DataType) -> bool {
    use Kind::*;
    match (Kind::of(from), Kind::of(to)) {
        _ if is_left_to_arrow(from, to) => true,
        (Array, Array) | (Map, Map) | (Struct, Struct) => {
            !matches!(to, DataType::FixedSizeList(..)) && all_parts(from, to, takes_every_value)
        }
        (Date | Timestamp, Timestamp) => {
            !matches!(to, DataType::Timestamp(TimeUnit::Nanosecond, _))
        }
        (Null, _) | (Decimal, Float | Boolean) | (Timestamp, Date | Time) => true,
        (Float | Date | Timestamp | Time | Interval, Text) => true,
        // Not left to Arrow, since DataFusion would cast a column's bounds and find them out of order.
        (Integer | Float, Boolean) => true,
        _ => false,
    }
}

fn is_possible(from: &DataType, to: &DataType) -> bool {
    use Kind::*;
    match (Kind::of(from), Kind::of(to)) {
        (Null, _) | (Decimal, Boolean) | (Boolean, Decimal) | (Interval, Interval) => true,
        (Array, Array) | (Map, Map) | (Struct, Struct) => all_parts(from, to, is_possible),
        (Array | Map | Struct, Text) => true,
        (one, other) if one.is_nested() || other.is_nested() => false,
        (Integer | Decimal | Float, Timestamp) | (Timestamp, Integer | Decimal | Float) => true,
        (Integer, Binary) => false,
        _ => can_cast_types(from, to),
    }
}

fn all_parts(from: &DataType, to: &DataType, test: fn(&DataType, &DataType) -> bool) -> bool {
    let given = children(from);
    let wanted = children(to);
    given.len() == wanted.len()
        && (pairing(given, wanted).into_iter().zip(wanted))
            .all(|(position, part)| test(given[position].data_type(), part.data_type()))
}

/// SQL's CAST, on arrays.
#[derive(Clone, Copy)]
pub struct Cast<'a> {
    /// Whether a value that does not convert is NULL, as in TRY_CAST.
    pub tries: bool,
    /// The session's, whose clocks show the time of a text that names another zone.
    pub zone: &'a str,
}

impl Cast<'_> {
    /// TRY_CAST, where there is no session.
    pub(crate) const TRY_IN_UTC: Self = Self {
        tries: true,
        zone: "UTC",
    };

    /// Converts the values.
    pub fn apply(self, values: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
        let from = values.data_type();
        match from {
            _ if from == to => return Ok(Arc::clone(values)),
            DataType::Null => return Ok(new_null_array(to, values.len())),
            DataType::Dictionary(_, plain) => return self.apply(&arrow_cast(values, plain)?, to),
            _ if to.is_nested() => return nested::cast(self, values, to),
            _ => {}
        }
        let results = self.or_null(values, to)?;
        if self.tries || results.logical_null_count() == values.logical_null_count() {
            return Ok(results);
        }
        let row = (0..values.len()).find(|row| values.is_valid(*row) && results.is_null(*row));
        let shown = to_text::cast(&values.slice(row.unwrap_or_default(), 1))?;
        let shown = shown.value(0);
        let to = type_name(to);
        Err(Error::invalid(match Kind::of(from) {
            Kind::Text => format!("cannot cast '{shown:.100}' to {to}"),
            Kind::Binary => format!("cannot cast bytes that are not UTF-8 to {to}"),
            _ => format!("overflow: cannot cast {shown:.100} to {to}"),
        }))
    }

    /// With NULL for the values that cannot be converted.
    fn or_null(self, values: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
        use Kind::*;
        let from = values.data_type();
        Ok(match (Kind::of(from), Kind::of(to)) {
            _ if is_left_to_arrow(from, to) => arrow_cast(values, to)?,
            (Text, _) => from_text::cast(values, to, self.zone)?,
            (Binary, _) => arrow_cast(values, to)?,
            (_, Text) => arrow_cast(&to_text::cast(values)?, to)?,
            (Decimal, Float) => nearest_floats(values, to)?,
            (Decimal, Boolean) | (Boolean, Decimal) => {
                arrow_cast(&arrow_cast(values, &DataType::Float64)?, to)?
            }
            (Timestamp, _) | (_, Timestamp) | (Interval, Interval) => times::cast(values, to)?,
            _ => arrow_cast(values, to)?,
        })
    }
}

/// Arrow divides two rounded numbers, which can miss the nearest float.
fn nearest_floats(values: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    let (exact_bits, exact_places) = match to {
        DataType::Float32 => (24, 10),
        _ => (53, 22),
    };
    let fits = |units: &i128| units.unsigned_abs() >> exact_bits == 0;
    let is_exact = |decimals: &&Decimal128Array| {
        (0..=exact_places).contains(&decimals.scale()) && decimals.values().iter().all(fits)
    };
    let Some(decimals) = values.as_primitive_opt::<Decimal128Type>().filter(is_exact) else {
        return Ok(arrow_cast(&arrow_cast(values, &DataType::Utf8)?, to)?);
    };
    let divisor = 10_i128.pow(decimals.scale() as u32) as f64;
    Ok(match to {
        DataType::Float32 => {
            Arc::new(decimals.unary::<_, Float32Type>(|units| units as i32 as f32 / divisor as f32))
        }
        _ => Arc::new(decimals.unary::<_, Float64Type>(|units| units as i64 as f64 / divisor)),
    })
}
