//! Rounding.

use datafusion::common::ScalarValue;
use datafusion::logical_expr::Operator;
use lakelet_core::operators::casts::decimal_of;
use lakelet_core::operators::decimals::decimal_type;

use super::prelude::*;
use crate::foreign::operators::{decimal_kernel, digits};

pub(super) const FUNCTIONS: &[Function] = &[
    built(ALL, "floor", "number", |c| whole(c, Direction::Down)),
    built(ALL, "ceil, ceiling", "number", |c| whole(c, Direction::Up)),
    built(TRINO, "truncate", "number", |c| whole(c, Direction::ToZero)),
    built(SPARK, "floor", "decimal integer", |c| {
        to_places(c, Direction::Down)
    }),
    built(SPARK, "ceil, ceiling", "decimal integer", |c| {
        to_places(c, Direction::Up)
    }),
    built(TRINO, "truncate", "decimal integer", |c| {
        to_places(c, Direction::ToZero)
    }),
    built(ALL, "round", "number integer?", |c| {
        to_places(c, Direction::HalfAway)
    }),
    built(HIVE_SPARK, "bround", "number integer?", |c| {
        to_places(c, Direction::HalfEven)
    }),
    rows(SPARK, "rint", "double", Double, |r| {
        ok(r.double(0).round_ties_even())
    }),
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Direction {
    Down,
    Up,
    ToZero,
    HalfAway,
    HalfEven,
}

impl Direction {
    /// Without its last so many digits.
    pub(super) fn cut(self, number: i128, digits: u32) -> i128 {
        let Some(unit) = 10_i128.checked_pow(digits) else {
            return self.cut(number.signum(), 1);
        };
        let (quotient, rest) = (number / unit, (number % unit).unsigned_abs());
        let half = rest.cmp(&(unit as u128 - rest));
        let goes_away = match self {
            Self::Down => rest > 0 && number < 0,
            Self::Up => rest > 0 && number > 0,
            Self::ToZero => false,
            Self::HalfAway => half.is_ge(),
            Self::HalfEven => half.is_gt() || (half.is_eq() && quotient % 2 != 0),
        };
        quotient + i128::from(goes_away) * number.signum()
    }
}

fn whole(call: &Call<'_>, direction: Direction) -> Result<Value> {
    let number = call.arg(0);
    let result = if call.is(Dialect::Trino) {
        number.data_type.clone()
    } else {
        DataType::Int64
    };
    match number.data_type {
        DataType::Decimal128(precision, scale) => Ok(exactly(
            call,
            direction,
            0,
            decimal_type(((precision as i8 - scale + scale.min(1)).max(1).into(), 0)),
        )),
        _ if number.kind() == Kind::Integer => Ok(match digits(call.rules, &result) {
            Some(digits) if direction == Direction::ToZero => number.widened(&decimal_type(digits)),
            _ => number.widened(&result),
        }),
        _ => Ok(call.rows("", result, &call.args, move |r| {
            let whole = match direction {
                Direction::Down => r.double(0).floor(),
                Direction::Up => r.double(0).ceil(),
                _ => r.double(0).trunc(),
            };
            if r.result.is_integer() {
                ok(whole as i64)
            } else {
                ok(whole)
            }
        })),
    }
}

fn to_places(call: &Call<'_>, direction: Direction) -> Result<Value> {
    let places = if call.args.len() > 1 {
        call.constant(1)?.integer()
    } else {
        Some(0)
    };
    let Some(places) = places else {
        return Ok(Value::null().widened(&call.type_of(Same)));
    };
    let places = i32::try_from(places)
        .ok()
        .filter(|places| places.abs() <= 30)
        .ok_or_else(|| call.refusal())?;
    let number = &call.args[0];
    match (number.kind(), digits(call.rules, &number.data_type)) {
        (Kind::Decimal, Some((precision, scale))) => {
            let kept = places.clamp(0, scale);
            let result = if call.is(Dialect::Trino) && call.args.len() > 1 {
                (precision + 1, scale)
            } else {
                ((precision - scale + 1).max(1 - places) + kept, kept)
            };
            if direction == Direction::HalfAway && result.1 == places {
                let one = Value::literal(ScalarValue::Decimal128(Some(1), 1, 0));
                return Ok(decimal_kernel(
                    call.rules,
                    number,
                    Operator::Multiply,
                    &one,
                    result,
                ));
            }
            Ok(exactly(call, direction, places, decimal_type(result)))
        }
        (Kind::Integer, _) if places >= 0 => Ok(number.clone()),
        (Kind::Integer, _) => Ok(exactly(call, direction, places, number.data_type.clone())),
        _ => Ok(call.rows(
            &places.to_string(),
            number.data_type.clone(),
            &call.args[..1],
            move |r| ok(float(r, direction, places)),
        )),
    }
}

/// Of an integer or a decimal.
fn exactly(call: &Call<'_>, direction: Direction, places: i32, result: DataType) -> Value {
    let scale_of = |data_type: &DataType| {
        if let DataType::Decimal128(_, scale) = data_type {
            i32::from(*scale)
        } else {
            0
        }
    };
    call.rows(&places.to_string(), result, &call.args[..1], move |r| {
        let scale = scale_of(r.data_type(0));
        let places = places.min(scale);
        let unscaled = if let Datum::Decimal(digits) = r.datum(0) {
            digits
        } else {
            r.int(0).into()
        };
        let rounded = direction.cut(unscaled, (scale - places) as u32);
        let unit = 10_i128.checked_pow((scale_of(r.result) - places) as u32);
        match unit.and_then(|unit| rounded.checked_mul(unit)) {
            Some(digits) if r.result.is_decimal() && digits.unsigned_abs() < 10_u128.pow(38) => {
                Ok(Datum::Decimal(digits))
            }
            Some(digits)
                if r.result.is_integer()
                    && let Ok(integer) = i64::try_from(digits) =>
            {
                ok(integer)
            }
            _ => Err(r.invalid("overflows")),
        }
    })
}

/// Trino scales the number. Hive and Spark round its shortest digits, so that 1.005 becomes 1.01.
fn float(row: &Row<'_>, direction: Direction, places: i32) -> f64 {
    let number = row.double(0);
    let factor = 10_f64.powi(places);
    if row.is(Dialect::Trino) {
        return Some((number * factor).round() / factor)
            .filter(|rounded| rounded.is_finite())
            .unwrap_or(number);
    }
    let text = if *row.data_type(0) == DataType::Float32 {
        (number as f32).to_string()
    } else {
        number.to_string()
    };
    let shown = text
        .split_once('.')
        .map_or(0, |(_, fraction)| fraction.len() as i32)
        .min(38);
    let digits = decimal_of(&text, 38, shown as i8).filter(|_| shown > places);
    digits
        .and_then(|digits| {
            format!(
                "{}e{}",
                direction.cut(digits, (shown - places) as u32),
                -places
            )
            .parse()
            .ok()
        })
        .unwrap_or(number)
}
