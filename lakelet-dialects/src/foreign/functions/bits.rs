//! Bits, and numbers in other bases.

use super::prelude::*;

pub(super) const FUNCTIONS: &[Function] = &[
    built(HIVE_SPARK, "&", "alike alike", |c| {
        of_two(c, c.type_of(Same), |one, other| one & other)
    }),
    built(HIVE_SPARK, "|", "alike alike", |c| {
        of_two(c, c.type_of(Same), |one, other| one | other)
    }),
    built(HIVE_SPARK, "^", "alike alike", |c| {
        of_two(c, c.type_of(Same), |one, other| one ^ other)
    }),
    rows(HIVE_SPARK, "~", "integer", Same, |r| ok(!r.int(0))),
    built(TRINO, "bitwise_and", "integer integer", |c| {
        of_two(c, DataType::Int64, |one, other| one & other)
    }),
    built(TRINO, "bitwise_or", "integer integer", |c| {
        of_two(c, DataType::Int64, |one, other| one | other)
    }),
    built(TRINO, "bitwise_xor", "integer integer", |c| {
        of_two(c, DataType::Int64, |one, other| one ^ other)
    }),
    rows(TRINO, "bitwise_not", "integer", Long, |r| ok(!r.int(0))),
    rows(
        HIVE_SPARK,
        "shiftleft, <<",
        "integer integer",
        Of(at_least_int),
        |r| shifted(r, |number, _, by| number << by),
    ),
    rows(
        HIVE_SPARK,
        "shiftright, >>",
        "integer integer",
        Of(at_least_int),
        |r| shifted(r, |number, _, by| number >> by),
    ),
    rows(
        HIVE_SPARK,
        "shiftrightunsigned",
        "integer integer",
        Of(at_least_int),
        |r| shifted(r, without_sign),
    ),
    rows(TRINO, "bitwise_left_shift", "integer integer", Same, |r| {
        shifted(r, |number, _, by| number << by)
    }),
    rows(
        TRINO,
        "bitwise_right_shift_arithmetic",
        "integer integer",
        Same,
        |r| shifted(r, |number, _, by| number >> by),
    ),
    rows(TRINO, "bitwise_right_shift", "integer integer", Same, |r| {
        shifted(r, without_sign)
    }),
    rows(SPARK, "bit_count", "integer", Int, |r| {
        ok(r.int(0).count_ones())
    }),
    rows(TRINO, "bit_count", "integer integer", Long, |r| {
        match r.int(1) {
            bits @ 2..=64 if matches!(r.int(0) >> (bits - 1), 0 | -1) => {
                ok((r.int(0) << (64 - bits)).count_ones())
            }
            _ => Err(r.invalid("takes a number that fits in 2 to 64 bits")),
        }
    }),
    rows(
        SPARK,
        "bit_get, getbit",
        "integer integer",
        Of(|_| DataType::Int8),
        |r| match r.int(1) {
            position if (0..width(r.data_type(0)).into()).contains(&position) => {
                ok(r.int(0) >> position & 1)
            }
            _ => Err(r.invalid("takes the position of a bit")),
        },
    ),
    rows(SPARK, "bitmap_bit_position", "integer", Long, |r| {
        ok(if r.int(0) > 0 {
            (r.int(0) - 1) % 32_768
        } else {
            (r.int(0) % 32_768).abs()
        })
    }),
    rows(SPARK, "bitmap_bucket_number", "integer", Long, |r| {
        ok(if r.int(0) > 0 {
            (r.int(0) - 1) / 32_768 + 1
        } else {
            r.int(0) / 32_768
        })
    }),
    rows(SPARK, "bitmap_count", "binary", Long, |r| {
        ok(r.bytes(0).iter().map(|byte| byte.count_ones()).sum::<u32>())
    }),
    rows(HIVE_SPARK, "bin", "integer", Text, |r| {
        ok(format!("{:b}", r.int(0)))
    }),
    rows(HIVE_SPARK, "hex", "integer", Text, |r| {
        ok(format!("{:X}", r.int(0)))
    }),
    rows(SPARK, "conv", "text integer integer", Text, conv),
    rows(TRINO, "to_base", "integer integer", Text, |r| {
        ok(in_base(r.int(0).into(), radix(r)?))
    }),
    rows(TRINO, "from_base", "text integer", Long, |r| {
        ok(i64::from_str_radix(r.text(0), radix(r)?)
            .map_err(|_| r.invalid("takes a number in that base"))?)
    }),
];

