//! Functions of numbers.

use std::f64::consts;

use super::prelude::*;
use crate::foreign::kernel::map_double;

pub(super) const FUNCTIONS: &[Function] = &[
    built(ALL, "abs", "number", |c| c.as_own("abs")),
    built(ALL, "mod", "any any", |c| c.apply("%", &c.args)),
    built(HIVE_SPARK, "pmod", "any any", |c| {
        let rest = c.apply("%", &c.args)?;
        let wrapped = c.apply("%", &[c.apply("+", &[rest.clone(), c.arg(1)])?, c.arg(1)])?;
        c.apply(
            "if",
            &[
                c.apply("<", &[rest.clone(), Value::literal(0)])?,
                c.convert(&wrapped, &rest.data_type)?,
                rest,
            ],
        )
    }),
    built(HIVE_SPARK, "negative", "number", |c| {
        c.apply("NEGATION", &c.args)
    }),
    built(HIVE_SPARK, "positive", "number", |c| Ok(c.arg(0))),
    built(HIVE_SPARK, "sign, signum", "double", |c| {
        Ok(double(c, sign))
    }),
    built(TRINO, "sign", "number", |c| {
        let result = if c.args[0].kind() == Kind::Decimal {
            DataType::Decimal128(1, 0)
        } else {
            c.type_of(Same)
        };
        Ok(double(c, sign).widened(&result))
    }),
    built(ALL, "sqrt", "double", |c| {
        Ok(unless(c, |x| x < 0.0, &[Dialect::Hive], f64::sqrt))
    }),
    built(ALL, "ln", "double", |c| Ok(logarithm(c, f64::ln))),
    built(HIVE_SPARK, "log", "double", |c| Ok(logarithm(c, f64::ln))),
    built(ALL, "log2", "double", |c| {
        Ok(logarithm(c, |x| x.ln() / consts::LN_2))
    }),
    built(ALL, "log10", "double", |c| Ok(logarithm(c, f64::log10))),
    built(SPARK, "log1p", "double", |c| {
        Ok(unless(c, |x| x <= -1.0, SPARK, f64::ln_1p))
    }),
    rows(SPARK_TRINO, "log", "double double", Double, |r| {
        let (base, number) = (r.double(0), r.double(1));
        ok((r.is(Dialect::Trino) || !(base <= 0.0 || number <= 0.0))
            .then(|| number.ln() / base.ln()))
    }),
    built(ALL, "exp", "double", |c| Ok(double(c, f64::exp))),
    built(SPARK, "expm1", "double", |c| Ok(double(c, f64::exp_m1))),
    built(ALL, "cbrt", "double", |c| Ok(double(c, f64::cbrt))),
    rows(ALL, "pow, power", "double double", Double, |r| {
        let (base, power) = (r.double(0), r.double(1));
        ok(if base.abs() == 1.0 && !power.is_finite() {
            f64::NAN
        } else {
            base.powf(power)
        })
    }),
    built(ALL, "sin", "double", |c| Ok(double(c, f64::sin))),
    built(ALL, "cos", "double", |c| Ok(double(c, f64::cos))),
    built(ALL, "tan", "double", |c| Ok(double(c, f64::tan))),
    built(SPARK, "cot", "double", |c| Ok(double(c, |x| 1.0 / x.tan()))),
    built(SPARK, "sec", "double", |c| Ok(double(c, |x| 1.0 / x.cos()))),
    built(SPARK, "csc", "double", |c| Ok(double(c, |x| 1.0 / x.sin()))),
    built(SPARK_TRINO, "asin", "double", |c| Ok(double(c, f64::asin))),
    built(SPARK_TRINO, "acos", "double", |c| Ok(double(c, f64::acos))),
    built(ALL, "atan", "double", |c| Ok(double(c, f64::atan))),
    built(SPARK_TRINO, "sinh", "double", |c| Ok(double(c, f64::sinh))),
    built(SPARK_TRINO, "cosh", "double", |c| Ok(double(c, f64::cosh))),
    built(SPARK_TRINO, "tanh", "double", |c| Ok(double(c, f64::tanh))),
    built(SPARK, "asinh", "double", |c| Ok(double(c, f64::asinh))),
    built(SPARK, "acosh", "double", |c| Ok(double(c, f64::acosh))),
    built(SPARK, "atanh", "double", |c| Ok(double(c, f64::atanh))),
    rows(SPARK_TRINO, "atan2", "double double", Double, |r| {
        ok(r.double(0).atan2(r.double(1)))
    }),
    rows(SPARK, "hypot", "double double", Double, |r| {
        ok(r.double(0).hypot(r.double(1)))
    }),
    built(ALL, "degrees", "double", |c| Ok(double(c, f64::to_degrees))),
    built(ALL, "radians", "double", |c| Ok(double(c, f64::to_radians))),
    built(ALL, "e", "", |_| Ok(Value::literal(consts::E))),
    built(ALL, "pi", "", |_| Ok(Value::literal(consts::PI))),
    built(TRINO, "infinity", "", |_| Ok(Value::literal(f64::INFINITY))),
    built(TRINO, "nan", "", |_| Ok(Value::literal(f64::NAN))),
    all_rows(SPARK, "isnan", "double", Boolean, |r| {
        ok(r.double(0).is_nan())
    }),
    rows(TRINO, "is_nan", "double", Boolean, |r| {
        ok(r.double(0).is_nan())
    }),
    rows(TRINO, "is_finite", "double", Boolean, |r| {
        ok(r.double(0).is_finite())
    }),
    rows(TRINO, "is_infinite", "double", Boolean, |r| {
        ok(r.double(0).is_infinite())
    }),
    rows(HIVE_SPARK, "factorial", "integer", Long, |r| {
        ok((0..=20)
            .contains(&r.int(0))
            .then(|| (1..=r.int(0)).product::<i64>()))
    }),
    rows(
        SPARK_TRINO,
        "width_bucket",
        "double double double integer",
        Long,
        width_bucket,
    ),
    rows(
        TRINO,
        "normal_cdf",
        "double double double",
        Double,
        |r| match r.double(1) {
            deviation if deviation > 0.0 => {
                ok(0.5 * libm::erfc((r.double(0) - r.double(2)) / (deviation * consts::SQRT_2)))
            }
            _ => Err(r.invalid("takes a positive deviation")),
        },
    ),
    rows(
        TRINO,
        "wilson_interval_lower, wilson_interval_upper",
        "integer integer double",
        Double,
        |r| {
            let (successes, n, z) = (r.int(0) as f64, r.int(1) as f64, r.double(2));
            if successes < 0.0 || n <= 0.0 || successes > n || z < 0.0 {
                return Err(r.invalid("takes successes among a positive number of trials, and a z that is not negative"));
            }
            let (p, side) = (
                successes / n,
                if r.name.ends_with("lower") { -1.0 } else { 1.0 },
            );
            ok((p
                + z * z / (2.0 * n)
                + side * z * (p * (1.0 - p) / n + z * z / (4.0 * n * n)).sqrt())
                / (1.0 + z * z / n))
        },
    ),
    built(ALL, "rand", "", |c| c.as_own("random")),
    built(SPARK_TRINO, "random", "", |c| c.as_own("random")),
    built(TRINO, "rand, random", "integer", |c| {
        let share = c.own().call("random", &[])?;
        Ok(c.rows("", c.type_of(Same), &[c.arg(0), share], |r| {
            if r.int(0) > 0 {
                ok((r.int(0) as f64 * r.double(1)) as i64)
            } else {
                Err(r.invalid("takes a positive bound"))
            }
        }))
    }),
    built(SPARK_TRINO, "uuid", "", |c| c.as_own("uuid")),
];

