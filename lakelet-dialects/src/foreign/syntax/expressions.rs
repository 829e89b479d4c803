//! The expressions that are known to mean the same here.
//!
//! Whatever depends on types is rewritten as a call, for `meaning` to translate. A name in upper case
//! stands for syntax, and one in lower case for a function.

use datafusion::sql::sqlparser::ast::{
    AccessExpr, CastKind, DataType, Expr, Function, FunctionArg, FunctionArgExpr,
    FunctionArgumentList, FunctionArguments, Ident, Subscript, TrimWhereField, UnaryOperator,
    Value, ValueWithSpan,
};
use lakelet_core::Result;

use super::calls;
use crate::foreign::{Dialect, untranslatable};

/// The parts of the expression have been translated already.
pub(super) fn translate(expr: &mut Expr, dialect: Dialect) -> Result<()> {
    *expr = match expr {
        Expr::Identifier(_)
        | Expr::CompoundIdentifier(_)
        | Expr::IsNull(_)
        | Expr::IsNotNull(_)
        | Expr::IsTrue(_)
        | Expr::IsNotTrue(_)
        | Expr::IsFalse(_)
        | Expr::IsNotFalse(_)
        | Expr::Exists { .. }
        | Expr::Subquery(_)
        | Expr::InSubquery { .. }
        | Expr::BinaryOp { .. }
        | Expr::Lambda(_)
        | Expr::Named { .. }
        | Expr::Rollup(_)
        | Expr::Cube(_)
        | Expr::GroupingSets(_) => return Ok(()),
        Expr::Value(value) => match value.value {
            Value::Number(..)
            | Value::SingleQuotedString(_)
            | Value::HexStringLiteral(_)
            | Value::Placeholder(_)
            | Value::Boolean(_)
            | Value::Null => {
                return Ok(());
            }
            _ => return Err(untranslatable(format!("the literal {value}"))),
        },
        Expr::Nested(inner) => take(inner),
        Expr::UnaryOp { op, expr: operand } => match (op, operand.as_mut()) {
            (UnaryOperator::Not, _) => return Ok(()),
            (UnaryOperator::Minus, Expr::Value(value))
                if matches!(value.value, Value::Number(..))
                    && !value.to_string().starts_with('-') =>
            {
                number(&format!("-{value}"))
            }
            (UnaryOperator::Minus, operand) => operation("NEGATION", [operand]),
            (UnaryOperator::Plus, operand) => operation("PLUS", [operand]),
            (UnaryOperator::BitwiseNot, operand) => operation("~", [operand]),
            (UnaryOperator::BangNot, operand) => negated_if(true, take(operand)),
            (op, _) => return Err(untranslatable(format!("the prefix {op}"))),
        },
        Expr::IsDistinctFrom(left, right) => {
            negated_if(true, operation("<=>", [&mut **left, right]))
        }
        Expr::IsNotDistinctFrom(left, right) => operation("<=>", [&mut **left, right]),
        Expr::Between {
            expr,
            negated,
            low,
            high,
        } => negated_if(*negated, operation("BETWEEN", [&mut **expr, low, high])),
        Expr::InList {
            expr,
            list,
            negated,
        } => {
            let operands = [&mut **expr].into_iter().chain(list);
            negated_if(*negated, operation("IN", operands))
        }
        Expr::Like {
            negated,
            any: false,
            expr,
            pattern,
            escape_char,
        } => negated_if(*negated, like("LIKE", expr, pattern, escape_char)),
        Expr::ILike {
            negated,
            any: false,
            expr,
            pattern,
            escape_char,
        } => negated_if(*negated, like("ilike", expr, pattern, escape_char)),
        Expr::RLike {
            negated,
            expr,
            pattern,
            ..
        } => negated_if(*negated, operation("rlike", [&mut **expr, pattern])),
        Expr::Case {
            operand,
            conditions,
            else_result,
            ..
        } => {
            let name = if operand.is_some() { "CASE OF" } else { "CASE" };
            let mut otherwise = else_result.take().map_or_else(null, |result| *result);
            let branches = conditions.iter_mut();
            let branches = branches.flat_map(|when| [&mut when.condition, &mut when.result]);
            let operands = operand.as_deref_mut().into_iter().chain(branches);
            operation(name, operands.chain([&mut otherwise]))
        }
        Expr::Cast {
            kind,
            expr,
            data_type,
            array: false,
            format: None,
        } => {
            let tries = matches!(kind, CastKind::TryCast | CastKind::SafeCast);
            let name = if tries { "TRY_CAST" } else { "CAST" };
            let mut to = match data_type {
                DataType::Custom(name, _)
                    if let Some(spelled) = name.0.first().and_then(|part| part.as_ident()) =>
                {
                    text(&spelled.value)
                }
                other => text(other),
            };
            operation(name, [&mut **expr, &mut to])
        }
        Expr::TypedString(literal) => {
            let mut value = Expr::Value(literal.value.clone());
            operation("LITERAL", [&mut value, &mut text(&literal.data_type)])
        }
        Expr::Array(array) => operation("ARRAY", &mut array.elem),
        Expr::CompoundFieldAccess { root, access_chain } => access(take(root), access_chain)?,
        Expr::Extract { field, expr, .. } => operation("EXTRACT", [&mut **expr, &mut text(field)]),
        Expr::Position { expr, r#in } => operation("POSITION", [&mut **r#in, expr]),
        Expr::Overlay {
            expr,
            overlay_what,
            overlay_from,
            overlay_for,
        } => {
            let operands = [&mut **expr, overlay_what, overlay_from].into_iter();
            operation("overlay", operands.chain(overlay_for.as_deref_mut()))
        }
        Expr::Substring {
            expr,
            substring_from: Some(start),
            substring_for: length,
            ..
        } => {
            let operands = [&mut **expr, start].into_iter();
            operation("substr", operands.chain(length.as_deref_mut()))
        }
        Expr::Trim {
            expr,
            trim_where,
            trim_what,
            trim_characters: None,
        } => {
            let name = match trim_where {
                Some(TrimWhereField::Leading) => "LTRIM",
                Some(TrimWhereField::Trailing) => "RTRIM",
                Some(TrimWhereField::Both) | None => "TRIM",
            };
            let operands = [&mut **expr].into_iter();
            operation(name, operands.chain(trim_what.as_deref_mut()))
        }
        Expr::Function(function) => return calls::translate(function, dialect),
        Expr::Tuple(values) => operation("ROW", values),
        Expr::Struct { values, fields } if fields.is_empty() => {
            let named = values.iter_mut().flat_map(|value| match value {
                Expr::Named { expr, name } => vec![text(&name.value), take(expr)],
                _ => Vec::new(),
            });
            operation("named_struct", &mut Vec::from_iter(named))
        }
        Expr::AtTimeZone {
            timestamp,
            time_zone,
        } => operation("AT TIME ZONE", [&mut **timestamp, time_zone]),
        Expr::AnyOp { right, .. } | Expr::AllOp { right, .. }
            if dialect == Dialect::Trino && matches!(**right, Expr::Subquery(_)) =>
        {
            return Ok(());
        }
        other => return Err(untranslatable(format!("`{other}`"))),
    };
    Ok(())
}

/// A field of `struct(a, 1)` has the name of its column, or else of its position.
pub(super) fn name_fields(expr: &mut Expr, dialect: Dialect) {
    if let Expr::Lambda(lambda) = expr
        && let Expr::Tuple(values) = lambda.body.as_mut()
        && dialect == Dialect::Spark
    {
        *lambda.body = Expr::Struct {
            values: std::mem::take(values),
            fields: Vec::new(),
        };
    }
    let Expr::Struct { values, .. } = expr else {
        return;
    };
    for (position, value) in values.iter_mut().enumerate() {
        let name = match &*value {
            Expr::Named { .. } => continue,
            Expr::Identifier(name) => name.clone(),
            Expr::CompoundIdentifier(parts) if let Some(last) = parts.last() => last.clone(),
            _ => Ident::new(format!("col{}", position + 1)),
        };
        *value = Expr::Named {
            expr: Box::new(take(value)),
            name,
        };
    }
}

fn like(
    name: &str,
    text: &mut Expr,
    pattern: &mut Expr,
    escape: &mut Option<ValueWithSpan>,
) -> Expr {
    let mut escape = escape.take().map(Expr::Value);
    operation(name, [text, pattern].into_iter().chain(&mut escape))
}

fn access(mut value: Expr, chain: &mut [AccessExpr]) -> Result<Expr> {
    for step in chain {
        value = match (step, value) {
            // Which of these names are a table's, the planner decides.
            (AccessExpr::Dot(Expr::Identifier(next)), Expr::Identifier(first)) => {
                Expr::CompoundIdentifier(vec![first, next.clone()])
            }
            (AccessExpr::Dot(Expr::Identifier(next)), Expr::CompoundIdentifier(mut names)) => {
                names.push(next.clone());
                Expr::CompoundIdentifier(names)
            }
            (AccessExpr::Dot(Expr::Identifier(field)), mut value) => {
                operation("FIELD", [&mut value, &mut text(&field.value)])
            }
            (AccessExpr::Subscript(Subscript::Index { index }), mut value) => {
                operation("SUBSCRIPT", [&mut value, index])
            }
            (AccessExpr::Subscript(_), _) => return Err(untranslatable("a slice of an array")),
            (AccessExpr::Dot(_), _) => return Err(untranslatable("a function in a schema")),
        };
    }
    Ok(value)
}

fn operation<'a>(name: &str, operands: impl IntoIterator<Item = &'a mut Expr>) -> Expr {
    let argument = |expr| FunctionArg::Unnamed(FunctionArgExpr::Expr(take(expr)));
    Expr::Function(Function {
        name: vec![Ident::new(name)].into(),
        args: FunctionArguments::List(FunctionArgumentList {
            args: operands.into_iter().map(argument).collect(),
            duplicate_treatment: None,
            clauses: Vec::new(),
        }),
        uses_odbc_syntax: false,
        parameters: FunctionArguments::None,
        filter: None,
        null_treatment: None,
        over: None,
        within_group: Vec::new(),
    })
}

pub(super) fn is_number(expr: &Expr) -> bool {
    matches!(expr, Expr::Value(value) if matches!(value.value, Value::Number(..)))
}

pub(super) fn take(expr: &mut Expr) -> Expr {
    std::mem::replace(expr, null())
}

pub(super) fn number(digits: &str) -> Expr {
    Expr::value(Value::Number(digits.to_owned(), false))
}

fn null() -> Expr {
    Expr::value(Value::Null)
}

fn text(syntax: impl ToString) -> Expr {
    Expr::value(Value::SingleQuotedString(syntax.to_string().to_lowercase()))
}

fn negated_if(negated: bool, expr: Expr) -> Expr {
    if !negated {
        return expr;
    }
    Expr::UnaryOp {
        op: UnaryOperator::Not,
        expr: Box::new(expr),
    }
}
