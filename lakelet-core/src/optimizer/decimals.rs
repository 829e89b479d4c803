//! Adds, subtracts and multiplies decimals in 64 bits where they fit, as nearly all do.
//!
//! Arrow checks each 128-bit step for overflow, which costs several times the step itself.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, Decimal128Array, RecordBatch};
use datafusion::arrow::buffer::NullBuffer;
use datafusion::arrow::compute::kernels::numeric;
use datafusion::arrow::datatypes::{DataType, Decimal128Type, Schema};
use datafusion::common::ScalarValue;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::logical_expr::{ColumnarValue, Operator};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;
use datafusion::physical_expr::expressions::BinaryExpr;
use datafusion::physical_expr_common::datum;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::projection::ProjectionExec;

type Expr = Arc<dyn PhysicalExpr>;
type Plan = Arc<dyn ExecutionPlan>;

/// Changes projections, sums and averages.
#[derive(Debug)]
pub(super) struct NarrowDecimals;

impl PhysicalOptimizerRule for NarrowDecimals {
    fn optimize(&self, plan: Plan, _: &ConfigOptions) -> Result<Plan> {
        let narrowed = |step: Plan| {
            Ok(match narrowed_step(&step)? {
                Some(narrowed) => Transformed::yes(narrowed),
                None => Transformed::no(step),
            })
        };
        plan.transform_up(narrowed).data()
    }

    fn name(&self) -> &str {
        "NarrowDecimals"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

fn narrowed_step(step: &Plan) -> Result<Option<Plan>> {
    if let Some(projection) = step.downcast_ref::<ProjectionExec>() {
        let (input, exprs) = (projection.input(), projection.projection_expr());
        let schema = input.schema();
        let narrowed = exprs.clone().try_map_exprs(|it| narrowed(it, &schema))?;
        if narrowed != *exprs {
            let exprs = narrowed.iter().cloned();
            return Ok(Some(Arc::new(ProjectionExec::try_new(
                exprs,
                input.clone(),
            )?)));
        }
    } else if let Some(aggregate) = step.downcast_ref::<AggregateExec>() {
        let (calls, schema) = (aggregate.aggr_expr(), aggregate.input_schema());
        let narrowed = calls.iter().map(|call| narrowed_call(call, &schema));
        let narrowed = narrowed.collect::<Result<Vec<_>>>()?;
        if narrowed != calls {
            return Ok(Some(Arc::new(aggregate.with_new_aggr_exprs(narrowed))));
        }
    }
    Ok(None)
}

fn narrowed_call(
    call: &Arc<AggregateFunctionExpr>,
    schema: &Schema,
) -> Result<Arc<AggregateFunctionExpr>> {
    // Giving a call new arguments forgets its DISTINCT.
    let is_plain = !call.is_distinct() && call.order_bys().is_empty();
    if !is_plain || !matches!(call.fun().name(), "sum" | "avg") {
        return Ok(Arc::clone(call));
    }
    let arguments = call.expressions().into_iter();
    let arguments = (arguments.map(|it| narrowed(it, schema))).collect::<Result<_>>()?;
    let narrowed = call.with_new_expressions(arguments, Vec::new());
    Ok(narrowed.map_or_else(|| Arc::clone(call), Arc::new))
}

fn narrowed(expr: Expr, schema: &Schema) -> Result<Expr> {
    use Operator::*;
    let is_decimal = |side: &Expr| matches!(side.data_type(schema), Ok(DataType::Decimal128(..)));
    let narrowed = |expr: Expr| match expr.downcast_ref::<BinaryExpr>() {
        Some(binary)
            if matches!(binary.op(), Plus | Minus | Multiply)
                && is_decimal(binary.left())
                && is_decimal(binary.right())
                && let Ok(result) = binary.data_type(schema) =>
        {
            let binary = binary.clone();
            Ok(Transformed::yes(Arc::new(Narrow { binary, result }) as Expr))
        }
        _ => Ok(Transformed::no(expr)),
    };
    expr.transform_up(narrowed).data()
}

/// Gives what `binary` gives.
#[derive(Debug, PartialEq, Eq)]
struct Narrow {
    binary: BinaryExpr,
    result: DataType,
}

impl Narrow {
    /// `None` if a value does not fit, or both are constants.
    fn in_64_bits(&self, left: &ColumnarValue, right: &ColumnarValue) -> Option<ArrayRef> {
        let scale = |data_type: &DataType| match data_type {
            DataType::Decimal128(_, scale) => Some(i32::from(*scale)),
            _ => None,
        };
        let factor = |side: &ColumnarValue| {
            let places = scale(&self.result)? - scale(&side.data_type())?;
            10_i64.checked_pow(places.try_into().ok()?)
        };
        let times = |a: i64, b: i64| i128::from(a) * i128::from(b);
        let values = match self.binary.op() {
            Operator::Multiply => combine(left, right, times),
            operator => {
                let sign = if *operator == Operator::Minus { -1 } else { 1 };
                let (of_left, of_right) = (factor(left)?, sign * factor(right)?);
                combine(left, right, |a, b| times(a, of_left) + times(b, of_right))
            }
        };
        Some(Arc::new(values?.with_data_type(self.result.clone())))
    }
}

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
            let pairs = decimals(left)?
                .values()
                .iter()
                .zip(decimals(right)?.values());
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

impl PhysicalExpr for Narrow {
    fn data_type(&self, _: &Schema) -> Result<DataType> {
        Ok(self.result.clone())
    }

    fn nullable(&self, schema: &Schema) -> Result<bool> {
        self.binary.nullable(schema)
    }

    fn evaluate(&self, batch: &RecordBatch) -> Result<ColumnarValue> {
        let left = self.binary.left().evaluate(batch)?;
        let right = self.binary.right().evaluate(batch)?;
        match (self.in_64_bits(&left, &right), self.binary.op()) {
            (Some(values), _) => Ok(values.into()),
            (None, Operator::Plus) => datum::apply(&left, &right, numeric::add),
            (None, Operator::Minus) => datum::apply(&left, &right, numeric::sub),
            (None, _) => datum::apply(&left, &right, numeric::mul),
        }
    }

    fn children(&self) -> Vec<&Expr> {
        self.binary.children()
    }

    fn with_new_children(self: Arc<Self>, children: Vec<Expr>) -> Result<Expr> {
        let (left, right) = (Arc::clone(&children[0]), Arc::clone(&children[1]));
        Ok(Arc::new(Self {
            binary: BinaryExpr::new(left, *self.binary.op(), right),
            result: self.result.clone(),
        }))
    }

    fn fmt_sql(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("(")?;
        self.binary.fmt_sql(f)?;
        f.write_str(")")
    }
}

impl fmt::Display for Narrow {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "({})", self.binary)
    }
}

