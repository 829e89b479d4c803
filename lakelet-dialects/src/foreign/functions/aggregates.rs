//! Aggregates whose state is small.

use datafusion::logical_expr::expr::NullTreatment;
use datafusion::logical_expr::{Expr, Operator, lit};
use datafusion::scalar::ScalarValue;
use lakelet_core::operators::keys::{COMPARABLE, IDENTITY};

use super::prelude::*;
use crate::conditions::all;
use crate::foreign::Rules;
use crate::foreign::operators::{decimal_kernel, digits};
use crate::planner::Clauses;

pub(super) const FUNCTIONS: &[Function] = &[
    aggregate(ALL, "count", "any?", same),
    aggregate(HIVE_SPARK, "count", "any any any*", |c, clauses| {
        if clauses.is_distinct {
            same(c, clauses)
        } else {
            Err(c.refusal())
        }
    }),
    aggregate(SPARK_TRINO, "count_if", "boolean", |c, clauses| {
        c.own().aggregate(
            "count",
            &[c.apply("nullif", &[c.arg(0), Value::literal(false)])?],
            clauses,
        )
    }),
    aggregate(SPARK_TRINO, "bool_and, every", "boolean", |c, clauses| {
        own(c, "bool_and", clauses)
    }),
    aggregate(SPARK_TRINO, "bool_or", "boolean", same),
    aggregate(SPARK, "any, some", "boolean", |c, clauses| {
        own(c, "bool_or", clauses)
    }),
    aggregate(SPARK, "bit_and, bit_or, bit_xor", "integer", same),
    aggregate(
        TRINO,
        "bitwise_and_agg, bitwise_or_agg",
        "integer",
        |c, clauses| {
            let name = if c.name == "bitwise_or_agg" {
                "bit_or"
            } else {
                "bit_and"
            };
            Ok(own(c, name, clauses)?.widened(&DataType::Int64))
        },
    ),
    aggregate(ALL, "min, max", "any", extreme),
    aggregate(ALL, "sum", "number", sum),
    aggregate(ALL, "avg", "number", average),
    aggregate(SPARK, "mean, try_avg", "number", average),
    aggregate(SPARK, "try_sum", "number", |c, clauses| {
        match c.args[0].kind() {
            Kind::Integer => crate::foreign::operators::cast(
                c.rules,
                &c.own().aggregate(
                    "sum",
                    &[c.arg(0).widened(&DataType::Decimal128(20, 0))],
                    clauses,
                )?,
                "bigint",
                true,
            ),
            _ => sum(c, clauses),
        }
    }),
    aggregate(
        ALL,
        "stddev_pop, stddev_samp, var_pop, var_samp",
        "double",
        same,
    ),
    aggregate(HIVE, "stddev, std", "double", |c, clauses| {
        own(c, "stddev_pop", clauses)
    }),
    aggregate(HIVE, "variance", "double", |c, clauses| {
        own(c, "var_pop", clauses)
    }),
    aggregate(SPARK_TRINO, "stddev", "double", |c, clauses| {
        own(c, "stddev_samp", clauses)
    }),
    aggregate(SPARK, "std", "double", |c, clauses| {
        own(c, "stddev_samp", clauses)
    }),
    aggregate(SPARK_TRINO, "variance", "double", |c, clauses| {
        own(c, "var_samp", clauses)
    }),
    aggregate(
        SPARK_TRINO,
        "corr, covar_pop, covar_samp, regr_intercept, regr_slope",
        "double double",
        same,
    ),
    aggregate(
        SPARK,
        "regr_avgx, regr_avgy, regr_count, regr_sxx, regr_sxy, regr_syy",
        "double double",
        same,
    ),
    // A line through values that never change fits them fully.
    aggregate(SPARK, "regr_r2", "double double", |c, clauses| {
        let [xx, yy, xy] = ["regr_sxx", "regr_syy", "regr_sxy"].map(|name| own(c, name, clauses));
        Ok(c.rows("", DataType::Float64, &[xx?, yy?, xy?], |r| {
            let [xx, yy, xy] = [0, 1, 2].map(|position| r.double(position));
            ok((xx != 0.0).then_some(if yy == 0.0 { 1.0 } else { xy * xy / (xx * yy) }))
        }))
    }),
    aggregate(
        SPARK,
        "approx_count_distinct",
        "any double?",
        approximate_count,
    ),
    aggregate(TRINO, "approx_distinct", "any double?", approximate_count),
    aggregate(
        SPARK,
        "first, first_value, last, last_value, any_value",
        "any boolean?",
        |c, clauses| {
            pick(
                c,
                clauses,
                c.args.len() > 1 && c.constant(1)?.flag() == Some(true),
            )
        },
    ),
    aggregate(TRINO, "arbitrary, any_value", "any", |c, clauses| {
        pick(c, clauses, true)
    }),
    aggregate(SPARK_TRINO, "max_by, min_by", "any any", extreme_by),
    aggregate(ALL, "grouping", "any any*", same),
    aggregate(SPARK, "grouping_id", "any any*", |c, clauses| {
        Ok(own(c, "grouping", clauses)?.widened(&DataType::Int64))
    }),
    aggregate(TRINO, "checksum", "any any*", |c, clauses| {
        if c.site.rules.is_lent {
            checksum(c, clauses)
        } else {
            Err(c.refusal())
        }
    }),
];

