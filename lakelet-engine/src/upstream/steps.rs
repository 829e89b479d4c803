//! Builds the steps that several rules put into a logical plan.

use std::sync::Arc;

use datafusion::common::DFSchema;
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, Filter, LogicalPlan, Projection, Window, lit};
use lakelet_dialects::conditions::all;

pub(super) fn filtered(plan: LogicalPlan, mut conditions: Vec<Expr>) -> Result<LogicalPlan> {
    conditions.retain(|condition| *condition != lit(true));
    match all(conditions) {
        Some(condition) => Filter::try_new(condition, Arc::new(plan)).map(LogicalPlan::Filter),
        None => Ok(plan),
    }
}

pub(super) fn projected(
    input: impl Into<Arc<LogicalPlan>>,
    outputs: impl Iterator<Item = Expr>,
) -> Result<LogicalPlan> {
    Projection::try_new(outputs.collect(), input.into()).map(LogicalPlan::Projection)
}

pub(super) fn windowed(input: Arc<LogicalPlan>, calls: Vec<Expr>) -> Result<LogicalPlan> {
    Window::try_new(calls, input).map(LogicalPlan::Window)
}

pub(super) fn all_columns(schema: &DFSchema) -> impl Iterator<Item = Expr> {
    schema.columns().into_iter().map(Expr::Column)
}
