//! Functions that choose among their arguments, catch failures, or fail on purpose.

use datafusion::arrow::array::{Array, ArrayRef, new_null_array};
use datafusion::arrow::compute::concat;
use datafusion::logical_expr::{Expr, Operator, Volatility};
use lakelet_core::ErrorKind;

use super::prelude::*;
use crate::foreign::kernel::with_volatility;
use crate::foreign::operators::{case, cast, compare};
use crate::foreign::trino_type_name;
use crate::planner::{CompiledLambda, Lambda};

pub(super) const FUNCTIONS: &[Function] = &[
    built(ALL, "coalesce", "alike alike*", coalesce),
    built(HIVE_SPARK, "nvl, ifnull", "alike alike", coalesce),
    built(HIVE_SPARK, "nvl2", "any any any", |c| {
        choose(c, is_null(&c.args[0]), &c.args[2], &c.args[1])
    }),
    built(ALL, "if", "any any any", |c| {
        choose(c, c.arg(0), &c.args[1], &c.args[2])
    }),
    built(TRINO, "if", "any any", |c| {
        choose(c, c.arg(0), &c.args[1], &Value::null())
    }),
    built(ALL, "nullif", "any any", |c| {
        choose(c, c.apply("=", &c.args)?, &Value::null(), &c.args[0])
    }),
    built(SPARK, "nullifzero", "number", |c| {
        c.apply("nullif", &[c.arg(0), Value::literal(0)])
    }),
    built(SPARK, "zeroifnull", "any", |c| {
        c.apply("coalesce", &[c.arg(0), Value::literal(0)])
    }),
    built(SPARK, "nanvl", "double double", |c| {
        choose(c, c.apply("isnan", &c.args[..1])?, &c.args[1], &c.args[0])
    }),
    built(HIVE_SPARK, "isnull", "any", |c| Ok(is_null(&c.args[0]))),
    built(HIVE_SPARK, "isnotnull", "any", |c| {
        Ok(Value::boolean(c.arg(0).expr.is_not_null()))
    }),
    built(SPARK, "equal_null", "any any", |c| c.apply("<=>", &c.args)),
    built(SPARK, "decode", "any any any any*", decode),
    built(ALL, "greatest, least", "any any*", extreme),
    all_rows(HIVE_SPARK, "elt", "integer text text*", Text, |r| {
        match r.int(0) {
            _ if r.is_null(0) => ok(Datum::Null),
            index if (1..r.len() as i64).contains(&index) => Ok(r.datum(index as usize)),
            index => r.fail(format!("has no value {index}")),
        }
    }),
    built(
        SPARK,
        "boolean, tinyint, smallint, int, bigint, float, double, decimal, string, binary, timestamp",
        "any",
        |c| cast(c.rules, &c.args[0], c.name, false),
    ),
    built(SPARK, "typeof", "any", |c| {
        let name = type_name(&c.args[0].data_type);
        // Spark has several of each, which are not told apart here.
        if name.contains("timestamp") || name.contains("interval") {
            return Err(c.refusal());
        }
        Ok(Value::literal(name.as_str()))
    }),
    built(TRINO, "typeof", "any", |c| match c.args[0].kind() {
        // The others have lengths and precisions that are not kept here.
        Kind::Null | Kind::Boolean | Kind::Integer | Kind::Decimal | Kind::Float | Kind::Date => {
            Ok(Value::literal(
                trino_type_name(&c.args[0].data_type).as_str(),
            ))
        }
        _ => Err(c.refusal()),
    }),
    built(SPARK, "raise_error, error", "text", |c| {
        Ok(failure(c, Value::literal(false), c.arg(0)))
    }),
    built(TRINO, "fail", "text", |c| {
        Ok(failure(c, Value::literal(false), c.arg(0)))
    }),
    built(HIVE_SPARK, "assert_true", "boolean text?", |c| {
        Ok(failure(
            c,
            c.arg(0),
            c.arg_or(1, "assert_true found a row that is not true"),
        ))
    }),
    with_lambdas(TRINO, "try", "lambda", |c, lambdas| {
        attempt(c, &[], lambdas.plan(0, &[])?)
    }),
    built(SPARK, "try_add", "any any", |c| try_to(c, "+")),
    built(SPARK, "try_subtract", "any any", |c| try_to(c, "-")),
    built(SPARK, "try_multiply", "any any", |c| try_to(c, "*")),
    built(SPARK, "try_divide", "any any", |c| try_to(c, "/")),
    built(SPARK, "try_mod", "any any", |c| try_to(c, "%")),
    built(
        SPARK,
        "try_make_timestamp, try_make_timestamp_ltz, try_make_timestamp_ntz, try_parse_url, try_to_binary, try_to_number, try_to_timestamp, try_url_decode, try_validate_utf8",
        "any any*",
        |c| try_to(c, &c.name["try_".len()..]),
    ),
];

fn is_null(value: &Value) -> Value {
    Value::boolean(value.expr.clone().is_null())
}

