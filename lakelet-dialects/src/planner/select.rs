//! One SELECT, from its rows to its result.

use std::sync::Arc;

use datafusion::logical_expr::{Expr, LogicalPlan, Sort, SortExpr, ident};
use datafusion::sql::sqlparser::ast::{
    self, Distinct, GroupByExpr, NamedWindowDefinition, OrderBy, OrderByExpr, OrderByKind,
    OrderByOptions, Select, SelectFlavor,
};
use lakelet_core::{Error, Result};

use super::expressions::comparable;
use super::grouping::{Grouping, forbid_aggregates, is_aggregate};
use super::query::Tail;
use super::steps::{contains, named, parts, project, replaced};
use super::windows::{first_rows, is_window};
use super::{Named, Planner, Relation, Scope, Value, refuse_if, subqueries};

/// The clauses that work on the select list.
#[derive(Clone, Copy, Default)]
pub(super) struct Block<'a> {
    pub(super) group_by: Option<&'a GroupByExpr>,
    pub(super) having: Option<&'a ast::Expr>,
    pub(super) windows: &'a [NamedWindowDefinition],
    pub(super) qualify: Option<&'a ast::Expr>,
    pub(super) distinct: Option<&'a Distinct>,
    pub(super) tail: Tail<'a>,
}

impl Planner<'_> {
    pub(super) fn select(&mut self, select: &Select, tail: Tail<'_>) -> Result<Relation> {
        // Every field is named, so that one that sqlparser adds cannot pass unseen.
        let Select {
            select_token: _,
            optimizer_hints: _,
            top_before_distinct: _,
            window_before_qualify: _,
            distinct,
            select_modifiers,
            top,
            projection,
            exclude,
            into,
            from,
            lateral_views,
            prewhere,
            selection,
            connect_by,
            group_by,
            cluster_by,
            distribute_by,
            sort_by,
            having,
            named_window,
            qualify,
            value_table_mode,
            flavor,
        } = select;
        let has_modifier = select_modifiers.is_some() || value_table_mode.is_some();
        refuse_if(has_modifier, "a modifier of SELECT")?;
        refuse_if(top.is_some(), "TOP")?;
        refuse_if(exclude.is_some(), "EXCLUDE after a list of columns")?;
        refuse_if(into.is_some(), "SELECT INTO")?;

        refuse_if(prewhere.is_some(), "PREWHERE")?;
        refuse_if(!connect_by.is_empty(), "CONNECT BY")?;
        refuse_if(!cluster_by.is_empty(), "CLUSTER BY")?;
        refuse_if(!sort_by.is_empty(), "SORT BY")?;
        let mut rows = self.from(from)?;
        for view in lateral_views {
            rows = self.lateral_view(rows, view)?;
        }
        if let Some(condition) = selection {
            rows = self.filtered(rows, condition)?;
        }
        let mut scope = Scope::of(&rows.columns);
        scope.windows = named_window.as_slice().into();
        let items = match flavor {
            SelectFlavor::FromFirstNoSelect => rows.visible(),
            _ => self.select_list(projection, &rows, &scope)?,
        };
        // It says which thread gets a row, and no result shows that.
        for key in distribute_by {
            self.expr(key, &scope.with_items(&items, |_| true))?;
        }
        let block = Block {
            group_by: Some(group_by),
            having: having.as_ref(),
            windows: named_window,
            qualify: qualify.as_ref(),
            distinct: distinct.as_ref(),
            tail,
        };
        self.select_over(rows, items, block)
    }

    pub(super) fn filtered(&mut self, rows: Relation, condition: &ast::Expr) -> Result<Relation> {
        let condition = self.condition(condition, &Scope::of(&rows.columns))?;
        forbid_aggregates(&condition, "WHERE")?;
        let plan = subqueries::filter(rows.plan, condition, &mut self.names)?;
        Ok(Relation { plan, ..rows })
    }

    pub(super) fn select_over(
        &mut self,
        rows: Relation,
        mut items: Vec<Named>,
        block: Block<'_>,
    ) -> Result<Relation> {
        let mut scope = Scope::of(&rows.columns);
        scope.windows = block.windows.into();
        let grouping = self.grouping(block.group_by, &items, &scope)?;

        // After grouping, a column that is no key is gone, and leaves its name to an item.
        let is_gone = |item: &Named| {
            let mut columns = rows
                .columns
                .iter()
                .filter(|column| column.name == item.name);
            !columns.any(|column| grouping.keys.contains(&column.value))
        };
        let is_grouped = grouping.is_written || block.having.is_some();
        let late = scope.with_items(&items, |item| is_grouped && is_gone(item));
        let mut condition = |clause| self.condition(clause, &late);
        let mut having = block.having.map(&mut condition).transpose()?;
        let mut qualify = block.qualify.map(condition).transpose()?;

        let scope = scope.with_items(&items, |_| true);
        let mut order = self.order_by(block.tail.order_by, &items, &scope)?;
        let mut firsts = match block.distinct {
            Some(Distinct::On(keys)) => {
                let key = |key| comparable(self.key(key, &items, &scope, "DISTINCT ON")?);
                Some(keys.iter().map(key).collect::<Result<Vec<_>>>()?)
            }
            _ => None,
        };

        // The items, and then what else must be computed for ordering the rows.
        let mut exprs = Vec::from_iter(items.iter().map(|item| item.value.expr.clone()));
        let mut names = Vec::from_iter(items.iter().map(|item| self.names.fresh(&item.name)));
        let keys = order.iter_mut().map(|key| &mut key.expr);
        let keys = keys.chain(firsts.iter_mut().flatten());
        for key in keys {
            *key = self.over_items(std::mem::take(key), &mut exprs, &mut names)?;
        }
        let is_distinct = block.distinct == Some(&Distinct::Distinct);
        if is_distinct && exprs.len() > items.len() {
            return Err(Error::invalid(
                "with SELECT DISTINCT, ORDER BY can use only what is selected",
            ));
        }

        let mut plan = rows.plan;
        let mut pending = Vec::from_iter(exprs.iter_mut().chain(&mut having).chain(&mut qualify));
        if is_grouped || pending.iter().any(|expr| contains(expr, is_aggregate)) {
            plan = self.group(plan, grouping, &mut pending)?;
        }
        if let Some(condition) = having {
            if contains(&condition, is_window) {
                return Err(
                    Error::invalid("HAVING cannot use a window function").with_help("use QUALIFY")
                );
            }
            plan = subqueries::filter(plan, condition, &mut self.names)?;
        }
        let mut pending = Vec::from_iter(exprs.iter_mut().chain(&mut qualify));
        plan = self.windowed(plan, &mut pending)?;
        if let Some(condition) = qualify {
            plan = subqueries::filter(plan, condition, &mut self.names)?;
        }
        plan = self.unnest(plan, &mut Vec::from_iter(&mut exprs))?;
        plan = subqueries::attach(plan, &mut exprs, &mut self.names)?;
        let exprs = exprs.into_iter().zip(&names);
        plan = project(plan, exprs.map(|(expr, name)| named(expr, name)).collect())?;
        for (item, name) in items.iter_mut().zip(names) {
            item.value.expr = ident(name);
        }
        if is_distinct {
            plan = self.distinct(plan, &mut items, order.iter_mut().map(|key| &mut key.expr))?;
        }
        let keys = order.iter_mut().map(|key| &mut key.expr);
        let keys = keys.chain(firsts.iter_mut().flatten());
        plan = subqueries::attach(plan, keys, &mut self.names)?;
        if let Some(keys) = firsts {
            plan = first_rows(plan, keys, order.clone(), 0, Some(1))?;
        }
        let plan = self.limited(sorted(plan, order), block.tail)?;
        Relation::computing(plan, items)
    }

    /// A key in terms of the computed columns, to which it is added if they do not give it.
    fn over_items(
        &mut self,
        key: Expr,
        exprs: &mut Vec<Expr>,
        names: &mut Vec<String>,
    ) -> Result<Expr> {
        let columns = exprs.iter().cloned().zip(names.iter().map(ident));
        let columns = Vec::from_iter(columns.filter(|(expr, _)| expr.as_literal().is_none()));
        let rebased = replaced(key.clone(), &columns)?;
        let needs_rows = |part: &Expr| match part {
            Expr::Column(column) => !names.contains(&column.name),
            _ => is_aggregate(part) || is_window(part) || matches!(part, Expr::Unnest(_)),
        };
        if parts([&rebased], needs_rows)?.is_empty() {
            return Ok(rebased);
        }
        exprs.push(key);
        names.push(self.names.fresh("key"));
        Ok(ident(&names[names.len() - 1]))
    }

    /// The `others` are over the items.
    pub(super) fn distinct<'e>(
        &mut self,
        plan: LogicalPlan,
        items: &'e mut [Named],
        others: impl Iterator<Item = &'e mut Expr>,
    ) -> Result<LogicalPlan> {
        let grouping = Grouping::by(items.iter().map(|item| item.value.clone()).collect());
        let mut exprs = Vec::from_iter(
            items
                .iter_mut()
                .map(|item| &mut item.value.expr)
                .chain(others),
        );
        self.group(plan, grouping, &mut exprs)
    }

    fn order_by(
        &mut self,
        order: Option<&OrderBy>,
        items: &[Named],
        scope: &Scope,
    ) -> Result<Vec<SortExpr>> {
        match order.map(|order| &order.kind) {
            None => Ok(Vec::new()),
            Some(OrderByKind::All(options)) => items
                .iter()
                .map(|item| self.sort_key(item.value.clone(), options))
                .collect(),
            Some(OrderByKind::Expressions(keys)) => {
                let sort_key = |key: &OrderByExpr| {
                    refuse_if(key.with_fill.is_some(), "WITH FILL")?;
                    let value = self.key(&key.expr, items, scope, "ORDER BY")?;
                    self.sort_key(value, &key.options)
                };
                keys.iter().map(sort_key).collect()
            }
        }
    }

    pub(super) fn sort_key(&self, key: Value, options: &OrderByOptions) -> Result<SortExpr> {
        let ascending = options.asc.unwrap_or(true);
        let by_default = match (self.around.dialect, self.around.state.config_options()) {
            (Some(dialect), _) => dialect.nulls_first(ascending),
            (None, options) => match options.sql_parser.default_null_ordering.as_str() {
                "nulls_first" => true,
                "nulls_min" => ascending,
                "nulls_max" => !ascending,
                _ => false,
            },
        };
        Ok(comparable(key)?.sort(ascending, options.nulls_first.unwrap_or(by_default)))
    }

    /// An expression, or the position of an item.
    pub(super) fn key(
        &mut self,
        key: &ast::Expr,
        items: &[Named],
        scope: &Scope,
        clause: &str,
    ) -> Result<Value> {
        let position = match key {
            ast::Expr::Value(_)
            | ast::Expr::UnaryOp {
                op: ast::UnaryOperator::Minus,
                ..
            } => key.to_string().parse::<i128>().ok(),
            _ => None,
        };
        let Some(position) = position else {
            return self.expr(key, scope);
        };
        let item = items.get(usize::try_from(position - 1).unwrap_or(usize::MAX));
        item.map(|item| item.value.clone()).ok_or_else(|| {
            let count = items.len();
            Error::invalid(format!("{clause} {position} is no position in the select list, which goes from 1 to {count}"))
        })
    }
}

fn sorted(plan: LogicalPlan, mut keys: Vec<SortExpr>) -> LogicalPlan {
    keys.retain(|key| key.expr.as_literal().is_none());
    if keys.is_empty() {
        return plan;
    }
    LogicalPlan::Sort(Sort {
        expr: keys,
        input: Arc::new(plan),
        fetch: None,
    })
}
