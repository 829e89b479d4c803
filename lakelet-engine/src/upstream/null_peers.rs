//! Makes a window see all its rows first, if a RANGE frame of it leaves out the current row.
//!
//! DataFusion takes such a frame to be complete once the row has come. But the frame of a NULL key
//! reaches to the last NULL, which may be in a later batch.

use std::sync::Arc;

use datafusion::common::tree_node::Transformed;
use datafusion::error::Result;
use datafusion::functions_aggregate::count::count_udaf;
use datafusion::logical_expr::expr::WindowFunction;
use datafusion::logical_expr::{
    Expr, LogicalPlan, Projection, Window, WindowFrame, WindowFrameBound, WindowFrameUnits, lit,
};

pub(super) fn wait_for_null_peers(plan: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    let LogicalPlan::Window(window) = &plan else {
        return Ok(Transformed::no(plan));
    };
    let hasty = window
        .window_expr
        .iter()
        .find_map(|call| match call.clone().unalias() {
            Expr::WindowFunction(call) if leaves_out_its_row(&call.params.window_frame) => {
                Some(call.params)
            }
            _ => None,
        });
    let Some(hasty) = hasty else {
        return Ok(Transformed::no(plan));
    };
    // A count of the whole partition makes the other calls wait with it.
    let mut count = WindowFunction::new(count_udaf(), vec![lit(1)]);
    count.params.partition_by = hasty.partition_by;
    count.params.order_by = hasty.order_by;
    count.params.window_frame = WindowFrame::new(None);
    let mut calls = window.window_expr.clone();
    calls.push(Expr::from(count).alias("AllRows"));
    let window = LogicalPlan::Window(Window::try_new(calls, Arc::clone(&window.input))?);
    let output = Projection::new_from_schema(Arc::new(window), Arc::clone(plan.schema()));
    Ok(Transformed::yes(LogicalPlan::Projection(output)))
}

/// In either direction, since DataFusion may reverse the frame.
fn leaves_out_its_row(frame: &WindowFrame) -> bool {
    frame.units == WindowFrameUnits::Range
        && (matches!(frame.start_bound, WindowFrameBound::Following(_))
            || matches!(frame.end_bound, WindowFrameBound::Preceding(_)))
}
