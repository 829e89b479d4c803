//! A translated expression, with its type.

use datafusion::arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::logical_expr::{Expr, ExprSchemable, cast};

use super::untranslatable;
use crate::types::hive_type_name;
use crate::{Error, Result};

/// A time with no zone, as Hive's tables have it.
pub(super) const TIMESTAMP: DataType = DataType::Timestamp(TimeUnit::Microsecond, None);

#[derive(Clone, Debug)]
pub(super) struct Value {
    pub(super) expr: Expr,
    pub(super) data_type: DataType,
}

/// The families of types that the rules tell apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Null,
    Boolean,
    Integer,
    Decimal,
    Float,
    Text,
    Binary,
    Date,
    Timestamp,
    Interval,
    Array,
    Map,
    Struct,
    Other,
}

impl Kind {
    pub(super) fn of(data_type: &DataType) -> Self {
        match data_type {
            DataType::Null => Self::Null,
            DataType::Boolean => Self::Boolean,
            DataType::Int8 | DataType::Int16 | DataType::Int32 | DataType::Int64 => Self::Integer,
            DataType::Decimal128(_, 0..) => Self::Decimal,
            DataType::Float32 | DataType::Float64 => Self::Float,
            DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View => Self::Text,
            DataType::Binary | DataType::LargeBinary | DataType::BinaryView => Self::Binary,
            DataType::Date32 => Self::Date,
            DataType::Timestamp(..) => Self::Timestamp,
            DataType::Interval(_) => Self::Interval,
            DataType::List(_) => Self::Array,
            DataType::Map(..) => Self::Map,
            DataType::Struct(_) => Self::Struct,
            _ => Self::Other,
        }
    }

    pub(super) fn is_number(self) -> bool {
        matches!(self, Self::Integer | Self::Decimal | Self::Float)
    }

    pub(super) fn is_nested(self) -> bool {
        matches!(self, Self::Array | Self::Map | Self::Struct)
    }
}

impl Value {
    pub(super) fn new(expr: Expr, data_type: DataType) -> Self {
        Self { expr, data_type }
    }

    pub(super) fn of(expr: Expr, schema: &DFSchema) -> Result<Self> {
        // The name in USING stands for a column of each side, and so is not resolved yet.
        let shared = expr.try_as_col().filter(|column| column.relation.is_none());
        let data_type = expr.get_type(schema).or_else(|error| {
            let fields = shared.map(|column| schema.fields_with_unqualified_name(&column.name));
            let first = fields.and_then(|fields| fields.into_iter().next());
            first.map(|field| field.data_type().clone()).ok_or(error)
        })?;
        Ok(Self { expr, data_type })
    }

    pub(super) fn literal(value: impl Into<ScalarValue>) -> Self {
        let value = value.into();
        Self {
            data_type: value.data_type(),
            expr: Expr::Literal(value, None),
        }
    }

    pub(super) fn boolean(expr: Expr) -> Self {
        Self::new(expr, DataType::Boolean)
    }

    pub(super) fn kind(&self) -> Kind {
        Kind::of(&self.data_type)
    }

    pub(super) fn as_text(&self) -> Option<&str> {
        self.expr.as_literal()?.try_as_str()?
    }

    pub(super) fn as_integer(&self) -> Option<i64> {
        let literal = self
            .expr
            .as_literal()
            .filter(|_| self.kind() == Kind::Integer)?;
        i64::try_from(literal.cast_to(&DataType::Int64).ok()?).ok()
    }

    /// Arrow's cast, for where no engine would do otherwise. A column is left bare if it can be, so
    /// that filters on it still skip files.
    pub(super) fn widened(self, to: &DataType) -> Self {
        let same_kind = self.kind() == Kind::of(to);
        if self.data_type == *to || (same_kind && matches!(self.kind(), Kind::Text | Kind::Binary))
        {
            return self;
        }
        Self::new(cast(self.expr, to.clone()), to.clone())
    }
}

pub(super) fn type_name(data_type: &DataType) -> String {
    match (Kind::of(data_type), data_type) {
        (Kind::Null, _) => "void".into(),
        (Kind::Interval, _) => "interval".into(),
        (Kind::Other, _) => data_type.to_string(),
        (_, DataType::Timestamp(_, Some(_))) => "timestamp with time zone".into(),
        _ => hive_type_name(data_type).to_lowercase(),
    }
}

/// The refusal of an operator or a function for these types of arguments.
pub(super) fn no_rule(name: &str, arguments: &[Value]) -> Error {
    let types: Vec<_> = arguments
        .iter()
        .map(|value| type_name(&value.data_type))
        .collect();
    untranslatable(format!("{name}({})", types.join(", ")))
}
