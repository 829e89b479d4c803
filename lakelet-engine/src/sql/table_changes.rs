//! The rows of `table_changes`.

use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::catalog::TableProvider;
use datafusion::datasource::{ViewTable, provider_as_source};
use datafusion::functions_aggregate::sum::sum_udaf;
use datafusion::functions_window::expr_fn::row_number;
use datafusion::logical_expr::expr::WindowFunction;
use datafusion::logical_expr::{Expr, ExprFunctionExt, LogicalPlanBuilder, cast, ident, lit, when};
use datafusion::scalar::ScalarValue;
use lakelet_core::Result;
use lakelet_core::format::upkeep::Changes;
use lakelet_core::operators::keys::IDENTITY;
use lakelet_core::write::ChangeType;

pub(super) fn provider(changes: Changes) -> Result<Arc<dyn TableProvider>> {
    let (certain, gross) = changes.into_tables();
    let Some(gross) = gross else {
        return Ok(certain);
    };
    let plan = scan(certain)?.union(net(gross)?.build()?)?.build()?;
    Ok(Arc::new(ViewTable::new(plan, None)))
}

fn scan(table: Arc<dyn TableProvider>) -> Result<LogicalPlanBuilder> {
    Ok(LogicalPlanBuilder::scan(
        "changes",
        provider_as_source(table),
        None,
    )?)
}

/// Of the copies of a row that one version deletes and inserts, only those that the other kind does not match.
fn net(gross: Arc<dyn TableProvider>) -> Result<LogicalPlanBuilder> {
    let columns = Vec::from_iter(
        gross
            .schema()
            .fields()
            .iter()
            .map(|field| ident(field.name())),
    );
    let own = &columns[..columns.len() - Changes::COLUMNS.len()];
    let [kind, version, _] = Changes::COLUMNS.map(ident);
    let is_insertion = kind.eq(lit(ScalarValue::Utf8View(Some(
        ChangeType::Insert.name().into(),
    ))));
    let marks = [
        IDENTITY.call(own.to_vec()).alias("$row"),
        when(is_insertion, lit(1_i64))
            .otherwise(lit(-1_i64))?
            .alias("$sign"),
    ];
    let [row, sign] = ["$row", "$sign"].map(ident);
    let balance = Expr::from(WindowFunction::new(sum_udaf(), vec![sign.clone()]));
    let balance = balance
        .partition_by(vec![version.clone(), row.clone()])
        .build()?;
    let copy = row_number()
        .partition_by(vec![version, row, sign.clone()])
        .build()?;
    let is_unmatched = cast(ident("$copy"), DataType::Int64).lt_eq(ident("$balance") * sign);
    Ok(scan(gross)?
        .project(columns.iter().cloned().chain(marks))?
        .window([copy.alias("$copy")])?
        .window([balance.alias("$balance")])?
        .filter(is_unmatched)?
        .project(columns)?)
}
