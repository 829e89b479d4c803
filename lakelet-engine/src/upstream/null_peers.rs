//! Makes a window see all its rows first, if a RANGE frame of it leaves out the current row.
//!
//! DataFusion takes such a frame to be complete once the row has come. But the frame of a NULL key
//! reaches to the last NULL, which may be in a later batch.
//!
//! ```text
//! Window f(x)  =>  Projection without AllRows
//!   Scan             Window f(x), count(1) over the whole partition AS AllRows
//!                      Scan
//! ```

use std::sync::Arc;

use datafusion::common::tree_node::Transformed;
use datafusion::error::Result;
use datafusion::functions_aggregate::count::count_udaf;
use datafusion::logical_expr::expr::WindowFunction;
use datafusion::logical_expr::{
    Expr, LogicalPlan, Projection, WindowFrame, WindowFrameBound, WindowFrameUnits, lit,
};

use super::steps::windowed;

pub(super) fn wait_for_null_peers(plan: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    let LogicalPlan::Window(window) = &plan else {
        return Ok(Transformed::no(plan));
    };
    let hasty = |call: &Expr| match call.clone().unalias() {
        Expr::WindowFunction(call) if leaves_out_its_row(&call.params.window_frame) => Some(call),
        _ => None,
    };
    let Some(hasty) = window.window_expr.iter().find_map(hasty) else {
        return Ok(Transformed::no(plan));
    };
    // A count of the whole partition makes the other calls wait with it.
    let mut count = WindowFunction::new(count_udaf(), vec![lit(1)]);
    count.params.partition_by = hasty.params.partition_by;
    count.params.order_by = hasty.params.order_by;
    count.params.window_frame = WindowFrame::new(None);
    let mut calls = window.window_expr.clone();
    calls.push(Expr::from(count).alias("AllRows"));
    let window = windowed(Arc::clone(&window.input), calls)?;
    let output = Projection::new_from_schema(Arc::new(window), Arc::clone(plan.schema()));
    Ok(Transformed::yes(LogicalPlan::Projection(output)))
}

/// In either direction, since DataFusion may reverse the frame.
fn leaves_out_its_row(frame: &WindowFrame) -> bool {
    frame.units == WindowFrameUnits::Range
        && (matches!(frame.start_bound, WindowFrameBound::Following(_))
            || matches!(frame.end_bound, WindowFrameBound::Preceding(_)))
}
