//! Arrow's values as Python's. One that Python would change is refused.

use chrono::{DateTime, NaiveTime, TimeDelta};
use datafusion::arrow::array::timezone::Tz;
use datafusion::arrow::array::{Array, ArrayRef, AsArray, OffsetSizeTrait, RecordBatch};
use datafusion::arrow::buffer::OffsetBuffer;
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{
    DataType, Date32Type, Float64Type, Int64Type, IntervalMonthDayNano, IntervalMonthDayNanoType,
    IntervalUnit, TimeUnit, UInt64Type,
};
use lakelet_core::Error;
use lakelet_core::arrays::masked;
use lakelet_core::types::type_name;
use pyo3::IntoPyObjectExt;
use pyo3::exceptions::{PyException, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};

use crate::errors::{OrRaise, raised};

type Objects<'py> = Vec<Bound<'py, PyAny>>;

pub(crate) fn rows<'py>(
    py: Python<'py>,
    batch: &RecordBatch,
) -> PyResult<Vec<Bound<'py, PyTuple>>> {
    let mut columns = Vec::new();
    for (values, field) in batch.columns().iter().zip(batch.schema_ref().fields()) {
        columns.push(objects(py, values).map_err(|failure| refusal(py, field.name(), failure))?);
    }
    let row = |at: usize| PyTuple::new(py, columns.iter().map(|column| &column[at]));
    (0..batch.num_rows()).map(row).collect()
}

fn refusal(py: Python<'_>, column: &str, failure: PyErr) -> PyErr {
    if !failure.is_instance_of::<PyException>(py) {
        return failure;
    }
    let error = Error::unsupported(failure.value(py))
        .context(format!(
            "column {column} has a value that Python cannot hold"
        ))
        .with_help("cast it in the query, or use to_arrow()");
    raised(&error)
}

fn objects<'py>(py: Python<'py>, values: &ArrayRef) -> PyResult<Objects<'py>> {
    use DataType::*;
    let as_type = |data_type: DataType| cast(values, &data_type).or_raise();
    match values.data_type() {
        Null => Ok(vec![py.None().into_bound(py); values.len()]),
        Boolean => each(py, values.as_boolean(), Ok),
        UInt64 => each(py, values.as_primitive::<UInt64Type>(), Ok),
        given if given.is_integer() => each(py, as_type(Int64)?.as_primitive::<Int64Type>(), Ok),
        given if given.is_floating() => {
            each(py, as_type(Float64)?.as_primitive::<Float64Type>(), Ok)
        }
        Decimal32(..) | Decimal64(..) | Decimal128(..) | Decimal256(..) => {
            let decimal = py.import("decimal")?.getattr("Decimal")?;
            each(py, as_type(Utf8)?.as_string::<i32>(), |digits| {
                decimal.call1((digits,))
            })
        }
        Utf8 | LargeUtf8 | Utf8View => each(py, as_type(LargeUtf8)?.as_string::<i64>(), Ok),
        Binary | LargeBinary | BinaryView | FixedSizeBinary(_) => {
            each(py, as_type(LargeBinary)?.as_binary::<i64>(), Ok)
        }
        Date32 | Date64 => each(py, as_type(Date32)?.as_primitive::<Date32Type>(), |days| {
            instant(TimeDelta::days(days.into())).map(|start| start.date_naive())
        }),
        Timestamp(unit, None) => spans(py, values, *unit, |span| Ok(instant(span)?.naive_utc())),
        Timestamp(unit, Some(zone)) => {
            let zone: Tz = zone.parse().or_raise()?;
            spans(py, values, *unit, |span| {
                Ok(instant(span)?.with_timezone(&zone).fixed_offset())
            })
        }
        Time32(unit) | Time64(unit) => spans(py, values, *unit, |span| Ok(NaiveTime::MIN + span)),
        Duration(unit) => spans(py, values, *unit, Ok),
        Interval(_) => {
            let intervals = as_type(Interval(IntervalUnit::MonthDayNano))?;
            each(
                py,
                intervals.as_primitive::<IntervalMonthDayNanoType>(),
                span_of_interval,
            )
        }
        List(item) | LargeList(item) | FixedSizeList(item, _) => {
            let lists = as_type(LargeList(item.clone()))?;
            let lists = lists.as_list::<i64>();
            let items = objects(py, &used(lists.values(), lists.offsets()))?;
            each(py, parts(lists, lists.offsets(), &items), Ok)
        }
        Map(..) => {
            let maps = values.as_map();
            let keys = objects(py, &used(maps.keys(), maps.offsets()))?;
            let items = objects(py, &used(maps.values(), maps.offsets()))?;
            let entries = Vec::from_iter(keys.iter().zip(&items));
            each(py, parts(maps, maps.offsets(), &entries), |entries| {
                dict(py, entries.iter().copied())
            })
        }
        Struct(fields) => {
            let member = |at| objects(py, &masked(values.as_struct(), at).or_raise()?);
            let members = (0..fields.len())
                .map(member)
                .collect::<PyResult<Vec<_>>>()?;
            let rows = (0..values.len()).map(|row| values.is_valid(row).then_some(row));
            each(py, rows, |row| {
                let names = fields.iter().map(|field| field.name());
                dict(py, names.zip(members.iter().map(|member| &member[row])))
            })
        }
        Dictionary(_, plain) => objects(py, &as_type(plain.as_ref().clone())?),
        other => Err(PyValueError::new_err(format!(
            "its type is {}",
            type_name(other)
        ))),
    }
}