impl Hash for Narrow {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.binary.hash(state);
    }
}

#[cfg(test)]
mod tests {
    use datafusion::physical_expr::expressions::lit;
    use proptest::prelude::*;
    use proptest::sample::select;

    use super::*;
    use crate::expressions::column;

    fn decimals() -> impl Strategy<Value = Decimal128Array> {
        let edges = [i64::MIN.into(), i64::MAX.into(), 1 << 63, -(1 << 100)];
        let units =
            prop_oneof![9 => any::<i64>().prop_map(i128::from), 1 => select(edges.to_vec())];
        let values = prop::collection::vec(prop::option::of(units), 3);
        (values, select(&[0, 2, 18, 19])).prop_map(|(values, scale)| {
            Decimal128Array::from(values).with_data_type(DataType::Decimal128(38, scale))
        })
    }

    proptest! {
        #![proptest_config(crate::seeded!())]

        #[test]
        fn the_results_and_the_overflows_are_arrows(
            (a, b) in (decimals(), decimals()),
            operator in select(&[Operator::Plus, Operator::Minus, Operator::Multiply]),
            constant in 0..3usize,
        ) {
            let rows = RecordBatch::try_from_iter([("a", Arc::new(a) as ArrayRef), ("b", Arc::new(b))])?;
            let side = |index: usize| match index == constant {
                true => ScalarValue::try_from_array(rows.column(index), 0).map(lit),
                false => Ok(column(&rows.schema(), index)),
            };
            let wide: Expr = Arc::new(BinaryExpr::new(side(0)?, operator, side(1)?));
            let narrow = narrowed(Arc::clone(&wide), &rows.schema())?;
            prop_assert!(narrow.is::<Narrow>());
            let result = |expr: &Expr| expr.evaluate(&rows).and_then(|it| it.into_array(3)).ok();
            prop_assert_eq!(result(&narrow), result(&wide));
        }
    }
}
