//! Between Paimon's single values and DataFusion's.

use datafusion::arrow::datatypes::{DataType as ArrowType, TimeUnit};
use datafusion::common::ScalarValue;
use lakelet_core::{Error, Result};
use paimon::arrow::paimon_type_to_arrow;
use paimon::spec::{BinaryRow, DataField, DataType, Datum};

use crate::error::from_library;

/// The values in a partition, one for each of the fields.
pub(crate) fn of_row(row: &BinaryRow, fields: &[DataField]) -> Result<Vec<ScalarValue>> {
    let arity = i32::try_from(fields.len()).unwrap_or(i32::MAX);
    let fixed_size = BinaryRow::cal_bit_set_width_in_bytes(arity) as usize + 8 * fields.len();
    if row.arity() != arity || (arity > 0 && row.data().len() < fixed_size) {
        return Err(Error::corrupt("a manifest holds a malformed partition"));
    }
    let value = |(position, field): (usize, &DataField)| {
        let data_type = field.data_type();
        match row.get_datum(position, data_type).map_err(from_library)? {
            Some(datum) => scalar(datum, data_type).ok_or_else(|| {
                let name = field.name();
                let problem = format!("a value of partition column `{name}` is out of range");
                Error::unsupported(problem)
            }),
            None => {
                let arrow_type = paimon_type_to_arrow(data_type).map_err(from_library)?;
                Ok(ScalarValue::try_new_null(&arrow_type)?)
            }
        }
    };
    fields.iter().enumerate().map(value).collect()
}

pub(crate) fn scalar(datum: Datum, data_type: &DataType) -> Option<ScalarValue> {
    Some(match (datum, paimon_type_to_arrow(data_type).ok()?) {
        (Datum::Bool(value), _) => value.into(),
        (Datum::TinyInt(value), _) => value.into(),
        (Datum::SmallInt(value), _) => value.into(),
        (Datum::Int(value), _) => value.into(),
        (Datum::Long(value), _) => value.into(),
        (Datum::Float(value), _) => value.into(),
        (Datum::Double(value), _) => value.into(),
        (Datum::String(value), _) => value.into(),
        (Datum::Bytes(value), _) => ScalarValue::Binary(Some(value)),
        (Datum::Date(days), _) => ScalarValue::Date32(Some(days)),
        (Datum::Time(millis), _) => ScalarValue::Time32Millisecond(Some(millis)),
        (Datum::Decimal { unscaled, .. }, ArrowType::Decimal128(precision, scale)) => {
            ScalarValue::Decimal128(Some(unscaled), precision, scale)
        }
        (
            Datum::Timestamp { millis, nanos } | Datum::LocalZonedTimestamp { millis, nanos },
            ArrowType::Timestamp(unit, zone),
        ) => {
            let nanos = i128::from(millis) * 1_000_000 + i128::from(nanos);
            let ticks = |length| i64::try_from(nanos.div_euclid(length)).ok().map(Some);
            match unit {
                TimeUnit::Second => ScalarValue::TimestampSecond(ticks(1_000_000_000)?, zone),
                TimeUnit::Millisecond => ScalarValue::TimestampMillisecond(ticks(1_000_000)?, zone),
                TimeUnit::Microsecond => ScalarValue::TimestampMicrosecond(ticks(1_000)?, zone),
                TimeUnit::Nanosecond => ScalarValue::TimestampNanosecond(ticks(1)?, zone),
            }
        }
        _ => return None,
    })
}

/// Only for the types that the library is sure to order and hash as the table's writers do.
pub(crate) fn datum(value: &ScalarValue, data_type: &DataType) -> Option<Datum> {
    Some(match (value, data_type) {
        (ScalarValue::Boolean(value), DataType::Boolean(_)) => Datum::Bool((*value)?),
        (ScalarValue::Int8(value), DataType::TinyInt(_)) => Datum::TinyInt((*value)?),
        (ScalarValue::Int16(value), DataType::SmallInt(_)) => Datum::SmallInt((*value)?),
        (ScalarValue::Int32(value), DataType::Int(_)) => Datum::Int((*value)?),
        (ScalarValue::Int64(value), DataType::BigInt(_)) => Datum::Long((*value)?),
        (ScalarValue::Date32(days), DataType::Date(_)) => Datum::Date((*days)?),
        (text, DataType::VarChar(_)) => Datum::String(text.try_as_str()??.to_owned()),
        _ => return None,
    })
}
