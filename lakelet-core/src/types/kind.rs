//! The families of types that SQL's rules tell apart, and their names in messages.

use datafusion::arrow::datatypes::{DataType, FieldRef};

use super::{children, hive_type_name};

/// A family of Arrow's types, which SQL treats alike.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the names say it")]
pub enum Kind {
    Null,
    Boolean,
    Integer,
    Decimal,
    Float,
    Text,
    Binary,
    Date,
    Time,
    Timestamp,
    Interval,
    Array,
    Map,
    Struct,
    Other,
}

impl Kind {
    /// The family of a type.
    pub fn of(data_type: &DataType) -> Self {
        use DataType::*;
        match data_type {
            Null => Self::Null,
            Boolean => Self::Boolean,
            _ if data_type.is_integer() => Self::Integer,
            Decimal128(_, 0..) => Self::Decimal,
            Float32 | Float64 => Self::Float,
            Utf8 | LargeUtf8 | Utf8View => Self::Text,
            Binary | LargeBinary | BinaryView => Self::Binary,
            Date32 => Self::Date,
            Time32(_) | Time64(_) => Self::Time,
            Timestamp(..) => Self::Timestamp,
            Interval(_) | Duration(_) => Self::Interval,
            List(_) | LargeList(_) | FixedSizeList(..) => Self::Array,
            Map(..) => Self::Map,
            Struct(_) => Self::Struct,
            _ => Self::Other,
        }
    }

    /// An integer, a decimal or a float.
    pub fn is_number(self) -> bool {
        matches!(self, Self::Integer | Self::Decimal | Self::Float)
    }

    /// An array, a map or a struct.
    pub fn is_nested(self) -> bool {
        matches!(self, Self::Array | Self::Map | Self::Struct)
    }
}

/// As DDL spells it, in lower case.
pub fn type_name(data_type: &DataType) -> String {
    let unnamed = |field: &FieldRef| type_name(field.data_type());
    let named = |field: &FieldRef| format!("{}:{}", field.name().to_lowercase(), unnamed(field));
    let parts = |part: &dyn Fn(&FieldRef) -> String| {
        Vec::from_iter(children(data_type).iter().map(part)).join(",")
    };
    match (Kind::of(data_type), data_type) {
        (Kind::Null, _) => "void".into(),
        (Kind::Time, _) => "time".into(),
        (Kind::Interval, _) => "interval".into(),
        (Kind::Array, _) => format!("array<{}>", parts(&unnamed)),
        (Kind::Map, _) => format!("map<{}>", parts(&unnamed)),
        (Kind::Struct, _) => format!("struct<{}>", parts(&named)),
        (Kind::Other, _) => data_type.to_string(),
        (_, DataType::Timestamp(_, Some(_))) => "timestamp with time zone".into(),
        _ => hive_type_name(data_type).to_lowercase(),
    }
}