fn own(call: &Call<'_>, name: &str, clauses: &Clauses) -> Result<Value> {
    call.own().aggregate(name, &call.args, clauses)
}

fn same(call: &Call<'_>, clauses: &Clauses) -> Result<Value> {
    own(call, call.name, clauses)
}

fn extreme(call: &Call<'_>, clauses: &Clauses) -> Result<Value> {
    match call.args[0].kind() {
        Kind::Map => Err(call.refusal()),
        Kind::Float if passes_over_nan(call.rules, call.name) => mirrored(&call.own().aggregate(
            "min",
            &[mirrored(&call.args[0])?],
            clauses,
        )?),
        _ => same(call, clauses),
    }
}

/// Trino's maximum is NaN only if all its values are.
pub(super) fn passes_over_nan(rules: Rules, name: &str) -> bool {
    rules.is_trino() && !rules.is_lent && name.starts_with("max")
}

/// Floats in the opposite order, with NaN still the greatest.
fn mirrored(float: &Value) -> Result<Value> {
    let zero = lit(ScalarValue::new_zero(&float.data_type)?);
    Ok(Value::new(
        zero - float.expr.clone(),
        float.data_type.clone(),
    ))
}

fn sum(call: &Call<'_>, clauses: &Clauses) -> Result<Value> {
    let value = &call.args[0];
    if value.kind() == Kind::Integer && !call.rules.strict {
        // This one wraps around.
        let total = clauses.aggregate(
            datafusion::functions_aggregate::sum::sum_udaf(),
            vec![value.clone().widened(&DataType::Int64).expr],
        );
        return Ok(Value::new(total, DataType::Int64));
    }
    let total = own(call, "sum", clauses)?;
    Ok(match value.data_type {
        DataType::Decimal128(_, scale) if call.is(Dialect::Trino) => {
            call.own().cast(&total, &DataType::Decimal128(38, scale))?
        }
        DataType::Float32 if call.is(Dialect::Trino) => total.widened(&DataType::Float32),
        _ => total,
    })
}

fn average(call: &Call<'_>, clauses: &Clauses) -> Result<Value> {
    let value = &call.args[0];
    let Some((precision, scale)) =
        digits(call.rules, &value.data_type).filter(|_| value.kind() == Kind::Decimal)
    else {
        let mean = own(call, "avg", clauses)?;
        return Ok(if call.is(Dialect::Trino) && value.kind() == Kind::Float {
            mean.widened(&value.data_type)
        } else {
            mean
        });
    };
    let more = match call.rules.dialect {
        Dialect::Hive => (38 - precision).min(4),
        Dialect::Spark => (38 - scale).min(4),
        Dialect::Trino => 0,
    };
    let rows = own(call, "count", clauses)?.widened(&DataType::Decimal128(20, 0));
    Ok(decimal_kernel(
        call.rules,
        &own(call, "sum", clauses)?,
        Operator::Divide,
        &rows,
        (precision + more, scale + more),
    ))
}

