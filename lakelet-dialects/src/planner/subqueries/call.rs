//! A subquery as a function of the outer row.

use std::iter::zip;
use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field};
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, internal_err};
use datafusion::functions_aggregate::expr_fn::{count, first_value, max};
use datafusion::logical_expr::{
    ColumnarValue, Expr, FetchType, LogicalPlan, LogicalPlanBuilder, ScalarFunctionArgs, ScalarUDF,
    ScalarUDFImpl, Signature, Volatility, ident, lit,
};
use lakelet_core::Result;
use lakelet_core::operators::picks::ONLY_ROW;
use lakelet_core::types::Kind;

use crate::planner::grouping::is_aggregate;
use crate::planner::scope::passed;
use crate::planner::steps::{
    aggregate, filter, inlined, named, parts, project, replaced, rewritten,
};
use crate::planner::{Value, exprs_of};

const PARAMETER: &str = "Parameter";

pub(in crate::planner) fn parameter(position: usize, data_type: &DataType) -> Expr {
    let name = format!("{PARAMETER}{position}");
    let field = Arc::new(Field::new(&name, data_type.clone(), true));
    Expr::OuterReferenceColumn(field, Column::new_unqualified(name))
}

fn position_of(expr: &Expr) -> Option<usize> {
    match expr {
        Expr::OuterReferenceColumn(_, column) => column.name.strip_prefix(PARAMETER)?.parse().ok(),
        _ => None,
    }
}

/// With each parameter's argument in its place.
pub(in crate::planner) fn with_arguments(expr: Expr, arguments: &[Expr]) -> Result<Expr> {
    rewritten(expr, |part| {
        Ok(position_of(part).map(|index| arguments[index].clone()))
    })
}

#[derive(Clone)]
pub(in crate::planner) struct Subquery {
    pub(super) plan: LogicalPlan,
    pub(super) arguments: Vec<Value>,
}

impl Subquery {
    /// An argument that the plan does not use is dropped, since grouping may have taken its column.
    pub(in crate::planner) fn new(plan: LogicalPlan, mut arguments: Vec<Value>) -> Result<Self> {
        let mut is_used = vec![false; arguments.len()];
        let mut note = |part: &Expr| {
            if let Some(used) = position_of(part).and_then(|index| is_used.get_mut(index)) {
                *used = true;
            }
            Ok(TreeNodeRecursion::Continue)
        };
        if !arguments.is_empty() {
            plan.apply(|step| step.apply_expressions(|expr| expr.apply(&mut note)))?;
        }
        let last_used = is_used.iter().rposition(|is_used| *is_used);
        arguments.truncate(last_used.map_or(0, |last| last + 1));
        for (argument, is_used) in arguments.iter_mut().zip(is_used) {
            if !is_used {
                *argument = Value::literal(false);
            }
        }
        Ok(Self { plan, arguments })
    }

    pub(in crate::planner) fn is_correlated(&self) -> bool {
        !self.arguments.is_empty()
    }

    pub(super) fn argument_exprs(&self) -> Vec<Expr> {
        exprs_of(self.arguments.clone())
    }

    /// Gives the parameter for a value of the outer row.
    pub(in crate::planner) fn pass(&mut self, value: Value) -> Value {
        passed(&mut self.arguments, value)
    }

    pub(in crate::planner) fn repeatable(self) -> Self {
        let plan = super::repeatable(self.plan);
        Self { plan, ..self }
    }

    /// Without the steps on top that only compute or order columns, and the expression over what is left.
    pub(super) fn unprojected(mut self, mut expr: Expr) -> Result<(Self, Expr)> {
        loop {
            self.plan = match self.plan {
                LogicalPlan::Projection(step)
                    if !step.expr.iter().any(Expr::is_volatile) && !is_scan(&step.input) =>
                {
                    expr = inlined(expr, &step)?;
                    Arc::unwrap_or_clone(step.input)
                }
                LogicalPlan::Sort(step) => Arc::unwrap_or_clone(step.input),
                _ => return Ok((self, expr)),
            };
        }
    }

    /// Its columns are of no more use.
    pub(in crate::planner) fn filtered(self, condition: Expr) -> Result<Self> {
        let (bare, condition) = self.unprojected(condition)?;
        Self::new(filter(bare.plan, Some(condition))?, bare.arguments)
    }

    pub(in crate::planner) fn exists(self) -> Result<Expr> {
        let (bare, _) = self.unprojected(Expr::default())?;
        let is_idle = |limit: &datafusion::logical_expr::Limit| {
            limit.skip.is_none()
                && matches!(limit.get_fetch_type(), Ok(FetchType::Literal(Some(1..))))
        };
        match bare.plan {
            LogicalPlan::Limit(limit) if is_idle(&limit) => {
                let plan = Arc::unwrap_or_clone(limit.input);
                Self { plan, ..bare }.exists()
            }
            _ => bare.call(Wanted::Exists, DataType::Boolean),
        }
    }

