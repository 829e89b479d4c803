//! Decimal arithmetic: exact, then rounded half away from zero to the scale of the result.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, Decimal128Array};
use datafusion::arrow::buffer::NullBuffer;
use datafusion::arrow::datatypes::{DataType, Decimal128Type, i256};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{ColumnarValue, Operator as Sign};

use super::Operands;
use super::arithmetic::division_by_zero;
use crate::{Error, Result};

/// The precision and scale of a decimal, or of the least one that holds an integer type.
pub fn digits(data_type: &DataType) -> Option<(i32, i32)> {
    use DataType::*;
    Some(match *data_type {
        Int8 | UInt8 => (3, 0),
        Int16 | UInt16 => (5, 0),
        Int32 | UInt32 => (10, 0),
        Int64 | UInt64 => (20, 0),
        Decimal32(precision, scale)
        | Decimal64(precision, scale)
        | Decimal128(precision, scale)
        | Decimal256(precision, scale) => (precision.into(), scale.into()),
        _ => return None,
    })
}

/// With at most 38 digits.
pub fn decimal_type((precision, scale): (i32, i32)) -> DataType {
    DataType::Decimal128(precision.clamp(1, 38) as u8, scale as i8)
}

/// The precision and scale that hold all these integers and decimals. It may be over 38.
pub fn common_digits<'a>(types: impl IntoIterator<Item = &'a DataType>) -> Option<(i32, i32)> {
    let mut whole = 0;
    let mut places = 0;
    for data_type in types {
        let (precision, scale) = digits(data_type)?;
        whole = whole.max(precision - scale);
        places = places.max(scale);
    }
    Some((whole + places, places))
}

/// The type in which these integers and decimals are compared, which may take 256 bits.
pub fn comparison_type<'a>(types: impl IntoIterator<Item = &'a DataType>) -> Option<DataType> {
    Some(match common_digits(types)? {
        (precision @ 39.., scale) => DataType::Decimal256(precision as u8, scale as i8),
        digits => decimal_type(digits),
    })
}

pub(super) fn compute(
    operands: &Operands<'_>,
    sign: Sign,
    overflow: impl Fn() -> Error,
) -> Result<ArrayRef> {
    let digits_of = |side: usize| digits(&operands.values[side].data_type()).unwrap_or_default();
    let scales = [digits_of(0).1, digits_of(1).1];
    let (precision, scale) = digits(operands.result).unwrap_or_default();
    let results = match in_64_bits(operands.values, scales, sign, scale) {
        Some(results) => results,
        None => {
            let sides = [operands.array(0)?, operands.array(1)?];
            let [lefts, rights] = sides
                .each_ref()
                .map(|side| side.as_primitive::<Decimal128Type>());
            let limit = 10_u128.pow(precision as u32);
            let results = lefts.iter().zip(rights).map(|pair| match pair {
                (Some(_), Some(0)) if matches!(sign, Sign::Divide | Sign::Modulo) => {
                    Err(division_by_zero())
                }
                (Some(a), Some(b)) => (rounded([a, b], scales, sign, scale))
                    .filter(|result| result.unsigned_abs() < limit)
                    .map(Some)
                    .ok_or_else(&overflow),
                _ => Ok(None),
            });
            results.collect::<Result<_>>()?
        }
    };
    Ok(Arc::new(results.with_data_type(operands.result.clone())))
}

/// Nearly all decimals fit 64 bits. Their sums and products then have at most 38 digits, and need
/// none of the checks that cost several times the step itself.
fn in_64_bits(
    sides: &[ColumnarValue],
    [s1, s2]: [i32; 2],
    sign: Sign,
    scale: i32,
) -> Option<Decimal128Array> {
    let factor = |from: i32| 10_i64.checked_pow((scale - from).try_into().ok()?);
    let times = |a: i64, b: i64| i128::from(a) * i128::from(b);
    let (of_left, of_right) = match sign {
        Sign::Multiply if scale == s1 + s2 => return combine(&sides[0], &sides[1], times),
        Sign::Plus => (factor(s1)?, factor(s2)?),
        Sign::Minus => (factor(s1)?, -factor(s2)?),
        _ => return None,
    };
    combine(&sides[0], &sides[1], |a, b| {
        times(a, of_left) + times(b, of_right)
    })
}

