//! `range` and `generate_series`, as arrays and as tables. Only the second includes its end.

use std::cmp::Ordering;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, Int64Array, ListArray, RecordBatch};
use datafusion::arrow::buffer::OffsetBuffer;
use datafusion::arrow::datatypes::{
    DataType, Field, IntervalMonthDayNano, IntervalMonthDayNanoType, Schema, SchemaRef,
};
use datafusion::catalog::streaming::StreamingTable;
use datafusion::catalog::{TableFunction, TableFunctionArgs, TableFunctionImpl, TableProvider};
use datafusion::common::{ScalarValue, exec_err, plan_datafusion_err, plan_err};
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::functions_table::generate_series::{GenSeriesArgs, GenerateSeriesTable};
use datafusion::logical_expr::{Expr, ReturnFieldArgs};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::PartitionStream;

use super::calendar::{Clock, plain_time, zone_of};
use super::call::{Call, convert};
use super::parameters::Parameter::{self, Integer, Interval, Timestamp};
use super::scalar::{Gives, Scalar};

const NAMES: [(&str, bool); 2] = [("range", false), ("generate_series", true)];

pub(super) fn functions() -> Vec<Scalar> {
    let function = |(name, includes_end)| {
        let body = move |call: &Call| as_lists(call, includes_end);
        Scalar::new(name, &[])
            .optional(&[Integer; 3], 1, Gives::Derived(list_of_first), body)
            .form(
                &[Timestamp, Timestamp, Interval],
                Gives::Derived(list_of_first),
                body,
            )
    };
    NAMES.map(function).into()
}

pub(super) fn table_functions() -> [TableFunction; 2] {
    NAMES.map(|(name, includes_end)| {
        TableFunction::new(name.to_owned(), Arc::new(AsTable { name, includes_end }))
    })
}

fn list_of_first(arguments: &ReturnFieldArgs) -> Result<DataType> {
    Ok(DataType::new_list(
        arguments.arg_fields[0].data_type().clone(),
        true,
    ))
}

#[derive(Clone, Copy, Debug)]
enum Step {
    Number(i64),
    Interval(Clock, IntervalMonthDayNano),
}

impl Step {
    /// How each value compares with the next.
    fn direction(self) -> Result<Ordering> {
        let parts = match self {
            Self::Number(step) => [step, 0, 0],
            Self::Interval(_, step) => [
                step.months.into(),
                step.days.into(),
                step.nanoseconds / 1_000,
            ],
        };
        match (
            parts.iter().any(|part| *part > 0),
            parts.iter().any(|part| *part < 0),
        ) {
            (true, true) => exec_err!("the step of a series has both positive and negative parts"),
            (true, false) => Ok(Ordering::Less),
            (false, true) => Ok(Ordering::Greater),
            (false, false) => Ok(Ordering::Equal),
        }
    }
}

#[derive(Clone, Copy, Debug)]
struct Series {
    next: Option<i64>,
    end: i64,
    step: Step,
    direction: Ordering,
    includes_end: bool,
}

impl Series {
    fn new(start: i64, end: i64, step: Step, includes_end: bool) -> Result<Self> {
        let direction = step.direction()?;
        Ok(Self {
            next: Some(start).filter(|_| direction.is_ne()),
            end,
            step,
            direction,
            includes_end,
        })
    }

    /// At least as many as there are values.
    fn most_values(&self) -> u128 {
        let Some(start) = self
            .next
            .filter(|start| start.cmp(&self.end) == self.direction)
        else {
            return 1;
        };
        let shortest_step = match self.step {
            Step::Number(step) => step.unsigned_abs().into(),
            Step::Interval(_, step) => {
                let days = u128::from(step.months.unsigned_abs()) * 28
                    + u128::from(step.days.unsigned_abs());
                days * 23 * 3_600_000_000 + u128::from(step.nanoseconds.unsigned_abs() / 1_000)
            }
        };
        u128::from(start.abs_diff(self.end)) / shortest_step + 1
    }
}

impl Iterator for Series {
    type Item = i64;

    fn next(&mut self) -> Option<i64> {
        let value = self.next?;
        if value.cmp(&self.end) != self.direction && !(self.includes_end && value == self.end) {
            return None;
        }
        let next = match self.step {
            Step::Number(step) => value.checked_add(step),
            Step::Interval(clock, step) => clock.add(value, step).ok(),
        };
        // A step back over a day that a zone skipped comes to the same instant.
        self.next = next.filter(|next| *next != value);
        Some(value)
    }
}

/// The end of a series of timestamps as an instant on the clock of its start.
fn end_for(start_type: &DataType, end_type: &DataType, end: i64) -> Result<i64> {
    match (zone_of(start_type), zone_of(end_type)) {
        (Some(_), None) => Clock::of(start_type)?.instant(plain_time(end)?),
        (None, Some(_)) => Ok(Clock::of(end_type)?
            .local(end)?
            .and_utc()
            .timestamp_micros()),
        _ => Ok(end),
    }
}

/// The start, the end and the step, from the one to three numbers of a call.
fn bounds(numbers: &[i64]) -> (i64, i64, i64) {
    match *numbers {
        [start, end, step, ..] => (start, end, step),
        [start, end] => (start, end, 1),
        _ => (0, numbers.first().copied().unwrap_or(0), 1),
    }
}

