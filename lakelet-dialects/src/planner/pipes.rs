//! The operators after `|>`.

use datafusion::sql::sqlparser::ast::{
    GroupByExpr, OrderBy, OrderByKind, OrderByOptions, PipeOperator, Query, SetOperator,
    SetQuantifier, TableAlias,
};
use lakelet_core::Result;

use super::query::Tail;
use super::select::Block;
use super::{Planner, Relation, Scope, refusal, refuse_if};

impl Planner<'_> {
    pub(super) fn piped(&mut self, rows: Relation, operator: &PipeOperator) -> Result<Relation> {
        use PipeOperator as Op;
        let scope = Scope::of(&rows.columns);
        match operator {
            Op::Where { expr } => self.filtered(rows, expr),
            Op::Join(join) => self.join(rows, join),
            Op::Limit { expr, offset } => {
                let tail = Tail {
                    order_by: None,
                    offset: offset.as_ref(),
                    limit: Some(expr),
                };
                self.with_tail(rows, tail)
            }
            Op::OrderBy { exprs } => {
                let order = OrderBy {
                    kind: OrderByKind::Expressions(exprs.clone()),
                    interpolate: None,
                };
                let tail = Tail {
                    order_by: Some(&order),
                    ..Tail::default()
                };
                self.with_tail(rows, tail)
            }
            Op::Select { exprs } | Op::Extend { exprs } => {
                let mut items = self.select_list(exprs, &rows, &scope)?;
                if matches!(operator, Op::Extend { .. }) {
                    items.splice(..0, rows.visible());
                }
                self.select_over(rows, items, Block::default())
            }
            Op::As { alias } => {
                let alias = TableAlias {
                    explicit: true,
                    name: alias.clone(),
                    columns: Vec::new(),
                    at: None,
                };
                self.aliased(rows, Some(&alias))
            }
            Op::Aggregate {
                full_table_exprs,
                group_by_expr,
            } => {
                let mut items = Vec::new();
                for item in group_by_expr.iter().chain(full_table_exprs) {
                    let has_order = item.order_by != OrderByOptions::default();
                    refuse_if(has_order, "an order in AGGREGATE")?;
                    items.extend(self.item(&item.expr.expr, item.expr.alias.as_ref(), &scope)?);
                }
                let keys = group_by_expr.iter().map(|key| key.expr.expr.clone());
                let block = Block {
                    group_by: Some(&GroupByExpr::Expressions(keys.collect(), Vec::new())),
                    ..Block::default()
                };
                self.select_over(rows, items, block)
            }
            Op::Union {
                set_quantifier,
                queries,
            } => self.piped_sets(rows, SetOperator::Union, *set_quantifier, queries),
            Op::Intersect {
                set_quantifier,
                queries,
            } => self.piped_sets(rows, SetOperator::Intersect, *set_quantifier, queries),
            Op::Except {
                set_quantifier,
                queries,
            } => self.piped_sets(rows, SetOperator::Except, *set_quantifier, queries),
            other => Err(refusal(format!("`|> {other}`"))),
        }
    }

    fn piped_sets(
        &mut self,
        mut rows: Relation,
        operator: SetOperator,
        quantifier: SetQuantifier,
        others: &[Query],
    ) -> Result<Relation> {
        rows.columns = rows.visible();
        for other in others {
            let other = self.query(other)?;
            rows = self.combined(operator, quantifier, vec![rows, other])?;
        }
        Ok(rows)
    }
}
