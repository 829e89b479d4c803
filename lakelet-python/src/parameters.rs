//! Python's values as those of a statement's parameters.

use chrono::{NaiveDate, NaiveDateTime, NaiveTime, TimeDelta, Timelike};
use datafusion::arrow::array::{ArrayRef, RecordBatch, new_empty_array};
use datafusion::arrow::datatypes::{DataType, Date32Type, IntervalMonthDayNano};
use datafusion::common::ScalarValue;
use datafusion::common::utils::SingleRowListArrayBuilder;
use datafusion::logical_expr::type_coercion::binary::type_union_resolution;
use lakelet_core::types::type_name;
use lakelet_core::{Context, Error, Result};
use pyo3::exceptions::{PyException, PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{
    PyBool, PyByteArray, PyBytes, PyDate, PyDateTime, PyDelta, PyFloat, PyInt, PyList, PyString,
    PyTime, PyTuple,
};

use crate::errors::{OrRaise, raised};

const MOST_DIGITS: usize = 38;
/// A list may hold itself.
const MOST_DEPTH: usize = 32;

pub(crate) fn named(
    values: Vec<(String, Bound<'_, PyAny>)>,
) -> PyResult<Vec<(String, ScalarValue)>> {
    let bound = |(name, value): (String, _)| bound(&value, &name).map(|value| (name, value));
    values.into_iter().map(bound).collect()
}

/// A column for each parameter. `None` if there are no values.
pub(crate) fn batch(rows: &[Vec<Bound<'_, PyAny>>]) -> PyResult<Option<RecordBatch>> {
    let width = rows.first().map_or(0, Vec::len);
    if rows.iter().any(|row| row.len() != width) {
        return Err(raised(&Error::invalid(
            "the rows of parameters differ in length",
        )));
    }
    if width == 0 {
        return Ok(None);
    }
    let mut columns = Vec::new();
    for position in 0..width {
        let name = (position + 1).to_string();
        let values = rows.iter().map(|row| bound(&row[position], &name));
        let column = column(values.collect::<PyResult<_>>()?).context(|| cannot_bind(&name));
        columns.push((name, column.or_raise()?));
    }
    RecordBatch::try_from_iter(columns).map(Some).or_raise()
}

fn cannot_bind(name: &str) -> String {
    format!("cannot bind the parameter ${name}")
}

fn bound(value: &Bound<'_, PyAny>, name: &str) -> PyResult<ScalarValue> {
    scalar(value, 0).map_err(|failure| {
        if failure.is_instance_of::<PyException>(value.py()) {
            raised(&Error::invalid(failure.value(value.py())).context(cannot_bind(name)))
        } else {
            failure
        }
    })
}

fn scalar(value: &Bound<'_, PyAny>, depth: usize) -> PyResult<ScalarValue> {
    if depth > MOST_DEPTH {
        return Err(PyValueError::new_err(format!(
            "it nests more than {MOST_DEPTH} deep"
        )));
    }
    Ok(if value.is_none() {
        ScalarValue::Null
    } else if value.is_instance_of::<PyBool>() {
        value.extract::<bool>()?.into()
    } else if value.is_instance_of::<PyInt>() {
        (value.extract::<i64>().map(ScalarValue::from)).or_else(|_| decimal(value, "d"))?
    } else if value.is_instance_of::<PyFloat>() {
        value.extract::<f64>()?.into()
    } else if value.is_instance_of::<PyString>() {
        value.extract::<String>()?.into()
    } else if value.is_instance_of::<PyBytes>() || value.is_instance_of::<PyByteArray>() {
        ScalarValue::Binary(Some(value.extract()?))
    } else if value.is_instance_of::<PyDateTime>() {
        timestamp(value)?
    } else if value.is_instance_of::<PyDate>() {
        ScalarValue::Date32(Some(Date32Type::from_naive_date(
            value.extract::<NaiveDate>()?,
        )))
    } else if value.is_instance_of::<PyTime>() {
        time(value)?
    } else if value.is_instance_of::<PyDelta>() {
        interval(value.extract()?)
    } else if value.is_instance_of::<PyList>() || value.is_instance_of::<PyTuple>() {
        let items = value.try_iter()?.map(|item| scalar(&item?, depth + 1));
        let items = column(items.collect::<PyResult<_>>()?).or_raise()?;
        SingleRowListArrayBuilder::new(items).build_list_scalar()
    } else if value.is_instance(&value.py().import("decimal")?.getattr("Decimal")?)? {
        decimal(value, "f")?
    } else if is_number_of_numpy(value)? {
        scalar(&value.call_method0("item")?, depth + 1)?
    } else {
        let name = value.get_type().name()?;
        return Err(PyTypeError::new_err(format!(
            "SQL has no type for a {name}"
        )));
    })
}

/// Its `datetime64` is left out, which may give a bare count of nanoseconds.
fn is_number_of_numpy(value: &Bound<'_, PyAny>) -> PyResult<bool> {
    let Some(data_type) = value.getattr_opt("dtype")? else {
        return Ok(false);
    };
    let kind: char = data_type.getattr("kind")?.extract()?;
    Ok("biuf".contains(kind) && value.getattr("ndim")?.eq(0)?)
}

fn decimal(value: &Bound<'_, PyAny>, style: &str) -> PyResult<ScalarValue> {
    let text: String = value.call_method1("__format__", (style,))?.extract()?;
    let (whole, fraction) = text.split_once('.').unwrap_or((&text, ""));
    let precision = whole.trim_start_matches(['-', '0']).len() + fraction.len();
    match format!("{whole}{fraction}").parse() {
        Ok(digits) if precision <= MOST_DIGITS => Ok(ScalarValue::Decimal128(
            Some(digits),
            precision.max(1) as u8,
            fraction.len() as i8,
        )),
        _ => Err(PyValueError::new_err(format!(
            "it is no number of at most {MOST_DIGITS} digits"
        ))),
    }
}

fn timestamp(value: &Bound<'_, PyAny>) -> PyResult<ScalarValue> {
    let offset: Option<TimeDelta> = value.call_method0("utcoffset")?.extract()?;
    let local = NaiveDateTime::new(
        value.call_method0("date")?.extract()?,
        value.call_method0("time")?.extract()?,
    );
    let instant = (local - offset.unwrap_or_default()).and_utc();
    let zone = offset.map(|_| "UTC".into());
    // Those of pandas.
    match value
        .getattr_opt("nanosecond")?
        .map(|it| it.extract())
        .transpose()?
    {
        None | Some(0_i64) => Ok(ScalarValue::TimestampMicrosecond(
            Some(instant.timestamp_micros()),
            zone,
        )),
        Some(rest) => {
            let count = instant
                .timestamp_nanos_opt()
                .and_then(|count| count.checked_add(rest));
            let count = count.ok_or_else(|| PyValueError::new_err("it is out of range"))?;
            Ok(ScalarValue::TimestampNanosecond(Some(count), zone))
        }
    }
}

fn time(value: &Bound<'_, PyAny>) -> PyResult<ScalarValue> {
    if !value.getattr("tzinfo")?.is_none() {
        return Err(PyValueError::new_err("SQL's times have no zone"));
    }
    let time: NaiveTime = value.extract()?;
    let seconds = i64::from(time.num_seconds_from_midnight());
    Ok(ScalarValue::Time64Microsecond(Some(
        seconds * 1_000_000 + i64::from(time.nanosecond() / 1000),
    )))
}

fn interval(span: TimeDelta) -> ScalarValue {
    // Python's spans have fewer than a billion days.
    let days = span.num_days();
    let rest = (span - TimeDelta::days(days))
        .num_nanoseconds()
        .unwrap_or_default();
    ScalarValue::IntervalMonthDayNano(Some(IntervalMonthDayNano::new(0, days as i32, rest)))
}

/// Only numbers may be of several types.
fn column(values: Vec<ScalarValue>) -> Result<ArrayRef> {
    let mut common = DataType::Null;
    for given in values.iter().map(ScalarValue::data_type) {
        common = common_type(&common, &given).ok_or_else(|| {
            Error::invalid(format!(
                "it mixes {} and {}",
                type_name(&common),
                type_name(&given)
            ))
        })?;
    }
    if values.is_empty() {
        return Ok(new_empty_array(&common));
    }
    let values = values.iter().map(|value| value.cast_to(&common));
    Ok(ScalarValue::iter_to_array(
        values.collect::<Result<Vec<_>, _>>()?,
    )?)
}

fn common_type(one: &DataType, other: &DataType) -> Option<DataType> {
    use DataType::{Float64, List, Null};
    match (one, other) {
        _ if one == other => Some(one.clone()),
        (Null, known) | (known, Null) => Some(known.clone()),
        (List(one), List(other)) => common_type(one.data_type(), other.data_type())
            .map(|item| DataType::new_list(item, true)),
        _ if !one.is_numeric() || !other.is_numeric() => None,
        (Float64, _) | (_, Float64) => Some(Float64),
        _ => type_union_resolution(&[one.clone(), other.clone()]),
    }
}
