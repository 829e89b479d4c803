//! Comparisons, and the keys by which rows are grouped, joined and sorted.

use datafusion::arrow::datatypes::DataType;
use datafusion::functions::string::expr_fn::rtrim;
use datafusion::logical_expr::{Expr, Operator, binary_expr};
use datafusion::sql::sqlparser::ast::{self, BinaryOperator};
use lakelet_core::Result;
use lakelet_core::operators::decimals::comparison_type;
use lakelet_core::operators::keys::{COMPARABLE, comparable_type};
use lakelet_core::types::Kind;

use super::coercion::with_literals_fitted;
use crate::planner::{Planner, Scope, Value};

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
    if values.iter().any(|it| it.is_padded) {
        for text in values.iter_mut().filter(|it| it.kind() == Kind::Text) {
            *text = Value::new(
                rtrim(vec![std::mem::take(&mut text.expr)]),
                text.data_type.clone(),
            );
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
        let (left, right) = (self.expr(left, scope)?, self.expr(right, scope)?);
        self.compare(left, operator, right)
    }

    pub(in crate::planner) fn compare(
        &self,
        left: Value,
        operator: Operator,
        right: Value,
    ) -> Result<Expr> {
        let mut keys = self
            .members(&format!("`{operator}`"), vec![left, right])?
            .into_iter()
            .map(|it| it.expr);
        Ok(binary_expr(
            keys.next().unwrap_or_default(),
            operator,
            keys.next().unwrap_or_default(),
        ))
    }

    /// The tested value comes first.
    pub(super) fn in_list(&self, values: Vec<Value>) -> Result<Expr> {
        let mut keys = self.members("IN", values)?.into_iter().map(|it| it.expr);
        Ok(keys
            .next()
            .unwrap_or_default()
            .in_list(keys.collect(), false))
    }

    /// The values in one type, in which their bits compare as they do.
    pub(super) fn members(&self, construct: &str, values: Vec<Value>) -> Result<Vec<Value>> {
        let values = unpadded(values);
        if let Some(dialect) = self.around.dialect {
            return dialect.members(&values);
        }
        let values = with_literals_fitted(values);
        let present = values
            .iter()
            .map(|it| &it.data_type)
            .filter(|it| !it.is_null());
        let common = match (
            self.common_type(construct, &values)?,
            comparison_type(present),
        ) {
            (DataType::Decimal128(..), Some(exact)) => exact,
            (DataType::Null, _) => DataType::Boolean,
            (common, _) => common,
        };
        let key_type = comparable_type(&common);
        let key = |value| {
            Ok(Value::new(
                comparable(self.convert(value, &common)?)?,
                key_type.clone(),
            ))
        };
        values.into_iter().map(key).collect()
    }
}
