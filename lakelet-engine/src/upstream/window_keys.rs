//! Computes the keys of PARTITION BY and ORDER BY before their window.
//!
//! DataFusion may sort by the same expression of an equal column, and then not see that it did.

use std::sync::Arc;

use datafusion::common::tree_node::Transformed;
use datafusion::error::Result;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::{Expr, LogicalPlan, Projection, Window, ident};

pub(super) fn compute_window_keys(plan: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    let LogicalPlan::Window(window) = &plan else {
        return Ok(Transformed::no(plan));
    };
    let (mut keys, mut calls) = (Vec::new(), Vec::new());
    for call in &window.window_expr {
        let name = NamePreserver::new_for_projection().save(call);
        let mut call = call.clone().unalias();
        if let Expr::WindowFunction(call) = &mut call {
            let is_computed = |key: &&mut Expr| key.try_as_col().is_none() && key.any_column_refs();
            let params = &mut call.params;
            let order = params.order_by.iter_mut().map(|it| &mut it.expr);
            for key in params
                .partition_by
                .iter_mut()
                .chain(order)
                .filter(is_computed)
            {
                *key = column_for(key, &mut keys);
            }
        }
        calls.push(name.restore(call));
    }
    if keys.is_empty() {
        return Ok(Transformed::no(plan));
    }
    let columns = |plan: &LogicalPlan| plan.schema().columns().into_iter().map(Expr::Column);
    let keys = (keys.into_iter().enumerate()).map(|(number, key)| key.alias(name_of(number)));
    let inputs = columns(&window.input).chain(keys).collect();
    let input = Projection::try_new(inputs, Arc::clone(&window.input))?;
    let window = Window::try_new(calls, Arc::new(LogicalPlan::Projection(input)))?;
    let output = Projection::try_new(
        columns(&plan).collect(),
        Arc::new(LogicalPlan::Window(window)),
    )?;
    Ok(Transformed::yes(LogicalPlan::Projection(output)))
}

fn column_for(key: &Expr, keys: &mut Vec<Expr>) -> Expr {
    let number = keys.iter().position(|it| it == key).unwrap_or_else(|| {
        keys.push(key.clone());
        keys.len() - 1
    });
    ident(name_of(number))
}

fn name_of(number: usize) -> String {
    format!("WindowKey{number}")
}
