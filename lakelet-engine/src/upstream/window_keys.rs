//! Computes the keys of PARTITION BY and ORDER BY before their window.
//!
//! DataFusion may sort by the same expression of an equal column, and then not see that it did.
//!
//! ```text
//! Window f(x) OVER (ORDER BY a + 1)  =>  Projection without WindowKey0
//!   Scan                                   Window f(x) OVER (ORDER BY WindowKey0)
//!                                            Projection *, a + 1 AS WindowKey0
//!                                              Scan
//! ```

use std::sync::Arc;

use datafusion::common::tree_node::Transformed;
use datafusion::error::Result;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::{Expr, LogicalPlan, ident};

use super::steps::{all_columns, projected, windowed};

pub(super) fn compute_window_keys(plan: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    let LogicalPlan::Window(window) = &plan else {
        return Ok(Transformed::no(plan));
    };
    let mut keys = Vec::new();
    let mut calls = Vec::new();
    for call in &window.window_expr {
        let name = NamePreserver::new_for_projection().save(call);
        let mut call = call.clone().unalias();
        if let Expr::WindowFunction(call) = &mut call {
            let is_computed = |key: &&mut Expr| key.try_as_col().is_none() && key.any_column_refs();
            let params = &mut call.params;
            let order = params.order_by.iter_mut().map(|sort| &mut sort.expr);
            let all_keys = params.partition_by.iter_mut().chain(order);
            for key in all_keys.filter(is_computed) {
                *key = column_for(key, &mut keys);
            }
        }
        calls.push(name.restore(call));
    }
    if keys.is_empty() {
        return Ok(Transformed::no(plan));
    }
    let keys = (keys.into_iter().enumerate()).map(|(number, key)| key.alias(name_of(number)));
    let inputs = all_columns(window.input.schema()).chain(keys);
    let input = projected(Arc::clone(&window.input), inputs)?;
    let window = windowed(Arc::new(input), calls)?;
    projected(window, all_columns(plan.schema())).map(Transformed::yes)
}

fn column_for(key: &Expr, keys: &mut Vec<Expr>) -> Expr {
    let known = keys.iter().position(|known| known == key);
    let number = known.unwrap_or_else(|| {
        keys.push(key.clone());
        keys.len() - 1
    });
    ident(name_of(number))
}

fn name_of(number: usize) -> String {
    format!("WindowKey{number}")
}
