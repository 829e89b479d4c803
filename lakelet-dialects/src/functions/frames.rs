//! Aggregates over the windows that DataFusion gets wrong.
//!
//! A frame such as `RANGE BETWEEN 7 PRECEDING AND 1 PRECEDING` is empty after a gap in the values.
//! DataFusion then loses count of the rows that have left it, and adds them to every later frame.
//! To save a sort it may run a window backwards, which turns the list of `array_agg` around.
//! And its moving `sum(DISTINCT)` of only NULLs is 0.

use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray};
use datafusion::arrow::compute::filter;
use datafusion::arrow::datatypes::{FieldRef, Schema};
use datafusion::common::ScalarValue;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::error::Result;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::function::{
    AccumulatorArgs, PartitionEvaluatorArgs, WindowUDFFieldArgs,
};
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, Expr, LogicalPlan, PartitionEvaluator, Signature, Volatility,
    WindowFrame, WindowFrameBound, WindowFrameUnits, WindowFunctionDefinition, WindowUDF,
    WindowUDFImpl, lit,
};

use super::aggregates::AccumulatorFactory;

/// Turns those aggregates into window functions, which are told each frame.
pub fn aggregate_each_frame(plan: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    if !matches!(plan, LogicalPlan::Window(_)) {
        return Ok(Transformed::no(plan));
    }
    let names = NamePreserver::new(&plan);
    plan.map_expressions(|expr| {
        let name = names.save(&expr);
        let rewritten = expr.transform_down(|expr| Ok(rewrite(expr)))?;
        Ok(rewritten.update_data(|expr| name.restore(expr)))
    })
}

fn rewrite(mut expr: Expr) -> Transformed<Expr> {
    if let Expr::WindowFunction(call) = &mut expr
        && let WindowFunctionDefinition::AggregateUDF(aggregate) = &call.fun
        && (may_have_gaps(&call.params.window_frame)
            || (call.params.distinct && aggregate.name() == "sum")
            || (keeps_order(aggregate) && !call.params.order_by.is_empty()))
    {
        let framed = Framed {
            name: format!("{}_of_frame", aggregate.name()),
            aggregate: Arc::clone(aggregate),
            is_distinct: std::mem::take(&mut call.params.distinct),
            signature: Signature::variadic_any(Volatility::Immutable),
        };
        call.fun = Arc::new(WindowUDF::new_from_impl(framed)).into();
        let filter = call.params.filter.take();
        call.params
            .args
            .push(filter.map_or(lit(true), |filter| *filter));
        return Transformed::yes(expr);
    }
    Transformed::no(expr)
}

fn keeps_order(aggregate: &AggregateUDF) -> bool {
    ["array_agg", "collect_list", "string_agg"].contains(&aggregate.name())
}

fn may_have_gaps(frame: &WindowFrame) -> bool {
    let leaves_out_current_row = matches!(frame.end_bound, WindowFrameBound::Preceding(_))
        || matches!(frame.start_bound, WindowFrameBound::Following(_));
    let is_bounded = !frame.start_bound.is_unbounded() && !frame.end_bound.is_unbounded();
    frame.units == WindowFrameUnits::Range && is_bounded && leaves_out_current_row
}

/// Takes the aggregate's arguments, and then its FILTER.
#[derive(Debug, PartialEq, Eq, Hash)]
struct Framed {
    name: String,
    aggregate: Arc<AggregateUDF>,
    is_distinct: bool,
    signature: Signature,
}

impl WindowUDFImpl for Framed {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn field(&self, arguments: WindowUDFFieldArgs) -> Result<FieldRef> {
        let fields = arguments.input_fields();
        let field = self.aggregate.return_field(&fields[..fields.len() - 1])?;
        Ok(Arc::new(field.as_ref().clone().with_name(arguments.name())))
    }

    fn partition_evaluator(
        &self,
        arguments: PartitionEvaluatorArgs,
    ) -> Result<Box<dyn PartitionEvaluator>> {
        let count = arguments.input_exprs().len() - 1;
        let expr_fields = &arguments.input_fields()[..count];
        let return_field = self.aggregate.return_field(expr_fields)?;
        let of_no_rows = self.aggregate.default_value(return_field.data_type())?;
        let arguments = AccumulatorArgs {
            return_field,
            schema: &Schema::empty(),
            ignore_nulls: arguments.ignore_nulls(),
            order_bys: &[],
            is_reversed: false,
            name: &self.name,
            is_distinct: self.is_distinct,
            exprs: &arguments.input_exprs()[..count],
            expr_fields,
        };
        let factory = AccumulatorFactory::new(Arc::clone(&self.aggregate), &arguments);
        Ok(Box::new(Frames {
            factory,
            of_no_rows,
            last: None,
        }))
    }
}

#[derive(Debug)]
struct Frames {
    factory: AccumulatorFactory,
    of_no_rows: ScalarValue,
    /// The last frame that had rows, and its aggregate.
    last: Option<(Range<usize>, Box<dyn Accumulator>)>,
}

impl Frames {
    fn counted_rows(&self, values: &[ArrayRef], rows: Range<usize>) -> Result<Vec<ArrayRef>> {
        let (arguments, rest) = values.split_at(self.factory.fields.len());
        let slice = |column: &ArrayRef| column.slice(rows.start, rows.len());
        let is_counted = slice(&rest[0]);
        arguments
            .iter()
            .map(|column| Ok(filter(&slice(column), is_counted.as_boolean())?))
            .collect()
    }
}

impl PartitionEvaluator for Frames {
    fn uses_window_frame(&self) -> bool {
        true
    }

    fn evaluate(&mut self, values: &[ArrayRef], frame: &Range<usize>) -> Result<ScalarValue> {
        if frame.is_empty() {
            return Ok(self.of_no_rows.clone());
        }
        let (held, mut accumulator) = match self.last.take() {
            Some((held, accumulator)) if held.contains(&frame.start) => (held, accumulator),
            _ => (
                frame.start..frame.start,
                self.factory.clone().make_sliding()?,
            ),
        };
        accumulator.update_batch(&self.counted_rows(values, held.end..frame.end)?)?;
        if held.start < frame.start {
            accumulator.retract_batch(&self.counted_rows(values, held.start..frame.start)?)?;
        }
        let result = accumulator.evaluate();
        self.last = Some((frame.clone(), accumulator));
        result
    }
}