/// `None` if a value does not fit, or both are constants.
fn combine(
    left: &ColumnarValue,
    right: &ColumnarValue,
    operation: impl Fn(i64, i64) -> i128,
) -> Option<Decimal128Array> {
    use ColumnarValue::{Array, Scalar};
    let mut too_wide = 0;
    let mut apply = |a: i128, b: i128| {
        too_wide |= excess(a) | excess(b);
        operation(a as i64, b as i64)
    };
    let decimals = |array| AsArray::as_primitive_opt::<Decimal128Type>(array);
    let (values, nulls): (Vec<_>, _) = match (left, right) {
        (Array(left), Array(right)) => {
            let lefts = decimals(left)?.values().iter();
            let pairs = lefts.zip(decimals(right)?.values());
            let values = pairs.map(|(a, b)| apply(*a, *b)).collect();
            (values, NullBuffer::union(left.nulls(), right.nulls()))
        }
        (Array(left), Scalar(ScalarValue::Decimal128(Some(b), ..))) => {
            let values = decimals(left)?.values().iter().map(|a| apply(*a, *b));
            (values.collect(), left.nulls().cloned())
        }
        (Scalar(ScalarValue::Decimal128(Some(a), ..)), Array(right)) => {
            let values = decimals(right)?.values().iter().map(|b| apply(*a, *b));
            (values.collect(), right.nulls().cloned())
        }
        _ => return None,
    };
    (too_wide == 0).then(|| Decimal128Array::new(values.into(), nulls))
}

/// Zero if the number fits 64 bits.
fn excess(number: i128) -> i64 {
    (number >> 64) as i64 ^ (number as i64 >> 63)
}

/// The result for two unscaled values. `None` if it needs more than 128 bits.
pub fn rounded(values: [i128; 2], [s1, s2]: [i32; 2], sign: Sign, scale: i32) -> Option<i128> {
    let [a, b] = values.map(i256::from_i128);
    let common = s1.max(s2);
    let aligned = |operation: fn(i256, i256) -> Option<i256>| {
        operation(shifted(a, common - s1)?, shifted(b, common - s2)?)
    };
    // The result is numerator / denominator / 10^places.
    let (numerator, denominator, places) = match sign {
        Sign::Multiply => (a.checked_mul(b)?, i256::ONE, s1 + s2),
        Sign::Divide => (a, b, s1 - s2),
        Sign::Plus => (aligned(i256::checked_add)?, i256::ONE, common),
        Sign::Minus => (aligned(i256::checked_sub)?, i256::ONE, common),
        _ => (aligned(i256::checked_rem)?, i256::ONE, common),
    };
    let numerator = shifted(numerator, scale - places)?;
    let denominator = shifted(denominator, places - scale)?;
    let whole = numerator.checked_div(denominator)?;
    let rest = (numerator - whole * denominator).wrapping_abs();
    if rest < denominator.wrapping_abs() - rest {
        return whole.to_i128();
    }
    let away_from_zero = numerator.signum() * denominator.signum();
    whole.checked_add(away_from_zero)?.to_i128()
}

/// With this many zeros appended, if that is above none.
fn shifted(value: i256, places: i32) -> Option<i256> {
    match u32::try_from(places) {
        Ok(0) | Err(_) => Some(value),
        Ok(places @ ..=38) => value.checked_mul(i256::from_i128(10_i128.pow(places))),
        Ok(places) => value.checked_mul(i256::from_i128(10).checked_pow(places)?),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::select;

    use super::*;

    fn units() -> impl Strategy<Value = i128> {
        let edges = [i64::MIN.into(), i64::MAX.into(), 1 << 63, -(1 << 100)];
        prop_oneof![9 => any::<i64>().prop_map(i128::from), 1 => select(edges.to_vec())]
    }

    proptest! {
        #[test]
        fn the_short_way_gives_the_exact_result(
            values in [units(), units()],
            scales in [select(&[0, 2, 18, 19]), select(&[0, 2, 18, 19])],
            sign in select(&[Sign::Plus, Sign::Minus, Sign::Multiply]),
        ) {
            let sides = values.map(|value| ColumnarValue::Array(Arc::new(Decimal128Array::from(vec![value]))));
            let scale = if sign == Sign::Multiply { scales[0] + scales[1] } else { scales[0].max(scales[1]) };
            if let Some(short) = in_64_bits(&sides, scales, sign, scale) {
                prop_assert_eq!(Some(short.value(0)), rounded(values, scales, sign, scale));
                prop_assert!(short.value(0).unsigned_abs() < 10_u128.pow(38));
            }
        }

        #[test]
        fn a_quotient_is_the_nearest(a in -10_000..10_000_i128, b in 1..100_i128) {
            let hundredths = rounded([a, b], [0, 0], Sign::Divide, 2).unwrap();
            prop_assert_eq!(hundredths, (a.abs() * 200 + b) / (2 * b) * a.signum());
        }
    }
}
