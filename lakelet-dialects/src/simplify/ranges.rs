//! Turns a comparison of a function with a constant into one of the function's operand, which the
//! bounds of a file can settle.

use datafusion::arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::expr::InList;
use datafusion::logical_expr::preimage::PreimageResult;
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::logical_expr::{Expr, Operator, binary_expr, lit};
use lakelet_core::operators::Operator as Own;
use lakelet_core::operators::calendar::{Clock, NANOS_PER_DAY};
use lakelet_core::operators::casts::{CONVERT, is_lossless};
use lakelet_core::operators::keys::COMPARABLE;

pub(super) fn comparison(
    expr: Expr,
    operator: Operator,
    value: ScalarValue,
    context: &SimplifyContext,
) -> Expr {
    use Operator::*;
    if let Some((inner, value)) =
        uncast(&expr, &value, context).or_else(|| bare_float(&expr, operator, &value))
    {
        return comparison(inner.clone(), operator, value, context);
    }
    // DataFusion's statistics overflow when they count the values of a whole range.
    if operator == GtEq && value == ScalarValue::from(i64::MIN) && expr.try_as_col().is_some() {
        return expr.clone().eq(expr);
    }
    match (operator, preimage(&expr, &value, context)) {
        (Eq, Some((time, from, to))) => time.clone().gt_eq(lit(from)).and(time.lt(lit(to))),
        (NotEq, Some((time, from, to))) => time.clone().lt(lit(from)).or(time.gt_eq(lit(to))),
        (Lt | GtEq, Some((time, from, _))) => binary_expr(time, operator, lit(from)),
        (LtEq, Some((time, _, to))) => time.lt(lit(to)),
        (Gt, Some((time, _, to))) => time.gt_eq(lit(to)),
        _ => binary_expr(expr, operator, lit(value)),
    }
}

pub(super) fn list(list: InList, context: &SimplifyContext) -> InList {
    let uncast_item = |item: &Expr| uncast(&list.expr, item.as_literal()?, context);
    let items: Option<Vec<_>> = list.list.iter().map(uncast_item).collect();
    let Some(items) = items.filter(|items| !items.is_empty()) else {
        return list;
    };
    let inner = Box::new(items[0].0.clone());
    let values = items.into_iter().map(|(_, value)| lit(value));
    InList::new(inner, values.collect(), list.negated)
}

/// The operand of a cast that loses nothing, and the one value of its type that is this constant.
fn uncast<'e>(
    expr: &'e Expr,
    value: &ScalarValue,
    context: &SimplifyContext,
) -> Option<(&'e Expr, ScalarValue)> {
    let inner = match (expr, Own::of(expr)) {
        (Expr::Cast(cast), _) => &cast.expr,
        (_, Some((operator, [inner, _]))) if *operator == CONVERT => inner,
        _ => return None,
    };
    let from = context.get_data_type(inner).ok()?;
    let to = value.data_type();
    if !is_lossless(&from, &to) {
        return None;
    }
    let narrow = value.cast_to(&from).ok()?;
    (narrow.cast_to(&to).ok()? == *value).then_some((inner, narrow))
}

/// Only zero and NaN are equal to a float with other bits.
fn bare_float<'e>(
    expr: &'e Expr,
    operator: Operator,
    value: &ScalarValue,
) -> Option<(&'e Expr, ScalarValue)> {
    let number = match value {
        ScalarValue::Float32(number) => f64::from((*number)?),
        ScalarValue::Float64(number) => (*number)?,
        _ => return None,
    };
    let is_plain =
        matches!(operator, Operator::Eq | Operator::NotEq) && number != 0.0 && !number.is_nan();
    let (_, operands) = Own::of(expr).filter(|(own, _)| is_plain && **own == COMPARABLE)?;
    Some((&operands[0], value.clone()))
}

/// A date or a timestamp, and the range in which the function gives the constant: from one value,
/// and up to another.
fn preimage(
    expr: &Expr,
    value: &ScalarValue,
    context: &SimplifyContext,
) -> Option<(Expr, ScalarValue, ScalarValue)> {
    let Expr::ScalarFunction(call) = expr else {
        return None;
    };
    let is_cast = Own::of(expr).is_some_and(|(own, _)| *own == CONVERT);
    let time = if is_cast {
        call.args.first()
    } else {
        call.args.get(1).filter(|_| call.name() == "date_part")
    }?;
    if time.is_volatile() {
        return None;
    }
    let data_type = context.get_data_type(time).ok()?;
    // Elsewhere the clocks may go back over midnight.
    let is_steady = matches!(&data_type, DataType::Timestamp(_, zone) if zone.as_deref().is_none_or(|zone| zone == "UTC"));
    match value {
        ScalarValue::Date32(Some(day)) if is_cast && is_steady => {
            let clock = Clock::of(&data_type).ok()?;
            let start = |day: i128| {
                let ticks = clock.ticks(day * NANOS_PER_DAY)?;
                ScalarValue::from(ticks).cast_to(&data_type).ok()
            };
            let day = i128::from(*day);
            Some((time.clone(), start(day)?, start(day + 1)?))
        }
        _ if !is_cast && (is_steady || data_type == DataType::Date32) => {
            let preimage = call.func.preimage(&call.args, &lit(value.clone()), context);
            match preimage.ok()? {
                PreimageResult::Range { expr, interval } => {
                    let (from, to) = interval.into_bounds();
                    (!from.is_null() && !to.is_null()).then_some((expr, from, to))
                }
                PreimageResult::None => None,
            }
        }
        _ => None,
    }
}