fn of_two(call: &Call<'_>, result: DataType, operation: fn(i64, i64) -> i64) -> Result<Value> {
    if !matches!(call.args[0].kind(), Kind::Integer | Kind::Null) {
        return Err(call.refusal());
    }
    Ok(call.rows("", result, &call.args, move |r| {
        ok(operation(r.int(0), r.int(1)))
    }))
}

fn at_least_int(args: &[Value]) -> DataType {
    if args[0].data_type == DataType::Int64 {
        DataType::Int64
    } else {
        DataType::Int32
    }
}

fn width(integer: &DataType) -> u32 {
    8 * integer.primitive_width().unwrap_or(8) as u32
}

fn without_sign(number: i128, bits: u32, by: u32) -> i128 {
    (number & ((1 << bits) - 1)) >> by
}

/// Java shifts by the count's lowest bits, and Trino by all of it.
fn shifted(row: &Row<'_>, shift: fn(i128, u32, u32) -> i128) -> Result<Datum> {
    let bits = width(row.result);
    let by = match row.int(1) {
        ..0 if row.is(Dialect::Trino) => return Err(row.unusual("a negative count")),
        by if row.is(Dialect::Trino) => by.min(64) as u32,
        by => by as u32 % bits,
    };
    ok((shift(row.int(0).into(), bits, by) << (128 - bits) >> (128 - bits)) as i64)
}

fn radix(row: &Row<'_>) -> Result<u32> {
    u32::try_from(row.int(1))
        .ok()
        .filter(|radix| (2..=36).contains(radix))
        .ok_or_else(|| row.invalid("takes a base from 2 to 36"))
}

fn in_base(number: i128, radix: u32) -> String {
    let rests = std::iter::successors(Some(number.unsigned_abs()), |rest| {
        Some(rest / u128::from(radix)).filter(|rest| *rest > 0)
    });
    let digits = Vec::from_iter(
        rests.filter_map(|rest| char::from_digit((rest % u128::from(radix)) as u32, radix)),
    );
    (number < 0)
        .then_some('-')
        .into_iter()
        .chain(digits.into_iter().rev())
        .collect()
}

/// The number is unsigned, unless the new base is negative. It ends at the first sign that is no digit.
fn conv(row: &Row<'_>) -> Result<Datum> {
    let (text, from, to) = (row.text(0).trim_matches(' '), row.int(1), row.int(2));
    if text.is_empty() || !(2..=36).contains(&from) || !(2..=36).contains(&to.unsigned_abs()) {
        return ok(Datum::Null);
    }
    let unsigned = text.strip_prefix('-').unwrap_or(text);
    let mut digits = unsigned
        .chars()
        .map_while(|digit| digit.to_digit(from as u32));
    let number = digits.try_fold(0_i64, |number, digit| {
        number.checked_mul(from)?.checked_add(digit.into())
    });
    let number = match number {
        Some(number) => i128::from(number),
        None => u64::from_str_radix(text, from as u32)
            .ok()
            .filter(|_| to > 0)
            .ok_or_else(|| row.unusual("a number that overflows"))?
            .into(),
    };
    let signed = if unsigned.len() < text.len() {
        -number
    } else {
        number
    };
    ok(in_base(
        if to > 0 {
            (signed as u64).into()
        } else {
            signed
        },
        to.unsigned_abs() as u32,
    )
    .to_uppercase())
}
