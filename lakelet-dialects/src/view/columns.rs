//! Gives a view's result the names and types that its record declares.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field};
use datafusion::datasource::ViewTable;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{LogicalPlan, Projection};
use lakelet_core::scan::padded_column;
use lakelet_core::types::{Kind, hive_type_name, type_name};
use lakelet_core::{Error, Result};

use super::record::{DeclaredColumn, Definition};
use crate::planner::{Named, Relation, Table, Value, require_at_most};

/// A view that reads another twice doubles the plan, so short texts can stand for huge ones.
const MAX_STEPS: usize = 10_000;

pub(super) fn declare(
    rows: Relation,
    view: &Definition,
    by_name: bool,
    state: &SessionState,
) -> Result<Table> {
    require_at_most(MAX_STEPS, &rows.plan)?;
    let computed = rows.columns;
    if !by_name && computed.len() != view.columns.len() {
        return Err(stale(format!(
            "it declares {} columns, but its query gives {}",
            view.columns.len(),
            computed.len()
        )));
    }
    let mut exprs = Vec::new();
    let mut fields = Vec::new();
    for (position, declared) in view.columns.iter().enumerate() {
        let source = if by_name {
            find(&computed, &declared.name_in_query)?
        } else {
            position
        };
        let value = with_type(computed[source].value.clone(), declared)?;
        let field = Field::new(&declared.name, value.data_type.clone(), true);
        fields.push(if value.is_padded {
            padded_column(field)
        } else {
            field
        });
        exprs.push(value.expr.alias(&declared.name));
    }
    let plan = LogicalPlan::Projection(Projection::try_new(exprs, Arc::new(rows.plan))?);
    // The types of DataFusion's functions are final only after analysis.
    let plan = (state.analyzer()).execute_and_check(plan, state.config_options(), |_, _| {})?;
    Ok(Table {
        hides_last: false,
        provider: Arc::new(ViewTable::new(plan, None)),
        declared: fields.into(),
    })
}

fn find(columns: &[Named], name: &str) -> Result<usize> {
    let mut found = (0..columns.len()).filter(|index| columns[*index].name == name.to_lowercase());
    match (found.next(), found.next()) {
        (Some(position), None) => Ok(position),
        _ => Err(stale(format!(
            "its query does not give exactly one column `{name}`"
        ))),
    }
}

/// A type may have changed with a table's. The cast then keeps each value, or fails.
fn with_type(value: Value, declared: &DeclaredColumn) -> Result<Value> {
    let from = &value.data_type;
    let to = &declared.data_type;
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
