//! PIVOT, as in Spark: a column for each listed value and aggregate, grouped by the columns that neither uses.

use std::collections::HashSet;

use datafusion::functions_aggregate::count::count_udaf;
use datafusion::logical_expr::{Expr, ExprFunctionExt, lit, when};
use datafusion::sql::sqlparser::ast::{self, ExprWithAlias, GroupByExpr};
use lakelet_core::types::Kind;
use lakelet_core::{Error, Result};

use super::grouping::is_aggregate;
use super::select::Block;
use super::steps::{contains, rewritten};
use super::{Named, Planner, Relation, Scope, Value};

impl Planner<'_> {
    pub(super) fn pivot(
        &mut self,
        rows: Relation,
        aggregates: &[ExprWithAlias],
        key: &ast::Expr,
        values: &[ExprWithAlias],
    ) -> Result<Relation> {
        let scope = Scope::of(&rows.columns);
        let key = self.expr(key, &scope)?;
        let totals = self.exprs(aggregates.iter().map(|total| &total.expr), &scope)?;
        if !totals
            .iter()
            .all(|total| contains(&total.expr, is_aggregate))
        {
            return Err(Error::invalid("PIVOT needs an aggregate before FOR"));
        }
        let used = HashSet::<_>::from_iter(
            totals
                .iter()
                .chain([&key])
                .flat_map(|value| value.expr.column_refs()),
        );
        let mut items = rows.visible();
        items.retain(|column| column.value.expr.column_refs().is_disjoint(&used));
        let are_plain = totals
            .iter()
            .all(|total| total.kind().is_number() || total.kind() == Kind::Boolean);

        for written in values {
            let value = self.expr(&written.expr, &Scope::default())?;
            let label = match (&written.alias, self.constant(&value)) {
                (Some(alias), _) => self.spelling(alias),
                (None, Some(constant)) => constant.to_string(),
                (None, None) => {
                    return Err(Error::invalid(format!(
                        "PIVOT needs constants after IN, and {} is none",
                        written.expr
                    )));
                }
            };
            let is_its = self.is_same(key.clone(), value)?;
            for (total, aggregate) in totals.iter().zip(aggregates) {
                let mut expr = only_over(total.expr.clone(), &is_its)?;
                // With no rows, even a count is NULL.
                if are_plain {
                    let rows = count_udaf()
                        .call(vec![lit(1_i64)])
                        .filter(is_its.clone())
                        .build()?;
                    expr = when(rows.gt(lit(0_i64)), expr).end()?;
                }
                let label = match &aggregate.alias {
                    _ if totals.len() == 1 => label.clone(),
                    Some(alias) => format!("{label}_{}", self.spelling(alias)),
                    None => format!("{label}_{}", aggregate.expr),
                };
                items.push(Named::new(label, Value::new(expr, total.data_type.clone())));
            }
        }
        let group_by = GroupByExpr::All(Vec::new());
        self.select_over(
            rows,
            items,
            Block {
                group_by: Some(&group_by),
                ..Block::default()
            },
        )
    }

    fn is_same(&self, one: Value, other: Value) -> Result<Expr> {
        match self.around.dialect {
            Some(dialect) => Ok(dialect
                .operation("<=>", &[one, other], self.around.state)?
                .expr),
            None => self.compare(
                one,
                datafusion::logical_expr::Operator::IsNotDistinctFrom,
                other,
            ),
        }
    }
}

fn only_over(total: Expr, condition: &Expr) -> Result<Expr> {
    rewritten(total, |part| {
        let Expr::AggregateFunction(call) = part else {
            return Ok(None);
        };
        let mut call = call.clone();
        let own = call.params.filter.take();
        call.params.filter = Some(Box::new(
            own.into_iter()
                .fold(condition.clone(), |all, own| all.and(*own)),
        ));
        Ok(Some(Expr::AggregateFunction(call)))
    })
}
