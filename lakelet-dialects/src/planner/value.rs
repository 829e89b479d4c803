//! A planned expression, with its type.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{Expr, cast};
use lakelet_core::types::Kind;
use lakelet_core::{Error, ErrorKind, Result};

use crate::conditions::size_of_tree;

const MAX_PARTS: usize = 100_000;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Value {
    pub(crate) expr: Expr,
    pub(crate) data_type: DataType,
    /// Whether it is a CHAR(n). Some writers store its padding, which never counts in a comparison.
    pub(crate) is_padded: bool,
}

pub(crate) fn exprs_of(values: impl IntoIterator<Item = Value>) -> Vec<Expr> {
    values.into_iter().map(|value| value.expr).collect()
}

impl Value {
    pub(crate) fn new(expr: Expr, data_type: DataType) -> Self {
        Self {
            expr,
            data_type,
            is_padded: false,
        }
    }

    pub(crate) fn literal(value: impl Into<ScalarValue>) -> Self {
        let value = value.into();
        let data_type = value.data_type();
        Self::new(Expr::Literal(value, None), data_type)
    }

    pub(crate) fn null() -> Self {
        Self::literal(ScalarValue::Null)
    }

    pub(crate) fn boolean(expr: Expr) -> Self {
        Self::new(expr, DataType::Boolean)
    }

    /// The same value, got in another way.
    pub(super) fn by(&self, expr: Expr) -> Self {
        Self {
            expr,
            data_type: self.data_type.clone(),
            is_padded: self.is_padded,
        }
    }

    /// A copy, for an operation that uses the value twice. Nested, those double a tree at each level.
    pub(crate) fn duplicate(&self) -> Result<Self> {
        if size_of_tree(&self.expr) > MAX_PARTS {
            let message = format!("an expression has more than {MAX_PARTS} parts");
            return Err(Error::new(ErrorKind::LimitExceeded, message));
        }
        Ok(self.clone())
    }

    pub(crate) fn kind(&self) -> Kind {
        Kind::of(&self.data_type)
    }

    pub(super) fn field(&self) -> FieldRef {
        let is_nullable = self.expr.as_literal().is_none_or(ScalarValue::is_null);
        Arc::new(Field::new("", self.data_type.clone(), is_nullable))
    }

    pub(crate) fn as_text(&self) -> Option<&str> {
        self.expr.as_literal()?.try_as_str()?
    }

    pub(crate) fn as_integer(&self) -> Option<i64> {
        let literal = (self.expr.as_literal()).filter(|_| self.kind() == Kind::Integer)?;
        i64::try_from(literal.cast_to(&DataType::Int64).ok()?).ok()
    }

    /// Arrow's cast, for where no engine would do otherwise. A column is left bare if it can be, so
    /// that filters on it still skip files.
    pub(crate) fn widened(self, to: &DataType) -> Self {
        let same_kind = self.kind() == Kind::of(to);
        if self.data_type == *to || (same_kind && matches!(self.kind(), Kind::Text | Kind::Binary))
        {
            return self;
        }
        Self::new(cast(self.expr, to.clone()), to.clone())
    }
}