fn as_lists(call: &Call, includes_end: bool) -> Result<ArrayRef> {
    let (element, nulls) = (call.data_type(0), call.nulls());
    let has_interval = element != DataType::Int64;
    let intervals = has_interval
        .then(|| call.values::<IntervalMonthDayNanoType>(2))
        .transpose()?;
    let columns = (0..call.arguments().len() - usize::from(has_interval))
        .map(|position| call.integers(position));
    let (columns, clock) = (columns.collect::<Result<Vec<_>>>()?, Clock::of(&element)?);
    let (mut values, mut lengths) = (Vec::new(), Vec::new());
    for row in 0..call.rows() {
        let before = values.len();
        if nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)) {
            let (start, end, step) = bounds(&Vec::from_iter(
                columns.iter().map(|column| column.value(row)),
            ));
            let (end, step) = match &intervals {
                Some(steps) => (
                    end_for(&element, &call.data_type(1), end)?,
                    Step::Interval(clock, steps.value(row)),
                ),
                None => (end, Step::Number(step)),
            };
            let series = Series::new(start, end, step, includes_end)?;
            call.check_bytes((before as u128 + series.most_values()) * size_of::<i64>() as u128)?;
            values.extend(series);
        }
        lengths.push(values.len() - before);
    }
    let values = convert(&(Arc::new(Int64Array::from(values)) as ArrayRef), &element)?;
    let field = Arc::new(Field::new_list_field(element, true));
    Ok(Arc::new(ListArray::try_new(
        field,
        OffsetBuffer::from_lengths(lengths),
        values,
        nulls,
    )?))
}

#[derive(Debug)]
struct AsTable {
    name: &'static str,
    includes_end: bool,
}

impl AsTable {
    fn constants(&self, arguments: &[Expr]) -> Result<Vec<ScalarValue>> {
        let fit = |parameters: &[Parameter]| -> Option<Vec<_>> {
            let fit_one = |(argument, parameter): (&Expr, &Parameter)| {
                let value = argument.as_literal()?;
                value
                    .cast_to(&parameter.convert(&value.data_type(), &"UTC".into())?)
                    .ok()
            };
            arguments.iter().zip(parameters).map(fit_one).collect()
        };
        let fitted = match arguments.len() {
            1 | 2 => fit(&[Integer; 2]),
            3 => fit(&[Integer; 3]).or_else(|| fit(&[Timestamp, Timestamp, Interval])),
            _ => None,
        };
        fitted.ok_or_else(|| {
            plan_datafusion_err!(
                "{} takes constants: one to three integers, or two timestamps and an interval",
                self.name
            )
        })
    }
}

impl TableFunctionImpl for AsTable {
    fn call_with_args(&self, arguments: TableFunctionArgs) -> Result<Arc<dyn TableProvider>> {
        let (name, include_end) = (self.name, self.includes_end);
        let constants = self.constants(arguments.exprs())?;
        let element = constants[0].data_type();
        let schema = Arc::new(Schema::new(vec![Field::new(
            "value",
            element.clone(),
            false,
        )]));
        if constants.iter().any(ScalarValue::is_null) {
            return Ok(Arc::new(GenerateSeriesTable::new(
                schema,
                GenSeriesArgs::ContainsNull { name },
            )));
        }
        let numbers = constants.iter().filter_map(|constant| match constant {
            ScalarValue::Int64(number) | ScalarValue::TimestampMicrosecond(number, _) => *number,
            _ => None,
        });
        let (start, end, step) = bounds(&numbers.collect::<Vec<_>>());
        let series = match constants.get(2) {
            Some(ScalarValue::IntervalMonthDayNano(Some(step))) => {
                let end = end_for(&element, &constants[1].data_type(), end)?;
                Series::new(
                    start,
                    end,
                    Step::Interval(Clock::of(&element)?, *step),
                    include_end,
                )?
            }
            // DataFusion's table can be sent to a worker, but it wraps if it steps past the last BIGINT.
            _ if step != 0 && end.checked_add(step).is_some() => {
                let arguments = GenSeriesArgs::Int64Args {
                    start,
                    end,
                    step,
                    include_end,
                    name,
                };
                return Ok(Arc::new(GenerateSeriesTable::new(schema, arguments)));
            }
            _ => Series::new(start, end, Step::Number(step), include_end)?,
        };
        if series.direction.is_eq() {
            return plan_err!("the step of {name} cannot be zero");
        }
        let rows = Rows {
            schema: Arc::clone(&schema),
            series,
        };
        Ok(Arc::new(StreamingTable::try_new(
            schema,
            vec![Arc::new(rows)],
        )?))
    }
}

#[derive(Debug)]
struct Rows {
    schema: SchemaRef,
    series: Series,
}

impl PartitionStream for Rows {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, context: Arc<TaskContext>) -> SendableRecordBatchStream {
        let (schema, mut series) = (Arc::clone(&self.schema), self.series);
        let batch_size = context.session_config().batch_size();
        let batches = std::iter::from_fn(move || {
            let values: Vec<_> = series.by_ref().take(batch_size).collect();
            (!values.is_empty()).then(|| {
                let values: ArrayRef = Arc::new(Int64Array::from(values));
                let values = convert(&values, schema.field(0).data_type())?;
                Ok(RecordBatch::try_new(Arc::clone(&schema), vec![values])?)
            })
        });
        Box::pin(RecordBatchStreamAdapter::new(
            Arc::clone(&self.schema),
            futures::stream::iter(batches),
        ))
    }
}
