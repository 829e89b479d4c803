//! Simplifies expressions, in the few ways that hold for every value, NULL included.
//!
//! DataFusion's rule merges IN lists as if they had no NULL, undoes casts that lose digits, takes
//! conditions out of the CASE that guards them, and fails on a constant that no row would reach.

mod ranges;

use std::sync::Arc;

use datafusion::arrow::array::{RecordBatch, RecordBatchOptions};
use datafusion::arrow::datatypes::Schema;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, DFSchemaRef, ScalarValue};
use datafusion::error::Result;
use datafusion::execution::context::ExecutionProps;
use datafusion::logical_expr::expr::{InList, ScalarFunction};
use datafusion::logical_expr::simplify::{ExprSimplifyResult, SimplifyContext};
use datafusion::logical_expr::{
    Between, BinaryExpr, Case, Expr, ExprSchemable, Operator, Volatility, binary_expr, lit,
};
use datafusion::optimizer::OptimizerConfig;
use datafusion::physical_expr::create_physical_expr;
use lakelet_core::operators::failures::can_fail;

use crate::conditions::{all, any, conjuncts, negated, negated_if};

/// So few values are compared with more quickly than they are looked up.
const SHORT_LIST: usize = 3;

/// Simplifies the expressions over one schema.
pub struct Simplifier {
    context: SimplifyContext,
    props: ExecutionProps,
}

/// What expressions need to know of the query when they are compiled.
pub fn props_of(config: &dyn OptimizerConfig) -> ExecutionProps {
    let mut props = ExecutionProps::new();
    props.query_execution_start_time = config.query_execution_start_time();
    props.config_options = Some(config.options());
    props
}

impl Simplifier {
    /// With the query's settings and its start time.
    pub fn new(config: &dyn OptimizerConfig, schema: DFSchemaRef) -> Self {
        let context = SimplifyContext::builder()
            .with_schema(schema)
            .with_config_options(config.options())
            .with_query_execution_start_time(config.query_execution_start_time());
        Self {
            context: context.build(),
            props: props_of(config),
        }
    }

    /// An expression with the same value in every row.
    pub fn simplify(&self, expr: Expr) -> Result<Expr> {
        let simplified = expr.transform_up(|part| self.step(part).map(Transformed::yes))?;
        Ok(simplified.data)
    }

    /// Its operands are simple already.
    fn step(&self, expr: Expr) -> Result<Expr> {
        if let Some(value) = self.value_of(&expr) {
            return Ok(lit(value));
        }
        Ok(match expr {
            Expr::ScalarFunction(ScalarFunction { func, args }) => match func
                .simplify(args, &self.context)?
            {
                ExprSimplifyResult::Original(args) => {
                    Expr::ScalarFunction(ScalarFunction { func, args })
                }
                // It may be the same call again, which must not be simplified without end.
                ExprSimplifyResult::Simplified(Expr::ScalarFunction(same)) if same.func == func => {
                    Expr::ScalarFunction(same)
                }
                ExprSimplifyResult::Simplified(other) => self.simplify(other)?,
            },
            Expr::Not(inner) => negated(*inner),
            Expr::Between(Between {
                expr,
                negated: is_negated,
                low,
                high,
            }) => {
                let within = self.simplify(expr.clone().gt_eq(*low).and(expr.lt_eq(*high)))?;
                negated_if(is_negated, within)
            }
            Expr::BinaryExpr(BinaryExpr { left, op, right }) if op.is_logic_operator() => {
                self.logic(*left, op, *right)
            }
            Expr::BinaryExpr(BinaryExpr { left, op, right }) => {
                match (left.as_literal(), op.swap(), right.as_literal()) {
                    (Some(value), Some(swapped), None) if is_comparison(op) => {
                        ranges::comparison(*right, swapped, value.clone(), &self.context)
                    }
                    (None, _, Some(value)) if is_comparison(op) => {
                        ranges::comparison(*left, op, value.clone(), &self.context)
                    }
                    _ => binary_expr(*left, op, *right),
                }
            }
            Expr::InList(list) => self.in_list(list),
            Expr::Case(case) if case.expr.is_none() => self.case(case)?,
            other => other,
        })
    }