fn approximate_count(call: &Call<'_>, clauses: &Clauses) -> Result<Value> {
    let value = match call.args[0].kind() {
        Kind::Text | Kind::Integer => call.arg(0),
        _ => call.apply(
            "if",
            &[
                Value::boolean(call.arg(0).expr.is_null()),
                Value::null(),
                Value::new(IDENTITY.call([call.arg(0).expr]), DataType::Binary),
            ],
        )?,
    };
    call.own().aggregate("approx_distinct", &[value], clauses)
}

fn pick(call: &Call<'_>, clauses: &Clauses, ignores_nulls: bool) -> Result<Value> {
    let mut clauses = clauses.clone();
    if ignores_nulls {
        clauses.null_treatment = Some(NullTreatment::IgnoreNulls);
    }
    let name = if call.name.starts_with("last") {
        "last_value"
    } else {
        "first_value"
    };
    if clauses.has_window() {
        call.own().window(name, &call.args[..1], &clauses)
    } else {
        call.own().aggregate(name, &call.args[..1], &clauses)
    }
}

fn extreme_by(call: &Call<'_>, clauses: &Clauses) -> Result<Value> {
    if clauses.has_window() || clauses.is_distinct {
        return super::collected::extreme_by(call, clauses);
    }
    let is_mirrored = call.args[1].kind() == Kind::Float && passes_over_nan(call.rules, call.name);
    let key = if is_mirrored {
        mirrored(&call.args[1])?
    } else {
        call.arg(1)
    }
    .expr;
    let mut clauses = clauses.clone();
    clauses.filter = all(clauses
        .filter
        .into_iter()
        .chain([key.clone().is_not_null()]));
    let is_plain = !call.args[1].kind().is_nested()
        && !matches!(call.args[1].kind(), Kind::Float | Kind::Interval);
    let key: Expr = if is_plain {
        key
    } else {
        COMPARABLE.call([key])
    };
    clauses.order_by = vec![key.sort(call.name == "min_by" || is_mirrored, false)];
    call.own()
        .aggregate("first_value", &call.args[..1], &clauses)
}

/// Lakelet's own: a sum of hashes, so that the order of the rows does not count, and each copy of a row does.
fn checksum(call: &Call<'_>, clauses: &Clauses) -> Result<Value> {
    fn feed(datum: &Datum, bytes: &mut Vec<u8>) {
        let (tag, own): (u8, Vec<u8>) = match datum {
            Datum::Null => (0, Vec::new()),
            Datum::Boolean(flag) => (1, vec![u8::from(*flag)]),
            Datum::Integer(number) => (2, number.to_le_bytes().into()),
            Datum::Decimal(digits) => (3, digits.to_le_bytes().into()),
            Datum::Float(number) => (
                4,
                (if number.is_nan() {
                    f64::NAN
                } else {
                    number.0 + 0.0
                })
                .to_le_bytes()
                .into(),
            ),
            Datum::Text(text) => (5, text.as_bytes().into()),
            Datum::Bytes(own) => (6, own.clone()),
            Datum::Interval(length) => (7, format!("{length:?}").into()),
            Datum::List(items) => (8, (items.len() as u64).to_le_bytes().into()),
        };
        bytes.push(tag);
        bytes.extend((own.len() as u64).to_le_bytes().iter().chain(&own));
        datum.items().iter().for_each(|item| feed(item, bytes));
    }
    let hashes = call.all_rows("", DataType::Decimal128(20, 0), &call.args, |r| {
        let mut bytes = Vec::new();
        (0..r.len()).for_each(|position| feed(&r.datum(position), &mut bytes));
        Ok(Datum::Decimal(
            twox_hash::XxHash64::oneshot(0, &bytes).into(),
        ))
    });
    let total = call.own().aggregate(
        "sum",
        &[hashes.widened(&DataType::Decimal128(28, 0))],
        clauses,
    )?;
    Ok(call.all_rows("as text", DataType::Utf8, &[total], |r| {
        ok(format!(
            "{:016x}",
            if let Datum::Decimal(total) = r.datum(0) {
                total as u64
            } else {
                0
            }
        ))
    }))
}