fn each<'py, T, U: IntoPyObject<'py>>(
    py: Python<'py>,
    values: impl IntoIterator<Item = Option<T>>,
    convert: impl Fn(T) -> PyResult<U>,
) -> PyResult<Objects<'py>> {
    let object = |value: Option<T>| value.map(&convert).transpose()?.into_bound_py_any(py);
    values.into_iter().map(object).collect()
}

/// For the types that count a unit of time.
fn spans<'py, U: IntoPyObject<'py>>(
    py: Python<'py>,
    values: &ArrayRef,
    unit: TimeUnit,
    convert: impl Fn(TimeDelta) -> PyResult<U>,
) -> PyResult<Objects<'py>> {
    let counts = cast(values, &DataType::Int64).or_raise()?;
    each(py, counts.as_primitive::<Int64Type>(), |count| {
        convert(span(count, unit)?)
    })
}

fn span(count: i64, unit: TimeUnit) -> PyResult<TimeDelta> {
    match unit {
        TimeUnit::Second => TimeDelta::try_seconds(count).ok_or_else(out_of_range),
        TimeUnit::Millisecond => TimeDelta::try_milliseconds(count).ok_or_else(out_of_range),
        TimeUnit::Microsecond => Ok(TimeDelta::microseconds(count)),
        TimeUnit::Nanosecond if count % 1000 == 0 => Ok(TimeDelta::nanoseconds(count)),
        TimeUnit::Nanosecond => Err(PyValueError::new_err("it is finer than a microsecond")),
    }
}

fn span_of_interval(interval: IntervalMonthDayNano) -> PyResult<TimeDelta> {
    if interval.months != 0 {
        return Err(PyValueError::new_err(
            "an interval of months has no fixed length",
        ));
    }
    Ok(TimeDelta::days(interval.days.into()) + span(interval.nanoseconds, TimeUnit::Nanosecond)?)
}

fn instant(since_1970: TimeDelta) -> PyResult<DateTime<chrono::Utc>> {
    // Python's years end at 9999, and far beyond that chrono cannot apply a zone.
    let is_near = since_1970.num_days().abs() < 10_000 * 366;
    is_near
        .then(|| DateTime::UNIX_EPOCH + since_1970)
        .ok_or_else(out_of_range)
}

fn out_of_range() -> PyErr {
    PyValueError::new_err("it is out of range")
}

/// Those of the items that the lists or maps have.
fn used<O: OffsetSizeTrait>(items: &ArrayRef, offsets: &OffsetBuffer<O>) -> ArrayRef {
    let (start, end) = (offsets[0].as_usize(), offsets[offsets.len() - 1].as_usize());
    items.slice(start, end - start)
}

/// Deals [`used`] items out to their rows.
fn parts<'a, O: OffsetSizeTrait, T>(
    rows: &'a dyn Array,
    offsets: &'a OffsetBuffer<O>,
    items: &'a [T],
) -> impl Iterator<Item = Option<&'a [T]>> {
    let start = |row: usize| (offsets[row] - offsets[0]).as_usize();
    (0..rows.len()).map(move |row| {
        rows.is_valid(row)
            .then(|| &items[start(row)..start(row + 1)])
    })
}

fn dict<'a, 'py: 'a>(
    py: Python<'py>,
    entries: impl Iterator<Item = (impl IntoPyObject<'py>, &'a Bound<'py, PyAny>)>,
) -> PyResult<Bound<'py, PyDict>> {
    let dict = PyDict::new(py);
    for (key, value) in entries {
        dict.set_item(key, value)?;
    }
    Ok(dict)
}
