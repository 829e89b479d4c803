//! What a function takes, and the type to which each argument is converted.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, TimeUnit};
use lakelet_core::operators::calendar::{INTERVAL, TIME};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Parameter {
    Text,
    /// A value of any type, as text.
    Printed,
    Binary,
    /// Any integer, as a BIGINT.
    Integer,
    /// Any number, as a DOUBLE.
    Double,
    /// Any number, in its own type.
    Number,
    /// Only a FLOAT or a DOUBLE, in its own type.
    Float,
    /// A date, or a timestamp or text as one.
    Date,
    /// Only a date.
    PlainDate,
    /// A timestamp in microseconds, with its zone if it has one, or a date or text as one.
    Timestamp,
    /// A timestamp, a date or text, as a timestamp in the session's zone.
    Instant,
    Time,
    Interval,
    /// An interval, or text as one.
    IntervalOrText,
    List,
    /// A list of numbers, as DOUBLEs.
    Vector,
    /// A list, with its elements as text.
    PrintedList,
    Map,
}

pub(super) fn timestamp(zone: Option<Arc<str>>) -> DataType {
    DataType::Timestamp(TimeUnit::Microsecond, zone)
}

impl Parameter {
    /// `None` if an argument of this type does not fit.
    pub(super) fn convert(self, given: &DataType, session_zone: &Arc<str>) -> Option<DataType> {
        use DataType as Type;

        let is_null = given.is_null();
        let is_date = matches!(given, Type::Date32 | Type::Date64);
        let has_date = is_date || given.is_string() || matches!(given, Type::Timestamp(..));
        Some(match (self, given) {
            (_, Type::Dictionary(_, values)) => return self.convert(values, session_zone),
            (Self::Text | Self::Printed, _) if given.is_string() => given.clone(),
            (Self::Text, Type::Null) | (Self::Printed, _) => Type::Utf8,
            (Self::Binary, _) if given.is_binary() => Type::Binary,
            (Self::Integer, _) if is_null || given.is_integer() => Type::Int64,
            (Self::Double, _) if is_null || given.is_numeric() => Type::Float64,
            (Self::Number, Type::Null | Type::Float16 | Type::Decimal256(..)) => Type::Float64,
            (Self::Number, Type::Decimal32(digits, scale) | Type::Decimal64(digits, scale)) => {
                Type::Decimal128(*digits, *scale)
            }
            (Self::Number, Type::UInt64) => Type::Decimal128(20, 0),
            (Self::Number, _) if given.is_numeric() => given.clone(),
            (Self::Float, Type::Float32 | Type::Float64) => given.clone(),
            (Self::Date, _) if is_null || has_date => Type::Date32,
            (Self::PlainDate, _) if is_date => Type::Date32,
            (Self::Timestamp, Type::Timestamp(_, zone)) => timestamp(zone.clone()),
            (Self::Timestamp, _) if is_null || has_date => timestamp(None),
            (Self::Instant, _) if is_null || has_date => timestamp(Some(Arc::clone(session_zone))),
            (Self::Time, Type::Time32(_) | Type::Time64(_)) => TIME,
            (Self::Interval, Type::Null | Type::Interval(_) | Type::Duration(_)) => INTERVAL,
            (Self::IntervalOrText, _) if given.is_string() => INTERVAL,
            (Self::IntervalOrText, _) => return Self::Interval.convert(given, session_zone),
            (Self::Vector, _) => {
                let Type::List(element) = Self::List.convert(given, session_zone)? else {
                    return None;
                };
                let element = Self::Double.convert(element.data_type(), session_zone)?;
                Type::new_list(element, true)
            }
            (Self::List, Type::List(_)) | (Self::Map, Type::Map(..)) => given.clone(),
            (Self::List, Type::Null) => Type::new_list(Type::Null, true),
            (Self::List, Type::LargeList(element) | Type::FixedSizeList(element, _)) => {
                Type::List(Arc::clone(element))
            }
            (
                Self::PrintedList,
                Type::Null | Type::List(_) | Type::LargeList(_) | Type::FixedSizeList(..),
            ) => Type::new_list(Type::Utf8, true),
            _ => return None,
        })
    }

    pub(super) fn describe(self) -> &'static str {
        match self {
            Self::Text => "text",
            Self::Printed => "value",
            Self::Binary => "binary",
            Self::Integer => "integer",
            Self::Double | Self::Number => "number",
            Self::Float => "float",
            Self::Date | Self::PlainDate => "date",
            Self::Timestamp | Self::Instant => "timestamp",
            Self::Time => "time",
            Self::Interval | Self::IntervalOrText => "interval",
            Self::Vector => "array of numbers",
            Self::List | Self::PrintedList => "array",
            Self::Map => "map",
        }
    }
}
