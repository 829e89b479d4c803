//! Comparisons, and the keys by which rows are grouped, joined and sorted.

use datafusion::arrow::datatypes::DataType;
use datafusion::functions::string::expr_fn::rtrim;
use datafusion::logical_expr::{Expr, Operator, binary_expr};
use datafusion::sql::sqlparser::ast::{self, BinaryOperator};
use lakelet_core::Result;
use lakelet_core::operators::decimals::comparison_type;
use lakelet_core::operators::keys::{COMPARABLE, comparable_type};
use lakelet_core::types::Kind;

use super::coercion::with_literals_coerced;
use crate::planner::{Planner, Scope, Value, exprs_of};

/// An expression whose bits compare as the value does.
pub(in crate::planner) fn comparable(value: Value) -> Result<Expr> {
    Ok(match value.kind() {
        Kind::Float | Kind::Interval | Kind::Array | Kind::Map | Kind::Struct => {
            COMPARABLE.call([value.expr])
        }
        Kind::Text if value.is_padded => rtrim(vec![value.expr]),
        // Arrow has no order for the type of NULL.
        Kind::Null => datafusion::logical_expr::cast(value.expr, DataType::Boolean),
        _ => value.expr,
    })
}

/// If one of them is a CHAR(n), no text among them keeps its trailing spaces.
pub(crate) fn unpadded(mut values: Vec<Value>) -> Vec<Value> {
    if values.iter().any(|value| value.is_padded) {
        for text in values.iter_mut().filter(|value| value.kind() == Kind::Text) {
            text.expr = rtrim(vec![std::mem::take(&mut text.expr)]);
            text.is_padded = false;
        }
    }
    values
}

pub(super) fn comparison_of(sign: &BinaryOperator) -> Option<Operator> {
    Some(match sign {
        BinaryOperator::Eq => Operator::Eq,
        BinaryOperator::NotEq => Operator::NotEq,
        BinaryOperator::Lt => Operator::Lt,
        BinaryOperator::LtEq => Operator::LtEq,
        BinaryOperator::Gt => Operator::Gt,
        BinaryOperator::GtEq => Operator::GtEq,
        BinaryOperator::Spaceship => Operator::IsNotDistinctFrom,
        _ => return None,
    })
}

impl Planner<'_> {
    pub(super) fn comparison(
        &mut self,
        left: &ast::Expr,
        operator: Operator,
        right: &ast::Expr,
        scope: &Scope,
    ) -> Result<Expr> {
        let left = self.expr(left, scope)?;
        let right = self.expr(right, scope)?;
        self.compare(left, operator, right)
    }

    pub(in crate::planner) fn compare(
        &self,
        left: Value,
        operator: Operator,
        right: Value,
    ) -> Result<Expr> {
        let mut keys = exprs_of(self.members(&format!("`{operator}`"), vec![left, right])?);
        Ok(binary_expr(keys.remove(0), operator, keys.remove(0)))
    }

    /// The tested value comes first.
    pub(super) fn in_list(&self, values: Vec<Value>) -> Result<Expr> {
        let mut keys = exprs_of(self.members("IN", values)?);
        Ok(keys.remove(0).in_list(keys, false))
    }

    /// The values in one type, in which their bits compare as they do.
    pub(super) fn members(&self, construct: &str, values: Vec<Value>) -> Result<Vec<Value>> {
        let values = unpadded(values);
        if let Some(dialect) = self.around.dialect {
            return dialect.members(&values);
        }
        let values = with_literals_coerced(values);
        let types = values.iter().map(|value| &value.data_type);
        let exact = comparison_type(types.filter(|data_type| !data_type.is_null()));
        let common = match (self.common_type(construct, &values)?, exact) {
            (DataType::Decimal128(..), Some(exact)) => exact,
            (DataType::Null, _) => DataType::Boolean,
            (common, _) => common,
        };
        let key = |value| {
            let key = comparable(self.convert(value, &common)?)?;
            Ok(Value::new(key, comparable_type(&common)))
        };
        values.into_iter().map(key).collect()
    }
}