    /// True if a row passes the test, and otherwise NULL if the test is NULL for one.
    pub(in crate::planner) fn any_passes(self, test: Expr) -> Result<Expr> {
        let plan = project(self.plan, vec![test.alias("Value")])?;
        Self { plan, ..self }.call(Wanted::AnyTrue, DataType::Boolean)
    }

    /// The first.
    pub(super) fn column(&self) -> Expr {
        self.plan.schema().qualified_field(0).into()
    }

    /// Of at most so many rows, if that changes no answer and saves work.
    pub(super) fn limited_to(self, rows: usize) -> Result<Self> {
        if self.is_correlated() {
            return Ok(self);
        }
        let limited = LogicalPlanBuilder::new(self.plan).limit(0, Some(rows))?;
        let plan = limited.build()?;
        Ok(Self { plan, ..self })
    }

    /// A value made of aggregates of all its rows.
    pub(in crate::planner) fn total(self, value: Value) -> Result<Value> {
        let (bare, expr) = self.unprojected(value.expr.clone())?;
        let calls = parts([&expr], is_aggregate)?;
        let names = (0..calls.len()).map(|position| format!("Total{position}"));
        let changes = Vec::from_iter(calls.iter().cloned().zip(names.clone().map(ident)));
        let calls = zip(calls, names).map(|(call, name)| call.alias(name));
        let plan = aggregate(bare.plan, Vec::new(), calls.collect())?;
        let plan = project(plan, vec![named(replaced(expr, &changes)?, "Value")])?;
        Ok(value.by(Self { plan, ..bare }.call(Wanted::Value, value.data_type.clone())?))
    }

    /// NULL if there is no row, and an error if there are several.
    pub(in crate::planner) fn only_value(self, column: &Value) -> Result<Value> {
        if self.plan.max_rows().is_some_and(|rows| rows <= 1)
            && !super::has_step(&self.plan, multiplies_rows)
        {
            return Ok(column.by(self.call(Wanted::Value, column.data_type.clone())?));
        }
        let any = match column.kind() {
            Kind::Integer | Kind::Decimal | Kind::Text | Kind::Date | Kind::Timestamp => {
                max(column.expr.clone())
            }
            _ => first_value(column.expr.clone(), Vec::new()),
        };
        self.limited_to(2)?
            .total(column.by(ONLY_ROW.call([any, count(lit(1_i64))])))
    }

    fn call(self, wanted: Wanted, result: DataType) -> Result<Expr> {
        let Self { plan, arguments } = Self::new(self.plan, self.arguments)?;
        let typed = |value: Value| (value.data_type, value.expr);
        let (types, arguments) = arguments.into_iter().map(typed).unzip();
        let signature = Signature::variadic_any(Volatility::Immutable);
        Ok(ScalarUDF::new_from_impl(Call {
            plan,
            types,
            wanted,
            result,
            signature,
        })
        .call(arguments))
    }
}

/// Its columns have qualifiers, which no other step's may.
fn is_scan(plan: &LogicalPlan) -> bool {
    matches!(
        plan,
        LogicalPlan::TableScan(_) | LogicalPlan::SubqueryAlias(_)
    )
}

/// Steps whose rows DataFusion's `max_rows` may undercount.
fn multiplies_rows(step: &LogicalPlan) -> bool {
    match step {
        LogicalPlan::Aggregate(step) => {
            matches!(step.group_expr.as_slice(), [Expr::GroupingSet(_)])
        }
        LogicalPlan::Join(join) => join.join_type == datafusion::common::JoinType::Full,
        _ => false,
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Wanted {
    Exists,
    /// The OR of all the values of its one column.
    AnyTrue,
    /// Of the one column, of at most one row.
    Value,
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Call {
    plan: LogicalPlan,
    /// Of the arguments.
    types: Vec<DataType>,
    wanted: Wanted,
    result: DataType,
    signature: Signature,
}

pub(in crate::planner) fn is_call(expr: &Expr) -> bool {
    matches!(expr, Expr::ScalarFunction(call) if call.func.inner().is::<Call>())
}

pub(super) fn as_call(expr: &Expr) -> Option<(Wanted, Subquery)> {
    let Expr::ScalarFunction(function) = expr else {
        return None;
    };
    let call = function.func.inner().downcast_ref::<Call>()?;
    let typed = zip(function.args.clone(), call.types.clone());
    let arguments = typed
        .map(|(expr, data_type)| Value::new(expr, data_type))
        .collect();
    let plan = call.plan.clone();
    Some((call.wanted, Subquery { plan, arguments }))
}

impl ScalarUDFImpl for Call {
    fn name(&self) -> &str {
        "Subquery"
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> datafusion::error::Result<DataType> {
        Ok(self.result.clone())
    }

    fn invoke_with_args(&self, _: ScalarFunctionArgs) -> datafusion::error::Result<ColumnarValue> {
        internal_err!("a subquery was not made a join")
    }
}
