//! The expressions that a view may hold.
//!
//! Whatever depends on types is rewritten as a call, for `meaning` to translate. A name in upper case
//! stands for syntax, and one in lower case for a function.

use datafusion::sql::sqlparser::ast::{
    AccessExpr, CastKind, CeilFloorKind, DateTimeField, Expr, Function, FunctionArg,
    FunctionArgExpr, FunctionArgumentList, FunctionArguments, Ident, Interval, Subscript,
    TrimWhereField, UnaryOperator, Value, WindowType,
};
use lakelet_core::Result;

use super::refuse_if;
use crate::view::untranslatable;

/// The parts of the expression have been translated already.
pub(super) fn translate(expr: &mut Expr) -> Result<()> {
    const PLAIN: CeilFloorKind = CeilFloorKind::DateTimeField(DateTimeField::NoDateTime);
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
        | Expr::Rollup(_)
        | Expr::Cube(_)
        | Expr::GroupingSets(_) => return Ok(()),
        Expr::Value(value) => match value.value {
            Value::Number(..) | Value::SingleQuotedString(_) | Value::Boolean(_) | Value::Null => {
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
        } => {
            let mut escape = escape_char.take().map(Expr::Value);
            let operands = [&mut **expr, pattern].into_iter().chain(&mut escape);
            negated_if(*negated, operation("LIKE", operands))
        }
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
            operation(name, [&mut **expr, &mut text(data_type)])
        }
        Expr::TypedString(literal) => {
            let mut value = Expr::Value(literal.value.clone());
            operation("LITERAL", [&mut value, &mut text(&literal.data_type)])
        }
        Expr::Interval(Interval {
            value,
            leading_field: Some(unit),
            leading_precision: None,
            last_field: None,
            fractional_seconds_precision: None,
        }) => operation("INTERVAL", [&mut **value, &mut text(unit)]),
        Expr::Array(array) => operation("array", &mut array.elem),
        Expr::CompoundFieldAccess { root, access_chain } => access(take(root), access_chain)?,
        Expr::Extract { field, expr, .. } => operation("EXTRACT", [&mut **expr, &mut text(field)]),
        Expr::Ceil { expr, field } if *field == PLAIN => operation("ceil", [&mut **expr]),
        Expr::Floor { expr, field } if *field == PLAIN => operation("floor", [&mut **expr]),
        Expr::Position { expr, r#in } => operation("locate", [&mut **expr, r#in]),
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
        Expr::Function(function) => return check_call(function),
        Expr::Lambda(_) => return Err(untranslatable("a lambda")),
        Expr::Tuple(_) => return Err(untranslatable("a row of values in brackets")),
        Expr::AtTimeZone { .. } => return Err(untranslatable("AT TIME ZONE")),
        Expr::AnyOp { .. } | Expr::AllOp { .. } => return Err(untranslatable("ANY or ALL")),
        Expr::ILike { .. } => return Err(untranslatable("ILIKE")),
        other => return Err(untranslatable(format!("`{other}`"))),
    };
    Ok(())
}

fn check_call(function: &Function) -> Result<()> {
    if function.name.0.len() > 1 {
        return Err(untranslatable(format!("the function {}", function.name)));
    }
    let extends_window =
        matches!(&function.over, Some(WindowType::WindowSpec(spec)) if spec.window_name.is_some());
    let has_parameters = function.parameters != FunctionArguments::None;
    refuse_if(!function.within_group.is_empty(), "WITHIN GROUP")?;
    refuse_if(has_parameters, "two lists of arguments")?;
    refuse_if(extends_window, "a window that extends another")?;
    plain_arguments(function).map(drop)
}

/// That of `count(*)` is 1.
pub(super) fn plain_arguments(function: &Function) -> Result<Vec<Expr>> {
    let name = function.name.to_string();
    let unusual = |what: &str| untranslatable(format!("{what} in a call of {name}"));
    let list = match &function.args {
        FunctionArguments::None => return Ok(Vec::new()),
        FunctionArguments::List(list) if list.clauses.is_empty() => list,
        FunctionArguments::List(_) => return Err(unusual("a clause such as ORDER BY")),
        FunctionArguments::Subquery(_) => return Err(unusual("a bare query")),
    };
    let argument = |argument| match argument {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => Ok(expr),
        FunctionArg::Unnamed(FunctionArgExpr::Wildcard)
            if name.trim_matches(['"', '`']) == "count" =>
        {
            Ok(number("1"))
        }
        _ => Err(unusual("* or a named argument")),
    };
    list.args.iter().cloned().map(argument).collect()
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
