//! Expressions, with the types and the meaning that they have in Lakelet's SQL.

mod access;
mod aggregates;
mod arithmetic;
mod borrowed;
mod calls;
mod choices;
mod coercion;
mod comparison;
mod literals;
mod patterns;
mod quantified;
mod type_names;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::logical_expr::{Expr, Operator};
use datafusion::sql::sqlparser::ast::{
    self, BinaryOperator, CastKind, CeilFloorKind, DateTimeField, TrimWhereField, UnaryOperator,
};
use lakelet_core::types::{Kind, type_name};
use lakelet_core::{Error, Result, cancellation};

pub(crate) use self::access::field;
pub(crate) use self::aggregates::Clauses;
pub(super) use self::calls::only_argument;
pub(super) use self::comparison::comparable;
pub(crate) use self::comparison::unpadded;
use super::{Planner, Scope, Value, refusal};
use crate::conditions::{chain, negated, negated_if};
use crate::simplify::Simplifier;

impl Planner<'_> {
    #[recursive::recursive]
    pub(super) fn expr(&mut self, expr: &ast::Expr, scope: &Scope) -> Result<Value> {
        use ast::Expr as Sql;

        cancellation::check()?;
        let test = match expr {
            Sql::IsNull(value) => self.expr(value, scope)?.expr.is_null(),
            Sql::IsNotNull(value) => self.expr(value, scope)?.expr.is_not_null(),
            Sql::IsTrue(test) => self.condition(test, scope)?.is_true(),
            Sql::IsNotTrue(test) => self.condition(test, scope)?.is_not_true(),
            Sql::IsFalse(test) => self.condition(test, scope)?.is_false(),
            Sql::IsNotFalse(test) => self.condition(test, scope)?.is_not_false(),
            Sql::IsUnknown(test) => self.condition(test, scope)?.is_null(),
            Sql::IsNotUnknown(test) => self.condition(test, scope)?.is_not_null(),
            Sql::UnaryOp {
                op: UnaryOperator::Not,
                expr,
            } => negated(self.condition(expr, scope)?),
            Sql::BinaryOp {
                op: op @ (BinaryOperator::And | BinaryOperator::Or),
                ..
            } => self.logic(expr, op, scope)?,
            Sql::IsDistinctFrom(left, right) => {
                self.comparison(left, Operator::IsDistinctFrom, right, scope)?
            }
            Sql::IsNotDistinctFrom(left, right) => {
                self.comparison(left, Operator::IsNotDistinctFrom, right, scope)?
            }
            Sql::Between {
                expr,
                negated,
                low,
                high,
            } => {
                let value = self.expr(expr, scope)?;
                let low = self.expr(low, scope)?;
                let high = self.expr(high, scope)?;
                let above = self.compare(value.duplicate()?, Operator::GtEq, low)?;
                let below = self.compare(value, Operator::LtEq, high)?;
                negated_if(*negated, above.and(below))
            }
            Sql::InList {
                expr,
                list,
                negated,
            } => {
                let values = self.exprs([&**expr].into_iter().chain(list), scope)?;
                negated_if(*negated, self.in_list(values)?)
            }
            Sql::InSubquery {
                expr,
                subquery,
                negated,
            } => negated_if(*negated, self.any_row(expr, Operator::Eq, subquery, scope)?),
            Sql::AnyOp {
                left,
                compare_op,
                right,
                is_some: _,
            } => self.quantified(left, compare_op, right, false, scope)?,
            Sql::AllOp {
                left,
                compare_op,
                right,
            } => self.quantified(left, compare_op, right, true, scope)?,
            Sql::Exists { subquery, negated } => {
                negated_if(*negated, self.subquery(subquery, scope)?.0.exists()?)
            }
            Sql::Like {
                negated,
                any: false,
                expr: text,
                pattern,
                escape_char,
            }
            | Sql::ILike {
                negated,
                any: false,
                expr: text,
                pattern,
                escape_char,
            } => {
                let text = self.expr(text, scope)?;
                let pattern = self.expr(pattern, scope)?;
                let ignores_case = matches!(expr, Sql::ILike { .. });
                let test = self.like(text, pattern, escape_char.as_ref(), ignores_case)?;
                negated_if(*negated, test)
            }
            Sql::SimilarTo {
                negated,
                expr,
                pattern,
                escape_char: None,
            } => {
                let text = self.expr(expr, scope)?;
                let pattern = self.expr(pattern, scope)?;
                let test = self.matches_whole(text, Operator::RegexMatch, pattern)?;
                negated_if(*negated, test)
            }
            Sql::RLike {
                negated,
                expr,
                pattern,
                regexp: _,
            } => {
                let operands = self.exprs([&**expr, pattern], scope)?;
                negated_if(*negated, self.call("regexp_like", operands)?.expr)
            }
            other => return self.value(other, scope),
        };
        Ok(Value::boolean(test))
    }

    /// The expressions that need not be tests.
    fn value(&mut self, expr: &ast::Expr, scope: &Scope) -> Result<Value> {
        use ast::Expr as Sql;
        const PLAIN: CeilFloorKind = CeilFloorKind::DateTimeField(DateTimeField::NoDateTime);
        match expr {
            Sql::Identifier(name) => Ok(self.column(std::slice::from_ref(name), scope)?.value),
            Sql::CompoundIdentifier(name) => Ok(self.column(name, scope)?.value),
            Sql::CompoundFieldAccess { root, access_chain } => {
                self.access(root, access_chain, scope)
            }
            Sql::Nested(inner) => self.expr(inner, scope),
            Sql::Value(literal) => self.literal(&literal.value),
            Sql::TypedString(literal) => self.typed_literal(literal),
            Sql::Interval(interval) => self.interval(interval, scope),
            Sql::UnaryOp { op, expr } => self.prefixed(*op, expr, scope),
            Sql::BinaryOp { left, op, right } => {
                let left = self.expr(left, scope)?;
                let right = self.expr(right, scope)?;
                match self.around.dialect {
                    Some(dialect) => {
                        dialect.operation(&op.to_string(), &[left, right], self.around.state)
                    }
                    None => self.binary(left, op, right),
                }
            }
            Sql::Cast {
                kind,
                expr,
                data_type,
                array: false,
                format: None,
            } => {
                let value = self.expr(expr, scope)?;
                let to = self.data_type(data_type)?;
                let tries = matches!(kind, CastKind::TryCast | CastKind::SafeCast);
                Ok(Value {
                    is_padded: false,
                    ..self.cast(value, &to, tries)?
                })
            }
            Sql::AtTimeZone {
                timestamp,
                time_zone,
            } => {
                let time = self.expr(timestamp, scope)?;
                let zone = self.expr(time_zone, scope)?;
                self.at_time_zone(time, &zone)
            }
            Sql::Case {
                operand,
                conditions,
                else_result,
                ..
            } => {
                let otherwise = else_result.as_deref();
                self.case(operand.as_deref(), conditions, otherwise, scope)
            }
            Sql::Subquery(query) => self.scalar_subquery(query, scope),
            Sql::Function(function) => self.function(function, scope),
            Sql::Extract { field, expr, .. } => {
                let part = Value::literal(field.to_string().trim_matches('\''));
                let time = self.expr(expr, scope)?;
                self.call("date_part", vec![part, time])
            }
            Sql::Ceil { expr, field } if *field == PLAIN => self.call_on("ceil", [&**expr], scope),
            Sql::Floor { expr, field } if *field == PLAIN => {
                self.call_on("floor", [&**expr], scope)
            }
            Sql::Position { expr, r#in } => self.call_on("strpos", [&**r#in, expr], scope),
            Sql::Substring {
                expr,
                substring_from,
                substring_for,
                ..
            } if substring_from.is_some() || substring_for.is_some() => {
                let first = ast::Expr::value(ast::Value::Number("1".into(), false));
                let operands = [&**expr, substring_from.as_deref().unwrap_or(&first)].into_iter();
                self.call_on("substr", operands.chain(substring_for.as_deref()), scope)
            }
            Sql::Overlay {
                expr,
                overlay_what,
                overlay_from,
                overlay_for,
            } => {
                let operands = [&**expr, overlay_what, overlay_from].into_iter();
                self.call_on("overlay", operands.chain(overlay_for.as_deref()), scope)
            }
            Sql::Trim {
                expr,
                trim_where,
                trim_what,
                trim_characters,
            } => {
                let name = match trim_where {
                    Some(TrimWhereField::Leading) => "ltrim",
                    Some(TrimWhereField::Trailing) => "rtrim",
                    Some(TrimWhereField::Both) | None => "btrim",
                };
                let characters = trim_what.as_deref().into_iter();
                let characters = characters.chain(trim_characters.iter().flatten());
                self.call_on(name, [&**expr].into_iter().chain(characters), scope)
            }
            Sql::Array(array) => self.call_on("make_array", &array.elem, scope),
            Sql::Map(map) => {
                let entries = map.entries.iter();
                let parts = entries.flat_map(|entry| [&*entry.key, &entry.value]);
                let parts = self.exprs(parts, scope)?;
                self.map_of_pairs(parts)
            }
            Sql::Tuple(values) => self.record(values.iter().map(|value| (None, value)), scope),
            Sql::Struct { values, fields } if fields.is_empty() => {
                let fields = values.iter().map(|value| match value {
                    Sql::Named { expr, name } => (Some(name), &**expr),
                    unnamed => (None, unnamed),
                });
                self.record(fields, scope)
            }
            Sql::Dictionary(fields) => self.record(
                fields.iter().map(|field| (Some(&field.key), &*field.value)),
                scope,
            ),
            other => Err(refusal(format!("`{other}`"))),
        }
    }

    pub(super) fn exprs<'e>(
        &mut self,
        exprs: impl IntoIterator<Item = &'e ast::Expr>,
        scope: &Scope,
    ) -> Result<Vec<Value>> {
        let values = exprs.into_iter().map(|expr| self.expr(expr, scope));
        values.collect()
    }

    pub(super) fn condition(&mut self, expr: &ast::Expr, scope: &Scope) -> Result<Expr> {
        let value = self.expr(expr, scope)?;
        self.truth(value)
    }

    fn truth(&self, value: Value) -> Result<Expr> {
        match value.kind() {
            Kind::Boolean | Kind::Null | Kind::Integer | Kind::Text => {
                Ok(self.convert(value, &DataType::Boolean)?.expr)
            }
            _ => Err(Error::invalid(format!(
                "a condition must be boolean, not {}",
                type_name(&value.data_type)
            ))),
        }
    }

    /// A chain of one operator leans left, and may be too long to recurse on.
    fn logic(
        &mut self,
        mut expr: &ast::Expr,
        operator: &BinaryOperator,
        scope: &Scope,
    ) -> Result<Expr> {
        let mut operands = Vec::new();
        while let ast::Expr::BinaryOp { left, op, right } = expr
            && op == operator
        {
            operands.push(&**right);
            expr = left;
        }
        let operands = [expr].into_iter().chain(operands.into_iter().rev());
        let operands = operands
            .map(|operand| self.condition(operand, scope))
            .collect::<Result<Vec<_>>>()?;
        let operator = match operator {
            BinaryOperator::And => Operator::And,
            _ => Operator::Or,
        };
        Ok(chain(operator, operands).unwrap_or_default())
    }

    /// `None` if it has no one value before the query runs.
    pub(super) fn constant(&self, value: &Value) -> Option<ScalarValue> {
        if value.expr.any_column_refs() {
            return None;
        }
        let simplifier = Simplifier::new(self.around.state, DFSchema::empty().into());
        let simplified = simplifier.simplify(value.expr.clone());
        simplified.ok()?.as_literal().cloned()
    }
}

/// The refusal of an operator or a function for these types.
fn mismatch(what: impl std::fmt::Display, operands: &[Value]) -> Error {
    let types = Vec::from_iter(operands.iter().map(|value| type_name(&value.data_type)));
    Error::invalid(format!("{what} does not take ({:.200})", types.join(", ")))
}