    /// `None` unless the operands are constants. One that fails is left for a row to reach.
    fn value_of(&self, expr: &Expr) -> Option<ScalarValue> {
        use Expr::*;
        let is_computed = match expr {
            ScalarFunction(call) => call.func.signature().volatility != Volatility::Volatile,
            BinaryExpr(_) | Like(_) | Not(_) | Negative(_) | Case(_) | Cast(_) | TryCast(_)
            | InList(_) => true,
            IsNull(_) | IsNotNull(_) | IsTrue(_) | IsNotTrue(_) | IsFalse(_) | IsNotFalse(_) => {
                true
            }
            _ => false,
        };
        let stops = |operand: &Expr| match operand {
            Literal(..) => Ok(TreeNodeRecursion::Continue),
            _ => Ok(TreeNodeRecursion::Stop),
        };
        if !is_computed || expr.apply_children(stops).ok()? == TreeNodeRecursion::Stop {
            return None;
        }
        let one = RecordBatchOptions::new().with_row_count(Some(1));
        let row =
            RecordBatch::try_new_with_options(Arc::new(Schema::empty()), Vec::new(), &one).ok()?;
        let compiled = create_physical_expr(expr, &DFSchema::empty(), &self.props).ok()?;
        let value = compiled.evaluate(&row).ok()?;
        let value = ScalarValue::try_from_array(&value.into_array(1).ok()?, 0).ok()?;
        (value.data_type() == expr.get_type(&DFSchema::empty()).ok()?).then_some(value)
    }

    fn logic(&self, left: Expr, operator: Operator, right: Expr) -> Expr {
        let settles = operator == Operator::Or;
        match (truth_of(&left), truth_of(&right)) {
            (Some(truth), _) | (_, Some(truth)) if truth == settles => lit(settles),
            (Some(_), _) => right,
            (_, Some(_)) => left,
            _ if operator == Operator::Or => self.factored(left, right),
            _ => left.and(right),
        }
    }

    /// `(a AND b) OR (a AND c)` is `a AND (b OR c)`, where `a` may be a join's key.
    fn factored(&self, left: Expr, right: Expr) -> Expr {
        let is_chain =
            |expr: &Expr| matches!(expr, Expr::BinaryExpr(both) if both.op == Operator::And);
        if !is_chain(&left) || !is_chain(&right) {
            return left.or(right);
        }
        let mut left = conjuncts(left);
        let mut right = conjuncts(right);
        let is_common = |part: &mut Expr| {
            right.contains(part) && !part.is_volatile() && !can_fail(part, self.context.schema())
        };
        let common = Vec::from_iter(left.extract_if(.., is_common));
        right.retain(|part| !common.contains(part));
        let rest = all(left).zip(all(right)).map(|(one, other)| one.or(other));
        all(common.into_iter().chain(rest)).unwrap_or_default()
    }

    fn in_list(&self, list: InList) -> Expr {
        let InList {
            expr,
            list,
            negated: is_negated,
        } = ranges::list(list, &self.context);
        let is_for_a_set =
            list.len() > SHORT_LIST || (list.len() > 1 && expr.try_as_col().is_none());
        // DataFusion takes an item for a constant if it has a value over no rows, as a CASE has.
        let is_constant = list.iter().all(|item| item.as_literal().is_some());
        if list.is_empty() || (is_for_a_set && is_constant) {
            return expr.in_list(list, is_negated);
        }
        let equals = |item: Expr| match item {
            Expr::Literal(value, _) => {
                ranges::comparison((*expr).clone(), Operator::Eq, value, &self.context)
            }
            other => (*expr).clone().eq(other),
        };
        let is_among = any(list.into_iter().map(equals)).unwrap_or_default();
        negated_if(is_negated, is_among)
    }

    fn case(&self, case: Case) -> Result<Expr> {
        let mut tests = case.when_then_expr.iter().map(|(test, _)| test);
        if tests.all(|test| test.as_literal().is_none()) {
            return Ok(Expr::Case(case));
        }
        let result = Expr::Case(case.clone()).get_type(self.context.schema())?;
        let mut branches = Vec::new();
        let mut otherwise = case.else_expr;
        for (test, then) in case.when_then_expr {
            match (test.as_literal(), truth_of(&test)) {
                (None, _) => branches.push((test, then)),
                (_, Some(true)) => {
                    otherwise = Some(then);
                    break;
                }
                _ => {}
            }
        }
        Ok(match (branches.is_empty(), otherwise) {
            (true, Some(only)) => *only,
            (true, None) => lit(ScalarValue::try_new_null(&result)?),
            (false, otherwise) => Expr::Case(Case::new(None, branches, otherwise)),
        })
    }
}

fn is_comparison(operator: Operator) -> bool {
    use Operator::*;
    matches!(
        operator,
        Eq | NotEq | Lt | LtEq | Gt | GtEq | IsDistinctFrom | IsNotDistinctFrom
    )
}

fn truth_of(expr: &Expr) -> Option<bool> {
    match expr.as_literal()? {
        ScalarValue::Boolean(truth) => *truth,
        _ => None,
    }
}
