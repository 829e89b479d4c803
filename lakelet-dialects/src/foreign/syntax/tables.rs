//! What a FROM clause may hold.

use datafusion::sql::sqlparser::ast::{
    FunctionArg, FunctionArgExpr, Ident, JoinOperator, TableAlias, TableAliasColumnDef,
    TableFactor, TableWithJoins,
};
use lakelet_core::Result;

use super::refuse_if;
use crate::foreign::{Dialect, functions, untranslatable};
use crate::planner::Role;

pub(super) fn translate(factor: &mut TableFactor, dialect: Dialect) -> Result<()> {
    match factor {
        // sqlparser knows UNNEST only in its own dialects, and here takes it for a table function.
        TableFactor::Table {
            name,
            args: Some(call),
            alias,
            with_ordinality,
            sample: None,
            ..
        } if functions::role(dialect, &name.to_string()) == Some(Role::Generator) => {
            for argument in &mut call.args {
                if let FunctionArg::Named {
                    arg: FunctionArgExpr::Expr(value),
                    ..
                } = argument
                {
                    *argument = FunctionArg::Unnamed(value.clone().into());
                }
            }
            *factor = TableFactor::Function {
                lateral: true,
                name: name.clone(),
                args: std::mem::take(&mut call.args),
                with_ordinality: *with_ordinality,
                alias: alias.take(),
            };
        }
        TableFactor::Table {
            name,
            args: Some(_),
            alias,
            ..
        } if dialect == Dialect::Spark && name.to_string() == "range" => {
            let alias = alias.get_or_insert(TableAlias {
                explicit: true,
                name: Ident::new("range"),
                columns: Vec::new(),
                at: None,
            });
            if alias.columns.is_empty() {
                alias.columns.push(TableAliasColumnDef::from_name("id"));
            }
        }
        TableFactor::Table { args: None, .. }
        | TableFactor::Derived { .. }
        | TableFactor::NestedJoin { .. } => {}
        TableFactor::Function { name, .. }
            if functions::role(dialect, &name.to_string()) == Some(Role::Generator) => {}
        TableFactor::Pivot { .. } if dialect == Dialect::Spark => {}
        other => return Err(untranslatable(format!("`{other}` as a table"))),
    }
    Ok(())
}

pub(super) fn check_joins(from: &[TableWithJoins]) -> Result<()> {
    use JoinOperator::{FullOuter, Right, RightOuter};
    let mut joins = from.iter().flat_map(|table| &table.joins);
    let keeps_right =
        joins.any(|join| matches!(join.join_operator, Right(_) | RightOuter(_) | FullOuter(_)));
    // How tightly it binds depends on the engine's version and settings.
    refuse_if(
        from.len() > 1 && keeps_right,
        "a comma beside a RIGHT or FULL JOIN",
    )
}
