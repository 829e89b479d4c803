//! Where a float meets a decimal, the decimal becomes a float, as in Spark, Trino and DuckDB.
//!
//! DataFusion would turn the float into a decimal with 15 places. Since literals are decimals here,
//! `x > 0.0` would then be false for `1e-20`, and fail for `1e20` or NaN.
//!
//! Decimals whose common type needs more than 38 digits are compared in 256 bits. DataFusion would
//! cut that type to 38, and fail on a value that no longer fits.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DECIMAL128_MAX_PRECISION, DataType};
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, DFSchema};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, Projection, Union, cast};
use datafusion::optimizer::AnalyzerRule;

use super::rewriting::keeping_names;

/// Functions whose arguments take one common type.
const UNIFYING_FUNCTIONS: [&str; 8] = [
    "coalesce",
    "if",
    "nvl",
    "nvl2",
    "nullif",
    "greatest",
    "least",
    "make_array",
];

#[derive(Debug)]
pub(super) struct FloatsBeforeDecimals;

impl AnalyzerRule for FloatsBeforeDecimals {
    fn name(&self) -> &str {
        "floats_before_decimals"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        let mut changed_below = false;
        let rewritten = plan.transform_up_with_subqueries(|plan| {
            let rewritten = rewrite_node(plan)?;
            changed_below |= rewritten.transformed;
            if changed_below {
                rewritten.map_data(LogicalPlan::recompute_schema)
            } else {
                Ok(rewritten)
            }
        });
        Ok(rewritten?.data)
    }
}

fn rewrite_node(plan: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    if let LogicalPlan::Union(union) = &plan {
        let float_of_column = |index| {
            float_among(
                union
                    .inputs
                    .iter()
                    .map(|input| input.schema().field(index).data_type().clone()),
            )
        };
        let floats: Vec<_> = (0..union.schema.fields().len())
            .map(float_of_column)
            .collect();
        if floats.iter().any(Option::is_some) {
            let inputs = union
                .inputs
                .iter()
                .map(|input| cast_decimals(input, &floats))
                .collect::<Result<_>>()?;
            return Ok(Transformed::yes(LogicalPlan::Union(
                Union::try_new_with_loose_types(inputs)?,
            )));
        }
    }
    let schema = merge_schema(&plan.inputs());
    let rewrite = |expr: Expr| expr.transform_up(|it| rewrite_expr(it, &schema));
    keeping_names(plan, |_| true, rewrite)
}

fn rewrite_expr(mut expr: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
    let changed = match &mut expr {
        Expr::BinaryExpr(binary)
            if !binary.op.is_logic_operator() && !binary.op.is_numerical_operators() =>
        {
            compare(vec![&mut binary.left, &mut binary.right], schema)
        }
        Expr::Between(between) => compare(
            vec![&mut between.expr, &mut between.low, &mut between.high],
            schema,
        ),
        Expr::InList(within) => compare(
            within
                .list
                .iter_mut()
                .chain([within.expr.as_mut()])
                .collect(),
            schema,
        ),
        Expr::ScalarFunction(call) if UNIFYING_FUNCTIONS.contains(&call.name()) => {
            unify(call.args.iter_mut().collect(), schema)
        }
        Expr::Case(case) => {
            let (mut tested, mut results): (Vec<_>, Vec<_>) = case
                .when_then_expr
                .iter_mut()
                .map(|(when, then)| (when.as_mut(), then.as_mut()))
                .unzip();
            tested.extend(case.expr.as_deref_mut());
            results.extend(case.else_expr.as_deref_mut());
            unify(tested, schema) | unify(results, schema)
        }
        Expr::InSubquery(within) => {
            let listed = within
                .subquery
                .subquery
                .schema()
                .fields()
                .iter()
                .map(|field| field.data_type().clone());
            let float = float_among(listed.chain(within.expr.get_type(schema)));
            if let Some(float) = &float {
                *within.expr = cast(std::mem::take(within.expr.as_mut()), float.clone());
                within.subquery.subquery =
                    cast_decimals(&within.subquery.subquery, &[Some(float.clone())])?;
            }
            float.is_some()
        }
        _ => false,
    };
    Ok(Transformed::new_transformed(expr, changed))
}

/// Casts the decimals among some expressions, if there is a float among them too.
fn unify(exprs: Vec<&mut Expr>, schema: &DFSchema) -> bool {
    cast_decimal_exprs(exprs, schema, |types| float_among(types.iter().cloned()))
}

/// Like [`unify`], for operands whose common type never shows in the result.
fn compare(exprs: Vec<&mut Expr>, schema: &DFSchema) -> bool {
    cast_decimal_exprs(exprs, schema, |types| {
        float_among(types.iter().cloned()).or_else(|| wide_decimal_for(types))
    })
}

fn cast_decimal_exprs(
    exprs: Vec<&mut Expr>,
    schema: &DFSchema,
    choose: impl Fn(&[DataType]) -> Option<DataType>,
) -> bool {
    let types: Vec<_> = exprs
        .iter()
        .map(|expr| expr.get_type(schema).unwrap_or(DataType::Null))
        .collect();
    let Some(common) = choose(&types) else {
        return false;
    };
    for (expr, _) in exprs
        .into_iter()
        .zip(types)
        .filter(|(_, data_type)| data_type.is_decimal())
    {
        *expr = cast(std::mem::take(expr), common.clone());
    }
    true
}

/// The common type of 128-bit decimals, if that is too wide to be one itself.
fn wide_decimal_for(types: &[DataType]) -> Option<DataType> {
    let (mut whole_digits, mut scale) = (0, 0);
    for data_type in types {
        let DataType::Decimal128(precision, places) = *data_type else {
            return None;
        };
        let places = u8::try_from(places).ok()?;
        whole_digits = whole_digits.max(precision.saturating_sub(places));
        scale = scale.max(places);
    }
    let precision = whole_digits + scale;
    (precision > DECIMAL128_MAX_PRECISION).then_some(DataType::Decimal256(precision, scale as i8))
}

/// The widest float among types that also hold a decimal.
fn float_among(types: impl Iterator<Item = DataType>) -> Option<DataType> {
    let (floats, others): (Vec<_>, Vec<_>) = types.partition(DataType::is_floating);
    floats
        .into_iter()
        .max_by_key(DataType::primitive_width)
        .filter(|_| others.iter().any(DataType::is_decimal))
}

fn cast_decimals(plan: &Arc<LogicalPlan>, floats: &[Option<DataType>]) -> Result<Arc<LogicalPlan>> {
    let columns = plan
        .schema()
        .iter()
        .enumerate()
        .map(|(index, (qualifier, field))| {
            let column = Expr::Column(Column::from((qualifier, field)));
            match floats.get(index) {
                Some(Some(float)) if field.data_type().is_decimal() => {
                    cast(column, float.clone()).alias_qualified(qualifier.cloned(), field.name())
                }
                _ => column,
            }
        });
    Ok(Arc::new(LogicalPlan::Projection(Projection::try_new(
        columns.collect(),
        Arc::clone(plan),
    )?)))
}