fn choose(call: &Call<'_>, test: Value, then: &Value, otherwise: &Value) -> Result<Value> {
    case(call.rules, vec![(test, then.clone())], otherwise)
}

fn coalesce(call: &Call<'_>) -> Result<Value> {
    call.as_own("coalesce")
}

fn decode(call: &Call<'_>) -> Result<Value> {
    let pairs = call.args[1..].chunks_exact(2);
    let otherwise = pairs
        .remainder()
        .first()
        .cloned()
        .unwrap_or_else(Value::null);
    let branch = |pair: &[Value]| {
        Ok((
            compare(
                call.rules,
                &call.args[0],
                Operator::IsNotDistinctFrom,
                &pair[0],
            )?,
            pair[1].clone(),
        ))
    };
    case(
        call.rules,
        pairs.map(branch).collect::<Result<_>>()?,
        &otherwise,
    )
}

fn extreme(call: &Call<'_>) -> Result<Value> {
    let kinds = Vec::from_iter(
        call.args
            .iter()
            .map(Value::kind)
            .filter(|kind| *kind != Kind::Null),
    );
    let are_ordered =
        |pair: &[Kind]| pair[0] == pair[1] || pair.iter().all(|kind| kind.is_number());
    if !kinds.windows(2).all(are_ordered) || kinds.iter().any(|kind| kind.is_nested()) {
        return Err(call.refusal());
    }
    let alike = crate::foreign::operators::unify(call.rules, call.name, &call.args)?;
    if call.is(Dialect::Trino) && call.name == "greatest" && alike[0].kind() == Kind::Float {
        // It passes over NaN, as `f64::max` does.
        let count = alike.len();
        return Ok(call.rows("", alike[0].data_type.clone(), &alike, move |r| {
            ok((0..count).map(|at| r.double(at)).fold(f64::NAN, f64::max))
        }));
    }
    let extreme = call.own().call(call.name, &alike)?;
    // Spark passes over NULLs.
    match call
        .args
        .iter()
        .map(|value| is_null(value).expr)
        .reduce(Expr::or)
    {
        Some(any_null) if !call.is(Dialect::Spark) => {
            choose(call, Value::boolean(any_null), &Value::null(), &extreme)
        }
        _ => Ok(extreme),
    }
}

/// It is volatile, so that it fails only for a row that reaches it.
fn failure(call: &Call<'_>, test: Value, message: Value) -> Value {
    with_volatility(
        Volatility::Volatile,
        call.name.into(),
        DataType::Null,
        [&test, &message],
        |arrays| {
            let [tests, messages] =
                [0, 1].map(|position| crate::foreign::datum::datums_of(&arrays[position]));
            match tests?
                .iter()
                .zip(messages?)
                .find(|(test, _)| test.flag() != Some(true))
            {
                Some((_, message)) => Err(Error::invalid(message.text().unwrap_or("NULL"))),
                None => Ok(new_null_array(&DataType::Null, arrays[0].len())),
            }
        },
    )
}

/// A failure of an argument is not caught.
fn try_to(call: &Call<'_>, operation: &str) -> Result<Value> {
    let strict = super::Site::new(call.rules.with_strict(true), call.site.state);
    let types = call
        .args
        .iter()
        .map(|value| value.data_type.clone())
        .collect();
    let lambda = Lambda::of(types, |parameters| {
        let operands = call.args.iter().zip(parameters);
        let operands = operands.map(|(given, parameter)| {
            if given.expr.as_literal().is_some() {
                given
            } else {
                parameter
            }
        });
        strict.apply(operation, &Vec::from_iter(operands.cloned()))
    })?;
    attempt(call, &call.args, lambda)
}

fn attempt(call: &Call<'_>, arguments: &[Value], lambda: Lambda) -> Result<Value> {
    let compiled = lambda.compile(call.site.state)?;
    let result = lambda.body.data_type.clone();
    Ok(super::lambdas::kernel_with(
        call,
        &[&lambda],
        result.clone(),
        arguments,
        move |arrays| or_null(&compiled, arrays, &result),
    ))
}

/// Halves the rows until each failure stands alone.
fn or_null(lambda: &CompiledLambda, inputs: &[ArrayRef], result: &DataType) -> Result<ArrayRef> {
    let rows = inputs[0].len();
    match lambda.apply(inputs, rows) {
        Err(error)
            if matches!(
                error.kind(),
                ErrorKind::Unsupported | ErrorKind::LimitExceeded
            ) =>
        {
            Err(error)
        }
        Err(_) if rows <= 1 => Ok(new_null_array(result, rows)),
        Err(_) => {
            let half = |start, length| {
                or_null(
                    lambda,
                    &Vec::from_iter(inputs.iter().map(|input| input.slice(start, length))),
                    result,
                )
            };
            Ok(concat(&[
                &half(0, rows / 2)?,
                &half(rows / 2, rows - rows / 2)?,
            ])?)
        }
        values => values,
    }
}