fn double(call: &Call<'_>, function: fn(f64) -> f64) -> Value {
    unless(call, |_| false, &[], function)
}

/// In these dialects it is NULL outside its domain.
fn unless(
    call: &Call<'_>,
    is_outside: fn(f64) -> bool,
    dialects: &[Dialect],
    function: fn(f64) -> f64,
) -> Value {
    let gives_null = dialects.contains(&call.rules.dialect);
    map_double(call.rules.name(call.name), &call.args[0], move |x| {
        (!(gives_null && is_outside(x))).then(|| function(x))
    })
}

fn logarithm(call: &Call<'_>, function: fn(f64) -> f64) -> Value {
    unless(call, |x| x <= 0.0, HIVE_SPARK, function)
}

fn sign(number: f64) -> f64 {
    if number == 0.0 {
        number
    } else {
        number.signum()
    }
}

fn width_bucket(row: &Row<'_>) -> Result<Datum> {
    let ([value, first, last], count) =
        ([0, 1, 2].map(|position| row.double(position)), row.int(3));
    if count <= 0
        || count == i64::MAX
        || value.is_nan()
        || first == last
        || !(first - last).is_finite()
    {
        return if row.is(Dialect::Trino) {
            Err(row.invalid("takes a positive count, and two finite bounds that differ"))
        } else {
            ok(Datum::Null)
        };
    }
    let bucket = |low: f64, high: f64| match value {
        _ if value < low => 0,
        _ if value >= high => count + 1,
        _ => (count as f64 * (value - low) / (high - low)) as i64 + 1,
    };
    ok(match (first < last, row.is(Dialect::Trino)) {
        (true, _) => bucket(first, last),
        (false, true) => count - bucket(last, first) + 1,
        (false, false) if value > first => 0,
        (false, false) if value <= last => count + 1,
        (false, false) => (count as f64 * (first - value) / (first - last)) as i64 + 1,
    })
}
