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
use super::call::{Call, convert, is_valid};
use super::parameters::Parameter::{self, Integer, Interval, Timestamp};
use super::scalar::{Gives, Scalar};

const NAMES: [(&str, bool); 2] = [("range", false), ("generate_series", true)];

pub(super) fn functions() -> Vec<Scalar> {
    let function = |(name, includes_end)| {
        let body = move |call: &Call| as_lists(call, includes_end);
        let list = || Gives::Derived(list_of_first);
        Scalar::new(name, &[])
            .optional(&[Integer; 3], 1, list(), body)
            .form(&[Timestamp, Timestamp, Interval], list(), body)
    };
    NAMES.map(function).into()
}

pub(super) fn table_functions() -> [TableFunction; 2] {
    NAMES.map(|(name, includes_end)| {
        TableFunction::new(name.to_owned(), Arc::new(AsTable { name, includes_end }))
    })
}

fn list_of_first(arguments: &ReturnFieldArgs) -> Result<DataType> {
    let element = arguments.arg_fields[0].data_type();
    Ok(DataType::new_list(element.clone(), true))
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
        let goes_up = parts.iter().any(|part| *part > 0);
        let goes_down = parts.iter().any(|part| *part < 0);
        match (goes_up, goes_down) {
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
        let leads_to_end = |start: &i64| start.cmp(&self.end) == self.direction;
        let Some(start) = self.next.filter(leads_to_end) else {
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
        (None, Some(_)) => Clock::of(end_type)?.local_micros(end),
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
    let element = call.data_type(0);
    let nulls = call.nulls();
    let has_interval = element != DataType::Int64;
    let intervals = has_interval
        .then(|| call.values::<IntervalMonthDayNanoType>(2))
        .transpose()?;
    let columns = (0..call.arguments().len() - usize::from(has_interval))
        .map(|position| call.integers(position));
    let columns = columns.collect::<Result<Vec<_>>>()?;
    let clock = Clock::of(&element)?;
    let mut values = Vec::new();
    let mut lengths = Vec::new();
    for row in 0..call.rows() {
        let before = values.len();
        if is_valid(&nulls, row) {
            let numbers = Vec::from_iter(columns.iter().map(|column| column.value(row)));
            let (start, end, step) = bounds(&numbers);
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
    let offsets = OffsetBuffer::from_lengths(lengths);
    Ok(Arc::new(ListArray::try_new(field, offsets, values, nulls)?))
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
                let wanted = parameter.convert(&value.data_type(), &"UTC".into())?;
                value.cast_to(&wanted).ok()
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
        let name = self.name;
        let include_end = self.includes_end;
        let constants = self.constants(arguments.exprs())?;
        let element = constants[0].data_type();
        let field = Field::new("value", element.clone(), false);
        let schema = Arc::new(Schema::new(vec![field]));
        if constants.iter().any(ScalarValue::is_null) {
            let arguments = GenSeriesArgs::ContainsNull { name };
            return Ok(Arc::new(GenerateSeriesTable::new(schema, arguments)));
        }
        let numbers = constants.iter().filter_map(|constant| match constant {
            ScalarValue::Int64(number) | ScalarValue::TimestampMicrosecond(number, _) => *number,
            _ => None,
        });
        let (start, end, step) = bounds(&numbers.collect::<Vec<_>>());
        let series = match constants.get(2) {
            Some(ScalarValue::IntervalMonthDayNano(Some(step))) => {
                let end = end_for(&element, &constants[1].data_type(), end)?;
                let step = Step::Interval(Clock::of(&element)?, *step);
                Series::new(start, end, step, include_end)?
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
        let table = StreamingTable::try_new(schema, vec![Arc::new(rows)])?;
        Ok(Arc::new(table))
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
        let schema = Arc::clone(&self.schema);
        let mut series = self.series;
        let batch_size = context.session_config().batch_size();
        let batches = std::iter::from_fn(move || {
            let values: Vec<_> = series.by_ref().take(batch_size).collect();
            (!values.is_empty()).then(|| {
                let values: ArrayRef = Arc::new(Int64Array::from(values));
                let values = convert(&values, schema.field(0).data_type())?;
                Ok(RecordBatch::try_new(Arc::clone(&schema), vec![values])?)
            })
        });
        let batches = futures::stream::iter(batches);
        Box::pin(RecordBatchStreamAdapter::new(self.schema.clone(), batches))
    }
}
