//! Gives a view's result the names and types that its record declares.

use datafusion::arrow::datatypes::DataType;
use datafusion::logical_expr::LogicalPlan;

use super::record::{DeclaredColumn, Definition};
use super::relations::{columns, named, projected};
use super::value::{Kind, Value, type_name};
use crate::types::hive_type_name;
use crate::{Error, Result};

pub(super) fn declare(plan: LogicalPlan, view: &Definition, by_name: bool) -> Result<LogicalPlan> {
    let computed = columns(&plan);
    if !by_name && computed.len() != view.columns.len() {
        return Err(stale(format!(
            "it declares {} columns, but its query gives {}",
            view.columns.len(),
            computed.len()
        )));
    }
    let column = |(position, declared): (usize, &DeclaredColumn)| {
        let position = if by_name {
            find(&plan, &declared.name_in_query)?
        } else {
            position
        };
        let value = with_type(computed[position].clone(), declared)?;
        Ok(named(value.expr, &declared.name))
    };
    let exprs = view
        .columns
        .iter()
        .enumerate()
        .map(column)
        .collect::<Result<_>>()?;
    projected(plan, exprs)
}

fn find(plan: &LogicalPlan, name: &str) -> Result<usize> {
    let fields = plan.schema().fields().iter().enumerate();
    let mut found = fields.filter(|(_, field)| *field.name() == name.to_lowercase());
    match (found.next(), found.next()) {
        (Some((position, _)), None) => Ok(position),
        _ => Err(stale(format!(
            "its query does not give exactly one column `{name}`"
        ))),
    }
}

/// A type may have changed with a table's. The cast then keeps each value, or fails.
fn with_type(value: Value, declared: &DeclaredColumn) -> Result<Value> {
    let (from, to) = (&value.data_type, &declared.data_type);
    let keeps_values = match (from, to) {
        (DataType::Decimal128(_, scale), DataType::Decimal128(_, wanted)) => scale <= wanted,
        (DataType::Float64, DataType::Float32) => false,
        _ => match (value.kind(), Kind::of(to)) {
            (one, other) if one.is_nested() && other.is_nested() => {
                if hive_type_name(from).eq_ignore_ascii_case(&hive_type_name(to)) {
                    return Ok(value);
                }
                false
            }
            (Kind::Integer, to) => to.is_number(),
            // Hive's date functions gave strings before 2.1.
            (Kind::Null, _) | (Kind::Decimal, Kind::Float) | (Kind::Date, Kind::Text) => true,
            (one, other) => one == other,
        },
    };
    if !keeps_values {
        return Err(stale(format!(
            "it declares `{}` as {}, but its query gives {}",
            declared.name,
            type_name(to),
            type_name(from)
        )));
    }
    Ok(value.widened(to))
}

fn stale(message: String) -> Error {
    Error::invalid(message).with_help("if its tables have changed, create the view again")
}
